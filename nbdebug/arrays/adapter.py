"""What an adapter is, and finding the one for a type.

To support a library, add a module to this package with a subclass of `Adapter`.
"""

from __future__ import annotations

import importlib
import os
import pkgutil
from collections.abc import Callable
from functools import cache
from typing import Any, ClassVar, NamedTuple

from nbdebug.arrays import kernels, natures
from nbdebug.arrays.devices import Remote
from nbdebug.run import health
from nbdebug.run.model import Array, Health, Layout
from nbdebug.run.tables import Table
from nbdebug.run.values import snapshot, snapshot_bytes

# Descriptors, so that no metaclass's code runs.
mro_of = type.__dict__["__mro__"].__get__
members_of = type.__dict__["__dict__"].__get__
name_of: Callable[[type], str] = type.__dict__["__name__"].__get__

_CONVERTERS = ("__array__", "__array_interface__", "__array_namespace__", "__dlpack__", "toarray")
_registered: dict[str, Adapter] = {}
_by_class: dict[int, Adapter] = {}  # the same by id, for those that have been met
_classes: dict[int, type] = {}


class Seen(NamedTuple):
    """A value as its adapter describes it."""

    layout: Layout
    array: Array | None  # an exact ndarray on the same memory; None if it must not be read
    missing: str = ""  # why no snapshot can be taken: a key of lookup.WHY_MISSING
    mask: Array | None = None  # true for the elements that do not count
    table: Table | None = None  # on the same memory. It has no `array` unless it is one
    unread: str = ""  # why some or all of it cannot be checked
    remote: Remote | None = None  # if it is on an accelerator

    def fetched(self) -> Seen:
        """With a copy on the host, for which this waits."""
        return self if self.remote is None else Seen(self.layout, self.remote.fetch())

    @property
    def is_readable(self) -> bool:
        return self.array is not None or self.table is not None

    @property
    def elements(self) -> Array:
        """The elements that count: a masked array's hidden ones may be anything."""
        if self.table is not None:
            return self.table.numbers()
        assert self.array is not None
        return self.array if self.mask is None else self.array[~self.mask]


class Adapter:
    """No method may change a value, keep it alive, or run any of the program's code."""

    # By name, as in "numpy.ndarray", so that the library is never imported. Subclasses count.
    types: ClassVar[tuple[str, ...]] = ()
    is_of_tables: ClassVar[bool] = False

    def __init_subclass__(cls) -> None:
        _registered.update(dict.fromkeys(cls.types, cls()))

    def describe(self, value: Any) -> Seen:
        raise NotImplementedError

    def nature(self, kind: type) -> int:
        """ARRAY if the type takes weak references, and otherwise SCALAR. Or PROXY, or LENT."""
        return natures.ARRAY

    @property
    def lend(self) -> Callable[[Any, bool], tuple[Any, int]]:
        """A function that gives a LENT tensor's stand-in, and whether it has been written.

        That is since the last call whose second argument was true. If the tensor has no stand-in,
        it gives None and the nature that the tensor is to be taken for.
        """
        raise NotImplementedError

    def holding(self, value: Any, array: Array, is_in_place: bool) -> Any:
        """For `--inject`, in a library that is not NumPy: the value with these elements instead."""
        raise NotImplementedError

    def member(self, tensor: Any, name: str) -> Any:
        """A LENT tensor's attribute, if that is a tensor and reading it is harmless."""
        return None

    def subject(self, proxy: Any) -> Any:
        """The table that a PROXY leads to, as `df.loc` does to `df`; None if it is half made."""
        raise NotImplementedError

    def parts(self, value: Any) -> list[Any]:
        """The objects that a table is made of. If one is replaced, the table has changed."""
        return []

    def for_watch(self) -> Adapter:
        """The adapter for values that the user asked for by name."""
        return self

    def owner(self, value: Any) -> Any:
        """The value whose storage this one is a view of, or else itself."""
        return value

    def allocated_bytes(self, owner: Any) -> int:
        """How much memory an owner took for itself."""
        return self.describe(owner).layout.nbytes

    def probe(self, seen: Seen) -> tuple[Health, float | None]:
        """The count of bad elements, and the norm of the others. `seen` has an array."""
        assert seen.array is not None
        return health.check(seen.array)

    def bounds(self, seen: Seen) -> tuple[float, float]:
        """Of an array of integers. They spare most ops a check for wrap-around."""
        return bounds_of(seen.array)

    def copy(self, seen: Seen) -> Array | Table:
        assert seen.array is not None
        return snapshot(seen.array)

    def copy_bytes(self, seen: Seen) -> int:
        return 0 if seen.array is None else snapshot_bytes(seen.array)

    def part(self, target: Any, key: Any, is_filled: bool) -> Any:
        """`target[key]`, or None if that may not be what a store wrote, or is unsafe to ask for.

        `is_filled` says that one number was just stored in all of it.
        """
        return None

    def cell(self, table: Any, indexer: type, key: Any) -> Any:
        """What a store through an object of this class has just written, if that is one number."""
        return None


