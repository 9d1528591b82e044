"""How a `Session.run` call reports to the recorder."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from types import TracebackType
from typing import Any
from weakref import WeakKeyDictionary

from nbdebug.arrays import natures
from nbdebug.ops import is_graph_node
from nbdebug.recorder import active, rows
from nbdebug.recorder.faults import absorb
from nbdebug.recorder.injector import Injector
from nbdebug.recorder.options import RecordOptions
from nbdebug.recorder.recorder import Recorder
from nbdebug.recorder.rows import UNKNOWN, LoopLog, NodeLog, Pass, Row
from nbdebug.recorder.segment import finished_run
from nbdebug.recorder.stopping import pause_or_stop
from nbdebug.run import hooks
from nbdebug.run.active import set_last_run
from nbdebug.run.debug_ops import DebugOp, parse_debug_op
from nbdebug.run.errors import InputError, unknown
from nbdebug.run.failures import describe_failure
from nbdebug.run.model import Loop, Node, SessionCall
from nbdebug.run.watches import DebugTensorWatch, DescribedGraph, RunOptions
from nbdebug.sources.nodes import NodeReporter

_Watched = dict[NodeLog, dict[int, tuple[DebugOp, ...]]]
_descriptions: WeakKeyDictionary[Any, tuple[int, Sequence[Node]]] = WeakKeyDictionary()


class Calls:
    """What a recording knows of its `Session.run` calls, which are the passes of one loop."""

    def __init__(self, recorder: Recorder, loop: LoopLog | None = None) -> None:
        self.loop = loop or recorder.add_loop(Loop("Session.run"))
        self._recorder = recorder
        self._graphs: dict[int, GraphLogs] = {}
        recorder.states[Calls] = self

    def begin(self) -> Pass:
        """A Python loop that makes one call in each pass says how many calls there will be."""
        core, number = self._recorder.core, self.loop.begun
        around = core.latest_step
        is_known = around.log is not self.loop and around.length > 0
        length = number + around.length - around.number if is_known else -1
        return core.begin_pass(self.loop, number, length, core.outside)

    def logs_of(self, graph: DescribedGraph) -> GraphLogs:
        if id(graph) not in self._graphs:
            self._graphs[id(graph)] = GraphLogs(self._recorder, graph)
        return self._graphs[id(graph)]


class GraphLogs:
    """The logs of one graph's nodes, by the graph's own names for them."""

    def __init__(self, recorder: Recorder, graph: DescribedGraph) -> None:
        self._recorder, self._graph = recorder, graph
        self.by_name: dict[str, NodeLog] = {}
        self._untaken: Counter[tuple[NodeLog, int]] = Counter()

    def by_slot(self, row: Row, count: int) -> list[Row | None]:
        """A Switch fills one slot at a time, and each slot counts only its own values."""
        filled = {output.form.treatment.slot: output for output in rows.outputs_of(row)}
        rows.note(row, "execution_index", row.index)
        for slot in range(count):
            if slot in filled:
                filled[slot].index -= self._untaken[row.log, slot]
            else:
                self._untaken[row.log, slot] += 1
        return list(map(filled.get, range(count)))

    def find(self, name: str) -> NodeLog:
        if name not in self.by_name:
            self._declare_new_nodes()
        if name not in self.by_name:
            raise unknown("node", name, self.by_name)
        return self.by_name[name]

    def _declare_new_nodes(self) -> None:
        recorder = self._recorder
        nodes = [node for node in _described(self._graph) if node.name not in self.by_name]
        clash = {node.name for node in nodes} & recorder.logs.keys()
        # A second graph gets a scope of its own; a NumPy variable gives way to the graph.
        shared = any(is_graph_node(recorder.logs[name].node) for name in clash)
        prefix = recorder.names.take("graph") + "/" if shared else ""
        for node in nodes:
            recorder.names.reserve(prefix + node.name)
        for name in () if shared else clash:
            other = recorder.logs.pop(name)
            other.node.name = recorder.names.take(name)
            recorder.logs[other.node.name] = other
        for node in nodes:
            log = recorder.add_node(_renamed(node, prefix))
            log.output_dtypes = node.attributes["output_dtypes"]
            self.by_name[node.name] = log
            # A model file has names of its own for outputs.
            for slot, alias in enumerate(node.attributes.get("_output_names", ())):
                if alias and recorder.aliases.setdefault(prefix + alias, (log, slot))[0] is log:
                    log.aliases += (prefix + alias,)
        for node in nodes if shared else ():
            renamed = self.by_name[node.name].node
            renamed.inputs = tuple(prefix + name for name in node.inputs)
            renamed.control_inputs = tuple(prefix + name for name in node.control_inputs)


def _described(graph: Any) -> Sequence[Node]:
    """Describing a graph can take longer than running it, so it is not done for every call."""
    if not hasattr(graph, "operations"):
        described: Sequence[Node] = graph.describe_nodes()
        return described
    known = _descriptions.get(graph)
    if known is None or known[0] != len(graph.operations):
        known = _descriptions[graph] = len(graph.operations), graph.describe_nodes()
    return known[1]


def _renamed(node: Node, prefix: str) -> Node:
    copy = node.copy()
    copy.name = prefix + node.name
    return copy


def begin_call(
    graph: DescribedGraph, fetches: Sequence[str], feeds: Sequence[str], options: RunOptions | None
) -> GraphCall | None:
    """The reporter for one call, or None if nothing is recording or watching."""
    recorder = active.recorder
    if recorder is not None and (recorder.core.is_closed or recorder.core.thread().is_muted):
        recorder = None
    if options is not None and not isinstance(options, RunOptions):
        raise InputError(f"options must be a nbdebug.RunOptions, not {type(options).__name__}.")
    watches = options.debug_options.debug_tensor_watch_opts if options else []
    if watches and recorder is not None and recorder.give_way:
        recorder = None  # the program expects a Run of this call alone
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
        self._core = recorder.core
        self.injects = self._core.injects
        calls: Calls = recorder.states.get(Calls) or Calls(recorder)
        self._logs = calls.logs_of(graph)
        self._filed: list[tuple[str, int, DebugOp, str]] = []  # the watches that have a URL
        self._watched = self._resolve(watches)
        writer = None
        if self._filed:
            writer = hooks.make_dump_writer(graph, call, self._filed, recorder.control.notes)
        recorder.watch_in_call(self._watched)
        self._where = calls.begin()
        nodes = NodeReporter(self._core, self._where, self._logs, writer, partial(absorb, recorder))
        self.clock, self.report, self.run = nodes.clock, nodes.report, nodes.run
        self._events_before = len(recorder.inspector.events)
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

    def keep_start(self, take: Callable[[], Any]) -> None:
        """Keep what the stepper needs to make this call again, if values are being watched."""
        if self._recorder.control.checks or self._watched:
            start = take()
            start.first_id = self._core.latest_id + 1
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
        if len(recorder.inspector.events) > self._events_before:
            recorder.call_starts.pin(self._where.number)
        if self._alone:
            recorder.failure = describe_failure(error) if error else None
            set_last_run(finished_run(recorder))
        elif error is None:
            recorder.end_step(self._where)
            pause_or_stop(recorder)

    def injected(self, name: str, values: Sequence[Any]) -> Sequence[Any]:
        """A node's outputs, with those that `--inject` names replaced."""
        injector, log = self._recorder.states[Injector], self._logs.find(name)
        if self._core.is_closed:
            return values
        if any(str(dtype).endswith(("_ref", "resource")) for dtype in log.output_dtypes):
            injector.refuse(log, "it is a variable's storage. Inject into the op that reads it")
        return [
            injector.applied(log, slot, value)
            if natures.ARRAY <= self._core.nature(value) <= natures.TRUTH
            else value
            for slot, value in enumerate(values)
        ]

    def report_failure(self, name: str, inputs: Sequence[Row | None]) -> None:
        recorder = self._recorder
        if self._core.is_closed:
            return
        try:
            arguments = [token or UNKNOWN for token in inputs]
            recorder.record_exception(
                recorder.record(self._logs.find(name), arguments, (), self._where)
            )
        except Exception as error:
            absorb(recorder, error)
