"""Ops on tables are never replayed. Their arrays and numbers keep the recorded values."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from nbdebug import ops
from nbdebug.run.errors import InputError
from nbdebug.run.model import Execution, Tensor

_LONGEST = 60


def table_in(execution: Execution) -> str:
    """The container of the first table that an op gave or took, if any."""
    tensors = (*execution.outputs, *execution.inputs)
    return next((tensor.layout.container for tensor in tensors if tensor.layout.container), "")


def table_ops(executions: Iterable[Execution]) -> list[Execution]:
    return [one for one in executions if one.node.kind == "op" and table_in(one)]


def described(execution: Execution) -> str:
    node = execution.node
    line = f" on line {node.span.line}" if node.span else ""
    code = " ".join(node.expression.split()) or node.name
    return f"`{code if len(code) <= _LONGEST else code[: _LONGEST - 1] + '…'}`{line}"


def summary_of(found: Sequence[Execution]) -> str:
    more = f" and {len(found) - 1:,} more" if found[1:] else ""
    return f"{described(found[0])}{more}. Ops on tables are not replayed, and keep their results."


def require_arrays(executions: Sequence[Execution], remedy: str = "") -> None:
    """Refuse a step that has tables or tensors and nothing else to replay."""
    computed = [one for one in executions if one.node.kind == "op"]
    if computed and all(ops.framework_of(one.node) for one in computed):
        raise InputError(
            f"There is nothing to replay: {described(computed[0])} and every other op here are "
            "PyTorch's or JAX's, and only NumPy's ops are replayed. "
            + (remedy or "To change a value, run the cell again with `--inject`")
            + "."
        )
    found = table_ops(executions)
    if found and len(found) == len(computed):
        raise InputError(
            f"There is nothing to replay: {described(found[0])} works on a {table_in(found[0])}, "
            "and every op here works on a table. Only NumPy's ops are replayed. "
            + (remedy or "Look at the tables with `pt` or `eval`")
            + ", or record the arrays that `.to_numpy()` gives."
        )


def refusal(name: str, table: Tensor, arrays: Sequence[tuple[Tensor, str]]) -> str:
    """For a name that means a table. `arrays` are the tensors of the replay, with their names."""
    text = f"{name} is a {table.layout.container}, which the stepper does not replay."
    near = min(
        arrays, key=lambda pair: abs(pair[0].execution_id - table.execution_id), default=None
    )
    return f"{text} `pt {name}` shows it." + (f" The nearest array is {near[1]}." if near else "")
