"""What a session keeps between runs: variables and random streams."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from nbdebug.graph.dtypes import DType, Shape
from nbdebug.run.model import Array


class _Dead:
    def __repr__(self) -> str:
        return "<dead>"


DEAD = _Dead()  # the value on the side of a Switch that was not taken, and of all that follows it


@dataclass(eq=False, slots=True)
class Storage:
    """A variable. It is the value of `_ref` tensors and of resource handles.

    The array is read-only and an update replaces it, so holding it is as good as a snapshot.
    """

    name: str
    dtype: DType
    shape: Shape | None
    value: Array | None = None  # None until it is initialised

    def read(self) -> Array:
        if self.value is None:
            raise ValueError(
                f"variable {self.name!r} is not initialised. Run its initializer first, "
                "such as ng.global_variables_initializer()"
            )
        return self.value


def dereference(value: Any) -> Any:
    """The current array behind the value of a `_ref` tensor. A fed one is an array already."""
    return value.read() if type(value) is Storage else value


@dataclass(eq=False)
class State:
    variables: dict[str, Storage] = field(default_factory=dict)
    generators: dict[str, np.random.Generator] = field(default_factory=dict)  # by node name
    positions: dict[str, int] = field(default_factory=dict)  # in each seeded node's Philox stream


@dataclass(frozen=True)
class NodeState:
    """Given to a kernel that has a keyword argument called `node`."""

    name: str
    session: State

    def storage(self, name: str, dtype: DType, shape: Shape | None) -> Storage:
        variables = self.session.variables
        if name not in variables:
            variables[name] = Storage(name, dtype, shape)
        return variables[name]

    def advance(self, distance: int) -> int:
        """Move on in this node's Philox stream, and return the position before."""
        position = self.session.positions.get(self.name, 0)
        self.session.positions[self.name] = position + distance
        return position

    def generator(self, seed: int, seed2: int) -> np.random.Generator:
        """This node's own stream. Two zeros mean no seed."""
        generators = self.session.generators
        if self.name not in generators:
            entropy = [seed % 2**64, seed2 % 2**64] if seed or seed2 else None
            generators[self.name] = np.random.default_rng(entropy)
        return generators[self.name]
