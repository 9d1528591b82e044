"""What the source says of the order in which code runs, and of where an exception goes."""

from __future__ import annotations

import ast
from functools import cache

from nbdebug.analysis.syntax import Function, called_name
from nbdebug.run.run import Run
from nbdebug.stepper.lifting.code_index import CodeIndex
from nbdebug.stepper.lifting.steps import Step

_LOOPS = (
    *(ast.For, ast.AsyncFor, ast.While),
    *(ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp),
)


class Control:
    def __init__(self, code: CodeIndex, run: Run, step: Step) -> None:
        self._code, self._has_failed = code, run.failure is not None
        start = step.loop.span[:3] if step.loop and step.loop.span else None
        loops = (node for node, span in code.span_of.items() if span[:3] == start)
        self._loop = next((node for node in loops if isinstance(node, ast.stmt)), None)
        self.around = cache(self._around)

    def _around(self, start: ast.AST) -> dict[ast.AST, list[ast.AST]]:
        """All that may be running while a node does, callers included, and by which children."""
        code, pending = self._code, [start]
        found: dict[ast.AST, list[ast.AST]] = {}
        seen: set[ast.AST] = set()
        while pending:
            if (node := pending.pop()) not in seen and node in code.parent:
                seen.add(node)
                found.setdefault(parent := code.parent[node], []).append(node)
                pending += code.callers(parent) if isinstance(parent, Function) else [parent]
                if isinstance(parent, ast.Assign) and self._is_generator(node):
                    keys = filter(None, map(code.key, parent.targets))
                    pending += (read for key in keys for read in code.reads(key))
        return found

    def _is_generator(self, node: ast.AST) -> bool:
        """Its code runs wherever it is iterated over."""
        if isinstance(node, ast.Call):
            return any(map(yields, self._code.functions.get(called_name(node) or "-", ())))
        return isinstance(node, ast.GeneratorExp)

    def side_of_loop(self, node: ast.AST) -> int:
        """-1 for code that runs before the step's loop, 1 for code after it, and else 0."""
        code, loop = self._code, self._loop
        if loop is None or node not in code.span_of:
            return 0
        here, there = code.span_of[node], code.span_of[loop]
        if here.file != there.file or code.function_of[node] not in (None, code.function_of[loop]):
            return 0
        if code.function_of[node] is not code.function_of[loop]:
            return -1  # the top level, while the loop is in a function
        return -1 if here.end_line < there.line else int(here.line > there.end_line)

    def is_in_loop(self, node: ast.AST) -> bool:
        return self._loop in self.around(node)

    def is_caught(self, node: ast.AST) -> bool:
        """Whether the program may go on after an exception here."""
        around = self.around(node).items()
        return any(self._catches(outer, child) for outer, children in around for child in children)

    def may_repeat(self, node: ast.AST) -> bool:
        """Whether it may run more than once in the step."""
        return any(map(self._repeats, self.around(node)))

    def may_follow(self, later: ast.AST, earlier: ast.AST) -> bool:
        """Whether one node may run in the step, and after another has."""
        if self.side_of_loop(later) or self.side_of_loop(earlier) > 0:
            return False
        firsts, seconds = self.around(earlier), self.around(later)
        shared = firsts.keys() & seconds.keys()
        if not shared or later in firsts or any(map(self._repeats, shared)):
            return True
        return any(
            first is not second and (_is_after(second, first) or isinstance(outer, ast.expr))
            for outer in shared
            for first in firsts[outer]
            for second in seconds[outer]
        )

    def _repeats(self, node: ast.AST) -> bool:
        if isinstance(node, Function):
            # Python or a library calls one that has no caller in the source, or is passed about.
            return len(self._code.callers(node)) != 1 or node in self._code.passed
        return isinstance(node, _LOOPS) and node is not self._loop

    def _catches(self, statement: ast.AST, child: ast.AST) -> bool:
        match statement:
            case ast.Try(body, handlers, _, final) | ast.TryStar(body, handlers, _, final):
                handles = any(getattr(h.type, "id", "") != "KeyboardInterrupt" for h in handlers)
                return child in body and (handles or (bool(final) and self._has_failed))
            case ast.With(items, body) if child in body:
                return any(self._may_swallow(item.context_expr) for item in items)
        return False

    def _may_swallow(self, manager: ast.expr) -> bool:
        code = self._code
        name = called_name(manager) if isinstance(manager, ast.Call) else ""
        if name and name not in code.classes:
            parts = (part for own in code.functions.get(name, ()) for part in ast.walk(own))
            tries = (part for part in parts if isinstance(part, ast.Try) and part.handlers)
            return name in ("suppress", "raises") or any(map(yields, tries))
        parts = (part for own in code.functions.get("__exit__", ()) for part in ast.walk(own))
        results = (part.value for part in parts if isinstance(part, ast.Return) and part.value)
        return any(getattr(result, "value", True) for result in results)


def yields(node: ast.AST) -> bool:
    return any(isinstance(part, ast.Yield | ast.YieldFrom) for part in ast.walk(node))


def _is_after(second: ast.AST, first: ast.AST) -> bool:
    """Of two children of one statement, whose header runs before its body."""
    if not (isinstance(first, ast.stmt) and isinstance(second, ast.stmt)):
        return not (isinstance(first, ast.stmt) and isinstance(second, ast.expr | ast.withitem))
    return (second.lineno, second.col_offset) > (first.lineno, first.col_offset)
