"""The checks on live operands, against Python's own exact arithmetic."""

import json

import numpy as np
import pytest

import nbdebug
from tests.support import record_source

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

INTEGERS = ["int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64"]
STATEMENTS = [
    *("r = a + b", "r = a - b", "r = a * b", "r = a ** 3", "r = -a", "r = np.square(a)"),
    *("r = a; r += b", "r = a; r -= b", "r = a; r *= b", "r = a @ b.T", "r = np.diff(a)"),
    *("r = a.sum(axis=0, dtype=a.dtype)", "r = np.cumprod(a, 1, dtype=a.dtype)"),
]


def events(text, kind, **names):
    run, namespace = record_source(text, {"np": np, "__name__": "__main__", **names})
    json.dumps([event.details for event in run.events], allow_nan=False)
    return [event for event in run.events if event.kind == kind], namespace


@pytest.mark.parametrize("statement", STATEMENTS)
def test_wrap_around_is_noted_exactly_where_python_integers_disagree(statement):
    rng = np.random.default_rng(len(statement))
    outcomes = set()
    for dtype in INTEGERS:
        limits = np.iinfo(dtype)
        for shift in (0, limits.bits // 2, limits.bits - 2):
            low, high = limits.min >> shift, limits.max >> shift
            a, b = rng.integers(low, high, (2, 3, 4), dtype, endpoint=True)
            exact = {"np": np, "a": a.astype(object), "b": b.astype(object)}
            exec(statement, exact)
            found, namespace = events(statement, "int_overflow", a=a, b=b)
            wrong = np.argwhere(namespace["r"].astype(object) != exact["r"])
            seen = [(event.details["count"], event.details["first"]) for event in found]
            assert seen == ([(len(wrong), wrong[0].tolist())] if len(wrong) else [])
            outcomes.add(bool(seen))
    assert outcomes == {False, True}


@pytest.mark.parametrize(
    ("start", "statement", "kind"),
    [
        ("np.full(3, 2**16 - 3001, np.uint16)", "a += 1", "int_overflow"),
        ("np.full(3, 2**63 - 3001)", "a = a + 1", "int_overflow"),
        ("np.full(3, 3000, np.uint16)", "a[1] -= 1", "int_overflow"),
        ("np.zeros(3, int)", "a[1] = 2.0 if step < 3000 else 2.5", "truncation"),
        ("np.ones(4)", "h = np.maximum(a * (3000 - step), 0)", "all_zero"),
        ("np.ones(4)", "h = a / (3000 - step)", "nonfinite"),
    ],
)
def test_a_fault_deep_in_a_thinned_loop_is_noted_at_its_step(start, statement, kind):
    text = f"a = {start}\nfor step in range(3300):\n    {statement}"
    run, _ = record_source(text, {"np": np}, budget="1MB")
    assert [event.execution.step for event in run.events if event.kind == kind] == [3000]


def test_a_large_target_is_recovered_from_the_result():
    image = np.zeros((600, 600), np.uint8)
    image[5, 7] = 250
    [event], _ = events("a[1:] += 10", "int_overflow", a=image)
    assert (event.details["first"], event.details["operands"]) == ([4, 7], [250, 10])


def test_only_new_nans_count_as_made():
    [_, event], _ = events("r = np.sqrt(a)", "nonfinite", a=np.array([np.nan, 1, -1, -2]))
    made = event.details["made"]["nan"]
    assert (made["count"], made["first"], made["written"]) == (2, [2], False)


@pytest.mark.parametrize(
    ("statement", "kinds"),
    [
        ("a[:] = [1, 2]", []),
        ("a[:] = [1.0, b[0]]", []),
        ("a[:] = [1, 0.5]", ["truncation"]),
        ("a[:] = 2, 2.5", ["truncation"]),
        ("r = a + [b[0].astype('int8'), a[0]]", []),
        ("r = a + [a[0], a[1]]", ["int_overflow"]),
        ("r = np.array([[b[0]], [b * 300][0][:1]], 'int8')", ["int_overflow"]),
    ],
)
def test_the_items_of_a_list_are_screened_as_operands_are(statement, kinds):
    names = {"np": np, "a": np.array([1, 100], np.int8), "b": np.array([1, 2])}
    assert [event.kind for event in record_source(statement, names)[0].events] == kinds


def test_where_passes_on_only_the_arm_that_it_takes():
    a, b = np.array([np.nan, 1.0]), np.array([np.nan, 2.0])
    found, _ = events("r = np.where(c, a, b)", "nonfinite", a=a, b=b, c=np.array([False, True]))
    assert found[-1].details["passes"] == [[], [], ["nan"]]


@pytest.mark.parametrize("stored", ["b", "b + 1", "np.ones(2)", "b.copy()[::-1]"])
@pytest.mark.parametrize(("row", "left"), [(0, []), (1, ["nan"])])
def test_a_store_passes_on_what_it_leaves_in_its_target(stored, row, left):
    """The part that was written may get the address of a temporary that has just died."""
    a, b = np.array([[np.nan, 1.0], [2.0, 3.0]]), np.ones(2)
    found, _ = events(f"a[{row}] = {stored}", "nonfinite", a=a, b=b)
    [store] = [event for event in found if event.execution.node.op_type == "SetItem"]
    assert store.details["passes"] == [left, []]


def test_a_view_is_noted_only_if_a_write_changed_it():
    text = "a = np.zeros(4)\nleft, right = a[:2], a[2:]\na[0] = 1\nleft.sum()\nright.sum()"
    found, _ = events(text, "changed_view")
    assert {event.execution.inputs[0].node.expression for event in found} == {"a[:2]"}


def test_the_checks_obey_no_error_state_of_the_program():
    text = (
        "with np.errstate(all='raise'):\n"
        "    r = np.arange(2, 9) ** 400\n"
        "    r = np.cumprod(np.full(99, 10**9))\n"
        "    r[0] = 1e-320"
    )
    assert len(events(text, "int_overflow")[0]) == 2


def test_a_store_whose_part_is_not_known_passes_on_its_targets_nan():
    text = "a = np.ones(3)\na.flat[0] = np.nan\na.flat[1] = 5.0\ntotal = (a * 2).sum()"
    (finding,) = nbdebug.diagnose(record_source(text, {"np": np})[0])
    assert (finding.severity, finding.line) == ("fault", 2)


@pytest.mark.parametrize(
    ("call", "missing"),
    [
        ("np.empty(4)", "uninitialized"),
        ("np.ma.empty(4)", "uninitialized"),
        ("np.ma.masked_all(4)", "uninitialized"),
        ("np.ndarray((2, 2), float)", "uninitialized"),
        ("np.recarray(4, [('x', float)])", "uninitialized"),
        ("np.ndarray(4, float, bytes(32))", ""),
        ("np.recarray(4, [('x', float)], buf=bytes(32))", ""),
    ],
)
def test_memory_that_was_never_written_is_not_read(call, missing):
    run, _ = record_source(f"a = {call}", {"np": np})
    assert run.tensor("a:0[0]").missing == missing
