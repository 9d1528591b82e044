"""The adapters of pandas, xarray and SciPy's sparse arrays, against the libraries' own answers."""

import datetime
import decimal
import gc
import weakref

import numpy as np
import pytest

import nbdebug
from nbdebug.arrays import tables
from nbdebug.arrays.adapter import adapter_for, describe, measured
from nbdebug.run.errors import InputError
from nbdebug.run.rebuilding import rebuilt
from tests.support import record_source
from tests.transparency import assert_transparent

pd = pytest.importorskip("pandas")
xr = pytest.importorskip("xarray")
sparse = pytest.importorskip("scipy.sparse")
pytest.importorskip("pyarrow")

IMPORTS = "import numpy as np, pandas as pd, xarray as xr\nfrom scipy import sparse\n"
DAYS = pd.date_range("2024-01-01", periods=6)
NUMBERS, WORDS = [1, 2, 3, 4, 5, 6], list("abcabc")
COLUMNS = {
    **dict.fromkeys(("float64", "float32", "float16", "complex128", "object"), NUMBERS),
    **dict.fromkeys(("Int8", "UInt64", "Float64", "Sparse[float]"), NUMBERS),
    **dict.fromkeys(("int32[pyarrow]", "double[pyarrow]", "timedelta64[s]"), NUMBERS),
    **dict.fromkeys(("string[python]", "string[pyarrow]", "category"), WORDS),
    "boolean": [True, False] * 3,
    "datetime64[ns]": DAYS,
    "datetime64[ns, Europe/Paris]": DAYS.tz_localize("Europe/Paris"),
    "period[D]": DAYS.to_period("D"),
    "interval[float64]": pd.interval_range(0.0, 6.0),
}


def frame_with_gaps(seed):
    rng, columns = np.random.default_rng(seed), {}
    for name in rng.permutation(list(COLUMNS))[: rng.integers(1, len(COLUMNS))]:
        column = pd.Series(COLUMNS[name], dtype=str(name))
        kept = np.flatnonzero(rng.random(6) < 0.8)
        columns[str(name)] = column[kept].reindex(range(6))
    return pd.DataFrame(columns)


def copied(value):
    adapter = adapter_for(type(value))
    return adapter.copy(adapter.describe(value))


@pytest.mark.parametrize("seed", range(30))
def test_gaps_are_counted_as_pandas_counts_them(seed):
    frame = frame_with_gaps(seed)
    gaps, health = frame.isna().to_numpy(bool), measured(frame)[0]
    assert copied(frame).nan.tolist() == gaps.sum(axis=0).tolist()
    assert health.first_nan == (tuple(np.argwhere(gaps)[0]) if gaps.any() else None)
    assert [measured(frame[name])[0].nan for name in frame] == gaps.sum(axis=0).tolist()


@pytest.mark.parametrize("seed", range(10))
def test_a_copy_gives_the_same_frame_back(seed):
    frame = frame_with_gaps(seed).drop(columns="Sparse[float]", errors="ignore")
    pd.testing.assert_frame_equal(rebuilt(copied(frame)), frame)


def test_infs_are_found_in_nullable_arrow_and_object_columns():
    values = [1.0, np.inf, -np.inf, None]
    for dtype in ("float32", "Float64", "double[pyarrow]", "object"):
        assert measured(pd.Series(values, dtype=dtype))[0] == (1, 1, 1, (3,), (1,)), dtype


class Sub(pd.DataFrame):
    @property
    def _constructor(self):
        Sub.made += 1
        return Sub

    made = 0


ODD = {
    "MultiIndexes": lambda: pd.DataFrame(
        np.eye(4), *[pd.MultiIndex.from_product([["a", "b"], DAYS[:2]], names=["k", None])] * 2
    ),
    "duplicate labels": lambda: pd.DataFrame([[1.0, "x", 2]] * 3, [7, 7, 7], ["a", "a", "a"]),
    "10,000 columns": lambda: pd.DataFrame(np.ones((3, 10_000))),
    "no rows": lambda: pd.DataFrame({"a": [1.0], "b": ["x"]})[:0],
    "no columns": lambda: pd.DataFrame(index=[1, 2]),
    "nothing": lambda: pd.DataFrame(),
    "a subclass": lambda: Sub({"a": [1.0, 2.0]}),
    "markup": lambda: pd.DataFrame({"<b>`a`</b>": [1.0]}, index=["<img src=x>"]),
    "dates and decimals": lambda: pd.DataFrame(
        {"d": [datetime.date(2020, 1, 2)], "m": [decimal.Decimal("1.5")]}
    ),
    "labels that are gaps": lambda: pd.DataFrame([[1.0, 2.0]] * 2, [np.nan, 1], [None, (1, 2)]),
}


