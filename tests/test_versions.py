import os
import platform
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import IPython
import numpy as np
import pytest

import nbdebug
from nbdebug import versions
from nbdebug.recorder import core

PACKAGE = Path(nbdebug.__file__).parent
with_the_gil = pytest.mark.skipif(
    bool(sysconfig.get_config_var("Py_GIL_DISABLED")), reason="this Python has no compiled core"
)


def rows_of(text):
    return dict(line.split(maxsplit=1) for line in text.splitlines())


def shown_in(folder, after="", uncompiled=""):
    """The rows that a new process prints, with the nbdebug that is in this folder."""
    command = [sys.executable, "-c", f"import sys, nbdebug; nbdebug.show_versions(); {after}"]
    environment = os.environ | {"NBDEBUG_UNCOMPILED": uncompiled}
    return rows_of(subprocess.check_output(command, cwd=folder, env=environment, text=True))


@pytest.fixture
def unbuilt(tmp_path):
    built = shutil.ignore_patterns("*.so", "*.pyd", "__pycache__")
    shutil.copytree(PACKAGE, tmp_path / "nbdebug", ignore=built)
    return tmp_path


def test_the_versions_are_those_in_use(capsys):
    nbdebug.show_versions()
    rows = rows_of(capsys.readouterr().out)
    assert rows["nbdebug"] == nbdebug.__version__
    assert (rows["numpy"], rows["ipython"]) == (np.__version__, IPython.__version__)
    assert platform.python_version() in rows["python"]
    assert (rows["core"] == "compiled") == (not core.__file__.endswith(".py"))


def test_only_a_required_package_is_listed_when_it_is_missing(capsys, monkeypatch):
    monkeypatch.setattr(versions, "_REQUIRED", ("no-such-widgets",))
    monkeypatch.setattr(versions, "_OPTIONAL", ("no-such-arrays", "pytest"))
    nbdebug.show_versions()
    rows = list(rows_of(capsys.readouterr().out).items())
    assert rows[4:] == [("no-such-widgets", "not installed"), ("pytest", pytest.__version__)]


def test_no_listed_library_is_imported():
    rows = shown_in(PACKAGE.parent, after="print('modules', *sys.modules)")
    assert set(rows["modules"].lower().split()) & {*rows, "sklearn"} == {"nbdebug", "platform"}


@with_the_gil
@pytest.mark.parametrize("uncompiled", ["", "1"])
def test_a_core_that_was_not_built_asks_for_a_compiler(unbuilt, uncompiled):
    assert "Install a C compiler" in shown_in(unbuilt, uncompiled=uncompiled)["core"]


@with_the_gil
def test_a_core_that_was_turned_off_names_the_variable(unbuilt):
    (unbuilt / "nbdebug/recorder" / ("core.pyd" if os.name == "nt" else "core.abi3.so")).touch()
    assert "Unset NBDEBUG_UNCOMPILED" in shown_in(unbuilt, uncompiled="1")["core"]
    assert shown_in(unbuilt, uncompiled="0")["core"] == "compiled"
