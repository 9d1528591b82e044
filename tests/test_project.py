"""The project's own set-up: its declared dependencies, and dev.py."""

import ast
import importlib.util
import os
import re
import sys
import time
import tomllib
from importlib.metadata import packages_distributions
from itertools import chain
from pathlib import Path

import nbformat
import pytest
from packaging.requirements import Requirement

ROOT = Path(__file__).parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]


def imported_on_loading(path):
    for statement in ast.parse(path.read_bytes()).body:
        if isinstance(statement, ast.Import):
            yield from (alias.name.partition(".")[0] for alias in statement.names)
        elif isinstance(statement, ast.ImportFrom):
            yield statement.module.partition(".")[0]


def test_every_imported_package_is_declared_so_that_ci_tries_its_lowest_version():
    declared = [*PROJECT["dependencies"], *PROJECT["optional-dependencies"]["onnx"]]
    names = {Requirement(line).name for line in declared}
    imported = {name for path in ROOT.glob("nbdebug/**/*.py") for name in imported_on_loading(path)}
    owners = packages_distributions()
    # Cython's pure-Python module is needed only to build, and `distributed` only on a cluster.
    imported.remove("pytest")  # only pytest loads the plugin
    outside = imported - sys.stdlib_module_names - {"nbdebug", "cython", "distributed"}
    assert "traitlets" in outside
    assert {name for name in outside if not names & set(owners.get(name, [name]))} == set()


def test_binder_installs_what_the_tutorials_import():
    own, *others = (ROOT / "binder/requirements.txt").read_text(encoding="utf-8").split()
    extras = [PROJECT["optional-dependencies"][extra] for extra in own.strip(".[]").split(",")]
    needs = [Requirement(line) for line in chain(PROJECT["dependencies"], others, *extras)]
    installed = {name.lower() for need in needs for name in (need.name, *need.extras)}
    imported = {
        name.lower()
        for path in ROOT.glob("notebooks/*.ipynb")
        for cell in nbformat.read(path, 4).cells
        if cell.cell_type == "code"
        for name in re.findall(r"^\s*(?:import|from) (\w+)", cell.source, re.MULTILINE)
    }
    assert "torch" in imported
    assert imported - installed - sys.stdlib_module_names == {"nbdebug"}


@pytest.fixture
def dev(tmp_path):
    spec = importlib.util.spec_from_file_location("dev", ROOT / "dev.py")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    module.ENVIRONMENT = tmp_path / ".venv"
    module.PROGRAMS = module.ENVIRONMENT / module.PROGRAMS.name
    return module


def test_dev_names_the_python_that_it_needs_and_makes_nothing(dev):
    assert PROJECT["requires-python"] == ">={}.{}".format(*dev.OLDEST_PYTHON)
    dev.OLDEST_PYTHON = (3, 99)
    with pytest.raises(SystemExit, match=r"needs Python 3\.99 or later, and .* is Python 3\."):
        dev.main("lint")
    assert not dev.ENVIRONMENT.exists()


def test_dev_does_not_keep_an_environment_whose_python_is_too_old(dev):
    assert not dev.has_usable_environment()
    dev.venv.create(dev.ENVIRONMENT, symlinks=sys.platform != "win32")
    assert dev.has_usable_environment()
    dev.OLDEST_PYTHON = (3, 99)
    assert not dev.has_usable_environment()


@pytest.fixture
def checkout(dev, tmp_path, monkeypatch):
    """dev.py in a small checkout. `pip` lists the extensions that each of its runs found."""
    dev.ROOT, dev.pip = tmp_path, []
    dev.ENVIRONMENT.mkdir()
    (tmp_path / "nbdebug/sources/core").mkdir(parents=True)
    sources = ["hot.py", "hot.pxd", "cold.py", "leaf.pyx", "leaf.pxd", "leaf.h"]
    for name in (
        "pyproject.toml",
        "setup.py",
        *(f"nbdebug/sources/core/{name}" for name in sources),
    ):
        (tmp_path / name).touch()
        os.utime(tmp_path / name, (0, 0))

    def run(*command):
        dev.pip.append(dev.extensions())
        (tmp_path / "nbdebug/sources/core/hot.abi3.so").touch()

    monkeypatch.setattr(dev, "run", run)
    monkeypatch.setattr(dev, "has_usable_environment", lambda: True)
    dev.install("test")
    return dev


def edit(path):
    os.utime(path, (time.time() + 1, time.time() + 1))


@pytest.mark.parametrize("name", ["hot.py", "leaf.pyx", "leaf.pxd", "leaf.h", "cold.py"])
def test_dev_builds_anew_only_when_a_compiled_source_has_changed(checkout, name):
    edit(checkout.ROOT / "nbdebug/sources/core" / name)
    checkout.install("test")
    assert checkout.pip == ([[]] if name == "cold.py" else [[], []])


def test_a_build_that_fails_leaves_no_stale_extension_and_is_tried_again(checkout, monkeypatch):
    monkeypatch.setattr(checkout, "run", lambda *command: sys.exit(1))
    edit(checkout.ROOT / "nbdebug/sources/core/hot.py")
    for _ in range(2):
        with pytest.raises(SystemExit):
            checkout.install("test")
        assert checkout.extensions() == []
