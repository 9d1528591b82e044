"""PyTorch's tensors, each known by a stand-in for its place in its storage.

A weak reference to a tensor makes `swap_tensors` raise, and `.numpy()` makes its storage
unresizable for good. A weak reference to the storage and a view of its address do neither.
"""

from __future__ import annotations

import math
import sys
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import partial
from operator import mul
from typing import Any

import numpy as np

from nbdebug.arrays import devices, natures
from nbdebug.arrays.adapter import Adapter, Seen, unread
from nbdebug.arrays.devices import Delivery, Remote
from nbdebug.arrays.loans import Loan, StandIn, loan_of
from nbdebug.run.model import Array, Layout

_MOST_VIEWS = 256  # of one storage
_MOST_AXES = 32  # that every NumPy allows
_NUMPYS = """bool uint8 uint16 uint32 uint64 int8 int16 int32 int64 float16 float32 float64
    complex64 complex128"""
_Place = tuple[int, Any, tuple[int, ...], Any]  # the address, shape, strides and dtype
_UNREADABLE = None, natures.FOREIGN

# These are set once a tensor has been met.
torch: Any = None
_TENSOR: Any = None
_PARAMETER: Any = None
_has_mode: Any = None
_is_tracing: Any = None
_dtypes: dict[Any, np.dtype[Any]] = {}


class _Lent:
    """What is known of a live storage."""

    __slots__ = ("has_complex", "loan", "stand_ins", "version")
    has_complex: bool  # so a conjugate may lie in the place of a known tensor
    loan: Loan
    stand_ins: dict[_Place, Any]  # the first leads to the owner of them all
    version: int | None  # an inference tensor has none


_lent: dict[int, _Lent] = {}  # by the id of the storage


class Tensors(Adapter):
    types = ("torch.Tensor",)

    def nature(self, kind: type) -> int:
        global torch, _TENSOR, _PARAMETER, _has_mode, _is_tracing
        if torch is None:
            torch = sys.modules["torch"]
            _TENSOR, _PARAMETER = torch.Tensor, torch.nn.Parameter
            _has_mode, _is_tracing = torch._C._is_torch_function_mode_enabled, torch._C._is_tracing
            names = (name for name in _NUMPYS.split() if hasattr(torch, name))
            _dtypes.update({getattr(torch, name): np.dtype(name) for name in names})
        return natures.LENT

    def describe(self, value: Any) -> Seen:
        return unread("", "it is not a dense tensor with values")

    @property
    def lend(self) -> Any:
        return lend

    def holding(self, value: Any, array: Array, is_in_place: bool) -> Any:
        value = value if is_in_place else value.clone()
        value.data.copy_(torch.from_numpy(array.copy()))  # autograd must not count this write
        return value

    def member(self, tensor: Any, name: str) -> Any:
        # Asking any tensor but a leaf for its gradient gives a warning.
        is_safe = name == "data" or (name == "grad" and attribute(tensor, "is_leaf"))
        return attribute(tensor, name) if is_safe else None


class _Bare:
    """A tensor with the members of PyTorch's own class, whatever its subclass has made of them."""

    __slots__ = ("_tensor",)

    def __init__(self, tensor: Any) -> None:
        self._tensor = tensor

    def __getattr__(self, name: str) -> Any:
        return vars(torch._C.TensorBase)[name].__get__(self._tensor)


def attribute(tensor: Any, name: str) -> Any:
    """As PyTorch's own class has it, and unseen by subclasses and modes."""
    if (type(tensor) is _TENSOR or type(tensor) is _PARAMETER) and not _has_mode():
        return getattr(tensor, name)
    with torch._C.DisableTorchFunction():
        return getattr(_Bare(tensor), name)


