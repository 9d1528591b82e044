"""The lifted graph while it is built. Values never change in it: a write makes a new version."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from nbdebug.graph import graph as graphs
from nbdebug.graph.dtypes import DType, as_dtype
from nbdebug.graph.origin import Origin
from nbdebug.run.errors import InputError
from nbdebug.run.model import Node, Tensor
from nbdebug.stepper.lifting.memory import moved
from nbdebug.stepper.lifting.rehearsal import Memory

ListKernel: TypeAlias = Callable[..., Any]  # returns a list, with an item for each output


class Draft:
    def __init__(self, memory_of: dict[Tensor, Memory]) -> None:
        self.graph = graphs.Graph()
        self.shown: dict[Tensor, graphs.Tensor] = {}
        self.recorded: dict[str, Any] = {}  # by the graph's tensor names
        self.latest: dict[Memory, graphs.Tensor] = {}  # an array on each written memory
        self.last_guard: list[graphs.Operation] = []  # every later node waits for it
        self._memory_of = memory_of
        self._repeats: Counter[str] = Counter()
        # What later ops read for each tensor, and the version of its memory that this is on.
        self._passed: dict[Tensor, tuple[graphs.Tensor, graphs.Tensor | None]] = {}

    def add_node(
        self,
        name: str,
        node: Node,
        inputs: Sequence[graphs.Tensor],
        outputs: dict[Tensor, Any],
        kernel: ListKernel,
        kind: graphs.Kind,
    ) -> graphs.Operation:
        """Add a node that users see. `outputs` has each tensor's recorded value."""
        count, self._repeats[name] = self._repeats[name], self._repeats[name] + 1
        arrays = [np.asarray(value) for value in outputs.values()]
        op = self.graph.add_operation(
            f"{name}@{count}" if count else name,
            node.op_type,
            inputs,
            output_dtypes=[_graph_dtype(array.dtype) for array in arrays],
            output_shapes=[array.shape for array in arrays],
            control_inputs=self.last_guard,
            kernel=partial(_only, kernel) if len(outputs) == 1 else kernel,
            kind=kind,
            created_at=Origin(node.span, node.expression, node.stack),
        )
        for (tensor, value), output in zip(outputs.items(), op.outputs, strict=True):
            self.shown[tensor], self.recorded[output.name] = output, value
            self.pass_on(tensor, output)
        return op

    def add_helper(
        self, job: str, inputs: Sequence[graphs.Tensor], kernel: ListKernel, count: int
    ) -> graphs.Operation:
        op = self.graph.add_operation(
            f"_{job}/{len(self.graph.operations)}",
            job.capitalize(),
            inputs,
            output_dtypes=[None] * count,
            control_inputs=self.last_guard,
            kernel=partial(_only, kernel) if count == 1 else kernel,
        )
        self.last_guard = [op] if job == "guard" else self.last_guard
        return op

    def pass_on(self, tensor: Tensor, output: graphs.Tensor) -> None:
        self._passed[tensor] = output, self.version(tensor)

    def read(self, tensor: Tensor) -> graphs.Tensor:
        """A tensor as an op reads it now, after all writes to its memory."""
        value, version = self._passed[tensor]
        if (latest := self.version(tensor)) is not version and latest is not None:
            value = self.add_helper("read", [value, latest], moved_onto, 1).outputs[0]
            self.pass_on(tensor, value)
        return value

    def version(self, tensor: Tensor) -> graphs.Tensor | None:
        memory = self._memory_of.get(tensor)
        return self.latest.get(memory) if memory else None


def moved_onto(view: Any, onto: Any) -> list[Any]:
    return [moved(view, onto)]


def _only(kernel: ListKernel, *inputs: Any) -> Any:
    return kernel(*inputs)[0]


def _graph_dtype(dtype: np.dtype[Any]) -> DType | None:
    try:
        return as_dtype(dtype) if dtype.kind in "biufc" else None
    except InputError:
        return None
