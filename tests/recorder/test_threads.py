import sys
import threading
from collections import defaultdict

import numpy as np
import pytest

import nbdebug.graph as ng
from nbdebug.graph.registry import OPS
from tests.support import record_source, run_source

PROGRAM = """import threading
import numpy as np
results, barrier = {}, threading.Barrier(4)
def work(size):
    a = np.arange(1.0, size + 1)
    with np.errstate(divide="call", call=lambda *_: spend(size)):
        barrier.wait()
        for _ in range(400):
            a = np.cos(a) + 1
            np.log(a * 0)
    results[size] = a
def left(size):
    work(size)
def right(size):
    work(size)
threads = [threading.Thread(target=(left, right)[n % 2], args=(n,)) for n in (1, 2, 3, 4)]
for thread in threads:
    thread.start()
for thread in threads:
    thread.join()
"""


class Clock(threading.local):
    """Each thread has its own time, which passes only when it says so."""

    now = 0

    def read(self):
        return self.now

    def spend(self, nanos):
        self.now += nanos


@pytest.fixture
def frequent_switches():
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    yield
    sys.setswitchinterval(interval)


@pytest.mark.usefixtures("frequent_switches")
@pytest.mark.parametrize("options", [{}, {"profile": True}, {"budget": "300kB"}], ids=str)
def test_each_op_has_its_own_threads_operands_time_and_scope(options):
    clock = Clock()
    expected = run_source(PROGRAM, {"spend": clock.spend})["results"]
    run, names = record_source(PROGRAM, {"spend": clock.spend}, clock=clock.read, **options)
    np.testing.assert_equal(names["results"], expected)
    for scope, sizes in (("left", 2 + 4), ("right", 1 + 3)):
        totals = run.nodes[f"{scope}/work/Log"].totals
        assert (totals.count, totals.nanos) == (800, 400 * sizes)
    sizes_by_thread = defaultdict(set)
    for execution in run.executions:
        (size,) = {tensor.size for tensor in (*execution.inputs, *execution.outputs)}
        sizes_by_thread[execution.thread].add(size)
        assert execution.node.name.startswith(("left", "right")[size % 2])
        assert execution.nanos == (size if execution.node.op_type == "Log" else 0)
    assert all(len(sizes) == 1 for sizes in sizes_by_thread.values())
    assert len({(one.node, one.index) for one in run.executions}) == len(run.executions)


def test_a_clock_that_uses_arrays_is_not_recorded():
    names = run_source("import numpy as np\ndef clock():\n    return int(np.ones(2).sum())")
    run = record_source("y = np.ones(3) + 1", names, clock=names["clock"])[0]
    assert [node.op_type for node in run.nodes.values()] == ["ones", "Add"]


def test_a_graph_nodes_time_leaves_out_the_ops_nested_in_it(request):
    clock = Clock()
    names = run_source(
        "import numpy as np\n"
        "def inner(a):\n"
        "    spend(5)\n"
        "    with np.errstate(divide='call', call=lambda *_: spend(70)):\n"
        "        return np.log(a)\n",
        {"spend": clock.spend},
    )
    ng.register_kernel("Outer", names["inner"])
    request.addfinalizer(lambda: OPS.pop("Outer"))
    with ng.Graph().as_default() as graph:
        names["y"] = ng.apply_op("Outer", [ng.constant([0.0])])
    names["session"] = ng.Session(graph)
    run = record_source("session.run(y)", names, clock=clock.read, profile=True)[0]
    nanos = {node.op_type: node.totals.nanos for node in run.nodes.values() if node.totals.nanos}
    assert (nanos, run.outside_nanos) == ({"Outer": 5, "Log": 70}, 0)


def test_totals_are_exact_when_threads_share_a_line():
    text = """def work(seed):
    x = np.full(4, float(seed))
    for i in range(1_000):
        x = np.tanh(x * 0.5 + i)
threads = [threading.Thread(target=work, args=(seed,)) for seed in range(4)]
for thread in threads:
    thread.start()
for thread in threads:
    thread.join()
"""
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        run = record_source(text, {"np": np, "threading": threading})[0]
    finally:
        sys.setswitchinterval(interval)
    counts = {node.op_type: node.totals.count for node in run.nodes.values()}
    assert counts == {"Fill": 4, "Mul": 4_000, "Add": 4_000, "Tanh": 4_000}
