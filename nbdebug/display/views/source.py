"""The user's code with what each line made: shape, health, time, and a span for each op."""

from __future__ import annotations

from collections import Counter, defaultdict
from typing import Any

from nbdebug.display import formatting
from nbdebug.display.views.catalog import Catalog, full_name, is_bad
from nbdebug.display.views.earlier import is_earlier
from nbdebug.display.views.excerpt import as_typed
from nbdebug.display.views.glance import glance_at
from nbdebug.display.views.rows import row_of
from nbdebug.run.model import Node, Tensor
from nbdebug.run.run import Run
from nbdebug.run.source import Source, Span

PAGE = 80
_CONTEXT = 3  # lines kept on each side of one that ran, where a file is long
_WIDEST_LINE = 200
_MOST_SPANS_OF_A_LINE = 12
_MOST_CALL_PATHS = 50
_MOST_FILES = 100
_RESULT_FIELDS = ("name", "shape", "parts", "is_estimate", "bad", "tone")


def source_view(
    catalog: Catalog, selected: Tensor | None, step: int | None, file: str, page: int | None
) -> dict[str, Any]:
    """One page of one file: by default the page with the selected tensor's expression."""
    run = catalog.run
    files: dict[str, dict[Span, list[Node]]] = defaultdict(lambda: defaultdict(list))
    calls: dict[str, dict[int, list[Node]]] = defaultdict(lambda: defaultdict(list))
    for node in run.nodes.values():
        if node.span and node.span.file in run.sources and node.has_tensors:
            files[node.span.file][node.span].append(node)
        for frame in node.stack[:-1] if node.totals.count else ():
            calls[frame.file][frame.line].append(node)
    timed = _line_times(run)
    if not (files or timed):
        return {"note": "This run has no source code: its graph came from a file."}
    names = [name for name in dict.fromkeys([*files, *calls, *timed]) if name in run.sources]
    here = selected.node.span if selected else None
    if file not in names:
        spans = (node.span for node in run.nodes.values() if not is_earlier(node))
        file = next((span.file for span in (here, *spans) if span and span.file in names), names[0])
    by_line: dict[int, dict[Span, list[Node]]] = defaultdict(dict)
    for span, nodes in files[file].items():
        by_line[span.line][span] = nodes
    source = run.sources[file]
    numbers = _line_numbers(source, [*by_line, *calls[file], *timed[file]])
    if page is None:
        is_here = here and here.file == file and here.line in numbers
        page = numbers.index(here.line) // PAGE if here and is_here else 0
    nanos = timed[file] or {
        number: sum(node.totals.nanos for nodes in spans.values() for node in nodes)
        for number, spans in by_line.items()
    }
    slowest = max(nanos.values(), default=0) or 1
    lines = []
    for number in numbers[page * PAGE : (page + 1) * PAGE]:
        line: dict[str, Any] = {
            "number": number,
            "text": as_typed(source.line(number))[:_WIDEST_LINE],
        }
        if number in by_line:
            line |= _line_results(catalog, by_line[number], selected, step)
        if number in nanos:
            line |= {"time": formatting.duration(nanos[number] or None)}
            line |= {"heat": round(nanos[number] / slowest, 2)}
        inside = calls[file].get(number)
        if inside and (made := _call_result(catalog, inside, file, number, step)):
            # The call's result is the line's, unless the line's own ops go on from it.
            own = catalog.find(line["result"]["name"]) if "result" in line else None
            if own is None or (own is not selected and own.execution_id < made.execution_id):
                line["result"] = _result(catalog, made)
        lines.append(line)
    listed = {file, *names[: _MOST_FILES // 2], *names[-_MOST_FILES // 2 :]}
    return {
        "files": [(name, run.sources[name].label) for name in names if name in listed],
        "selected": full_name(selected) if selected else "",
        "file": file,
        "lines": lines,
        "page": page,
        "pages": -(-len(numbers) // PAGE),
    }


def page_of(run: Run, file: str, line: int) -> int | None:
    """The page with a line that `-p` timed."""
    timed = _line_times(run)[file]
    if line not in timed:
        return None
    active = {
        *timed,
        *(f.line for node in run.nodes.values() for f in node.stack if f.file == file),
    }
    return _line_numbers(run.sources[file], list(active)).index(line) // PAGE


def _line_times(run: Run) -> dict[str, Counter[int]]:
    times: dict[str, Counter[int]] = defaultdict(Counter)
    for cost in run.line_costs.lines if run.line_costs else ():
        if (frame := cost.stack[-1]).file in run.sources:
            times[frame.file][frame.line] += cost.nanos
    return times


def _line_numbers(source: Source, active: list[int]) -> list[int]:
    count = len(source.text.rstrip().splitlines())
    if count <= PAGE:
        return list(range(1, max(count, *active) + 1))
    near = {number + gap for number in active for gap in range(-_CONTEXT, _CONTEXT + 1)}
    return sorted(number for number in near if 0 < number <= len(source.lines))


def _line_results(
    catalog: Catalog, spans: dict[Span, list[Node]], selected: Tensor | None, step: int | None
) -> dict[str, Any]:
    """The ops that start on a line, widest first, and the tensor to show beside it."""
    widest_first = sorted(spans, key=lambda s: (s.line - s.end_line, s.column - s.end_column))
    found = [
        (span, tensor)
        for span in widest_first[:_MOST_SPANS_OF_A_LINE]
        if (tensor := _standing_for(catalog, spans[span], selected, step))
    ]
    if not found:
        return {}
    tensors = [tensor for _, tensor in found]
    shown = selected if selected in tensors else next(filter(is_bad, tensors), tensors[0])
    return {
        "spans": [
            (
                span.column,
                span.end_column if span.end_line == span.line else _WIDEST_LINE,
                full_name(tensor),
                catalog.blame.tone(tensor),
            )
            for span, tensor in found
        ],
        "result": _result(catalog, shown or tensors[0]),
    }


def _result(catalog: Catalog, tensor: Tensor) -> dict[str, Any]:
    glance = glance_at if is_earlier(tensor.node) else catalog.glance
    row = row_of(tensor, glance=glance, blame=catalog.blame)
    return {key: getattr(row, key) for key in _RESULT_FIELDS}


def _call_result(
    catalog: Catalog, inside: list[Node], file: str, line: int, step: int | None
) -> Tensor | None:
    """What a call of the user's function gave: a value that its caller named, else its last."""
    depth = [frame[:2] for frame in inside[0].stack].index((file, line))
    named = {name for alias, (name, _) in catalog.run.aliases.items() if alias.count("/") == depth}
    returned = [node for node in inside if node.name in named]
    nodes = [node for node in returned or inside if node.kind == "op"][-_MOST_CALL_PATHS:]
    found = [tensor for node in nodes if (tensor := catalog.in_step(node, 0, step))]
    return max(found, key=lambda t: (bool(returned) and is_bad(t), t.execution_id), default=None)


def _standing_for(
    catalog: Catalog, nodes: list[Node], selected: Tensor | None, step: int | None
) -> Tensor | None:
    """An expression has a node for each call path: prefer the selected one, then a bad one."""
    if selected and selected.node in nodes:
        return selected
    nodes = [node for node in nodes if not is_earlier(node)] or nodes
    found = [t for node in nodes[:_MOST_CALL_PATHS] if (t := catalog.in_step(node, 0, step))]
    return next(filter(is_bad, found), found[0] if found else None)
