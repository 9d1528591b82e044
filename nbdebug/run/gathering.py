"""Merging the workers' reports into the Run of the cell that gave them their tasks."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import fields, replace
from typing import Any

from nbdebug.run.health import infs_in, kinds_in
from nbdebug.run.model import Event, Execution, Loop, LoopPass, Node, Signature, Tensor, Totals
from nbdebug.run.names import UniqueNames
from nbdebug.run.reports import Likeness, Report, Tally, identity_of, is_arrival, likeness
from nbdebug.run.run import Run
from nbdebug.run.workers import CPU, Worker, device_of_worker

TASKS = "tasks"  # the header of the loop whose passes they are
ID_GAP = 1 << 22  # execution ids that the kernel leaves free for its workers
_MOST_DETAILED = 8  # workers whose evidence comes home
_MOST_NAMED = 3
_MOST_SIGNATURES = 64
_SUMS = [each.name for each in fields(Totals) if not each.name.startswith("traced")]


def choose(reports: Sequence[Report]) -> list[int]:
    """The few whose evidence shows every kind of event, and then every node."""
    chosen, known = list[int](), set[Any]()
    for by_events in (True, False):
        for number, report in enumerate(reports):
            nodes = map(identity_of, report.run.nodes.values())
            topics = report.topics if by_events else frozenset(nodes)
            if number in chosen:
                known |= topics
            elif len(chosen) < _MOST_DETAILED and not topics <= known:
                chosen.append(number)
                known |= topics
    return chosen


def merge(run: Run, reports: Sequence[Report], first_id: int, began: int) -> None:
    """`first_id` begins the gap in the Run's ids, and `began` is its start since the epoch."""
    merger = _Merger(run, began)
    for number, report in enumerate(reports):
        merger.add(report, device_of_worker(number))
    merger.finish(first_id)


def _shortest_first(key: str) -> tuple[int, str]:
    return len(key), key


def count_bad_tasks(nodes: dict[Node, list[tuple[Tally, str]]]) -> None:
    """Each node has the tallies that may mention it, with its name in each."""
    for node, mentions in nodes.items():
        keys = {key: None for tally, name in mentions for key in tally.bad_keys.get(name, ())}
        if count := len(keys) + sum(tally.more_bad.get(name, 0) for tally, name in mentions):
            node.attributes["bad_tasks"] = count
            node.attributes["bad_task_keys"] = sorted(keys, key=_shortest_first)[:_MOST_NAMED]


