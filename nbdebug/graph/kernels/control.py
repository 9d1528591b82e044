"""Both kinds of control flow: Switch and Merge, and calls of functions."""

from __future__ import annotations

import sys
from typing import Literal

import numpy as np

from nbdebug.graph.dtypes import ShapeAttribute, shape_fits
from nbdebug.graph.graph import Invoke
from nbdebug.graph.kernels.common import Value, scalar
from nbdebug.graph.registry import kernel
from nbdebug.graph.state import DEAD
from nbdebug.run.model import Array

_CALL_HINTS = "config config_proto executor_type"


@kernel("NoOp ControlTrigger", "")
def no_op() -> None:
    """It only waits for its control inputs."""


@kernel("Switch", "output_false:T output_true:T")
@kernel("RefSwitch", "output_false:&T output_true:&T", ref_inputs=1)
def switch(value: Value, predicate: Array) -> Value:
    return (DEAD, value) if scalar(predicate) else (value, DEAD)


@kernel("Merge", "output:T value_index:int32")
@kernel("RefMerge", "output:&T value_index:int32", ref_inputs=sys.maxsize)
def merge(*values: Value) -> Value:
    return next((value, np.int32(at)) for at, value in enumerate(values) if value is not DEAD)


@kernel("Enter", hints="parallel_iterations")
@kernel("RefEnter", "output:&T", hints="parallel_iterations", ref_inputs=1)
def enter(value: Value, *, frame_name: str, is_constant: bool = False) -> Value:
    """The schedule, not the kernel, acts on the attributes."""
    return value


@kernel("Exit NextIteration")
@kernel("LoopCond", "output:bool")
@kernel("RefExit RefNextIteration RefIdentity", "output:&T", ref_inputs=1)
def forward(value: Value) -> Value:
    return value


@kernel("PartitionedCall", "output:Tout", hints=_CALL_HINTS, bodies={"f": "f"})
@kernel("StatefulPartitionedCall", "output:Tout", hints=_CALL_HINTS, bodies={"f": "f"})
def call(invoke: Invoke, *arguments: Value) -> Value:
    return invoke("f", arguments)


def _is_true(condition: Array) -> bool:
    return bool(condition) if condition.ndim == 0 else condition.size > 0


@kernel(
    "If StatelessIf",
    "output:Tout",
    hints="output_shapes",
    bodies={"then": "then_branch", "else": "else_branch"},
)
def branch(invoke: Invoke, condition: Array, *arguments: Value) -> Value:
    return invoke("then" if _is_true(condition) else "else", arguments)


@kernel("Case StatelessCase", "output:Tout", hints="output_shapes", bodies={"branch": "branches"})
def case(invoke: Invoke, index: Array, *arguments: Value, branches: list[object]) -> Value:
    chosen = scalar(index)
    return invoke(
        f"branch{chosen if 0 <= chosen < len(branches) else len(branches) - 1}", arguments
    )


@kernel(
    "While StatelessWhile",
    hints="output_shapes parallel_iterations",
    bodies={"cond": "cond", "body": "body"},
)
def while_loop(invoke: Invoke, *start: Value) -> Value:
    values = list(start)
    while _is_true(invoke("cond", values)[0]):
        values = invoke("body", values)
    return values


@kernel("Assert", "", stateful=True)
def assert_true(condition: Array, *data: Array, summarize: int = 3) -> None:
    if not scalar(condition):
        raise AssertionError(f"assertion failed: {_summaries(data, summarize)}")


@kernel("Print", stateful=True)
def print_tensors(
    value: Value, *data: Array, message: str = "", summarize: int = 3, first_n: Literal[-1] = -1
) -> Value:
    print(message + _summaries(data, summarize), file=sys.stderr)
    return value


def _summaries(data: tuple[Array, ...], most: int) -> str:
    parts = []
    for array in data:
        items = array.ravel()[: most if most >= 0 else None].tolist()
        words = [
            one.decode(errors="replace") if isinstance(one, bytes) else str(one) for one in items
        ]
        parts.append(f"[{' '.join(words)}{'...' if len(items) < array.size else ''}]")
    return " ".join(parts)


@kernel("EnsureShape")
def ensure_shape(x: Array, *, shape: ShapeAttribute) -> Value:
    if not shape_fits(x.shape, shape.dims):
        raise ValueError(f"the shape should be {shape.dims}")
    return x
