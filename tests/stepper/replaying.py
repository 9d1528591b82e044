"""Running a lifted graph, and checking it against a real run with `--inject`."""

import nbdebug.graph as ng
from nbdebug.recorder.injection import same_bits
from nbdebug.stepper.lifting import lift
from tests.support import record_source


class NotInjectedError(Exception):
    """`--inject` cannot replace this tensor, so there is no real run to compare with."""


def replay(lifted, injected=None):
    """Every shown tensor's value, by name, with these tensors replaced."""
    graph, shown = lifted.graph, [*lifted.inputs, *lifted.executions]
    tensors = [tensor for name in shown for tensor in graph.operations[name].outputs]
    supplied = {
        graph.get_tensor_by_name(name): lifted.wrap(name, value)
        for name, value in (injected or {}).items()
    }
    values = ng.Session(graph)._execute([*tensors, *lifted.fetches], supplied)
    return {tensor.name: value for tensor, value in zip(tensors, values, strict=False)}


def compare_with_real_run(program, name, change, step=None, run=None):
    """Assert that the replay equals the real run. Returns how many tensors were compared."""
    run = run or record_source(program)[0]
    lifted = lift(run, step)
    target = lifted.resolve(name)
    value = lifted.wrap(target, change(run[name]))
    values = replay(lifted, {target: value})
    real, _ = record_source(program, inject={name: value})
    if not real.notes[-1].startswith("--inject replaced"):
        raise NotInjectedError(real.notes[-1])
    compared = 0
    for node, execution in lifted.executions.items():
        for slot, tensor in enumerate(execution.outputs):
            label = f"{tensor.name}[{tensor.index}]"
            # The injected value itself is not replayed, and `a[[0, 0]] = it` keeps only part of it.
            if tensor.value is not None and f"{node}:{slot}" != target:
                assert same_bits(values[f"{node}:{slot}"], real[label]), f"{label} in\n{program}"
                compared += 1
    return compared
