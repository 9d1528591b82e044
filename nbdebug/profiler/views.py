"""The views: from a Profile and options to the rows that are shown."""

from __future__ import annotations

from itertools import takewhile
from typing import NamedTuple

from nbdebug.profiler.filters import account_test, name_test, show_test, sort_rows
from nbdebug.profiler.layers import layer_tree
from nbdebug.profiler.lines import lines_tree
from nbdebug.profiler.model import ROOT, ZERO, Profile, ProfileNode, Row, add_up
from nbdebug.profiler.options import EVERYTHING, Options
from nbdebug.profiler.trees import code_tree, graph_tree, scope_tree
from nbdebug.profiler.workers import worker_tree

GROUP_TYPE = "_kTFScopeParent"
GRAPH_ROOT_TYPE = "_TFGraphParent"
_TREES = {
    "lines": lines_tree,
    "scope": scope_tree,
    "graph": graph_tree,
    "code": code_tree,
    "layer": layer_tree,
    "worker": worker_tree,
}


class View(NamedTuple):
    root: Row
    too_deep: int  # rows that `-max_depth` cut off, their descendants aside


def build_view(profile: Profile, options: Options) -> View:
    return _op_view(profile, options) if options.command == "op" else _tree_view(profile, options)


def _tree_view(profile: Profile, options: Options) -> View:
    root = _TREES[options.command](profile)
    _account(root, options)
    is_code = options.command == "code"
    parents = {child: row for row in _top_down(root) for child in row.children} if is_code else {}
    _move_to_start(root, profile, options)
    shown, too_deep = _filter(root, options)
    for row in reversed(shown):
        if options.account_displayed_op_only and not is_code:
            _add_total(row)
        if len(row.children) > 1:
            sort_rows(row.children, options)
    if is_code:
        _adopt_unshown(shown, parents)
    return View(root, too_deep)


def _top_down(root: Row) -> list[Row]:
    rows = [root]
    for row in rows:
        rows += row.children
    return rows


def _add_total(row: Row) -> None:
    children = row.children
    row.total = add_up([row.self, *[child.total for child in children]]) if children else row.self


def _account(root: Row, options: Options) -> None:
    """Work out self and total figures, and drop the rows that hold nothing accounted."""
    is_accounted = account_test(options)
    view = options.command
    has_members = view in ("code", "layer", "lines")
    if has_members:
        counts_empty_rows = options.account_type_regexes == EVERYTHING
    else:
        counts_empty_rows = is_accounted((GROUP_TYPE,))
    rows = _top_down(root)
    for row in rows[1:]:
        if has_members:
            row.nodes = [node for node in row.nodes if is_accounted(node.types)]
            row.self = add_up([node.figures for node in row.nodes])
            row.accounted = bool(row.nodes) or counts_empty_rows
        elif not row.nodes:
            row.accounted = counts_empty_rows
        elif is_accounted(row.nodes[0].types):
            row.accounted, row.self = True, row.nodes[0].figures
    if view == "graph" and not all(row.accounted for row in rows[1:]):
        rows = _splice_unaccounted(root)
    for row in reversed(rows):
        if row.children:
            row.children = [child for child in row.children if child.accounted or child.children]
        _add_total(row)


def _splice_unaccounted(root: Row) -> list[Row]:
    """Put each unaccounted row's children in its place. Returns the rest, parents first."""
    kept = [root]
    for parent in kept:
        pending, parent.children = parent.children[::-1], []
        while pending:
            row = pending.pop()
            if row.accounted:
                parent.children.append(row)
            else:
                pending += reversed(row.children)
        kept += parent.children
    return kept


def _move_to_start(root: Row, profile: Profile, options: Options) -> None:
    if options.start_name_regexes == EVERYTHING:
        return
    is_start = name_test(options.start_name_regexes)
    pending, root.children = root.children[::-1], []
    while pending:
        row = pending.pop()
        if is_start(row.name):
            root.children.append(row)
        else:
            pending += reversed(row.children)
    if options.command == "graph":
        # Inputs that went to a consumer which is no longer shown come back to the start nodes.
        afresh = graph_tree(profile, [row.nodes[0] for row in root.children])
        _account(afresh, options)
        root.children = afresh.children


def _filter(root: Row, options: Options) -> tuple[list[Row], int]:
    """Attach each shown row to its nearest shown ancestor. Returns them, parents first."""
    is_trimmed, is_shown = name_test(options.trim_name_regexes), show_test(options)
    drops_trimmed = options.command == "code"
    pending = [] if is_trimmed(root.name) else [(row, 2, root) for row in reversed(root.children)]
    root.children, shown, too_deep = [], [root], 0
    while pending:
        row, depth, parent = pending.pop()
        if depth > options.max_depth:
            too_deep += 1
            continue
        below, trimmed = row.children, is_trimmed(row.name)
        if is_shown(row) and not (trimmed and drops_trimmed):
            parent.children.append(row)
            shown.append(row)
            parent = row
        if below:
            row.children = []
            if not trimmed:
                pending += [(child, depth + 1, parent) for child in reversed(below)]
    return shown, too_deep


def _adopt_unshown(shown: list[Row], parents: dict[Row, Row]) -> None:
    """Give filtered rows' members to the nearest shown ancestor, so that exports lose none."""
    adopted: dict[Row, list[ProfileNode]] = {row: [] for row in shown}
    for row in shown:
        row.unshown = adopted[row]
    for row, parent in parents.items():
        if row not in adopted:
            adopted[row] = adopted[parent]
            adopted[row].extend(row.nodes)


def _op_view(profile: Profile, options: Options) -> View:
    root, rows = Row(ROOT), _op_rows(profile, options)
    _add_running_totals(root, rows)
    is_start = name_test(options.start_name_regexes or EVERYTHING)
    is_trimmed, is_shown = name_test(options.trim_name_regexes), show_test(options)
    first = next((at for at, row in enumerate(rows) if is_start(row.name)), len(rows))
    rows = list(takewhile(lambda row: not is_trimmed(row.name), rows[first:]))
    most = max(options.max_depth, 0)
    root.children = list(filter(is_shown, rows[:most]))
    if options.account_displayed_op_only:
        _add_running_totals(root, root.children)
    return View(root, sum(map(is_shown, rows[most:])))


def _op_rows(profile: Profile, options: Options) -> list[Row]:
    is_accounted = account_test(options)
    members: dict[str, list[ProfileNode]] = {}
    for node in profile.nodes:
        if is_accounted(node.types):
            members.setdefault(node.op, []).append(node)
    rows = [Row(op, members[op]) for op in sorted(members)]
    for row in rows:
        row.accounted, row.self = True, add_up([node.figures for node in row.nodes])
    sort_rows(rows, options)
    return rows


def _add_running_totals(root: Row, rows: list[Row]) -> None:
    """An op's total is its own figures and those of every later row."""
    root.total = ZERO
    for row in reversed(rows):
        root.total = row.total = add_up([row.self, root.total])
