"""The text of the `%tfdbg` commands' results."""

from __future__ import annotations

import json
import math
import sys
import textwrap
from collections.abc import Sequence
from typing import Any

import numpy as np

from nbdebug.analysis.inspection.dumps import DumpRow
from nbdebug.analysis.inspection.nodes import Neighbour, NodeInfo, TreeRow
from nbdebug.analysis.inspection.overview import FilterRow, RunInfo
from nbdebug.analysis.inspection.slices import within
from nbdebug.analysis.inspection.sources import SourceLine, SourceRow, label_in
from nbdebug.analysis.inspection.tables import Table
from nbdebug.analysis.inspection.values import Choices, Printed
from nbdebug.analysis.networks import layer_of, phase_of
from nbdebug.display import formatting
from nbdebug.display.formatting import plural, text_table
from nbdebug.display.table_commands import label_lines, table_lines
from nbdebug.display.views.tasks import key_label, task_phrase, when
from nbdebug.profiler.workers import ANY_WORKER, nodes_in_workers
from nbdebug.run.health import check
from nbdebug.run.model import Array, Health, Layout, Node
from nbdebug.run.names import IDENTITY
from nbdebug.run.run import Run
from nbdebug.run.values import dtype_name
from nbdebug.run.workers import worker_label

MOST_ELEMENTS = 2_000
MOST_ROWS = 200
_MOST_CHOICES = 40
_WIDTH = 100


def dump_size(nbytes: int) -> str:
    """As tfdbg writes it: 196, 1.50k, 2.00M."""
    for power, unit in ((3, "G"), (2, "M"), (1, "k")):
        if nbytes >= 1024**power:
            return f"{nbytes / 1024**power:.2f}{unit}"
    return str(nbytes)


def dumps_text(rows: Table[DumpRow], filter_name: str | None, everything: bool) -> str:
    passing = f" passing {filter_name}" if filter_name else ""
    lines = [f"{plural(len(rows), 'dumped tensor')}{passing}"]
    if rows:
        lines += ["", *_dump_table(list(enumerate(rows)), None if everything else MOST_ROWS)]
    return "\n".join([*lines, *rows.notes])


def choices_text(choices: Choices, everything: bool) -> str:
    rows = list(choices.dumps.items())
    kept_in_tasks = [(number, row) for number, row in rows if row.task and row.kept]
    last, row = (kept_in_tasks or rows)[-1]
    return "\n".join(
        [
            f"{choices.name} has {plural(len(rows), 'dump')}",
            "",
            *_dump_table(rows, None if everything else _MOST_CHOICES, numbered=True),
            "",
            f"Print one with `pt {choices.name} -n {last}` or `pt {_dump_name(row, True)}`.",
        ]
    )


def _dump_name(row: DumpRow, indexed: bool) -> str:
    op = "" if row.debug_op == IDENTITY else f":{row.debug_op}"
    return f"{row.name}{op}" + (f"[{row.exec_index}]" if indexed else "")


def _kind(row: DumpRow) -> str:
    return formatting.kind(Layout(row.shape, row.dtype, row.size, container=row.container))


def _dump_table(
    rows: Sequence[tuple[int, DumpRow]], most: int | None, numbered: bool = False
) -> list[str]:
    hidden = 0 if most is None else max(len(rows) - most, 0)
    half = (len(rows) - hidden) // 2
    repeated = {row.name for _, row in rows if row.exec_index}
    cells = [
        [
            f"#{number}" if numbered else "",
            f"{row.millis:.3f}",
            dump_size(row.size),
            row.op_type,
            _dump_name(row, row.name in repeated),
            "" if row.step is None else str(row.step),
            key_label(row.task.key) if row.task else "",
            worker_label(row.task.device).removeprefix("worker ") if row.task else "",
            f"{_kind(row)} {formatting.shape(row.shape)}",
            (formatting.bad_counts if row.counted else formatting.bad_kinds)(
                Health(row.nan or 0, row.inf or 0)
            ),
            "" if row.kept else "not kept",
        ]
        for number, row in (*rows[:half], *rows[half + hidden :])
    ]
    heading = ["", "t (ms)", "Size (B)", "Op type", "Tensor name", "Step", "Task", "Worker"]
    lines = text_table([[*heading, "Type", "Health", ""], *cells], right=(1, 2, 5, 7))
    if hidden:
        lines.insert(half + 1, f"... {plural(hidden, 'more row')}; -a shows them all")
    return lines


