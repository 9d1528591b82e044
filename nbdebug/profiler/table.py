"""A view as tfprof's text table."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from operator import attrgetter
from typing import NamedTuple, TypeAlias

import numpy as np

from nbdebug.analysis.speed.units import (
    format_bytes,
    format_count,
    format_micros,
    spoken_bytes,
    spoken_count,
    spoken_micros,
)
from nbdebug.profiler.lines import cell_nanos, is_in_thread, line_figure, telling_columns
from nbdebug.profiler.model import ROOT, Figures, Row, Shape, add_up
from nbdebug.profiler.options import PASSES, SIZES, TIMES, Options
from nbdebug.profiler.views import GRAPH_ROOT_TYPE, GROUP_TYPE, View
from nbdebug.run.collector import collector_paused

Cell: TypeAlias = Callable[[Row], str | None]  # None leaves the cell out

RATE = "gflops_per_second"
_MOST_VALUES = 200


class Column(NamedTuple):
    heading: str
    meaning: str


COLUMN_INFO = {
    "params": Column("# parameters", "elements in variables"),
    "float_ops": Column("# float_ops", "arithmetic operations; a multiply-add counts as two"),
    "bytes": Column("requested bytes", "memory allocated, with nothing taken off for frees"),
    "peak_bytes": Column(
        "peak bytes", "the most each op held at once, summed; not a high-water mark"
    ),
    "residual_bytes": Column("residual bytes", "memory allocated and still held on return"),
    "output_bytes": Column("output bytes", "size of the outputs, views and in-place ones too"),
    "micros": Column("total execution time", "cpu time plus accelerator time"),
    "accelerator_micros": Column("accelerator execution time", "time in device kernels"),
    "cpu_micros": Column("cpu execution time", "time from start to end on the host"),
    "forward_micros": Column("forward time", "in ops outside backward passes and optimizers"),
    "backward_micros": Column("backward time", "in working out gradients"),
    "op_micros": Column("in array ops", "the part of a worker's time that recorded ops took"),
    "waiting_micros": Column("waiting", "time in which the thread was not running"),
    RATE: Column("GFLOP/s", "counted operations over time, in billions per second"),
    "device": Column("assigned devices", "where the node ran"),
    "op_types": Column("op types", "the labels that -account_type_regexes matches"),
    "occurrence": Column("op count (run|defined)", "executions, and nodes"),
    "input_shapes": Column("input shapes", "the shape of each input, by position"),
}
_WORKER_INFO = {
    "micros": Column("time in tasks", "from the start of each task to its end"),
    "op_micros": COLUMN_INFO["op_micros"],
    "occurrence": Column("tasks", "those that finished, and attempts that raised"),
    "peak_bytes": Column("peak bytes", "the most that a worker's recorded arrays held at once"),
}
_LINE_INFO = {
    "micros": Column("time", "by the clock, with the recorder's own cost left out"),
    "inclusive_micros": Column("with calls", "its time and that of your functions that it calls"),
    "hits": Column("runs", "how often it ran; for a loop, its passes"),
    "waiting_micros": COLUMN_INFO["waiting_micros"],
    "added_bytes": Column("memory", "the most that it added to the process, or its largest array"),
    "float_ops": Column("flops", COLUMN_INFO["float_ops"].meaning),
}
_OWN_INFO = {"worker": _WORKER_INFO, "lines": _LINE_INFO}
_WIDEST_CODE = 64
_STATIC = ("params", "float_ops")
_LABELS = (RATE, "device", "op_types", "occurrence", "input_shapes")
_TIMED = (*TIMES, *PASSES, "waiting_micros")
_FORMATS: dict[str, Callable[[int], str]] = {
    **dict.fromkeys(_TIMED, format_micros),
    **dict.fromkeys(SIZES, format_bytes),
    **dict.fromkeys(_STATIC, format_count),
}
# For the views that are not tfprof's, whose text no program reads.
_SPOKEN: dict[str, Callable[[int], str]] = {
    **dict.fromkeys((*_TIMED, "op_micros", "inclusive_micros"), spoken_micros),
    **dict.fromkeys((*SIZES, "added_bytes"), spoken_bytes),
    **dict.fromkeys(_STATIC, spoken_count),
    "hits": "{:,}".format,
}


def selected_columns(options: Options, with_rate: bool) -> list[str]:
    """The columns in their fixed order. `micros` brings the other two times with it."""
    if options.command in _OWN_INFO:
        return list(options.columns)
    chosen = set(options.columns)
    if "micros" in chosen and options.command != "layer":
        chosen.update(TIMES)
    if with_rate and "float_ops" in chosen and not chosen.isdisjoint(TIMES):
        chosen.add(RATE)
    if options.command in ("op", "code"):
        order = (*SIZES, *_TIMED, *_STATIC, *_LABELS)
    else:
        order = (*_STATIC, *SIZES, *_TIMED, *_LABELS)
    return [column for column in order if column in chosen]


def meaning_of(column: str, view: str) -> str:
    return _OWN_INFO.get(view, COLUMN_INFO)[column].meaning


def heading_of(column: str, view: str) -> str:
    if view in _OWN_INFO:
        return _OWN_INFO[view][column].heading
    if column == "occurrence" and view in ("op", "code"):
        return "op occurrence (run|defined)"
    return COLUMN_INFO[column].heading


@collector_paused()
def format_table(view: View, options: Options, with_rate: bool) -> str:
    columns = selected_columns(options, with_rate)
    heading = "node name | " + " | ".join(heading_of(name, options.command) for name in columns)
    if options.command == "op":
        lines = _op_lines(view, columns)
    elif options.command == "layer":
        return "\n".join([*_layer_lines(view.root, columns), ""])
    elif options.command == "worker":
        return "\n".join([*_worker_lines(view.root, columns), ""])
    else:
        lines = _tree_lines(view.root, columns, options.command)
    return "\n".join([heading, *lines, ""])


def format_lines(root: Row, leading: int) -> str:
    """The rows that matter, with the columns that have something to say of them."""
    rows, rest = root.children[:leading], root.children[leading:]
    time, *columns = telling_columns(root, rows)
    whole = cell_nanos(root) or 1
    lines = [["line", "time", "share", *(heading_of(column, "lines") for column in columns)]]
    for row in rows:
        figures = ((column, line_figure(row, column)) for column in columns)
        cells = [_SPOKEN[column](amount) if amount else "" for column, amount in figures]
        name = row.name + " (thread)" * is_in_thread(row)
        lines.append([name, spoken_micros(row.total[time]), _share(row.total.nanos, whole), *cells])
    if rest:
        total = add_up([row.total for row in rest])
        shown = [f"{len(rest):,} more", spoken_micros(total.micros), _share(total.nanos, whole)]
        lines.append(shown + [""] * len(columns))
    aligned = list(_aligned(lines))
    width = max(map(len, aligned))
    codes = ["code", *(_clipped(row.site.source) if row.site else "" for row in rows), ""]
    return "".join(
        f"{a:<{width}}  {b}".rstrip() + "\n" for a, b in zip(aligned, codes, strict=False)
    )


def _share(nanos: int, whole: int) -> str:
    return "<1%" if nanos < whole / 200 else f"{nanos / whole:.0%}"


def _clipped(code: str) -> str:
    return code if len(code) <= _WIDEST_CODE else code[: _WIDEST_CODE - 3] + "..."


def format_shape(shape: Shape) -> str:
    return "unknown" if shape is None else "x".join(map(str, shape)) or "1"


def format_shapes(shapes: Iterable[Shape], separator: str = "|") -> str:
    return separator.join(f"{at}:{format_shape(shape)}" for at, shape in enumerate(shapes))


def _tree_lines(root: Row, columns: list[str], view: str) -> Iterator[str]:
    placed = list(root.walk())
    rows = [row for row, _ in placed]
    # Column by column, which is several times faster than cell by cell.
    cells = [_tree_cells(rows, column, view) for column in columns]
    for (row, level), *texts in zip(placed, *cells, strict=True):
        indent = "  " * level
        inside = ", ".join([text for text in texts if text is not None])
        source = f"  {row.site.source}" if row.site and row.site.source else ""
        yield f"{indent}{row.name} ({inside}){source}"
        if view != "code" and row.nodes and row.nodes[0].kept_tensors:
            yield from (f"{indent}  {line}" for line in _value_lines(row))


def _layer_lines(root: Row, columns: list[str]) -> Iterator[str]:
    columns = [column for column in columns if column != "input_shapes"]
    lines = [["layer", *(heading_of(column, "layer") for column in columns)]]
    for row, level in root.walk():
        name = "  " * level + row.name if level else "all"
        lines.append([name, *(_layer_cell(row, column) for column in columns)])
    return _aligned(lines)


def _worker_lines(root: Row, columns: list[str]) -> Iterator[str]:
    lines = [["worker or task", *(heading_of(column, "worker") for column in columns)]]
    for row, level in root.walk():
        name = row.name.partition("/")[2] if level > 1 else row.name if level else "all"
        cells = (_worker_cell(row.total, column) for column in columns)
        lines.append(["  " * level + name, *cells])
    return _aligned(lines)


def _worker_cell(total: Figures, column: str) -> str:
    if column == "occurrence":
        return f"{total.runs:,}"
    return _SPOKEN[column](total[column]) if total[column] else ""


def _aligned(lines: list[list[str]]) -> Iterator[str]:
    first, *widths = (max(map(len, cells)) for cells in zip(*lines, strict=True))
    for name, *cells in lines:
        yield "  ".join([name.ljust(first), *map(str.rjust, cells, widths)]).rstrip()


def _layer_cell(row: Row, column: str) -> str:
    total = row.total
    if column in ("device", "op_types"):
        return _devices(row) if column == "device" else _types(row)
    if column == "occurrence":
        return f"{total.runs}|{total.defined}"
    if column == RATE:
        return _rate_text(total).removesuffix(" GFLOP/s")
    if column == "float_ops" and total.uncounted:
        return f">{spoken_count(total.float_ops)}" if total.float_ops else "unknown"
    return _SPOKEN[column](total[column]) if total[column] or total.runs else "--"


def _tree_cells(rows: list[Row], column: str, view: str) -> Sequence[str | None]:
    if column in (*_TIMED, *SIZES):
        return _pairs(rows, column)
    if column == "params":
        shapes = ("" if view == "code" else _shape_cell(row) for row in rows)
        return [f"{a}{b} params" for a, b in zip(shapes, _pairs(rows, column), strict=True)]
    if column == "op_types":
        return [_tree_types(view, row) for row in rows]
    if view == "code" and column in ("occurrence", "input_shapes"):
        return [f"{column} N/A in code view"] * len(rows)
    cell = _member_devices if (view, column) == ("code", "device") else _CELLS[column]
    return list(map(cell, rows))


def _pairs(rows: list[Row], figure: str) -> list[str]:
    owns = list(map(attrgetter(f"self.{figure}"), rows))
    totals = list(map(attrgetter(f"total.{figure}"), rows))
    format_figure = _FORMATS[figure]
    texts = {value: format_figure(value) for value in {*owns, *totals}}
    return [
        f"{texts[own] if row.accounted else '--'}/{texts[total]}"
        for row, own, total in zip(rows, owns, totals, strict=True)
    ]


def _shape_cell(row: Row) -> str:
    shape = row.nodes[0].param_shape if row.nodes else None
    return "" if shape is None else f"{format_shape(shape)}, "


def _flops_text(figures: Figures) -> str:
    return "unknown" if figures.known_float_ops is None else format_count(figures.float_ops)


def _flops(row: Row) -> str:
    return f"{_flops_text(row.self) if row.accounted else '--'}/{_flops_text(row.total)} flops"


def _rate_text(figures: Figures) -> str:
    rate = figures.gflops_per_second
    if rate is None:
        return "-- GFLOP/s"
    return f"{rate:.2f} GFLOP/s" if rate >= 0.1 else f"{rate:.2g} GFLOP/s"


def _total_rate(row: Row) -> str:
    return _rate_text(row.total)


def _devices(row: Row) -> str:
    return "|".join(sorted({node.device for node in row.nodes if node.device}))


def _node_device(row: Row) -> str | None:
    return _devices(row) or None


def _member_devices(row: Row) -> str | None:
    return _devices(row) if row.nodes else None


def _types(row: Row) -> str:
    return "|".join(sorted({name for node in row.nodes for name in node.types}))


def _tree_types(view: str, row: Row) -> str:
    if row.nodes or view == "code":
        return _types(row)
    return GRAPH_ROOT_TYPE if (view, row.name) == ("graph", ROOT) else GROUP_TYPE


def _occurrence(row: Row) -> str:
    runs, defined = (row.self.runs, row.self.defined) if row.accounted else ("--", "--")
    return f"{runs}/{row.total.runs}|{defined}/{row.total.defined}"


def _input_shapes(row: Row) -> str:
    uses = row.nodes[0].shape_uses if row.nodes else ()
    if not uses:
        return ""
    return format_shapes(uses[0].shapes) + (" and others" if len(uses) > 1 else "")


def _value_lines(row: Row) -> Iterator[str]:
    for tensor in row.nodes[0].kept_tensors:
        label = f"{tensor.name}[{tensor.index}] = "
        values = np.array2string(np.asarray(tensor.value), threshold=_MOST_VALUES, prefix=label)
        yield from filter(None, (label + values).splitlines())


_CELLS: dict[str, Cell] = {
    "float_ops": _flops,
    RATE: _total_rate,
    "device": _node_device,
    "occurrence": _occurrence,
    "input_shapes": _input_shapes,
}


def _op_lines(view: View, columns: list[str]) -> Iterator[str]:
    whole = view.root.total
    for row in view.root.children:
        cells = [_op_cell(row, column, whole) for column in columns if column != "input_shapes"]
        # A long name must not run into its first cell.
        yield f"{row.name + ' ':<25}{', '.join(cells)}"
        if "input_shapes" in columns:
            yield from ("", *_signature_lines(row), "")
    if view.too_deep:
        plural = "s" if view.too_deep > 1 else ""
        yield f"... and {view.too_deep:,} more op type{plural}; raise -max_depth to see more"


def _op_cell(row: Row, column: str, whole: Figures) -> str:
    if column == "device":
        return _devices(row)
    if column == "op_types":
        return _types(row)
    if column == "occurrence":
        return f"{row.self.runs}|{row.self.defined}".rjust(10)
    if column == RATE:
        return _rate_text(row.self).rjust(16)
    if column == "float_ops" and row.self.known_float_ops is None:
        return "unknown float_ops".rjust(30)
    own, running, everything = row.self[column], row.total[column], whole[column] or 1
    unit = f" {column}" if column in _STATIC else ""
    shares = f"({100 * running / everything:.2f}%, {100 * own / everything:.2f}%)"
    return f"{_FORMATS[column](own)}{unit} {shares}".rjust(30)


def _signature_lines(row: Row) -> Iterator[str]:
    runs, nodes, micros = Counter[str](), Counter[str](), Counter[str]()
    for node in row.nodes:
        for use in node.shape_uses:
            text = format_shapes(use.shapes, ",\t")
            runs[text] += use.runs
            nodes[text] += 1
            micros[text] += use.micros
    for text in sorted(sorted(nodes), key=runs.__getitem__, reverse=True):
        counts = f"(run*{runs[text]}|defined*{nodes[text]})"
        yield f"input_type: {text}\t{counts}\texec_time: {format_micros(micros[text])}"
