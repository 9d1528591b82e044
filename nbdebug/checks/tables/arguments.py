"""Reading the arguments of a call on tables."""

from __future__ import annotations

from typing import Any, NamedTuple

from nbdebug import ops
from nbdebug.checks.registry import LiveOp, LiveTensor
from nbdebug.run.tables import Table, label_text

# What pandas raises for labels that it cannot compare or look up.
UNMATCHABLE = (TypeError, ValueError, KeyError, NotImplementedError)
# Their labels are matched. An Index or an array is taken in order.
ALIGNED = ("Series", "DataFrame", "DataArray", "Dataset")


class Setting(NamedTuple):
    """Columns that an op sets, with the argument that each gets."""

    columns: dict[str, Any]
    rows: Any = None  # the key that picks some of them; None for all


def given(op: LiveOp, name: str, position: int | None = None, default: Any = None) -> Any:
    return ops.argument(op.node, op.arguments, name, position, default)


def function_name(op: LiveOp) -> str:
    return op.node.callee.rpartition(".")[2]


def terms_of(op: LiveOp) -> list[Any]:
    """What an elementwise op's result is made of, from left to right."""
    terms = op.arguments[ops.roles(op.node, op.arguments).data]
    if op.node.callee.startswith("pandas.") and ops.is_a(op.node, "arithmetic"):
        terms = [op.arguments[0], given(op, "other", 1)]  # the rest are options
    return terms[::-1] if ops.is_a(op.node, "reflected") else terms


def is_labelled(argument: Any) -> bool:
    return isinstance(argument, LiveTensor) and argument.layout.container in ALIGNED


def table_of(argument: Any) -> Table | None:
    return argument.table() if isinstance(argument, LiveTensor) else None


def names_in(key: Any, table: Table) -> list[str]:
    """The columns that a key names; none if any of it is something else."""
    keys = key if type(key) is list else [key]
    if not all(_is_label(each) and label_text(each) in table.places for each in keys):
        return []
    return list(map(label_text, keys))


def _is_label(key: Any) -> bool:
    return all(map(_is_label, key)) if type(key) is tuple else type(key) in (str, int, float)


def setting_of(op: LiveOp, result: Table) -> Setting | None:
    """None for an op that sets no columns. A store that names none may have set any."""
    arguments, roles = op.arguments, ops.roles(op.node, op.arguments)
    if roles.is_part and roles.key is not None and roles.value is not None:
        key, value = arguments[roles.key], arguments[roles.value]
        if not result.has_columns:
            return Setting({"": value}, key)
        if names := names_in(key, result):
            return Setting(dict.fromkeys(names, value))
        if type(key) is tuple and len(key) == 2 and (names := names_in(key[1], result)):
            is_whole = type(key[0]) is slice and key[0] == slice(None)
            return Setting(dict.fromkeys(names, value), None if is_whole else key[0])
        return Setting(dict.fromkeys(result.places, value), ...)
    if not ops.is_a(op.node, "sets_columns", "gives_data") or not result.has_columns:
        return None
    if function_name(op) == "insert":
        pairs = [(given(op, "column", 2), given(op, "value", 3))]
    elif function_name(op) == "assign":
        pairs = [(name, given(op, name)) for name in op.node.keywords]
    else:
        entries = given(op, "data_vars", None, given(op, "data", 0))
        pairs = entries if type(entries) is list else []
    pairs = [pair for pair in pairs if type(pair) is tuple and len(pair) == 2]
    columns = {name: value for key, value in pairs for name in names_in(key, result)}
    return Setting(columns) if columns else None
