import numpy as np

rng = np.random.default_rng(9)
prices = 100 * np.cumprod(1 + 0.01 * rng.normal(size=(121, 5)), axis=0)
returns = np.diff(prices, axis=0) / prices[:-1]
market = {"index": returns.mean(axis=1, keepdims=True), "stocks": returns}
funds = {"even": np.full(5, 0.2), "tilted": np.array([0.4, 0.3, 0.1, 0.1, 0.1])}


def tracking_error(holdings):
    fund = market["stocks"] @ holdings
    active = fund - market["index"]
    return active.std() * np.sqrt(252)


print({name: round(float(tracking_error(h)), 4) for name, h in funds.items()})
