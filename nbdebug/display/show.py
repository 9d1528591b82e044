"""`show`: display any of nbdebug's results."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from nbdebug.analysis.compare.result import Comparison
from nbdebug.analysis.findings import Finding
from nbdebug.derivatives.result import GradientCheck
from nbdebug.display import static, text
from nbdebug.display.comparison import render_comparison
from nbdebug.display.gradient_check import render_gradient_check
from nbdebug.display.history import render_alert, render_explanation, render_history
from nbdebug.display.output import Rendering, kernel_shell, present
from nbdebug.display.profile_change import render_profile_change
from nbdebug.display.stepper.render import render_stepper
from nbdebug.display.views.explanation import Explanation
from nbdebug.display.views.overview import ALL_TABS, Overview
from nbdebug.display.views.profile import LABELS
from nbdebug.display.views.subjects import as_run, as_tensor, is_table
from nbdebug.display.views.verdict import findings_verdict
from nbdebug.history.alerts import Alert
from nbdebug.history.cells import Cell
from nbdebug.history.history import History
from nbdebug.profiler.changes import ProfileChange
from nbdebug.profiler.report import Report
from nbdebug.run.errors import InputError, unknown
from nbdebug.run.interrupts import interrupts_held
from nbdebug.run.listing import TensorList
from nbdebug.run.model import Tensor
from nbdebug.run.run import Run
from nbdebug.stepper.stepper import Stepper

_MOST_SAVED_ROWS = 200


def show(result: object, *, tab: str | None = None) -> None:
    """Display a Run, a report, findings, a comparison, a stepper, tensors, an array or a table.

    In a notebook this is a panel, with static output behind it for readers with no kernel.
    Elsewhere it is plain text. `tab` names the tab that a Run's panel opens on.
    """
    if tab is not None and tab not in ALL_TABS:
        raise unknown("tab", tab, ALL_TABS)
    render = next((RENDERERS[kind] for kind in type(result).__mro__ if kind in RENDERERS), None)
    render = _render_array if is_table(result) else render  # a dok_array is a dict
    if result is None:
        raise InputError("There is nothing to show. Record a cell with %%graphrun first.")
    if render is None and not hasattr(result, "__array__"):
        raise InputError(
            f"Cannot show a {type(result).__name__}. "
            "Give a Run, a profile report, findings, a list of tensors, an array or a table."
        )
    with interrupts_held():  # a second press of Stop must not cost the record of the first
        present((render or _render_array)(result, tab))


def prepare() -> None:
    """In a kernel, load and pack the panel now, so that the first recording does not pay for it."""
    if kernel_shell() is not None:
        from nbdebug.display.live import bundle, history  # noqa: F401

        bundle.packed_widgets()


def _render_run(run: Run, tab: str | None) -> Rendering:
    return _render_overview(Overview(run), tab)


def _render_cell(cell: Cell, tab: str | None) -> Rendering:
    return _render_overview(Overview(cell.run, in_values=cell.value_findings), tab)


def _render_tensors(tensors: Any, tab: str | None) -> Rendering:
    return _render_overview(Overview(as_run(tensors), judged=False), tab)


def _render_overview(overview: Overview, tab: str | None) -> Rendering:
    def widget() -> Any:
        from nbdebug.display.live.holding import hold
        from nbdebug.display.live.panel import Panel

        traits = {"tab": tab} if tab in overview.tabs else {}
        return hold(Panel(overview, _deferred=True, **traits))

    return Rendering(
        partial(text.overview_text, overview, tab),
        partial(static.overview_html, overview, tab),
        widget if overview.run.nodes or overview.run.line_costs else None,
    )


def _render_array(array: Any, tab: str | None) -> Rendering:
    tensor = as_tensor(array)

    def widget() -> Any:
        from nbdebug.display.live.holding import hold
        from nbdebug.display.live.tensors import TensorViewer

        return hold(TensorViewer(tensor))

    return Rendering(partial(text.tensor_text, tensor), partial(static.tensor_html, tensor), widget)


def _render_report(report: Report, tab: str | None) -> Rendering:
    def widget() -> Any:
        from nbdebug.display.live.holding import hold
        from nbdebug.display.live.profile import ProfileTree

        return hold(ProfileTree(report))

    if not report.is_view or set(LABELS).intersection(report.options.select):
        return Rendering(partial(text.report_text, report))
    plain = partial(text.report_text, report, _MOST_SAVED_ROWS if kernel_shell() else None)
    return Rendering(plain, partial(static.report_html, report), widget)


def _render_list(items: list[Any], tab: str | None) -> Rendering:
    def widget() -> Any:
        from nbdebug.display.live.panel import Findings

        return Findings(items)

    if not all(isinstance(item, Finding) for item in items):
        is_tensors = all(isinstance(item, Tensor) for item in items)
        return (_render_tensors if is_tensors else _render_array)(items, tab)
    html = partial(static.verdict_html, findings_verdict(items, most=len(items)))
    return Rendering(partial(text.findings_text, items), html, widget)


def _render_finding(finding: Finding, tab: str | None) -> Rendering:
    return _render_list([finding], tab)


RENDERERS: dict[type, Callable[[Any, str | None], Rendering]] = {
    Run: _render_run,
    Cell: _render_cell,
    Report: _render_report,
    ProfileChange: render_profile_change,
    Comparison: render_comparison,
    GradientCheck: render_gradient_check,
    Finding: _render_finding,
    Alert: render_alert,
    Explanation: render_explanation,
    History: render_history,
    Stepper: lambda stepper, tab: render_stepper(stepper),
    TensorList: _render_tensors,
    Tensor: _render_array,
    list: _render_list,
    dict: _render_tensors,
    np.ndarray: _render_array,
}
