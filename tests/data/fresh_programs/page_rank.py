from dataclasses import dataclass

import numpy as np


@dataclass
class Web:
    links: np.ndarray

    def transitions(self):
        outgoing = self.links.sum(axis=1)
        return (self.links.T / outgoing).T


rng = np.random.default_rng(5)
web = Web((rng.random((30, 30)) < 0.06).astype(float))
walk = web.transitions()
rank, change, rounds = np.full(30, 1 / 30), 1.0, 0
while change > 1e-9 and rounds < 100:
    new = 0.15 / 30 + 0.85 * rank @ walk
    change, rank, rounds = np.abs(new - rank).sum(), new, rounds + 1
print("top page", rank.argmax(), "after", rounds, "rounds")
