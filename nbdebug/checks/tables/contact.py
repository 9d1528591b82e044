"""One op on labelled tables that read or gave a gap or an inf, column by column."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any

from nbdebug import ops
from nbdebug.checks.registry import LiveOp, LiveTensor, tensors_in
from nbdebug.checks.tables.arguments import function_name, given, names_in, setting_of
from nbdebug.checks.tables.causes import cause_of
from nbdebug.checks.tables.fallback import fallback, has_callback
from nbdebug.checks.tables.inquiry import Cause, Inquiry
from nbdebug.checks.tables.routes import routes_of
from nbdebug.ops.tables import PACKAGES
from nbdebug.run.health import KINDS, count_of

_MOST_ROUTES = 2_000  # past this, any column may have fed any


def is_table_op(op: LiveOp) -> bool:
    """Whether it follows a table's rules, and not NumPy's. `np.mean(series)` skips gaps too."""
    if any(output.layout.is_labelled for output in op.outputs):
        return True
    if not any(operand.layout.is_labelled for operand in op.operands):
        return False
    is_own = op.node.callee.startswith((*PACKAGES, "operator.get"))
    is_dispatched = op.node.callee.startswith("numpy.") and ops.is_a(op.node, "reduction")
    return is_own or (is_dispatched and not any(out.layout.has_nan for out in op.outputs))


class TableContact:
    def __init__(self, op: LiveOp) -> None:
        self._op = op
        self._gives: dict[str, dict[str, int]] = {kind: {} for kind in KINDS}
        for output in op.outputs:
            for kind in KINDS:
                self._gives[kind] |= output.bad_columns(kind)
        self._reads = [{kind: each.bad_columns(kind) for kind in KINDS} for each in op.operands]

    def signature(self) -> Hashable:
        """From counts alone. Executions of a node that differ in it are looked at more closely."""
        op, parts = self._op, list[Hashable]()
        length = max([1, *(out.layout.shape[0] for out in op.outputs if out.layout.shape)])
        for kind, counts in self._gives.items():
            read = sum(sum(each[kind].values()) for each in self._reads)
            total = sum(counts.values())
            share = 2 * max(counts.values(), default=0) // length
            parts += tuple(counts), total > read and min(share, 2) + 1
        for operand, read_here in zip(op.operands, self._reads, strict=True):
            if any(read_here.values()):
                parts += operand.node, tuple(read_here["nan"]), tuple(read_here["inf"])
        return tuple(parts)

    def details(self) -> dict[str, Any]:
        op = self._op
        result = op.outputs[0].table() if len(op.outputs) == 1 else None
        result = None if result and result.is_sparse else result
        setting = setting_of(op, result) if result else None
        routes = [
            {kind: routes_of(op, operand, kind, self._gives[kind], setting) for kind in KINDS}
            for operand in op.operands
        ]
        made = {}
        for kind, columns in self._gives.items():
            ways = {id(ends): ends for each in routes for ends in each[kind].values()}
            fed = {name for ends in ways.values() for name in ends}
            unexplained = [name for name in columns if name not in fed]
            cause = self._unlabelled(kind, unexplained)
            if columns and result:
                cause = cause_of(Inquiry(op, result, kind, unexplained, setting))
            if cause:
                made[kind] = self._made(kind, cause)
        size = sum(len(ends) for each in routes for kind in KINDS for ends in each[kind].values())
        return {
            "reads": [[kind for kind in KINDS if each[kind]] for each in self._reads],
            "passes": [[kind for kind in KINDS if any(each[kind].values())] for each in routes],
            "infs": [[sum(each["inf"].values()), 0] for each in self._reads],
            "made": made,
            "routes": routes if size <= _MOST_ROUTES else None,
            "uses": self._used_columns(),
            "has_callback": has_callback(op),
            "keys": self._group_keys(),
        }

    def _output_with(self, kind: str) -> LiveTensor:
        return next(output for output in self._op.outputs if output.bad_columns(kind))

    def _unlabelled(self, kind: str, columns: list[str]) -> Cause | None:
        """For a number, an array, or several results."""
        if not columns:
            return None
        op, health = self._op, self._output_with(kind).health
        first = health and (health.first_nan if kind == "nan" else health.first_inf)
        why = fallback(op, kind) if op.operands else "data"
        found = Cause(why=why, columns=columns, count=count_of(health, kind), first=[], rows=[])
        return found | {"first": [*(first or ())], "is_whole": not op.outputs[0].layout.shape}

    def _made(self, kind: str, cause: Cause) -> dict[str, Any]:
        return {
            "slot": self._output_with(kind).slot,
            "count": cause["count"],
            "first": cause["first"],
            "written": kind == "inf" and cause["why"] == "design",
            "from_python": False,
            "cause": cause,
        }

    def _used_columns(self) -> list[str] | None:
        """Those of its first operand that the op works on, if it names some and leaves the rest."""
        op = self._op
        source = op.operands[0].table() if op.operands else None
        if source is None or not source.has_columns or op.operands[0] is not op.arguments[0]:
            return None
        if ops.is_a(op.node, "mends_gaps"):
            return names_in(given(op, "subset"), source) or None
        if ops.is_a(op.node, "store") or not ops.is_a(op.node, "selection"):
            return None
        if len(op.arguments) < 2 or not ops.is_a(op.node, "operator"):
            return None
        key = op.arguments[1]
        columns = key[1] if type(key) is tuple and len(key) == 2 else key
        return names_in(key, source) or names_in(columns, source) or None

    def _group_keys(self) -> list[list[Any]]:
        """Where `groupby` has gaps in its keys: the operand's place, the column and the count."""
        op = self._op
        if function_name(op) != "groupby" or "dropna" in op.node.keywords:
            return []
        by, source = given(op, "by", 1), op.operands[0].table()
        keys = by if type(by) is list else [by]
        names = [name for key in keys if source for name in names_in(key, source)]
        places = [(0, name) for name in names] + [
            (op.operands.index(each), "") for each in tensors_in(keys)
        ]
        counts = [[at, name, self._reads[at]["nan"].get(name, 0)] for at, name in places]
        return [each for each in counts if each[2]]
