"""Random ops. With a seed, uniform and normal draws are the numbers that TensorFlow draws."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from nbdebug.graph.dtypes import DType
from nbdebug.graph.kernels import philox
from nbdebug.graph.kernels.common import Value, ints, scalar
from nbdebug.graph.registry import kernel
from nbdebug.graph.state import NodeState
from nbdebug.run.model import Array

FLOAT32, INT64 = DType("float32"), DType("int64")
_Draw = Callable[[philox.Stream, int, np.dtype[Any]], Array]
_PHILOX, _ANY_ALGORITHM = 1, 3
_SCRAMBLING_KEY = 0x02461E29_3EC8F720


def _node_stream(node: NodeState, count: int, seed: int, seed2: int) -> philox.Stream:
    if seed or seed2:
        start = node.advance(count * philox.BLOCKS_PER_ELEMENT)
        return partial(philox.blocks, seed, seed2, start)

    def unseeded(numbers: Array) -> Array:  # several times faster
        return node.generator(0, 0).integers(2**32, size=(len(numbers), 4), dtype=np.uint32)

    return unseeded


def _keyed_stream(key: Array, counter: Array, algorithm: Value = _PHILOX) -> philox.Stream:
    if algorithm not in (_PHILOX, _ANY_ALGORITHM):
        raise NotImplementedError("the only supported algorithm is Philox")
    low, high = ints(counter)[:2]
    return partial(philox.blocks, scalar(key), high, low)


@kernel("StatelessRandomGetKeyCounter", "key:uint64 counter:uint64")
def key_and_counter(seed: Array) -> Value:
    low, high = ints(seed)
    key, counter = philox.blocks(_SCRAMBLING_KEY, high, low, np.arange(1))[0].view("<u8")
    return np.array([key]), np.array([0, counter], np.uint64)


@kernel("StatelessRandomGetAlg", "alg:int32")
def default_algorithm() -> Value:
    return np.int32(_PHILOX)


def _register(name: str, stateless_name: str, draw: _Draw) -> None:
    def shaped(stream: philox.Stream, shape: Array, dtype: DType) -> Value:
        return draw(stream, math.prod(ints(shape)), dtype.dtype).reshape(ints(shape))

    @kernel(name, "output:dtype", stateful=True)
    def from_node(
        shape: Array, *, node: NodeState, dtype: DType, seed: int = 0, seed2: int = 0
    ) -> Value:
        return shaped(_node_stream(node, math.prod(ints(shape)), seed, seed2), shape, dtype)

    @kernel(stateless_name, "output:dtype=float32")
    def from_seed(shape: Array, seed: Array, *, dtype: DType = FLOAT32) -> Value:
        return shaped(_keyed_stream(*key_and_counter(seed)), shape, dtype)

    @kernel(f"{stateless_name}V2", "output:dtype=float32")
    def from_key(
        shape: Array, key: Array, counter: Array, algorithm: Array, *, dtype: DType = FLOAT32
    ) -> Value:
        return shaped(_keyed_stream(key, counter, algorithm), shape, dtype)


_register("RandomUniform", "StatelessRandomUniform", philox.uniform)
_register("RandomStandardNormal", "StatelessRandomNormal", philox.normal)
_register("TruncatedNormal", "StatelessTruncatedNormal", philox.truncated_normal)


@kernel("RandomUniformInt", "output:Tout", stateful=True)
def random_uniform_int(
    shape: Array, low: Array, high: Array, *, node: NodeState, seed: int = 0, seed2: int = 0
) -> Value:
    count = math.prod(ints(shape))
    stream = _node_stream(node, count, seed, seed2)
    return philox.integers(stream, count, low, high).reshape(ints(shape))


@kernel("StatelessRandomUniformIntV2", "output:dtype")
def keyed_uniform_int(
    shape: Array, key: Array, counter: Array, algorithm: Array, low: Array, high: Array
) -> Value:
    stream = _keyed_stream(key, counter, algorithm)
    return philox.integers(stream, math.prod(ints(shape)), low, high).reshape(ints(shape))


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
