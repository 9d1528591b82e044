"""A tensor as a row of a table, and the choice of rows for a display that cannot scroll."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from nbdebug.analysis.networks import code_of, has_counts, parameter_of, phase_of
from nbdebug.display import formatting
from nbdebug.display.views.catalog import Catalog, full_name, is_unnamed
from nbdebug.display.views.glance import glance_at, is_estimate
from nbdebug.display.views.subjects import PLAIN_ARRAY
from nbdebug.display.views.tables.blame import UNJUDGED, Blame
from nbdebug.display.views.tasks import key_label
from nbdebug.ops import is_captured
from nbdebug.run.lookup import why_missing
from nbdebug.run.model import Health, Node, Tensor
from nbdebug.run.summary import Summary
from nbdebug.run.workers import worker_label

_SPARK_BINS = 12
_NEIGHBOURS = 100
_MOST_OPERANDS = 4


@dataclass(frozen=True, slots=True)
class Row:
    name: str
    label: str
    op: str
    expression: str
    is_assigned: bool  # the label is the variable that the expression's value was given to
    step: int | None
    shape: str
    dtype: str
    min: str
    max: str
    bars: tuple[int, ...]  # a coarse histogram
    negative_bars: int  # how many of them lie below zero
    parts: tuple[int, ...]  # counts of negative, zero, positive, inf, NaN, other and missing values
    is_estimate: bool  # the bars and the first three parts come from a sample
    bad: str  # "2 NaN"
    tone: str
    missing: str  # why it has no statistics
    container: str = ""
    finding: str = ""  # one that no count of bad values shows: "+7 rows"
    task: str = ""  # in place of a step
    worker: str = ""

    @property
    def health(self) -> str:
        return ", ".join(filter(None, [self.finding, self.bad]))


def tone_of(tensor: Tensor) -> str:
    """The colour of a tensor's health: "nan", "inf", or none."""
    if tensor.health is None or not tensor.health.bad:
        return ""
    return "nan" if tensor.health.nan else "inf"


def short_name(tensor: Tensor, scope: str = "") -> str:
    name = tensor.name if tensor.slot else tensor.node.name
    return name.removeprefix(f"{scope}/") if scope else name


def formula(node: Node) -> str:
    """What the node computes: the user's expression, or a graph's op applied to its inputs."""
    if is_captured(node):
        return code_of(node)
    inputs = (name.removesuffix(":0").rpartition("/")[2] for name in node.inputs)
    return f"{node.op_type}({', '.join(inputs)})" if node.inputs else ""


def row_of(
    tensor: Tensor,
    scope: str = "",
    glance: Callable[[Tensor], Summary | None] = glance_at,
    blame: Blame = UNJUDGED,
) -> Row:
    """Pass a catalog's `glance` where the same rows are drawn again and again."""
    summary, node, task = glance(tensor), tensor.node, tensor.task
    is_store = is_captured(node) and node.op_type.startswith(("Assign", "SetItem"))
    is_write = is_store or parameter_of(node)
    bars = coarse(summary.histogram) if summary else ()
    health, nan = tensor.health or Health(), blame.faulty_nan(tensor)
    return Row(
        name=full_name(tensor),
        label=formatting.one_line(short_name(tensor, scope), 80),
        op="" if tensor.op_type == PLAIN_ARRAY else tensor.op_type,
        expression=formatting.one_line(formula(node), 60),
        is_assigned=bool(formula(node)) and not (is_unnamed(node) or is_write),
        step=None if task else tensor.step,
        shape=formatting.shape(tensor.shape),
        dtype=formatting.shorten(formatting.kind(tensor.layout), 24),
        min=formatting.number(summary.min) if summary else "",
        max=formatting.number(summary.max) if summary else "",
        bars=bars,
        negative_bars=negative_bars(summary, len(bars)) if summary else 0,
        parts=_table_parts(tensor, summary, nan) or (parts_of(summary) if summary else ()),
        is_estimate=summary is not None and is_estimate(summary),
        bad=formatting.gap_counts(nan, health.inf, health.nan - nan)
        if has_counts(tensor)
        else formatting.bad_kinds(health),
        tone=blame.tone(tensor),
        missing=why_missing(tensor)
        if summary is None and tensor.value is None and not tensor.table
        else "",
        container=tensor.layout.container,
        finding=blame.mark(tensor).badge,
        task=key_label(task.key) if task else "",
        worker=worker_label(task.device) if task else "",
    )


