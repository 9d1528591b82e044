"""The table of op types. A kernel's signature declares its inputs and attributes."""

from __future__ import annotations

import inspect
import re
import typing
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, NamedTuple, TypeVar

import numpy as np

from nbdebug.graph.dtypes import DTYPE_NAMES, DType, ShapeAttribute
from nbdebug.graph.errors import GraphError
from nbdebug.graph.graph import MOST_OUTPUTS, Graph, Kernel, Unreadable
from nbdebug.run.errors import nearest

Function = TypeVar("Function", bound=Kernel)

# These restate the types or the number of a node's inputs, which the values themselves carry.
_RESTATING = re.compile(r"T[a-zA-Z_0-9]*|N|U|Index|SrcT|index_type|shape_type")
_OUTPUT = re.compile(r"(\w+):(&?)(\w+)(?:=(\w+))?(?:\*(\w+))?")
_ATTRIBUTE_TYPES: dict[Any, type | tuple[type, ...]] = {
    bool: bool,
    int: int,
    float: (int, float),
    str: str,
    DType: DType,
    ShapeAttribute: ShapeAttribute,
    Graph: Graph,
    Sequence: (list, tuple),
    np.ndarray: np.ndarray,
}


class Output(NamedTuple):
    """Written "name:type". The type is a dtype, or an attribute that holds one or a list.

    "&T" is a reference, "out_type=int32" has a default, and "T*N" repeats N times.
    """

    name: str
    is_ref: bool
    type: str
    default: str | None
    repeats: str | None

    def dtypes(self, attrs: Mapping[str, Any], fallback: DType | None) -> list[DType | None]:
        found = DType(self.type) if self.type in DTYPE_NAMES else attrs.get(self.type)
        if isinstance(found, list):
            return [item if isinstance(item, DType) else None for item in found]
        if not isinstance(found, DType):
            found = DType(self.default) if self.default else fallback and fallback.base_dtype
        count = attrs.get(self.repeats, 1) if self.repeats else 1
        if not isinstance(count, int) or not 0 <= count <= MOST_OUTPUTS:
            raise GraphError(f"{self.repeats} is {count!r}; it must be from 0 to {MOST_OUTPUTS:,}")
        return [found.as_ref if found and self.is_ref else found] * count


