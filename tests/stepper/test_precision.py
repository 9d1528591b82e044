"""Running graphs and NumPy steps with results rounded to 16 bits."""

import math

import ml_dtypes
import numpy as np
import pytest
from onnx.parser import parse_model

import nbdebug
import nbdebug.graph as ng
from nbdebug.formats.onnx.read import read_model
from nbdebug.run.errors import InputError
from nbdebug.stepper.rounding import FORMATS
from tests.support import record_source

X = np.linspace(0.1, 1, 12, dtype=np.float32)


def graph_of(body, outputs="y"):
    text = f"g (float[12] x) => (float[12] {outputs}) {{ {body} }}"
    return read_model(parse_model(f'<ir_version: 9, opset_import: ["" : 17]> {text}'))


def serious(report):
    return [(problem.node, problem.kind) for problem in report.problems if problem.is_serious]


def test_bfloat16_rounding_is_that_of_ml_dtypes():
    bits = np.random.default_rng(0).integers(2**32, size=50_000, dtype=np.uint32)
    bits[::2] &= 0xFFFF8000  # ties
    values = np.append(bits, np.uint32([0x7FFFFFFF, 0xFF7FFFFF, 0x7F800000])).view(np.float32)
    with np.errstate(all="ignore"):
        expected = values.astype(ml_dtypes.bfloat16).astype(np.float32)
        np.testing.assert_array_equal(FORMATS["bfloat16"].round(values), expected)
        assert FORMATS["bfloat16"].round(np.array(1.001)) == 1


def test_the_rounded_run_is_what_numpy_gives_in_float16():
    graph = graph_of("a = Mul (x, x)  b = Add (a, x)  y = Div (b, a)")
    report = nbdebug.check_precision(graph, None, {"x": X}, dtype=np.float16)
    exact, half = ((v * v + v) / (v * v) for v in (X, X.astype(np.float16)))
    assert report.output_error == pytest.approx(np.abs(exact - half).max() / exact.max())
    assert (serious(report), report.keep, report.first_divergence) == ([], (), None)


TROUBLED = """
    huge = Constant <value = float {1e6}> ()
    big = Mul (x, huge)
    back = Div (big, huge)
    tiny = Constant <value = float {1e-9}> ()
    small = Mul (x, tiny)
    again = Div (small, tiny)
    offset = Constant <value = float {1000}> ()
    high = Add (x, offset)
    low = Sub (high, offset)
    y = Sum (back, again, low)
"""


def test_every_problem_is_found_in_one_go_and_keeping_them_mends_the_output():
    report = nbdebug.check_precision(graph_of(TROUBLED), None, {"x": X})
    assert serious(report) == [
        *[("huge", "overflow"), ("big", "overflow"), ("back", "invalid"), ("again", "invalid")],
        *[("tiny", "flush"), ("small", "flush"), ("low", "loss")],
    ]
    assert set(report.keep) == {"huge", "big", "back", "tiny", "small", "again", "high", "low"}
    assert report.first_divergence.name == "huge:0"
    assert report.output_error == math.inf
    kept = nbdebug.check_precision(graph_of(TROUBLED), None, {"x": X}, keep=report.keep)
    assert serious(kept) == []
    assert kept.output_error == report.output_error_with_keep < 2e-3


def test_bfloat16_has_the_range_but_not_the_digits():
    report = nbdebug.check_precision(graph_of(TROUBLED), None, {"x": X}, dtype="bfloat16")
    assert serious(report) == [("low", "loss")]


def test_a_loop_that_stalls_is_stopped():
    graph = graph_of("""
        go = Constant <value = bool {1}> ()
        start = Constant <value = float {2040}> ()
        end = Loop (, go, start) <body = b (int64 i, bool c, float v) => (bool more, float w) {
            one = Constant <value = float {1}> ()
            top = Constant <value = float {2060}> ()
            w = Add (v, one)
            more = Less (w, top)
        }>
        y = Add (x, end)""")
    report = nbdebug.check_precision(graph, None, {"x": X})
    assert "ten times as long" in report.notes[0]
    assert report["end/w:0[19]"].worst_values == (2060, 2048)
    assert report["y"].status == "only_a"


def test_random_nodes_draw_the_same_numbers_in_both_runs():
    graph = graph_of("noise = RandomNormalLike (x)  y = Add (x, noise)")
    assert nbdebug.check_precision(graph, None, {"x": X}).output_error < 2e-3


def test_a_session_keeps_its_variables_and_a_recorded_call_can_be_checked():
    with ng.Graph().as_default(), ng.Session() as session:
        w = ng.Variable(np.float32([200, 250]), name="w")
        square = ng.multiply(w + ng.random_uniform([2]), w, name="square")
        update = ng.assign_add(w, np.float32([50, 50]))
        session.run(ng.global_variables_initializer())
        assert nbdebug.check_precision(session, [square, update]).output_error < 2e-3
        assert session.run(w).tolist() == [200, 250]
        run = nbdebug.record(lambda: [session.run(one) for one in (square, update, square)])
    assert serious(nbdebug.check_precision(run, step=0)) == []
    assert serious(nbdebug.check_precision(run, step=2)) == [("square", "overflow")]


STEPS = """\
import numpy as np
table = np.linspace(0.1, 1, 12).reshape(4, 3)
x, y = table[:, :2], table[:, 2]
w = np.ones(2)
for step in range(4):
    e = np.exp(x @ w)
    share = e / e.sum()
    if (share @ y) > 2:
        break
    w *= 2
"""


def test_a_numpy_step_with_views_and_writes():
    run = record_source(STEPS)[0]
    early, late = (nbdebug.check_precision(run, step=step) for step in (0, 3))
    assert (serious(early), early.notes) == ([], [])
    assert 0 < early["share"].error < 2e-3
    assert (late.problems[0].origin.expression, late.problems[0].kind) == (
        "np.exp(x @ w)",
        "overflow",
    )
    assert late.first_divergence.line == 6
    assert not any(name.startswith("_") for name in late.keep)


def test_python_acting_on_a_rounded_value_is_noted():
    text = "import numpy as np\nx = np.array([1e-9, 0])\nif x.sum() > 0:\n    y = x + 1"
    report = nbdebug.check_precision(record_source(text)[0])
    assert "recorded path" in report.notes[0]
    assert "line 3" in report.notes[0]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"dtype": "float8"}, "Unknown precision 'float8'. Did you mean"),
        ({"keep": ["yy"]}, "Unknown node 'yy'. Did you mean y"),
        ({"step": 1}, "part of a Run"),
        ({"feed_dict": {}}, "'x' needs a value"),
        ({"subject": "model.onnx"}, "load_graph"),
    ],
)
def test_bad_input(options, message):
    usual = {"subject": graph_of("y = Neg (x)"), "feed_dict": {"x": X}}
    with pytest.raises(InputError, match=message):
        nbdebug.check_precision(**usual | options)
