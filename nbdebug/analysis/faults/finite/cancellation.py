"""Subtractions that lost digits which a better formula would have kept, and which then matter."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from nbdebug import ops
from nbdebug.analysis.faults import words
from nbdebug.analysis.faults.facts import Fact
from nbdebug.analysis.faults.finite.digits import digits_left
from nbdebug.analysis.faults.finite.effects import Effect, effects_of
from nbdebug.analysis.faults.finite.exact import Exact, exact_element
from nbdebug.analysis.faults.finite.formulas import recorded
from nbdebug.analysis.faults.lineage import Lineage, finding_at
from nbdebug.analysis.findings import Finding, Severity
from nbdebug.run.model import Event, Node
from nbdebug.run.values import epsilon_of

_MOST_WORKED_OUT = 12
_MEASURES = ops.family("Abs norm Square")
_SCALINGS = ops.family(
    "RealDiv Mul Cast float GetItem GetAttr Reshape ExpandDims Transpose Identity"
)
_GATHERING = ops.family("Sum Add SetItem assign groupby")
_PRODUCTS = ops.family("Pow Square Mul outer MatMul Einsum")
_STABLE_FORMS = {
    "variance": "Subtract the mean, or any value near it, before squaring: `x.var()` does.",
    "step": "Take a larger step: about 1e-8 of `x` for a one-sided difference in float64, and 1e-5 "
    "for a central one.",
    "Exp": "Use `np.expm1(x)` for `exp(x) - 1`.",
    "Cos": "Write `1 - cos(x)` as `2 * np.sin(x / 2) ** 2`.",
    "Cosh": "Write `cosh(x) - 1` as `2 * np.sinh(x / 2) ** 2`.",
    "Sin": "For small `x`, use the series: `x - sin(x)` is about `x**3 / 6`.",
    "Sqrt": "Multiply by the conjugate: `sqrt(a) - b` is `(a - b**2) / (sqrt(a) + b)`.",
    "Log": "Write `log(a) - log(b)` as `np.log1p((a - b) / b)`.",
    "Pow": "Write `(1 + x)**n - 1` as `np.expm1(n * np.log1p(x))`.",
    "Prod": "Write `1 - prod(1 - p)` as `-np.expm1(np.log1p(-p).sum())`.",
    "Cumsum": "Subtract the mean before the running total, or take that in float64.",
    "Cast": "Subtract the offset before the conversion, or stay in float64.",
    "tail": "Use the tail's own function: `sf` for `1 - cdf`, and `erfc` for `1 - erf`.",
}


@dataclass(eq=False)
class Cancellation(Fact):
    event: Event

    @property
    def index(self) -> tuple[int, ...]:
        return tuple(self.event.details["first"])

    @property
    def value(self) -> float:
        array = self.execution.outputs[0].value
        assert array is not None
        return float(array[self.index])

    @property
    def spacing(self) -> float:
        """Between neighbouring numbers as large as the operands."""
        epsilon = epsilon_of(self.execution.outputs[0].dtype)
        return math.ldexp(epsilon, math.frexp(self.event.details["operand"])[1] - 1)

    @cached_property
    def makers(self) -> list[Node]:
        """The ops that gave its operands, and those before any that only scaled or moved them."""
        found = dict.fromkeys(self.lineage.producers(self.node))
        for node in list(found):
            if ops.operation(node) in _SCALINGS | {"Neg"}:
                found |= dict.fromkeys(self.lineage.upstream(node, _SCALINGS))
        return list(found)

    @cached_property
    def form(self) -> str:
        """A key of the stable forms, if it has one."""
        if self._is_variance():
            return "variance"
        if self._is_finite_difference():
            return "step"
        has_constant = len(self.execution.inputs) < 2 and self.node.op_type != "diff"
        for node in self.makers:
            name = ops.operation(node)
            if has_constant and (ops.is_a(node, "distribution") or node.callee.endswith(".cdf")):
                return "tail"
            if name in ("Sqrt", "Log", "Sin", "Cumsum") or (has_constant and name in _STABLE_FORMS):
                return name
        narrows = (n for n in self.makers if ops.is_a(n, "conversion") or n.op_type == "float32")
        return "Cast" if any(narrows) and self.execution.outputs[0].dtype != "float64" else ""

    def _is_variance(self) -> bool:
        """A total of products, less a product of totals."""

        def through_scalings(node: Node) -> list[Node]:
            is_scaling = ops.operation(node) in _SCALINGS
            return [node, *(self.lineage.upstream(node, _SCALINGS) if is_scaling else ())]

        def is_total(node: Node) -> bool:
            is_running = ops.operation(node) == "Add" and node in self.lineage.producers(node)
            is_grouped = node.op_type in ("agg", "aggregate", "transform")
            return is_running or is_grouped or ops.is_a(node, "total", "bilinear", "filter")

        def totals_products(node: Node) -> bool:
            fed = list(self.lineage.upstream(node, _SCALINGS | _GATHERING))[:20]
            return ops.is_a(node, "bilinear") or any(_multiplies(each) for each in fed)

        def multiplies_totals(node: Node) -> bool:
            factors = self.lineage.producers(node)
            totals = [each for each in factors if any(map(is_total, through_scalings(each)))]
            return _multiplies(node) and bool(totals) and len(totals) == len(factors)

        sides = [through_scalings(node) for node in self.lineage.producers(self.node)]
        return len(sides) == 2 and any(
            any(is_total(node) and totals_products(node) for node in one)
            and any(map(multiplies_totals, other))
            for one, other in (sides, sides[::-1])
        )

    def _is_finite_difference(self) -> bool:
        sides = self.lineage.producers(self.node)
        is_twice = len(sides) == 2 and ops.operation(sides[0]) == ops.operation(sides[1])
        is_divided = any(ops.is_a(node, "division") for node in self.lineage.uses(self.node))
        return is_twice and is_divided and not ops.is_a(sides[0], "move", "conversion")

    @cached_property
    def effect(self) -> Effect | None:
        """The plainest sign that the result is more than a residual or a test of convergence."""
        tensor = self.execution.outputs[0]
        if (value := recorded(tensor)) is None:
            return None
        other, shift = value.astype(float), max(abs(self.value), self.spacing)
        if self.event.details["is_whole"]:
            other = other + shift * (np.abs(other) < 200 * self.spacing)
        else:
            other[self.index] += shift
        effects = [e for e in effects_of(self.lineage, tensor, other) if self._matters(e, shift)]
        return max(effects, key=lambda e: (e.end == "result", len(e.path)), default=None)

    def _matters(self, effect: Effect, shift: float) -> bool:
        if self.form == "variance":
            return True
        is_measured = bool(effect.path) and _is_measure(effect.path[0]) and shift < 1e-3
        if is_measured or effect.end in ("compared", "spreading"):
            return False
        is_enlarged = effect.change > 100 * shift
        if self.form == "tail":  # a p-value of 0 misleads nobody
            return is_enlarged
        is_known = self.form not in ("", "step", "Cast")
        return is_enlarged or effect.change > 1e-6 or (is_known and effect.end == "result")

    @cached_property
    def exact(self) -> Exact | None:
        return exact_element(self.lineage, self.execution, self.index)

    @property
    def error(self) -> float | None:
        """Relative to the true value, if that is known."""
        if self.exact is None or self.exact.uncertainty > 0.3:
            return None
        error = abs(self.value / self.exact.value - 1)
        # The formula is to blame only if it does far worse than the data's own rounding.
        uncertainty = self.exact.uncertainty
        is_far_worse = max(error, self.spacing / abs(self.exact.value)) > 100 * uncertainty
        return error if uncertainty < 1e-4 or is_far_worse else None

    def is_confirmed(self) -> bool:
        if self.error is not None:
            return self.error > 0.01
        is_cut_short = self.exact is None or not self.exact.is_from_data
        return self.form in ("variance", "tail") and is_cut_short

    def is_slight(self) -> bool:
        return self.error is None or self.error < 0.1

    def finding(self, severity: Severity) -> Finding:
        tensor, details, effect = self.execution.outputs[0], self.event.details, self.effect
        where = f" at {words.position(tensor, self.index)}" if self.index else ""
        error = self.error or self.spacing / max(abs(self.value), self.spacing)
        truth = ""
        if self.error is not None and self.exact:
            precision = "60 digits" if tensor.dtype == "float64" else "float64"
            truth = f"Worked out again in {precision}, it is {self.exact.value:.4g}."
        reach = ""
        if effect and effect.tensor is not tensor:
            node = effect.tensor.node
            reach = (
                f"The error reaches {words.code(node)} on {self.lineage.line_of(node, self.node)}."
            )
        default = "Rewrite it so that the large parts cancel on paper"
        default += "." if tensor.dtype == "float64" else ", or work in float64."
        return finding_at(
            self.execution,
            severity,
            "cancellation",
            words.sentences(
                f"Its operands{where} are near {words.roughly(details['operand'])}, where "
                f"{tensor.dtype} numbers are {words.roughly(self.spacing)} apart, and it gives "
                f"{self.value:.4g}.",
                truth,
                reach,
            ),
            title=f"Cancellation leaves {digits_left(error, self.error is None)} in "
            f"{words.code(self.node)}{words.when(self.execution)}",
            remedy=_STABLE_FORMS.get(self.form, default),
            count=details["count"],
            first_index=self.index,
            evidence={"value": self.value, "spacing": self.spacing, "error": self.error}
            | ({"exact": self.exact.value} if truth and self.exact else {}),
        )


def _multiplies(node: Node) -> bool:
    is_scaling = ops.operation(node) == "Mul" and len(node.signatures[0].inputs) < 2
    return ops.operation(node) in _PRODUCTS and not is_scaling


def _is_measure(node: Node) -> bool:
    """Whether an op takes the size of its operand, as is done with a residual."""
    is_square = ops.operation(node) == "Pow" and node.signatures[0].arguments[-1] == 2
    return is_square or ops.operation(node) in _MEASURES


def lost_digits(lineage: Lineage) -> Iterator[Fact]:
    found = (Cancellation(lineage, e.execution, e) for e in lineage.events("cancellation"))
    mattering = [fact for fact in found if fact.effect is not None]
    first = set(sorted(mattering, key=lambda fact: not fact.form)[:_MOST_WORKED_OUT])
    return (fact for fact in mattering if fact in first and fact.is_confirmed())
