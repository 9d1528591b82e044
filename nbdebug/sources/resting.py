"""Which statements run in their plain form under `-p`, and what their ops are taken to add up to.

Taps cost several times what a tiny op does. So a statement with only such ops, or none, rests
once it has run often, but for one run now and then. Each run that rests counts as the last seen.
"""

from __future__ import annotations

from dataclasses import dataclass, field

from nbdebug.recorder.rows import NodeLog
from nbdebug.run.lines import SEEN, CallCost
from nbdebug.sources.frames import PROBATION
from nbdebug.sources.marks import Sums, Tally

EXACT_RUNS = 512  # of a statement with ops, before it may rest
_SAMPLES_PER_DOUBLING = 16  # roughly, of the number of runs
_SECOND_LOOK = 8  # runs. One slow sample may only have been interrupted
# The mean time of ops that are worth tapping, about twenty times what that costs.
_LEAST_OP_NANOS = 30_000
_LEAST_ADAPTED_OP_NANOS = 300_000  # on tables and tensors, which take longer to describe


@dataclass(slots=True)
class Work:
    """What a tally's runs did, up to its latest review."""

    calls: dict[str, CallCost] = field(default_factory=dict)
    reviewed_runs: int = 0
    # What the latest tapped runs did, by node or by callee, and how many they were.
    sample: dict[NodeLog | str, Sums] = field(default_factory=dict)
    sample_runs: int = 1
    added: dict[NodeLog, int] = field(default_factory=dict)  # executions that were not seen
    most_bytes: int = 0  # that one stretch of it added to the process
    raised_bytes: int = 0  # that it added to the cell's peak

    def add_calls(self, callee: str, runs: int, nanos: int) -> None:
        known = self.calls.get(callee) or CallCost(callee, 0, 0)
        self.calls[callee] = CallCost(callee, known.runs + runs, max(known.nanos + nanos, 0))


def work_of(tally: Tally) -> Work:
    if tally.notes is None:
        tally.notes = Work()
    work: Work = tally.notes
    return work


def review(tally: Tally, may_rest: bool) -> None:
    """Decide on the run that is beginning, and on those until the next review."""
    work, ended = work_of(tally), tally.runs - 1
    if tally.is_resting:
        _add_rested(work, ended)
        tally.is_resting, tally.review_at = False, tally.runs + 1
        return
    if ended < EXACT_RUNS and any(type(key) is NodeLog for key in list(tally.sums)):
        tally.review_at = EXACT_RUNS + 1
        return
    _take_sample(tally, ended)
    tally.is_resting = may_rest and _is_tiny(work.sample)
    # The statements of one loop get the same gaps, and so are seen in the same passes.
    gap = max(ended // _SAMPLES_PER_DOUBLING, PROBATION) + ended % 3
    is_doubtful = not tally.is_resting and work.sample_runs == 1
    tally.review_at = tally.runs + (_SECOND_LOOK if is_doubtful else gap)


def finish(tally: Tally, most_steps: int) -> None:
    work = work_of(tally)
    if tally.is_resting:
        _add_rested(work, tally.runs)
    _take_sample(tally, tally.runs)
    for log, added in work.added.items():
        seen = log.node.attributes[SEEN] = max(log.node.attributes.get(SEEN, log.count) - added, 1)
        if log.steps > 1:
            log.steps = max(min(log.steps * (seen + added) // seen, most_steps), log.steps)


def _take_sample(tally: Tally, ended: int) -> None:
    work = work_of(tally)
    work.sample, tally.sums = tally.sums, {}
    work.sample_runs, work.reviewed_runs = max(ended - work.reviewed_runs, 1), ended
    for key, sums in list(work.sample.items()):
        if isinstance(key, str):
            work.add_calls(key, sums.count, sums.nanos)


def _is_tiny(sample: dict[NodeLog | str, Sums]) -> bool:
    return sum(sums.nanos - sums.count * _least_nanos(key) for key, sums in sample.items()) <= 0


def _least_nanos(key: NodeLog | str) -> int:
    latest = key.specialisation if isinstance(key, NodeLog) else None
    forms = (*latest.inputs, *latest.outputs) if latest else ()
    is_adapted = any(form.treatment.adapter is not None for form in forms)
    return _LEAST_ADAPTED_OP_NANOS if is_adapted else _LEAST_OP_NANOS


def _add_rested(work: Work, ended: int) -> None:
    times, work.reviewed_runs = (ended - work.reviewed_runs) / work.sample_runs, ended
    for key, sums in work.sample.items():
        count, nanos = round(sums.count * times), round(sums.nanos * times)
        if isinstance(key, str):
            work.add_calls(key, count, nanos)
        elif count:
            work.added[key] = work.added.get(key, 0) + count
            key.count += count
            key.nanos += nanos
            key.allocated += round(sums.allocated * times)
            key.output_bytes += round(sums.output_bytes * times)
            if key.specialisation is not None:
                key.specialisation.count += count
                key.specialisation.nanos += nanos
