import numpy as np

x = np.linspace(0, 1, 101)
buffers = [np.exp(-2000 * (x - 0.3) ** 2) for _ in range(3)]
state = np.zeros((2, 101))
peak, energy = state
for tick in range(150):
    old, now, new = buffers
    inner = new[1:-1]
    np.add(now[2:], now[:-2], out=inner)
    inner -= 2 * now[1:-1]
    inner *= 0.8
    inner += 2 * now[1:-1] - old[1:-1]
    new[[0, -1]] = 0
    np.maximum(peak, np.abs(new), out=peak)
    energy += (new - now) ** 2
    buffers = [now, new, old]
print("peak and energy", state.max(axis=1))
