"""Rewriting expressions, each where it stands, so that the order of evaluation is Python's."""

from __future__ import annotations

import ast
import sys
from collections.abc import Sequence
from typing import Any

from nbdebug.instrument import syntax
from nbdebug.instrument.emitter import Emitter
from nbdebug.instrument.syntax import at, changed, map_expressions, position_of
from nbdebug.instrument.table import (
    Elements,
    Gate,
    Loop,
    Operand,
    Resize,
    Sentry,
    Site,
    Target,
    Use,
)
from nbdebug.ops.numpy import ATTRIBUTES, NOT_COLUMNS, NOT_TABLES, OPERATORS, WRITING_KEYWORDS
from nbdebug.run.source import Span

_Comprehension = ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp
_Scope = ast.Lambda | _Comprehension
_Leaf = ast.Name | ast.Constant
_Suspension = ast.Yield | ast.YieldFrom | ast.Await
_MOST_METHOD_ARGUMENTS = 28  # past this, CPython does not compile a call as a method call
_LONGEST_CHAIN = 45  # characters before a method's arguments, past which its own part is shown
# They stop at the next call, which must not be a tap.
_DEBUGGERS = ("breakpoint", "set_trace", "runcall")
GET_ITEM, GET_ATTRIBUTE = "operator.getitem", "operator.getattr"


