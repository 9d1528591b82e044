"""Fourier transforms over the last one, two or three axes."""

from __future__ import annotations

import numpy as np

from nbdebug.graph.kernels.common import Value, ints, like
from nbdebug.graph.registry import kernel
from nbdebug.run.model import Array


def _register(suffix: str, axes: tuple[int, ...]) -> None:
    @kernel(f"FFT{suffix}", "output:Tcomplex=complex64")
    def forward(x: Array) -> Value:
        return like(np.fft.fftn(x, axes=axes), x)

    @kernel(f"IFFT{suffix}", "output:Tcomplex=complex64")
    def inverse(x: Array) -> Value:
        return like(np.fft.ifftn(x, axes=axes), x)

    @kernel(f"RFFT{suffix}", "output:Tcomplex=complex64")
    def real_forward(x: Array, lengths: Array) -> Value:
        return np.fft.rfftn(x, ints(lengths), axes).astype(np.result_type(x, 1j), copy=False)

    @kernel(f"IRFFT{suffix}", "output:Treal=float32")
    def real_inverse(x: Array, lengths: Array) -> Value:
        return like(np.fft.irfftn(x, ints(lengths), axes), x.real)


_register("", (-1,))
_register("2D", (-2, -1))
_register("3D", (-3, -2, -1))
