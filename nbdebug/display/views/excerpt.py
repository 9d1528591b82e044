"""The source lines beside a finding, with the expressions that matter underlined."""

from __future__ import annotations

import ast
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from nbdebug.analysis.syntax import syntax_of
from nbdebug.display import formatting
from nbdebug.run.source import Source, Span, label_of

_MOST_LINES_OF_A_SPAN = 4
_MOST_LINKS = 8  # lines of a chain of methods, before the call that is marked
_WIDEST_LINE = 160
_STRING = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_MAGIC_CALL = re.compile(rf"get_ipython\(\)\.(\w+)\(((?:(?:{_STRING})(?:, )?)+)\)$")
_MAGIC_SIGNS = {"run_line_magic": "%", "run_cell_magic": "%%", "system": "!", "getoutput": "!"}


class Mark(NamedTuple):
    start: int
    end: int
    tone: str


class Pointer(NamedTuple):
    """A place to show, and what to write beside it."""

    span: Span
    tone: str
    note: str = ""
    tensor: str | None = None
    step: int | None = None
    element: tuple[int, ...] | None = None


@dataclass(slots=True)
class Line:
    number: int
    text: str
    marks: list[Mark] = field(default_factory=list)
    note: str = ""
    tone: str = ""
    tensor: str | None = None
    is_main: bool = False
    element: tuple[int, ...] | None = None
    when: str = ""  # "step 116", where that is not the main line's step


@dataclass(frozen=True, slots=True)
class Excerpt:
    label: str
    lines: list[Line]


def place(sources: Mapping[str, Source], file: str | None, line: int | None) -> str:
    """ "Cell 3, line 7"."""
    if file is None:
        return ""
    label = sources[file].label if file in sources else label_of(file)
    return label if line is None else f"{label}, line {line}"


def as_typed(line: str) -> str:
    """A line as the user wrote it, before IPython turned its magic into Python."""
    if line.lstrip().startswith("# %%graphrun"):  # a comment, so that the cell compiles
        return line.replace("# ", "", 1)
    call = _MAGIC_CALL.search(line)
    if call is None or call[1] not in _MAGIC_SIGNS:
        return line
    try:
        words = ast.literal_eval(f"[{call[2]}]")
    except (SyntaxError, ValueError):
        return line
    return f"{line[: call.start()]}{_MAGIC_SIGNS[call[1]]}{' '.join(words[:2])}".rstrip()


def whole_line(source: Source, file: str, number: int) -> Span:
    text = as_typed(source.line(number))
    return Span(file, number, len(text) - len(text.lstrip()), number, len(text.rstrip()))


def excerpts(sources: Mapping[str, Source], pointers: Sequence[Pointer]) -> list[Excerpt]:
    """The lines of some pointers, file by file. The first pointer is the main one."""
    files: dict[str, dict[int, Line]] = {}
    # A line that several point to shows the one in the main pointer's step.
    for pointer in sorted(pointers, key=lambda one: one.step != pointers[0].step):
        if source := sources.get(pointer.span.file):
            lines = files.setdefault(pointer.span.file, {})
            _mark(lines, source, pointer, pointers[0])
    return [
        Excerpt(sources[file].label, [_clipped(line) for _, line in sorted(lines.items())])
        for file, lines in reversed(files.items())
    ]


def line_text(source: Source, number: int) -> str:
    return as_typed(source.line(number)).replace("\t", " ").rstrip()


def _last_link(source: Source, span: Span) -> Span:
    """Of a chain of methods on several lines, the last call, which is the op itself."""
    spans = syntax_of(span.file, source).span_of if span.line < span.end_line else {}
    for node in (node for node, own in spans.items() if own == span):
        called = node.func if isinstance(node, ast.Call) else node
        called = called.value if isinstance(called, ast.Subscript) else called
        if isinstance(called, ast.Attribute) and (name := spans[called]).end_line > span.line:
            return span._replace(line=name.end_line, column=name.end_column - len(called.attr) - 1)
    return span


def _mark(lines: dict[int, Line], source: Source, pointer: Pointer, main: Pointer) -> None:
    span, is_main = _last_link(source, pointer.span), pointer is main
    before = range(pointer.span.line, span.line)[: _MOST_LINKS if is_main else 0]
    for number in before:
        is_cut = number == before[-1] < span.line - 1
        text = line_text(source, number).lstrip() + " …" * is_cut
        lines.setdefault(number, Line(number, text, is_main=True))
    for number in range(span.line, span.end_line + 1)[:_MOST_LINES_OF_A_SPAN]:
        text = line_text(source, number)
        indent = len(text) - len(text.lstrip())
        start = span.column if number == span.line else indent
        end = span.end_column if number == span.end_line else len(text)
        line = lines.setdefault(number, Line(number, text[indent:], is_main=is_main))
        mark = Mark(max(start - indent, 0), max(end - indent, 0), pointer.tone)
        if not line.marks:
            line.tone, line.tensor, line.element = pointer.tone, pointer.tensor, pointer.element
            line.when = "" if pointer.step in (None, main.step) else f"step {pointer.step}"
            line.note = pointer.note if number == span.line else ""
        if all(mark.end <= other.start or other.end <= mark.start for other in line.marks):
            line.marks.append(mark)


def _clipped(line: Line) -> Line:
    """Cut a very long line down to the part around its first mark."""
    if len(line.text) > _WIDEST_LINE:
        skipped = max(line.marks[0].start - 40, 0) if line.marks else 0
        text = "…" + line.text[skipped + 1 :] if skipped else line.text
        line.text = formatting.shorten(text, _WIDEST_LINE)
        line.marks = [
            Mark(start - skipped, min(end - skipped, _WIDEST_LINE), tone)
            for start, end, tone in line.marks
            if 0 <= start - skipped < _WIDEST_LINE
        ]
    line.marks.sort()
    return line
