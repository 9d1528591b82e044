import math
import re

import numpy as np
import pytest

from nbdebug.profiler.flops import count_flops
from nbdebug.run.model import Layout, Node, Signature
from tests.profiler.reference import load, report_of, rows_of
from tests.support import record_source

# Where TensorFlow has no formula, and so counts 0.
ADDED = {"Relu": 12, "Exp": 12, "Tanh": 12, "Sqrt": 12, "Sigmoid": 12, "Max": 11}
ADDED["BatchMatMul"] = 2 * 4 * (2 * 3 * 5)
SETUP = """
import numpy as np, scipy.linalg, scipy.sparse, scipy.special
rng = np.random.default_rng(0)
a, b, v = rng.random((6, 4)), rng.random((4, 5)), rng.random(4)
t, s, x = rng.random((3, 6, 4)), np.eye(6) + 1, rng.random(16)
"""


def count(node, inputs, output):
    layouts = [Layout(tuple(shape), "float32", 4 * math.prod(shape)) for shape in (*inputs, output)]
    signature = Signature(tuple(layouts[:-1]), (layouts[-1],), tuple(layouts[:-1]), count=1)
    flops, is_counted = count_flops(node, [signature], 1)
    return flops if is_counted else None


def figures_of(expression):
    run, _ = record_source(f"{SETUP}result = {expression}\n", profile=True)
    line = SETUP.count("\n") + 1
    rows = report_of(run, "code -step all").root.children
    return next(row.total for row in rows if row.site and row.site.line == line)


@pytest.mark.parametrize("case", load("flops")["cases"], ids=lambda case: case["op"])
def test_graph_ops_match_tensorflow(case):
    node = Node("n", case["op"], attributes=case["attrs"])
    expected = case["float_ops"] or ADDED[case["op"]]
    assert count(node, case["input_shapes"], case["output_shape"]) == expected


