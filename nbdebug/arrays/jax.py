"""JAX's concrete arrays. Tracers have no values, and are left alone.

No NumPy view of an array may be kept: that would silently cancel its donation.
"""

from __future__ import annotations

import math
import sys
from functools import cache, lru_cache
from typing import Any

import numpy as np

from nbdebug.arrays import devices, kernels, natures
from nbdebug.arrays.adapter import Adapter, Seen, name_of
from nbdebug.arrays.devices import Delivery, Remote
from nbdebug.run import health
from nbdebug.run.model import Array, Health, Layout
from nbdebug.run.values import dtype_name


class Arrays(Adapter):
    types = ("jaxlib.ArrayImpl", "jax.ArrayImpl")

    def describe(self, value: Any) -> Seen:
        layout = _layout(value.aval.shape, value.aval.dtype)
        if value.is_deleted():
            return Seen(layout, None, "unreadable")
        if not value.sharding.is_fully_addressable:
            return Seen(layout, None, "device", unread="part of it is on another host")
        if value.platform() in devices.HOSTS:
            return Seen(layout, as_numpy(value))
        return Seen(layout, None, "device", remote=_OnDevice(value))

    def allocated_bytes(self, owner: Any) -> int:
        return _layout(owner.aval.shape, owner.aval.dtype).nbytes

    def holding(self, value: Any, array: Array, is_in_place: bool) -> Any:
        return sys.modules["jax"].device_put(array.astype(value.dtype), value.sharding)

    def probe(self, seen: Seen) -> tuple[Health, float | None]:
        array = seen.array
        assert array is not None
        if array.dtype.kind != "f" or array.itemsize < 4:
            return health.check(array)
        measures = kernels.Measures()
        return kernels.measure(array, measures), measures.norm


class Others(Adapter):
    """What is met beside arrays: tracers, random keys, and `x.at[i]`."""

    types = ("jax.Tracer", "jax.PRNGKeyArray", "jax._IndexUpdateRef")

    def nature(self, kind: type) -> int:
        if name_of(kind) == "_IndexUpdateRef":
            return natures.PROXY
        return natures.OTHER if name_of(kind) == "PRNGKeyArray" else natures.TRACED

    def describe(self, value: Any) -> Seen:
        return Seen(Layout((), "resource", 0), None, "handle")

    def subject(self, proxy: Any) -> Any:
        return proxy.array, proxy.index


def as_numpy(value: Any) -> Array:
    """With float32 for the narrow floats that NumPy lacks, such as bfloat16."""
    array = np.asarray(value)
    if array.dtype.isbuiltin == 2:
        return array.astype(np.float32 if "float" in array.dtype.name else np.int8)
    return array


def is_on_host(value: Any) -> bool:
    """False for anything but a JAX array."""
    is_jaxs = hasattr(value, "block_until_ready")
    return is_jaxs and not value.is_deleted() and value.platform() in devices.HOSTS


@lru_cache(maxsize=1_024)
def _layout(shape: tuple[int, ...], dtype: Any) -> Layout:
    return Layout(shape, dtype_name(dtype), math.prod(shape) * dtype.itemsize)


@cache
def _summariser() -> Any:
    jax = sys.modules["jax"]
    jnp = jax.numpy

    def summary(array: Any) -> Any:
        real = jnp.stack([array.real, array.imag]) if jnp.iscomplexobj(array) else array
        real = real.astype("float32") if real.dtype.itemsize < 4 else real
        return jnp.stack([real.min(initial=0), real.max(initial=0), jnp.sqrt((real * real).sum())])

    return jax.jit(summary)


class _OnDevice(Remote):
    queue = "jax"

    def __init__(self, value: Any) -> None:
        self._value = value

    def summary(self) -> Any:
        value, self._value = self._value, None
        with sys.modules["jax"].core.eval_context():  # the program may be tracing a function
            return _summariser()(value)

    def send(self, summaries: list[Any]) -> Delivery:
        for each in summaries:
            each.copy_to_host_async()
        return Delivery(summaries[-1].is_ready, lambda: np.array(list(map(np.asarray, summaries))))

    def fetch(self) -> Array:
        return as_numpy(self._value).copy()
