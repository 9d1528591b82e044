import numpy as np
import pytest
from sklearn.datasets import load_digits

import nbdebug.graph as ng


def descent(w, state, step):
    return w - 0.1 * 2 * w


def momentum(w, state, step):
    state["v"] = 0.9 * state.get("v", 0) + 2 * w
    return w - 0.1 * state["v"]


def adam(w, state, step):
    state["m"] = 0.9 * state.get("m", 0) + 0.1 * 2 * w
    state["v"] = 0.999 * state.get("v", 0) + 0.001 * (2 * w) ** 2
    return w - 0.1 * state["m"] / (1 - 0.9**step) / np.sqrt(state["v"] / (1 - 0.999**step))


def adagrad(w, state, step):
    state["total"] = state.get("total", 0.1) + (2 * w) ** 2
    return w - 0.1 * 2 * w / np.sqrt(state["total"])


def rms_prop(w, state, step):
    state["square"] = 0.9 * state.get("square", 1) + 0.1 * (2 * w) ** 2
    return w - 0.1 * 2 * w / np.sqrt(state["square"])


@pytest.mark.parametrize(
    ("optimizer", "rule"),
    [
        (ng.train.GradientDescentOptimizer, descent),
        (ng.train.MomentumOptimizer, momentum),
        (ng.train.AdamOptimizer, adam),
        (ng.train.AdagradOptimizer, adagrad),
        (ng.train.RMSPropOptimizer, rms_prop),
    ],
)
def test_optimizers_follow_their_formulas(optimizer, rule):
    expected, state = np.array([1.0, -2.0]), {}
    w, count = ng.Variable(expected), ng.Variable(0, trainable=False)
    loss = ng.reduce_sum(w * w)
    train = optimizer(0.1).minimize(loss, global_step=count)
    session = ng.Session()
    session.run(ng.global_variables_initializer())
    for step in range(1, 6):
        assert session.run([train, loss])[1] == pytest.approx(expected @ expected, rel=1e-5)
        expected = rule(expected, state, step)
    assert session.run(w) == pytest.approx(expected, rel=1e-5)
    assert session.run(count) == 5
    assert ng.trainable_variables() == [w]


def test_a_rate_decays_with_the_global_step():
    step = ng.train.get_or_create_global_step()
    rate = ng.train.exponential_decay(0.8, step, 2, 0.5, staircase=True)
    train = ng.train.GradientDescentOptimizer(rate).minimize(ng.Variable(0.0) * 1, step)
    session = ng.Session()
    session.run(ng.global_variables_initializer())
    assert [session.run([rate, train])[0] for _ in range(5)] == pytest.approx(
        [0.8, 0.8, 0.4, 0.4, 0.2]
    )
    assert ng.train.get_or_create_global_step() is step


def test_a_loss_without_variables_is_refused():
    with pytest.raises(ng.GraphError, match="nothing to train"):
        ng.train.AdamOptimizer().minimize(ng.constant(1.0))


def weights(*shape):
    return ng.Variable(ng.truncated_normal(shape, stddev=np.prod(shape[:-1]) ** -0.5))


def convolutional(images):
    features = ng.relu(ng.conv2d(images[..., None], weights(3, 3, 1, 8)))
    return ng.reshape(ng.max_pool(features, 2, 2), [-1, 128])


def recurrent(images):
    state, w = ng.zeros([ng.shape(images)[0], 32]), weights(40, 64)
    for row in ng.unstack(images, axis=1):
        gate, candidate = ng.split(ng.concat([row, state], 1) @ w, 2, 1)
        state += ng.sigmoid(gate) * (ng.tanh(candidate) - state)
    return state


def attention(images):
    x = images @ weights(8, 16) + weights(8, 16)
    scores = ng.einsum("bqd,bkd->bqk", x @ weights(16, 16), x @ weights(16, 16)) / 4
    return ng.reshape(ng.layer_norm(x + ng.softmax(scores) @ x), [-1, 128])


@pytest.mark.parametrize("network", [convolutional, recurrent, attention])
def test_a_network_learns_to_read_digits(network):
    digits = load_digits()
    order = np.random.default_rng(0).permutation(len(digits.target))
    images, classes = digits.images[order] / 16, digits.target[order]
    ng.set_random_seed(0)
    x, y = ng.placeholder(ng.float32, [None, 8, 8]), ng.placeholder(ng.int64, [None])
    features = network(x)
    logits = features @ weights(features.shape[-1], 10)
    loss = ng.reduce_mean(ng.sparse_softmax_cross_entropy_with_logits(labels=y, logits=logits))
    train = ng.train.AdamOptimizer(0.02).minimize(loss)
    with ng.Session() as session:
        ng.global_variables_initializer().run()
        for start in list(range(0, 1500, 50)) * 6:
            session.run(train, {x: images[start : start + 50], y: classes[start : start + 50]})
        guesses = ng.argmax(logits, 1).eval({x: images[1500:]})
    assert np.mean(guesses == classes[1500:]) > 0.9
