"""Run control: what is watched at the moment, and when the program is to stop."""

from __future__ import annotations

from dataclasses import dataclass

from nbdebug.arrays.adapter import Seen
from nbdebug.arrays.loans import loan_of
from nbdebug.recorder.options import RecordOptions
from nbdebug.recorder.rows import LoopLog, NodeLog, Pass, Row, Step
from nbdebug.run import filters
from nbdebug.run.debug_ops import DebugOp
from nbdebug.run.errors import compile_regex
from nbdebug.run.names import IDENTITY
from nbdebug.run.selection import Selection
from nbdebug.run.values import read_only


class StopRun(BaseException):
    """Ends the recorded program early. Whoever began the recording catches it."""


@dataclass(slots=True)
class Halt:
    row: Row | None  # the one that passed the filter; None after `-t`
    where: Pass


class Control:
    """Carries out one `run` command: the cell's flags, or a line typed at the prompt."""

    def __init__(self, options: RecordOptions, first_id: int, resumed_in: Step | None) -> None:
        self.options = options
        self.first_id = first_id  # earlier executions are not this command's
        self.checks = not options.profile
        self.selection = Selection(options.flags, options.watches)
        name = options.till_filter_pass if self.checks else None
        self.filter = filters.resolve_filter(name) if name else None
        self.health_field = filters.health_field(self.filter) if self.filter else None
        self._excluded = compile_regex(options.filter_exclude_node_names, "-fenn")
        times = options.times if self.checks or options.prompt else None
        if times is None and options.prompt and not self.filter:
            times = 1
        self.counts_steps = times is not None
        self._skip = max(times or 1, 1) - 1
        self._first_numbers: dict[LoopLog, int] = {}
        if resumed_in is not None and resumed_in.number >= 0:
            self._first_numbers[resumed_in.log] = resumed_in.number + 1
        self.arrived = not self._skip  # the steps to skip are over
        self.target: Step | None = None  # the program stops when this step ends
        self.halt: Halt | None = None
        self.notes: list[str] = []

    @property
    def watching(self) -> bool:
        return self.arrived and self.checks and not self.options.no_debug

    def begin_step(self, step: Step) -> bool:
        """Whether this is the step that `-t` asked for."""
        if not self.counts_steps or (self.arrived and self.filter) or step.number < 0:
            return False
        if step.number == 0:
            self._first_numbers.pop(step.log, None)
        if step.number != self._first_numbers.setdefault(step.log, step.number) + self._skip:
            return False
        # A loop that only makes Session.run calls gives way to them.
        if self.target is not None and (self.target.log.executions or step.log.loop.span):
            return False
        self.arrived = True
        self.target = None if self.filter else step
        return True

    def end_step(self, where: Pass, had_ops: bool) -> None:
        if where.step is not self.target:
            return
        self.target = None
        if had_ops and where.step.log.executions:
            self.halt = Halt(None, where)
        else:  # a loop without arrays is not the one that the user means
            self.arrived = not self._skip

    def debug_ops(self, log: NodeLog, dtype: str) -> tuple[DebugOp, ...]:
        if not self.watching:
            return ()
        return self.selection.debug_ops([log.node.name, *log.aliases], log.node.op_type, dtype)

    def test(self, row: Row, seen: Seen, timestamp: int, has_expected_gaps: bool) -> None:
        """Ask for a halt if this output is the first to pass the filter."""
        node = row.log.node
        if self.filter is None or self.halt or not seen.is_readable:
            return
        if self._excluded and any(map(self._excluded.match, (node.name, *row.log.aliases))):
            return
        if self.health_field and has_expected_gaps:
            passed = self.health_field != "nan" and bool(row.health and row.health.inf)
        elif self.health_field:
            passed = bool(getattr(row.health, self.health_field, 0))
        else:
            info = filters.DumpInfo(
                node.name,
                row.form.treatment.slot,
                IDENTITY,
                timestamp,
                node.device,
                row.form.nbytes,
            )
            try:
                # A filter may keep what it is given, and lent memory may be freed.
                elements = seen.elements.copy() if loan_of(seen.array) else seen.elements
                passed = bool(self.filter(info, read_only(elements)))
            except Exception as error:
                passed, self.filter = False, None
                self.notes.append(
                    f"The filter {self.options.till_filter_pass} raised {error!r} on "
                    f"{info.tensor_name}, so the program went on without it."
                )
        if passed:
            self.halt = Halt(row, row.where)
