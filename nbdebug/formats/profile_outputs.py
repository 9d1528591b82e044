"""`nbdebug.profile`: build a report, and send it where `-output` says."""

from __future__ import annotations

import os
import sys
from dataclasses import replace

from nbdebug.formats.pprof import pprof_profile
from nbdebug.formats.trace import flame_trace, timeline_trace
from nbdebug.profiler.build import ProfileSource, build_report, intervals_of
from nbdebug.profiler.model import Interval
from nbdebug.profiler.options import DEFAULTS, FIGURES, VIEWS, Options, Output, parse_command
from nbdebug.profiler.report import Report
from nbdebug.profiler.workers import task_intervals
from nbdebug.run.errors import InputError


def profile(source: ProfileSource, command: str = "scope") -> Report:
    """Run a `%tfprof` command, such as "op -order_by micros", on a Run or a list of node dicts.

    The options start from tfprof's defaults. The report is also printed, as `-output stdout` says,
    but for in a notebook, which shows the returned report anyway.
    """
    options = parse_command(command)
    if options.command == "set":
        raise InputError("`set` belongs to %tfprof. Give profile() its options in each command.")
    report = report_and_write(source, options)
    defaults = replace(DEFAULTS, output=Output("none")) if _in_notebook() else DEFAULTS
    if parse_command(command, defaults).output.kind == "stdout":
        _print(report.full_text)
    return report


def report_and_write(source: ProfileSource, options: Options) -> Report:
    """The report, after writing any files that the options ask for."""
    if options.command not in VIEWS:
        return build_report(source, options)
    _check_pairing(options)
    report = build_report(source, options)
    for path, content in _files(source, report).items():
        _write(path, content)
        report.files.append(path)
    return report


def _in_notebook() -> bool:
    ipython = sys.modules.get("IPython")
    return ipython is not None and hasattr(ipython.get_ipython(), "kernel")


def _print(text: str) -> None:
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    print(text.encode(encoding, "backslashreplace").decode(encoding), end="")


def _check_pairing(options: Options) -> None:
    kind, view, selected = options.output.kind, options.command, options.select
    if kind == "timeline" and view == "op":
        raise InputError("-output timeline does not take the op view. Use scope, graph or code.")
    if kind == "pprof" and view != "code":
        raise InputError(f"-output pprof does not take the {view} view. Use code.")
    if kind == "pprof" and (len(selected) != 1 or selected[0] not in FIGURES):
        raise InputError(
            f"-output pprof needs -select with exactly one figure, not {','.join(selected)!r}. "
            f"Choose from {', '.join(FIGURES)}."
        )


def _files(source: ProfileSource, report: Report) -> dict[str, bytes]:
    options = report.options
    path = os.path.expanduser(options.output.outfile)
    match options.output.kind:
        case "file":
            return {path: report.full_text.encode(errors="backslashreplace")}
        case "pprof":
            return {path: pprof_profile(report.root, options.select[0])}
        case "timeline" if options.command == "graph":
            timelines = _timelines(source, report, path)
            return {name: timeline_trace(ops).encode() for name, ops in timelines.items()}
        case "timeline" if options.command == "worker" and report.run:
            devices = {node.device for row, _ in report.root.walk() for node in row.nodes}
            spans = [*task_intervals(report.run), *intervals_of(source, options)]
            return {path: timeline_trace(one for one in spans if one.device in devices).encode()}
        case "timeline":
            return {path: flame_trace(report.root).encode()}
    return {}


def _timelines(source: ProfileSource, report: Report, path: str) -> dict[str, list[Interval]]:
    """The shown nodes' executions: in one file or, for the mean step, in a file per step."""
    options = report.options
    shown = {row.name for row, _ in report.root.walk()}
    intervals = [one for one in intervals_of(source, options) if one.name in shown]
    by_step: dict[int, list[Interval]] = {}
    for interval in intervals:
        if interval.step is not None:
            by_step.setdefault(interval.step, []).append(interval)
    if options.single_step is not None:
        return {path: by_step.get(options.single_step, [])}
    if options.step == "all" or len(by_step) < 2:
        return {path: [*intervals, *(task_intervals(report.run) if report.run else ())]}
    stem, extension = os.path.splitext(path)
    return {f"{stem}_{step}{extension}": by_step[step] for step in sorted(by_step)}


def _write(path: str, content: bytes) -> None:
    try:
        with open(path, "wb") as file:
            file.write(content)
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", None) or error
        raise InputError(f"Cannot write {path}: {reason}.") from None
