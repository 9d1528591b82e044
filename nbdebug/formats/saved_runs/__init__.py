"""Saving a Run to one file, and opening such a file or a dump directory.

archive.py describes the format of the file.
"""

from __future__ import annotations

import os
import weakref
from typing import Literal

from nbdebug.formats.atomic import replacing
from nbdebug.formats.refusals import cannot_load
from nbdebug.formats.saved_runs.archive import read_archive, write_archive
from nbdebug.formats.urls import local_path
from nbdebug.recorder import active as recording
from nbdebug.recorder.options import parse_size
from nbdebug.redaction import redact
from nbdebug.redaction.files import restore_paths
from nbdebug.run import active
from nbdebug.run.collector import collector_paused
from nbdebug.run.errors import InputError, unknown
from nbdebug.run.run import Run

DEFAULT_LIMIT = "2GB"
SOURCE_CHOICES = ("redacted", "all")

_latest_loaded: weakref.ref[Run] | None = None


def save_run(
    run: Run, path: str | os.PathLike[str], *, source: Literal["redacted", "all"] = "redacted"
) -> None:
    """Write a Run to one file of JSON and .npy. An older file stays whole until the new one is.

    The program's strings, comments and paths are left out, unless `source` is "all".

    By default the file differs from the Run in these ways:

    - Strings, bytes, docstrings and comments in the source are blanked in place, so
      `fetch(token="abc")` reads `fetch(token="***")` and every line and column stays right.
    - A string that was given to an op, or is an attribute of a graph's node, becomes a placeholder
      such as `<withheld 1>`. `compare` sees that as a changed argument.
    - An exception's message stays whole if NumPy, SciPy or a graph's op raised it over numbers
      alone. Otherwise only shapes, the names of nodes and common words about arrays stay.
    - Files and stack frames in which nothing was recorded are left out. So are top-level functions,
      classes and module statements that recorded nothing and that the recorded code never names.
      Code that called an op, or built a graph's node, counts as recorded.
    - A path becomes its label, such as `model.py`. A worker's address is left out, and an error, a
      string or a folder that one of nbdebug's notes quotes becomes `***`.
    - Memory that was never written, as in `np.empty` or the result of a ufunc with `where` and no
      `out`, may hold freed strings. In an array, its views and its copies, such elements become
      zero. Where it is not known which they are, the value is left out, as is all that was
      computed from them. The stepper refuses a step that has such a value.

    These strings stay, because names, findings and replays need them: the options of NumPy's and
    SciPy's calls, dtypes, einsum's subscripts and the names of fields; a dict's key that names a
    tensor; the names of layers and the keys of tasks; the plain flags on the `%%graphrun` line; the
    elements of an array of text; and a table's cells and labels. The code's names and numbers stay
    too, as do the values of arrays.

    The loaded Run has the same profile and, unless one rests on a value that was left out, the same
    findings. It steps the same, except that an op which compared an array with a withheld string
    keeps its recorded result, and the stepper stops there if the array changes.
    `load_run(path) == run` always holds with source="all". By default it holds if only paths were
    taken out, and the file is loaded in the kernel that recorded it.
    """
    if not isinstance(run, Run):
        given = "None: nothing was recorded" if run is None else type(run).__name__
        raise InputError(f"save_run takes a Run and then a path, not {given}.")
    if source not in SOURCE_CHOICES:
        raise unknown("source", str(source), SOURCE_CHOICES)
    with replacing(_as_path(path)) as file, collector_paused():
        write_archive(run if source == "all" else redact(run), file)


def load_run(path: str | os.PathLike[str], *, limit: int | str = DEFAULT_LIMIT) -> Run:
    """Open a saved Run or a tfdbg dump directory. Nothing in it is executed.

    One that unpacks to more than `limit` bytes is refused. The result becomes the last run, which
    the magics work on, unless that would displace a recording.

    A file that is damaged, altered, of another kind or of a newer format is refused too. JSON
    counts towards the limit as eight times its length, which is about what it takes in memory.

    A dump directory may be from TensorFlow 1 or from TensorFlow 2's `compat.v1` sessions, with any
    number of devices. Each call is a step, and the nodes that TensorFlow adds for feeds, debugging
    and transfers are removed. It has no source and no timings, and has fed tensors only if
    TensorFlow 2 watched the whole graph. The event files of Debugger V2 (`enable_dump_debug_info`)
    are not read.
    """
    global _latest_loaded
    name, most = local_path(_as_path(path)), parse_size(limit)
    try:
        run = _read(name, most)
    except (InputError, OSError) as error:
        raise InputError(cannot_load(name, error)) from None
    replaceable = None if _latest_loaded is None else _latest_loaded()
    if recording.recorder is None and (
        active.last_run() is None or active.last_run() is replaceable
    ):
        active.set_last_run(run)
        _latest_loaded = weakref.ref(run)
    return run


def _read(path: str, limit: int) -> Run:
    if os.path.isdir(path):
        from nbdebug.formats.dump_dirs.read import read_dump_dir  # protobuf loads only when used

        return read_dump_dir(path, limit)
    with open(path, "rb") as file:
        run = read_archive(file, limit)
    restore_paths(run)
    return run


def _as_path(path: object) -> str:
    if not isinstance(path, str | os.PathLike) or "\0" in (name := os.fsdecode(path)):
        raise InputError(f"Expected a file's path, not {path!r}.")
    return name
