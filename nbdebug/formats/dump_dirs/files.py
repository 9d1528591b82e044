"""Finding and decoding the files of a dump directory."""

from __future__ import annotations

import json
import math
import os
from typing import Any, NamedTuple

from google.protobuf.message import DecodeError

from nbdebug.formats.dump_dirs import layout
from nbdebug.formats.dump_dirs.layout import TensorFile
from nbdebug.formats.graphdef.schema import GraphDef
from nbdebug.formats.graphdef.tensors import read_dtype, read_shape, read_tensor
from nbdebug.graph.dtypes import HANDLES
from nbdebug.run.errors import InputError, suggest
from nbdebug.run.model import Array, Layout, SessionCall


class Contents(NamedTuple):
    calls: list[tuple[int, SessionCall]]  # with their times, in order
    graphs: list[tuple[str, Any]]  # a device and a GraphDef
    tensors: list[TensorFile]  # in time order


class Dumped(NamedTuple):
    node: str
    layout: Layout
    value: Array | None
    missing: str = ""


def list_contents(root: str, limit: int) -> Contents:
    names = sorted(os.listdir(root))
    devices = [name for name in names if name.startswith(layout.DEVICE_PREFIX)]
    metadata = [os.path.join(root, n) for n in names if n.startswith(layout.METADATA_PREFIX)]
    if not (devices or metadata):
        raise InputError(_not_a_dump(root, names))
    graph_paths, tensors = [], []
    for folder in (os.path.join(root, name) for name in devices):
        for at, _, files in os.walk(folder):
            for name in files:
                if not os.path.isfile(path := os.path.join(at, name)):
                    continue
                if name.startswith(layout.GRAPH_PREFIX):
                    graph_paths.append((layout.device_of(os.path.basename(folder)), path))
                elif file := layout.parse_tensor_file(path, folder):
                    tensors.append(file)
    others = [*metadata, *(path for _, path in graph_paths)]
    if (total := sum(map(os.path.getsize, others)) + sum(file.size for file in tensors)) > limit:
        raise InputError(f"it holds {total:,} bytes, and the limit is {limit:,}. Raise `limit`")
    return Contents(
        sorted(((layout.time_in(path), _call(path)) for path in metadata), key=lambda c: c[0]),
        [(device, _graph(path)) for device, path in sorted(graph_paths)],
        sorted(tensors),
    )


def _not_a_dump(root: str, names: list[str]) -> str:
    if os.path.basename(os.path.abspath(root)).startswith(layout.DEVICE_PREFIX):
        return "it is one device's folder. Name the folder above it"
    if any(name.startswith("tfdbg_events") for name in names):
        return "it holds Debugger V2 events, and only the dumps of file:// debug URLs are read"
    inner = [
        path
        for name in names
        if os.path.isdir(path := os.path.join(root, name)) and os.access(path, os.R_OK)
        if any(entry.startswith(layout.DEVICE_PREFIX) for entry in os.listdir(path))
    ]
    hint = f". {suggest('', inner)}" if inner else ""
    return f"it is not a dump directory, which has a {layout.DEVICE_PREFIX}* folder{hint}"


def _damaged(path: str) -> InputError:
    return InputError(f"{path} is truncated, or is not a dump")


def _event(path: str) -> Any:
    with open(path, "rb") as file:
        try:
            return layout.Event.FromString(file.read())
        except (DecodeError, UnicodeDecodeError):
            raise _damaged(path) from None


def _call(path: str) -> SessionCall:
    message = _event(path).log_message.message
    try:
        given = json.loads(message)
        fetches = (*given.get("output_names", ()), *given.get("target_nodes", ()))
        feeds, step = given.get("input_names", ()), int(given.get("global_step", -1))
        return SessionCall(0, tuple(map(str, fetches)), tuple(map(str, feeds)), step)
    except (ValueError, TypeError, AttributeError):
        raise _damaged(path) from None


def _graph(path: str) -> Any:
    if not (content := _event(path).graph_def):
        raise _damaged(path)
    try:
        return GraphDef.FromString(content)
    except (DecodeError, UnicodeDecodeError):
        raise _damaged(path) from None


def read_dump(file: TensorFile) -> Dumped:
    values = _event(file.path).summary.value
    if not values or not values[0].HasField("tensor"):
        raise _damaged(file.path)
    proto = values[0].tensor
    node = values[0].node_name.rsplit(":", 2)[0] or file.node  # the path may have been shortened
    dtype = read_dtype(proto.dtype).base_dtype
    shape = tuple(size or 0 for size in read_shape(proto.tensor_shape) or ())
    empty = Layout(shape, dtype.name, 0)
    if not dtype.has_elements:
        return Dumped(node, empty, None, "handle" if dtype.name in HANDLES else "unreadable")
    has_data = any(field.number > 3 for field, _ in proto.ListFields())
    if math.prod(shape) and not has_data:
        return Dumped(node, empty, None, "uninitialized")
    try:
        value = read_tensor(proto, most_bytes=0)
    except (ValueError, NotImplementedError):
        raise _damaged(file.path) from None
    return Dumped(node, empty._replace(nbytes=value.nbytes), value)
