import numpy as np
import pytest

import nbdebug.graph as ng
from tests.graph.support import evaluate, recorded


def collatz_steps(n):
    return 0 if n == 1 else 1 + collatz_steps(3 * n + 1 if n % 2 else n // 2)


def collatz(start):
    def step(n, count):
        return ng.cond(ng.equal(n % 2, 0), lambda: n // 2, lambda: 3 * n + 1), count + 1

    return ng.while_loop(lambda n, _: n > 1, step, [start, 0])[1]


@pytest.mark.parametrize("wrap", [lambda f: f, ng.function], ids=["inline", "function"])
def test_branches_and_loops_nest(wrap):
    limit, steps = ng.placeholder(ng.int32, []), wrap(collatz)

    def add_odd(n, total):
        return n + 1, total + ng.cond(ng.equal(n % 2, 1), lambda: steps(n), lambda: 0)

    total = ng.while_loop(lambda n, _: n < limit, add_odd, [1, 0])[1]
    for end in (0, 2, 12):
        assert evaluate(total, {limit: end}) == sum(map(collatz_steps, range(1, end, 2)))


def test_only_the_chosen_branch_has_effects():
    flag, a, b = ng.placeholder(ng.bool, []), ng.Variable(0), ng.Variable(0)
    choice = ng.cond(flag, lambda: a.assign_add(1), lambda: b.assign_add(10))
    effect = ng.cond(flag, lambda: ng.group(b.assign_add(100)), ng.no_op)
    session = ng.Session()
    session.run(ng.global_variables_initializer())
    assert [session.run(choice, {flag: value}) for value in (True, False, True)] == [1, 10, 2]
    for value in (False, True):
        session.run(effect, {flag: value})
    assert session.run([a, b]) == [2, 110]


def test_an_update_in_a_loop_runs_once_a_pass_and_is_seen_by_the_next():
    v = ng.Variable(1)

    def body(i, total):
        with ng.control_dependencies([v.assign(v * 2)]):
            return i + 1, total + v

    done = ng.while_loop(lambda i, _: i < 3, body, [0, 0])
    with ng.control_dependencies(done):
        last = v + 0
    assert evaluate([done[1], last]) == [2 + 4 + 8, 8]


def test_loop_variables_may_be_nested_and_may_grow():
    def body(state):
        return {"rows": ng.concat([state["rows"], [state["i"]]], 0), "i": state["i"] + 1}

    start = {"i": 0, "rows": ng.zeros([0], ng.int32)}
    end = ng.while_loop(lambda s: s["i"] < 3, body, [start], [{"i": [], "rows": [None]}])
    assert evaluate(end["rows"]).tolist() == [0, 1, 2]
    with pytest.raises(ng.GraphError, match="shape_invariants"):
        ng.while_loop(lambda s: s["i"] < 3, body, [start])


def test_a_recurrent_cell_in_a_loop_matches_numpy():
    rng = np.random.default_rng(0)
    inputs, weights, expected = (
        rng.normal(size=(5, 2, 3)),
        rng.normal(size=(3, 3)),
        0 * np.eye(2, 3),
    )
    x, w = ng.placeholder(ng.float64, [None, 2, 3]), ng.Variable(weights)
    _, state = ng.while_loop(
        lambda t, _: t < ng.shape(x)[0], lambda t, h: (t + 1, ng.tanh(x[t] + h @ w)), [0, expected]
    )
    for row in inputs:
        expected = np.tanh(row + expected @ weights)
    np.testing.assert_allclose(evaluate(state, {x: inputs}), expected)


def test_each_pass_is_recorded_and_an_untaken_branch_is_not():
    def body(i):
        return ng.cond(i < 9, lambda: ng.add(i, 1, "taken"), lambda: ng.add(i, 2, "other"))

    run = recorded(ng.Session(), ng.while_loop(lambda i: i < 3, body, [0]))
    assert [run[f"while/cond/taken:0[{at}]"] for at in range(3)] == [1, 2, 3]
    assert not [tensor for tensor in run.all_tensors if tensor.node.name.endswith("other")]


def test_a_function_is_traced_once_for_each_signature_and_reads_variables(graph):
    v = ng.Variable(2.0)

    @ng.function
    def scaled(x):
        return {"y": x * v}

    results = [scaled(value)["y"] for value in (1.0, 3.0, [4.0])]
    assert evaluate(results) == [2, 6, [8]]
    assert list(graph.functions) == ["scaled_0", "scaled_1"]


def test_each_call_reads_variables_under_its_own_control_dependencies():
    v = ng.Variable(1.0)
    scaled = ng.function(lambda x: x * v)
    with ng.control_dependencies([v.assign_add(1.0)]):
        after = scaled(1.0)
    plain = scaled(1.0)
    session = ng.Session()
    session.run(v.initializer)
    assert [session.run(one) for one in (plain, after, plain)] == [1, 2, 2]


def test_a_failure_in_a_function_names_the_inner_node():
    @ng.function
    def checked(x):
        ng.Assert(x > 0, ["negative:", x], name="positive")
        return x

    with pytest.raises(
        ng.OpError, match=r"(?s)'checked/positive'.*\[negative:\] \[-1\].*ng.Assert"
    ):
        evaluate(checked(-1))


def test_seeded_calls_draw_different_numbers_and_repeat():
    ng.set_random_seed(1)
    noisy = ng.function(lambda x: x + ng.random_uniform([]))
    calls = [noisy(0.0), noisy(0.0), ng.function(lambda x: x + ng.random_uniform([]))(0.0)]
    assert len(set(evaluate(calls))) == 3
    assert evaluate(calls) == evaluate(calls)


def test_a_tensor_with_no_single_value_cannot_be_fetched():
    ng.cond(True, lambda: 1, lambda: ng.constant(2, name="unused"))
    ng.while_loop(lambda i: i < 3, lambda i: ng.add(i, 1, "next"), [0])
    with pytest.raises(ng.OpError, match="branch that was not taken"):
        evaluate("cond/unused:0")
    with pytest.raises(ng.GraphError, match="inside the loop"):
        evaluate("while/next:0")
    with pytest.raises(ng.GraphError, match="cannot be fed"):
        evaluate("while/Exit:0", {"while/next/y:0": 2})


def calls_itself():
    function = ng.function(lambda x: function(x))
    return function(1)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: ng.cond(1.0, lambda: 1, lambda: 2), "must be one bool"),
        (lambda: ng.cond(True, ng.constant(1), ng.constant(2)), "two functions"),
        (lambda: ng.cond(True, lambda: 1, lambda: 2.0), "int32 and float32"),
        (lambda: ng.cond(True, lambda: [1, 2], lambda: 1), "differ in form"),
        (lambda: ng.while_loop(lambda i, j: i < j, lambda i, j: i, [0, 1]), "differ in form"),
        (lambda: ng.while_loop(lambda i: i < 1, lambda i: i / 2, [0]), "float64 where int32"),
        (lambda: ng.while_loop(lambda i: i < 1, lambda i: i, 0), "must be a list"),
        (lambda: ng.function(ng.Variable)(1.0), "outside a graph function"),
        (calls_itself, "calls itself"),
    ],
)
def test_bad_control_flow_is_refused(build, message):
    with pytest.raises(ng.GraphError, match=message):
        build()
