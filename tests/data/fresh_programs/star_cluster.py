import numpy as np


class Cluster:
    def __init__(self, rng, n):
        self.position = rng.normal(size=(n, 3))
        self.velocity = 0.1 * rng.normal(size=(n, 3))
        self.mass = rng.uniform(0.5, 1.5, n) / n

    def pull(self):
        apart = self.position[None] - self.position[:, None]
        with np.errstate(divide="ignore"):
            strength = (apart**2).sum(axis=-1) ** -1.5
        np.fill_diagonal(strength, 0.0)
        return np.einsum("ijk,ij,j->ik", apart, strength, self.mass)


stars = Cluster(np.random.default_rng(3), 12)
path, t = [], 0.0
while t < 0.4:
    stars.velocity += 0.01 * stars.pull()
    stars.position += 0.01 * stars.velocity
    path.append(stars.position.copy())
    t += 0.01
print("spread", np.std(path[-1]))
