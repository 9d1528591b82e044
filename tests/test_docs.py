"""The manual's examples run, its links lead somewhere, and the reference leaves nothing out."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

import nbdebug
from nbdebug.analysis.findings import KINDS
from nbdebug.cli.arguments import PARSER
from nbdebug.magics.commands import BY_NAME
from nbdebug.magics.graphrun import GRAPHRUN, WATCH, GraphRun
from nbdebug.profiler import options

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
OTHER_PAGES = [
    ROOT / "CHANGELOG.md",
    ROOT / "CONTRIBUTING.md",
    *sorted(ROOT.glob("notebooks/*.ipynb")),
]
EXAMPLE = re.compile(r"^```python\n(.*?)^```$", re.MULTILINE | re.DOTALL)
RUNNER = """
import sys
from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config
shell = InteractiveShell.instance(config=Config(HistoryManager={"enabled": False}))
shell.run_line_magic("load_ext", "nbdebug")
for cell in sys.stdin.buffer.read().decode().split("\\0"):
    if not shell.run_cell(cell, store_history=True).success:
        sys.exit(f"This example failed:\\n{cell}")
"""
USE_OF_EXTENSIONS = """
import numpy as np
import nbdebug
from nbdebug.analysis import faults

class Grid:
    __module__ = "grids"
    __truediv__ = eval("lambda self, other: Grid(self.cells / other)")  # unrecorded, as a library

    def __init__(self, cells):
        self.cells = cells

faults._DETECTORS += (huge_quotients,)
run = nbdebug.record(lambda: (Grid(np.zeros(2)) / 0, np.ones(2) / 1e-13, np.ones(2) / 3))
for finding in nbdebug.diagnose(run):
    print(f"{finding.kind}: {finding.expression}")
"""


def text_of(page):
    return page.read_text(encoding="utf-8")


@pytest.mark.parametrize(
    "page", [page for page in PAGES if EXAMPLE.search(text_of(page))], ids=lambda page: page.name
)
def test_the_examples_run(page, tmp_path, monkeypatch):
    for library in re.findall(r"^import (torch|jax)$", text_of(page), re.MULTILINE):
        pytest.importorskip(library)
    monkeypatch.setenv("MPLBACKEND", "agg")
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path / "ipython"))
    cells = "\0".join(EXAMPLE.findall(text_of(page))).encode()
    command = [sys.executable, "-X", "utf8", "-c", RUNNER]
    done = subprocess.run(command, input=cells, cwd=tmp_path, capture_output=True, timeout=600)
    assert done.returncode == 0, (done.stdout[-3000:] + done.stderr[-3000:]).decode(
        errors="replace"
    )


def test_the_architecture_shows_a_working_adapter_and_check(tmp_path):
    page = text_of(ROOT / "docs" / "architecture.md")
    examples = re.findall(r"^```py\n(.*?)^```$", page, re.MULTILINE | re.DOTALL)
    (tmp_path / "extended.py").write_text("\n".join([*examples, USE_OF_EXTENSIONS]))
    command = [sys.executable, "extended.py"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=600)
    expected = ["nan: Grid(np.zeros(2)) / 0", "huge_quotient: np.ones(2) / 1e-13"]
    assert done.stdout.splitlines() == expected, done.stderr


def prose_of(page):
    text = text_of(page)
    if page.suffix == ".ipynb":
        cells = json.loads(text)["cells"]
        text = "\n".join("".join(c["source"]) for c in cells if c["cell_type"] == "markdown")
    return re.sub(r"```.*?```|`[^`\n]*`", "", text, flags=re.DOTALL)


@pytest.mark.parametrize("page", [*PAGES, *OTHER_PAGES], ids=lambda page: page.name)
def test_the_links_lead_somewhere(page):
    prose = prose_of(page)
    for target, heading in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        path = page.parent / target if target else page
        assert path.exists(), target
        if heading:
            titles = re.findall(r"^#+ (.*)", text_of(path).lower(), re.MULTILINE)
            assert heading in [re.sub(r"[^\w -]", "", t).replace(" ", "-") for t in titles]


def test_the_readme_lists_every_page():
    assert [page.name for page in PAGES[1:] if f"docs/{page.name}" not in text_of(PAGES[0])] == []


def test_the_reference_has_every_public_name_flag_and_setting():
    from nbdebug import widgets

    names = [*nbdebug.__all__, *widgets.__all__, *GRAPHRUN.flags, *WATCH.flags]
    names += [*PARSER.flags, *BY_NAME, *KINDS, *options.COMMANDS, *options.FLAGS, *options.COLUMNS]
    names += [f"GraphRun.{name}" for name in GraphRun.class_own_traits(config=True)]
    reference = text_of(ROOT / "docs" / "reference.md")
    assert [name for name in names if not re.search(rf"[`. ]{name}\b", reference)] == []
