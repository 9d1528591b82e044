"""Print what recording costs: every row, or those named, as in `python -m benchmarks.overhead mlp`.

Each row runs in a Jupyter kernel of its own, with one BLAS thread.
"""

import argparse
from functools import partial

from benchmarks.overhead import fixed_costs, limits, steps, workloads
from benchmarks.overhead.kernel import Kernel

ROWS = {
    **{name: partial(workloads.ratios, name) for name in workloads.WORKLOADS},
    "unrecorded": fixed_costs.unrecorded,
    "one_line": fixed_costs.one_line,
    "import": fixed_costs.import_time,
    "session": steps.session,
    **{name: partial(limits.scaling, name) for name in limits.LONG_RUNS},
    "huge": limits.huge_arrays,
    "cells": limits.many_cells,
    "threads": limits.threads,
    "numpy_step": steps.numpy_step,
    "pytorch": steps.pytorch,
    "jax": steps.jax,
}


def main():
    parser = argparse.ArgumentParser("python -m benchmarks.overhead", description=__doc__)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=", ".join(ROWS))
    parser.add_argument("--cpu", action="store_true", help="use CPU time, for a busy machine")
    parser.add_argument("--rounds", type=int, default=5, help="take the best of this many")
    arguments = parser.parse_args()
    if unknown := [row for row in arguments.rows if row not in ROWS]:
        parser.error(f"no row is called {unknown[0]!r}. Choose from {', '.join(ROWS)}.")
    for row in arguments.rows or ROWS:
        with Kernel(
            "process_time" if arguments.cpu else "perf_counter", arguments.rounds
        ) as kernel:
            print(f"{row:<14}{ROWS[row](kernel)}", flush=True)


if __name__ == "__main__":
    main()
