"""pytest's entry point. Every session loads it, so it imports the recorder only on use."""

from __future__ import annotations

import pytest

_MARKER = (
    "nbdebug(enabled=True, fail_on='fault', **options): record this test, and fail it if its code "
    "makes a fault. nbdebug(False) leaves it out. The options are include, budget and tap_all."
)


def pytest_addoption(parser: pytest.Parser) -> None:
    add = parser.getgroup("nbdebug", "checking array code with nbdebug").addoption
    add("--nbdebug", action="store_true", help="record each test, and fail one that makes a fault")
    add(
        "--nbdebug-fail-on",
        choices=("fault", "warning"),
        default="fault",
        help="the least severe finding that fails a test (default: fault)",
    )
    add(
        "--nbdebug-include",
        action="append",
        default=[],
        metavar="PACKAGE",
        help="record inside this installed package too",
    )


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", _MARKER)


def pytest_collection_finish(session: pytest.Session) -> None:
    config = session.config
    if config.option.nbdebug or any(item.get_closest_marker("nbdebug") for item in session.items):
        from nbdebug.testing.checker import Checker

        if not config.pluginmanager.has_plugin("nbdebug-checker"):
            config.pluginmanager.register(Checker(), "nbdebug-checker")


def pytest_terminal_summary(terminalreporter: pytest.TerminalReporter) -> None:
    """Under xdist, this process has collected nothing, and has only the workers' reports."""
    reports = [report for group in terminalreporter.stats.values() for report in group]
    if recorded := [report for report in reports if hasattr(report, "nbdebug")]:
        from nbdebug.testing.summary import summary_lines

        terminalreporter.section("nbdebug")
        for line in summary_lines(recorded):
            terminalreporter.line(line)
