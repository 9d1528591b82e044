"""Hand-written gradients against differences. The right values are worked out by calculus."""

import math

import numpy as np
import pytest

import nbdebug
from nbdebug import check_gradient
from nbdebug.display.gradient_check import render_gradient_check
from nbdebug.run.errors import InputError
from tests.support import record_source

RNG = np.random.default_rng(0)
A, X = RNG.normal(size=(30, 4)), RNG.normal(size=4)
SINGLE, T = A.astype(np.float32), np.linspace(0, 5, 12)


def sines(x):
    return np.sin(x).sum()


def noise(x):
    return np.random.default_rng(list(np.asarray(x).tobytes())).normal()


def layer(x):
    return np.tanh(SINGLE @ x.astype(np.float32)).sum()


def layer_gradient(x):
    return (1 - np.tanh(A @ x) ** 2) @ A


def decay(p):
    return p[0] * np.exp(-p[1] * T)


def decay_jacobian(p):
    return np.c_[np.exp(-p[1] * T), -T * decay(p)]


def bump(x):
    return np.exp(-((x * 1e11) ** 2) / 2)


RIGHT = {
    "smooth": (sines, np.cos, X),
    "large offset": (lambda x: 1e8 + sines(x), np.cos, X),
    "cancellation inside": (lambda x: (1e7 + sines(x)) - 1e7, np.cos, X),
    "huge x, short period": (sines, np.cos, X * 1e8),
    "all scales": (lambda x: np.log(x).sum(), np.reciprocal, np.array([1e-13, 1e-4, 3, 1e12])),
    "narrow": (lambda x: bump(x).sum(), lambda x: -x * 1e22 * bump(x), X * 1e-11),
    "near a kink": (lambda x: np.abs(x).sum(), np.sign, np.array([1e-9, -1e-5, 0.003, 2])),
    "float32": (layer, layer_gradient, X.astype(np.float32)),
    "float32 inside": (lambda x: float(layer(x)), layer_gradient, X),
    "float32 in part": (lambda x: float(layer(x)) + x @ x, lambda x: layer_gradient(x) + 2 * x, X),
    "rounded": (lambda x: round(sines(x), 6), np.cos, X),
    "noisy": (lambda x: sines(x) + 1e-8 * noise(x), np.cos, X),
    "edge with NaN": (lambda x: np.sum(np.sqrt(x) ** 4 + x), lambda x: 2 * x + 1, [0, 1e-13, 1]),
    "edge that raises": (lambda x: math.sqrt(x) ** 4 + x, lambda x: 2 * x + 1, 0.0),
    "whole number": (math.exp, math.exp, 2),
    "matrix": (np.linalg.det, lambda m: np.linalg.det(m) * np.linalg.inv(m).T, A[:4]),
    "Jacobian": (decay, decay_jacobian, np.array([2.0, 0.7])),
    "element by element": (np.tanh, lambda x: np.cosh(x) ** -2, np.array([[0.3, -2], [5, 17]])),
}


@pytest.mark.parametrize(("f", "grad", "x"), RIGHT.values(), ids=RIGHT)
def test_the_bound_holds_the_true_slope_and_one_percent_is_found(f, grad, x):
    check = check_gradient(f, grad, x)
    true = np.array(grad(np.asarray(x, float)))
    assert check, check
    assert (np.abs(check.estimate - true) <= check.error).all()
    at = np.unravel_index(np.abs(true).argmax(), true.shape)
    true[at] *= 1.01
    spoilt = check_gradient(f, true, x)
    assert not spoilt
    assert [(one.at, one.factor) for one in spoilt.wrong] == [(at, pytest.approx(1.01, 1e-3))]


def test_a_smooth_function_gets_ten_digits_from_twelve_calls_an_element():
    check = check_gradient(sines, np.cos, X)
    assert check.error.max() < 1e-10
    assert check.calls == 12 * X.size + 2
    assert check_gradient(np.log, np.reciprocal, 1e-9).error < 1e-9 * 1e9


