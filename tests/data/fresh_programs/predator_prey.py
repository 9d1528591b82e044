import numpy as np


def rates(state):
    prey, hunters = state
    return np.array([1.1 * prey - 0.4 * prey * hunters, 0.1 * prey * hunters - 0.4 * hunters])


def simulate(state, dt, steps):
    path = []
    for _ in range(steps):
        state += dt * rates(state)
        path.append(state)
    return np.array(path)


path = simulate(np.array([10.0, 5.0]), 0.01, 300)
print("prey range", path[:, 0].min(), path[:, 0].max())
