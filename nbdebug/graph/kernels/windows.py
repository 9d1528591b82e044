"""The geometry of a sliding window, for convolutions and pooling in any number of dimensions."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from nbdebug.run.model import Array

Padding = Literal["SAME", "VALID", "EXPLICIT"]
DataFormat = Literal["NHWC", "NCHW", "NDHWC", "NCDHW"]


@dataclass(frozen=True)
class Layout:
    """A node's attributes for windows. Its methods take and give arrays with channels last."""

    strides: Sequence[int]
    padding: Padding
    data_format: DataFormat = "NHWC"
    dilations: Sequence[int] = ()
    explicit_paddings: Sequence[int] = ()

    @property
    def _channels_first(self) -> bool:
        return self.data_format.startswith("NC")

    def inward(self, x: Array) -> Array:
        return np.moveaxis(x, 1, -1) if self._channels_first else x

    def outward(self, x: Array) -> Array:
        return np.moveaxis(x, -1, 1) if self._channels_first else x

    def reordered(self, values: Sequence[int]) -> tuple[int, ...]:
        return (values[0], *values[2:], values[1]) if self._channels_first else tuple(values)

    def spatial(self, values: Sequence[int], what: str, neutral: int = 1) -> tuple[int, ...]:
        batch, *sizes, channels = self.reordered(values)
        if batch != neutral or channels != neutral:
            raise NotImplementedError(f"{what} across the batch or the channels are not supported")
        return tuple(sizes)

    def windows(self, shape: Sequence[int], window: Sequence[int]) -> Windows:
        if not len(shape) == len(window) + 2 == len(self.strides):
            raise ValueError(f"the input and the filter must have {len(self.strides)} dimensions")
        strides = self.spatial(self.strides, "strides")
        dilations = self.spatial(self.dilations or [1] * len(shape), "dilations")
        reaches = [(size - 1) * gap + 1 for size, gap in zip(window, dilations, strict=True)]
        pads = self._pads(shape[1:-1], reaches, strides)
        counts = tuple(
            (size + sum(pad) - reach + stride) // stride
            for size, pad, reach, stride in zip(shape[1:-1], pads, reaches, strides, strict=True)
        )
        if min(counts) < 0:
            raise ValueError(f"a window of {reaches} does not fit in {list(shape[1:-1])}")
        return Windows(tuple(shape), tuple(window), strides, dilations, pads, counts)

    def _pads(
        self, sizes: Sequence[int], reaches: Sequence[int], strides: Sequence[int]
    ) -> list[tuple[int, int]]:
        if self.padding == "EXPLICIT":
            sides = [self.spatial(self.explicit_paddings[at::2], "paddings", 0) for at in (0, 1)]
            return list(zip(*sides, strict=True))
        if self.explicit_paddings:
            raise ValueError("explicit_paddings needs padding='EXPLICIT'")
        totals = [
            max(reach - (size % stride or stride), 0) if self.padding == "SAME" else 0
            for size, reach, stride in zip(sizes, reaches, strides, strict=True)
        ]
        return [(total // 2, total - total // 2) for total in totals]


@dataclass(frozen=True)
class Windows:
    shape: tuple[int, ...]  # of the input
    window: tuple[int, ...]
    strides: tuple[int, ...]
    dilations: tuple[int, ...]
    pads: list[tuple[int, int]]
    counts: tuple[int, ...]  # of positions along each axis

    def blank(self, dtype: Any, value: Any = 0) -> Array:
        """An array of the padded input's shape."""
        sizes = [size + sum(pad) for size, pad in zip(self.shape[1:-1], self.pads, strict=True)]
        return np.full((self.shape[0], *sizes, self.shape[-1]), value, dtype)

    def interior(self, padded: Array) -> Array:
        pairs = zip(self.pads, self.shape[1:-1], strict=True)
        return padded[(slice(None), *(slice(low, low + size) for (low, _), size in pairs))]

    def padded(self, x: Array, value: Any = 0) -> Array:
        if not any(map(any, self.pads)):
            return x
        result = self.blank(x.dtype, value)
        self.interior(result)[...] = x
        return result

    def taps(self) -> Iterator[tuple[tuple[int, ...], tuple[slice, ...]]]:
        """Each offset in the window, and the padded input's elements that it meets."""
        for offset in np.ndindex(self.window):
            axes = zip(offset, self.dilations, self.strides, self.counts, strict=True)
            cuts = (slice(at * gap, at * gap + count * step, step) for at, gap, step, count in axes)
            yield offset, (slice(None), *cuts)

    def patches(self, x: Array) -> Array:
        """A view with the axes batch, positions, window, channels."""
        count = len(self.window)
        if 0 in self.counts:
            return np.zeros((len(x), *self.counts, *self.window, x.shape[-1]), x.dtype)
        pairs = zip(self.window, self.dilations, strict=True)
        reaches = tuple((size - 1) * gap + 1 for size, gap in pairs)
        view = sliding_window_view(self.padded(x), reaches, tuple(range(1, count + 1)))
        steps = (1, *self.strides, 1, *self.dilations)
        return np.moveaxis(view[tuple(slice(None, None, step) for step in steps)], count + 1, -1)

    def check_gradient(self, grad: Array) -> None:
        if grad.shape[:-1] != (self.shape[0], *self.counts):
            raise ValueError(f"the gradient should have {self.counts} positions for each example")
