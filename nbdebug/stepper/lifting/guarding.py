"""Where a lifted graph needs guards."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from nbdebug import ops
from nbdebug.graph import graph as graphs
from nbdebug.recorder.injection import same_bits
from nbdebug.run.model import Tensor
from nbdebug.run.run import Run
from nbdebug.run.source import Span
from nbdebug.stepper.lifting.callees import has_fixed_shape
from nbdebug.stepper.lifting.decisions import Decisions, Form
from nbdebug.stepper.lifting.draft import Draft, ListKernel
from nbdebug.stepper.lifting.guards import Guard, Place, same_layout, same_truth
from nbdebug.stepper.lifting.memory import on_copies
from nbdebug.stepper.lifting.ops import plain_values
from nbdebug.stepper.lifting.rehearsal import Rehearsal, Rehearsed, aliases_among, is_python_number
from nbdebug.stepper.lifting.signals import Signal, first_heeded

_MOST_SEARCHES = 50
_SHARED = "{name} shares its memory with other arrays in this step, and a new value would not."


class Guarding:
    def __init__(self, run: Run, decisions: Decisions, rehearsal: Rehearsal, draft: Draft) -> None:
        self._sources, self._rehearsal, self._draft = run.sources, rehearsal, draft
        self._decisions = decisions
        self._unguarded: dict[Tensor, None] = {}  # those that may so far have changed
        self._searches = 0

    def place(self, span: Span | None) -> Place:
        return Place(span, self._sources.get(span.file) if span else None)

    def before(self, done: Rehearsed, operands: list[graphs.Tensor]) -> None:
        """Stop if anything has changed that a frozen op, or a feed, may depend on."""
        execution = done.op.execution
        node = execution.node
        what = f"`{' '.join(node.expression.split())}`" if node.expression else node.name
        if not execution.outputs and ops.is_a(node, "to_python"):
            if (use := self._decisions.on(node.span, Form.PYTHON)) is None:
                return
            self._guard_operands(done, operands, use.span, f"Python code uses {what}.")
        elif done.frozen and ops.operation(node) != "empty_like":  # which reads no values
            self._guard_operands(done, operands, node.span, f"{what} {done.frozen}.")
        is_feed = node.op_type == "Feed"
        if done.sees_all or (is_feed and (self._decisions.has_gaps or self._decisions.has_tables)):
            suspects = list(self._unguarded)
        else:
            # A flag has no edge, nor has an element that an iterator such as `reversed` gave.
            loose: list[Any] = [v for v in plain_values(execution.arguments) if type(v) is np.bool_]
            loose += [t.value for t in execution.outputs if is_feed and not t.shape]
            suspects = [tensor for value in loose for tensor in self._holders(value)]
            if self._decisions.has_copiers and not execution.inputs:
                suspects += [t for found in execution.outputs for t in self._originals(found)]
        self._guard(node.span, suspects, same_bits, f"{{name}} {{change}}, and {what} may read it.")

    def replay_of(self, done: Rehearsed) -> ListKernel:
        """An op's kernel, which stops if more than its outputs' values would change."""
        span = done.op.execution.node.span
        return partial(_replay, done, self.place(span), *self._attention(span))

    def on_errors(self, done: Rehearsed, node: graphs.Operation) -> None:
        """If the program would notice an op going wrong, all that follows waits for the op."""
        if done.unchanged and any(self._attention(done.op.execution.node.span)):
            self._draft.add_helper("guard", node.outputs, lambda *_: None, 0)

    def _attention(self, span: Span | None) -> tuple[set[Signal], bool]:
        """The signals that the program acts on here, and whether it may catch an exception."""
        decisions = self._decisions
        node = decisions.code.at.get(span) if span else None
        return decisions.heeding.at(node), node is not None and decisions.control.is_caught(node)

    def on_shapes(self, done: Rehearsed) -> None:
        execution = done.op.execution
        if not (done.frozen or done.givens[0] or has_fixed_shape(execution)):
            reason = "{name} {change}, and the program may depend on its shape."
            self._guard(execution.node.span, execution.outputs, same_layout, reason)

    def on_choices(self, done: Rehearsed) -> None:
        """After `max(a, b)` the record has `a` itself, which holds while the result is `a`."""
        span, draft = done.op.execution.node.span, self._draft
        for output, source in done.handed_back.items():
            if source is None:
                reason = "{name} {change}, and the record has its old value as a constant."
                self._guard(span, [output], same_bits, reason)
            else:
                pair = [draft.shown[output], draft.shown[source]]
                reason = f"{pair[0].name} is no longer {pair[1].name}, which the record has for it."
                draft.add_helper("guard", pair, partial(_check_same, self.place(span), reason), 0)

    def on_sharing(
        self, tensors: Sequence[Tensor], node: graphs.Operation, kernel: ListKernel, is_given: bool
    ) -> None:
        """A view cannot be replaced if its memory is reached again by another way."""
        shared = [at for at, tensor in enumerate(tensors) if self._is_shared(tensor, is_given)]
        if not shared:
            return
        place, count = self.place(tensors[0].node.span), len(node.outputs)

        def check(*values: Any) -> list[Any]:
            originals = kernel(*values[count:])
            for slot in shared:
                if not same_bits(values[slot], originals[slot]):
                    raise place.error(_SHARED.format(name=node.outputs[slot].name))
            return [originals[at] if at in shared else values[at] for at in range(count)]

        guard = self._draft.add_helper("guard", [*node.outputs, *node.inputs], check, count)
        for tensor, output in zip(tensors, guard.outputs, strict=True):
            self._draft.pass_on(tensor, output)

    def on_uses(self, tensor: Tensor, is_write: bool = False) -> None:
        """Stop at a change that Python code would act on. A write changes all of its memory."""
        self._unguarded[tensor] = None
        spans = {(tensor.node.span, _form(tensor))}
        if is_write:
            spans = {(t.node.span, Form.ARRAY) for t in self._rehearsal.memory_of[tensor].tensors}
        uses = [found for span, form in spans if (found := self._decisions.on(span, form))]
        if use := min(uses, key=lambda use: (use.on_truth, use.span or ()), default=None):
            is_like = same_truth if use.on_truth else same_bits
            self._guard(use.span, [tensor], is_like, "{name} {change}, and Python acts on it here.")

    def _is_shared(self, tensor: Tensor, is_given: bool) -> bool:
        rehearsal = self._rehearsal
        if (memory := rehearsal.memory_of.get(tensor)) is None:
            return False
        is_owner = (is_given or memory.tensors[0] is tensor) and tensor in rehearsal.whole
        return (is_given and memory.found > 1) or (tensor in rehearsal.linked and not is_owner)

    def _holders(self, element: Any) -> list[Tensor]:
        """The arrays so far that an element may have been taken from."""
        memory_of, draft = self._rehearsal.memory_of, self._draft
        dtype = np.asarray(element).dtype.name
        alike = [t for t in self._unguarded if t.dtype == dtype and t in memory_of]
        self._searches += 1
        if self._searches <= _MOST_SEARCHES and element == element:
            alike = [t for t in alike if np.any(draft.recorded[draft.shown[t].name] == element)]
        memories = {memory_of[tensor] for tensor in alike}
        return [tensor for tensor in self._unguarded if memory_of.get(tensor) in memories]

    def _originals(self, found: Tensor) -> list[Tensor]:
        """The tensors so far that a feed or a loaded array may be a copy of, as by `deepcopy`."""
        memory_of = self._rehearsal.memory_of

        def is_original(tensor: Tensor) -> bool:
            if (memory := memory_of.get(tensor)) and memory.last_write >= 0:
                return any(other.shape == found.shape for other in memory.tensors)
            return same_bits(tensor.value, found.value)

        return list(filter(is_original, self._unguarded))

    def _guard_operands(
        self, done: Rehearsed, operands: list[graphs.Tensor], span: Span | None, reason: str
    ) -> None:
        if operands:
            names = [self._draft.shown[tensor].name for tensor in done.operands]
            reason = f"{{name}} {{change}}, and {reason}"
            guard = Guard(self.place(span), same_bits, done.as_read, names, reason)
            self._draft.add_helper("guard", operands, guard, 0)

    def _guard(
        self,
        span: Span | None,
        tensors: Sequence[Tensor],
        is_like: Callable[[Any, Any], bool],
        reason: str,
    ) -> None:
        if outputs := [self._draft.shown[tensor] for tensor in dict.fromkeys(tensors)]:
            names = [output.name for output in outputs]
            recorded = [self._draft.recorded[name] for name in names]
            guard = Guard(self.place(span), is_like, recorded, names, reason)
            self._draft.add_helper("guard", outputs, guard, 0)
        for tensor in tensors if is_like is same_bits else ():
            self._unguarded.pop(tensor, None)


def _replay(
    done: Rehearsed, place: Place, heeded: set[Signal], is_caught: bool, *operands: Any
) -> list[Any]:
    assert done.unchanged
    given = on_copies(operands, done.op.written)
    try:
        outputs, signals, rest = done.op.compute(given)
    except Exception as error:
        if not is_caught:
            raise
        reason = f"It now raises {type(error).__name__} ({error}), which the program may catch."
        raise place.error(reason) from error
    before = done.unchanged.signals
    for change, changed in (("now gives", signals - before), ("no longer gives", before - signals)):
        if signal := first_heeded(changed, heeded):
            settings = "`np.errstate` or a warnings filter"
            raise place.error(f"It {change} {signal}, which {settings} makes the program act on.")
    if len(rest) != len(done.unchanged.rest):
        raise place.error(f"It now gives {len(rest)} results, not {len(done.unchanged.rest)}.")
    if not _are_same(rest, done.unchanged.rest):
        raise place.error("A part of its result that is not a recorded tensor has changed.")
    if aliases_among(outputs, given) != done.aliases:
        raise place.error("It gave a view where it had given a copy, or a copy for a view.")
    return outputs


def _check_same(place: Place, reason: str, first: Any, second: Any) -> None:
    if not same_bits(first, second):
        raise place.error(reason)


def _are_same(first: Any, second: Any) -> bool:
    if isinstance(first, dict) and isinstance(second, dict):
        return _are_same([*first.items()], [*second.items()])
    if isinstance(first, list | tuple) and isinstance(second, list | tuple):
        return len(first) == len(second) and all(map(_are_same, first, second))
    return first is second or same_bits(first, second)


def _form(tensor: Tensor) -> Form:
    if tensor.shape:
        return Form.ARRAY
    if is_python_number(tensor) or tensor.dtype == "bool":
        return Form.FLOAT if tensor.dtype == "float64" else Form.PYTHON
    return Form.INTEGER if "int" in tensor.dtype else Form.SCALAR
