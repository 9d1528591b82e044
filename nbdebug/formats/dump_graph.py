"""Write graphs and functions as text protobuf, as TensorFlow's dump_graph does."""

from __future__ import annotations

import os
import re
import sys
import threading
from collections import Counter
from collections.abc import Iterator
from typing import Any

from nbdebug.formats.atomic import write_new
from nbdebug.graph.graph import Graph
from nbdebug.run.errors import InputError
from nbdebug.run.run import Run

Folder = str | os.PathLike[str]

_PREFIX_VARIABLE = "TF_DUMP_GRAPH_PREFIX"
_TEST_FOLDERS = ("sponge", "test_undeclared_outputs_dir")
_NOT_IN_FILE_NAMES = re.compile(r"[/\\\[\]*?\x00-\x1f" + ('<>:"|]' if os.name == "nt" else "]"))
_dumps_by_name: Counter[str] = Counter()
_counting = threading.Lock()


def dump_graph(
    name: str,
    graph: Graph | Run,
    dirname: Folder = "",
    *,
    flib_def: Any = None,
    step: int | None = None,
) -> str:
    """Write a Graph, or one step of a Run, to `<dirname>/<name>.pbtxt` and return the path.

    `dirname` defaults to $TF_DUMP_GRAPH_PREFIX. No file is overwritten: a name that was used gets
    a suffix. `flib_def` replaces the function library: a FunctionDefLibrary, or a graph's
    `functions`. `step` defaults to the one that the Run stopped in, or else its last.

    `dirname` is created if need be, and "-" means standard error. Slashes, brackets, `*` and `?` in
    the name become `_`. TensorFlow can run the dump of a Graph, which holds the variables'
    initializers and not a session's values. That of an ONNX model or a Run is only for viewing.
    """
    from nbdebug.formats.graphdef import from_run, write  # protobuf loads only when used

    if isinstance(graph, Run):
        graph_def = from_run.step_graph_def(graph, step)
    elif not isinstance(graph, Graph):
        raise InputError(f"dump_graph takes a Graph or a Run, not {type(graph).__name__}.")
    elif step is not None:
        raise InputError("A Graph has no steps. Leave out the step, or dump a Run.")
    else:
        graph_def = write.write_graph_def(graph)
    if flib_def is not None:
        graph_def.library.CopyFrom(_library(flib_def))
    return _dump(name, graph_def, dirname)


def dump_graph_def(name: str, graph_def: Any, dirname: Folder = "") -> str:
    """As `dump_graph`, for a GraphDef message (TensorFlow's too) or its bytes."""
    if isinstance(graph_def, Graph | Run):
        return dump_graph(name, graph_def, dirname)
    return _dump(name, _message(graph_def, "GraphDef"), dirname)


def dump_function_def(name: str, function_def: Any, dirname: Folder = "") -> str:
    """As `dump_graph`, for one of a graph's `functions`, a FunctionDef message or its bytes."""
    return _dump(name, _function(function_def), dirname)


def _function(function: Any) -> Any:
    from nbdebug.formats.graphdef.write import write_function_def

    if isinstance(function, Graph):
        return write_function_def(function)
    return _message(function, "FunctionDef")


def _library(functions: Any) -> Any:
    from nbdebug.formats.graphdef.schema import FunctionDefLibrary

    if not isinstance(functions, dict | list | tuple):
        given = _message(functions, "FunctionDefLibrary")
        return FunctionDefLibrary.FromString(given.SerializeToString())
    library = FunctionDefLibrary()
    for function in functions.values() if isinstance(functions, dict) else functions:
        library.function.add().MergeFromString(_function(function).SerializeToString())
    return library


def _message(value: Any, kind: str) -> Any:
    from google.protobuf.message import DecodeError

    from nbdebug.formats.graphdef import schema

    if isinstance(value, bytes):
        try:
            return getattr(schema, kind).FromString(value)
        except DecodeError:
            raise InputError(f"These bytes are truncated, or are not a {kind}.") from None
    if getattr(getattr(value, "DESCRIPTOR", None), "name", None) != kind:
        raise InputError(f"Expected a {kind} message or its bytes, not {type(value).__name__}.")
    return value


def _dump(name: str, message: Any, dirname: Folder) -> str:
    from google.protobuf import text_format

    folder = _folder(dirname)
    text = text_format.MessageToString(message, as_utf8=False)
    if folder == "-":
        sys.stderr.write(text)
        return "(stderr)"
    try:
        os.makedirs(folder, exist_ok=True)
        return write_new(_paths(folder, _NOT_IN_FILE_NAMES.sub("_", name)), text.encode())
    except OSError as error:
        reason = "it is a file" if os.path.isfile(folder) else error.strerror
        raise InputError(f"Cannot write {name!r} into {folder}: {reason}.") from None


def _folder(dirname: Folder) -> str:
    folder = os.fspath(dirname or "") or os.environ.get(_PREFIX_VARIABLE, "")
    if not folder:
        raise InputError(f"No folder to dump into. Pass dirname, or set {_PREFIX_VARIABLE}.")
    if folder.lower() in _TEST_FOLDERS:
        return os.environ.get("TEST_UNDECLARED_OUTPUTS_DIR") or "-"
    return os.path.expanduser(folder)


def _paths(folder: str, stem: str) -> Iterator[str]:
    while True:
        with _counting:
            number = _dumps_by_name[stem]
            _dumps_by_name[stem] += 1
        yield os.path.join(folder, f"{stem}_{number}.pbtxt" if number else f"{stem}.pbtxt")
