"""A shell that records every cell, and cells that pass a NaN a long way."""

import atexit
import sys
import warnings
from contextlib import contextmanager

from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config

from nbdebug.display.show import RENDERERS
from nbdebug.history import history
from nbdebug.history.alerts import Alert

# With `%graphrun on` as cell 1, the NaN is made in cell 3.
MAKING = [
    "import numpy as np\nx = np.arange(12.0).reshape(4, 3) * np.array([[1], [1], [0], [1]])",
    "norms = np.linalg.norm(x, axis=1, keepdims=True)\nunit = x / norms",
    'def scaled(a):\n    return {"v": a * 2}\n\nparts = scaled(unit)\ny = parts["v"]',
]


def passing(count):
    return [f"y = y + {number}" for number in range(1, count + 1)]


@contextmanager
def recording_shell(folder, flags=""):
    main = sys.modules["__main__"]
    InteractiveShell.clear_instance()
    config = Config(HistoryManager={"enabled": False})
    shell = InteractiveShell.instance(config=config, ipython_dir=str(folder))
    atexit.unregister(shell.atexit_operations)  # each would run a full collection at exit
    try:
        shell.run_line_magic("load_ext", "nbdebug")
        run_cells(shell, f"%graphrun on {flags}")
        yield shell
    finally:
        shell.run_line_magic("unload_ext", "nbdebug")
        InteractiveShell.clear_instance()
        sys.modules["__main__"] = main


def run_cells(shell, *cells):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)
        for cell in cells:
            shell.run_cell(cell, store_history=True).raise_error()


def rendering_of(result):
    return RENDERERS[type(result)](result, None)


def alert_of(number):
    kept = history.current()
    cell = kept.cell(number)
    return Alert(kept, cell, [finding for finding in cell.findings if finding.severity != "note"])
