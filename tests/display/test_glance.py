import numpy as np
import pytest

from nbdebug.display.views.glance import glance_at, is_estimate
from nbdebug.display.views.subjects import as_tensor
from nbdebug.run.summary import summarize


def large_arrays():
    rng = np.random.default_rng(0)
    normal = rng.normal(size=(512, 256))
    outlier, holes = normal.copy(), normal.copy()
    outlier[300, 7] = -1e300
    holes[:200] = np.nan
    return {
        "transposed": normal.astype(np.float32).T,
        "outlier": outlier,
        "holes": holes,
        "stripes": np.tile([0, 1, -1, 5], (2**15, 1)),
        "bool": normal > 1,
        "constant": np.full(50_000, 2.0),
    }


@pytest.mark.parametrize(("name", "array"), large_arrays().items())
def test_extremes_are_exact_and_shares_are_close(name, array):
    glance, exact = glance_at(as_tensor(array)), summarize(array)
    assert is_estimate(glance)
    assert not is_estimate(exact)
    assert (glance.min, glance.max, glance.nan) == (np.nanmin(array), np.nanmax(array), exact.nan)
    for field in ("negative", "zero", "positive"):
        assert abs(getattr(glance, field) - getattr(exact, field)) < 0.03 * array.size
    shares = [np.divide(summary.histogram, sum(summary.histogram)) for summary in (glance, exact)]
    assert shares[0] == pytest.approx(shares[1], abs=0.03)


@pytest.mark.parametrize("array", [np.full(50_000, np.nan), np.r_[np.ones(50_000), np.inf], [1, 2]])
def test_other_arrays_get_an_exact_summary(array):
    assert glance_at(as_tensor(array)) == summarize(np.asarray(array))
