"""The source lines beside a finding, with the expressions that matter underlined."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from nbdebug.display import formatting
from nbdebug.run.source import Source, Span, label_of

_MOST_LINES_OF_A_SPAN = 4
_WIDEST_LINE = 160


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


@dataclass(slots=True)
class Line:
    number: int
    text: str
    marks: list[Mark] = field(default_factory=list)
    note: str = ""
    tone: str = ""
    tensor: str | None = None
    is_main: bool = False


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


def whole_line(source: Source, file: str, number: int) -> Span:
    text = source.line(number)
    return Span(file, number, len(text) - len(text.lstrip()), number, len(text.rstrip()))


def excerpts(sources: Mapping[str, Source], pointers: Sequence[Pointer]) -> list[Excerpt]:
    """The lines of some pointers, file by file. The first pointer is the main one."""
    files: dict[str, dict[int, Line]] = {}
    for pointer in pointers:
        if source := sources.get(pointer.span.file):
            lines = files.setdefault(pointer.span.file, {})
            _mark(lines, source, pointer, is_main=pointer is pointers[0])
    return [
        Excerpt(sources[file].label, [_clipped(line) for _, line in sorted(lines.items())])
        for file, lines in reversed(files.items())
    ]


def _mark(lines: dict[int, Line], source: Source, pointer: Pointer, is_main: bool) -> None:
    span = pointer.span
    for number in range(span.line, span.end_line + 1)[:_MOST_LINES_OF_A_SPAN]:
        text = source.line(number).replace("\t", " ").rstrip()
        indent = len(text) - len(text.lstrip())
        start = span.column if number == span.line else indent
        end = span.end_column if number == span.end_line else len(text)
        line = lines.setdefault(number, Line(number, text[indent:], is_main=is_main))
        mark = Mark(max(start - indent, 0), max(end - indent, 0), pointer.tone)
        if not line.marks:
            line.tone, line.tensor = pointer.tone, pointer.tensor
            line.note = pointer.note if number == span.line else ""
        if all(mark.end <= other.start or other.end <= mark.start for other in line.marks):
            line.marks.append(mark)


def _clipped(line: Line) -> Line:
    """Cut a very long line down to the part around its first mark."""
    if len(line.text) > _WIDEST_LINE:
        skipped = max(line.marks[0].start - 40, 0)
        text = "…" + line.text[skipped + 1 :] if skipped else line.text
        line.text = formatting.shorten(text, _WIDEST_LINE)
        line.marks = [
            Mark(start - skipped, min(end - skipped, _WIDEST_LINE), tone)
            for start, end, tone in line.marks
            if 0 <= start - skipped < _WIDEST_LINE
        ]
    line.marks.sort()
    return line
