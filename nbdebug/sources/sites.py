"""Taps on the results of operators and calls."""

from __future__ import annotations

from types import BuiltinFunctionType, FunctionType, MethodType, MethodWrapperType
from typing import Any

import numpy as np

from nbdebug.arrays import kernels, natures
from nbdebug.arrays.adapter import measured, subject_of
from nbdebug.instrument import table
from nbdebug.recorder import codes, rows
from nbdebug.recorder.rows import Group, NodeLog, Operand, Row, Stale
from nbdebug.run.health import CLEAN
from nbdebug.sources import frames, marks
from nbdebug.sources.callees import has_own_name, is_jitted, is_network_module
from nbdebug.sources.frames import PROBATION, Activation, Callee, Context, Function, Loop
from nbdebug.sources.operands import CONTAINER, OperandTap, is_table

_CONTAINER: Any = CONTAINER
_BUILTIN: Any = BuiltinFunctionType
_FUNCTION: Any = FunctionType
_METHOD: Any = MethodType
_METHOD_WRAPPER: Any = MethodWrapperType
_BY_ADDRESS: Any = object()
_NAN: Any = np.nan
_PROBATION: int = PROBATION
_MOST_OUTPUTS: int = 256
_MOST_FLOATS: int = 32
_MIXED_RUNS: int = 8
_SUMS = [f"operator.{name}" for name in ("add", "sub", "mul", "iadd", "isub", "imul")]


