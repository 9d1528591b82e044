"""Rewriting expressions, each where it stands, so that the order of evaluation is Python's."""

from __future__ import annotations

import ast
from collections.abc import Sequence
from typing import TypeVar

from nbdebug.capture import syntax
from nbdebug.capture.callees import Callee, Role
from nbdebug.capture.calls import CallSite
from nbdebug.capture.emitter import Emitter
from nbdebug.capture.gates import Gate
from nbdebug.capture.nodes import Target
from nbdebug.capture.operands import OperandTap, Use
from nbdebug.capture.resizing import ResizeTap
from nbdebug.capture.sites import Site
from nbdebug.capture.stores import GET_ITEM
from nbdebug.capture.syntax import at, changed, map_expressions, position_of
from nbdebug.ops import numpy as op_types
from nbdebug.run.live import Plain

S = TypeVar("S", bound=Site)
_Comprehension = ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp
_Suspension = ast.Yield | ast.YieldFrom | ast.Await
_MOST_METHOD_ARGUMENTS = 28  # past this, CPython does not compile a call as a method call

_OPERATORS = {
    kind: Callee(op_type, f"operator.{name}", Role.MAKER)
    for kind, (op_type, name) in op_types.OPERATORS.items()
}
_ATTRIBUTES = {
    name: Callee(op_type, f"numpy.ndarray.{name}", Role.MAKER)
    for name, op_type in op_types.ATTRIBUTES.items()
}


