"""A profiler report as an icicle chart and a tree whose rows open and close."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from nbdebug.display import formatting
from nbdebug.display.views.rows import formula
from nbdebug.profiler.lines import cell_nanos, is_in_thread, line_figure, telling_columns
from nbdebug.profiler.model import PYTHON, Figures, ProfileNode, Row, add_up
from nbdebug.profiler.options import FIGURES, PASSES, SIZES, Options
from nbdebug.profiler.report import Report
from nbdebug.profiler.table import format_shapes
from nbdebug.profiler.workers import OTHER_TASKS
from nbdebug.run.model import Node

FIRST_CHILDREN = 8
_MOST_LINES = 120
_OPENING_LINES = 16
_ICICLE_LEVELS = 4
_NARROWEST = 0.015
_LONGEST_FACT = 120


class Column(NamedTuple):
    heading: str
    format: Callable[[float | None], str]


def _micros(micros: float | None) -> str:
    return formatting.duration(None if micros is None else micros * 1000)


def _whole(count: float | None) -> str:
    return f"{count:,}" if count else ""


COLUMNS = {
    "micros": Column("Time", _micros),
    "accelerator_micros": Column("Accelerator", _micros),
    "cpu_micros": Column("CPU", _micros),
    "forward_micros": Column("Forward", _micros),
    "backward_micros": Column("Backward", _micros),
    "inclusive_micros": Column("With calls", _micros),
    "op_micros": Column("In ops", _micros),
    "occurrence": Column("Calls", _whole),
    "hits": Column("Runs", _whole),
    "waiting_micros": Column("Waiting", _micros),
    "added_bytes": Column("Memory", formatting.byte_size),
    "bytes": Column("Allocated", formatting.byte_size),
    "peak_bytes": Column("Peaks", formatting.byte_size),
    "residual_bytes": Column("Residual", formatting.byte_size),
    "output_bytes": Column("Output", formatting.byte_size),
    "params": Column("Parameters", formatting.large_count),
    "float_ops": Column("FLOPs", formatting.large_count),
}


# What `-select` can ask for in words, which goes under a row since it is too long for a column.
LABELS: dict[str, Callable[[ProfileNode], Iterable[str]]] = {
    "device": lambda node: [node.device],
    "op_types": lambda node: node.types,
    "input_shapes": lambda node: (format_shapes(use.shapes) for use in node.shape_uses),
    "tensor_value": lambda node: (
        np.array2string(np.asarray(tensor.value), threshold=6) for tensor in node.kept_tensors[:1]
    ),
}


def measure_of(options: Options) -> str:
    """The figure that bars are drawn by: the one that orders the rows, else the first selected."""
    if options.command == "lines" and options.order_by in SIZES:
        return "added_bytes"
    return next((n for n in (options.order_by, *FIGURES) if _is_measure(n, options)), "micros")


def _is_measure(name: str, options: Options) -> bool:
    return name in (*FIGURES, *PASSES) and (name == options.order_by or name in options.columns)


def figure(figures: Figures, name: str) -> float | None:
    if name == "micros" and figures.nanos:
        return figures.nanos / 1000
    if name == "float_ops":
        return figures.known_float_ops
    return int(figures["runs" if name == "occurrence" else name])


def node_of(row: Row) -> Node | None:
    return row.nodes[0].origin if len(row.nodes) == 1 else None


class ProfileTree:
    """A report's rows, each with a key that lasts when the options change."""

    def __init__(self, report: Report) -> None:
        self.report = report
        self.view = report.options.command
        self.measure = measure_of(report.options)
        self.rows = {"": report.root}
        self.keys = {report.root: ""}
        self.parents: dict[Row, Row] = {}
        pending = [report.root]
        for parent in pending:
            for row in parent.children:
                key = f"{self.keys[parent]}>{row.name}" if self.view == "code" else row.name
                while key in self.rows:  # a task that was tried again
                    key += "'"
                self.rows[key], self.keys[row], self.parents[row] = row, key, parent
            pending += parent.children
        self._whole = self.size(report.root)
        if (self.view, self.measure) == ("lines", "micros"):
            self._whole = cell_nanos(report.root) / 1000

    def figures(self, row: Row) -> Figures:
        """In the op view a row's total runs on over the later rows, so its own figures count."""
        return row.self if self.view == "op" and row in self.parents else row.total

    def size(self, row: Row) -> float:
        return figure(self.figures(row), self.measure) or 0

    def share(self, row: Row) -> float:
        return self.size(row) / (self._whole or 1)

    def ancestors(self, row: Row) -> Iterator[Row]:
        while row in self.parents:
            row = self.parents[row]
            yield row

    def key_of_node(self, node: Node) -> str | None:
        rows = (key for key, row in self.rows.items() if any(n.origin is node for n in row.nodes))
        return next(rows, None)

    def heaviest(self) -> Row:
        """The row with the most of its own, if it is an op."""
        if self.view == "worker":
            tasks = (row for row in self.parents if row.nodes[0].op != OTHER_TASKS)
            return max(tasks, key=lambda row: row.self[self.measure], default=self.report.root)
        if self.view == "lines":
            lines = (row for row in self.report.root.children if row.site)
            return max(lines, key=self.size, default=self.report.root)
        ops = [row for row in self.parents if any(node.origin or node.line for node in row.nodes)]
        rows = ops or list(self.rows.values())
        return max(rows, key=lambda row: figure(row.self, self.measure) or 0)

    def labels(self, row: Row) -> tuple[str, str]:
        """A name, and the code that it stands for."""
        if row not in self.parents:
            return "all", ""
        if row.site:
            site = row.site
            suffix = " (gradient)" if row.name.endswith(" (gradient)") else ""
            suffix += " (thread)" * (self.view == "lines" and is_in_thread(row))
            code = formatting.one_line(site.source, 60) or site.function
            return f"{site.label}:{site.line}{suffix}", code
        node, name = node_of(row), row.name
        if self.view == "lines" and node:
            return node.op_type, formatting.one_line(formula(node), 60)
        if self.view in ("scope", "worker", "lines"):
            name = name.removeprefix(f"{self.parents[row].name}/")
        if self.view == "layer":
            return formatting.shorten(name.removeprefix(f"{self.parents[row].name}."), 60), ""
        code = "" if self.view == "op" or not node else formula(node) or node.op_type
        if self.view != "op" and row.nodes and row.nodes[0].op == PYTHON and self.report.run:
            file, line, _ = row.nodes[0].stack[-1]
            source = self.report.run.sources.get(file)
            code = source.line(line) if source else ""
        return formatting.shorten(name, 60), formatting.one_line(code, 60)

    def words(self, row: Row) -> str:
        """All that a row's label stands for, uncut."""
        node = node_of(row) if self.view != "op" else None
        code = row.site.source if row.site else formula(node) if node else ""
        return " ".join([*self.labels(row), code])

    def columns(self) -> list[str]:
        """The measure first, then calls and whatever else is selected."""
        if self.view == "lines":
            return self._line_columns
        calls = () if self.view == "layer" else ("occurrence",)
        wanted = {*calls, *self.report.options.columns} - {self.measure}
        return [self.measure, *(name for name in COLUMNS if name in wanted)]

    @cached_property
    def _line_columns(self) -> list[str]:
        root = self.report.root
        telling = telling_columns(root, root.children[: self.report.leading])
        return list(dict.fromkeys([self.measure, *telling]))

    def heading(self, name: str) -> str:
        return "Tasks" if (self.view, name) == ("worker", "occurrence") else COLUMNS[name].heading

    def cells(self, row: Row) -> list[str]:
        figures = self.figures(row)
        if self.view == "lines":
            amounts: dict[str, float | None] = {
                name: line_figure(row, name) or None for name in self.columns()
            }
            amounts["micros"] = figures.nanos / 1000
            return [COLUMNS[name].format(amounts[name]) for name in self.columns()]
        return [self._cell(figures, name) for name in self.columns()]

    def _cell(self, figures: Figures, name: str) -> str:
        amount = figure(figures, name)
        if name == "float_ops" and figures.uncounted and self.view == "layer":
            return f">{COLUMNS[name].format(amount)}" if amount else "unknown"
        # Where no op ran, as in plain Python, 0 bytes would be a claim that nobody measured.
        is_measured = amount or (figures.runs and name not in PASSES and self.view != "worker")
        return COLUMNS[name].format(amount if is_measured else None)

    def opening(self) -> dict[str, int]:
        """How many children each row shows at first: the largest rows open while there is room."""
        if self.view == "lines":
            return {"": min(self.report.leading, _OPENING_LINES)}
        shown = {"": FIRST_CHILDREN * (2 if self.view == "op" else 1)}
        closed = self.report.root.children[: shown[""]]
        lines = len(closed)
        while candidates := [row for row in closed if row.children]:
            row = max(candidates, key=self.size)
            children = row.children[:FIRST_CHILDREN]
            lines += len(children)
            if lines > _OPENING_LINES:
                break
            shown[self.keys[row]] = FIRST_CHILDREN
            closed = [other for other in closed if other is not row] + children
        return shown

    def lines(self, shown: Mapping[str, int], selected: Row | None = None) -> list[dict[str, Any]]:
        """The visible rows. `shown` has the number of children to list for each open one."""
        path = {selected, *self.ancestors(selected)} if selected else set()
        lines: list[dict[str, Any]] = []
        pending: list[tuple[Row, int, list[Row]]] = [(self.report.root, -1, [])]
        while pending:
            row, level, rest = pending.pop()
            if rest:
                lines.append(self._rest_line(row, level, rest))
                continue
            count = shown.get(self.keys[row], 0)
            listed = row.children[:count] + [c for c in row.children[count:] if c in path]
            if level >= 0:
                lines.append(self._line(row, level, is_open=bool(listed)))
            if listed and (others := [c for c in row.children[count:] if c not in path]):
                pending.append((row, level + 1, others))
            pending += [(child, level + 1, []) for child in reversed(listed)]
        at = next((at for at, line in enumerate(lines) if self.rows[line["key"]] is selected), 0)
        start = max(min(at - _MOST_LINES // 2, len(lines) - _MOST_LINES), 0)
        return lines[start : start + _MOST_LINES]

    def _line(self, row: Row, level: int, is_open: bool) -> dict[str, Any]:
        name, code = self.labels(row)
        return {
            "key": self.keys[row],
            "level": level,
            "name": name,
            "code": code,
            "state": "open" if is_open else "closed" if row.children else "leaf",
            "share": round(self.share(row), 4),
            "cells": self.cells(row),
            "facts": self._facts(row),
        }

    def _facts(self, row: Row) -> list[tuple[str, str]]:
        facts = []
        for name in filter(LABELS.__contains__, self.report.options.select):
            texts = dict.fromkeys(text for node in row.nodes for text in LABELS[name](node) if text)
            facts.append((name, formatting.one_line(", ".join(texts), _LONGEST_FACT)))
        return [fact for fact in facts if fact[1]]

    def _rest_line(self, parent: Row, level: int, rest: list[Row]) -> dict[str, Any]:
        def adds_up(name: str) -> bool:
            return self.view != "lines" or name == "micros"

        figures = add_up([self.figures(row) for row in rest])
        return {
            "key": self.keys[parent],
            "level": level,
            "name": "",
            "code": f"{len(rest):,} more",
            "state": "rest",
            "share": round(sum(map(self.share, rest)), 4),
            "cells": [
                self._cell(figures, name) if figure(figures, name) != 0 and adds_up(name) else ""
                for name in self.columns()
            ],
        }

    def icicle(self, top: Row) -> list[dict[str, Any]]:
        """Bars under `top`, each as wide as its share of it. Slivers merge into one."""
        whole, bars = self.size(top), []
        pending = [(top, 0, 0.0)] if whole else []
        for row, level, left in pending:
            name, code = self.labels(row)
            is_unnamed = code and (row.site or not row.children)
            size = COLUMNS[self.measure].format(self.size(row))
            if self.measure == "added_bytes" and row is self.report.root:
                size = ""  # lines' peaks do not add up to the cell's
            bars.append(_bar(self.keys[row], code if is_unnamed else name, size, level, left))
            bars[-1]["width"] = round(self.size(row) / whole, 4)
            if level + 1 == _ICICLE_LEVELS:
                continue
            sizes = sorted(((self.size(c) / whole, c) for c in row.children), key=lambda p: -p[0])
            for share, child in (pair for pair in sizes if pair[0] >= _NARROWEST):
                pending.append((child, level + 1, left))
                left += share
            slivers = [share for share, _ in sizes if share < _NARROWEST]
            if sum(slivers) >= _NARROWEST / 3:
                bars.append(_bar(None, f"{len(slivers):,} more", "", level + 1, left))
                bars[-1]["width"] = round(sum(slivers), 4)
        return bars


def _bar(key: str | None, label: str, size: str, level: int, left: float) -> dict[str, Any]:
    return {"key": key, "label": label, "size": size, "level": level, "left": round(left, 4)}
