"""Rewriting statements: functions, loops, assignments and stores."""

from __future__ import annotations

import ast
import sys
from collections.abc import Callable, Sequence
from typing import Any, TypeGuard

from nbdebug.instrument import syntax
from nbdebug.instrument.emitter import Emitter
from nbdebug.instrument.expressions import GET_ITEM, Expressions
from nbdebug.instrument.syntax import at, changed, position_of, target_of
from nbdebug.instrument.table import Gate, Line, Loop, Sentry, Site
from nbdebug.ops.numpy import OPERATORS, WRITING_ATTRIBUTES

_Function = ast.FunctionDef | ast.AsyncFunctionDef
_Loop = ast.For | ast.AsyncFor | ast.While
_Store = ast.Subscript | ast.Attribute
_UNTIMED = ast.Pass | ast.Break | ast.Global | ast.Nonlocal | ast.Try | ast.TryStar
_MOST_HEADER = 80


class Statements:
    def __init__(self, emitter: Emitter) -> None:
        self.emit = emitter
        self.expressions = Expressions(emitter)
        self._over_ranges: set[Loop] = set()

    def top_level(self, body: list[ast.stmt]) -> list[ast.stmt]:
        head, rest = _split_head(body)
        return [*head, self._framed(self.block(rest), rest, rest[0])] if rest else head

    def valued(self, node: ast.Expr, keep: Callable[[Any], None]) -> list[ast.stmt]:
        """A top-level expression, whose value is given to `keep`."""
        emit, value = self.emit, self.expressions.gated(node.value)
        body: list[ast.stmt] = [
            changed(node, value=at(node, ast.Call(emit.constant(node, keep), [value], [])))
        ]
        if emit.is_timed:
            body.insert(0, emit.mark(node, self._line_of(node), "begin"))
        return [self._framed(body, [node], node)]

    def block(self, body: Sequence[ast.stmt]) -> list[ast.stmt]:
        rewrite = self._timed if self.emit.is_timed else self._statement
        return [rewritten for node in body for rewritten in rewrite(node)]

    def _timed(self, node: ast.stmt) -> list[ast.stmt]:
        emit, loop = self.emit, self.emit.context.loop
        if isinstance(node, ast.Continue) and loop:
            return [*self._back_to_header(node, loop), node]
        if isinstance(node, _UNTIMED):
            return self._statement(node)
        with emit.within(line=(line := self._line_of(node))):
            rewritten = self._statement(node)
        if isinstance(node, _Loop):  # its passes are what is counted
            return [emit.mark(node, line, "resume"), *rewritten]
        if isinstance(whole := rewritten[0], ast.With | ast.AsyncWith):  # leaving may take time
            whole.body.append(emit.mark(whole.body[-1], line, "resume"))
        is_fused = emit.fuse(rewritten[0], line)
        return rewritten if is_fused else [emit.mark(node, line, "begin"), *rewritten]

    def _line_of(self, node: ast.stmt) -> Line:
        last: ast.AST = node
        match node:
            case ast.For(_, last) | ast.AsyncFor(_, last) | ast.Match(last):
                pass
            case ast.If(last) | ast.While(last):
                pass
            case ast.With(items) | ast.AsyncWith(items):
                last = items[-1].context_expr
            case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
                last = changed(node, end_lineno=node.lineno, end_col_offset=node.col_offset)
        return Line(self.emit.context.function, self.emit.span(node, last))

    def _back_to_header(self, node: ast.AST, loop: Loop) -> list[ast.stmt]:
        """The time to get the next item is the header's. A `range` takes less than the mark."""
        if loop.line is None or loop in self._over_ranges:
            return []
        return [self.emit.mark(node, loop.line, "resume")]

    def _statement(self, node: ast.stmt) -> list[ast.stmt]:
        emit, gated = self.emit, self.expressions.gated
        match node:
            case ast.FunctionDef() if _is_stencil(node):
                return [node]
            case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
                return [self._definition(node)]
            case ast.For() | ast.AsyncFor() | ast.While():
                return self._loop(node)
            case ast.Assign():
                return self._assignment(node)
            case ast.AugAssign():
                return self._update(node)
            case ast.AnnAssign(target, _, ast.expr() as value) if _is_store(target):
                stores: list[Site] = []
                with emit.gating(node, permanent=True):
                    targets, value = self._pair(target, [], value, node, stores)
                return [changed(node, target=targets[0], value=value), *self._done(node, stores)]
            case ast.AnnAssign(target, _, value) if value is not None:
                with emit.within(target=target_of(target)):
                    rewritten = changed(node, value=gated(value, is_kept=True))
                    self.expressions.name_result(value, emit.context.target)
                return [rewritten]
            case ast.Expr(value):
                return self._expression(node, value)
            case ast.Return(value) if value is not None:
                rewritten_value = gated(value)
                self.expressions.name_entries(value, None)
                return [changed(node, value=rewritten_value)]
            case ast.If(test, body, orelse):
                return [
                    changed(
                        node, test=gated(test), body=self.block(body), orelse=self.block(orelse)
                    )
                ]
            case ast.With(items, body) | ast.AsyncWith(items, body):
                items = [changed(item, context_expr=gated(item.context_expr)) for item in items]
                ended = emit.statement(body[-1], emit.context.function, "with_ended")
                return [changed(node, items=items, body=self.block(body)), ended]
            case ast.Try() | ast.TryStar():
                return [self._try(node)]
            case ast.Match(subject, cases):
                subject = gated(subject)
                cases = [
                    changed(
                        case, guard=case.guard and gated(case.guard), body=self.block(case.body)
                    )
                    for case in cases
                ]
                return [changed(node, subject=subject, cases=cases)]
            case ast.Assert() | ast.Raise():
                return [syntax.map_expressions(node, gated)]
            case ast.Import() | ast.ImportFrom() if getattr(node, "is_lazy", False):
                return [emit.apart(node)]  # Python refuses one inside `try`
            case ast.Import() | ast.ImportFrom():
                return [node, emit.statement(node, emit.context.function, "imported")]
        return [node]

    def _expression(self, node: ast.Expr, value: ast.expr) -> list[ast.stmt]:
        emit, expressions = self.emit, self.expressions
        with emit.gating(node, permanent=not expressions.repeats) as gate:
            tapped: list[ast.stmt] = [changed(node, value=expressions.tapped(value))]
        expressions.name_entries(value, None)
        if gate.permanent or not gate.sites:
            return tapped
        plain = changed(node, value=expressions.watched(value, gate, is_discarded=True))
        return [at(node, ast.If(emit.is_cold(node, gate), [plain], tapped))]

    def _definition(self, node: _Function | ast.ClassDef) -> ast.stmt:
        emit, is_class = self.emit, isinstance(node, ast.ClassDef)
        decorators = [self.expressions.gated(item) for item in node.decorator_list]
        fields: dict[str, object] = {"decorator_list": decorators}
        line = syntax.first_line_of(node)
        function = emit.add_function("class" if is_class else "def", node.name, line)
        function.suspends = isinstance(node, ast.AsyncFunctionDef)
        if not isinstance(node, ast.ClassDef):
            fields["args"] = self.expressions.defaults(node.args)
            function.parameters = syntax.parameters(node.args)
            decorators.append(emit.constant(node, function, "made"))
        head, rest = _split_head(node.body)
        with emit.inside(
            function,
            local_names=emit.names_inside(node),
            class_name=node.name if is_class else emit.context.class_name,
            target=None,
        ):
            first = rest[0] if rest else node.body[0]
            body = self.block(rest) or [at(first, ast.Pass())]
            body[:0] = self._sentries(first, function.parameters if function.sites else ())
            return changed(node, body=[*head, self._framed(body, rest, first)], **fields)

    def _sentries(self, node: ast.AST, names: Sequence[str]) -> list[ast.stmt]:
        """Look at variables that have just been bound, if some of the function has gone cold."""
        emit, function = self.emit, self.emit.context.function
        looks = [emit.guarding(node, Sentry(function, n)) for n in names if not emit.is_timed]
        return [emit.when(node, emit.flag(node, function, "cooled"), *looks)] if looks else []

    def _framed(self, tapped: list[ast.stmt], body: list[ast.stmt], node: ast.stmt) -> ast.stmt:
        """Tell the taps when a frame ends, and let an exception leave it from the line that raised.

        After a handler, the frame's own line is the handler's, and IPython's tracebacks show that
        one. So the exception is raised once more, by a bare `raise` placed on its line.
        """
        emit, function = self.emit, self.emit.context.function
        again: ast.stmt = at(node, ast.Raise())
        if function.kind == "module":  # a stop ends here
            is_stop = emit.call(node, function, "failed")
            noted = [emit.when(node, at(node, ast.UnaryOp(ast.Not(), is_stop)), again)]
        else:
            is_active = emit.flag(node, function, "activations")
            noted = [emit.when(node, is_active, emit.statement(node, function, "raised")), again]
        last = body[-1] if body else node
        leave = emit.when(
            last, emit.flag(last, function, "activations"), emit.statement(last, function, "leave")
        )
        ending = [leave]
        if emit.is_timed:
            tapped = [emit.mark(node, function, "enter_lines"), *tapped]
            ending = [leave, emit.mark(last, function, "leave_lines")]
            if function.kind == "def" and not function.suspends:
                ending = [emit.when(last, emit.ask(last, function, "leave_activated"), leave)]
        watched = at(
            node, ast.Try(tapped, [at(node, ast.ExceptHandler(None, None, noted))], [], ending)
        )
        cases = []
        for line in syntax.lines_run_by(body):
            here = ast.Pass(lineno=line, col_offset=0, end_lineno=line, end_col_offset=0)
            pattern = at(here, ast.MatchValue(at(here, ast.Constant(line))))
            cases.append(ast.match_case(pattern, None, [at(here, ast.Raise())]))
        if not cases:
            return watched
        subject: ast.expr = ast.Call(emit.constant(node, sys.exception), [], [])
        for name in ("__traceback__", "tb_lineno"):
            subject = ast.Attribute(at(node, subject), name, ast.Load())
        in_place = [at(node, ast.Match(at(node, subject), cases)), again]
        return at(
            node, ast.Try([watched], [at(node, ast.ExceptHandler(None, None, in_place))], [], [])
        )

    def _try(self, node: ast.Try | ast.TryStar) -> ast.stmt:
        body, function = self.block(node.body), self.emit.context.function
        handlers = [
            changed(
                h, body=[self.emit.statement(h.body[0], function, "caught"), *self.block(h.body)]
            )
            for h in node.handlers
        ]
        orelse, finalbody = self.block(node.orelse), self.block(node.finalbody)
        return changed(node, body=body, handlers=handlers, orelse=orelse, finalbody=finalbody)

    def _loop(self, node: _Loop) -> list[ast.stmt]:
        emit, context = self.emit, self.emit.context
        head = node.test if isinstance(node, ast.While) else node.iter
        span = emit.span(node, head)
        header = " ".join(emit.source.segment(span).split())
        header = header if len(header) <= _MOST_HEADER else header[: _MOST_HEADER - 1] + "…"
        start = node.test if isinstance(node, ast.While) else node.body[0]
        reach = position_of(start)[:2], position_of(node.body[-1])[2:]
        depth = context.loop.depth + 1 if context.loop else 1
        loop = Loop(context.function, context.loop, header, span, depth, reach, context.line)
        if isinstance(node, ast.For) and syntax.is_range(head):
            self._over_ranges.add(loop)
        context.function.loops.append(loop)
        context.function.depth = max(context.function.depth, loop.depth)
        before, fields = [], dict[str, object]()
        if isinstance(node, ast.While):
            nothing = at(node, ast.Constant(None))
            before = [emit.statement(head, loop, "begin", nothing)]
        elif isinstance(node, ast.For):
            iterable = self.expressions.iterable(head, node.target, loop)
            fields["iter"] = emit.call(head, loop, "begin", iterable)
        else:
            fields["iter"] = emit.call(head, loop, "begin", self.expressions.gated(head))
        with emit.within(loop=loop):
            if isinstance(node, ast.While):
                fields["test"] = self.expressions.gated(head)
            body = self.block(node.body)
            if not isinstance(node, ast.While):
                stores: list[Site] = []
                with emit.gating(node.target, permanent=True):
                    fields["target"] = self._target(node.target, stores)
                bound = [] if syntax.is_range(head) else syntax.assigned_names(node.target)
                body[:0] = [*self._done(node.target, stores), *self._sentries(node.target, bound)]
        if emit.is_timed:
            body += self._back_to_header(node.body[-1], loop)
        elif loop.parent is None:
            last = node.body[-1]
            ending = emit.when(
                last, emit.flag(last, loop, "stopping"), emit.statement(last, loop, "end_pass")
            )
            body = [at(node.body[0], ast.Try(body, [], [], [ending]))]
        one = at(head, ast.Constant(1))
        count = at(head, ast.AugAssign(emit.flag(head, loop, "count", store=True), ast.Add(), one))
        advance = emit.statement(head, loop, "advance")
        if emit.is_timed:
            body.insert(0, emit.when(head, emit.ask(head, loop, "is_hot_pass"), advance))
        else:
            body[:0] = [count, emit.when(head, emit.flag(head, loop, "hot"), advance)]
        return [*before, changed(node, body=body, orelse=self.block(node.orelse), **fields)]

    def _assignment(self, node: ast.Assign) -> list[ast.stmt]:
        emit = self.emit
        first, stores = node.targets[0], list[Site]()
        with emit.gating(node) as gate:
            if _is_pairwise(node):
                assert isinstance(first, ast.Tuple) and isinstance(node.value, ast.Tuple)
                pairs = [
                    self._pair(target, [], value, target, stores)
                    for target, value in zip(first.elts, node.value.elts, strict=True)
                ]
                targets: list[ast.expr] = [changed(first, elts=[pair[0][0] for pair in pairs])]
                value: ast.expr = changed(node.value, elts=[pair[1] for pair in pairs])
            else:
                targets, value = self._pair(first, node.targets[1:], node.value, node, stores)
        tapped = [changed(node, targets=targets, value=value), *self._done(node, stores)]
        return self._gated(node, gate, tapped, node.targets)

    def _done(self, node: ast.AST, stores: list[Site]) -> list[ast.stmt]:
        return [self.emit.statement(node, store, "done") for store in stores]

    def _pair(
        self,
        first: ast.expr,
        others: list[ast.expr],
        value: ast.expr,
        whole: ast.AST,
        stores: list[Site],
    ) -> tuple[list[ast.expr], ast.expr]:
        """Tap a value and the targets that it is assigned to. `whole` is the source of a store."""
        emit, expressions = self.emit, self.expressions
        with emit.within(target=target_of(first)):
            if _is_store(first):
                site = self._store_site(first, whole, stores)
                tapped = expressions.operand(site, 3, value, "temporary")[0]
                targets = [self._store_target(site, first)]
            else:
                tapped, targets = expressions.tapped(value), [self._target(first, stores)]
                if isinstance(first, ast.Tuple | ast.List) and not others:
                    tapped = expressions.unpacking(value, tapped, first)
            unpacked = (
                [target_of(item) for item in first.elts] if isinstance(first, ast.Tuple) else []
            )
            starred = any(isinstance(item, ast.Starred) for item in getattr(first, "elts", ()))
            expressions.name_result(value, emit.context.target, [] if starred else unpacked)
            return [*targets, *(self._target(other, stores) for other in others)], tapped

    def _target(self, node: ast.expr, stores: list[Site]) -> ast.expr:
        """Tap a target whose value cannot be told from the syntax."""
        if _is_store(node):
            with self.emit.within(target=target_of(node)):
                return self._store_target(self._store_site(node, node, stores), node)
        if isinstance(node, ast.Tuple | ast.List):
            return changed(node, elts=[self._target(item, stores) for item in node.elts])
        return syntax.map_expressions(node, self.expressions.tapped)

    def _store_site(self, node: _Store, whole: ast.AST, stores: list[Site]) -> Site:
        callee = "operator.setitem" if isinstance(node, ast.Subscript) else "builtins.setattr"
        stores.append(site := self.expressions.site(node, "store", callee, 3))
        site.span = self.emit.span(whole)
        return site

    def _store_target(self, site: Site, node: _Store) -> ast.expr:
        start = 3 if site.kind == "update" else 1
        if isinstance(node, ast.Attribute):
            operands = [node.value, at(node, ast.Constant(node.attr))]
            owner, _ = self.expressions.operands(site, operands, "target", start=start)
            site.texts[start + 1] = repr(node.attr)
            return changed(node, value=owner)
        if (key := syntax.literal(node.slice)) is not syntax.NOT_LITERAL:
            site.key = key
        value, index = self.expressions.operands(
            site, [node.value, node.slice], "target", "key", start=start
        )
        return changed(node, value=value, slice=index)

    def _update(self, node: ast.AugAssign) -> list[ast.stmt]:
        emit, expressions, target = self.emit, self.expressions, node.target
        reread = [emit.load(target, target.id)] if isinstance(target, ast.Name) else []
        with emit.gating(node) as gate, emit.within(target=target_of(target)):
            callee = f"operator.i{OPERATORS[type(node.op)][1].rstrip('_')}"
            site = expressions.site(node, "update", callee, 4)
            site.is_direct = True
            site.old = expressions.operand_entry(site, 1, target, "named")
            site.texts[1] = emit.text(target)
            rewritten: ast.expr = target
            if isinstance(target, ast.Subscript):
                rewritten = self._store_target(site, target)
                site.part = expressions.site(target, "op", GET_ITEM, 0)
                site.part.texts += site.texts[3:]
                gate.sites.remove(site.part)
            elif isinstance(target, ast.Attribute):
                site.key = _mangled(target.attr, emit.context.class_name)
                rewritten = changed(
                    target, value=expressions.operand(site, 3, target.value, "owner")[0]
                )
            value = expressions.operands(site, [node.value], "temporary", start=2)[0]
        peek, done = ("peek_at", "done_with") if reread else ("peek", "done")
        value = emit.joined(node.value, ast.Or(), [emit.call(target, site, peek, *reread), value])
        tapped = [
            changed(node, target=rewritten, value=value),
            emit.statement(node, site, done, *reread),
        ]
        return self._gated(node, gate, tapped, [target])

    def _gated(
        self,
        node: ast.Assign | ast.AugAssign,
        gate: Gate,
        tapped: list[ast.stmt],
        targets: list[ast.expr],
    ) -> list[ast.stmt]:
        """`if gate.cold:` the plain statement, and a look at whether it gave a tensor after all."""
        emit, names = self.emit, syntax.assigned_names(*targets)
        gate.permanent = not self.expressions.repeats
        if gate.permanent or not gate.sites:
            return tapped
        plain = syntax.map_expressions(node, self.expressions.plain)
        if not names:
            plain.value = self.expressions.watched(node.value, gate)
        names = [] if emit.is_timed else names
        looks = [emit.guarding(node, Sentry(gate.function, name, gate)) for name in names]
        return [at(node, ast.If(emit.is_cold(node, gate), [plain, *looks], tapped))]


