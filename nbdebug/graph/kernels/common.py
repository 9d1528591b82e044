"""Helpers that several families of kernels share."""

from __future__ import annotations

from typing import Any, TypeAlias

import numpy as np

from nbdebug.run.model import Array

# What a kernel returns. NumPy's stubs cannot say "an array, or a scalar of the same dtype".
Value: TypeAlias = Any


def ints(values: Array) -> tuple[int, ...]:
    return tuple(values.ravel().tolist())


def scalar(value: Array) -> Any:
    """The Python number in a one-element tensor, which does not promote an array's dtype."""
    if value.size != 1:
        raise ValueError(f"expected a scalar, got shape {value.shape}")
    return value.item()


def widened(x: Array) -> Array:
    """float16 as float32, in which NumPy is both faster and more exact."""
    return x.astype(np.float32) if x.dtype == np.float16 else x


def like(result: Value, x: Array) -> Value:
    return np.asarray(result).astype(x.dtype, copy=False)


def check_indices(indices: Array, size: int, what: str = "index") -> None:
    """NumPy would count a negative index from the end; TensorFlow refuses it."""
    if indices.size and (indices.min() < 0 or indices.max() >= size):
        flat = indices.ravel()
        bad = flat[(flat < 0) | (flat >= size)][0]
        raise ValueError(f"{what} {bad} is not in [0, {size})")


def check_same_shape(*arrays: Array) -> None:
    if any(array.shape != arrays[0].shape for array in arrays):
        raise ValueError(f"shapes must be equal: {', '.join(str(a.shape) for a in arrays)}")
