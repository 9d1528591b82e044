"""Costs that do not depend on the length of a cell."""

import subprocess
import sys

from benchmarks.overhead.kernel import Times
from benchmarks.overhead.workloads import lengthened

ONE_LINE = "y = np.ones(3) * 2"
PACKAGES = ("mpl_toolkits.mplot3d", "xml.dom.minidom", "pygments.lexers.c_cpp", "jinja2")
IMPORT = """
import numpy, time
start = time.process_time()
import nbdebug
print(time.process_time() - start)
"""


def one_line(kernel, flags):
    cells = ONE_LINE, kernel.recorded(ONE_LINE, flags)
    plain, recorded = (seconds * 1e3 for seconds in kernel.best(*cells, rounds=10 * kernel.rounds))
    return f"{plain:9.1f} ms{recorded:9.1f} ms{recorded - plain:+8.2f} ms"


def imports(kernel):
    """Each round imports the packages afresh."""
    forget = f"import sys\nfor name in [n for n in sys.modules if n.startswith({PACKAGES})]:"
    forget += "\n    del sys.modules[name]"
    cell = "\n".join(f"import {name}" for name in PACKAGES)
    rounds = []
    for _ in range(2 * kernel.rounds):
        for each in (cell, kernel.recorded(cell)):
            kernel.run(forget)
            rounds.append(kernel.seconds(each))
    return Times(min(rounds[::2]), min(rounds[1::2]))


def first_cell(kernel):
    seconds = kernel.seconds(kernel.recorded(ONE_LINE))
    return f"the kernel's first recorded line, which loads the display, {seconds * 1e3:.0f} ms"


def unrecorded(kernel):
    """On tiny arrays, where any cost for each op would show most."""
    cell = lengthened("small_arrays")
    rounds = []
    for _ in range(kernel.rounds):
        kernel.run("%unload_ext nbdebug")
        without = kernel.seconds(cell)
        kernel.run("%load_ext nbdebug")
        rounds.append((without, kernel.seconds(cell), kernel.seconds(f"%%graphrun -n\n{cell}")))
    without, loaded, off = map(min, zip(*rounds, strict=True))
    return f"extension loaded {loaded / without:.2f}x, -n {off / without:.2f}x"


def import_time(kernel):
    command = [sys.executable, "-P", "-c", IMPORT]
    printed = [
        subprocess.check_output(command, env=kernel.environment) for _ in range(kernel.rounds)
    ]
    return f"adds {min(map(float, printed)) * 1e3:.1f} ms to NumPy's"
