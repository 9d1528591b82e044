"""Solvers that failed with nobody looking, and gradients that their own values contradict."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from nbdebug.analysis.faults import words
from nbdebug.analysis.faults.facts import Fact
from nbdebug.analysis.faults.finite.code import Code, code_of
from nbdebug.analysis.faults.lineage import Lineage, finding_at
from nbdebug.analysis.findings import Finding, Severity
from nbdebug.analysis.syntax import called_name, names_in, syntax_of

_FLAGS = ("success", "status", "message", "converged", "flag")
_ANSWERS = ("x", "y", "t", "sol", "fun", "root", "cost", "p")
_SHOWING = ("print", "display", "pprint", "repr", "str")
_MEASURES = {
    "residual": "The residual is {}.",
    "relative": "The residual is {} times the right-hand side.",
    "gradient": "The gradient there is still {}.",
    "reached": "It got as far as t = {}.",
}


@dataclass(eq=False)
class Unconverged(Fact):
    details: dict[str, Any]
    code: Code

    def explains(self, severity: Severity) -> list[object]:
        return [self.node]

    def is_flag_read(self) -> bool:
        position = self.details["position"]
        if position is None:
            return _shows_or_reads_flag(self.lineage, self.code)
        match self.code.targets():
            case [ast.Tuple(names) | ast.List(names)]:
                starred = [at for at, name in enumerate(names) if isinstance(name, ast.Starred)]
                flag = names[min([position, len(names) - 1, *starred])]
                flag = flag.value if isinstance(flag, ast.Starred) else flag
                return not isinstance(flag, ast.Name) or bool(self.code.reads(flag.id))
            case [ast.Name(name)]:
                return not all(map(_takes_the_answer, self.code.reads(name)))
        return not _takes_the_answer(self.code)

    def is_unused(self) -> bool:
        """So far: a later cell may look at the flag before it takes the answer."""
        match self.code.targets():
            case [ast.Name(name)] | [ast.Tuple([ast.Name(name), *_])]:
                return not self.code.reads(name)
        return isinstance(self.code.parent.node, ast.Expr)

    def is_resumed(self) -> bool:
        """Whether a later call starts from its answer, as with a few inner iterations in a loop."""
        names = {name for target in self.code.targets() for name in names_in(target)}
        for node in self.code.syntax.parent:
            match node:
                case ast.Assign([ast.Name(name)], ast.Attribute() | ast.Subscript() | ast.Call()):
                    names |= {name} if names_in(node.value) & names else set()
        starts = (
            start
            for call in self.code.syntax.parent
            if isinstance(call, ast.Call) and called_name(call) in self._solvers()
            if call is not self.code.node or self.node.totals.count > 1
            if call.lineno >= getattr(self.code.node, "lineno", 0)
            for start in (*call.args[1:3], *(k.value for k in call.keywords if k.arg == "x0"))
        )
        return any(names_in(start) & names for start in starts)

    def is_one_of_many(self) -> bool:
        """Whether its value is held against those of other starts, so that a poor one loses."""
        keys = (n for n in self.code.syntax.parent if isinstance(n, ast.Compare | ast.keyword))
        is_ranked = any(
            isinstance(node, ast.Attribute) and node.attr in ("fun", "cost")
            for key in keys
            for node in ast.walk(key)
        )
        return is_ranked and self.node.totals.count > 1

    def _solvers(self) -> set[str]:
        return {self.node.op_type, "minimize", "least_squares", "root", "fsolve"}

    def finding(self, severity: Severity) -> Finding:
        details, name = self.details, words.function_name(self.node)
        measure = _MEASURES.get(details["measure"], "").format(words.roughly(details["amount"]))
        reason = details["reason"].rstrip(".: ")
        flag = "`success`" if details["position"] is None else "the flag that it returns"
        needs = " `cg` and `minres` need a symmetric matrix." * (name in ("cg", "minres"))
        return finding_at(
            self.execution,
            severity,
            "not_converged",
            words.sentences(
                f"In its result, {details['flag']}" + (f": {reason}." if reason else "."),
                measure,
                "The program does not look at that." * (not self.is_flag_read()),
            ),
            title=f"`{name}` did not converge{words.when(self.execution)}",
            remedy=f"Test {flag} before you use the answer. More iterations, a better start or "
            f"another method may help.{needs}",
            evidence={key: details[key] for key in ("measure", "amount")},
        )


def _takes_the_answer(code: Code) -> bool:
    match code.parent.node:
        case ast.Subscript(_, ast.Constant(0)):
            return True
    return False


def _shows_or_reads_flag(lineage: Lineage, call: Code) -> bool:
    match call.targets():
        case [ast.Name(name)]:
            uses = call.reads(name)
        case _:
            uses = [call]
    has_escaped = False
    for use in uses:
        match use.parent.node:
            case ast.Attribute(attr=key) | ast.Subscript(slice=ast.Constant(key)):
                if key in _FLAGS or (
                    isinstance(use.parent.node, ast.Subscript) and key not in _ANSWERS
                ):
                    return True
            case ast.Expr() | ast.FormattedValue():
                return True
            case ast.Call() as taker if called_name(taker) in _SHOWING:
                return True
            case _:
                has_escaped = True
    # It may be read under another name, so any such attribute in the recorded code will do.
    trees = (syntax_of(file, source) for file, source in lineage.run.sources.items())
    attributes = (n for tree in trees for n in tree.parent if isinstance(n, ast.Attribute))
    found = {node.attr for node in attributes} if has_escaped else set()
    return has_escaped and (not found.isdisjoint(_FLAGS) or found.isdisjoint(_ANSWERS))


def solver_faults(lineage: Lineage) -> Iterator[Fact | Finding]:
    misled = set()
    for event in lineage.events("wrong_gradient"):
        execution, details = event.execution, event.details
        misled.add(execution.node)
        step, change, predicted = (
            words.roughly(details[key]) for key in ("step", "change", "predicted")
        )
        yield finding_at(
            execution,
            "fault",
            "wrong_gradient",
            f"Over one of the optimiser's own steps, of length {step}, the value changed by "
            f"{change}, where the gradient predicts {predicted}. Other steps miss in proportion "
            "to their length, so neither curvature nor noise explains it.",
            title=f"The gradient given to `{words.function_name(execution.node)}` does not fit its "
            "function" + words.when(execution),
            remedy="`nbdebug.check_gradient(f, grad, x)` shows which elements are off, and by what "
            "factor.",
            evidence=dict(details),
        )
    for event in lineage.events("not_converged"):
        code = code_of(lineage.run, event.execution.node)
        if code is not None and event.execution.node not in misled:
            yield Unconverged(lineage, event.execution, event.details, code)
