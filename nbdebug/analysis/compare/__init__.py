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

    Tensors are paired by name and execution index, after the programs are aligned like the lines of
    a diff. If an inserted line changes the result, the first divergence is the op that reads it.
    Tables are matched by column name and row label. Tasks are paired by key, if their values came
    home, and a Dask key changes with the task's code and inputs.

    The default tolerance goes by the pair's coarser dtype: 1e-9 for float64, 1e-4 for float32, 1e-2
    for float16, 5e-2 for bfloat16 and otherwise 0. Values of 1e9 or more that both sides share,
    such as an attention mask, do not count towards the largest value. NaN equals NaN, -0.0 equals
    0.0, and a masked array's mask is not compared. A NaN or inf on one side only, or another shape,
    is an infinite error. Between two Runs, a changed input, weight or constant argument diverges
    however small its effect, unless `tolerance` is given.

    Where a value was not kept, the row differs if the NaN counts, norms or statistics prove it.
    Otherwise it is `not_kept`, and never `same`.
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