@pytest.mark.parametrize(
    ("f", "grad", "x", "words"),
    [
        (sines, lambda x: -np.cos(x), X, "The whole gradient has the wrong sign"),
        (sines, lambda x: np.cos(x) / 30, X, "The whole gradient is 30 times too small"),
        (sines, lambda x: np.cos(x) * -2, X, "2 times too large, and has the wrong sign"),
        (sines, lambda x: np.cos(x) * [1, 3, 3, 1], X, "Each wrong element is 3 times too large"),
        (sines, lambda x: np.cos(x) * [1, 1, 0, 1], X, "The wrong element is zero"),
        (sines, lambda x: np.cos(x)[[0, 2, 1, 3]], X, "`x[1]` and `x[2]` are swapped"),
        (sines, lambda x: np.cos(x) + 0.5, X, "too large by 0.5"),
        (sines, lambda x: np.cos(x) * [1, np.nan, 1, 1], X, "NaN or inf"),
        (lambda x: sines(x) + 0.1 * x @ x, np.cos, X, "Adding 0.2 * x"),
        (lambda x: float(layer(x)), lambda x: 0 * x, X, "Each wrong element is zero"),
        (lambda x: float(layer(x)), lambda x: 2 * layer_gradient(x), X, "2 times too large"),
        (lambda x: A[:4] @ x, lambda x: A[:4].T, X, "transposed"),
        (lambda x: A @ x, lambda x: A.T, X, "should have shape (30, 4)"),
        (lambda w: (A * w).sum(), lambda w: A.T, A, "should have shape (30, 4)"),
        (decay, lambda p: decay_jacobian(p) * [1, -1], X[:2], "by `x[1]`, and has the wrong sign"),
        (np.cumsum, np.ones_like, X, "does not act element by element"),
    ],
)
def test_one_mistake_that_explains_all_is_named(f, grad, x, words):
    check = check_gradient(f, grad, x)
    assert not check
    assert words in check.explanation


def test_no_pattern_is_claimed_where_there_is_none():
    assert check_gradient(sines, np.sin, X).explanation == ""


def test_at_a_kink_any_slope_between_the_two_sides_is_right():
    check = check_gradient(lambda x: np.maximum(x, 0).sum(), [0, 0.5, 1, 1.5, 1], [0, 0, 0, 0, 1])
    assert check.status.tolist() == ["kink", "kink", "kink", "wrong", "right"]
    assert not check_gradient(abs, 0.0, 1e-9)


@pytest.mark.parametrize(
    ("f", "slope", "x", "note"),
    [
        (lambda x: x + RNG.normal(), 1, 1.0, "two different results"),
        (lambda x: 1e20 + x, 1, 1.0, "too noisy"),
        (np.sign, 0, 0.0, "jumps"),
        (np.sqrt, math.inf, 0.0, "infinitely steep"),
        (lambda x: {2.0: 1}[x], 0, 2.0, "raised KeyError"),
        (lambda x: x + np.float32(1e7), 1, np.float32(1), "in float64"),
    ],
)
def test_what_differences_cannot_show_is_neither_passed_nor_accused(f, slope, x, note):
    check = check_gradient(f, slope, x)
    assert (bool(check), check.wrong, len(check.undecided)) == (False, [], 1)
    assert note in " ".join(check.notes)


def test_a_float32_network_full_of_kinks_is_not_accused():
    rng = np.random.default_rng(0)
    inputs = rng.normal(size=(200, 6)).astype(np.float32)
    for weights in rng.normal(size=(4, 6, 8)).astype(np.float32):
        true = inputs.T.astype(float) @ (inputs @ weights > 0) * np.arange(-4, 4)
        check = check_gradient(
            lambda w: (np.maximum(inputs @ w, 0) @ np.arange(-4, 4, dtype="f4")).sum(),
            true,
            weights,
        )
        assert check.wrong == []
        assert (check.status == "right").mean() > 0.9


def test_a_stationary_point_is_called_a_weak_test():
    check = check_gradient(lambda x: 1 + x @ x, lambda x: 5 * x, np.zeros(3))
    assert check
    assert "Try another x" in check.notes[0]


def test_one_wrong_element_among_thousands_is_found_in_few_calls():
    x = np.random.default_rng(1).normal(size=5000)
    right = check_gradient(sines, np.cos, x, max_elements=10)
    assert right
    assert (right.status != "").sum() == 10
    assert "4,990" in right.notes[0]
    check = check_gradient(sines, np.cos(x) + 0.01 * (np.arange(5000) == 3217), x, max_elements=10)
    assert [one.at for one in check.wrong] == [(3217,)]
    assert check.calls < 1000


