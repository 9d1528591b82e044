"""The stepper's node list, selected node and changed tensors, as plain data."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from nbdebug.display import formatting
from nbdebug.display.views.detail import statistics_of
from nbdebug.display.views.excerpt import Excerpt, Line, Mark, line_text, place
from nbdebug.display.views.rows import Row, row_of
from nbdebug.display.views.subjects import as_tensor
from nbdebug.graph.graph import Operation
from nbdebug.run.filters import has_inf_or_nan
from nbdebug.run.source import Source, Span
from nbdebug.stepper.breakpoints import Hit
from nbdebug.stepper.status import Status
from nbdebug.stepper.stepper import Stepper
from nbdebug.stepper.what_if import Change, Effect, Outcome

PAGE = 100
MOST_CHANGES = 40
_LINES_AROUND = 3
_MOST_LINES = 9
_WIDEST_LINE = 200
_MOST_CHIPS = 8
_MOST_ELEMENTS = 6
_summaries: WeakKeyDictionary[Stepper, dict[Operation, tuple[Any, Row | None]]] = (
    WeakKeyDictionary()
)


@dataclass(frozen=True, slots=True)
class NodeRow:
    number: int
    name: str
    op: str
    expression: str
    marks: str
    is_next: bool
    has_breakpoint: bool
    is_skipped: bool
    value: Row | None


@dataclass(frozen=True, slots=True)
class ChangeRow:
    name: str
    label: str
    expression: str
    is_tensor: bool  # or else a variable, at the end of the run
    is_override: bool
    before: Row | None
    after: Row | None
    largest: str  # the largest difference between finite elements


@dataclass(frozen=True, slots=True)
class Changes:
    headline: str
    tone: str
    problem: str  # why the run stops short with the overrides
    rows: list[ChangeRow]
    left_out: str


def heading(status: Status) -> str:
    step = status.program.step
    where = "" if step is None else f"Step {step}: "
    if status.is_finalized:
        return f"{where}finalized"
    gaps = ", with some left to compute" if status.has_gaps else ""
    count = len(status.program.table_ops)
    tables = f" · {formatting.plural(count, 'op')} on tables cannot be replayed" if count else ""
    return f"{where}{status.steps_made:,} of {status.step_count:,} done{gaps}{tables}"


def node_rows(status: Status, numbers: list[int] | range) -> list[NodeRow]:
    stepper = status.stepper
    ops = [(number, status.ops[number]) for number in numbers]
    return [
        NodeRow(
            number,
            op.name,
            op.type,
            formatting.one_line(op.origin.expression, 60),
            status.marks(op),
            op.name == stepper.pointer,
            op.name in stepper.breakpoints,
            status.is_skipped(op),
            _remembered_summary(status, op),
        )
        for number, op in ops
    ]


def _remembered_summary(status: Status, op: Operation) -> Row | None:
    """The list is drawn again after every step, and a large array takes long to summarise."""
    known, value = _summaries.setdefault(status.stepper, {}), status.value(status.tensor_of(op))
    if op not in known or known[op][0] is not value:
        known[op] = value, summary_of(value)
    return known[op][1]


def around_pointer(status: Status, count: int) -> range:
    names = [op.name for op in status.ops]
    pointer = status.stepper.pointer
    at = len(names) if pointer is None else names.index(pointer)
    start = max(min(at - count // 2, len(names) - count), 0)
    return range(start, min(start + count, len(names)))


def summary_of(value: Any) -> Row | None:
    return row_of(as_tensor(value)) if is_array(value) else None


def is_array(value: Any) -> bool:
    return isinstance(value, np.ndarray | np.generic | int | float | complex)


def stop_text(hit: Hit | None) -> str:
    if hit is None:
        return "Reached the end."
    if hit.breakpoint == hit.name:
        return f"Stopped after `{hit.name}`."
    return f"Stopped: `{hit.name}` passes `{hit.breakpoint}`."


def selection_view(status: Status, op: Operation, name: str | None) -> dict[str, Any]:
    """`name` is one of the node's tensors, which may be inside a function that it calls."""
    program, value = status.program, status.value(name)
    tensor = as_tensor(value) if is_array(value) else None
    inputs = [one.name for one in dict.fromkeys(op.inputs) if program.is_shown(one.op)]
    if tensor is not None:
        is_inner = name is not None and program.closure.is_inner(name)
        note = "Its latest value. An injection holds at every pass." if is_inner else ""
    elif status.is_skipped(op):
        note = "It is on a branch that was not taken."
    else:
        note = "Not computed yet." if name and value is None else ""
    return {
        "node": op.name,
        "tensor": name,
        "label": short(name or op.name),
        "op": op.type,
        "layout": f"{tensor.dtype} · {formatting.shape(tensor.shape)}" if tensor else "",
        "statistics": statistics_of(tensor) if tensor and tensor.size > 1 else [],
        "elements": _first_elements(value) if tensor else "",
        "note": note,
        "inputs": [(one, short(one)) for one in inputs[:_MOST_CHIPS]],
        "outputs": [one.name for one in op.outputs[:_MOST_CHIPS]] if len(op.outputs) > 1 else [],
        "source": source_of(status, op),
        "refusal": status.refusal(name) if name else f"{op.name} has no output.",
        "is_overridden": name in status.stepper.overrides,
    }


