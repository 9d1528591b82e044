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
