"""Training steps in PyTorch and JAX: recorded, and under each library's own check for NaN."""

from importlib.util import find_spec

from benchmarks.overhead.kernel import Times
from benchmarks.overhead.steps import DATA

_PYTORCH = """
import torch
from torch import nn
torch.set_num_threads(1)
torch.manual_seed(0)
def step():
    optimizer.zero_grad()
    loss = nn.functional.cross_entropy(model(x), labels)
    loss.backward()
    optimizer.step()
"""
TORCH_MLP = f"""{_PYTORCH}
x, labels = torch.randn(128, 784), torch.randint(10, (128,))
model = nn.Sequential(nn.Linear(784, 256), nn.ReLU(), nn.Linear(256, 10))
optimizer = torch.optim.SGD(model.parameters(), 0.01)
STEPS = 700
"""
TORCH_TRANSFORMER = f"""{_PYTORCH}
x, labels = torch.randint(100, (16, 32)), torch.randint(10, (16,))
layer = nn.TransformerEncoderLayer(64, 4, 128, dropout=0.0, batch_first=True)
model = nn.Sequential(
    nn.Embedding(100, 64), nn.TransformerEncoder(layer, 2), nn.Flatten(), nn.Linear(2048, 10)
)
optimizer = torch.optim.SGD(model.parameters(), 0.01)
STEPS = 150
"""
JAX_MLP = f"""{DATA}
import jax, jax.numpy as jnp
x, t, values = jnp.asarray(x), jnp.asarray(t), [jnp.asarray(value) for value in start]
def loss(values, x, t):
    W1, b1, W2, b2 = values
    return -(t * jax.nn.log_softmax(jax.nn.relu(x @ W1 + b1) @ W2 + b2)).sum(1).mean()
@jax.jit
def update(values, x, t):
    return [v - 0.01 * g for v, g in zip(values, jax.grad(loss)(values, x, t))]
def step():
    values[:] = jax.block_until_ready(update(values, x, t))
STEPS = 1_000
step()
"""
LOOP = "for _ in range(STEPS): step()"
_OWN_CHECKS = {"torch": "torch.autograd.set_detect_anomaly(True)", "jax": "jax.debug_nans(True)"}


def times(library, setup, kernel):
    if find_spec(library) is None:
        return "not installed"
    kernel.run(setup)
    kernel.warm_up()
    own = f"with {_OWN_CHECKS[library]}:\n    {LOOP}"
    plain, recorded, checked = kernel.best(LOOP, kernel.recorded(LOOP), own)
    return f"{Times(plain, recorded)}    its own check: {checked / plain:.2f}x"
