"""The saved file: a zip of `manifest.json`, `run.json` and `arrays/N.npy`."""

from __future__ import annotations

import json
import zipfile
import zlib
from typing import Any, BinaryIO

from nbdebug.formats.saved_runs.arrays import ArrayPools, ArrayReader
from nbdebug.formats.saved_runs.objects import Encoder, decode
from nbdebug.run.collector import collector_paused
from nbdebug.run.errors import InputError
from nbdebug.run.run import Run

FORMAT = "nbdebug-run"
VERSION = 1  # raise it only for a change that an older reader would misread
_MANIFEST, _OBJECTS = "manifest.json", "run.json"
_LARGEST_MANIFEST = 1 << 16
_JSON_WEIGHT = 8  # parsed JSON takes about this many times its text
_DAMAGE = (
    *(zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, RuntimeError, OSError),
    *(ValueError, TypeError, LookupError, AttributeError, ArithmeticError),
)
_OTHER_FORMATS = {
    b"\x93NUMPY": "it is one array, not a saved run. Open it with np.load",
    b"\x80": "it is a pickle, not a saved run",
    b"\x1f\x8b": "it is compressed with gzip. Unpack it first",
    b"version https://git-lfs": "it is a Git LFS pointer. Run `git lfs pull` to get the run",
    b"PK": "it is truncated or damaged",
}
_FOREIGN = "it is not a file that save_run wrote"


def write_archive(run: Run, file: BinaryIO) -> None:
    pools = ArrayPools()
    with collector_paused():
        objects = json.dumps(Encoder(pools).document(run), separators=(",", ":"), allow_nan=False)
    manifest = {"format": FORMAT, "version": VERSION}
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr(zipfile.ZipInfo(_MANIFEST), json.dumps(manifest))
        archive.writestr(zipfile.ZipInfo(_OBJECTS), objects, zipfile.ZIP_DEFLATED, compresslevel=1)
        pools.write(archive)


def read_archive(file: BinaryIO, limit: int) -> Run:
    start = file.read(32)
    try:
        archive = zipfile.ZipFile(file)
    except _DAMAGE:
        reasons = (text for mark, text in _OTHER_FORMATS.items() if start.startswith(mark))
        raise InputError(next(reasons, _FOREIGN) if start else "it is empty") from None
    try:
        with archive, collector_paused():
            _check(archive, limit)
            run = decode(json.loads(_read(archive, _OBJECTS)), ArrayReader(archive))
    except InputError:
        raise
    except _DAMAGE as error:
        raise InputError(f"it is damaged ({type(error).__name__}: {str(error)[:100]})") from None
    if not isinstance(run, Run):
        raise InputError("it holds no run")
    return run


def _check(archive: zipfile.ZipFile, limit: int) -> None:
    """Judge the file by its table of contents and manifest, before anything large is unpacked."""
    members = archive.infolist()
    size = sum(m.file_size * (_JSON_WEIGHT if m.filename == _OBJECTS else 1) for m in members)
    if size > limit:
        raise InputError(
            f"it unpacks to {size:,} bytes, and the limit is {limit:,}. "
            'If you trust it, raise that: load_run(path, limit="8GB")'
        )
    # zipfile unpacks the other methods with no bound on the output.
    if any(m.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for m in members):
        raise InputError(f"{_FOREIGN}: it was zipped again by a method other than deflate")
    if _MANIFEST not in archive.namelist():
        raise InputError(f"{_FOREIGN}: it is a zip archive with no {_MANIFEST}")
    manifest: Any = None
    if archive.getinfo(_MANIFEST).file_size <= _LARGEST_MANIFEST:
        manifest = json.loads(_read(archive, _MANIFEST))
    if not isinstance(manifest, dict) or manifest.get("format") != FORMAT:
        raise InputError(_FOREIGN)
    if manifest["version"] > VERSION:
        raise InputError(
            f"it has format version {manifest['version']}, from a newer nbdebug, "
            f"and this one reads up to {VERSION}. Upgrade nbdebug"
        )


def _read(archive: zipfile.ZipFile, name: str) -> bytes:
    with archive.open(name) as member:
        return member.read(archive.getinfo(name).file_size)
