"""The data flow as boxes and arrows. Each open scope is laid out alone, then as one box."""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any

from nbdebug.display import formatting
from nbdebug.display.views.catalog import Catalog, is_bad
from nbdebug.display.views.earlier import is_earlier
from nbdebug.display.views.layout import OUTER, Edge, Layout, Point, Size, lay_out
from nbdebug.display.views.scopes import Part, ScopeTree
from nbdebug.run.model import Node, Tensor

_OPENING_BOXES = 36
_MOST_BOXES = 150
_MOST_EDGES = 260
_MOST_BENDS = 1200
_BOX_HEIGHT = 38
_CHARACTER, _CAPTION_CHARACTER = 7.3, 6.1  # pixels, in graph.css's monospaced fonts
_LONGEST_LABEL, _LONGEST_NAME = 24, 80
_MARGIN = 12
_HEADING = 28


def graph_view(
    catalog: Catalog,
    tree: ScopeTree,
    selected: Tensor | None,
    step: int | None,
    toggled: Mapping[str, bool],
    chain: Sequence[Node],
    was_open: Sequence[str] = (),
) -> dict[str, Any]:
    """`toggled` has the scopes that the user opened or closed; `chain` runs cause to symptom."""
    if not tree.leaves:
        return {"note": "No operation was recorded."}
    leaf = tree.leaves.get(selected.node.name) if selected else None
    path = _path(tree, [tree.leaves[node.name] for node in chain if node.name in tree.leaves])
    drawing = _Drawing(tree, _open_scopes(tree, leaf, toggled, was_open, path))
    marked = {drawing.shown_as(part) for part in path}
    tones = _tones(catalog, tree, step)
    chosen = drawing.shown_as(leaf) if leaf else None
    slowest = max(part.nanos for part in drawing.corners if part not in drawing.opened) or 1
    boxes = [
        {
            "key": part.key,
            "kind": "open" if part in drawing.opened else part.node.kind if part.node else "closed",
            "label": _label(part),
            "caption": _caption(part),
            "box": [round(n) for n in (*corner, *drawing.sizes[part])],
            "tone": tones.get(part, ""),
            "time": formatting.duration(part.nanos or None),
            "heat": round(min(part.nanos / slowest, 1), 2),
            "path": part in marked,
        }
        for part, corner in drawing.corners.items()
    ]
    edges = sorted(drawing.edges, key=lambda e: not (chosen in e or marked.issuperset(e)))
    routes = [drawing.route(tail, head) for tail, head in edges[:_MOST_EDGES]]
    if sum(map(len, routes)) > _MOST_BENDS:
        routes = [[route[0], route[-1]] for route in routes]
    return {
        "boxes": boxes,
        "edges": [
            ([round(n) for point in route for n in point], marked.issuperset(edge))
            for edge, route in zip(edges, routes, strict=False)
        ],
        "size": [round(n) for n in drawing.sizes[tree.root]],
        "selected": chosen.key if chosen else "",
        "omitted": max(len(edges) - _MOST_EDGES, 0),
    }


def _label(part: Part) -> str:
    is_name = part.key.removesuffix("/").endswith(part.label)
    return formatting.one_line(part.label, _LONGEST_NAME if is_name else _LONGEST_LABEL)


def _caption(part: Part) -> str:
    if part.node is None:
        return formatting.plural(part.size, "node")
    count = part.node.totals.count
    op_type = formatting.shorten(part.node.op_type, _LONGEST_LABEL)
    return f"{op_type} ×{count:,}" if count > 1 else op_type


def _open_scopes(
    tree: ScopeTree,
    leaf: Part | None,
    toggled: Mapping[str, bool],
    was_open: Sequence[str],
    path: set[Part],
) -> set[Part]:
    """The user's latest choices, the selection's scopes, those already open, then what fits."""
    opened, count = {tree.root}, len(tree.root.parts)
    scopes = [tree.root]
    for scope in scopes:
        scopes += [part for part in scope.parts if part.parts]
    by_key = {scope.key: scope for scope in scopes}
    asked = [by_key[key] for key in reversed(list(toggled)) if toggled[key] and key in by_key]
    wishes = [(scope, _MOST_BOXES) for scope in asked]
    if leaf and leaf.parent:
        wishes.append((leaf.parent, _MOST_BOXES))
    wishes += [(by_key[key], _MOST_BOXES) for key in was_open]
    if aside := {scope for scope in tree.root.parts if scope.is_aside and scope not in asked}:
        scopes = [scope for scope in scopes if aside.isdisjoint([scope, *scope.ancestors()])]
    wishes += [(scope, _MOST_BOXES) for scope in scopes if not path.isdisjoint(scope.parts)]
    if len(tree.leaves) + len(scopes) <= 2 * _OPENING_BOXES:
        wishes += [(scope, _OPENING_BOXES) for scope in scopes]
    for scope, limit in wishes:
        needed = [part for part in (scope, *scope.ancestors()) if part not in opened]
        while closed := [at for at, part in enumerate(needed) if toggled.get(part.key) is False]:
            needed = needed[closed[-1] + 1 :]
        more = sum(len(part.parts) for part in needed)
        if count + more <= limit:
            opened.update(needed)
            count += more
    return opened