def value_text(printed: Printed, *, everything: bool = False, summary: bool = False) -> str:
    value, tensor = printed.value, printed.tensor
    step = f" ({when(tensor)})" if tensor and tensor.step is not None else ""
    lines = [f"{printed.label}{step}"]
    if value is None and printed.table:
        return "\n".join([*lines, *table_lines(printed, everything, summary)])
    if value is None:
        assert tensor is not None
        return "\n".join([*lines, *_type_lines(tensor.dtype, tensor.shape), "", "Uninitialized"])
    is_text = tensor and tensor.dtype.startswith("string") and value.dtype.kind == "O"
    dtype = "string" if is_text else dtype_name(value.dtype)
    if tensor and (tensor.dtype, dtype) == ("bfloat16", "float32"):
        dtype = "bfloat16, kept as float32"
    lines += _type_lines(dtype, value.shape)
    lines += label_lines(printed.table) if printed.table else []
    lines += [f"  {line}" for line in (*_bad_lines(value), printed.note) if line]
    if (count := printed.highlighted) is not None:
        share = count / value.size if value.size else 0
        ranges = ", ".join(f"[{low:g}, {high:g}]" for low, high in printed.ranges)
        lines.append(f"  highlighted with * in {ranges}: {count} of {value.size} ({share:.2%})")
    if summary:
        lines += ["", *_summary_lines(printed)]
    return "\n".join([*lines, "", _array_text(value, printed, everything)])


def _type_lines(dtype: str, shape: tuple[int, ...]) -> list[str]:
    return [f"  dtype: {dtype}", f"  shape: {shape}"]


def _bad_lines(value: Array) -> list[str]:
    health = check(value)[0]
    found = (("NaN", health.nan, health.first_nan), ("inf", health.inf, health.first_inf))
    return [
        f"{name}: {count:,}, the first at {formatting.index(first)}"
        for name, count, first in found
        if first
    ]


def _summary_lines(printed: Printed) -> list[str]:
    if not (figures := printed.summary):
        return ["No numeric summary: the value is empty, or is not numbers."]
    texts = {key: f"{n}" if isinstance(n, int) else f"{n:.8g}" for key, n in figures.items()}
    cut = list(texts).index("total") + 1
    is_complex = printed.value is not None and printed.value.dtype.kind == "c"
    lines = ["Numeric summary" + (" of the magnitudes:" if is_complex else ":")]
    for keys in filter(None, (list(texts)[:cut], list(texts)[cut:])):
        table = text_table([keys, [texts[key] for key in keys]], right=range(len(keys)))
        lines += [f"  {line}" for line in table]
    return lines


def _array_text(value: Array, printed: Printed, everything: bool) -> str:
    def marked(element: Any) -> str:
        return f"*{element}*" if within(element, printed.ranges) else str(element)

    is_cut = value.size > MOST_ELEMENTS and not everything
    remark = "\n(Abbreviated; -a prints every element.)" if is_cut else ""
    # NumPy shortens only long axes, so many short ones would all be printed.
    if is_cut and math.prod(min(length, 6) for length in value.shape) > MOST_ELEMENTS:
        value, remark = value.reshape(-1), "\n(Flattened and abbreviated; -a prints it all.)"
    formatter: Any = {"all": marked} if printed.ranges else {}
    with np.errstate(all="ignore"):
        text = np.array2string(
            value,
            max_line_width=_WIDTH,
            precision=8,
            suppress_small=False,
            separator=", ",
            formatter=formatter,
            threshold=MOST_ELEMENTS if is_cut else sys.maxsize,
            edgeitems=3,
        )
    return (formatting.element(value[()]) if not value.ndim and not formatter else text) + remark


def run_info_text(info: RunInfo, run: Run) -> str:
    if not info.run_number:
        heading = "Nothing has run yet."
    elif info.loop:
        heading = f"Run #{info.run_number}: step {info.run_number - 1} of `{info.loop}`"
    else:
        heading = "Run #1"
    lines = [heading]
    if run.stop and run.stop.tensor:
        tensor = run.stop.tensor
        lines.append(f"Stopped: {tensor.name}[{tensor.index}] passed {run.stop.filter_name}.")
    if run.failure:
        lines.append(f"Failed: {run.failure.type_name}: {run.failure.message}")
    if info.global_step not in (None, -1):
        lines.append(f"Global step: {info.global_step}")
    for title, names in (
        ("Fetches", info.fetches),
        ("Feeds", info.feeds),
        ("Filters", info.filters),
    ):
        if names or title != "Fetches":
            listed = f"{title}: {', '.join(names) or 'none'}"
            lines += textwrap.wrap(
                listed,
                _WIDTH,
                subsequent_indent="  ",
                break_long_words=False,
                break_on_hyphens=False,
            )
    return "\n".join(lines)


