"""The project's own set-up: its declared dependencies, and dev.py."""

import ast
import importlib.util
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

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
    # Cython's pure-Python module is needed only to build.
    outside = imported - sys.stdlib_module_names - {"nbdebug", "cython"}
    assert "traitlets" in outside
    assert {name for name in outside if not names & set(owners.get(name, [name]))} == set()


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
