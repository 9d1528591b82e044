"""Results that are wrong but finite. Figures are held against exact arithmetic."""

import json
import math
import random
import re
import sys
from fractions import Fraction

import numpy as np
import pytest

import nbdebug
from nbdebug.analysis.findings import SPEED_KINDS
from tests.support import DATA, record_source, run_source
from tests.transparency import assert_transparent

pytestmark = pytest.mark.filterwarnings("ignore")
FOLDER = DATA / "finite"
PRELUDE = "import numpy as np; rng = np.random.default_rng(0)\n"
LABELS = json.loads((FOLDER / "expected.json").read_text())
KINDS = """cancellation accumulation ill_conditioned discarded_imaginary lost_write repeated_index
uninitialized negative_index not_converged wrong_gradient"""


def cases_in(file):
    parts = re.split(r"^## (\w+)\n", (FOLDER / file).read_text(), flags=re.MULTILINE)
    return {name: PRELUDE + text for name, text in zip(parts[1::2], parts[2::2], strict=True)}


FAULTY, HEALTHY = cases_in("faulty.txt"), cases_in("healthy.txt")


def record(text):
    for library in re.findall(r"^import (torch|jax)", text, re.MULTILINE):
        pytest.importorskip(library)
    return record_source(text)


def alarms(run):
    findings = nbdebug.diagnose(run)
    return [f for f in findings if f.severity != "note" and f.kind not in SPEED_KINDS]


def only_alarm(text):
    run, namespace = record(text)
    [finding] = alarms(run)
    return finding, namespace


@pytest.mark.parametrize("name", LABELS)
def test_a_program_gets_its_label(name):
    label, found = LABELS[name], alarms(record((FOLDER / f"{name}.py").read_text())[0])
    assert [f.kind for f in found] == [label["kind"]] * (label["kind"] != "healthy")
    assert all(f.line in (label["line"], *label["also_lines"]) for f in found)


@pytest.mark.parametrize("name", FAULTY)
def test_a_fault_is_one_finding_on_its_line_and_survives_saving(name, tmp_path):
    run, _ = record(FAULTY[name])
    [finding] = alarms(run)
    assert FAULTY[name].splitlines()[finding.line - 1].endswith(f"# <- {finding.kind}")
    assert finding.remedy
    nbdebug.save_run(run, tmp_path / "run.nbdebug")
    [loaded] = alarms(nbdebug.load_run(tmp_path / "run.nbdebug"))
    assert (loaded.kind, loaded.line, loaded.count) == (finding.kind, finding.line, finding.count)


@pytest.mark.parametrize("name", HEALTHY)
def test_a_look_alike_raises_no_alarm(name):
    run, _ = record(HEALTHY[name])
    assert alarms(run) == []
    unread = ["structured arrays"] if name == "uninitialized_fields" else []
    assert list({gap.what for gap in run.unchecked}) == unread


@pytest.mark.parametrize("kind", KINDS.split())
def test_each_kind_has_three_look_alikes(kind):
    assert sum(name.startswith(kind) for name in HEALTHY) >= 3


def fractions(array):
    return np.frompyfunc(Fraction, 1, 1)(np.asarray(array, float))


@pytest.mark.parametrize("seed", range(12))
def test_the_true_variance_is_that_of_exact_arithmetic(seed):
    chance = random.Random(seed)
    dtype, digits = chance.choice([("f4", 4), ("f8", 8.3)])
    offset, size = 10 ** (digits + chance.random()), chance.randrange(5, 900)
    text = f"x = ({offset} + np.random.default_rng({seed}).normal(size={size})).astype('{dtype}')\n"
    finding, namespace = only_alarm(PRELUDE + text + "v = (x * x).mean() - x.mean() ** 2")
    x = fractions(namespace["x"])
    exact = float((x * x).sum() / size - (x.sum() / size) ** 2)
    # The data is taken from before its conversion, which moves a float32 variance a little.
    assert finding.evidence["exact"] == pytest.approx(exact, rel=0.02)
    assert finding.evidence["value"] == namespace["v"]
    assert ("no correct digit" in finding.title) == (abs(namespace["v"] / exact - 1) > 0.1)


@pytest.mark.parametrize(
    ("name", "stable"),
    [
        ("one_minus_cosine_for_some_elements", "2 * np.sin(x / 2) ** 2"),
        ("exponential_less_one", "-np.expm1(-rate)"),
        ("small_root", "-4 * a * c / (b + np.sqrt(b * b - 4 * a * c))"),
        ("relativistic_energy", "np.expm1(-np.log1p(-((v / c) ** 2)) / 2)"),
        ("step_too_small", "h * np.cos(x)"),
    ],
)
def test_the_true_value_is_what_the_stable_form_gives(name, stable):
    finding, namespace = only_alarm(FAULTY[name])
    expected = np.asarray(eval(stable, namespace))[finding.first_index]
    assert finding.evidence["exact"] == pytest.approx(expected, rel=1e-9)


def test_a_sum_is_held_against_an_exact_one():
    finding, namespace = only_alarm((FOLDER / "satellite_bands.py").read_text())
    column = namespace["pixels"][:, finding.first_index[0]].astype(float)
    assert finding.evidence["exact"] == pytest.approx(math.fsum(column) / len(column), rel=1e-12)
    assert finding.evidence["value"] == namespace["band_mean"][finding.first_index]


def test_a_running_total_is_held_against_an_exact_one():
    text = PRELUDE + "terms, total = rng.uniform(0.5, 1, 4000).astype('f2'), np.float16(0)\n"
    finding, namespace = only_alarm(text + "for x in terms:\n    total += x")
    terms = namespace["terms"][: finding.step + 1]
    assert finding.evidence["exact"] == float(fractions(terms).sum())
    assert finding.evidence["terms"] == len(terms)


