"""What a Run's checks saw, and what they did not."""

from __future__ import annotations

from collections import Counter

from nbdebug import ops
from nbdebug.analysis.faults.words import counted, listed
from nbdebug.run.model import Unchecked
from nbdebug.run.run import Run

MOST_TOLD = 3
_NEED_VALUES = "changed views, partly dead layers and products that underflow may have been missed"
_UNREAD = {"mapped": "memory-mapped arrays", "objects": "arrays of Python objects"}


def gaps_in(run: Run) -> list[Unchecked]:
    """Everything that stands in the way of an all-clear."""
    if run.unchecked or run.index:
        kinds: tuple[str, ...] = ("fault",)  # the recorder's own, which stands on no line
        unread = []
    else:  # a Run from a file may have no such list
        kinds = ("fault", "magic", "no_source", "stale_source", "untapped")
        unread = _unread_arrays(run)
    code = [Unchecked(u.name, 1, None, None, u.reason) for u in run.unseen if u.kind in kinds]
    return [*run.unchecked, *unread, *code]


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
    times = f"{gap.count:,} times" if gap.count > 1 else ""
    first = place and f"{'first ' if times else ''}{'in' if source else 'on'} {place}"
    subject = ", ".join(filter(None, [f"`{gap.what}`", times, first]))
    return f"{subject}: {gap.reason.rstrip('.')}."


def not_checked(run: Run) -> list[str]:
    """A sentence for each of the first few gaps; none if everything was checked."""
    gaps = gaps_in(run)
    told = [f"Not checked: {gap_sentence(run, gap)}" for gap in gaps[:MOST_TOLD]]
    if rest := list(dict.fromkeys(gap.what for gap in gaps[MOST_TOLD:])):
        told.append(f"Nor: {listed(rest)}. `run.unchecked` has each one's place.")
    return told


def was_checked(run: Run) -> bool:
    return any(tensor.health for tensor in run.all_tensors)


def coverage(run: Run) -> list[str]:
    """Sentences on what was checked, and how closely."""
    if run.mode != "debug":
        return ["No values were checked: `-p` and `-n` leave them alone."]
    if not was_checked(run):
        return [f"None of the {counted(run.execution_count, 'operation')} had its values checked."]
    sentences = [
        f"Checked {counted(run.execution_count, 'operation')} for NaN and Inf, accidental "
        "broadcasting, integer wrap-around and truncation, float promotion, changed aliases, "
        "dead units, and values that vanish or explode."
    ]
    giving = (node for node in run.nodes.values() if any(s.outputs for s in node.signatures[:1]))
    unseen = {each.name for each in run.unseen if each.kind == "library"}
    if libraries := unseen and sorted(unseen.intersection(map(ops.library_of, giving))):
        sentences.append(
            f"Of the calls into {listed(libraries)}, only the NumPy arrays that they returned "
            "were checked."
        )
    if run.selective:
        sentences.append(f"Only watched tensors were kept, so {_NEED_VALUES} in the others.")
    elif unkept := {t.node for t in run.all_tensors if t.missing in ("budget", "too_large")}:
        sentences.append(
            f"Values of {counted(len(unkept), 'op')} did not fit in the memory budget, so "
            f"{_NEED_VALUES} there. Raise `--budget` to check them."
        )
    return sentences
