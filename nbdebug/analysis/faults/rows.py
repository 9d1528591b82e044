"""Rows that a join, an alignment or a grouping lost or multiplied.

Multiplied rows are only a note for a table joined with itself, for a join where most keys repeat
and the sides share no other column, and for pairs that are filtered afterwards. With `validate=` or
`how="cross"` they are silent. Lost rows are only a note for an inner join that loses few, as a
filter does, for a `dropna` that leaves some, and for a `groupby` whose key has gaps.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from nbdebug import ops
from nbdebug.analysis.faults import gap_words, words
from nbdebug.analysis.faults.facts import Fact
from nbdebug.analysis.faults.lineage import Lineage, finding_at
from nbdebug.analysis.findings import Finding, Severity
from nbdebug.run.tables import labels_of

_NARROWERS = ("drop_duplicates", "query", "first", "last", "head", "tail", "idxmax", "idxmin")


@dataclass(eq=False)
class _Rows(Fact):
    details: dict[str, Any]

    def explains(self, severity: Severity) -> Iterable[object]:
        return ()

    def side(self, number: int) -> str:
        return gap_words.operand_text(self.execution, self.details["sides"][number])

    def _finding(self, severity: Severity, kind: str, message: str, **parts: Any) -> Finding:
        execution, details = self.execution, self.details
        parts["title"] += words.when(execution)
        evidence = {key: details[key] for key in ("rows", "result", "mismatch") if key in details}
        return finding_at(execution, severity, kind, message, evidence=evidence, **parts)


class Duplication(_Rows):
    worst = "warning"

    def is_with_itself(self) -> bool:
        first, second = (self.execution.inputs[at].node for at in self.details["sides"])
        cuts = ops.MOVES | {"GetAttr", "rename", "table_filter"}
        sources = [{node, *self.lineage.upstream(node, cuts)} for node in (first, second)]
        return any(map(self.lineage.gives_table, sources[0] & sources[1])) and self.is_join

    @property
    def is_join(self) -> bool:
        return ops.is_a(self.node, "matches_rows")

    @property
    def is_stray(self) -> bool:
        """Whether the side with fewer repeats looks like a table of one row to a key."""
        details = self.details
        return bool(details["is_copy"] or 2 * details["repeated"] <= details["distinct"])

    def is_many_to_many(self) -> bool:
        return self.is_join and not (self.is_stray or self.details["shared_columns"])

    def is_one_to_many(self) -> bool:
        return not (self.details["is_on_both_sides"] or self.details["is_copy"])

    def is_narrowed(self) -> bool:
        """Whether the program goes on to pick among the pairs."""
        uses = self.lineage.used_by(self.node, ops.MOVES | {"sort_values", "assign", "SetItem"})
        if any(
            words.function_name(use) in _NARROWERS[: 2 if self.is_stray else None] for use in uses
        ):
            return True
        filters = (self.lineage.first(use) for use in uses if use.op_type == "GetItem")
        return not self.is_stray and any(each and len(each.inputs) > 1 for each in filters)

    def finding(self, severity: Severity) -> Finding:
        details, lookup = self.details, self.details["lookup"]
        key, *counts = details["keys"][0]
        on, matches = words.listed(details["on"]) or "label", counts[1 - lookup]
        others = details["repeated"] - 1
        shared = words.listed(details["shared_columns"])
        message = words.sentences(
            f"In {self.side(lookup)}, {counts[lookup]:,} {'identical ' * details['is_copy']}rows "
            f"have `{key}` as their {on}. So {'does' if matches == 1 else 'do'} "
            f"{words.counted(matches, 'row')} of {self.side(1 - lookup)}.",
            f"Every pair gives a row, {counts[0] * counts[1]:,} in all.",
            f"{words.counted(others, 'other key')} repeat{'s' * (others == 1)} too." * (others > 0),
            f"Both sides also have {shared}, which may belong in the key." * bool(shared),
        )
        remedy = f'Drop the repeats from {self.side(lookup)}, and pass `validate="many_to_one"`.'
        if not self.is_join:
            remedy = "Make the labels unique, or match by position with `.to_numpy()`."
        elif not self.is_stray:
            remedy = (
                'Join on more columns, or pass `validate="many_to_many"` if all pairs are meant.'
            )
        before = details["rows"][1 - lookup]
        return self._finding(
            severity,
            "duplicated_rows",
            message,
            title=f"{words.code(self.node)} turns {before:,} rows into {details['result']:,}",
            remedy=remedy,
            count=max(details["result"] - before, 0) or None,
            labels=labels_of(details["on"], [key for key, *_ in details["keys"]]),
        )


class Loss(_Rows):
    @property
    def is_empty(self) -> bool:
        return not self.details["result"] and all(self.details["rows"])

    @property
    def is_slip(self) -> bool:
        return bool(self.details.get("mismatch", {}).get("is_slip"))

    @property
    def is_asked_for(self) -> bool:
        return "gaps" in self.details

    @property
    def is_most(self) -> bool:
        """Whether every side lost most of its rows. A join is a filter if one side loses few."""
        pairs = zip(self.details["lost"], self.details["rows"], strict=True)
        return all(2 * lost > rows for lost, rows in pairs)

    def finding(self, severity: Severity) -> Finding:
        details, code = self.details, words.code(self.node)
        lost, rows, on = details["lost"][0], details["rows"][0], words.listed(details["on"])
        is_join = ops.is_a(self.node, "matches_rows")
        noun = "rows" if is_join or self.is_asked_for else f"labels of {on}"
        share = f"{lost:,} of {rows:,}" if lost < rows else f"all {rows:,}"
        if self.is_asked_for:
            name, count = details["gaps"][0]
            message = f"Column `{words.one_line(name)}` alone has {words.counted(count, 'gap')}."
            remedy = "Name the columns that must be present, with `subset=`."
            labels = labels_of([name for name, _ in details["gaps"]], [])
        else:
            mismatch = details["mismatch"]
            kept = (
                "An inner join keeps only the keys" if is_join else "xarray keeps only the labels"
            )
            message = words.sentences(
                f"{kept} that both sides have, and {self.side(1)} has no "
                f"{f'{on} of' if on else 'label'} {gap_words.keys_text(mismatch)}.",
                gap_words.near_text(mismatch, "keys" if is_join else "labels"),
            )
            usual = 'Use `how="left"` with `indicator=True` to see which rows have no match.'
            if not is_join:
                usual = "Put both on one grid first, with `interp_like` or `reindex_like`."
            remedy = gap_words.remedy_for_slip(mismatch) or usual
            labels = labels_of(details["on"], [key for key, _ in mismatch["keys"]])
        parts = {"remedy": remedy, "count": lost, "labels": labels}
        title = f"{code} drops {share} {noun}"
        return self._finding(severity, "dropped_rows", message, title=title, **parts)


def changed_rows(lineage: Lineage) -> Iterator[Fact | Finding]:
    for kind, fact in (("duplicated_rows", Duplication), ("dropped_rows", Loss)):
        yield from (fact(lineage, event.execution, event.details) for event in lineage.events(kind))
    for event in lineage.events("nonfinite"):
        for place, name, count in event.details.get("keys", ())[:1]:
            key = (
                f"`{words.one_line(name)}`"
                if name
                else gap_words.operand_text(event.execution, place)
            )
            code = words.code(event.execution.node)
            yield finding_at(
                event.execution,
                "note",
                "dropped_rows",
                f"{key} has {words.counted(count, 'gap')}, and a gap belongs to no group.",
                title=f"{code} leaves out {words.counted(count, 'row')}",
                remedy="Pass `dropna=False` to give those rows a group of their own.",
                count=count,
                labels=labels_of([name], []),
            )
