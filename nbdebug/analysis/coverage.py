"""What a Run's checks saw, and what they did not."""

from __future__ import annotations

from collections import Counter

from nbdebug import ops
from nbdebug.analysis.faults.words import counted, listed
from nbdebug.analysis.networks import phase_of
from nbdebug.run.model import Unchecked
from nbdebug.run.run import Run
from nbdebug.run.task_queries import tasks_in_kernel

MOST_TOLD = 3
_NEED_VALUES = "changed views, partly dead layers and products that underflow may have been missed"
_UNREAD = {"mapped": "memory-mapped arrays", "objects": "arrays of Python objects"}


def gaps_in(run: Run) -> list[Unchecked]:
    """Everything that stands in the way of an all-clear."""
    named = {gap.what.casefold() for gap in run.unchecked}
    code = [
        Unchecked(each.name, 1, None, None, each.reason)
        for each in run.unseen
        if each.kind not in ("library", "idle") and each.name.casefold() not in named
    ]
    # A Run from a file of format 1 has no list of its own.
    return [*(run.unchecked if run.unchecked or run.index else _unread_arrays(run)), *code]


def _unread_arrays(run: Run) -> list[Unchecked]:
    unread = [tensor for tensor in run.all_tensors if tensor.missing in _UNREAD]
    firsts = {tensor.missing: tensor.node.span for tensor in reversed(unread)}
    return [
        Unchecked(_UNREAD[why], count, span and span.file, span and span.line, "they are not read")
        for why, count in Counter(tensor.missing for tensor in unread).items()
        for span in [firsts[why]]
    ]


def gap_sentence(run: Run, gap: Unchecked) -> str:
    """ "`pandas.Series`, 3 times, first in Cell 2, line 4: the reason." """
    source = run.sources.get(gap.file or "")
    parts = [source.label if source else "", f"line {gap.line}" if gap.line else ""]
    place = ", ".join(filter(None, parts))
    if gap.what.endswith("tasks"):
        return _tasks_sentence(gap, place)
    times = f"{gap.count:,} times" if gap.count > 1 else ""
    first = place and f"{'first ' if times else ''}{'in' if source else 'on'} {place}"
    subject = ", ".join(filter(None, [f"`{gap.what.strip('`')}`", times, first]))
    return f"{subject}: {gap.reason.rstrip('.')}."


def _tasks_sentence(gap: Unchecked, place: str) -> str:
    """ "3 tasks (Cell 2, line 4) that were still running when the cell ended." """
    place, reason = place and f" ({place})", gap.reason.rstrip(".")
    if not reason.startswith("they "):  # their number is not known
        return f"{gap.what}{place}: {reason}."
    reason = reason.removeprefix("they ")
    reason = reason.replace("were ", "was ") if gap.count == 1 else reason
    return f"{counted(gap.count, 'task')}{place} that {reason}."


def _tasks_checked(run: Run) -> str:
    """ "100 tasks on 2 workers", or nothing."""
    remote, own = sum(worker.tasks for worker in run.workers), tasks_in_kernel(run)
    parts = [
        remote and f"{counted(remote, 'task')} on {counted(len(run.workers), 'worker')}",
        own and f"{counted(own, 'task')} in this process",
    ]
    return " and ".join(part for part in parts if part)


def _has_training(run: Run) -> bool:
    nodes = (node for node in run.nodes.values() if node.totals.count)
    return any(phase_of(n) == "backward" and ops.framework_of(n) == "torch" for n in nodes)


def not_checked(run: Run) -> list[str]:
    """A sentence for each of the first few gaps; none if everything was checked."""
    gaps = gaps_in(run)
    told = [f"Not checked: {gap_sentence(run, gap)}" for gap in gaps[:MOST_TOLD]]
    if rest := list(dict.fromkeys(gap.what.strip("`") for gap in gaps[MOST_TOLD:])):
        told.append(f"Nor: {listed(rest)}. `run.unchecked` has each one's place.")
    return told


def was_checked(run: Run) -> bool:
    return any(tensor.health for tensor in run.all_tensors)


def coverage(run: Run) -> list[str]:
    """Sentences on what was checked, and how closely."""
    if run.mode != "debug":
        return ["No values were checked: `-p` and `-n` leave them alone."]
    if not run.execution_count:
        return ["Nothing else ran on arrays, so no value at all was checked."]
    if not was_checked(run):
        return [f"None of the {counted(run.execution_count, 'operation')} had its values checked."]
    what = "the rest" if run.unchecked else counted(run.execution_count, "operation")
    if tasks := _tasks_checked(run):
        what += f", including those of {tasks}," if not run.unchecked else f", including {tasks},"
    sentences = [
        f"Checked {what} for NaN and Inf, accidental "
        "broadcasting, integer wrap-around and truncation, float promotion, changed aliases, "
        "dead units, and values that vanish or explode. Lost digits, lost data and failed solvers "
        "were looked for too, in a sample of a long loop's passes."
    ]
    if _has_training(run):
        sentences.append(
            "Training was also checked for untrained parameters, stale gradients and a softmax "
            "that is taken twice."
        )
    giving = (node for node in run.nodes.values() if any(s.outputs for s in node.signatures[:1]))
    unseen = {each.name for each in run.unseen if each.kind == "library"}
    if libraries := unseen and sorted(unseen.intersection(map(ops.library_of, giving))):
        sentences.append(f"Calls into {listed(libraries)} were checked only by their results.")
    if run.selective:
        sentences.append(f"Only watched tensors were kept, so {_NEED_VALUES} in the others.")
    elif unkept := {kind.node for kind in run.columns.kinds if kind.lacks_room}:
        sentences.append(
            f"Values of {counted(len(unkept), 'op')} did not fit in the memory budget, so "
            f"{_NEED_VALUES} there. Raise `--budget` to check them."
        )
    return sentences
