"""Where in the user's code a node was made."""

from __future__ import annotations

import inspect
from dataclasses import dataclass
from itertools import islice
from types import CodeType
from typing import TypeAlias

from nbdebug.run.source import Frame, Source, Span, is_library_file, label_of, read_source

# Code objects and instruction offsets, innermost first. Cheap to take; resolved when asked for.
RawStack: TypeAlias = tuple[tuple[CodeType, int], ...]
_Position: TypeAlias = tuple[int | None, int | None, int | None, int | None]


@dataclass(frozen=True, slots=True)
class Origin:
    span: Span | None = None
    expression: str = ""
    stack: tuple[Frame, ...] = ()  # outermost first

    def __str__(self) -> str:
        if not self.stack:
            return ""
        frame = self.stack[-1]
        place = f"{label_of(frame.file)}, line {frame.line}"
        return f"{place}: {' '.join(self.expression.split())}" if self.expression else place


def capture_stack() -> RawStack:
    frames = []
    frame = inspect.currentframe()
    while frame is not None:
        code = frame.f_code
        if not is_library_file(code.co_filename):
            frames.append((code, frame.f_lasti))
        frame = frame.f_back
    return tuple(frames)


class OriginResolver:
    """Turns raw stacks into origins, reading each file and position once."""

    def __init__(self) -> None:
        self._sources: dict[str, Source | None] = {}
        self._positions: dict[tuple[int, int], _Position] = {}

    def resolve(self, stack: RawStack | Origin) -> Origin:
        if isinstance(stack, Origin):
            return stack
        if not stack:
            return Origin()
        frames = tuple(
            Frame(code.co_filename, self._position(code, offset)[0] or 0, code.co_name)
            for code, offset in reversed(stack)
        )
        file = frames[-1].file
        if file not in self._sources:
            self._sources[file] = read_source(file)
        source = self._sources[file]
        line, end_line, column, end_column = self._position(*stack[0])
        if source is None or line is None:
            return Origin(stack=frames)
        if end_line is None or column is None or end_column is None:
            span = Span(file, line, 0, line, len(source.line(line)))
        else:
            span = source.span(file, line, column, end_line, end_column)
        return Origin(span, source.segment(span), frames)

    def _position(self, code: CodeType, offset: int) -> _Position:
        key = (id(code), offset)
        if key not in self._positions:
            self._positions[key] = next(islice(code.co_positions(), max(offset, 0) // 2, None))
        return self._positions[key]
