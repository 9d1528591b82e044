"""Some libraries read a function's bytecode. They must find the plain code, as they would have."""

from __future__ import annotations

import sys
from collections.abc import Callable
from functools import partial
from types import CodeType, FunctionType
from typing import Any

from nbdebug.instrument.patching import Undo, patch
from nbdebug.instrument.swapping import CodeSwapper
from nbdebug.instrument.table import mark_of

_NUMBA_EVENT = "numba:compiler_lock"


class Readers:
    """Each hook is set once its library is imported, and taken away when the recording ends."""

    def __init__(self, swapper: CodeSwapper) -> None:
        self.hooks: dict[str, Callable[[Any], Undo]] = {
            name: partial(hook, swapper=swapper) for name, hook in _HOOKS.items()
        }
        self.failed: set[str] = set()
        self._undo: dict[str, Undo] = {}
        self._module_count = 0

    def notice_imports(self) -> bool:
        """True if there are new modules."""
        if len(sys.modules) == self._module_count:
            return False
        self._module_count = len(sys.modules)
        for name, hook in self.hooks.items():
            if name not in self._undo and (module := sys.modules.get(name)) is not None:
                try:
                    self._undo[name] = hook(module)
                    self.failed.discard(name)
                except (AttributeError, KeyError):  # it is half imported, or of another version
                    self._module_count = 0
                    self.failed.add(name)
        return True

    def close(self) -> None:
        while self._undo:
            self._undo.popitem()[1]()


def _plain(code: CodeType) -> CodeType:
    mark = mark_of(code)
    return mark.plain if mark and mark.plain else code


def _cloudpickle(module: Any, swapper: CodeSwapper) -> Undo:
    """It pickles a twin that has the plain code, so files and Dask's keys have the same bytes."""
    reduce = module.Pickler._dynamic_function_reduce

    def reduce_plain(pickler: Any, function: FunctionType) -> Any:
        code = _plain(function.__code__)
        if swapper.on_pickle is not None:
            swapper.on_pickle(code)
        if code is function.__code__:
            return reduce(pickler, function)
        twin = FunctionType(code, function.__globals__, None, None, function.__closure__)
        for name in _FUNCTION_ATTRIBUTES:
            setattr(twin, name, getattr(function, name))
        return reduce(pickler, twin)

    return patch(module.Pickler, _dynamic_function_reduce=reduce_plain)


def _dill(module: Any, swapper: CodeSwapper) -> Undo:
    dispatch = module.Pickler.dispatch
    save = dispatch[CodeType]
    dispatch[CodeType] = lambda pickler, code: save(pickler, _plain(code))
    return partial(dispatch.__setitem__, CodeType, save)


def _dynamo(module: Any, swapper: CodeSwapper) -> Undo:
    """torch.compile sets a callback for the length of each compiled call."""
    set_callback = module._maybe_set_eval_frame
    compilation = sys.modules["torch._guards"].CompileContext.try_get

    def set_with_plain_code(callback: Any) -> Any:
        # No Python function may be called once it is set: Dynamo would compile that too.
        if callback is not None:
            swapper.suspend()
        elif compilation() is None:  # it is unset, too, while Dynamo reads the code
            swapper.resume()
        return set_callback(callback)

    return patch(module, _maybe_set_eval_frame=set_with_plain_code)


def _dynamo_export(module: Any, swapper: CodeSwapper) -> Undo:
    """A strict `torch.export` sets no callback. It makes a frame of its own, and traces that."""
    if not {"_get_frame", "_fullgraph_capture_frame"} <= vars(module).keys():
        return lambda: None  # in earlier versions it does set one
    get_frame, capture = module._get_frame, module._fullgraph_capture_frame

    def get_plain_frame(*arguments: Any, **keywords: Any) -> Any:
        swapper.suspend()
        return get_frame(*arguments, **keywords)

    def capture_and_resume(*arguments: Any, **keywords: Any) -> Any:
        try:
            return capture(*arguments, **keywords)
        finally:
            swapper.resume()

    return patch(module, _get_frame=get_plain_frame, _fullgraph_capture_frame=capture_and_resume)


def _numba(events: Any, swapper: CodeSwapper) -> Undo:
    unregister, depth = events.unregister, 0

    def on_start(listener: object, event: object) -> None:
        nonlocal depth
        depth += 1
        swapper.suspend()

    def on_end(listener: object, event: object) -> None:
        nonlocal depth
        if not (depth := max(depth - 1, 0)):
            swapper.resume()

    listener = type("Listener", (events.Listener,), {"on_start": on_start, "on_end": on_end})()
    events.register(_NUMBA_EVENT, listener)
    return partial(unregister, _NUMBA_EVENT, listener)


_FUNCTION_ATTRIBUTES = (
    *("__name__", "__qualname__", "__module__", "__doc__", "__dict__"),
    *("__defaults__", "__kwdefaults__", "__annotations__"),
)
_HOOKS: dict[str, Callable[..., Undo]] = {
    "cloudpickle.cloudpickle": _cloudpickle,
    "joblib.externals.cloudpickle.cloudpickle": _cloudpickle,
    "ray.cloudpickle.cloudpickle": _cloudpickle,
    "dill._dill": _dill,
    "torch._dynamo.eval_frame": _dynamo,
    "torch._dynamo.convert_frame": _dynamo_export,
    "numba.core.event": _numba,
}
