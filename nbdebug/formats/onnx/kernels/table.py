"""The table of ONNX kernels, by op type and the opset that each applies from.

Inputs are positional, with None for one left out, and attributes are keyword-only. A kernel with
an `outputs` keyword is told how many the node has, and returns at least that many. The reference
runs a node whose attributes the kernel lacks, or for which it raises NotImplementedError.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, TypeVar

import numpy as np

from nbdebug.graph.graph import Kernel

Function = TypeVar("Function", bound=Kernel)

_IGNORED = frozenset({"consumed_inputs"})  # a hint for allocators in the first opsets


@dataclass(frozen=True)
class KernelEntry:
    function: Kernel | None  # None hands these opsets to the reference
    since: int
    widens: bool

    @cached_property
    def _keywords(self) -> frozenset[str]:
        if self.function is None or isinstance(self.function, np.ufunc):
            return frozenset()
        parameters = inspect.signature(self.function).parameters.values()
        return frozenset(one.name for one in parameters if one.kind is one.KEYWORD_ONLY)

    def bind(
        self, attributes: Mapping[str, Any], outputs: int, reference: Callable[[], Kernel | None]
    ) -> Kernel | None:
        keywords = {key: value for key, value in attributes.items() if key not in _IGNORED}
        is_counted = "outputs" in self._keywords
        if self.function is None or keywords.keys() - self._keywords:
            return None
        if outputs != 1 and not is_counted:
            return None
        if is_counted:
            keywords["outputs"] = outputs
        function = partial(self.function, **keywords) if keywords else self.function
        if self.widens:
            function = partial(_in_float32, function)

        def run(*inputs: Any) -> Any:
            try:
                result = function(*inputs)
            except NotImplementedError:
                if (fallback := reference()) is None:
                    raise
                return fallback(*inputs)
            if not is_counted:
                return result
            return result[0] if outputs == 1 else result[:outputs]

        return run


def is_half(x: Any) -> bool:
    return x is not None and x.dtype.itemsize == 2 and x.dtype.kind not in "iu"


def _in_float32(function: Kernel, *inputs: Any) -> Any:
    """Work on float16 and bfloat16 in float32, where NumPy is faster and more exact."""
    if not is_half(inputs[0]):
        return function(*inputs)

    def narrowed(result: Any) -> Any:
        return result.astype(inputs[0].dtype) if result.dtype.kind == "f" else result

    result = function(*(x.astype(np.float32) if is_half(x) else x for x in inputs))
    return tuple(map(narrowed, result)) if isinstance(result, tuple) else narrowed(result)


_KERNELS: dict[str, list[KernelEntry]] = {}


def kernel(op_types: str, since: int = 1, widens: bool = False) -> Callable[[Function], Function]:
    def register(function: Function) -> Function:
        for op_type in op_types.split():
            _KERNELS.setdefault(op_type, []).append(KernelEntry(function, since, widens))
        return function

    return register


def use_reference(op_type: str, since: int) -> None:
    _KERNELS[op_type].append(KernelEntry(None, since, widens=False))


def find_kernel(op_type: str, opset: int) -> KernelEntry | None:
    entries = (entry for entry in _KERNELS.get(op_type, ()) if entry.since <= opset)
    return max(entries, key=lambda entry: entry.since, default=None)