class Site:
    """One op in the source. Its slots are the callee, a method's array, then the operands."""

    info: Any
    function: Function
    loop: Loop | None
    gate: Any
    frames_up: int
    index: int
    first: int
    last: int
    consumer: OperandTap | None  # the operand of another op that this one is
    subject: OperandTap | None  # `a` in `a[i]` or `a.x`
    is_direct: bool
    is_marker: bool
    is_arithmetic: bool  # an operator whose operands are variables and literals, so none is held
    result_traits: int  # FLEETING and SUMMAND, where the syntax allows
    consumer_index: int
    starred: Any
    is_settled: bool  # its gate is open for good
    runs_left: int  # of its probation
    mixed_runs: int
    latest_tensor_id: int

    def __init__(self, info: table.Site, function: Function, loop: Any, gate: Any) -> None:
        self.info, self.function, self.loop, self.gate = info, function, loop, gate
        self.index, self.first, self.last = info.index, info.first, info.last
        self.frames_up, self.starred, self.consumer = info.frames_up, info.starred or None, None
        self.is_direct, self.is_marker = info.is_direct, info.is_marker
        self.is_settled, self.is_arithmetic, self.result_traits = (
            info.gate.permanent,
            info.is_simple,
            0,
        )
        self.consumer_index, self.subject = -1, None
        taker = info.consumer.site if info.consumer and info.consumer.use == "temporary" else None
        if (
            taker is not None
            and taker.kind in ("op", "update")
            and taker.callee != "operator.getitem"
        ):
            is_summand = info.callee in _SUMS and taker.callee in _SUMS
            self.result_traits = codes.FLEETING | (codes.SUMMAND if is_summand else 0)
            self.consumer_index = taker.index
        self.runs_left, self.mixed_runs, self.latest_tensor_id = _PROBATION, 0, -1

    def __reduce__(self) -> Any:
        return self.function.__reduce__()

    def reset(self, /) -> None:
        self.mixed_runs = 0

    def out(self, value: Any, /) -> Any:
        if type(value) is int and self.is_arithmetic and self.is_settled and self.consumer is None:
            return value  # index arithmetic
        act: Activation | None = self.function.latest
        try:
            if self.function.latest.key != kernels.frame_key():
                act = self.function.find(kernels.frame(), self.frames_up)
            if act is not None:
                value = self.finish(act, value)
        except Exception as error:
            frames.absorb(error)
        return value

    def finish(self, act: Activation, value: Any) -> Any:
        """Record the op, if it is one. Returns the value that the program goes on with."""
        core, consumer = act.core, self.consumer
        callee: Callee = act.slots[self.first - 1]
        nature: int = kernels.nature(value)
        if nature == natures.UNSEEN:
            nature = core.nature(value)
        row: Row | None = None
        result = value  # or its stand-in
        if callee.is_lookup and act.held_count and act.slots[self.first + 1] is _CONTAINER:
            self.feed_row(act, value, nature)
        if not (
            callee.is_quiet
            or nature == natures.TRACED
            or (callee.is_maker and nature == natures.PLAIN)
            or (callee.is_lookup and act.slots[self.first + 1] is _CONTAINER)
        ):
            ended = core.now()
            if core.injects:
                result = value = self.injected(act, callee, value, nature)
            row = self.draft(act, callee)
            if callee.reads_gradients:
                act.context.hooks.torch.add_gradients(row, len(self.info.keywords))
            subject = subject_of(value) if nature == natures.PROXY else None
            if nature == natures.LENT:
                lent = core.lend(value, True)
                result, nature = lent[0], lent[1] if lent[0] is None else natures.LENT
                outputs = self.lent_outputs(act, callee, row, result, lent[1])
            elif callee.takes_trees:
                outputs = act.context.hooks.jax.tree_outputs(act, self, callee, row, value)
                act.how, ended = codes.COMPUTED, core.now()  # it has waited for the results
            elif subject is not None and core.storage.operand(subject) is None:
                # As with `groups["x"]`, which has a column of its own.
                outputs = self.outputs(act, callee, row, subject, core.nature(subject))
            else:
                outputs = self.outputs(act, callee, row, value, nature)
                if outputs is None and callee.is_solver:
                    outputs = []
            if outputs is not None:
                # Unless that operator has been an op, it may be a method of the program's own.
                if self.result_traits and act.scope.logs[self.consumer_index] is not None:
                    row.reads |= self.result_traits
                is_named: bool = type(outputs) is not list or len(outputs) == 1
                self.record(act, row, callee, is_named, ended, outputs, act.how, None)
                if nature == natures.LENT or act.has_lent_parts:
                    act.has_lent_parts = False
                    act.context.follow(row, value, act.thread)
                elif callee.takes_trees:
                    act.context.hooks.jax.end_tree_call(act, self, row, value)
                elif callee.is_solver and core.checks:
                    act.context.hooks.solvers.note_result(row, value)
            else:
                row = None
                if act.context.timing is not None and not callee.is_maker:
                    self.note_call(act, callee, ended)
            if nature == natures.FOREIGN or (row is None and self.is_marker):
                act.context.hooks.note_result(value, nature, self.info.span)
        elif callee.scatters and nature == natures.TRACED:
            act.context.hooks.jax.note_traced_update(act, self, callee)
        elif core.injects and self.is_direct:
            value = act.context.hooks.injected(act, self, value, None)
        is_output: bool = (
            row is not None and row.form.treatment.slot == 0 and rows.is_of(row, result)
        )
        if not self.is_settled:
            self.note_run(act, nature, row)
        if self.is_direct and not act.scope.named[self.index]:
            act.scope.named[self.index] = True
            if not is_output:
                act.context.hooks.name_result(act, self, value)
        if core.is_halting:
            if row is not None:
                act.thread.spent = core.now() - act.started
            act.context.hooks.pause()
        if act.held_count:
            act.let_go(self.first, self.last)
        if row is not None:
            if consumer is not None:
                consumer.put(act, value, row if is_output else consumer.describe(act, value, 0))
            if core.storage.dead.has_any():
                core.sweep()
            # The op's time and the recorder's are both accounted for, so the clock goes back.
            act.thread.spent = core.now() - act.started
        elif consumer is not None:
            consumer.take(act, value)
        return value

    def note_call(self, act: Activation, callee: Callee, ended: int) -> None:
        """Under `-p`, for a library's call that was no op."""
        nanos: int = ended - act.thread.spent - act.started
        marks.add_work(self.gate.mark, callee.name, nanos, 0, 0)
        act.thread.spent += act.core.now() - ended

    def injected(self, act: Activation, callee: Callee, value: Any, nature: int) -> Any:
        row = self.draft(act, callee)
        if nature == natures.LENT:
            lent = act.core.lend(value, False)
            outputs = self.lent_outputs(act, callee, row, lent[0], lent[1])
        else:
            outputs = self.outputs(act, callee, row, value, nature)
        return act.context.hooks.injected(act, self, value, outputs)

    def lent_outputs(
        self, act: Activation, callee: Callee, row: Row, stand_in: Any, state: int
    ) -> Any:
        """As `outputs`, for a result that has a stand-in."""
        storage = act.core.storage
        is_unwritten: bool = callee.is_uninitialized and not _has_given_data(callee, row)
        act.how = codes.ALLOCATED if is_unwritten else codes.COMPUTED
        entry = None if stand_in is None else storage.entry(stand_in)
        if entry is None or entry.row.address != entry.address:
            return stand_in
        position = position_among(row, stand_in, 0)
        if callee.has_own_gradient:
            rows.add_hidden_operands(row, [storage.operand(stand_in)], len(self.info.keywords))
        elif position < 0:
            # A view that was taken before from the same place has the same stand-in.
            if entry.is_owner or callee.layer is not None or not row.reads & codes.TENSOR:
                return None
            storage.forget(stand_in)
        elif callee.writes_first or (state != natures.UNWRITTEN and callee.layer is None):
            act.how = codes.IN_PLACE
            self.log(act, callee, True).node.attributes["writes"] = [position]
        else:
            return None
        return stand_in

    def feed_row(self, act: Activation, cell: Any, nature: int) -> None:
        """A table's row was held instead of being fed. It matters after all if a cell is bad."""
        if act.held is None:  # an exception has let go of it all
            return
        table, tap = act.held[self.first + 1], self.subject
        is_number: bool = nature == natures.FLOAT or nature == natures.SCALAR
        if table is not None and tap is not None and (nature == natures.ARRAY or is_number):
            is_finite: bool = type(cell) is float and cell - cell == 0
            if not (is_finite or (is_number and measured(cell)[0] == CLEAN)):
                act.slots[self.first + 1] = tap.describe(act, table, 0)

    def draft(self, act: Activation, callee: Callee) -> Row:
        """A new row with the op's arguments."""
        row = rows.new_row()
        for slot in range(self.first + callee.skipped, self.last):
            argument = act.slots[slot]
            if self.starred is not None and type(argument) is Group and slot in self.starred:
                for item in argument.items:
                    rows.add_argument(row, item)
            elif self.starred is not None and type(argument) is tuple and slot in self.starred:
                for item in argument:
                    rows.add_argument(row, item)
            else:
                rows.add_argument(row, argument)
        return row

    def drafted(self, act: Any, /) -> Row:
        return self.draft(act, act.slots[self.first - 1])

    def outputs(self, act: Activation, callee: Callee, row: Row, value: Any, nature: int) -> Any:
        """What to record, as `Core.record` takes it, with `act.how`; None if this is no op."""
        act.how = codes.COMPUTED
        if nature == natures.ARRAY:
            # NumPy may reuse a temporary operand for the result; anything else only handed it back.
            if act.core.storage.operand(value) is None:
                return value
            return value if callee.is_operator and position_among(row, value, 0) >= 0 else None
        if nature == natures.SCALAR:
            is_new: bool = _is_numeric(row.first) or act.core.storage.scalar(value) is None
            return value if is_new else None
        if nature == natures.FLOAT and row.reads & codes.TABLE and callee.is_lookup:
            return value if value != value and value is not _NAN else None  # it is a table's gap
        if nature == natures.FLOAT and callee.is_operator:
            return value if row.reads & (codes.TENSOR | codes.NUMBER) else None
        return value if nature == natures.TRUTH else None

    def record(
        self,
        act: Activation,
        row: Row,
        callee: Callee,
        is_named: bool,
        ended: int,
        outputs: Any,
        how: int,
        target: Any,
    ) -> None:
        row.log = self.log(act, callee, is_named)
        row.where, row.thread = act.pass_in(self.loop), act.thread.number
        row.ended, row.nanos = ended, ended - act.thread.spent - act.started
        act.thread.in_ops += row.nanos
        log, given = row.log, row.log.output_bytes
        act.core.record(row, outputs, how, target)
        if act.context.timing is not None:
            marks.add_work(self.gate.mark, log, row.nanos, row.allocated, log.output_bytes - given)

    def log(self, act: Activation, callee: Callee, is_named: bool) -> NodeLog:
        log: NodeLog | None = act.scope.logs[self.index]
        if log is None or log.tag is not callee:
            log = act.context.hooks.node_for(act.scope, self.info, callee, is_named)
        assert log is not None
        return log

    def record_element(self, act: Any, array: Any, key: Any, element: Any, /) -> None:
        """For the site of an element that is taken from an array by iterating or unpacking."""
        self.element(act, array, key, element)

    def element(self, act: Activation, array: Any, key: Any, element: Any) -> None:
        core, row = act.core, rows.new_row()
        callee: Callee = act.slots[self.first - 1]
        rows.add_argument(row, array)
        rows.add_argument(row, key)
        if core.injects:
            act.context.hooks.refuse_injection(self.log(act, callee, True))
        ended, started = core.now(), act.started
        act.started = ended - act.thread.spent
        self.record(act, row, callee, True, ended, element, codes.COMPUTED, None)
        act.thread.spent, act.started = core.now() - act.started, started
        if core.is_halting:
            act.context.hooks.pause()

    def note_run(self, act: Activation, nature: int, row: Row | None) -> None:
        """Count a run towards the gate's going cold, or open the gate for good."""
        has_met: bool = natures.ARRAY <= nature <= natures.TRUTH
        has_met = has_met or nature == natures.FOREIGN or nature == natures.LENT
        for slot in range(self.first, self.last):
            has_met = has_met or _traits_of(act.slots[slot]) & codes.TENSOR != 0
        if row is not None and act.core.latest_tensor_id != self.latest_tensor_id:
            # Python's floats are followed among ops on tensors, but not in a loop of their own.
            self.latest_tensor_id = act.core.latest_tensor_id
            self.mixed_runs += 1
        if has_met or self.mixed_runs >= _MIXED_RUNS:
            self.gate.settle()
            return
        self.runs_left -= 1
        if self.runs_left == 0:
            self.gate.site_is_idle()
        elif self.runs_left == -8 * _PROBATION:  # the gate's other sites seldom run
            self.gate.cool()


