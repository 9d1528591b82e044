from itertools import combinations

import numpy as np
import pytest

from nbdebug.display.views.layout import OUTER, lay_out
from nbdebug.run.run import Run
from nbdebug.widgets import Panel
from tests.display.browser_end import act
from tests.display.runs import add_tensor, long_run


def overlap(a, b):
    return all(a[i] < b[i] + b[i + 2] and b[i] < a[i] + a[i + 2] for i in (0, 1))


@pytest.mark.parametrize("seed", range(20))
def test_boxes_never_overlap_and_edges_run_down_between_them(seed):
    rng = np.random.default_rng(seed)
    count = int(rng.integers(1, 40))
    sizes = rng.integers(30, 150, (count, 2)).tolist()
    edges = [tuple(pair) for pair in rng.integers(OUTER, count, (2 * count, 2)).tolist()]
    edges = [edge for edge in edges if edge != (OUTER, OUTER)]
    layout = lay_out(sizes, edges)
    boxes = [(*corner, *size) for corner, size in zip(layout.corners, sizes, strict=True)]
    assert not any(overlap(a, b) for a, b in combinations(boxes, 2))
    for tail, head in edges:
        if OUTER < tail < head:
            assert boxes[tail][1] + boxes[tail][3] < boxes[head][1]
    bends = [(*bend, 0, 0) for route in layout.routes.values() for bend in route]
    assert not any(overlap(bend, box) for bend in bends for box in boxes)


def kinds(panel):
    return {box["key"]: box["kind"] for box in panel.view_data("graph")["boxes"]}


def test_scopes_open_and_close():
    panel = Panel(long_run(300, 1), tab="graph", selected="block_2/layer_3/h4")
    assert kinds(panel)["block_0/"] == "closed"
    assert kinds(panel)["block_2/layer_3/h4"] == "op"
    act(panel, "toggle_scope", ["block_0/", True])
    act(panel, "toggle_scope", ["block_2/", False])
    assert kinds(panel)["block_0/layer_9/"] == "closed"
    assert panel.view_data("graph")["selected"] == "block_2/"


def test_a_large_graph_without_scopes_stays_a_small_drawing():
    run, rng = Run(), np.random.default_rng(0)
    for at in range(5000):
        add_tensor(run, f"n{at}", 1.0, inputs=[f"n{i}" for i in rng.integers(0, at + 1, 2)])
    panel = Panel(run, tab="graph")
    for _ in range(6):
        closed = next(key for key, kind in kinds(panel).items() if kind == "closed")
        act(panel, "toggle_scope", [closed, True])
        assert kinds(panel)[closed] == "open"
        assert len(kinds(panel)) <= 150
        assert len(panel._graph) < 42_000


def test_a_closed_scope_shows_the_worst_health_inside_it():
    run = long_run(300, 1)
    add_tensor(run, "block_0/layer_0/bad", [np.nan])
    panel = Panel(run, tab="graph", selected="block_2/layer_3/h4")
    tones = {box["key"]: box["tone"] for box in panel.view_data("graph")["boxes"]}
    assert (tones["block_0/"], tones["block_1/"]) == ("nan", "")
