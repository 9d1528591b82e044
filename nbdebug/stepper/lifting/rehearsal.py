"""Replaying executions unchanged, on memory that is really shared, against the record."""

from __future__ import annotations

import operator
from collections import defaultdict
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from nbdebug import ops
from nbdebug.recorder.injection import same_bits
from nbdebug.run.model import Array, Execution, Placement, Rewritten, Tensor, operands_in
from nbdebug.run.run import Run
from nbdebug.run.values import snapshot
from nbdebug.stepper.lifting.memory import fills, moved, placed, root_of, with_access
from nbdebug.stepper.lifting.ops import Op, Outcome, has_opaque_argument, plain_values
from nbdebug.stepper.lifting.steps import Step
from nbdebug.stepper.lifting.tables import table_in

_PYTHON_NUMBERS = ("bool", "complex", "float", "int")
_THEIR_DTYPES = ("bool", "complex128", "float64", "int64")
_MOST_EXTENT = 1 << 28  # a small view of more memory than this is replayed as a compact array


@dataclass(eq=False)
class Memory:
    root: Array
    start: Array | None = None  # a copy from when the step found it, if none of its ops made it
    tangled: bool = False  # it shares bytes with another Memory, in a way that is not known
    tensors: list[Tensor] = field(default_factory=list)
    found: int = 0  # how many of those the step was given, rather than made
    last_write: int = -1  # an execution's id


class Given(NamedTuple):
    """A value that the step reads or receives without computing it."""

    tensor: Tensor
    value: Any  # an array is a view of its memory's `start`


@dataclass(eq=False)
class Rehearsed:
    op: Op
    operands: list[Tensor]  # those whose values are known
    givens: list[Given | None]  # for each output that is not computed: a feed, or a frozen result
    frozen: str = ""  # why the op is not run again
    as_read: list[Any] = field(default_factory=list)  # a frozen op's operands
    sees_all: bool = False  # it may have read any earlier value
    aliases: tuple[bool, ...] = ()  # which outputs share memory with an operand
    # Python's floats that it gave back as they were, as `max` does: the operand, or None for a
    # constant. Later ops have their edge from that, and not from this op.
    handed_back: dict[Tensor, Tensor | None] = field(default_factory=dict)
    unchanged: Outcome | None = None  # what it gave on the recorded operands, without the outputs


