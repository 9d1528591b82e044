"""Open a model file, telling its format by its content."""

from __future__ import annotations

import importlib
import os
import re
from typing import Any

from nbdebug.graph.errors import GraphError
from nbdebug.graph.graph import Graph
from nbdebug.run.errors import InputError, nearest

LARGEST_FILE_BYTES = 2**31  # protobuf's own limit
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
    start = _read(name, 64)
    if _ONNX_START.match(start):
        graph: Graph = importlib.import_module("nbdebug.formats.onnx").load_onnx(name)
        return graph
    from nbdebug.formats.graphdef.read import read_graph_def  # protobuf loads only when used

    try:
        for signature, what in _OTHER_FORMATS.items():
            if start.startswith(signature):
                raise GraphError(f"it is {what}")
        if os.path.getsize(name) > LARGEST_FILE_BYTES:
            raise GraphError("it is over 2 GiB, the limit for a GraphDef")
        return read_graph_def(_parse(_read(name)), name)
    except GraphError as error:
        reason = str(error)
        end = "" if reason.endswith((".", "?")) else "."
        raise GraphError(f"Cannot load {name}: {reason}{end}") from None


def _parse(content: bytes) -> Any:
    from nbdebug.formats.graphdef import parse

    text = parse.as_text(content)
    graph_def = parse.parse_binary(content) if text is None else parse.parse_text(text)
    if not graph_def.node and not graph_def.library.function and not graph_def.HasField("versions"):
        raise GraphError("it has no nodes")
    return graph_def


def _read(path: str, count: int = -1) -> bytes:
    if os.path.isdir(path):
        raise InputError(f"Cannot load {path}: it is a folder. Name a .pb, .pbtxt or .onnx file.")
    try:
        with open(path, "rb") as file:
            return file.read(count)
    except OSError as error:
        folder, name = os.path.split(path)
        near = nearest(name, os.listdir(folder or ".")) if os.path.isdir(folder or ".") else []
        missing = isinstance(error, FileNotFoundError)
        hint = f" Did you mean {' or '.join(near)}?" if near and missing else ""
        raise InputError(f"Cannot load {path}: {error.strerror}.{hint}") from None
