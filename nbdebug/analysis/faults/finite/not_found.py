"""An index of -1 that stood for "not found", and took the last element instead."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from nbdebug import ops
from nbdebug.analysis.faults import words
from nbdebug.analysis.faults.facts import Fact
from nbdebug.analysis.faults.finite.code import Code, code_of, is_part_of
from nbdebug.analysis.faults.lineage import Lineage, finding_at
from nbdebug.analysis.findings import Finding, Severity
from nbdebug.analysis.syntax import called_name
from nbdebug.run.model import Node

_KEEPS_POSITIONS = ops.MOVES | ops.family("Cast int to_numpy Identity View table_array Series")
_MOST_LOOKED_AT = 40
_SEARCHES = ("find", "rfind")


@dataclass(eq=False)
class NotFound(Fact):
    details: dict[str, Any]
    origin: str  # in words
    sources: list[Node]  # the ops that carried the index, from the nearest to the one that made it
    code: Code | None  # the variable that holds it, if it is one of Python's numbers

    def subjects(self) -> set[object]:
        return {self.node, *self.sources[-1:]}

    def explains(self, severity: Severity) -> list[object]:
        return [] if severity == "note" else [*self.sources[-1:]]

    def is_from_search(self) -> bool:
        return bool(self.sources) and _is_search(self.sources[-1])

    def is_tested(self) -> bool:
        """Whether the program asks which of the positions are negative."""
        if self.code is not None and isinstance(self.code.node, ast.Name):
            reads = self.code.reads(self.code.node.id)
            return any(isinstance(each.parent.node, ast.Compare) for each in reads)
        carriers = {
            n for s in self.sources for n in (s, *self.lineage.used_by(s, _KEEPS_POSITIONS))
        }
        return any(
            ops.is_a(node, "comparison") and not _is_only_counted(self.lineage, node)
            for node in carriers
        )

    def has_spare_place(self) -> bool:
        """Whether the last element is there for the purpose, as in `np.append(values, 0)[i]`."""
        is_part = ops.is_update(self.node)
        array = self.execution.inputs[-2 if is_part else 0]
        is_extended = ops.is_a(array.node, "join") or ops.operation(array.node) == "Pad"
        is_neutral = (
            array.value is not None
            and array.size > 1
            and _says(array.value) > _says(array.value[-1])
        )
        texts = array.node.attributes.get("arguments", ())[:1]
        is_one_longer = any(text.replace(" ", "").find("+1") > 0 for text in texts)
        is_spare = is_extended or is_one_longer or (is_neutral and self.node.op_type == "GetItem")
        return is_spare and not self.details["is_last_reached"]

    def finding(self, severity: Severity) -> Finding:
        count, total = self.details["count"], self.details["total"]
        which = f"{count:,} of the {total:,} indices {'are' if count > 1 else 'is'}"
        first = f" The first is at {self.details['first']}." if total > 1 else ""
        verb = "takes" if self.node.op_type in ("GetItem", "GatherV2") else "changes"
        return finding_at(
            self.execution,
            severity,
            "negative_index",
            f"{which if total > 1 else 'The index is'} -1, from {self.origin}. As an index, -1 "
            f"means the last element.{first}",
            title=f"{words.code(self.node)} {verb} the last element for what was not found"
            + words.when(self.execution),
            remedy="Test for `i < 0` first, and leave those out, give them a default or raise an "
            "error.",
            count=count,
            first_index=tuple(self.details["first"]),
        )


def _says(element: Any) -> bool:
    """Whether it is anything but zero, NaN or empty text."""
    array = np.asarray(element)
    if array.dtype.kind == "V":  # a record
        return any(_says(array[name]) for name in array.dtype.names or ())
    return bool(((array != np.zeros((), array.dtype)) & (array == array)).any())


def _is_only_counted(lineage: Lineage, comparison: Node) -> bool:
    readers = lineage.readers(comparison)
    is_shown = all(ops.is_a(node, "sink") or lineage.is_glance(node) for node in readers)
    return lineage.is_glance(comparison) or (bool(readers) and is_shown)


def _is_search(node: Node) -> bool:
    is_codes = node.op_type == "GetAttr" and node.attributes.get("arguments", [""])[-1] == "codes"
    return is_codes or ops.is_a(node, "not_found") or node.op_type in _SEARCHES


def _gives_minus_one(lineage: Lineage, node: Node) -> bool:
    arguments = node.signatures[0].arguments if node.signatures else ()
    has_minus_one = any(type(each) in (int, float) and each == -1 for each in arguments)
    name, makers = ops.operation(node), lineage.producers(node)
    if name == "Sub":
        return any(ops.is_a(maker, "bins") for maker in makers) and arguments[-1:] == (1,)
    if name in ("Neg", "Mul"):
        is_negated = name == "Neg" or has_minus_one
        return is_negated and any(maker.op_type in ("ones", "OnesLike") for maker in makers)
    if ops.is_a(node, "blank", "choice", "store", "mends_gaps"):
        at = 2 if ops.is_store(node) else 1
        if name == "Select" and all(type(each) in (int, float) for each in arguments[at:]):
            return False  # a sign, or a code
        return any(type(each) in (int, float) and each == -1 for each in arguments[at:])
    code = code_of(lineage.run, node) if ops.is_a(node, "conversion", "gives_data") else None
    return _is_search(node) or (code is not None and not makers and _marks_a_miss(code))


def _marks_a_miss(code: Code, depth: int = 2) -> bool:
    """Whether an expression gives -1 when a search fails, itself or through what it names."""
    for node in ast.walk(code.node):
        match node:
            case ast.Call(ast.Attribute(attr="get"), [_, default]) if _is_minus_one(default):
                return True
            case ast.Call(ast.Attribute(attr=name), [_, *_]) if name in _SEARCHES:
                return True
            case ast.IfExp(_, one, other) if _is_minus_one(one) or _is_minus_one(other):
                return True
            case ast.Call() if _returns_minus_one(code, called_name(node)):
                return True
            case ast.Name(name, ast.Load()) if depth:
                values = (_assigned(each) for each in code.mentions(name))
                if any(value and _marks_a_miss(value, depth - 1) for value in values):
                    return True
    return False


def _assigned(mention: Code) -> Code | None:
    match mention.parent.node:
        case ast.Assign([target], value) if target is mention.node:
            return mention.at(value)
        case ast.Attribute(attr="append"):
            call = mention.parent.parent.node
            return mention.at(call.args[0]) if isinstance(call, ast.Call) and call.args else None
    return None


def _returns_minus_one(code: Code, name: str) -> bool:
    """As the last resort of a function that otherwise returns what it has worked out."""
    for function in code.syntax.definitions:
        if function.name == name:
            values = [n.value for n in ast.walk(function) if isinstance(n, ast.Return) and n.value]
            fixed = [value for value in values if isinstance(value, ast.Constant | ast.UnaryOp)]
            return len(values) > len(fixed) > 0 and all(map(_is_minus_one, fixed))
    return False


def _is_minus_one(node: ast.AST) -> bool:
    return isinstance(node, ast.UnaryOp) and ast.unparse(node) == "-1"


def _way_to_origin(lineage: Lineage, start: Node) -> list[Node]:
    paths = [[start]]
    for path in paths:
        node = path[-1]
        if _gives_minus_one(lineage, node):
            return path
        if ops.operation(node) in _KEEPS_POSITIONS and len(paths) < _MOST_LOOKED_AT:
            makers = (n for n in lineage.producers(node) if n not in lineage.indices(node))
            paths += [[*path, n] for n in makers if all(n is not p[-1] for p in paths)]
    return []


def not_found_indices(lineage: Lineage) -> Iterator[Fact]:
    for event in lineage.events("minus_one"):
        execution, details = event.execution, event.details
        if any(is_part_of(execution.node, reader) for reader in lineage.readers(execution.node)):
            continue  # the update has an event of its own
        if details["argument"] is not None:
            if way := _way_to_origin(lineage, execution.inputs[details["argument"]].node):
                line = lineage.line_of(way[-1], execution.node)
                origin = f"{words.code(way[-1])} on {line}"
                yield NotFound(lineage, execution, details, origin, way, None)
        elif (code := code_of(lineage.run, execution.node)) is not None:
            subscripts = (each for each in ast.walk(code.node) if isinstance(each, ast.Subscript))
            key = next((code.at(each.slice) for each in subscripts), None)
            if key is not None and not isinstance(key.node, ast.BinOp) and _marks_a_miss(key):
                yield NotFound(lineage, execution, details, "a search that failed", [], key)
