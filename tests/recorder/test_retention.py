"""What a Run keeps, and that the kept values are the program's."""

import numpy as np
import pytest

from nbdebug.recorder.retention import WINDOW
from nbdebug.run.errors import InputError
from tests.support import record_source

LOOPS = {
    "for": "for i in range({n}):\n    y = x * i",
    "while": "i = 0\nwhile i < {n}:\n    y = x * i\n    i += 1",
    "one step": "for _ in [0]:\n    for i in range({n}):\n        y = x * i",
    "no loop": "def f(i):\n    y = x * i\nlist(map(f, range({n})))",
}


def record(loop, passes, size, **options):
    text = f"import numpy as np\nx = np.ones({size})\n" + LOOPS[loop].format(n=passes)
    run = record_source(text, **options)[0]
    return run, run.tensors(op_type_filter="Mul")


def kept(products):
    """The indices of those with values, which must be what the program computed."""
    with_values = [tensor for tensor in products if tensor.value is not None]
    assert all((tensor.value == tensor.index).all() for tensor in with_values)
    return [tensor.index for tensor in with_values]


@pytest.mark.parametrize("size", [4, 5_000])
@pytest.mark.parametrize("loop", LOOPS)
def test_a_short_run_keeps_everything(loop, size):
    run, products = record(loop, 150, size)
    assert kept(products) == list(range(150))
    assert [execution.id for execution in run.executions] == list(range(151))


@pytest.mark.parametrize("loop", LOOPS)
def test_a_long_run_stays_within_its_budget_and_its_totals_are_exact(loop):
    run, products = record(loop, 3_000, 1_250, budget="1MB")
    totals = products[0].node.totals
    assert (totals.count, totals.allocated_bytes) == (3_000, 30_000_000)
    assert run.kept_bytes <= 1_000_000
    assert kept(products)[0] == 0
    assert {tensor.missing for tensor in products if tensor.value is None} == {"thinned"}
    assert all(tensor.norm == pytest.approx(tensor.index * 1_250**0.5) for tensor in products)


@pytest.mark.parametrize("loop", ["for", "while", "one step"])
def test_the_sample_spans_the_loop(loop):
    indices = kept(record(loop, 3_000, 1_250, budget="1MB")[1])
    assert indices[-1] == 2_999
    assert np.diff(indices).max() <= 512


def test_the_window_holds_the_latest_small_values(monkeypatch):
    monkeypatch.setattr("nbdebug.recorder.retention.MOST_ROWS", 100)
    run, products = record("while", 5_000, 4)
    assert kept(products)[-WINDOW:] == list(range(5_000 - WINDOW, 5_000))
    assert len(run.executions) <= WINDOW + 100
    assert all(tensor.norm == tensor.index * 2 for tensor in products)
    trend = products[0].node.trend
    assert 256 <= len(trend) <= 512 and trend[-1].step > 4_900
    assert all(point.norm == point.step * 2 for point in trend)


def test_a_late_nan_keeps_its_value_and_its_cause():
    text = """import numpy as np
x = np.ones(4)
with np.errstate(all="ignore"):
    for i in range(6_000):
        d = x * (i - 2_500)
        y = d / d
"""
    run = record_source(text, budget="4MB")[0]
    assert np.isnan(run["y:0[2500]"]).all() and not run["d:0[2500]"].any()
    assert run.nodes["y"].totals.bad == 1


def test_a_watched_tensor_is_kept_at_every_step():
    assert kept(record("for", 1_000, 4, node_name_filter="y")[1]) == list(range(1_000))


def test_a_value_that_was_not_kept_says_so():
    run = record("for", 1_000, 1_250, budget="1MB")[0]
    with pytest.raises(InputError, match="not kept"):
        run["y:0[501]"]


def test_profiling_keeps_every_step_of_a_short_run_on_large_arrays():
    run = record("for", 300, 5_000, budget="1MB", profile=True)[0]
    assert run.main_loop.recorded_steps == list(range(300))
    assert run.kept_bytes == 0


def test_rows_that_are_used_again_leave_a_long_lived_array_its_own():
    text = f"""import numpy as np
x, saved = np.ones(3), []
for i in range({60 * WINDOW}):
    y = x * i
    if i % 1_001 == 500:
        saved.append(y)
total = np.stack(saved)"""
    run = record_source(text)[0]
    made = run.executions[-1].inputs
    assert [tensor.index for tensor in made] == list(range(500, 60 * WINDOW, 1_001))
    assert kept(made) == [tensor.index for tensor in made]


def test_a_large_term_is_read_when_a_mask_could_hide_its_nan_in_the_sum():
    text = """import numpy as np
b, c = np.ones(10_000), np.ones(10_000)
a = np.ma.masked_array(np.ones(10_000), np.arange(10_000) == 7)
for i in range(600):
    b.data[7] = np.nan if i == 301 else 1.0  # no tap sees this write
    y = a + b * c"""
    run = record_source(text, budget="8MB")[0]
    [product] = [node for node in run.nodes.values() if node.expression == "b * c"]
    assert product.totals.bad == 1


def test_a_call_with_no_result_may_take_an_unwritten_array():
    run = record_source("import numpy as np\na = np.empty(4)\nnp.testing.assert_equal(a, a)")[0]
    assert not run.unseen
