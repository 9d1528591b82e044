"""The source that a redacted Run keeps, and the pieces of it that nodes and loops quote."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable
from functools import cache

from nbdebug.redaction.literals import Blanker
from nbdebug.redaction.statements import unused_lines
from nbdebug.redaction.strings import Strings
from nbdebug.run.model import Loop, Node
from nbdebug.run.run import Run
from nbdebug.run.source import Frame, Source, Span
from nbdebug.run.withheld import BLANK

_LINE = re.compile(r"([^\r\n]*)(\r\n|\r|\n|)")
_AFTER_A_QUOTE = re.compile(r"""(?<=['"]).*""", re.DOTALL)
_GETATTR = re.compile(r"""\bgetattr\([^()]*?,\s*['"](\w+)['"]""")


class Code:
    def __init__(self, run: Run, loops: Iterable[Loop], strings: Strings) -> None:
        """`loops` are those in which something was recorded."""
        self._whole = run.sources
        earlier = (node for node in run.nodes.values() if node.kind == "earlier")
        self._has_backticks = any("`" in node.expression for node in earlier)
        frames = {frame for node in run.nodes.values() for frame in node.stack}
        for cost in run.line_costs.lines if run.line_costs else ():
            frames.update(cost.stack)
        self._functions = set(map(_function_of, frames))
        spans = [node.span for node in run.nodes.values()] + [loop.span for loop in loops]
        recorded: dict[str, set[int]] = defaultdict(set)
        for file, line in [f[:2] for f in frames] + [span[:2] for span in spans if span]:
            recorded[file].add(line)
        whole = {file: source.text for file, source in run.sources.items() if file in recorded}
        # The stepper follows a value from `a.loss` to `getattr(a, "loss")`.
        fetched = {name for text in whole.values() for name in _GETATTR.findall(text)}
        attributes = {n for n in fetched for t in whole.values() if re.search(rf"\.{n}\b", t)}
        self.blank = cache(
            Blanker(
                lambda text, is_key: text in attributes or strings.keeps_literal(text, is_key)
            ).blank
        )
        texts = {file: self.blank(text) for file, text in whole.items()}
        self._unused = unused_lines(texts, recorded)
        self.sources = {
            file: Source(run.sources[file].label, _without(text, self._unused[file]))
            for file, text in texts.items()
        }

    def has(self, span: Span) -> bool:
        return span.file in self.sources and span.line not in self._unused[span.file]

    def recorded_in(self, frame: Frame) -> bool:
        return _function_of(frame) in self._functions

    def expression(self, node: Node) -> str:
        span = node.span
        if span and self.has(span) and self._whole[span.file].segment(span) == node.expression:
            return self.sources[span.file].segment(span)
        return self.blank(node.expression)

    def blank_quoted(self, text: str) -> str:
        """Code as an earlier cell's finding quotes it, with `'` in the place of each backtick."""
        if self._has_backticks:  # so it no longer shows where a string ends
            text = _AFTER_A_QUOTE.sub(lambda rest: BLANK * len(rest[0]), text)
        return self.blank(text)

    def part(self, text: str, whole: str, blanked: str) -> str:
        """A part of an expression, as it stands in the blanked expression."""
        alone = self.blank(text)
        if alone in blanked or (at := whole.find(text)) < 0:
            return alone
        return blanked[at : at + len(text)]


def _function_of(frame: Frame) -> tuple[str, str]:
    return frame.file, frame.function.rpartition(".")[2]


def _without(text: str, numbers: set[int]) -> str:
    lines = enumerate(_LINE.findall(text), 1)
    return "".join(end if number in numbers else line + end for number, (line, end) in lines)
