"""The tensor table: which rows, in what order, under which headings; and a page of them."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace
from typing import Any

import numpy as np

from nbdebug.display import formatting
from nbdebug.display.views.catalog import OUTSIDE, TONES, Catalog, Positions, scope_of
from nbdebug.display.views.rows import row_of
from nbdebug.display.views.statistics import column
from nbdebug.display.views.tasks import task_label
from nbdebug.run.model import Array, Tensor
from nbdebug.run.workers import worker_label

PAGE = 28
SORT_KEYS = ("order", "name", "op", "shape", "dtype", "mean", "min", "max", "health")
_MOST_TICKS = 50
_NO_RECORDS = "Step {:,} has no records. The arrow keys go to the nearest steps that have."
_STATISTIC_FOR = {"shape": "size", "health": "bad"}


def ordered(catalog: Catalog, positions: Positions, sort_by: str, reverse: bool) -> Positions:
    """A stable sort. Tensors without the figure come last, either way."""
    keys = _sort_keys(catalog, positions, sort_by)
    return positions[np.argsort(-keys if reverse else keys, kind="stable")]


def _sort_keys(catalog: Catalog, positions: Positions, sort_by: str) -> Array:
    if sort_by == "order":
        return positions
    if sort_by == "dtype":
        layouts, layout_ids = catalog.layouts
        return _ranks([formatting.kind(layout) for layout in layouts])[layout_ids[positions]]
    if sort_by in ("name", "op"):
        words = [node.name if sort_by == "name" else node.op_type for node in catalog.nodes]
        return _ranks(words)[catalog.node_ids[positions]]
    return column(catalog, _STATISTIC_FOR.get(sort_by, sort_by), positions)


def _ranks(words: list[str]) -> Array:
    ranks = {word: rank for rank, word in enumerate(sorted(set(words), key=str.casefold))}
    return np.array([ranks[word] for word in words], np.intp)


class Listing:
    """The lines of the table. In execution order, a heading starts each stretch of one scope."""

    def __init__(
        self, catalog: Catalog, positions: Positions, grouped: bool, folded: Collection[str]
    ) -> None:
        self.catalog = catalog
        self.count = len(positions)
        self.folded = folded
        self.positions = positions
        self.is_heading = np.zeros(len(positions), np.bool_)
        self._scopes: list[str] = []
        self._scope_ids = np.zeros(0, np.intp)
        if grouped and len(positions):
            self._add_headings()

    def _add_headings(self) -> None:
        catalog, positions = self.catalog, self.positions
        scopes, scope_ids = self._scopes_of_rows()
        changes = (
            np.diff(key) != 0 for key in (catalog.loop_ids[positions], catalog.steps[positions])
        )
        starts = np.flatnonzero(np.r_[True, np.any([np.diff(scope_ids) != 0, *changes], axis=0)])
        if len(starts) == 1 and not scopes[scope_ids[0]]:
            return
        self._scopes = scopes
        is_heading = np.insert(self.is_heading, starts, True)
        scope_ids = np.insert(scope_ids, starts, scope_ids[starts])
        shown = is_heading | np.array([scope not in self.folded for scope in scopes])[scope_ids]
        self.positions = np.insert(positions, starts, positions[starts])[shown]
        self.is_heading, self._scope_ids = is_heading[shown], scope_ids[shown]

    def _scopes_of_rows(self) -> tuple[list[str], Positions]:
        """A feed has no scope of its own, so it goes with the op that it was read for."""
        ids: dict[str, int] = {}
        run, nodes = self.catalog.run, self.catalog.nodes
        of_nodes = [ids.setdefault(scope_of(run, node), len(ids)) for node in nodes]
        node_ids = self.catalog.node_ids[self.positions]
        is_feed = np.array([node.kind == "feed" and "/" not in node.name for node in nodes])
        owners = np.where(is_feed[node_ids], len(node_ids) - 1, np.arange(len(node_ids)))
        if self.count == 1 or self.positions[0] < self.positions[-1]:
            owners = np.minimum.accumulate(owners[::-1])[::-1]
        else:
            owners = np.arange(len(node_ids))
        return list(ids), np.array(of_nodes, np.intp)[node_ids[owners]]

    def line_of(self, position: int | None) -> int | None:
        found = np.flatnonzero((self.positions == position) & ~self.is_heading)
        return int(found[0]) if found.size else None

    def neighbour(self, position: int | None, distance: int) -> Tensor | None:
        """The tensor so many rows away from this one, stopping at the ends."""
        rows = self.positions[~self.is_heading]
        if not rows.size:
            return None
        found = np.flatnonzero(rows == position)
        at = int(found[0]) + distance if found.size else 0
        return self.catalog.tensors[int(rows[min(max(at, 0), len(rows) - 1)])]

    def page(self, start: int) -> list[Any]:
        return [self._line(at) for at in range(start, min(start + PAGE, len(self.positions)))]

    def _line(self, at: int) -> dict[str, Any]:
        position = int(self.positions[at])
        tensor = self.catalog.tensors[position]
        scope = self._scopes[self._scope_ids[at]] if self._scopes else ""
        if not self.is_heading[at]:
            row = row_of(tensor, scope, self.catalog.glance, self.catalog.blame)
            if self._scopes and (variable := self.catalog.variables.get(tensor.name)):
                row = replace(row, label=variable, is_assigned=True)
            return {"order": position, "row": row}
        when = "outside loops" if self.catalog.recorded_steps else ""
        when = "in the kernel" if when and self.catalog.run.workers else when
        if tensor.task:
            when = task_label(tensor.task)
        elif tensor.loop:
            when = f"{formatting.one_line(tensor.loop.header, 40)} · step {tensor.step}"
        return {"scope": scope, "when": when, "folded": scope in self.folded}


def steps_view(catalog: Catalog, loop_id: int, step: int | None) -> dict[str, Any]:
    """The strip for scrubbing: a tick for each recorded step, or an even sample of them."""
    if loop_id == OUTSIDE:
        return {"ticks": []}
    steps = catalog.recorded_steps[loop_id]
    badness = np.where(catalog.loop_ids == loop_id, catalog.badness, 0)
    bad, with_nan = (np.unique(catalog.steps[badness >= level]) for level in (1, 2))
    sample = steps[np.linspace(0, len(steps) - 1, min(len(steps), _MOST_TICKS)).astype(int)]
    shown = np.unique([*sample, *bad[:1], *with_nan[:1], *([] if step is None else [step])])
    levels = np.isin(shown, bad).astype(int) + np.isin(shown, with_nan)
    loops = catalog.run.loops
    return {
        "ticks": [(at, TONES[level]) for at, level in zip(shown.tolist(), levels, strict=True)],
        "passes": loops[loop_id].passes,
        "recorded": len(steps),
        "remark": "" if step is None or step in steps else _NO_RECORDS.format(step),
        "loop": loop_id,
        "tasks": [
            (at, task_label(task) + f" · {'NaN' if level > 1 else 'inf'}" * bool(level))
            for at, level in zip(shown.tolist(), levels, strict=True)
            if (task := loops[loop_id].tasks.get(at))
        ],
        "loops": [(at, _loop_label(catalog, at)) for at in list(catalog.recorded_steps)[:50]],
    }


def worker_choices(catalog: Catalog) -> list[str]:
    """The numbers of the workers that sent records."""
    devices = {task.device for loop in catalog.run.loops for task in loop.tasks.values()}
    labels = (worker_label(w.device) for w in catalog.run.workers if w.device in devices)
    return [label.removeprefix("worker ") for label in labels][:_MOST_TICKS]


def _loop_label(catalog: Catalog, loop_id: int) -> str:
    loop = catalog.run.loops[loop_id]
    header = formatting.one_line(loop.header, 28)
    return f"{loop.span.line}: {header}" if loop.span else header
