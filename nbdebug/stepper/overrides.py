"""An injected value: checked when it is given, and put in the place of the tensor's own."""

from __future__ import annotations

import ast
import re
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from nbdebug.graph.graph import Tensor
from nbdebug.graph.session import convert_feed
from nbdebug.recorder.injection import Injection, fitted
from nbdebug.run.errors import InputError
from nbdebug.stepper.step_names import StepNames

MOST_PASSES = 100_000


@dataclass(frozen=True, eq=False)
class Override:
    value: Any
    raw: Any  # the value as the graph passes it on
    each_pass: Callable[[Any], Any] | None = None  # inside a loop, it works on each pass's value


class Replacer:
    """A tap that applies overrides for the length of one run."""

    def __init__(self, overrides: Mapping[str, Override]) -> None:
        self._overrides = overrides
        self._counts: Counter[str] = Counter()

    def __call__(self, name: str, value: Any) -> Any:
        override = self._overrides.get(name)
        if override is None:
            return value
        self._counts[name] += 1
        if self._counts[name] > MOST_PASSES:
            raise InputError(
                f"the override of {name} was used {MOST_PASSES:,} times, "
                "so it may keep its loop from ending. Remove it"
            )
        return override.each_pass(value) if override.each_pass else override.raw


def refusal(name: str, tensor: Tensor) -> str:
    """Why a tensor cannot be overridden; empty if it can."""
    if tensor.is_ref:
        read = tensor.graph.operations.get(f"{tensor.op.name}/read")
        other = f"{read.name}:0" if read else "a tensor before or after it"
        return f"{name} is {tensor.dtype}: a variable's storage, not a value. Inject into {other}."
    if tensor.dtype is not None and not tensor.dtype.has_elements:
        return f"{name} is a {tensor.dtype}, not an array. Inject into a node that reads from it."
    return ""


def has_full_shape(tensor: Tensor) -> bool:
    return tensor.dtype is not None and tensor.shape is not None and None not in tensor.shape


def checked(name: str, tensor: Tensor, value: Any, current: Any) -> Any:
    """A private copy of a value, made like `current`, the one it replaces, if that is known."""
    if current is None and has_full_shape(tensor):
        current = np.empty(tensor.shape, tensor.dtype)
    # A placeholder takes whatever could have been fed to it, such as a batch of another size.
    is_open = tensor.op.kind == "feed" and tensor.shape is not None and None in tensor.shape
    is_text = tensor.dtype is not None and tensor.dtype.name == "string"
    if not (current is None or is_text or (is_open and not np.isscalar(value))):
        return fitted(current, value, name)
    array = np.array(convert_feed(tensor, value))
    if not (current is None or is_open or array.shape == np.shape(current)):
        raise InputError(
            f"Cannot inject into {name}, which has shape {np.shape(current)}: "
            f"the value has shape {array.shape}."
        )
    return array


def from_expression(
    name: str, expression: str, namespace: Mapping[str, Any], names: StepNames
) -> Any:
    """What `Stepper.inject` takes for an expression: a function, if it uses the old value."""
    node = re.sub(r"(@\d+)?:\d+$", "", name)
    if not expression.strip():
        raise InputError(f"Give an expression to inject into {node}, such as value * 0.")
    quoted: dict[str, Any] = {}

    def as_variable(match: re.Match[str]) -> str:
        if match[1] == name or f"/{node}".endswith(f"/{match[1].removesuffix(':0')}"):
            return "value"
        quoted[variable := f"_tensor_{len(quoted)}_"] = names.tensor(match[1])
        return variable

    code = re.sub("`([^`]*)`", as_variable, expression).strip()
    injection = Injection.of(re.sub(r"[\s`\[\]=]", "_", node), code)
    used, own = _free_names(code), {"value", node.rpartition("/")[2]}
    scope = {**namespace, **names.resolve(used - own - quoted.keys(), namespace), **quoted}
    if used & own:
        return lambda old: injection.evaluate(old, scope)
    return injection.evaluate(None, scope)


def _free_names(expression: str) -> set[str]:
    parts = list(ast.walk(ast.parse(expression, mode="eval")))
    names = [part for part in parts if isinstance(part, ast.Name)]
    bound = {part.arg for part in parts if isinstance(part, ast.arg)}
    bound |= {part.id for part in names if isinstance(part.ctx, ast.Store)}
    return {part.id for part in names} - bound
