"""pandas' and xarray's own examples give the same results and warnings when recorded."""

import builtins
import re

import pytest

import nbdebug
from nbdebug.recorder.options import RecordOptions
from nbdebug.recording import Recording
from nbdebug.run.rebuilding import rebuilt
from tests.docstrings import examples_in, run_example

pd = pytest.importorskip("pandas")
xr = pytest.importorskip("xarray")

OWNERS = [
    *("pandas", "pandas:DataFrame", "pandas:Series", "pandas:Index", "pandas:MultiIndex"),
    *("pandas:DatetimeIndex", "pandas:IntervalIndex", "pandas:Categorical", "pandas.arrays"),
    *(f"pandas.api.typing:{name}" for name in ("DataFrameGroupBy", "SeriesGroupBy", "Resampler")),
    *(f"pandas.api.typing:{name}" for name in ("Rolling", "Expanding", "ExponentialMovingWindow")),
    "pandas.core.strings.accessor:StringMethods",
    "pandas.core.indexes.accessors:DatetimeProperties",
    *("xarray", "xarray:DataArray", "xarray:Dataset"),
]
# Files, the network, plots, clocks, lasting settings, and examples that are slow on purpose.
LEFT_OUT = re.compile(
    r"plt\b|matplotlib|\.(plot|hist|boxplot)\b|open[(_]|[tT]emp(file|orary)|tmp|https?:|s3:|\bos\."
    r"|\.to_(csv|excel|feather|hdf|iceberg|netcdf|orc|parquet|pickle|sql|stata|zarr|clipboard|gbq)"
    r"|read_(?!csv\(StringIO|json\(StringIO)|Excel|HDFStore|save_mf|load_data|tutorial|_option"
    r"|options\b|set_eng|now\b|today|show_versions|\.test\(|10 ?\*\* ?[6-9]|numba|\.style|np\.empty"
    r"|register_|chunk|dask|to_latex"  # the last imports matplotlib, which may warn only once
)


@pytest.mark.parametrize("owner", OWNERS)
def test_examples_give_the_same_results(owner, monkeypatch, tmp_path):
    monkeypatch.setattr(builtins, "_", None, raising=False)  # printing a value sets it
    monkeypatch.chdir(tmp_path)
    examples, names = examples_in(owner, LEFT_OUT), {"pd": pd, "xr": xr}
    plain = {name: run_example(*example, None, **names) for name, example in examples.items()}
    with Recording(RecordOptions()) as recording:
        recorded = {
            name: run_example(*example, recording, **names) for name, example in examples.items()
        }
    assert [name for name in examples if recorded[name] != plain[name]] == []
    run = recording.run
    assert run.execution_count >= len(examples) > 0
    unread = [gap for gap in run.unchecked if "not understood" in gap.reason]
    assert [run.sources[gap.file].line(gap.line) for gap in unread] == []
    # Every kind of table that the library has is here, so try the rest of the product on them.
    findings = nbdebug.diagnose(run)
    nbdebug.save_run(run, "run", source="all")
    loaded = nbdebug.load_run("run")
    assert loaded == run
    assert nbdebug.diagnose(loaded) == findings
    assert nbdebug.compare(run, loaded).first_divergence is None
    for tensor in filter(lambda each: each.table, [*run.all_tensors, *loaded.all_tensors][::3]):
        assert rebuilt(tensor.table) is not None


def test_there_are_hundreds_of_examples():
    assert sum(len(examples_in(owner, LEFT_OUT)) for owner in OWNERS) > 800
