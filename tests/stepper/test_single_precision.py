"""Checks between float32 and float64, against the same programs run plainly in each."""

import math
from fractions import Fraction

import numpy as np
import pytest

import nbdebug
import nbdebug.graph as ng
from nbdebug.display.comparison import render_comparison
from nbdebug.run.errors import InputError
from tests.stepper.test_precision import TROUBLED, X, graph_of, serious
from tests.support import record_source

DIRECTIONS = pytest.mark.parametrize(
    ("recorded", "asked"), [(np.float32, "float64"), (np.float64, "float32")]
)
DATA = np.random.default_rng(0).normal(size=(40, 5)).astype(np.float32)


def variables(dtype):
    return {"np": np, "D": dtype, "data": DATA.astype(dtype)}


def checked(text, recorded=np.float32, asked="float64", **options):
    run = record_source(text, variables(recorded))[0]
    return nbdebug.check_precision(run, dtype=asked, **options)


def true_error(text):
    single, double = variables(np.float32), variables(np.float64)
    with np.errstate(all="ignore"):
        exec(text, single), exec(text, double)
    error = np.abs(single["y"] - double["y"]).max() / np.abs(double["y"]).max()
    return float(error) if np.isfinite(error) else math.inf


def told(report):
    return " ".join(render_comparison(report, None).text().split())


SPOILT = {
    "one-pass variance": (
        "x = data + 1e4\nv = (x**2).mean() - x.mean() ** 2\ny = np.sqrt(abs(v))",
        "(x**2).mean() - x.mean() ** 2",
        "loss",
    ),
    "running sum": (
        "x = np.full(300_000, 0.1, dtype=D)\ny = np.cumsum(x)[-1] / 60",
        "np.cumsum(x)",
        "loss",
    ),
    "running sum in a loop": (
        "t = D(1)\nfor i in range(300):\n    t += 5e-8\ny = t**100",
        "t += 5e-8",
        "loss",
    ),
    "writes through views": (
        "m = np.empty((40, 5), D)\nm[:] = data\nfor row in m:\n    row += 1e5\n"
        "v = m[:, 1]\nv -= 1e5\nm[0, 1] = 0\ny = m[:, 1] * 2",
        "v -= 1e5",
        "loss",
    ),
    "one bad part among good ones": (
        "out = np.zeros(3, D)\nout[0] = (data[0, 0] + 1e6) - 1e6\nout[1] = 0.1\nout[2] = 0.1\n"
        "y = out.sum()",
        "(data[0, 0] + 1e6) - 1e6",
        "loss",
    ),
    "complex": (
        "z = np.fft.fft(data[:, 0] + 1e6)\ny = (z * 1j).real[1:]",
        "(z * 1j).real",
        "loss",
    ),
    "overflow": ("e = np.exp(data + 100)\ny = e / e.sum()", "np.exp(data + 100)", "overflow"),
    "underflow": ("y = np.log(np.prod(abs(data) / 9))", "np.prod(abs(data) / 9)", "flush"),
}
HEALTHY = {
    "two-pass variance": "x = data + 10\ny = ((x - x.mean()) ** 2).mean()",
    "pairwise sum": "y = np.full(300_000, 0.1, D).sum()",
    "residual": "y = np.linalg.solve(data[:5], data[5])\nprint(y, abs(data[:5] @ y - data[5]))",
    "saturated sigmoid": "y = 1 / (1 + np.exp(-100 * data))",
    "descent": "y = np.ones(5, D)\nfor i in range(30):\n    y -= 0.01 * data.T @ (data @ y - 1)",
    "compensated sum": (
        "y, c = D(1e4), D(0)\nfor v in data[:, 0]:\n    d = v - c\n    t = y + d\n"
        "    c = (t - y) - d\n    y = t\nprint(y)"
    ),
}


@DIRECTIONS
@pytest.mark.parametrize(("text", "culprit", "kind"), SPOILT.values(), ids=SPOILT)
def test_the_op_that_loses_most_is_named_and_the_advice_mends_it(
    text, culprit, kind, recorded, asked
):
    report = checked(text, recorded, asked)
    worst = report.worst
    assert (worst.origin.expression, worst.kind, worst.is_serious) == (culprit, kind, True)
    assert report["y"].error == pytest.approx(true_error(text), rel=0.01)
    kept = checked(text, recorded, asked, keep=report.keep)
    assert serious(kept) == []
    assert kept.output_error == report.output_error_with_keep < 1e-4


@DIRECTIONS
@pytest.mark.parametrize("text", HEALTHY.values(), ids=HEALTHY)
def test_harmless_rounding_raises_no_alarm(text, recorded, asked):
    report = checked(text, recorded, asked)
    assert (serious(report), report.keep, report.unchecked) == ([], (), [])
    assert report.output_error == pytest.approx(true_error(text), abs=2e-8)
    assert "digits In float32" in told(report)


def test_the_figures_are_those_of_exact_arithmetic():
    x = DATA[:, 0] + np.float32(1000)
    exact = [Fraction(float(value)) for value in x]
    variance = sum(value**2 for value in exact) / 40 - (sum(exact) / 40) ** 2
    run, found = record_source("v = (x * x).mean() - x.mean() ** 2", {"x": x})
    report = nbdebug.check_precision(run, dtype="double")
    assert report["v"].worst_values == (pytest.approx(float(variance), rel=1e-9), found["v"])
    left = -math.log10(abs(found["v"] / float(variance) - 1))
    assert f"and leaves {left:.1f}: " in report.worst.message


