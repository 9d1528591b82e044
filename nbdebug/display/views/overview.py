"""What every display of a Run starts from, worked out once for text, HTML and the widget."""

from __future__ import annotations

from dataclasses import replace
from functools import cache, cached_property, partial
from itertools import chain, pairwise

from nbdebug.analysis.findings import Finding
from nbdebug.analysis.networks import layer_of, phase_of
from nbdebug.display import formatting, profile_defaults
from nbdebug.display.views.catalog import Catalog, is_unnamed
from nbdebug.display.views.earlier import is_earlier
from nbdebug.display.views.layers import Network, has_layers, is_about_layers
from nbdebug.display.views.profile_detail import headline
from nbdebug.display.views.rows import Row, opening_step, row_of, top_tensors
from nbdebug.display.views.scopes import ScopeTree
from nbdebug.display.views.verdict import Verdict, find, findings_of, focus_of, run_verdict
from nbdebug.ops import is_graph_node
from nbdebug.profiler.build import build_report
from nbdebug.profiler.options import Options, Output
from nbdebug.profiler.report import Report
from nbdebug.run.model import Node, Tensor
from nbdebug.run.run import Run
from nbdebug.run.task_queries import stepped_loop, tasks_in_kernel

TABS = ("tensors", "source", "graph", "timeline", "profile")
ALL_TABS = (TABS[0], "layers", *TABS[1:])  # for a Run that has a network
_TOP_ROWS, _ROWS_WHEN_CLEAN = 16, 5
_MOST_PLOTTED = 3
_MOST_SEARCHED = 500


class Overview:
    """`judged` is false for a bare list of tensors, which is no evidence for a verdict."""

    def __init__(
        self, run: Run, judged: bool = True, in_values: list[Finding] | None = None
    ) -> None:
        self.run = run
        self.judged = judged
        self._findings = cache(partial(findings_of, run, in_values) if judged else list[Finding])
        self.catalog = Catalog(run, self._findings)
        self._report: Report | None = None

    @cached_property
    def verdict(self) -> Verdict:
        return run_verdict(self.run, self._findings) if self.judged else Verdict()

    @cached_property
    def banner(self) -> Verdict:
        """The verdict, and for a profiled run its slowest line, which plain text leaves out."""
        card = headline(self.run) if self.run.mode == "profile" else None
        if card is None:
            return self.verdict
        endings = [each for each in self.verdict.cards if each.tone != "info"]
        advice = [each for each in self.verdict.cards if each.tone == "info"]
        return replace(self.verdict, cards=[*endings, card, *advice])

    @cached_property
    def focus(self) -> Tensor | None:
        return focus_of(self.run, self.verdict)

    @cached_property
    def top(self) -> list[Tensor]:
        if not self.judged:
            return self.catalog.tensors[: 2 * _TOP_ROWS]
        # With nothing to explain, and no tensors asked for, the verdict is the whole answer.
        is_clean = not (self.focus or self.run.selective or self.run.stop or self.run.failure)
        return top_tensors(self.catalog, self.focus, _ROWS_WHEN_CLEAN if is_clean else _TOP_ROWS)

    @cached_property
    def top_rows(self) -> list[Row]:
        return [
            row_of(tensor, glance=self.catalog.glance, blame=self.catalog.blame)
            for tensor in self.top
        ]

    @cached_property
    def opening_tensor(self) -> Tensor | None:
        """The subject of the verdict; else the latest tensor with something to draw."""
        candidates = self.top[::-1] if self.judged else self.top
        arrays = (t for t in candidates if t.size > 1 and (t.table or self.catalog.glance(t)))
        return self.focus or next(arrays, candidates[0] if candidates else None)

    @cached_property
    def chain(self) -> list[Node]:
        """The nodes from the first cause to the symptom, and on along its route."""
        links = next((card.chain + card.route for card in self.verdict.cards if card.chain), ())
        return [tensor.node for link in links if (tensor := find(self.run, link.tensor))]

    @property
    def worth_plotting(self) -> list[Node]:
        """The verdict's causes; else a number that the loop names, such as its loss."""
        own = [node for node in self.chain if not is_earlier(node)]
        if own[1:] or not self.judged or (own and own == self.chain):
            return own[:-1][:_MOST_PLOTTED]
        catalog = self.catalog
        positions = catalog.around_step(*opening_step(catalog, self.focus))[-_MOST_SEARCHED:]
        numbers = [
            tensor.node
            for tensor in (catalog.tensors[at] for at in positions.tolist())
            if tensor.passes and not tensor.shape and tensor.dtype.startswith("float")
        ]
        numbers = [node for node in numbers if phase_of(node) == "forward"]
        return [node for node in numbers if node.kind == "op" and not is_unnamed(node)][-1:]

    @cached_property
    def tabs(self) -> tuple[str, ...]:
        if not self.judged:
            return ("tensors", "timeline")
        return ALL_TABS if self.run.mode == "debug" and has_layers(self.run) else TABS

    @cached_property
    def network(self) -> Network:
        return Network(self.catalog, self._findings())

    def opens_on_layers(self, tab: str | None) -> bool:
        if tab or "layers" not in self.tabs:
            return self.judged and tab == "layers"
        worst = next((one for one in self._findings() if one.severity != "note"), None)
        return worst is not None and is_about_layers(worst)

    @cached_property
    def scopes(self) -> ScopeTree:
        routes = (pairwise(card.route) for card in self.verdict.cards)
        gaps = {
            tensor.node.name: gap.label
            for gap, after in chain.from_iterable(routes)
            if gap.tensor is None and (tensor := find(self.run, after.tensor))
        }
        return ScopeTree(self.run, gaps)

    @cached_property
    def profile_view(self) -> str:
        """The view that its profile opens on."""
        nodes = self.run.nodes.values()
        if any(map(layer_of, nodes)):
            return "layer"
        return "lines" if self.run.line_costs and not any(map(is_graph_node, nodes)) else "scope"

    def report(self, options: Options | None = None) -> Report:
        defaults = replace(profile_defaults.current, command=self.profile_view, output=Output())
        options = options or defaults
        if self._report is None or self._report.options != options:
            self._report = build_report(self.run, options)
        return self._report

    def opens_on_profile(self, tab: str | None) -> bool:
        return self.judged and (tab == "profile" if tab else self.run.mode == "profile")

    @cached_property
    def totals(self) -> str:
        """ "750 tensors · 50 steps · 3.1 MB kept"."""
        run, loop = self.run, stepped_loop(self.run)
        parts = [formatting.plural(len(self.catalog.tensors), "tensor")]
        if run.mode != "debug":
            parts = [formatting.plural(run.execution_count, "op")]
        if loop and self.judged:
            parts.append(formatting.plural(loop.passes, "step"))
        if tasks := sum(worker.tasks for worker in run.workers) + tasks_in_kernel(run):
            parts.append(formatting.plural(tasks, "task"))
        if run.workers:
            parts.append(formatting.plural(len(run.workers), "worker"))
        if run.kept_bytes:
            parts.append(f"{formatting.byte_size(run.kept_bytes)} kept")
        return " · ".join(parts)
