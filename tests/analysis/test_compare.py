"""Comparing runs with each other and with dicts of arrays."""

import math

import numpy as np
import pytest

import nbdebug
from nbdebug.analysis.compare.measure import measure
from nbdebug.run.errors import InputError
from tests.support import record_source

CELL = """\
import numpy as np
def dense(v, w):
    return np.tanh(v @ w * 0.5)
rng = np.random.default_rng(0)
w = rng.normal(size=(4, 4))
h = rng.normal(size=(3, 4))
h = h + 1
h = dense(h, w)
h = h * 3
h = dense(h, w.T)
for step in range(5):
    h = h - 0.1 * np.sqrt(h * h + 1e-12)
total = h.sum()
"""


def run_of(text, namespace=None, **options):
    return record_source(text, namespace, **options)[0]


def edited(old, new, **options):
    assert old in CELL
    return nbdebug.compare(run_of(CELL), run_of(CELL.replace(old, new, 1)), **options)


def test_a_run_equals_its_repeat_and_its_saved_copy(tmp_path):
    run = run_of(CELL)
    nbdebug.save_run(run, tmp_path / "run.npz")
    for other in (run_of(CELL), nbdebug.load_run(tmp_path / "run.npz")):
        comparison = nbdebug.compare(run, other)
        assert comparison.first_divergence is None
        assert [row.status for row in comparison] == ["same"] * len(run.all_tensors)


@pytest.mark.parametrize(
    ("old", "new", "expression", "line"),
    [
        ("* 0.5", "* 0.6", "v @ w * 0.6", 3),
        ("h * 3", "h * 4", "h * 4", 9),
        ("h * 3", "h / 3", "h / 3", 9),
        ("1e-12", "2e-12", "h * h + 2e-12", 12),  # far inside the tolerance
        ("0.1 *", "(0.2 if step == 3 else 0.1) *", None, 12),
    ],
)
def test_the_edited_expression_is_named(old, new, expression, line):
    comparison = edited(old, new)
    first = comparison.first_divergence
    assert (first.line, first.index) == (line, 0 if expression else 3)
    assert first.expression == (expression or first.expression)
    assert not comparison.unpaired


def test_an_inserted_line_shifts_names_but_not_pairs():
    comparison = edited("h = h + 1\n", "h = h.copy()\nunused = dense(w, w)\nh = h + 1\n")
    assert comparison.first_divergence is None
    assert {row.status for row in comparison.unpaired} == {"only_b"}
    assert len(comparison.unpaired) == 4
    assert all(row.a.node.expression == row.expression for row in comparison if row.a)


def test_an_inserted_line_that_matters_is_blamed_by_its_reader():
    first = edited("h = h * 3", "h = np.abs(h)\nh = h * 3").first_divergence
    assert first.expression == "h * 3"
    assert "`np.abs(h)`" in first.reason


def test_renaming_and_moving_code_keeps_pairs():
    renamed = edited("total = h.sum()", "result = h.sum()")
    assert (renamed["result"].a.name, renamed["total"].status) == ("total:0", "same")
    moved = edited("total = h.sum()", "def f(v):\n    return v.sum() \ntotal = f(h)")
    assert not moved.unpaired


def test_rounding_is_close_unless_the_tolerance_is_zero():
    change = "h * 3", "h / (1 / 3) + 1e-15"
    assert edited(*change).first_divergence is None
    assert edited(*change)["total"].status in ("same", "close")
    assert edited(*change, tolerance=0).first_divergence.line == 9


def test_fewer_passes_shapes_and_places():
    fewer = edited("range(5)", "range(4)")
    assert {(row.status, row.index) for row in fewer.unpaired} == {("only_a", 4)}
    assert fewer.first_divergence.name == "total:0"
    assert "shape (3, 4) → (2, 4)" in edited("(3, 4)", "(2, 4)").first_divergence.reason
    stores = [run_of(f"import numpy as np\na = np.zeros(3)\na[{at}] = 1\na + 1") for at in (0, 1)]
    assert nbdebug.compare(*stores).first_divergence.line == 3


def test_a_changed_input_is_named_with_its_readers():
    x = np.ones(5)
    runs = [run_of("y = x * 2", {"x": value}) for value in (x, x + np.eye(5)[3] * 1e-13)]
    first = nbdebug.compare(*runs).first_divergence
    assert (first.name, first.readers, first.worst_index, first.differing) == (
        "x:0",
        ("y",),
        (3,),
        1,
    )


def test_an_injection_is_found():
    injected = run_of(CELL, inject=["w=np.eye(4)"])
    assert nbdebug.compare(run_of(CELL), injected).first_divergence.name == "w:0"


def test_values_that_were_not_kept_are_never_called_equal():
    text = "import numpy as np\na = np.arange(9000.0)\nb = a[::{}] * 1\nc = b * {}"
    runs = [run_of(text.format(*pair), budget="40KB") for pair in ((1, 2), (-1, 3))]
    comparison = nbdebug.compare(*runs)
    assert comparison["b"].status == "not_kept"
    assert comparison["b"].error is None
    assert comparison.first_divergence.name == "c:0"
    assert "norm" in comparison.first_divergence.reason
    assert any("may have parted before" in note for note in comparison.notes)


