"""Random ops. A seed makes them repeatable, but the numbers are NumPy's, not TensorFlow's."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from nbdebug.graph.dtypes import DType
from nbdebug.graph.kernels.common import Value, ints, scalar
from nbdebug.graph.registry import kernel
from nbdebug.graph.state import NodeState
from nbdebug.run.model import Array

INT64 = DType("int64")
_Draw = Callable[[np.random.Generator, tuple[int, ...], DType], Array]


def _uniform(generator: np.random.Generator, shape: tuple[int, ...], dtype: DType) -> Array:
    if dtype.name == "float16":  # rounding a wider draw could give 1.0
        return np.asarray(generator.integers(0, 1024, shape) / 1024, np.float16)
    return np.asarray(generator.random(shape, dtype.dtype))


def _normal(generator: np.random.Generator, shape: tuple[int, ...], dtype: DType) -> Array:
    return np.asarray(generator.standard_normal(shape), dtype.dtype)


def _truncated(generator: np.random.Generator, shape: tuple[int, ...], dtype: DType) -> Array:
    values = _normal(generator, shape, dtype)
    while (outside := np.abs(values) > 2).any():
        values[outside] = generator.standard_normal(np.count_nonzero(outside))
    return values


def _register(name: str, draw: _Draw) -> None:
    @kernel(name, "output:dtype", stateful=True)
    def from_stream(
        shape: Array, *, node: NodeState, dtype: DType, seed: int = 0, seed2: int = 0
    ) -> Value:
        return draw(node.generator(seed, seed2), ints(shape), dtype)


_register("RandomUniform", _uniform)
_register("RandomStandardNormal", _normal)
_register("TruncatedNormal", _truncated)


@kernel("RandomUniformInt", "output:Tout", stateful=True)
def random_uniform_int(
    shape: Array, low: Array, high: Array, *, node: NodeState, seed: int = 0, seed2: int = 0
) -> Value:
    return node.generator(seed, seed2).integers(scalar(low), scalar(high), ints(shape), low.dtype)


@kernel("RandomShuffle", stateful=True)
def random_shuffle(x: Array, *, node: NodeState, seed: int = 0, seed2: int = 0) -> Value:
    return x[node.generator(seed, seed2).permutation(len(x))] if x.ndim else x


@kernel("Multinomial", "output:output_dtype=int64", stateful=True)
def multinomial(
    logits: Array,
    count: Array,
    *,
    node: NodeState,
    seed: int = 0,
    seed2: int = 0,
    output_dtype: DType = INT64,
) -> Value:
    noise = node.generator(seed, seed2).gumbel(size=(len(logits), scalar(count), logits.shape[1]))
    return np.argmax(logits[:, None] + noise, -1).astype(output_dtype.dtype)