class CallSite(Site):
    receiver: OperandTap
    known: Any  # a callable that lives for ever
    known_callee: Callee | None
    may_write: bool
    has_out: bool  # among its keywords
    calls: int

    def reset(self, /) -> None:
        self.mixed_runs = self.calls = 0
        self.known = self.known_callee = None

    def callee(self, function: Any, /) -> Any:
        act: Activation | None = self.function.latest
        try:
            if self.function.latest.key != kernels.frame_key():
                act = self.function.find(kernels.frame(), self.frames_up)
            if act is not None:
                self.begin(act, function)
        except Exception as error:
            frames.absorb(error)
        return function

    def timed_callee(self, function: Any, /) -> Any:
        """Under `-p`, where its own time must not count as the line's."""
        try:
            act = self.function.find(kernels.frame(), self.frames_up)
            if act is not None:
                started, spent, began = kernels.now(), act.thread.spent, act.started
                self.begin(act, function)
                act.discount(started, spent, began)
        except Exception as error:
            frames.absorb(error)
        return function

    def begin(self, act: Activation, function: Any) -> None:
        callee: Callee | None = self.known_callee
        if function is not self.known or callee is None:
            callee = self.identify(act, function)
        act.slots[self.first - 1] = callee
        if not callee.skipped:
            tensor = function.__self__
            self.receiver.put(act, tensor, self.receiver.describe(act, tensor, 0))
        elif callee.is_compiled:
            act.hold(self.first, (function,))
        elif callee.resizes:
            act.context.hooks.forget_arrays_of(function)
        if self.receiver.is_last and not callee.is_quiet:
            if act.core.storage.dead.has_any():
                act.core.sweep()
            act.started = act.core.now() - act.thread.spent

    def identify(self, act: Activation, function: Any) -> Callee:
        key = _callee_key(function, act.context)
        callee: Callee | None = act.context.callees.find(key)
        if callee is None or (callee.module is not None and not _is_its_module(callee, function)):
            callee = act.context.hooks.describe_callee(function, self.info, act)
            # A function that has just been given its tapped code has another key.
            act.context.add_callee(_callee_key(function, act.context), callee)
        if callee.is_permanent:
            self.known, self.known_callee = function, callee
        return callee

    def outputs(self, act: Activation, callee: Callee, row: Row, value: Any, nature: int) -> Any:
        is_unwritten: bool = callee.is_uninitialized and not _has_given_buffer(callee, value)
        act.how = codes.ALLOCATED if is_unwritten else codes.COMPUTED
        takes: bool = row.reads & (codes.TENSOR | codes.NUMBER) != 0 and not callee.is_maker
        written = self.written(act, callee) if act.held_count and act.held is not None else None
        if written is None and nature != natures.SEQUENCE:
            if nature == natures.TRUTH or (
                natures.ARRAY <= nature <= natures.SCALAR and not _is_known(act, value, nature)
            ):
                return value
            if nature > natures.SCALAR:
                return None if not takes else value if _is_number(value, nature) else []
            if nature == natures.SCALAR:  # it was handed back, as by `max`
                return None
        parts = _parts_of(act, value, nature, takes and callee.op_type == "tolist")
        written = written or []
        if callee.takes_out or self.has_out:  # `out` comes back as the result
            first: int = 0 if self.has_out else 1
            for part in parts:
                if position_among(row, part, first) >= 0 and not _has(written, part):
                    written.append(part)
        values = []
        is_any_new: bool = False
        for part in parts:
            is_new: bool = part is not None and (
                _has(written, part) or not _is_known(act, part, act.core.nature(part))
            )
            is_any_new = is_any_new or is_new
            values.append(part if is_new else None)
        if not is_any_new:
            values = [value] if takes and _is_number(value, nature) else []
        for array in written:
            if not _has(values, array):
                values.append(array)
        if written:
            act.how = codes.IN_PLACE
            positions = [-1 if item is None else position_among(row, item, 0) for item in values]
            log = self.log(act, callee, len(values) == 1)
            log.node.attributes["writes"] = [None if at < 0 else at for at in positions]
        return values if values or (takes and not parts) else None

    def written(self, act: Activation, callee: Callee) -> list[Any] | None:
        """The arguments that the call has changed; None if there are none."""
        assert act.held is not None
        if not (callee.writes_first or callee.may_write or self.may_write):
            return None
        found = []
        self.calls += 1
        for slot in range(self.first, self.last):
            held = act.held[slot]
            array = held[0] if type(held) is tuple else held
            if array is None or act.core.nature(array) == natures.LENT:
                continue
            if is_table(act.slots[slot]):
                array = self.written_table(act, callee, slot)
                if array is not None:
                    found.append(array)
            elif (callee.writes_first and slot == self.first + callee.skipped) or (
                type(held) is tuple
                and act.context.hooks.has_changed(act, array, held[1], self.calls)
            ):
                found.append(array)
        return found or None

    def written_table(self, act: Activation, callee: Callee, slot: int) -> Any:
        if type(act.slots[slot]) is Group:
            return None
        storage, row = act.core.storage, rows.row_of(act.slots[slot])
        value, keywords = storage.current_value(row), self.info.keywords
        is_in_place: bool = callee.writes_first or (
            "inplace" in keywords
            and act.slots[self.last - len(keywords) + keywords.index("inplace")] is True
        )
        if value is None or (slot == self.first and is_in_place):
            return value
        # Unless a callback's own ops have recorded the change.
        is_same: bool = storage.operand(value) is act.slots[slot]
        return value if is_same and storage.change_to(value, row) is not None else None


