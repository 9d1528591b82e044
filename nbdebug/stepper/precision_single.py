"""The checks between float32 and float64, in which ops are really computed in both."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

import numpy as np

from nbdebug.analysis.compare.judge import row_for
from nbdebug.analysis.compare.measure import default_tolerance
from nbdebug.analysis.compare.result import Difference
from nbdebug.analysis.coverage import gap_sentence, gaps_in
from nbdebug.analysis.faults.words import listed
from nbdebug.run.errors import InputError
from nbdebug.run.lookup import find_output
from nbdebug.run.model import Execution
from nbdebug.run.names import parse_tensor_name
from nbdebug.run.run import Run
from nbdebug.stepper.lifting.steps import whole_or_step
from nbdebug.stepper.lifting.tables import described, summary_of, table_ops
from nbdebug.stepper.precision_graphs import GraphReplay
from nbdebug.stepper.precision_losses import Reference, Replay, ReplayError, Trial
from nbdebug.stepper.precision_passes import MOST_EXECUTIONS, Originals
from nbdebug.stepper.precision_report import PrecisionReport
from nbdebug.stepper.precision_steps import StepReplay
from nbdebug.stepper.program import Program
from nbdebug.stepper.rounding import recast_dtype

_MOST_TOLD = 3
_NOTHING_TO_DO = {
    "float32": "Nothing here is wider than float32. Use float64 to ask if the results were right.",
    "float64": "Nothing here is narrower than float64. Use float32 to ask if that would do.",
}
_BUILDS_UP = "An error that builds up over many does not show in one."


def check_step(
    run: Run,
    number: int | None,
    line: int | None,
    dtype: str,
    keep: Sequence[str],
    originals: Originals,
) -> PrecisionReport:
    step = whole_or_step(run, number, line)
    names = (name if ":" in str(name) else f"{name}:0" for name in keep)
    kept = {find_output(run, parse_tensor_name(name))[0].name for name in names}
    replay = StepReplay(run, step)
    tensors = [t for one in step.executions for t in (*one.inputs, *one.outputs)]
    _require_floats(dtype, {tensor.dtype for tensor in tensors})
    report = _check(replay, dtype, kept, originals)
    report.sources, report.aliases = (dict(run.sources), dict(run.sources)), dict(run.aliases)
    if step.loop and number is None:
        report.unchecked.append(f"all but step {step.number} of `{step.loop.header}`. {_BUILDS_UP}")
    report.unchecked += _frozen(replay.frozen)
    report.unchecked += [summary_of(found)] if (found := table_ops(step.executions)) else []
    report.unchecked += [gap_sentence(run, gap) for gap in gaps_in(run)[:_MOST_TOLD]]
    return report


def check_graph(
    program: Program, dtype: str, kept: set[str], originals: Originals
) -> PrecisionReport:
    replay = GraphReplay(program)
    report = _check(replay, dtype, kept, originals)
    if dtype == "float32" or not report.output_error:
        sides = (row.a if dtype == "float32" else row.b for row in report)
        _require_floats(dtype, {tensor.dtype for tensor in sides if tensor})
    if program.run and len(program.run.call_starts) > 1:
        report.notes.append(f"This is call {program.step} of Session.run. {_BUILDS_UP}")
    if replay.narrow:
        report.unchecked.append(f"{listed([*replay.narrow])}, with no float64 kernel.")
    return report


def _require_floats(dtype: str, found: Collection[str]) -> None:
    floats = (np.dtype(name) for name in found if name.startswith(("float", "complex")))
    if all(recast_dtype(one, np.dtype(dtype).type) == one for one in floats):
        raise InputError(_NOTHING_TO_DO[dtype])


def _frozen(reasons: dict[Execution, str]) -> Iterator[str]:
    firsts = {execution.node: execution for execution in reversed(reasons)}
    found = [execution for execution in reasons if firsts[execution.node] is execution]
    for execution in found[:_MOST_TOLD]:
        yield f"{described(execution)} {reasons[execution]}, so it keeps its recorded result."
    if found[_MOST_TOLD:]:
        yield f"{len(found) - _MOST_TOLD:,} more ops that keep theirs."


def _check(replay: Replay, dtype: str, kept: set[str], originals: Originals) -> PrecisionReport:
    wide, narrow = (None, np.float32) if dtype == "float32" else (np.float64, None)

    def trial_with(names: Collection[str]) -> Trial:
        return Trial(replay, lambda name: np.float64 if name in names else narrow, reference)

    try:
        reference = Reference(replay, lambda name: wide, originals)
    except ReplayError as error:
        raise InputError(f"This cannot be replayed in float64: {error}") from error
    trial = mended = trial_with(kept)
    problems, advised = trial.problems(), kept
    nodes = dict.fromkeys(
        key[0] for key, (_, kind) in originals.layouts.items() if kind.kind in "fc"
    )
    if blamed := {problem.node for problem in problems if problem.is_serious}:
        for names in (*trial.widenings(blamed), {*nodes, *blamed}):
            wider = trial_with(kept | names)
            if not wider.spoilt and not wider.failure:
                mended, advised = wider, kept | names
                break
    order = dict.fromkeys(key[0] for key in originals.layouts)
    return PrecisionReport(
        list(_rows(reference, trial)),
        labels=("float64", trial.format),
        notes=list(_notes(trial)),
        dtype=dtype,
        problems=problems,
        keep=tuple(name for name in order if name in advised),
        output_error=trial.output_error,
        output_error_with_keep=mended.output_error,
    )


def _notes(trial: Trial) -> Iterator[str]:
    if trial.failure:
        yield f"The run in {trial.format} did not finish."
    elif not trial.spoilt and (names := trial.spoilt_on_the_way()):
        yield (
            f"Few digits are right in {listed(names)}. That hardly changes the results, which are "
            "what is printed and what no op reads, but matters if you use those values elsewhere."
        )


def _rows(reference: Reference, trial: Trial) -> Iterator[Difference]:
    """A row for each node's first executions, and for its last."""
    lasts = {key[:2]: key for key in reference.tensors}
    firsts = {key[:2]: key[2] for key in reversed(reference.tensors)}
    for key, tensor in reference.tensors.items():
        if key[2] - firsts[key[:2]] >= MOST_EXECUTIONS and lasts[key[:2]] != key:
            continue
        if (one := trial.found.get(key)) is None:
            yield Difference(tensor, None, "only_a", reason="the other run did not get here")
        else:
            tolerance = default_tolerance(trial.format) if one.is_float else 0.0
            row = row_for(tensor, one.tensor, one.gap, tolerance)
            yield replace(row, reason="") if one.gap else row
