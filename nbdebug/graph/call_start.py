"""The start of a `Session.run` call, from which it can be made again with the same results."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from nbdebug.graph.graph import Graph, Operation, Tensor
from nbdebug.graph.state import State, Storage


class CallStart:
    def __init__(
        self,
        graph: Graph,
        state: State,
        targets: Sequence[Tensor | Operation],
        feeds: Mapping[Tensor, Any],
    ) -> None:
        self.graph, self.targets = graph, targets
        # In a recording: the id of its first execution, and each node's earlier executions.
        self.first_id = 0
        self.counts: dict[str, int] = {}
        self.feeds = {
            tensor: value.copy("K") if isinstance(value, np.ndarray) else value
            for tensor, value in feeds.items()
        }
        # An update replaces a variable's array, so there is no need to copy one.
        self._variables = {name: (one, one.value) for name, one in state.variables.items()}
        self._positions = dict(state.positions)
        self._generators = state.generators  # one that is made later starts from its seed
        self._draws = {name: one.bit_generator.state for name, one in state.generators.items()}

    @property
    def nbytes(self) -> int:
        arrays = [*self.feeds.values(), *(value for _, value in self._variables.values())]
        return sum(array.nbytes for array in arrays if isinstance(array, np.ndarray))

    def variables(self) -> dict[str, Storage]:
        """Variables of the caller's own, with the values that the session's had."""
        return {name: replace(one, value=value) for name, (one, value) in self._variables.items()}

    def state(self, variables: dict[str, Storage]) -> State:
        """A state with these variables, and with every random stream where it was."""
        generators = {name: _restarted(one) for name, one in self._generators.items()}
        for name, draws in self._draws.items():
            generators[name].bit_generator.state = draws
        return State(variables, generators, dict(self._positions))

    def keep_seeds(self, state: State) -> None:
        """Have the unseeded nodes that first ran in this state draw the same numbers next time."""
        for name in state.generators.keys() - self._generators.keys():
            self._generators[name] = _restarted(state.generators[name])


def _restarted(generator: np.random.Generator) -> np.random.Generator:
    seed: Any = generator.bit_generator.seed_seq
    return np.random.default_rng(seed)