def _is_its_module(callee: Callee, function: Any) -> bool:
    known = callee.module()
    if type(function) is _METHOD:
        return known is function.__self__ or known is function.__func__
    return known is function


def _has_given_buffer(callee: Callee, array: Any) -> bool:
    return callee.op_type in ("ndarray", "recarray") and array.base is not None


def _has_given_data(callee: Callee, row: Row) -> bool:
    """As `torch.Tensor([2, 3])` has, and `torch.Tensor(2, 3)` has not."""
    return callee.op_type.endswith("Tensor") and type(row.first) is not int


def _callee_key(function: Any, context: Context) -> int:
    """Equal for callables that one Callee describes."""
    kind = type(function)
    if kind is _FUNCTION:
        # All the functions that one decorator has wrapped have the same code.
        name = kernels.mix(kernels.address(function.__module__), hash(function.__qualname__))
        return kernels.mix(kernels.address(function.__code__), name)
    if kind is _METHOD:
        return kernels.mix(
            _callee_key(function.__func__, context), _anchor(function.__self__, context)
        )
    if kind is _BUILTIN or kind is _METHOD_WRAPPER:
        return kernels.mix(hash(function.__name__), _anchor(function.__self__, context))
    return kernels.mix(kernels.address(kind), _anchor(function, context))


