"""The pane about the selected tensor: what it is, its statistics and its neighbours."""

from __future__ import annotations

import sys
from typing import Any

import numpy as np

from nbdebug.analysis.networks import has_counts, layer_of
from nbdebug.display import formatting
from nbdebug.display.views.catalog import Catalog, full_name, scope_of
from nbdebug.display.views.earlier import cell_label, earlier_inputs, is_earlier
from nbdebug.display.views.elements import Elements, elements_of
from nbdebug.display.views.excerpt import place
from nbdebug.display.views.rows import short_name, tone_of
from nbdebug.display.views.slicing import parse_slicing
from nbdebug.display.views.statistics import statistic_of
from nbdebug.display.views.subjects import PLAIN_ARRAY
from nbdebug.display.views.tables.blame import UNJUDGED, Blame
from nbdebug.display.views.tables.facts import shape_text, table_figures
from nbdebug.display.views.tables.grid import text_of
from nbdebug.display.views.tables.sheet import has_sheet
from nbdebug.display.views.tasks import when
from nbdebug.ops import is_captured
from nbdebug.run.active import last_run
from nbdebug.run.errors import InputError
from nbdebug.run.lookup import why_missing
from nbdebug.run.model import Execution, Tensor
from nbdebug.run.run import Run
from nbdebug.run.summary import Summary
from nbdebug.run.tables import WITH_COLUMNS

_MOST_INPUTS = 6


def detail_of(catalog: Catalog, tensor: Tensor) -> dict[str, Any]:
    run, span, blame = catalog.run, tensor.node.span, catalog.blame
    execution = run.execution(tensor.execution_id)
    op_type = "" if tensor.op_type == PLAIN_ARRAY else tensor.op_type
    where = [op_type, place(run.sources, span.file, span.line) if span else "", when(tensor)]
    if layer := layer_of(tensor.node):
        where.append(f"in {layer}")
    if is_earlier(tensor.node) and not where[1].startswith(f"{cell_label(tensor.name)},"):
        where.append(f"ran in {cell_label(tensor.name)}")
    inherited = [
        (full_name(source), formatting.one_line(source.node.expression, 28), blame.alarm(source))
        for source in earlier_inputs(run, tensor.node)[:_MOST_INPUTS]
    ]
    kind = formatting.shorten(formatting.kind(tensor.layout), 40)
    label = short_name(tensor, scope_of(run, tensor.node))
    return {
        "name": full_name(tensor),
        "label": catalog.variables.get(tensor.name, label),
        "layout": f"{kind} · {shape_text(tensor)}",
        "where": " · ".join(filter(None, where)),
        "statistics": _figures(tensor, execution, blame),
        "inputs": inherited or (_inputs(catalog, execution) if execution else []),
        "hasCode": bool(run.executions) and _has_own_value(run, tensor),
    }


def _has_own_value(run: Run, tensor: Tensor) -> bool:
    return full_name(tensor) in run if is_earlier(tensor.node) else tensor.has_value


def _figures(
    tensor: Tensor, execution: Execution | None, blame: Blame
) -> list[tuple[str, str, str]]:
    if tensor.size == 1 and tensor.value is not None and not has_sheet(tensor):
        return [("Value", formatting.element(tensor.value.flat[0]), blame.tone(tensor))]
    # The histogram's axis has the extremes.
    figures = statistics_of(tensor, execution, blame)
    return [item for item in figures if item[0] not in ("Min", "Max")]


def _inputs(catalog: Catalog, execution: Execution) -> list[tuple[str, str, str]]:
    """Name, label and tone. The label is the argument as the user wrote it, where that is known."""
    texts = execution.node.attributes.get("arguments", ()) if is_captured(execution.node) else ()
    written = {
        argument: text
        for argument, text in zip(execution.arguments, texts, strict=False)
        if isinstance(argument, Tensor)
    }
    return [
        (
            full_name(source),
            formatting.one_line(
                written.get(source) or short_name(source, scope_of(catalog.run, source.node)), 28
            ),
            catalog.blame.alarm(source),
        )
        for source in list(dict.fromkeys(execution.inputs))[:_MOST_INPUTS]
    ]


