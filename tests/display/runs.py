"""Runs built straight from the model, for sizes and shapes that no small program gives."""

import numpy as np

from nbdebug.run.health import check
from nbdebug.run.model import Execution, Layout, Loop, LoopPass, Node, Tensor
from nbdebug.run.run import Run


def add_tensor(run, name, value, op="Add", inputs=(), step=None):
    """Append one execution of a node, as if an op had given this value."""
    value = np.asarray(value)
    if name not in run.nodes:
        run.nodes[name] = Node(name, op, inputs=tuple(f"{source}:0" for source in inputs))
    node = run.nodes[name]
    passes = ()
    if step is not None:
        if not run.loops:
            run.loops.append(Loop("Session.run"))
        loop = run.loops[0]
        loop.passes, loop.executions = max(loop.passes, step + 1), loop.executions + 1
        passes = (LoopPass(loop, step),)
    health, norm = check(value)
    layout = Layout(value.shape, str(value.dtype), value.nbytes, health.nan > 0, health.inf > 0)
    number, index = len(run.executions), node.totals.count
    tensor = Tensor(node, 0, index, number, layout, passes, 0, health, norm, ("DebugIdentity",))
    tensor.value = value
    run.all_tensors.append(tensor)
    run.executions.append(Execution(number, node, index, (), (tensor,), passes, nanos=1000))
    node.totals.count += 1
    node.totals.nanos += 1000
    return tensor


def long_run(nodes, steps):
    """A chain with skip connections, in scopes of 10 within scopes of 100, run step after step."""
    run, rng = Run(), np.random.default_rng(0)
    names = [f"block_{at // 100}/layer_{at // 10 % 10}/h{at % 10}" for at in range(nodes)]
    ops = ("MatMul", "Add", "Exp", "Tanh")
    for step in range(steps):
        for at, value in enumerate(rng.normal(size=(nodes, 4, 4))):
            inputs = [names[at - back] for back in (1, 7)[: 1 + (at % 5 < 2)] if at >= back]
            add_tensor(run, names[at], value, ops[at % 4], inputs, step if steps > 1 else None)
    return run


_LARGEST = np.finfo(np.float64).max
AWKWARD_ARRAYS = {
    "empty": np.zeros((0, 3)),
    "0-d": np.array(2.5),
    "0-d NaN": np.array(np.nan),
    "all NaN": np.full((3, 4), np.nan),
    "all inf": np.array([np.inf, -np.inf]),
    "constant": np.full(50, 7.0),
    "zeros": np.zeros((2, 2)),
    "bool": np.eye(3, dtype=bool),
    "complex": np.array([[1 + 2j, complex(np.inf, np.nan)], [0, -3j]]),
    "string": np.array(["a", "<script>alert(1)</script>", "é\ud800" * 80]),
    "bytes": np.array([b"\xff\x00a"]),
    "datetime": np.array(["2020-01-01", "NaT", "2024-05-06"], "datetime64[D]"),
    "timedelta": np.array([1, -5], "timedelta64[s]"),
    "structured": np.zeros(3, [("x", "f4"), ("name", "U3")]),
    "object": np.array([None, {}, 1.5], object),
    "float limits": np.array([-_LARGEST, 0, 5e-324, _LARGEST]),
    "subnormal": np.array([5e-324, 1e-323]),
    "one ulp apart": np.array([1.0, np.nextafter(1.0, 2)]),
    "float16": np.array([-65504, 65504, np.inf], np.float16),
    "long double": np.array([1, 2], np.longdouble) / 3,
    "int limits": np.array([-(2**63), 2**63 - 1]),
    "uint64": np.array([2**64 - 1, 2**64 - 2], np.uint64),
    "int8": np.array([-128, -120], np.int8),
    "negative": -np.logspace(-9, 9, 100),
    "rank 5": np.arange(720.0).reshape(2, 3, 4, 5, 6),
    "long": np.linspace(-1, 1, 100_003),
    "tall": np.random.default_rng(0).normal(size=(3000, 70)) * 1e-100,
    "wide complex": np.random.default_rng(0).normal(size=(90, 90)) * (1e-100 + 1e-100j),
    "broadcast": np.broadcast_to(np.arange(3.0), (100, 3)),
}
