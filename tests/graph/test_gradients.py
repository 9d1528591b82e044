import numpy as np
import pytest

import nbdebug.graph as ng
from nbdebug.graph.autodiff.rules import RULES
from tests.graph.support import evaluate

SMOOTH = (
    "abs acos asin atan ceil cos cosh elu erf exp expm1 floor gelu identity l2_loss l2_normalize "
    "layer_norm leaky_relu log1p log_softmax negative norm reciprocal relu relu6 round selu "
    "sigmoid sign sin sinh softmax softplus softsign square tan tanh transpose"
)
BINARY = "add subtract multiply divide div_no_nan maximum minimum mod squared_difference"
REDUCTIONS = "reduce_sum reduce_mean reduce_max reduce_min reduce_prod reduce_logsumexp"
IMAGE = (2, 4, 5, 2)


def case(name, function, *shapes, needs_rank=False):
    return pytest.param(function, shapes, needs_rank, id=name)


def second_order(function):
    return lambda x: ng.gradients(ng.square(function(x)), x)[0]


def nested_cond(x, y):
    def inner():
        return ng.cond(ng.reduce_sum(y) > 0, lambda: x * y, lambda: ng.sin(y)) * x

    is_positive = ng.reduce_sum(x) > 0
    return ng.cond(is_positive, inner, lambda: y) + ng.cond(~is_positive, inner, lambda: x * x)


def called(x, y):
    scale = ng.function(lambda a: (ng.cond(a[0] > 0, lambda: a * y, lambda: -a), ng.exp(a)))
    return scale(x)[0] + scale(-x)[0] * scale(y)[1]


def dense_cross_entropy(x, y):
    return ng.softmax_cross_entropy_with_logits(labels=ng.softmax(y), logits=x)


def sparse_cross_entropy(x):
    return ng.sparse_softmax_cross_entropy_with_logits(labels=[[0, 2], [1, 1]], logits=x)


def products():
    for flip_a in (False, True):
        for flip_b in (False, True):
            a, b = (2, 3)[:: -1 if flip_a else 1], (3, 4)[:: -1 if flip_b else 1]

            def product(x, y, flips=(flip_a, flip_b)):
                return ng.matmul(x, y, *flips)

            yield case(f"matmul-{flip_a}-{flip_b}", product, a, b)
            yield case(f"batched-{flip_a}-{flip_b}", product, (2, 1, *a), (3, *b))