def parts_of(summary: Summary) -> tuple[int, ...]:
    inf = summary.neg_inf + summary.pos_inf
    return summary.negative, summary.zero, summary.positive, inf, summary.nan


def _table_parts(tensor: Tensor, summary: Summary | None, nan: int) -> tuple[int, ...]:
    table, health = tensor.table, tensor.health
    if table is None or health is None:
        return ()
    signs = parts_of(summary)[:3] if summary else (0, 0, 0)
    others = (table.stored if table.is_sparse else tensor.size) - health.bad
    return *signs, health.inf, nan, 0 if summary else others, health.nan - nan


def coarse(histogram: tuple[int, ...]) -> tuple[int, ...]:
    width = max(len(histogram) // _SPARK_BINS, 1)
    return tuple(sum(histogram[at : at + width]) for at in range(0, len(histogram), width))


def negative_bars(summary: Summary, count: int) -> int:
    if summary.min is None or summary.max is None or summary.min >= 0:
        return 0
    if summary.max <= 0:
        return count
    return min(max(round(count / (1 - summary.max / summary.min)), 1), count - 1)


def opening_step(catalog: Catalog, focus: Tensor | None) -> tuple[int, int | None]:
    """The loop and the step that a display opens on."""
    if focus and (loop_id := catalog.loop_id(focus.loop)) in catalog.recorded_steps:
        return loop_id, catalog.nearest_step(loop_id, focus.step or 0)
    loop_id = catalog.main_loop_id()
    return loop_id, catalog.last_step(loop_id) if catalog.recorded_steps else None


def top_tensors(catalog: Catalog, focus: Tensor | None, most: int) -> list[Tensor]:
    """The few that tell most, in execution order: near the focus, bad or named by the user."""
    loop_id, step = opening_step(catalog, focus)
    positions = catalog.around_step(loop_id, step)
    if focus and (focus.task or (catalog.run.stop and focus.passes)):
        positions = positions[catalog.loop_ids[positions] == loop_id]
    centre = own = catalog.position(focus)
    if centre is None:
        centre = len(catalog.tensors)
        if len(catalog.phases) > 1:  # a step ends with its gradients and updates, which say least
            is_forward = np.array([phase_of(node) == "forward" for node in catalog.nodes])
            chosen_rows = is_forward[catalog.node_ids[positions]] | catalog.bad[positions]
            positions = positions[chosen_rows] if chosen_rows.any() else positions
    execution = catalog.run.execution(focus.execution_id) if focus else None
    operands = list(execution.inputs if execution else ())[:_MOST_OPERANDS]
    # An operand may come from the step before.
    places = [at for at in map(catalog.position, operands) if at is not None]
    nearest = positions[np.argsort(np.abs(positions - centre), kind="stable")[:_NEIGHBOURS]]

    def is_minor(position: int) -> bool:
        node = catalog.nodes[catalog.node_ids[position]]  # a Tensor is made only for a chosen row
        is_dull = is_unnamed(node) or node.kind == "constant"
        if len(catalog.phases) > 1:  # a layer's ops are unnamed, and its parameters are many
            is_dull = bool(parameter_of(node)) or phase_of(node) != "forward"
        return is_dull and not catalog.bad[position] and position != own

    chosen = list(dict.fromkeys([*places, *sorted(nearest.tolist(), key=is_minor)]))[:most]
    return [catalog.tensors[position] for position in sorted(chosen)]
