"""Scopes and nodes for Python code, named after functions and assignment targets.

    h = np.tanh(x @ w)             `h`, and `h/MatMul` for the part that has no name
    the same in `f`, called twice  `f/h` and `f_1/h`
    a second assignment to `h`     `h_1`, which watches and name filters for `h` match too
    a[1:] = x * 2                  `a/Mul`, and `a/SetItem` for the part that is written
    self.w = ..., d["W1"] = ...    `w` and `d.W1`
    return np.exp(z), in `f`       `f/Exp`; after `p = f(z)`, `p` finds it too
    q, r = np.linalg.qr(a)         `Qr:0` and `Qr:1`, or `q` and `r`
    an op in `layer(x)`            `layer/...`, if `layer` is an object or a lambda
    a lambda that a library calls  `lambda/...`
    an array from outside          its variable's name
    an array written in parts      `out/final`, as the cell left it

Recursion is folded into one scope. If there are more chains of calls than the budget allows, the
later ones share their nodes, in the scope `_`.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from nbdebug import ops
from nbdebug.instrument import table
from nbdebug.instrument.table import Position, Target
from nbdebug.ops.tables import PACKAGES
from nbdebug.recorder import codes, rows
from nbdebug.recorder.recorder import Recorder
from nbdebug.recorder.rows import NodeLog, Stale
from nbdebug.run.model import Node
from nbdebug.run.source import Frame, Span
from nbdebug.sources.frames import Activation, Callee, Function, Scope

_MOST_DEPTH = 60
_FOLDED = "There were too many call paths for the budget, so later ones share their nodes, in `_`."


class Naming:
    def __init__(self, recorder: Recorder, is_users: Callable[[str], bool]) -> None:
        self._is_users = is_users
        self.entry: Function | None = None  # the function that stands for a cell
        self._recorder = recorder
        self._scopes: dict[tuple[Scope | None, Position | None, Function, Any], Scope] = {}
        self._logs: dict[tuple[Scope, table.Site, str], NodeLog] = {}
        self._stems: dict[tuple[str, Target], str] = {}
        self._feeds: dict[tuple[str, str], NodeLog] = {}
        self._scope_of: dict[NodeLog, Scope] = {}

    def scope(
        self, function: Function, caller: Activation | None, call: Position | None, layer: Any
    ) -> Scope:
        """`layer` is that of the module being called, if it is one."""
        parent = caller.scope if caller else None
        outer = parent.layer if parent else None
        is_forward, layer = layer is not None and function.info.name == "forward", layer or outer
        if (known := self._scopes.get((parent, call, function, layer))) is not None:
            return known
        ancestor = parent
        while ancestor is not None and ancestor.layer is layer:
            # Recursion is folded, so it adds no nodes however deep it goes.
            if ancestor.function is function and (
                ancestor is parent or ancestor.call == call or len(ancestor.stack) > _MOST_DEPTH
            ):
                return ancestor
            ancestor = ancestor.parent
        prefix, stack = (parent.prefix, parent.stack) if parent else ("", ())
        name = layer.name_within(outer) if is_forward else _scope_name(function, caller, call)
        is_librarys = not self._is_users(function.info.file)
        outer_call = _outer_call(parent, call) if is_librarys else None
        if not self._recorder.has_room_for(len(self._scopes)):
            if _FOLDED not in (notes := self._recorder.control.notes):
                notes.append(_FOLDED)
            parent, call, prefix, stack, layer = None, (0, 0, 0, 0), "_/", (), None
        elif parent and call and parent.outer_call is None:
            info = parent.function.info
            stack = (*stack, Frame(info.file, call[0] + info.shift, info.name))
        if (scope := self._scopes.get(key := (parent, call, function, layer))) is None:
            is_entry = function is self.entry and parent is None
            is_helper = outer_call is not None and not is_forward
            if function.info.kind not in ("module", "genexpr") and not (is_entry or is_helper):
                prefix = self._recorder.names.take(prefix + name) + "/"
            scope = self._scopes[key] = Scope(function, prefix, stack, parent, call)
            scope.layer, scope.outer_call = layer, outer_call
        return scope

    def log(self, scope: Scope, site: table.Site, callee: Callee, is_named: bool) -> NodeLog:
        """The node for a site in a scope. If `is_named`, it may take its target's bare name."""
        if (log := self._logs.get((scope, site, callee.name))) is None:
            log = self._logs[scope, site, callee.name] = self._add(scope, site, callee, is_named)
        log.tag, scope.logs[site.index] = callee, log
        return log

    def _add(self, scope: Scope, site: table.Site, callee: Callee, is_named: bool) -> NodeLog:
        recorder, target = self._recorder, site.target
        stem = self.stem(scope, target) if target else ""
        takes_stem = target and is_named and site.is_direct and not target.is_part
        if takes_stem and stem not in recorder.logs and stem not in recorder.aliases:
            name = stem
        else:
            name = recorder.names.take(
                (f"{stem}/" if stem else scope.prefix) + _clean(callee.op_type)
            )
        is_link = callee.name.startswith(PACKAGES)
        span = site.link if is_link and site.link else site.span
        node = node_in(scope, span, name, callee.op_type)
        node.callee, node.keywords = callee.name, site.keywords
        node.attributes["arguments"] = site.texts[callee.skipped :]
        log = recorder.add_node(node)
        self._scope_of[log] = scope
        if name == stem and target:
            _note_variable(log, name, scope.prefix + target.label)
        return log

    def add_named(self, scope: Scope, span: Span, name: str, op_type: str) -> NodeLog:
        return self._recorder.add_node(node_in(scope, span, name, op_type))

    def stem(self, scope: Scope, target: Target) -> str:
        if target.is_part:
            return scope.prefix + target.label
        key = scope.prefix, target
        if key not in self._stems:
            self._stems[key] = self._recorder.names.take(scope.prefix + target.label)
        return self._stems[key]

    def alias(self, scope: Scope, site: table.Site, target: Target, value: Any) -> None:
        """Let `p = softmax(z)` or `q, r = qr(a)` name the output that the call made."""
        recorder, found = self._recorder, self._recorder.core.operand(value)
        if found is None or target.is_part:
            return
        row = rows.row_of(found)
        made_in = self._scope_of.get(row.log)
        while made_in is not None and made_in.parent is not scope:
            made_in = made_in.parent
        if (made_in and made_in.call == site.position) or row.log is scope.logs[site.index]:
            name = self.stem(scope, target)
            if name not in recorder.logs and name not in recorder.aliases:
                _note_variable(row.log, name, scope.prefix + target.label)
                recorder.add_alias(name, row, value)

    def feed(self, scope: Scope, label: str, span: Span, op_type: str) -> NodeLog:
        if (log := self._feeds.get((label, op_type))) is None:
            node = node_in(scope, span, self._recorder.names.take(label), op_type)
            node.kind = "feed" if op_type == "Feed" else "op"
            log = self._feeds[label, op_type] = self._recorder.add_node(node)
        return log

    def note_variables(self, namespace: dict[str, Any]) -> None:
        """Say which tensor each variable holds, recording arrays that were filled part by part."""
        recorder, storage = self._recorder, self._recorder.core.storage
        for name, value in storage.among(namespace):
            if name.startswith("_"):
                continue
            found = recorder.core.operand(value)
            is_table = found is not None and found.form.traits & codes.TABLE
            if isinstance(found, Stale) or (is_table and storage.change_to(value, found)):
                if not recorder.control.checks or recorder.control.halt:
                    continue
                made = rows.row_of(found).log.node
                node = Node(
                    recorder.names.take(f"{name}/final"), "Identity", "final", expression=name
                )
                node.span, node.stack = made.span, made.stack
                log, outside = recorder.add_node(node), recorder.core.outside
                found = recorder.record(log, [found], [value], outside, codes.FOUND)
                recorder.control.halt = None
            if found is not None:
                recorder.variables[name] = found


