"""The saved file: a zip of `manifest.json`, `run.json` and `arrays/N.npy`.

    manifest.json   {"format": "nbdebug-run", "version": 2, "revision": N, "digest": "..."}
    run.json        {table: {field: [one item for each row]}}
    arrays/N.npy    A flat array. Small arrays of one dtype share a member.

schema.py lists the tables and their fields, columns.py says how each type of field is written, and
values.py does so for free-form values. A table with no rows is left out, and `run` has one row.
Times are in nanoseconds. Nothing is pickled.

The digest is the SHA-256 of the revision and a newline; then the lines `NAME SIZE CRC32`, in
decimal and sorted, for every member but the manifest; then the bytes of `run.json`. It shows damage
and edits. It is no signature, since anyone can work it out again.

A reader checks every field's type and range and every reference, and refuses a field that is
unknown or missing. A later revision may add tables and fields, for which the files of earlier
revisions get defaults. A field's `since` is the first revision that has it.
"""

from __future__ import annotations

import hashlib
import json
import tokenize
import zipfile
import zlib
from typing import Any, BinaryIO

from nbdebug.formats.saved_runs.arrays import ArrayPools, ArrayReader
from nbdebug.formats.saved_runs.columns import SchemaError, require_names
from nbdebug.formats.saved_runs.consistency import check_consistency
from nbdebug.formats.saved_runs.schema import REVISION, SCHEMA
from nbdebug.formats.saved_runs.tables import Reader, Writer
from nbdebug.formats.saved_runs.version_1 import read_version_1
from nbdebug.run.collector import collector_paused
from nbdebug.run.errors import InputError
from nbdebug.run.run import Run

FORMAT = "nbdebug-run"
VERSION = 2
_MANIFEST, _OBJECTS = "manifest.json", "run.json"
_LARGEST_MANIFEST = 1 << 16
_JSON_WEIGHT = 8  # parsed JSON takes about this many times its text
_DAMAGE = (
    *(zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, RuntimeError, OSError),
    *(ValueError, TypeError, LookupError, AttributeError, ArithmeticError),
    *(SyntaxError, tokenize.TokenError),  # from an array's header
)
_OTHER_FORMATS = {
    b"\x93NUMPY": "it is one array, not a saved run. Open it with np.load",
    b"\x80": "it is a pickle, not a saved run",
    b"\x1f\x8b": "it is compressed with gzip. Unpack it first",
    b"version https://git-lfs": "it is a Git LFS pointer. Run `git lfs pull` to get the run",
    b"PK": "it is truncated or damaged",
}
_ALTERED = "it is damaged or was altered"
_FOREIGN = "it is not a file that save_run wrote"


def write_archive(run: Run, file: BinaryIO) -> None:
    pools = ArrayPools()
    try:
        tables = Writer(SCHEMA, pools).document(run)
        check_consistency(run)
    except SchemaError as error:
        raise InputError(
            f"This Run could not be loaded again, so it is not saved: {error}."
        ) from None
    text = json.dumps(tables, separators=(",", ":"), allow_nan=False, check_circular=False).encode()
    del tables
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr(zipfile.ZipInfo(_OBJECTS), text, zipfile.ZIP_DEFLATED, compresslevel=1)
        pools.write(archive)
        manifest = {"format": FORMAT, "version": VERSION, "revision": REVISION}
        manifest["digest"] = _digest(archive, REVISION, text)
        archive.writestr(zipfile.ZipInfo(_MANIFEST), json.dumps(manifest))


def read_archive(file: BinaryIO, limit: int) -> Run:
    start = file.read(32)
    try:
        archive = zipfile.ZipFile(file)
    except _DAMAGE:
        reasons = (text for mark, text in _OTHER_FORMATS.items() if start.startswith(mark))
        raise InputError(next(reasons, _FOREIGN) if start else "it is empty") from None
    try:
        with archive, collector_paused():
            run = _read_run(archive, _manifest(archive, limit))
            check_consistency(run)
    except InputError:
        raise
    except SchemaError as error:
        raise InputError(f"{_ALTERED}: {error}") from None
    except _DAMAGE as error:
        raise InputError(f"{_ALTERED} ({type(error).__name__}: {str(error)[:100]})") from None
    return run


def _read_run(archive: zipfile.ZipFile, manifest: dict[str, Any]) -> Run:
    text, arrays = _read(archive, _OBJECTS), ArrayReader(archive)
    if manifest["version"] == 1:
        require_names(manifest, ("format", "version"), "its manifest")
        return read_version_1(json.loads(text, parse_constant=_refuse_constant), arrays)
    require_names(manifest, ("format", "version", "revision", "digest"), "its manifest")
    if manifest["digest"] != _digest(archive, manifest["revision"], text):
        raise SchemaError("its content does not match its digest")
    tables = json.loads(text, parse_constant=_refuse_constant)
    run: Run = Reader(SCHEMA, arrays, manifest["revision"]).root(tables)
    return run


def _digest(archive: zipfile.ZipFile, revision: int, text: bytes) -> str:
    """Arrays count by their CRC-32, which zipfile checks anyway. Hashing them would be slower."""
    members = [m for m in archive.infolist() if m.filename != _MANIFEST and not m.is_dir()]
    lines = sorted(f"{m.filename} {m.file_size} {m.CRC}\n" for m in members)
    digest = hashlib.sha256(f"{revision}\n{''.join(lines)}".encode())
    digest.update(text)
    return digest.hexdigest()


def _refuse_constant(name: str) -> None:
    raise SchemaError(f"{name} is not JSON")


def _manifest(archive: zipfile.ZipFile, limit: int) -> dict[str, Any]:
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
    version, revision = manifest.get("version"), manifest.get("revision", 0)
    if type(version) is not int or type(revision) is not int or version < 1 or revision < 0:
        raise SchemaError("its manifest gives no version")
    if (version, revision) > (VERSION, REVISION):
        raise InputError(
            f"it has format version {version}.{revision}, from a newer nbdebug, "
            f"and this one reads up to {VERSION}.{REVISION}. Upgrade nbdebug"
        )
    return manifest


def _read(archive: zipfile.ZipFile, name: str) -> bytes:
    with archive.open(name) as member:
        return member.read(archive.getinfo(name).file_size)
