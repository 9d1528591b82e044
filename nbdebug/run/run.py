"""The Run: the evidence from one recording, and finding a tensor in it."""

from __future__ import annotations

from typing import Any, Literal

from nbdebug.run import equality, listing, lookup
from nbdebug.run.errors import InputError
from nbdebug.run.evidence import Evidence
from nbdebug.run.model import Tensor


class Run(Evidence):
    """What a recording saw. `run["h:0[3]"]` is a value, and `run.tensors()` lists them."""

    __hash__ = object.__hash__  # views are cached by the Run itself, not by its content

    def __eq__(self, other: object) -> bool:
        """Whether two Runs hold the same evidence, as a Run and its saved copy do."""
        if not isinstance(other, Run):
            return NotImplemented
        return equality.same(self, other)

    def __contains__(self, name: str) -> bool:
        """Whether `run[name]` has a value to give."""
        try:
            lookup.value_of(self, name)
        except InputError:
            return False
        return True

    def __getitem__(self, name: str) -> Any:
        """A read-only array, or for a table a new object of its own library."""
        return lookup.value_of(self, name)

    def tensor(self, name: str) -> Tensor:
        """The record behind a debug tensor name, whether or not its value was kept."""
        return lookup.find_tensor(self, name)

    def tensors(
        self,
        *,
        tensor_filter: str | None = None,
        filter_exclude_node_names: str | None = None,
        node_name_filter: str | None = None,
        op_type_filter: str | None = None,
        tensor_dtype_filter: str | None = None,
        step: int | Literal["all"] | None = None,
        loop: int | None = None,
        device: str | int | None = None,
        task: str | None = None,
        sort_by: str = "timestamp",
        reverse: bool = False,
    ) -> listing.TensorList:
        """The watched tensors; after a stop, those of the stopping step unless `step` is given.

        `loop` is the line of the loop that `step` counts, if it is not the busiest one.
        `device` is a device's name, a worker's number or "kernel", and `task` is text in a key.
        """
        rows = listing.in_step(self, step, loop)
        rows = listing.matching(self, rows, node_name_filter, op_type_filter, tensor_dtype_filter)
        rows = listing.placed(self, rows, device, task)
        rows = listing.passing(self, rows, tensor_filter, filter_exclude_node_names)
        return listing.ordered(self, rows, sort_by, reverse)

    def __repr__(self) -> str:
        ran = sum(node.totals.count > 0 for node in self.nodes.values())
        return f"<Run: {ran:,} nodes, {self.execution_count:,} executions>"
