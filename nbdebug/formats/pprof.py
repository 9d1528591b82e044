"""The code view as a gzipped pprof profile. Field numbers are those of pprof's profile.proto."""

from __future__ import annotations

import gzip

from nbdebug.profiler.model import ProfileNode, Row
from nbdebug.profiler.options import SIZES, TIMES

_NOT_SHOWN = "(not shown)"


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
        self._fields = [self._sample_type("nodes", "count"), self._sample_type(figure, unit)]

    def location(self, row: Row) -> int:
        """The id of a row's location, and of the function that it alone is in."""
        key = row.name, row.site
        if key not in self._locations:
            number = self._locations[key] = len(self._locations) + 1
            file, line = (row.site.file, row.site.line) if row.site else ("", 0)
            # With no system name, pprof shows the name as it is and strips no brackets from it.
            function = _integer(2, self._string(row.name)) + _integer(4, self._string(file))
            source_line = _nested(4, _integer(1, number) + _integer(2, line))
            self._fields.append(_nested(5, _integer(1, number) + function))
            self._fields.append(_nested(4, _integer(1, number) + source_line))
        return self._locations[key]

    def sample(self, node: ProfileNode, locations: list[int]) -> None:
        stack = _nested(1, b"".join(map(_varint, locations)))
        values = _nested(2, _varint(1) + _varint(node.figures[self._figure]))
        label = _integer(1, self._string("node_name")) + _integer(2, self._string(node.name))
        self._fields.append(_nested(2, stack + values + _nested(3, label)))

    def finish(self) -> bytes:
        strings = (_nested(6, text.encode(errors="replace")) for text in self._strings)
        return b"".join([*self._fields, *strings])

    def _sample_type(self, name: str, unit: str) -> bytes:
        return _nested(1, _integer(1, self._string(name)) + _integer(2, self._string(unit)))

    def _string(self, text: str) -> int:
        return self._strings.setdefault(text, len(self._strings))


def _varint(number: int) -> bytes:
    number &= (1 << 64) - 1
    encoded = bytearray()
    while number > 0x7F:
        encoded.append(number & 0x7F | 0x80)
        number >>= 7
    return bytes([*encoded, number])


def _integer(field: int, number: int) -> bytes:
    return _varint(field << 3) + _varint(number)


def _nested(field: int, content: bytes) -> bytes:
    return _varint(field << 3 | 2) + _varint(len(content)) + content
