"""Set up a virtual environment in .venv, if need be, and run a task in it.

python dev.py lab            open the quick start in JupyterLab
python dev.py test [ARGS]    run the tests and the notebooks; ARGS go to pytest
python dev.py lint           run ruff, mypy and import-linter

It needs Python 3.11 or later. A .venv whose Python is older, or gone, is made anew. The recorder's
core is compiled again whenever its source has changed.
"""

import os
import shutil
import subprocess
import sys
import time
import venv
from pathlib import Path

OLDEST_PYTHON = (3, 11)
ROOT = Path(__file__).resolve().parent
ENVIRONMENT = ROOT / ".venv"
PROGRAMS = ENVIRONMENT / ("Scripts" if os.name == "nt" else "bin")
IS_ROOT = hasattr(os, "geteuid") and os.geteuid() == 0  # as in a container

# For each task, the extra that it needs and its commands. Arguments go to the last of them.
TASKS = {
    "lab": (
        "lab,onnx",
        [
            "jupyter lab notebooks/01-quick-start.ipynb --ip=127.0.0.1 --LabApp.news_url=None"
            " --LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate"
            + (" --allow-root" if IS_ROOT else "")
        ],
    ),
    "test": ("test,lint", ["pytest --numprocesses=auto --maxprocesses=4"]),
    "lint": ("test,lint", ["ruff check .", "ruff format --check .", "mypy", "lint-imports"]),
}


def run(program: str, *arguments: str) -> None:
    path = os.pathsep.join([str(PROGRAMS), os.environ.get("PATH", "")])
    command = [str(PROGRAMS / program), *arguments]
    # Packages are installed with no bytecode. If none were kept, every kernel would compile them.
    environment = os.environ | {"PATH": path, "PYTHONDONTWRITEBYTECODE": ""}
    if status := subprocess.call(command, cwd=ROOT, env=environment):
        sys.exit(status)


def has_usable_environment() -> bool:
    check = f"import sys; sys.exit(sys.version_info < {OLDEST_PYTHON})"
    python = shutil.which("python", path=PROGRAMS)
    return python is not None and subprocess.call([python, "-c", check]) == 0


def create_environment() -> None:
    if sys.version_info < OLDEST_PYTHON:
        needed = ".".join(map(str, OLDEST_PYTHON))
        sys.exit(
            f"nbdebug needs Python {needed} or later, and {sys.executable} is Python "
            f"{sys.version.split()[0]}. Run dev.py with a newer one, such as python{needed}."
        )
    # Only what is marked as a virtual environment is emptied.
    is_stale = (ENVIRONMENT / "pyvenv.cfg").exists() and not ENVIRONMENT.is_symlink()
    venv.create(ENVIRONMENT, clear=is_stale, with_pip=True, symlinks=os.name != "nt")


def build_inputs() -> list[Path]:
    """Each module that is compiled has a .pxd file beside it."""
    compiled = [path.with_suffix(".py") for path in ROOT.glob("nbdebug/**/*.pxd")]
    in_c = [*ROOT.glob("nbdebug/**/*.h"), *ROOT.glob("nbdebug/**/*.pyx")]
    in_c += [path.with_suffix(".pxd") for path in in_c if path.suffix == ".pyx"]
    return [ROOT / "pyproject.toml", ROOT / "setup.py", *in_c, *filter(Path.exists, compiled)]


def extensions() -> list[Path]:
    return [*ROOT.glob("nbdebug/**/*.so"), *ROOT.glob("nbdebug/**/*.pyd")]


def is_newer(stamp: Path, inputs: list[Path]) -> bool:
    return stamp.exists() and all(stamp.stat().st_mtime >= path.stat().st_mtime for path in inputs)


def install(extras: str) -> None:
    if not has_usable_environment():
        create_environment()
    # The first lies with what was built, so that cleaning the checkout brings a new build.
    built, installed = ROOT / "build" / "built", ENVIRONMENT / f"installed-{extras}"
    if is_newer(built, build_inputs()) and is_newer(installed, [ROOT / "pyproject.toml"]):
        return
    print(f"Installing nbdebug[{extras}] in {ENVIRONMENT}", flush=True)
    # Python prefers an extension to its source, so none may outlive a build that fails.
    for path in (built, *extensions()):
        path.unlink(missing_ok=True)
    started = time.time()  # a file that is saved during the build may not be in it
    flags = ["--quiet", "--no-compile", "--disable-pip-version-check"]
    run("python", "-m", "pip", "install", *flags, "--editable", f".[{extras}]")
    built.parent.mkdir(exist_ok=True)
    for stamp in (built, installed):
        stamp.touch()
        os.utime(stamp, (started, started))
    if not extensions():
        print("The recorder's core was not compiled, so it is slower. See docs/installing.md.")


def main(task: str = "", *arguments: str) -> None:
    if task not in TASKS:
        sys.exit(__doc__)
    extras, (*earlier, last) = TASKS[task]
    install(extras)
    for command in earlier:
        run(*command.split())
    run(*last.split(), *arguments)


if __name__ == "__main__":
    try:
        main(*sys.argv[1:])
    except KeyboardInterrupt:
        sys.exit(130)
