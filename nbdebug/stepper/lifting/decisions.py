"""Where Python itself, rather than a recorded op, may act on a tensor's value.

`if loss < best`, `range(int(n))` and `max(a, b)` leave nothing in the record but the path that was
taken. So each value is followed through the source, by name and in no particular order, which errs
towards finding a use. A value that only reaches `print`, or a list that the step never reads,
has none.
"""

from __future__ import annotations

import ast
import builtins
from collections import deque
from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from nbdebug import ops
from nbdebug.analysis.syntax import called_name
from nbdebug.ops import family
from nbdebug.run.model import Execution, Node
from nbdebug.run.run import Run
from nbdebug.run.source import Span
from nbdebug.stepper.lifting.code_index import CodeIndex, Key
from nbdebug.stepper.lifting.control import Control
from nbdebug.stepper.lifting.floats import FloatEdges
from nbdebug.stepper.lifting.ops import asks_to_write
from nbdebug.stepper.lifting.rehearsal import is_python_number
from nbdebug.stepper.lifting.signals import Heeding
from nbdebug.stepper.lifting.steps import Step
from nbdebug.stepper.lifting.streams import WRITING, Streams

# Calls that leave no node, by the name that the source gives them.
_SHOWING = family(
    """clear_output debug display error info plot print set_description set_postfix sleep title
    tqdm warn warning write"""
)
_DESCRIBING = family("callable dtype hasattr id isinstance len ndim shape size type")
_COMPARING = family(
    """bisect bisect_left bisect_right Counter count filter groupby heapify heappop heappush
    heappushpop heapreplace index insort max min nlargest nsmallest remove set sort sorted"""
)
_LOOKING_UP = family("get pop setdefault")
_ADDING = family("add append appendleft extend insert put setattr setdefault update")
_HANDING_BACK = family(
    """array asanyarray asarray ascontiguousarray atleast_1d atleast_2d chain deque get getattr
    islice OrderedDict real SimpleNamespace squeeze"""
)
# These give the very floats that they were given, whose edges then last.
_REGROUPING = family(
    """append appendleft copy deque enumerate extend get getattr items list next pop popleft
    reversed tuple values zip"""
)
# These can bring back a copy of an array that they were never seen to take.
_COPYING = family("asdict astuple clone deepcopy fromfile genfromtxt load loads loadtxt")
# Through these, an array's memory can be read and written with no op.
_EXPOSING = family(
    """__array_interface__ __buffer__ as_ctypes ctypes data from_buffer memoryview ndenumerate
    nditer"""
)
_CONTAINERS = (str, list, dict, set, deque)  # their methods are never recorded


class Form(Enum):
    """What a value is, which decides whether the ops that use it are recorded with their edge."""

    ARRAY = auto()
    SCALAR = auto()
    INTEGER = auto()  # a NumPy one, which Python accepts as a count or an index
    FLOAT = auto()  # Python's, as a recorded op gave it
    PYTHON = auto()  # any other value of Python's, which has no edge


_PYTHONS_OWN = (Form.FLOAT, Form.PYTHON)
_KNOWN_TO_PYTHON = (Form.INTEGER, *_PYTHONS_OWN)  # it computes with these, and no op shows it


class Decision(NamedTuple):
    span: Span | None
    on_truth: bool = False  # only on which elements are zero


