"""Writing one `Session.run` call's dumps to its `file://` URLs.

A directory is capped at 1 GB, or at $TFDBG_DISK_BYTES_LIMIT, counting the dumps already in it and
at least 4 KiB a file. At the cap or on a full disk, dumping stops with a warning and the program
goes on. Later calls add files, which read as later executions. The graph file leaves out constants
over 64 KiB, so those must be watched to have their values.
"""

from __future__ import annotations

import hashlib
import itertools
import json
import logging
import os
import threading
import time
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from nbdebug.arrays.adapter import describe
from nbdebug.formats.atomic import write_new
from nbdebug.formats.dump_dirs import layout
from nbdebug.formats.dump_dirs.graphs import Partitions, partition
from nbdebug.formats.graphdef.schema import DTYPE_NUMBERS
from nbdebug.formats.graphdef.tensors import write_shape
from nbdebug.formats.urls import local_path
from nbdebug.graph.graph import Graph
from nbdebug.recorder.options import parse_size
from nbdebug.run.debug_ops import DebugOp
from nbdebug.run.errors import InputError
from nbdebug.run.model import CPU, Array, Layout, SessionCall
from nbdebug.run.names import IDENTITY
from nbdebug.run.values import dtype_name

LIMIT_VARIABLE = "TFDBG_DISK_BYTES_LIMIT"
DEFAULT_LIMIT = "1GB"
_LARGEST_TENSOR = 2**31 - 2**16  # protobuf's limit, less room for the names
_BLOCK = 4_096  # a small file takes about this much of a disk

_lock = threading.Lock()
_run_numbers = itertools.count()
_latest_time = 0
_folders: dict[str, _Folder] = {}
_partitions: WeakKeyDictionary[Graph, dict[Any, Partitions]] = WeakKeyDictionary()


@dataclass(eq=False)
class _Folder:
    """What this process knows of a dump directory, so that it is not walked on every call."""

    root: str
    used: int
    latest_file: str = ""  # once it is gone, so is this knowledge
    graphs: set[tuple[str, int]] = field(default_factory=set)
    problem: str = ""


class DumpWriter:
    def __init__(
        self,
        graph: Graph,
        call: SessionCall,
        watches: Iterable[tuple[str, int, DebugOp, str]],
        notes: list[str],
    ) -> None:
        """Each watch is a node's name, a slot, an op and a URL. Problems are added to `notes`."""
        self._notes, self._limit = notes, _limit()
        watches = list(watches)
        roots = {url: _root_of(url) for *_, url in watches}
        folders = {root: _open(root) for root in dict.fromkeys(roots.values())}
        self._watches: dict[str, list[tuple[int, DebugOp, _Folder]]] = defaultdict(list)
        for name, slot, op, url in watches:
            self._watches[name].append((slot, op, folders[roots[url]]))
        self._closed: set[_Folder] = set()
        known = _partitions.setdefault(graph, {})
        if (key := (call.fetches, call.feeds)) not in known:
            known[key] = partition(graph, call)
        self._parts = known[key]
        number = next(_run_numbers)
        for folder in folders.values():
            self._write_graphs(folder)
            self._write_metadata(folder, call, number)

    def write(self, name: str, values: Sequence[Any]) -> None:
        """Dump the watched outputs of one execution. A failure never reaches the program."""
        for slot, op, folder in self._watches.get(name, ()):
            if slot >= len(values) or values[slot] is None or folder in self._closed:
                continue
            seen = describe(values[slot])
            seen = seen._replace(layout=seen.layout._replace(dtype=self._parts.dtypes[name][slot]))
            dump = op.apply(seen.array, seen.layout)
            if op.name != IDENTITY and (dump is None or seen.missing not in ("", "uninitialized")):
                continue
            nbytes = 0 if dump is None else dump.nbytes
            if not self._has_room(folder, nbytes):
                continue
            if nbytes > _LARGEST_TENSOR or seen.missing == "mapped":
                self._note(f"{name}:{slot} was not dumped to a file: it is too large.")
                continue
            device = self._parts.devices.get(name, CPU)
            event = _tensor_event(f"{name}:{slot}:{op.name}", device, dump, seen.layout)
            stem = f"{layout.node_path(name)}_{slot}_{op.name}"
            self._write(folder, os.path.join(layout.device_folder(device), stem), event)

    def _write_graphs(self, folder: _Folder) -> None:
        for device, content in self._parts.graphs.items():
            digest = int.from_bytes(hashlib.sha256(content).digest()[:8])
            stem = os.path.join(layout.device_folder(device), f"{layout.GRAPH_PREFIX}hash{digest}")
            if (device, digest) not in folder.graphs:
                self._write(folder, stem, layout.Event(graph_def=content))
                if folder not in self._closed:
                    folder.graphs.add((device, digest))

    def _write_metadata(self, folder: _Folder, call: SessionCall, number: int) -> None:
        event = layout.Event()
        event.log_message.message = json.dumps(
            {
                "global_step": int(call.global_step),
                "session_run_index": number,
                "executor_step_index": call.step,
                "input_names": call.feeds,
                "output_names": [n for n in call.fetches if n not in self._parts.devices],
                "target_nodes": [n for n in call.fetches if n in self._parts.devices],
            }
        )
        self._write(folder, f"{layout.METADATA_PREFIX}sessionrun{number:014d}", event)

    def _write(self, folder: _Folder, stem: str, event: Any) -> None:
        event.wall_time = now = _next_time()
        content = event.SerializeToString()
        if not self._has_room(folder, len(content)):
            return
        try:
            folder.latest_file = _create(os.path.join(folder.root, f"{stem}_{now}"), content)
        except OSError as error:
            self._close(folder, f"a file could not be written ({error.strerror}).")
        else:
            folder.used += max(len(content), _BLOCK)

    def _has_room(self, folder: _Folder, nbytes: int) -> bool:
        # Stopping at the first miss leaves no gap, so execution indices stay right.
        if folder not in self._closed and folder.used + max(nbytes, _BLOCK) > self._limit:
            cure = f"Watch fewer tensors, empty the folder, or set {LIMIT_VARIABLE}."
            self._close(folder, f"it would pass its cap of {self._limit:,} bytes. {cure}")
        return folder not in self._closed

    def _close(self, folder: _Folder, reason: str) -> None:
        self._closed.add(folder)
        self._note(message := f"Dumping to {folder.root} stopped: {reason}")
        if message != folder.problem:
            folder.problem = message
            logging.getLogger("nbdebug").warning(message)

    def _note(self, message: str) -> None:
        if message not in self._notes:
            self._notes.append(message)