def _split_head(body: list[ast.stmt]) -> tuple[list[ast.stmt], list[ast.stmt]]:
    """A docstring and `from __future__` lines, which must stay first, and the rest."""
    count = 0
    for node in body:
        match node:
            case ast.Expr(ast.Constant(str())) if not count:
                count += 1
            case ast.ImportFrom("__future__"):
                count += 1
            case _:
                break
    return body[:count], body[count:]


def _is_store(target: ast.expr) -> TypeGuard[_Store]:
    """Whether assigning to this changes an array, if that is what it is part of."""
    return isinstance(target, ast.Subscript) or (
        isinstance(target, ast.Attribute) and target.attr in WRITING_ATTRIBUTES
    )


def _is_pairwise(node: ast.Assign) -> bool:
    match node:
        case ast.Assign([ast.Tuple(targets)], ast.Tuple(values)) if len(targets) == len(values):
            return not any(isinstance(item, ast.Starred) for item in (*targets, *values))
    return False


def _is_stencil(function: ast.FunctionDef) -> bool:
    """numba's `@stencil` reads a function's bytecode at once, and with no event to listen for."""
    labels = map(syntax.label_of, function.decorator_list)
    return any(label.rpartition(".")[2] == "stencil" for label in labels)


def _mangled(name: str, class_name: str) -> str:
    private = name.startswith("__") and not name.endswith("__") and class_name.strip("_")
    return f"_{class_name.lstrip('_')}{name}" if private else name
