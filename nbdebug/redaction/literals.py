"""Blanking the strings and comments of Python text, with every character left in its place.

`tokenize` would not serve: it refuses fragments and magics, and before Python 3.12 it does not
look inside an f-string, whose expressions may be ops.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import TypeAlias

from nbdebug.run.withheld import BLANK

# Whether a literal may stay, given its text and whether it stands where a dict's key does.
Keeps: TypeAlias = Callable[[str, bool], bool]

_TOKEN = re.compile(
    r"""(?P<comment>\#[^\r\n]*)
    | (?P<prefix>(?<!\w)(?i:[rbuft]|r[bft]|[bft]r))?(?P<quote>'''|\"\"\"|'|")
    | (?P<open>[(\[{]) | (?P<close>[)\]}]) | (?P<colon>:) | \\\r?\n
    | (?P<magic>(?:\A|[\r\n])[ \t]*(?:[\w, ]+=[ \t]*)?[%!](?!=))""",
    re.VERBOSE,
)
# The recorded cell's own magic line, which is kept as a comment, as far as its flags are plain.
_HEADING = re.compile(r"# %%graphrun(?: +[\w.-]+(?!\S))*")
_INTENDED = re.compile(r"#\s*nbdebug:\s*ignore\b(?:\[[a-z_,\s]*\])?")  # the verdict reads it
_MAGIC_REST = re.compile(r"(?:\\\r?\n|[^\r\n])*")
_NOT_A_BREAK = re.compile(r"(\\?(?:\r\n|\r|\n))|.")
_NUMBER_FORMAT = re.compile(r"[<>^=]?[-+ ]?#?\d{0,3}[,_]?\.?\d{0,2}[a-zA-Z%]?")
_BEFORE_COLON = re.compile(r"[ \t]*:")


class Blanker:
    def __init__(self, keeps: Keeps) -> None:
        self._keeps = keeps
        self._keys: dict[int, dict[str, int]] = {}  # by length

    def blank(self, text: str) -> str:
        scan = _Scan(text, self._stand_in)
        scan.code(0, in_field=False)
        return "".join(scan.characters)

    def _stand_in(self, content: str, is_index: bool, is_key: bool) -> str:
        if self._keeps(content, is_index or is_key):
            return content
        blanks = _blanks(content)
        if not is_index or blanks.strip(BLANK):
            return blanks
        # Analyses tell `d["a"]` from `d["b"]` by their text, so those stay different.
        known = self._keys.setdefault(len(content), {})
        number = str(known.setdefault(content, len(known)) or "")
        return (blanks + number)[len(number) :]


def _blanks(text: str) -> str:
    return _NOT_A_BREAK.sub(lambda match: match[1] or BLANK, text)


class _Scan:
    def __init__(self, text: str, stand_in: Callable[[str, bool, bool], str]) -> None:
        self._text, self._stand_in = text, stand_in
        self.characters = list(text)

    def code(self, at: int, in_field: bool) -> int:
        """Go to the end of the text or, in an f-string's field, to the end of its expression."""
        depth = 0
        while token := _TOKEN.search(self._text, at):
            at, kind = token.end(), token.lastgroup
            if kind == "quote":
                at = self._string(token)
            elif kind == "comment":
                kept = _HEADING.match(token[0]) or _INTENDED.match(token[0])
                start = token.start() + (kept.end() if kept else 1)
                self.characters[start:at] = " " * (at - start)
            elif kind == "open":
                depth += 1
            elif in_field and not depth and kind in ("close", "colon"):
                return token.start()
            elif kind == "close":
                depth = max(depth - 1, 0)
            elif kind == "magic" and not (depth or in_field):
                rest = _MAGIC_REST.match(self._text, at)
                assert rest
                self._blank(at, at := rest.end())
        return len(self._text)

    def _string(self, token: re.Match[str]) -> int:
        text, start, quote = self._text, token.end(), token["quote"]
        if set((token["prefix"] or "").lower()) & {"f", "t"}:
            return self._template(start, quote, "r" in token["prefix"].lower()) + len(quote)
        end = start
        while end < len(text) and not text.startswith(quote, end):
            end += 2 if text[end] == "\\" else 1
        before = text[max(token.start() - 200, 0) : token.start()].rstrip(" \t")[-1:]
        is_key = before in "{,\r\n" and bool(_BEFORE_COLON.match(text, end + len(quote)))
        self.characters[start:end] = self._stand_in(text[start:end], before == "[", is_key)
        return end + len(quote)

    def _template(self, at: int, closer: str, is_raw: bool) -> int:
        """Blank an f-string's text or a field's format, up to `closer`. The fields are code."""
        text, start, is_format = self._text, at, closer == "}"
        while at < len(text) and not text.startswith(closer, at):
            if text.startswith("\\N{", at) and not is_raw:
                at = text.find("}", at) + 1 or len(text)
            elif text[at] == "\\":
                at += 1 if text[at + 1 : at + 2] in ("{", "}") else 2
            elif text.startswith("{{", at) and not is_format:
                at += 2
            elif text[at] == "{":
                self._blank(start, at, is_format)
                at = self.code(at + 1, in_field=True)
                if text.startswith(":", at):
                    at = self._template(at + 1, "}", is_raw)
                start = at = at + 1
            else:
                at += 1
        self._blank(start, at, is_format)
        return at

    def _blank(self, start: int, end: int, is_format: bool = False) -> None:
        if not (is_format and _NUMBER_FORMAT.fullmatch(self._text, start, end)):
            self.characters[start:end] = _blanks(self._text[start:end])
