"""Fitting the program's text into a width."""

from __future__ import annotations

import re

_BEFORE_A_LINK = re.compile(r"\n[ \t]*(?=\.[^\W\d])")  # a line that begins `.method`


def shorten(text: str, width: int) -> str:
    return text if len(text) <= width else text[: width - 1] + "…"


def one_line(text: str, width: int) -> str:
    """A long chain of methods loses its middle, since it is the last call that is meant."""
    links = [" ".join(link.split()) for link in _BEFORE_A_LINK.split(text)]
    if links[1:] and sum(map(len, links)) > width:
        room = max(width - len(links[-1]), width // 4)
        links = ["".join(links[:-1])[: room - 1], "…", links[-1]]
    return shorten("".join(links), width)
