"""The backward pass, as ops that stand at the forward expressions whose gradients they work out.

One forward op may add many nodes to autograd's graph. Only those whose results leave that op get a
hook, and an op that only moves elements gets none. A pass with `create_graph` adds nodes too.
"""

from __future__ import annotations

import sys
import weakref
from collections.abc import Callable
from functools import partial
from threading import get_ident
from typing import Any

from nbdebug.arrays import lending, natures
from nbdebug.ops.frameworks import BACKWARD
from nbdebug.recorder import codes, rows
from nbdebug.recorder.core import Core
from nbdebug.recorder.recorder import Recorder
from nbdebug.recorder.rows import NodeLog, Row, Thread
from nbdebug.run.model import Node
from nbdebug.sources import frames
from nbdebug.sources.pytorch.parameters import Parameters

_KEY: Any = "nbdebug"  # in an autograd node's metadata
_FEWEST_PRUNED: int = 1_024
_NO_GRADIENTS: list[Any] = []
_MOST_FOLLOWED: int = 16  # passes with `create_graph`, since each adds hooks


class Inbox:
    """The gradients that have reached a forward op's results, or a leaf, in the latest pass."""

    backward: Backward
    leaf: Any  # the tensor
    task: int
    parts: list[Any]


class Hook:
    """It lives as long as its autograd node, or until the recording ends."""

    inbox: Inbox
    targets: list[Any]  # for each of the node's results: its Inbox, or None if it stays inside
    log: NodeLog
    forward: Row
    operands: list[Any]
    earlier: list[Any]  # for a higher derivative: the gradients that the one before was given
    thread: Thread
    thread_ident: int
    is_whole: bool  # it is its op's only node

    def run(self, given: Any, received: Any, /) -> None:
        backward = self.inbox.backward
        if backward.is_open and not (backward.core.is_closed or self.thread.is_muted):
            try:
                backward.passed(self, given, received)
            except Exception as error:
                frames.absorb(error)


class Task:
    """One backward pass."""

    number: int
    makes_graph: bool  # with `create_graph`, and it is among the first from its place
    caller: Any  # a `Caller`, or None
    started: int  # by the clock that stands still during ops
    leaves: list[Any]  # each an Inbox, and the gradient that its tensor had before
    ending: Any  # a weak reference to the callback, which autograd drops if the pass fails