def _anchor(thing: Any, context: Context) -> int:
    """An ordinary object is known by its class, and one that has a name of its own by itself."""
    kind = type(thing)
    is_named = context.named_kinds.find(kernels.address(kind))
    if is_named is None:
        is_mortal: bool = is_network_module(kind) or is_jitted(kind)
        is_named = _BY_ADDRESS if is_mortal else has_own_name(kind)
        context.named_kinds.put(kernels.address(kind), is_named)
        context.anchors.put(kernels.address(kind), kind)
    if is_named is _BY_ADDRESS:  # it must not be kept alive, so its Callee checks that it still is
        return kernels.address(thing)
    anchor = thing if is_named else kind
    context.anchors.put(kernels.address(anchor), anchor)  # so that its address is not used again
    return kernels.address(anchor)


def position_among(row: Row, value: Any, first: int) -> int:
    """Which of the tensors among a row's arguments, from `first` on, is this very array; or -1."""
    position: int = 0
    for operand in rows.operands_in(rows.arguments_of(row)):
        if position >= first and rows.row_of(operand).address == kernels.address(value):
            return position if rows.row_of(operand).form.treatment.nature == natures.ARRAY else -1
        position += 1
    return -1


def _traits_of(argument: Any) -> int:
    if type(argument) is Row or type(argument) is Stale:
        operand: Operand = argument
        return operand.form.traits
    return argument.traits if type(argument) is Group else 0


