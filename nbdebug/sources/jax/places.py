"""Where in the user's code an equation of a jaxpr comes from."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from nbdebug.run.insets import frame_at, inset_of
from nbdebug.run.model import Node
from nbdebug.run.source import Frame, Span, read_source
from nbdebug.sources.objects import position_at

_DISPATCH = ("op", "deferring_binary_op", "reraise_with_filtered_traceback", "meth")


class Place(NamedTuple):
    span: Span | None
    expression: str
    stack: tuple[Frame, ...]
    called: str  # the library's function that the user called there
    is_backward: bool = False
    is_fixed: bool = False  # inside that function, whose own equations may date from another call
    passes: tuple[str, ...] = ()  # "pass 2 of `scan`"


class Places:
    def __init__(self, call: Node, is_users: Callable[[Any], bool]) -> None:
        self.call, self._is_users = call, is_users
        self.outermost = Place(call.span, call.expression, call.stack, "")

    def of(self, equation: Any, outer: Place) -> Place:
        info = equation.source_info
        is_backward = outer.is_backward or "transpose" in str(info.name_stack)
        codes, offsets = info.traceback.raw_frames() if info.traceback else ((), ())
        users = [at for at, code in enumerate(codes) if self._is_users(code.co_filename)]
        if outer.is_fixed or not users:
            return outer._replace(is_backward=is_backward)
        code, inset = codes[users[0]], inset_of(codes[users[0]])
        line, column, end_line, end_column = position_at(code, offsets[users[0]])
        frame = frame_at(code, line)
        source = inset.source if inset else read_source(frame.file)
        if source is None:
            return outer._replace(is_backward=is_backward)
        span = source.span(frame.file, frame.line, column, end_line + frame.line - line, end_column)
        below = (code.co_name for code in codes[: users[0]][::-1])
        called = next((name for name in below if name not in _DISPATCH), "")
        called = equation.params.get("name", "") if called == "cache_miss" else called
        stack = (*self.call.stack, frame)
        return Place(span, source.segment(span), stack, called, is_backward, False, outer.passes)

    def inside(self, place: Place, jaxpr: Any) -> Place:
        is_librarys = not self._is_users(jaxpr.debug_info.func_filename)
        return place._replace(is_fixed=place.is_fixed or is_librarys)


def opened(jaxpr: Any) -> tuple[Any, list[Any]]:
    """A jaxpr and its constants, whether it is closed or not."""
    return (jaxpr.jaxpr, list(jaxpr.consts)) if hasattr(jaxpr, "consts") else (jaxpr, [])


def body_of(equation: Any) -> Any:
    """For an equation that only calls a jaxpr, as `jit`, `checkpoint` and `custom_jvp` do."""
    body = equation.params.get("jaxpr") or equation.params.get("call_jaxpr")
    is_call = body is not None and equation.primitive.name not in ("scan", "shard_map")
    return body if is_call and len(opened(body)[0].invars) == len(equation.invars) else None


def all_equations(jaxpr: Any) -> Iterator[Any]:
    for equation in opened(jaxpr)[0].eqns:
        yield equation
        for inner in sys.modules["jax._src.core"].jaxprs_in_params(equation.params):
            yield from all_equations(inner)


def is_literal(atom: Any) -> bool:
    return hasattr(atom, "val")