class Backward:
    core: Core
    is_open: bool
    recorder: Any
    parameters: Parameters
    caller_in: Any
    torch: Any
    accumulator: Any  # the class of a leaf's node
    task_number: Any
    tasks: dict[int, Task]
    handles: list[Any]  # of the hooks
    prune_at: int
    logs: dict[Any, NodeLog]
    followed: dict[NodeLog, int]  # such passes, by their first op
    latest: list[Any]  # what reached the leaves in the latest pass, and any that was bad

    def __init__(
        self, recorder: Recorder, parameters: Parameters, caller_in: Callable[[Any], Any]
    ) -> None:
        self.recorder, self.core, self.parameters = recorder, recorder.core, parameters
        self.caller_in, self.is_open = caller_in, True
        self.torch = sys.modules["torch"]
        self.accumulator = self.torch._C._functions.AccumulateGrad
        self.task_number = self.torch._C._current_graph_task_id
        self.tasks, self.logs, self.followed, self.latest = {}, {}, {}, []
        self.handles, self.prune_at = [], _FEWEST_PRUNED

    def close(self) -> None:
        """A graph that outlives the recording must not keep its rows and their values."""
        hook: Hook
        inbox: Inbox | None
        self.is_open = False
        while self.handles:
            handle = self.handles.pop()
            if (run := (handle.hooks_dict_ref() or {}).pop(handle.id, None)) is not None:
                hook = run.__self__
                for inbox in [hook.inbox, *hook.targets]:
                    if inbox is not None:
                        inbox.parts = []
        self.recorder = self.caller_in = None
        self.parameters = Parameters.__new__(Parameters)  # an empty one
        self.tasks, self.logs, self.followed, self.latest = {}, {}, {}, []

    def follow(self, row: Row, value: Any, thread: Thread) -> None:
        """Hook the autograd nodes that are new in an op's result, or in a feed."""
        roots = self._new_roots(value)
        if not roots:
            return
        if row.log.is_move and len(roots) == 1:
            edges = roots[0].next_functions
            target = self._target(edges[0][0]) if len(edges) == 1 else None
            if target is not None:
                roots[0].metadata[_KEY] = target
                return
        self._hook_boundary(row, row.log, roots, thread, _NO_GRADIENTS)

    def _new_roots(self, value: Any) -> list[Any]:
        roots = []
        for tensor in value if issubclass(type(value), (tuple, list)) else (value,):
            root = self._grad_fn(tensor)
            if root is not None and self._inbox_in(root) is None:
                roots.append(root)
        return roots

    def _follow_gradients(self, hook: Hook, given: Any, parts: list[Any]) -> None:
        """The nodes that a backward op adds are for higher derivatives of the same forward op."""
        roots = self._new_roots(
            [each for each in given if lending.lend(each, False)[0] is not None]
        )
        if roots:
            self._hook_boundary(hook.forward, hook.log, roots, hook.thread, parts + hook.earlier)

    def _grad_fn(self, tensor: Any) -> Any:
        try:
            is_lent: bool = self.core.nature(tensor) == natures.LENT
            return lending.attribute(tensor, "grad_fn") if is_lent else None
        except RuntimeError:  # a view made under `no_grad`, whose base has been written since
            return None

    def _hook_boundary(
        self, row: Row, maker: NodeLog, roots: list[Any], thread: Thread, earlier: list[Any]
    ) -> None:
        inbox, operands, nodes = self._new_inbox(None), rows.arguments_of(row), []
        seen = set()
        for node in roots:
            if node not in seen:
                seen.add(node)
                nodes.append(node)
        ordinal: int = 0
        while ordinal < len(nodes):
            node, targets = nodes[ordinal], []
            is_boundary: bool = False
            for edge in node.next_functions:
                target = None if edge[0] in seen else self._target(edge[0])
                targets.append(target)
                is_boundary = is_boundary or target is not None
                if target is None and edge[0] is not None and edge[0] not in seen:
                    seen.add(edge[0])
                    nodes.append(edge[0])
            if is_boundary:
                hook: Hook = Hook.__new__(Hook)
                hook.inbox, hook.targets, hook.forward, hook.operands = (
                    inbox,
                    targets,
                    row,
                    operands,
                )
                hook.thread, hook.thread_ident = thread, get_ident()
                hook.is_whole, hook.earlier = len(nodes) == 1, earlier
                hook.log = self._log(maker, node.name(), ordinal)
                self.handles.append(node.register_hook(hook.run))
            ordinal += 1
        for node in nodes:
            node.metadata[_KEY] = inbox
        if len(self.handles) > self.prune_at:
            self.handles = [each for each in self.handles if each.hooks_dict_ref() is not None]
            self.prune_at = 2 * len(self.handles) + _FEWEST_PRUNED

    def _new_inbox(self, leaf: Any) -> Inbox:
        inbox: Inbox = Inbox.__new__(Inbox)
        inbox.backward, inbox.leaf, inbox.task, inbox.parts = self, leaf, -1, []
        return inbox

    def _inbox_in(self, node: Any) -> Any:
        inbox: Inbox | None = node.metadata.get(_KEY)
        return inbox if inbox is not None and inbox.backward is self else None

    def _target(self, node: Any) -> Any:
        """The inbox of an earlier op's node, or of a leaf."""
        if node is None:
            return None
        inbox = self._inbox_in(node)
        if inbox is None and type(node) is self.accumulator:
            leaf = node.variable
            inbox = node.metadata[_KEY] = self._new_inbox(leaf)
            self.parameters.note_in_graph(leaf)
        return inbox

    def _log(self, forward: NodeLog, op_type: str, ordinal: int) -> NodeLog:
        log: NodeLog | None = self.logs.get((forward, op_type, ordinal))
        if log is None:
            with self.core.lock:
                log = self.recorder.add_node(_node_for(self.recorder, forward.node, op_type))
            assert log is not None
            log.is_bulky = self.parameters.is_bulky()
            self.logs[forward, op_type, ordinal] = log
        return log

    def passed(self, hook: Hook, given: Any, received: Any) -> None:
        """An autograd node has worked out `given` from `received`."""
        target: Inbox | None
        output: Row
        core, thread, inbox = self.core, hook.thread, hook.inbox
        ended: int = core.now()
        number: int = self.task_number()
        task: Task | None = self.tasks.get(number)
        if task is None:
            task = self._begin(number, hook)
        parts = inbox.parts if inbox.task == number else []
        values: list[Any] = [None] * len(given)
        how: int = codes.COMPUTED
        has_any: bool = False
        for slot in range(len(given)):
            target, gradient = hook.targets[slot], given[slot]
            if target is None or gradient is None:
                if task.makes_graph and target is not None and target.leaf is not None:
                    self.parameters.note_differentiated(target.leaf)
                continue
            if hook.is_whole and parts and gradient is received[0]:  # as a sum hands it on
                self._deliver(task, target, parts)
                continue
            lent = lending.lend(gradient, True)
            if lent[0] is None:
                self.recorder.note_unchecked("gradients", _UNREAD, hook.log.node.span)
                continue
            values[slot], has_any = lent[0], True
            known = core.storage.operand(lent[0])
            if type(known) is Row and known.log.tag is not None:  # the program's `backward` made it
                parts = [*parts, known]
            how = codes.FOUND if lent[1] == natures.WRITTEN else how
        if has_any:
            row = rows.new_row()
            rows.add_argument(row, rows.new_group(list, parts + hook.earlier))
            for operand in hook.operands:
                rows.add_argument(row, operand)
            rows.add_argument(row, hook.forward if rows.has_output(hook.forward) else None)
            row.log, row.where, row.thread = hook.log, hook.forward.where, thread.number
            row.ended, row.nanos = ended, ended - thread.spent - task.started
            thread.in_ops += row.nanos
            core.record(row, values, how, None)
            for output in rows.outputs_of(row):
                self._deliver(task, hook.targets[output.form.treatment.slot], [output])
                if output.form.traits & codes.BAD and len(self.latest) < 8:
                    self.latest.append(output)
            if core.storage.dead.has_any():
                core.sweep()
            if task.makes_graph:
                self._follow_gradients(hook, given, parts)
            thread.spent = core.now() - task.started

    def _begin(self, number: int, hook: Hook) -> Task:
        task = self.tasks[number] = Task()
        task.number, task.leaves, self.latest = number, [], []
        count: int = self.followed.get(hook.log, 0)
        task.makes_graph = count < _MOST_FOLLOWED and self.torch.is_grad_enabled()
        if task.makes_graph:
            self.followed[hook.log] = count + 1
        # On an accelerator, hooks run in other threads while the caller waits.
        task.caller = self.caller_in(sys._current_frames().get(hook.thread_ident))
        task.started = self.core.now() - hook.thread.spent
        if task.caller is not None:
            task.started = task.caller.started(task.started)
        ending = partial(self.end, task, hook)
        task.ending = weakref.ref(ending, partial(self.tasks.pop, number))
        self.torch.autograd.Variable._execution_engine.queue_callback(ending)
        return task

    def _deliver(self, task: Task, target: Inbox, parts: list[Any]) -> None:
        if target.task != task.number:
            target.task, target.parts = task.number, []
            if target.leaf is not None:
                task.leaves.append((target, self.parameters.earlier_gradient(target.leaf)))
        target.parts += parts

    def end(self, task: Task, hook: Hook) -> None:
        inbox: Inbox
        if not self.is_open or self.core.is_closed:
            return
        try:
            caller, started = task.caller, self.core.now()
            where = hook.forward.where if caller is None else caller.where
            node_for = partial(_gradient_node, caller, hook.log.node)
            for inbox, before in task.leaves:
                self.parameters.add_gradient(inbox.leaf, inbox.parts, before, node_for, where)
                firsts = self.latest[:8]
                self.latest += [part for part in inbox.parts if part not in firsts]
            hook.thread.spent += self.core.now() - started
        except Exception as error:
            frames.absorb(error)


