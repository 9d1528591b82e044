"""A Run that can be passed on: the same evidence, without the program's strings and paths."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from nbdebug.ops import is_graph_node
from nbdebug.redaction.code import Code
from nbdebug.redaction.copying import Copier, with_texts
from nbdebug.redaction.files import hide_paths, without_folders
from nbdebug.redaction.leftovers import withhold_leftovers
from nbdebug.redaction.messages import redact_message, redact_note
from nbdebug.redaction.strings import Strings
from nbdebug.run.model import Event
from nbdebug.run.run import Run

_BACKTICKED = re.compile(r"`([^`]*)`")
_MAY_HOLD_TEXT = frozenset({str, bytes, tuple, list})


def redact(run: Run) -> Run:
    """A copy that holds no text of the program's but its code and what the analyses need.

    `save_run` says what stays. The arrays are shared with `run`, which is not changed.
    """
    strings = Strings(run)
    for execution in run.executions:
        if not _MAY_HOLD_TEXT.isdisjoint(map(type, execution.arguments)):
            strings.note_needs(execution)
    copier = Copier(run, strings)
    new = copier.run()
    # Only now is it known which strings the ops needed, and so which literals stay.
    used = dict.fromkeys(loop for passes in copier.old_passes for loop, _ in passes)
    code = Code(run, used, strings)
    new.sources = code.sources
    for node in new.nodes.values():
        whole, node.expression = node.expression, code.expression(node)
        if not is_graph_node(node) and (texts := node.attributes.get("arguments")):
            node.attributes["arguments"] = [code.part(t, whole, node.expression) for t in texts]
        for name in node.attributes.keys() & {"call", "inner_expression"}:
            node.attributes[name] = code.blank(node.attributes[name])
    new.loops = [
        copier.loops[loop]
        for loop in run.loops
        if loop in used or loop.executions or loop.span is None or code.has(loop.span)
    ]
    for loop in new.loops:
        loop.header = code.blank(loop.header)
    new.workers = [replace(each, name="") if "://" in each.name else each for each in run.workers]
    _redact_sentences(run, new, code, strings)
    hide_paths(new)
    withhold_leftovers(new)
    return new


def _redact_sentences(run: Run, new: Run, code: Code, strings: Strings) -> None:
    note = partial(redact_note, strings=strings)
    new.notes = list(map(note, run.notes))
    new.unseen = [replace(u, name=note(u.name), reason=note(u.reason)) for u in run.unseen]
    new.unchecked = [
        replace(u, what=code.blank(u.what), reason=note(u.reason)) for u in run.unchecked
    ]
    message = ""
    if failure := run.failure:
        message = redact_message(run, failure, strings)
        stack = tuple(filter(code.recorded_in, failure.stack))
        new.failure = replace(failure, message=message, stack=stack)
    for event in new.events:
        if event.kind == "inherited":
            event.details = _redact_findings(event.details, code.blank_quoted)
        elif not _is_about_labels(event):
            event.details = with_texts(event.details, lambda text: note(str(text)))
        if event.kind == "exception" and "error" in event.details:  # a worker's copy of the failure
            event.details["error"][1] = message


def _is_about_labels(event: Event) -> bool:
    """Its details hold only a table's labels and keys, which its finding names."""
    return event.kind.endswith("_rows") or "routes" in event.details or "labels" in event.details


def _redact_findings(part: Any, blank: Callable[[str], str], key: str = "") -> Any:
    """Those of earlier cells are ready worded, and quote their code between backticks."""
    if isinstance(part, dict):
        return {name: _redact_findings(item, blank, name) for name, item in part.items()}
    if isinstance(part, list):
        return [_redact_findings(item, blank, key) for item in part]
    if not isinstance(part, str) or key in ("tensor", "columns", "rows"):
        return part
    if key == "task":
        return without_folders(part)
    if key in ("loop", "operands"):
        return blank(part)
    return _BACKTICKED.sub(lambda quoted: f"`{blank(quoted[1])}`", part)
