"""The code view as a gzipped pprof profile."""

from __future__ import annotations

import gzip
from functools import cache
from typing import Any

from nbdebug.profiler.model import ProfileNode, Row
from nbdebug.profiler.options import SIZES, TIMES

_NOT_SHOWN = "(not shown)"
# The part of pprof's profile.proto that is written. A text is its place in the string table.
_MESSAGES = {
    "Profile": """
        repeated ValueType sample_type 1; repeated Sample sample 2; repeated Location location 4;
        repeated Function function 5; repeated bytes string_table 6
    """,
    "ValueType": "int64 type 1; int64 unit 2",
    "Sample": "repeated uint64 location_id 1; repeated int64 value 2; repeated Label label 3",
    "Label": "int64 key 1; int64 str 2",
    "Location": "uint64 id 1; repeated Line line 4",
    "Line": "uint64 function_id 1; int64 line 2",
    "Function": "uint64 id 1; int64 name 2; int64 filename 4",
}


def pprof_profile(root: Row, figure: str) -> bytes:
    """A sample per node, under its nearest shown frame, with the values 1 and `figure`."""
    writer = _Writer(figure)
    stack: list[int] = []
    for row, level in root.walk():
        if level:
            stack[level - 1 :] = [writer.location(row)]
        for node in (*row.nodes, *row.unshown):
            writer.sample(node, stack[::-1] or [writer.location(Row(_NOT_SHOWN))])
    return gzip.compress(writer.finish(), mtime=0)


class _Writer:
    def __init__(self, figure: str) -> None:
        self._figure = figure
        self._strings = {"": 0}
        self._locations: dict[object, int] = {}
        unit = "microseconds" if figure in TIMES else "bytes" if figure in SIZES else "count"
        self._profile = _profile_class()()
        for name, its_unit in (("nodes", "count"), (figure, unit)):
            self._profile.sample_type.add(type=self._string(name), unit=self._string(its_unit))

    def location(self, row: Row) -> int:
        """The id of a row's location, and of the function that it alone is in."""
        key = row.name, row.site
        if key not in self._locations:
            number = self._locations[key] = len(self._locations) + 1
            file, line = (row.site.file, row.site.line) if row.site else ("", 0)
            # With no system name, pprof shows the name as it is and strips no brackets from it.
            name, filename = self._string(row.name), self._string(file)
            self._profile.function.add(id=number, name=name, filename=filename)
            self._profile.location.add(id=number).line.add(function_id=number, line=line)
        return self._locations[key]

    def sample(self, node: ProfileNode, locations: list[int]) -> None:
        values = [1, node.figures[self._figure]]
        sample = self._profile.sample.add(location_id=locations, value=values)
        sample.label.add(key=self._string("node_name"), str=self._string(node.name))

    def finish(self) -> bytes:
        self._profile.string_table.extend(text.encode(errors="replace") for text in self._strings)
        return bytes(self._profile.SerializeToString())

    def _string(self, text: str) -> int:
        return self._strings.setdefault(text, len(self._strings))


@cache
def _profile_class() -> Any:
    from nbdebug.formats.protos import declare  # protobuf loads only when used

    return declare("pprof", _MESSAGES)["Profile"]
