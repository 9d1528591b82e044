"""What the history keeps, within its budget, and what a cell that was recorded unasked says."""

import gc
import weakref

import numpy as np
import pytest

import nbdebug
from nbdebug.history import history

ROOT = "x = np.array([4.0, -1.0])\nroot = np.sqrt(x)"


def numbers(notebook):
    return [cell.number for cell in notebook.history.cells.values()]


def test_a_clean_cell_shows_nothing_and_a_fault_is_announced_once(notebook):
    assert notebook("x = np.arange(4.0)", "import math", "total = sum(range(9))") == ""
    assert "np.sqrt(x)" in notebook(ROOT)
    assert notebook("twice = root * 2", "total = twice.sum()", "third = root / 3") == ""
    assert "np.log(x)" in notebook("worse = np.log(x) + root[::-1]")


def test_a_gap_is_announced_when_it_first_does_harm(notebook):
    assert notebook("data = np.ones(5)\ndata[2] = np.nan") == ""
    assert notebook("twice = data * 2") == ""
    assert "data[2] = np.nan" in notebook("mean = data.mean()")
    assert notebook("total = data.sum()") == ""


def test_an_explicit_cell_that_only_prints_knows_where_a_gap_began(notebook):
    notebook("%graphrun off", "%%graphrun\na = np.genfromtxt(['1,,3'], delimiter=',')")
    listed = numbers(notebook)
    notebook("%%graphrun\nprint(a)")
    assert [finding.severity for finding in nbdebug.diagnose(nbdebug.last_run())] == ["note"]
    assert numbers(notebook) == listed
    assert "np.genfromtxt" in notebook("%%graphrun\nmean = a.mean()")


def test_speed_advice_stays_in_the_profile(notebook):
    cell = (
        "v, out = np.arange(30_000.0), np.zeros(30_000)\nfor i in range(30_000): out[i] = v[i] * 2"
    )
    assert notebook(cell) == ""
    assert "slow_loop" in [finding.kind for finding in nbdebug.diagnose(nbdebug.last_run())]


@pytest.mark.parametrize(
    ("comment", "is_shown"),
    [
        ("# nbdebug: ignore", False),
        ("#nbdebug:ignore[inf, nan] since it is meant", False),
        ("# nbdebug: ignore[inf]", True),
        ("; s = '# nbdebug: ignore'", True),
    ],
)
def test_a_line_can_be_marked_as_intended(notebook, comment, is_shown, tmp_path):
    assert (
        bool(notebook(f"x = np.array([4.0, -1.0])\nroot = np.sqrt(\n  x\n)  {comment}")) == is_shown
    )
    nbdebug.save_run(nbdebug.last_run(), tmp_path / "run.nbdebug")
    for run in (nbdebug.last_run(), nbdebug.load_run(tmp_path / "run.nbdebug")):
        (finding,) = nbdebug.diagnose(run)
        assert finding.severity == ("fault" if is_shown else "note")
    assert notebook("total = root.sum()") == ""


def test_a_mark_for_no_such_kind_names_the_nearest(notebook):
    assert "Did you mean nan" in " ".join(notebook(ROOT + "  # nbdebug: ignore[nans]").split())


def test_a_dismissed_finding_is_not_announced_until_its_line_changes(notebook):
    notebook(ROOT)
    notebook.history.dismiss(nbdebug.last_run(), nbdebug.diagnose(nbdebug.last_run())[0])
    assert notebook(ROOT, "pass\n" + ROOT) == ""
    assert "np.sqrt(x * 2)" in notebook(ROOT.replace("sqrt(x)", "sqrt(x * 2)"))


def test_the_last_run_is_that_of_the_last_cell_that_computed(notebook):
    notebook("first = np.ones(2) + 1", "second = first * 3", "print(second)", "import os", "second")
    assert nbdebug.last_run()["second"].tolist() == [6, 6]
    assert "first:0" in notebook("%tfdbg cell 2", "%tfdbg lt")
    assert "second" not in notebook("%tfprof scope")
    with pytest.raises(ValueError, match="The nearest is `%tfdbg cell 3`"):
        notebook.history.cell(4)


