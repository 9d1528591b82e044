"""The pane about one row of a profile, and the headline of a profiled run."""

from __future__ import annotations

from operator import attrgetter
from statistics import median
from typing import Any

from nbdebug.analysis.networks import code_of, layer_of
from nbdebug.analysis.speed.costs import Costs
from nbdebug.display import formatting
from nbdebug.display.views.cards import Card
from nbdebug.display.views.excerpt import Pointer, excerpts, place, whole_line
from nbdebug.display.views.profile import COLUMNS, ProfileTree, figure, node_of
from nbdebug.ops import is_captured, is_graph_node
from nbdebug.profiler.build import build_report
from nbdebug.profiler.lines import cell_nanos, is_in_thread, line_figure
from nbdebug.profiler.model import Row
from nbdebug.profiler.notes import process_lines
from nbdebug.profiler.options import PASSES, Options
from nbdebug.profiler.workers import WORKER, overlap_note, workers_of
from nbdebug.run.model import Layout, Node
from nbdebug.run.run import Run

_MOST_CALLS = 50
_MOST_OPERANDS = 5
_HEADLINE_OPS = 3


def row_detail(tree: ProfileTree, row: Row) -> dict[str, Any]:
    figures, node, run = tree.figures(row), node_of(row), tree.report.run
    name, code = tree.labels(row)
    if tree.view == "layer" and row in tree.parents:
        name, node = row.name, None
    if tree.view == "lines" and row.site:  # its costliest op speaks for it
        inner = max(row.children, key=lambda child: child.total.nanos, default=row)
        node = node_of(inner) if 2 * inner.total.nanos > figures.nanos else None
    calls = [e for e in run.executions if e.node is node] if run and node else []
    statistics = [("Total", COLUMNS["micros"].format(figure(figures, "micros")))]
    if row.children:
        own = "In Python" if tree.view == "lines" else "Own"
        statistics.append((own, COLUMNS["micros"].format(figure(row.self, "micros") or None)))
    elif len(calls) > 1:
        statistics.append(("Median", formatting.duration(median(e.nanos for e in calls))))
        statistics.append(("Slowest", formatting.duration(max(e.nanos for e in calls))))
    if figures.backward_micros:
        statistics += [(COLUMNS[n].heading, COLUMNS[n].format(figures[n] or None)) for n in PASSES]
    statistics += [
        ("Waiting", COLUMNS["micros"].format(line_figure(row, "waiting_micros") or None)),
        ("Runs", COLUMNS["hits"].format(row.self.hits)),
        ("Parameters", f"{figures.params:,}" if figures.params and tree.view == "layer" else ""),
        ("Ops run" if row.children else "Calls", COLUMNS["occurrence"].format(figures.runs)),
        ("Allocated", formatting.byte_size(figures.bytes or None)),
        ("FLOPs", formatting.large_count(figures.float_ops or None)),
        ("GFLOP/s", formatting.number(figures.gflops_per_second)),
    ]
    if tree.view == "worker":
        statistics = _worker_statistics(tree, row)
    sample = calls[:: -(-len(calls) // _MOST_CALLS)] if len(calls) > 1 else []
    slowest = max((call.nanos for call in sample), default=0) or 1
    op = row.nodes[0].op if len(row.nodes) == 1 and tree.view != "layer" else ""
    if tree.view == "lines" and row.site:
        op = f"mostly {node.op_type}" if node else ""
    is_sample = node is not None and len(calls) < node.totals.count
    return {
        "label": code or name,
        "op": op,
        "hasSource": bool(row.site and row.site.source) or bool(node and node.span),
        "statistics": [(label, text, "") for label, text in statistics if text],
        "calls": [
            (call.index, round(call.nanos / slowest, 3), formatting.duration(call.nanos))
            for call in sample
        ],
        "isOwn": bool(row.children) and tree.view != "lines",
        "slowest": formatting.duration(slowest),
        "sample": f"{len(calls):,} calls were kept" if is_sample else "",
        "operands": _operands(node) if node else [],
    }


def _worker_statistics(tree: ProfileTree, row: Row) -> list[tuple[str, str]]:
    statistics = list(zip(map(tree.heading, tree.columns()), tree.cells(row), strict=True))
    if tree.report.run and row.nodes and row.nodes[0].op == WORKER:
        workers = workers_of(tree.report.run)
        worker = next(each for each in workers if each.device.lower() == row.nodes[0].device)
        failed = COLUMNS["occurrence"].format(worker.failed)
        statistics += [("Raised", failed), ("Name or pid", formatting.one_line(worker.name, 30))]
    return statistics


def _operands(node: Node) -> list[tuple[str, str, str, bool]]:
    """Role, shape, dtype, and whether a float is converted, for the commonest signature."""
    signature = max(node.signatures, key=attrgetter("count"), default=None)
    if signature is None:
        return []
    result = signature.outputs[0].dtype if signature.outputs else ""
    texts = node.attributes.get("arguments", ()) if is_captured(node) else node.inputs
    arguments = zip(texts, signature.arguments, strict=False)
    named = [(text, argument) for text, argument in arguments if isinstance(argument, Layout)]
    if len(named) != len(signature.inputs):
        named = [("input", layout) for layout in signature.inputs]
    roles = [*named[:_MOST_OPERANDS], *(("→ result", layout) for layout in signature.outputs[:2])]
    return [
        (
            formatting.one_line(role, 40),
            formatting.shape(layout.shape),
            formatting.shorten(formatting.kind(layout), 20),
            layout.dtype != result and layout.dtype[:5] == result[:5] == "float",
        )
        for role, layout in roles
    ]


def headline(run: Run) -> Card | None:
    """Where most of the time went."""
    is_of_ops = any(layer_of(node) or is_graph_node(node) for node in run.nodes.values())
    return _slowest_op(run) if run.line_costs is None or is_of_ops else _slowest_line(run)


def _slowest_line(run: Run) -> Card | None:
    root = build_report(run, Options("lines", order_by="micros")).root
    rows = [(row, row.site) for row in root.children if row.site and not is_in_thread(row)]
    if not rows or not (whole := cell_nanos(root)):
        return None
    row, site = max(rows, key=lambda pair: pair[0].total.nanos)
    total = row.total
    runs = f", in {total.hits:,} runs" if total.hits > 1 else ""
    took = f"It takes {formatting.duration(total.nanos)} of {formatting.duration(whole)}{runs}"
    inner = max(row.children, key=lambda child: child.total.nanos, default=None)
    if 2 * total.waiting_micros > total.micros:
        took += ", and for most of that it is waiting"
    elif inner and 2 * inner.total.nanos > total.nanos:
        node = node_of(inner)
        what = code_of(node) if node else inner.nodes[0].op
        took += f". Most of that is in {formatting.code(formatting.one_line(what, 60))}"
    span = whole_line(run.sources[site.file], *site[:2]) if site.file in run.sources else None
    return Card(
        tone="info",
        title=f"{site.label}, line {site.line} is the slowest: "
        f"{formatting.percent(total.nanos / whole)} of the time",
        sentences=(f"{took}.", *process_lines(run), *filter(None, [overlap_note(run)])),
        excerpts=excerpts(run.sources, [Pointer(span, "info")]) if span else (),
    )


def _slowest_op(run: Run) -> Card | None:
    nodes = sorted(run.nodes.values(), key=lambda node: -node.totals.nanos)[:_HEADLINE_OPS]
    in_ops = sum(node.totals.nanos for node in run.nodes.values())
    if not in_ops:
        return None
    top, whole = nodes[0], max(Costs(run).whole, in_ops)
    label = formatting.one_line(code_of(top) if is_captured(top) else top.name, 40)
    layer = f" in `{layer_of(top)}`" if layer_of(top) else ""
    calls = formatting.plural(top.totals.count, "call")
    split = f"Array ops took {formatting.duration(in_ops)}"
    if whole > in_ops:
        split += f", and the code around them {formatting.duration(whole - in_ops)}"
    pointers = [
        Pointer(n.span, "info" if n is top else "plain", formatting.duration(n.totals.nanos))
        for n in nodes
        if n.span
    ]
    return Card(
        tone="info",
        title=f"`{label}`{layer} is the slowest op: {formatting.percent(top.totals.nanos / whole)} "
        "of the time",
        sentences=(
            f"It took {formatting.duration(top.totals.nanos)} in {calls}. {split}.",
            *filter(None, [overlap_note(run)]),
        ),
        where=place(run.sources, top.span.file, top.span.line) if top.span else "",
        excerpts=excerpts(run.sources, pointers) if top.span else (),
    )
