"""A dump directory as a Run. Its dumps are replayed to a recorder, so that the checks see them."""

from __future__ import annotations

from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from nbdebug.arrays.numpy import Uninitialized
from nbdebug.formats.dump_dirs.files import Contents, Dumped, list_contents, read_dump
from nbdebug.formats.dump_dirs.graphs import fed_tensor, original_nodes
from nbdebug.formats.dump_dirs.layout import TensorFile
from nbdebug.graph.schedule import MERGES, SWITCHES
from nbdebug.recorder.options import RecordOptions
from nbdebug.recorder.recorder import Recorder
from nbdebug.recorder.segment import finished_run
from nbdebug.run.debug_ops import NUMERIC_SUMMARY
from nbdebug.run.filters import dumped_nan_count
from nbdebug.run.model import Node, Peak, SessionCall, Tensor
from nbdebug.run.names import IDENTITY
from nbdebug.run.run import Run
from nbdebug.sources.graph import GraphCall

UNKNOWN = "unknown"  # an op type with no graph file, or a dtype with no value
_SWITCHES = {*SWITCHES, "_SwitchN"}  # TensorFlow makes that one of a Case
_SUMMARY_DIMENSIONS = 14  # where a DebugNumericSummary's shape begins

_Dump = tuple[TensorFile, Dumped]


@dataclass
class _Execution:
    node: Node
    step: int
    time: int
    slots: dict[int, dict[str, _Dump]] = field(default_factory=dict)  # by slot and debug op


def read_dump_dir(root: str, limit: int) -> Run:
    contents = list_contents(root, limit)
    nodes = original_nodes(contents.graphs)
    dumps = list(_users_dumps(contents, nodes))
    _complete_nodes(nodes, dumps)
    run = _Replay(list(nodes.values()), contents, _executions(nodes, contents, dumps)).run()
    if not dumps:
        run.notes = ["The directory holds no tensor's dump."]
    elif not contents.graphs:
        run.notes = ["The directory has no graph file, so op types and edges are unknown."]
    run.notes += _notes_on_absent_values(run)
    return run


def _notes_on_absent_values(run: Run) -> list[str]:
    absent = [tensor for tensor in run.all_tensors if tensor.missing == "other_op"]
    notes = []
    if first := next(filter(dumped_nan_count, absent), None):
        notes.append(
            f"{first.name}[{first.index}] has NaN by its count, but its value was not dumped. "
            "`lt -f has_nan` lists all such tensors."
        )
    if any(NUMERIC_SUMMARY not in tensor.debug_values for tensor in absent):
        notes.append(
            "A tensor with only a DebugNanCount has no known shape, and shows as a scalar."
        )
    return notes


def _users_dumps(contents: Contents, nodes: dict[tuple[str, str], Node]) -> Iterator[_Dump]:
    """TensorFlow 2's wildcard watch also dumps the nodes that it added: feeds, and transfers."""
    in_graphs = {(device, node.name) for device, graph in contents.graphs for node in graph.node}
    for file in contents.tensors:
        dumped = read_dump(file)
        if (key := (file.device, dumped.node)) in nodes or key not in in_graphs:
            yield file, dumped
        elif fed := fed_tensor(dumped.node):
            device = next((device for device, name in nodes if name == fed[0]), file.device)
            yield file._replace(slot=fed[1], device=device), dumped._replace(node=fed[0])


def _complete_nodes(nodes: dict[tuple[str, str], Node], dumps: list[_Dump]) -> None:
    """Add what only the dumps tell, and file a name that is on several devices as "device:name"."""
    for file, dumped in dumps:
        node = nodes.setdefault(
            (file.device, dumped.node), Node(dumped.node, UNKNOWN, device=file.device)
        )
        dtypes = node.attributes["output_dtypes"] = list(node.attributes.get("output_dtypes", ()))
        dtypes += [None] * (file.slot + 1 - len(dtypes))
        if dtypes[file.slot] is None and file.debug_op == IDENTITY:
            dtypes[file.slot] = dumped.layout.dtype
    repeated = {name for name, count in Counter(name for _, name in nodes).items() if count > 1}
    for (device, name), node in nodes.items():

        def filed(other: str, device: str = device) -> str:
            return f"{device}:{other}" if other.partition(":")[0] in repeated else other

        node.name, node.inputs = filed(name), tuple(map(filed, node.inputs))
        node.control_inputs = tuple(map(filed, node.control_inputs))
        dtypes = [dtype or UNKNOWN for dtype in node.attributes.get("output_dtypes", ())]
        node.attributes = {**node.attributes, "output_dtypes": dtypes}