def _is_numeric(argument: Any) -> bool:
    """Whether it is a tensor of plain numbers, each read of which makes a new scalar."""
    if type(argument) is not Row:
        return type(argument) is Stale and _is_numeric(rows.row_of(argument))
    row: Row = argument
    return row.form.treatment.adapter is None and row.form.treatment.nature == natures.ARRAY


def _is_known(act: Activation, value: Any, nature: int) -> bool:
    if nature == natures.ARRAY:
        found = act.core.storage.operand(value)
        if found is None or not is_table(found):
            return found is not None
        # `assign` shows a callback the table that it then fills and returns.
        return act.core.storage.change_to(value, rows.row_of(found)) is None
    return nature == natures.SCALAR and act.core.storage.scalar(value) is not None


def _is_number(value: Any, nature: int) -> bool:
    kind = type(value)
    return (
        nature == natures.FLOAT
        or kind is bool
        or kind is complex
        or (kind is int and value.bit_length() < 64)
    )


def _parts_of(act: Activation, value: Any, nature: int, has_floats: bool) -> list[Any]:
    """The tensors in a result, one to a slot; empty if it has none."""
    if nature != natures.SEQUENCE:
        return [value] if natures.ARRAY <= nature <= natures.TRUTH else []
    kind: Any = tuple if issubclass(type(value), tuple) else list
    size: int = kind.__len__(value)
    parts = []
    has_any: bool = False
    for item in kind.__iter__(value) if size <= _MOST_OUTPUTS else ():
        inner = act.core.nature(item)
        if inner == natures.LENT:
            item = act.core.lend(item, True)[0]
            inner, act.has_lent_parts = act.core.nature(item), True
        is_part: bool = natures.ARRAY <= inner <= natures.TRUTH or (
            has_floats and inner == natures.FLOAT and size <= _MOST_FLOATS
        )
        has_any = has_any or is_part
        parts.append(item if is_part else None)
    return parts if has_any else []


def _has(items: list[Any], value: Any) -> bool:
    for item in items:
        if item is value:
            return True
    return False