_UNREAD = "they are sparse, or belong to a function transform"


def _node_for(recorder: Recorder, forward: Node, op_type: str) -> Node:
    op_type = op_type.rpartition(":")[2]
    node = Node(recorder.names.take(f"{forward.name}/{op_type}"), op_type)
    node.callee, node.device = BACKWARD + op_type, forward.device
    node.span, node.expression, node.stack = forward.span, forward.expression, forward.stack
    texts = forward.attributes.get("arguments", ())
    node.attributes = {"phase": "backward", "forward": forward.name}
    node.attributes["arguments"] = ["the gradient", *texts, forward.expression]
    if "forward" in forward.attributes:  # it is a backward op itself
        node.attributes |= {key: forward.attributes[key] for key in ("forward", "arguments")}
        node.attributes["order"] = forward.attributes.get("order", 1) + 1
    for name in forward.attributes.keys() & {"layer", "inner_expression"}:
        node.attributes[name] = forward.attributes[name]
    return node


def _gradient_node(caller: Any, fallback: Node, name: str) -> Node:
    node = Node(name, "Gradient", callee=BACKWARD + "Gradient")
    node.span, node.stack = fallback.span, fallback.stack
    if caller is not None:
        node = caller.node(name, "Gradient", node.callee)
    node.attributes["call"], node.expression = node.expression, name
    node.attributes["phase"] = "backward"
    return node
