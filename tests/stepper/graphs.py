"""Small graphs for the stepper's tests."""

import numpy as np

import nbdebug
import nbdebug.graph as ng

X = np.float32([[1, 2], [3, 4], [5, 6]])


def training(dropout=False):
    """A session, the fetches and the feeds of one step of gradient descent."""
    with ng.Graph().as_default() as graph:
        x = ng.placeholder(ng.float32, [None, 2], name="x")
        w = ng.Variable(np.float32([[0.5], [-1.0]]), name="w")
        h = ng.matmul(x, w, name="h")
        if dropout:
            h = h * ng.random_uniform([3, 1], name="noise")
        loss = ng.reduce_sum(ng.square(h, name="squares"), name="loss")
        train = ng.train.GradientDescentOptimizer(0.125).minimize(loss, name="train")
        session = ng.Session(graph)
        session.run(ng.global_variables_initializer())
    return session, [loss, train], {x: X}


def stepper_on(build, **feeds):
    """A stepper on what `build` makes from float32 placeholders with these values."""
    with ng.Graph().as_default() as graph:
        inputs = {
            ng.placeholder(ng.float32, np.shape(value), name=name): value
            for name, value in feeds.items()
        }
        fetches = build(*inputs)
        session = ng.Session(graph)
        session.run(ng.global_variables_initializer())
    return nbdebug.Stepper(session, fetches, inputs)
