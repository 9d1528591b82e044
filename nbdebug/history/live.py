"""Finding the arrays that a notebook's variables lead to, without running any of its code."""

from __future__ import annotations

import gc
import math
from collections import deque
from collections.abc import Iterable, Iterator
from itertools import islice
from types import FunctionType, ModuleType
from typing import Any

from nbdebug.arrays import natures
from nbdebug.arrays.adapter import adapter_for, module_of, nature_of, stand_in_for
from nbdebug.recorder.handover import fingerprint
from nbdebug.sources.callees import is_network_module

_MOST_VISITS, _MOST_ITEMS, _MOST_DEPTH = 50_000, 1_000, 8
_MODULE_PARTS = ("_parameters", "_buffers", "_modules")
_NOT_DATA = ("IPython", "ipykernel", "ipywidgets", "matplotlib", "nbdebug")


def live_values(namespace: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    """Each array or NumPy scalar once, with the shortest expression that was found for it."""
    names = sorted(filter(_is_name, namespace), key=lambda name: name.startswith("_"))
    queue = deque((name, namespace[name], 0) for name in names if name not in ("In", "_ih"))
    seen: set[int] = set()
    while queue and len(seen) < _MOST_VISITS:
        path, value, depth = queue.popleft()
        if id(value) in seen:
            continue
        seen.add(id(value))
        if nature_of(type(known := stand_in_for(value))) in (natures.ARRAY, natures.SCALAR):
            yield path, known
            if known is not value and (gradient := _gradient_of(value)) is not None:
                queue.append((f"{path}.grad", gradient, depth + 1))
        elif depth < _MOST_DEPTH and gc.is_tracked(value) | (type(value) in (dict, tuple)):
            parts = islice(_parts(value), _MOST_ITEMS)
            queue += [(path + suffix, part, depth + 1) for suffix, part in parts]


def first_bad_part(whole: Any) -> tuple[str, Any] | None:
    """The first number, array or table in a container to have a NaN or inf, after its path."""
    stack: list[tuple[str, Any, int]] = [("", whole, 0)]
    seen: set[int] = set()
    while stack and len(seen) < _MOST_VISITS:
        path, value, depth = stack.pop()
        if id(value) in seen:
            continue
        seen.add(id(value))
        if type(value) is float:
            if not math.isfinite(value):
                return path, value
        elif nature_of(type(known := stand_in_for(value))) in (natures.ARRAY, natures.SCALAR):
            if (found := fingerprint(known)) and found.health.bad:
                return path, value
        elif depth < _MOST_DEPTH:
            parts = list(islice(_parts(value), _MOST_VISITS))
            stack += [(path + suffix, part, depth + 1) for suffix, part in reversed(parts)]
    return None


def _gradient_of(tensor: Any) -> Any:
    adapter: Any = adapter_for(type(tensor))
    return adapter.member(tensor, "grad")


def _is_name(key: Any) -> bool:
    return type(key) is str and key.isidentifier()


def _parts(value: Any) -> Iterable[tuple[str, Any]]:
    kind = type(value)
    if issubclass(kind, dict):
        items = list(islice(dict.items(value), _MOST_ITEMS))
        return [(f"[{key!r}]" if type(key) in (str, int) else "[…]", item) for key, item in items]
    if issubclass(kind, list | tuple):
        base: Any = list if issubclass(kind, list) else tuple
        return ((f"[{at}]", item) for at, item in enumerate(base.__iter__(value)))
    if issubclass(kind, type | ModuleType | FunctionType) or module_of(kind).startswith(_NOT_DATA):
        return ()
    try:
        members = object.__getattribute__(value, "__dict__")
    except AttributeError:
        return ()
    named = list(members.items()) if type(members) is dict else []
    if is_network_module(kind):  # these read as its own attributes
        parts = [pair for key in _MODULE_PARTS for pair in dict.items(members.get(key, {}))]
        numbered = [(f"[{name}]", item) for name, item in parts if name.isdigit()]
        named = [*parts, *(pair for pair in named if str(pair[0])[:1] != "_")]
        return numbered + [(f".{name}", item) for name, item in named if _is_name(name)]
    return [(f".{name}", item) for name, item in named if _is_name(name)]
