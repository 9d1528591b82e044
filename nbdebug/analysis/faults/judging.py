"""How serious a NaN or an Inf is, given its origin and its fates."""

from __future__ import annotations

from typing import NamedTuple

from nbdebug import ops
from nbdebug.analysis.faults import words
from nbdebug.analysis.faults.fates import HARMLESS, End, Fate, Paths, Spread
from nbdebug.analysis.faults.origins import COMPUTED, Origin, Way
from nbdebug.analysis.findings import SEVERITIES, Severity
from nbdebug.run.checks.nonfinite import count_of
from nbdebug.run.model import Execution, Node

_MARKS = (Way.WRITTEN, Way.COLLECTED)
_PHRASES = {
    Fate.HANDLED: "{code} on {line} deals with it.",
    Fate.DISCARDED: "{code} on {line} discards it.",
    Fate.ABSORBED: "{code} on {line} turns it into the right limit.",
    Fate.BECAME_NAN: "{code} on {line} turns it into NaN.",
    Fate.SLICED: "{code} on {line} leaves it out.",
    Fate.TESTED: "{code} on {line} finds it.",
    Fate.COMPARED: "{code} on {line} hides it in a plain True or False.",
    Fate.HIDDEN: "{code} on {line} hides it: the result is finite but cannot be trusted.",
}


class Judgement(NamedTuple):
    origin: Origin
    spread: Spread
    severity: Severity
    end: End | None  # the one that decided it
    harmless: Origin | None = None  # the same op's earlier bad values, which were all dropped

    def outcome(self) -> str:
        """A sentence on the deciding fate, unless that is only to be in plain sight."""
        origin, end = self.origin, self.end
        if end is None:
            return ""
        node, phrase = end.execution.node, _PHRASES.get(end.fate, "")
        if end.mixer and origin.way not in COMPUTED and self.severity != "note":
            node, phrase = end.mixer.node, "{code} on {line} spreads it."
        return phrase.format(code=words.code(node), line=origin.lineage.line_of(node, origin.node))


def judge(paths: Paths, origin: Origin, explained: set[Node], from_marker: bool) -> Judgement:
    """`explained` has the nodes that another fault spoils; `from_marker` is for a NaN."""
    judgement = _judge(paths, origin, paths.spread(origin), explained, from_marker)
    if judgement.severity == "note" or origin.way not in COMPUTED:
        return judgement
    # A guard may drop the first bad values and let later ones through. Those are the fault.
    spread = judgement.spread
    leaks = [
        passed
        for end in spread.having(Fate.DISCARDED, Fate.SLICED)
        if (passed := spread.carriers.get(end.execution.node)) and passed.id > end.execution.id
    ]
    leak = min(leaks, key=lambda execution: execution.id, default=None)
    if leak is None or (later := origin.last_before(leak)) is None:
        return judgement
    early = _judge(paths, origin, paths.spread(origin, later.execution.id), explained, from_marker)
    return (
        judgement._replace(origin=later, harmless=origin) if early.severity == "note" else judgement
    )


def _judge(
    paths: Paths, origin: Origin, spread: Spread, explained: set[Node], from_marker: bool
) -> Judgement:
    judge = _Judge(paths, origin, spread, from_marker)
    ends = [
        end for end in spread.ends if origin.way in COMPUTED or end.execution.node not in explained
    ]
    ranked = [
        (SEVERITIES.index(judge.severity(end)), end.fate.value, at) for at, end in enumerate(ends)
    ]
    if not ranked:
        return Judgement(origin, spread, "note", None)
    rank, _, at = min(ranked)
    return Judgement(origin, spread, SEVERITIES[rank], ends[at])