class Decisions:
    def __init__(self, run: Run, step: Step) -> None:
        self.code = CodeIndex(run.sources)
        expressions = {node for node in run.nodes.values() if self._is_expression(node)}
        self.in_step = {e.node.span for e in step.executions if e.node in expressions}
        self.in_run = {node.span for node in expressions}
        self.has_gaps = any(unseen.kind in ("untapped", "idle") for unseen in run.unseen)
        # A table's columns, and whatever pandas computes from them, come back as feeds.
        self.has_tables = any(unseen.name == "pandas" for unseen in run.unseen)
        self.control = Control(self.code, run, step)
        self.floats = FloatEdges(self.code, self.control, step.executions, self.has_gaps)
        self.heeding = Heeding(self.code, self.control)
        self.streams = Streams(self.code, self.control)
        self.fallible = {e.node.span for e in step.executions if _may_raise_on_values(e)}
        self.writers = {node.span for node in run.nodes.values() if "writes" in node.attributes}
        # A function that made no op has no source in the Run, and may read any global.
        self.unseen_calls = [
            call
            for call in sorted(self.code.indirect, key=self.code.span_of.__getitem__)
            if self.is_unseen(call) and called_name(call) not in _SHOWING | self.code.classes
            if self.code.span_of[call] not in self.in_run
        ]
        self.has_copiers = any(
            not self.control.side_of_loop(call)
            for name in _COPYING
            for call in self.code.calls.get(name, ())
        )
        self._found: dict[tuple[Span | None, Form], Decision | None] = {}

    def on(self, span: Span | None, form: Form) -> Decision | None:
        """The use that depends most on the value of the expression at `span`."""
        if (span, form) not in self._found:
            node = self.code.at.get(span) if span else None
            self._found[span, form] = _Search(self, node).run(form) if node else Decision(span)
        return self._found[span, form]

    def _is_expression(self, node: Node) -> bool:
        """Whether it is the op at its span, and not an element that was unpacked from there."""
        at = self.code.at.get(node.span) if node.span else None
        if node.callee != "operator.getitem" or at is None:
            return bool(node.callee)
        is_scalar = not any(layout.shape for each in node.signatures for layout in each.outputs)
        is_starred = isinstance(self.code.parent.get(at), ast.Starred)
        return isinstance(at, ast.Subscript) and not (is_starred and is_scalar)

    def is_unseen(self, call: ast.Call) -> bool:
        """Whether it calls a global function whose source is not in the Run."""
        code, callee = self.code, self.code.key(call.func)
        is_global = callee == (None, called_name(call)) and callee not in code.assigned
        return is_global and call in code.indirect


