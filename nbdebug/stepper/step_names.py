"""What a name means in an expression that is injected: its value then, not at the cell's end.

That holds for items and attributes too, such as `params["W"]` and `self.w`. One that the loop may
change, itself or through a call, is refused if no op of the step shows the value that it had just
then. A function that the expression calls reads the notebook as it is now. The values are read
once, when they are injected.
"""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from types import ModuleType
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from nbdebug.analysis.syntax import syntax_of
from nbdebug.analysis.variables import assignments, variable_name
from nbdebug.graph.graph import Operation, Tensor
from nbdebug.run import model
from nbdebug.run.errors import InputError
from nbdebug.run.run import Run
from nbdebug.run.source import Source
from nbdebug.stepper.effects import Effects
from nbdebug.stepper.places import Body, Lines, prefixes

if TYPE_CHECKING:
    from nbdebug.stepper.program import Program

_TOOLS = (ModuleType, np.random.Generator, np.random.RandomState)  # any state of theirs will do


class _Sighting(NamedTuple):
    """A moment at which a place was read or assigned."""

    time: float  # an op reads at its execution's id, and assigns just after
    line: int
    is_read: bool
    value: Any  # a graph's tensor, or a plain value
    recorded: model.Tensor | None


class StepNames:
    """The names that one node of a stepper sees. `value_of` takes a tensor's full name."""

    def __init__(self, program: Program, op: Operation, value_of: Callable[[str], Any]) -> None:
        self._program, self._op, self._value_of = program, op, value_of

    def tensor(self, name: str) -> Any:
        """The value of any of the stepper's tensors, by its name in the list."""
        return self._value_of(self._program.find_tensor(name))

    def resolve(self, place: ast.expr, namespace: Mapping[str, Any]) -> tuple[ast.expr, Any] | None:
        """The start of a place, such as `m.w` of `m.w.T`, and its value at this node.

        None if the place means what it does in the notebook now.
        """
        program, root = self._program, prefixes(place)[0]
        name = ast.unparse(root)
        held = namespace.get(name)
        found: tuple[ast.expr, Any] | None = None
        if program.run is not None and program.executions:
            found = self._in_code(place, program.run, namespace)
        elif isinstance(held, Tensor) and held.name in program.closure.owners:
            found = root, held
        elif name not in namespace:
            with suppress(InputError):
                found = root, program.closure.tensor(program.find_tensor(name))
        if found and isinstance(found[1], Tensor):
            return found[0], self._value_of(found[1].name)
        return found

    def _in_code(
        self, place: ast.expr, run: Run, namespace: Mapping[str, Any]
    ) -> tuple[ast.expr, Any] | None:
        """Look in the op's own function, and then at the top level, as Python does."""
        executions, name = self._program.executions, ast.unparse(prefixes(place)[0])
        here = executions.get(self._op.name) or next(iter(executions.values()))
        is_tool = isinstance(namespace.get(name), _TOOLS)
        now = here.id if self._op.name in executions else -1
        for depth in sorted({len(here.node.stack), 1}, reverse=True):
            body, line = _body_of(run, here.node, depth), _line_of(here.node, depth)
            start = body.loop_line or 0
            met = () if is_tool else body.calls()
            calls = [(Effects(call, namespace, own), lines) for call, lines, own in met]
            for part in prefixes(place):
                if seen := list(self._sightings(part, run, here.node, depth, start)):
                    at = line if now >= 0 else start
                    changes = body.changes(part) + [lines for e, lines in calls if e.moves(part)]
                    if sighting := self._valid_at(now, at, seen, changes):
                        return part, sighting.value
                    raise self._unknown(part)
            changes = body.changes(place)
            changes += [lines for e, lines in calls if e.moves(place) or e.alters(place)]
            changes_later = any(lines.last >= (start or line) for lines in changes)
            if not is_tool and (changes_later or body.is_local(name)):
                raise self._unknown(place)
        return None

    def _valid_at(
        self, now: int, line: int, seen: list[_Sighting], changes: list[Lines]
    ) -> _Sighting | None:
        """The nearest sighting that no write and no statement parts from this moment."""
        seen.sort(key=lambda one: one.time)
        before: _Sighting | None = next((one for one in reversed(seen) if one.time <= now), None)
        after = next((one for one in seen if one.time > now), None)
        if before and before.time == now and before.is_read:
            return before

        def is_parted(one: _Sighting, times: tuple[float, float], first: int, last: int) -> bool:
            writes = self._program.writes.get(one.recorded, []) if one.recorded else []
            return any(times[0] <= write < times[1] for write in writes) or any(
                first > last or first <= lines.last < last  # an inner loop may have come round
                for lines in changes
                if one.is_read or not lines.first <= one.line <= lines.last
            )

        if before and is_parted(before, (before.time, now), before.line, line):
            before = None
        if (
            after is None
            or not after.is_read
            or is_parted(after, (now, after.time), line, after.line)
        ):
            return before
        if after.recorded and after.recorded.execution_id >= now >= 0:
            return before
        # Where the two differ, a function has put a newer array there.
        return before if before and before.recorded is after.recorded else after

    def _unknown(self, place: ast.expr) -> InputError:
        step = self._program.step
        return InputError(
            f"The record has no value of {ast.unparse(place)} as it was at {self._op.name}"
            f"{'' if step is None else f' in step {step}'}. Write the value out, or "
            "name a tensor of the list in back-ticks."
        )

    def _sightings(
        self, place: ast.expr, run: Run, near: model.Node, depth: int, start: int
    ) -> Iterator[_Sighting]:
        """Within the call that `near` is `depth` frames deep in. A step begins on line `start`."""
        program, callers, text = self._program, near.stack[: depth - 1], ast.unparse(place)
        scope = near.name.split("/")[: depth - 1]
        outputs = assignments(run).get("/".join([*scope, variable_name(text)]), [])
        for op_name, tensor in program.inputs.items():
            if (tensor.node, tensor.slot) in outputs:
                yield _Sighting(-1, start, False, program.closure.ops[op_name].outputs[0], tensor)
        for op_name, execution in program.executions.items():
            node, op = execution.node, program.closure.ops[op_name]
            line = _line_of(node, depth)
            for slot in (slot for maker, slot in outputs if maker is node):
                made = op.outputs[slot], execution.outputs[slot]
                yield _Sighting(execution.id + 0.5, line, False, *made)
            if len(node.stack) != depth or node.stack[:-1] != callers:
                continue
            for at, typed in enumerate(node.attributes.get("arguments", ())):
                if _plainly(typed) == _plainly(text):
                    with suppress(LookupError):
                        yield _Sighting(execution.id, line, True, *_argument(execution, at, op))


def _plainly(code: str) -> str:
    return code.replace('"', "'").replace(" ", "")


def _argument(
    execution: model.Execution, at: int, op: Operation
) -> tuple[Any, model.Tensor | None]:
    """One argument as the replay passes it, and its record. LookupError if there is none."""
    argument = execution.arguments[at]
    if isinstance(argument, model.Tensor | model.Rewritten):
        if len(op.inputs) != len(execution.inputs):
            raise LookupError
        position = len(list(model.operands_in(execution.arguments[:at])))
        return op.inputs[position], execution.inputs[position]
    if not isinstance(argument, int | float | complex | str):
        raise LookupError
    return argument, None


def _line_of(node: model.Node, depth: int) -> int:
    return node.stack[depth - 1].line if 0 < depth <= len(node.stack) else 0


def _body_of(run: Run, node: model.Node, depth: int) -> Body:
    file = node.stack[depth - 1].file if node.stack else ""
    source = run.sources.get(file) or Source(file, "")
    return Body(syntax_of(file, source).tree, _line_of(node, depth))
