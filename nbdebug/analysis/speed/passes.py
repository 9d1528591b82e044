"""Whether the passes of a loop can be done at once.

State can go round through Python numbers, branches and objects, which leave no edge in a Run. So
independence is shown from the loop's source, and whatever cannot be followed counts against it.
"""

from __future__ import annotations

import ast
from collections.abc import Container, Iterable, Sequence
from functools import cached_property
from typing import Literal, NamedTuple, TypeAlias

from nbdebug import ops
from nbdebug.analysis.speed.flow import Flow, may_write
from nbdebug.analysis.syntax import called_name, names_in, syntax_of
from nbdebug.run.model import Node, Rewritten, Tensor

Comprehension: TypeAlias = ast.ListComp | ast.GeneratorExp
_BUILTINS = frozenset(
    "abs bool complex enumerate float int len list max min pow range round sum tuple zip".split()  # noqa: SIM905
)
_MODULES = ("math", "np", "numpy")  # for calls that ran no op
_COMMUTING = (ast.Add, ast.Sub, ast.Mult)
# The families whose ops take many cases at once, along another axis.
_BATCHED = (
    *("bilinear", "blank", "choice", "conversion", "elementwise", "factorisation", "finite_test"),
    *("grid", "guard", "layout", "move", "power", "random", "ranking", "reduction", "skips_nan"),
    *("sum", "to_python"),
)
_MOST_SHAPES = 2  # that one op may meet, before the passes count as ragged


class Dependence(NamedTuple):
    kind: Literal["independent", "recurrent", "unknown"]
    through: str = ""  # the source text that carries a value on, or that cannot be followed


