"""Views and the memory behind them. A write in a lifted graph goes to a copy of that memory."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from nbdebug.run.model import Array
from nbdebug.run.values import address_of, read_only


def root_of(value: Any) -> Array | None:
    """The array that owns a view's memory. A scalar has none."""
    root = None
    while value is not None and not isinstance(value, np.generic):
        root = value if isinstance(value, np.ndarray) else root
        value = getattr(value, "base", None)
    return root


def placed(
    root: Array, shape: tuple[int, ...], dtype: Any, offset: int, strides: tuple[int, ...]
) -> Array:
    is_empty = 0 in shape
    return np.ndarray(shape, dtype, root.ravel("K"), 0 if is_empty else offset, strides)


def moved(view: Array, onto: Array) -> Array:
    """The same view of another version of its memory, given any array on that version."""
    old, new = root_of(view), root_of(onto)
    assert old is not None and new is not None
    return placed(new, view.shape, view.dtype, address_of(view) - address_of(old), view.strides)


def on_copies(operands: Sequence[Any], written: Sequence[int]) -> list[Any]:
    """The operands, with the memory of the written ones copied. What overlapped still does."""
    roots = [root_of(operand) for operand in operands]
    copies = {id(root): root.copy("K") for at in written if (root := roots[at]) is not None}
    return [
        moved(operand, copies[id(root)]) if id(root) in copies else operand
        for operand, root in zip(operands, roots, strict=True)
    ]


def with_access(value: Any, writable: bool) -> Any:
    if not isinstance(value, np.ndarray) or value.flags.writeable == writable:
        return value
    return moved(value, value) if writable else read_only(value)


def fills(view: Array, root: Array) -> bool:
    """Whether a compact copy of a view has its bytes just where its root has them."""
    return view.nbytes == root.nbytes and all(
        stride > 0 or size == 1 for stride, size in zip(view.strides, view.shape, strict=True)
    )
