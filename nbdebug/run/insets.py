"""Insets: parts of a cell that a magic compiles apart, with a file name and lines of their own.

Their code keeps those, so that tracebacks are as usual. Their spans say where they lie in the cell.
"""

from __future__ import annotations

import weakref
from collections.abc import Iterable
from types import CodeType
from typing import Any, NamedTuple

from nbdebug.run.source import Frame, Source


class Inset(NamedTuple):
    file: str  # for spans
    source: Source  # with each line where it is in the cell
    shift: int  # from a line of the code to that line


_insets: dict[int, tuple[Inset, Any]] = {}  # by id, since code from two cells can be equal


def note_inset(inset: Inset, codes: Iterable[CodeType]) -> None:
    for key, code in ((id(code), code) for code in codes):
        _insets[key] = inset, weakref.ref(code, lambda _, key=key, pop=_insets.pop: pop(key, None))  # type: ignore[misc]


def inset_of(code: CodeType) -> Inset | None:
    return _insets.get(id(code), (None,))[0]


def frame_at(code: CodeType, line: int) -> Frame:
    inset = inset_of(code)
    file, shift = (inset.file, inset.shift) if inset else (code.co_filename, 0)
    return Frame(file, line + shift, code.co_name)
