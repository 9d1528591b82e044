import numpy as np

rng = np.random.default_rng(21)
close = 50 * np.exp(np.cumsum(0.01 * rng.normal(size=300)))


def moving_average(series, window):
    out = np.full(series.shape, np.nan)
    out[window - 1 :] = np.convolve(series, np.ones(window) / window, mode="valid")
    return out


lines = {window: moving_average(close, window) for window in (5, 20, 60)}
gap = (lines[5] - lines[60]) / lines[60]
ready = ~np.isnan(gap)
position = np.zeros(300)
position[ready] = np.sign(gap[ready])
profit = (position[:-1] * np.diff(close)).sum()
print("profit", profit, "typical gap", np.nanmedian(np.abs(gap)))
