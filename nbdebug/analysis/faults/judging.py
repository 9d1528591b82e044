"""How serious a NaN or an Inf is: as serious as the worst place where it ends up."""

from __future__ import annotations

from typing import NamedTuple

from nbdebug.analysis.faults import words
from nbdebug.analysis.faults.exemptions import excuse
from nbdebug.analysis.faults.facts import Exemption
from nbdebug.analysis.faults.fates import End, Fate, Paths, Spread
from nbdebug.analysis.faults.origins import COMPUTED, Origin
from nbdebug.analysis.faults.outcomes import Journey, Outcome
from nbdebug.analysis.findings import SEVERITIES, Severity
from nbdebug.run.model import Node, Tensor

_HARMS = {
    Fate.RAISED: "{op} refuses it.",
    Fate.SKIPPED: "{op} skips it, so its result hides the loss.",
    Fate.UNGROUPED: "{op} leaves its row out of every group.",
    Fate.COMPARED: "{op} hides it in a plain True or False.",
    Fate.HIDDEN: "{op} hides it: the result is finite but cannot be trusted.",
}


class Judgement(NamedTuple):
    origin: Origin
    spread: Spread
    severity: Severity = "note"
    end: End | None = None  # the one that decided it
    exemption: Exemption | None = None
    harmless: Origin | None = None  # the same op's earlier bad values, which were all dropped

    def outcome(self) -> str:
        """The harm, unless that is only to be in plain sight, and the exemption's reason."""
        origin, end = self.origin, self.end
        if end is None:
            return ""

        def at(node: Node) -> str:
            return f"{words.code(node)} on {origin.lineage.line_of(node, origin.node)}"

        is_spread = origin.way not in COMPUTED and self.severity != "note"
        mixer = end.mixer if is_spread and end.mixer is not origin.execution else None
        reason = self.exemption.reason if self.exemption else "" if mixer else _HARMS.get(end.fate)
        outputs = end.execution.outputs
        if reason == _HARMS[Fate.HIDDEN] and any(map(_is_not_finite, outputs)):
            reason = "{op} hides it, so the result cannot be trusted."
        return words.sentences(
            f"{at(mixer.node)} spreads it." if mixer else "",
            (reason or "").format(op=at(end.execution.node)),
        )


def judge(paths: Paths, origin: Origin, explained: set[Node]) -> Judgement:
    """`explained` has the nodes that another fault spoils."""
    spread = paths.spread(origin)
    judgement = _worst(Journey(paths, origin, spread), explained)
    if judgement.severity == "note" or origin.way not in COMPUTED:
        return judgement
    # A guard may drop the first bad values and let later ones through. Those are the fault.
    leaks = [
        passed
        for end in spread.having(Fate.DISCARDED, Fate.SLICED)
        if (passed := spread.carriers.get(end.execution.node)) and passed.id > end.execution.id
    ]
    leak = min(leaks, key=lambda execution: execution.id, default=None)
    if leak is None or (later := origin.last_before(leak)) is None:
        return judgement
    before = Journey(paths, origin, paths.spread(origin, later.execution.id))
    is_late = _worst(before, explained).severity == "note"
    return judgement._replace(origin=later, harmless=origin) if is_late else judgement


def _is_not_finite(tensor: Tensor) -> bool:
    return tensor.layout.is_bad or tensor.dtype.startswith(("datetime", "timedelta"))


def _worst(journey: Journey, explained: set[Node]) -> Judgement:
    origin, spread = journey.origin, journey.spread
    judged = []
    for end in sorted(spread.ends, key=lambda end: (end.is_glance, end.fate.value)):
        if origin.way in COMPUTED or end.execution.node not in explained:
            severity, exemption = excuse(Outcome(origin.lineage, end.execution, journey, end))
            judged.append(Judgement(origin, spread, severity, end, exemption))
    unread = Judgement(origin, spread)
    return min(judged, key=lambda each: SEVERITIES.index(each.severity), default=unread)
