"""The recorded source, indexed so that a value can be followed from name to name."""

from __future__ import annotations

import ast
import builtins
from collections import defaultdict
from collections.abc import Mapping
from typing import TypeAlias

from nbdebug.analysis.syntax import Function, Syntax, called_name, syntax_of
from nbdebug.run.source import Source, Span
from nbdebug.stepper.lifting.reflection import Reflection, reflection_at

# A variable is its function (None if global) and name. All attributes of one name count as one.
Key: TypeAlias = tuple[Function | str | None, str]

# What `globals()` and its like give: storing into it may bind any variable.
_NAMESPACE: Key = "namespace", ""
# An earlier cell, which is not in the Run, has usually imported these.
_USUAL_IMPORTS = {"np": "numpy", "plt": "matplotlib.pyplot"}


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
        self.imported: dict[str, str] = {}  # each name's dotted name
        self.reflections: dict[ast.AST, Reflection] = {}
        self.classes: set[str] = set()
        self.assigned: set[Key] = set()
        self._in_classes: set[Key] = set()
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
        match node:
            case ast.Attribute(owner, "__dict__") | ast.Call(ast.Name("vars"), [owner]):
                return self.key(owner)
            case ast.Attribute() | ast.Call() if found := reflection_at(node, node):
                return None if found.reach in ("attributes", "code") else _NAMESPACE
            case ast.Attribute():
                return "attribute", node.attr
        return self._variable(node, node.id) if isinstance(node, ast.Name) else None

    def reads(self, key: Key) -> list[ast.AST]:
        """The expressions that may give what a variable or attribute holds."""
        holder, name = key
        if key == _NAMESPACE:
            variables = (n for n in self.parent if isinstance(n, ast.Name) and self.key(n))
            return [*(n for n in variables if n.id not in self.imported), *self.reflections]
        found = list(self.loads[key])
        for node, (reach, named) in self.reflections.items():
            if holder == "attribute":
                reaches = reach in ("attributes", "code")
            elif reach == "locals":
                reaches = self._variable(node, name) == key
            else:
                reaches = reach in ("variables", "code") or (reach == "globals" and holder is None)
            if reaches and (named is None or name in named):
                found.append(node)
        if key in self._in_classes:
            found += self.loads["attribute", name]
        elif holder is None:  # a module's variable is also its attribute
            found += (n for n in self.loads["attribute", name] if self._is_of_module(n))
        return found

    def full_name(self, call: ast.Call) -> str:
        """Such as "numpy.linalg.inv", as far as the imports tell."""
        first, dot, rest = ast.unparse(call.func).partition(".")
        return (self.imported.get(first) or _USUAL_IMPORTS.get(first, first)) + dot + rest

    def calls_to(self, name: str) -> list[ast.Call]:
        """Under this name, or under one that an import gave it."""
        aliases = [alias for alias, full in self.imported.items() if full.endswith(f".{name}")]
        return [
            call for each in dict.fromkeys([name, *aliases]) for call in self.calls.get(each, ())
        ]

    def callers(self, function: Function) -> list[ast.AST]:
        """The expressions during which a function may run."""
        name, owner = getattr(function, "name", ""), self.parent[function]
        found = self.mentions(function)
        if name == "__init__" and isinstance(owner, ast.ClassDef):
            found += self.calls.get(owner.name, ())
        decorators = (n for each in getattr(function, "decorator_list", ()) for n in ast.walk(each))
        is_wrapped = any(getattr(node, "id", None) in self.functions for node in decorators)
        return [*found, *self.indirect] if is_wrapped or function in self.passed else found

    def mentions(self, function: Function) -> list[ast.AST]:
        if isinstance(function, ast.Lambda):
            return [function]
        name = function.name
        return [*self.reads(self._variable(function, name)), *self.loads["attribute", name]]

    def receivers(self, call: ast.Call, argument: ast.AST) -> list[Key]:
        """The parameters that an argument may arrive as."""
        functions = self.functions.get(called_name(call) or "-", [])
        keys: list[Key] = []
        for function in [*functions, *(self.passed if call in self.indirect else ())]:
            parameters = _parameters(function)
            positional = parameters[parameters[:1] in (["self"], ["cls"]) :]
            keyword = next((k.arg for k in call.keywords if k.value is argument), None)
            at = next(
                (at for at, item in enumerate(call.args) if item is argument), len(parameters)
            )
            if keyword in parameters:
                parameters = [keyword]
            elif at < len(positional) and not function.args.vararg and not _unpacks(call):
                parameters = [positional[at]]
            keys += [(function, name) for name in parameters]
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
            elif isinstance(node, ast.ClassDef):
                self.classes.add(node.name)
            elif isinstance(node, ast.alias):
                module = getattr(self.parent[node], "module", None)
                name = node.name if node.asname else node.name.partition(".")[0]
                self.imported[node.asname or name] = f"{module}.{name}" if module else name
        for function, name in shared:
            self._locals[function].discard(name)

    def _add_function(self, function: Function) -> None:
        name, owner = getattr(function, "name", ""), self.parent[function]
        self.functions[name].append(function)
        if name == "__init__" and isinstance(owner, ast.ClassDef):
            self.functions[owner.name].append(function)

    def _add_uses(self, node: ast.AST) -> None:
        parent = self.parent[node]
        if reflection := reflection_at(node, parent):
            self.reflections[node] = reflection
        if isinstance(node, ast.Name | ast.Attribute) and (key := self.key(node)):
            if isinstance(node.ctx, ast.Load) or isinstance(parent, ast.AugAssign):
                self.loads[key].append(node)
                return
            self.assigned.add(key)
            while isinstance(parent, ast.Tuple | ast.List | ast.Starred):
                parent = self.parent[parent]
            if isinstance(self.parent.get(parent), ast.ClassDef):
                self._in_classes.add(key)
            value = getattr(parent, "value", None) or getattr(parent, "iter", None)
            self.origins[key] += getattr(value, "elts", [value] if value else [])
            self.origins[key] += getattr(parent, "targets", [])  # a = b = []
        elif isinstance(node, ast.Call):
            self.calls[called_name(node)].append(node)

    def _variable(self, node: ast.AST, name: str) -> Key:
        function = self.function_of[node]
        while function is not None and name not in self._locals[function]:
            function = self.function_of[function]
        return function, name

    def _is_of_module(self, node: ast.AST) -> bool:
        match node:
            case ast.Attribute(ast.Subscript(ast.Attribute(attr="modules"))):
                return True
            case ast.Attribute(ast.Name(owner)) if owner in self.imported:
                return getattr(self.parent[node], "func", None) is not node
        return False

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
