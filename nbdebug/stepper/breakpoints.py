"""Where a stepper stops: after a named node, or at the first tensor that passes a filter."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from nbdebug.graph.graph import Operation
from nbdebug.graph.state import DEAD
from nbdebug.run.errors import InputError, TensorLookupError, nearest
from nbdebug.run.filters import DumpInfo, TensorFilter, registered_filters, resolve_filter
from nbdebug.run.model import CPU
from nbdebug.run.names import IDENTITY
from nbdebug.run.values import read_only
from nbdebug.stepper.closure import Unit
from nbdebug.stepper.machine import Machine
from nbdebug.stepper.program import Program


class Hit(NamedTuple):
    breakpoint: str
    name: str  # of the node, or of the tensor that passed the filter


class Breakpoint(NamedTuple):
    label: str  # a node's full name, or a filter as it was written
    unit: Unit | None = None
    test: TensorFilter | None = None

    def hit_in(self, unit: Unit, machine: Machine) -> Hit | None:
        if self.test is None:
            is_reached = unit is self.unit and machine.done.get(unit, True)
            return Hit(self.label, self.label) if is_reached else None
        for name, tensor in unit.tensors.items():
            value = machine.known(name) if machine.program.is_shown(tensor.op) else None
            if value is DEAD or not isinstance(value, np.ndarray | np.generic | int | float):
                continue
            array = read_only(value)
            node = name.rpartition(":")[0]
            info = DumpInfo(node, tensor.value_index, IDENTITY, 0, CPU, array.nbytes)
            try:
                if self.test(info, array):
                    return Hit(self.label, name)
            except Exception as error:
                raise InputError(f"The filter {self.label} raised {error!r} on {name}.") from error
        return None


def parse_breakpoint(program: Program, where: object) -> Breakpoint:
    """A filter's name, a condition such as `max>1e3`, or a node."""
    text = where if isinstance(where, str) and where not in program.closure.ops else ""
    if text in registered_filters() or set(text) & set("<=>"):
        return Breakpoint(text, test=resolve_filter(text))
    try:
        found = program.find(where)
    except TensorLookupError as error:
        if near := nearest(str(where), registered_filters(), 1):
            raise TensorLookupError(f"{error} Or the filter {near[0]}?") from None
        raise
    if isinstance(found, Operation):
        return Breakpoint(found.name, program.closure.unit_of[found])
    return Breakpoint(found.rpartition(":")[0], program.closure.owners[found])