class Body:
    """What one pass of a loop reads, writes and calls, with the functions that it calls."""

    def __init__(self, flow: Flow, loop: ast.For | ast.While | Comprehension, nodes: list[Node]):
        self.flow, self.loop, self.nodes = flow, loop, nodes
        self._recorded = {node.span: node for node in nodes if node.callee}
        self.early: set[str] = set()  # names that are read before the pass has bound them
        self.sized: set[str] = set()  # the same, but only for their shape or length
        self.tested: set[str] = set()  # the same, but only by an `if`
        self.rebound: set[str] = set()
        self.totals: dict[str, ast.Assign | ast.AugAssign] = {}  # running sums and extremes
        self.collected: set[str] = set()  # lists that are appended to
        self.appends: list[ast.Call] = []
        self.stores: list[tuple[ast.Subscript, bool]] = []  # and whether each adds to the element
        self.picks: list[ast.Subscript] = []
        self.wholes: set[str] = set()  # what is read other than by an index
        self.calls: list[ast.Call] = []
        self.branches: list[ast.expr] = []
        self.obstacles: list[ast.AST] = []
        self._updates: set[ast.Subscript] = set()  # stores into an array that the pass has read
        self._callers: list[str] = []
        files = {span.file for span in self._recorded if span}
        self._syntaxes = [syntax_of(*each) for each in flow.run.sources.items() if each[0] in files]
        self.target: ast.expr | None = None
        self.items: ast.expr | None = None
        if isinstance(loop, ast.While):
            self.obstacles.append(loop.test)
            self._read(loop.test, set())
            self._block(loop.body, set())
        elif isinstance(loop, ast.For):
            self.target, self.items = loop.target, loop.iter
            self._block(loop.body, set(self.counters))
        else:
            self.target, self.items = loop.generators[-1].target, loop.generators[-1].iter
            self._read(loop, set())

    @cached_property
    def counters(self) -> set[str]:
        return names_in(self.target) if self.target else set()

    @cached_property
    def used(self) -> set[str]:
        """The names that the loop mentions, apart from where it binds its counters."""
        names = (each for each in ast.walk(self.loop) if isinstance(each, ast.Name))
        return {name.id for name in names if name is not self.target}

    @cached_property
    def distinct(self) -> set[str]:
        """The counters that never take one value twice, and so give each pass its own element."""
        match self.target, self.items:
            case ast.Name(name), ast.Call(ast.Name("range") | ast.Attribute(_, "arange")):
                return {name}
            case ast.Tuple([ast.Name(name), _]), ast.Call(ast.Name("enumerate")):
                return {name}
        return set()

    @cached_property
    def code(self) -> list[ast.AST]:
        """Every piece of syntax in one pass, and in the functions that it calls."""
        own = self.loop.body if isinstance(self.loop, ast.For | ast.While) else [self.loop]
        called = (part for call in self.calls for f in self.callees(call) for part in f.body)
        return [node for root in dict.fromkeys([*own, *called]) for node in ast.walk(root)]

    @cached_property
    def _varying(self) -> set[str | ast.AST]:
        """The names and the draws that may differ from pass to pass, in whatever scope."""
        draws = set(filter(self.is_draw, self.calls))
        found: set[str | ast.AST] = {*self.counters, *draws}
        flows: list[tuple[ast.AST, Iterable[str | ast.AST]]] = []
        for node in self.code:
            match node:
                case ast.Assign(_, value) | ast.AugAssign(_, _, value):
                    flows.append((value, _bound_in(node)))
                case ast.If(test):
                    flows.append((test, _bound_in(node)))
                case ast.Call(_, arguments, keywords):
                    for function in self.callees(node):
                        names = [each.arg for each in function.args.args]
                        flows += zip(arguments, ([name] for name in names), strict=False)
                        flows += ((each.value, [each.arg or ""]) for each in keywords)
                        flows += (
                            (part, [node]) for part in function.body if _mentions(part, draws)
                        )
        while new := {to for part, tos in flows if _mentions(part, found) for to in tos} - found:
            found |= new
        return found

    def varies(self, node: ast.AST) -> bool:
        return _mentions(node, self._varying)

    def is_draw(self, call: ast.Call) -> bool:
        """A draw of one Python number runs no op."""
        node = self.node_of(call)
        return ops.is_a(node, "random") if node else ".random." in ast.unparse(call.func)

    def callees(self, call: ast.Call) -> list[ast.FunctionDef]:
        return [] if self.node_of(call) else self._functions.get(called_name(call), [])

    def dependence(self) -> Dependence:
        changed = self.rebound | self.collected
        carried = self.early & (changed | self.totals.keys()) | self.sized & changed
        if carried := carried | self.rebound & self.totals.keys():
            return Dependence("recurrent", min(carried))
        clashes = [each for store, adds in self.stores if (each := self._clash(store, adds))]
        if clashes:
            return min(clashes)
        if carrier := next(filter(None, map(self._carried_into, self.nodes)), None):
            return Dependence("recurrent", carrier)
        if best := self.tested & (changed | self.totals.keys()):  # it may be a search for the best
            return Dependence("unknown", min(best))
        if self.obstacles:
            return Dependence("unknown", ast.unparse(self.obstacles[0]).partition("\n")[0])
        doubtful = (n for n in self.nodes if _is_ragged(n) or self._reads_another_name(n))
        node = next(doubtful, None)
        return Dependence("unknown", node.expression) if node else Dependence("independent")

    def node_of(self, expression: ast.AST) -> Node | None:
        spans = (syntax.span_of.get(expression) for syntax in self._syntaxes)
        return next((self._recorded.get(span) for span in spans if span), None)

    def is_recorded(self, pick: ast.Subscript) -> bool:
        """Whether an array was indexed there, rather than a list. A store's op is its statement."""
        parents = (syntax.parent.get(pick) for syntax in self._syntaxes)
        around = filter(None, parents) if isinstance(pick.ctx, ast.Store) else ()
        nodes = filter(None, map(self.node_of, (pick, *around)))
        return any(node.callee.endswith(("getitem", "setitem")) for node in nodes)

    def _clash(self, store: ast.Subscript, adds: bool) -> Dependence | None:
        """How a pass may read, or overwrite, an element that another pass wrote."""
        array, key = split(store)
        reads = [other for name, other in map(split, self.picks) if name == array]
        own = [at for at, item in enumerate(key) if ast.unparse(item) in self.distinct]
        foreign = [other for other in reads if not any(_agree(key, other, at) for at in own)]
        for other in foreign:
            differing = [at for at in range(len(key)) if not _agree(key, other, at)]
            if differing and all(self.counters & names_in(key[at]) for at in differing):
                return Dependence("recurrent", array)
        is_fixed = not any(names_in(item) & (self.counters | self.rebound) for item in key)
        if is_fixed and store in self._updates:
            return Dependence("recurrent", array)
        is_spread = adds or any(self.counters & names_in(item) for item in key)
        is_shown = is_spread and not foreign and array not in self.wholes
        return None if is_shown else Dependence("unknown", array)

    @cached_property
    def _known(self) -> set[str]:
        """The arrays and totals whose updates the source accounts for."""
        return {split(store)[0] for store, _ in self.stores} | self.totals.keys()

    def _carried_into(self, node: Node) -> str | None:
        """An array that an earlier pass updated in place, as a function may its argument."""
        last = self.flow.last(node)
        if last is None or isinstance(self.loop, Comprehension):
            return None
        lines = [each.loop.span and each.loop.span.line for each in last.passes]
        if self.loop.lineno not in lines:
            return None
        depth = lines.index(self.loop.lineno) + 1
        texts = node.attributes.get("arguments", ())
        for text, operand in zip(texts, last.arguments, strict=False):
            if not (isinstance(operand, Tensor) and operand.shape and may_write(operand.node)):
                continue
            is_old = operand.node in self.nodes and operand.passes[:depth] != last.passes[:depth]
            if is_old and text.partition("[")[0] not in self._known:
                return str(text)
        return None

    def _reads_another_name(self, node: Node) -> bool:
        """Whether it reads what an earlier pass wrote, by a view or a second name."""
        if (last := self.flow.last(node)) is None or node.op_type == "View":
            return False
        return any(
            isinstance(operand, Rewritten)
            and operand.write.node in self.nodes
            and operand.write.passes[: len(last.passes)] != last.passes[: len(operand.write.passes)]
            and text.partition("[")[0] not in self._known
            for text, operand in zip(
                node.attributes.get("arguments", ()), last.arguments, strict=False
            )
        )

    def _block(self, statements: Iterable[ast.stmt], bound: set[str]) -> set[str]:
        for statement in statements:
            self._statement(statement, bound)
        return bound

    def _statement(self, statement: ast.stmt, bound: set[str]) -> None:
        match statement:
            case ast.AugAssign(ast.Name(name), op, value) if (
                isinstance(op, _COMMUTING) and name not in bound and not self._callers
            ):
                self.totals[name] = statement
                self._read(value, bound)
            case ast.Assign([ast.Name(name)], value) if (
                name not in bound
                and not self._callers
                and (term := _term_added_to(name, value)) is not None
            ):
                self.totals[name] = statement
                self._read(term, bound)
            case ast.AugAssign(target, op, value):
                self._read(value, bound)
                adds = isinstance(op, _COMMUTING) and isinstance(target, ast.Subscript)
                if self._callers and self._updates_an_argument(statement):
                    self.obstacles.append(statement)
                if not adds:
                    self._read(target, bound)
                self._write(target, bound, adds)
            case ast.Assign(targets, value):
                self._read(value, bound)
                for target in targets:
                    self._write(target, bound)
            case ast.If(test, body, orelse):
                self.branches.append(test)
                early = set(self.early)
                self._read(test, bound)
                self.tested, self.early = self.tested | (self.early - early), early
                bound |= self._block(body, set(bound)) & self._block(orelse, set(bound))
            case ast.For(target, items, body):
                self._read(items, bound)
                self._write(target, bound)
                self._block(body, bound)
            case ast.Expr(ast.Call(ast.Attribute(ast.Name(name), "append"), [value]) as call):
                self.appends.append(call)
                self.collected.update({name} - bound)
                self._read(value, bound)
            case ast.Expr(value) | ast.Assert(value):
                self._read(value, bound)
            case ast.Return(value) if self._callers and value:
                self._read(value, bound)
            case ast.Pass() | ast.Continue():
                pass
            case _:
                self.obstacles.append(statement)
                self._read(getattr(statement, "test", ast.Pass()), bound)
                self._block(statement.body if isinstance(statement, ast.While) else (), bound)

    def _updates_an_argument(self, update: ast.AugAssign) -> bool:
        """Whether a function's `a += b` writes to an array that its caller gave it."""
        node, functions = self.node_of(update), self._functions[self._callers[-1]]
        is_array = node is not None and any(out.shape for out in node.signatures[0].outputs)
        return is_array and any(ast.unparse(update.target) in _parameters(f) for f in functions)

    def _write(self, target: ast.expr, bound: set[str], adds: bool = False) -> None:
        match target:
            case ast.Name(name):
                self.rebound.update(() if self._callers else [name])
                bound.add(name)
            case ast.Tuple(items) | ast.List(items):
                for item in items:
                    self._write(item, bound)
            case ast.Subscript():
                array, key = split(target)
                for item in key:
                    self._read(item, bound)
                # An array that the pass made is its own. A view is caught by what reads it.
                if array not in bound:
                    if any(split(pick)[0] == array for pick in self.picks):
                        self._updates.add(target)
                    self.stores.append((target, adds))
                    self.obstacles += [target] if self._callers else []
            case _:
                self.obstacles.append(target)

    def _read(self, node: ast.AST, bound: set[str], is_indexed: bool = False) -> None:
        children = list(ast.iter_child_nodes(node))
        match node:
            case ast.Attribute(_, "shape" | "size" | "ndim" | "dtype") | ast.Call(ast.Name("len")):
                self.sized |= names_in(node) - bound
                return
            case ast.Name() | ast.Attribute():
                self.early.update({node.id} - bound if isinstance(node, ast.Name) else ())
                self.wholes.update(() if is_indexed else [ast.unparse(node)])
            case ast.Subscript(value, key):
                self.picks += [] if is_indexed else [node]
                self._read(value, bound, is_indexed=True)
                children = [key]
            case ast.ListComp() | ast.GeneratorExp():
                bound = bound.union(*(names_in(each.target) for each in node.generators))
                self.branches += [test for each in node.generators for test in each.ifs]
            case ast.IfExp(test):
                self.branches.append(test)
            case ast.Call():
                self._call(node)
            case ast.NamedExpr() | ast.Yield() | ast.YieldFrom() | ast.Await() | ast.Lambda():
                self.obstacles.append(node)
        for child in children:
            self._read(child, bound)

    def _call(self, call: ast.Call) -> None:
        self.calls.append(call)
        path = ast.unparse(call.func)
        root, name = path.partition(".")[0], path.rpartition(".")[2]
        if any(keyword.arg == "out" for keyword in call.keywords):
            self.obstacles.append(call)
        elif node := self.node_of(call):
            is_numpy = not ops.library_of(node) or ops.of(node).takes_out  # or another's ufunc
            is_statement = not node.totals.output_bytes and not ops.is_a(
                node, "layout", "to_python"
            )
            is_printed = ops.is_a(node, "sink") and not ops.is_a(node, "layout")
            if not is_numpy or is_statement or is_printed or may_write(node) or _is_single(node):
                self.obstacles.append(call)
        elif name in self._functions and name not in self._callers:
            self._callers.append(name)
            for function in self._functions[name]:
                self._block(function.body, _parameters(function))
            self._callers.pop()
        elif path not in _BUILTINS and (root == path or root not in _MODULES):
            self.obstacles.append(call)

    @cached_property
    def _functions(self) -> dict[str, list[ast.FunctionDef]]:
        found: dict[str, list[ast.FunctionDef]] = {}
        for file, source in self.flow.run.sources.items():
            for node in syntax_of(file, source).definitions:
                found.setdefault(node.name, []).append(node)
        return found


