"""What a name means in an expression that is injected: its value then, not at the cell's end."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Any, NamedTuple

from nbdebug.analysis.variables import assignments
from nbdebug.graph.graph import Operation, Tensor
from nbdebug.run import model
from nbdebug.run.errors import InputError
from nbdebug.run.run import Run

if TYPE_CHECKING:
    from nbdebug.stepper.program import Program


class _Sighting(NamedTuple):
    """A moment at which a variable was read, assigned or written to."""

    time: float  # an op reads at its execution's id, and assigns just after
    kind: str
    value: Any  # a graph's tensor, or a plain value


class StepNames:
    """The names that one node of a stepper sees. `value_of` takes a tensor's full name."""

    def __init__(self, program: Program, op: Operation, value_of: Callable[[str], Any]) -> None:
        self._program, self._op, self._value_of = program, op, value_of

    def tensor(self, name: str) -> Any:
        """The value of any of the stepper's tensors, by its name in the list."""
        return self._value_of(self._program.find_tensor(name))

    def resolve(self, names: set[str], namespace: Mapping[str, Any]) -> dict[str, Any]:
        """The values of those names that do not mean what they do in the notebook now."""
        found = {}
        for name in names:
            with suppress(KeyError):
                meant = self._meant_by(name, namespace)
                found[name] = self._value_of(meant.name) if isinstance(meant, Tensor) else meant
        return found

    def _meant_by(self, name: str, namespace: Mapping[str, Any]) -> Any:
        program = self._program
        if program.run is not None and program.executions:
            return self._in_code(name, program.run)
        held = namespace.get(name)
        if isinstance(held, Tensor) and held.name in program.closure.owners:
            return held
        if name not in namespace:
            with suppress(InputError):
                return program.closure.tensor(program.find_tensor(name))
        raise KeyError(name)

    def _in_code(self, name: str, run: Run) -> Any:
        """Look in the op's own function, and then at the top level, as Python does."""
        executions = self._program.executions
        here = executions.get(self._op.name) or next(iter(executions.values()))
        now = here.id if self._op.name in executions else -1
        for depth in sorted({len(here.node.stack), 1}, reverse=True):
            seen = sorted(self._sightings(name, run, here.node, depth), key=lambda one: one.time)
            before = [one for one in seen if one.time <= now][-1:]
            after = [one for one in seen if one.time > now][:1]
            if before and before[0].kind != "write":
                return before[0].value
            if after and after[0].kind == "read":
                return after[0].value
            if seen or _is_bound(name, run, here, depth):
                step = self._program.step
                raise InputError(
                    f"The record has no value of {name} as it was at {self._op.name}"
                    f"{'' if step is None else f' in step {step}'}. Write the value out, or "
                    "name a tensor of the list in back-ticks."
                )
        raise KeyError(name)

    def _sightings(self, name: str, run: Run, near: model.Node, depth: int) -> Iterator[_Sighting]:
        """Within the call that `near` is `depth` frames deep in."""
        program, callers = self._program, near.stack[: depth - 1]
        scope = near.name.split("/")[: depth - 1]
        outputs = assignments(run).get("/".join([*scope, name]), [])
        for op_name, tensor in program.inputs.items():
            if (tensor.node, tensor.slot) in outputs:
                yield _Sighting(-1, "assignment", program.closure.ops[op_name].outputs[0])
        for op_name, execution in program.executions.items():
            node, op = execution.node, program.closure.ops[op_name]
            for slot in (slot for maker, slot in outputs if maker is node):
                yield _Sighting(execution.id + 0.5, "assignment", op.outputs[slot])
            if len(node.stack) != depth or node.stack[:-1] != callers:
                continue
            texts = node.attributes.get("arguments", ())
            for at in (at for at, text in enumerate(texts) if text == name):
                with suppress(LookupError):
                    yield _Sighting(execution.id, "read", _argument(execution, at, op))
                if at == 0 and node.callee == "operator.setitem":
                    yield _Sighting(execution.id + 0.5, "write", None)


def _argument(execution: model.Execution, at: int, op: Operation) -> Any:
    """One argument as the replay passes it. LookupError if the record does not have it."""
    argument = execution.arguments[at]
    if isinstance(argument, model.Tensor | model.Rewritten):
        if len(op.inputs) != len(execution.inputs):
            raise LookupError
        return op.inputs[len(list(model.operands_in(execution.arguments[:at])))]
    if not isinstance(argument, int | float | complex | str):
        raise LookupError
    return argument


def _is_bound(name: str, run: Run, execution: model.Execution, depth: int) -> bool:
    """Whether the op's function, or at the top level its loop, gives the name a value."""
    frames = execution.node.stack
    if not frames or (source := run.sources.get(frames[depth - 1].file)) is None:
        return False
    line = frames[depth - 1].line
    kinds = (ast.FunctionDef, ast.Lambda) if depth > 1 else (ast.For, ast.While)
    try:
        tree = ast.parse(source.text)
    except SyntaxError:
        return False
    blocks = (
        block
        for block in ast.walk(tree)
        if isinstance(block, kinds) and block.lineno <= line <= (block.end_lineno or line)
    )
    return any(
        (isinstance(part, ast.Name) and isinstance(part.ctx, ast.Store) and part.id == name)
        or (isinstance(part, ast.arg) and part.arg == name)
        for block in blocks
        for part in ast.walk(block)
    )
