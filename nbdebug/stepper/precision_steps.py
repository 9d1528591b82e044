"""Recorded NumPy code, computed again with its floats in another dtype.

A lifted graph finds views by their bytes, so it cannot change a dtype. This replay gives each block
of memory a twin of the new width, and really writes to it. Python's decisions stay as recorded.
"""

from __future__ import annotations

import warnings
from dataclasses import replace
from typing import Any

import numpy as np

from nbdebug import ops
from nbdebug.run.errors import InputError
from nbdebug.run.model import Argument, Array, Execution, Layout, Tensor
from nbdebug.run.run import Run
from nbdebug.run.values import address_of
from nbdebug.stepper.lifting.arguments import with_settled_arguments
from nbdebug.stepper.lifting.code_index import CodeIndex
from nbdebug.stepper.lifting.memory import placed, root_of
from nbdebug.stepper.lifting.ops import Op, has_opaque_argument
from nbdebug.stepper.lifting.rehearsal import Memory, Rehearsal, Rehearsed, recorded_value
from nbdebug.stepper.lifting.steps import Step
from nbdebug.stepper.lifting.tables import table_in
from nbdebug.stepper.precision_losses import Made, ReplayError, Visit, Widths, key_of
from nbdebug.stepper.precision_passes import Key
from nbdebug.stepper.rounding import Width, recast, recast_dtype

_FLOATS = ("float", "complex", "bfloat")


class StepReplay:
    def __init__(self, run: Run, step: Step) -> None:
        settled = with_settled_arguments(step.executions, CodeIndex(run.sources))
        self.rehearsal = Rehearsal(run, step._replace(executions=settled))
        replayed = {done.op.execution for done in self.rehearsal.executions if not done.frozen}
        # What is printed, plotted or handed to a library is a result.
        self.shown = {key_of(t) for one in settled if one not in replayed for t in one.inputs}
        self.frozen = {
            done.op.execution: reason
            for done in self.rehearsal.executions
            if (reason := _obstacle(done)) and _computes_floats(done.op.execution)
        }
        self._has_run = False

    def run(self, widths: Widths, visit: Visit) -> None:
        """The first run is the reference. An op that cannot be widened is frozen from then on."""
        with np.errstate(all="ignore"), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            _Pass(self, widths, visit, is_first=not self._has_run).run()
        self._has_run = True


def _obstacle(done: Rehearsed) -> str:
    execution = done.op.execution
    if ops.framework_of(execution.node) and done.frozen:
        return "is an op of PyTorch or JAX"
    dtypes = {tensor.dtype for tensor in (*execution.inputs, *execution.outputs)}
    reads_bits = ops.operation(execution.node) == "view" and len(dtypes) > 1
    return done.frozen or "reads the bits of its operand" * reads_bits


def _computes_floats(execution: Execution) -> bool:
    """Rather than drawing, loading or showing them."""
    node = execution.node
    if table_in(execution) or ops.is_a(node, "random", "sink", "layout", "plumbing"):
        return False
    is_fed = bool(execution.inputs) or has_opaque_argument(execution) or ops.framework_of(node)
    takes, gives = (
        any(t.dtype.startswith(_FLOATS) for t in ts) for ts in (execution.inputs, execution.outputs)
    )
    is_object = not execution.outputs and not ops.is_a(node, "to_python", "self_contained")
    return bool(is_fed and gives) or (takes and (is_object or bool(execution.outputs)))