class Rehearsal:
    def __init__(self, run: Run, step: Step) -> None:
        self.starts: dict[Tensor, Given] = {}
        self.memory_of: dict[Tensor, Memory] = {}
        self.whole: set[Tensor] = set()  # tensors that fill their memory
        # Views whose sharing matters: written through, read after a write, or iterated over.
        self.linked: set[Tensor] = set()
        self._views_of: dict[Tensor, list[Tensor]] = {}
        self._values: dict[Tensor, Any] = {}
        self._memories: dict[int, Memory] = {}  # by id(root)
        self._blocks: dict[int, Array] = {}  # by Placement.memory
        self._placements = {placement.tensor: placement for placement in run.placements}
        self._on_block: dict[int, list[Placement]] = defaultdict(list)
        for placement in run.placements:
            self._on_block[placement.memory].append(placement)
        self._in_step = False
        if run.checkpoint and not step.before:
            self._blocks = {number: np.array(block) for number, block in run.checkpoint.memories}
            for placement in run.checkpoint.placements:
                self._know(placement.tensor, self._placed(placement))
        for execution in step.before:
            self._catch_up(execution)
        self._in_step = True
        for tensor in (t for execution in step.executions for t in execution.inputs):
            if tensor not in self.starts and (given := self._given(tensor)):
                self.starts[tensor] = given
        self.executions = [
            self._rehearse(execution)
            for execution in step.executions
            if execution.outputs or not ops.is_a(execution.node, "sink")
        ]

    def value(self, tensor: Tensor) -> Any:
        """On the rehearsal's own memory, as the step left it."""
        return self._values[tensor]

    def _catch_up(self, execution: Execution) -> None:
        """Before the step only memory matters, and a new array's is in its snapshot."""
        outputs = execution.outputs
        if len(outputs) == 1 and execution.allocated_bytes == outputs[0].layout.nbytes > 0:
            self._know(outputs[0], recorded_value(outputs[0]))
        if outputs and outputs[0] not in self._values:
            self._rehearse(execution)

    def _rehearse(self, execution: Execution) -> Rehearsed:
        known = [tensor for tensor in execution.inputs if tensor in self._values]
        operands = [self._values.get(tensor) for tensor in execution.inputs]
        op = Op.of(execution, operands)
        done = Rehearsed(op, known, [None] * len(execution.outputs))
        is_found = execution.node.op_type in ("Feed", "View") and not execution.node.callee
        if is_found and not self._iterates(op, operands):
            return self._found(done, operands)
        reason = self._obstacle(op, operands)
        before = {at: _copy(operands[at]) for at in op.written}
        outcome = None if reason else _verified(op, operands)
        if outcome is None and not reason and execution.node.callee == "operator.mul":
            # To reuse a large temporary on the right, NumPy swaps the operands.
            op.function = _multiply_swapped
            outcome = _verified(op, operands)
        if outcome is None:
            for at, value in before.items():
                if isinstance(value, np.ndarray):
                    with_access(operands[at], True)[...] = value
            done.frozen = reason or "did not give the recorded result when it was run again"
            done.as_read = [_copy(self._values[t]) for t in known] if self._in_step else []
            self._freeze(done, operands)
        else:
            outputs, done.unchanged = outcome.outputs, outcome._replace(outputs=[])
            done.aliases = aliases_among(outputs, operands)
            for tensor, value in zip(execution.outputs, outputs, strict=True):
                self._know(tensor, value)
        for slot, at in op.targets.items():
            if memory := self.memory_of.get(execution.inputs[at]):
                self.memory_of[execution.outputs[slot]] = memory  # a stored part may be a copy
        if self._in_step:
            self._note_links(op, is_found)
            self._note_handed_back(done)
        return done

    def _note_handed_back(self, done: Rehearsed) -> None:
        execution = done.op.execution
        for output in filter(is_python_number, execution.outputs):
            if type(value := self._values.get(output)) is not float:
                continue
            is_like = same_bits if done.frozen else operator.is_
            sources = [t for t in done.operands if is_like(self._values[t], value)]
            is_constant = any(is_like(each, value) for each in plain_values(execution.arguments))
            if done.frozen and ops.is_a(execution.node, "extreme"):
                is_constant = True
            if sources or is_constant:
                done.handed_back[output] = sources[0] if sources and not is_constant else None

    def _note_links(self, op: Op, iterates: bool) -> None:
        execution, memory_of = op.execution, self.memory_of
        arrays = [tensor for tensor in execution.inputs if tensor in memory_of]
        written = [execution.inputs[at] for at in op.written if execution.inputs[at] in memory_of]
        pending = [*written, *(t for t in arrays if memory_of[t].last_write > t.execution_id)]
        if iterates:  # the record has the memory's owner, not the view that was iterated over
            rank = len(execution.outputs[0].shape)
            pending += [t for t in memory_of[arrays[0]].tensors if len(t.shape) > rank]
        while pending:
            if (tensor := pending.pop()) not in self.linked:
                self.linked.add(tensor)
                pending += self._views_of.get(tensor, ())
        for tensor in written:
            memory_of[tensor].last_write = execution.id
        for output in execution.outputs:
            self._views_of[output] = [t for t in arrays if memory_of[t] is memory_of.get(output)]

    def _iterates(self, op: Op, operands: list[Any]) -> bool:
        """Make an op of a view such as `row` in `for row in X`, if X's memory is as it was."""
        placement = self._placements.get(op.execution.outputs[0])
        root = root_of(operands[0]) if op.execution.node.op_type == "View" else None
        if placement is None or root is None or root.nbytes != placement.extent:
            return False
        op.function = partial(_view_of, placement)
        return True

    def _found(self, done: Rehearsed, operands: list[Any]) -> Rehearsed:
        execution = done.op.execution
        for slot, tensor in enumerate(execution.outputs):
            placement = self._placements.get(tensor)
            is_lost_view = operands and not (placement and placement.memory in self._blocks)
            if placement and placement.extent <= _MOST_EXTENT and not is_lost_view:
                value = self._placed(placement)
                if same_bits(value, tensor.value):
                    self._know(tensor, value)
                    done.givens[slot] = self._given(tensor)
                    continue
                self._memory(value).tangled = True
            self._know(tensor, recorded_value(tensor))
            done.givens[slot] = self._given(tensor)
            if operands or placement:
                done.sees_all = True
                self._tangle([tensor, *execution.inputs])
        done.operands = []
        return done

    def _obstacle(self, op: Op, operands: list[Any]) -> str:
        execution = op.execution
        tensors = (*execution.inputs, *execution.outputs)
        if container := table_in(execution):
            return f"works on a {container}, which the stepper does not replay"
        if op.function is None or not execution.outputs:
            return "is not known to be pure"
        if has_opaque_argument(execution):
            return "takes an argument that was not recorded"
        if op.may_write_unseen:
            return "may overwrite it"
        if any(value is None for value in operands) or any(t.missing for t in execution.outputs):
            return "has a value that was not kept"
        if kind := next(filter(None, map(_subclass_of, tensors)), ""):
            return f"works on a {kind}, which a snapshot does not reproduce"
        if self._touches_tangle(op):
            return "uses memory that a library call shares"
        return ""

    def _touches_tangle(self, op: Op) -> bool:
        touched = [op.execution.inputs[at] for at in op.written]
        for operand in operands_in(op.execution.arguments):
            if isinstance(operand, Rewritten):
                touched.append(operand.tensor)
                memory = self.memory_of.get(operand.tensor)
                if self.memory_of.get(operand.write, memory) is not memory:
                    self._tangle([operand.tensor, operand.write])
        return any(self.memory_of[t].tangled for t in touched if t in self.memory_of)

    def _freeze(self, done: Rehearsed, operands: list[Any]) -> None:
        op, execution = done.op, done.op.execution
        values = [recorded_value(tensor) for tensor in execution.outputs]
        is_foreign = op.function is None and not ops.is_a(execution.node, "self_contained")
        takes_table = any(tensor.layout.container for tensor in execution.inputs)
        if takes_table and execution.node.op_type not in ("eval", "query"):  # which read variables
            is_foreign = False
        done.sees_all = is_foreign or has_opaque_argument(execution) or self._touches_tangle(op)
        if takes_table:
            # A table may lie on an array's memory, and so see a write to that with no edge.
            done.sees_all |= any(memory.last_write >= 0 for memory in self._memories.values())
        try:
            if any(value is None for value in (*values, *operands)) and op.targets:
                raise ValueError("a value is missing")
            values = op.put(operands, values)
        except (ValueError, TypeError, IndexError):
            self._tangle([execution.inputs[at] for at in op.written])
            op.targets = {}
        for slot, (tensor, value) in enumerate(zip(execution.outputs, values, strict=True)):
            self._know(tensor, value)
            if slot not in op.targets:
                done.givens[slot] = self._given(tensor)
        unplaced = [t for slot, t in enumerate(execution.outputs) if slot not in op.targets]
        unplaced = [tensor for tensor in unplaced if tensor in self.memory_of]
        if execution.allocated_bytes < sum(tensor.layout.nbytes for tensor in unplaced):
            self._tangle([*unplaced, *execution.inputs])  # they are views, but of what?

    def _know(self, tensor: Tensor, value: Any) -> None:
        if value is None:
            return
        self._values[tensor] = value
        if isinstance(value, np.ndarray):
            memory = self.memory_of[tensor] = self._memory(value)
            memory.tensors.append(tensor)
            if fills(value, memory.root):
                self.whole.add(tensor)

    def _memory(self, value: Array) -> Memory:
        root = root_of(value)
        assert root is not None
        return self._memories.setdefault(id(root), Memory(root))

    def _given(self, tensor: Tensor) -> Given | None:
        value, memory = self._values.get(tensor), self.memory_of.get(tensor)
        if value is None or not self._in_step:
            return None
        if memory is None:
            return Given(tensor, value)
        if memory.start is None:
            memory.start = memory.root.copy("K")
        memory.found += 1
        return Given(tensor, moved(value, memory.start))

    def _tangle(self, tensors: list[Tensor]) -> None:
        for tensor in tensors:
            if memory := self.memory_of.get(tensor):
                memory.tangled = True

    def _placed(self, placement: Placement) -> Any:
        if placement.memory not in self._blocks:
            # Only the feeds on this memory say what it held. The earliest saw it before any write.
            block = self._blocks[placement.memory] = np.zeros(placement.extent, np.uint8)
            for other in reversed(self._on_block[placement.memory]):
                if other.tensor.value is not None:
                    _view_of(other, block)[...] = other.tensor.value
        return _typed(placement.tensor, _view_of(placement, self._blocks[placement.memory]))


