"""Arrays and lists of tensors as Runs, so that every view has one kind of input."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from nbdebug.analysis.host_values import on_host
from nbdebug.arrays.adapter import adapter_for, describe
from nbdebug.arrays.census import census
from nbdebug.run.errors import InputError
from nbdebug.run.health import check
from nbdebug.run.model import Layout, Node, Tensor, Totals
from nbdebug.run.names import IDENTITY
from nbdebug.run.run import Run
from nbdebug.run.tables import Table

PLAIN_ARRAY = "Array"  # the op type of an array that no recording made


def as_run(subject: Any) -> Run:
    """A Run for a Run, a tensor, a list of tensors, an array, or a dict of arrays by name."""
    if isinstance(subject, Run):
        return subject
    if isinstance(subject, Tensor):
        return _run_of([subject])
    if isinstance(subject, Mapping) and not is_table(subject):
        items = enumerate(subject.items())
        return _run_of([_tensor_of(str(name), array, at) for at, (name, array) in items])
    if isinstance(subject, list) and all(isinstance(item, Tensor) for item in subject):
        return _run_of(subject)
    return _run_of([_tensor_of("table" if is_table(subject) else "array", subject, 0)])


def as_tensor(subject: Any, name: str | None = None) -> Tensor:
    """The tensor of that name, or the only one."""
    run = as_run(subject)
    if name is not None:
        return run.tensor(name)
    if len(run.all_tensors) != 1:
        raise InputError("Give the name of a tensor too. run.tensors() lists them.")
    return run.all_tensors[0]


def is_table(value: Any) -> bool:
    adapter = adapter_for(type(value))
    return bool(adapter and adapter.is_of_tables and describe(value).layout.container)


def _run_of(tensors: Sequence[Tensor]) -> Run:
    loops = dict.fromkeys(tensor.passes[0].loop for tensor in tensors if tensor.passes)
    nodes = {tensor.node.name: tensor.node for tensor in tensors}
    return Run(nodes=nodes, all_tensors=list(tensors), loops=list(loops))


def _tensor_of(name: str, subject: Any, number: int) -> Tensor:
    if is_table(subject):
        return _table_tensor(name, subject, number)
    if not isinstance(subject, list | tuple | int | float | complex) and not hasattr(
        subject, "__array__"
    ):
        raise InputError(
            f"Cannot show a {type(subject).__name__}. Give a Run, its tensors, an array, "
            "or a dict of arrays."
        )
    if isinstance(subject, np.ma.MaskedArray) and np.ma.is_masked(subject):
        name, subject = f"{name} (unmasked elements)", subject.compressed()
    try:
        value = np.asarray(on_host(subject)).copy("K")  # it must not change when the array does
    except (TypeError, ValueError, RuntimeError) as error:
        raise InputError(
            f"Cannot show this {type(subject).__name__} as an array: {error}"
        ) from None
    value.flags.writeable = False
    health, norm = check(value)
    layout = Layout(value.shape, str(value.dtype), value.nbytes, health.nan > 0, health.inf > 0)
    return Tensor(_node(name), 0, 0, number, layout, (), 0, health, norm, (IDENTITY,), value)


def _table_tensor(name: str, subject: Any, number: int) -> Tensor:
    adapter, seen = adapter_for(type(subject)), describe(subject)
    if adapter is None or seen.table is None:
        reason = seen.unread or "its data is not in memory"
        raise InputError(f"Cannot show this {seen.layout.container}: {reason}.")
    health, norm = census(seen.table)
    table = adapter.for_watch().copy(seen)
    assert isinstance(table, Table)
    layout = seen.layout._replace(has_nan=health.nan > 0, has_inf=health.inf > 0)
    tensor = Tensor(_node(name), 0, 0, number, layout, (), 0, health, norm, (IDENTITY,))
    tensor.table, tensor.value, tensor.missing = table, table.array, table.missing
    return tensor


def _node(name: str) -> Node:
    safe_name = name.translate({ord(mark): "_" for mark in ":[]"}).strip() or "_"
    return Node(safe_name, PLAIN_ARRAY, kind="feed", totals=Totals(count=1))