@dataclass(eq=False)
class OpDef:
    name: str
    function: Kernel
    outputs: tuple[Output, ...]
    hints: frozenset[str] = frozenset()  # attributes that cannot change a result
    ref_inputs: int = 0  # how many leading inputs it takes as storage, not as values
    stateful: bool = False
    # For a function call: labels for its bodies, and the attributes that hold them.
    bodies: Mapping[str, str] = field(default_factory=dict)

    @cached_property
    def signature(self) -> inspect.Signature:
        if isinstance(self.function, np.ufunc):
            names = "xy"[: self.function.nin]
            only = inspect.Parameter.POSITIONAL_ONLY
            return inspect.Signature([inspect.Parameter(name, only) for name in names])
        try:
            return inspect.signature(self.function, eval_str=True)
        except NameError:  # a user's annotations need not be resolvable
            return inspect.signature(self.function)
        except ValueError:  # a built-in function may have no signature
            return inspect.Signature(
                [inspect.Parameter("inputs", inspect.Parameter.VAR_POSITIONAL)]
            )

    @cached_property
    def keywords(self) -> dict[str, inspect.Parameter]:
        parameters = self.signature.parameters
        return {name: one for name, one in parameters.items() if one.kind is one.KEYWORD_ONLY}

    @cached_property
    def takes_any_attribute(self) -> bool:
        return any(one.kind is one.VAR_KEYWORD for one in self.signature.parameters.values())

    @cached_property
    def input_counts(self) -> range:
        parameters = self.signature.parameters.values()
        named = [one for one in parameters if one.kind <= one.POSITIONAL_OR_KEYWORD]
        fewest = sum(one.default is one.empty for one in named)
        any_number = any(one.kind is one.VAR_POSITIONAL for one in parameters)
        implicit = bool(self.bodies)  # `invoke`
        return range(fewest - implicit, 2**31 if any_number else len(named) + 1 - implicit)

    @cached_property
    def attributes(self) -> frozenset[str]:
        in_outputs = {name for one in self.outputs for name in (one.type, one.repeats) if name}
        declared = {*self.keywords, *self.hints, *self.bodies.values(), *in_outputs}
        return frozenset(declared - {"node", *DTYPE_NAMES})

    def returns_sequence(self, attrs: Mapping[str, Any]) -> bool:
        if len(self.outputs) != 1:
            return True
        return bool(self.outputs[0].repeats) or isinstance(attrs.get(self.outputs[0].type), list)

    def output_dtypes(self, attrs: Mapping[str, Any], fallback: DType | None) -> list[DType | None]:
        return [dtype for output in self.outputs for dtype in output.dtypes(attrs, fallback)]

    def problems(self, attrs: Mapping[str, Any], input_count: int) -> Iterator[str]:
        """Every reason why the kernel cannot run a node with these attributes."""
        if input_count not in self.input_counts:
            yield f"{input_count} inputs (it takes {self.input_counts.start})"
        for key, value in attrs.items():
            if not key.startswith("_") and (problem := self._attribute_problem(key, value)):
                yield problem
        required = [key for key, one in self.keywords.items() if one.default is one.empty]
        for key in (*required, *self.bodies.values()):
            if key not in attrs and key != "node":
                yield f"no attribute {key}"

    def _attribute_problem(self, key: str, value: Any) -> str:
        items = value if isinstance(value, list) else [value]
        if isinstance(value, Unreadable):
            return f"attribute {key}: {value.reason}"
        for item in items:
            if isinstance(item, DType) and not item.is_supported:
                return f"dtype {item}"
        if key in self.bodies.values():
            is_function = all(isinstance(item, Graph) for item in items)
            return "" if is_function else f"attribute {key}={value!r} (it takes a function)"
        if key in self.keywords and key != "node":
            return _value_problem(key, value, self.keywords[key].annotation)
        restates = _RESTATING.fullmatch(key) and (
            key == "N" or all(isinstance(item, DType) for item in items)
        )
        if key in self.attributes or restates or self.takes_any_attribute:
            return ""
        near = nearest(key, sorted(self.attributes), 1)
        return f"unknown attribute {key}" + (f" (did you mean {near[0]}?)" if near else "")


def _value_problem(key: str, value: Any, annotation: Any) -> str:
    origin = typing.get_origin(annotation) or annotation
    if origin is Literal:
        choices = typing.get_args(annotation)
        if isinstance(value, str | int) and value in choices:
            return ""
        return f"attribute {key}={value!r} (it takes {' or '.join(map(repr, choices))})"
    if isinstance(value, _ATTRIBUTE_TYPES.get(origin, object)):
        return ""
    return f"attribute {key}={value!r} (it takes a {origin.__name__})"


OPS: dict[str, OpDef] = {}


def kernel(
    op_types: str,
    outputs: str = "output:T",
    *,
    hints: str = "",
    ref_inputs: int = 0,
    stateful: bool = False,
    bodies: Mapping[str, str] | None = None,
) -> Callable[[Function], Function]:
    """Register a function for some op types. The text arguments are space-separated lists."""
    parsed = tuple(_parse_output(text) for text in outputs.split())

    def register(function: Function) -> Function:
        for name in op_types.split():
            OPS[name] = OpDef(
                name, function, parsed, frozenset(hints.split()), ref_inputs, stateful, bodies or {}
            )
        return function

    return register


def _parse_output(text: str) -> Output:
    match = _OUTPUT.fullmatch(text)
    if match is None:
        raise GraphError(f"{text!r} does not describe an output. Write it as 'values:T'.")
    name, ref, type_name, default, count = match.groups()
    return Output(name, bool(ref), type_name, default, count)


def register_kernel(
    op_type: str, function: Kernel | None = None, *, outputs: str = "output:T"
) -> Any:
    """Give an op type a kernel, or replace its kernel. Also a decorator.

    Inputs arrive as positional arguments and attributes as keyword-only ones.

    A kernel must not write to its inputs. For several outputs, pass their names and types, as in
    `outputs="values:T found:bool"`, and return a tuple. Register a kernel before a session first
    runs its node. An ONNX op goes by the name in the error, such as "com.microsoft.QuickGelu".
    """
    register = kernel(op_type, outputs)
    return register if function is None else register(function)
