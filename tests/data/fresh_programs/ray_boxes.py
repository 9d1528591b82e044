from typing import NamedTuple

import numpy as np


class Box(NamedTuple):
    low: np.ndarray
    high: np.ndarray

    def hit_by(self, origin, directions):
        with np.errstate(divide="ignore"):
            inverse = 1.0 / directions
        a, b = (self.low - origin) * inverse, (self.high - origin) * inverse
        enter = np.minimum(a, b).max(axis=1)
        leave = np.maximum(a, b).min(axis=1)
        return enter <= leave


grid = np.arange(-4, 5) / 8
rays = np.array([(x, y, 1.0) for x in grid for y in grid])
boxes = [Box(np.array([-1.0, -1, d]), np.array([1.0, 1, d + 1])) for d in (2, 4, 8)]
hits = [int(box.hit_by(np.zeros(3), rays).sum()) for box in boxes]
print("hits", hits)
