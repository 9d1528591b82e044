"""A report: the rows of a view, as a tree, as text and as records."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from nbdebug.analysis.findings import Finding
from nbdebug.profiler.model import ROOT, Figures, Row
from nbdebug.profiler.options import FIGURES, PASSES, VIEWS, Options
from nbdebug.profiler.table import (
    format_lines,
    format_table,
    heading_of,
    meaning_of,
    selected_columns,
)
from nbdebug.profiler.views import View
from nbdebug.run.listing import dataframe
from nbdebug.run.run import Run

_VIEW_DOCS = {
    "lines": "source lines, without the functions of yours that they call.",
    "scope": "nodes nested by their names. Cells are self/total.",
    "graph": "each node above its inputs. Cells are self/total.",
    "code": "stack frames, outermost first. Cells are self/total.",
    "op": "a row per op type. Cells are self (share of this and all later rows, own share).",
    "layer": "modules, each under the one that holds it. Cells are totals.",
    "worker": "each process that ran tasks, above its slowest ones. Cells are totals.",
}
_OF_LINES = ("hits", "waiting_micros", "added_bytes")
_RECORD_FIGURES = (*FIGURES, "runs", "defined", "uncounted")


@dataclass(eq=False, repr=False)
class Report:
    """The answer to one profiler command."""

    options: Options
    run: Run | None = None  # None for node dicts
    root: Row = field(default_factory=lambda: Row(ROOT))
    too_deep: int = 0  # rows that `-max_depth` cut off
    leading: int = 0  # `lines`: how many rows matter
    notes: list[str] = field(default_factory=list)  # under the table: the peak, what is estimated
    uncounted: dict[str, int] = field(default_factory=dict)  # op types without FLOPs, and nodes
    message: str = ""  # the text of a command that is not a view
    advice: dict[str, list[str]] = field(default_factory=dict)  # `advise`: by checker
    findings: list[Finding] = field(default_factory=list)  # `advise`: worst first
    files: list[str] = field(default_factory=list)  # what `-output` wrote

    @property
    def is_view(self) -> bool:
        return self.options.command in VIEWS

    @cached_property
    def text(self) -> str:
        """The table from its heading line on, then the notes."""
        if not self.is_view:
            return self.message
        if self.options.command == "lines":
            table = format_lines(self.root, self.leading)
        else:
            table = format_table(View(self.root, self.too_deep), self.options, self.run is not None)
        return "\n".join([table, *self.notes, ""]) if self.notes else table

    @property
    def full_text(self) -> str:
        """`text` under a key to the view and its columns, as it is printed or written."""
        if not self.is_view:
            return self.message
        view = self.options.command
        lines = ["Doc:", f"{view}: {_VIEW_DOCS[view]}"]
        for column in selected_columns(self.options, self.run is not None):
            lines.append(f"{heading_of(column, view)}: {meaning_of(column, view)}.")
        if view == "code" and self.options.account_displayed_op_only:
            lines.append("The code view ignores -account_displayed_op_only.")
        return "\n".join([*lines, "", "Profile:", self.text])

    def to_records(self) -> list[dict[str, Any]]:
        """A dict per line of the table, with every figure whatever was selected."""
        if not self.is_view:
            return []
        records, path = [], list[str]()
        for row, level in self.root.walk():
            path[level:] = [row.name]
            records.append(self._record(row, level, path[-2] if level else None))
        return records[1:] if self.options.command == "op" else records

    def to_dataframe(self) -> Any:
        return dataframe(self.to_records())

    def _record(self, row: Row, level: int, parent: str | None) -> dict[str, Any]:
        view = self.options.command
        record: dict[str, Any] = {"name": row.name, "depth": level, "parent": parent}
        if view in ("code", "lines"):
            for key in ("label", "file", "line", "function", "source"):
                record[key] = getattr(row.site, key, None)
        elif view == "worker":
            record["device"] = row.nodes[0].device if row.nodes else None
            record["total_op_micros"] = row.total.op_micros
        elif view != "layer":
            record["op"] = row.nodes[0].op if row.nodes else None
        record |= _figures_record(row.self, "") | _figures_record(row.total, "total_")
        for name in PASSES if view == "layer" or set(PASSES) & set(self.options.select) else ():
            record |= {name: row.self[name], f"total_{name}": row.total[name]}
        for name in _OF_LINES if self.run and self.run.line_costs else ():
            record |= {name: row.self[name], f"total_{name}": row.total[name]}
        record["gflops_per_second"] = (row.self if view == "op" else row.total).gflops_per_second
        return record

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(self.text.rstrip("\n"))

    def __str__(self) -> str:
        return self.text

    def __repr__(self) -> str:
        rows = sum(1 for _ in self.root.walk()) - 1
        return f"<Report: {self.options.command or 'options'}, {rows:,} rows>"


def _figures_record(figures: Figures, prefix: str) -> dict[str, int | None]:
    record = {prefix + name: getattr(figures, name) for name in _RECORD_FIGURES}
    record[prefix + "float_ops"] = figures.known_float_ops
    return record
