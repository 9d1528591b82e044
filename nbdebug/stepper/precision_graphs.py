"""A graph, computed again with its floats in another dtype."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from nbdebug import ops
from nbdebug.graph import graph as graphs
from nbdebug.graph.errors import GraphError
from nbdebug.graph.plan import Step
from nbdebug.graph.state import Storage
from nbdebug.run.model import Layout, Tensor
from nbdebug.stepper.precision_losses import Made, ReplayError, Visit, Widths
from nbdebug.stepper.precision_passes import Compute, Key, Pass, is_unseeded
from nbdebug.stepper.program import Program
from nbdebug.stepper.rounding import recast, recast_dtype


class GraphReplay:
    def __init__(self, program: Program) -> None:
        self.program = program
        self.nodes = {node.name: node for node in program.start.graph.describe_nodes()}
        fetched = (one for one in program.start.targets if isinstance(one, graphs.Tensor))
        self.shown = {(tensor.op.name, tensor.value_index, 0) for tensor in fetched}
        self.narrow: dict[str, None] = {}  # nodes that give float32 from float64
        self.draws: dict[tuple[str, int], Sequence[Any]] = {}
        self.steps: int | None = None  # of the first run, which is the reference

    def run(self, widths: Widths, visit: Visit) -> None:
        (done := _Recast(self, widths, visit)).run()
        self.steps = self.steps or done.counts.total()


class _Recast(Pass):
    def __init__(self, replay: GraphReplay, widths: Widths, visit: Visit) -> None:
        super().__init__(replay.program)
        self._replay, self._widths, self._visit = replay, widths, visit
        self._keys: dict[int, Key] = {}  # by the id of each live value
        self._running = ""
        if replay.steps is not None:
            self.limit_to(replay.steps)

    def run(self) -> None:
        try:
            super().run()
        except GraphError as error:
            if self._replay.steps is None:
                raise
            node = self._replay.nodes.get(self._running)
            raise ReplayError(node, error.__cause__ or error) from error

    def feed(self, tensor: graphs.Tensor, value: Any) -> Any:
        return self._finished((tensor.op.name, tensor.value_index, 0), value, [])

    def node(self, step: Step, prefix: str, inputs: list[Any], compute: Compute) -> Sequence[Any]:
        name, index, width = step.name, self.counts[step.name], self._widths(step.name)
        sources = [self._keys[id(value)] for value in inputs if id(value) in self._keys]
        inputs = inputs if step.bodies else [recast(value, width) for value in inputs]
        self._running = name
        outputs = compute(inputs)
        if is_unseeded(step.op):
            outputs = self._replay.draws.setdefault((name, index), outputs)
        elif width is np.float64 and not step.bodies and self._narrows(inputs, outputs):
            if ops.is_a(self._replay.nodes[name], "conversion"):
                outputs = [np.asarray(inputs[0], recast_dtype(outputs[0].dtype, width))]
            elif self._replay.steps is None:
                self._replay.narrow[name] = None
        if step.bodies:
            sources = [self._keys[id(value)] for value in outputs if id(value) in self._keys]
        return [self._finished((name, at, index), one, sources) for at, one in enumerate(outputs)]

    def _narrows(self, inputs: Sequence[Any], outputs: Sequence[Any]) -> bool:
        given, made = (
            [a.dtype for a in map(self.array_of, v) if a is not None] for v in (inputs, outputs)
        )
        is_narrow = any(recast_dtype(dtype, np.float64) != dtype for dtype in made)
        return is_narrow and any(dtype.kind in "fc" for dtype in given)

    def _finished(self, key: Key, value: Any, sources: list[Key]) -> Any:
        if type(value) is not Storage:
            value = recast(value, self._widths(key[0]))
        elif value.value is not None:
            value.value = recast(value.value, self._widths(value.name))
        if (array := self.array_of(value)) is not None:
            layout = Layout(array.shape, array.dtype.name, array.nbytes)
            tensor = Tensor(self._replay.nodes[key[0]], key[1], key[2], 0, layout)
            self._visit(Made(tensor, array, sources))
            self._keys[id(value)] = key
        return value
