"""Philox 4x32-10 (Salmon et al., 2011), and the draws that TensorFlow makes from its words."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from nbdebug.run.model import Array

# Takes the numbers of some blocks in a stream, and gives a row of four uint32 words for each.
Stream: TypeAlias = Callable[[Array], Array]

BLOCKS_PER_ELEMENT = 256  # how far a node's stream moves on after each run
_WORD = 0xFFFFFFFF
_MULTIPLIERS = (0xD2511F53, 0xCD9E8D57)
_KEY_STEPS = (0x9E3779B9, 0xBB67AE85)


def blocks(key: int, high: int, low: int, numbers: Array) -> Array:
    """The blocks at these distances from the 128-bit counter (high, low)."""
    lows = numbers.astype(np.uint64) + np.uint64(low % 2**64)
    highs = (lows < np.uint64(low % 2**64)) + np.uint64(high % 2**64)
    a, b, c, d = lows & _WORD, lows >> 32, highs & _WORD, highs >> 32
    for turn in range(10):
        keys = [((key >> 32 * at) + turn * _KEY_STEPS[at]) & _WORD for at in (0, 1)]
        left, right = a * _MULTIPLIERS[0], c * _MULTIPLIERS[1]
        a, b = (right >> 32) ^ b ^ keys[0], right & _WORD
        c, d = (left >> 32) ^ d ^ keys[1], left & _WORD
    return np.stack([a, b, c, d], 1).astype("<u4")


def _first_blocks(stream: Stream, count: int, dtype: np.dtype[Any]) -> Array:
    return stream(np.arange(math.ceil(count / _per_block(dtype))))


def _per_block(dtype: np.dtype[Any]) -> int:
    return 2 if dtype.itemsize == 8 else 4


def _fractions(words: Array, dtype: np.dtype[Any]) -> Array:
    """Floats in [0, 1), each made of the low bits of one word, or of two for float64."""
    if dtype.itemsize == 8:
        words = words[:, ::2].astype(np.uint64) << 32 | words[:, 1::2]
    steps = 2 ** np.finfo(dtype).nmant
    fractions: Array = (words & (steps - 1)).astype(dtype) / steps
    return fractions


def _box_muller(words: Array, dtype: np.dtype[Any]) -> Array:
    fractions = _fractions(words, np.promote_types(dtype, np.float32))
    radius = np.sqrt(-2 * np.log(np.maximum(fractions[:, ::2], 1e-7)))
    angle = fractions[:, 1::2] * (2 * math.pi)
    return np.stack([np.sin(angle) * radius, np.cos(angle) * radius], 2).reshape(fractions.shape)


def uniform(stream: Stream, count: int, dtype: np.dtype[Any]) -> Array:
    return _fractions(_first_blocks(stream, count, dtype), dtype).ravel()[:count]


def normal(stream: Stream, count: int, dtype: np.dtype[Any]) -> Array:
    return _box_muller(_first_blocks(stream, count, dtype), dtype).ravel()[:count].astype(dtype)


def truncated_normal(stream: Stream, count: int, dtype: np.dtype[Any]) -> Array:
    """Each group of results has a stretch of the stream, from which it takes values below 2."""
    width = _per_block(dtype)
    result = np.empty((math.ceil(count / width), width), dtype)
    groups, filled = np.arange(len(result)), np.zeros(len(result), np.intp)
    attempt = 0
    while len(groups):
        drawn = _box_muller(stream(groups * (width * BLOCKS_PER_ELEMENT // 4) + attempt), dtype)
        for values in drawn.T:
            taken = (np.abs(values) < 2) & (filled < width)
            result[groups[taken], filled[taken]] = values[taken]
            filled += taken
        groups, filled, attempt = groups[filled < width], filled[filled < width], attempt + 1
    return result.ravel()[:count]


def integers(stream: Stream, count: int, low: Array, high: Array) -> Array:
    if not low < high:
        raise ValueError(f"minval {low} must be less than maxval {high}")
    words = _first_blocks(stream, count, low.dtype).view(f"<u{low.dtype.itemsize}")
    drawn: Array = (words.ravel()[:count] % (int(high) - int(low))).astype(low.dtype) + low
    return drawn
