"""Putting injected values in the place of the program's own, just before they are recorded."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from nbdebug.capture.callees import Callee
from nbdebug.capture.nodes import Target
from nbdebug.capture.operands import is_tensor
from nbdebug.run.injector import Injector
from nbdebug.run.live import NodeLog
from nbdebug.run.observing import Result

if TYPE_CHECKING:
    from nbdebug.capture.functions import Activation
    from nbdebug.capture.sites import Site


def injected_result(
    injector: Injector,
    act: Activation,
    site: Site,
    callee: Callee,
    value: Any,
    outputs: tuple[Sequence[Any], Result],
) -> Any:
    """An expression's value after injection. `outputs` are those that its op will record."""
    values, result = outputs
    log = None
    if any(item is not None for item in values):
        log = act.capture.nodes.log(act, site, callee, named=len(values) == 1)
        for slot, old in enumerate(values):
            if old is None:
                continue
            if result is Result.IN_PLACE:
                overwrite(injector, log, old, slot)
            else:
                value = _with(value, old, injector.applied(log, slot, old))
    if not site.is_direct:
        return value
    pairs: list[tuple[Target | None, Any]] = [] if log else [(site.target, value)]
    if site.unpacked and issubclass(type(value), (tuple, list)):
        pairs = list(zip(site.unpacked, value, strict=False))
    for target, old in pairs:
        if not (target and is_tensor(old) and injector.may_aim_at(target.label)) or target.is_part:
            continue
        name = act.capture.nodes.stem(act.scope, target)
        if log and any(old is item for item in values):
            value = _with(value, old, injector.applied(log, 0, old, name))
        elif injector.aimed_at(name):
            value = _with(value, old, _passed_on(injector, act, site, name, old))
    return value


def overwrite(injector: Injector, log: NodeLog, array: Any, slot: int = 0) -> None:
    """Inject into the result of an in-place op, whose array the program goes on using."""
    if not isinstance(array, np.ndarray):
        injector.refuse(log, "it updates a scalar. Inject into the right-hand side instead")
    elif (new := injector.applied(log, slot, array)) is not array:
        np.asarray(array)[...] = new


def stored_part(injector: Injector, log: NodeLog, target: Any, key: Any, part: Any) -> Any:
    """Inject into `target[key] = ...`, and return the part as it then is."""
    if (new := injector.applied(log, 0, part)) is part:
        return part
    np.asarray(target)[key] = new
    return np.asarray(target)[key]


def _passed_on(injector: Injector, act: Activation, site: Site, name: str, old: Any) -> Any:
    """`p = softmax(z)` has no op of its own, so it is given one that holds the injected value."""
    recorder, arrays = act.recorder, act.recorder.arrays
    log = recorder.logs.get(name) or act.capture.nodes.add_named(act, site, name, "Inject")
    source = arrays.operand(old) if isinstance(old, np.ndarray) else arrays.scalar(old)
    new = injector.applied(log, 0, old)
    timing = site.where(act), act.clock(), 0, act.thread.number
    recorder.record(log, [source] if source else [], (new,), *timing)
    return new


def _with(value: Any, old: Any, new: Any) -> Any:
    """`value`, which is `old` or a sequence that holds it, with `new` instead."""
    if new is old:
        return value
    if type(old) is np.ndarray and old.base is not None:
        new = new.view()  # NumPy reuses a temporary only if it owns its memory
    if value is old:
        return new
    items = [new if item is old else item for item in value]
    kind = type(value)
    return kind._make(items) if hasattr(kind, "_make") else kind(items)