def _tones(catalog: Catalog, tree: ScopeTree, step: int | None) -> dict[Part, str]:
    """The worst health in this step of each node, and of each scope."""
    tones: dict[Part, str] = {}
    bad = (
        catalog.bad
        if step is None
        else catalog.bad & ((catalog.steps == step) | (catalog.steps < 0))
    )
    earlier = (name for name, node in catalog.run.nodes.items() if is_earlier(node))
    inherited = [t for name in earlier for t in catalog.run.tensors_by_node[name] if is_bad(t)]
    for tensor in [*inherited, *(catalog.tensors[at] for at in bad.nonzero()[0].tolist())]:
        leaf = tree.leaves.get(tensor.node.name)
        if leaf and tones.get(leaf) != "nan":
            for part in (leaf, *leaf.ancestors()):
                tones[part] = max(tones.get(part, ""), catalog.blame.alarm(tensor))
    return tones


def _path(tree: ScopeTree, stages: Sequence[Part]) -> set[Part]:
    """The stages, and the nodes on a shortest way from each to the next."""
    path = set(stages)
    producers: dict[Part, list[Part]] = defaultdict(list)
    for tail, head in tree.edges if len(path) > 1 else ():
        producers[head].append(tail)
    for cause, effect in pairwise(stages):
        feeds: dict[Part, Part] = {}
        queue = deque([effect])
        while queue and cause not in feeds:
            head = queue.popleft()
            found = [tail for tail in producers[head] if tail not in feeds and tail is not effect]
            feeds |= dict.fromkeys(found, head)
            queue += found
        while cause in feeds:
            cause = feeds[cause]
            path.add(cause)
    return path


class _Drawing:
    """Where every visible box and arrow goes."""

    def __init__(self, tree: ScopeTree, opened: set[Part]) -> None:
        self.opened = opened
        self._shown: dict[Part, Part] = {}
        pairs = ((self.shown_as(tail), self.shown_as(head)) for tail, head in tree.edges)
        self.edges = {pair: _legs(*pair) for pair in dict.fromkeys(pairs) if pair[0] is not pair[1]}
        self.sizes: dict[Part, Size] = {}
        self.corners: dict[Part, Point] = {}
        self._layouts: dict[Part, Layout] = {}
        self._origins: dict[Part, Point] = {}
        self._measure(tree.root)
        self._place(tree.root, (0, 0))

    def shown_as(self, leaf: Part) -> Part:
        """The node itself, or the outermost closed scope that hides it."""
        if leaf not in self._shown:
            parent = leaf.parent
            is_visible = parent is None or parent in self.opened
            self._shown[leaf] = leaf if is_visible or not parent else self.shown_as(parent)
        return self._shown[leaf]

    def _measure(self, part: Part) -> Size:
        label = len(_label(part)) + (2 if part.parts else 0)
        remark = max(len(formatting.duration(part.nanos)), len("NaN"))
        caption = len(_caption(part)) + 1 + remark
        width = max(label * _CHARACTER, caption * _CAPTION_CHARACTER) + 20
        self.sizes[part] = (width, _BOX_HEIGHT)
        if part in self.opened:
            edges = [edge for legs in self.edges.values() for scope, edge in legs if scope is part]
            layout = self._layouts[part] = lay_out([self._measure(p) for p in part.parts], edges)
            inner_width, inner_height = layout.size
            heading = _HEADING if part.parent else _MARGIN
            clear = min(2 * (label * _CHARACTER + 14), 180)  # of an edge down its middle
            self.sizes[part] = (
                max(inner_width + 2 * _MARGIN, width, clear),
                inner_height + heading + _MARGIN,
            )
        return self.sizes[part]

    def _place(self, scope: Part, corner: Point) -> None:
        layout = self._layouts[scope]
        left = corner[0] + (self.sizes[scope][0] - layout.size[0]) / 2
        top = corner[1] + (_HEADING if scope.parent else _MARGIN)
        self._origins[scope] = (left, top)
        for part, (x, y) in zip(scope.parts, layout.corners, strict=True):
            self.corners[part] = (left + x, top + y)
            if part in self.opened:
                self._place(part, self.corners[part])

    def route(self, tail: Part, head: Part) -> list[Point]:
        """From the bottom of one box to the top of the other, round the boxes in between."""
        bends = [
            (self._origins[scope][0] + x, self._origins[scope][1] + y)
            for scope, edge in self.edges[tail, head]
            for x, y in self._layouts[scope].routes.get(edge, ())
        ]
        straight = [
            bend
            for at, bend in enumerate(bends)
            if not 0 < at < len(bends) - 1 or abs(bends[at - 1][0] - bends[at + 1][0]) > 0.5
        ]
        return [self._port(tail, 1), *straight, self._port(head, 0)]

    def _port(self, part: Part, down: int) -> Point:
        (x, y), (width, height) = self.corners[part], self.sizes[part]
        return x + width / 2, y + height * down


def _legs(tail: Part, head: Part) -> list[tuple[Part, Edge]]:
    """An edge's way out of the scopes round its tail, across, and into those round its head."""
    tails, heads = ([part, *part.ancestors()] for part in (tail, head))
    while tails[-2] is heads[-2]:
        del tails[-1], heads[-1]
    common = tails[-1]
    across = (common.parts.index(tails[-2]), common.parts.index(heads[-2]))
    if across[0] > across[1]:
        return []
    outward = [(scope, (scope.parts.index(part), OUTER)) for part, scope in pairwise(tails[:-1])]
    inward = [(scope, (OUTER, scope.parts.index(part))) for part, scope in pairwise(heads[:-1])]
    return [*outward, (common, across), *reversed(inward)]