@pytest.mark.parametrize("name", ODD)
def test_an_odd_frame_is_recorded_and_saved(name, tmp_path):
    text = "same = frame.copy()\nlagged = frame.shift(1)\nboth = pd.concat([lagged, same]).isna()"
    run, names = record_source(text, {"frame": ODD[name](), "pd": pd})
    pd.testing.assert_frame_equal(run["same"], pd.DataFrame(names["same"]), check_index_type=False)
    assert run.tensor("lagged").health.nan == names["lagged"].isna().to_numpy().sum()
    assert run.tensor("both").node.inputs == ("both/concat:0",)
    assert (run.unchecked, nbdebug.diagnose(run)) == ([], [])
    nbdebug.save_run(run, tmp_path / "run", source="all")
    assert nbdebug.load_run(tmp_path / "run") == run


def test_reading_a_frame_runs_no_code_of_a_subclass_and_consolidates_nothing():
    frame = Sub({"a": [1.0, np.nan]})
    frame["b"] = 2.0
    made, blocks = Sub.made, frame._mgr.blocks
    copied(frame)
    assert (Sub.made, frame._mgr.blocks) == (made, blocks)
    assert not vars(frame).get("_item_cache")


def test_the_programs_objects_in_a_table_are_neither_called_nor_kept():
    class Loud:
        def __repr__(self):
            raise AssertionError

        __eq__ = __str__ = __repr__
        __hash__ = object.__hash__

    item = Loud()
    run = record_source("b = a.copy()", {"a": pd.Series([item, None])})[0]
    alive, item = weakref.ref(item), None
    gc.collect()
    assert alive() is None
    assert run["b"].tolist() == ["<Loud>", None]


def test_looking_labels_up_leaves_no_hash_table_in_the_programs_index():
    text = IMPORTS + "a = pd.Series(1., [1, 3, 5])\nb = pd.Series(1., [2, 3, 4])\nc = a + b\n"
    text += "sizes = a.index.memory_usage(), b.index.memory_usage(), c.index.memory_usage()"
    assert_transparent(text)


HAZARDS = {
    "chained assignment": "df['a'][0] = 9\ndf[df.a > 1]['b'] = 0\ndf.loc[0]['a'] = 5\ndf.a[1] += 1",
    "chained indexers": "df['a'].loc[0] = 9\ndf[['a']].iloc[0] = 3\ndf['a'].at[0] = 1",
    "chained inplace": "df['b'].fillna(0, inplace=True)\ndf.a.clip(0, 1, **{'inplace': True})",
    "chained update": "df['b'].update(pd.Series([7.]))\ndf.b.replace(2., 3., inplace=True)",
    "a slice's copy": "part = df[df.a > 1]\npart['c'] = 1\ndf = df[df.a > 1]\ndf['c'] = 2",
    "copy on write": (
        "at = lambda: df['a'].to_numpy().__array_interface__['data'][0]\n"
        "s = df['a'] * 2; t = df.rename(columns=str.upper); del t\n"
        "before = at(); df.loc[0, 'a'] = 5.; is_same = at() == before; del before, at"
    ),
    "late groups": "key = pd.Series([1, 1, 2]); g = df.groupby(key); key[0] = 2; g = g.size()",
    "unsorted entries": (
        "A = sparse.csr_array(([1., 2, 3], [1, 0, 1], [0, 3]), (1, 2)); B = A * 2\n"
        "state = A.data.tolist(), A.indices.tolist(), B.data.tolist()"
    ),
}


@pytest.mark.parametrize("name", HAZARDS)
def test_warnings_and_sharing_are_unchanged(name):
    start = IMPORTS + "df = pd.DataFrame({'a': [1., 2, 3], 'b': [2., np.nan, 1]})\n"
    seen = assert_transparent(start + HAZARDS[name])
    assert "exception" not in seen
    if name in ("chained assignment", "chained inplace"):
        assert seen["warnings"]


def test_lazy_data_is_never_loaded_and_is_counted_as_unchecked(tmp_path):
    pytest.importorskip("dask")
    xr.Dataset({"v": ("x", [1.0, np.nan])}).to_netcdf(path := tmp_path / "a.nc", engine="scipy")
    text = "ds = xr.open_dataset(path, engine='scipy')\nv = ds.v[:1]\nw = ds.chunk().v * 2"
    run, names = record_source(text, {"xr": xr, "path": path})
    assert not names["ds"].v.variable._in_memory
    assert {gap.what for gap in run.unchecked} == {"Dataset", "DataArray"}
    with pytest.raises(InputError, match="never loaded"):
        run["w"]
    assert measured(names["ds"].load())[0].nan == 1
    names["ds"].close()


def test_another_packages_column_is_counted_as_unchecked():
    class Odd(pd.arrays.IntegerArray):
        pass

    frame = pd.DataFrame({"x": [np.inf], "odd": Odd(np.array([1]), np.array([False]))})
    run = record_source("b = a.head()", {"a": frame})[0]
    assert run.tensor("b").health.inf == 1
    assert [(gap.what, gap.reason) for gap in run.unchecked] == [
        ("DataFrame", "a column of Odd cannot be read")
    ]


