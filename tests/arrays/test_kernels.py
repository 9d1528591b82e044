"""The leaf kernels against NumPy, over dtypes, sizes and strides. CI runs both twins."""

import math
import sys
import time
import weakref

import numpy as np
import pytest

from nbdebug.arrays import kernels
from nbdebug.arrays.adapter import measured
from nbdebug.arrays.loans import Loan
from nbdebug.run import summary
from tests.support import record_source

FLOATS, INTEGERS = list("fdFD"), list("bBhHiIlLqQ")
OTHERS = ["e", "g", ">f8", ">c8"]  # these are left to the adapter
# On each side of where a loop changes its stride, its block or its method.
SIZES = [0, 1, 2, 7, 31, 32, 33, 63, 64, 65, 129, 1_023, 1_024, 1_025, 16_384, 16_449, 70_001]
TRIALS = 150


def random_view(rng, dtype, fill):
    """An array of any rank and strides. Its owner's other elements would spoil any answer."""
    rank = rng.choice([0, 1, 1, 1, 2, 2, 3, 4])
    shape = [rng.choice(SIZES)] if rank == 1 else rng.choice([1, 2, 3, 5, 33], rank).tolist()
    if math.prod(shape) > 80_000:
        shape = shape[:2]
    steps = rng.choice([1, 1, 1, 2, -1, -2], len(shape)).tolist()
    margins = rng.choice([0, 0, 1], len(shape)).tolist()
    extents = [n * abs(step) + m for n, step, m in zip(shape, steps, margins, strict=True)]
    dtype = np.dtype(dtype)
    spoiler = np.nan if dtype.kind in "fc" else np.iinfo(dtype).max
    owner = np.full(extents, spoiler, dtype, order=rng.choice(["C", "F"]))
    key = [slice(m, None) for m in margins], [slice(None, None, step) for step in steps]
    view = owner[(*key[0], ...)][(*key[1], ...)].transpose(rng.permutation(len(shape)))
    view[...] = fill(view.shape)
    return view


def random_floats(rng, dtype):
    info = np.finfo(np.dtype(dtype).newbyteorder("="))
    # From where squares underflow to where they overflow.
    reach = min(int(np.log10(info.max)) - 3, 300)
    scale = rng.choice([0, 1, 1, 1, 10.0 ** rng.integers(-reach, reach + 1)])

    def fill(shape):
        real, imaginary = rng.standard_normal((2, *shape)) * scale
        return real + 1j * imaginary if np.dtype(dtype).kind == "c" else real

    array = random_view(rng, dtype, fill)
    for _ in range(rng.choice([0, 0, 1, 2, 9]) if array.size else 0):
        at = rng.choice([0, array.size - 1, rng.integers(array.size)])
        array[np.unravel_index(at, array.shape)] = rng.choice([np.nan, np.inf, -np.inf])
    return array


def first(mask):
    return tuple(np.argwhere(mask)[0].tolist()) if mask.any() else None


def health_of(array):
    nan, above, below = np.isnan(array), array.real == np.inf, array.real == -np.inf
    return nan.sum(), above.sum(), below.sum(), first(nan), first(above | below)


def norm_of(array):
    sizes = np.abs(array[np.isfinite(array)].astype(complex))
    largest = sizes.max(initial=0)
    return largest and largest * np.linalg.norm(sizes / largest)


def assert_measured(value):
    array = np.asarray(value)
    health, norm = measured(value)
    about = array.dtype, array.shape, array.strides
    assert health == health_of(array), about
    tolerance = max(100 * float(np.finfo(array.dtype.newbyteorder("=")).eps), 1e-12)
    assert norm == pytest.approx(norm_of(array), rel=tolerance, abs=0), about


@pytest.mark.parametrize("dtype", FLOATS + OTHERS)
def test_health_and_norm(dtype):
    rng = np.random.default_rng(list(dtype.encode()))
    for _ in range(TRIALS):
        array = random_floats(rng, dtype)
        before = array.tobytes()
        with np.errstate(all="raise"):
            measured(array)
        assert_measured(array)
        assert array.tobytes() == before