class Expressions:
    def __init__(self, emitter: Emitter) -> None:
        self.emit = emitter
        # A lambda or comprehension has gates of its own, and is shared by both sides of another.
        self._scopes: dict[ast.expr, ast.expr] = {}
        self._site_of: dict[ast.expr, Site] = {}
        self._iterated: dict[ast.expr, tuple[ast.expr, Loop | None]] = {}  # by `zip` and the like

    def gated(
        self, node: ast.expr, names: Sequence[str] = (), *, is_kept: bool = False
    ) -> ast.expr:
        """`plain if gate.cold else tapped`.

        `names` are variables that nothing else looks at. `is_kept` says the same of the value.
        """
        emit, function = self.emit, self.emit.context.function
        # These have no `finally`, so each evaluation marks its own start and end.
        is_root = function.kind in ("lambda", "genexpr") and emit.context.gate is None
        sites_before = len(function.sites)
        with emit.gating(node) as gate:
            tapped = self.tapped(node)
        has_inner_gates = len(function.sites) - sites_before > len(gate.sites)
        if is_root and (gate.sites or has_inner_gates):
            entered = emit.joined(node, ast.Or(), [emit.call(node, function, "enter"), tapped])
            tapped = emit.call(node, function, "leave_with", entered)
            tapped = emit.joined(node, ast.Or(), [emit.flag(node, function, "none"), tapped])
        gate.permanent = (is_root and has_inner_gates) or not self.repeats
        if not gate.sites or gate.permanent:
            return tapped
        looks = [emit.looked_at(node, Sentry(function, n)) for n in names if not emit.is_timed]
        is_cold = emit.joined(node, ast.And(), [emit.is_cold(node, gate), *looks])
        plain = self.watched(node, gate) if is_kept else self.plain(node)
        return at(node, ast.IfExp(is_cold, plain, tapped))

    @property
    def repeats(self) -> bool:
        """Whether the code here can run more than once, and so is worth a gate."""
        context = self.emit.context
        return context.function.kind != "module" or bool(context.loop or context.local_names)

    def plain(self, node: ast.expr) -> ast.expr:
        if isinstance(node, _Leaf):
            return node
        if isinstance(node, _Scope):
            return self._scope(node)
        return self._resuming(map_expressions(node, self.plain))

    def watched(self, node: ast.expr, gate: Gate, *, is_discarded: bool = False) -> ast.expr:
        """The plain side of a gate, with a sentry on each result that it keeps or passes on."""

        def watch(part: ast.expr) -> ast.expr:
            return self.watched(part, gate)

        match node:
            case _ if self.emit.is_timed:
                return self.plain(node)
            case ast.Call(function) if is_discarded:  # as `out.append(a / b)`
                values = list(map(watch, _argument_values(node)))
                return _with_arguments(changed(node, func=self.plain(function)), values)
            case ast.Tuple() | ast.List() | ast.Dict() | ast.Starred() | ast.Yield():
                return self._resuming(map_expressions(node, watch))
            case ast.IfExp(test, body, orelse):
                return changed(node, test=self.plain(test), body=watch(body), orelse=watch(orelse))
        if node not in self._site_of or is_discarded:
            return self.plain(node)
        sentry = Sentry(gate.function, syntax.label_of(node) or "value", gate)
        return self.emit.call(node, sentry, "see", self.plain(node))

    def tapped(self, node: ast.expr) -> ast.expr:
        match node:
            case ast.Constant() | ast.Name():
                return node
            case _ if isinstance(node, _Scope):
                return self._scope(node)
            case ast.BinOp() | ast.UnaryOp() if syntax.is_constant(node):
                return node
            case ast.BinOp(left, operator, right) if not _is_text(left):
                site = self.site(node, "op", _operator(operator), 2)
                site.is_simple = all(isinstance(n, _Leaf) for n in (left, right))
                left, right = self.operands(site, [left, right], "temporary")
                return self._out(site, node, left=left, right=right)
            case ast.UnaryOp(operator, operand) if type(operator) in OPERATORS:
                site = self.site(node, "op", _operator(operator), 1)
                return self._out(site, node, operand=self.operands(site, [operand], "temporary")[0])
            case ast.Compare(left, [comparison], [right]) if type(comparison) in OPERATORS:
                site = self.site(node, "op", _operator(comparison), 2)
                left, right = self.operands(site, [left, right], "temporary")
                return self._out(site, node, left=left, comparators=[right])
            case ast.Subscript(value, index, ast.Load()):
                site = self.site(node, "op", GET_ITEM, 2)
                value, index = self.operands(site, [value, index], "indexed", "temporary")
                return self._out(site, node, value=value, slice=index)
            case ast.Attribute(value, name, ast.Load()) if name in ATTRIBUTES:
                site = self.site(node, "op", f"numpy.ndarray.{name}", 1)
                return self._out(site, node, value=self.operands(site, [value], "indexed")[0])
            case ast.Attribute(value, name, ast.Load()) if _may_be_column(node):
                site, label = self.site(node, "op", GET_ATTRIBUTE, 2), at(node, ast.Constant(name))
                value, _ = self.operands(site, [value, label], "attributed")
                site.texts[2] = name
                return self._out(site, node, value=value)
            case ast.Call(function) if syntax.label_of(function).rpartition(".")[2] in _DEBUGGERS:
                call = _with_arguments(node, list(map(self.tapped, _argument_values(node))))
                warning = self.emit.call(function, self.emit.context.function, "debugging")
                return changed(
                    call, func=self.emit.joined(function, ast.Or(), [warning, call.func])
                )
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
        function = self.emit.context.function
        for key, value in syntax.entries_of(node):
            entry = Target(f"{target.label}.{key}" if target else key)
            for part in ast.walk(value):
                site = self._site_of.get(part) if isinstance(part, ast.expr) else None
                if site and site.target is target and site.gate.function is function:
                    site.target = entry
            self.name_result(value, entry)

    def site(self, node: ast.AST, kind: Any, callee: str, operand_count: int) -> Site:
        context = self.emit.context
        function, gate = context.function, context.gate
        assert gate is not None
        first = function.slot_count + 1
        function.slot_count = first + 1 + operand_count
        site = Site(
            kind,
            gate,
            context.loop,
            self.emit.span(node),
            position_of(node),
            callee,
            len(function.sites),
            first,
            function.slot_count,
            context.comprehensions if sys.version_info < (3, 12) else 0,
            context.target,
            [""] * (1 + operand_count),
            is_marker=syntax.is_marker(node),
        )
        function.sites.append(site)
        gate.sites.append(site)
        return site

    def operands(
        self, site: Site, nodes: Sequence[ast.expr], *uses: Use, start: int = 1
    ) -> list[ast.expr]:
        """Tap operands in their order of evaluation. The last of `uses` serves for the rest."""
        tapped, last = [], None
        for number, node in enumerate(nodes):
            use = uses[min(number, len(uses) - 1)]
            rewritten, operand = self.operand(site, start + number, node, use)
            tapped.append(rewritten)
            last = operand or last
        if last is not None:
            last.is_last = True
        return tapped

    def operand(
        self, site: Site, number: int, node: ast.expr, use: Use
    ) -> tuple[ast.expr, Operand | None]:
        site.texts[number] = self.emit.text(node)
        if isinstance(node, ast.Starred):
            value, operand = self.operand(site, number, node.value, use)
            return changed(node, value=self.unpacking(node.value, value, None)), operand
        if (constant := syntax.literal(node)) is not syntax.NOT_LITERAL:
            site.gate.function.literals[site.first + number] = constant
            return node, None
        operand, rewritten = self.operand_entry(site, number, node, use), self.tapped(node)
        if inner := self._site_of.get(node):
            inner.consumer = operand  # its `out` does the work of `arg`
        else:
            rewritten = self.emit.call(node, operand, self._tap("arg"), rewritten)
        if node in self._iterated:
            rewritten = self._iterating(node, rewritten, *self._iterated[node], site)
        return rewritten, operand

    def operand_entry(self, site: Site, number: int, node: ast.expr, use: Use) -> Operand:
        if use == "temporary" and isinstance(node, ast.Name):
            use = "named"
        is_local = syntax.root_name(node) in self.emit.context.local_names
        label = syntax.label_of(node) or "value"
        return Operand(site, site.first + number, use, label, is_local, self.emit.span(node))

    def unpacking(self, node: ast.expr, tapped: ast.expr, target: ast.expr | None) -> ast.expr:
        """Tap `state` in `x, y = state` or in `f(*state)`."""
        if syntax.is_display(node):
            return tapped
        elements = self._elements(node, syntax.unpacked_names(target) or [None], is_loop=False)
        for site in elements.sites[1:]:  # the first counts the runs for all
            site.gate.sites.remove(site)
        return self.emit.call(node, elements, "unpack", tapped)

    def iterable(self, node: ast.expr, target: ast.expr, statement: Loop | None) -> ast.expr:
        """Rewrite what a `for` statement or a comprehension iterates over."""
        parts = syntax.zipped(node, target)
        self._iterated.update({part: (item, statement) for part, item in parts})
        rewritten = self.gated(node)
        return rewritten if parts else self._iterating(node, rewritten, target, statement, None)

    def _iterating(
        self,
        node: ast.expr,
        tapped: ast.expr,
        target: ast.expr,
        loop: Loop | None,
        call: Site | None,
    ) -> ast.expr:
        if syntax.is_display(node) or self.emit.is_timed:  # these taps could never rest
            return tapped
        names = syntax.unpacked_names(target)
        with self.emit.gating(node, permanent=True):
            elements = self._elements(node, names or [target], is_loop=True)
        elements.has_rows, elements.statement, elements.through = bool(names), loop, call
        for site in elements.sites if loop else ():
            site.loop = loop
        return self.emit.call(node, elements, "iterate", tapped)

    def _elements(
        self, node: ast.expr, targets: Sequence[ast.expr | None], *, is_loop: bool
    ) -> Elements:
        sites = []
        for target in targets:
            sites.append(site := self.site(target or node, "op", GET_ITEM, 2))
            site.texts[1] = self.emit.text(node)
            if named := target and syntax.target_of(target):
                site.is_direct, site.target = True, named
        return Elements(self.operand_entry(sites[0], 1, node, "named"), sites, is_loop)

    def _out(self, site: Site, node: ast.expr, **operands: object) -> ast.expr:
        self._site_of[node] = site
        return self.emit.call(node, site, "out", changed(node, **operands))

    def _call(self, node: ast.Call) -> ast.expr:
        emit, values = self.emit, _argument_values(node)
        moved, label = _as_python_places_it(node), syntax.label_of(node.func)
        if label.endswith("ndarray.resize") and len(values) > 1:
            # A site would hold the array, here an argument. It comes back as a feed.
            resizing, tapped = Resize(), list(map(self.tapped, values))
            tapped[0] = self._passed_through(tapped[0], resizing, "note")
            tapped[-1] = self._passed_through(tapped[-1], resizing, "release")
            return _with_arguments(node, tapped)
        site = self.site(node, "call", "", len(values))
        site.position = position_of(moved)
        site.keywords = tuple(keyword.arg or "**" for keyword in node.keywords)
        site.may_write = not WRITING_KEYWORDS.isdisjoint(site.keywords)
        site.link = self._link(node, site.span)
        site.callee_label = label.rpartition(".")[2]
        site.starred = tuple(
            site.first + 1 + n for n, a in enumerate(node.args) if isinstance(a, ast.Starred)
        )
        owner = node.func.value if isinstance(node.func, ast.Attribute) else node.func
        site.receiver = self.operand_entry(site, 0, owner, "argument")
        site.receiver.is_last = all(syntax.literal(v) is not syntax.NOT_LITERAL for v in values)
        site.texts[0] = emit.text(owner)
        function = emit.call(node.func, site, self._tap("callee"), self._callable(node.func))
        tapped = self.operands(site, values, "argument")
        self._site_of[node] = site
        if site.callee_label == "resize" and tapped:
            return emit.call(node, site, "out", self._resize(moved, function, tapped))
        return emit.call(node, site, "out", _with_arguments(changed(moved, func=function), tapped))

    def _tap(self, name: str) -> str:
        return f"timed_{name}" if self.emit.is_timed else name

    def _link(self, call: ast.Call, whole: Span) -> Span | None:
        method = call.func
        if not isinstance(method, ast.Attribute) or isinstance(method.value, ast.Name):
            return None
        end = self.emit.span(method)
        if end.end_line == whole.line and end.end_column - whole.column < _LONGEST_CHAIN:
            return None
        column = end.end_column - len(method.attr)
        has_dot = self.emit.source.line(end.end_line)[column - 1 : column] == "."
        return whole._replace(line=end.end_line, column=column - has_dot)

    def _callable(self, node: ast.expr) -> ast.expr:
        is_method = isinstance(node, ast.Attribute)
        return map_expressions(node, self.tapped) if is_method else self.tapped(node)

    def _resize(self, node: ast.Call, function: ast.expr, values: list[ast.expr]) -> ast.expr:
        emit, resizing = self.emit, Resize()
        function = emit.call(node.func, resizing, "note", function)
        values = [*values[:-1], self._passed_through(values[-1], resizing, "release")]
        call = _with_arguments(changed(node, func=function), values)
        match node.func:
            case ast.Attribute(ast.Name(name) as owner):
                # From Python 3.14, even the bound method counts as one reference too many.
                is_array = emit.call(owner, resizing, "is_plain_array", emit.load(owner, name))
                test = emit.joined(node, ast.And(), [is_array, function])
                return at(node, ast.IfExp(test, _with_arguments(node, values), call))
        return call

    def _passed_through(self, argument: ast.expr, entry: Resize, tap: str) -> ast.expr:
        if isinstance(argument, ast.Starred):
            return changed(argument, value=self._passed_through(argument.value, entry, tap))
        return self.emit.call(argument, entry, tap, argument)

    def _resuming(self, node: ast.expr) -> ast.expr:
        emit, context = self.emit, self.emit.context
        if not isinstance(node, _Suspension):
            return node
        context.function.suspends = True
        if context.line and isinstance(node, ast.Yield):
            value = node.value or at(node, ast.Constant(None))
            given = changed(node, value=emit.call(node, context.function, "leave_lines", value))
            node = emit.call(node, context.line, "come_back", given)
        elif context.line:
            node = emit.call(node, context.line, "resume", node)
        return emit.call(node, context.function, "resumed", node)

    def _scope(self, node: _Scope) -> ast.expr:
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
        function.body, function.parameters = position_of(node.body), syntax.parameters(node.args)
        with emit.inside(function, local_names=emit.names_inside(node), target=None):
            body = self.gated(node.body, function.parameters)
        if not function.sites:  # mentioning the flags is what marks the code as rewritten
            body = emit.joined(node.body, ast.Or(), [emit.flag(node.body, function, "none"), body])
        return emit.call(node, function, "made", changed(node, args=arguments, body=body))

    def _comprehension(self, node: _Comprehension) -> ast.expr:
        emit, outermost = self.emit, node.generators[0]
        first = self.gated(outermost.iter) if outermost.is_async else None
        first = first or self.iterable(outermost.iter, outermost.target, None)
        targets = [generator.target for generator in node.generators]
        names = emit.context.local_names | {"", *syntax.assigned_names(*targets)}
        if isinstance(node, ast.GeneratorExp):
            function = emit.add_function("genexpr", "<genexpr>", node.lineno)
            scope = emit.inside(function, local_names=names)
        else:
            scope = emit.within(local_names=names, comprehensions=emit.context.comprehensions + 1)
        generators, bound = list[ast.comprehension](), list[str]()
        with scope:
            for generator in node.generators:
                iterable = self.gated(generator.iter, bound) if generators else first
                if not syntax.is_range(generator.iter):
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
        return node and self.gated(node, bound, is_kept=True)


def _operator(operator: ast.AST) -> str:
    return f"operator.{OPERATORS[type(operator)][1]}"


def _may_be_column(node: ast.Attribute) -> bool:
    owner = node.value
    is_known = isinstance(owner, ast.Name) and owner.id in NOT_TABLES
    return not (is_known or node.attr in NOT_COLUMNS or node.attr.startswith("_"))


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
