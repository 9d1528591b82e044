"""The short-time Fourier transform of speech models."""

from __future__ import annotations

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from nbdebug.formats.onnx.kernels.table import kernel
from nbdebug.graph.kernels.common import Value, like, scalar
from nbdebug.run.model import Array


@kernel("STFT", widens=True)
def short_time_fourier(
    signal: Array,
    hop: Array,
    window: Array | None = None,
    frame_length: Array | None = None,
    *,
    onesided: int = 1,
) -> Value:
    """A last axis holds real and imaginary parts. Exporters leave it out for a real signal."""
    samples = signal if signal.ndim == 2 else signal[..., 0]
    if signal.ndim == 3 and signal.shape[2] == 2:
        samples = samples + 1j * signal[..., 1]
    length = samples.shape[1] if window is None else len(window)
    length = length if frame_length is None else scalar(frame_length)
    frames = sliding_window_view(samples, length, 1)[:, :: scalar(hop)]
    spectrum = np.fft.fft(frames if window is None else frames * window)
    spectrum = spectrum[..., : length // 2 + 1] if onesided else spectrum
    return like(np.stack([spectrum.real, spectrum.imag], -1), signal)