class _Judge:
    def __init__(self, paths: Paths, origin: Origin, spread: Spread, from_marker: bool) -> None:
        self.paths, self.origin, self.spread, self.from_marker = paths, origin, spread, from_marker
        self.is_handled = bool(spread.having(Fate.HANDLED))
        self.is_used_well = bool(spread.having(*HARMLESS))
        self.dropping = {end.execution.node for end in spread.having(*HARMLESS, Fate.SLICED)}

    def severity(self, end: End) -> Severity:
        origin = self.origin
        if end.fate in HARMLESS or end.fate is Fate.TESTED:
            return "note"
        if end.fate is Fate.COMPARED and self._guards(end):
            return "note"
        if origin.way is Way.UNINITIALIZED:
            is_read = end.fate in (Fate.HIDDEN, Fate.COMPARED) or end.mixer
            return "fault" if is_read else "note"
        if origin.way in COMPUTED:
            return self._of_computed(end)
        if origin.kind == "inf":
            return self._of_given_inf(end)
        is_known = self.is_handled or self.spread.having(Fate.TESTED, Fate.DISCARDED)
        if origin.way in _MARKS or is_known:
            return self._of_gap(end)
        return self._of_slice() if end.fate is Fate.SLICED else "fault"

    def _guards(self, end: End) -> bool:
        """Whether a comparison makes the mask that then drops the value, and not everything."""
        is_everywhere = any(
            count_of(tensor.health, "nan") == tensor.size > self.origin.count
            for tensor in end.execution.inputs
        )
        choosers = self.paths.choosers(end.execution.node)
        return not (is_everywhere or self.dropping.isdisjoint(choosers))

    def _of_computed(self, end: End) -> Severity:
        origin, fate = self.origin, end.fate
        is_pole = origin.way is Way.POLE
        if fate is Fate.HIDDEN:
            return "fault"
        if fate is Fate.SLICED:
            return "note" if origin.is_expected else self._of_slice()
        if fate is Fate.COMPARED:
            # log(0) and an exp that overflows still compare as their true values would.
            is_ordered = origin.kind == "inf" and origin.op in ops.EXPONENTIALS | {"Log"}
            is_start = self.from_marker and not origin.execution.index and not origin.tensor.shape
            is_meant = is_ordered or is_start or origin.is_expected or self.is_handled
            return "note" if is_meant and (is_start or not end.mixer or is_ordered) else "fault"
        if fate is Fate.FED_BACK:
            if is_pole or self._is_rejected():
                return "note" if self.is_used_well else "fault"
            return "note" if self._is_left_to_escape(end) else "fault"
        if self._is_rejected():
            return "note"
        is_meant = self.is_handled or (is_pole and (self.is_used_well or origin.is_expected))
        return "note" if is_meant and not self._is_total(end) else "fault"

    def _is_left_to_escape(self, end: End) -> bool:
        """Whether elements may run off to infinity, with warnings off, to be sorted out after."""
        is_sorted = self.is_used_well or self.spread.having(Fate.COMPARED)
        is_overflow = self.origin.way is Way.OVERFLOW or any(
            tensor.layout.has_inf for tensor in self.origin.execution.inputs
        )
        return bool(is_overflow and is_sorted and self.origin.is_expected and not end.mixer)

    def _is_total(self, end: End) -> bool:
        """Whether other elements' results went with it. A maximum of -inf is one path's score."""
        health = end.mixer.outputs[0].health if end.mixer and end.mixer.outputs else None
        if end.mixer is None or health is None:
            return end.mixer is not None
        beaten = {"Max": health.pos_inf, "Min": health.neg_inf}.get(
            ops.operation(end.mixer.node), 1
        )
        return bool(beaten or health.nan)

    def _is_rejected(self) -> bool:
        """Whether the program tests for the value, and the op gives good results afterwards."""
        last = self.origin.lineage.executions[self.origin.node][-1]
        is_tested = any(
            ops.operation(end.execution.node).startswith("Is")
            for end in self.spread.having(Fate.HANDLED)
        )
        return is_tested and not any(any(tensor.layout[3:]) for tensor in last.outputs)

    def _of_slice(self) -> Severity:
        """Taking other elements is no cure if a variable is left holding the bad ones."""
        if self.is_used_well or self.origin.way not in COMPUTED:
            return "note"
        held = {tensor.node for tensor in self.origin.lineage.run.variables.values()}
        return "note" if held.isdisjoint(self.spread.carriers) else "warning"

    def _of_given_inf(self, end: End) -> Severity:
        way = self.origin.way
        if end.fate is Fate.HIDDEN and ops.operation(end.execution.node) == "Cast":
            return "fault"
        if way in _MARKS or end.fate in (Fate.COMPARED, Fate.SLICED):
            return "note"
        if self._is_total(end):
            return "fault"
        return "fault" if way is Way.LOADED and not self.is_used_well else "note"

    def _of_gap(self, end: End) -> Severity:
        """A NaN that stands for missing data may be kept and compared, but not added up."""
        if end.fate is Fate.HIDDEN:
            node = end.execution.node
            is_sure = ops.operation(node) in ("ArgMax", "ArgMin", "Cast")
            return "fault" if is_sure else "warning" if end.mixer else "note"
        if end.fate is Fate.SLICED or not (end.mixer or end.fate is Fate.FED_BACK):
            return "note"
        if self._is_all_nan(end.mixer or end.execution):
            return "fault"
        return "note" if not end.mixer else "warning" if self.origin.way in _MARKS else "fault"

    def _is_all_nan(self, execution: Execution) -> bool:
        return any(count_of(tensor.health, "nan") == tensor.size for tensor in execution.outputs)
