"""The recorded source, indexed so that a value can be followed from name to name."""

from __future__ import annotations

import ast
import builtins
from collections import defaultdict
from collections.abc import Mapping
from typing import TypeAlias

from nbdebug.analysis.syntax import Function, Syntax, called_name, syntax_of
from nbdebug.run.source import Source, Span

# A variable is its function (None if global) and name. All attributes of one name count as one.
Key: TypeAlias = tuple[Function | str | None, str]


class CodeIndex:
    def __init__(self, sources: Mapping[str, Source]) -> None:
        self.parent: dict[ast.AST, ast.AST] = {}
        self.function_of: dict[ast.AST, Function | None] = {}
        self.span_of: dict[ast.AST, Span] = {}
        self.at: dict[Span, ast.AST] = {}
        self.loads: dict[Key, list[ast.AST]] = defaultdict(list)
        self.origins: dict[Key, list[ast.expr]] = defaultdict(list)  # what each is bound to
        self.functions: dict[str, list[Function]] = defaultdict(list)
        self.calls: dict[str, list[ast.Call]] = defaultdict(list)
        self.imported: set[str] = set()
        self.assigned: set[Key] = set()
        self._locals: dict[Function, set[str]] = defaultdict(set)
        for file, source in sources.items():
            self._add_file(syntax_of(file, source))
        for node in self.parent:
            self._add_uses(node)
        # Functions that are passed about, and the calls that may reach any of them.
        self.passed = [
            function
            for name, functions in self.functions.items()
            for function in functions
            if name in ("", "__call__") or any(map(self._is_passed, self.mentions(function)))
        ]
        self.indirect = {c for calls in self.calls.values() for c in calls if self._is_indirect(c)}
        for call in (call for calls in self.calls.values() for call in calls):
            for argument in (*call.args, *(keyword.value for keyword in call.keywords)):
                for key in self.receivers(call, argument):
                    self.origins[key].append(argument)

    def key(self, node: ast.AST) -> Key | None:
        """The variable or attribute that holds this expression, or its container."""
        while isinstance(node, ast.Subscript | ast.Starred):
            node = node.value
        if isinstance(node, ast.Attribute):
            return "attribute", node.attr
        return self._variable(node, node.id) if isinstance(node, ast.Name) else None

    def mentions(self, function: Function) -> list[ast.AST]:
        if isinstance(function, ast.Lambda):
            return [function]
        name = function.name
        return [*self.loads[self._variable(function, name)], *self.loads["attribute", name]]

    def receivers(self, call: ast.Call, argument: ast.AST) -> list[Key]:
        """The parameters that an argument may arrive as."""
        functions = self.functions.get(called_name(call) or "-", [])
        keys: list[Key] = []
        for function in [*functions, *(self.passed if call in self.indirect else ())]:
            names = _parameters(function)
            positional = names[names[:1] in (["self"], ["cls"]) :]
            keyword = next((k.arg for k in call.keywords if k.value is argument), None)
            at = next((at for at, item in enumerate(call.args) if item is argument), len(names))
            if keyword in names:
                names = [keyword]
            elif at < len(positional) and not function.args.vararg and not _unpacks(call):
                names = [positional[at]]
            keys += [(function, name) for name in names]
        return keys

    def is_in_len(self, load: ast.AST, container: ast.AST) -> bool:
        """Whether a name is read only to count this container, as `log` in `len(log["loss"])`."""
        while isinstance(self.parent[load], ast.Subscript):
            load = self.parent[load]
        call = self.parent[load]
        is_len = isinstance(call, ast.Call) and called_name(call) == "len"
        return is_len and ast.dump(load) == ast.dump(container)

    def _add_file(self, syntax: Syntax) -> None:
        self.parent |= syntax.parent
        self.function_of |= syntax.function_of
        self.span_of |= syntax.span_of
        self.at |= {span: node for node, span in syntax.span_of.items()}
        shared: list[tuple[Function, str]] = []
        for node, outer in syntax.function_of.items():
            if isinstance(node, Function):
                self._locals[node].update(_parameters(node))
                self._add_function(node)
            elif isinstance(node, ast.Name) and outer and isinstance(node.ctx, ast.Store):
                self._locals[outer].add(node.id)
            elif isinstance(node, ast.Global | ast.Nonlocal) and outer:
                shared += [(outer, name) for name in node.names]
            elif isinstance(node, ast.alias):
                self.imported.add(node.asname or node.name.partition(".")[0])
        for function, name in shared:
            self._locals[function].discard(name)

    def _add_function(self, function: Function) -> None:
        name, owner = getattr(function, "name", ""), self.parent[function]
        self.functions[name].append(function)
        if name == "__init__" and isinstance(owner, ast.ClassDef):
            self.functions[owner.name].append(function)

    def _add_uses(self, node: ast.AST) -> None:
        parent = self.parent[node]
        if isinstance(node, ast.Name | ast.Attribute) and (key := self.key(node)):
            if isinstance(node.ctx, ast.Load) or isinstance(parent, ast.AugAssign):
                self.loads[key].append(node)
                return
            self.assigned.add(key)
            while isinstance(parent, ast.Tuple | ast.List | ast.Starred):
                parent = self.parent[parent]
            value = getattr(parent, "value", None) or getattr(parent, "iter", None)
            self.origins[key] += getattr(value, "elts", [value] if value else [])
            self.origins[key] += getattr(parent, "targets", [])  # a = b = []
        elif isinstance(node, ast.Call):
            self.calls[called_name(node)].append(node)
            match node:
                case ast.Call(ast.Name("getattr"), [_, ast.Constant(str(name)), *_]):
                    self.loads["attribute", name].append(node)

    def _variable(self, node: ast.AST, name: str) -> Key:
        function = self.function_of[node]
        while function is not None and name not in self._locals[function]:
            function = self.function_of[function]
        return function, name

    def _is_passed(self, mention: ast.AST) -> bool:
        return getattr(self.parent[mention], "func", None) is not mention

    def _is_indirect(self, call: ast.Call) -> bool:
        name, key = called_name(call), self.key(call.func)
        if key is None or not name or key in self.assigned or isinstance(key[0], Function):
            return True
        is_known = name in self.functions or name in self.imported or hasattr(builtins, name)
        return isinstance(call.func, ast.Name) and not is_known


def _parameters(function: Function) -> list[str]:
    given = function.args
    listed = [*given.posonlyargs, *given.args, given.vararg, *given.kwonlyargs, given.kwarg]
    return [parameter.arg for parameter in listed if parameter]


def _unpacks(call: ast.Call) -> bool:
    return any(isinstance(argument, ast.Starred) for argument in call.args)
