"""NumPy kernels for TensorFlow's op types. Importing a module registers its kernels.

A kernel never writes to its inputs. Its keyword-only parameters are the attributes that it takes.
"""

from nbdebug.graph.kernels import (
    activations,
    arrays,
    colors,
    control,
    convolution,
    elementwise,
    images,
    indexing,
    linalg,
    normalization,
    optimizers,
    pooling,
    random,
    recurrent,
    reductions,
    special,
    spectral,
    tensor_arrays,
    tensor_lists,
    variables,
)
from nbdebug.graph.registry import OPS

__all__ = [
    "OPS",
    "activations",
    "arrays",
    "colors",
    "control",
    "convolution",
    "elementwise",
    "images",
    "indexing",
    "linalg",
    "normalization",
    "optimizers",
    "pooling",
    "random",
    "recurrent",
    "reductions",
    "special",
    "spectral",
    "tensor_arrays",
    "tensor_lists",
    "variables",
]
