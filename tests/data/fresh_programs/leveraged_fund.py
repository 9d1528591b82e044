import numpy as np

rng = np.random.default_rng(41)
moves = {"bonds": 0.004, "stocks": 0.012, "coins": 0.11}
daily = {name: rng.standard_t(4, size=(6, 250)) * size for name, size in moves.items()}


def growth_rate(returns, leverage):
    geared = leverage * returns
    return np.log1p(geared).sum(axis=1).mean()


table = {}
for leverage in (0.25, 0.5, 1.0, 2.0):
    table[leverage] = {name: growth_rate(r, leverage) for name, r in daily.items()}
best = max(table, key=lambda k: table[k]["coins"])
print("best leverage", best, table[2.0])
