import operator

import numpy as np
import pytest

from nbdebug.run.errors import InputError
from nbdebug.run.run import Run
from nbdebug.widgets import TensorTable
from tests.display.browser_end import act, change, labels
from tests.display.runs import add_tensor, long_run


@pytest.fixture
def table():
    run = Run()
    add_tensor(run, "x", np.ones((2, 3), np.float32), "Placeholder")
    add_tensor(run, "dense/z", [2000.0, -1.0], "MatMul")
    add_tensor(run, "dense/e", [np.inf, 0.5], "Exp")
    add_tensor(run, "dense/wide", np.arange(4), "ExpandDims")
    add_tensor(run, "hidden", [1.0], "Exp").debug_ops = ()
    gone = add_tensor(run, "gone", [1e9])
    gone.value, gone.missing = None, "budget"
    return TensorTable(run)


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("", ["x", "z", "e", "wide", "gone"]),
        ("DENSE", ["z", "e", "wide"]),
        ("dense/e:0", ["e"]),
        ("op:exp", ["e"]),
        ("op:Ex", ["e", "wide"]),
        ("dtype:float32", ["x"]),
        ("dtype:int", ["wide"]),
        ("shape:2x3", ["x"]),
        ("name:^d.*e$", ["e", "wide"]),
        ("max>1e3", ["z"]),
        ("dense max <= 3 -op:exp", ["wide"]),
        ("min!=1", ["z", "e", "wide"]),
        ("has_inf", ["e"]),
        ("inf>0", ["e"]),
        ("nothing", []),
    ],
)
def test_filters(table, query, expected):
    change(table, filter=query)
    assert labels(table) == expected


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ("mx>1", "max"),
        ("max>big", "must end in a number"),
        ("opp:Exp", "Did you mean op"),
        ("op:MatMull", "Did you mean MatMul"),
        ("name:(", "not a valid regex"),
    ],
)
def test_a_bad_filter_says_why_and_loses_nothing(table, query, message):
    change(table, filter=query)
    assert message in table.view_data("table")["error"]
    change(table, filter="")
    assert len(labels(table)) == 5


def test_any_typed_text_gives_rows_or_a_message(table):
    rng = np.random.default_rng(0)
    pieces = [*"-:<>=!([*. \\1eé", "op", "name", "max", "dtype", "shape", "nan", "has_nan"]
    for _ in range(400):
        change(table, filter="".join(rng.choice(pieces, rng.integers(1, 6))))
        assert {"error", "lines"} & table.view_data("table").keys()


@pytest.mark.parametrize(
    ("sort_by", "reverse", "expected"),
    [
        ("max", True, ["dense/z", "dense/wide", "x", "dense/e", "gone"]),
        ("max", False, ["dense/e", "x", "dense/wide", "dense/z", "gone"]),
        ("name", False, ["dense/e", "dense/wide", "dense/z", "gone", "x"]),
        ("health", True, ["dense/e", "x", "dense/z", "dense/wide", "gone"]),
        ("shape", False, ["gone", "dense/z", "dense/e", "dense/wide", "x"]),
        ("order", True, ["gone", "wide", "e", "z", "x"]),
    ],
)
def test_sorting_leaves_unmeasured_rows_last(table, sort_by, reverse, expected):
    change(table, sort_by=sort_by, reverse=reverse)
    assert labels(table) == expected


@pytest.mark.parametrize(
    ("query", "function", "compare", "threshold"),
    [
        ("max>2", np.max, operator.gt, 2),
        ("mean<=0", np.mean, operator.le, 0),
        ("std>=1", np.std, operator.ge, 1),
        ("range<3", np.ptp, operator.lt, 3),
    ],
)
def test_conditions_on_many_tensors_agree_with_numpy(query, function, compare, threshold):
    run = long_run(20, 20)
    add_tensor(run, "spoilt", [np.nan, -3.0, 9.0], step=19)
    table = TensorTable(run, step=None, filter=query)
    expected = [
        tensor
        for tensor in run.all_tensors
        if compare(function(tensor.value[np.isfinite(tensor.value)]), threshold)
    ]
    assert 0 < len(expected) < 400
    assert table.tensors == expected


def test_a_row_without_a_value_says_why(table):
    change(table, filter="gone")
    row = table.view_data("table")["lines"][0]["row"]
    assert (row["min"], row["bars"]) == ("", [])
    assert "memory budget" in row["missing"]


def test_a_folded_scope_hides_its_rows_from_the_eye_and_the_keyboard(table):
    change(table, _folded=["dense"], selected="x")
    assert labels(table) == ["x", "gone"]
    act(table, "move", 1)
    assert table.selected == "gone:0[0]"


def test_only_the_rows_in_sight_are_summarised():
    run = long_run(2000, 1)
    table = TensorTable(run)
    change(table, _first_line=1000)
    assert table.view_data("table")["start"] == 1000
    assert sum(tensor.stored_summary is not None for tensor in run.all_tensors) < 100


def test_step_and_selection_follow_each_other():
    table = TensorTable(long_run(3, 10), selected="h1:0[4]")
    assert table.step == 4
    seen = []
    table.observe(lambda event: seen.append(event.new), "selected")
    table.step = 7
    act(table, "move_step", -1)
    table.step = 500
    assert seen == [f"block_0/layer_0/h1:0[{step}]" for step in (7, 6, 9)]
    assert {tensor.step for tensor in table.tensors} == {9}


def test_an_action_that_is_sent_again_runs_once(table):
    table.selected = "x"
    table.set_state({"_requests": [[1, "move", 1]]})
    table.set_state({"_requests": [[1, "move", 1], [2, "move", 1]]})
    assert (table.selected, table._answered) == ("dense/e:0[0]", 2)


def test_bad_keywords_and_names_are_refused(table):
    with pytest.raises(InputError, match="Did you mean filter"):
        TensorTable(table.run, filtre="x")
    with pytest.raises(InputError, match="dense/wide"):
        table.selected = "dense/wid"
    with pytest.raises(InputError, match="Cannot show a str"):
        TensorTable("x")
