"""The answer to `why`. It is about one value, so it has no all-clear, no totals and no profile."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property

from nbdebug.display import formatting
from nbdebug.display.views.cards import bad_elements, finding_card
from nbdebug.display.views.earlier import is_earlier
from nbdebug.display.views.overview import Overview
from nbdebug.display.views.verdict import Verdict


class Explanation(Overview):
    """Give it the Run that `history.why.explanation` makes."""

    @cached_property
    def verdict(self) -> Verdict:
        cards = [finding_card(finding, self.run.sources) for finding in self.run.findings or ()]
        return Verdict([replace(c, tone="info") if c.tone == "note" else c for c in cards])

    @property
    def tabs(self) -> tuple[str, ...]:
        """A dead end has nothing to follow."""
        return ("source", "graph") if any(map(is_earlier, self.run.nodes.values())) else ()

    @cached_property
    def totals(self) -> str:
        tensor = self.run.all_tensors[-1]
        name = formatting.one_line(tensor.node.expression, 40)
        layout = f"{formatting.kind(tensor.layout)} {formatting.shape(tensor.shape)}"
        return " · ".join(filter(None, [name, layout, bad_elements(tensor).replace("`", "")]))
