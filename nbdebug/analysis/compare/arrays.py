"""Comparing with a dict of arrays, such as another runtime's outputs."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from nbdebug.analysis.compare.judge import judge
from nbdebug.analysis.compare.result import Comparison, Difference
from nbdebug.analysis.host_values import on_host
from nbdebug.arrays.adapter import adapter_for
from nbdebug.run import health
from nbdebug.run.errors import InputError
from nbdebug.run.model import Layout, Node, Tensor
from nbdebug.run.run import Run
from nbdebug.run.values import dtype_name

Side = Run | Mapping[str, Any]


def compare_with_arrays(a: Side, b: Side, tolerance: float | None) -> Comparison:
    """One side or both is a dict. There is a row for each of its names."""
    sides = [side if isinstance(side, Run) else _tensors_of(side) for side in (a, b)]
    names = dict.fromkeys(name for side in sides if isinstance(side, dict) for name in side)
    rows = [_row(name, sides, tolerance) for name in names]
    if run := next((side for side in sides if isinstance(side, Run)), None):
        rows.sort(key=lambda row: row.tensor.execution_id if row.a and row.b else np.inf)
        rows = _with_caution(rows, run)
    first, second = (side.sources if isinstance(side, Run) else {} for side in sides)
    return Comparison(rows, sources=(first, second))


def _row(name: str, sides: list[Run | dict[str, Tensor]], tolerance: float | None) -> Difference:
    found: list[Tensor | None] = []
    reason = ""
    for side in sides:
        try:
            found.append(side.tensor(name) if isinstance(side, Run) else side.get(name))
        except InputError as error:
            found.append(None)
            reason = str(error)
    a, b = found
    if a and b:
        return judge(a, b, tolerance)
    return Difference(a, b, "only_a" if a else "only_b", reason=reason)


def _with_caution(rows: list[Difference], run: Run) -> list[Difference]:
    """Say so if the fault may lie in an op before the first divergence, which the dict lacks."""
    first = next((row for row in rows if row.status == "differs"), None)
    execution = run.execution(first.tensor.execution_id) if first else None
    if first is None or execution is None:
        return rows
    compared = {row.tensor for row in rows if row.status in ("same", "close")}
    unchecked = [t.name for t in execution.inputs if t.node.kind == "op" and t not in compared]
    if not unchecked:
        return rows
    caution = f"its input {unchecked[0]} was not compared, so the cause may lie before it"
    noted = replace(first, reason="; ".join(filter(None, [first.reason, caution])))
    return [noted if row is first else row for row in rows]


def _tensors_of(arrays: Mapping[str, Any]) -> dict[str, Tensor]:
    if not arrays:
        raise InputError("The dict to compare with is empty. Give it arrays by tensor name.")
    names = (key if isinstance(key, str) else getattr(key, "name", str(key)) for key in arrays)
    return {name: _tensor_of(name, one) for name, one in zip(names, arrays.values(), strict=True)}


def _tensor_of(name: str, given: Any) -> Tensor:
    node, adapter = Node(name.removesuffix(":0"), op_type="", kind="feed"), adapter_for(type(given))
    if adapter and adapter.is_of_tables and (seen := adapter.describe(given)).table:
        found, norm = adapter.probe(seen)
        table: Any = adapter.for_watch().copy(seen)
        kept = {"value": table.array, "table": table, "missing": table.missing}
        return Tensor(node, 0, 0, 0, seen.layout, health=found, norm=norm, **kept)
    try:
        value = np.asarray(on_host(given))
        if value.dtype.kind == "O" and not isinstance(given, np.ndarray):
            raise TypeError(f"it is a {type(given).__name__}")
    except (TypeError, ValueError, RuntimeError) as error:
        raise InputError(f"The value for {name!r} is not an array: {error}") from None
    found, norm = health.check(value)
    layout = Layout(value.shape, dtype_name(value.dtype), value.nbytes)
    return Tensor(node, 0, 0, 0, layout, health=found, norm=norm, value=value)
