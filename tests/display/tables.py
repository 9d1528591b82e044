"""A merge that goes wrong, beside a column that only has missing data."""

MERGE = """import numpy as np, pandas as pd
orders = pd.DataFrame({"region": ["north ", "south", "east"] * 30, "amount": np.arange(90.0)})
orders["note"] = [None, "gift"] * 45
rates = pd.DataFrame({"region": ["north", "south", "east"], "rate": [0.1, 0.2, 0.3]})
joined = orders.merge(rates, on="region", how="left")
notes = joined["note"]
tax = joined["amount"] * joined["rate"]
total = tax.sum()
"""