def _bound_in(node: ast.AST) -> set[str]:
    names = (each for each in ast.walk(node) if isinstance(each, ast.Name))
    return {name.id for name in names if isinstance(name.ctx, ast.Store)}


def _mentions(node: ast.AST, among: Container[str | ast.AST]) -> bool:
    return any(
        (each.id if isinstance(each, ast.Name) else each) in among for each in ast.walk(node)
    )


def array_of(pick: ast.expr) -> ast.expr:
    return array_of(pick.value) if isinstance(pick, ast.Subscript) else pick


def _parameters(function: ast.FunctionDef) -> set[str]:
    return {each.arg for each in ast.walk(function.args) if isinstance(each, ast.arg)}


def split(node: ast.expr) -> tuple[str, list[ast.expr]]:
    """The array and the indices of `a[i, j]` or `a[i][j]`."""
    key: list[ast.expr] = []
    while isinstance(node, ast.Subscript):
        key[:0] = node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice]
        node = node.value
    return ast.unparse(node), key


def _agree(one: Sequence[ast.expr], other: Sequence[ast.expr], at: int) -> bool:
    return at < len(other) and ast.unparse(one[at]) == ast.unparse(other[at])


def _term_added_to(name: str, value: ast.expr) -> ast.expr | None:
    """`term`, of `name + term` or `max(name, term)`."""
    match value:
        case ast.BinOp(ast.Name(left), op, term) if left == name and isinstance(op, _COMMUTING):
            return term
        case ast.Call(ast.Name("max" | "min"), [ast.Name(left), term]) if left == name:
            return term
    return None


def _is_single(node: Node) -> bool:
    """Whether it may take only one case at a time, as `np.convolve` and `np.polyfit` do."""
    op = ops.of(node)
    if {"bilinear", "local"} <= op.families or op.name == "lstsq":
        return True
    is_batched = op.takes_out or op.flops.startswith("fourier") or ops.is_a(node, *_BATCHED)
    return node.callee.startswith("numpy.") and not (is_batched or op.name in ("sort", "angle"))


def _is_ragged(node: Node) -> bool:
    shapes = {layout.shape for each in node.signatures for layout in each.outputs[:1]}
    return len(shapes) > _MOST_SHAPES
