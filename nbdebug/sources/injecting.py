"""Putting injected values in the place of the program's own, just before they are recorded."""

from __future__ import annotations

from typing import Any

from nbdebug.arrays import kernels, natures
from nbdebug.arrays.adapter import adapter_for, describe, module_of, stand_in_for
from nbdebug.arrays.loans import loan_of
from nbdebug.instrument.table import Target
from nbdebug.recorder import codes
from nbdebug.recorder.injector import Injector
from nbdebug.recorder.recorder import Recorder
from nbdebug.recorder.rows import NodeLog
from nbdebug.sources.frames import Activation
from nbdebug.sources.naming import Naming
from nbdebug.sources.sites import Site


class Injecting:
    def __init__(self, recorder: Recorder, injector: Injector, naming: Naming) -> None:
        self._recorder, self._injector, self._naming = recorder, injector, naming

    def result(self, act: Activation, site: Site, value: Any, outputs: Any) -> Any:
        """An expression's value after injection. `outputs` are those that its op will record."""
        injector, info, log = self._injector, site.info, None
        values = outputs if type(outputs) is list else [outputs]
        if any(item is not None for item in values):
            log = self._naming.log(act.scope, info, act.slots[site.first - 1], len(values) == 1)
            for slot, old in enumerate(values):
                if old is not None and _is_frameworks(old):
                    value = self._in_framework(act, log, slot, value, old)
                elif old is not None and act.how == codes.IN_PLACE:
                    self._overwrite(log, old, slot)
                elif old is not None:
                    value = _with(value, old, injector.applied(log, slot, old))
        pairs: list[tuple[Target | None, Any]] = [] if log else [(info.target, value)]
        if info.unpacked and issubclass(type(value), (tuple, list)):
            pairs = list(zip(info.unpacked, value, strict=False))
        for target, old in pairs if info.is_direct else ():
            is_tensor = (
                natures.ARRAY <= act.core.nature(known := stand_in_for(old)) <= natures.TRUTH
            )
            if not (target and is_tensor and injector.may_aim_at(target.label)) or target.is_part:
                continue
            name = self._naming.stem(act.scope, target)
            if log and any(known is item for item in values):
                if _is_frameworks(known):
                    value = self._in_framework(act, log, 0, value, known, name)
                else:
                    value = _with(value, old, injector.applied(log, 0, old, name))
            elif injector.aimed_at(name):
                value = _with(value, old, self._passed_on(act, site, name, old))
        return value

    def store(self, log: NodeLog, target: Any, key: Any, part: Any) -> Any:
        """Inject into `target[key] = ...`, or with no part into all of it. Returns the new part."""
        if _is_frameworks(target) and kernels.nature(target) != natures.ARRAY:
            self._injector.refuse(log, "it is a write to a tensor on a device, or of bfloat16")
        elif part is None:
            self._overwrite(log, target, 0)
        elif (new := self._injector.applied(log, 0, part)) is not part:
            memory: Any = describe(target).array
            memory[key] = new
            return memory[key]
        return part

    def _in_framework(
        self, act: Activation, log: NodeLog, slot: int, value: Any, known: Any, name: str = ""
    ) -> Any:
        """`known` is the stand-in of `value` or of one of its items, or is a JAX array."""
        if not self._injector.aimed_at(name or log.node.name):
            return value
        items = value if issubclass(type(value), (tuple, list)) else [value]
        old = next((item for item in items if stand_in_for(item) is known), None)
        if old is None:
            self._injector.refuse(log, "it is part of a pytree. Inject where it is used")
        # A new tensor is changed where it lies, so that its op's gradient sees the change too.
        is_own = act.how == codes.IN_PLACE or act.core.storage.owner(known) is known
        return _with(value, old, self._replaced(log, slot, old, name, is_own))

    def _replaced(self, log: NodeLog, slot: int, old: Any, name: str, is_in_place: bool) -> Any:
        array = describe(stand_in_for(old)).fetched().array
        assert array is not None
        new = self._injector.applied(log, slot, array := array.copy(), name)
        adapter: Any = adapter_for(type(old))
        return old if new is array else adapter.holding(old, new, is_in_place)

    def _overwrite(self, log: NodeLog, array: Any, slot: int) -> None:
        """Inject into the result of an in-place op, whose array the program goes on using."""
        if self._recorder.core.nature(array) != natures.ARRAY:
            self._injector.refuse(
                log, "it updates a scalar. Inject into the right-hand side instead"
            )
        elif (new := self._injector.applied(log, slot, array)) is not array:
            memory: Any = describe(array).array
            memory[...] = new

    def _passed_on(self, act: Activation, site: Site, name: str, old: Any) -> Any:
        """`p = softmax(z)` has no op of its own, so it is given one for the injected value."""
        recorder, source = self._recorder, act.core.operand(old)
        log = recorder.logs.get(name) or self._naming.add_named(
            act.scope, site.info.span, name, "Inject"
        )
        if _is_frameworks(stand_in_for(old)):
            new = self._replaced(log, 0, old, "", False)
        else:
            new = self._injector.applied(log, 0, old)
        recorder.record(
            log, [source] if source else [], [stand_in_for(new)], act.pass_in(site.loop)
        )
        return new


def _is_frameworks(known: Any) -> bool:
    return loan_of(known) is not None or module_of(type(known)).startswith("jax")


def _with(value: Any, old: Any, new: Any) -> Any:
    """`value`, which is `old` or a sequence that holds it, with `new` instead."""
    if new is old:
        return value
    if kernels.nature(old) == natures.ARRAY and old.base is not None:
        new = new.view()  # NumPy reuses a temporary only if it owns its memory
    if value is old:
        return new
    items = [new if item is old else item for item in value]
    kind = type(value)
    return kind._make(items) if hasattr(kind, "_make") else kind(items)
