"""Resize and Upsample, one axis at a time."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from nbdebug.formats.onnx.kernels.table import kernel
from nbdebug.graph.kernels.common import Value, ints, like
from nbdebug.run.model import Array


@kernel("Upsample Resize", since=7, widens=True)
def upsample(
    x: Array, factors: Array | None = None, *, mode: str = "nearest", scales: Sequence[float] = ()
) -> Value:
    """Before opset 11, positions are scaled from the first corner."""
    return resize(
        x,
        None,
        np.array(scales, np.float32) if factors is None else factors,
        mode=mode,
        coordinate_transformation_mode="asymmetric",
        nearest_mode="towards_input",
    )


@kernel("Resize", since=11, widens=True)
def resize(
    x: Array,
    roi: Array | None = None,
    scales: Array | None = None,
    sizes: Array | None = None,
    *,
    antialias: int = 0,
    axes: Sequence[int] = (),
    coordinate_transformation_mode: str = "half_pixel",
    cubic_coeff_a: float = -0.75,
    exclude_outside: int = 0,
    extrapolation_value: float = 0.0,
    keep_aspect_ratio_policy: str = "stretch",
    mode: str = "nearest",
    nearest_mode: str = "round_prefer_floor",
) -> Value:
    if antialias or keep_aspect_ratio_policy != "stretch":
        raise NotImplementedError("antialiasing, and keeping the aspect ratio")
    axes = axes or range(x.ndim)
    old = np.array([x.shape[axis] for axis in axes], np.float32)
    if sizes is not None and sizes.size:
        scales = sizes.astype(np.float32) / old
    elif scales is not None and scales.size:
        sizes = (old * scales).astype(np.int64)
    else:
        raise ValueError("it has neither scales nor sizes")
    result = x
    for axis, new, scale in zip(axes, ints(sizes), scales, strict=True):
        if new == x.shape[axis] and scale == 1:
            continue
        sources = _sources(coordinate_transformation_mode, x.shape[axis], new, scale)
        if mode == "nearest":
            picks = _nearest(sources, nearest_mode, scale).astype(np.intp)
            result = result.take(picks, axis, mode="clip")
        else:
            result = _interpolated(result, axis, sources, mode, cubic_coeff_a, exclude_outside)
    return like(np.rint(result) if result.dtype != x.dtype and x.dtype.kind in "iu" else result, x)


def _sources(mode: str, old: int, new: int, scale: np.float32) -> Value:
    """Where in the input each output position falls."""
    positions = np.arange(new, dtype=np.float32)
    centred = (positions + 0.5) / scale - 0.5
    match mode:
        case "asymmetric":
            return positions / scale
        case "half_pixel":
            return centred
        case "half_pixel_symmetric":
            return centred + old / 2 * (1 - new / (old * scale))
        case "pytorch_half_pixel":
            return centred if new > 1 else positions
        case "tf_half_pixel_for_nn":
            return (positions + 0.5) / scale
        case "align_corners":
            return positions * (old - 1) / max(new - 1, 1)
    raise NotImplementedError(f"coordinate_transformation_mode {mode!r}")


def _nearest(sources: Array, mode: str, scale: np.float32) -> Value:
    match mode:
        case "round_prefer_floor":
            return np.ceil(sources - 0.5)
        case "round_prefer_ceil":
            return np.floor(sources + 0.5)
        case "floor":
            return np.floor(sources)
        case "ceil":
            return np.ceil(sources)
        case "towards_input":
            return np.ceil(sources) if scale < 1 else np.floor(sources)
    raise NotImplementedError(f"nearest_mode {mode!r}")


def _interpolated(x: Array, axis: int, sources: Array, mode: str, a: float, exclude: int) -> Value:
    if mode not in ("linear", "bilinear", "cubic"):
        raise NotImplementedError(f"mode {mode!r}")
    offsets = np.arange(-1, 3) if mode == "cubic" else np.arange(2)
    picks = np.floor(sources).astype(np.intp) + offsets[:, None]
    gap = np.abs(picks - sources)
    weights = 1 - gap
    if mode == "cubic":  # Keys' kernel
        inner, outer = ((a + 2) * gap - a - 3) * gap * gap + 1, a * (gap - 1) * (gap - 2) ** 2
        weights = np.where(gap <= 1, inner, outer)
    if exclude:
        weights *= (picks >= 0) & (picks < x.shape[axis])
        weights /= weights.sum(0)
    shape = (len(offsets), -1, *[1] * (x.ndim - 1 - axis % x.ndim))
    weights = weights.astype(np.result_type(x, np.float32)).reshape(shape)
    return sum(x.take(at, axis, mode="clip") * w for at, w in zip(picks, weights, strict=True))
