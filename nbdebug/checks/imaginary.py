"""Complex values that are put where only their real parts fit."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TypedDict

import numpy as np

from nbdebug import ops
from nbdebug.checks import screens
from nbdebug.checks.registry import Check, LiveOp, Observation
from nbdebug.run.model import Node

_MOST_READ = 1 << 16
_CASTS = ops.family("float float32 float64 asanyarray ascontiguousarray")


class Discarded(TypedDict):
    real: float  # of the element that loses most
    imaginary: float
    count: int | None  # of elements that lose more than rounding, if all were read


class DiscardedImaginary(Check):
    def __init__(self) -> None:
        self._largest = self._told = 0.0

    @staticmethod
    def screen(node: Node, dtype: str) -> int:
        converts = ops.is_a(node, "storing", "conversion", "update") or node.op_type in _CASTS
        is_real = dtype.startswith(("float", "bfloat", "int", "uint"))
        return screens.COMPLEX if converts and is_real and not ops.is_backward(node) else 0

    def inspect(self, op: LiveOp) -> Iterator[Observation]:
        at = ops.roles(op.node, op.arguments).value
        try:
            values = np.asarray(op.value(op.arguments[at or 0]))
        except ValueError:  # a list, some of whose items are gone or are not understood
            return
        if values.dtype.kind != "c" or not values.size:
            return
        stride = values.size // _MOST_READ | 1
        read = np.nan_to_num(values.flat[::stride], posinf=0, neginf=0)
        lost = np.abs(read.imag)
        self._largest = max(self._largest, float(np.abs(read.real).max()))
        noise = self._largest * float(np.finfo(values.dtype).eps) ** 0.4
        # The first of a loop may be zero but for rounding, so a much larger loss is told too.
        if lost.max() > max(noise, 1e4 * self._told):
            worst, self._told = read[lost.argmax()], float(lost.max())
            count = int(np.count_nonzero(lost > noise)) if stride == 1 else None
            details = Discarded(real=float(worst.real), imaginary=float(worst.imag), count=count)
            yield Observation("discarded_imaginary", details, "causes")
