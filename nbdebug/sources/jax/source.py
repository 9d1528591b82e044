"""One recording's view of JAX. A call that takes or gives pytrees is one node."""

from __future__ import annotations

import sys
from collections.abc import Callable
from functools import partial
from types import MethodType
from typing import Any

import numpy as np

from nbdebug import ops
from nbdebug.arrays import natures
from nbdebug.arrays.jax import is_on_host
from nbdebug.instrument.table import Target
from nbdebug.recorder import codes, rows
from nbdebug.recorder.recorder import Recorder
from nbdebug.recorder.rows import NodeLog, Row
from nbdebug.run.model import Node
from nbdebug.sources.frames import Activation, Callee
from nbdebug.sources.jax.interpreter import CannotReplay
from nbdebug.sources.jax.places import Place, Places
from nbdebug.sources.jax.replay import replay
from nbdebug.sources.jax.review import Remark, Review
from nbdebug.sources.jax.trees import leaves_of, new_leaves, own_class_in, paths_in
from nbdebug.sources.naming import Naming
from nbdebug.sources.operands import OperandTap
from nbdebug.sources.sites import Site


class JaxSource:
    def __init__(self, recorder: Recorder, naming: Naming, is_users: Callable[[Any], bool]) -> None:
        self._recorder, self._core = recorder, recorder.core
        self._naming, self._is_users = naming, is_users
        self._jax = sys.modules["jax"]
        self._remarked: set[tuple[Any, ...]] = set()
        self._reviewed: set[NodeLog] = set()  # with nothing in them that another call could change
        self._donated: dict[int, Any] = {}  # by id: copies of the running call's arrays

    def describe_tree(self, act: Activation, tap: OperandTap, tree: Any) -> Any:
        """An argument as a Group of its arrays; None if it has none."""
        leaves = leaves_of(self._core, tree)
        if not leaves:
            return None
        found, paths = list(map(self._core.operand, leaves)), None
        for at in [at for at, each in enumerate(found) if each is None] if None in found else ():
            paths = paths or paths_in(self._core, tree)
            label = (act.scope.prefix if tap.info.is_local else "") + tap.info.label + paths[at]
            log = self._naming.feed(act.scope, label, tap.info.span, "Feed")
            log.node.expression = tap.info.label + paths[at]
            known = self._core.operand(leaves[at])  # it may be in the tree twice
            found[at] = known or tap.feed_as(act, leaves[at], None, log)
        return rows.new_group(list, found)

    def spare(self, tree: Any) -> None:
        """Copy an argument that the call may be about to take over, in case a replay needs it."""
        leaves = [each for each in leaves_of(self._core, tree) or () if is_on_host(each)]
        if self._core.checks and sum(each.nbytes for each in leaves) <= self._core.retention.limit:
            self._donated.update({id(each): np.array(each) for each in leaves})

    def tree_outputs(self, act: Activation, site: Site, callee: Callee, row: Row, tree: Any) -> Any:
        """As `Site.outputs`."""
        new, last = new_leaves(self._core, tree)
        if last is None:
            return None
        if is_on_host(last):  # the check would wait anyway, and the time is the call's
            last.block_until_ready()
        if callee.is_compiled:
            row.reads |= codes.TENSOR  # if only those that it closed over
            self._recorder.look_inside = partial(self._replayed, act, site, tree)
        return new

    def end_tree_call(self, act: Activation, site: Site, row: Row, tree: Any) -> None:
        self._recorder.look_inside = None
        if row.index == 0 and self._core.nature(tree) != natures.ARRAY:
            self._name_leaves(act, site, tree)
        is_due = not row.index & (row.index - 1) and row.log not in self._reviewed
        if is_due and self._core.checks and act.slots[site.first - 1].is_compiled:
            self._review(act, site, row)
        self._donated = {}

    def note_traced_update(self, act: Activation, site: Site, callee: Callee) -> None:
        """`x.at[i].set(v)` on a tracer. Its node has no values, but shows if it is thrown away."""
        if (key := (site.info.span, callee.name)) not in self._remarked:
            self._remarked.add(key)
            log = self._naming.log(act.scope, site.info, callee, False)
            self._recorder.record(log, [], [], act.pass_in(site.loop))

    def _name_leaves(self, act: Activation, site: Site, tree: Any) -> None:
        info, parts = site.info, [(site.info.target if site.info.is_direct else None, tree)]
        if info.unpacked and issubclass(type(tree), (tuple, list)):
            parts = list(zip(info.unpacked, tree, strict=False))
        for target, part in parts:
            leaves = leaves_of(self._core, part) or ()
            for path, leaf in zip(paths_in(self._core, part), leaves, strict=False):
                if target is not None and path and not target.is_part:
                    self._naming.alias(act.scope, info, Target(target.label + path), leaf)

    def _traced(self, act: Activation, site: Site) -> tuple[Any, list[Any]]:
        """The call's jaxpr and its flat arguments. No Python of the program's is traced again."""
        function, arguments, keywords = _call_at(act, site)
        with self._jax.no_tracing(True):
            traced = function.trace(*arguments, **keywords)
        info = function._jit_info
        static = {number + len(arguments) * (number < 0) for number in info.static_argnums}
        given = tuple(each for at, each in enumerate(arguments) if at not in static)
        named = {key: each for key, each in keywords.items() if key not in info.static_argnames}
        flat = [*getattr(traced, "_consts", ()), *traced.in_tree.flatten_up_to((given, named))]
        return traced.jaxpr, flat

    def _replayed(self, act: Activation, site: Site, tree: Any, row: Row) -> list[Row]:
        call = row.log.node
        try:
            with self._recorder.muted():
                jaxpr, flat = self._traced(act, site)
                arrays = [self._donated.get(id(each), each) for each in flat]
                if any(hasattr(each, "is_deleted") and each.is_deleted() for each in arrays):
                    raise CannotReplay("its arguments were donated, and no copy could be kept")
                places, results = Places(call, self._is_users), self._jax.tree.leaves(tree)
                add_node = partial(self._add_equation, call)
                with self._jax.debug_nans(False), self._jax.debug_infs(False):
                    traced = jaxpr, flat, arrays
                    return replay(self._recorder, row, places, traced, results, add_node)
        except Exception as error:  # JAX's own, as for a jaxpr that it no longer has
            why = (
                str(error)
                if isinstance(error, CannotReplay)
                else f"JAX raised {type(error).__name__}"
            )
            call.attributes["replay"] = f"The inside of the call could not be replayed: {why}."
            return []

    def _add_equation(self, call: Node, place: Place, primitive: str) -> NodeLog:
        return self._add_node(call, place, f"jax.lax.{primitive.replace('-', '_')}")

    def _add_node(self, call: Node, place: Place, callee: str) -> NodeLog:
        op_type = ops.describe_call(callee)[0]
        node = Node(self._recorder.names.take(f"{call.name}/{op_type}"), op_type, callee=callee)
        node.span, node.expression, node.stack = place.span, place.expression, place.stack
        node.attributes = {"value_type": "ArrayImpl", "jitted": call.name, "passes": place.passes}
        node.attributes["phase"] = "backward" if place.is_backward else "forward"
        return self._recorder.add_node(node)

    def _review(self, act: Activation, site: Site, row: Row) -> None:
        call = row.log.node
        if name := own_class_in(self._core, _call_at(act, site)[1:], self._is_users, 0):
            reason = f"to look in it for indices out of bounds would run {name}'s code again"
            self._recorder.note_unchecked(f"`{call.expression}`", reason, call.span)
            self._reviewed.add(row.log)
            return
        review = Review(Places(call, self._is_users))
        try:
            with self._recorder.muted():
                jaxpr, flat = self._traced(act, site)
                review.read(jaxpr, [self._donated.get(id(each), each) for each in flat])
        except Exception as error:  # as above
            reason = f"its jaxpr could not be read for indices out of bounds ({error!r:.80})"
            self._recorder.note_unchecked(f"`{call.expression}`", reason, call.span)
            review.has_indices = False
        if not review.has_indices:
            self._reviewed.add(row.log)
        for remark in review.remarks:
            if (key := (remark.place.span, remark.callee, remark.event)) not in self._remarked:
                self._remarked.add(key)
                self._record_remark(call, row, remark)

    def _record_remark(self, call: Node, row: Row, remark: Remark) -> None:
        """As ops with no values, for the verdict to judge as it would eager ones."""
        log = self._add_node(call, remark.place, remark.callee)
        noted = self._recorder.record(log, [], [], row.where)
        if remark.source is not None:
            softmax = self._add_node(call, remark.source, "jax.nn.softmax")
            self._recorder.record(softmax, [], [], row.where)
            log.node.attributes["first_operand"] = softmax.node.name
        if remark.details is not None:
            log.node.attributes["is_masked"] = remark.is_masked
            self._recorder.add_event(noted, remark.event, remark.details)


def _call_at(act: Activation, site: Site) -> tuple[Any, list[Any], dict[str, Any]]:
    """The jitted function that a site has just called, and the very arguments."""
    held = act.held or ()
    slots = range(site.first, site.last)
    function, *values = (held[at][0] if held[at] else act.slots[at] for at in slots)
    count, arguments = len(values) - len(site.info.keywords), list[Any]()
    keywords: dict[str, Any] = {}
    for slot, value in zip(slots[1:], values[:count], strict=False):
        arguments += value if slot in site.info.starred else [value]
    for name, value in zip(site.info.keywords, values[count:], strict=True):
        keywords |= value if name == "**" else {name: value}
    if type(function) is MethodType:
        return function.__func__, [function.__self__, *arguments], keywords
    return function, arguments, keywords
