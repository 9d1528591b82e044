"""Outside programs and notebooks, each run cell by cell from its own folder."""

import json
import math
import re
import statistics
import textwrap
import time
from collections import Counter

from benchmarks.overhead.kernel import CellError, Times

LONG_SECONDS = 0.1
# Programs in different folders may have modules of the same name beside them.
ENTER = """
import os, sys
beside = {{
    name
    for name, module in list(sys.modules.items())
    if module
    for place in [vars(module).get("__file__"), *vars(module).get("__path__", [])]
    if str(place).startswith({root!r} + os.sep)
}}
for name in beside:
    del sys.modules[name]
sys.path[:] = [{folder!r}, *get_ipython().meta.setdefault("path", sys.path.copy())]
sys.argv = [{path!r}]
os.chdir({folder!r})
"""
RESET = """
import random, matplotlib.pyplot as plt, numpy as np
plt.close("all")
plt.rcdefaults()
random.seed(0)
np.random.seed(0)
get_ipython().reset(new_session=False)
__file__ = {path!r}
"""


def listed_in(folder):
    """The programs that programs.txt names, one a line, or else all that the folder holds."""
    if (listing := folder / "programs.txt").exists():
        return [folder / line for line in listing.read_text(encoding="utf-8").splitlines() if line]
    return sorted([*folder.rglob("*.py"), *folder.rglob("*.ipynb")])


def cells_of(path):
    text = path.read_text(encoding="utf-8")
    if path.suffix != ".ipynb":
        return [text]
    cells = [cell for cell in json.loads(text)["cells"] if cell["cell_type"] == "code"]
    return [source for cell in cells if (source := "".join(cell["source"])).strip()]


def run_once(kernel, path, cells, cap, cards=None):
    """The CPU time and printed output of the cells, from an empty namespace."""
    kernel.run(RESET.format(path=str(path)))
    deadline, seconds, printed = time.monotonic() + cap, 0, ""
    for cell in cells:
        seconds += kernel.seconds(cell, timeout=max(deadline - time.monotonic(), 0))
        printed += kernel.printed
        if kernel.is_always and cards is not None:
            cards.update(dict.fromkeys(kernel.cards))
    return seconds, re.sub(r"0x[0-9a-f]+", "0x", printed)


def measure(kernel, root, path, cap, shortest, cards):
    """The best times, and a remark. A recording that does not finish counts as infinitely slow."""
    plain_cells = cells_of(path)
    recorded_cells = [kernel.recorded(cell) for cell in plain_cells]
    plain, recorded = [], []
    kernel.run(ENTER.format(root=str(root), folder=str(path.parent), path=str(path)))
    try:
        run_once(kernel, path, plain_cells, cap)  # it does the program's imports
        for _ in range(kernel.rounds):
            plain.append(run_once(kernel, path, plain_cells, cap))
            if plain[-1][0] < shortest:
                return Times(plain[-1][0], math.nan), "too short"
            recorded.append(run_once(kernel, path, recorded_cells, cap, cards))
        remark = ""
        if any(output != plain[0][1] for _, output in recorded):
            plain.append(run_once(kernel, path, plain_cells, cap))
            is_steady = len({output for _, output in plain}) == 1
            remark = "OUTPUT DIFFERS" if is_steady else "output varies even when plain"
        return Times(min(plain)[0], min(recorded)[0]), remark
    except (CellError, TimeoutError) as error:
        kernel.restart()
        kernel.warm_up()
        reason = f"failed: {error}".splitlines()[0] if isinstance(error, CellError) else "timed out"
        if len(plain) > len(recorded):
            return Times(min(plain)[0], math.inf), f"RECORDED {reason}"
        return Times(math.nan, math.nan), f"plain {reason}"


def spread(ratios):
    ratios = sorted(ratios)
    ninetieth = ratios[math.ceil(0.9 * len(ratios)) - 1]
    return (
        f"median {statistics.median(ratios):.2f}x, 90th percentile {ninetieth:.2f}x, "
        f"worst {ratios[-1]:.2f}x"
    )


def table(root, paths, cap, shortest, kernel):
    """Print a line for each program, and give the summary."""
    kernel.warm_up()
    results = []
    for path in paths:
        times, remark = measure(kernel, root, path, cap, shortest, cards := {})
        results.append((times, remark))
        print(f"{'':<16}{times}  {path.relative_to(root)}  {remark}".rstrip(), flush=True)
        for card in cards:
            print(textwrap.indent(card, " " * 20))
    return summary(results)


def summary(results):
    compared = [times for times, _ in results if not any(map(math.isnan, times))]
    long = [times for times in compared if times.plain >= LONG_SECONDS]
    groups = {f"take {LONG_SECONDS} s plain": long, "in all": compared}
    lines = [
        f"{len(group)} {label}: {spread(times.recorded / times.plain for times in group)}"
        for label, group in groups.items()
        if group
    ]
    remarks = Counter(remark.partition(":")[0] or "same output" for _, remark in results)
    lines.append("; ".join(f"{count} {remark}" for remark, count in remarks.most_common()))
    return f"\n{'':<16}".join(lines)
