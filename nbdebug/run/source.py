"""Places in the user's source. Lines count from 1 and columns, in characters, from 0."""

from __future__ import annotations

import glob
import linecache
import os
import sys
import sysconfig
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from typing import NamedTuple

PACKAGE_DIR = os.path.dirname(os.path.dirname(os.path.abspath(__file__))) + os.sep


class Frame(NamedTuple):
    file: str
    line: int
    function: str


class Span(NamedTuple):
    file: str
    line: int
    column: int
    end_line: int
    end_column: int


@dataclass(slots=True)
class Source:
    """The text of a cell or file as it was when it ran."""

    label: str  # what the user calls it: "Cell 3" or "model.py"
    text: str
    lines: list[str] = field(init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        # str.splitlines also splits at form feeds, which Python's line numbers do not.
        self.lines = self.text.replace("\r\n", "\n").replace("\r", "\n").split("\n")

    def line(self, number: int) -> str:
        return self.lines[number - 1] if 0 < number <= len(self.lines) else ""

    def segment(self, span: Span) -> str:
        if span.line == span.end_line:
            return self.line(span.line)[span.column : span.end_column]
        lines = [self.line(number) for number in range(span.line, span.end_line + 1)]
        lines[-1] = lines[-1][: span.end_column]
        lines[0] = lines[0][span.column :]
        return "\n".join(lines)

    def span(self, file: str, line: int, offset: int, end_line: int, end_offset: int) -> Span:
        """The span for a position as `ast` and code objects give it, in UTF-8 bytes."""
        if not self.text.isascii():
            offset, end_offset = self._column(line, offset), self._column(end_line, end_offset)
        return Span(file, line, offset, end_line, end_offset)

    def _column(self, line: int, offset: int) -> int:
        text = self.line(line)
        if text.isascii():
            return offset
        return len(text.encode(errors="replace")[:offset].decode(errors="ignore"))


def read_source(file: str) -> Source | None:
    text = "".join(linecache.getlines(file))
    return Source(label_of(file), text) if text else None


def cell_number(file: str) -> int | None:
    """The execution count of the notebook cell that was compiled under this file name."""
    ipython = sys.modules.get("IPython")
    shell = ipython.get_ipython() if ipython else None
    # IPython 7 keeps no map from files to cells, so its history is searched for the text.
    if shell and file in getattr(linecache, "_ipython_cache", ()):
        text, cells = "".join(linecache.getlines(file)).rstrip(), shell.history_manager
        same = [at for at, cell in enumerate(cells.input_hist_parsed) if cell.rstrip() == text]
        return same[-1] if same else len(cells.input_hist_parsed) - 1
    number: int | None = getattr(getattr(shell, "compile", None), "_filename_map", {}).get(file)
    return number


def label_of(file: str) -> str:
    number = cell_number(file)
    return os.path.basename(file) if number is None else f"Cell {number}"


@cache
def is_library_file(file: str) -> bool:
    """Whether a file is Python's, an installed package's or nbdebug's, and so not the user's."""
    if file.startswith("<"):
        return file.startswith("<frozen ")
    if file.startswith("nbdebug/"):  # a frame of the compiled core
        return True
    path = os.path.abspath(file)
    if {"site-packages", "dist-packages"} & set(path.split(os.sep)):
        return True
    if path.startswith(PACKAGE_DIR) or os.path.realpath(path).startswith(_library_dirs()):
        return True
    folders = (os.path.join(os.path.abspath(each), "") for each in sys.path if type(each) is str)
    return any(path.startswith(folder) and path in _installed_in(folder) for folder in folders)


@cache
def _installed_in(folder: str) -> frozenset[str]:
    """The sources that `pip install --target` put in a folder, which may hold the user's too."""
    found: list[str] = []
    for record in glob.glob(os.path.join(glob.escape(folder), "*.dist-info", "RECORD")):
        with suppress(OSError), open(record, encoding="utf-8", errors="replace") as lines:
            found += (line.partition(",")[0] for line in lines)
    return frozenset(os.path.normpath(folder + name) for name in found if name.endswith(".py"))


@cache
def _library_dirs() -> tuple[str, ...]:
    paths = sysconfig.get_paths()
    # With links resolved: Homebrew's Python knows its standard library by two names.
    return tuple(os.path.realpath(paths[key]) + os.sep for key in ("stdlib", "purelib", "scripts"))
