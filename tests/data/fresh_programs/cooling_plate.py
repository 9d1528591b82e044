import numpy as np


class Plate:
    def __init__(self, size, ambient, hot):
        self.grid = np.full((size, size), ambient)
        self.grid[0, :] = hot

    def relax(self):
        g = self.grid
        around = g[:-2, 1:-1] + g[2:, 1:-1] + g[1:-1, :-2] + g[1:-1, 2:]
        g[1:-1, 1:-1] = around / 4


plate = Plate(12, ambient=20, hot=100)
sweeps = 0
while sweeps < 60:
    plate.relax()
    sweeps += 1
print("centre", plate.grid[6, 6])
