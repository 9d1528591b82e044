"""Helpers for the tests of graphs."""

from pathlib import Path

import numpy as np

import nbdebug
import nbdebug.graph as ng

GRAPHS = Path(__file__).parents[1] / "data" / "graphs"


def evaluate(fetches, feeds=None):
    """Run once in the default graph, with freshly initialised variables."""
    session = ng.Session()
    session.run(ng.global_variables_initializer())
    return session.run(fetches, feeds)


def recorded(session, fetches, feeds=None):
    return nbdebug.record(lambda: session.run(fetches, feeds))


def assert_matches(actual, expected, name=""):
    actual = np.asarray(actual)
    assert actual.shape == expected.shape, name
    if expected.dtype.kind in "fc":
        np.testing.assert_allclose(actual, expected, 1e-4, 1e-5, err_msg=name, strict=True)
    else:
        np.testing.assert_array_equal(actual, expected, name, strict=expected.dtype.kind != "S")


def everything_model():
    """A network that trains with every optimizer, and has branches, a loop and functions."""
    with ng.Graph().as_default() as graph:
        ng.set_random_seed(1)
        ids = ng.placeholder(ng.int32, [None, 4], "ids")
        x = ng.embedding_lookup(ng.get_variable("table", [9, 8]), ids)
        mask = ng.band_part(ng.ones([4, 4]), -1, 0)
        x = ng.layer_norm(x + ng.softmax(ng.einsum("bqd,bkd->bqk", x, x) * mask) @ x)
        image = ng.conv2d(ng.gelu(x)[..., None], ng.Variable(ng.truncated_normal([3, 3, 1, 2])))
        features = ng.dropout(ng.reshape(ng.max_pool(image, 2, 2), [-1, 16]), rate=0.25)
        w = ng.get_variable("w", [16, 9])
        logits = ng.function(lambda a: ng.function(ng.tanh)(a) @ w)(features)
        logits = ng.cond(logits[0, 0] > 0, lambda: logits * 2, lambda: ng.leaky_relu(logits))
        losses = ng.sparse_softmax_cross_entropy_with_logits(labels=ids[:, 0], logits=logits)
        loss = ng.reduce_mean(losses, name="loss")
        kinds = [name for name in ng.train.__all__ if name.endswith("Optimizer")]
        for name in kinds:
            getattr(ng.train, name)(0.01).minimize(loss, name=f"train_{name}")
        _, power = ng.while_loop(lambda i, _: i < 3, lambda i, p: (i + 1, p * loss), [0, 1.0])
        ng.identity(power, "power")
        ng.constant(['"é"\n', "\\"], name="text")
        ng.global_variables_initializer()
    return graph


def run_everything(session):
    """Train that network for a few steps, by names alone. TensorFlow's Session will do too."""
    feeds, results = {"ids:0": np.arange(12).reshape(3, 4) % 9}, []
    session.run("init")
    for name in ("Adagrad", "Adam", "GradientDescent", "Momentum", "RMSProp") * 2:
        results.append(session.run(["loss:0", f"train_{name}Optimizer"], feeds)[0])
    return [results, *session.run(["power:0", "w:0", "table:0", "text:0"], feeds)]