@pytest.mark.parametrize(
    ("op", "attributes", "inputs", "output", "expected"),
    [
        ("Gemm", {"transA": 1}, [(3, 4), (3, 7), (7,)], (4, 7), 2 * 3 * 28 + 28),
        ("MatMul", {}, [(2, 4, 3), (3, 7)], (2, 4, 7), 2 * 3 * 56),
        ("Conv", {"group": 2}, [(1, 4, 8, 8), (6, 2, 3, 3)], (1, 6, 6, 6), 2 * 18 * 216),
        ("ConvTranspose", {}, [(1, 4, 2, 2), (4, 3, 2, 2)], (1, 3, 3, 3), 2 * 16 * 12),
        ("MaxPool", {"kernel_shape": [2, 2]}, [(1, 1, 4, 4)], (1, 1, 2, 2), 16),
        ("Sum", {}, [(5,), (5,), (5,)], (5,), 10),  # elementwise, unlike TensorFlow's
        ("ReduceSum", {}, [(4, 3)], (4,), 8),
        ("LayerNormalization", {}, [(4, 3), (3,)], (4, 3), 96),
        ("Einsum", {"equation": "ij,jk->ik"}, [(4, 3), (3, 7)], (4, 7), 168),
        ("Flatten", {}, [(4, 3)], (12,), 0),
        ("MaxPool", {}, [(1, 1, 4, 4)], (1, 1, 2, 2), None),
        ("NonMaxSuppression", {}, [(4, 3)], (2,), None),
    ],
)
def test_onnx_ops(op, attributes, inputs, output, expected):
    node = Node("n", op, callee=f"onnx.{op}", attributes=attributes)
    assert count(node, inputs, output) == expected


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("a + v", 24),
        ("np.exp(-a)", 48),
        ("np.hypot(a, a)", 24),
        ("scipy.special.expit(a)", 24),
        ("a.sum(axis=0)", 20),
        ("np.max(a)", 23),
        ("np.add.reduce(a)", 20),
        ("a.mean()", 24),
        ("a.std()", 96),
        ("a @ b", 2 * 6 * 4 * 5),
        ("t @ b", 2 * 3 * 6 * 4 * 5),
        ("a @ v", 48),
        ("v.dot(v)", 8),
        ("np.dot(a, b, out=np.empty((6, 5)))", 240),
        ("np.tensordot(t, a)", 2 * 3 * 24),
        ("np.outer(v, x)", 64),
        ("np.linalg.multi_dot([a, b, b.T, v])", 40 + 40 + 48),
        ("np.linalg.matrix_power(s, 5)", 3 * 2 * 6**3),
        ("np.einsum('ij,jk', a, b)", 240),
        ("np.einsum('...j,jk->...k', t, b)", 720),
        ("np.einsum('ij,ij->ij', a, a)", 24),
        ("np.einsum('ij->j', a)", 20),
        ("np.einsum('ij->ji', a)", 0),
        ("np.convolve(x, v, 'valid')", 2 * 13 * 4),
        ("np.fft.fft(x)", 5 * 16 * 4),
        ("np.fft.fft(a, axis=0, n=8)", 4 * 5 * 8 * 3),
        ("np.fft.irfft(np.fft.rfft(x))", 5 * 16 * 4),
        ("np.fft.rfft(x, 32)", 2.5 * 32 * 5),
        ("np.fft.fft2(x.reshape(4, 4))", 5 * 16 * 4),
        ("np.linalg.solve(s, a)", 2 * 216 // 3 + 2 * 36 * 4),
        ("np.linalg.inv(s)", 2 * 216),
        ("scipy.linalg.cholesky(s)", 216 // 3),
        ("np.linalg.svd(a, compute_uv=False)", 4 * 6 * 16 - 4 * 64 // 3),
        ("np.linalg.svd(a, full_matrices=False)", 14 * 6 * 16 + 8 * 64),
        ("np.linalg.qr(s)", 8 * 216 // 3),
        ("np.linalg.norm(a)", 48),
        ("a.T[1:].reshape(-1).astype('f4')", 0),
        ("[float(row[0]) for row in a]", 0),
    ],
)
def test_numpy_calls(expression, expected):
    figures = figures_of(expression)
    assert (figures.float_ops, figures.uncounted) == (expected, 0)


@pytest.mark.parametrize("optimize", [False, True])
def test_einsum_agrees_with_numpys_own_estimate(optimize):
    operands = np.ones((6, 4)), np.ones((4, 5)), np.ones((5, 4))
    text = np.einsum_path("ij,jk,kl->il", *operands, optimize=True)[1]
    estimate = re.search(rf"{'Optimized' if optimize else 'Naive'} FLOP count:\s+(\S+)", text)
    figures = figures_of(f"np.einsum('ij,jk,kl->il', a, b, b.T, optimize={optimize})")
    assert figures.float_ops == pytest.approx(float(estimate[1]), abs=1)


@pytest.mark.parametrize(
    "expression", ["np.sort(x)", "np.einsum(a, [0, 1], b, [1, 2])", "scipy.sparse.eye(6) * a"]
)
def test_call_without_a_formula_is_uncounted(expression):
    assert figures_of(expression).known_float_ops is None


def test_uncounted_ops_are_listed_and_never_zero():
    run, _ = record_source("import numpy as np\nx = np.ones(9)\ny = np.sort(x)\nz = y * 2\n")
    report = report_of(run, "scope -select float_ops")
    assert report.uncounted == {"sort": 1}
    assert "  y (unknown/unknown flops)\n" in report.text
    assert report.text.endswith(": sort.\n")
    assert {one["name"]: one["float_ops"] for one in report.to_records()}["y"] is None
    assert "unknown float_ops" in report_of(run, "op -select float_ops").text


def test_shapes_that_vary_are_each_counted():
    text = "import numpy as np\nfor n in range(1, 101):\n    y = np.ones(n) * 2\n"
    run, _ = record_source(text, profile=True)
    assert rows_of(report_of(run, "scope -step all"))["y"].self.float_ops == 5050
