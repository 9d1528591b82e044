"""Writing a file so that a failure or an interrupt leaves none half written."""

from __future__ import annotations

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import BinaryIO

from nbdebug.run.errors import InputError


class WriteError(InputError, OSError):
    """A file could not be written."""


def writable_path(path: str | os.PathLike[str]) -> str:
    """The real path, once it is known that a file can be put there."""
    name = os.path.expanduser(os.fspath(path))
    target = os.path.realpath(name)
    folder = os.path.dirname(target)
    if not os.path.basename(name) or (os.path.exists(target) and not os.path.isfile(target)):
        raise WriteError(f"Cannot write {name!r}: it is a folder or a device. Name a file.")
    if not os.path.isdir(folder):
        raise WriteError(f"Cannot write {name}: there is no folder {folder}.")
    if os.path.exists(target) and not os.access(target, os.W_OK):
        raise WriteError(f"Cannot write {name}: it is read-only.")
    return target


def write_new(paths: Iterator[str], content: bytes) -> str:
    """Write to the first free one of an endless series of paths, and return it."""
    while True:
        try:
            file = open(path := next(paths), "xb")  # noqa: SIM115 (closing can fail too)
        except FileExistsError:
            continue
        try:
            with file:
                file.write(content)
        except BaseException:
            with suppress(OSError):
                os.remove(path)
            raise
        return path


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Yields a new file beside `path`, which takes its place once it is complete."""
    name, target = os.path.expanduser(os.fspath(path)), writable_path(path)
    partial = os.path.join(os.path.dirname(target), f".nbdebug-{secrets.token_hex(6)}.part")
    try:
        with open(partial, "xb") as file:
            with suppress(OSError):
                shutil.copymode(target, partial)
            yield file
            file.flush()
            os.fsync(file.fileno())
        os.replace(partial, target)
    except OSError as error:
        raise WriteError(f"Cannot write {name}: {error.strerror or error}.") from None
    finally:
        with suppress(OSError):
            os.remove(partial)
