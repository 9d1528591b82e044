"""Tensor filters: built in, the user's own, and conditions such as `max>1e3`."""

from __future__ import annotations

import inspect
import operator
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from nbdebug.run.debug_ops import NAN_COUNT, NUMERIC_SUMMARY
from nbdebug.run.errors import InputError, suggest, unknown
from nbdebug.run.health import CLEAN, check
from nbdebug.run.model import Health, Tensor
from nbdebug.run.names import IDENTITY
from nbdebug.run.summary import Summary, summarize


class DumpInfo(NamedTuple):
    """The first argument of a filter."""

    node_name: str
    output_slot: int
    debug_op: str
    timestamp: int  # microseconds from the start of the recording
    device_name: str
    dump_size_bytes: int

    @property
    def tensor_name(self) -> str:
        return f"{self.node_name}:{self.output_slot}"

    @property
    def watch_key(self) -> str:
        return f"{self.tensor_name}:{self.debug_op}"


TensorFilter: TypeAlias = Callable[[Any, Any], Any]


def _health_of(value: Any) -> Health:
    return CLEAN if value is None else check(np.asarray(value))[0]


def has_inf_or_nan(dump_info: DumpInfo | None, value: Any) -> bool:
    """Whether a float or complex value holds a NaN or an infinity."""
    return _health_of(value).bad > 0


def has_nan(dump_info: DumpInfo | None, value: Any) -> bool:
    """Whether a float or complex value holds a NaN."""
    return _health_of(value).nan > 0


def has_inf(dump_info: DumpInfo | None, value: Any) -> bool:
    """Whether a float or complex value holds an infinity."""
    return _health_of(value).inf > 0


# These are answered from a tensor's Health, so they need no snapshot.
_HEALTH_FIELDS = ((has_inf_or_nan, "bad"), (has_nan, "nan"), (has_inf, "inf"))
_registered: dict[str, TensorFilter] = {known.__name__: known for known, _ in _HEALTH_FIELDS}

_COMPARISONS = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "=": operator.eq,
    "==": operator.eq,
    "!=": operator.ne,
}
STATISTICS = ("min", "max", "absmax", "range", "mean", "std", "size", "nan", "inf", "zero")
_CONDITION = re.compile(r"\s*(\w*)\s*([<>=!]+)\s*(.*?)\s*", re.DOTALL)


@dataclass(frozen=True, slots=True)
class Condition:
    """A comparison of one statistic with a number. It is false where there is no statistic."""

    statistic: str
    comparison: str
    threshold: float

    def __call__(self, dump_info: DumpInfo | None, value: Any) -> bool:
        return value is not None and self.holds(summarize(np.asarray(value)))

    def holds(self, summary: Summary | None) -> bool:
        figure = None if summary is None else _statistic(summary, self.statistic)
        return figure is not None and bool(_COMPARISONS[self.comparison](figure, self.threshold))


def _statistic(summary: Summary, name: str) -> float | None:
    if name == "inf":
        return summary.neg_inf + summary.pos_inf
    if name not in ("absmax", "range"):
        figure: float | None = getattr(summary, name)
        return figure
    if summary.min is None or summary.max is None:
        return None
    return max(-summary.min, summary.max) if name == "absmax" else summary.max - summary.min


def add_tensor_filter(name: str, fn: TensorFilter) -> None:
    """Register `fn(dump_info, value) -> bool` for use with `-f`, replacing one of that name.

    If it raises during a run, the program goes on without it and the Run has a note.
    """
    if not isinstance(name, str):
        raise TypeError(f"A filter's name must be a string, not {type(name).__name__}.")
    if not name:
        raise InputError("A filter's name must not be empty.")
    if not (callable(fn) and _takes_two(fn)):
        raise TypeError(f"Filter {name!r} must be a function of (dump_info, value).")
    _registered[name] = fn


def _takes_two(fn: TensorFilter) -> bool:
    try:
        inspect.signature(fn).bind(None, None)
    except TypeError:
        return False
    except ValueError:  # it is compiled, and does not say
        pass
    return True


def registered_filters() -> dict[str, TensorFilter]:
    return dict(_registered)


def resolve_filter(text: str) -> TensorFilter:
    """The filter with this name, or the condition that the text spells."""
    if not isinstance(text, str):
        raise InputError("A filter is given by its name. Register it with add_tensor_filter.")
    if text in _registered:
        return _registered[text]
    match = _CONDITION.fullmatch(text)
    if match is None:
        hint = suggest(text, _registered)
        raise InputError(f"Unknown filter {text!r}. {hint} A condition such as max>1e3 works too.")
    statistic, comparison, number = match.groups()
    if statistic not in STATISTICS:
        raise unknown("statistic", statistic, STATISTICS)
    if comparison not in _COMPARISONS:
        raise unknown("comparison", comparison, _COMPARISONS)
    try:
        return Condition(statistic, comparison, float(number))
    except ValueError:
        raise InputError(
            f"The condition {text!r} must end in a number, as in {statistic}{comparison}1e3."
        ) from None


def health_field(tensor_filter: TensorFilter) -> str | None:
    """The count in a Health that decides this filter, if one does."""
    return next((field for known, field in _HEALTH_FIELDS if known is tensor_filter), None)


def dumped_nan_count(tensor: Tensor) -> int | None:
    """What another debug op says, for a dump directory that lacks the value."""
    for debug_op, at in ((NAN_COUNT, 0), (NUMERIC_SUMMARY, 2)):
        if (dump := tensor.debug_values.get(debug_op)) is not None and dump.size > at:
            return int(dump.flat[at])
    return None


def can_test(tensor_filter: TensorFilter, tensor: Tensor) -> bool:
    """Whether the Run kept what this filter needs."""
    return (
        tensor.has_value
        or (health_field(tensor_filter) is not None and tensor.health is not None)
        or (health_field(tensor_filter) == "nan" and dumped_nan_count(tensor) is not None)
        or (isinstance(tensor_filter, Condition) and tensor.summary is not None)
    )


def passes(tensor_filter: TensorFilter, tensor: Tensor) -> bool:
    """Apply a filter to a recorded tensor. False if what it needs was not kept."""
    if (field := health_field(tensor_filter)) and tensor.health is not None:
        return bool(getattr(tensor.health, field))
    if field in ("nan", "bad") and dumped_nan_count(tensor):
        return True
    if isinstance(tensor_filter, Condition):
        return tensor_filter.holds(tensor.summary)
    if not tensor.has_value:
        return False
    node = tensor.node
    info = DumpInfo(
        node.name, tensor.slot, IDENTITY, tensor.time // 1000, node.device, tensor.layout.nbytes
    )
    return bool(tensor_filter(info, tensor.table.numbers() if tensor.table else tensor.value))
