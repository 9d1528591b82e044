"""ONNX models as ordinary Graphs. The `onnx` package loads only when a model does.

There are kernels here for the ops that take the time in transformers, CNNs and recurrent networks,
and for those that `onnx.reference` gets wrong or lacks on older opsets. The reference runs the
rest. onnxruntime's `com.microsoft` ops have none. In a quantised model, a rounding difference can
move a value by a whole level, so runtimes drift apart layer by layer.
"""

from __future__ import annotations

import importlib

from nbdebug.graph.errors import GraphError
from nbdebug.graph.graph import Graph


def load_onnx(path: str) -> Graph:
    try:
        importlib.import_module("onnx")
    except ImportError as error:
        raise GraphError(
            f"ONNX models need the onnx package ({error}). Install it with "
            "`pip install onnx`, or with `pip install '.[onnx]'` in nbdebug's folder."
        ) from None
    from nbdebug.formats.onnx.read import read_file

    return read_file(path)
