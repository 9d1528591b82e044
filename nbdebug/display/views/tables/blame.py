"""What the findings say about each table. Gaps that none of them leads to are missing data."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from nbdebug.analysis.findings import Finding
from nbdebug.run.errors import InputError
from nbdebug.run.model import Array, Node, Tensor
from nbdebug.run.run import Run
from nbdebug.run.tables import Table, label_text


class Mark(NamedTuple):
    """A finding's part in one table."""

    columns: Sequence[str] = ()
    keys: Sequence[str] = ()  # the rows that it is about have these in `columns`
    heading: str = ""  # for those rows
    badge: str = ""


class Blame:
    def __init__(self, run: Run, findings: Callable[[], Sequence[Finding]] = list) -> None:
        self._run, self._findings = run, findings

    def mark(self, tensor: Tensor) -> Mark:
        if not tensor.layout.container:
            return Mark()
        if mark := self._marks.get((tensor.execution_id, tensor.slot)):
            return mark
        return Mark(self._spoiled_names if self.reaches(tensor.node) else ())

    def reaches(self, node: Node) -> bool:
        """Whether a NaN that the verdict objects to may have come this far."""
        return node.name in self._reached

    def faulty_nan(self, tensor: Tensor) -> int:
        """How many of its NaNs are more than missing data."""
        count = tensor.health.nan if tensor.health else 0
        if not (count and tensor.layout.is_labelled):
            return count
        if (table := tensor.table) is None:
            return count * self.reaches(tensor.node)
        return int(table.nan[self.faulty_columns(tensor)].sum())

    def faulty_columns(self, tensor: Tensor) -> Array:
        """For each column of its table, whether its NaNs are more than missing data."""
        table = tensor.table
        assert table is not None
        faulty: Array = (table.nan > 0) & (table.is_sparse or self.reaches(tensor.node))
        for place in np.flatnonzero(faulty).tolist() if not table.is_sparse else ():
            faulty[place] = column_name(table, place) not in self._excused
        return faulty

    def tone(self, tensor: Tensor) -> str:
        """ "nan", "inf", "gap" or none."""
        health = tensor.health
        if health is None or not health.bad:
            return ""
        return "nan" if self.faulty_nan(tensor) else "inf" if health.inf else "gap"

    def alarm(self, tensor: Tensor) -> str:
        """Its tone, but none for missing data."""
        return self.tone(tensor).removeprefix("gap")

    @cached_property
    def _serious(self) -> list[tuple[Finding, Tensor]]:
        found = []
        for finding in self._findings():
            for stage in (finding, *finding.causes) if finding.severity != "note" else ():
                try:
                    found += [(stage, self._run.tensor(stage.tensor))] if stage.tensor else []
                except InputError:
                    continue
        return found

    @cached_property
    def _origins(self) -> list[tuple[Sequence[str], Tensor]]:
        """The tensors whose NaN or inf the verdict objects to, each with the columns it names."""
        stop = self._run.stop
        origins: list[tuple[Sequence[str], Tensor]] = [
            (finding.labels.get("columns", ()), tensor)
            for finding, tensor in self._serious
            if finding.kind in ("nan", "inf")
        ]
        if stop and stop.tensor and all(stop.tensor is not tensor for _, tensor in origins):
            origins += [((), stop.tensor)] * stop.tensor.layout.is_bad
        return origins

    @cached_property
    def _marks(self) -> dict[tuple[int, int], Mark]:
        marks: dict[tuple[int, int], Mark] = {}
        for finding, tensor in reversed(self._serious):
            columns, keys = (finding.labels.get(part, ()) for part in ("columns", "rows"))
            count, mark = finding.count or 0, Mark(columns)
            if finding.kind == "duplicated_rows":
                mark = Mark(columns, keys, "Repeated keys", f"+{count:,} rows" if count else "")
            elif finding.kind == "dropped_rows":
                noun = "labels" if tensor.layout.container in ("DataArray", "Dataset") else "rows"
                mark = Mark(columns, keys, "Unmatched keys", f"−{count:,} {noun}" if count else "")
            execution = self._run.execution(tensor.execution_id)
            # The rows that were lost or repeated can be seen in what went in.
            for source in execution.inputs if execution and mark.heading else ():
                marks[source.execution_id, source.slot] = mark._replace(badge="")
            marks[tensor.execution_id, tensor.slot] = mark
        return marks

    @cached_property
    def _reached(self) -> set[str]:
        pending = [tensor.node.name for _, tensor in self._origins]
        readers = defaultdict(list)
        for node in self._run.nodes.values() if pending else ():
            for name in node.inputs:
                readers[name.rpartition(":")[0]].append(node.name)
        reached = set(pending)
        while pending:
            fresh = set(readers[pending.pop()]) - reached
            reached |= fresh
            pending += fresh
        return reached

    @cached_property
    def _spoiled_names(self) -> list[str]:
        return [name for columns, _ in self._origins for name in columns]

    @cached_property
    def _excused(self) -> set[str]:
        """Columns that had gaps where no finding reaches, or beside those that one names."""
        latest = (own[-1] for name, own in self._run.tensors_by_node.items() if own)
        tensors = [tensor for tensor in latest if not self.reaches(tensor.node)]
        tensors += [tensor for columns, tensor in self._origins if columns]
        names = {
            column_name(table, place)
            for tensor in tensors
            if (table := tensor.table)
            for place in np.flatnonzero(table.nan).tolist()
        }
        for columns, tensor in self._origins:
            if not columns and (table := tensor.table):
                names -= {column_name(table, place) for place in range(table.names.length)}
        return names - {"", *self._spoiled_names}


def column_name(table: Table, place: int) -> str:
    """Unlike `Table.name`, it gives a Series' or a DataArray's own name too."""
    if table.has_columns:
        return table.name(place)
    label = table.names.label(0) if table.names.levels else None
    return "" if label is None else label_text(label)


UNJUDGED = Blame(Run())
