"""The adapters of PyTorch's tensors, each known by a stand-in for its place in its storage."""

from __future__ import annotations

import math
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

import numpy as np

from nbdebug.arrays import kernels, lending, natures
from nbdebug.arrays.adapter import Adapter, Seen, unread
from nbdebug.arrays.devices import Delivery, Remote
from nbdebug.arrays.lending import Resident, attribute
from nbdebug.arrays.loans import Loan, loan_of
from nbdebug.run.model import Array, Layout

torch: Any = None  # until a tensor has been met


class Tensors(Adapter):
    types = ("torch.Tensor",)

    def nature(self, kind: type) -> int:
        global torch
        if torch is None:
            lending.prepare()
            torch = sys.modules["torch"]
        return natures.LENT

    def describe(self, value: Any) -> Seen:
        return unread("", "it is not a dense tensor with values")

    @property
    def lend(self) -> Any:
        return lending.lend

    def holding(self, value: Any, array: Array, is_in_place: bool) -> Any:
        value = value if is_in_place else value.clone()
        value.data.copy_(torch.from_numpy(array.copy()))  # autograd must not count this write
        return value

    def member(self, tensor: Any, name: str) -> Any:
        # Asking any tensor but a leaf for its gradient gives a warning.
        is_safe = name == "data" or (name == "grad" and attribute(tensor, "is_leaf"))
        return attribute(tensor, name) if is_safe else None


class Residents(Adapter):
    types = ("nbdebug.Resident",)

    def describe(self, value: Resident) -> Seen:
        dtype = str(value.dtype).removeprefix("torch.")
        layout = Layout(value.shape, dtype, math.prod(value.shape) * value.dtype.itemsize)
        loan = loan_of(value)
        if loan is None or (storage := loan.secure()) is None:
            return Seen(layout, None, "unreadable")
        if value.is_host:
            bits = kernels.borrowed(loan, (loan.nbytes // 2,), np.dtype(np.uint16))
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
