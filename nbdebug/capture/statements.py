"""Rewriting statements: functions, loops, assignments and stores."""

from __future__ import annotations

import ast
import sys
from collections.abc import Sequence
from typing import TypeGuard

from nbdebug.capture import syntax
from nbdebug.capture.callees import Callee, Role
from nbdebug.capture.emitter import Emitter
from nbdebug.capture.expressions import Expressions
from nbdebug.capture.gates import Gate
from nbdebug.capture.loops import LoopTaps
from nbdebug.capture.nodes import Target
from nbdebug.capture.numba_bridge import is_stencil
from nbdebug.capture.operands import Use
from nbdebug.capture.stores import GET_ITEM, SET_ITEM, StoreSite, UpdateSite
from nbdebug.capture.syntax import at, changed, position_of
from nbdebug.ops import numpy as op_types

_Function = ast.FunctionDef | ast.AsyncFunctionDef
_Loop = ast.For | ast.AsyncFor | ast.While
_Store = ast.Subscript | ast.Attribute
_MOST_HEADER = 80

_SET_ATTRIBUTE = Callee("SetAttr", "builtins.setattr", Role.MAKER)
_UPDATES = {
    kind: Callee(
        f"Assign{op_type.removeprefix('Real')}", f"operator.i{name.rstrip('_')}", Role.MAKER
    )
    for kind, (op_type, name) in op_types.OPERATORS.items()
    if issubclass(kind, ast.operator)
}


