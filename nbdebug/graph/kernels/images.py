"""Resizing images, and choosing among boxes."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Literal

import numpy as np

from nbdebug.graph.kernels.common import Value, check_indices, ints, like, scalar, widened
from nbdebug.graph.registry import kernel
from nbdebug.run.model import Array

# For one axis: the source positions of each output position, and their weights.
Taps = tuple[Array, Array]
Sampler = Callable[[int, int, bool, bool], Taps]
_CUBIC_TABLE_SIZE = 1024  # TensorFlow rounds positions to entries of a table


def _scale(old: int, new: int, align_corners: bool) -> np.float32:
    ends = int(align_corners and new > 1)
    return np.float32(old - ends) / np.float32(new - ends)


def _sources(old: int, new: int, align_corners: bool, half_pixel: bool) -> Array:
    if align_corners and half_pixel:
        raise ValueError("align_corners and half_pixel_centers cannot both be set")
    shift = 0.5 * half_pixel
    return (np.arange(new, dtype=np.float32) + shift) * _scale(old, new, align_corners) - shift


def _nearest(old: int, new: int, align_corners: bool, half_pixel: bool) -> Taps:
    centres = np.arange(new, dtype=np.float32) + 0.5 * half_pixel
    sources = np.floor(centres * _scale(old, new, align_corners) + 0.5 * align_corners)
    return np.minimum(sources, old - 1).astype(np.intp)[None], np.ones((1, new), np.float32)


def _linear(old: int, new: int, align_corners: bool, half_pixel: bool) -> Taps:
    return _between(_sources(old, new, align_corners, half_pixel), old - 1)


def _between(sources: Array, last: int) -> Taps:
    fraction = sources - np.floor(sources)
    positions = np.clip([np.floor(sources), np.ceil(sources)], 0, last)
    return positions.astype(np.intp), np.stack([1 - fraction, fraction])


def _cubic(old: int, new: int, align_corners: bool, half_pixel: bool) -> Taps:
    sources = _sources(old, new, align_corners, half_pixel)
    offsets = np.arange(-1, 3)[:, None]
    fraction = np.rint((sources - np.floor(sources)) * _CUBIC_TABLE_SIZE) / _CUBIC_TABLE_SIZE
    weights = _keys_cubic(np.abs(offsets - fraction), -0.5 if half_pixel else -0.75)
    positions = np.floor(sources).astype(np.intp) + offsets
    if half_pixel:
        weights = np.where((positions >= 0) & (positions < old), weights, 0)
        weights /= weights.sum(0)
    return np.clip(positions, 0, old - 1), weights.astype(np.float32)


def _area(old: int, new: int, align_corners: bool, half_pixel: bool) -> Taps:
    scale = _scale(old, new, align_corners)
    edges = np.arange(new + 1, dtype=np.float32) * scale
    cells = np.floor(edges[:-1]) + np.arange(int(np.ceil(scale)) + 1)[:, None]
    overlap = np.maximum(np.minimum(cells + 1, edges[1:]) - np.maximum(cells, edges[:-1]), 0)
    return np.clip(cells, 0, old - 1).astype(np.intp), (overlap / scale).astype(np.float32)


def _along(axis: int, weights: Array) -> Array:
    return weights.reshape((-1,) + (1,) * (3 - axis))


def _sample(x: Array, axis: int, taps: Taps) -> Value:
    pairs = zip(*taps, strict=True)
    return np.sum([x.take(at, axis) * _along(axis, weights) for at, weights in pairs], 0)


def _resize(sampler: Sampler, x: Array, size: Array, align: bool, half_pixel: bool) -> Array:
    x = x.astype(np.float32, copy=False)
    for axis, new in zip((1, 2), ints(size), strict=True):
        x = _sample(x, axis, sampler(x.shape[axis], new, align, half_pixel))
    return x


def _resize_grad(
    sampler: Sampler, grad: Array, size: tuple[int, ...], align: bool, half_pixel: bool
) -> Array:
    for axis, old in zip((1, 2), size, strict=True):
        result = np.zeros((*grad.shape[:axis], old, *grad.shape[axis + 1 :]), widened(grad).dtype)
        for at, weights in zip(*sampler(old, grad.shape[axis], align, half_pixel), strict=True):
            np.add.at(
                result.swapaxes(0, axis), at, (grad * _along(axis, weights)).swapaxes(0, axis)
            )
        grad = result
    return grad


def _register_interpolation(name: str, sampler: Sampler) -> None:
    @kernel(name, "resized_images:float32")
    def resize(
        x: Array, size: Array, *, align_corners: bool = False, half_pixel_centers: bool = False
    ) -> Value:
        return _resize(sampler, x, size, align_corners, half_pixel_centers)

    @kernel(f"{name}Grad")
    def resize_grad(
        grad: Array, x: Array, *, align_corners: bool = False, half_pixel_centers: bool = False
    ) -> Value:
        return like(_resize_grad(sampler, grad, x.shape[1:3], align_corners, half_pixel_centers), x)


_register_interpolation("ResizeBilinear", _linear)
_register_interpolation("ResizeBicubic", _cubic)


@kernel("ResizeArea", "resized_images:float32")
def resize_area(x: Array, size: Array, *, align_corners: bool = False) -> Value:
    return _resize(_area, x, size, align_corners, False)


def _lanczos(radius: int, t: Array) -> Value:
    return np.sinc(t) * np.sinc(t / radius)


def _keys_cubic(t: Array, a: float = -0.5) -> Value:
    return np.where(t <= 1, ((a + 2) * t - a - 3) * t * t + 1, a * (((t - 5) * t + 8) * t - 4))


# Each filter's radius, and its weight at a distance within that.
_FILTERS: dict[str, tuple[float, Callable[[Array], Value]]] = {
    "lanczos3": (3, partial(_lanczos, 3)),
    "lanczos5": (5, partial(_lanczos, 5)),
    "keyscubic": (2, _keys_cubic),
    "triangle": (1, partial(np.subtract, 1)),
}


@kernel("ScaleAndTranslate", "resized_images:float32")
def scale_and_translate(
    x: Array,
    size: Array,
    scales: Array,
    shifts: Array,
    *,
    kernel_type: Literal["lanczos3", "lanczos5", "keyscubic", "triangle"] = "lanczos3",
    antialias: bool = True,
) -> Value:
    radius, weigh = _FILTERS[kernel_type]
    for axis, new, scale, shift in zip((1, 2), ints(size), scales, shifts, strict=True):
        old, centres = x.shape[axis], (np.arange(new)[:, None] + 0.5 - shift) / scale
        t = np.abs(np.arange(old) + 0.5 - centres) * (min(scale, 1) if antialias else 1)
        weights = np.where((t < radius) & (centres >= 0) & (centres <= old), weigh(t), 0)
        totals = weights.sum(1, keepdims=True)
        weights = (weights / np.where(totals == 0, 1, totals)).astype(np.float32)
        x = np.moveaxis(np.tensordot(weights, x.astype(np.float32), (1, axis)), 0, axis)
    return x


@kernel("ResizeNearestNeighbor", "resized_images:T")
def resize_nearest(
    x: Array, size: Array, *, align_corners: bool = False, half_pixel_centers: bool = False
) -> Value:
    for axis, new in zip((1, 2), ints(size), strict=True):
        x = x.take(_nearest(x.shape[axis], new, align_corners, half_pixel_centers)[0][0], axis)
    return x


@kernel("ResizeNearestNeighborGrad")
def resize_nearest_grad(
    grad: Array, size: Array, *, align_corners: bool = False, half_pixel_centers: bool = False
) -> Value:
    return like(_resize_grad(_nearest, grad, ints(size), align_corners, half_pixel_centers), grad)


@kernel("CropAndResize", "crops:float32")
def crop_and_resize(
    x: Array,
    boxes: Array,
    owners: Array,
    size: Array,
    *,
    method: Literal["bilinear", "nearest"] = "bilinear",
    extrapolation_value: float = 0,
) -> Value:
    check_indices(owners, len(x), "box index")
    crops = np.empty((len(boxes), *ints(size), x.shape[-1]), np.float32)
    for at, (box, owner) in enumerate(zip(boxes, owners, strict=True)):
        crop, outside = x[owner][None].astype(np.float32), np.zeros(1, bool)
        for axis, new, start, end in zip((1, 2), ints(size), box[:2], box[2:], strict=True):
            last = x.shape[axis] - 1
            steps = np.arange(new, dtype=np.float32) * ((end - start) * last / max(new - 1, 1))
            sources = (start if new > 1 else (start + end) / 2) * last + steps
            outside = outside | _along(axis, (sources < 0) | (sources > last))
            sources = sources if method == "bilinear" else np.floor(sources + 0.5)
            crop = _sample(crop, axis, _between(sources, last))
        crops[at] = np.where(outside, extrapolation_value, crop[0])
    return crops


@kernel("NonMaxSuppressionV2 NonMaxSuppressionV3", "selected_indices:int32")
def non_max_suppression(
    boxes: Array, scores: Array, most: Array, overlap_limit: Value, least_score: Value = -np.inf
) -> Value:
    corners = widened(boxes).reshape(-1, 2, 2)
    low, high = corners.min(1), corners.max(1)
    areas = (high - low).prod(1)
    waiting = np.argsort(-scores, kind="stable")
    waiting = waiting[scores[waiting] > least_score]
    chosen: list[int] = []
    while len(waiting) and len(chosen) < scalar(most):
        best, waiting = waiting[0], waiting[1:]
        chosen.append(best)
        sides = np.minimum(high[waiting], high[best]) - np.maximum(low[waiting], low[best])
        shared = np.maximum(sides, 0).prod(1)
        waiting = waiting[~(shared / (areas[waiting] + areas[best] - shared) > overlap_limit)]
    return np.array(chosen, np.int32)


@kernel("NonMaxSuppression", "selected_indices:int32")
def non_max_suppression_v1(
    boxes: Array, scores: Array, most: Array, *, iou_threshold: float = 0.5
) -> Value:
    return non_max_suppression(boxes, scores, most, iou_threshold)


@kernel("NonMaxSuppressionV4", "selected_indices:int32 valid_outputs:int32")
def non_max_suppression_v4(
    boxes: Array,
    scores: Array,
    most: Array,
    overlap_limit: Array,
    least_score: Array,
    *,
    pad_to_max_output_size: bool = False,
) -> Value:
    chosen = non_max_suppression(boxes, scores, most, overlap_limit, least_score)
    spare = scalar(most) - len(chosen) if pad_to_max_output_size else 0
    return np.pad(chosen, (0, spare)), np.int32(len(chosen))
