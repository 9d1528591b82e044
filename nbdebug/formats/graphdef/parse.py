"""From a file's bytes to a GraphDef message, whether they are text or binary."""

from __future__ import annotations

import re
from contextlib import suppress
from typing import Any

from google.protobuf import message, text_format

from nbdebug.formats.graphdef.schema import ANNOTATIONS, GraphDef
from nbdebug.graph.errors import GraphError

_CONTROL_BYTES = re.compile(rb"[\x00-\x08\x0e-\x1f]")
_TOKEN = re.compile(r""""(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)*'|#[^\n]*|[{}<>]|[\w.+-]+""")
_LONGEST_REASON = 200


def parse_graph_def(content: bytes) -> Any:
    if not _CONTROL_BYTES.search(content, 0, 4096):
        # A stray byte becomes `\xe8`, which is how the text format itself writes that byte.
        return _parse_text(content.decode("utf-8-sig", "backslashreplace"))
    try:
        return GraphDef.FromString(content)
    except (message.DecodeError, UnicodeDecodeError):
        raise GraphError("it is truncated, or is not a GraphDef or an ONNX model") from None


def _parse_text(text: str) -> Any:
    try:
        with suppress(text_format.ParseError):  # most files have no annotations
            return text_format.Parse(text, GraphDef())
        return text_format.Parse(_without_annotations(text), GraphDef())
    except text_format.ParseError as error:
        line = error.GetLine()
        reason = re.sub(r"^\d+:\d+ : ('.*': )?", "", str(error))[:_LONGEST_REASON].rstrip(".")
        cut_short = line is not None and line >= text.rstrip().count("\n") + 1 > 1
        place = f"line {line}: " if line else ""
        hint = ". Is the file truncated?" if cut_short else ""
        raise GraphError(f"it is not a valid text GraphDef: {place}{reason}{hint}") from None
    except RecursionError:
        raise GraphError("its messages are nested too deeply") from None


def _without_annotations(text: str) -> str:
    """Blank out the annotation fields, keeping every line's number."""
    pieces, kept_from, start, depth = [], 0, None, 0
    for token in _TOKEN.finditer(text):
        word = token[0]
        if start is None:
            start = token.start() if word in ANNOTATIONS else None
        elif not word.startswith("#"):
            depth += (word in "{<") - (word in "}>")
            if depth <= 0:
                pieces += [text[kept_from:start], "\n" * text.count("\n", start, token.end())]
                kept_from, start, depth = token.end(), None, 0
    return "".join([*pieces, text[kept_from:]])
