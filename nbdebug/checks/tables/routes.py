"""Which columns of a result an operand's bad columns can have fed."""

from __future__ import annotations

from collections.abc import Collection

from nbdebug import ops
from nbdebug.checks.registry import LiveOp, LiveTensor, tensors_in
from nbdebug.checks.tables.arguments import Setting, function_name, given, names_in
from nbdebug.run.tables import WITH_COLUMNS, Table, label_text

_MOST_MATCHED = 200  # new columns that are searched for an old one's name


def routes_of(
    op: LiveOp, operand: LiveTensor, kind: str, results: Collection[str], setting: Setting | None
) -> dict[str, list[str]]:
    """For each of its columns that has `kind`, those among `results` that it may have fed."""
    own = operand.bad_columns(kind)
    if not (own and results):
        return {name: [] for name in own}
    if setting is not None:
        return _through_setting(op, operand, own, results, setting)
    result = op.outputs[0].table() if len(op.outputs) == 1 else None
    if operand.layout.container not in WITH_COLUMNS:
        source = operand.table() if result and result.has_columns else None
        name = label_text(source.names.label(0)) if source else ""
        is_named = result and name in result.places and not ops.is_a(op.node, "elementwise")
        return {"": [each for each in results if each == name or not is_named]}
    source = operand.table()
    if list(results) == [""]:
        picked = _picked(op, source, result) if source else None
        return {name: [""] if not picked or name in picked else [] for name in own}
    if result is None or source is None:
        return {name: [name] if name in results else [*results][:_MOST_MATCHED] for name in own}
    return _by_name(op, own, results, source, result)


def _through_setting(
    op: LiveOp,
    operand: LiveTensor,
    own: Collection[str],
    results: Collection[str],
    setting: Setting,
) -> dict[str, list[str]]:
    fed = [
        name
        for name, value in setting.columns.items()
        if name in results and any(each is operand for each in tensors_in([value]))
    ]
    target = ops.roles(op.node, op.arguments).target or 0
    if operand is not op.arguments[target] or ops.is_a(op.node, "gives_data"):
        return {name: [name] if name in fed else fed for name in own}
    is_replaced = setting.rows is None and not ops.is_update(op.node)
    gone = setting.columns if is_replaced else ()
    return {name: [name] if name in results and name not in gone else [] for name in own}


def _picked(op: LiveOp, source: Table, result: Table | None) -> list[str]:
    """The columns of a frame that a Series or a number is from, if that is known."""
    if result is not None and not result.has_columns:
        name = label_text(result.names.label(0))
        if name in source.places and result.names.label(0) is not None:
            return [name]
    key = op.arguments[1] if len(op.arguments) > 1 and ops.is_a(op.node, "selection") else None
    return names_in(key[-1] if type(key) is tuple and key else key, source)


def _by_name(
    op: LiveOp, own: Collection[str], results: Collection[str], source: Table, result: Table
) -> dict[str, list[str]]:
    others = [table for each in op.operands if (table := each.table()) and table.has_columns]
    new = [name for name in results if all(name not in table.places for table in others)]
    is_renamed = ops.is_a(op.node, "move") and source.shape == result.shape
    named, routes = _named_aggregates(op, source), {}
    for name in own:
        if named:
            routes[name] = [each for each in results if named.get(each) == name]
        elif name in result.places:
            routes[name] = [name] if name in results else []
        elif is_renamed and result.name(source.places[name]) in new:
            routes[name] = [result.name(source.places[name])]
        else:  # as in "price_x", or ("price", "mean")
            alike = [each for each in new if name in each] if len(new) <= _MOST_MATCHED else []
            routes[name] = alike or new
    return routes


def _named_aggregates(op: LiveOp, source: Table) -> dict[str, str]:
    """For `agg(total=("price", "sum"))`, each new column's source; nothing unless all are known."""
    if function_name(op) not in ("agg", "aggregate") or "GroupBy" not in op.node.callee:
        return {}
    pairs = {name: given(op, name) for name in op.node.keywords}
    found = {
        name: column
        for name, pair in pairs.items()
        if type(pair) is tuple and len(pair) == 2
        for column in names_in(pair[0], source)
    }
    return found if len(found) == len(pairs) else {}