def test_old_cells_lose_their_values_and_then_their_records(notebook):
    notebook("%config GraphRun.budget = '4MB'", ROOT)
    levels = []
    for n in range(80):
        notebook(f"big = np.ones(20_000) * {n}")
        assert notebook.history.nbytes <= 4e6
        levels.append("".join("w" if c.is_whole else "o" for c in notebook.history.cells.values()))
        if n == 15:
            notebook("%tfdbg cell 3")
            old = nbdebug.last_run()
            assert nbdebug.diagnose(old)[0].operands == (("x", "-1.0"),)
            with pytest.raises(KeyError, match="history let go of it"):
                notebook.history.cell(4).run["big"]
    assert all(level == "".join(sorted(level)) and level.count("w") > 0 for level in levels)
    assert 3 not in numbers(notebook) and "o" in levels[-1]
    assert nbdebug.why(notebook["root"])[0].operands == (("x", "-1.0"),)


def test_a_long_cell_takes_its_room_from_the_history_as_it_goes(notebook):
    notebook("%config GraphRun.budget = '40MB'", "a = [np.ones(100_000) for _ in range(30)]")
    old = weakref.ref(nbdebug.last_run())
    notebook.shell.user_ns["old"] = old
    notebook("b = [np.ones(100_000) * 2 for _ in range(15)]\nis_gone = old() is None")
    assert notebook["is_gone"]


def test_a_run_that_a_variable_holds_stays_whole(notebook):
    notebook("%config GraphRun.budget = '2MB'", "%%graphrun -q -o run\nkept = np.arange(20_000.0)")
    notebook(*(f"big = np.ones(20_000) * {n}" for n in range(10)))
    assert notebook["run"]["kept"][-1] == 19_999


def test_the_history_does_not_grow_without_end(notebook, monkeypatch):
    monkeypatch.setattr(history, "MOST_CELLS", 5)
    notebook("%config GraphRun.budget = '1MB'", ROOT)
    notebook(*(f"junk{n % 3} = np.zeros(2) / 0 + {n}" for n in range(120)))
    assert len(numbers(notebook)) == 5
    assert len(notebook.history.holdings) < 30
    assert nbdebug.why(notebook["root"])[0].expression == "np.sqrt(x)"


def test_a_rerun_replaces_the_cell_and_its_old_values_keep_their_origin(notebook):
    notebook("x = np.array([4.0, -1.0])", "root = np.sqrt(x)", "old = root", "x = np.ones(2)")
    notebook("root = np.sqrt(x)")
    assert numbers(notebook) == [2, 5, 6]
    assert nbdebug.why(notebook["root"])[0].severity == "note"
    assert nbdebug.why(notebook["old"])[0].tensor == "cell_3/root:0[0]"


def test_a_cell_that_feeds_itself_keeps_the_trail(notebook):
    notebook(ROOT, *["root = root + 1"] * 3)
    (finding,) = nbdebug.why(notebook["root"])
    assert [stage.tensor for stage in finding.route[:3]] == [
        f"cell_{n}/root_1:0[0]" for n in (3, 4, 5)
    ]


def test_reset_empties_the_history(notebook):
    notebook(ROOT, "%reset -f")
    assert (numbers(notebook), notebook.history.holdings, notebook.history.nbytes) == ([], {}, 0)
    assert "np.log(0" in notebook("import numpy as np\nv = np.log(0 * np.ones(2)) * 0")


def test_nothing_refers_to_the_users_arrays(notebook):
    notebook(ROOT + "\nbig = np.ones(100_000)", "y = root + big[:2]", "nbdebug.why(y)")
    arrays = [weakref.ref(notebook[name]) for name in ("x", "root", "big", "y")]
    assert [weakref.getweakrefcount(reference()) for reference in arrays] == [1] * 4
    gc.disable()
    try:
        notebook("del x, root, big, y")
        assert [reference() for reference in arrays] == [None] * 4
    finally:
        gc.enable()


@pytest.mark.parametrize("switch", ["on", "off"])
def test_an_array_of_an_earlier_cell_can_be_resized(notebook, switch):
    notebook("grown = np.full(3, np.nan)", f"%graphrun {switch}", "grown.resize(5)")
    assert np.array_equal(notebook["grown"], [np.nan] * 3 + [0, 0], equal_nan=True)


def test_two_recordings_in_one_cell_leave_later_cells_their_numbers(notebook):
    notebook("%graphrun -q a = np.zeros(2) / 0\n%graphrun -q a = a + 1", "b = a * 2")
    assert numbers(notebook) == [2, 2, 3]
    (finding,) = nbdebug.why(notebook["b"])
    stages = [finding, *finding.route[:2]]
    assert [stage.tensor.partition("/")[0] for stage in stages] == ["cell_2", "cell_2_1", "cell_3"]


def test_a_new_nan_is_announced_beside_an_inherited_one(notebook):
    notebook("a = np.log(np.array([-1.0, 2, 3]))")
    assert "np.log(a - 5)" in notebook("b = np.log(a - 5)")
