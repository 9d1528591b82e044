"""`--inject NAME=EXPR`: what to replace, and with what."""

from __future__ import annotations

import re
import warnings
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from types import CodeType
from typing import Any

import numpy as np

from nbdebug.run.errors import InputError
from nbdebug.run.interrupts import in_own_context

_TARGET = re.compile(r"\s*`?([^\s`\[\]=]+?)(?::(\d+))?(?:\[(\d+)\])?`?\s*")
_QUOTED = re.compile(r"`([^`]*)`")


@dataclass(frozen=True, slots=True, eq=False)
class Injection:
    node: str
    slot: int
    index: int | None  # None: every execution
    replacement: Any  # a compiled expression, a function of the old value, or the new value

    @classmethod
    def parse(cls, text: str) -> Injection:
        name, equals, expression = text.partition("=")
        if not equals or not expression.strip():
            raise InputError(
                f'--inject takes NAME=EXPR, not {text!r}. Write it as in --inject "h=value * 0".'
            )
        return cls.of(name, expression)

    @classmethod
    def of(cls, name: str, replacement: Any) -> Injection:
        if (match := _TARGET.fullmatch(name)) is None:
            raise InputError(f"--inject: {name!r} is not a tensor's name, such as h or h:0[3].")
        node, slot, index = match.groups()
        if isinstance(replacement, str):
            replacement = _compiled(replacement, node)
        return cls(node, int(slot or 0), None if index is None else int(index), replacement)

    def evaluate(self, value: Any, namespace: Mapping[str, Any] | None) -> Any:
        """The new value. The old one is `value`, or the last part of the tensor's name."""
        old = value.copy() if isinstance(value, np.ndarray) else value
        try:
            if not isinstance(self.replacement, CodeType):
                return self.replacement(old) if callable(self.replacement) else self.replacement
            names = {"np": np, **(namespace or {}), self.node.rpartition("/")[2]: old, "value": old}
            return eval(self.replacement, names)
        except Exception as error:
            raise InputError(
                f"The value to inject into {self.node} raised {type(error).__name__}: {error}. "
                "The expression can use value, np and your top-level variables."
            ) from None


def injections_from(given: Any) -> tuple[Injection, ...]:
    """From "NAME=EXPR", several of those, or a dict from names to expressions or values."""
    if isinstance(given, Mapping):
        return tuple(Injection.of(name, replacement) for name, replacement in given.items())
    items = given if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    return tuple(i if isinstance(i, Injection) else Injection.parse(str(i)) for i in items)


@in_own_context
def fitted(old: Any, new: Any, label: str) -> Any:
    """`new` with the shape, dtype, memory order and type of `old`. A scalar fills the shape."""
    like = np.asarray(old)
    try:
        array = np.asarray(new)
        if array.shape not in ((), like.shape):
            raise ValueError(f"the value has shape {array.shape}")
        if array.dtype.kind in "OSU" and like.dtype.kind not in "OSUT":
            raise ValueError(f"the value is {type(new).__name__}, not numbers")
        result = np.empty_like(like)
        with np.errstate(all="ignore"), warnings.catch_warnings():
            warnings.simplefilter("error")  # such as dropping an imaginary part
            result[...] = array
            if like.dtype.kind in "iub" and (result != array).any():
                raise ValueError(f"{like.dtype} cannot hold the value exactly")
    except (TypeError, ValueError, OverflowError, Warning) as error:
        raise InputError(
            f"Cannot inject into {label}, which is {like.dtype} {like.shape}: {error}."
        ) from None
    if type(old) is np.ndarray:
        return result
    if isinstance(old, np.ndarray):
        copy = old.copy()  # a subclass, such as a masked array
        np.asarray(copy)[...] = result
        return copy
    return result[()] if isinstance(old, np.generic) else result.item()


def same_bits(first: Any, second: Any) -> bool:
    """Equal in shape, dtype and every element. A NaN equals any other, but 0.0 is not -0.0."""
    a, b = np.asarray(first), np.asarray(second)
    if a.shape != b.shape or a.dtype != b.dtype:
        return False
    if a.dtype.kind == "c":
        return same_bits(a.real, b.real) and same_bits(a.imag, b.imag)
    if a.dtype.kind == "f":
        same = (a == b) & (np.signbit(a) == np.signbit(b))
        return bool(same.all() or (same | (np.isnan(a) & np.isnan(b))).all())
    return bool(np.array_equal(a, b)) if a.dtype.hasobject else a.tobytes() == b.tobytes()


def _compiled(expression: str, node: str) -> CodeType:
    def as_value(quoted: re.Match[str]) -> str:
        match = _TARGET.fullmatch(quoted[1])
        if match is None or not f"/{node}".endswith(f"/{match[1]}"):
            raise InputError(
                f"--inject: the expression can name only the tensor that it replaces, `{node}`, "
                f"not {quoted[0]}."
            )
        return "value"

    try:
        return compile(_QUOTED.sub(as_value, expression).strip(), "<inject>", "eval")
    except SyntaxError as error:
        raise InputError(
            f"--inject: {expression.strip()!r} is not an expression ({error.msg}). "
            'Quote one that has spaces: --inject "h=value * 0".'
        ) from None
