"""pytest's hooks for a session that records: a test and its fixtures' set-up are one recording."""

from __future__ import annotations

from collections.abc import Generator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pytest

from nbdebug.analysis.faults import value_findings
from nbdebug.analysis.faults.lineage import Lineage
from nbdebug.analysis.findings import Finding, serious
from nbdebug.instrument.compiler import quietly
from nbdebug.instrument.swapping import package_paths
from nbdebug.recorder.options import RecordOptions
from nbdebug.recording import Recording
from nbdebug.run.collector import collector_paused
from nbdebug.run.errors import InputError, is_strict, unknown
from nbdebug.run.run import Run
from nbdebug.testing import nbval
from nbdebug.testing.outcome import (
    Outcome,
    checked_threshold,
    fails,
    outcome_of,
    unchecked,
)

_OPTIONS = ("include", "budget", "tap_all")  # the others would stop a test, or check nothing


class _Settings(NamedTuple):
    fail_on: str
    keywords: dict[str, Any]


def _settings_of(item: pytest.Item) -> _Settings | None:
    """None for a test that is not to be recorded."""
    option, marker = item.config.option, item.get_closest_marker("nbdebug")
    keywords = dict(marker.kwargs if marker else {"enabled": option.nbdebug})
    enabled, *extra = (marker and marker.args) or [keywords.pop("enabled", True)]
    if extra or not isinstance(enabled, bool):
        raise InputError("Write nbdebug, nbdebug(False) or nbdebug(fail_on='warning').")
    if not enabled or getattr(option, "trace", False):  # a debugger should step through plain code
        return None
    fail_on = checked_threshold(keywords.pop("fail_on", option.nbdebug_fail_on))
    for name in keywords.keys() - _OPTIONS:
        raise unknown("option", name, ("enabled", "fail_on", *_OPTIONS))
    given = [name for item in option.nbdebug_include for name in item.split(",") if name]
    keywords["include"] = [*given, *RecordOptions.from_keywords(**keywords).include]
    for package in keywords["include"]:
        package_paths(package)
    return _Settings(fail_on, keywords)


def _in_a_test(run: Run, finding: Finding) -> Finding:
    """A NaN that a test is given, as in a parameter, is not of its making."""
    is_given = finding.kind in ("nan", "inf") and run.nodes[finding.evidence["node"]].kind == "feed"
    return replace(finding, severity="warning", remedy="") if is_given else finding


class Checker:
    def __init__(self) -> None:
        self._settings: _Settings | None = None  # of the test that is under way
        self._recording: Recording | None = None
        self._outcome: Outcome | None = None  # for the next report
        self._unrecorded: Outcome | None = None

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> Generator[None, None, None]:
        __tracebackhide__ = True
        self._settings = self._outcome = self._unrecorded = None
        try:
            self._settings = _settings_of(item)
        except InputError as error:
            yield  # other plugins' teardown counts on their set-up
            raise pytest.fail.Exception(f"nbdebug: {error}", pytrace=False) from None
        if self._settings and not nbval.is_cell(item):
            self._begin(item, RecordOptions.from_keywords(**self._settings.keywords))
        try:
            yield
        except BaseException as error:
            self._end(error)
            raise

    @pytest.hookimpl(tryfirst=True)
    def pytest_fixture_setup(self, fixturedef: pytest.FixtureDef[Any]) -> None:
        if recording := self._recording:
            with recording.preparing() as is_recording:
                if is_recording:
                    recording.source.code.reach(fixturedef.func)

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None, None, None]:
        __tracebackhide__ = True
        if self._settings and nbval.is_cell(item):
            nbval.before_cell(item, self._settings.keywords)
            try:
                return (yield)
            finally:
                self._outcome = nbval.after_cell(item)
        try:
            yield
        except BaseException as error:
            self._end(error)
            raise
        self._end(None)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_teardown(self) -> Generator[None, None, None]:
        __tracebackhide__ = True
        self._end(None)  # the test was never called
        self._outcome = None
        return (yield)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        """This sees the report last, when `xfail` and unittest have had their say."""
        report = yield
        outcome, self._outcome = self._outcome, None
        if outcome is None or self._settings is None or report.skipped:
            return report
        vars(report)["nbdebug"] = list(outcome)
        is_plain_pass = report.passed and not hasattr(report, "wasxfail")
        if is_plain_pass and fails(outcome.severity, self._settings.fail_on):
            report.outcome, report.longrepr = "failed", outcome.text
        elif outcome.text:
            report.sections.append(("nbdebug's verdict", outcome.text))
        return report

    def _begin(self, item: pytest.Item, options: RecordOptions) -> None:
        try:
            recording = self._recording = Recording(options, is_automatic=True)
        except InputError:
            self._unrecorded = unchecked("tests that ran inside another recording.")
            return
        recording.__enter__()
        with recording.preparing() as is_recording:
            if is_recording:
                doctest = getattr(item, "dtest", None)
                names = doctest.globs.values() if doctest else ()
                recording.source.code.reach(getattr(item, "cls", None), *names)
        if isinstance(item, pytest.Function):
            recording.begin_with(item.function, None)

    def _end(self, error: BaseException | None) -> None:
        recording, self._recording = self._recording, None
        if recording is None:
            self._outcome = self._unrecorded
            return
        # A failed assertion, a skip and the like are pytest's to report.
        is_crash = isinstance(error, Exception) and not isinstance(error, AssertionError)
        try:
            recording.__exit__(None, error if is_crash else None, None)
            if fault := recording.recorder.fault:
                raise fault
            # The test's fixtures are still in force, with any filters that they have set.
            with quietly(), np.errstate(all="ignore"), collector_paused():
                run = recording.run
                findings = serious(value_findings(Lineage(run)))
                self._outcome = outcome_of(run, [_in_a_test(run, each) for each in findings])
        except Exception as fault:
            if is_strict():
                raise
            self._outcome = unchecked(f"nbdebug failed with {fault!r}.")
