"""Assignments that give an array a second name where a copy was wanted.

`best = w` runs no op, so it is found in the source; the Run then says which array it was.
"""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Literal, NamedTuple

from nbdebug import ops
from nbdebug.analysis.faults import bindings, words
from nbdebug.analysis.faults.bindings import Binding
from nbdebug.analysis.faults.facts import Fact
from nbdebug.analysis.faults.lineage import (
    Lineage,
    Operand,
    finding_at,
    is_operand,
    target_of,
    tensor_of,
)
from nbdebug.analysis.findings import Finding, Severity
from nbdebug.analysis.syntax import syntax_of
from nbdebug.run.model import Argument, Execution, Loop, Node, Rewritten
from nbdebug.run.source import Source


@dataclass(eq=False)
class Alias(Fact):
    """The execution is the write."""

    name: str  # of what was changed by the way
    effect: str
    cause: Finding
    remedy: str
    # "values": the array was seen to be misread. The rest are inferred: from an assignment in
    # the source, a view of a part that was kept, or a slice of a caller's or the code's own array.
    shown_by: Literal["values", "assignment", "part", "slice", "own slice"] = "values"

    def subjects(self) -> set[object]:
        return {self.node, self.cause.span or self.node}

    def explains(self, severity: Severity) -> Iterable[object]:
        return self.subjects()

    def finding(self, severity: Severity) -> Finding:
        return finding_at(
            self.execution,
            severity,
            "aliasing",
            f"{words.code(self.node)} writes in place, and so {self.effect}",
            title=f"An in-place write also changes `{self.name}`{words.when(self.execution)}",
            remedy=self.remedy,
            causes=(self.cause,),
        )


class _Use(NamedTuple):
    """An op's operand, under the text that the source has for it."""

    execution: Execution
    operand: Operand
    is_target: bool


def writer_of(lineage: Lineage, argument: Argument) -> Node | None:
    """The node that last wrote in place to an operand."""
    if isinstance(argument, Rewritten):
        return argument.write.node if argument.write.node in lineage.executions else None
    first = lineage.first(argument.node) if is_operand(argument) else None
    if first and first.node.kind == "final":
        return writer_of(lineage, first.arguments[0])
    return first.node if first and target_of(first) else None


def second_names(lineage: Lineage, writers: list[Node]) -> Iterator[Alias]:
    files = {frame.file for writer in writers for frame in writer.stack}
    writing = {frame.function.rpartition(".")[2] for w in writers for frame in w.stack[1:]}
    for file in sorted(files & lineage.run.sources.keys()):
        source = lineage.run.sources[file]
        found = list(bindings.bindings_in(syntax_of(file, source), writing))
        if found := [each for each in found if each.is_snapshot or each.is_second_name]:
            yield from _File(lineage, file, source, writers).aliases(found)