def recorded_value(tensor: Tensor) -> Any:
    """A tensor's snapshot in memory of its own, as the type that the program had."""
    if tensor.layout.container:  # its numbers alone would behave otherwise
        return None
    if tensor.value is not None:
        return _typed(tensor, snapshot(tensor.value))
    if tensor.missing == "uninitialized" and tensor.dtype not in ("string", "structured"):
        return np.zeros(tensor.shape, tensor.dtype)
    return None


def is_python_number(tensor: Tensor) -> bool:
    """A node that gives one may also give NumPy's scalars, and their dtype is all that tells."""
    has_given_one = tensor.node.attributes.get("value_type") in _PYTHON_NUMBERS
    return has_given_one and not tensor.shape and tensor.dtype in _THEIR_DTYPES


def aliases_among(outputs: list[Any], operands: Any) -> tuple[bool, ...]:
    roots = {id(root) for operand in operands if (root := root_of(operand)) is not None}
    return tuple(id(root_of(output)) in roots for output in outputs)


def _typed(tensor: Tensor, array: Array) -> Any:
    if is_python_number(tensor):
        return array.item()
    is_array = tensor.node.attributes.get("value_type", "float") not in _PYTHON_NUMBERS
    return array if tensor.shape or is_array else array[()]


def _subclass_of(tensor: Tensor) -> str:
    name: str = tensor.node.attributes.get("value_type", "")
    return "" if name in ("ndarray", "memmap", *_PYTHON_NUMBERS) else name


def _view_of(placement: Placement, base: Array) -> Array:
    root, tensor = root_of(base), placement.tensor
    assert root is not None
    return placed(root, tensor.shape, tensor.dtype, placement.offset, placement.strides)


def _verified(op: Op, operands: list[Any]) -> Outcome | None:
    """What the op gives, if its outputs are the recorded ones bit for bit."""
    recorded = [tensor.value for tensor in op.execution.outputs]
    try:
        outcome = op.compute(operands)
    except Exception:
        return None
    if not (outputs := outcome.outputs) or not all(map(same_bits, outputs, recorded)):
        return None
    first, is_operator = outputs[0], ops.is_a(op.execution.node, "operator")
    is_new = isinstance(first, np.ndarray) and not aliases_among(outputs, operands)[0]
    like = recorded[0]
    assert like is not None
    if (
        is_operator
        and is_new
        and first.base is None
        and first.size
        and first.strides != like.strides
    ):
        op.order_of, outputs[0] = like, like.copy("K")
    return outcome


def _multiply_swapped(left: Any, right: Any) -> Any:
    return right * left


def _copy(value: Any) -> Any:
    return snapshot(value) if isinstance(value, np.ndarray) else value
