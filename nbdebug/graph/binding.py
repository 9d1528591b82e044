"""From a node to a callable: its kernel with the attributes bound, or why there is none."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np

from nbdebug.graph.errors import UnsupportedError
from nbdebug.graph.graph import Graph, Kernel, Operation, SubgraphKernel
from nbdebug.graph.kernels import OPS
from nbdebug.graph.state import NodeState, State, dereference

_NAMES_SHOWN = 3


def bodies_of(op: Operation) -> Mapping[str, Graph]:
    """The graphs that a node calls, by label."""
    if op.kernel is not None:
        return op.kernel.bodies if isinstance(op.kernel, SubgraphKernel) else {}
    bodies = {}
    for label, key in OPS[op.type].bodies.items() if op.type in OPS else ():
        value = op.attrs.get(key)
        if isinstance(value, list):
            bodies.update({f"{label}{number}": body for number, body in enumerate(value)})
        else:
            bodies[label] = value
    return {label: body for label, body in bodies.items() if isinstance(body, Graph)}


def body_prefixes(op: Operation, name: str) -> dict[str, str]:
    """What goes before the names in each body of a node whose full name is `name`."""
    bodies = bodies_of(op)
    prefixes = {}
    for label, body in bodies.items():
        suffix = f"/{label}" if len(bodies) > 1 else ""
        while any(f"{op.name}{suffix}/{inner}" in op.graph.operations for inner in body.operations):
            suffix += "/body"
        prefixes[label] = f"{name}{suffix}/"
    return prefixes


def is_stateful(op: Operation) -> bool:
    """Whether running a node twice can differ from running it once."""
    if op.kernel is None and op.type in OPS and OPS[op.type].stateful:
        return True
    bodies = bodies_of(op).values()
    return any(is_stateful(inner) for body in bodies for inner in body.operations.values())


def problems_of(op: Operation) -> Iterator[str]:
    if op.refusal:
        yield op.refusal
    elif op.kernel is None and op.kind != "feed":
        if op.type in OPS:
            yield from OPS[op.type].problems(op.attrs, len(op.inputs))
        else:
            yield "no kernel"


def find_unsupported(ops: Iterable[Operation]) -> dict[str, list[str]]:
    """Each "op type: problem" among these nodes and the bodies they call, with its nodes."""
    found: dict[str, list[str]] = {}
    pending = [(op, op.name) for op in ops]
    seen: set[Graph] = set()
    for op, name in pending:
        for problem in problems_of(op):
            found.setdefault(f"{op.type}: {problem}", []).append(name)
        for label, body in bodies_of(op).items():
            if body not in seen:
                seen.add(body)
                prefix = body_prefixes(op, name)[label]
                pending.extend((inner, prefix + inner.name) for inner in body.operations.values())
    return found


def check_supported(ops: Iterable[Operation]) -> None:
    found = find_unsupported(ops)
    if not found:
        return
    lines = ["Nothing was run, because the fetches need what is not supported:"]
    for problem, names in sorted(found.items()):
        more = f" and {len(names) - _NAMES_SHOWN:,} more" if len(names) > _NAMES_SHOWN else ""
        lines.append(f"  {problem}, at {', '.join(names[:_NAMES_SHOWN])}{more}")
    lines.append("Fetch other tensors, feed these nodes' outputs, or use ng.register_kernel.")
    raise UnsupportedError("\n".join(lines))


def bind(op: Operation, name: str, state: State) -> Kernel | SubgraphKernel:
    """The node's kernel, as a function of its input values alone."""
    if op.kernel is not None:
        return op.kernel
    definition = OPS[op.type]
    if op.open_ended:
        op.extend_outputs(len(definition.output_dtypes(op.attrs, None)))
    keywords = {
        key: value
        for key, value in op.attrs.items()
        if key in definition.keywords or (definition.takes_any_attribute and key[:1] != "_")
    }
    if "node" in definition.keywords:
        keywords["node"] = NodeState(name, state)
    function = partial(definition.function, **keywords) if keywords else definition.function
    if op.type == "Const":
        function = partial(_constant, op.attrs["value"])
    if definition.bodies:
        return SubgraphKernel(function, bodies_of(op))
    if len(op.outputs) == 1 and definition.returns_sequence(op.attrs):
        return partial(_only_output, function)
    return function


def read_positions(op: Operation) -> tuple[int, ...]:
    """The inputs that are a variable's storage where the kernel wants its value."""
    taken = OPS[op.type].ref_inputs if op.kernel is None and op.type in OPS else 0
    return tuple(at for at, tensor in enumerate(op.inputs) if at >= taken and tensor.is_ref)


def reading(function: Kernel, positions: tuple[int, ...]) -> Kernel:
    """Read those inputs when the node runs, so that it sees every update ordered before it."""

    def read_then_run(*inputs: Any) -> Any:
        values = list(inputs)
        for at in positions:
            values[at] = dereference(values[at])
        return function(*values)

    return read_then_run if positions else function


def _only_output(function: Kernel, *inputs: Any) -> Any:
    (output,) = function(*inputs)
    return output


def _constant(value: Any) -> Any:
    if isinstance(value, np.ndarray) and value.flags.writeable:
        value = value.view()
        value.setflags(write=False)
    return value
