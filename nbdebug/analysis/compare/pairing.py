"""Which node of one Run is which node of another.

Names alone will not do: one inserted line turns `h_1` into `h_2` from there on. So the two lists
of nodes are aligned like the lines of a diff, on ever less of what is known about each.
"""

from __future__ import annotations

import re
from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Iterator, Sequence
from difflib import SequenceMatcher

from nbdebug.run.model import Node
from nbdebug.run.run import Run

_COUNTER = re.compile(r"_\d+(?=[/:]|$)")
_MEANINGFUL = re.compile(r".*(_output_\d+|\D)")  # a value's name that is no mere serial number


def pair_nodes(a: Run, b: Run) -> dict[Node, Node]:
    left, right = ([node for node in run.nodes.values() if node.totals.count] for run in (a, b))
    if [(node.name, node.op_type) for node in left] == [(n.name, n.op_type) for n in right]:
        return dict(zip(left, right, strict=True))
    pairs = _rewritten(left, right)
    for key in _KEYS:
        taken = set(pairs.values())
        left = [node for node in left if node not in pairs]
        right = [node for node in right if node not in taken]
        found = _matches([key(a, node) for node in left], [key(b, node) for node in right])
        pairs.update((left[i], right[j]) for i, j in found)
    return pairs


def _rewritten(left: Sequence[Node], right: Sequence[Node]) -> dict[Node, Node]:
    """Nodes of two model files that make the same value with different ops, as after quantising."""

    def by_value(nodes: Sequence[Node]) -> dict[str, Node]:
        names = ((name, node) for node in nodes for name in _value_names(node)[:1])
        return {name: node for name, node in names if _MEANINGFUL.fullmatch(name)}

    makers = by_value(right)
    shared = ((node, makers[name]) for name, node in by_value(left).items() if name in makers)
    return {old: new for old, new in shared if old.op_type != new.op_type}


def _value_names(node: Node) -> list[str]:
    return list(node.attributes.get("_output_names", ()))


def _stem(name: str) -> str:
    return _COUNTER.sub("", name)


def _everything(run: Run, node: Node) -> Hashable:
    if node.stack:
        frames = (frame for frame in node.stack if frame.file in run.sources)
        lines = tuple(run.sources[frame.file].line(frame.line).strip() for frame in frames)
        return _code(run, node), lines
    settings = {key: value for key, value in node.attributes.items() if key[:1] != "_"}
    return _code(run, node), tuple(map(_stem, node.inputs)), repr(settings)


def _code(run: Run, node: Node) -> Hashable:
    return _stem(node.name), node.op_type, "".join(node.expression.split())


def _name_and_op(run: Run, node: Node) -> Hashable:
    return _stem(node.name), node.op_type


def _variable(run: Run, node: Node) -> Hashable:
    """The outermost name for a result, which stays when its code moves into a function."""
    # A model file's names for values add nothing to those of its nodes, and are many.
    named = run.aliases.items() if node.stack else ()
    aliases = (alias for alias, (name, _) in named if name == node.name)
    return _stem(min([node.name, *aliases], key=lambda name: name.count("/")))


def _expression(run: Run, node: Node) -> Hashable:
    return (node.op_type, "".join(node.expression.split())) if node.expression else node


_KEYS: tuple[Callable[[Run, Node], Hashable], ...] = (
    _everything,
    _code,
    _name_and_op,
    _variable,
    _expression,
)


def _matches(left: Sequence[Hashable], right: Sequence[Hashable]) -> Iterator[tuple[int, int]]:
    """Positions of equal keys: first those that line up, then those that have moved."""
    aligned = dict(_aligned(left, right))
    yield from aligned.items()
    spare: dict[Hashable, deque[int]] = defaultdict(deque)
    for j in sorted(set(range(len(right))) - set(aligned.values())):
        spare[right[j]].append(j)
    for i, key in enumerate(left):
        if i not in aligned and spare[key]:
            yield i, spare[key].popleft()


def _aligned(left: Sequence[Hashable], right: Sequence[Hashable]) -> Iterator[tuple[int, int]]:
    # The matcher is quadratic where keys repeat, so it gets only the middle, where the edits are.
    most = min(len(left), len(right))
    head = next((at for at in range(most) if left[at] != right[at]), most)
    tail = next((at for at in range(most - head) if left[~at] != right[~at]), most - head)
    yield from ((at, at) for at in range(head))
    yield from ((len(left) - at, len(right) - at) for at in range(1, tail + 1))
    middles = left[head : len(left) - tail], right[head : len(right) - tail]
    for i, j, size in SequenceMatcher(None, *middles, autojunk=False).get_matching_blocks():
        yield from ((head + i + at, head + j + at) for at in range(size))
