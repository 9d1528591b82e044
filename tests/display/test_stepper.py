"""The stepper's widget, driven by the messages that its front end sends, and its static forms."""

import gc

import numpy as np
import pytest

import nbdebug
import nbdebug.graph as ng
from nbdebug.display.stepper import views
from nbdebug.display.stepper.render import render_stepper
from nbdebug.display.stepper.widget import StepperPanel
from tests.display.browser_end import act, change
from tests.stepper.graphs import stepper_on, training


def overflowing(x):
    big = ng.multiply(x, 100.0, name="big")
    return ng.reduce_sum(ng.exp(big, name="huge"), name="total")


@pytest.fixture
def panel():
    return StepperPanel(stepper_on(overflowing, x=[1.0, 0.0]), {"limit": 2})


def rows(panel):
    return {row["name"]: row for row in panel.view_data("nodes")["rows"]}


def test_continuing_stops_at_the_first_inf_with_its_expression_marked(panel):
    act(panel, "add_breakpoint", "has_inf_or_nan")
    act(panel, "resume")
    assert panel.view_data("controls")["message"][0].startswith("Stopped: `huge:0` passes")
    assert rows(panel)["huge"]["value"]["bad"] == "1 inf"
    (line,) = (one for one in panel.view_data("selection")["source"]["lines"] if one["is_main"])
    start, end, _ = line["marks"][0]
    assert line["text"][start:end] == 'ng.exp(big, name="huge")'
    act(panel, "back")
    assert (rows(panel)["huge"]["is_next"], rows(panel)["huge"]["value"]) == (True, None)
    act(panel, "run_to", "total")
    assert not panel.view_data("controls")["can_step"]
    act(panel, "restart")
    assert panel.stepper.pointer == panel.selected == "x"


def test_an_injection_shows_before_and_after_and_rewinds_to_it(panel):
    act(panel, "resume")
    act(panel, "inject", ["big:0", "np.minimum(value, limit)"])
    changes = panel.view_data("changes")
    assert (
        changes["headline"] == "The injection changes 3 tensors. No NaN or inf is left; 2 had one."
    )
    total = changes["rows"][-1]
    assert (total["before"]["bad"], total["after"]["max"]) == ("1 inf", f"{np.exp(2) + 1:.3g}")
    assert (panel.stepper.pointer, rows(panel)["big"]["marks"]) == ("huge", "O")
    act(panel, "remove_override", "big:0")
    assert panel.view_data("changes") is None


def test_a_refusal_is_shown_and_changes_nothing(panel):
    act(panel, "inject", ["big:0", "np.ones(3)"])
    assert "shape (3,)" in panel._refusal
    assert panel.stepper.overrides == []
    act(panel, "step")
    assert panel._refusal == ""


def test_it_follows_python_and_offers_to_restore():
    stepper = nbdebug.Stepper(*training())
    panel = StepperPanel(stepper, selected="w")
    assert "w/read:0" in panel.view_data("selection")["refusal"]
    stepper.cont("train")
    assert (panel.selected, panel.view_data("controls")["dirty"]) == ("train", ["w"])
    act(panel, "restore")
    assert panel.view_data("controls")["heading"].endswith("some left to compute")
    assert stepper.dirty_variables == []


def test_a_long_list_is_paged_and_filtered_and_long_changes_are_cut():
    def chain(x):
        for number in range(250):
            x = ng.negative(x, name=f"n{number}")
        return x

    panel = StepperPanel(stepper_on(chain, x=1.0))
    act(panel, "inject", ["n0", "5"])
    change(panel, selected="n240")
    assert (panel.view_data("nodes")["page"], len(rows(panel))) == (2, 51)
    change(panel, filter="N24 neg")
    assert len(rows(panel)) == 11
    changes = panel.view_data("changes")
    assert (len(changes["rows"]), changes["rows"][-1]["label"]) == (views.MOST_CHANGES, "n249")
    assert changes["left_out"].startswith("210 more")


def test_static_output_has_the_changes_and_escapes_names():
    def build(x):
        return x.graph.add_operation("<b>&", "Odd", [x], kernel=np.negative).outputs[0]

    stepper = stepper_on(build, x=[1.0, 2.0])
    stepper.inject("x", [3, 4])
    rendering = render_stepper(stepper)
    assert " ".join(rendering.text().split()).endswith("<b>& [2] -2 to -1 [2] -4 to -3 2")
    assert "&lt;b&gt;&amp;" in rendering.html() and "<b>&" not in rendering.html()


def test_old_panels_let_go_of_their_steppers():
    panels = [render_stepper(stepper_on(ng.negative, x=1.0)).widget() for _ in range(5)]
    gc.collect()
    act(panels[0], "step")
    act(panels[-1], "step")
    assert "released" in panels[0]._notice
    assert panels[-1].stepper.pointer == "Neg"
