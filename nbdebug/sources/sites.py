"""The tap on an op's result, which records it. Calls and stores build on this."""

from __future__ import annotations

from typing import Any

import numpy as np

from nbdebug.arrays import kernels, natures
from nbdebug.arrays.adapter import measured, subject_of
from nbdebug.instrument import table
from nbdebug.recorder import codes, rows
from nbdebug.recorder.rows import Group, NodeLog, Row, Stale
from nbdebug.run.health import CLEAN
from nbdebug.sources import frames, marks
from nbdebug.sources.frames import PROBATION, Activation, Callee, Function, Loop
from nbdebug.sources.operands import CONTAINER, OperandTap

_CONTAINER: Any = CONTAINER
_NAN: Any = np.nan
_PROBATION: int = PROBATION
_MIXED_RUNS: int = 8
_SUMS = ("operator.add", "operator.sub", "operator.mul")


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
                if self.result_traits:
                    row.reads |= self.traits_for(act.scope.logs[self.consumer_index])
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

    def traits_for(self, consumer: NodeLog | None) -> int:
        if consumer is None:  # until that operator has been an op, it may be the program's own
            return 0
        if consumer.form is None or consumer.form.treatment.adapter is not None:
            return self.result_traits & ~codes.SUMMAND  # a mask could hide a term's NaN
        return self.result_traits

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
        row = act.core.new_row()
        for slot in range(self.first + callee.skipped, self.last):
            if self.starred is not None and slot in self.starred:
                _add_unpacked(row, act.slots[slot])
            else:
                rows.add_argument(row, act.slots[slot])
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
        core, row = act.core, act.core.new_row()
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
            has_met = has_met or rows.traits_of(act.slots[slot]) & codes.TENSOR != 0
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


def _has_given_data(callee: Callee, row: Row) -> bool:
    """As `torch.Tensor([2, 3])` has, and `torch.Tensor(2, 3)` has not."""
    return callee.op_type.endswith("Tensor") and type(row.first) is not int


def position_among(row: Row, value: Any, first: int) -> int:
    """Which of the tensors among a row's arguments, from `first` on, is this very array; or -1."""
    position: int = 0
    for operand in rows.operands_in(rows.arguments_of(row)):
        if position >= first and rows.row_of(operand).address == kernels.address(value):
            return position if rows.row_of(operand).form.treatment.nature == natures.ARRAY else -1
        position += 1
    return -1


def _add_unpacked(row: Row, argument: Any) -> None:
    kind = type(argument)
    for item in argument.items if kind is Group else argument if kind is tuple else (argument,):
        rows.add_argument(row, item)


def _is_numeric(argument: Any) -> bool:
    """Whether it is a tensor of plain numbers, each read of which makes a new scalar."""
    if type(argument) is not Row and type(argument) is not Stale:
        return False
    treatment = rows.row_of(argument).form.treatment
    return treatment.adapter is None and treatment.nature == natures.ARRAY