def statistics_of(
    tensor: Tensor, execution: Execution | None = None, blame: Blame = UNJUDGED
) -> list[tuple[str, str, str]]:
    """Label, figure and tone."""
    health = tensor.health
    if tensor.layout.container:
        figures = table_figures(tensor, execution, blame)
        is_one_column = tensor.layout.container not in WITH_COLUMNS
        return figures + _spread(tensor.summary if is_one_column else None)
    summary = tensor.summary
    counts = [("NaN", health.nan), ("inf", health.inf)] if health else []
    figures = [(name, f"{n:,} of {tensor.size:,}", name.lower()) for name, n in counts if n]
    if not has_counts(tensor):
        figures = [(name, "some", name.lower()) for name, n in counts if n]
    if summary is None:
        norm = formatting.number(statistic_of(tensor, "norm"))
        return [*figures, ("Size", f"{tensor.size:,}", ""), *([("Norm", norm, "")] if norm else [])]
    return figures + _spread(summary)


def _spread(summary: Summary | None) -> list[tuple[str, str, str]]:
    if summary is None or summary.min is None:
        return []
    named = {"Min": summary.min, "Max": summary.max, "Mean": summary.mean, "Std": summary.std}
    figures = [(name, formatting.number(value), "") for name, value in named.items()]
    return [("Zero", f"{summary.zero:,}", ""), *figures]


def code_for(run: Run, tensor: Tensor) -> str:
    """Code that gives the value now, through the user's own name for the Run if it has one."""
    variables = dict(vars(sys.modules["__main__"]))
    names = [name for name, value in variables.items() if value is run and not name.startswith("_")]
    if not names and run is not last_run():
        raise InputError(
            "No code reaches this run: it is not the last, and no variable holds it. "
            "Record it with %%graphrun -o run."
        )
    latest = (
        "nbdebug.last_run()" if "nbdebug" in variables else "import nbdebug; nbdebug.last_run()"
    )
    return f"{names[0] if names else latest}[{full_name(tensor)!r}]"


def first_bad(tensor: Tensor) -> tuple[int, ...] | None:
    health = tensor.health
    if health is None:
        return None
    return health.first_nan if health.nan else health.first_inf


def heat_map_of(
    tensor: Tensor, slicing: str, cursor: tuple[int, ...] | None, blame: Blame = UNJUDGED
) -> dict[str, Any]:
    """The elements, and the one under the cursor, which starts on the first bad one."""
    value = tensor.value
    if has_sheet(tensor):
        return {"note": ""}
    if value is None:
        return {"note": why_missing(tensor) if tensor.summary else ""}
    if value.size <= 1:
        return {"note": ""}
    cursor = first_bad(tensor) if cursor is None else cursor
    problem = ""
    try:
        plane = parse_slicing(slicing, value.shape, cursor)
    except InputError as error:
        plane, problem = parse_slicing("", value.shape, cursor), str(error)
    elements = elements_of(value, plane)
    return {
        "elements": elements,
        "dimensions": _dimensions(tensor, elements),
        "isQuiet": not blame.faulty_nan(tensor),
        "cursor": cursor,
        "next": blame.alarm(tensor) or tone_of(tensor),
        "problem": problem,
    }


def _dimensions(tensor: Tensor, elements: Elements) -> list[tuple[str, dict[int, str]]]:
    """For a labelled array: each one's name, and its labels at the positions that are drawn."""
    if tensor.table is None:
        return []
    drawn = np.unravel_index(elements.offsets, elements.shape)
    return [
        (text_of(axis.name), {at: text_of(axis.label(at)) for at in set(positions.tolist())})
        for axis, positions in zip(tensor.table.axes, drawn, strict=True)
    ]
