"""Costs that do not depend on the length of a cell."""

import subprocess
import sys

from benchmarks.overhead.workloads import one_second_of

IMPORT = "import numpy, time; a = time.{0}(); import nbdebug; print(time.{0}() - a)"


def unrecorded(kernel):
    """On tiny arrays, where any cost for each op would show most."""
    cell = one_second_of(kernel, "small_arrays")
    rounds = []
    for _ in range(kernel.rounds):
        kernel.run("%unload_ext nbdebug")
        without = kernel.seconds(cell)
        kernel.run("%load_ext nbdebug")
        rounds.append((without, kernel.seconds(cell), kernel.seconds(f"%%graphrun -n\n{cell}")))
    without, loaded, off = map(min, zip(*rounds, strict=True))
    return f"extension loaded {loaded / without:.2f}x, -n {off / without:.2f}x"


def one_line(kernel):
    kernel.run("import pandas, scipy.optimize, scipy.stats, sklearn.ensemble, sklearn.linear_model")
    cell = "y = np.ones(3) * 2"
    first = kernel.seconds(f"%%graphrun\n{cell}")
    plain, recorded = kernel.best(cell, f"%%graphrun\n{cell}")
    return (
        f"adds {(recorded - plain) * 1e3:.0f} ms (limit 100 ms); "
        f"the kernel's first, which loads the display, {(first - plain) * 1e3:.0f} ms"
    )


def import_time(kernel):
    command = [sys.executable, "-c", IMPORT.format(kernel.clock)]
    seconds = min(float(subprocess.check_output(command)) for _ in range(kernel.rounds))
    return f"adds {seconds * 1e3:.1f} ms to NumPy's (limit 50 ms)"
