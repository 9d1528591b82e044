"""Saving a Run to one file, and opening such a file or a dump directory."""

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
