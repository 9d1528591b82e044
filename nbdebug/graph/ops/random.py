"""Random tensors. With a graph's seed or their own, each new Session draws the same sequence."""

from __future__ import annotations

from typing import Any

from nbdebug.graph.dtypes import as_dtype
from nbdebug.graph.errors import GraphError
from nbdebug.graph.graph import Tensor, get_default_graph
from nbdebug.graph.ops.arrays import shape_tensor
from nbdebug.graph.ops.core import (
    Name,
    TensorLike,
    convert_alike,
    create_op,
    dtype_of,
    op_scope,
)
from nbdebug.graph.ops.elementwise import add

_LARGEST_SEED = 2**31 - 1


def set_random_seed(seed: int | None) -> None:
    """Seed the random ops that are added to the default graph from now on."""
    get_default_graph().seed = seed


def _seeds(seed: int | None) -> dict[str, int]:
    graph = get_default_graph()
    if graph.seed is None and seed is None:
        return {"seed": 0, "seed2": 0}
    own = len(graph.operations) if seed is None else seed
    # The first is never 0, since two zeros mean no seed.
    return {"seed": int(graph.seed or 0) % _LARGEST_SEED + 1, "seed2": int(own) % _LARGEST_SEED}


def _draw(op_type: str, shape: TensorLike, dtype: Any, seed: int | None) -> Tensor:
    if not as_dtype(dtype).is_floating:
        raise GraphError(f"{op_type} draws floats, not {as_dtype(dtype)}.")
    dims = shape_tensor(shape)
    attrs = {"T": dtype_of(dims), "dtype": as_dtype(dtype).base_dtype, **_seeds(seed)}
    return create_op(op_type, [dims], **attrs).outputs[0]


def random_normal(
    shape: TensorLike,
    mean: TensorLike = 0.0,
    stddev: TensorLike = 1.0,
    dtype: Any = "float32",
    seed: int | None = None,
    name: Name = None,
) -> Tensor:
    with op_scope(name, "random_normal", shape, mean, stddev) as scope:
        return add(_draw("RandomStandardNormal", shape, dtype, seed) * stddev, mean, scope)


def truncated_normal(
    shape: TensorLike,
    mean: TensorLike = 0.0,
    stddev: TensorLike = 1.0,
    dtype: Any = "float32",
    seed: int | None = None,
    name: Name = None,
) -> Tensor:
    """Normal values, drawn again where they are over two standard deviations from the mean."""
    with op_scope(name, "truncated_normal", shape, mean, stddev) as scope:
        return add(_draw("TruncatedNormal", shape, dtype, seed) * stddev, mean, scope)


def random_uniform(
    shape: TensorLike,
    minval: TensorLike = 0,
    maxval: TensorLike = 1,
    dtype: Any = "float32",
    seed: int | None = None,
    name: Name = None,
) -> Tensor:
    with op_scope(name, "random_uniform", shape, minval, maxval) as scope:
        low, high = convert_alike([minval, maxval], ("min", "max"), dtype)
        if not dtype_of(low).is_integer:
            return add(_draw("RandomUniform", shape, dtype, seed) * (high - low), low, scope)
        dims = shape_tensor(shape)
        attrs = {"T": dtype_of(dims), "Tout": dtype_of(low), **_seeds(seed)}
        return create_op("RandomUniformInt", [dims, low, high], scope, **attrs).outputs[0]
