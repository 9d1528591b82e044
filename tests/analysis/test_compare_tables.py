"""Comparing tables, by column and by label."""

import pytest

import nbdebug
from tests.support import record_source

pd = pytest.importorskip("pandas")
xr = pytest.importorskip("xarray")
sparse = pytest.importorskip("scipy.sparse")

FRAME = pd.DataFrame(
    {"price": [1.0, 2.0, None], "units": [3, 4, 5], "note": ["x", None, "z"]}, ["a", "b", "c"]
)
GRID = xr.DataArray([[1.0, 2.0], [3.0, 4.0]], {"y": [5, 60.1], "x": ["a", "b"]})


def compared(a, b, **options):
    runs = (record_source("t = given.copy()", {"given": value})[0] for value in (a, b))
    return nbdebug.compare(*runs, **options)["t:0"]


@pytest.mark.parametrize(
    ("a", "b", "reason"),
    [
        (FRAME, FRAME.copy(), ""),
        (FRAME, FRAME.iloc[[2, 0, 1]], "its row labels are in another order"),
        (FRAME, FRAME[["note", "price", "units"]], "its column labels are in another order"),
        (FRAME.price, FRAME.price[::-1], "its row labels are in another order"),
        (GRID, GRID.T, ""),
        (GRID, GRID.assign_coords(y=GRID.y.astype("float32")), ""),
    ],
)
def test_another_order_is_no_divergence(a, b, reason):
    row = compared(a, b)
    assert (row.status, row.error, row.reason) == ("close" if reason else "same", 0, reason)


def test_a_changed_cell_is_found_by_its_labels_in_any_order():
    other = FRAME.assign(units=[3, 6, 5]).iloc[[1, 2, 0], ::-1]
    row = compared(FRAME, other)
    assert (row.status, row.differing) == ("differs", 1)
    assert (row.worst_index, row.worst_values) == ((1, 1), (4, 6))
    assert row.reason.startswith("most in column `units` at `'b'`")


@pytest.mark.parametrize(
    ("a", "b", "reason"),
    [
        (FRAME, FRAME.drop(columns="units"), "1 column only in the first: `units`"),
        (FRAME[:2], FRAME, "1 row only in the second: `'c'`"),
        (FRAME, FRAME.iloc[[0, 1, 2, 0]], "1 row only in the second: `'a'`"),
        (FRAME, FRAME.assign(note=["x", "y", "z"]), "most in column `note` at `'b'`"),
        (FRAME, FRAME.fillna({"price": 0}), "most in column `price` at `'c'`"),
        (FRAME.units, FRAME.units.set_axis(["b", "a", "c"]), "most at `'a'`"),
        (GRID, GRID.where(GRID < 4, 9), "most at `y=60.1, x='b'`"),
    ],
)
def test_a_difference_is_named(a, b, reason):
    row = compared(a, b)
    assert row.status == "differs"
    assert row.reason.startswith(reason)


def test_a_large_column_does_not_hide_a_small_one():
    frame = pd.DataFrame({"large": [1e12, 2e12], "small": [1e-6, 2e-6]})
    row = compared(frame, frame.assign(small=[1e-6, 3e-6]))
    assert (row.status, row.worst_index) == ("differs", (1, 1))


def test_a_sparse_matrix_is_compared_by_its_entries():
    matrix = sparse.csr_array([[0.0, 1.0], [2.0, 0.0]])
    assert compared(matrix, matrix.tocoo()).error == 0
    assert compared(matrix, sparse.csr_array([[0.0, 1.0], [2.0, 5.0]])).worst_index == (1, 1)


def test_the_first_divergence_is_the_op_that_picked_other_rows():
    program = "total = frame.sample(2, random_state={}).units.sum()"
    runs = (record_source(program.format(seed), {"frame": FRAME})[0] for seed in (0, 1))
    assert nbdebug.compare(*runs).first_divergence.op_type == "sample"
