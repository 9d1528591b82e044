"""Huge arrays are never copied or expanded, and a recording lets go of what it held."""

import gc
import subprocess
import sys
import traceback
import tracemalloc
import weakref
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import pytest

import nbdebug
from nbdebug.instrument import files
from nbdebug.run.active import set_last_run
from tests.support import record_source

TAPS = {"arg", "out", "callee", "absorb"}


@contextmanager
def traced():
    """Gives a function for the bytes now allocated, and the most so far."""
    record_source("x + 1", {"x": np.ones(3)})
    tracemalloc.start()
    try:
        yield tracemalloc.get_traced_memory
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("dtype", ["f8", ">f8", "c8"])
def test_an_array_beyond_the_budget_is_checked_but_not_copied(dtype):
    big = np.ones((2_100, 1_000), dtype)
    big[-1, -2] = np.nan
    text = "for _ in range(2):\n    big *= 2\n    half = big.T[::2]\n    big[1:, 1:] = big[0, 0]"
    with traced() as memory:
        run = record_source(text, {"big": big}, budget="8MB")[0]
        assert memory()[1] < big.nbytes / 2
    (feed,) = run.tensors(op_type_filter="Feed")
    assert (feed.missing, feed.health.first_nan) == ("too_large", (2_099, 998))
    assert feed.summary.nan == 1


def test_a_huge_broadcast_view_stays_one():
    text = "for _ in range(3):\n    wide = np.broadcast_to(row, (10**12, 3))\n    part = wide.T[1]"
    run = record_source(text, {"np": np, "row": np.array([1, np.nan, 3])})[0]
    assert run.tensor("wide:0[2]").health.nan == 10**12
    assert run["wide:0[2]"].strides == (0, 8)
    assert run.tensor("part:0[2]").summary.nan == 10**12
    assert run.kept_bytes < 1_000


def test_a_memory_map_is_not_read(tmp_path):
    mapped = np.memmap(tmp_path / "data", float, "w+", shape=1_000_000)
    mapped[5] = np.nan
    text = """for source in (np.zeros(1_000_000), np.asarray(mapped), mapped) * 2:
    most = source[:-1]
few = mapped[:10] + 1
"""
    run = record_source(text, {"np": np, "mapped": mapped})[0]
    views = run.tensors(node_name_filter="most")
    assert [view.missing for view in views] == ["", "mapped", "mapped"] * 2
    assert all(view.health is None for view in views if view.missing)
    assert run.tensor("few:0").health.nan == 1


@pytest.mark.parametrize("options", [{}, {"profile": True}], ids=str)
def test_the_programs_arrays_die_when_they_would_have(options):
    text = """for i in range(40):
    a = np.ones(50_000) * i
    gone = weakref.ref(a)
    total = np.sum(a[1:] + 1)
    del a
    assert gone() is None
"""
    run = record_source(text, {"np": np, "weakref": weakref}, **options)[0]
    assert run.nodes["total"].totals.count == 40


def test_a_run_is_freed_without_the_cycle_collector():
    gc.disable()
    try:
        run = record_source("for i in range(3):\n    y = x * i", {"x": np.ones(5_000)})[0]
        values = [weakref.ref(tensor.value) for tensor in run.tensors(node_name_filter="y")]
        del run
        set_last_run(None)
        assert [value() for value in values] == [None] * 3
    finally:
        gc.enable()


def test_recordings_leave_nothing_behind(monkeypatch):
    monkeypatch.setattr(files, "_MOST_FILES", 1)
    monkeypatch.setattr(files, "_MOST_STATEMENTS", 1)

    def count_after(recordings):
        for number in range(recordings):
            record_source(f"def f(a):\n    return a * {number}\ny = f(x)", {"x": np.ones(3)})
            gc.collect()  # or the next recording would find this `f`, and cache its source
        return sum(str(type(o)).startswith("<class 'nbdebug.") for o in gc.get_objects())

    assert count_after(2) >= count_after(6)


@pytest.mark.parametrize(
    "ending", ["", "\nstacked = np.array(rows)\ndel rows, stacked", "\nrows.clear()"]
)
def test_tiny_arrays_that_a_long_loop_collects_count_towards_the_peak(ending):
    text = "rows = []\nfor i in range(4_000):\n    rows.append(x * 2 + i)" + ending
    record_source(text, {"np": np, "x": np.ones(100)}, budget="1MB")
    expected = 4_000 * 800 * (2 if "stacked" in ending else 1)
    assert nbdebug.last_run().peak.nbytes == pytest.approx(expected, rel=0.05)


def test_recursion_without_end_shows_none_of_the_recorders_frames():
    with pytest.raises(RecursionError) as caught:
        record_source("def f(a):\n    return f(np.cos(a) * 2)\nf(np.ones(2))", {"np": np})
    error = caught.value
    while error is not None:
        assert {frame.name for frame in traceback.extract_tb(error.__traceback__)}.isdisjoint(TAPS)
        error = error.__context__
    assert nbdebug.last_run().failure.type_name == "RecursionError"


def test_an_op_whose_exception_a_with_block_swallows_lets_go_of_its_operands():
    text = """a = np.ones(5_000)
gone = weakref.ref(a)
with suppress(ValueError):
    np.dot(a, np.ones(3))
del a
is_freed = gone() is None
"""
    assert record_source(text, {"np": np, "weakref": weakref, "suppress": suppress})[1]["is_freed"]


MANY_NODES = """
import sys
import numpy as np, nbdebug
from tests.support import record_source

def peak():  # ru_maxrss would start at that of the process that started this one
    return int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]) * 1024

text = "def f0(x): return abs(x * 0.5 + 1)\\n"
text += "".join(f"def f{i}(x): return f{i - 1}(f{i - 1}(x))\\n" for i in range(1, 16))
nbdebug.diagnose(record_source("x + 1", {"x": np.ones(2)})[0])
before = peak()
run = record_source(text + "y = f15(x)", {"x": np.ones(4)}, budget=sys.argv[1])[0]
print(len(run.nodes), run.execution_count, run.budget_bytes, peak() - before)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
@pytest.mark.parametrize("budget, fewest_nodes", [("256MB", 65_000), ("1MB", 15_000)])
def test_nodes_count_against_the_budget(budget, fewest_nodes):
    command = [sys.executable, "-c", MANY_NODES, budget]
    printed = subprocess.check_output(command, cwd=Path(__file__).parents[2])
    nodes, executions, budget_bytes, extra_bytes = map(int, printed.split())
    assert nodes >= fewest_nodes
    assert executions == 1 + 3 * 2**15  # those past the limit share nodes, and are still recorded
    assert 0 < extra_bytes < budget_bytes + 100e6


def test_the_check_for_wrap_around_works_in_pieces():
    x = np.full(8_000_000, 100_000, np.int32)
    with traced() as memory:
        run = record_source("y = x * x", {"x": x}, budget="1MB")[0]
        assert memory()[1] < 2 * x.nbytes  # the product itself takes half of that
    assert [finding.expression for finding in nbdebug.diagnose(run)] == ["x * x"]