class _Merger:
    def __init__(self, run: Run, began: int) -> None:
        self._run, self._began, self._names = run, began, UniqueNames()
        for name in (*run.nodes, *run.aliases):
            self._names.reserve(name)
        self._nodes: dict[tuple[Any, ...], Node] = {}
        self._signatures: dict[Node, dict[Any, Signature]] = {}
        self._inputs: dict[Node, dict[str, None]] = {}
        self._mentions: dict[Node, list[tuple[Tally, str]]] = {}
        self._results: dict[Likeness, Node] = {}
        self._loops = {(loop.header, loop.span): loop for loop in run.loops if loop.header == TASKS}
        self._parts: list[Run] = []

    def add(self, report: Report, device: str) -> None:
        part, tally, shift = report.run, report.tally, report.began - self._began
        taken: dict[tuple[Any, ...], int] = {}  # nodes of one worker stay apart
        nodes, offsets = dict[str, Node](), dict[str, int]()
        for name, node in part.nodes.items():
            identity = identity_of(node)
            taken[identity] = taken.get(identity, -1) + 1
            merged = nodes[name] = self._node((*identity, taken[identity]), node)
            offsets[name] = merged.totals.count
            if tally.failed and name not in tally.bad_keys and self._run.failure is None:
                node.totals.bad = 0  # but in attempts that do not count
            self._add_totals(merged, node)
            if name in tally.bad_keys:
                self._mentions.setdefault(merged, []).append((tally, name))
        for name, node in part.nodes.items():
            inputs = self._inputs[nodes[name]]
            for source, _, slot in (each.rpartition(":") for each in node.inputs):
                inputs[f"{nodes[source].name}:{slot}"] = None
        for alias, (name, slot_number) in part.aliases.items():
            if alias not in self._run.nodes:
                self._run.aliases.setdefault(alias, (nodes[name].name, slot_number))
        self._results |= {
            like: nodes[name] for like, name in tally.results.items() if name in nodes
        }
        if part.executions:
            self._adopt(report, nodes, offsets, device, shift)
        self._add_gaps(part)
        slowest = (t._replace(device=device, start=t.start + shift) for _, t in tally.slowest)
        self._run.workers.append(
            Worker(
                *(device, report.name, tally.tasks, tally.failed, tally.nanos),
                sum(node.totals.nanos for node in part.nodes.values()),
                part.peak.nbytes,
                tuple(sorted(slowest, key=lambda task: -task.nanos)),
            )
        )

    def _node(self, key: tuple[Any, ...], like: Node) -> Node:
        if (node := self._nodes.get(key)) is None:
            node = self._nodes[key] = like.copy()
            node.name, node.totals, node.trend = self._names.take(like.name), Totals(), []
            self._signatures[node], self._inputs[node] = {}, {}
        return node

    def _add_totals(self, node: Node, part: Node) -> None:
        if not node.totals.count:  # a later worker's execution indices would not fit it
            node.trend = part.trend
        for name in _SUMS:
            setattr(node.totals, name, getattr(node.totals, name) + getattr(part.totals, name))
        known = self._signatures[node]
        for each in part.signatures:
            if (same := known.get(key := (each.inputs, each.outputs))) is not None:
                same.count, same.nanos = same.count + each.count, same.nanos + each.nanos
            elif len(known) < _MOST_SIGNATURES:
                known[key] = replace(each)

    def _adopt(
        self,
        report: Report,
        nodes: dict[str, Node],
        offsets: dict[str, int],
        device: str,
        shift: int,
    ) -> None:
        part, passes = report.run, dict[tuple[LoopPass, ...], tuple[LoopPass, ...]]()
        part.events = [event for event in part.events if self._stands(event, report.tally)]
        first_task = self._loop(Loop(TASKS)).passes
        for loop in part.loops:
            merged = self._loop(loop)
            if loop.header != TASKS:
                merged.passes = max(merged.passes, loop.passes)
        self._loop(Loop(TASKS)).passes += report.tally.tasks + report.tally.failed

        def moved(one: LoopPass) -> LoopPass:
            loop, task = self._loop(one.loop), one.loop.tasks.get(one.number)
            if task is None:
                return LoopPass(loop, one.number)
            loop.tasks[first_task + one.number] = task._replace(
                device=device, start=task.start + shift
            )
            return LoopPass(loop, first_task + one.number)

        records: list[Execution | Tensor] = [*part.executions, *part.all_tensors]
        for record in records:
            name = record.node.name
            record.node, record.index = nodes[name], record.index + offsets[name]
            if record.passes not in passes:
                passes[record.passes] = tuple(map(moved, record.passes))
            record.passes = passes[record.passes]
            if isinstance(record, Tensor):
                record.time += shift
            else:
                record.start += shift
        self._run.sources = part.sources | self._run.sources
        self._parts.append(part)

    def _stands(self, event: Event, tally: Tally) -> bool:
        """What a failed attempt did counts only if its error ended the cell. It may be retried."""
        task, failure = event.execution.task, self._run.failure
        if event.kind == "exception":
            return failure is not None and event.details["error"] == [
                failure.type_name,
                failure.message,
            ]
        # Only a node's first bad execution has an event, which stands for any later ones.
        is_repeated = any(name in tally.bad_keys for name in _nodes_in(event))
        return failure is not None or task not in tally.failures or is_repeated

    def _loop(self, like: Loop) -> Loop:
        if (loop := self._loops.get((like.header, like.span))) is None:
            loop = self._loops[like.header, like.span] = Loop(like.header, like.span)
            self._run.loops.append(loop)
        return loop

    def _add_gaps(self, part: Run) -> None:
        run = self._run
        run.unseen += [each for each in part.unseen if each not in run.unseen]
        for gap in part.unchecked:
            kinds = [(known.what, known.reason) for known in run.unchecked]
            if (gap.what, gap.reason) not in kinds:
                run.unchecked.append(gap)
            else:
                at = kinds.index((gap.what, gap.reason))
                run.unchecked[at] = replace(gap, count=gap.count + run.unchecked[at].count)

    def finish(self, first_id: int) -> None:
        run, tasks = self._run, self._loop(Loop(TASKS))
        for node in self._nodes.values():
            node.signatures = list(self._signatures[node].values())
            node.inputs, run.nodes[node.name] = tuple(self._inputs[node]), node
            tasks.executions += node.totals.count
        own = sum(1 for task in tasks.tasks.values() if task.device == CPU)
        tasks.passes = max(tasks.passes, own + sum(w.tasks + w.failed for w in run.workers))
        count_bad_tasks(self._mentions)
        self._renumber(first_id)
        run.executions = sorted(
            [*run.executions, *(e for part in self._parts for e in part.executions)],
            key=lambda execution: execution.id,
        )
        tensors = [tensor for part in self._parts for tensor in part.all_tensors]
        run.all_tensors = sorted(
            [*run.all_tensors, *tensors], key=lambda t: (t.execution_id, t.slot)
        )
        run.kept_bytes += sum(tensor.layout.nbytes for tensor in tensors if tensor.has_value)
        events = [*run.events, *(event for part in self._parts for event in part.events)]
        # The op that raised in a worker says more than the call that raised its error again here.
        run.events = sorted(
            events, key=lambda event: ("error" in event.details, event.execution.id)
        )
        run.reindex(None)
        _link_arrivals(run, self._results, first_id)

    def _renumber(self, first_id: int) -> None:
        """By the time at which each began, which follows the tasks' order if the clocks agree."""
        moments: dict[tuple[int, int], int] = {}
        for number, part in enumerate(self._parts):
            times = {tensor.execution_id: tensor.time for tensor in part.all_tensors}
            times |= {each.id: each.start + each.nanos for each in part.executions}
            latest = -(1 << 62)
            for old in sorted(times):
                latest = moments[number, old] = max(latest, times[old])
        order = sorted(moments, key=lambda key: (moments[key], key))
        ids = {key: new for new, key in enumerate(order, first_id)}
        for number, part in enumerate(self._parts):
            for execution in part.executions:
                execution.id = ids[number, execution.id]
            for tensor in part.all_tensors:
                tensor.execution_id = ids[number, tensor.execution_id]


