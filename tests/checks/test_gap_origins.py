"""Which gaps an op made, against a cell-by-cell answer from plain dicts."""

import math

import numpy as np
import pytest

from tests.support import record_source

pd = pytest.importorskip("pandas")
pytestmark = pytest.mark.filterwarnings("ignore")


def made_by(run, name):
    events = [e for e in run.events if e.kind == "nonfinite" and e.execution.node.name == name]
    return next(
        (e.details["made"]["nan"]["cause"] for e in events if "nan" in e.details["made"]), {}
    )


def random_cells(rng):
    labels = rng.permutation(8)[: rng.integers(3, 9)] if rng.random() < 0.6 else rng.permutation(8)
    return {int(label): float(rng.choice([0, 1, 2, np.nan])) for label in labels}


@pytest.mark.parametrize("seed", range(60))
def test_an_aligned_division(seed):
    rng = np.random.default_rng(seed)
    a, b = random_cells(rng), random_cells(rng)
    cause = made_by(record_source("q = a / b", {"a": pd.Series(a), "b": pd.Series(b)})[0], "q")
    undefined = sum(a[label] == b[label] == 0 for label in a.keys() & b.keys())
    alone = sum(not math.isnan((a | b)[label]) for label in a.keys() ^ b.keys())
    expected = ("arithmetic", undefined) if undefined else ("alignment", alone)
    assert (cause.get("why"), cause.get("count")) == (expected if expected[1] else (None, None))


@pytest.mark.parametrize("seed", range(60))
def test_a_join(seed):
    rng = np.random.default_rng(seed)
    left, right = (rng.integers(0, 7, rng.integers(2, 9)).tolist() for _ in range(2))
    names = {
        "a": pd.DataFrame({"k": left, "x": rng.choice([1, np.nan], len(left))}),
        "b": pd.DataFrame({"k": right, "y": rng.choice([1, np.nan], len(right))}),
    }
    run = record_source("kept = a.merge(b, how='left')\ninner = a.merge(b)", names)[0]
    unmatched = sum(key not in right for key in left)
    assert made_by(run, "kept").get("failed", [0])[0] == unmatched
    dropped = [e.details for e in run.events if e.kind == "dropped_rows"]
    assert not unmatched or [details["lost"][0] for details in dropped] == [unmatched]
    repeats = any(left.count(key) > 1 and right.count(key) > 1 for key in left)
    both = [e for e in run.events if e.kind == "duplicated_rows" and e.details["is_on_both_sides"]]
    assert len(both) == 2 * repeats