CASES = [
    *(case(name, getattr(ng, name), (2, 3)) for name in SMOOTH.split()),
    *(case(n, lambda x, n=n: getattr(ng, n)(x + 2), (3,)) for n in ("log", "sqrt", "rsqrt")),
    *(case(name, getattr(ng, name), (2, 1, 3), (4, 1)) for name in BINARY.split()),
    *(
        case(f"{name}-{axis}", lambda x, n=name, axis=axis: getattr(ng, n)(x, axis), (2, 3, 2))
        for name in REDUCTIONS.split()
        for axis in (None, [0, -1])
    ),
    *(case(f"second-{f.__doc__}", second_order(f), (4,)) for f in (ng.tanh, ng.sigmoid, ng.relu)),
    *products(),
    case("erfc", lambda x: ng.apply_op("Erfc", [x]), (3,)),
    case("prod-of-zero", lambda x: ng.reduce_prod(x * [1, 0, 1]), (3,)),
    case("pow", lambda x, y: (x + 2) ** y, (2, 3), (3,)),
    case("floordiv", lambda x, y: x // y + x, (3,), (3,)),
    case("where", lambda x, y: ng.where(x > 0, x, y), (2, 3), (3,)),
    case("clip", lambda x: ng.clip_by_value(x, -0.5, 0.5), (6,)),
    case("add_n", lambda x, y: ng.add_n([x, y, x]), (3,), (3,)),
    case("likes", lambda x: ng.ones_like(x) + ng.zeros_like(x) + x, (3,)),
    case("checked", lambda x: ng.check_numerics(ng.cast(x, "float64", "same"), "x"), (3,)),
    case("identity_n", lambda x, y: ng.apply_op("IdentityN", [x, y], T=[x.dtype] * 2)[1], 2, 2),
    case("cumsum", lambda x: ng.cumsum(x, 1, exclusive=True, reverse=True), (2, 3)),
    case("vectors", lambda x, y: x @ y @ x, (3,), (3, 3), needs_rank=True),
    case("einsum", lambda x, y: ng.einsum("bij,kjm->bik", x, y), (2, 3, 4), (2, 4, 2)),
    case(
        "einsum-dots", lambda x, y: ng.einsum("...j,...j", x, y), (2, 3, 4), (3, 4), needs_rank=True
    ),
    case("reshape", lambda x: ng.squeeze(ng.expand_dims(ng.reshape(x, [3, -1]), 0), 0), (2, 3)),
    case("permute", lambda x: ng.reverse(ng.transpose(x, [2, 0, 1]), 1), (2, 3, 2)),
    case("broadcast", lambda x, y: ng.broadcast_to(x, [2, 3, 2]) * ng.fill([2], y), (3, 1), ()),
    case("tile", lambda x: ng.tile(x, [2, 3]), (2, 2)),
    case("stack", lambda x, y: ng.unstack(ng.stack([x, y], 1), 2)[1], (2, 3), (2, 3)),
    case("concat", lambda x, y: ng.split(ng.concat([x, y], -1), 2, 1)[0], (2, 1), (2, 3)),
    case("split", lambda x: ng.split(x, [1, -1], 1)[1], (2, 3)),
    case("pad", lambda x: ng.pad(x, [[1, 0], [2, 1]]), (2, 3)),
    case("pad-with", lambda x, y: ng.pad(x, [[1, 2]], constant_values=y), (2,), ()),
    case("mirror", lambda x: ng.pad(x, [[1, 0], [2, 1]], "reflect"), (2, 3)),
    case("slice", lambda x: ng.slice(x, [1, 1], [1, -1]), (3, 3)),
    case("subscript", lambda x: x[None, ::-2, ..., 1], (3, 2, 2)),
    case("band", lambda x: ng.band_part(x, -1, 0), (3, 3)),
    case("embedding", lambda x: ng.embedding_lookup(x, [[0, 2], [2, 2]]), (3, 2)),
    case("gather", lambda x: ng.gather(x, [[0, 2], [2, 2]], -2), (2, 3, 2), needs_rank=True),
    case("gather_nd", lambda x: ng.gather_nd(x, [[0, 1], [0, 1], [1, 0]]), (2, 2, 2)),
    case("segments", lambda x: ng.unsorted_segment_sum(x, [1, -1, 1], 3), (3, 2)),
    case("top_k", lambda x: ng.top_k(x, 2).values, (2, 2, 4)),
    case("one_hot", lambda x, y: ng.one_hot([0, 2], 3, x, y), (), ()),
    case("softmax-first", lambda x: ng.softmax(x, 0), (2, 3), needs_rank=True),
    case("bias", ng.bias_add, (2, 2, 3), (3,)),
    case("dense-entropy", dense_cross_entropy, (2, 3), (2, 3)),
    case("sparse-entropy", sparse_cross_entropy, (2, 2, 3)),
    case("logistic", lambda x, y: ng.sigmoid_cross_entropy_with_logits(labels=y, logits=x), 3, 3),
    case("conv", lambda x, w: ng.conv2d(x, w, (2, 1), "SAME"), IMAGE, (3, 2, 2, 3)),
    case("dilated", lambda x, w: ng.conv2d(x, w, 1, "VALID", dilations=2), IMAGE, (2, 2, 1, 4)),
    case("depthwise", lambda x, w: ng.depthwise_conv2d(x, w, 2), IMAGE, (2, 3, 2, 2)),
    case("max_pool", lambda x: ng.max_pool(x, 3, 2, "SAME"), IMAGE),
    case("avg_pool", lambda x: ng.avg_pool(x, 3, 2, "SAME"), IMAGE),
    case("conv1d", lambda x, w: ng.conv1d(x, w, 2), (2, 5, 2), (3, 2, 3)),
    case("deconv", lambda x, w: ng.conv2d_transpose(x, w, [2, 8, 9, 3], 2), IMAGE, (3, 3, 3, 2)),
    case("tensordot", lambda x, y: ng.tensordot(x, y, 1), (2, 3), (3, 4), needs_rank=True),
    case("clip_by_norm", lambda x: ng.clip_by_norm(x, 0.7, 1), (4, 2)),
    case("boolean_mask", lambda x: ng.boolean_mask(x, x > 0), (4, 2)),
    case("cond", nested_cond, (3,), (3,)),
    case("cond-other-way", lambda x, y: nested_cond(-x, -y), (3,), (3,)),
    case("function", called, (3,), (3,)),
]


def worst_error(function, shapes, known):
    """Between the gradient and central differences, along random directions."""
    rng = np.random.default_rng(1)
    values = [rng.uniform(0.1, 0.9, shape) * rng.choice([-1, 1], shape) for shape in shapes]
    declared = {"shape": np.shape, "rank": lambda v: [None] * np.ndim(v), "nothing": lambda _: None}
    xs = [ng.placeholder(ng.float64, declared[known](value)) for value in values]
    y, feeds, session = function(*xs), dict(zip(xs, values, strict=True)), ng.Session()
    loss = ng.reduce_sum(y * rng.normal(size=np.shape(session.run(y, feeds))))
    errors = []
    for x, grad in zip(xs, ng.gradients(loss, xs), strict=True):
        exact = np.zeros_like(feeds[x]) if grad is None else session.run(grad, feeds)
        assert np.shape(exact) == np.shape(feeds[x])
        for step in rng.normal(size=(2, *np.shape(exact))):
            up, down = (session.run(loss, feeds | {x: feeds[x] + h * step}) for h in (1e-6, -1e-6))
            errors.append(abs((up - down) / 2e-6 - np.sum(exact * step)))
    return max(errors)


@pytest.mark.parametrize("known", ["shape", "rank", "nothing"])
@pytest.mark.parametrize(("function", "shapes", "needs_rank"), CASES)
def test_agrees_with_finite_differences(function, shapes, needs_rank, known):
    assert (
        worst_error(function, shapes, "rank" if needs_rank and known != "shape" else known) < 1e-6
    )


def test_the_check_notices_a_wrong_rule(monkeypatch):
    monkeypatch.setitem(RULES, "Sin", RULES["Cos"])
    assert worst_error(ng.sin, [(3,)], "shape") > 0.01


def test_every_rule_has_a_case(graph):
    for function, shapes, _ in (one.values for one in CASES):
        function(*(ng.placeholder(ng.float64, shape) for shape in shapes))
    checked = {RULES.get(op.type) for op in graph.get_operations()}
    about_loops = {RULES["Exit"], RULES["Enter"]}
    assert {rule.__name__ for rule in set(RULES.values()) - checked - about_loops} == set()


def test_nodes_are_named_after_the_op_they_differentiate():
    x, w = ng.placeholder(ng.float32, [None, 3]), ng.Variable(ng.ones([3, 2]))
    with ng.name_scope("hidden"):
        y = ng.matmul(x, w)
    assert ng.gradients(y, w)[0].name == "gradients/hidden/MatMul_grad/MatMul_1:0"
    assert ng.gradients(y, x)[0].name == "gradients_1/hidden/MatMul_grad/MatMul:0"


def test_unconnected_and_stopped_inputs_get_none():
    x, other = ng.constant(2.0), ng.constant(3.0)
    square = x * x
    assert ng.gradients(ng.stop_gradient(square), [x, other]) == [None, None]
    assert evaluate(ng.gradients(square * x, x, grad_ys=10.0, stop_gradients=[square])) == [40]


def test_a_loop_is_refused_only_if_the_gradient_goes_through_it():
    x, y = ng.constant(2.0), ng.constant(3.0)
    power = ng.while_loop(lambda a: a < 5, lambda a: a * x, [1.0])
    assert evaluate(ng.gradients(power * y, y)) == [8]
    with pytest.raises(ng.GraphError, match=r"while/Exit.*through a loop"):
        ng.gradients(power, x)


def test_a_gradient_within_one_pass_of_a_loop():
    def newton(x):
        y = x * x - 2
        return x - y / ng.gradients(y, x)[0]

    root = ng.while_loop(lambda x: True, newton, [1.0], maximum_iterations=6)
    assert evaluate(root) == pytest.approx(2**0.5)


def test_an_op_without_a_rule_is_named_with_its_line():
    x = ng.constant([1.0])
    with pytest.raises(ng.GraphError, match=r"(?s)Lgamma.*no gradient.*test_gradients.py, line"):
        ng.gradients(ng.apply_op("Lgamma", [x]), x)


def test_a_function_that_draws_random_numbers_is_not_run_twice():
    x = ng.constant([1.0])
    with pytest.raises(ng.GraphError, match="RandomUniform"):
        ng.gradients(ng.function(lambda a: ng.dropout(a, rate=0.5))(x), x)
