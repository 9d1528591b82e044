"""The formulas that most ops share."""

from __future__ import annotations

from nbdebug.analysis.speed.calls import Call


def nothing(call: Call) -> int:
    """Making, moving or viewing data takes no arithmetic."""
    return 0


def per_output(call: Call, operations: int = 1) -> int:
    return operations * call.output_size


def per_input(call: Call, operations: int = 1) -> int:
    return operations * call.input_size


def reduction(call: Call) -> int:
    return call.input_size - call.output_size