def solve_exactly(matrix, right):
    rows = np.column_stack([fractions(matrix), fractions(right)])
    for at in range(len(rows)):
        rows[at] /= rows[at, at]
        others = np.arange(len(rows)) != at
        rows[others] -= np.outer(rows[others, at], rows[at])
    return rows[:, -1].astype(float)


@pytest.mark.parametrize("order", range(9, 16))
def test_a_solve_is_reported_when_it_is_far_from_the_exact_solution(order):
    text = f"i = np.arange({order})\nh = 1 / (i[:, None] + i[None] + 1)\nb = h.sum(1)\n"
    run, namespace = record(PRELUDE + text + "x = np.linalg.solve(h, b)")
    x = namespace["x"]
    error = np.abs(x - solve_exactly(namespace["h"], namespace["b"])).max() / np.abs(x).max()
    found = alarms(run)
    assert found if error > 0.1 else error > 1e-3 or not found
    assert all(error / 30 < f.evidence["error"] < error * 30 for f in found)


@pytest.mark.parametrize("seed", range(20))
def test_the_unwritten_elements_are_those_that_a_poisoned_array_keeps(seed):
    chance = random.Random(seed)
    targets = ["a", "a.T", "a[1:]", "a[::-1]", "a.reshape(-1, 4)", "a[:, ::-1]"]
    keys = ["0", "1, 2", ":2", ":, 1", "[0, 2]", "::2, 1:", "[0, 1], [3, 2]", "-1, ...", "2:, :2"]
    stores = [f"{chance.choice(targets)}[{chance.choice(keys)}] = 1" for _ in range(1 + seed % 7)]
    text = PRELUDE + "\n".join(["a = np.empty((4, 4))", *stores, "total = a.sum()"])
    is_left = np.isnan(run_source(text.replace("empty((4, 4))", "full((4, 4), np.nan)"))["a"])
    expected = [(is_left.sum(), tuple(np.argwhere(is_left)[0]))] if is_left.any() else []
    assert [(f.count, f.first_index) for f in alarms(record(text)[0])] == expected


@pytest.mark.parametrize("seed", range(8))
def test_the_lost_updates_are_those_that_add_at_keeps(seed):
    text = f"i, j = np.random.default_rng({seed}).integers(-4, 4, (2, {3 + 2 * seed}))\n"
    run, namespace = record(PRELUDE + text + "a = np.zeros((4, 4))\na[i, j] += 1")
    lost = len(namespace["i"]) - namespace["a"].sum()
    assert [f.count for f in alarms(run)] == ([lost] if lost else [])


def test_leftover_nans_do_not_change_the_kind():
    text = "np.full(6, np.nan)\na = np.empty(6)\na[0] = 1\nprint((a * 2).sum())"
    assert only_alarm(PRELUDE + text)[0].kind == "uninitialized"


def test_what_is_too_large_to_confirm_is_listed_as_unchecked():
    run, _ = record(PRELUDE + "x = np.linalg.solve(np.eye(1501), np.ones(1501))")
    [gap] = run.unchecked
    assert (gap.line, "too large" in gap.reason) == (2, True)


def test_an_optimiser_makes_the_same_calls_and_scipy_is_left_as_it_was():
    text = """from scipy.optimize import minimize, rosen, rosen_der
calls = []
def cost(x):
    calls.append(x.tobytes())
    return rosen(x)
result = minimize(cost, [-1.2, 1], jac=lambda x: rosen_der(x) + 1)"""
    plain = run_source(text)
    kinds = vars(sys.modules["scipy.optimize._differentiable_functions"])
    before = [dict(vars(kinds[name])) for name in ("ScalarFunction", "VectorFunction")]
    finding, recorded = only_alarm(text)
    assert (finding.kind, recorded["calls"]) == ("wrong_gradient", plain["calls"])
    assert repr(recorded["result"]) == repr(plain["result"])
    assert before == [dict(vars(kinds[name])) for name in ("ScalarFunction", "VectorFunction")]


def test_an_index_that_cannot_be_read_is_listed_as_unchecked():
    text = "a = np.zeros((500, 3))\na[list(range(500)), rng.integers(0, 3, 500)] -= 1"
    run, _ = record(PRELUDE + text)
    assert (alarms(run), [gap.line for gap in run.unchecked]) == ([], [3])


@pytest.mark.parametrize(
    "text",
    [
        "np.seterr(all='warn'); np.full((40000, 2), 1e-200).sum(0, dtype='f4')",
        "np.seterr(all='raise'); np.diff(np.full(4, 1.7e308))",
        "np.seterr(all='raise'); x = np.full(2, np.finfo('g').max); np.sqrt(x) - np.sqrt(x)",
        "np.ones((40000, 2), 'f4').view(np.matrix).cumsum()",
        "import array; np.array([np.array([1j, 2]), array.array('d', [1, 2])], float)",
        "i = np.array([-1, 0]); np.ones((2, 2)).take(i, i.argmax()); np.take(np.array(1.0), i, 0)",
        "np.add(np.ones(0), 1, where=False)",
    ],
)
def test_unusual_operands_change_nothing_and_stop_nothing(text):
    assert "exception" not in assert_transparent(PRELUDE + text)
    assert not nbdebug.last_run().unchecked


def test_lost_updates_are_not_shown_as_a_count_of_elements(capsys):
    nbdebug.show(record(PRELUDE + "a = np.zeros(3)\na[np.array([2, 2, 2])] += 1")[0])
    shown = capsys.readouterr().out
    assert "loses 2 updates" in shown
    assert "2 lost updates" in shown
    assert "2 elements" not in shown
