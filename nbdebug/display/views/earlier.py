"""Tensors of earlier cells in a later Run: which cell each ran in, and its value from there."""

from __future__ import annotations

from dataclasses import replace

from nbdebug.history import history
from nbdebug.history.cells import Cell
from nbdebug.run.errors import InputError
from nbdebug.run.merging import full_name
from nbdebug.run.model import Node, Tensor
from nbdebug.run.run import Run


def is_earlier(node: Node) -> bool:
    return node.kind == "earlier"


def cell_number(name: str) -> int:
    """Given the name of an earlier node or tensor, such as `cell_3/z`."""
    return int(name.partition("/")[0].split("_")[1])


def cell_label(name: str) -> str:
    return f"Cell {cell_number(name)}"


def cell_of(kept: history.History, scope: str) -> Cell:
    """A cell that made several recordings has a scope for each."""
    for cell in kept.cells.values():
        if cell.scope == scope:
            return cell
    raise InputError(f"The history no longer has {cell_label(scope)}.")


def earlier_inputs(run: Run, node: Node) -> list[Tensor]:
    """The tensors of earlier cells by which a value came to a node."""
    producers = (run.nodes.get(name.rpartition(":")[0]) for name in node.inputs)
    return [run.tensors_by_node[each.name][-1] for each in producers if each and is_earlier(each)]


def with_value(tensor: Tensor) -> Tensor:
    """A later Run copies only small values. A large one is borrowed while its own cell has it."""
    if tensor.has_value or not is_earlier(tensor.node) or not (kept := history.current()):
        return tensor
    scope, _, name = full_name(tensor).partition("/")
    try:
        own = cell_of(kept, scope).run.tensor(name)
    except InputError:
        return tensor
    # A Run from a file may name a cell of another kernel.
    facts = [(t.layout, t.health, t.norm, t.node.expression) for t in (own, tensor)]
    if (own.value is None and own.table is None) or facts[0] != facts[1]:
        return tensor
    summary = None if own.table else own.summary
    return replace(
        tensor, value=own.value, table=own.table, missing=own.missing, stored_summary=summary
    )
