"""From a Run or node dicts, and options, to a report. Nothing here prints or writes."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TypeAlias

from nbdebug.analysis.speed import speed_findings
from nbdebug.ops import is_captured
from nbdebug.profiler.advice import format_advice, format_findings, run_checkers
from nbdebug.profiler.from_records import Record, read_records, record_intervals
from nbdebug.profiler.from_run import read_run, run_intervals, steps_in
from nbdebug.profiler.help import help_text
from nbdebug.profiler.lines import leading_rows
from nbdebug.profiler.model import BETWEEN_LINES, Interval, Profile
from nbdebug.profiler.notes import (
    memory_lines,
    run_notes,
    time_split_note,
    uncounted_note,
    uncounted_ops,
)
from nbdebug.profiler.options import PASSES, SIZES, TIMES, VIEWS, Options, list_options
from nbdebug.profiler.report import Report
from nbdebug.profiler.views import build_view
from nbdebug.profiler.workers import read_workers, worker_notes
from nbdebug.run.collector import collector_paused
from nbdebug.run.errors import InputError
from nbdebug.run.run import Run

ProfileSource: TypeAlias = Run | Sequence[Record]
_NO_TIMES = "A dump directory does not say how long ops took."


@collector_paused()
def build_report(source: ProfileSource, options: Options) -> Report:
    report = Report(options, source if isinstance(source, Run) else None)
    if isinstance(source, Run) and source.dump_files:
        report.options = options = _without_times(options)
        report.notes.append(_NO_TIMES)
    if options.command == "compare":
        raise InputError("`compare` takes two Runs: write nbdebug.compare_profiles(before, after).")
    if options.command == "lines":
        _add_lines(report, source)
    elif options.command == "worker":
        _add_workers(report)
    elif options.command in VIEWS:
        _add_view(report, _read(source, options))
    elif options.command == "advise":
        _add_advice(report, source)
    else:
        report.message = help_text() if options.command == "help" else list_options(options)
    return report


def _without_times(options: Options) -> Options:
    if options.command in ("advise", "lines") or options.output.kind == "timeline":
        raise InputError(f"{_NO_TIMES} Record the program with %%graphrun -p.")
    times = (*TIMES, *PASSES)
    select = tuple(column for column in options.columns if column not in times) or ("bytes",)
    order = "bytes" if options.order_by in times else options.order_by
    return replace(options, select=select, order_by=order)


def intervals_of(source: ProfileSource, options: Options) -> Iterator[Interval]:
    return run_intervals(source, options) if isinstance(source, Run) else record_intervals(source)


def _read(source: object, options: Options) -> Profile:
    if isinstance(source, Run):
        return read_run(source, options)
    if isinstance(source, Sequence) and not isinstance(source, str | bytes):
        return read_records(source, options)
    hint = ' Pass its "nodes".' if isinstance(source, Mapping) and "nodes" in source else ""
    raise InputError(
        f"A profile needs a Run or a list of node dicts, not {type(source).__name__}.{hint}"
    )


def _add_view(report: Report, profile: Profile) -> None:
    options = report.options
    report.root, report.too_deep = build_view(profile, options)
    report.uncounted = uncounted_ops(profile, options)
    if report.run is not None:
        if report.too_deep and options.command != "op":
            report.notes.append(f"Rows below -max_depth {options.max_depth} are not shown.")
        report.notes += run_notes(report.run, profile, options)
    if report.uncounted and "float_ops" in options.columns and options.command != "lines":
        report.notes.append(uncounted_note(report.uncounted))


def _add_lines(report: Report, source: ProfileSource) -> None:
    """Always of the whole run. In order of time, only the lines that matter are listed at first."""
    order = report.options.order_by
    report.options = replace(report.options, step="all")
    _add_view(report, _read(source, report.options))
    report.leading = len(report.root.children)
    if order == "micros":
        report.leading = leading_rows(report.root)


def _add_workers(report: Report) -> None:
    if report.run is None:
        raise InputError("The worker view needs a Run. For node dicts, use -select device.")
    order = report.options.order_by
    if order not in ("name", "occurrence"):
        order = "peak_bytes" if order in SIZES else "micros"
    report.options = replace(report.options, order_by=order)
    report.root, report.too_deep = build_view(read_workers(report.run), report.options)
    report.notes += worker_notes(report.run)


def _add_advice(report: Report, source: ProfileSource) -> None:
    run = report.run
    # A mean step would rank a cell's one-off setup above the loop that takes its time.
    is_cell = run is not None and any(map(is_captured, run.nodes.values()))
    options = Options("advise", step="all" if is_cell else -1)
    profile = _read(source, options)
    profile.nodes = [node for node in profile.nodes if node.name != BETWEEN_LINES]
    checkers = run_checkers(profile, intervals_of(source, options), run is not None)
    if run is None:
        report.advice, report.message = checkers, format_advice(checkers)
        return
    report.findings = speed_findings(run)
    report.advice = {"ArrayCodeChecker": format_findings(report.findings, run), **checkers}
    is_mean = not is_cell and steps_in(run) > 1
    closing = [time_split_note(run, is_mean), *memory_lines(run), ""]
    report.message = "\n".join([format_advice(report.advice), *closing])
