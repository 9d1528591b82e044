"""What a long recording reports, and the card that is made of it."""

import math

import pytest

from nbdebug.display.live.progress import progress_view
from nbdebug.recorder import ticker
from nbdebug.recording import Recording
from nbdebug.run.progress import Progress
from tests.support import record_source

LOOP = """import numpy as np
def mean_of(v):
    return v.mean()
for step in range(700):
    w = np.array([3.0, 4.0]) * (-step if step < 699 else np.nan)
    loss = mean_of(w)
"""


def test_curves_have_a_scalars_value_an_arrays_norm_and_the_latest_point(monkeypatch):
    reports, enter = [], Recording.__enter__
    monkeypatch.setattr(ticker, "_FIRST_SECONDS", 0)
    monkeypatch.setattr(ticker, "_EVERY_SECONDS", 0)
    monkeypatch.setattr(
        Recording, "__enter__", lambda self: self.report_progress(reports.append) or enter(self)
    )
    record_source(LOOP, node_name_filter="(w|loss)$")
    last = reports[-1]
    assert (last.loop_header, last.step, last.total) == ("for step in range(700)", 699, 700)
    for name, slope in (("norm of w", 5), ("loss", -3.5)):
        *points, (index, latest) = last.curves[name]
        assert 100 <= len(points) <= 200
        assert [value for _, value in points] == pytest.approx([slope * at for at, _ in points])
        assert index == 699
        assert math.isnan(latest)


def test_the_rate_leaves_out_the_time_before_the_loop():
    first = Progress("for i in range(1000)", 10, 1000, 60.0, 50, {})
    latest = Progress(first.loop_header, 250, 1000, 84.0, 1250, {"loss": [(0, 1), (9, math.inf)]})
    view = progress_view(latest, first)
    assert (view["title"], view["share"]) == ("Step 250 of 1,000", 0.25)
    assert view["facts"] == "10 steps/s · 1,250 ops · 1 min 24 s · about 1 min 15 s left"
    assert (view["curves"][0]["latest"], view["curves"][0]["bad"]) == ("inf", True)
    assert progress_view(latest._replace(total=None), first)["share"] is None


def test_every_stop_gives_a_panel():
    press_stop = pytest.importorskip("scripts.press_stop")
    assert press_stop.count_outcomes(20)["panel"] == 20


@pytest.mark.parametrize(
    ("wall", "own", "is_slowed"),
    # Nanoseconds an op, measured where the true ratios were 11, 18, 2.0 and 1.6.
    [(1164, 629, True), (786, 357, True), (3649, 717, False), (10_004, 2349, False)],
)
def test_the_slowdown_is_on_the_right_side_of_three(wall, own, is_slowed):
    before = ticker.Spending(60 * 10**9, 10**6, 10)  # a minute of large ops must not hide it
    stretch = ticker.Spending(wall * 10**6, own * 10**6, 10**6)
    after = ticker.Spending(*map(sum, zip(before, stretch, strict=True)))
    assert (ticker.slowdown(before, after) > 3) == is_slowed


@pytest.mark.parametrize("is_automatic", [False, True])
def test_a_slowed_cell_is_told_how_to_skip_recording(is_automatic):
    latest = Progress(None, None, None, 4.0, 50, {}, True, is_automatic)
    said = progress_view(latest, latest)["slowed"]
    assert "`%%graphrun -n`" in said
    assert ("`%graphrun off`" in said) == is_automatic
    assert not progress_view(latest._replace(is_slowed=False), latest)["slowed"]