def filters_text(rows: Table[FilterRow], statistics: Sequence[str]) -> str:
    return "\n".join(
        [
            *text_table([("Filter", "Tests"), *rows]),
            "",
            f"A condition such as max>1e3 is a filter too, on {', '.join(statistics)}.",
            "nbdebug.add_tensor_filter(name, fn) adds your own.",
        ]
    )


def node_text(info: NodeInfo, run: Run, *, attributes: bool, dumps: bool, traceback: bool) -> str:
    node = info.node
    device = ANY_WORKER if node in nodes_in_workers(run) else node.device
    lines = [f"Node {node.name}", f"  Op: {node.op_type}", f"  Device: {device}"]
    if bad_tasks := node.attributes.get("bad_tasks"):
        lines.append(f"  NaN or inf: in {plural(bad_tasks, 'task')}")
    if node.span:
        place = f"{label_in(run, node.span.file)}, line {node.span.line}"
        lines.append(f"  Source: {place}: {formatting.one_line(node.expression, 70)}".rstrip(": "))
    if layer := layer_of(node):
        inner = node.attributes.get("inner_expression", "")
        lines.append(f"  Layer: {layer}: {formatting.one_line(inner, 70)}".rstrip(": "))
    if phase_of(node) == "backward" and (forward := node.attributes.get("forward")):
        lines.append(f"  Gradient of: {forward}")
    lines += _neighbour_lines(info.inputs, info.control_inputs, "input")
    lines += _neighbour_lines(info.recipients, info.control_recipients, "recipient")
    if attributes:
        known = {**({"callee": node.callee} if node.callee else {}), **node.attributes}
        lines += ["", f"  {plural(len(known), 'attribute')}"]
        lines += [
            f"    {key}: {json.dumps(known[key], ensure_ascii=False)}" for key in sorted(known)
        ]
    if dumps:
        lines += ["", f"  {plural(len(info.dumps), 'dump')}"]
        lines += [
            f"    Slot {row.name.rpartition(':')[2]} @ {row.debug_op} @ {row.millis:.3f} ms"
            + (f", execution {row.exec_index}" if node.totals.count > 1 else "")
            + (f", {task_phrase(row.task, is_marked=False)}" if row.task else "")
            for row in info.dumps[:MOST_ROWS]
        ]
        if len(info.dumps) > MOST_ROWS:
            lines.append(f"    ... {len(info.dumps) - MOST_ROWS:,} more; `lt -a` lists them all")
    return "\n".join([*lines, *(_stack_lines(node, run) if traceback else ())])


def _neighbour_lines(data: list[Neighbour], control: list[Neighbour], noun: str) -> list[str]:
    lines = ["", f"  {plural(len(data), noun)}", *(f"    [{n.op_type}] {n.name}" for n in data)]
    if control:
        lines.append(f"  {plural(len(control), f'control {noun}')}")
        lines += [f"    [{other.op_type}] {other.name}" for other in control]
    return lines


def _stack_lines(node: Node, run: Run) -> list[str]:
    if not node.stack:
        return ["", "  No traceback: the node came from a file."]
    lines = ["", "  Traceback of its creation, innermost last"]
    for file, line, function in node.stack:
        lines.append(f"    {label_in(run, file)}, line {line}, in {function}")
        if file in run.sources:
            lines.append(f"      {run.sources[file].line(line).strip()}")
    return lines


def tree_text(title: str, rows: Table[TreeRow], op_types: bool) -> str:
    lines = [title if rows else f"{title}: none"]
    for row in rows:
        words = (
            f"{'|  ' * (row.depth - 1)}|- ({row.depth})",
            "(Ctrl)" if row.is_control else "",
            f"[{row.op_type}]" if op_types and row.op_type else "",
            row.name,
            "(cycle)" if row.is_cycle else "",
        )
        lines.append(" ".join(filter(None, words)))
    return "\n".join([*lines, *rows.notes])


def source_text(label: str, lines: Sequence[SourceLine], most: int) -> str:
    width = len(str(lines[-1].number)) if lines else 1
    text = [label]
    for line in lines:
        text.append(f"{line.number:>{width}}  {line.text.expandtabs(4)}".rstrip())
        more = len(line.names) - most
        names = [*line.names[:most], *([f"(and {more:,} more)"] if more > 0 else [])]
        text += [f"{' ' * width}    -> {name}" for name in names]
    return "\n".join(text)


def sources_text(rows: Table[SourceRow]) -> str:
    if not rows:
        return "No source file made any of these nodes."
    cells = [
        [
            row.label if row.label.startswith("Cell ") else row.path,
            *map(str, (row.nodes, row.tensors, row.dumps)),
            "library" if row.is_library else "",
        ]
        for row in rows
    ]
    return "\n".join(text_table([["Source", "Nodes", "Tensors", "Dumps", ""], *cells], (1, 2, 3)))
