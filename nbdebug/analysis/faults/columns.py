"""Following a table's gaps and infs from op to op, a column at a time."""

from __future__ import annotations

from typing import Any

from nbdebug.analysis.faults.lineage import Lineage, Operand, tensor_of
from nbdebug.run.model import Event, Execution, Rewritten, Tensor, operands_in

Columns = frozenset[str] | None  # None for any


def is_table_event(event: Event) -> bool:
    return "routes" in event.details


def carried(event: Event, position: int, kind: str, columns: Columns) -> tuple[bool, Columns]:
    """Whether an op works on any of these columns of an operand, and where they go."""
    details = event.details
    passes = kind in details["passes"][position]
    if details.get("routes") is None:
        return True, None if passes else frozenset()
    routes = details["routes"][position][kind]
    is_any = columns is None or "" in columns or "" in routes
    own = list(routes) if is_any else [name for name in routes if name in (columns or ())]
    used = details["uses"] if position == 0 else None
    is_read = bool(own) and (used is None or not set(used).isdisjoint(own))
    return is_read or not routes, frozenset(end for name in own for end in routes[name])


def step_back(
    lineage: Lineage, execution: Execution, result: Tensor, at: Any, kind: str
) -> tuple[Operand, tuple[int, ...] | None, bool] | None:
    """The operand that a bad column came from, a bad cell of it, and whether that is a guess.

    None if the op made them.
    """
    events = lineage.table_events.get(execution.node, [])
    earlier = [event for event in events if event.execution.id <= execution.id]
    table = result.table
    name = table.name(at[-1]) if table and table.has_columns and at else None
    for event in earlier[::-1]:
        made = event.details["made"].get(kind, {}).get("cause", {}).get("columns", ())
        if made and (name is None or name in made):
            return None
        operands = list(operands_in(execution.arguments))
        found = [
            (operand, own)
            for operand, routes in zip(operands, event.details["routes"] or (), strict=False)
            for own, ends in routes[kind].items()
            if ends and (name is None or name in ends)
        ]
        if found:
            operand, own = found[0]
            return operand, _first_bad(operand, own, kind), len(found) > 1
    return None


def _first_bad(operand: Operand, name: str, kind: str) -> tuple[int, ...] | None:
    table = tensor_of(operand).table
    if table is None or isinstance(operand, Rewritten) or name not in table.places:
        return None
    mask = table.column(table.places[name]).mask(kind)
    return table.first_of(table.places[name], mask) if mask is not None and mask.any() else None