def members(value: Any) -> dict[str, Any]:
    """An object's own attributes, whatever its class has overridden."""
    found: dict[str, Any] = object.__getattribute__(value, "__dict__")
    return found


def unread(container: str, reason: str) -> Seen:
    return Seen(Layout((), "unknown", 0, container=container), None, "unreadable", unread=reason)


def subject_of(proxy: Any) -> Any:
    adapter: Any = adapter_for(type(proxy))
    return adapter.subject(proxy)


def stand_in_for(value: Any) -> Any:
    """What the recorder knows a value by: a LENT tensor's stand-in, or else the value itself."""
    if kernels.nature(value) != natures.UNSEEN:
        return value
    adapter = adapter_for(type(value))
    if adapter is None or adapter.nature(type(value)) != natures.LENT:
        return value
    stand_in = adapter.lend(value, False)[0]
    return value if stand_in is None else stand_in


def module_of(kind: type) -> str:
    module = type.__dict__["__module__"].__get__(kind)
    return module if type(module) is str else ""


def public_name(kind: type) -> str:
    """`pandas.core.frame.DataFrame` as `pandas.DataFrame`."""
    return f"{module_of(kind).partition('.')[0]}.{name_of(kind)}"


def class_member(kind: type, name: str) -> Any:
    return next((members_of(base)[name] for base in mro_of(kind) if name in members_of(base)), None)


def adapter_for(kind: type) -> Adapter | None:
    if adapter := _by_class.get(id(kind)):
        return adapter
    load_adapters()
    for base in mro_of(kind):
        if adapter := _registered.get(public_name(base)):
            _by_class[id(base)], _classes[id(base)] = adapter, base
            return adapter
    return None


def nature_of(kind: type) -> int:
    if adapter := adapter_for(kind):
        return adapter.nature(kind)
    if issubclass(kind, (tuple, list)):
        return natures.SEQUENCE
    if issubclass(kind, dict) or module_of(kind) == "collections":
        return natures.CONTAINER
    if kind is type(...) or kind is range:
        return natures.PLAIN
    if kind is bytes:
        return natures.TEXT
    if module_of(kind).startswith("nbdebug."):  # a graph's tensor has no value until it is run
        return natures.OTHER
    converts = any(class_member(kind, name) is not None for name in _CONVERTERS)
    has_extent = any(class_member(kind, name) is not None for name in ("shape", "dims"))
    return natures.FOREIGN if converts and has_extent else natures.OTHER


def describe(value: Any) -> Seen:
    """Any value. One with no adapter is a handle, such as a graph's resource."""
    adapter = adapter_for(type(value))
    if adapter is None or (adapter.is_of_tables and adapter.nature(type(value)) != natures.ARRAY):
        return Seen(Layout((), "resource", 0), None, "handle")
    return adapter.describe(value)


def measured(value: Any) -> tuple[Health | None, float]:
    """A tensor's health and norm (or -1), to the last bit as the core finds them."""
    if kernels.layout_key(value):
        measures = kernels.Measures()
        return kernels.measure(value, measures), measures.norm
    seen, adapter = describe(value), adapter_for(type(value))
    found, norm = (None, None) if adapter is None or not seen.is_readable else adapter.probe(seen)
    return found, -1.0 if norm is None else norm


def bounds_of(integers: Any) -> tuple[float, float]:
    if not kernels.layout_key(integers):
        return health.extent(integers)
    measures = kernels.Measures()
    kernels.measure(integers, measures)
    return measures.low, measures.high


@cache
def load_adapters() -> None:
    for module in pkgutil.iter_modules([os.path.dirname(__file__)]):
        importlib.import_module(f"{__package__}.{module.name}")
