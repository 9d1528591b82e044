"""The formulas that most ops share."""

from __future__ import annotations

from functools import partial

from nbdebug.analysis.speed.calls import Call
from nbdebug.analysis.speed.products import Formula


def table(*groups: tuple[Formula, str]) -> dict[str, Formula]:
    """A formula for each of the names, which are separated by spaces."""
    return {name: formula for formula, names in groups for name in names.split()}


def nothing(call: Call) -> int:
    """Making, moving or viewing data takes no arithmetic."""
    return 0


def per_output(operations: int) -> Formula:
    return partial(_per_output, operations)


def per_input(operations: int) -> Formula:
    return partial(_per_input, operations)


def reduction(call: Call) -> int:
    return call.input_size - call.output_size


def _per_output(operations: int, call: Call) -> int:
    return operations * call.output_size


def _per_input(operations: int, call: Call) -> int:
    return operations * call.input_size