class _Pass:
    def __init__(self, replay: StepReplay, widths: Widths, visit: Visit, is_first: bool) -> None:
        self._replay, self._widths, self._visit, self._is_first = replay, widths, visit, is_first
        self._rehearsal = replay.rehearsal
        self._values: dict[Tensor, Any] = {}
        self._twins: dict[tuple[Memory, np.dtype[Any]], Array] = {}  # by the recorded floats' dtype
        self._worst_writes: dict[Memory | None, tuple[float, Key]] = {}

    def run(self) -> None:
        for tensor, value in self._rehearsal.starts.values():
            self._keep(tensor, self._found(tensor, value), [])
        for done in self._rehearsal.executions:
            execution = done.op.execution
            if done.frozen or any(done.givens) or execution in self._replay.frozen:
                self._take(done)
            elif not execution.node.callee:  # a row, from iterating over an array
                (row,) = execution.outputs
                self._keep(row, self._found(row, self._rehearsal.value(row)), self._sources(done))
            else:
                self._compute(done)

    def _compute(self, done: Rehearsed) -> None:
        op, execution = done.op, done.op.execution
        node, width = execution.node, self._widths(execution.node.name)
        operands = [self._values[tensor] for tensor in execution.inputs]
        # A cast copies, which would part a view from its memory.
        is_view = any(done.aliases) and not op.targets
        written = [execution.inputs[at] for at in op.written]
        for at, tensor in enumerate(execution.inputs):
            if not is_view and tensor not in written:
                operands[at] = recast(operands[at], width)
        has_floats = any(np.asarray(one).dtype.kind in "fc" for one in operands)
        try:
            is_own = is_view and has_floats
            own_width = np.finfo(operands[0].dtype).dtype.type if is_own else width
            outputs = _recast_op(op, own_width).compute(operands).outputs
            if self._is_first and width:
                _require_widened(execution, outputs, has_floats and not op.targets)
        except Exception as error:
            if not self._is_first:
                raise ReplayError(node, error) from error
            self._replay.frozen[execution] = "cannot be computed in float64"
            self._take(done)
            return
        sources = self._sources(done)
        for slot, (tensor, value) in enumerate(zip(execution.outputs, outputs, strict=False)):
            if slot in op.targets:
                self._keep_write(done, slot, value, sources)
                continue
            value = value if done.aliases[slot] else recast(value, width)
            self._adopt(tensor, value)
            self._keep(tensor, value, sources)

    def _take(self, done: Rehearsed) -> None:
        """An op that is not computed keeps its recorded results."""
        execution = done.op.execution
        values = [recorded_value(tensor) for tensor in execution.outputs]
        if done.op.targets:
            try:
                values = done.op.put([self._values[tensor] for tensor in execution.inputs], values)
            except (KeyError, IndexError, TypeError, ValueError) as error:
                raise ReplayError(execution.node, error) from error
        for slot, (tensor, value) in enumerate(zip(execution.outputs, values, strict=True)):
            if given := done.givens[slot]:
                value = self._found(tensor, given.value)
            elif slot not in done.op.targets:
                value = recast(value, self._widths(tensor.node.name))
            is_view = not execution.node.callee and execution.inputs
            self._keep(tensor, value, self._sources(done) if is_view else [])

    def _sources(self, done: Rehearsed) -> list[Key]:
        execution, memory_of = done.op.execution, self._rehearsal.memory_of
        read = list(execution.inputs)
        writes = list(execution.writes_read)
        if done.op.store and done.op.targets:  # it does not read the array that it stores into
            memory = memory_of.get(read.pop(done.op.targets[0]))
            if not any(memory_of.get(tensor) is memory for tensor in read):
                writes = [write for write in writes if memory_of.get(write) is not memory]
        worst = (self._worst_writes.get(memory_of[t]) for t in read if t in memory_of)
        return [*map(key_of, [*read, *writes]), *(found[1] for found in worst if found)]

    def _keep(self, tensor: Tensor, value: Any, sources: list[Key], *home: Key) -> float:
        self._values[tensor] = value
        array = np.asarray(value)
        if array.dtype.kind not in "biufc":
            return 0.0
        layout = Layout(array.shape, array.dtype.name, array.nbytes)
        anew = Tensor(
            tensor.node, tensor.slot, tensor.index, tensor.execution_id, layout, tensor.passes
        )
        return self._visit(Made(anew, array, sources, home))

    def _keep_write(self, done: Rehearsed, slot: int, value: Any, sources: list[Key]) -> None:
        """Of the parts that are written to an array, the worst stands for all."""
        execution = done.op.execution
        tensor, target = execution.outputs[slot], execution.inputs[done.op.targets[slot]]
        memory = self._rehearsal.memory_of.get(target)
        home = [key_of(one) for one in (target, *(memory.tensors[:1] if memory else ()))]
        error = self._keep(tensor, value, sources, *home)
        is_whole = memory is not None and np.size(value) == memory.root.size
        if is_whole or error >= self._worst_writes.get(memory, (0, ""))[0]:
            self._worst_writes[memory] = error, key_of(tensor)

    def _adopt(self, tensor: Tensor, value: Any) -> None:
        """A new array is the twin of the one that was recorded, if it is laid out alike."""
        memory, root = self._rehearsal.memory_of.get(tensor), root_of(value)
        if memory is None or root is None or memory.tensors[0] is not tensor:
            return
        old = memory.root
        if root.shape == old.shape and all(
            new * old.itemsize == was * root.itemsize
            for new, was in zip(root.strides, old.strides, strict=True)
        ):
            self._twins[memory, _part(old.dtype)] = root

    def _found(self, tensor: Tensor, view: Any) -> Any:
        """A recorded view, at the same place in the twin of its memory."""
        width, root = self._widths(tensor.node.name), root_of(view)
        memory = self._rehearsal.memory_of.get(tensor)
        if memory is None or root is None or view.dtype.kind not in "biufc":
            return recast(view.copy() if isinstance(view, np.ndarray) else view, width)
        part, offset = _part(view.dtype), address_of(view) - address_of(root)
        if any(count % part.itemsize for count in (offset, root.nbytes, *view.strides)):
            return recast(view.copy(), width)
        if (twin := self._twins.get((memory, part))) is None:
            flat = np.frombuffer(root.ravel("K").tobytes(), part)
            twin = self._twins[memory, part] = recast(flat, width).copy()
        new = _part(twin.dtype) if part.kind == "f" else part
        dtype = np.result_type(new, np.complex64) if view.dtype.kind == "c" else new
        offset, *strides = (n // part.itemsize * new.itemsize for n in (offset, *view.strides))
        return placed(twin, view.shape, dtype, offset, tuple(strides))


def _part(dtype: np.dtype[Any]) -> np.dtype[Any]:
    return np.finfo(dtype).dtype if dtype.kind == "c" else dtype


def _require_widened(execution: Execution, outputs: list[Any], has_floats: bool) -> None:
    if len(outputs) != len(execution.outputs):
        raise InputError("it gives another number of results")
    dtypes = (np.asarray(value).dtype for value in outputs)
    if has_floats and any(recast_dtype(dtype, np.float64) != dtype for dtype in dtypes):
        raise InputError("it narrows whatever it is given")


def _recast_op(op: Op, width: Width) -> Op:
    """The op with its own dtypes changed too, as in `x.astype(np.float32)`."""
    if width is None:
        return op
    execution, function = op.execution, op.function
    if isinstance(function, type) and issubclass(function, np.inexact):
        function = recast_dtype(np.dtype(function), width).type
    names = [""] * (len(execution.arguments) - len(execution.node.keywords))
    pairs = zip(execution.arguments, [*names, *execution.node.keywords], strict=True)
    is_cast = ops.is_a(execution.node, "conversion")
    arguments = [
        _recast_argument(one, width, name == "dtype" or (is_cast and not name))
        for one, name in pairs
    ]
    execution = replace(execution, arguments=tuple(arguments))
    return replace(op, execution=execution, function=function, order_of=recast(op.order_of, width))


def _recast_argument(argument: Argument, width: Width, may_be_code: bool) -> Argument:
    """A single letter is more often an order than a dtype's code."""
    if type(argument) in (tuple, list):
        return type(argument)(_recast_argument(item, width, False) for item in argument)
    is_text = isinstance(argument, str) and (may_be_code or len(argument) > 1)
    if not (is_text or isinstance(argument, np.dtype | type)):
        return recast(argument, width)
    try:
        dtype = np.dtype(argument)
    except (TypeError, ValueError, SyntaxError):
        return argument
    new = recast_dtype(dtype, width)
    return argument if new == dtype else new
