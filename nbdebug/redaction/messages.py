"""Sentences that may quote the program: an exception's message, and nbdebug's own notes."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

from nbdebug import ops
from nbdebug.ops import is_graph_node
from nbdebug.ops.tables import PACKAGES
from nbdebug.redaction.files import without_folders
from nbdebug.redaction.strings import TEXT_DTYPES, Strings, strings_in
from nbdebug.redaction.vocabulary import ARRAY_LIBRARIES, MESSAGE_WORDS, is_dtype
from nbdebug.run.model import Execution, Failure, Opaque
from nbdebug.run.run import Run
from nbdebug.run.withheld import BLANK

_GAP = BLANK * 3
_QUOTED = re.compile(r"""(?<!\w)b?(['"])((?:\\.|(?!\1).)*)(?:\1|$)""", re.DOTALL)
_ERROR = re.compile(
    r"\b((?:raised|failed with) \w*).*(?= (?:on|in) \S+, )|\b([A-Z]\w*)\(.*\)", re.S
)
_WORD = re.compile(r"([(\[]*)(\S+?)([)\].,:;]*)(?!\S)")
_SHAPE = re.compile(r"\d+(?:,\d*)+")


def redact_note(text: str, strings: Strings) -> str:
    """nbdebug's own sentence, without the errors, strings and folders that it quotes."""
    text = _ERROR.sub(lambda error: f"{error[1] or error[2]}({_GAP})", text)
    text = _QUOTED.sub(lambda q: q[0] if strings.keeps_literal(q[2], True) else f"'{_GAP}'", text)
    return without_folders(text)


def redact_message(run: Run, failure: Failure, strings: Strings) -> str:
    """All that an array library said about numbers. Of any other message, the common words."""
    raised = [event.execution for event in run.events if event.kind == "exception"][-1:]
    first, newline, rest = failure.message.partition("\n")
    known = {str(size) for each in raised for tensor in each.inputs for size in tensor.shape}
    known.update(run.nodes)
    if raised and _saw_only_numbers(raised[0], failure, strings):
        if not is_graph_node(raised[0].node):
            return failure.message
        return first + newline + _common_words(rest, known)  # the rest quotes the node's source
    message = failure.message
    for text in sorted(strings.withheld(), key=len, reverse=True):
        if isinstance(text, str) and text in message:
            message = re.sub(rf"(?<!\w){re.escape(text)}(?!\w)", _GAP, message)
    return _common_words(message, known)


def _saw_only_numbers(execution: Execution, failure: Failure, strings: Strings) -> bool:
    node = execution.node
    if any(
        t.dtype in (*TEXT_DTYPES, "structured") or t.layout.is_labelled for t in execution.inputs
    ):
        return False
    if not strings.withheld().isdisjoint(strings_in([execution.arguments, node.attributes])):
        return False
    if is_graph_node(node):
        return failure.type_name == "OpError" and not node.op_type.endswith("PyFunc")
    # Deeper frames are the user's own code, as in a callback.
    span, last = node.span, failure.stack[-1] if failure.stack else None
    is_own = span and last and last.file == span.file and span.line <= last.line <= span.end_line
    has_objects = any(isinstance(item, Opaque) for item in _leaves(execution.arguments))
    return (
        bool(is_own)
        and node.callee.startswith(ARRAY_LIBRARIES)
        and not has_objects
        and ops.library_of(node) not in PACKAGES
    )


def _leaves(value: Any) -> Iterator[Any]:
    for item in value:
        yield from _leaves(item) if type(item) in (tuple, list) else [item]


def _common_words(text: str, known: set[str]) -> str:
    def word(match: re.Match[str]) -> str:
        core = match[2]
        is_number = _SHAPE.fullmatch(core) or (len(core) == 1 and core.isdigit())
        is_known = core.strip("'").removesuffix(":0") in known
        is_common = core.lower() in MESSAGE_WORDS or (len(core) > 4 and is_dtype(core))
        return match[0] if is_number or is_common or is_known else f"{match[1]}{_GAP}{match[3]}"

    return _WORD.sub(
        word, _QUOTED.sub(lambda quoted: quoted[0] if quoted[2] in known else _GAP, text)
    )
