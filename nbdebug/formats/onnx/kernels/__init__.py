"""Our own kernels for ONNX ops: where the reference is slow, wrong or fails on older opsets."""

from nbdebug.formats.onnx.kernels import (
    arrays,
    convolution,
    elementwise,
    normalization,
    quantization,
    recurrent,
    resize,
    spectra,
)
from nbdebug.formats.onnx.kernels.table import find_kernel

__all__ = [
    "arrays",
    "convolution",
    "elementwise",
    "find_kernel",
    "normalization",
    "quantization",
    "recurrent",
    "resize",
    "spectra",
]
