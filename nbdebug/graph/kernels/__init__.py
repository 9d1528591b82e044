"""NumPy kernels for TensorFlow's op types. Importing a module registers its kernels.

A kernel never writes to its inputs. Its keyword-only parameters are the attributes that it takes.
"""

from nbdebug.graph.kernels import (
    activations,
    arrays,
    control,
    elementwise,
    indexing,
    linalg,
    random,
    reductions,
    variables,
)
from nbdebug.graph.registry import OPS

__all__ = [
    "OPS",
    "activations",
    "arrays",
    "control",
    "elementwise",
    "indexing",
    "linalg",
    "random",
    "reductions",
    "variables",
]