def lend(tensor: Any, is_noting: bool) -> tuple[Any, int]:
    kind = type(tensor)
    if ((kind is not _TENSOR and kind is not _PARAMETER) or _has_mode()) and kind is not _Bare:
        if issubclass(kind, torch.nn.parameter.UninitializedTensorMixin):
            return _UNREADABLE
        with torch._C.DisableTorchFunction():  # a subclass or a mode would see each call
            return lend(_Bare(tensor), is_noting)
    if _is_tracing():  # even to ask for its shape would add to the trace
        return None, natures.TRACED
    try:
        storage = tensor.untyped_storage()
        if (lent := _lent.get(id(storage))) is None and _is_empty_shell(tensor):
            return _UNREADABLE
        place = tensor.const_data_ptr(), tensor.shape, tensor.stride(), tensor.dtype
    except (RuntimeError, ValueError):  # it is sparse, nested, lazy, or inside `torch.func`
        return _UNREADABLE
    stand_in = None if lent is None else lent.stand_ins.get(place)
    if lent is None or stand_in is None or lent.has_complex or storage.nbytes() != lent.loan.nbytes:
        if tensor.is_neg() or (place[3].is_complex and tensor.is_conj()):
            return _UNREADABLE
        if lent is None or _has_moved(lent.loan, tensor, storage, place):
            lent, stand_in = _borrow(tensor, storage, place), None
        if stand_in is None and (stand_in := _add_stand_in(lent, tensor, place)) is None:
            return _UNREADABLE
    if lent.version is None:
        return stand_in, natures.MAYBE_WRITTEN
    if (version := tensor._version) <= lent.version:  # `.data` counts its own writes, from 0
        return stand_in, natures.UNWRITTEN
    if is_noting:
        lent.version = version
    return stand_in, natures.WRITTEN


def _is_empty_shell(tensor: Any) -> bool:
    """Whether it is a meta, fake or wrapping tensor, whose storage holds nothing of it."""
    return bool(tensor.is_meta or tensor._python_dispatch or tensor.is_nested)


def _start_of(tensor: Any, place: _Place) -> int:
    start: int = place[0] - tensor.storage_offset() * place[3].itemsize
    return start


def _end_of(place: _Place) -> int:
    address, shape, strides, kind = place
    last = sum(map(mul, shape, strides)) - sum(strides)
    end: int = address + (last + 1) * kind.itemsize
    return end


def _has_moved(loan: Loan, tensor: Any, storage: Any, place: _Place) -> bool:
    is_elsewhere = place[0] and _start_of(tensor, place) != loan.address  # an empty one is nowhere
    return bool(is_elsewhere or storage.nbytes() != loan.nbytes)


def _borrow(tensor: Any, storage: Any, place: _Place) -> _Lent:
    lent, loan = _Lent(), Loan()
    # A callback in Python could swallow a KeyboardInterrupt.
    loan.storage = weakref.ref(storage, partial(_lent.pop, id(storage)))
    loan.address, loan.nbytes = _start_of(tensor, place) if place[0] else 0, storage.nbytes()
    lent.loan, lent.stand_ins, lent.has_complex = loan, {}, False
    lent.version = None if tensor.is_inference() else tensor._version
    _lent[id(storage)] = lent
    return lent


