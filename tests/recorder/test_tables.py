"""Filters, debug ops and listings on tables."""

import pytest

import nbdebug
from nbdebug.profiler.notes import peak_lines
from nbdebug.run.selection import Watch
from tests.debugging import tfdbg
from tests.support import record_source, run_source

pytest.importorskip("pandas")
pytestmark = pytest.mark.filterwarnings("ignore")

EARLIER = "import numpy as np, pandas as pd\nold = pd.Series([1.0, None, 3.0])"
EXPECTED_GAPS = """\
g = pd.DataFrame({"note": [None, "a", "b"], "key": ["x ", "y", "y"], "n": [1.0, None, 0.0]})
rates = pd.DataFrame({"key": ["x", "y"], "rate": [0.1, 0.2]})
for i in range(3):
    carried = g[g.key != ""].assign(lag=g.n.shift(), more=g.n * old + i)
outer = g.merge(rates, on="key", how="outer")
"""


def record(text, **options):
    return record_source(text, run_source(EARLIER), **options)[0]


@pytest.mark.parametrize("name", ["has_inf_or_nan", "has_nan", "has_inf"])
def test_a_filter_passes_over_expected_gaps(name):
    assert record(EXPECTED_GAPS, till_filter_pass=name).stop is None


@pytest.mark.parametrize(
    ("name", "code", "stops"),
    [
        ("has_inf_or_nan", 'g.merge(rates, on="key", how="left")', True),
        ("has_nan", "g.n / g.n", True),
        ("has_nan", 'pd.to_numeric(g.key, errors="coerce")', True),
        ("has_nan", "old.to_numpy()", True),
        ("has_inf_or_nan", "1 / g.n", True),
        ("has_inf", "1 / g.n", True),
        ("has_nan", "1 / g.n", False),
        ("has_inf", "g.n / g.n", False),
    ],
)
def test_a_filter_stops_where_a_bad_value_is_made(name, code, stops):
    stop = record(f"{EXPECTED_GAPS}result = {code}", till_filter_pass=name).stop
    assert (stop and stop.tensor.node.expression) == (code if stops else None)


def test_a_filter_stops_in_the_step_that_makes_a_gap():
    loop = "for i in range(6):\n    d = old * (3 - i)\n    ratio = d / d"
    stop = record(loop, till_filter_pass="has_nan").stop
    assert (stop.tensor.name, stop.step) == ("ratio:0", 3)


def test_a_condition_stops_at_missing_numbers_and_a_listing_has_all_gaps():
    assert record(EXPECTED_GAPS, till_filter_pass="nan>0").stop.tensor.name == "g:0"
    assert "g:0" in tfdbg(record(EXPECTED_GAPS), "lt -f has_nan")


@pytest.mark.parametrize(
    ("value", "size", "total"),
    [
        ('pd.DataFrame({"t": [None, "a"], "x": [np.nan, 2.0], "n": [3, 4]})', 4, 9),
        ('pd.DataFrame({"z": [1j, 2j], "x": [np.nan, 2.0]})', 2, 2),
        ('pd.Series([None, 2, 3], dtype="Int64")', 3, 5),
        ('pd.Series([None, 2.5], dtype="Float32")', 2, 2.5),
        ('pd.Series([None, True], dtype="boolean")', 2, 1),
    ],
)
def test_debug_ops_work_on_the_numeric_columns(value, size, total):
    names = ("DebugNanCount", "DebugNumericSummary")
    run = record(f"g = {value}", watches=[Watch("g", debug_ops=names)])
    counts, summary = map(run.tensor("g:0").debug_values.get, names)
    assert counts.tolist() == [1]
    assert (summary[1], summary[2]) == (size, 1)
    assert summary[10] == pytest.approx(total / (size - 1))


def test_a_mixed_frame_is_kept_and_summarised_once(tmp_path):
    run = record(EXPECTED_GAPS)
    nbdebug.save_run(run, tmp_path / "saved", source="all")
    tensor = run.tensor("g:0")
    assert tensor.summary is tensor.summary
    assert tensor.summary.mean == 0.5
    assert nbdebug.load_run(tmp_path / "saved") == run
    assert all(record["kept"] for record in run.tensors().to_records())


def test_the_peak_names_a_table_by_its_class():
    run = record('g = pd.DataFrame({"n": range(999), "x": 0.5})\ns = g.x * 2')
    lines = "\n".join(peak_lines(run))
    assert "g:0[0]  (999, 2) DataFrame\n" in lines
    assert "s:0[0]  (999,) Series float64" in lines
