"""What SciPy's solvers return, and the values and gradients that its optimisers were given.

The user's functions are neither wrapped nor called again. SciPy stores each value and gradient in
an attribute, and for the length of a recording a descriptor sees those stores.
"""

from __future__ import annotations

import threading
import weakref
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from nbdebug.checks.convergence import failure_in
from nbdebug.checks.slopes import Trail
from nbdebug.checks.tables.arguments import given
from nbdebug.recorder import faults
from nbdebug.recorder.inspection import Execution
from nbdebug.recorder.rows import NodeLog, Row

if TYPE_CHECKING:
    from nbdebug.recorder.recorder import Recorder

_MODULE = "scipy.optimize._differentiable_functions"
_STORES = {"ScalarFunction": ("f", "g"), "VectorFunction": ("f", "J")}
_GRADIENTS = {"minimize": ("jac", 4), "least_squares": ("jac", 2)} | {
    f"fmin_{method}": ("fprime", 2) for method in ("l_bfgs_b", "bfgs", "cg", "ncg")
}
_UNSEEN = "its gradient is too large or too unusual to be held against its values"


class _Watched:
    """With no `__get__`, reading the attribute finds the object's own value as before."""

    def __init__(self, name: str, solvers: Solvers) -> None:
        self._name, self._solvers = name, solvers

    def __set__(self, function: Any, value: Any) -> None:
        vars(function)[self._name] = value
        self._solvers.note_store(function, self._name, value)


class Solvers:
    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder
        self._trails: weakref.WeakKeyDictionary[Any, Trail] = weakref.WeakKeyDictionary()
        self._latest: dict[int, Trail] = {}  # by thread
        self._is_hooked = False
        self._told: dict[NodeLog, set[str]] = {}

    def hooks(self) -> dict[str, Callable[[Any], Callable[[], object]]]:
        return {_MODULE: self._hook} if self._recorder.core.checks else {}

    def _hook(self, module: Any) -> Callable[[], None]:
        places = [(getattr(module, kind), name) for kind in _STORES for name in _STORES[kind]]
        places = [(kind, name) for kind, name in places if name not in vars(kind)]
        for kind, name in places:
            setattr(kind, name, _Watched(name, self))

        self._is_hooked = True

        def undo() -> None:
            for kind, name in places:
                delattr(kind, name)
            self._trails.clear()
            self._latest.clear()

        return undo

    def note_store(self, function: Any, name: str, value: Any) -> None:
        try:
            trail = self._trails.get(function) or self._trails.setdefault(function, Trail())
            self._latest[threading.get_ident()] = trail
            trail.add(vars(function).get("x"), value, is_slope=name != "f")
        except Exception as error:
            faults.absorb(self._recorder, error)

    def note_result(self, row: Row, result: Any) -> None:
        recorder, log = self._recorder, row.log
        trail = self._latest.pop(threading.get_ident(), None)
        told = self._told.setdefault(log, set())
        with recorder.core.lock, Execution(recorder.inspector, row, None) as op:
            failure = None if "not_converged" in told else failure_in(op, result)
            contradiction = None
            if "wrong_gradient" not in told and _has_own_gradient(op):
                if trail is not None and trail.is_whole:
                    contradiction = trail.contradiction()
                elif trail is not None or not self._is_hooked:
                    op.skip(_UNSEEN)
        for kind, details in (("wrong_gradient", contradiction), ("not_converged", failure)):
            if details is not None:
                told.add(kind)
                recorder.add_event(row, kind, details)


def _has_own_gradient(op: Execution) -> bool:
    name = op.node.op_type
    if name not in _GRADIENTS:
        return False
    gradient = given(op, *_GRADIENTS[name])
    if name == "fmin_l_bfgs_b":  # its function gives both, unless it is told otherwise
        return not given(op, "approx_grad", 4)
    return not (gradient is None or gradient is False or type(gradient) is str)
