import numpy as np

rng = np.random.default_rng(4)
n = 40
index = np.arange(n)
stiffness = np.exp(-np.abs(index[:, None] - index) / 2.0) + np.eye(n)
load = rng.normal(size=n)

x = np.zeros(n)
residual = load.copy()
direction = residual.copy()
size = residual @ residual
while size > 1e-28:
    pushed = stiffness @ direction
    stride = size / (direction @ pushed)
    x += stride * direction
    residual -= stride * pushed
    size, before = residual @ residual, size
    direction = residual + size / before * direction
print("error", np.abs(stiffness @ x - load).max())
