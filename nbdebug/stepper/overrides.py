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
from nbdebug.stepper.places import prefixes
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
    label = re.sub(r"[\s`\[\]=]", "_", node)
    Injection.of(label, code)  # refuses what is no expression
    tree, own = ast.parse(code, mode="eval"), {"value", node.rpartition("/")[2]}
    used = _free_names(tree)
    places = _PlacesThen(used - own - quoted.keys(), lambda place: names.resolve(place, namespace))
    injection = Injection.of(label, ast.unparse(places.visit(tree)))
    scope = {**namespace, **places.values, **quoted}
    if used & own:
        return lambda old: injection.evaluate(old, scope)
    return injection.evaluate(None, scope)


class _PlacesThen(ast.NodeTransformer):
    """Gives each place in an expression a variable, which holds its value in the step."""

    def __init__(
        self, roots: set[str], resolve: Callable[[ast.expr], tuple[ast.expr, Any] | None]
    ) -> None:
        self._roots, self._resolve = roots, resolve
        self.values: dict[str, Any] = {}
        self._known: dict[ast.AST, ast.Name] = {}
        self._asked: set[ast.AST] = set()

    def visit(self, node: ast.AST) -> Any:
        parts = prefixes(node)
        if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute):
            parts = prefixes(node.func.value)  # a method may read any part of its object
        if parts and parts[0] not in self._asked and ast.unparse(parts[0]) in self._roots:
            self._asked.add(parts[0])
            if found := self._resolve(parts[-1]):
                place, value = found
                name = place.id if isinstance(place, ast.Name) else f"_place_{len(self._known)}_"
                self._known[place], self.values[name] = ast.Name(name), value
        return self._known.get(node) or self.generic_visit(node)


def _free_names(tree: ast.AST) -> set[str]:
    parts = list(ast.walk(tree))
    names = [part for part in parts if isinstance(part, ast.Name)]
    bound = {part.arg for part in parts if isinstance(part, ast.arg)}
    bound |= {part.id for part in names if isinstance(part.ctx, ast.Store)}
    return {part.id for part in names} - bound
