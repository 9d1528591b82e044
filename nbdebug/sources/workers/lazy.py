"""The lines that built Dask's lazy arrays. A later cell may be the one that computes them."""

from __future__ import annotations

import ast
import os
import sys
from contextlib import suppress
from types import CodeType
from typing import Any, NamedTuple

from nbdebug.arrays.adapter import members, module_of, name_of
from nbdebug.run.model import Event, Node, Tensor
from nbdebug.run.run import Run
from nbdebug.run.source import Frame, Source, Span

_MOST_KNOWN = 20_000


class Place(NamedTuple):
    span: Span
    source: Source


class Lazy(NamedTuple):
    place: Place
    chunks: tuple[tuple[Any, ...], ...] | None  # None for a layer inside an op, such as a mean's
    keeps_axes: bool  # each block comes from the blocks at the same position


_known: dict[str, Lazy] = {}


def is_lazy(kind: type) -> bool:
    return module_of(kind).startswith("dask.")


def is_probing(code: CodeType) -> bool:
    """Whether, outside a task, it calls the user's code only to learn a dtype or a shape."""
    home = getattr(sys.modules.get("dask"), "__file__", None)
    is_dasks = type(home) is str and code.co_filename.startswith(os.path.dirname(home) + os.sep)
    return is_dasks or (code.co_name == "infer_template" and "xarray" in code.co_filename)


def note_lazy(value: Any, place: Place) -> None:
    """An op has given a Dask collection. Its layers that are new are that op's."""
    if name_of(type(value)) == "Array" and (layers := getattr(value.dask, "layers", None)):
        for name in [name for name in layers if name == value.name or name not in _known]:
            chunks = value.chunks if name == value.name else None
            if name not in _known or _known[name].place.span.file != place.span.file:
                _known[name] = Lazy(place, chunks, _keeps_axes(layers[name]))
    elif hasattr(value, "__dict__") and (expression := members(value).get("_expr")) is not None:
        _known.setdefault(expression._name, Lazy(place, None, False))
    while len(_known) > _MOST_KNOWN:
        del _known[next(iter(_known))]


def _keeps_axes(layer: Any) -> bool:
    result = tuple(getattr(layer, "output_indices", ()))
    given = [tuple(axes) for _, axes in getattr(layer, "indices", ()) if axes]
    return bool(result) and all(axes == result[-len(axes) :] for axes in given)


def place_nodes(run: Run, askers: dict[str, Place], otherwise: Place | None) -> None:
    """Put Dask's own ops at the lines that built them, or else at those that asked for them."""
    for node in run.nodes.values():
        if (layer := node.attributes.get("lazy")) is not None:
            place = _known[layer].place if layer in _known else askers.get(layer, otherwise)
            if place is not None:
                _put(run, node, place)
            if layer in _known and node.kind == "op":
                _name_operands(run, node)
    for event in run.events:
        if "chunk" in event.details:
            event.details["chunk"] = _chunk_of(event)


def _put(run: Run, node: Node, place: Place) -> None:
    span, source = place
    if run.sources.setdefault(span.file, source).text != source.text:
        return  # the same file, since changed
    node.span = span
    node.expression = source.segment(span) if node.kind == "op" else node.expression or "its input"
    node.stack = (Frame(span.file, span.line, "<module>"),)


def _name_operands(run: Run, node: Node) -> None:
    """By their source, if the op is the very operator or function that the user wrote."""
    text, first = f"({node.expression})", next(iter(run.executions_of(node)), None)
    parts: list[ast.expr] = []
    with suppress(SyntaxError):
        match ast.parse(text, mode="eval").body:
            case ast.BinOp(left, _, right) | ast.Compare(left, _, [right]):
                parts = [left, right] if node.callee.startswith("operator.") else []
            case ast.Call(ast.Attribute(attr=name), given) if node.callee.endswith(f".{name}"):
                parts = given
    if first is not None and parts and len(parts) == len(first.arguments):
        texts = node.attributes["arguments"] = [ast.get_source_segment(text, p) for p in parts]
        for label, argument in zip(texts, first.arguments, strict=True):
            if isinstance(argument, Tensor) and argument.node.kind == "feed" and label:
                is_own = argument.node.attributes.get("lazy") == node.attributes["lazy"]
                argument.node.expression = label if is_own else argument.node.expression


def _chunk_of(event: Event) -> dict[str, Any]:
    """Its block, and where that begins in the whole array if the event's result is all of it."""
    chunk, outputs = event.details["chunk"], event.execution.outputs
    lazy, block = _known.get(chunk["array"]), chunk["block"]
    fused = [_known.get(name) for name in chunk["with"]]
    # A fused task's key has the block of its last array, whose axes may be in another order.
    is_in_order = len(fused) == 1 or all(each and each.keeps_axes for each in fused)
    if not (lazy and lazy.chunks and outputs and is_in_order) or len(block) != len(lazy.chunks):
        return {"block": block} if len(fused) == 1 else {}
    # An array that is broadcast has one block along that axis.
    block = [at if len(sizes) > 1 else 0 for at, sizes in zip(block, lazy.chunks, strict=True)]
    pairs = list(zip(block, lazy.chunks, strict=True))
    if any(at >= len(sizes) for at, sizes in pairs):
        return {}
    is_whole = outputs[0].shape == tuple(sizes[at] for at, sizes in pairs)
    offset = [sum(sizes[:at]) for at, sizes in pairs]
    is_known = is_whole and all(number == number for number in offset)  # a size may be NaN
    return {"block": block, "offset": list(map(int, offset))} if is_known else {"block": block}
