"""The modules of a network, under the names that the network has for them."""

from __future__ import annotations

import weakref
from collections.abc import Iterator
from dataclasses import dataclass
from types import FunctionType
from typing import Any

from nbdebug.arrays.adapter import class_member, members, name_of

_MOST_WRAPPERS = 5


@dataclass(eq=False, slots=True)
class Layer:
    """It outlives its module, so a model that is made afresh in a loop adds no nodes."""

    model: str  # what the program calls the outermost module
    path: str  # as in `named_modules`
    module: Any = None  # a weak reference to the latest one
    module_id: int = 0
    # The layer whose `forward` calls this model, though it has not registered it as its own.
    holder: Layer | None = None

    @property
    def name(self) -> str:
        return f"{self.model}.{self.path}" if self.path else self.model

    def name_within(self, outer: Layer | None) -> str:
        is_inside = outer is not None and self.name.startswith(f"{outer.name}.")
        return self.name[len(outer.name) + 1 :] if outer and is_inside else self.name


class Layers:
    def __init__(self) -> None:
        self._by_name: dict[tuple[str, str], Layer] = {}
        self._by_id: dict[int, Layer] = {}

    def of(self, module: Any, label: str, outer: Layer | None) -> tuple[Layer, list[Layer]]:
        """A module's layer, and those that were not known before. `outer` is calling it."""
        new: list[Layer] = []
        has_state = any(_parts(module, "_modules")) or any(parameters_of(module))
        if outer is not None and has_state and not self._known(module):
            new = self._add(self._by_name[outer.model, ""].module(), outer.model)  # it has grown
        if known := self._known(module):
            return known, new
        is_name = label not in ("", "self", "super") and not class_member(type(module), label)
        name = label = label if is_name else name_of(type(module))
        if not has_state:  # such as `nn.ReLU()(x)`, which is another object in each step
            return self._layer(name, "", module), new
        for number in range(1, len(self._by_name) + 1):
            if (taken := self._by_name.get((name, ""))) is None or taken.module() is None:
                break
            name = f"{label}_{number}"
        new += self._add(module, name)
        self._by_name[name, ""].holder = outer
        return self._by_name[name, ""], new

    def root_of(self, layer: Layer) -> Layer:
        return self._by_name[layer.model, ""]

    def _known(self, module: Any) -> Layer | None:
        layer = self._by_id.get(id(module))
        return layer if layer is not None and layer.module() is module else None

    def _add(self, root: Any, model: str) -> list[Layer]:
        waiting, seen, new = [("", root)] if root is not None else [], set[int](), []
        while waiting:
            path, module = waiting.pop()
            if id(module) in seen:
                continue
            seen.add(id(module))
            if (known := self._known(module)) is None or known.model != model:
                new.append(layer := self._layer(model, path, module))
                if self._by_id.get(layer.module_id) is layer:
                    del self._by_id[layer.module_id]
                self._by_id[id(module)], layer.module_id = layer, id(module)
            children = _parts(module, "_modules")
            waiting += [(f"{path}.{name}".lstrip("."), child) for name, child in children][::-1]
        return new

    def _layer(self, model: str, path: str, module: Any) -> Layer:
        layer = self._by_name.setdefault((model, path), Layer(model, path))
        layer.module = weakref.ref(module)
        return layer


def parameters_of(module: Any) -> Iterator[tuple[str, Any]]:
    return _parts(module, "_parameters")


def module_member(module: Any, name: str, absent: Any) -> Any:
    """A parameter or a buffer, which only `__getattr__` would give."""
    return dict([*parameters_of(module), *_parts(module, "_buffers")]).get(name, absent)


def _parts(module: Any, kind: str) -> Iterator[tuple[str, Any]]:
    """The module's own methods for this may have been overridden."""
    parts = members(module).get(kind)
    items = dict.items(parts) if isinstance(parts, dict) else ()
    return ((name, part) for name, part in items if part is not None)


def forward_of(module: Any) -> FunctionType | None:
    """Without its decorators."""
    function = class_member(type(module), "forward")
    for _ in range(_MOST_WRAPPERS):
        if type(function) is not FunctionType:
            return None
        if "__wrapped__" not in function.__dict__:
            return None if function.__name__ == "_forward_unimplemented" else function
        function = function.__dict__["__wrapped__"]
    return None
