"""Open a model file, telling its format by its content."""

from __future__ import annotations

import codecs
import os
import re
from pathlib import Path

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
    codecs.BOM_UTF16_LE: "UTF-16 text. Save it as UTF-8",
    codecs.BOM_UTF16_BE: "UTF-16 text. Save it as UTF-8",
    b"version https://git-lfs": "a Git LFS pointer. Run `git lfs pull` to get the model",
}


def load_graph(path: str | os.PathLike[str]) -> Graph:
    """Read a TensorFlow GraphDef, binary or text, or an ONNX model.

    A GraphDef may have function libraries, both kinds of control flow and of variable, TensorArray,
    TensorList and gradient nodes. Text is UTF-8, with any comments, CRLF or byte order mark.
    SavedModel, checkpoint and Keras files are not read, and a GraphDef holds no trained variables,
    so run its initializer, or freeze the model in TensorFlow first:

        from tensorflow.python.framework import convert_to_constants
        traced = tf.function(model).get_concrete_function(tf.TensorSpec(model.input_shape))
        frozen = convert_to_constants.convert_variables_to_constants_v2(traced)
        tf.io.write_graph(frozen.graph, ".", "model.pb", as_text=False)

    A file may be 2 GiB, and its constants that list fewer values than their shape needs may fill 2
    GiB in all. Functions nest 50 deep. A file that was cut exactly between two nodes cannot be told
    from a smaller graph. A string loses its trailing NUL bytes.

    An ONNX model has a node for each node, input and initializer, and the file's own names for
    values work wherever a tensor is named. Nodes are named as follows:

    - The node `/encoder/layer.0/Add` is `encoder/layer.0/Add`. One with no name takes that of its
      first output. Colons, brackets and spaces become `_`, and a final `:0` is dropped.
    - The weight `fc.bias`, first used by `/fc/Add`, is `fc/bias`, so that each layer counts its own
      parameters.
    - `t` in the body of the Loop, Scan or function call `n` is `n/t`, and in a branch of an If it
      is `n/then/t` or `n/else/t`. These can be recorded, but not fetched or fed.

    External weights are read only from the model's folder and its subfolders. If the model is a
    link, as in the Hugging Face cache, the folder that it points into counts too, and so does that
    cache's shared store. Weights are not copied by a recording, and take none of its budget.
    Sequences, maps and empty optionals pass through, but their contents are not kept.
    """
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
    from nbdebug.formats.graphdef import parse, read  # protobuf loads only when used

    graph_def = parse.parse_graph_def(Path(path).read_bytes())
    if not graph_def.node and not graph_def.library.function and not graph_def.HasField("versions"):
        raise GraphError("it has no nodes")
    return read.read_graph_def(graph_def, path)
