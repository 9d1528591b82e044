"""What an unwatched Session.run costs, as a ratio to the same work in plain NumPy.

OPENBLAS_NUM_THREADS=1 python -m benchmarks.executor
"""

import time

import numpy as np

import nbdebug.graph as ng

ROUNDS = 25
RATE = 0.05
CHAIN = 10_000


def training_steps(batch):
    """One step of gradient descent on a 784-256-10 network, written both ways."""
    rng = np.random.default_rng(0)
    images, labels = rng.random((batch, 784), np.float32), rng.integers(0, 10, batch)
    shapes = [(784, 256), (256,), (256, 10), (10,)]
    weights = [rng.standard_normal(shape, np.float32) * 0.05 for shape in shapes]

    with ng.Graph().as_default() as graph:
        x, y = ng.placeholder(ng.float32, [None, 784]), ng.placeholder(ng.int64, [None])
        w1, b1, w2, b2 = map(ng.Variable, weights)
        logits = ng.relu(x @ w1 + b1) @ w2 + b2
        loss = ng.reduce_mean(ng.sparse_softmax_cross_entropy_with_logits(labels=y, logits=logits))
        train = ng.train.GradientDescentOptimizer(RATE).minimize(loss)
        session = ng.Session(graph)
        session.run(ng.global_variables_initializer())

    def by_hand():
        w1, b1, w2, b2 = weights
        hidden = np.maximum(images @ w1 + b1, 0)
        logits = hidden @ w2 + b2
        powers = np.exp(logits - logits.max(1, keepdims=True))
        error = powers / powers.sum(1, keepdims=True)
        loss = -np.log(error[np.arange(batch), labels]).mean()
        error[np.arange(batch), labels] -= 1
        error /= batch
        back = (error @ w2.T) * (hidden > 0)
        w1 -= RATE * (images.T @ back)
        b1 -= RATE * back.sum(0)
        w2 -= RATE * (hidden.T @ error)
        b2 -= RATE * error.sum(0)
        return loss

    return by_hand, lambda: session.run([train, loss], {x: images, y: labels})[1]


def chains():
    start, half = np.linspace(-1, 1, 16, dtype=np.float32), np.full(16, 0.5, np.float32)
    with ng.Graph().as_default() as graph:
        x = y = ng.placeholder(ng.float32, [16])
        other = ng.constant(half)
        for _ in range(CHAIN // 4):
            y = ng.tanh(y * other + other) - other
    session = ng.Session(graph)

    def by_hand():
        y = start
        for _ in range(CHAIN // 4):
            y = np.tanh(y * half + half) - half
        return y

    return by_hand, lambda: session.run(y, {x: start})


def compare(title, target, repeats, by_hand, by_graph):
    """Best of interleaved rounds of CPU time, once the two are seen to agree."""
    for _ in range(3):
        np.testing.assert_allclose(by_graph(), by_hand(), rtol=1e-4)
    best = dict.fromkeys((by_hand, by_graph), float("inf"))
    for _ in range(ROUNDS):
        for function in best:
            started = time.process_time()
            for _ in range(repeats):
                function()
            best[function] = min(best[function], (time.process_time() - started) / repeats)
    plain, graph = best.values()
    print(f"{title:<32}{plain * 1e3:>9.3f}{graph * 1e3:>10.3f}{graph / plain:>7.2f}{target:>8}")


def main():
    print(f"{'':<32}{'NumPy ms':>9}{'graph ms':>10}{'ratio':>7}{'target':>8}")
    for batch in (32, 64, 128, 256):
        compare(f"784-256-10 step, batch {batch}", 1.25, 20, *training_steps(batch))
    compare(f"{CHAIN:,} ops on 16 elements", 3, 2, *chains())


if __name__ == "__main__":
    main()
