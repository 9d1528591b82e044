"""Compact cards, `why`, routes through earlier cells, and the view of the whole notebook."""

import gc
import weakref

import numpy as np
import pytest

import nbdebug
from nbdebug import widgets
from nbdebug.display.views.explanation import Explanation
from nbdebug.display.views.overview import TABS
from nbdebug.history import history, inventory
from nbdebug.history.why import explanation
from nbdebug.magics.completion import magic_completions
from tests.display.browser_end import act, change
from tests.display.cells import MAKING, alert_of, passing, recording_shell, rendering_of, run_cells

LARGE = "big{0} = np.ones(100_000) * {0}"


@pytest.fixture
def shell(tmp_path, capsys):
    with recording_shell(tmp_path, "--budget 8MB") as shell:
        run_cells(shell, *MAKING)
        yield shell


def printed(shell, capsys, *cells):
    capsys.readouterr()
    run_cells(shell, *cells)
    return " ".join(capsys.readouterr().out.split())


def why_panel(shell, name):
    return rendering_of(Explanation(explanation(shell.user_ns[name], name=name))).widget()


def first_card(panel):
    return panel.view_data("heading")["verdict"]["cards"][0]


def boxes_of(panel):
    change(panel, tab="graph")
    return {box["key"]: box for box in panel.view_data("graph")["boxes"]}


def crowd_out(shell):
    run_cells(shell, *(LARGE.format(number) for number in range(8)))
    assert not history.current().cell(3).is_whole


def test_a_card_is_a_few_lines_with_the_way_to_silence_it(shell, capsys):
    rendering = rendering_of(alert_of(3))
    lines = rendering.text().splitlines()
    assert lines[:3] == [
        "Fault: First NaN: `0.0 / 0.0`",
        "  Cell 3, line 2",
        "    unit = x / norms",
    ]
    assert len(lines) < 10
    for form in (rendering.text(), rendering.html()):
        assert "Remedy" in form
        assert "# nbdebug: ignore[nan]" in form
    assert printed(shell, capsys, "again = x / norms  # nbdebug: ignore[nan]") == ""


def test_a_card_opens_into_its_cells_panel_and_closes(shell):
    card = rendering_of(alert_of(3)).widget()
    assert card.view_data("heading") is None
    act(card, "open")
    assert card.run is history.current().cell(3).run
    assert (card.selected, card.view_data("heading")["tabs"]) == ("unit:0[0]", list(TABS))
    act(card, "close")
    assert (card._title, card.run.nodes) == ("", {})


def test_a_dismissed_finding_is_not_announced_again_even_once_its_cell_is_gone(shell, capsys):
    card = rendering_of(alert_of(3)).widget()
    assert "First NaN" in printed(shell, capsys, MAKING[1])
    act(card, "open")
    assert card._notice.startswith("The history no longer has Cell 3")
    act(card, "dismiss", 0)
    assert printed(shell, capsys, MAKING[1]) == ""
    assert "First NaN" in printed(shell, capsys, "other = x / norms")


@pytest.mark.parametrize("is_opened", [False, True])
def test_a_card_keeps_no_run_against_the_budget(shell, is_opened):
    card = rendering_of(alert_of(3)).widget()
    whole = weakref.ref(history.current().cell(3).run)
    if is_opened:
        act(card, "open")
    crowd_out(shell)
    gc.collect()
    assert whole() is None
    act(card, "select" if is_opened else "open", "x:0[0]")
    assert card._title == "Cell 3"
    assert "First NaN" in first_card(card)["title"]
    assert "let go" in card.view_data("heading")["verdict"]["notices"][0]


def test_an_open_card_whose_cell_is_gone_closes_and_says_so(shell):
    card = rendering_of(alert_of(3)).widget()
    act(card, "open")
    run_cells(shell, MAKING[1])
    gc.collect()
    change(card, tab="graph")
    assert (card._title, card._notice[:32]) == ("", "The history no longer has Cell 3")


def test_a_saved_run_keeps_its_route(shell, tmp_path):
    run_cells(shell, *passing(2))
    nbdebug.save_run(nbdebug.last_run(), tmp_path / "run")
    panel = widgets.Panel(nbdebug.load_run(tmp_path / "run"))
    assert [link[6] for link in first_card(panel)["route"]] == ["Cell 4", "Cell 5", ""]
    assert boxes_of(panel)["cell_3/"]["label"] == "Cell 3"


def test_why_lists_a_long_route_with_its_middle_left_out(shell, capsys):
    text = printed(shell, capsys, *passing(50), "%tfdbg why y")
    assert (
        "Route: `x / norms` (Cell 3) → `a * 2` (Cell 4) → `y + 1` (Cell 5) → 47 more ops "
        "→ `y + 49` (Cell 53) → `y + 50` (Cell 54) → `y`"
    ) in text
    assert "There, x = 0.0; norms = 0.0" in text


