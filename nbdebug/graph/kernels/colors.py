"""Images' colours, with red, green and blue on the last axis."""

from __future__ import annotations

import numpy as np

from nbdebug.graph.kernels.common import Value, like, widened
from nbdebug.graph.registry import kernel
from nbdebug.run.model import Array


@kernel("AdjustContrastv2")
def adjust_contrast(x: Array, factor: Array) -> Value:
    mean = widened(x).sum((-3, -2), keepdims=True) / (x.shape[-3] * x.shape[-2])
    return like((x - mean) * factor + mean, x)


@kernel("RGBToHSV")
def rgb_to_hsv(x: Array) -> Value:
    red, green, blue = np.moveaxis(x, -1, 0)
    value = x.max(-1)
    spread = value - x.min(-1)
    sixths = np.select(
        [red == value, green == value],
        [(green - blue) / spread, (blue - red) / spread + 2],
        (red - green) / spread + 4,
    )
    hue = np.where(spread > 0, sixths / 6, 0)
    return np.stack([hue + (hue < 0), np.where(value > 0, spread / value, 0), value], -1)


def _pure_color(hue: Array) -> Value:
    distances = np.abs(hue * 6 - np.array([3, 2, 4], hue.dtype))
    return np.clip(np.where([True, False, False], distances - 1, 2 - distances), 0, 1)


@kernel("HSVToRGB")
def hsv_to_rgb(x: Array) -> Value:
    hue, saturation, value = np.split(x, 3, -1)
    return (1 - saturation + saturation * _pure_color(hue)) * value


@kernel("AdjustHue")
def adjust_hue(x: Array, delta: Array) -> Value:
    wide = widened(x)
    low, high = wide.min(-1, keepdims=True), wide.max(-1, keepdims=True)
    return like(low + (high - low) * _pure_color((rgb_to_hsv(wide)[..., :1] + delta) % 1), x)


@kernel("AdjustSaturation")
def adjust_saturation(x: Array, scale: Array) -> Value:
    hsv = rgb_to_hsv(widened(x))
    hsv[..., 1] = np.clip(hsv[..., 1] * scale, 0, 1)
    return like(hsv_to_rgb(hsv), x)
