"""How a `Session.run` call reports to the recorder."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from types import TracebackType
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from nbdebug.run import active, hooks
from nbdebug.run.assemble import assemble
from nbdebug.run.debug_ops import DebugOp, parse_debug_op
from nbdebug.run.errors import InputError, unknown
from nbdebug.run.failures import describe_failure
from nbdebug.run.faults import absorb
from nbdebug.run.live import UNKNOWN, NodeLog, Operand, Output, Uninitialized, copy_of
from nbdebug.run.model import Loop, Node, SessionCall, Totals
from nbdebug.run.observing import Result
from nbdebug.run.options import RecordOptions
from nbdebug.run.recorder import Recorder
from nbdebug.run.repeating import repeat
from nbdebug.run.stopping import pause_or_stop
from nbdebug.run.watches import DebugTensorWatch, DescribedGraph, RunOptions

__all__ = ["GraphCall", "Uninitialized", "begin_call"]

_Watched = dict[NodeLog, dict[int, tuple[DebugOp, ...]]]
_descriptions: WeakKeyDictionary[Any, tuple[int, Sequence[Node]]] = WeakKeyDictionary()


class GraphLogs:
    """The logs of one graph's nodes, by the graph's own names for them."""

    def __init__(self, recorder: Recorder, graph: DescribedGraph, is_alone: bool) -> None:
        self._recorder, self._graph, self._is_alone = recorder, graph, is_alone
        self.by_name: dict[str, NodeLog] = {}
        self._untaken: Counter[tuple[NodeLog, int]] = Counter()

    def index_by_slot(self, log: NodeLog, tokens: Sequence[Output | None]) -> None:
        """A Switch fills one slot at a time, and each slot counts only its own values."""
        for slot, output in enumerate(tokens):
            if output is None:
                self._untaken[log, slot] += 1
            else:
                output.index -= self._untaken[log, slot]

    def find(self, name: str) -> NodeLog:
        if name not in self.by_name:
            self._declare_new_nodes()
        if name not in self.by_name:
            raise unknown("node", name, self.by_name)
        return self.by_name[name]

    def _declare_new_nodes(self) -> None:
        recorder = self._recorder
        described = _described(self._graph) if self._is_alone else self._graph.describe_nodes()
        nodes = [node for node in described if node.name not in self.by_name]
        clash = {node.name for node in nodes} & recorder.logs.keys()
        # A second graph gets a scope of its own; a NumPy variable gives way to the graph.
        shared = any("output_dtypes" in recorder.logs[name].node.attributes for name in clash)
        prefix = recorder.names.take("graph") + "/" if shared else ""
        for node in nodes:
            recorder.names.reserve(prefix + node.name)
        for name in () if shared else clash:
            other = recorder.logs.pop(name)
            other.node.name = recorder.names.take(name)
            recorder.logs[other.node.name] = other
        for node in nodes:
            log = recorder.add_node(_unmeasured(node, prefix))
            log.output_dtypes = node.attributes["output_dtypes"]
            self.by_name[node.name] = log
            if self._is_alone:  # only the call's own watches apply
                log.watches = dict.fromkeys(log.output_dtypes, ())
            # A model file has names of its own for outputs.
            for slot, alias in enumerate(node.attributes.get("_output_names", ())):
                if alias and recorder.aliases.setdefault(prefix + alias, (log, slot))[0] is log:
                    log.aliases.append(prefix + alias)
        for node in nodes if shared else ():
            renamed = self.by_name[node.name].node
            renamed.inputs = tuple(prefix + name for name in node.inputs)
            renamed.control_inputs = tuple(prefix + name for name in node.control_inputs)


def _described(graph: Any) -> Sequence[Node]:
    """Describing a graph can take longer than running it, so it is not done for every call."""
    known = _descriptions.get(graph)
    if known is None or known[0] != len(graph.operations):
        known = _descriptions[graph] = len(graph.operations), graph.describe_nodes()
    return known[1]


def _unmeasured(node: Node, prefix: str) -> Node:
    copy = copy_of(node)
    copy.name, copy.totals = prefix + node.name, Totals()
    return copy


def begin_call(
    graph: DescribedGraph, fetches: Sequence[str], feeds: Sequence[str], options: RunOptions | None
) -> GraphCall | None:
    """The reporter for one call, or None if nothing is recording or watching."""
    recorder = active.recorder
    if recorder is not None and (recorder.closed or recorder.thread().busy):
        recorder = None
    if options is not None and not isinstance(options, RunOptions):
        raise InputError(f"options must be a nbdebug.RunOptions, not {type(options).__name__}.")
    watches = options.debug_options.debug_tensor_watch_opts if options else []
    # Regexes that selected nothing still make a Run, or the last one would be taken for it.
    unmatched = options.debug_options.unmatched if options and not watches else []
    if not (fetches and (recorder or watches or unmatched)):
        return None
    step = options.debug_options.global_step if options else -1
    call = GraphCall(recorder, graph, SessionCall(0, tuple(fetches), tuple(feeds), step), watches)
    call.add_notes(unmatched)
    return call


class GraphCall:
    def __init__(
        self,
        recorder: Recorder | None,
        graph: DescribedGraph,
        call: SessionCall,
        watches: list[DebugTensorWatch],
    ) -> None:
        self._alone = recorder is None
        self._recorder = recorder = recorder or Recorder(RecordOptions())
        if self._alone:
            recorder.control.selection.allow_nothing()
        self.injects = recorder.injector is not None
        self._thread = recorder.thread()
        if id(graph) not in recorder.graphs:
            recorder.graphs[id(graph)] = GraphLogs(recorder, graph, self._alone)
        self._logs = recorder.graphs[id(graph)]
        self._filed: list[tuple[str, int, DebugOp, str]] = []  # the watches that have a URL
        self._watched = self._resolve(watches)
        self._writer = None
        if self._filed:
            self._writer = hooks.make_dump_writer(graph, call, self._filed, recorder.control.notes)
        if recorder.session_loop is None:
            recorder.session_loop = recorder.retention.add_loop(Loop("Session.run"))
        loop = recorder.session_loop
        self._where = recorder.begin_pass(loop, loop.begun, None, recorder.outside)
        self._events_before = len(recorder.events.events)
        recorder.session_call = replace(call, step=self._where.number)

    def _resolve(self, watches: list[DebugTensorWatch]) -> _Watched:
        watched: _Watched = {}
        for watch in watches:
            log, slot = self._logs.find(watch.node_name), watch.output_slot
            if not 0 <= slot < len(log.output_dtypes):
                tensors = [f"{watch.node_name}:{n}" for n in range(len(log.output_dtypes))]
                raise unknown("tensor", f"{watch.node_name}:{slot}", tensors)
            for text in watch.debug_ops:
                try:
                    op, dtype = parse_debug_op(text), log.output_dtypes[slot]
                    if not op.accepts(dtype):
                        raise InputError(
                            f"{op.name} cannot take {watch.node_name}:{slot}, which is {dtype}. "
                            "Use DebugIdentity, or tolerate_debug_op_creation_failures=True."
                        )
                except InputError:
                    if watch.tolerate_debug_op_creation_failures:
                        continue
                    raise
                slots = watched.setdefault(log, {})
                slots[slot] = (*slots.get(slot, ()), op)
                for url in watch.debug_urls:
                    self._filed.append((watch.node_name, slot, op, url))
        return watched

    def clock(self) -> int:
        """A time that stands still during ops, so a node's leaves out those nested in it."""
        return self._recorder.clock() - self._thread.spent

    def keep_start(self, take: Callable[[], Any]) -> None:
        """Keep what the stepper needs to make this call again, if values are being watched."""
        if self._recorder.control.checks or self._watched:
            start = take()
            start.first_id = self._recorder.latest_id + 1
            start.counts = {name: log.count for name, log in self._logs.by_name.items()}
            self._recorder.call_starts.add(self._where.number, start, start.nbytes)

    def add_notes(self, notes: list[str]) -> None:
        known = self._recorder.control.notes
        known += [note for note in notes if note not in known]

    def __enter__(self) -> GraphCall:
        return self

    def __exit__(
        self, kind: object, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        recorder = self._recorder
        if len(recorder.events.events) > self._events_before:
            recorder.call_starts.pin(self._where.number)
        if self._alone:
            recorder.failure = describe_failure(error) if error else None
            active.set_last_run(assemble(recorder))
            recorder.release()
        elif error is None:
            recorder.end_step(self._where)
            pause_or_stop(recorder)

    def report(
        self,
        name: str,
        inputs: Sequence[Output | None],
        values: Sequence[Any],
        started: int,
    ) -> Sequence[Output | None]:
        """Record one node's execution. Returns what stands for each output as a later input."""
        recorder = self._recorder
        ended = recorder.clock()
        tokens: list[Output | None] = [None] * len(values)
        if recorder.closed:
            return tokens
        try:
            log, thread = self._logs.by_name.get(name) or self._logs.find(name), self._thread
            arguments: list[Any] = [*inputs]
            if None in arguments:
                arguments = [token or UNKNOWN for token in inputs]
            kind, extra = log.node.kind, self._watched.get(log)
            if kind == "feed" or not (inputs or kind == "op"):
                arguments = self._numpy_origin(values)
            where, nanos = self._where, ended - thread.spent - started
            if len(values) == 1 and not extra:
                tokens[0] = repeat(
                    recorder, log, arguments, values[0], where, ended, nanos, thread.number
                )
            if not tokens or tokens[0] is None:
                result = Result.COMPUTED if inputs or kind == "op" else Result.FOUND
                timing = where, ended, nanos, thread.number
                record = recorder.record(log, arguments, values, *timing, result, None, extra)
                for output in record.outputs:
                    tokens[output.slot] = output
                if len(tokens) > 1:
                    self._logs.index_by_slot(log, tokens)
            if self._writer is not None:
                self._writer.write(name, values)
            if recorder.arrays.dead:
                recorder.arrays.sweep()
            thread.spent = recorder.clock() - started
        except Exception as error:
            absorb(recorder, error)
        return tokens

    def injected(self, name: str, values: Sequence[Any]) -> Sequence[Any]:
        """A node's outputs, with those that `--inject` names replaced."""
        injector, log = self._recorder.injector, self._logs.find(name)
        if injector is None or self._recorder.closed:
            return values
        if any(dtype.endswith(("_ref", "resource")) for dtype in log.output_dtypes):
            injector.refuse(log, "it is a variable's storage. Inject into the op that reads it")
        return [
            injector.applied(log, slot, v) if isinstance(v, np.ndarray | np.generic) else v
            for slot, v in enumerate(values)
        ]

    def _numpy_origin(self, values: Sequence[Any]) -> list[Operand]:
        """The NumPy op that made a fed array, so that causes can be followed out of the graph."""
        origin = self._recorder.arrays.operand(values[0]) if len(values) == 1 else None
        if origin is None or (isinstance(origin, Output) and origin.log.output_dtypes):
            return []
        return [origin]

    def report_failure(self, name: str, inputs: Sequence[Output | None]) -> None:
        recorder = self._recorder
        if recorder.closed:
            return
        try:
            arguments: list[Operand] = [token or UNKNOWN for token in inputs]
            timing = self._where, recorder.clock(), 0, self._thread.number
            record = recorder.record(self._logs.find(name), arguments, (), *timing)
            recorder.events.add("exception", record)
        except Exception as error:
            absorb(recorder, error)