def test_each_link_of_a_route_selects_its_value_and_its_source(shell):
    run_cells(shell, *passing(10))
    panel = why_panel(shell, "y")
    assert panel.view_data("heading")["tabs"] == ["source", "graph"]
    expected = shell.user_ns["unit"] * 2
    for number, link in enumerate(first_card(panel)["route"][:-1]):
        _, name, _, _, _, element, cell, _ = link
        act(panel, "follow_link", [name, element])
        expected = expected + number
        np.testing.assert_array_equal(panel.tensor.value, expected)
        source = panel.view_data("source")
        assert dict(source["files"])[source["file"]] == cell == f"Cell {4 + number}"
        assert panel.cursor == (2, 0)
        assert len(panel.view_data("detail")["inputs"]) == 1


def test_the_graph_of_a_long_route_is_small_and_shows_what_was_not_kept(shell):
    run_cells(shell, *passing(80))
    panel = why_panel(shell, "y")
    boxes = boxes_of(panel)
    assert len(boxes) < 16
    assert [boxes[key]["label"] for key in ("cell_3/", "#cells/")] == ["Cell 3", "Cells 5 to 83"]
    assert (boxes["#cells/"]["kind"], boxes["#cells/"]["tone"]) == ("closed", "nan")
    assert (boxes["cell_3/unit"]["tone"], boxes["cell_3/norms"]["tone"]) == ("nan", "")
    card = first_card(panel)
    assert card["folded"] == "77 more ops"
    at = [link[0] for link in card["route"]].index("17 ops not kept")
    assert [link[0] for link in card["route"][at - 1 : at + 2 : 2]] == ["y + 15", "y + 33"]
    act(panel, "follow_link", [card["route"][at + 1][1], None])
    assert boxes_of(panel)["cell_37/#gap"]["label"] == "17 ops not kept"
    act(panel, "select_node", "cell_37/#gap")


def test_each_recording_of_one_cell_is_a_scope_and_a_row_of_that_cell(shell):
    lines = "%graphrun -q wide = np.sqrt(np.arange(9_000.0) - 1)\n%graphrun -q later = wide + 1"
    run_cells(shell, "%graphrun off", lines)
    panel = why_panel(shell, "later")
    assert panel.tensor.value.shape == (9_000,)
    opened = [box["label"] for box in boxes_of(panel).values() if box["kind"] == "open"]
    assert opened == ["Cell 6", "Cell 6"]
    view = rendering_of(history.current()).widget()
    act(view, "open_cell", view.view_data("notebook")[0]["entries"][-2]["key"])
    assert "later" not in view.run.nodes


def test_why_of_a_healthy_value_says_where_it_came_from(shell, capsys):
    text = printed(shell, capsys, "a = np.ones(3)\nb = np.ones(3) * 2\nc = a + b", "%tfdbg why c")
    assert text.startswith("`c` has no NaN or inf Cell 5, line 3")
    assert "No faults" not in text
    assert "Checked" not in text
    panel = why_panel(shell, "c")
    assert [panel.run.nodes[f"cell_5/{name}"].inputs for name in "ab"] == [(), ()]
    assert set(panel.run.nodes["cell_5/c"].inputs) == {"cell_5/a:0", "cell_5/b:0"}


@pytest.mark.parametrize("element", ["1.0", "np.nan"])
def test_why_at_a_dead_end_says_so_and_no_more(shell, capsys, element):
    run_cells(shell, "%graphrun off", f"u = np.array([{element}])")
    text = printed(shell, capsys, "%tfdbg why u")
    assert "No recorded cell left this value" in text
    assert "No faults" not in text
    assert why_panel(shell, "u").view_data("heading")["tabs"] == []


def test_a_large_value_is_borrowed_from_its_cell_while_that_has_it(shell):
    run_cells(shell, "wide = np.sqrt(np.arange(9_000.0) - 1)", "later = wide + 1")
    panel = why_panel(shell, "later")
    np.testing.assert_array_equal(panel.tensor.value, shell.user_ns["wide"])
    crowd_out(shell)
    gc.collect()
    assert panel.tensor.value is None


@pytest.mark.parametrize("is_outline", [False, True])
def test_every_tab_draws_every_tensor_of_a_later_cell(shell, is_outline):
    run_cells(shell, "for step in range(30):\n    y = np.tanh(y) + x\n    total = x.sum()")
    if is_outline:
        crowd_out(shell)
        gc.collect()
    panel = widgets.Panel(history.current().cell(5).run)
    views = {"tensors": "table"}
    for tensor in [panel.run.tensors_by_node[name][-1] for name in panel.run.nodes]:
        act(panel, "select", f"{tensor.name}[{tensor.index}]")
        for tab in TABS:
            change(panel, tab=tab)
            for view in (views.get(tab, tab), "detail", "distribution", "heat_map"):
                assert "error" not in (panel.view_data(view) or {}), (tensor, view)
    assert "cell_" not in panel.report.text
    assert "cell_" not in str(panel.plotted)
    assert first_card(panel)["where"] == "Cell 3, line 2"