def test_kinks_among_the_rest_leave_it_undecided():
    check = check_gradient(lambda x: np.abs(x).sum(), np.sign, np.zeros(50), max_elements=2)
    assert (bool(check), check.wrong) == (False, [])


def test_arguments_pairs_and_functions_that_write():
    buffer, x = np.empty(4), X.copy()

    def both(x, scale):
        x *= scale
        return x @ x, 2 * scale * x

    assert check_gradient(both, True, x, args=(3,))
    assert check_gradient(lambda x: np.exp(x, out=buffer), lambda x: np.exp(x, out=x), x)
    assert (x == X).all()


def test_tolerance_lets_an_approximate_gradient_pass():
    assert "`tolerance`" in check_gradient(sines, np.cos(X) * 1.0001, X).notes[0]
    assert check_gradient(sines, np.cos(X) * 1.0001, X, tolerance=1e-3)


def test_torch():
    torch = pytest.importorskip("torch")
    x, weights = torch.tensor(X, dtype=torch.float32, requires_grad=True), torch.tensor(SINGLE)

    def loss(x):
        return torch.logsumexp(weights @ x, 0)

    assert check_gradient(loss, lambda x: torch.autograd.grad(loss(x), x), x)
    assert "wrong sign" in check_gradient(loss, -torch.func.grad(loss)(x), x).explanation
    assert x.grad is None


def test_jax():
    jax = pytest.importorskip("jax")

    def f(x):
        return jax.numpy.tanh(x.at[0].multiply(x[1]))

    x = jax.numpy.asarray(X)
    assert check_gradient(f, jax.jacfwd(f), x)
    assert "transposed" in check_gradient(f, jax.jacfwd(f)(x).T, x).explanation


def test_labels_and_sparse_jacobians():
    pd, sparse = pytest.importorskip("pandas"), pytest.importorskip("scipy.sparse")
    assert check_gradient(lambda p: p.a * p.b, lambda p: [p.b, p.a], pd.Series({"a": 2, "b": 3}))
    assert check_gradient(np.sin, lambda x: sparse.diags(np.cos(x)), X)


def test_steps_outside_the_domain_are_no_findings_of_a_recording():
    text = "def f(x):\n    return np.log(x).sum()\nx = np.full(2, 1e-9)\nf(x)\n"
    text += "check = nbdebug.check_gradient(f, 1 / x, x)"
    run, namespace = record_source(text, {"np": np, "nbdebug": nbdebug})
    assert namespace["check"]
    assert nbdebug.diagnose(run) == []
    assert run.execution_count < 10


def test_text_and_html(capsys):
    check = check_gradient(lambda x: (x**3).sum(), lambda x: x**2, np.arange(1.0, 13))
    check._ipython_display_()
    lines = capsys.readouterr().out.splitlines()
    assert lines[:2] == [
        "Fault: The gradient is wrong in all 12 elements",
        "  The whole gradient is 3 times too small.",
    ]
    assert lines[4].split()[:3] == ["[11]", "144", "432"]
    assert lines[-1] == "2 more: see `.wrong` and `.undecided`."
    assert render_gradient_check(check, None).html().count("0.3333</td>") == 10
    failing = check_gradient(lambda x: {1.0: 1}.get(x) or int("<b>"), 0, 1.0)
    assert "&lt;b&gt;" in render_gradient_check(failing, None).html()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"f": 3}, "f must be a function"),
        ({"grad": X, "x": np.cos}, r"check_gradient\(f, grad, x\)"),
        ({"grad": True}, "must return a pair"),
        ({"f": lambda x: (1.0, x)}, "grad=True"),
        ({"f": lambda x: None}, "result of f is None"),
        ({"f": lambda x: np.log(x - 9)}, r"f\(x\) has NaN"),
        ({"f": lambda x: A @ x}, r"should have \(30, 4\). Should f return the sum"),
        ({"x": {"w": X}}, "x is a dict"),
        ({"x": X * 1j}, "complex"),
        ({"x": X.astype(np.float16)}, "too coarse"),
        ({"x": []}, "empty"),
        ({"tolerance": -1}, "tolerance"),
        ({"max_elements": 0}, "max_elements"),
    ],
)
def test_bad_input(change, message):
    with pytest.raises(InputError, match=message):
        check_gradient(**{"f": sines, "grad": np.cos, "x": X} | change)
