import atexit
import sys
import warnings

import pytest
from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config

from nbdebug.history import history
from nbdebug.run.active import set_last_run


class Notebook:
    def __init__(self, shell, capsys):
        self.shell, self._capsys, self.history = shell, capsys, history.current()

    def __call__(self, *cells):
        """Run each cell, and give what they printed."""
        self._capsys.readouterr()
        for cell in cells:
            self.shell.run_cell(cell, store_history=True).raise_error()
        return self._capsys.readouterr().out

    def __getitem__(self, expression):
        return self.shell.ev(expression)

    @property
    def count(self):
        """The number of the latest cell."""
        return self.shell.execution_count - 1


@pytest.fixture
def notebook(tmp_path, monkeypatch, capsys):
    """Its first cell has turned recording on."""
    monkeypatch.setitem(sys.modules, "__main__", sys.modules["__main__"])
    InteractiveShell.clear_instance()
    config = Config(HistoryManager={"enabled": False})
    shell = InteractiveShell.instance(config=config, ipython_dir=str(tmp_path), colors="nocolor")
    atexit.unregister(shell.atexit_operations)  # each would run a full collection at exit
    shell.run_line_magic("load_ext", "nbdebug")
    notebook = Notebook(shell, capsys)
    notebook("import numpy as np, nbdebug\n%graphrun on")
    set_last_run(None)
    with warnings.catch_warnings(action="ignore"):
        yield notebook
    shell.run_line_magic("unload_ext", "nbdebug")
    InteractiveShell.clear_instance()