@pytest.mark.parametrize(
    "cast",
    ["x.astype('f4')", "x.astype('f')", "np.float32(x)", "np.array(x, np.single, order='F')"],
)
def test_a_cast_to_float32_is_undone(cast):
    report = checked(f"x = data + 1e6\ny = {cast} - 1e6", np.float64)
    assert report["y"].worst_values[0] == pytest.approx(DATA[report["y"].worst_index], abs=1e-9)


def test_an_op_that_raises_in_float32_is_the_problem():
    report = checked("y = np.linalg.inv(np.ones((2, 2)) + 1e-9 * np.eye(2))", np.float64, "float32")
    assert serious(report) == [("y", "invalid")]
    assert "LinAlgError" in report.worst.message
    assert (report.output_error, report.output_error_with_keep) == (math.inf, 0)


def test_a_changed_choice_is_a_spoilt_result():
    report = checked("y = np.argmax(1 + 1e-9 * data[:, 0])", np.float64, "float32")
    assert report["y"].worst_values == (DATA[:, 0].argmax(), 0)
    assert serious(report) == [("y", "loss")]


def test_a_spoilt_value_that_spoils_no_result_is_still_told():
    text = "v = (data[0, 0] + 1e6) - 1e6\ny = 1 + 1e-9 * v"
    assert serious(report := checked(text)) == []
    assert "Few digits are right in `y/Mul`, `v`" in report.notes[0]
    assert serious(checked(f"{text}\nprint(v)")) == [("v", "loss")]


def test_one_step_of_a_thinned_run_is_no_all_clear():
    text = "t = np.ones(2000, D)\nfor i in range(3000):\n    t = t + 5e-8"
    run = record_source(text, variables(np.float32), budget="1MB")[0]
    assert "in what was checked" in told(report := nbdebug.check_precision(run, dtype="float64"))
    assert "builds up" in report.unchecked[0]
    assert nbdebug.check_precision(run, dtype="float64", step=0).unchecked == []


@pytest.mark.parametrize(
    ("library", "code"),
    [
        ("torch", "torch.from_numpy(data).sum(0).numpy()"),
        ("jax", "np.asarray(jax.numpy.cumsum(data))"),
        ("pandas", "pandas.DataFrame(data).cumsum().to_numpy()"),
        ("scipy", "scipy.integrate.trapezoid(data)"),
        ("numpy", "data.view(np.int32)"),
    ],
)
def test_what_is_not_replayed_is_listed(library, code):
    names = variables(np.float32) | {library: pytest.importorskip(library)}
    run = record_source(f"y = {code} * 2 + data.sum()", names)[0]
    assert "in what was checked" in told(nbdebug.check_precision(run, dtype="float64"))
    if library in ("torch", "jax"):
        assert "PyTorch's and JAX's" in nbdebug.check_precision(run).unchecked[0]


@pytest.mark.parametrize(
    ("library", "make"), [("torch", "tensor"), ("jax.numpy", "array"), ("pandas", "Series")]
)
def test_other_libraries_alone_are_refused_with_a_way_that_works(library, make):
    convert, text = getattr(pytest.importorskip(library), make), "y = (x + 1e6) - 1e6"
    run = record_source(text, {"x": convert(DATA[:, 0])})[0]
    with pytest.raises(InputError, match=r"nothing to replay.*nbdebug\.compare"):
        nbdebug.check_precision(run, dtype="float64")
    double = record_source(text, {"x": convert(DATA[:, 0].astype(float))})[0]
    if library != "jax.numpy":  # which has no float64 unless it is told to
        assert nbdebug.compare(double, run).first_divergence.name == "y:0"


@pytest.mark.parametrize(("recorded", "other"), [(np.float32, "float64"), (np.float64, "float32")])
def test_asking_for_the_dtype_that_it_has_names_the_other(recorded, other):
    with pytest.raises(InputError, match=f"Use {other}"):
        checked("y = data * 2", recorded, recorded)


def test_an_onnx_graph_in_float64():
    report = nbdebug.check_precision(graph_of(TROUBLED), None, {"x": X}, dtype="float64")
    assert report["low"].error == pytest.approx(np.abs((X + 1000) - 1000 - X).max(), rel=1e-3)
    assert (report.worst.node, serious(report), report.unchecked) == ("low", [], [])


@DIRECTIONS
def test_a_session_with_a_variable_and_casts(recorded, asked):
    with ng.Graph().as_default(), ng.Session() as session:
        w = ng.Variable(DATA[0].astype(recorded), name="w")
        high = ng.cast(ng.cast(w, ng.float64) + 1e6, recorded)
        low = ng.subtract(high, 1e6, name="low")
        update = ng.assign_add(w, low + ng.random_uniform([5], dtype=recorded))
        session.run(ng.global_variables_initializer())
        report = nbdebug.check_precision(session, update, dtype=asked)
        assert (session.run(w).dtype, session.run(w).tolist()) == (recorded, DATA[0].tolist())
    assert serious(report) == [("low", "loss")]
    lost = np.abs((DATA[0] + 1e6) - 1e6 - DATA[0]).max() / np.abs(DATA[0]).max()
    assert report["low"].error == pytest.approx(lost, rel=1e-3)
    assert report.output_error_with_keep < 1e-4
