import itertools

import numpy as np

spins = np.array(list(itertools.product((-1, 1), repeat=9)), dtype=np.float32)
energy = -(spins * np.roll(spins, 1, axis=1)).sum(axis=1)
magnet = np.abs(spins.mean(axis=1))
boltzmann = lambda beta: np.exp(-beta * energy)

temperature, curve = 4.0, {}
while temperature > 0.05:
    weights = boltzmann(1 / temperature)
    curve[round(temperature, 3)] = -temperature * np.log(weights.sum())
    temperature *= 0.7
print("free energy", {t: float(f) for t, f in curve.items()})
