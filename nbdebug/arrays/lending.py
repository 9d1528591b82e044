"""Finding a PyTorch tensor's stand-in, or making one. It is compiled where that is possible.

A weak reference to a tensor makes `swap_tensors` raise, and `.numpy()` makes its storage
unresizable for good. A weak reference to the storage and a view of its address do neither.
"""

from __future__ import annotations

import sys
import weakref
from functools import partial
from operator import mul
from typing import Any

import numpy as np

from nbdebug.arrays import devices, kernels, natures
from nbdebug.arrays.loans import Loan, StandIn

_MOST_VIEWS: int = 256  # of one storage
_MOST_AXES: int = 32  # that every NumPy allows
_NUMPYS = """bool uint8 uint16 uint32 uint64 int8 int16 int32 int64 float16 float32 float64
    complex64 complex128"""
_UNREADABLE: Any = None, natures.FOREIGN


class Dtype:
    """One of PyTorch's."""

    in_numpy: Any  # or None
    size: int
    is_complex: bool
    is_readable: bool

    def __init__(self, kind: Any) -> None:
        name = str(kind).removeprefix("torch.")
        self.in_numpy = np.dtype(name) if name in _NUMPYS.split() else None
        self.size, self.is_complex = kind.itemsize, kind.is_complex
        self.is_readable = self.in_numpy is not None or name == "bfloat16"


class Readers:
    """The members of PyTorch's own tensor class, which a subclass may have overridden."""

    tensor_class: Any
    parameter_class: Any
    has_mode: Any
    is_tracing: Any
    storage: Any
    storage_bytes: Any
    address: Any
    shape: Any
    strides: Any
    offset: Any
    dtype: Any
    version: Any
    nbytes: Any
    is_cpu: Any
    is_meta: Any
    is_wrapper: Any
    is_nested: Any
    is_neg: Any
    is_conj: Any
    is_inference: Any
    is_contiguous: Any

    def __init__(self, torch: Any) -> None:
        own = torch._C.TensorBase
        self.tensor_class, self.parameter_class = torch.Tensor, torch.nn.Parameter
        self.has_mode = torch._C._is_torch_function_mode_enabled
        self.is_tracing = torch._C._is_tracing
        self.storage, self.storage_bytes = own.untyped_storage, torch.UntypedStorage.nbytes
        self.address, self.strides, self.offset = own.const_data_ptr, own.stride, own.storage_offset
        self.shape, self.dtype = own.shape, own.dtype
        self.version, self.nbytes = own._version, own.nbytes
        self.is_cpu, self.is_meta = own.is_cpu, own.is_meta
        self.is_wrapper, self.is_nested = own._python_dispatch, own.is_nested
        self.is_neg, self.is_conj = own.is_neg, own.is_conj
        self.is_inference, self.is_contiguous = own.is_inference, own.is_contiguous


class Lent:
    """What is known of a live storage."""

    loan: Any
    address: int
    nbytes: int
    has_complex: bool  # so a conjugate may lie in the place of a known tensor
    # By place: the address, shape, strides and dtype. The first leads to the owner of them all.
    stand_ins: dict[Any, Any]
    version: int  # -1 for an inference tensor, which has none


class Resident(StandIn):
    """A tensor of bfloat16, or one on an accelerator."""

    __slots__ = ("device", "dtype", "is_host", "offset", "shape", "strides")

    def __init__(self, tensor: Any, is_host: bool, base: Any) -> None:
        self.base, self.is_host, self.device = base, is_host, _member(tensor, "device")
        self.offset, self.strides = (
            kernels.call(_read.offset, tensor),
            kernels.call(_read.strides, tensor),
        )
        self.shape, self.dtype = (
            tuple(kernels.get(_read.shape, tensor)),
            kernels.get(_read.dtype, tensor),
        )


_read: Readers = Readers.__new__(Readers)  # empty until `prepare`
_dtypes: dict[Any, Dtype] = {}
_lent: dict[int, Lent] = {}  # by the id of the storage
_forget: Any = _lent.pop
_partial: Any = partial
_weak_reference: Any = weakref.ref


def prepare() -> None:
    """Call it before the others, once PyTorch has been imported."""
    global _read
    _read = Readers(sys.modules["torch"])


def attribute(tensor: Any, name: Any) -> Any:
    """As PyTorch's own class has it, and unseen by subclasses and modes."""
    if _is_unobserved(tensor):
        return getattr(tensor, name)
    with sys.modules["torch"]._C.DisableTorchFunction():
        return _member(tensor, name)


def lend(tensor: Any, is_noting: bool) -> Any:
    """As `Adapter.lend`. None has no stand-in."""
    if tensor is None:
        return _UNREADABLE
    if _is_unobserved(tensor):
        return _lend(tensor, is_noting)
    torch = sys.modules["torch"]
    if issubclass(type(tensor), torch.nn.parameter.UninitializedTensorMixin):
        return _UNREADABLE
    with torch._C.DisableTorchFunction():
        return _lend(tensor, is_noting)


def _is_unobserved(tensor: Any) -> bool:
    """Whether no subclass or mode would see a call."""
    kind = type(tensor)
    return (kind is _read.tensor_class or kind is _read.parameter_class) and not _read.has_mode()


def _member(tensor: Any, name: Any) -> Any:
    return getattr(sys.modules["torch"]._C.TensorBase, name).__get__(tensor)