def _executions(
    nodes: dict[tuple[str, str], Node], contents: Contents, dumps: list[_Dump]
) -> list[_Execution]:
    """Within a call, the k-th dump of each of a node's watch keys is from its k-th execution."""
    starts = [time for time, _ in contents.calls]
    groups: dict[Any, dict[tuple[int, str], list[_Dump]]] = defaultdict(lambda: defaultdict(list))
    for file, dumped in dumps:
        node, step = nodes[file.device, dumped.node], max(bisect_right(starts, file.time) - 1, 0)
        side = file.slot if node.op_type in _SWITCHES else None
        groups[node, step, side][file.slot, file.debug_op].append((file, dumped))
    executions = []
    for (node, step, _), by_key in groups.items():
        times = [file.time for file, _ in max(by_key.values(), key=len)]
        own = [_Execution(node, step, time) for time in times]
        for (slot, debug_op), series in by_key.items():
            at = -1
            for number, dump in enumerate(series):
                # An op that was muted at times has fewer dumps, which only their times can place.
                by_time = max(bisect_right(times, dump[0].time) - 1, at + 1)
                at = min(by_time, len(own) - len(series) + number)
                own[at].slots.setdefault(slot, {})[debug_op] = dump
                own[at].time = min(own[at].time, dump[0].time)
        executions += own
    return sorted(executions, key=lambda execution: execution.time)


class _Replay:
    def __init__(self, nodes: list[Node], contents: Contents, executions: list[_Execution]) -> None:
        self._nodes, self._executions = nodes, executions
        self._calls = [call for _, call in contents.calls] or [SessionCall(0, (), ())]
        self._origin = executions[0].time if executions else 0
        self._now = 0
        self._dumps: dict[tuple[int, int], dict[str, _Dump]] = {}  # by execution id and slot

    def describe_nodes(self) -> Sequence[Node]:
        return self._nodes

    def run(self) -> Run:
        recorder = Recorder(RecordOptions(budget=1 << 50, clock=lambda: self._now))
        by_step = defaultdict(list)
        for execution in self._executions:
            by_step[execution.step].append(execution)
        for step, session_call in enumerate(self._calls):
            latest: dict[str, Any] = {}
            with GraphCall(recorder, self, session_call, []) as call:
                for execution in by_step[step]:
                    self._report(call, execution, latest)
        run = finished_run(recorder)
        for tensor in run.all_tensors:
            self._complete(run, tensor)
        run.peak, run.budget_bytes, run.outside_nanos, run.selective = Peak(), 0, 0, True
        return run

    def _report(self, call: GraphCall, execution: _Execution, latest: dict[str, Any]) -> None:
        node, self._now = execution.node, self._nanos(execution.time)
        inputs = [latest.get(name) for name in node.inputs]
        if node.op_type in MERGES:
            inputs = sorted(filter(None, inputs), key=lambda made: made.id)[-1:]
        values = [
            _value(execution.slots[slot]) if slot in execution.slots else None
            for slot in range(len(node.attributes["output_dtypes"]))
        ]
        if not any(isinstance(value, np.ndarray) for value in values):
            inputs = []  # the checks would take an output that they cannot see for a finite one
        for slot, made in enumerate(call.report(node.name, inputs, values, self._now)):
            if made is not None:
                latest[f"{node.name}:{slot}"] = made
                self._dumps[made.id, slot] = execution.slots[slot]

    def _complete(self, run: Run, tensor: Tensor) -> None:
        """Add what the recorder could not be told: the files, and the other debug ops' values."""
        dumps = self._dumps[tensor.execution_id, tensor.slot]
        tensor.debug_values = {
            op: dumped.value
            for op, (_, dumped) in dumps.items()
            if op != IDENTITY and dumped.value is not None
        }
        tensor.debug_ops = tuple(op for op in dumps if op == IDENTITY or op in tensor.debug_values)
        tensor.time = self._nanos(min(file.time for file, _ in dumps.values()))
        tensor.missing = (
            dumps[IDENTITY][1].missing or tensor.missing if IDENTITY in dumps else "other_op"
        )
        for op, (file, _) in dumps.items():
            run.dump_files[tensor.execution_id, tensor.slot, op] = self._nanos(file.time), file.size

    def _nanos(self, time: int) -> int:
        return (time - self._origin) * 1000


def _value(dumps: dict[str, _Dump]) -> Any:
    """The tensor's value, or a stand-in with as much of its shape as the dumps give."""
    if IDENTITY in dumps:
        dumped = dumps[IDENTITY][1]
        return Uninitialized(dumped.layout.shape, None) if dumped.value is None else dumped.value
    summary = dumps[NUMERIC_SUMMARY][1].value if NUMERIC_SUMMARY in dumps else None
    sizes = () if summary is None else summary.ravel()[_SUMMARY_DIMENSIONS:].tolist()
    return Uninitialized(tuple(int(size) for size in sizes if 0 <= size < 2**63), None)
