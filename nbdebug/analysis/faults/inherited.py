"""Carrying findings on into earlier cells, by what an "inherited" event says of a feed.

An earlier cell's record may be gone, so the event holds its findings ready worded, as JSON.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any, TypedDict

from nbdebug.analysis.faults import words
from nbdebug.analysis.faults.lineage import Lineage
from nbdebug.analysis.findings import Finding
from nbdebug.run.run import Run

_PLACED = ("phase", "device", "task")
_WORDED = ("severity", "kind", "title", "message", "remedy", "loop", "step", "count", "variables")


class Account(TypedDict):
    """Where a value began, and how it came from there."""

    finding: dict[str, Any]
    route: list[dict[str, Any]]  # in order of time, without the start
    skipped: int  # stages that were left out of a long route
    cells: int  # that it passed through
    is_sure: bool  # or else the array had several origins, and this is only one of them


class Inherited(TypedDict):
    cell: str  # the one that left the array
    is_changed: bool  # since then, so that nothing more is known
    accounts: list[Account]


def frozen(finding: Finding, scope: str) -> dict[str, Any]:
    """Its place is left to its tensor's node, which has the name `scope/...` in other Runs."""
    is_own = finding.evidence.get("execution", 0) >= 0
    return {name: getattr(finding, name) for name in _WORDED} | {
        "tensor": f"{scope}/{finding.tensor}" if is_own else finding.tensor,
        "first_index": finding.first_index and list(finding.first_index),
        "operands": list(map(list, finding.operands)),
        "labels": finding.labels,
        "why": finding.evidence.get("why", ""),
        **{name: getattr(finding, name) for name in _PLACED},
        "told": bool(finding.evidence.get("told")),
        "causes": [frozen(cause, scope) for cause in finding.causes if cause.tensor],
    }


def tensors_named(finding: dict[str, Any]) -> list[str]:
    """Those of a frozen finding and its causes, earliest first."""
    deeper = [name for cause in reversed(finding["causes"]) for name in tensors_named(cause)]
    return [*deeper, finding["tensor"]]


def thawed(run: Run, stored: dict[str, Any]) -> Finding:
    tensor = run.tensor(stored["tensor"])
    node, first = tensor.node, stored["first_index"]
    evidence = {"node": node.name, "execution": tensor.execution_id, "passes": []}
    evidence |= {name: stored[name] for name in ("told", "skipped", "why") if stored.get(name)}
    return Finding(
        **{name: stored[name] for name in _WORDED},
        tensor=stored["tensor"],
        file=node.span and node.span.file,
        line=node.span and node.span.line,
        span=node.span,
        expression=node.expression,
        first_index=None if first is None else tuple(first),
        operands=tuple((label, text) for label, text in stored["operands"]),
        labels=stored.get("labels", {}),
        **{name: stored[name] for name in _PLACED if name in stored},
        evidence=evidence,
        causes=tuple(thawed(run, cause) for cause in stored["causes"]),
    )


def told_by(run: Run, account: Account) -> Finding:
    """The finding where a value began, with its route from there."""
    route = tuple(thawed(run, stage) for stage in account["route"])
    return replace(thawed(run, account["finding"]), route=route)


def place_of(run: Run, finding: Finding) -> str:
    """ "line 2 of Cell 3"."""
    source = run.sources.get(finding.file or "")
    return f"line {finding.line}" + (f" of {source.label}" if source else "")


def way_here(account: Account) -> str:
    """ " by way of 7 ops in 3 cells", or nothing."""
    count = len(account["route"]) + account["skipped"]
    cells = f" in {account['cells']:,} cells" if account["cells"] > 1 else ""
    return f" by way of {words.counted(count, 'op')}{cells}" if count else ""


def reaches(account: Account, what: str) -> str:
    verb = "reaches" if account["is_sure"] else "is one of several that may reach"
    return f"It {verb} {what}{way_here(account)}."


def with_earlier_cells(lineage: Lineage, findings: list[Finding]) -> list[Finding]:
    if not lineage.inherited:
        return findings
    return [_begun_earlier(lineage, each) or _caused_earlier(lineage, each) for each in findings]


def _accounts(lineage: Lineage, stage: Finding) -> list[Account]:
    accounts = lineage.inherited.get(stage.evidence.get("execution", -1), {}).get("accounts", [])
    return [account for account in accounts if account["finding"]["kind"] in (stage.kind, "origin")]


def _begun_earlier(lineage: Lineage, arrival: Finding) -> Finding | None:
    """A NaN that arrives from a recorded cell is the finding that it was there."""
    accounts = _accounts(lineage, arrival) if arrival.kind in words.NAMES else []
    if not accounts or arrival.severity == "note":
        return None
    run, name = lineage.run, words.NAMES[arrival.kind]
    first, *others = (told_by(run, account) for account in accounts)
    code = f"`{words.one_line(arrival.expression)}`"
    way = reaches(accounts[0], f"{code} on {place_of(run, arrival)}")
    also = [f"Another {name} in {code} is from {place_of(run, other)}." for other in others]
    outcome = arrival.message.partition(". ")[2]  # after where it comes from
    return replace(
        first,
        severity=arrival.severity,
        message=words.sentences(first.message, way, *also, outcome),
        exemption=arrival.exemption,
        evidence=first.evidence | {"inherited": True, "severity_then": first.severity},
        route=(*first.route, replace(arrival, severity="note", title="", remedy="", causes=())),
    )


def _caused_earlier(lineage: Lineage, finding: Finding) -> Finding:
    run, causes, remedy, said = lineage.run, list[Finding](), finding.remedy, list[str]()
    for cause in finding.causes:
        causes.append(cause)
        for account in _accounts(lineage, cause)[:1]:
            root = told_by(run, account)
            if root.kind == "origin":  # only the op that made it matters here
                root, account = replace(root, causes=(), route=()), account | {"route": []}
            causes += [*root.route[-1:], words.told(replace(root, severity="note", route=()))]
            code, source = map(words.one_line, (cause.expression, root.expression))
            whence = f"`{code}` comes from `{source}` on {place_of(run, root)}{way_here(account)}."
            said += [whence, "" if root.kind == "origin" else root.message]
            remedy = root.remedy or remedy
    message = words.sentences(finding.message, *said)
    return replace(finding, causes=tuple(causes), message=message, remedy=remedy)
