"""The lines at the end of pytest's output: what was checked, and what failed no test."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from nbdebug.display.formatting import plural
from nbdebug.testing.outcome import Outcome, combined

_MOST_LINES = 10


def summary_lines(reports: Sequence[Any]) -> Iterator[str]:
    outcomes = [Outcome(*report.nbdebug) for report in reports]
    whole, counts = combined(outcomes), Counter(outcome.coverage for outcome in outcomes)
    counts.update(outcome.severity for outcome in outcomes)
    yield (
        f"Recorded {plural(len(outcomes), 'test')}: {counts['whole']:,} checked in full, "
        f"{counts['part']:,} in part, and {counts['none']:,} with no value to check. "
        f"{counts['fault']:,} made a fault, and {counts['warning']:,} only a warning."
    )
    findings, gaps = defaultdict[str, list[str]](list), defaultdict[str, list[str]](list)
    for report, outcome in zip(reports, outcomes, strict=True):
        for headline in () if report.failed else dict.fromkeys(outcome.headlines):
            findings[f"Failed no test: {headline}"].append(report.nodeid)
        for what in outcome.gaps:
            gaps[whole.gaps[what]].append(report.nodeid)
    for tests_by_line in (findings, gaps):
        for line, tests in list(tests_by_line.items())[:_MOST_LINES]:
            yield line
            yield f"  in {tests[0]}" + (f" and {len(tests) - 1:,} more" if tests[1:] else "")
        if (more := len(tests_by_line) - _MOST_LINES) > 0:
            yield f"... and {more:,} more like these."
