"""Work on pandas' tables. The data is made beforehand, so that only the table ops are timed."""

ORDERS = """
import numpy as np, pandas as pd
rng, n = np.random.default_rng(0), 1_000_000
orders = pd.DataFrame({
    "customer": rng.integers(0, 10_000, n),
    "product": rng.choice([f"product {k}" for k in range(200)], n),
    "units": rng.integers(1, 9, n),
    "price": rng.uniform(1, 90, n),
    "discount": np.where(rng.random(n) < 0.1, np.nan, rng.uniform(0, 0.3, n)),
})
customers = pd.DataFrame({
    "customer": np.arange(9_900),
    "region": rng.choice(["north", "south", "east", "west"], 9_900),
    "tax": rng.uniform(0, 0.2, 9_900),
})
"""
# One order in a hundred has no customer, and one in ten no discount.
PIPELINE = """
joined = orders.merge(customers, on="customer", how="left")
joined = joined.assign(revenue=joined["units"] * joined["price"] * (1 + joined["tax"]))
large = joined[joined["revenue"] > 50]
totals = large.groupby(["region", "product"])["revenue"].agg(["sum", "mean"])
"""
ROWS = """
costs = orders[:20_000].apply(lambda row: row["units"] * row["price"], axis=1)
"""
SMALL_TABLES = """
for k in range(300):
    part = customers[k : k + 20]
    share = (part["tax"] / part["tax"].sum()).round(2).max()
"""


def times(cell, kernel):
    kernel.run(ORDERS)
    return kernel.times(cell)
