"""What a stepper steps through: one call of `Session.run`, and the names of its tensors."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from nbdebug.graph import nests
from nbdebug.graph.call_start import CallStart
from nbdebug.graph.graph import Operation, Tensor
from nbdebug.graph.session import Session
from nbdebug.graph.state import Storage
from nbdebug.run import model
from nbdebug.run.errors import InputError, TensorLookupError, suggest
from nbdebug.run.model import Array
from nbdebug.run.run import Run
from nbdebug.run.source import Source, read_source
from nbdebug.stepper.closure import Closure
from nbdebug.stepper.new_runs import record_call
from nbdebug.stepper.overrides import Override

if TYPE_CHECKING:
    from nbdebug.stepper.what_if import WhatIf


class Program:
    is_sequential = False

    def __init__(
        self,
        session: Session,
        fetches: Any,
        start: CallStart,
        run: Run | None = None,
        step: int | None = None,
    ) -> None:
        """With a `run`, this is a copy of its step, and changes nothing of the user's."""
        self.session, self.fetches, self.start = session, fetches, start
        self.run, self.step = run, step
        self.closure = Closure(start.targets, start.feeds, self.is_sequential)
        # For NumPy code, what each node replays, by the node's name.
        self.executions: dict[str, model.Execution] = {}
        self.table_ops: list[model.Execution] = []  # of the step; none of them is replayed
        self.inputs: dict[str, model.Tensor] = {}
        self.writes: dict[model.Tensor, list[int]] = {}  # the executions that change each one
        self.sources: dict[str, Source] = dict(run.sources) if run else {}

    @classmethod
    def of_call(
        cls, session: Session, fetches: Any, feed_dict: Mapping[Any, Any] | None
    ) -> Program:
        """`session.run(fetches, feed_dict)`, from where the session now stands."""
        fetches = session._declared_outputs() if fetches is None else fetches
        targets = [session.graph.as_graph_element(leaf) for leaf in nests.flatten(fetches)]
        feeds = session._convert_feeds(feed_dict)
        return cls(session, fetches, CallStart(session.graph, session._state, targets, feeds))

    def source(self, file: str) -> Source | None:
        if file not in self.sources and (found := read_source(file)):
            self.sources[file] = found
        return self.sources.get(file)

    def is_shown(self, op: Operation) -> bool:
        return True

    def used_outputs(self, op: Operation) -> list[Tensor]:
        return [tensor for tensor in op.outputs if tensor in self.closure.used]

    def wrap(self, name: str, array: Array) -> Any:
        """An injected array as the graph passes it on."""
        return array

    def unwrap(self, value: Any) -> Any:
        return value.value if type(value) is Storage else value

    def find(self, item: Any) -> str | Operation:
        """The full name of the tensor that the user means, or the node if there is no slot."""
        closure, graph = self.closure, self.start.graph
        if not isinstance(item, str):
            item = graph.as_graph_element(item).name
        name = item.strip()
        if name in graph.aliases:
            name = graph.aliases[name].name
        if found := self._exactly(name):
            return found
        self._check_inside(name)
        if found := self._by_ending(name):
            return found
        node = name.rpartition(":")[0]
        if node in closure.ops:
            outputs = ", ".join(tensor.name for tensor in closure.ops[node].outputs) or "none"
            raise TensorLookupError(f"There is no tensor {name}. Its node has {outputs}.")
        choices = [*closure.owners, *graph.aliases] if node else [*closure.ops, *graph.aliases]
        raise TensorLookupError(f"The stepper has no node {name!r}. {suggest(name, choices)}")

    def _exactly(self, name: str) -> str | Operation | None:
        closure = self.closure
        if name in closure.ops:
            return closure.ops[name]
        return next((one for one in (name, f"{name}:0") if one in closure.owners), None)

    def _check_inside(self, name: str) -> None:
        operations = self.start.graph.operations
        node = name if name in operations else name.rpartition(":")[0]
        if node in operations and node not in self.closure.ops:
            fetches = ", ".join(target.name for target in self.start.targets[:4])
            raise TensorLookupError(
                f"{name} is not in the stepper's closure: its fetches ({fetches}) do not depend "
                "on it. Add it to the fetches."
            )

    def _by_ending(self, name: str) -> str | Operation | None:
        closure = self.closure
        found = [one for one in (*closure.ops, *closure.owners) if one.endswith(f"/{name}")]
        if len(found) > 1:
            raise TensorLookupError(
                f"{name!r} is ambiguous. Did you mean {' or '.join(found[:4])}?"
            )
        return self._exactly(found[0]) if found else None

    def find_tensor(self, item: Any) -> str:
        """A tensor's full name. The slot may be left out if only one is used."""
        found = self.find(item)
        if isinstance(found, str):
            return found
        names = [tensor.name for tensor in self.used_outputs(found) or found.outputs]
        if not names:
            raise InputError(f"{found.name} ({found.type}) has no output.")
        if len(names) > 1:
            raise InputError(f"{found.name} has several outputs. {suggest(found.name, names)}")
        return names[0]

    def finish(self) -> Any:
        """Make the original call, in one go."""
        return self.session.run(self.fetches, self.start.feeds)

    def record(self, overrides: Mapping[str, Override], what_if: WhatIf) -> Run:
        return record_call(self, overrides)
