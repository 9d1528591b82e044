"""SGD steps of a 784-256-10 network at batch 128, in NumPy and as a graph."""

STEPS = 600
DATA = """
rng = np.random.default_rng(0)
x = rng.standard_normal((128, 784), dtype=np.float32)
t = np.eye(10, dtype=np.float32)[rng.integers(0, 10, 128)]
shapes = (784, 256), (256,), (256, 10), (10,)
start = [rng.standard_normal(shape, dtype=np.float32) * 0.03 for shape in shapes]
"""
NUMPY = """
def step():
    W1, b1, W2, b2 = start
    h = np.maximum(x @ W1 + b1, 0)
    z = h @ W2 + b2
    e = np.exp(z - z.max(1, keepdims=True))
    p = e / e.sum(1, keepdims=True)
    d = (p - t) / len(t)
    dh = (d @ W2.T) * (h > 0)
    for value, gradient in zip(start, (x.T @ dh, dh.sum(0), h.T @ d, d.sum(0))):
        value -= 0.01 * gradient
    return -(t * np.log(p)).sum(1).mean()
"""
GRAPH = """
import nbdebug, nbdebug.graph as ng
inputs, targets = ng.placeholder(np.float32, x.shape), ng.placeholder(np.float32, t.shape)
W1, b1, W2, b2 = map(ng.Variable, start)
p = ng.nn.softmax(ng.nn.relu(inputs @ W1 + b1) @ W2 + b2)
loss = -ng.reduce_mean(ng.reduce_sum(targets * ng.log(p), 1))
train = ng.train.GradientDescentOptimizer(0.01).minimize(loss)
session = ng.Session()
session.run(ng.global_variables_initializer())
watching = nbdebug.RunOptions()
nbdebug.watch_graph(watching, session.graph)
def step(options=None):
    session.run([train, loss], {inputs: x, targets: t}, options)
"""
LOOP = f"for _ in range({STEPS}): step()"


def numpy_step(kernel):
    kernel.run(DATA + NUMPY)
    return kernel.times(LOOP)


def session(kernel):
    kernel.run(DATA + GRAPH)
    return kernel.times(LOOP)


def watch_graph(kernel):
    kernel.run(DATA + GRAPH)
    return kernel.times(LOOP, LOOP.replace("step()", "step(watching)"))
