"""The names of a dump directory's folders and files, and the message in each file.

    _tfdbg_core_metadata_sessionrun00000000000000_<time>
    _tfdbg_device_,job_localhost,replica_0,task_0,device_CPU_0/
        _tfdbg_graph_hash<hash>_<time>
        model/logs_0_DebugIdentity_<time>

Nothing is written outside the directory. A part of a node's name such as `..` is escaped, and a
very long one is shortened. `load_run` restores such names, and TensorFlow does not.
"""

from __future__ import annotations

import hashlib
import os
import re
import string
import sys
from typing import NamedTuple
from urllib.parse import quote, unquote

from nbdebug.formats.graphdef.schema import DATA_TYPES, TENSOR_MESSAGES
from nbdebug.formats.protos import declare

METADATA_PREFIX = "_tfdbg_core_metadata_"
DEVICE_PREFIX = "_tfdbg_device_"
GRAPH_PREFIX = "_tfdbg_graph_"

_EVENT_MESSAGES = {
    "PluginData": "string plugin_name 1; bytes content 2",
    "SummaryMetadata": "PluginData plugin_data 1",
    "Value": """
        string tag 1; string node_name 7; TensorProto tensor 8; SummaryMetadata metadata 9
    """,
    "Summary": "repeated Value value 1",
    "LogMessage": "int32 level 1; string message 2",
    "Event": "double wall_time 1; bytes graph_def 4; Summary summary 5; LogMessage log_message 6",
}
Event = declare("tfdbg", TENSOR_MESSAGES | _EVENT_MESSAGES, {"DataType": DATA_TYPES})["Event"]

_TIME = r"_([0-9]+)(?:-[0-9]+)?"
_TENSOR_FILE = re.compile(rf"(.*)_([0-9]{{1,5}})_([A-Za-z0-9]+){_TIME}", re.DOTALL)
_ENDS_IN_TIME = re.compile(rf"{_TIME}$")
# What would leave the folder, be taken for one of tfdbg's own files, or upset a file system.
_UNSAFE = re.compile(
    r"^\.(?=\.?$|_)|^_(?=tfdbg_)|[%\\:\x00-\x1f" + (r'<>"|?*]|[. ]$' if os.name == "nt" else "]")
)
_LONGEST_PART = 180  # bytes; a slot, a debug op and a time must still fit in a file's name


class TensorFile(NamedTuple):
    time: int  # microseconds since 1970
    node: str
    slot: int
    debug_op: str
    device: str
    path: str
    size: int


def device_folder(device: str) -> str:
    return DEVICE_PREFIX + re.sub(r"[^\w,.-]", "_", device.replace("/", ","))


def device_of(folder: str) -> str:
    def with_colons(part: str) -> str:
        key, _, value = part.partition("_")
        return f"{key}:{':'.join(value.rsplit('_', 1)) if key == 'device' else value}"

    return "".join(f"/{with_colons(p)}" for p in folder.removeprefix(DEVICE_PREFIX).split(",") if p)


def node_path(name: str) -> str:
    """A folder for each scope, and always beneath the folder that it is joined to."""
    return os.path.join(*map(_safe_part, name.split("/")))


def _safe_part(part: str) -> str:
    safe = _UNSAFE.sub(lambda match: f"%{ord(match[0]):02X}", part) or "%"
    encoded = safe.encode(errors="replace")
    if sys.getfilesystemencoding() != "utf-8":  # it may lack the name's letters
        encoded = quote(encoded, safe=string.punctuation + " ").encode()
    if len(encoded) <= _LONGEST_PART:
        return encoded.decode()
    digest = hashlib.sha256(encoded).hexdigest()[:16]
    return encoded[: _LONGEST_PART - len(digest)].decode(errors="ignore") + digest


def parse_tensor_file(path: str, folder: str) -> TensorFile | None:
    """What the path of a file in a device's folder says, or None if it is not a dump's."""
    name = os.path.basename(path)
    match = _TENSOR_FILE.fullmatch(os.path.relpath(path, folder).replace(os.sep, "/"))
    if match is None or name.startswith(("._", GRAPH_PREFIX)):  # macOS leaves "._" twins
        return None
    node, slot, debug_op, time = match.groups()
    device, size = device_of(os.path.basename(folder)), os.path.getsize(path)
    return TensorFile(int(time), unquote(node), int(slot), debug_op, device, path, size)


def time_in(name: str) -> int:
    match = _ENDS_IN_TIME.search(name)
    return int(match[1]) if match else 0