@pytest.mark.parametrize("layout", ["csr", "csc", "coo", "bsr", "dia", "lil", "dok"])
@pytest.mark.parametrize("kind", ["array", "matrix"])
def test_a_sparse_matrix_is_read_in_every_format(layout, kind):
    dense = np.array([[0, 2, 0, 0], [0, 0, np.inf, 0], [5, 0, 0, np.nan], [0, 0, 0, 1]])
    matrix = getattr(sparse, f"{layout}_{kind}")(dense)
    assert measured(matrix)[0] == (1, 1, 0, (2, 3), (1, 2))
    again = rebuilt(copied(matrix))
    assert type(again) is type(matrix)
    np.testing.assert_array_equal(again.toarray(), dense)


def test_the_padding_of_diagonals_is_not_counted():
    assert not measured(sparse.dia_array(([[np.nan, 1.0]], [1]), (2, 2)))[0].bad


def test_labelled_arrays_come_back_with_their_dimensions():
    grid = xr.DataArray(np.eye(2), {"y": ["a", "b"], "t": DAYS[:2]}, name="g")
    for value in (grid, grid.stack(z=["y", "t"]), xr.Dataset({"g": grid, "n": ("k", [1, 2, 3])})):
        xr.testing.assert_equal(rebuilt(copied(value)), value)
    assert describe(grid.sum()).layout.shape == ()


def test_a_large_table_is_an_excerpt_unless_it_is_watched(monkeypatch):
    monkeypatch.setattr(tables, "MOST_ROWS", 1_000)
    text = IMPORTS + "s = pd.Series(np.arange(5000.))\nt = s.where(s != 4321)"
    run = record_source(text)[0]
    table = run.tensor("t").table
    assert {0, 49, 4321} <= set(table.kept) and len(table.kept) < 1_200
    with pytest.raises(InputError, match="%watch"):
        run["t"]
    assert len(record_source(text, node_name_filter="t$")[0]["t"]) == 5000


def edges(run):
    return {name: [each[:-2] for each in node.inputs] for name, node in run.nodes.items()}


def test_every_way_in_and_out_of_a_table_is_an_edge():
    text = """x = np.arange(4.)
df = pd.DataFrame({"a": x, "k": [1, 1, 2, 2]})
m = df.groupby("k")["a"].mean()
df.loc[df.a > 1, "b"] = 5.
df.fillna(0, inplace=True)
v = df.b.values
y = np.exp(v)"""
    found = edges(record_source(IMPORTS + text)[0])
    assert found["df"] == ["x"]
    assert (found["m/groupby"], found["m/GetItem"], found["m"]) == (["df"], ["df"], ["m/GetItem"])
    assert found["df.loc/SetItem"] == ["df", "df.loc/Greater"]
    assert found["fillna"] == ["df.loc/SetItem"]
    assert (found["v/GetAttr"], found["v"], found["y"]) == (["fillna"], ["v/GetAttr"], ["v"])


def test_a_change_that_no_tap_sees_is_noticed_at_the_next_read():
    text = "df = pd.DataFrame({'a': [1.]})\ndf.a = np.inf\ndf.columns = ['z']\nout = df.copy()"
    run = record_source(IMPORTS + text)[0]
    (source,) = run.execution(run.tensor("out").execution_id).inputs
    assert (source.op_type, source.health.inf, source.node.inputs) == ("Changed", 1, ("df:0",))


@pytest.mark.parametrize(
    "text",
    [
        "t = pd.DataFrame(np.eye(3000, 2))\nfor i in range(9): t.at[i, 1] = i; t.loc[i, 0] += 1",
        "t = sparse.lil_array((99, 99))\nfor i in range(9): t[i, 1] = i; t[i, 2:4] += np.ones(2)",
    ],
)
def test_a_store_of_one_cell_does_not_read_a_large_table(text):
    run, names = record_source(IMPORTS + text)
    stores = [tensor for tensor in run.all_tensors if tensor.op_type in ("SetItem", "AssignAdd")]
    assert len(stores) == 18 and max(tensor.size for tensor in stores) <= 2
    assert abs(run["t/final"] - names["t"]).sum().sum() == 0


def test_methods_that_share_a_decorator_keep_their_own_names():
    run = record_source(IMPORTS + "s = pd.Series([1., 2])\na, b, c = s.mean(), s.std(), s.max()")[0]
    assert [run.tensor(name).op_type for name in "abc"] == ["mean", "std", "max"]


@pytest.mark.parametrize("start", [0, 3, 13])
def test_gaps_in_a_slice_of_chunks_of_arrow_text(start):
    words = pd.Series(["a", None, "b", "c", None] * 5, dtype="string[pyarrow]")
    column = pd.concat([words, words[2:], words[:0], words])[start:-1]
    block = describe(column).table.column(0)
    assert block.mask("nan")[0].tolist() == column.isna().tolist()
    items = [block.item([at]) for at in range(len(column))]
    assert items == column.to_numpy(object, na_value=None).tolist()
