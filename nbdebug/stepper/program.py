"""What a stepper steps through: one call of `Session.run`, and the names of its tensors."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from nbdebug.graph.binding import problems_of
from nbdebug.graph.call_start import CallStart
from nbdebug.graph.errors import OpError
from nbdebug.graph.graph import Operation, Tensor
from nbdebug.graph.plan import Step, make_plan
from nbdebug.graph.reporting import ReportingInterpreter
from nbdebug.graph.session import Session
from nbdebug.graph.state import Storage
from nbdebug.run.assemble import assemble
from nbdebug.run.errors import InputError, TensorLookupError, suggest
from nbdebug.run.failures import describe_failure
from nbdebug.run.graph_calls import GraphCall
from nbdebug.run.model import Array, SessionCall
from nbdebug.run.options import RecordOptions
from nbdebug.run.recorder import Recorder
from nbdebug.run.run import Run
from nbdebug.run.source import Source, read_source
from nbdebug.stepper import taps
from nbdebug.stepper.closure import Closure
from nbdebug.stepper.overrides import Override, Replacer


class Program:
    is_sequential = False
    is_copy = False  # of a recorded step, so that running it changes nothing of the user's

    def __init__(
        self, session: Session, fetches: Any, start: CallStart, step: int | None = None
    ) -> None:
        self.session, self.fetches, self.start = session, fetches, start
        self.step = step  # of the Run that it came from
        self.closure = Closure(start.targets, start.feeds, self.is_sequential)
        self.sources: dict[str, Source] = {}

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

    def record(self, overrides: Mapping[str, Override]) -> Run:
        """The Run of the whole call with these overrides, made on copies of the variables."""
        start, recorder = self.start, Recorder(RecordOptions())
        feeds = dict(start.feeds)
        for name, override in overrides.items():
            tensor = self.closure.tensor(name)
            cannot_run = tensor.op.kind == "feed" or any(problems_of(tensor.op))
            if tensor in feeds or (cannot_run and not self.closure.is_inner(name)):
                feeds[tensor] = override.raw
        state = start.state(start.variables())
        plan = make_plan(start.targets, list(feeds), state)
        for step in plan.steps:
            if isinstance(step, Step) and self.closure.unit_of[step.op].is_simple:
                taps.stand_in(step, {name: one.raw for name, one in overrides.items()})
        taps.install(plan.steps, Replacer(overrides))
        names = (tuple(one.name for one in group) for group in (start.targets, feeds))
        try:
            call = GraphCall(recorder, start.graph, SessionCall(0, *names), [])
            with call, np.errstate(all="ignore"):
                ReportingInterpreter(plan, list(feeds.values()), call).run()
        except OpError as error:
            recorder.failure = describe_failure(error)
        start.keep_seeds(state)
        try:
            return assemble(recorder)
        finally:
            recorder.release()