class _Search:
    def __init__(self, decisions: Decisions, start: ast.AST) -> None:
        self._decisions, self._code = decisions, decisions.code
        self._control, self._start = decisions.control, start
        self._pending: list[tuple[ast.AST, Form]] = []
        self._seen: set[tuple[object, ...]] = set()
        self._best: Decision | None = None

    def run(self, form: Form) -> Decision | None:
        start = self._start
        if isinstance(start, ast.AugAssign | ast.Assign):
            for target in start.targets if isinstance(start, ast.Assign) else [start.target]:
                self._fill(self._code.key(target), form)
        elif isinstance(getattr(start, "ctx", None), ast.Store):
            if isinstance(start, ast.Subscript) or isinstance(
                self._code.parent[start], ast.AugAssign
            ):
                self._fill(self._code.key(start), form)
            else:
                self._bind(start, form)  # an element, from unpacking or iterating
        else:
            if isinstance(start, ast.Name | ast.Attribute | ast.Subscript) and (
                self._code.span_of[start] not in self._decisions.in_run
            ):
                self._fill(self._code.key(start), form)  # a feed, which has a name already
            self._carry(start, form)
        while self._pending and (self._best is None or self._best.on_truth):
            self._follow(*self._pending.pop())
        return self._best

    def _carry(self, node: ast.AST, form: Form) -> None:
        if (node, form) not in self._seen and node in self._code.parent:
            self._seen.add((node, form))
            self._pending.append((node, form))

    def _decide(self, node: ast.AST, on_truth: bool = False) -> None:
        if not self._control.side_of_loop(node) and not (on_truth and self._best):
            self._best = Decision(self._code.span_of.get(node), on_truth)

    def _lose_track(self, node: ast.AST) -> None:
        """What this gives may use the value at any later time, so it counts before the loop too."""
        if self._control.side_of_loop(node) < 1:
            self._best = Decision(self._code.span_of[node])

    def _note_text(self, read: ast.AST) -> None:
        """Code that is run from text may do anything with what it reads."""
        if (reflection := self._code.reflections.get(read)) and reflection.reach == "code":
            self._lose_track(read)

    def _hold(self, key: Key | None, form: Form, appended_to: ast.AST | None = None) -> None:
        if key and key[0] is None and form in _PYTHONS_OWN:
            # A value from the step before is there when the step begins.
            is_carried = self._control.is_in_loop(self._start)
            for call in self._decisions.unseen_calls:
                if is_carried or self._control.may_follow(call, self._start):
                    self._decide(call)
        for load in self._code.reads(key) if key else ():
            self._note_text(load)
            is_counted = appended_to is not None and self._code.is_in_len(load, appended_to)
            if self._control.side_of_loop(load) < 1 and not is_counted:
                self._carry(load, form)

    def _fill(self, key: Key | None, form: Form, appended_to: ast.AST | None = None) -> None:
        """The value is put into an existing container, which may have other names."""
        keys = [key]
        while keys:
            if (key := keys.pop()) and (key, form, appended_to) not in self._seen:
                self._seen.add((key, form, appended_to))
                self._hold(key, form, appended_to)
                keys += map(self._code.key, self._code.origins[key])

    def _bind(self, target: ast.AST, form: Form) -> None:
        if isinstance(target, ast.Tuple | ast.List):
            for item in target.elts:
                self._bind(item.value if isinstance(item, ast.Starred) else item, form)
        elif not isinstance(target, ast.Subscript):
            self._hold(self._code.key(target), form)
            if isinstance(target, ast.Attribute) and (owner := self._code.key(target.value)):
                for load in self._code.loads[owner]:
                    if _is_made_text(self._code.parent[load]):
                        self._carry(self._code.parent[load], Form.PYTHON)
        elif not (self._consumes(target, form) or self._consumes(self._code.parent[target], form)):
            self._fill(self._code.key(target), form)

    def _consumes(self, node: ast.AST, form: Form) -> bool:
        """Whether a recorded op takes the value. Doing so with no edge is a decision."""
        if self._code.span_of.get(node) not in self._decisions.in_step:
            return False
        is_lost = form is Form.FLOAT and not self._decisions.floats.are_all_at(node)
        if is_lost or form is Form.PYTHON or self._may_also_have_raised(node):
            self._decide(node)
        return True

    def _may_also_have_raised(self, node: ast.AST) -> bool:
        """An execution that raised is not in the record, and might now succeed."""
        decisions, control = self._decisions, self._control
        is_fallible = self._code.span_of[node] in decisions.fallible or decisions.heeding.at(node)
        return bool(is_fallible) and control.is_caught(node) and control.may_repeat(node)

    def _follow(self, node: ast.AST, form: Form) -> None:
        parent = self._code.parent[node]
        if _is_tested(node, parent):
            self._decide(node, on_truth=form not in (Form.PYTHON, Form.INTEGER))
            if not isinstance(parent, ast.BoolOp):
                return
        match parent:
            case ast.Call():
                self._call(node, parent, form)
            case ast.keyword() if isinstance(call := self._code.parent[parent], ast.Call):
                self._call(node, call, form)
            case ast.Assign(targets) if node is parent.value:
                for target in targets:
                    self._bind(target, form)
            case ast.AnnAssign(target) | ast.NamedExpr(target):
                self._bind(target, form)
                self._carry(parent, form)
            case ast.AugAssign(target):
                if not self._consumes(parent, form):
                    self._note_failure(node, parent, form)
                    self._fill(self._code.key(target), Form.PYTHON if form is Form.FLOAT else form)
            case ast.For(target) | ast.AsyncFor(target) | ast.comprehension(target):
                self._bind(target, form)
                if form is Form.PYTHON:
                    self._decide(node)
            case ast.Return() | ast.Yield() | ast.YieldFrom() | ast.Lambda():
                self._return(node, form)
            case ast.Slice() | ast.Match() | ast.arguments():
                self._decide(node)
            case ast.Dict() | ast.DictComp() | ast.Set() | ast.SetComp() if _is_hashed(
                node, parent
            ):
                self._decide(parent)
            case ast.FormattedValue():
                self._carry(parent, Form.PYTHON)
            case ast.Attribute(attr=name) if name in _DESCRIBING:
                pass
            case ast.Attribute(attr=name) if name in _EXPOSING and self._is_array(node, form, name):
                self._lose_track(parent)
            case ast.Compare(ops=ops) if all(isinstance(op, ast.Is | ast.IsNot) for op in ops):
                if any(isinstance(getattr(one, "value", None), bool) for one in parent.comparators):
                    self._decide(parent)  # `ok is True`
            case ast.BinOp(ast.Constant(str()), ast.Mod()):
                self._carry(parent, Form.PYTHON)
            case ast.Compare(ops=ops) if ops[1:] or isinstance(ops[0], ast.In | ast.NotIn):
                self._decide(parent)
            case ast.Subscript(ctx=ast.Store()):
                is_index = node is parent.slice and form is not Form.ARRAY
                if is_index and not self._consumes(self._code.parent[parent], form):
                    self._decide(parent)
                elif form is Form.FLOAT and isinstance(self._code.parent[parent], ast.AugAssign):
                    self._carry(parent, form)  # `totals[k] += 1` reads it
            case ast.expr() if not self._consumes(parent, form):
                self._unrecorded(node, parent, form)

    def _is_array(self, node: ast.AST, form: Form, attribute: str) -> bool:
        """Rather than an object that holds one, and has an attribute of its own by this name."""
        is_own = any(name == attribute for _, name in self._code.assigned)
        return form is Form.ARRAY and (not is_own or self._is_bare(node, {}))

    def _note_failure(self, node: ast.AST, operation: ast.AST, form: Form) -> None:
        """An operator with no record may have raised, and one on Python's numbers may now."""
        if not isinstance(operation, ast.BinOp | ast.AugAssign):
            return
        right = operation.right if isinstance(operation, ast.BinOp) else operation.value
        if form in _PYTHONS_OWN:
            may_raise = node is right and isinstance(operation.op, ast.Div | ast.FloorDiv | ast.Mod)
        else:
            may_raise = bool(self._decisions.heeding.at(operation))
        if (may_raise or isinstance(operation.op, ast.Pow)) and self._control.is_caught(operation):
            self._decide(operation)

    def _unrecorded(self, node: ast.AST, parent: ast.expr, form: Form) -> None:
        decisions = self._decisions
        self._note_failure(node, parent, form)
        if isinstance(parent, ast.Subscript) and node is parent.slice:
            if form is not Form.ARRAY or self._control.is_caught(parent):
                self._decide(parent)
        elif form in _KNOWN_TO_PYTHON:
            is_operator = isinstance(parent, ast.BinOp | ast.UnaryOp | ast.Compare)
            self._carry(parent, Form.PYTHON if is_operator else form)
        elif not isinstance(parent, ast.BinOp | ast.UnaryOp | ast.Compare) or any(
            isinstance(child, ast.List | ast.Tuple) for child in ast.iter_child_nodes(parent)
        ):
            self._carry(parent, Form.PYTHON if isinstance(parent, ast.Compare) else form)
        elif isinstance(parent, ast.BinOp) and type(parent.op) is ast.Mod and node is parent.right:
            self._carry(parent, Form.PYTHON)  # `template % value`
        elif decisions.has_gaps and self._code.span_of[parent] not in decisions.in_run:
            self._decide(parent)  # it may have run untapped; otherwise it did not run at all

    def _call(self, node: ast.AST, call: ast.Call, form: Form) -> None:
        code, name = self._code, called_name(call)
        is_own = name in code.functions or call in code.indirect
        is_builtin_style = isinstance(call.func, ast.Name) or form is not Form.ARRAY
        is_recorded = code.span_of[call] in self._decisions.in_step
        if name in _EXPOSING and form is Form.ARRAY and not is_own:
            self._lose_track(call)
        if self._decisions.streams.is_written_by(call):
            self._write_out(call)
        if not is_own and (name in _SHOWING or (name in _DESCRIBING and form is not Form.PYTHON)):
            return
        is_reduction = is_recorded and (form is Form.ARRAY or isinstance(call.func, ast.Attribute))
        is_reduction |= is_recorded and form is Form.FLOAT and name in ("max", "min")
        is_key = name in _LOOKING_UP and node in call.args[:1] and form is not Form.ARRAY
        is_compared = name in _COMPARING and (is_builtin_style or not hasattr(np, name))
        if is_key or (is_compared and not is_reduction):
            self._decide(call)
        if self._consumes(call, form):
            return
        if form is Form.ARRAY and not is_own and self._may_have_written(node, call):
            self._decide(call)
        if node is not call.func:
            for key in code.receivers(call, node):
                self._hold(key, form)
        is_python = form in _KNOWN_TO_PYTHON
        # A global function whose source is not in the Run has no array op, but may compare.
        is_unseen = self._decisions.is_unseen(call)
        is_named = isinstance(call.func, ast.Attribute) or name in code.imported
        is_library = is_named and not is_own and name not in _ADDING
        may_raise = is_library or name in ("float", "int", "pow", "round")
        if (is_unseen and form is not Form.ARRAY) or (may_raise and self._control.is_caught(call)):
            self._decide(call)
        if isinstance(call.func, ast.Attribute) and node is not call.func:
            if name in _ADDING or (is_python and not is_own):
                owner = call.func.value
                self._fill(code.key(owner), form, owner if name == "append" else None)
        elif name in _ADDING and call.args:
            self._fill(code.key(call.args[0]), form)
        if not is_own and form is Form.FLOAT and name in _REGROUPING:
            self._carry(call, form)
        elif not is_own and (is_python or self._is_opaque(node, call)):
            self._carry(call, Form.PYTHON)
        elif node is call.func or name in _HANDING_BACK or (not is_own and hasattr(builtins, name)):
            self._carry(call, form)
        elif is_own and name not in code.functions:
            self._carry(call, form)  # it may be a class, such as a named tuple, that holds it

    def _write_out(self, call: ast.Call) -> None:
        code = self._code
        if reader := self._decisions.streams.reader_after(call):
            self._decide(reader)
        for stream in (*code.functions.get("write", ()), *code.functions.get("emit", ())):
            self._hold(
                (stream, stream.args.args[-1].arg) if stream.args.args else None, Form.PYTHON
            )
        if called_name(call) == "write":
            self._carry(call, Form.PYTHON)  # how much it wrote

    def _may_have_written(self, node: ast.AST, call: ast.Call) -> bool:
        """A write that changed nothing leaves no record if the call hands its array back, or was
        given it inside something else. Nor does a call that never ran, and the two look alike.
        """
        code, name, decisions = self._code, called_name(call), self._decisions
        span, user = code.span_of[call], code.parent[call]
        full_name = code.full_name(call)
        op = ops.describe_call(f"numpy.ndarray.{name}" if node is call.func else full_name)[1]
        if op.writes != "optional" or "sink" in op.families or name in _HANDING_BACK | WRITING:
            return False
        if "." not in full_name or name in _ADDING or any(hasattr(c, name) for c in _CONTAINERS):
            return False
        if full_name.startswith("numpy.") or node is call.func:
            return bool(call.keywords or call.args[node is not call.func :])
        if span in decisions.writers or any(asks_to_write(k.arg or "") for k in call.keywords):
            return True
        if span in decisions.in_run or not self._is_bare(node, {}):
            return span not in decisions.in_run and isinstance(user, ast.Expr)
        # An operator on an array that came back would have been recorded.
        is_operand = isinstance(user, ast.BinOp | ast.Compare)
        return not is_operand or code.span_of[user] in decisions.in_step

    def _is_opaque(self, node: ast.AST, call: ast.Call) -> bool:
        """Whether a library may compute with a value unseen: from a dict, a generator, a callback.

        A call that is given a bare array is recorded, so one that is not did not run.
        """
        code, name = self._code, called_name(call)
        if name == "map" and call.args:
            first = call.args[0]
            return not (isinstance(first, ast.Lambda) or getattr(first, "id", 0) in code.functions)
        if node is call.func or code.span_of[call] in self._decisions.in_run:
            return False
        if name in _HANDING_BACK | _ADDING or hasattr(builtins, name) or _is_numpy(call):
            return False
        is_library = isinstance(call.func, ast.Attribute) or name in code.imported
        return is_library and not self._is_bare(node, {})

    def _is_bare(self, node: ast.AST | None, seen: dict[Key, bool]) -> bool:
        """Whether an expression is surely a tensor itself, and not something that holds one."""
        code = self._code
        if node is not None and code.span_of.get(node) in self._decisions.in_run:
            return True
        match node:
            case ast.BinOp(left, _, right):
                return self._is_bare(left, seen) or self._is_bare(right, seen)
            case ast.Subscript(value) | ast.Attribute(value, "T"):
                return self._is_bare(value, seen)
            case ast.Name() if (key := code.key(node)) and code.origins[key]:
                sources: list[ast.expr | None] = [*code.origins[key]]
            case ast.Call() if functions := code.functions.get(name := called_name(node) or "-"):
                key = "call", name
                sources = [n.value for f in functions for n in ast.walk(f) if type(n) is ast.Return]
            case ast.Call(ast.Attribute(owner)):
                return _is_numpy(node) or self._is_bare(owner, seen)
            case _:
                return False
        if key not in seen:
            seen[key] = True  # a cycle, as in `h = h + 1`, rests on its other sources
            seen[key] = bool(sources) and all(self._is_bare(source, seen) for source in sources)
        return seen[key]

    def _return(self, node: ast.AST, form: Form) -> None:
        code = self._code
        if (function := code.function_of[node]) is None:
            return
        name = getattr(function, "name", "")
        if name.startswith("__") and name != "__call__" and form is not Form.ARRAY:
            self._decide(node)
        for mention in code.mentions(function):  # a call, a property, or a sort key
            self._note_text(mention)
            is_called = getattr(code.parent[mention], "func", None) is mention
            self._carry(code.parent[mention] if is_called else mention, form)
        for call in code.indirect if function in code.passed else ():
            self._carry(call, form)