def _limit() -> int:
    try:
        return parse_size(os.environ.get(LIMIT_VARIABLE) or DEFAULT_LIMIT)
    except InputError as error:
        raise InputError(f"{LIMIT_VARIABLE}: {error}") from None


def _root_of(url: str) -> str:
    scheme, separator, path = url.partition("://")
    if not separator:
        raise InputError(f"The debug URL {url!r} has no scheme. Did you mean file://{url}?")
    if scheme.lower() != "file" or not path:
        raise InputError(f"The debug URL {url!r} is not supported. Write file://DIR.")
    return os.path.abspath(local_path(url))


def _open(root: str) -> _Folder:
    try:
        os.makedirs(root, exist_ok=True)
    except (OSError, ValueError) as error:
        reason = "it is a file" if os.path.isfile(root) else getattr(error, "strerror", error)
        raise InputError(f"Cannot dump into {root}: {reason}.") from None
    known = _folders.get(root)
    if known is None or not os.path.exists(known.latest_file):
        problem = known.problem if known and not known.latest_file else ""
        known = _folders[root] = _Folder(root, _bytes_of_dumps(root), problem=problem)
    return known


def _bytes_of_dumps(root: str) -> int:
    paths = []
    for entry in os.scandir(root):
        if entry.name.startswith(layout.METADATA_PREFIX):
            paths.append(entry.path)
        elif entry.name.startswith(layout.DEVICE_PREFIX):
            paths += [os.path.join(at, n) for at, _, names in os.walk(entry.path) for n in names]
    return sum(max(os.lstat(path).st_size, _BLOCK) for path in paths)


def _next_time() -> int:
    """Microseconds that never repeat or go back, since a reader orders the files by them."""
    global _latest_time
    with _lock:
        _latest_time = max(time.time_ns() // 1000, _latest_time + 1)
        return _latest_time


def _create(path: str, content: bytes) -> str:
    os.makedirs(os.path.dirname(path), exist_ok=True)
    names = (f"{path}-{number}" if number else path for number in itertools.count())
    return write_new(names, content)


def _tensor_event(watch_key: str, device: str, array: Array | None, like: Layout) -> Any:
    event = layout.Event()
    name, slot, _ = watch_key.rsplit(":", 2)
    value = event.summary.value.add(tag=name, node_name=watch_key)
    details = {"device": device, "outputSlot": int(slot), "numChunks": 1, "chunkIndex": 0}
    value.metadata.plugin_data.plugin_name = "debugger"
    value.metadata.plugin_data.content = json.dumps(details, separators=(",", ":")).encode()
    _write_tensor(array, like, value.tensor)
    return event


def _write_tensor(array: Array | None, like: Layout, proto: Any) -> None:
    """Always the whole content, which is all that TensorFlow's reader looks at."""
    dtype = like.dtype.removesuffix("_ref")
    if array is not None and array.dtype.kind != "O":
        dtype = dtype_name(array.dtype)
    proto.dtype = DTYPE_NUMBERS.get(dtype, 0)
    write_shape(like.shape if array is None else array.shape, proto.tensor_shape)
    if array is None:
        return
    if dtype == "string":
        items = array.ravel().tolist()
        proto.string_val.extend(i if isinstance(i, bytes) else str(i).encode() for i in items)
    elif not array.dtype.hasobject:
        proto.tensor_content = np.asarray(array, array.dtype.newbyteorder("<")).tobytes()
