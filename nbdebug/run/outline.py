"""What an old cell keeps of its Run: every node and total, a few executions, and no array."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from nbdebug.run.model import Execution, LoopPass, Peak, Rewritten, Tensor
from nbdebug.run.run import Run

_MOST_PEAK_TENSORS = 20
_LARGEST_VALUE = 64  # bytes


def outline_of(run: Run) -> Run:
    """A copy with each node's first and last execution, and those of events. `run` is unchanged."""
    copier = _Copier(run)
    wanted = {event.execution.id: event.execution for event in run.events}
    for node in run.nodes.values():
        kept = run.executions_of(node)
        wanted.update((each.id, each) for each in (*kept[:1], *kept[-1:]))
        for tensor in run.tensors_by_node[node.name] if node.kind == "earlier" else ():
            copier.tensor(tensor)
    executions = {number: copier.execution(wanted[number]) for number in sorted(wanted)}
    at_peak = [(copier.tensor(t), size) for t, size in run.peak.tensors[:_MOST_PEAK_TENSORS]]
    stop = run.stop and replace(
        run.stop,
        tensor=run.stop.tensor and copier.tensor(run.stop.tensor),
        passes=copier.passes(run.stop.passes),
    )
    variables = {name: copier.tensor(tensor) for name, tensor in run.variables.items()}
    return replace(
        run,
        executions=list(executions.values()),
        all_tensors=sorted(copier.tensors.values(), key=lambda t: (t.execution_id, t.slot)),
        variables=variables,
        loops=[copier.loops[loop] for loop in run.loops],
        events=[replace(e, execution=executions[e.execution.id], operands=()) for e in run.events],
        notes=[*run.notes, "The history has let go of this cell's values, to stay within budget."],
        stop=stop,
        call_starts={},
        peak=Peak(run.peak.nbytes, run.peak.execution_id, at_peak),
        placements=[],
        checkpoint=None,
        kept_bytes=0,
    )


class _Copier:
    def __init__(self, run: Run) -> None:
        self.loops = {loop: replace(loop, recorded_steps=[], kept_steps=[]) for loop in run.loops}
        self.tensors: dict[Tensor, Tensor] = {}

    def passes(self, passes: tuple[LoopPass, ...]) -> tuple[LoopPass, ...]:
        return tuple(LoopPass(self.loops.get(loop, loop), number) for loop, number in passes)

    def tensor(self, old: Tensor) -> Tensor:
        if old not in self.tensors:
            new = self.tensors[old] = replace(old, passes=self.passes(old.passes))
            if old.table or (old.value is not None and old.value.nbytes > _LARGEST_VALUE):
                new.value, new.table, new.missing = None, None, "history"
        return self.tensors[old]

    def execution(self, old: Execution) -> Execution:
        arguments, outputs = self._argument(old.arguments), self._argument(old.outputs)
        return replace(old, arguments=arguments, outputs=outputs, passes=self.passes(old.passes))

    def _argument(self, argument: Any) -> Any:
        if type(argument) in (tuple, list):
            return type(argument)(map(self._argument, argument))
        if isinstance(argument, Rewritten):
            return Rewritten(self.tensor(argument.tensor), self.tensor(argument.write))
        return self.tensor(argument) if isinstance(argument, Tensor) else argument