class _File:
    def __init__(self, lineage: Lineage, file: str, source: Source, writers: list[Node]) -> None:
        self.lineage, self.file, self.source, self.writers = lineage, file, source, writers
        self.uses: dict[str, list[_Use]] = {}
        self.stores: set[int] = set()
        for node in lineage.ops:
            if node.span is None or node.span.file != file:
                continue
            if ops.is_store(node):
                self.stores.add(node.span.line)
            if execution := lineage.last(node):
                target, texts = target_of(execution), node.attributes.get("arguments", ())
                for text, argument in zip(texts, execution.arguments, strict=False):
                    if is_operand(argument):
                        use = _Use(execution, argument, argument is target)
                        self.uses.setdefault(text, []).append(use)

    def aliases(self, found: list[Binding]) -> Iterator[Alias]:
        for binding in found:
            if binding.statement.lineno not in self.stores:  # a store into an array copies
                yield from self._saved_in_loop(binding) or self._read_by_both_names(binding)

    def _uses(self, text: str, binding: Binding) -> list[_Use]:
        """Those in the binding's own function."""
        return [use for use in self.uses.get(text, ()) if binding.is_in_scope(_line(use))]

    def _saved_in_loop(self, binding: Binding) -> list[Alias]:
        """`best = w` or `history.append(w)`, in the loop that goes on updating `w`."""
        if not binding.is_snapshot or any(u.is_target for u in self._uses(binding.holder, binding)):
            return []
        operands = [use.operand for use in self._uses(binding.value, binding)]
        operands += [use.operand for use in self._uses(binding.holder, binding)]
        if binding.is_top_level and binding.holder in self.lineage.run.variables:
            operands.append(self.lineage.run.variables[binding.holder])
        candidates = [writer_of(self.lineage, operand) for operand in operands]
        attribute = binding.value.partition(".")[2]
        candidates += [w for w in self.writers if attribute and _attribute_of(w) == attribute]
        for writer in filter(None, candidates):
            writes = self.lineage.executions[writer]
            loop = next((p.loop for p in writes[-1].passes if self._is_loop(p.loop, binding)), None)
            if loop and loop.passes > 1 and self._outlasts(writer, loop):
                is_first = self._line_in_scope(writer, binding) < binding.statement.lineno
                later = (w for w in writes if any(p.loop is loop and p.number for p in w.passes))
                write = next(later, writes[-1]) if is_first else writes[0]
                return [self._alias(binding, write, binding.holder)]
        return []

    def _is_loop(self, loop: Loop, binding: Binding) -> bool:
        span = loop.span
        return span is not None and span.file == self.file and span.line == binding.loop_line

    def _outlasts(self, writer: Node, loop: Loop) -> bool:
        """Whether every pass writes to the same array, and not to one that the pass made."""
        seen = set()
        while writer not in seen:
            seen.add(writer)
            target = target_of(self.lineage.executions[writer][-1])
            assert target is not None
            tensor = tensor_of(target)
            last = self.lineage.executions.get(tensor.node, [])[-1:]
            if not last or not target_of(last[0]):
                return all(each.loop is not loop for each in tensor.passes)
            writer = tensor.node
        return True

    def _read_by_both_names(self, binding: Binding) -> list[Alias]:
        """`b = a` or `b = f(a)`, then a write, and then the program reads `a` and `b`."""
        if not binding.is_second_name:
            return []
        line = binding.statement.lineno
        old, new = (
            [use for use in self._uses(name, binding) if _line(use) > binding.last_line]
            for name in (binding.value, binding.holder)
        )
        writes = [use for use in (*old, *new) if use.is_target and not binding.is_call]
        if writes and binding.are_both_used_after(max(map(_line, writes))):
            first = min(writes, key=_line)
            name = binding.value if any(first is use for use in new) else binding.holder
            return [self._alias(binding, self.lineage.executions[first.execution.node][0], name)]
        for use in (use for use in old if not use.is_target):
            writer = writer_of(self.lineage, use.operand)
            at = self._line_in_scope(writer, binding) if writer else 0
            if writer is None or at < line or (binding.is_call and at > binding.last_line):
                continue
            is_shared = any(
                not other.is_target and writer_of(self.lineage, other.operand) is writer
                and tensor_of(other.operand).shape == tensor_of(use.operand).shape
                for other in new
            )  # fmt: skip
            if is_shared or (binding.is_call and self._is_side_effect(writer, use, new)):
                is_old_written = any(each.is_target for each in old)
                name = binding.holder if is_old_written else binding.value
                return [self._alias(binding, self.lineage.executions[writer][0], name)]
        return []

    def _is_side_effect(self, writer: Node, argument: _Use, results: list[_Use]) -> bool:
        """Whether a call that returns a new version of its argument also changed the argument."""
        shape = tensor_of(argument.operand).shape
        made = {tensor_of(u.operand).node for u in results if tensor_of(u.operand).shape == shape}
        is_once = writer.totals.count == 1 and "out" not in writer.keywords
        return is_once and not made.isdisjoint(self.lineage.downstream(writer))

    def _line_in_scope(self, node: Node, binding: Binding) -> int:
        """The line of the binding's function that the node ran under; 0 if there is none."""
        lines = (frame.line for frame in reversed(node.stack) if frame.file == self.file)
        return next((line for line in lines if binding.is_in_scope(line)), 0)

    def _alias(self, binding: Binding, write: Execution, name: str) -> Alias:
        statement, value = binding.statement, binding.value
        span = self.source.span(self.file, *_position(statement))
        text = self.source.segment(span)
        verb = "hands over" if binding.is_call else "keeps"
        cause = Finding(
            severity="note",
            kind="origin",
            message=f"It {verb} the array `{value}` itself, not a copy.",
            file=self.file,
            line=span.line,
            span=span,
            expression=text,
        )
        effect = f"changes `{name}` too: line {span.line} {verb} `{value}` itself, not a copy."
        remedy = f"Use `{value}.copy()` there."
        return Alias(self.lineage, write, name, effect, words.told(cause), remedy, "assignment")


def _line(use: _Use) -> int:
    span = use.execution.node.span
    return span.line if span else 0


def _position(statement: ast.stmt) -> tuple[int, int, int, int]:
    end_line, end = statement.end_lineno or statement.lineno, statement.end_col_offset or 0
    return statement.lineno, statement.col_offset, end_line, end


def _attribute_of(writer: Node) -> str:
    """ "w" for `self.w -= step`, which is `model.w` to the caller."""
    texts = writer.attributes.get("arguments") or [""]
    return str(texts[0].partition(".")[2])
