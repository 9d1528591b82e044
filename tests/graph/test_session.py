import weakref
from collections import namedtuple

import numpy as np
import pytest

import nbdebug.graph as ng
from nbdebug.graph import session as sessions
from nbdebug.graph.kernels import OPS
from tests.graph.support import evaluate, recorded

HERE = r"\n  created at .*test_session.py, line \d+: "


@pytest.fixture
def own_kernels():
    before = dict(OPS)
    yield
    OPS.clear()
    OPS.update(before)


def test_results_are_nested_as_the_fetches_are():
    pair = namedtuple("pair", "left right")
    a, b = ng.constant(1, name="a"), ng.constant(2)
    result = evaluate({"list": [a, (b, "a:0")], "pair": pair(a, b.op), "node": "a", "none": []})
    assert result == {"list": [1, (2, 1)], "pair": (1, None), "node": None, "none": []}
    assert type(result["pair"]) is pair


def test_any_tensor_can_be_fed_and_is_then_not_computed():
    middle = ng.multiply(ng.placeholder(ng.float32), 2, name="middle")
    assert evaluate(middle + 1, {middle: 5}) == evaluate(middle + 1, {"middle:0": 5}) == 6


def test_writing_to_a_feed_or_a_result_changes_nothing_in_the_session():
    start, x = np.ones(2), ng.placeholder(ng.float64, [2])
    v, fixed, session = ng.Variable(x), ng.constant(start), ng.Session()
    session.run(v.initializer, {x: start})
    for array in (start, *session.run([v, v.value(), v[:1], fixed, ng.reshape(fixed, [2, 1])])):
        array[...] = 9
    assert np.concatenate(session.run([v, fixed])).tolist() == [1] * 4


def test_each_session_has_its_own_variables():
    v = ng.Variable(0)
    one, other = ng.Session(), ng.Session()
    for session in (one, other):
        session.run(v.initializer)
    one.run(v.assign_add(1))
    assert (one.run(v), other.run(v)) == (1, 0)


def test_a_plan_is_made_once_and_the_graph_may_grow(monkeypatch):
    made, make_plan = [], sessions.make_plan
    monkeypatch.setattr(sessions, "make_plan", lambda *a: made.append(a) or make_plan(*a))
    x, session = ng.placeholder(ng.int32), ng.Session()
    y = x + 1
    assert [session.run(y, {x: value}) for value in range(3)] == [1, 2, 3]
    assert session.run(y * 2, {x: 1}) == 4
    assert len(made) == 2


@pytest.mark.parametrize("in_branch", [False, True])
def test_values_are_freed_after_their_last_use(own_kernels, in_branch):
    seen, alive = [], []

    @ng.register_kernel("Next")
    def following(x):
        alive.append(sum(reference() is not None for reference in seen))
        seen.append(weakref.ref(result := x + 1))
        return result

    def chain():
        y = ng.zeros([4])
        for _ in range(6):
            y = ng.apply_op("Next", [y])
        return y

    evaluate(ng.cond(True, chain, chain) if in_branch else chain())
    assert alive == [0, 1, 1, 1, 1, 1]


def test_a_chain_of_100_000_nodes_runs(graph):
    y = one = ng.constant(1)
    for number in range(100_000):
        y = graph.add_operation(f"n{number}", "Add", [y, one], output_dtypes=[y.dtype]).outputs[0]
    assert ng.Session().run(y) == 100_001


@pytest.mark.parametrize("also", ["nothing", "fetched", "aliased", "fed"])
def test_an_update_never_spoils_a_gradient_that_is_seen_elsewhere(also):
    w = ng.Variable(np.ones((2, 2)))
    optimizer, expected = ng.train.GradientDescentOptimizer(0.5), np.array([[3.0, 3], [4, 4]])
    pairs = optimizer.compute_gradients(np.array([[3.0, 4]]) @ w)
    grad, session, given = pairs[0][0], ng.Session(), expected.copy()
    fetches = {"fetched": [grad], "aliased": [ng.identity(grad)]}.get(also, [])
    session.run(w.initializer)
    feeds = {grad: given} if also == "fed" else {}
    _, seen = session.run([optimizer.apply_gradients(pairs), fetches], feeds)
    assert all(np.array_equal(array, expected) for array in [*seen, given])
    assert np.array_equal(session.run(w), 1 - expected / 2)