def test_time_and_memory():
    ticks = iter(range(0, 10**9, 1000))
    text = "import numpy as np\na = np.ones({})\n"
    a = run_of(text.format(1000), clock=lambda: next(ticks))
    b = run_of(text.format(3000) + "extra = a + 1", clock=lambda: next(ticks))
    comparison = nbdebug.compare(a, b)
    assert comparison.peak_bytes == (8000, 48000)
    assert comparison.nanos.b - comparison.nanos.a == comparison.node_nanos["extra"].b > 0


def test_a_dict_from_another_runtime():
    run = run_of(CELL)
    arrays = {
        "total": 0.0,
        "totl": 1,
        "h_1": run["h_1"].astype(np.float32),
        "w:0": run["w"].tolist(),
    }
    for comparison in (nbdebug.compare(run, arrays), nbdebug.compare(arrays, run)):
        assert [row.status for row in comparison][:3] == ["same", "close", "differs"]
        assert comparison.first_divergence.expression == "h.sum()"
        assert "was not compared" in comparison.first_divergence.reason
        assert "Did you mean total" in comparison.unpaired[0].reason
        assert comparison.nanos is None


@pytest.mark.parametrize(
    ("other", "options", "message"),
    [
        (np.ones(2), {}, "b is a ndarray"),
        ({}, {}, "empty"),
        ({"w": print}, {}, "'w' is not an array"),
        ({"w": [[1], [1, 2]]}, {}, "'w' is not an array"),
        ({"w": 1}, {"tolerance": -1}, "from 0 up"),
    ],
)
def test_bad_input(other, options, message):
    with pytest.raises(InputError, match=message):
        nbdebug.compare({"w": 1}, other, **options)


@pytest.mark.parametrize(
    ("a", "b", "error", "differing"),
    [
        ([1, np.nan, np.inf], [1, np.nan, np.inf], 0, 0),
        ([4, np.nan, np.inf], [3, np.nan, np.inf], 0.25, 1),
        ([1.0, 2], [1, np.nan], math.inf, 1),
        ([np.inf], [-np.inf], math.inf, 1),
        ([0.0, 0], [0, 1e-30], 1, 1),
        ([-1e9, 2], [-1e9, 1], 0.5, 1),
        ([2e12, 1], [1e12, 1], 0.5, 1),
        ([True, False], [True, True], 1, 1),
        (np.uint8([10]), np.uint8([20]), 1, 1),
        ([2**62], [2**62 + 1], 0, 1),
        ([3 + 4j], [3 + 5j], 0.2, 1),
        (["a", "b"], ["a", "c"], math.inf, 1),
        (["a"], [1], math.inf, 1),
        (np.array(["NaT"], "M8[s]"), np.array(["NaT"], "M8[s]"), 0, 0),
    ],
)
def test_the_measure_on_awkward_values(a, b, error, differing):
    assert measure(np.asarray(a), np.asarray(b))[:2] == (pytest.approx(error), differing)


def test_the_measure_on_large_arrays_in_any_order():
    rng = np.random.default_rng(0)
    a, b = rng.normal(size=(300, 500)), np.asfortranarray(rng.normal(size=(300, 500)))
    gaps = np.abs(a - b)
    worst = np.unravel_index(gaps.argmax(), a.shape)
    assert measure(a, b) == (gaps.max() / np.abs(a).max(), a.size, worst, (a[worst], b[worst]))


def test_the_stand_ins_of_withheld_strings_are_no_changed_argument(tmp_path):
    text = "import numpy as np\n{}\ny = np.apply_along_axis(f, 0, np.ones(2), 'private', {})"
    scale = {"f": lambda row, label, factor: row * factor}
    runs = []
    for first, factor in ("", 2), ("np.ones(1) == 'other'", 3):
        nbdebug.save_run(
            run_of(text.format(first, factor), dict(scale)), tmp_path / f"{factor}.zip"
        )
        runs.append(nbdebug.load_run(tmp_path / f"{factor}.zip"))
    reasons = [row.reason for row in nbdebug.compare(*runs) if row.status == "differs"]
    assert "an argument changed: 2 → 3" in reasons[0]


def test_tasks_whose_ops_have_no_partner_are_not_compared():
    text = (
        "import dask, numpy as np\ndef work(x):\n    return {}\n"
        "dask.compute(dask.delayed(work)(np.ones(3)), scheduler='threads')"
    )
    a, b = (record_source(text.format(code))[0] for code in ("np.exp(x) + 1", "np.sin(x).sum()"))
    comparison = nbdebug.compare(a, b)
    assert {"np.exp(x)", "np.sin(x)"} <= {row.expression for row in comparison.not_kept}
    assert comparison.first_divergence is None
