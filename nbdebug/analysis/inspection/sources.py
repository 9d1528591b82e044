"""`ps` and `ls`: the cells and files that made the nodes."""

from __future__ import annotations

import os
from collections import Counter, defaultdict
from typing import NamedTuple

from nbdebug.analysis.inspection.tables import Table
from nbdebug.ops import is_graph_node
from nbdebug.run import listing
from nbdebug.run.errors import InputError, compile_regex, unknown
from nbdebug.run.model import Node
from nbdebug.run.run import Run
from nbdebug.run.source import is_library_file


class SourceRow(NamedTuple):
    label: str  # "Cell 3" or "model.py"
    path: str
    is_library: bool
    nodes: int
    tensors: int
    dumps: int


class SourceLine(NamedTuple):
    number: int
    text: str
    names: tuple[str, ...]  # of the nodes, or dumped tensors, with this line in their stack


def list_source(
    run: Run, *, path_filter: str | None = None, node_name_filter: str | None = None
) -> Table[SourceRow]:
    """A row for each file in a creation stack, the user's first."""
    paths = compile_regex(path_filter, "path_filter")
    names = compile_regex(node_name_filter, "node_name_filter")
    dumps: Counter[str] = Counter()
    for tensor in listing.in_view(run, run.all_tensors):
        dumps[tensor.node.name] += len(tensor.debug_ops)
    by_file: dict[str, list[Node]] = defaultdict(list)
    for name in listing.nodes_named(run, names) if names else run.nodes:
        for file in {frame.file for frame in run.nodes[name].stack}:
            by_file[file].append(run.nodes[name])
    rows = [
        SourceRow(
            label_in(run, file),
            file,
            is_library_file(file),
            len(nodes),
            sum(map(_output_count, nodes)),
            sum(dumps[node.name] for node in nodes),
        )
        for file, nodes in by_file.items()
        if not paths or paths.match(file) or paths.match(label_in(run, file))
    ]
    return Table(sorted(rows, key=_file_order))


def print_source(run: Run, file: str = "", *, tensors: bool = False) -> Table[SourceLine]:
    """The lines of a cell or file, each with what it made."""
    path = find_source(run, file)
    dumped: dict[str, set[str]] = defaultdict(set)
    for tensor in listing.in_view(run, run.all_tensors):
        dumped[tensor.node.name].add(tensor.name)
    made: dict[int, set[str]] = defaultdict(set)
    for node in run.nodes.values():
        for frame in node.stack:
            if frame.file == path:
                made[frame.line] |= dumped[node.name] if tensors else {node.name}
    lines = run.sources[path].lines
    return Table(
        SourceLine(number, text, tuple(sorted(made[number])))
        for number, text in enumerate(lines if lines[-1] else lines[:-1], 1)
    )


def find_source(run: Run, text: str) -> str:
    """The key in `run.sources` for a path, a file's name, "Cell 3" or "3"; for "", the main one."""
    if not run.sources:
        raise InputError("This run holds no source: its nodes came from a file.")
    if not text:
        stacks = [node.stack for node in run.nodes.values() if node.totals.count]
        outermost = Counter(s[0].file for s in stacks if s and s[0].file in run.sources)
        return max(run.sources, key=outermost.__getitem__)
    for path in (text, os.path.abspath(os.path.expanduser(text))):
        if path in run.sources:
            return path
    folded = text.casefold().replace(" ", "")
    found = [
        path
        for path, source in run.sources.items()
        if source.label.casefold().replace(" ", "") in (folded, f"cell{folded}")
        or path.replace("\\", "/").endswith("/" + text.replace("\\", "/"))
    ]
    if len(found) > 1:
        raise InputError(f"{text!r} is ambiguous. Did you mean {' or '.join(found)}?")
    if not found:
        raise unknown("source", text, (source.label for source in run.sources.values()))
    return found[0]


def label_in(run: Run, file: str) -> str:
    return run.sources[file].label if file in run.sources else file


def _output_count(node: Node) -> int:
    if is_graph_node(node):
        return len(node.attributes["output_dtypes"])
    return max((len(signature.outputs) for signature in node.signatures), default=0)


def _file_order(row: SourceRow) -> tuple[bool, int, str]:
    # A cell's path is a hash, so cells go by their number.
    number = row.label.removeprefix("Cell ")
    return row.is_library, int(number) if number.isdecimal() else -1, row.path
