"""The failure flags in the results of SciPy's solvers, with a measure of how far off each is."""

from __future__ import annotations

from typing import Any, TypedDict

import numpy as np

from nbdebug.arrays.adapter import members, module_of, name_of
from nbdebug.checks.registry import LiveOp, LiveTensor
from nbdebug.checks.tables.arguments import given

# For those that return a tuple: its least length, where the flag is, and which flags are good.
_TUPLES: dict[str, tuple[int, int, tuple[int, ...]]] = {
    "fsolve": (4, 2, (1,)),
    "leastsq": (2, -1, (1, 2, 3, 4)),
    "lsqr": (10, 1, (0, 1, 2, 4, 5)),
    "lsmr": (8, 1, (0, 1, 2, 4, 5)),
    "fmin_l_bfgs_b": (3, 2, (0,)),
    "fmin_bfgs": (7, 6, (0,)),
    "fmin_cg": (5, 4, (0,)),
    "fmin_ncg": (6, 5, (0,)),
}
_KRYLOV = (2, 1, (0,))
_STOPPED_BY_CALLBACK = {"minimize": 99, "least_squares": -2}  # the status
_ROOTS = ("root", "fsolve")
_MOST_DENSE = 1 << 22


class Unconverged(TypedDict):
    flag: str  # "success is False"
    position: int | None  # of the flag, in a tuple
    reason: str  # SciPy's own words
    measure: str  # "residual", "relative" (residual), "gradient", "reached" (a time), or nothing
    amount: float
    is_close: bool  # by that measure, the answer is good all the same


def failure_in(op: LiveOp, result: Any) -> Unconverged | None:
    name, kind = op.node.op_type, type(result)
    if kind is tuple:
        least, at, good = _TUPLES.get(name, _KRYLOV)
        flag = result[at] if len(result) >= least else None
        fields = dict(flag) if type(flag) is dict else {}
        flag = fields.get("warnflag", flag)
        if not isinstance(flag, int | np.integer) or flag in good:
            return None
        fields |= result[1] if name == "fsolve" else {}
        fields |= {"x": result[0], "message": fields.get("task", result[-1])}
        if name in ("fmin_l_bfgs_b", "fmin_bfgs"):
            fields |= {"fun": result[1], "jac": fields.get("grad", result[2])}
        return _measured(op, fields, f"the flag is {flag}", at % len(result))
    if not module_of(kind).startswith("scipy."):
        return None
    fields = dict.copy(result) if issubclass(kind, dict) else dict(members(result))
    word = "converged" if name_of(kind) == "RootResults" else "success"
    flag = fields.get(word)
    if not isinstance(flag, bool | np.bool_) or flag:
        return None
    status = fields.get("status")
    if isinstance(status, int | np.integer) and status == _STOPPED_BY_CALLBACK.get(name):
        return None
    fields.setdefault("message", fields.get("flag"))
    return _measured(op, fields, f"`{word}` is False", None)


def _measured(op: LiveOp, fields: dict[str, Any], flag: str, position: int | None) -> Unconverged:
    name, message = op.node.op_type, fields.get("message")
    measure, amount, is_close = "", 0.0, False
    with np.errstate(all="ignore"):
        if op.node.callee.startswith("scipy.sparse.") and name not in _TUPLES:
            if (residual := _residual(op, fields["x"])) is not None:
                measure, amount, is_close = "relative", residual, residual < 1e-4
        elif name in _ROOTS and (size := _largest(fields.get("fun", fields.get("fvec")))) >= 0:
            measure, amount, is_close = "residual", size, size < 1e-8
        elif name == "solve_ivp" and _largest(fields.get("t")) >= 0:
            measure, amount = "reached", float(fields["t"][-1])
        elif (
            size := _largest(fields.get("grad", fields.get("jac")))
        ) >= 0 and "maxcv" not in fields:
            # What the value could still gain by a step as large as `x`, beside the value itself.
            gain = size * max(_largest(fields.get("x")), 1)
            is_flat = gain < 1e-3 * max(_largest(fields.get("cost", fields.get("fun"))), 1)
            is_free = given(op, "constraints") is None and name != "root"
            measure, amount, is_close = "gradient", size, is_flat and is_free
    return {
        "flag": flag,
        "position": position,
        "reason": " ".join(message.split())[:160] if type(message) is str else "",
        "measure": measure,
        "amount": float(np.nan_to_num(amount)),
        "is_close": bool(is_close),
    }


def _largest(value: Any) -> float:
    """-1 if it has no numbers."""
    is_plain = isinstance(value, np.ndarray | np.number | float)
    array = np.asarray(value if is_plain else None)  # so that no subclass's code is run
    return float(np.abs(array).max()) if array.dtype.kind in "iufc" and array.size else -1.0


def _residual(op: LiveOp, x: Any) -> float | None:
    """That of a linear system, relative to its right-hand side."""
    matrix, right = given(op, "A", 0), given(op, "b", 1)
    if not (isinstance(matrix, LiveTensor) and isinstance(right, LiveTensor)):
        return None
    if matrix.layout.is_sparse and np.prod(matrix.layout.shape) > _MOST_DENSE:
        return None
    a, b = matrix.before(), right.before()
    if a is None or b is None or a.shape != (b.size, np.size(x)):
        return None
    return float(np.linalg.norm(a @ x - b.ravel()) / np.linalg.norm(b))
