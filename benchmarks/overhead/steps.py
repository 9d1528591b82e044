"""SGD steps of a 784-256-10 network at batch 128, with and without each library's checks."""

from importlib.util import find_spec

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
PYTORCH = """
import torch
torch.set_num_threads(1)
x, t = torch.tensor(x), torch.tensor(t)
W1, b1, W2, b2 = values = [torch.tensor(value, requires_grad=True) for value in start]
optimizer = torch.optim.SGD(values, 0.01)
def step():
    optimizer.zero_grad()
    p = torch.softmax(torch.relu(x @ W1 + b1) @ W2 + b2, 1)
    (-(t * p.log()).sum(1).mean()).backward()
    optimizer.step()
"""
JAX = """
import jax, jax.numpy as jnp
x, t, values = jnp.asarray(x), jnp.asarray(t), [jnp.asarray(value) for value in start]
def loss(values):
    W1, b1, W2, b2 = values
    p = jax.nn.softmax(jax.nn.relu(x @ W1 + b1) @ W2 + b2)
    return -(t * jnp.log(p)).sum(1).mean()
def step():
    values[:] = [v - 0.01 * g for v, g in zip(values, jax.grad(loss)(values))]
    jax.block_until_ready(values)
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


def pytorch(kernel):
    if find_spec("torch") is None:
        return "not installed"
    kernel.run(DATA + PYTORCH)
    return kernel.times(LOOP, f"with torch.autograd.set_detect_anomaly(True):\n    {LOOP}")


def jax(kernel):
    if find_spec("jax") is None:
        return "not installed"
    kernel.run(DATA + JAX)
    return kernel.times(LOOP, f"with jax.debug_nans(True):\n    {LOOP}")
