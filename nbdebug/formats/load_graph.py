"""Open a model file, telling its format by its content."""

from __future__ import annotations

import os
import re
from pathlib import Path
from typing import Any

from nbdebug.formats.onnx import load_onnx
from nbdebug.formats.refusals import cannot_load
from nbdebug.graph.errors import GraphError
from nbdebug.graph.graph import Graph

_LARGEST_FILE_BYTES = 2**31  # protobuf's own limit
# An ONNX model begins with ir_version, a number. A GraphDef begins with a message.
_ONNX_START = re.compile(rb"\x08[\x02-\x3f][\x12\x1a\x22\x28\x32\x3a\x42]")
_OTHER_FORMATS = {
    b"\x08\x01\x12": "a SavedModel. Freeze it to a GraphDef first",
    b"PK\x03\x04": "a zip archive, such as a Keras or PyTorch file. Export the model to ONNX",
    b"\x89HDF": "an HDF5 file. Export the model to a GraphDef or to ONNX",
    b"\x1f\x8b": "compressed with gzip. Unpack it first",
    b"version https://git-lfs": "a Git LFS pointer. Run `git lfs pull` to get the model",
}


def load_graph(path: str | os.PathLike[str]) -> Graph:
    """Read a TensorFlow GraphDef, binary or text, or an ONNX model."""
    name = os.path.expanduser(os.fspath(path))
    try:
        return _load(name)
    except (GraphError, OSError) as error:
        raise GraphError(cannot_load(name, error)) from None


def _load(path: str) -> Graph:
    if os.path.isdir(path):
        raise GraphError("it is a folder. Name a .pb, .pbtxt or .onnx file")
    with open(path, "rb") as file:
        start = file.read(64)
    for signature, what in _OTHER_FORMATS.items():
        if start.startswith(signature):
            raise GraphError(f"it is {what}")
    is_onnx = _ONNX_START.match(start)
    if os.path.getsize(path) > _LARGEST_FILE_BYTES:
        remedy = ". Save it with its weights as external data" if is_onnx else ""
        raise GraphError(f"it is over 2 GiB, the limit for a model file{remedy}")
    if is_onnx:
        return load_onnx(path)
    from nbdebug.formats.graphdef.read import read_graph_def  # protobuf loads only when used

    return read_graph_def(_parse(Path(path).read_bytes()), path)


def _parse(content: bytes) -> Any:
    from nbdebug.formats.graphdef import parse

    text = parse.as_text(content)
    graph_def = parse.parse_binary(content) if text is None else parse.parse_text(text)
    if not graph_def.node and not graph_def.library.function and not graph_def.HasField("versions"):
        raise GraphError("it has no nodes")
    return graph_def