class Statements:
    def __init__(self, emitter: Emitter) -> None:
        self.emit = emitter
        self.expressions = Expressions(emitter)

    def top_level(self, body: list[ast.stmt]) -> list[ast.stmt]:
        """`try: body`, `except: if not taps.failed(): raise`, `finally: taps.leave()`."""
        head, rest = _split_head(body)
        if not rest:
            return head
        emit, node = self.emit, rest[0]
        ends_here = emit.call(node, emit.context.function, "failed")
        passes_on = emit.when(
            node, at(node, ast.UnaryOp(ast.Not(), ends_here)), at(node, ast.Raise())
        )
        handler = at(node, ast.ExceptHandler(None, None, [passes_on]))
        watched = at(node, ast.Try(self.block(rest), [handler], [], [self._leave(node)]))
        return [*head, self._failing_in_place(watched, rest)]

    def block(self, body: Sequence[ast.stmt]) -> list[ast.stmt]:
        return [rewritten for node in body for rewritten in self._statement(node)]

    def _statement(self, node: ast.stmt) -> list[ast.stmt]:
        emit, gated = self.emit, self.expressions.gated
        match node:
            case ast.FunctionDef() if is_stencil(node):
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
                stores: list[StoreSite] = []
                with emit.ungated(node):
                    targets, value = self._pair(target, [], value, node, stores)
                return [changed(node, target=targets[0], value=value), *self._done(node, stores)]
            case ast.AnnAssign(target, _, value) if value is not None:
                with emit.within(target=_target(target)):
                    rewritten = changed(node, value=gated(value))
                    self.expressions.name_result(value, emit.context.target)
                return [rewritten]
            case ast.Expr(value) | ast.Return(value) if value is not None:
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

    def _definition(self, node: _Function | ast.ClassDef) -> ast.stmt:
        emit, is_class = self.emit, isinstance(node, ast.ClassDef)
        fields: dict[str, object] = {
            "decorator_list": [self.expressions.gated(item) for item in node.decorator_list]
        }
        parameters = []
        if not isinstance(node, ast.ClassDef):
            fields["args"] = self.expressions.defaults(node.args)
            parameters = syntax.parameter_names(node.args)
        line = min(item.lineno for item in (node, *node.decorator_list))
        function = emit.add_function("class" if is_class else "def", node.name, line)
        head, rest = _split_head(node.body)
        with emit.within(
            function=function,
            local_names=emit.context.local_names | syntax.local_names(node),
            class_name=node.name if is_class else emit.context.class_name,
            loop=None,
            gate=None,
            target=None,
        ):
            first = rest[0] if rest else node.body[0]
            body = self.block(rest) or [at(first, ast.Pass())]
            if parameters and function.gates:
                any_array = emit.joined(
                    first, ast.Or(), [emit.is_array(first, p) for p in parameters]
                )
                test = emit.joined(
                    first, ast.And(), [emit.member(first, function, "cooled"), any_array]
                )
                body.insert(0, emit.when(first, test, emit.statement(first, function, "rearm")))
            watched = at(first, ast.Try(body, [], [], [self._leave(node.body[-1])]))
        return changed(node, body=[*head, self._failing_in_place(watched, rest)], **fields)

    def _failing_in_place(self, watched: ast.stmt, body: list[ast.stmt]) -> ast.stmt:
        """Let an exception leave the frame from the line that raised it.

        After a `finally`, the frame's own line is the `finally`'s, and IPython's tracebacks show
        that one. So the exception is raised once more, by a bare `raise` placed on its line.
        """
        cases = []
        for line in syntax.lines_run_by(body):
            here = ast.Pass(lineno=line, col_offset=0, end_lineno=line, end_col_offset=0)
            pattern = at(here, ast.MatchValue(at(here, ast.Constant(line))))
            cases.append(ast.match_case(pattern, None, [at(here, ast.Raise())]))
        if not cases:
            return watched
        subject: ast.expr = ast.Call(self.emit.constant(watched, sys.exception), [], [])
        for name in ("__traceback__", "tb_lineno"):
            subject = ast.Attribute(at(watched, subject), name, ast.Load())
        again = [at(watched, ast.Match(at(watched, subject), cases)), at(watched, ast.Raise())]
        handler = at(watched, ast.ExceptHandler(None, None, again))
        return at(watched, ast.Try([watched], [handler], [], []))

    def _leave(self, node: ast.stmt) -> ast.stmt:
        emit, function = self.emit, self.emit.context.function
        return emit.when(
            node,
            emit.member(node, function, "activations"),
            emit.statement(node, function, "leave"),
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
        span = emit.source.span(emit.file, *position_of(node)[:2], *position_of(head)[2:])
        header = " ".join(emit.source.segment(span).split())
        header = header if len(header) <= _MOST_HEADER else header[: _MOST_HEADER - 1] + "…"
        loop = LoopTaps(context.function, context.loop, header, span)
        start = node.test if isinstance(node, ast.While) else node.body[0]
        loop.reach = position_of(start)[:2], position_of(node.body[-1])[2:]
        context.function.loops.append(loop)
        context.function.depth = max(context.function.depth, loop.depth)
        before, fields = [], dict[str, object]()
        if isinstance(node, ast.While):
            nothing = at(node, ast.Constant(None))
            before = [emit.statement(head, loop, "begin", nothing)]
        else:
            fields["iter"] = emit.call(head, loop, "begin", self.expressions.gated(head))
        with emit.within(loop=loop):
            if isinstance(node, ast.While):
                fields["test"] = self.expressions.gated(head)
            body = self.block(node.body)
            if not isinstance(node, ast.While):
                stores: list[StoreSite] = []
                with emit.ungated(node.target):
                    fields["target"] = self._target(node.target, stores)
                body[:0] = self._done(node.target, stores)
        if loop.parent is None:
            last = node.body[-1]
            ending = emit.when(
                last, emit.member(last, loop, "stopping"), emit.statement(last, loop, "end_pass")
            )
            body = [at(node.body[0], ast.Try(body, [], [], [ending]))]
        one = at(head, ast.Constant(1))
        count = at(
            head, ast.AugAssign(emit.member(head, loop, "count", store=True), ast.Add(), one)
        )
        advance = emit.when(
            head, emit.member(head, loop, "hot"), emit.statement(head, loop, "advance")
        )
        return [
            *before,
            changed(node, body=[count, advance, *body], orelse=self.block(node.orelse), **fields),
        ]

    def _assignment(self, node: ast.Assign) -> list[ast.stmt]:
        emit, expressions = self.emit, self.expressions
        first, stores = node.targets[0], list[StoreSite]()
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
        names = syntax.assigned_names(*node.targets)
        return self._gated(node, gate, tapped, names) if expressions.repeats else tapped

    def _done(self, node: ast.AST, stores: list[StoreSite]) -> list[ast.stmt]:
        return [self.emit.statement(node, store, "done") for store in stores]

    def _pair(
        self,
        first: ast.expr,
        others: list[ast.expr],
        value: ast.expr,
        whole: ast.AST,
        stores: list[StoreSite],
    ) -> tuple[list[ast.expr], ast.expr]:
        """Tap a value and the targets that it is assigned to. `whole` is the source of a store."""
        emit, expressions = self.emit, self.expressions
        with emit.within(target=_target(first)):
            if _is_store(first):
                site = self._store_site(first, whole, stores)
                tapped = expressions.operand(site, 3, value, Use.TEMPORARY)[0]
                targets = [self._store_target(site, first)]
            else:
                tapped, targets = expressions.tapped(value), [self._target(first, stores)]
            unpacked = (
                [_target(item) for item in first.elts] if isinstance(first, ast.Tuple) else []
            )
            starred = any(isinstance(item, ast.Starred) for item in getattr(first, "elts", ()))
            expressions.name_result(value, emit.context.target, [] if starred else unpacked)
            return [*targets, *(self._target(other, stores) for other in others)], tapped

    def _target(self, node: ast.expr, stores: list[StoreSite]) -> ast.expr:
        """Tap a target whose value cannot be told from the syntax."""
        if _is_store(node):
            with self.emit.within(target=_target(node)):
                return self._store_target(self._store_site(node, node, stores), node)
        if isinstance(node, ast.Tuple | ast.List):
            return changed(node, elts=[self._target(item, stores) for item in node.elts])
        return syntax.map_expressions(node, self.expressions.tapped)

    def _store_site(self, node: _Store, whole: ast.AST, stores: list[StoreSite]) -> StoreSite:
        emit = self.emit
        site = StoreSite(
            self.expressions.gate,
            emit.context.loop,
            emit.span(whole),
            position_of(node),
            SET_ITEM if isinstance(node, ast.Subscript) else _SET_ATTRIBUTE,
            3,
        )
        stores.append(self.expressions.placed(site))
        return site

    def _store_target(self, site: StoreSite, node: _Store) -> ast.expr:
        start = site.target_slot - site.first
        if isinstance(node, ast.Attribute):
            operands = [node.value, at(node, ast.Constant(node.attr))]
            owner, _ = self.expressions.operands(site, operands, Use.TARGET, start=start)
            site.texts[start + 1] = repr(node.attr)
            return changed(node, value=owner)
        if (key := syntax.literal(node.slice)) is not syntax.NOT_LITERAL:
            site.key = key
        value, index = self.expressions.operands(
            site, [node.value, node.slice], Use.TARGET, Use.KEY, start=start
        )
        return changed(node, value=value, slice=index)

    def _update(self, node: ast.AugAssign) -> list[ast.stmt]:
        emit, expressions, target = self.emit, self.expressions, node.target
        reread = [emit.load(target, target.id)] if isinstance(target, ast.Name) else []
        with emit.gating(node) as gate, emit.within(target=_target(target)):
            site = UpdateSite(
                gate, emit.context.loop, emit.span(node), position_of(node), _UPDATES[type(node.op)]
            )
            expressions.placed(site).is_direct = True
            site.old = expressions.operand_tap(site, 1, target, Use.NAMED)
            site.texts[1] = emit.text(target)
            rewritten: ast.expr = target
            if isinstance(target, ast.Subscript):
                rewritten = self._store_target(site, target)
                site.part_site = expressions.site(target, GET_ITEM, 0)
                site.part_site.texts += site.texts[3:]
                gate.sites.remove(site.part_site)
                site.function.site_at[position_of(target)] = site
            elif isinstance(target, ast.Attribute):
                site.key = _mangled(target.attr, emit.context.class_name)
                rewritten = changed(
                    target, value=expressions.operand(site, 3, target.value, Use.OWNER)[0]
                )
            value = expressions.operands(site, [node.value], Use.TEMPORARY, start=2)[0]
        value = emit.joined(node.value, ast.Or(), [emit.call(target, site, "peek", *reread), value])
        tapped = [
            changed(node, target=rewritten, value=value),
            emit.statement(node, site, "done", *reread),
        ]
        names = syntax.assigned_names(target)
        return self._gated(node, gate, tapped, names) if expressions.repeats else tapped

    def _gated(
        self, node: ast.stmt, gate: Gate, tapped: list[ast.stmt], names: list[str]
    ) -> list[ast.stmt]:
        """`if gate.cold:` the plain statement, and a look at whether it gave an array after all."""
        emit = self.emit
        if not gate.sites:
            return tapped
        plain = [syntax.map_expressions(node, self.expressions.plain)]
        for name in names:
            woke = emit.statement(node, gate, "woke", emit.load(node, name))
            plain.append(emit.when(node, emit.is_array(node, name), woke))
        return [at(node, ast.If(emit.member(node, gate, "cold"), plain, tapped))]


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
        isinstance(target, ast.Attribute) and target.attr in op_types.WRITING_ATTRIBUTES
    )


def _is_pairwise(node: ast.Assign) -> bool:
    match node:
        case ast.Assign([ast.Tuple(targets)], ast.Tuple(values)) if len(targets) == len(values):
            return not any(isinstance(item, ast.Starred) for item in (*targets, *values))
    return False


def _target(node: ast.expr) -> Target | None:
    label = "" if isinstance(node, ast.Tuple | ast.List) else syntax.label_of(node)
    # A bare name or a string may be a dict's key; anything else is taken for an array's index.
    is_part = isinstance(node, ast.Subscript) and not (
        isinstance(node.slice, ast.Name | ast.JoinedStr) or type(syntax.literal(node.slice)) is str
    )
    return Target(label, is_part) if label.strip("_") and " " not in label else None


def _mangled(name: str, class_name: str) -> str:
    private = name.startswith("__") and not name.endswith("__") and class_name.strip("_")
    return f"_{class_name.lstrip('_')}{name}" if private else name
