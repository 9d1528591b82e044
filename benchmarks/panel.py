"""How quickly the panel opens and answers in JupyterLab, and how much it sends.

Needs Chromium on PATH, and the `test` extra.
"""

import json
import statistics
import tempfile
import time
from pathlib import Path

from tests.browser.lab import start_lab

REPEATS = 3
SETUP = """
import gc
import nbdebug
from tests.display.runs import long_run
runs = {"tensors": long_run(100, 1000), "graph": long_run(5000, 1)}
nbdebug.show(long_run(3, 1))
"""
# From the event that `start` fires to the frame after the one in which `done` first holds.
STOPWATCH = """async ([start, done]) => {
    const began = performance.now();
    new Function(start)();
    const isDone = new Function(`return ${done}`);
    while (!isDone()) await new Promise(requestAnimationFrame);
    await new Promise(requestAnimationFrame);
    return performance.now() - began;
}"""
RUN_CELL = 'jupyterapp.commands.execute("notebook:run-cell")'
ANSWERED = 'document.querySelector(".nbd-live[aria-busy=false]")'


def first_paint(notebook, source, selector):
    """Milliseconds from running a cell to seeing its panel, Jupyter's own round trip included."""
    notebook.clear()
    notebook.run("[vars(run).pop('tensors_by_node', None) for run in runs.values()]; gc.collect();")
    notebook.page.evaluate(
        """source => {
            const cells = jupyterapp.shell.currentWidget.content;
            cells.model.sharedModel.insertCell(0, {cell_type: "code", source});
            cells.activeCellIndex = 0;
        }""",
        source,
    )
    time.sleep(0.5)
    return notebook.page.evaluate(STOPWATCH, [RUN_CELL, f"document.querySelector({selector!r})"])


def filter_time(notebook, query):
    typing = f"""const input = document.querySelector(".nbd-search input");
        input.value = {json.dumps(query)}; input.dispatchEvent(new Event("input"));"""
    time.sleep(0.3)
    return notebook.page.evaluate(STOPWATCH, [typing, ANSWERED])


def measure(notebook):
    """One round of timings, each on a new panel, by label."""
    times = {"an empty cell, for scale": first_paint(notebook, "1", ".jp-OutputArea-output")}
    rows = ".nbd-viewport .nbd-line"
    times["first paint, 3 tensors"] = first_paint(notebook, "nbdebug.show(long_run(3, 1))", rows)
    times["first paint, 100,000 tensors"] = first_paint(
        notebook, "nbdebug.show(runs['tensors'])", rows
    )
    times["filter `max>2` in one step"] = filter_time(notebook, "max>2")
    filter_time(notebook, "")
    notebook.page.get_by_role("button", name="all steps").click()
    notebook.settle()
    for query in ("layer_3", "op:Exp", "dtype:float64", "op:Exp max>2", "min<-2", "min<-3"):
        times[f"filter `{query}` in all steps"] = filter_time(notebook, query)
    times["first paint, graph of 5,000 nodes"] = first_paint(
        notebook, "nbdebug.show(runs['graph'], tab='graph')", ".nbd-box"
    )
    return times


def main():
    with (
        tempfile.TemporaryDirectory() as folder,
        start_lab(Path(folder)) as lab,
        lab.open() as notebook,
    ):
        notebook.widget(SETUP)
        notebook.message_sizes.clear()
        rounds = [measure(notebook) for _ in range(REPEATS)]
    for label in rounds[0]:
        print(f"{label:<42}{statistics.median(times[label] for times in rounds):7.0f} ms")
    print(f"{'largest message from the kernel':<42}{max(notebook.message_sizes) / 1000:7.1f} KB")


if __name__ == "__main__":
    main()
