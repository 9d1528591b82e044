"""What a precision check found."""

from __future__ import annotations

from dataclasses import dataclass, field

from nbdebug.analysis.compare.result import Comparison
from nbdebug.stepper.precision_problems import Problem


@dataclass(eq=False, repr=False)
class PrecisionReport(Comparison):
    """A comparison of the wider run (a) with the narrower (b), and the nodes to blame."""

    dtype: str = ""
    problems: list[Problem] = field(default_factory=list)  # the serious ones first
    keep: tuple[str, ...] = ()  # the nodes that should stay at full precision
    # The largest error among the fetches: as run, and with `keep`. None if none is a tensor.
    output_error: float | None = None
    output_error_with_keep: float | None = None

    @property
    def worst(self) -> Problem | None:
        """The problem of the op that loses most, even if it does no harm."""
        return self.problems[0] if self.problems else None

    def __repr__(self) -> str:
        serious = {f"{one.node} ({one.kind})": None for one in self.problems if one.is_serious}
        found = ", ".join([*serious][:3] + ["..."] * (len(serious) > 3))
        clear = "no serious problem" + " in what was checked" * bool(self.unchecked)
        return f"<PrecisionReport for {self.dtype}: {found or clear}>"
