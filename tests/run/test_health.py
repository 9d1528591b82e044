"""The NaN check and the summaries, against plain NumPy."""

import math

import numpy as np
import pytest

from nbdebug.run import health
from nbdebug.run.summary import BINS, CHUNK, summarize

SIDE = 300  # its square is more than a chunk
LAYOUTS = {
    "tiny": lambda a: a[:3, :4].copy(),
    "contiguous": lambda a: a,
    "transposed": lambda a: a.T,
    "permuted": lambda a: a.reshape(30, 10, SIDE).transpose(1, 2, 0),
    "inset": lambda a: a[1:-1, 1:-1],
    "reversed": lambda a: a[::-1, ::-1],
    "short rows": lambda a: a.reshape(-1, 10)[:, :9],
    "column": lambda a: a[:, 7],
}


def random_array(seed, dtype):
    return np.random.default_rng(seed).normal(size=(SIDE, SIDE)).astype(dtype)


def first_of(mask):
    return tuple(np.argwhere(mask)[0]) if mask.any() else None


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("dtype", ["f2", "f4", "f8", ">f8", "g", "c8"])
def test_planted_values_are_counted_and_located(dtype, layout):
    assert SIDE * SIDE > CHUNK
    array, rng = LAYOUTS[layout](random_array(0, dtype)), np.random.default_rng(1)
    for planted in (0, np.inf, np.nan, -np.inf, np.nan):
        array[tuple(rng.integers(array.shape))] = planted
        with np.errstate(all="raise"):
            found, norm = health.check(array)
        nan, inf = np.isnan(array), np.isinf(array)
        assert found[:3] == (nan.sum(), (array == np.inf).sum(), (array == -np.inf).sum())
        assert found[3:] == (first_of(nan), first_of(inf))
        assert norm == pytest.approx(np.linalg.norm(array[~nan & ~inf].astype("c16")), rel=1e-4)


@pytest.mark.parametrize("layout", ["tiny", "contiguous", "inset"])
@pytest.mark.parametrize(("dtype", "value"), [("f2", 6e4), ("f4", 1e30), ("f8", 1e300)])
def test_values_whose_squares_overflow_are_healthy(dtype, value, layout):
    array = LAYOUTS[layout](np.full((SIDE, SIDE), value, dtype))
    with np.errstate(all="raise"):
        found, norm = health.check(array)
    assert (found.bad, norm) == (0, pytest.approx(value * math.sqrt(array.size), rel=1e-3))


def test_a_broadcast_view_counts_its_repeats():
    found, norm = health.check(np.broadcast_to([3.0, np.nan, 4.0], (10**12, 3)))
    assert (found.nan, found.first_nan, norm) == (10**12, (0, 1), pytest.approx(5e6))


@pytest.mark.parametrize("layout", ["tiny", "transposed", "inset"])
@pytest.mark.parametrize("dtype", ["f2", "f8", "i1", "?"])
def test_summary_agrees_with_numpy(dtype, layout):
    array = LAYOUTS[layout](random_array(2, dtype))
    array[0, :3] = (np.nan, np.inf, 0) if array.dtype.kind == "f" else 0
    finite = array[np.isfinite(array)].astype(float)
    summary = summarize(array)
    signs = [(finite < 0).sum(), (finite == 0).sum(), (finite > 0).sum()]
    assert [summary.negative, summary.zero, summary.positive] == signs
    assert summary.nan == summary.pos_inf == (array.size - finite.size) / 2
    assert (summary.min, summary.max) == (finite.min(), finite.max())
    assert (summary.mean, summary.std) == pytest.approx((finite.mean(), finite.std()))
    # An element on an edge may fall on either side of it.
    edges = np.linspace(finite.min(), finite.max(), BINS + 1)[1:, None]
    below = np.cumsum(summary.histogram)
    assert ((finite < edges - 1e-9).sum(1) <= below).all()
    assert (below <= (finite <= edges + 1e-9).sum(1)).all()


def test_summary_keeps_a_small_spread_round_a_large_mean():
    array = (1000 + random_array(3, "f8") * 0.01).astype("f4")
    assert summarize(array).std == pytest.approx(0.01, rel=0.02)


def test_summary_at_the_limits():
    assert summarize(np.array([-1.7e308, 1.7e308])).std == pytest.approx(1.7e308)
    assert summarize(np.array([np.nan])).mean is None
    assert summarize(np.zeros((0, 3))).size == 0
    assert summarize(np.array(["a"])) is None
