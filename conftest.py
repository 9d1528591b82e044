import atexit
import importlib.util
import os
import shutil
import signal
import tempfile
from pathlib import Path

import pytest

# A fault in the recorder or a display fails the test, in kernels that tests start too.
os.environ["NBDEBUG_STRICT"] = "1"
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

SANITISER = Path(__file__).parent / "notebooks" / "sanitise.cfg"
NEEDS = {
    "11-a-nan-in-the-gradient.ipynb": ("torch", "jax"),
    "12-a-nan-in-one-chunk.ipynb": ("distributed",),
}


def is_installed(name):
    return importlib.util.find_spec(name) is not None


def pytest_configure(config):
    # A job that a shell runs in the background ignores interrupts, and so would its children.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    # Kernels neither read the user's IPython settings nor add to their history.
    os.environ["IPYTHONDIR"] = folder = tempfile.mkdtemp(prefix="ipython-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)  # after IPython's own exit hooks
    # Not in addopts, so that pytest works from any folder, and where nbval is not installed.
    if config.pluginmanager.hasplugin("nbval"):
        config.option.nbval = config.option.nbval_current_env = True
        config.option.nbval_sanitize_with = str(SANITISER)
        number_the_cells()


def number_the_cells():
    """nbval keeps cells out of the history, which would make every one of them "Cell 1"."""
    from nbval.kernel import RunningKernel

    def execute_cell_input(kernel, source, allow_stdin=None):
        return kernel.kc.execute(source, allow_stdin=allow_stdin, stop_on_error=False)

    RunningKernel.execute_cell_input = execute_cell_input


def pytest_collectstart(collector):
    # Notebooks are compared on their plain text, of which the HTML is another rendering.
    if hasattr(collector, "skip_compare"):
        collector.skip_compare += ("text/html",)
        # On a fresh machine, this builds a font cache and says so. No notebook should be first.
        importlib.import_module("matplotlib.font_manager")


def pytest_itemcollected(item):
    if missing := [name for name in NEEDS.get(item.path.name, ()) if not is_installed(name)]:
        item.add_marker(pytest.mark.skip(f"It needs {' and '.join(missing)}."))
    # A notebook's cells share a kernel, so they go to one worker.
    if item.path.suffix == ".ipynb":
        item.add_marker(pytest.mark.xdist_group(item.path.stem))