def _is_numpy(call: ast.Call) -> bool:
    owner = call.func
    while isinstance(owner, ast.Attribute):
        owner = owner.value
    return isinstance(owner, ast.Name) and owner.id in ("np", "numpy")


def _may_raise_on_values(execution: Execution) -> bool:
    """As a factorisation does, or an op that is given an index, a size or an integer power."""
    node = execution.node
    if any(map(is_python_number, execution.outputs)):
        return ops.operation(node) not in ("Add", "Sub", "Mul", "Neg")
    takes_integers = any("int" in tensor.dtype for tensor in execution.inputs[1:])
    if ops.is_a(node, "elementwise"):
        return takes_integers and ops.operation(node) == "Pow"
    return takes_integers or node.callee.startswith(("numpy.linalg.", "scipy."))


def _is_hashed(node: ast.AST, display: ast.AST) -> bool:
    if isinstance(display, ast.Dict):
        return node in display.keys
    return node is not getattr(display, "value", None)


def _is_made_text(user: ast.AST) -> bool:
    """An object's text or bytes may show any of its attributes."""
    is_call = isinstance(user, ast.Call) and called_name(user) in ("dumps", "format", "repr", "str")
    return is_call or isinstance(user, ast.FormattedValue)


def _is_tested(node: ast.AST, parent: ast.AST) -> bool:
    match parent:
        case ast.If(test) | ast.While(test) | ast.IfExp(test) | ast.Assert(test):
            return node is test
        case ast.BoolOp(_, values):
            return node is not values[-1]
        case ast.comprehension(ifs=tests):
            return node in tests
    return isinstance(parent, ast.match_case) or isinstance(getattr(parent, "op", None), ast.Not)