def _add_stand_in(lent: _Lent, tensor: Any, place: _Place) -> Any:
    address, shape, strides, kind = place
    loan, stand_ins, dtype = lent.loan, lent.stand_ins, _dtypes.get(kind)
    if (dtype is None and kind is not torch.bfloat16) or len(shape) > _MOST_AXES:
        return None
    if kind.is_complex:
        lent.has_complex = True
    is_host = ("cpu" if tensor.is_cpu else tensor.device.type) in devices.HOSTS
    is_new = is_host and dtype is not None and address and not stand_ins
    if is_new and tensor.nbytes == loan.nbytes and tensor.is_contiguous():  # as most are
        return stand_ins.setdefault(place, _whole(loan, shape, dtype))
    if len(stand_ins) > _MOST_VIEWS:
        for old in list(stand_ins)[1 : _MOST_VIEWS // 2]:
            del stand_ins[old]
    first = next(iter(stand_ins.values()), None)
    owner = first if first is None or first.base is loan else first.base
    made: Any
    if 0 in shape:
        made = np.empty(shape, dtype or np.float32)
    elif not loan.address or _end_of(place) > loan.address + loan.nbytes:
        return None  # its storage has been resized under it
    elif dtype is None or not is_host:
        made = Resident(tensor, is_host, owner if type(owner) is Resident else loan)
    else:
        if type(owner) is not np.ndarray:
            unit = np.dtype(np.uint8) if loan.nbytes % dtype.itemsize else dtype
            owner = _whole(loan, (loan.nbytes // unit.itemsize,), unit)
        steps = [stride * dtype.itemsize for stride in strides]
        made = np.ndarray(shape, dtype, owner, address - loan.address, steps)
    stand_ins[place] = made
    return made


def _whole(loan: Loan, shape: Any, dtype: Any) -> Array:
    data = loan.address, False
    loan.__array_interface__ = {"data": data, "shape": shape, "typestr": dtype.str, "version": 3}
    return np.asarray(loan)


class Resident(StandIn):
    """A tensor of bfloat16, or one on an accelerator."""

    __slots__ = ("device", "dtype", "is_host", "offset", "shape", "strides")

    def __init__(self, tensor: Any, is_host: bool, base: Any) -> None:
        self.base, self.is_host, self.device, self.dtype = (
            base,
            is_host,
            tensor.device,
            tensor.dtype,
        )
        self.offset, self.strides = tensor.storage_offset(), tensor.stride()
        self.shape = tuple(tensor.shape)


class Residents(Adapter):
    types = ("nbdebug.Resident",)

    def describe(self, value: Resident) -> Seen:
        dtype = str(value.dtype).removeprefix("torch.")
        layout = Layout(value.shape, dtype, math.prod(value.shape) * value.dtype.itemsize)
        loan = loan_of(value)
        if loan is None or (storage := loan.secure()) is None:
            return Seen(layout, None, "unreadable")
        if value.is_host:
            bits = _whole(loan, (loan.nbytes // 2,), np.dtype(np.uint16))
            steps = [2 * stride for stride in value.strides]
            return Seen(
                layout, _widened(np.ndarray(value.shape, "u2", bits, 2 * value.offset, steps))
            )
        if value.device.type == "cuda" and torch.cuda.is_current_stream_capturing():
            return Seen(layout, None, "device", unread="a CUDA graph was being captured")
        return Seen(layout, None, "device", remote=_OnDevice(value, storage))

    def owner(self, value: Resident) -> Any:
        return value if type(value.base) is Loan else value.base

    def allocated_bytes(self, owner: Any) -> int:
        return int(owner.base.nbytes)


def _widened(bits: Array) -> Array:
    """A bfloat16 is the first half of a float32."""
    wide = bits.astype(np.uint32)
    wide <<= 16
    return wide.view(np.float32)


class _OnDevice(Remote):
    def __init__(self, value: Resident, storage: Any) -> None:
        self._value, self._storage = value, storage
        is_queued = value.device.type in ("cuda", "xpu")
        self._stream = torch.accelerator.current_stream(value.device) if is_queued else None
        self.queue = value.device, self._stream

    def _tensor(self) -> Any:
        """A new one, of which autograd knows nothing."""
        value = self._value
        tensor = torch.empty(0, dtype=value.dtype, device=value.device)
        return tensor.set_(self._storage, value.offset, value.shape, value.strides)

    def summary(self) -> Any:
        with _unobserved():
            tensor = self._tensor()
            wide = torch.float32 if tensor.dtype.itemsize < 4 else None
            norm = torch.linalg.vector_norm(tensor, dtype=wide)
            bounds = torch.aminmax(torch.view_as_real(tensor) if tensor.is_complex() else tensor)
            self._storage = None  # what sends the summaries must not keep the tensor alive
            return [*bounds, norm]

    def send(self, summaries: list[Any]) -> Delivery:
        stream = self._stream
        with _unobserved(), stream or nullcontext():
            stacked = torch.stack([number for each in summaries for number in each])
            copy = stacked.to("cpu", non_blocking=stream is not None)
        event = stream and stream.record_event()

        def wait() -> Array:
            if event is not None:
                event.synchronize()
            with _unobserved():
                return np.array(copy.tolist()).reshape(-1, 3)

        return Delivery(lambda: event is None or event.query(), wait)

    def fetch(self) -> Array:
        with _unobserved():
            tensor = self._tensor()
            dtype = torch.float32 if tensor.dtype is torch.bfloat16 else tensor.dtype
            array: Array = tensor.to("cpu", dtype, copy=True).numpy()
        return array


@contextmanager
def _unobserved() -> Iterator[None]:
    """Keep the recorder's own ops from the program's modes."""
    with torch._C.DisableTorchFunction(), torch._C._DisableTorchDispatch():
        yield