def test_a_users_kernel_gets_its_attributes_and_may_have_a_gradient(own_kernels, monkeypatch):
    monkeypatch.setattr("nbdebug.graph.autodiff.rules.RULES", rules := {})

    @ng.register_kernel("Scale", outputs="scaled:T negative:bool")
    def scale(x, *, factor: float = 1):
        return x * factor, x < 0

    @ng.register_gradient("Scale")
    def scale_gradient(op, grad, _):
        return grad * op.get_attr("factor")

    monkeypatch.setattr("nbdebug.graph.autodiff.backprop.RULES", rules)
    x = ng.constant(-2.0)
    scaled, negative = ng.apply_op("Scale", [x], factor=3.0)
    assert evaluate([scaled, negative, *ng.gradients(scaled, x)]) == [-6, True, 3]


def test_every_missing_feed_is_named_before_anything_runs():
    v, session = ng.Variable(0), ng.Session()
    session.run(v.initializer)
    x, y = ng.placeholder(ng.float32, [None, 3], "x"), ng.placeholder(ng.float32, name="y")
    message = rf"(?s)'x' needs a value.*float32 \(None, 3\)\.{HERE}ng.placeholder.*'y' needs"
    with pytest.raises(ng.OpError, match=message):
        session.run([v.assign_add(1), x + y])
    assert session.run(v) == 0


@pytest.mark.parametrize(
    ("value", "reason"),
    [
        ([1, 2, 3], r"the value has shape \(3,\)"),
        ([[1.5, 2, 3]], "would change as int32"),
        ([[2**40] * 3], "would change as int32"),
        ([["a"] * 3], "string values cannot become int32"),
        ([[1], [2, 3]], "inhomogeneous"),
        (None, "NoneType is not an array"),
    ],
)
def test_a_bad_feed_names_the_node_and_its_line(value, reason):
    x = ng.placeholder(ng.int32, [None, 3], "x")
    message = rf"Cannot feed x:0, which takes int32 \(None, 3\): .*{reason}.*{HERE}"
    with pytest.raises(ng.OpError, match=message):
        evaluate(x, {x: value})


def test_an_uninitialised_variable_is_named_with_its_line():
    v = ng.Variable([1.0], name="weights")
    for fetch in (v, v * 2, v.assign_add([1])):
        with pytest.raises(ng.OpError, match=rf"(?s)'weights' is not initialised.*{HERE}"):
            ng.Session().run(fetch)


@pytest.mark.parametrize("how", [ng.Session.run, recorded])
def test_a_failing_kernel_names_the_node_its_inputs_and_its_line(how):
    a, b = ng.placeholder(ng.float32, name="a"), ng.placeholder(ng.float32, [None, 2], "b")
    product = ng.matmul(a, b, name="product")
    message = (
        r"'product' \(MatMul\) failed: inner dimensions differ: 3 and 4\n"
        rf"  input a:0: float32 \(2, 3\)\n  input b:0: float32 \(4, 2\){HERE}ng.matmul\(a, b"
    )
    with pytest.raises(ng.OpError, match=message) as caught:
        how(ng.Session(), product, {a: np.ones((2, 3)), b: np.ones((4, 2))})
    assert caught.value.node_name == "product"
    assert type(caught.value.__cause__) is ValueError


def test_nan_and_inf_pass_without_a_warning(recwarn):
    assert evaluate(ng.log([0.0]) / 0) == -np.inf
    assert not recwarn


@pytest.mark.parametrize(
    ("fetch", "feeds", "message"),
    [
        ("imags:0", {}, "Did you mean images"),
        ("images:1", {}, "Its node has images:0"),
        ("images:0", {"input": 1}, r"The graph takes images: float32 \(\)"),
        ("images:0", {"images": 1, "images:0": 2}, "fed twice"),
        ("images:0", [1], "feed_dict maps"),
        (np.float32(1), {}, "given a fetched value"),
        (None, {}, "name the tensors to fetch"),
    ],
)
def test_bad_fetches_and_keys(fetch, feeds, message):
    ng.placeholder(ng.float32, [], "images")
    with pytest.raises(ValueError, match=message):
        evaluate(fetch, feeds)
