"""`pytest --nbdebug`, on small suites in processes of their own."""

import os
import re
import subprocess
import sys
from xml.etree import ElementTree

import nbformat
import pytest
from nbformat import v4

LIBRARY = """
def normalise(x):
    return x / x.sum()
"""
SUITE = """
import unittest
import numpy as np, pytest
from library import normalise

@pytest.fixture
def spoilt():
    yield np.log(np.arange(3.0) - 1)

@pytest.fixture
def broken():
    return np.ones(2) @ np.ones(3)

@pytest.mark.parametrize("fill", [1.0, 0.0])
def test_shape(fill):
    assert normalise(np.full(3, fill)).shape == (3,)

def test_fixture(spoilt):
    assert len(spoilt) == 3

def test_broken_fixture(broken):
    pass

def test_message():
    calls = []
    assert [calls.append(1), (np.arange(3) * 2).tolist(), calls] == [None, [0, 2, 5], [1]]

def test_message_with_a_fault():
    assert normalise(np.zeros(2)).sum() == 1, "my words"

@pytest.mark.parametrize("given", [np.array([np.nan, 1])])
def test_given_a_nan(given):
    np.testing.assert_array_equal(given * 2, given + given)

def test_patched_clock(monkeypatch):
    for name in ("monotonic", "time_ns", "perf_counter_ns"):
        monkeypatch.setattr(f"time.{name}", lambda: 1 / 0)
    normalise(np.ones(2))

def test_raises():
    with pytest.raises(ValueError):
        np.ones(2) + np.ones(3)

def test_warning():
    w = np.zeros(3)
    best = w
    w += 1
    print(best, w)

@pytest.mark.nbdebug(fail_on="warning")
def test_opted_in():
    test_warning()

@pytest.mark.nbdebug(False)
def test_opted_out():
    normalise(np.zeros(2))

@pytest.mark.xfail(strict=True)
def test_expected_failure():
    assert normalise(np.zeros(2)).sum() == 1

def test_skip():
    normalise(np.zeros(2))
    pytest.skip()

def test_own_recording():
    import nbdebug
    nbdebug.assert_no_faults(nbdebug.record(lambda: normalise(np.ones(2))))

class Case(unittest.TestCase):
    def setUp(self):
        self.x = normalise(np.zeros(2))

    def test_set_up(self):
        self.assertEqual(self.x.shape, (2,))
"""


def run_pytest(folder, *words):
    """The output, and each test's outcome and message. It needs no installed entry point."""
    command = [sys.executable, "-m", "pytest", "-p", "nbdebug.testing.plugin", "--junitxml=r.xml"]
    done = subprocess.run(
        [*command, *words],
        cwd=folder,
        env=os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTHONUTF8": "1"},
        capture_output=True,
        encoding="utf-8",
        timeout=300,
    )
    assert done.returncode in (0, 1), done.stdout + done.stderr
    return done.stdout, {
        case.get("name"): (case[0].tag, re.sub(r"0x\w+", "", case[0].text or ""))
        if len(case)
        else ("passed", "")
        for case in ElementTree.parse(folder / "r.xml").iter("testcase")
    }


@pytest.fixture(scope="module")
def suite(tmp_path_factory):
    folder = tmp_path_factory.mktemp("suite")
    (folder / "library.py").write_text(LIBRARY)
    (folder / "test_suite.py").write_text(SUITE)
    return folder, run_pytest(folder, "-k", "not opted_in")[1]


@pytest.mark.parametrize("xdist", [[], ["-p", "xdist.plugin", "-n", "1"]], ids=["alone", "xdist"])
def test_only_a_passing_test_with_a_fault_changes(suite, xdist):
    folder, plain = suite
    output, recorded = run_pytest(folder, "--nbdebug", "-k", "not opted_in", *xdist)
    if xdist:  # it heads each failure with the worker's name
        recorded = {name: (r[0], re.sub(r"^\[gw.*\n\n?", "", r[1])) for name, r in recorded.items()}
    changed = {name: result for name, result in recorded.items() if result != plain[name]}
    assert changed.keys() == {"test_shape[0.0]", "test_fixture", "test_set_up"}
    assert {outcome for outcome, _ in changed.values()} == {"failure"}
    assert "library.py, line 3" in changed["test_shape[0.0]"][1]
    assert "np.log(np.arange(3.0) - 1)" in changed["test_fixture"][1]
    assert "At index 1 diff: [0, 2, 4] != [0, 2, 5]" in recorded["test_message"][1]
    assert re.search(r"my words(?s:.*?)nbdebug's verdict -+\nFault: First NaN", output)
    assert re.search(r"Failed no test: .*\n  in test_suite.py::test_warning", output)


def test_the_marker_records_a_test_without_the_flag(suite):
    folder, plain = suite
    output, results = run_pytest(folder)
    assert "Warning: " in results.pop("test_opted_in")[1]
    assert results == plain
    assert "Recorded 1 test:" in output


def test_it_imports_next_to_nothing_when_it_is_off(tmp_path):
    (tmp_path / "test_off.py").write_text(
        "import sys\ndef test_off():\n"
        "    assert not {'numpy', 'IPython'} & set(sys.modules)\n"
        "    assert len([name for name in sys.modules if name.startswith('nbdebug')]) <= 5"
    )
    output, results = run_pytest(tmp_path)
    assert (results, "= nbdebug =" in output) == ({"test_off": ("passed", "")}, False)


def test_a_misspelt_marker_names_the_nearest_choice(tmp_path):
    (tmp_path / "test_m.py").write_text(
        "import pytest\n@pytest.mark.nbdebug(fail_on='warn')\ndef test_m(): pass"
    )
    outcome, message = run_pytest(tmp_path)[1]["test_m"]
    assert (outcome, "Did you mean warning?" in message) == ("error", True)


def test_nbval_fails_the_cell_that_made_the_fault_and_sees_the_same_outputs(tmp_path):
    pytest.importorskip("nbval")
    shown = v4.new_output("execute_result", {"text/plain": "(0.0, False)"}, execution_count=2)
    sources = [
        "import numpy as np\nnp.seterr(all='ignore')\ne = np.arange(3.0) - 1",
        "float(e.sum()), 'nbdebug' in dir()",
        "%load_ext nbdebug",
        "z = e * 2",
        "p = z / z",
        "q = p + 1",
        "# NBVAL_RAISES_EXCEPTION\n# NBVAL_IGNORE_OUTPUT\ne @ np.ones(2)",
    ]
    cells = [v4.new_code_cell(source, execution_count=1) for source in sources]
    cells[1].outputs = [shown]
    nbformat.write(v4.new_notebook(cells=cells), tmp_path / "n.ipynb")
    _, results = run_pytest(
        tmp_path, "-p", "nbval.plugin", "--nbval", "--nbval-current-env", "--nbdebug"
    )
    outcome, message = results.pop("Cell 4")
    assert (outcome, "Cell 4, line 1" in message, "Cell 3" in message) == ("failure", True, True)
    assert list(results.values()) == [("passed", "")] * 6