def _lend(tensor: Any, is_noting: bool) -> Any:
    lent: Lent | None
    if _read.is_tracing():  # even to ask for its shape would add to the trace
        return None, natures.TRACED
    try:
        storage = kernels.call(_read.storage, tensor)
        lent = _lent.get(kernels.address(storage))
        if lent is None and _is_empty_shell(tensor):
            return _UNREADABLE
        place = (
            kernels.call(_read.address, tensor),
            kernels.get(_read.shape, tensor),
            kernels.call(_read.strides, tensor),
            kernels.get(_read.dtype, tensor),
        )
    except (RuntimeError, ValueError):  # it is sparse, nested, lazy, or inside `torch.func`
        return _UNREADABLE
    nbytes: int = kernels.call(_read.storage_bytes, storage)
    stand_in = None if lent is None else lent.stand_ins.get(place)
    is_new: bool = False
    if lent is None or stand_in is None or lent.has_complex or nbytes != lent.nbytes:
        dtype = _dtype_for(place[3])
        if kernels.call(_read.is_neg, tensor) or (
            dtype.is_complex and kernels.call(_read.is_conj, tensor)
        ):
            return _UNREADABLE
        address: int = place[0]  # an empty tensor is nowhere
        offset: int = kernels.call(_read.offset, tensor)
        start: int = address - offset * dtype.size if address else 0
        if lent is None or nbytes != lent.nbytes or (address and start != lent.address):
            lent, stand_in, is_new = _borrow(tensor, storage, start, nbytes), None, True
        if stand_in is None:
            stand_in = _add_stand_in(lent, tensor, place, dtype)
        if stand_in is None:
            return _UNREADABLE
    if lent.version < 0:
        return stand_in, natures.MAYBE_WRITTEN
    version: int = lent.version if is_new else kernels.get(_read.version, tensor)
    if version <= lent.version:  # `.data` counts its own writes, from 0
        return stand_in, natures.UNWRITTEN
    if is_noting:
        lent.version = version
    return stand_in, natures.WRITTEN


def _is_empty_shell(tensor: Any) -> bool:
    """Whether it is a meta, fake or wrapping tensor, whose storage holds nothing of it."""
    if kernels.get(_read.is_meta, tensor) or kernels.get(_read.is_wrapper, tensor):
        return True
    is_nested: bool = kernels.get(_read.is_nested, tensor)
    return is_nested


def _dtype_for(kind: Any) -> Dtype:
    dtype: Dtype | None = _dtypes.get(kind)
    if dtype is None:
        dtype = _dtypes[kind] = Dtype(kind)
    return dtype


def _borrow(tensor: Any, storage: Any, address: int, nbytes: int) -> Lent:
    lent: Lent = Lent.__new__(Lent)
    key: Any = kernels.address(storage)
    lent.loan = loan = Loan()
    # A callback in Python could swallow a KeyboardInterrupt.
    loan.storage = _weak_reference(storage, _partial(_forget, key))
    loan.address, loan.nbytes = address, nbytes
    lent.address, lent.nbytes, lent.stand_ins, lent.has_complex = address, nbytes, {}, False
    lent.version = (
        -1 if kernels.call(_read.is_inference, tensor) else kernels.get(_read.version, tensor)
    )
    _lent[key] = lent
    return lent


def _add_stand_in(lent: Lent, tensor: Any, place: Any, dtype: Dtype) -> Any:
    address, shape, strides, _ = place
    loan, stand_ins = lent.loan, lent.stand_ins
    if not dtype.is_readable or len(shape) > _MOST_AXES:
        return None
    lent.has_complex = lent.has_complex or dtype.is_complex
    device = "cpu" if kernels.get(_read.is_cpu, tensor) else _member(tensor, "device").type
    is_host: bool = device in devices.HOSTS
    is_first: bool = is_host and dtype.in_numpy is not None and address != 0 and not stand_ins
    if (
        is_first
        and kernels.get(_read.nbytes, tensor) == lent.nbytes
        and kernels.call(_read.is_contiguous, tensor)
    ):
        return stand_ins.setdefault(place, kernels.borrowed(loan, shape, dtype.in_numpy))
    if len(stand_ins) > _MOST_VIEWS:
        for old in list(stand_ins)[1 : _MOST_VIEWS // 2]:
            del stand_ins[old]
    first = next(iter(stand_ins.values()), None)
    owner = first if first is None or first.base is loan else first.base
    last = sum(map(mul, shape, strides)) - sum(strides)
    made: Any
    if 0 in shape:
        made = np.empty(shape, dtype.in_numpy or np.float32)
    elif not lent.address or address + (last + 1) * dtype.size > lent.address + lent.nbytes:
        return None  # its storage has been resized under it
    elif dtype.in_numpy is None or not is_host:
        made = Resident(tensor, is_host, owner if type(owner) is Resident else loan)
    else:
        if type(owner) is not np.ndarray:
            unit = np.dtype(np.uint8) if lent.nbytes % dtype.size else dtype.in_numpy
            owner = kernels.borrowed(loan, (lent.nbytes // unit.itemsize,), unit)
        steps = [stride * dtype.size for stride in strides]
        made = np.ndarray(shape, dtype.in_numpy, owner, address - lent.address, steps)
    stand_ins[place] = made
    return made
