"""Every tab of the panel and every other widget, with figures that are hard to fit."""

import numpy as np

import nbdebug
from nbdebug import widgets
from nbdebug.display.comparison import render_comparison
from nbdebug.display.stepper.widget import StepperPanel
from nbdebug.display.views.explanation import Explanation
from nbdebug.display.views.overview import TABS
from nbdebug.history import history
from nbdebug.history.why import explanation
from tests.display.browser_end import act
from tests.display.cells import MAKING, alert_of, passing, recording_shell, rendering_of, run_cells
from tests.support import DATA, example, record_source, ticking

EXTREMES = """import numpy as np
def normalise_activations(v):
    return (v - v.mean(axis=0, keepdims=True)) / v.std(axis=0)
weights_of_the_first_layer = np.array([[-1.2345678e-120, 5.1812345e21, 3.0, -7.654321e200]] * 2)
for step in range(3):
    batch = np.linspace(-1.23e-5, 5.18e21, 7680).reshape(2, 32, 12, 10) * (step + 1)
    standardised = normalise_activations(batch).astype("complex128")
    weights_of_the_first_layer = weights_of_the_first_layer * 1.5
"""


def history_scenes(folder):
    """The widgets on a history. Each is made while its shell is there."""
    with recording_shell(folder) as shell:
        long = "weights_of_the_first_layer = np.log(x[:, :2] * np.ones((2, 32, 4, 2))) * 2"
        run_cells(shell, *MAKING, *passing(80), f"{long}\nratio = norms / norms")
        for name, result in (
            ("alert", alert_of(85)),
            ("cells", history.current()),
            ("why", Explanation(explanation(shell.user_ns["y"], name="y"))),
            ("why healthy", Explanation(explanation(shell.user_ns["norms"], name="norms"))),
            ("dead end", Explanation(explanation(np.full(3, np.nan), name="u"))),
        ):
            yield name, rendering_of(result).widget()
        graph = rendering_of(Explanation(explanation(shell.user_ns["y"], name="y"))).widget()
        graph.tab = "graph"
        yield "why graph", graph


def run_of(text):
    """Its times, which decide the profile's rows and the width of their figures, never vary."""
    with np.errstate(all="ignore"):
        return record_source(text, clock=ticking(12_345))[0]


def scenes():
    """A name and a widget for each."""
    softmax, extremes = run_of(example("softmax_classifier")), run_of(EXTREMES)
    other = run_of(EXTREMES.replace("1.5", "1.75"))
    for name, run in (("softmax", softmax), ("extremes", extremes)):
        for tab in TABS:
            yield f"{name} {tab}", widgets.Panel(run, tab=tab)
    for name in ("order_revenue", "citation_rank", "soil_carbon", "shop_growth"):
        run = run_of((DATA / "tables" / f"{name}.py").read_text("utf-8"))
        yield name, widgets.Panel(run)
    command = "scope -select micros,bytes,peak_bytes,output_bytes,float_ops,input_shapes"
    yield "columns", widgets.ProfileTree(extremes, command=command)
    yield "comparison", render_comparison(nbdebug.compare(extremes, other), None).widget()
    for name, run, injection in (
        ("softmax", softmax, ["gradients/probs/MatMul", "value - value.max(axis=1)[:, None]"]),
        ("extremes", extremes, ["batch", "value * -1e-99"]),
    ):
        stepper = StepperPanel(nbdebug.Stepper.from_run(run), {})
        act(stepper, "inject", injection)
        act(stepper, "resume")
        yield f"{name} stepper", stepper
