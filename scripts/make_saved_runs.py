"""Write those of tests/data/saved/version_2*.nbdebug that are missing.

Run it from the project's root: python -m scripts.make_saved_runs
"""

import contextlib
import warnings

import nbdebug
from tests.debugging import record_loop
from tests.support import DATA, record_source

OPTIONS = {"truncation": {"times": 2}, "promotion": {"budget": "100KB"}}
TABLES = """\
import numpy as np, pandas as pd, xarray as xr
from scipy import sparse
orders = pd.DataFrame({"region": ["north ", "south", "south"], "note": [None, "gift", None]})
orders["units"] = pd.array([3, None, 2], "Int64")
orders["day"] = pd.to_datetime(["2024-01-01", "2024-01-02", None])
prices = pd.DataFrame({"region": ["north", "south"], "price": [2.0, 4.0]})
joined = orders.merge(prices, on="region", how="left")
totals = joined.groupby(["region", "units"])["price"].sum()
grid = xr.DataArray(np.eye(2), {"town": ["Hull", "York"], "year": [2020, 2021]})
both = xr.Dataset({"a": grid, "b": grid.sum("year")})
links = sparse.csr_array(np.diag([1.0, 2.0, 3.0]))
large = pd.Series(range(200_000))
"""
WORKERS = """\
import torch
from joblib import Parallel, delayed
def ratio(n):
    import numpy as np
    return np.ones(2) * (n - 2) / (n - 2)
results = Parallel(2)(delayed(ratio)(n) for n in range(4))
layer = torch.nn.Linear(2, 1)
(layer(torch.ones(2)) * 0).sqrt().backward()
"""
LINES = """\
import time, numpy as np
time.sleep(0.02)
corner = np.ones((1000, 1000))[:2, :2]
total = 0.0
for n in range(1_000):
    total = total + corner[0, 0]
"""
LEFTOVERS = """\
import numpy as np
levels = np.empty(6)
for n in range(4):
    levels[n] = n + 1
    turned = levels[::-1]
"""


def save(run: nbdebug.Run | None, name: str) -> None:
    """A file that is there stands for the revision that wrote it, so it stays."""
    assert run is not None
    if not (path := DATA / "saved" / f"{name}.nbdebug").exists():
        nbdebug.save_run(run, path)


def main() -> None:
    folder = DATA / "saved"
    warnings.simplefilter("ignore")
    save(record_loop(till_filter_pass="has_nan")[0], "version_2")
    save(record_source(TABLES)[0], "version_2_tables")
    save(record_source(WORKERS)[0], "version_2_workers")
    save(record_source(LINES, profile=True)[0], "version_2_lines")
    save(record_source(LEFTOVERS, times=3)[0], "version_2_leftovers")
    for path in sorted(folder.glob("version_1_*.nbdebug")):
        name = path.stem.removeprefix("version_1_")
        (source,) = nbdebug.load_run(path).sources.values()
        with contextlib.suppress(ValueError):  # which one program raises
            record_source(source.text, **OPTIONS.get(name, {}))
        save(nbdebug.last_run(), f"version_2_{name}")


if __name__ == "__main__":
    main()
