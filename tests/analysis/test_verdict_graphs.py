"""The verdict on graphs."""

import numpy as np
import pytest

import nbdebug
import nbdebug.graph as ng

X = np.random.default_rng(0).normal(size=(64, 4)).astype(np.float32)


def train(loss_of, rate=0.1, steps=20, data=X):
    """The alarms from fitting a linear model; `loss_of` takes (64, 1) outputs and (64,) targets."""
    graph = ng.Graph()
    with graph.as_default():
        x = ng.placeholder("float32", [None, 4], name="x")
        y = ng.placeholder("float32", [None], name="y")
        w = ng.Variable(np.full((4, 1), 0.1, np.float32), name="w")
        update = ng.train.GradientDescentOptimizer(rate).minimize(loss_of(ng.matmul(x, w), y))
        start = ng.global_variables_initializer()
    session = ng.Session(graph)
    session.run(start)
    feeds = {x: data, y: X.sum(axis=1)}
    return alarms(lambda: [session.run(update, feeds) for _ in range(steps)])


def evaluate(build, value):
    graph = ng.Graph()
    with graph.as_default():
        x = ng.placeholder(value.dtype.name, value.shape, name="x")
        result = build(x)
    return alarms(lambda: ng.Session(graph).run(result, {x: value}))


def alarms(function):
    findings = nbdebug.diagnose(nbdebug.record(function))
    return [finding for finding in findings if finding.severity != "note"]


def node_of(finding):
    return finding.evidence["node"]


def squared_error(out, y):
    return ng.reduce_mean(ng.square(ng.reshape(out, [-1]) - y))


def test_training_that_converges_is_clean():
    assert train(squared_error, steps=200) == []


def test_divergence_is_one_nan_whose_cause_is_growth():
    [finding] = train(squared_error, rate=3, steps=90)
    assert finding.kind == "nan"
    assert {"inf", "exploding"} <= {cause.kind for cause in finding.causes}


def test_divergence_that_is_still_finite_names_the_variable():
    [finding] = train(squared_error, rate=1.1, steps=40)
    assert (finding.kind, node_of(finding)) == ("exploding", "w")


def test_a_column_against_a_vector_is_found_despite_its_gradient():
    [finding] = train(lambda out, y: ng.reduce_mean(ng.square(ng.subtract(out, y, name="gap"))))
    assert (finding.kind, node_of(finding), finding.step) == ("broadcast", "gap", 0)


def test_a_fed_nan_arrives_at_its_placeholder():
    data = X.copy()
    data[3, 1] = np.nan
    [finding] = train(squared_error, data=data)
    assert (finding.kind, finding.step, finding.first_index) == ("nan", 0, (3, 1))
    assert node_of(finding) == "x"


def test_where_guards_a_value_but_not_its_gradient():
    def guarded(out):
        return ng.where(out > 0, ng.sqrt(out, name="root"), ng.zeros_like(out))

    assert evaluate(guarded, X) == []
    [finding] = train(lambda out, y: ng.reduce_mean(guarded(out)))
    assert node_of(finding) == "root"
    assert "gradient" in finding.remedy


def test_softmax_overflow_leads_back_to_exp():
    def softmax(x):
        e = ng.exp(x, name="e")
        return e / ng.reduce_sum(e, axis=1, keepdims=True)

    [finding] = evaluate(softmax, np.float32([[1, 2], [3, 92.5]]))
    assert (finding.count, finding.first_index) == (1, (1, 1))
    assert [(node_of(c), c.operands) for c in finding.causes] == [("e", (("x", "92.5"),))]


def test_a_mask_and_an_outer_difference_are_clean():
    mask = np.triu(np.full((4, 4), -np.inf, np.float32), 1)
    assert evaluate(lambda x: ng.softmax(x + mask), X[:4]) == []
    assert evaluate(lambda x: ng.reduce_mean(ng.expand_dims(x, 1) - 2 * x), X[:, 0]) == []


def test_integers_wrap():
    [finding] = evaluate(lambda x: x * x, np.int32([3, 100_000]))
    assert (finding.kind, finding.first_index) == ("int_overflow", (1,))


@pytest.mark.parametrize(
    ("scale", "kinds"), [(0.01, ["vanishing"]), (0.5, []), (30, ["exploding"])]
)
def test_a_signal_across_layers(scale, kinds):
    def network(h):
        for weights in np.random.default_rng(1).normal(size=(7, 4, 4)) * scale:
            h = ng.matmul(h, weights.astype(np.float32))
        return h

    assert [finding.kind for finding in evaluate(network, X)] == kinds


def test_dead_units():
    [finding] = evaluate(lambda x: ng.matmul(ng.relu(ng.matmul(x, X[:4]) - 99), X[:4]), X)
    assert (finding.kind, finding.count) == ("dead_units", X.size)


def test_a_failing_node_shows_its_operands():
    with pytest.raises(ng.OpError):
        train(squared_error, data=X[:9])
    [finding] = nbdebug.diagnose(nbdebug.last_run())
    assert finding.kind == "exception"
    assert [text for _, text in finding.operands] == ["float32, shape (9,)", "float32, shape (64,)"]


def test_an_onnx_model_is_judged_like_any_graph(tmp_path):
    onnx = pytest.importorskip("onnx")
    model = onnx.parser.parse_model(
        """<ir_version: 8, opset_import: ["" : 17]>
        softmax (float[2, 2] x) => (float[2, 2] p) {
            e = Exp(x)
            total = ReduceMax<axes = [1]>(e)
            p = Div(e, total)
        }"""
    )
    onnx.save(model, tmp_path / "model.onnx")
    session = ng.Session(nbdebug.load_graph(tmp_path / "model.onnx"))
    assert alarms(lambda: session.run("p:0", {"x:0": np.float32([[1, 2], [3, 4]])})) == []
    [finding] = alarms(lambda: session.run("p:0", {"x:0": np.float32([[1, 2], [3, 92.5]])}))
    assert (finding.kind, finding.count, finding.first_index) == ("nan", 1, (1, 1))
    assert "overflows float32" in finding.message
