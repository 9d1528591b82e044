"""Watches on single graph tensors, for `Session.run(..., options=...)`."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

from nbdebug.run.errors import InputError, compile_regex, unknown
from nbdebug.run.model import Node
from nbdebug.run.names import IDENTITY
from nbdebug.run.selection import Watch

_PATTERNS = ("node_name", "op_type", "tensor_dtype")


class DescribedGraph(Protocol):
    def describe_nodes(self) -> Sequence[Node]: ...


@dataclass(slots=True)
class DebugTensorWatch:
    node_name: str
    output_slot: int = 0
    debug_ops: list[str] = field(default_factory=lambda: [IDENTITY])
    debug_urls: list[str] = field(default_factory=list)
    tolerate_debug_op_creation_failures: bool = False


@dataclass(slots=True)
class DebugOptions:
    debug_tensor_watch_opts: list[DebugTensorWatch] = field(default_factory=list)
    global_step: int = -1
    unmatched: list[str] = field(default_factory=list)  # a note for each empty selection


@dataclass(slots=True)
class RunOptions:
    """The watches for a `Session.run` call."""

    debug_options: DebugOptions = field(default_factory=DebugOptions)


def add_debug_tensor_watch(
    run_options: RunOptions,
    node_name: str,
    output_slot: int = 0,
    debug_ops: str | Iterable[str] = IDENTITY,
    debug_urls: str | Iterable[str] | None = None,
    tolerate_debug_op_creation_failures: bool = False,
    global_step: int | None = None,
) -> None:
    """Watch one tensor. With no URL its dumps are kept in the Run alone.

    The call fails if there is no such tensor. `tolerate_debug_op_creation_failures` skips a debug
    op that is unknown or cannot take the dtype. A Run holds one dump of a tensor for each debug
    op's name, so of two watches that differ only in attributes the later wins. A URL gets both.
    """
    options = _debug_options(run_options)
    if not isinstance(node_name, str) or re.fullmatch(r"[^:]+:\d+", node_name):
        raise InputError(
            f"node_name is a node's name without a slot, such as 'h', not {node_name!r}. "
            "Give the slot as output_slot."
        )
    ops, urls = _as_list(debug_ops), _as_list(debug_urls)
    options.debug_tensor_watch_opts.append(
        DebugTensorWatch(node_name, output_slot, ops, urls, tolerate_debug_op_creation_failures)
    )
    if global_step is not None:
        options.global_step = global_step


def watch_graph(
    run_options: RunOptions,
    graph: DescribedGraph,
    debug_ops: str | Iterable[str] = IDENTITY,
    debug_urls: str | Iterable[str] | None = None,
    node_name_regex_allowlist: str | None = None,
    op_type_regex_allowlist: str | None = None,
    tensor_dtype_regex_allowlist: str | None = None,
    tolerate_debug_op_creation_failures: bool = False,
    global_step: int | None = None,
    **whitelists: str | None,
) -> None:
    """Watch the tensors that every given regex matches. `*_whitelist` keywords work too."""
    given = node_name_regex_allowlist, op_type_regex_allowlist, tensor_dtype_regex_allowlist
    rule = _rule(given, whitelists, "allowlist", "whitelist")
    rest = tolerate_debug_op_creation_failures, global_step
    _watch_all(run_options, graph, rule, debug_ops, debug_urls, rest)


def watch_graph_with_denylists(
    run_options: RunOptions,
    graph: DescribedGraph,
    debug_ops: str | Iterable[str] = IDENTITY,
    debug_urls: str | Iterable[str] | None = None,
    node_name_regex_denylist: str | None = None,
    op_type_regex_denylist: str | None = None,
    tensor_dtype_regex_denylist: str | None = None,
    tolerate_debug_op_creation_failures: bool = False,
    global_step: int | None = None,
    **blacklists: str | None,
) -> None:
    """Watch the tensors that no given regex matches. `*_blacklist` keywords work too."""
    given = node_name_regex_denylist, op_type_regex_denylist, tensor_dtype_regex_denylist
    rule = _rule(given, blacklists, "denylist", "blacklist")
    rest = tolerate_debug_op_creation_failures, global_step
    _watch_all(run_options, graph, rule, debug_ops, debug_urls, rest)


watch_graph_with_blacklists = watch_graph_with_denylists


def _rule(
    given: Sequence[str | None], older: dict[str, str | None], suffix: str, older_suffix: str
) -> Watch:
    keywords = [f"{name}_regex_{end}" for end in (suffix, older_suffix) for name in _PATTERNS]
    for keyword in older:
        if keyword not in keywords:
            raise unknown("keyword", keyword, keywords)
    patterns = []
    for pattern, keyword, older_keyword in zip(given, keywords, keywords[3:], strict=False):
        if pattern and older.get(older_keyword):
            raise InputError(f"{keyword} and {older_keyword} are one option. Give only one.")
        patterns.append(pattern or older.get(older_keyword))
        compile_regex(patterns[-1], keyword)
    return Watch(patterns[0], patterns[1], patterns[2], exclude=suffix == "denylist")


def _watch_all(
    run_options: RunOptions,
    graph: DescribedGraph,
    rule: Watch,
    debug_ops: str | Iterable[str],
    debug_urls: str | Iterable[str] | None,
    rest: tuple[bool, int | None],
) -> None:
    ops, urls = _as_list(debug_ops), _as_list(debug_urls)
    if not ops:
        raise InputError(f"debug_ops is empty. Leave it out for {IDENTITY}.")
    if debug_urls is not None and not urls:
        raise InputError("debug_urls is empty. Give file://DIR, or leave it out to write no files.")
    if not hasattr(graph, "describe_nodes"):
        raise InputError(f"Expected a Graph, such as session.graph, not {type(graph).__name__}.")
    options, (tolerate, global_step) = _debug_options(run_options), rest
    selected = [
        DebugTensorWatch(node.name, slot, list(ops), list(urls), tolerate)
        for node in graph.describe_nodes()
        for slot, dtype in enumerate(node.attributes["output_dtypes"])
        if rule.matches([node.name, *_file_name(node, slot)], node.op_type, dtype) != rule.exclude
    ]
    options.debug_tensor_watch_opts += selected
    if not selected:
        options.unmatched.append(
            f"The watch `{rule}` selected no tensor (regexes match from the start)."
        )
    if global_step is not None:
        options.global_step = global_step


def _file_name(node: Node, slot: int) -> list[str]:
    """The name that a model file gives an output, if it gives one."""
    return [name for name in node.attributes.get("_output_names", ())[slot : slot + 1] if name]


def _debug_options(run_options: RunOptions) -> DebugOptions:
    if not isinstance(run_options, RunOptions):
        given = type(run_options).__name__
        raise InputError(f"The first argument must be a nbdebug.RunOptions(), not {given}.")
    return run_options.debug_options


def _as_list(given: Any) -> list[str]:
    if isinstance(given, str | os.PathLike):
        return [os.fspath(given)] if given else []
    return list(map(str, given or ()))