def test_the_timeline_sends_an_earlier_tensor_to_its_own_cell(shell):
    panel = widgets.Panel(nbdebug.last_run(), tab="timeline")
    assert "%tfdbg cell 3" in panel.view_data("timeline")["error"]


def test_the_notebook_view_lists_cells_and_arrays_as_they_are_now(shell, capsys):
    run_cells(shell, "%graphrun off", "x[0, 0] = np.inf")
    text = printed(shell, capsys, "%tfdbg cells")
    assert text.startswith("3 recorded cells, in ")
    for part in (
        "of the 256 MB budget",
        "3 norms = np.linalg.norm(x, axis=… First NaN: 0.0 / 0.0",
        "4 def scaled(a): NaN from Cell 3",
        "4 live arrays, 3 with a NaN or inf",
        "x 4×3 1 inf float64 96 B Cell 2, changed since",
        "y 4×3 3 NaN float64 96 B Cell 4",
    ):
        assert part in text
    assert text.endswith("norms 4×1 finite float64 32 B Cell 3")


def test_the_notebook_view_is_capped_and_keeps_the_cell_with_the_fault(shell):
    crowd_out(shell)
    run_cells(shell, *(f"v{number} = x + {number}" for number in range(25)))
    cells, arrays = rendering_of(history.current()).widget().view_data("notebook")
    assert [int(entry["texts"][0]) for entry in cells["entries"]] == [3, *range(19, 38)]
    assert cells["entries"][0]["texts"][-1] == "let go"
    assert cells["omitted"].startswith("And 16 more cells")
    assert [entry["tone"] for entry in arrays["entries"]] == ["nan"] * 2 + [""] * 18


def test_listing_arrays_neither_reads_a_map_nor_holds_an_array(shell, tmp_path, monkeypatch):
    np.save(tmp_path / "a.npy", np.full((4, 4), np.nan))
    mapped = np.load(tmp_path / "a.npy", mmap_mode="r")
    shell.user_ns.update(mapped=mapped, rows=[np.asarray(mapped)[0]], own=np.ones(3))
    shell.user_ns["endless"] = np.broadcast_to(1.0, (10**6, 10**6))
    read, fingerprint = [], inventory.fingerprint
    monkeypatch.setattr(inventory, "fingerprint", lambda v: read.append(id(v)) or fingerprint(v))
    view = rendering_of(history.current()).widget()
    unread = {each.path: each for each in view._arrays if each.unread}
    assert set(unread) == {"mapped", "rows[0]", "endless"}
    assert {each.address for each in unread.values()}.isdisjoint(read)
    act(view, "explain", [each.path for each in view._arrays].index("own"))
    shell.user_ns["own"].resize(5)  # NumPy refuses if anything else refers to it


def test_the_notebook_view_opens_one_thing_after_another(shell):
    view = rendering_of(history.current()).widget()
    act(view, "open_cell", "cell_2")
    change(view, tab="profile", filter="x")
    at = [each.path for each in view._arrays].index("y")
    act(view, "explain", at)
    assert (view._title, view.tab, view.selected) == ("why y", "source", "cell_3/unit:0[0]")
    act(view, "open_cell", "cell_3")
    assert (view.tab, view.filter, view.selected) == ("tensors", "", "unit:0[0]")
    run_cells(shell, "del y, parts")
    act(view, "explain", at)
    assert view._notice == "y is no longer that array. Press Refresh."
    act(view, "refresh")
    assert view.view_data("notebook")[1]["summary"].startswith("3 live arrays")


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("%tfdbg why u", ["unit"]),
        ("%tfdbg cell ", ["2", "3", "4"]),
        ("%tfdbg cel", ["cell", "cells"]),
        ("%graphrun o", ["off", "on"]),
        ("%graphrun on --bud", ["--budget"]),
        ("%graphrun y = np.ab", None),
        ("%graphrun y = -", None),
    ],
)
def test_completion(shell, line, expected):
    assert magic_completions(line) == expected


@pytest.mark.parametrize(
    ("cells", "notice"),
    [
        ([], ""),
        (["import os", "z = x + 1"], ""),
        (["import os"], "Cell 4: 1 cell ran after it, and no new array was recorded."),
        (["%graphrun off", "z = x + 1"], "Cell 4: 1 cell ran after it, unrecorded."),
        (["%tfdbg cell 3"], "Cell 3. The latest recorded is Cell 4."),
        (["%tfdbg cell 3", "%graphrun off", "x", "%tfdbg cell 4"], "Cell 4: 1 cell ran after it"),
    ],
)
def test_the_notice_of_an_older_verdict_is_true(shell, capsys, cells, notice):
    run_cells(shell, *cells)
    text = printed(shell, capsys, "%tfdbg verdict")
    assert text.startswith(f"This verdict is from {notice}") if notice else "This v" not in text
