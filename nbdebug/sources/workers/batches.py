"""Pools send several of the user's calls as one. Each of those is a task."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from nbdebug.arrays.adapter import name_of

_MAPPERS = ("mapstar", "starmapstar")  # multiprocessing's, given a function and a chunk
DASK = "batch_execute_tasks"  # its tasks have keys of their own


def calls_in(function: Any, arguments: tuple[Any, ...]) -> tuple[str, int]:
    """The name of the user's function, and how many calls of it this is."""
    if (batch := _joblibs(function)) is not None:
        return _name(batch.items[0][0]) if batch.items else "", len(batch.items)
    if _name(function) in _MAPPERS and type(function) is not partial:
        return _name(arguments[0][0]), len(arguments[0][1])
    if _is_chunk(function):
        return _name(function.args[0]), len(arguments[0])
    return _name(function), 1


def with_each(
    function: Any, arguments: tuple[Any, ...], wrap: Callable[[Any], Any]
) -> tuple[Any, tuple[Any, ...]]:
    """The same call, with the user's function wrapped. It changes the worker's own copy."""
    if (batch := _joblibs(function)) is not None:
        batch.items = [(wrap(each), *rest) for each, *rest in batch.items]
        return function, arguments
    if _name(function) in _MAPPERS and type(function) is not partial:
        return function, ((wrap(arguments[0][0]), arguments[0][1]),)
    if _is_chunk(function):
        return partial(function.func, wrap(function.args[0])), arguments
    return function if _name(function) == DASK else wrap(function), arguments


def _joblibs(function: Any) -> Any:
    if name_of(type(function)) == "_TracebackCapturingWrapper":
        function = function.func
    return function if name_of(type(function)) == "BatchedCalls" else None


def _is_chunk(function: Any) -> bool:
    return type(function) is partial and _name(function) == "_process_chunk"


def _name(function: Any) -> str:
    while type(function) is partial:
        function = function.func
    name = getattr(function, "__name__", None)
    return name.strip("<>") if type(name) is str else name_of(type(function))
