"""`python -m nbdebug notebook.ipynb` runs a notebook as Run All does, and records each cell."""

import json

import nbformat
import pytest
from nbformat import v3, v4

import nbdebug
from nbdebug.cli.notebooks import code_cells
from nbdebug.run.errors import InputError


def cell(source, *tags):
    return v4.new_code_cell(source, metadata={"tags": list(tags)})


@pytest.fixture
def notebook(python, tmp_path):
    def run(cells, *flags):
        (tmp_path / "work").mkdir(exist_ok=True)
        cells = [cell(each) if isinstance(each, str) else each for each in cells]
        nbformat.write(v4.new_notebook(cells=cells), tmp_path / "work/n.ipynb")
        return python("-m", "nbdebug", *flags, "work/n.ipynb")

    return run


def test_what_a_kernel_can_run_runs_and_is_checked(notebook):
    status, output, errors = notebook(
        [
            v4.new_markdown_cell("# Größe"),
            "%matplotlib inline\nimport asyncio, os, numpy as np, matplotlib.pyplot as plt",
            "%autosave 0\nx = np.arange(3.0) + 1\nplt.plot(x); plt.show()",
            "",
            cell("raise KeyError", "skip-execution"),
            cell("x @ np.ones(2)", "raises-exception"),
            "await asyncio.sleep(0)\n!echo from a shell\nos.listdir()",
        ],
        "--fail_on=warning",
    )
    assert status == 0, errors
    assert [t for t in ("from a shell", "['n.ipynb']", "<Figure") if t not in output] == []
    assert "No faults found" in output


@pytest.mark.parametrize(
    ("first", "magic"),
    [
        ("", ""),
        ("%load_ext nbdebug\n%graphrun on\n", ""),
        ("%load_ext nbdebug\n", "%%graphrun -q\n"),
    ],
    ids=["plain", "always on", "its own magic"],
)
def test_a_fault_is_traced_to_an_earlier_cell_and_told_once(notebook, tmp_path, first, magic):
    cells = [
        f"{first}import numpy as np\ne = np.arange(3.0) - 1  # hunter2",
        f"{magic}p = e / e",
        "print(p.sum() * 2)",
    ]
    flags = "--fail_on", "fault", "--save", "run", "--html", "report.html"
    status, output, _ = notebook(cells, *flags)
    [finding] = nbdebug.diagnose(run := nbdebug.load_run(tmp_path / "run"))
    assert (status, finding.expression, run.sources[finding.file].label) == (3, "e / e", "Cell 2")
    html = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert (html.count("<h2>"), "Cell 1" in html, "hunter2" in html) == (1, True, False)
    assert "of Cell 1" in " ".join(output.split())
    assert "No faults" not in output + html


def test_an_exception_ends_the_notebook_with_no_all_clear(notebook):
    status, output, errors = notebook(
        ["import numpy as np\nnp.ones(2) + 1", "{}[1]", "print('on')"]
    )
    assert (status, "KeyError" in errors) == (1, True)
    assert output.splitlines()[-1] == "Failed: KeyError in Cell 2 ended the notebook"


def test_a_cell_that_was_not_checked_is_owned_up_to(notebook):
    cells = ["%load_ext nbdebug\nimport numpy as np\nx = np.ones(2) + 1", "%%graphrun -q -p\nx / 0"]
    assert "No faults found in what was checked" in notebook(cells)[1]


def test_a_filter_stops_the_whole_notebook(notebook):
    cells = ["import numpy as np\nx = np.log(np.zeros(2))\nprint('went on')", "print('went on')"]
    status, output, _ = notebook(cells, "-f", "has_inf")
    assert (status, "Stopped" in output, "went on" in output) == (0, True, False)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_any_version_is_read_however_it_was_saved(tmp_path, encoding):
    old = v3.new_notebook(worksheets=[v3.new_worksheet(cells=[v3.new_code_cell("ä = 1\nä")])])
    for text in (v3.writes_json(old), v4.writes(v4.new_notebook(cells=[cell("ä = 1\nä")]))):
        (tmp_path / "n.ipynb").write_text(text, encoding=encoding)
        assert code_cells(str(tmp_path / "n.ipynb")) == [("ä = 1\nä", [])]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "it is empty"),
        ('{\n<<<<<<< HEAD\n"cells": []}', "not JSON .*line 2"),
        ("[]", "no `nbformat`"),
        ('{"name": "x"}', "no `nbformat`"),
        ('{"nbformat": 9}', "version 9"),
        ('{"nbformat": 4, "metadata": {}}', "cells"),
        (
            '{"nbformat": 4, "metadata": {}, "cells": [{"cell_type": "code", "metadata": {}}]}',
            "source",
        ),
        (json.dumps(v4.new_notebook(metadata={"language_info": {"name": "R"}})), "written in R"),
    ],
)
def test_a_broken_notebook_gets_one_line_with_the_cause(tmp_path, content, cause):
    (tmp_path / "n.ipynb").write_text(content)
    with pytest.raises(InputError, match=rf"^[^\n]*n\.ipynb [^\n]*{cause}[^\n]*$"):
        code_cells(str(tmp_path / "n.ipynb"))
