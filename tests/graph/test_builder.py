import numpy as np
import pytest
from scipy import special

import nbdebug.graph as ng
from nbdebug.graph.dtypes import shape_fits
from tests.graph.support import evaluate

X = np.random.default_rng(0).normal(size=(3, 4))


def standardized(x):
    return (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5)


LIKE_NUMPY = {
    "operators": (lambda x: (1 - x) * 2 / (3 + abs(-x)) ** 2 % 0.3 + x // 0.5,) * 2,
    "logic": (lambda x: ~(x > 0) & (x >= -1) | (x <= -2) | (0.9 < x),) * 2,  # noqa: SIM300
    "array on the left": (lambda x: X.T @ x + X[0] * 2,) * 2,
    "vector product": (lambda x: x @ X[0],) * 2,
    "subscripts": (lambda x: x[1:, ::-2][..., None, 0],) * 2,
    "tensor index": (lambda x: x[ng.constant(1), : ng.constant(-1)], lambda x: x[1, :-1]),
    "mean": (lambda x: ng.reduce_mean(x, 1, True), lambda x: x.mean(1, keepdims=True)),
    "logsumexp": (lambda x: ng.reduce_logsumexp(x, 0), lambda x: special.logsumexp(x, 0)),
    "softmax": (lambda x: ng.softmax(x, 0), lambda x: special.softmax(x, 0)),
    "gelu": (ng.gelu, lambda x: x * special.ndtr(x)),
    "layer_norm": (ng.layer_norm, standardized),
    "moments": (lambda x: ng.stack(ng.moments(x, [0])), lambda x: np.stack([x.mean(0), x.var(0)])),
    "argmax": (lambda x: ng.argmax(x, 1), lambda x: x.argmax(1)),
    "top_k": (lambda x: ng.top_k(x, 2).values, lambda x: -np.sort(-x)[:, :2]),
    "in_top_k": (lambda x: ng.in_top_k(x, [0, 1, 2], 1), lambda x: x.argmax(1) == [0, 1, 2]),
    "transpose": (ng.transpose, np.transpose),
    "reshape": (lambda x: ng.reshape(x, [ng.shape(x)[1], -1]), lambda x: x.reshape(4, 3)),
    "concat": (lambda x: ng.concat([x, X[:1]], 0), lambda x: np.concatenate([x, X[:1]])),
    "split": (lambda x: ng.split(x, [1, -1], 1)[1], lambda x: x[:, 1:]),
    "tile": (lambda x: ng.tile(x, [2, 1]), lambda x: np.tile(x, [2, 1])),
    "pad": (lambda x: ng.pad(x, [[1, 1]] * 2, "reflect"), lambda x: np.pad(x, 1, "reflect")),
    "gather": (lambda x: ng.gather(x, [[3, 0]], axis=1), lambda x: x[:, [[3, 0]]]),
    "mask": (lambda x: ng.boolean_mask(x, x[:, 0] > 0), lambda x: x[x[:, 0] > 0]),
    "band": (lambda x: ng.band_part(x, -1, 0), np.tril),
    "where": (lambda x: ng.where(x[0] > 0, x, 0), lambda x: np.where(x[0] > 0, x, 0)),
    "where by rows": (
        lambda x: ng.where(x[:, 0] > 0, x[:, :3], -x[:, :3]),
        lambda x: np.sign(x[:, :1]) * x[:, :3],
    ),
    "tensordot": (lambda x: ng.tensordot(x, x, [[0], [0]]), lambda x: x.T @ x),
    "einsum": (lambda x: ng.einsum("ij,kj", x, x), lambda x: x @ x.T),
    "clip_by_norm": (lambda x: ng.clip_by_norm(x, 2), lambda x: 2 * x / np.linalg.norm(x)),
    "one_hot": (lambda _: ng.one_hot([2, 0], 3), lambda _: np.eye(3, dtype=np.float32)[[2, 0]]),
    "lengths": (lambda _: ng.sequence_mask([1, 2], 3), lambda _: np.tri(2, 3, dtype=bool)),
    "linspace": (lambda x: ng.linspace(x[0, 0], 1, 5), lambda x: np.linspace(x[0, 0], 1, 5)),
    "conv1d": (
        lambda x: ng.conv1d(x[..., None], X[0, :2, None, None], 1, "VALID")[..., 0],
        lambda x: x[:, :-1] * X[0, 0] + x[:, 1:] * X[0, 1],
    ),
    "logistic loss": (
        lambda x: ng.sigmoid_cross_entropy_with_logits(labels=np.ones((3, 4)), logits=x),
        lambda x: -special.log_expit(x),
    ),
}


@pytest.mark.parametrize("declared", [(3, 4), (None, None)])
@pytest.mark.parametrize("name", LIKE_NUMPY)
def test_values_dtypes_and_static_shapes_are_numpys(name, declared):
    build, reference = LIKE_NUMPY[name]
    x, expected = ng.placeholder(ng.float64, declared), reference(X)
    y = build(x)
    np.testing.assert_allclose(evaluate(y, {x: X}), expected, 1e-12, 1e-12, strict=True)
    assert y.dtype == expected.dtype
    assert y.shape is not None
    assert shape_fits(expected.shape, y.shape)


def test_a_variable_expands_as_in_tensorflow(graph):
    doubled = ng.Variable([1.0], name="v") * 2
    rows = [
        (op.name, op.type, [one.op.name for one in op.inputs], op.outputs[0].dtype.name)
        for op in graph.get_operations()
    ]
    assert rows[:4] == [
        ("v/initial_value", "Const", [], "float32"),
        ("v", "VariableV2", [], "float32_ref"),
        ("v/Assign", "Assign", ["v", "v/initial_value"], "float32_ref"),
        ("v/read", "Identity", ["v"], "float32"),
    ]
    assert doubled.op.inputs[0].name == "v/read:0"


def test_names_take_scopes_and_suffixes():
    x = ng.constant(1.0, name="x")
    names = [ng.constant(1.0, name="x").name]
    for _ in range(2):
        with ng.name_scope("layer") as scope:
            names += [(x + x).name, (x + x).name]
    with ng.name_scope(scope):
        names.append(ng.exp(x).name)
    assert names == [
        *("x_1:0", "layer/add:0", "layer/add_1:0"),
        *("layer_1/add:0", "layer_1/add_1:0", "layer_1/Exp:0"),
    ]


def test_a_node_remembers_the_expression_that_made_it():
    def layer(x):
        return ng.tanh(x * 2)

    origin = layer(ng.constant(1.0)).op.inputs[0].op.origin
    assert (origin.expression, origin.span.line) == ("x * 2", layer.__code__.co_firstlineno + 1)
    assert origin.stack[-2].function == "test_a_node_remembers_the_expression_that_made_it"


def test_python_numbers_take_tensorflows_dtypes():
    values = (1.0, 1, 2**40, [1, 2.5], True, "text", np.float64(1))
    found = " ".join(ng.constant(value).dtype.name for value in values)
    assert found == "float32 int32 int64 float32 bool string float64"


def test_a_control_dependency_orders_a_read_after_an_update(graph):
    v = ng.Variable(1)
    before = v + 0
    with graph.control_dependencies([v.assign_add(1)]):
        after = v + 0
    assert evaluate([after, before]) == [2, 1]


def test_seeds_repeat_across_sessions_but_not_across_runs_or_nodes():
    unseeded = ng.random_normal([4])
    ng.set_random_seed(0)
    draws = [ng.random_normal([4]), ng.random_normal([4]), unseeded]
    session = ng.Session()
    first, second, other = session.run(draws), session.run(draws), ng.Session().run(draws)
    assert [np.array_equal(*pair) for pair in zip(first, other, strict=True)] == [True, True, False]
    assert len({array.tobytes() for array in first + second}) == 6


@pytest.mark.parametrize("seed", [None, 1])
def test_random_ops_have_their_distributions(seed):
    size = [40_000]
    uniform, normal, truncated, kept = evaluate(
        [
            ng.random_uniform(size, 2, 4, seed=seed),
            ng.random_normal(size, 1, 2, seed=seed),
            ng.truncated_normal(size, seed=seed),
            ng.dropout(ng.ones(size), rate=0.2, seed=seed),
        ]
    )
    moments = [(one.mean(), one.std()) for one in (uniform, normal, truncated, kept)]
    np.testing.assert_allclose(moments, [(3, 3**-0.5), (1, 2), (0, 0.88), (1, 0.5)], atol=0.07)
    assert np.abs(truncated).max() < 2


def test_variables_are_shared_by_name():
    def layer(**reuse):
        with ng.variable_scope("net", **reuse), ng.name_scope("ignored"):
            return ng.get_variable("w", [30, 20])

    w = layer()
    assert layer(reuse=True) is layer(reuse=ng.AUTO_REUSE) is w
    with ng.variable_scope("outer", initializer=ng.zeros_initializer), ng.variable_scope("inner"):
        bias = ng.get_variable("b", 2)
    assert (w.name, ng.trainable_variables("net")) == ("net/w:0", [w])
    assert evaluate(w).var() == pytest.approx(2 / 50, rel=0.25)
    assert evaluate(bias).tolist() == [0, 0]
    with pytest.raises(ng.GraphError, match=r"'net/w' exists.*AUTO_REUSE"):
        layer()
    with ng.variable_scope("net", reuse=True):
        with pytest.raises(ng.GraphError, match="Did you mean net/w"):
            ng.get_variable("ww")
        with pytest.raises(ng.GraphError, match=r"is float32_ref \(30, 20\), not"):
            ng.get_variable("w", [30])


def test_an_interactive_session_is_the_default_until_closed():
    v = ng.Variable(ng.random_normal([2]))
    twice = ng.Variable(v.initialized_value() * 2)
    session = ng.InteractiveSession()
    ng.global_variables_initializer().run()
    assert twice.eval() == pytest.approx(v.eval() * 2)
    v.load([1, 2])
    twice.initializer.run()
    assert twice.eval().tolist() == [2, 4]
    session.close()
    with pytest.raises(ng.GraphError, match="no default session"):
        v.eval()


def test_tensorflows_other_spellings_are_understood():
    x = ng.random.uniform([2, 3], seed=1)[:, ng.newaxis]
    total = ng.math.reduce_sum(x, reduction_indices=[2], keep_dims=True)
    assert ng.squeeze(ng.truediv(x, total), squeeze_dims=[1]).get_shape().as_list() == [2, 3]
    assert ng.nn.softmax_cross_entropy_with_logits_v2 is ng.softmax_cross_entropy_with_logits
    assert ng.max_pool(x[None], 1, 1, data_format="NHWC").shape == (1, 2, 1, 3)
    with pytest.raises(ng.GraphError, match="takes data_format='NHWC'"):
        ng.max_pool(x[None], 1, 1, data_format="NCHW")
    with pytest.raises(TypeError, match="not both"):
        ng.reduce_sum(x, axis=0, reduction_indices=1)
    with pytest.raises(AttributeError, match="Did you mean reduce_mean"):
        ng.reduce_meen(x)
    with pytest.raises(AttributeError, match=r"Use ng\.cast"):
        ng.to_float(x)


def foreign():
    with ng.Graph().as_default():
        return ng.constant(1.0)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda x: x @ x, r"(?s)'matmul' \(MatMul\).*differ: 3 and 2.*x:0: float32 \(2, 3\)"),
        (lambda x: x + ng.ones([2]), "do not broadcast"),
        (lambda x: x + ng.constant(1), "int32 where float32 is needed"),
        (lambda x: ng.cast(x, "int32") * 0.5, "would change as int32"),
        (lambda x: ng.log(ng.constant(2)), "takes floats"),
        (lambda x: ng.reduce_sum(x, 2), "axis 2 is out of range"),
        (lambda x: ng.reshape(x, [4]), "6 elements"),
        (lambda x: x[[0, 1]], "ng.gather"),
        (lambda x: x + foreign(), "another graph"),
        (lambda x: ng.assign(x, 1), "Only a variable"),
        (lambda x: ng.identity(x, name="my x"), "Did you mean 'my_x'"),
        (lambda x: ng.cast(x, "float23"), "Did you mean float32"),
        (lambda x: ng.constant([[1], [2, 3]]), "Cannot make a constant"),
        (lambda x: ng.zeros([10**6, 10**6]), "3,725.3 GiB, and the limit is 2 GiB"),
        (lambda x: ng.apply_op("Softmx", [x]), "Did you mean Softmax"),
        (lambda x: ng.apply_op("LeakyRelu", [x], alfa=0.1), "did you mean alpha"),
        (lambda x: ng.placeholder([None, 3], ng.float32), "Unknown dtype"),
        (lambda x: ng.add_n([]), "at least one"),
        (lambda x: x + None, "None"),
        (lambda x: ng.Variable(x, dtype=ng.float64), "float32 where float64"),
    ],
)
def test_a_bad_node_is_refused_when_it_is_built(build, message):
    with pytest.raises(ValueError, match=message):
        build(ng.placeholder(ng.float32, [2, 3], "x"))


@pytest.mark.parametrize(("use", "advice"), [(bool, "ng.cond"), (np.asarray, "NumPy cannot")])
def test_a_tensor_is_not_a_value(use, advice):
    with pytest.raises(TypeError, match=advice):
        use(ng.constant(1.0))
