"""Long sums and ill-conditioned systems, whose errors the live checks have measured."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from nbdebug import ops
from nbdebug.analysis.faults import words
from nbdebug.analysis.faults.facts import Fact
from nbdebug.analysis.faults.finite.effects import effects_of
from nbdebug.analysis.faults.finite.formulas import recorded
from nbdebug.analysis.faults.lineage import Lineage, finding_at
from nbdebug.analysis.findings import Finding, Severity
from nbdebug.run.model import Array, Event
from nbdebug.run.values import epsilon_of


def digits_left(error: float, is_bound: bool = False) -> str:
    """For a relative error."""
    digits = max(math.floor(-math.log10(error)), 0)
    if not digits:
        return "no correct digit"
    return ("at most " if is_bound else "") + words.counted(digits, "correct digit")


@dataclass(eq=False)
class Accumulation(Fact):
    event: Event

    def is_slight(self) -> bool:
        return bool(self.event.details["error"] < 5e-3)

    def finding(self, severity: Severity) -> Finding:
        details, tensor = self.event.details, self.execution.outputs[0]
        where = f" at {words.position(tensor, tuple(details['first']))}" if details["first"] else ""
        is_running = not ops.is_a(self.node, "total")
        remedy = (
            "Keep the total in float64. If it counts equal steps, multiply the step by the count."
            if is_running
            else "Sum in a wider type: give the call `dtype=np.float64`, or convert first."
        )
        return finding_at(
            self.execution,
            severity,
            "accumulation",
            f"{'After' if is_running else 'Over'} {details['terms']:,} terms in {tensor.dtype} it "
            f"gives {details['value']:.6g}{where}, and the same terms in float64 give "
            f"{details['exact']:.6g}. Each term is rounded to fit the total so far.",
            title=f"Rounding leaves {digits_left(details['error'])} in {words.code(self.node)}"
            + words.when(self.execution),
            remedy=remedy,
            first_index=tuple(details["first"]),
            evidence={key: details[key] for key in ("value", "exact", "error", "terms")},
        )


@dataclass(eq=False)
class IllConditioned(Fact):
    event: Event

    def is_slight(self) -> bool:
        return bool(self.event.details["error"] < 0.1)

    def is_rescaled(self) -> bool:
        """As in inverse iteration, which wants the very direction in which the error lies."""
        solutions = [self.node]
        if ops.is_a(self.node, "inverse"):
            solutions += [n for n in self.lineage.uses(self.node) if ops.is_a(n, "product")]
        return any(
            ops.is_a(reader, "division") and solution in self.lineage.producers(reader)
            for solution in solutions
            for size in self.lineage.uses(solution)
            if ops.is_a(size, "reduction") and (solution is self.node or size.op_type == "norm")
            for reader in self.lineage.uses(size)
        )

    def is_harmless(self) -> bool:
        """Whether another solution, as good as this one, would give the same results."""
        tensor, (matrix, right, *_) = self.execution.outputs[0], (*self.event.operands, None, None)
        solution = tensor.value
        if ops.is_a(self.node, "inverse") or matrix is None or right is None or solution is None:
            return False
        try:
            with np.errstate(all="ignore"):
                # A typical rounding, since the residual that it happened to leave may be zero.
                rounding = epsilon_of(tensor.dtype) * (np.abs(matrix) @ np.abs(solution)) / 2
                shares = np.random.default_rng(0).uniform(-1, 1, rounding.shape)
                shift = np.linalg.solve(matrix, rounding * shares)
                measured = min(self.event.details["error"], 1) * np.abs(solution).max()
                other = solution + shift * max(measured / np.abs(shift).max(), 1)
                others = [other, *self._least_squares()]
        except (ValueError, np.linalg.LinAlgError):
            return False
        return not any(
            other.shape != solution.shape or any(effects_of(self.lineage, tensor, other))
            for other in others
        )

    def _least_squares(self) -> Iterator[Array]:
        """If these are the normal equations, their solution from the design matrix itself."""
        makers = [self.lineage.maker(each) for each in self.execution.inputs[:2]]
        products = [each for each in makers if each and ops.is_a(each.node, "product")]
        given = [recorded(each.inputs[-1]) for each in products]
        if len(given) == 2 and (design := given[0]) is not None and given[1] is not None:
            scales = np.linalg.norm(design, axis=0) + np.finfo(float).tiny
            yield (np.linalg.lstsq(design / scales, given[1])[0].T / scales).T

    def finding(self, severity: Severity) -> Finding:
        details, dtype = self.event.details, self.execution.outputs[0].dtype
        condition, limit, error = details["condition"], 1 / epsilon_of(dtype), details["error"]
        which = f"Matrix {details['matrix']} of the stack" if details["matrix"] else "The matrix"
        size = ""
        if condition:
            number = "over 1e15" if condition > 1e15 else words.roughly(condition)
            digits = round(math.log10(limit))
            size = f"{which} has a condition number of {number}, and {dtype} has {digits} digits."
        change = f"{error:.0%} of its size" if error < 1 else "more than its own size"
        is_gram = ops.is_a(self.execution.inputs[0].node, "product")
        remedy = (
            "Centre and scale the columns, and fit with `np.linalg.lstsq` on the design matrix "
            "itself: the normal equations square its condition number."
            if is_gram
            else "Choose a better basis, drop what is redundant, or regularise: add to the "
            "diagonal, or use `np.linalg.lstsq`."
        )
        return finding_at(
            self.execution,
            severity,
            "ill_conditioned",
            words.sentences(
                size, f"Correcting the result for its own residual moves it by {change}."
            ),
            title=f"An ill-conditioned matrix leaves {digits_left(error)} in "
            f"{words.code(self.node)}{words.when(self.execution)}",
            remedy=remedy + " Float64 may be enough." * (dtype in ("float32", "complex64")),
            evidence={"error": error, "condition": condition},
        )


def rounding_faults(lineage: Lineage) -> Iterator[Fact]:
    latest = {event.execution.node: event for event in lineage.events("accumulation")}
    for event in latest.values():
        yield Accumulation(lineage, event.execution, event)
    for event in lineage.events("ill_conditioned"):
        yield IllConditioned(lineage, event.execution, event)
