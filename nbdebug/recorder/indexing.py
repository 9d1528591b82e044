"""Passes over all the rows of a segment. They are compiled, since there may be 100,000."""

from __future__ import annotations

from operator import attrgetter
from typing import Any

from nbdebug.recorder import rows
from nbdebug.recorder.rows import (
    Form,
    Group,
    LoopLog,
    NodeLog,
    Row,
    Specialisation,
    Stale,
    Treatment,
)
from nbdebug.run.collector import collector_paused
from nbdebug.run.model import Signature


def find(executions: list[Row], execution_id: int) -> Row | None:
    row: Row
    low: int = 0
    high: int = len(executions)
    while low < high:
        middle = (low + high) // 2
        row = executions[middle]
        if row.id == execution_id:
            return row
        if row.id < execution_id:
            low = middle + 1
        else:
            high = middle
    return None


def mentioned(executions: list[Row], others: list[Row]) -> list[Row]:
    """The executions' outputs and operands, and the others, once each and in order."""
    row: Row
    output: Row | None
    found: list[Row] = []
    for row in executions:
        output = row if rows.has_output(row) else None
        while output is not None:
            _list(output, found)
            output = output.sibling
    count = len(found)
    for row in executions:
        if row.arity > 0:
            _list(row.first, found)
        if row.arity > 1:
            _list(row.second, found)
        if row.arity > 2:
            for argument in rows.arguments_of(row):
                _list(argument, found)
    for row in others:
        _list(row, found)
    for row in found:
        row.is_listed = False
    extra = sorted(found[count:], key=attrgetter("id", "form.treatment.slot"))
    return _merged(found[:count], extra)


def _list(argument: Any, found: list[Row]) -> None:
    if type(argument) is Row:
        row: Row = argument
        if not row.is_listed:
            row.is_listed = True
            found.append(row)
    elif type(argument) is Stale:
        stale: Stale = argument
        _list(stale.row, found)
        _list(stale.write, found)
    elif type(argument) is Group:
        for item in argument.items:
            _list(item, found)


def _merged(first: list[Row], second: list[Row]) -> list[Row]:
    row: Row
    other: Row
    merged: list[Row] = []
    at: int = 0
    for row in first:
        while at < len(second):
            other = second[at]
            if other.id >= row.id:
                break
            merged.append(other)
            at += 1
        merged.append(row)
    return merged + second[at:]


def by_node(listed: list[Row]) -> dict[NodeLog, list[Row]]:
    row: Row
    grouped: dict[NodeLog, list[Row]] = {}
    for row in listed:
        group: list[Row] | None = grouped.get(row.log)
        if group is None:
            group = grouped[row.log] = []
        group.append(row)
    return grouped


def columns(
    listed: list[Row], places: dict[LoopLog, int], first_watched_id: int
) -> tuple[list[Row], list[int]]:
    """A row of each kind; and for each row in turn its kind, its loop's place and its step."""
    row: Row
    examples: list[Row] = []
    figures: list[Any] = []
    kinds: dict[Form, Any] = {}
    for row in listed:
        is_usual: bool = row.notes is None and row.id >= first_watched_id
        kind = kinds.get(row.form) if is_usual else None
        if kind is None:
            kind = len(examples)
            examples.append(row)
            if is_usual:
                kinds[row.form] = kind
        figures.append(kind)
        figures.append(places.get(row.where.step.log, -1))
        figures.append(row.where.step.number)
    return examples, figures


def copied_bytes(listed: list[Row]) -> int:
    row: Row
    total: int = 0
    for row in listed:
        if row.copy is not None and row.form.treatment.keeps_value:
            total += row.form.copy_bytes
    return total


def by_log(
    specialisations: list[Specialisation], other_edges: dict[NodeLog, Any]
) -> tuple[dict[NodeLog, list[Specialisation]], dict[NodeLog, tuple[str, ...]]]:
    """Each node's specialisations, and the names of the outputs that it has read."""
    each: Specialisation
    form: Form
    grouped: dict[NodeLog, list[Specialisation]] = {}
    for each in specialisations:
        grouped.setdefault(each.log, []).append(each)
    inputs = {}
    for log in grouped:
        read: dict[Treatment | None, None] = {}
        for each in grouped[log]:
            for form in each.inputs:
                read[form.treatment] = read[form.writer] = None
        read.update(other_edges.get(log, {}))
        names = {f"{maker.log.node.name}:{maker.slot}": None for maker in read if maker}
        inputs[log] = tuple(names)
    return grouped, inputs


def signatures(specialisations: list[Specialisation]) -> list[Any]:
    """Those that differ only in where their operands came from are one."""
    each: Specialisation
    merged: dict[Any, Any] = {}
    with collector_paused():
        for each in specialisations:
            key = _laid_out(each.inputs, tuple), _laid_out(each.outputs, tuple)
            signature = merged.get(key)
            if signature is None:
                arguments = _laid_out(each.arguments, tuple)
                merged[key] = Signature(key[0], key[1], arguments, each.count, each.nanos)
            else:
                signature.count += each.count
                signature.nanos += each.nanos
    return list(merged.values())


def _laid_out(arguments: Any, kind: Any) -> Any:
    """With a Layout for each Form."""
    found = []
    for argument in arguments:
        if type(argument) is Form:
            form: Form = argument
            found.append(form.layout())
        elif type(argument) is tuple or type(argument) is list:
            found.append(_laid_out(argument, type(argument)))
        else:
            found.append(argument)
    return kind(found)


def unlink(executions: list[Row]) -> None:
    """Freeing a long chain of rows from its last would overflow the stack."""
    row: Row
    for row in executions:
        rows.drop_arguments(row)
