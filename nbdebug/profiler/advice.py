"""`advise`: the speed findings, then tfprof's checkers."""

from __future__ import annotations

import textwrap
from collections.abc import Callable, Iterable, Iterator, Sequence

from nbdebug.analysis.findings import Finding
from nbdebug.analysis.speed.units import format_micros, spoken_micros
from nbdebug.profiler.model import Figures, Interval, Profile, Row
from nbdebug.profiler.options import Options
from nbdebug.profiler.views import build_view
from nbdebug.run.run import Run

_TOP = 3
_LEAST_SCOPE_MICROS = 100
_LEAST_LINE_MICROS = 1000
_MOST_LEVELS = 4
_LOW_UTILISATION = 0.5
_ANY_DEPTH = 10_000


def run_checkers(
    profile: Profile, intervals: Iterable[Interval], is_of_run: bool
) -> dict[str, list[str]]:
    """A Run has one time for each op, where node dicts have tfprof's three."""
    times = _time if is_of_run else _times
    return {
        "ExpensiveOperationChecker": _expensive_operations(profile, times),
        "OperationChecker": list(_operation_hints(profile)),
        "AcceleratorUtilizationChecker": list(_utilisation(profile, intervals)),
    }


def format_advice(checkers: dict[str, list[str]]) -> str:
    """Only the checkers that have something to say."""
    speaking = ((name, found) for name, found in checkers.items() if any(found))
    blocks = ["\n".join([f"{name}:", *filter(None, found)]) for name, found in speaking]
    return "".join(f"\n{block}\n" for block in blocks)


def format_findings(findings: Sequence[Finding], run: Run) -> list[str]:
    return [_format_finding(finding, run) for finding in findings]


def _format_finding(finding: Finding, run: Run) -> str:
    source = run.sources.get(finding.file or "")
    place = f"{source.label}, line {finding.line}: {finding.expression}" if source else ""
    body = "\n".join(filter(None, (place, finding.message, f"Remedy: {finding.remedy}")))
    return f"{finding.severity} ({finding.kind}): {finding.title}\n{textwrap.indent(body, '  ')}"


def _time(figures: Figures) -> str:
    return spoken_micros(figures.micros)


def _times(figures: Figures) -> str:
    cpu, accelerator = format_micros(figures.cpu_micros), format_micros(figures.accelerator_micros)
    return f"cpu: {cpu}, accelerator: {accelerator}, total: {format_micros(figures.micros)}"


def _slowest(profile: Profile, view: str, max_depth: int, min_micros: int) -> Row:
    options = Options(view, max_depth=max_depth, min_micros=min_micros, order_by="micros")
    return build_view(profile, options).root


def _expensive_operations(profile: Profile, times: Callable[[Figures], str]) -> list[str]:
    ops = _slowest(profile, "op", _TOP, 1)
    if not ops.children:
        return []
    scopes = _slowest(profile, "scope", 2, _LEAST_SCOPE_MICROS)
    top_ops = (
        f"top {rank} operation type: {row.name}, {times(row.self)} "
        f"({100 * row.self.micros / ops.total.micros:.2f}%)"
        for rank, row in enumerate(ops.children, 1)
    )
    top_scopes = (
        f"top {rank} graph node: {row.name}, {times(row.total)}"
        for rank, row in enumerate(scopes.children[:_TOP], 1)
    )
    top_lines = _expensive_lines(_slowest(profile, "code", _ANY_DEPTH, 1), 0, times)
    return ["\n".join(lines) for lines in (top_ops, top_scopes, top_lines)]


def _expensive_lines(row: Row, level: int, times: Callable[[Figures], str]) -> Iterator[str]:
    while len(row.children) == 1:
        row = row.children[0]
    for child in row.children[:_TOP]:
        if child.total.micros >= _LEAST_LINE_MICROS:
            source = f"  {child.site.source}" if child.site and child.site.source else ""
            yield f"{'  ' * level}{child.name}, {times(child.total)}{source}"
            if len(child.children) > 1 and level + 1 < _MOST_LEVELS:
                yield from _expensive_lines(child, level + 1, times)


def _operation_hints(profile: Profile) -> Iterator[str]:
    # NumPy code has no fused op to turn to, whatever its classes are called.
    nodes = [node for node in profile.nodes if not (node.origin and node.origin.callee)]
    is_fused = any(name.startswith("FusedBatchNorm") for node in nodes for name in node.types)
    if not is_fused and any("BatchNorm" in node.name for node in nodes):
        yield "BatchNorm is built from separate ops here. FusedBatchNorm may be faster."
    if any(node.data_format == "NHWC" and "gpu" in node.device.lower() for node in nodes):
        yield "An op on a GPU uses the NHWC data_format. NCHW may be faster."


def _utilisation(profile: Profile, intervals: Iterable[Interval]) -> Iterator[str]:
    devices = sorted({node.device for node in profile.nodes if node.figures.accelerator_micros})
    if not devices:
        return
    latest = {one.name: one for one in sorted(intervals, key=lambda one: one.step or 0)}
    for device in devices:
        spans = [one for one in latest.values() if one.device == device]
        if not spans:
            continue
        elapsed = max(one.start + one.nanos for one in spans) - min(one.start for one in spans)
        share = sum(one.accelerator_nanos for one in spans) / (elapsed or 1)
        low = "low " if share < _LOW_UTILISATION else ""
        yield f"device: {device} {low}utilization: {share:.2f}"
