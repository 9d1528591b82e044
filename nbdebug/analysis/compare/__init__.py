"""`compare`: where two recordings, or a recording and another runtime's arrays, first differ."""

from __future__ import annotations

from collections.abc import Mapping
from numbers import Real
from typing import Any

from nbdebug.analysis.compare.arrays import compare_with_arrays
from nbdebug.analysis.compare.result import Comparison
from nbdebug.analysis.compare.runs import compare_runs
from nbdebug.analysis.coverage import gap_sentence, gaps_in
from nbdebug.run.errors import InputError
from nbdebug.run.run import Run


def compare(
    a: Run | Mapping[str, Any], b: Run | Mapping[str, Any], *, tolerance: float | None = None
) -> Comparison:
    """Compare `b` with `a`, tensor by tensor. Each is a Run, or a dict of arrays by name.

    A tensor's error is its largest difference over its largest value in `a`. It diverges if that
    is above `tolerance`, which by default allows for rounding in the tensor's dtype.
    """
    for label, side in (("a", a), ("b", b)):
        if not isinstance(side, Run | Mapping):
            raise InputError(
                f"compare takes Runs or dicts of arrays, and {label} is a {type(side).__name__}. "
                "Get a Run from `%%graphrun -o NAME`, nbdebug.record or nbdebug.load_run."
            )
    if tolerance is not None and not (isinstance(tolerance, Real) and tolerance >= 0):
        raise InputError(f"The tolerance is a number from 0 up, such as 1e-4, not {tolerance!r}.")
    if isinstance(a, Run) and isinstance(b, Run):
        comparison = compare_runs(a, b, tolerance)
    else:
        comparison = compare_with_arrays(a, b, tolerance)
    runs = [side for side in (a, b) if isinstance(side, Run)]
    gaps = {gap.what: gap_sentence(run, gap) for run in runs for gap in gaps_in(run)}
    comparison.unchecked = list(gaps.values())
    return comparison
