"""The pane about the selected tensor: what it is, its statistics and its neighbours."""

from __future__ import annotations

import sys
from typing import Any

from nbdebug.display import formatting
from nbdebug.display.views.catalog import Catalog, full_name, is_captured, scope_of
from nbdebug.display.views.earlier import cell_label, earlier_inputs, is_earlier
from nbdebug.display.views.elements import elements_of
from nbdebug.display.views.excerpt import place
from nbdebug.display.views.rows import short_name, tone_of
from nbdebug.display.views.slicing import parse_slicing
from nbdebug.display.views.statistics import statistic_of
from nbdebug.display.views.subjects import PLAIN_ARRAY
from nbdebug.run.active import last_run
from nbdebug.run.errors import InputError
from nbdebug.run.lookup import why_missing
from nbdebug.run.model import Execution, Tensor
from nbdebug.run.run import Run

_MOST_INPUTS = 6


def detail_of(catalog: Catalog, tensor: Tensor) -> dict[str, Any]:
    run, span = catalog.run, tensor.node.span
    execution = run.execution(tensor.execution_id)
    step = "" if tensor.step is None else f"step {tensor.step}"
    op_type = "" if tensor.op_type == PLAIN_ARRAY else tensor.op_type
    where = [op_type, place(run.sources, span.file, span.line) if span else "", step]
    if is_earlier(tensor.node) and not where[1].startswith(f"{cell_label(tensor.name)},"):
        where.append(f"ran in {cell_label(tensor.name)}")
    inherited = [
        (full_name(source), formatting.one_line(source.node.expression, 28), tone_of(source))
        for source in earlier_inputs(run, tensor.node)[:_MOST_INPUTS]
    ]
    label = short_name(tensor, scope_of(run, tensor.node))
    return {
        "name": full_name(tensor),
        "label": catalog.variables.get(tensor.name, label),
        "layout": f"{formatting.shorten(tensor.dtype, 40)} · {formatting.shape(tensor.shape)}",
        "where": " · ".join(filter(None, where)),
        "statistics": _figures(tensor),
        "inputs": inherited or (_inputs(run, execution) if execution else []),
        "hasCode": bool(run.executions) and _has_own_value(run, tensor),
    }


def _has_own_value(run: Run, tensor: Tensor) -> bool:
    return full_name(tensor) in run if is_earlier(tensor.node) else tensor.value is not None


def _figures(tensor: Tensor) -> list[tuple[str, str, str]]:
    if tensor.size == 1 and tensor.value is not None:
        return [("Value", formatting.element(tensor.value.flat[0]), tone_of(tensor))]
    # The histogram's axis has the extremes.
    return [item for item in statistics_of(tensor) if item[0] not in ("Min", "Max")]


def _inputs(run: Run, execution: Execution) -> list[tuple[str, str, str]]:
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
                written.get(source) or short_name(source, scope_of(run, source.node)), 28
            ),
            tone_of(source),
        )
        for source in list(dict.fromkeys(execution.inputs))[:_MOST_INPUTS]
    ]


def statistics_of(tensor: Tensor) -> list[tuple[str, str, str]]:
    """Label, figure and tone."""
    health, summary = tensor.health, tensor.summary
    counts = [("NaN", health.nan), ("inf", health.inf)] if health else []
    figures = [(name, f"{n:,} of {tensor.size:,}", name.lower()) for name, n in counts if n]
    if summary is None:
        norm = formatting.number(statistic_of(tensor, "norm"))
        return [*figures, ("Size", f"{tensor.size:,}", ""), *([("Norm", norm, "")] if norm else [])]
    if summary.min is not None:
        figures.append(("Zero", f"{summary.zero:,}", ""))
        named = {"Min": summary.min, "Max": summary.max, "Mean": summary.mean, "Std": summary.std}
        figures += [(name, formatting.number(value), "") for name, value in named.items()]
    return figures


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


def heat_map_of(tensor: Tensor, slicing: str, cursor: tuple[int, ...] | None) -> dict[str, Any]:
    """The elements, and the one under the cursor, which starts on the first bad one."""
    value = tensor.value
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
    return {
        "elements": elements_of(value, plane),
        "cursor": cursor,
        "next": tone_of(tensor),
        "problem": problem,
    }