@pytest.mark.parametrize("dtype", ["f", "d"])
def test_one_bad_element_is_found_wherever_it_lies(dtype):
    for size in (1, 33, 64, 131, 40_001):
        for at in range(0, size, 1 + size // 200 * 50):
            array = np.ones(size, dtype)
            array[at] = (np.nan, np.inf, -np.inf)[at % 3]
            assert_measured(array)


@pytest.mark.parametrize("kind", [float, np.float32, np.float64, np.complex64, np.complex128])
@pytest.mark.parametrize("number", [0, -2.5, 1e-30, -1e30, np.nan, np.inf, -np.inf])
def test_a_scalar_is_measured_as_its_array_is(kind, number):
    assert_measured(kind(number))


def test_broadcast_and_unaligned_arrays():
    row = np.array([3, np.nan, -4, np.inf])
    unaligned = np.frombuffer(b"\0" + row.tobytes(), offset=1)
    for array in (np.broadcast_to(row, (5, 4)), np.broadcast_to(row[:, None], (4, 3)), unaligned):
        assert_measured(array)


@pytest.mark.parametrize("dtype", ["f", "d"])
def test_the_bounds_hold_every_float(dtype):
    rng, measures = np.random.default_rng(1), kernels.Measures()
    for _ in range(TRIALS):
        array = random_floats(rng, dtype)
        if array.size and kernels.layout_key(array):
            kernels.measure(array, measures)
            least, most = (
                float(end(np.where(np.isnan(array), 0, array))) for end in (np.min, np.max)
            )
            slack = 1 + 1e-6  # the bound is a rounded norm
            assert measures.low * slack <= least <= most <= measures.high * slack


@pytest.mark.parametrize("dtype", INTEGERS)
def test_the_extent_of_integers_is_exact(dtype):
    rng, measures, info = np.random.default_rng(ord(dtype)), kernels.Measures(), np.iinfo(dtype)
    for _ in range(TRIALS):
        low, high = (info.min, info.max // 2) if rng.random() < 0.5 else (3, 9)
        array = random_view(rng, dtype, lambda s, a=low, b=high: rng.integers(a, b, s, dtype))
        for value in (array, array.flat[0]) if array.size else ():
            assert kernels.layout_key(value)
            assert not kernels.measure(value, measures).bad
            found = float(measures.low), float(measures.high), measures.norm
            assert found == (float(value.min()), float(value.max()), -1)


@pytest.mark.parametrize("dtype", FLOATS + INTEGERS)
def test_a_copy_has_the_same_elements(dtype):
    rng = np.random.default_rng(2)
    for _ in range(TRIALS // 3):
        array = random_view(rng, dtype, lambda shape: rng.integers(0, 100, shape))
        copy = kernels.copy(array)
        if type(copy) is bytes:
            copy = np.frombuffer(copy, dtype).reshape(array.shape)
        assert not np.shares_memory(copy, array)
        np.testing.assert_array_equal(copy, array, strict=True)


def test_layout_keys_are_equal_only_for_the_same_type_dtype_and_shape():
    shapes = [(), (0,), (1,), (1, 1), (6,), (2, 3), (3, 2), (6, 1), (1, 6), (1, 2, 3)]
    dtypes = ["?", *FLOATS, *"bBhHiIlL"]
    arrays = [np.zeros(shape, dtype) for shape in shapes for dtype in dtypes]
    scalars = [*(np.dtype(dtype).type(1) for dtype in dtypes), 1, 1.0, True]
    keys = [kernels.layout_key(value) for value in arrays + scalars]
    assert len({0, *keys}) == len(keys) + 1
    assert [kernels.layout_key(np.ones_like(a, order="F")) for a in arrays] == keys[: len(arrays)]


@pytest.mark.parametrize("shape", [(), (24,), (2, 3, 4), (1, 5)])
@pytest.mark.parametrize("dtype", list(map(np.dtype, "?hefdD")))
def test_a_borrowed_array_views_its_loan_and_leaks_nothing(shape, dtype):
    memory, loan = np.arange(24).astype(dtype), Loan()
    loan.address = memory.ctypes.data
    expected = memory[: math.prod(shape)].reshape(shape)
    counts = sys.getrefcount(loan), sys.getrefcount(dtype)
    array = kernels.borrowed(loan, shape, dtype)
    assert array.__array_interface__ == expected.__array_interface__
    assert array.base is loan and array.flags.aligned and not array.flags.owndata
    assert np.array_equal(array, expected)
    del array
    assert (sys.getrefcount(loan), sys.getrefcount(dtype)) == counts


def test_the_owner_is_the_array_that_allocated():
    owner = np.zeros((4, 6))
    assert kernels.owner_of(owner) is kernels.owner_of(owner.T[1:].view("i8")[0]) is owner
    assert kernels.owner_of(np.frombuffer(bytes(16))[1:]) is None


@pytest.mark.parametrize("seed", range(3))
def test_the_table_of_live_arrays_agrees_with_a_dict(seed):
    """Python cannot change a compiled Table, so a program's arrays come and go at random."""
    text = """for step, (written, read) in enumerate(moves):
    copied = pool[read] * 1
    pool[written] = np.full(2, float(step))
    if step % 1_000 == 999:
        for dying in range(0, len(pool), 2):
            pool[dying] = pool[dying + 1]
"""
    moves = np.random.default_rng(seed).integers(0, 600, (3_000, 2)).tolist()
    pool = [np.full(2, -1.0)] * 600
    run, _ = record_source(text, {"np": np, "moves": moves, "pool": pool}, tap_all=True)
    made_in, expected = dict.fromkeys(range(600)), []
    for step, (written, read) in enumerate(moves):
        expected.append(made_in[read])
        made_in[written] = step
        if step % 1_000 == 999:
            made_in |= {dying: made_in[dying + 1] for dying in range(0, 600, 2)}
    reads = {each.index: each.inputs[0] for each in run.executions_of(run.nodes["copied"])}
    found = {at: None if t.node.kind == "feed" else t.step for at, t in reads.items()}
    assert len(found) > 500
    assert found == {at: expected[at] for at in found}
    alive = [weakref.ref(array) for array in pool]
    pool.clear()
    assert not any(reference() is not None for reference in alive)


@pytest.mark.parametrize("dtype", [*"fdeiq", ">f8"])
def test_a_summary_is_what_numpy_gives(dtype):
    rng = np.random.default_rng(ord(dtype[-1]))
    for _ in range(TRIALS // 3):
        if dtype in "iq":
            array = random_view(rng, dtype, lambda shape: rng.integers(-12, 13, shape))
        else:
            array = random_floats(rng, dtype)
        found, wide = summary.summarize(array), array.astype(np.float64).ravel()
        finite = wide[np.isfinite(wide)]
        masks = np.isnan(wide), wide == -np.inf, finite < 0, finite == 0, finite > 0, wide == np.inf
        assert found[:7] == (array.size, *(mask.sum() for mask in masks))
        if not finite.size:
            assert found.min is None
            continue
        low, high = finite.min(), finite.max()
        assert (found.min, found.max, sum(found.histogram)) == (low, high, finite.size)
        if low < high:
            unit = (finite - low) / (high - low)
            assert (found.mean - low) / (high - low) == pytest.approx(unit.mean())
            assert found.std / (high - low) == pytest.approx(unit.std())
            below = np.cumsum(found.histogram)[:-1, None]
            edges = np.arange(1, summary.BINS)[:, None] / summary.BINS
            assert ((unit < edges - 1e-9).sum(1, keepdims=True) <= below).all()
            assert ((unit < edges + 1e-9).sum(1, keepdims=True) >= below).all()


def test_the_clock_never_goes_back_and_keeps_with_the_systems():
    readings = [kernels.now() for _ in range(100_000)]
    assert readings == sorted(readings)
    offsets = []
    for _ in range(20_000):
        before, reading, after = time.perf_counter_ns(), kernels.now(), time.perf_counter_ns()
        offsets.append((reading - after, reading - before))
    # One offset between the two clocks fits every reading, to within some microseconds.
    assert max(least for least, _ in offsets) - min(most for _, most in offsets) < 10_000


def test_a_plain_index_comes_back_equal_whatever_was_met_before():
    rng = np.random.default_rng(0)
    bounds = [None, 0, 1, -1, 2, 7, -(1 << 30), -(1 << 30) - 1, 1 << 40, 1 << 70]

    def item():
        start, stop, step = (bounds[at] for at in rng.integers(len(bounds), size=3))
        return slice(start, stop, step) if rng.random() < 0.6 else start or 0

    found = 0
    for _ in range(20_000):
        size = rng.integers(-1, 6)
        index = item() if size < 0 else tuple(item() for _ in range(size))
        known = kernels.plain_index(index)
        assert known is None or repr(known) == repr(index)
        found += known is not None
    assert found > 5_000


@pytest.mark.parametrize(
    "index", [(0, 1.0), (slice(True), 0), slice(np.int64(1)), [0], (None, 0), ((0,),), "a"]
)
def test_other_indices_are_not_plain(index):
    assert kernels.plain_index(index) is None


@pytest.mark.parametrize("dtype", "fdiq")
def test_a_summary_of_many_blocks_keeps_its_digits(dtype):
    rng = np.random.default_rng(1)
    table = (1e6 + np.sort(rng.integers(0, 50, (9, 3_001)))).astype(dtype)
    if dtype in "fd":
        table[:2], table[5, ::7] = np.nan, -np.inf
    for array in (table, table[:, 1:], table[:, :500], table.T[::2], table[::-1, ::-1]):
        found, finite = summary.summarize(array), array[np.isfinite(array)].astype(float)
        assert (found.min, found.max, found.positive) == (finite.min(), finite.max(), finite.size)
        assert (found.mean, found.std) == pytest.approx((finite.mean(), finite.std()), rel=1e-10)
        assert found.histogram == tuple(np.histogram(finite, summary.BINS)[0])
