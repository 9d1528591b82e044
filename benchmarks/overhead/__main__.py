"""Print what recording costs: the whole cell, with its verdict and panel, against the cell plain.

Each row has a Jupyter kernel of its own, with one BLAS thread and with pandas, SciPy and
scikit-learn imported. Plain and recorded take turns, and the least CPU time of each is used.
Malloc's thresholds are fixed, but for the rows that measure memory. The kernel inherits the
environment, so NBDEBUG_UNCOMPILED=1 measures the uncompiled core.
"""

import argparse
import re
from functools import partial
from pathlib import Path

from benchmarks.overhead import (
    fixed_costs,
    frameworks,
    minilm,
    programs,
    scaling,
    steps,
    tables,
    workloads,
)
from benchmarks.overhead.kernel import Kernel

ROUNDS, PROGRAM_ROUNDS = 5, 2
TABLE = {
    **{name: partial(workloads.times, name) for name in workloads.EDITS},
    "one_line": partial(fixed_costs.one_line, flags="-q"),
    "session": steps.session,
    "pipeline": partial(tables.times, tables.PIPELINE),
    "table_rows": partial(tables.times, tables.ROWS),
    "small_tables": partial(tables.times, tables.SMALL_TABLES),
}
NEED_A_PATH = ("minilm", "programs")
MEMORY = {
    **{name: partial(scaling.long_run, name) for name in scaling.LONG_RUNS},
    "huge": scaling.huge_arrays,
    "cells": scaling.many_cells,
}
ON_REQUEST = {
    "one_line_shown": partial(fixed_costs.one_line, flags=""),
    "imports": fixed_costs.imports,
    "first_cell": fixed_costs.first_cell,
    "unrecorded": fixed_costs.unrecorded,
    "import": fixed_costs.import_time,
    "watch_graph": steps.watch_graph,
    "numpy_step": steps.numpy_step,
    "torch_mlp": partial(frameworks.times, "torch", frameworks.TORCH_MLP),
    "torch_transformer": partial(frameworks.times, "torch", frameworks.TORCH_TRANSFORMER),
    "jax_jit": partial(frameworks.times, "jax", frameworks.JAX_MLP),
    "threads": scaling.threads,
    **MEMORY,
}


def existing(text):
    if not Path(text).exists():
        raise argparse.ArgumentTypeError(f"{text} does not exist")
    return Path(text).resolve()


def positive(text):
    if int(text) < 1:
        raise argparse.ArgumentTypeError("it must be 1 or more")
    return int(text)


def make_parser():
    parser = argparse.ArgumentParser("python -m benchmarks.overhead", description=__doc__)
    add = parser.add_argument
    rows = f"by default {', '.join([*TABLE, *NEED_A_PATH])}; on request {', '.join(ON_REQUEST)}"
    add("rows", nargs="*", metavar="ROW", help=rows)
    add("--rounds", type=positive, help=f"default {ROUNDS}, and {PROGRAM_ROUNDS} for programs")
    add("--flags", default="", help="for %%%%graphrun, as in --flags=-p; `on` is %%graphrun on")
    add("--checkout", type=existing, default=Path(__file__).resolve().parents[2], help="to measure")
    add("--minilm", type=existing, help="onnx/model.onnx of Xenova/all-MiniLM-L6-v2")
    add = parser.add_argument_group("outside programs, which are run as they are").add_argument
    add("--programs", type=existing, metavar="FOLDER", help="those in its programs.txt, or all")
    add("--match", default="", metavar="REGEX", help="only those with such a path")
    add("--every", type=positive, default=1, metavar="N", help="only every Nth")
    add("--shortest", type=float, default=0, metavar="SECONDS", help="skip any quicker when plain")
    add("--cap", type=float, default=60, metavar="SECONDS", help="for one run, on the wall clock")
    return parser


def main():
    parser = make_parser()
    given = parser.parse_intermixed_args()
    if not (given.checkout / "nbdebug").is_dir():
        parser.error(f"{given.checkout} is not a checkout of nbdebug.")
    rows = TABLE | ON_REQUEST
    if given.minilm:
        rows["minilm"] = partial(minilm.times, given.minilm)
    if root := given.programs:
        listed = programs.listed_in(root)
        paths = [path for path in listed if re.search(given.match, str(path.relative_to(root)))]
        if not paths:
            parser.error(f"{root} has no program whose path matches {given.match!r}.")
        chosen = paths[:: given.every]
        rows["programs"] = partial(programs.table, root, chosen, given.cap, given.shortest)
    for name in given.rows:
        if name in NEED_A_PATH and name not in rows:
            parser.error(f"the row {name} needs --{name}.")
        if name not in rows:
            parser.error(f"no row is called {name!r}. Choose from {', '.join(rows)}.")
    print(f"{'':<18}{'plain':>12}{'recorded':>12}")
    for name in given.rows or [name for name in rows if name not in ON_REQUEST]:
        rounds = given.rounds or (PROGRAM_ROUNDS if name == "programs" else ROUNDS)
        with Kernel(given.checkout, rounds, given.flags, name not in MEMORY) as kernel:
            print(f"{name:<18}{rows[name](kernel)}", flush=True)


if __name__ == "__main__":
    main()