def _nodes_in(event: Event) -> list[str]:
    return [event.execution.node.name, *(tensor.node.name for tensor in event.execution.inputs)]


def _link_arrivals(run: Run, results: dict[Likeness, Node], first_id: int) -> None:
    """Give a bad value that came from another process an edge from the op that returned it."""
    for event in run.events:
        if event.execution.id < first_id or not is_arrival(event):
            continue
        for kind, made in list(event.details["made"].items()):
            output = next(t for t in event.execution.outputs if t.slot == made["slot"])
            if made.get("from_python"):
                nodes: Iterable[Node] = (n for like, n in results.items() if not like[0])
            else:
                same = output.health and results.get(
                    likeness(output.layout, output.health, output.norm)
                )
                nodes = [same] if same else []
            sources = (
                tensor for node in nodes for tensor in run.tensors_by_node.get(node.name, ())
            )
            source = next(
                (t for t in sources if kind in kinds_in(t.layout) and t is not output), None
            )
            if source is not None:
                _add_edge(event, source, kind)


def _add_edge(event: Event, source: Tensor, kind: str) -> None:
    execution, details = event.execution, event.details
    count = len(execution.arguments) - len(execution.node.keywords)
    before, keywords = execution.arguments[:count], execution.arguments[count:]
    at = len(replace(execution, arguments=before).inputs)
    execution.arguments = (*before, [source], *keywords)
    execution.node.inputs += (source.name,)
    event.operands = ()
    del details["made"][kind]
    for name, item in (("reads", [kind]), ("passes", [kind]), ("infs", infs_in(source.health))):
        details[name].insert(at, item)
    if details.get("routes") is not None:
        details["routes"].insert(
            at, {each: {"": [""]} if each == kind else {} for each in ("nan", "inf")}
        )