def short(name: str) -> str:
    return name.removesuffix(":0")


def _first_elements(value: Any) -> str:
    array = np.asarray(value)
    is_long = array.dtype.kind == "f" and array.size > 1
    items = array.flat[:_MOST_ELEMENTS]
    words = [formatting.number(float(x), 4) if is_long else formatting.element(x) for x in items]
    return ", ".join([*words, "…"] if array.size > len(words) else words)


def source_of(status: Status, op: Operation) -> Excerpt | None:
    """The lines round a node's expression, which is marked."""
    span = op.origin.span
    source = status.program.source(span.file) if span else None
    if span is None or source is None:
        return None
    last = min(span.end_line + _LINES_AROUND, len(source.text.rstrip().split("\n")))
    numbers = range(max(span.line - _LINES_AROUND, 1), last + 1)[:_MOST_LINES]
    label = place(status.program.sources, span.file, span.line)
    return Excerpt(label, [_line(source, number, span) for number in numbers])


def _line(source: Source, number: int, span: Span) -> Line:
    text = line_text(source, number)[:_WIDEST_LINE]
    if not span.line <= number <= span.end_line:
        return Line(number, text)
    start = span.column if number == span.line else len(text) - len(text.lstrip())
    end = span.end_column if number == span.end_line else len(text)
    return Line(number, text, [Mark(start, end, "info")], tone="info", is_main=True)


def changes_view(status: Status, most: int | None = MOST_CHANGES) -> Changes | None:
    """What the overrides do to the whole run; None without any."""
    if not status.overrides:
        return None
    effect, tensors = status.effect(), status.program.closure.owners
    changes, error = effect.changes, effect.after.error
    most = most or len(changes)
    # The first ones show how a change spreads, and the last ones where it ends up.
    shown = changes if len(changes) <= most else changes[: most - most // 4] + changes[-most // 4 :]
    rows = [_change_row(status, change) for change in shown]
    left_out = len(changes) - len(shown)
    return Changes(
        *_headline(effect, sum(change.name in tensors for change in changes)),
        "" if error is None else str(error),
        rows,
        f"{left_out:,} more are left out: `%tfdbg changes` lists them all." if left_out else "",
    )


def _headline(effect: Effect, count: int) -> tuple[str, str]:
    changed = f"The injection changes {formatting.plural(count, 'tensor') if count else 'nothing'}"
    if effect.after.error is not None:
        return f"{changed} before the run stops.", "warning"
    before, after = _count_bad(effect.before), _count_bad(effect.after)
    mended = " The run no longer fails." if effect.before.error else ""
    if before and not after:
        return f"{changed}. No NaN or inf is left; {before:,} had one.{mended}", "clean"
    if after:
        return f"{changed}. With NaN or inf: {before:,} before, {after:,} after.{mended}", "fault"
    return f"{changed}.{mended}", "info"


def _count_bad(outcome: Outcome) -> int:
    return sum(is_array(value) and has_inf_or_nan(None, value) for value in outcome.values.values())


def _change_row(status: Status, change: Change) -> ChangeRow:
    closure, name = status.program.closure, change.name
    is_tensor = name in closure.owners
    return ChangeRow(
        name,
        short(name) if is_tensor else f"{name} at the end",
        formatting.one_line(closure.tensor(name).op.origin.expression if is_tensor else "", 60),
        is_tensor,
        name in status.stepper.overrides,
        summary_of(change.before),
        summary_of(change.after),
        _largest(change),
    )


def _largest(change: Change) -> str:
    before, after = change.before, change.after
    if before is None or after is None or before.shape != after.shape:
        return ""
    if not {before.dtype.kind, after.dtype.kind} <= {*"biufc"}:
        return ""
    with np.errstate(all="ignore"):
        gaps = np.abs(np.subtract(after, before, dtype=np.result_type(before, after, np.float64)))
    finite = np.asarray(gaps)[np.isfinite(gaps)]
    return formatting.number(float(finite.max())) if finite.size else ""