def _scope_name(function: Function, caller: Activation | None, call: Position | None) -> str:
    """The function's name; for a lambda, a constructor or `__call__`, what the caller calls it."""
    name: str = function.info.name
    if name not in ("<lambda>", "__init__", "__call__"):
        return name.strip("<>")
    site = caller.scope.function.site_at.get(call) if caller and call else None
    # Otherwise the call at that site is to a library, which has called this back.
    if caller and site and caller.slots[site.first - 1].is_quiet:
        label: str = site.info.callee_label
        if label and label not in ops.members("plumbing") and not label.startswith("__"):
            return label
    if function.info.kind == "lambda":
        return "lambda"
    plain = function.flags.plain
    owner: str = plain.co_qualname.split(".")[-2:][0] if plain else ""
    return owner if owner.isidentifier() else name


def _note_variable(log: NodeLog, name: str, variable: str) -> None:
    """Let a regex for `w` find `w_1`, the next statement that assigns to that variable."""
    if name != variable:
        log.aliases += (variable,)
        log.node.attributes["variable"] = variable


def node_in(scope: Scope, span: Span, name: str, op_type: str) -> Node:
    """An op inside a library's module stands at the user's call, and its own code is a detail."""
    info = scope.function.info
    stack = (*scope.stack, Frame(info.file, span.line, info.name))
    node = Node(name, op_type, span=span, expression=info.source.segment(span), stack=stack)
    if scope.outer_call is not None:
        node.attributes["inner_expression"] = node.expression
        (node.span, node.expression), node.stack = scope.outer_call, scope.stack
    if scope.layer is not None:
        node.attributes["layer"] = scope.layer.name
    return node


def _outer_call(parent: Scope | None, call: Position | None) -> tuple[Span, str] | None:
    if parent is None or call is None or parent.outer_call is not None:
        return parent.outer_call if parent else None
    info, site = parent.function.info, parent.function.site_at.get(call)
    line = call[0] + info.shift
    span = site.info.span if site else Span(info.file, line, 0, line, len(info.source.line(line)))
    return span, info.source.segment(span).strip()


def _clean(op_type: str) -> str:
    if op_type.isalnum():
        return op_type
    return "".join(c if c.isalnum() or c in "._" else "_" for c in op_type) or "call"
