"""A Run's arrays as .npy members. Small ones share a member, since a Run may hold 100,000."""

from __future__ import annotations

import math
import zipfile
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.lib import format as npy

from nbdebug.run.health import without_repeats
from nbdebug.run.model import Array

_POOL_BYTES = 1 << 20


@dataclass
class _Pool:
    number: int
    parts: list[Array] = field(default_factory=list)
    size: int = 0


class ArrayPools:
    def __init__(self) -> None:
        self._pools: list[_Pool] = []
        self._open: dict[np.dtype[Any], _Pool] = {}

    def add(self, array: Array) -> list[Any]:
        """Where the array will be: its member, offset and shape, then how it lies in memory.

        Its memory order is kept, since sums depend on it, and so is a broadcast's small size.
        """
        distinct, axes = array, list(range(array.ndim))
        if not array.flags.c_contiguous:
            distinct = without_repeats(array)
            axes.sort(key=lambda axis: -abs(distinct.strides[axis]))
        pool = self._open.get(array.dtype)
        if pool is None or pool.size * array.itemsize + distinct.nbytes > _POOL_BYTES:
            pool = self._open[array.dtype] = _Pool(len(self._pools))
            self._pools.append(pool)
        place = [pool.number, pool.size, array.shape]
        pool.parts.append(distinct.transpose(axes))
        pool.size += distinct.size
        return place if array.flags.c_contiguous else [*place, distinct.shape, axes]

    def write(self, archive: zipfile.ZipFile) -> None:
        for pool in self._pools:
            first, *others = pool.parts
            flat = np.concatenate(pool.parts, None, dtype=first.dtype) if others else first.ravel()
            flat = _without_padding(flat)
            # NumPy warns when a field's name makes it choose the newest .npy version itself.
            version = (3, 0) if flat.dtype.names else None
            with archive.open(zipfile.ZipInfo(_name(pool.number)), "w", force_zip64=True) as member:
                npy.write_array(
                    member, flat.view(npy.drop_metadata(flat.dtype)), version, allow_pickle=False
                )


class ArrayReader:
    def __init__(self, archive: zipfile.ZipFile) -> None:
        self._archive = archive
        self._pools: dict[int, Array] = {}

    def get(
        self,
        number: int,
        offset: int,
        shape: list[int],
        distinct: list[int] | None = None,
        axes: list[int] | None = None,
    ) -> Array:
        if number not in self._pools:
            self._pools[number] = self._read(_name(number))
        if type(offset) is not int or min(offset, 0, *shape, *(distinct or ())) < 0:
            raise ValueError("an array's place or shape is negative")
        flat = self._pools[number][offset : offset + math.prod(distinct or shape)]
        if distinct is None and axes is None:
            return flat.reshape(shape)
        if distinct is None or axes is None or sorted(axes) != list(range(len(shape))):
            raise ValueError("an array's memory order does not fit its shape")
        stored = flat.reshape([distinct[axis] for axis in axes]).transpose(np.argsort(axes))
        return stored if distinct == shape else np.broadcast_to(stored, shape)

    def _read(self, name: str) -> Array:
        with self._archive.open(name) as member:
            is_old = npy.read_magic(member) == (1, 0)
            read_header = npy.read_array_header_1_0 if is_old else npy.read_array_header_2_0
            shape, _, dtype = read_header(member)
            # NumPy would set aside whatever the header asks for, before reading a byte.
            if (
                len(shape) != 1
                or math.prod(shape) * dtype.itemsize > self._archive.getinfo(name).file_size
            ):
                raise ValueError(f"{name} is not the flat array that its header says")
            member.seek(0)
            pool: Array = npy.read_array(member, allow_pickle=False)
            if member.read(1):  # which also makes zipfile compare the checksum
                raise ValueError(f"{name} is longer than its header says")
        pool.flags.writeable = False
        return pool


def _without_padding(flat: Array) -> Array:
    """The bytes between fields, and after an x87 long double, hold whatever was in the memory."""
    if not (flat.dtype.names or flat.dtype.char in "gG"):
        return flat
    clean = np.zeros(flat.shape, flat.dtype)
    _copy_fields(flat, clean)
    return clean


def _copy_fields(source: Array, target: Array) -> None:
    for name in source.dtype.names or ():
        _copy_fields(source[name], target[name])
    if not source.dtype.names:
        target[...] = source
        if source.dtype.char in "gG" and np.finfo(source.dtype).nmant == 63:
            for part in (target.real, target.imag) if source.dtype.char == "G" else (target,):
                raw = part[..., None].view(np.uint8)
                (raw if source.dtype.isnative else raw[..., ::-1])[..., 10:] = 0


def _name(number: int) -> str:
    return f"arrays/{number:d}.npy"