class Expressions:
    def __init__(self, emitter: Emitter) -> None:
        self.emit = emitter
        # A lambda or comprehension has gates of its own, and is shared by both sides of another.
        self._scopes: dict[ast.expr, ast.expr] = {}
        self._site_of: dict[ast.expr, Site] = {}

    def gated(self, node: ast.expr, guards: Sequence[str] = ()) -> ast.expr:
        """`plain if gate.cold else tapped`; tapped anyway while a guarded name is an array."""
        emit, function = self.emit, self.emit.context.function
        # These have no `finally`, so each evaluation marks its own start and end.
        is_root = function.kind in ("lambda", "genexpr") and emit.context.gate is None
        sites_before = len(function.sites)
        with emit.gating(node) as gate:
            tapped = self.tapped(node)
        has_inner_gates = len(function.sites) - sites_before > len(gate.sites)
        if is_root and (gate.sites or has_inner_gates):
            entered = emit.joined(node, ast.Or(), [emit.call(node, function, "enter"), tapped])
            tapped = emit.call(node, function, "leave", entered)
            gate.permanent = has_inner_gates
        if not gate.sites or gate.permanent or not self.repeats:
            return tapped
        tests = [
            emit.member(node, gate, "cold"),
            *(emit.is_array(node, n, negate=True) for n in guards),
        ]
        return at(node, ast.IfExp(emit.joined(node, ast.And(), tests), self.plain(node), tapped))

    @property
    def repeats(self) -> bool:
        """Whether the code here can run more than once, and so is worth a gate."""
        context = self.emit.context
        return context.function.kind != "module" or bool(context.loop or context.local_names)

    def plain(self, node: ast.expr) -> ast.expr:
        if isinstance(node, ast.Lambda | _Comprehension):
            return self._scope(node)
        return self._resuming(map_expressions(node, self.plain))

    def tapped(self, node: ast.expr) -> ast.expr:
        match node:
            case ast.Constant() | ast.Name():
                return node
            case _ if isinstance(node, ast.Lambda | _Comprehension):
                return self._scope(node)
            case ast.BinOp() | ast.UnaryOp() if syntax.is_constant(node):
                return node
            case ast.BinOp(left, operator, right) if not _is_text(left):
                site = self.site(node, _OPERATORS[type(operator)], 2)
                left, right = self.operands(site, [left, right], Use.TEMPORARY)
                return self._out(site, node, left=left, right=right)
            case ast.UnaryOp(operator, operand) if type(operator) in _OPERATORS:
                site = self.site(node, _OPERATORS[type(operator)], 1)
                return self._out(
                    site, node, operand=self.operands(site, [operand], Use.TEMPORARY)[0]
                )
            case ast.Compare(left, [comparison], [right]) if type(comparison) in _OPERATORS:
                site = self.site(node, _OPERATORS[type(comparison)], 2)
                left, right = self.operands(site, [left, right], Use.TEMPORARY)
                return self._out(site, node, left=left, comparators=[right])
            case ast.Subscript(value, index, ast.Load()):
                site = self.site(node, GET_ITEM, 2)
                value, index = self.operands(site, [value, index], Use.INDEXED, Use.TEMPORARY)
                return self._out(site, node, value=value, slice=index)
            case ast.Attribute(value, name, ast.Load()) if name in _ATTRIBUTES:
                site = self.site(node, _ATTRIBUTES[name], 1)
                return self._out(site, node, value=self.operands(site, [value], Use.INDEXED)[0])
            case ast.Call():
                return self._call(node)
            case ast.NamedExpr(ast.Name(name), value):
                with self.emit.within(target=Target(name)):
                    rewritten = changed(node, value=self.tapped(value))
                    self.name_result(value, self.emit.context.target)
                return rewritten
        return self._resuming(map_expressions(node, self.tapped))

    def name_result(
        self, node: ast.expr, target: Target | None, unpacked: Sequence[Target | None] = ()
    ) -> None:
        """Tell the site that gives a tapped expression's value what that value is assigned to."""
        if isinstance(node, ast.IfExp):
            for branch in (node.body, node.orelse):
                self.name_result(branch, target, unpacked)
        elif site := self._site_of.get(node):
            site.is_direct, site.target, site.unpacked = True, target, tuple(unpacked)
        self.name_entries(node, target)

    def name_entries(self, node: ast.expr, target: Target | None) -> None:
        """Name the ops in a tapped dict display by its keys: `params.W1`."""
        for key, value in syntax.entries_of(node):
            entry = Target(f"{target.label}.{key}" if target else key)
            for part in ast.walk(value):
                site = self._site_of.get(part) if isinstance(part, ast.expr) else None
                if site and site.target is target and site.function is self.emit.context.function:
                    site.target = entry
            self.name_result(value, entry)

    def site(self, node: ast.AST, callee: Callee, count: int) -> Site:
        emit = self.emit
        return self.placed(
            Site(self.gate, emit.context.loop, emit.span(node), position_of(node), callee, count)
        )

    def placed(self, site: S) -> S:
        site.target = self.emit.context.target
        site.texts = [""] * (site.last - site.first)
        return site

    @property
    def gate(self) -> Gate:
        assert self.emit.context.gate is not None
        return self.emit.context.gate

    def operands(
        self, site: Site, nodes: Sequence[ast.expr], *uses: Use, start: int = 1
    ) -> list[ast.expr]:
        """Tap operands in their order of evaluation. The last of `uses` serves for the rest."""
        tapped, last = [], None
        for number, node in enumerate(nodes):
            rewritten, tap = self.operand(
                site, start + number, node, uses[min(number, len(uses) - 1)]
            )
            tapped.append(rewritten)
            last = tap or last
        if last is not None:
            last.is_last = True
        return tapped

    def operand(
        self, site: Site, number: int, node: ast.expr, use: Use
    ) -> tuple[ast.expr, OperandTap | None]:
        site.texts[number] = self.emit.text(node)
        if isinstance(node, ast.Starred):
            value, tap = self.operand(site, number, node.value, use)
            return changed(node, value=value), tap
        if (constant := syntax.literal(node)) is not syntax.NOT_LITERAL:
            site.function.slots[site.first + number] = Plain(constant)
            return node, None
        tap, rewritten = self.operand_tap(site, number, node, use), self.tapped(node)
        if inner := self._site_of.get(node):
            inner.consumer = tap  # its `out` does the work of `arg`
            return rewritten, tap
        return self.emit.call(node, tap, "arg", rewritten), tap

    def operand_tap(self, site: Site, number: int, node: ast.expr, use: Use) -> OperandTap:
        if use is Use.TEMPORARY and isinstance(node, ast.Name):
            use = Use.NAMED
        is_local = syntax.root_name(node) in self.emit.context.local_names
        label = syntax.label_of(node) or "value"
        return OperandTap(
            site,
            site.first + number,
            use,
            label,
            is_local,
            self.emit.span(node),
            site.activations,
            use is not Use.NAMED,
        )

    def _out(self, site: Site, node: ast.expr, **operands: object) -> ast.expr:
        self._site_of[node] = site
        return self.emit.call(node, site, "out", changed(node, **operands))

    def _call(self, node: ast.Call) -> ast.expr:
        emit, values = self.emit, _argument_values(node)
        moved, label = _as_python_places_it(node), syntax.label_of(node.func)
        if label.endswith("ndarray.resize") and len(values) > 1:
            # A site would hold the array, here an argument. It comes back as a feed.
            resizing, tapped = ResizeTap(), list(map(self.tapped, values))
            tapped[0] = self._passed_through(tapped[0], resizing, "note")
            tapped[-1] = self._passed_through(tapped[-1], resizing, "release")
            return _with_arguments(node, tapped)
        site = self.placed(
            CallSite(self.gate, emit.context.loop, emit.span(node), position_of(moved), len(values))
        )
        site.keywords = tuple(keyword.arg or "**" for keyword in node.keywords)
        site.may_write = not op_types.WRITING_KEYWORDS.isdisjoint(site.keywords)
        site.callee_label = label.rpartition(".")[2]
        site.starred = tuple(
            site.first + 1 + n for n, a in enumerate(node.args) if isinstance(a, ast.Starred)
        )
        owner = node.func.value if isinstance(node.func, ast.Attribute) else node.func
        site.receiver = self.operand_tap(site, 0, owner, Use.ARGUMENT)
        site.receiver.is_last = all(syntax.literal(v) is not syntax.NOT_LITERAL for v in values)
        site.texts[0] = emit.text(owner)
        function = emit.call(node.func, site, "callee", self.tapped(node.func))
        tapped = self.operands(site, values, Use.ARGUMENT)
        self._site_of[node] = site
        if site.callee_label == "resize" and tapped:
            return emit.call(node, site, "out", self._resize(moved, function, tapped))
        return emit.call(node, site, "out", _with_arguments(changed(moved, func=function), tapped))

    def _resize(self, node: ast.Call, function: ast.expr, values: list[ast.expr]) -> ast.expr:
        emit, resizing = self.emit, ResizeTap()
        function = emit.call(node.func, resizing, "note", function)
        values = [*values[:-1], self._passed_through(values[-1], resizing, "release")]
        call = _with_arguments(changed(node, func=function), values)
        match node.func:
            case ast.Attribute(ast.Name(name) as owner):
                # From Python 3.14, even the bound method counts as one reference too many.
                test = emit.joined(node, ast.And(), [emit.is_array(owner, name), function])
                return at(node, ast.IfExp(test, _with_arguments(node, values), call))
        return call

    def _passed_through(self, argument: ast.expr, tap: ResizeTap, method: str) -> ast.expr:
        if isinstance(argument, ast.Starred):
            return changed(argument, value=self._passed_through(argument.value, tap, method))
        return self.emit.call(argument, tap, method, argument)

    def _resuming(self, node: ast.expr) -> ast.expr:
        if isinstance(node, _Suspension):
            return self.emit.call(node, self.emit.context.function, "resumed", node)
        return node

    def _scope(self, node: ast.Lambda | _Comprehension) -> ast.expr:
        if node not in self._scopes:
            rewritten = (
                self._lambda(node) if isinstance(node, ast.Lambda) else self._comprehension(node)
            )
            self._scopes[node] = rewritten
        return self._scopes[node]

    def defaults(self, arguments: ast.arguments) -> ast.arguments:
        return changed(
            arguments,
            defaults=[self.gated(value) for value in arguments.defaults],
            kw_defaults=[value and self.gated(value) for value in arguments.kw_defaults],
        )

    def _lambda(self, node: ast.Lambda) -> ast.expr:
        emit, arguments = self.emit, self.defaults(node.args)
        function = emit.add_function("lambda", "<lambda>", node.lineno)
        function.body = position_of(node.body)
        names = emit.context.local_names | syntax.local_names(node)
        with emit.within(function=function, local_names=names, loop=None, gate=None, target=None):
            body = self.gated(node.body, syntax.parameter_names(node.args))
        # Mentioning the taps, even with nothing to tap, is what marks the code as rewritten.
        marked = emit.joined(node.body, ast.Or(), [emit.member(node.body, function, "none"), body])
        return changed(node, args=arguments, body=marked)

    def _comprehension(self, node: _Comprehension) -> ast.expr:
        emit, first = self.emit, self.gated(node.generators[0].iter)
        targets = [generator.target for generator in node.generators]
        changes: dict[str, object] = {
            "local_names": emit.context.local_names | {"", *syntax.assigned_names(*targets)}
        }
        if isinstance(node, ast.GeneratorExp):
            function = emit.add_function("genexpr", "<genexpr>", node.lineno)
            changes |= {"function": function, "loop": None, "gate": None}
        generators, bound = list[ast.comprehension](), list[str]()
        with emit.within(**changes):
            for generator in node.generators:
                iterable = self.gated(generator.iter, bound) if generators else first
                bound = [*bound, *syntax.assigned_names(generator.target)]
                tests = [self.gated(test, bound) for test in generator.ifs]
                generators.append(changed(generator, iter=iterable, ifs=tests))
            fields = ("key", "value") if isinstance(node, ast.DictComp) else ("elt",)
            parts = {name: self._element(getattr(node, name), bound) for name in fields}
        return changed(node, generators=generators, **parts)

    def _element(self, node: ast.expr | None, bound: list[str]) -> ast.expr | None:
        """From Python 3.15 an element may be `*items`, and `**items` is a key with no value."""
        if isinstance(node, ast.Starred):
            return changed(node, value=self.gated(node.value, bound))
        return node and self.gated(node, bound)


def _argument_values(call: ast.Call) -> list[ast.expr]:
    return [*call.args, *(keyword.value for keyword in call.keywords)]


def _with_arguments(call: ast.Call, values: list[ast.expr]) -> ast.Call:
    count = len(call.args)
    keywords = [changed(k, value=v) for k, v in zip(call.keywords, values[count:], strict=True)]
    return changed(call, args=values[:count], keywords=keywords)


def _is_text(node: ast.expr) -> bool:
    return isinstance(node, ast.JoinedStr) or isinstance(syntax.literal(node), str | bytes)


def _as_python_places_it(call: ast.Call) -> ast.Call:
    """In a chain over several lines, Python reports a method call at the method's name."""
    method = call.func
    unpacks = any(isinstance(a, ast.Starred) for a in call.args) or not all(
        k.arg for k in call.keywords
    )
    many = len(call.args) + len(call.keywords) > _MOST_METHOD_ARGUMENTS
    if not isinstance(method, ast.Attribute) or method.end_lineno == call.lineno or unpacks or many:
        return call
    column = max((method.end_col_offset or 0) - len(method.attr), 0)
    return changed(call, lineno=method.end_lineno, col_offset=column)
