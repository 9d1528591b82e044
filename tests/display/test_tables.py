"""Tables in the widgets, the static HTML and plain text."""

import subprocess
import sys

import numpy as np
import pytest

import nbdebug
from nbdebug import widgets
from nbdebug.display import static, text
from nbdebug.display.plots import plot_timeline
from nbdebug.display.views.overview import TABS, Overview
from nbdebug.display.views.subjects import as_tensor
from nbdebug.run.errors import InputError
from tests.arrays.test_tables import COLUMNS, ODD, frame_with_gaps, pd, sparse, xr
from tests.display.browser_end import act
from tests.display.cells import recording_shell, run_cells
from tests.display.tables import MERGE
from tests.support import DATA, record_source

pytestmark = pytest.mark.filterwarnings("ignore")

GRID = xr.DataArray([[1.0, np.nan], [3.0, 4.0]], {"town": ["Hull", "York"], "year": [2020, 2021]})
VALUES = {
    **ODD,
    "every dtype": lambda: pd.DataFrame({k: pd.Series(v, dtype=k) for k, v in COLUMNS.items()}),
    **{f"gaps {seed}": lambda seed=seed: frame_with_gaps(seed) for seed in range(4)},
    "objects": lambda: pd.Series([[1], {"a": 2}, None, (1, 2), np.inf, b"x"]),
    "all gaps": lambda: pd.DataFrame({"a": [np.nan], "b": [None], "c": [pd.NaT]}),
    "an empty Series": lambda: pd.Series([], dtype=float),
    "a range": lambda: pd.RangeIndex(3),
    "a MultiIndex": lambda: pd.MultiIndex.from_product([["a"], [1, 2]]),
    "an extension array": lambda: pd.array([1, None]),
    "a DataArray": lambda: GRID,
    "a DataArray of text": lambda: GRID.astype(str).astype(object),
    "one labelled number": lambda: GRID.sum(),
    "an empty DataArray": lambda: GRID[:0],
    "a Dataset": lambda: xr.Dataset({"a": GRID, "b": GRID[0].drop_vars("town"), "c": np.nan}),
    "a Dataset of numbers": lambda: xr.Dataset({"a": 1.0}),
    "an empty Dataset": xr.Dataset,
    "sparse": lambda: sparse.dok_array(np.diag([1, np.inf])),
    "a sparse vector": lambda: sparse.coo_array(np.array([0, np.nan])),
    "no entries": lambda: sparse.csr_array((10**9, 0)[::-1]),
}


def program(name):
    return record_source((DATA / "tables" / f"{name}.py").read_text("utf-8"))[0]


def reloaded(run, folder):
    nbdebug.save_run(run, folder / "run", source="all")
    return nbdebug.load_run(folder / "run")


def cells(widget):
    lines = widget.view_data("sheet")["lines"]
    return [[*labels, *(text for text, _ in texts)] for labels, texts in lines]


def look_at_everything(viewer):
    views = [viewer.view_data(name) for name in ("detail", "distribution", "heat_map", "sheet")]
    for place in range(min(views[-1]["width"], 25) if views[-1] else 0):
        act(viewer, "query_sheet", {"column": place})
        viewer.log_bins = not viewer.log_bins
        views += [viewer.view_data("sheet"), viewer.view_data("distribution")]
    assert not viewer._notice
    assert [view for view in views if view and "error" in view] == []


@pytest.fixture(scope="module")
def merge():
    return record_source(MERGE)[0]


@pytest.mark.parametrize("name", VALUES)
def test_any_table_displays_bare_recorded_and_loaded(name, tmp_path, capsys):
    value = VALUES[name]()
    nbdebug.show(value)
    assert capsys.readouterr().out.startswith("table  ")
    assert "<img src=x" not in static.tensor_html(as_tensor(value))
    look_at_everything(widgets.TensorViewer(value))
    widgets.Histogram(value).view_data("distribution")
    recorded = record_source("same = value.copy()", {"value": value})[0]
    for run in (recorded, reloaded(recorded, tmp_path)):
        assert text.run_text(run)
        assert "<b>`a`" not in static.overview_html(Overview(run))
        panel = widgets.Panel(run, selected="same")
        look_at_everything(panel)
        for tab in TABS:
            panel.tab = tab


def test_a_merge_opens_on_its_bad_rows_also_when_loaded(merge, tmp_path):
    for run in (merge, reloaded(merge, tmp_path)):
        panel = widgets.Panel(run)
        assert cells(panel)[:2] == [
            ["0", "'north '", "0", "NA", "NaN"],
            ["3", "'north '", "3", "gift", "NaN"],
        ]
        figures = panel.view_data("detail")["statistics"]
        assert figures[:2] == [["Rows in", "90, 3", ""], ["Rows out", "90", ""]]
        assert panel.view_data("distribution")["title"] == "rate"
        card = panel.view_data("heading")["verdict"]["cards"][0]
        assert card["facts"] == "30 elements in `rate`, first at row `0`"
        assert "`joined`: bad rows, 5 of 30" in text.run_text(run)
        assert "Bad rows, 8 of 30" in static.overview_html(Overview(run))


def test_missing_data_is_quiet_beside_a_finding(merge):
    lines = widgets.TensorTable(merge).view_data("table")["lines"]
    health = {line["row"]["label"]: (line["row"]["bad"], line["row"]["tone"]) for line in lines}
    assert health["joined"] == ("30 NaN, 45 gaps", "nan")
    assert health["notes"] == ("45 gaps", "gap")
    assert health["tax"] == ("30 NaN", "nan")


def test_a_column_has_its_own_bad_rows_and_top_values(merge):
    panel = widgets.Panel(merge, column=2)
    assert [row[0] for row in cells(panel)[:3]] == ["0", "2", "4"]
    assert panel.view_data("distribution")["top"] == [["gift", 45, "positive"]]
    with pytest.raises(InputError, match="no column 4"):
        panel.column = 4
    panel.selected = "rates"
    assert (panel.column, len(cells(panel))) == (None, 3)


def test_repeated_and_unmatched_keys_are_shown_in_what_went_in():
    panel = widgets.Panel(program("order_revenue"))
    assert panel.view_data("sheet")["choices"][0] == ["keys", "Repeated keys", "14", "warning"]
    assert "+7 rows" in text.run_text(panel.run)
    panel.selected = "customers"
    assert cells(panel) == [["2", "3", "east"], ["3", "3", "east"]]
    inner = record_source(MERGE.replace('"left"', '"inner"'))[0]
    panel = widgets.Panel(inner, selected=inner.nodes["joined"].inputs[0])
    assert {row[1] for row in cells(panel)} == {"'north '"}


def test_the_bad_columns_of_a_wide_table_come_first():
    wide = pd.DataFrame(np.ones((3, 10_000)))
    wide.iloc[1, 9000], wide.iloc[2, 9999] = np.nan, np.inf
    viewer = widgets.TensorViewer(wide)
    names = [column["name"] for column in viewer.view_data("sheet")["columns"]]
    assert names[:3] == ["9999", "9000", "0"]
    assert len(viewer._sheet) < 5_000
    act(viewer, "query_sheet", {"search": "123", "column_start": 10**9} | {"row_start": -5})
    assert viewer.view_data("sheet")["column_count"] == 20


def test_an_excerpt_has_exact_counts_and_says_that_the_rest_is_a_sample():
    frame = pd.DataFrame({"a": np.arange(200_000.0), "b": "x"})
    frame.loc[150_001:150_100, "a"] = np.nan
    panel = widgets.Panel(record_source("same = frame.copy()", {"frame": frame})[0], column=0)
    sheet, histogram = panel.view_data("sheet"), panel.view_data("distribution")
    assert (sheet["choices"][0][2], cells(panel)[0]) == ("100", ["150001", "NaN", "x"])
    assert "of 200,000 rows were kept" in sheet["notes"][0]
    assert histogram["bad"] == [["gaps", 100, "gap"]]
    assert histogram["note"].startswith("From a sample")


def test_a_sparse_matrix_has_its_pattern_and_bad_entries():
    viewer = widgets.TensorViewer(sparse.csr_array([[0, 2.0, 0], [np.nan, 0, 0]]))
    assert viewer.view_data("sheet")["pattern"]["levels"] == [0, 100, 0, "nan", 0, 0]
    assert cells(viewer) == [["1", "0", "NaN"]]
    assert ["Stored", "2", ""] in viewer.view_data("detail")["statistics"]


def test_a_labelled_array_has_its_names_and_labels():
    viewer = widgets.TensorViewer(GRID)
    assert viewer.view_data("detail")["layout"] == "DataArray float64 · town: 2 × year: 2"
    assert viewer.view_data("heat_map")["dimensions"][0] == ["town", {"0": "Hull", "1": "York"}]


def test_a_watched_table_has_a_timeline():
    loop = "for step in range(4):\n    frame = frame.assign(a=frame['a'] * 2)"
    frame = pd.DataFrame({"a": [1.0, np.nan], "b": ["x", "y"]})
    run = record_source(loop, {"frame": frame}, node_name_filter="frame")[0]
    axes = plot_timeline(run, "frame", statistic="max")
    assert [list(line.get_ydata()) for line in axes.lines] == [[2, 4, 8, 16]]  # no step is bad


def test_why_and_the_inventory_reach_across_cells(tmp_path, capsys):
    with recording_shell(tmp_path) as shell:
        run_cells(shell, MERGE, "large = joined[joined['amount'] > 3]")
        capsys.readouterr()
        run_cells(shell, "%tfdbg why large['rate']", "%tfdbg cells")
    printed = capsys.readouterr().out
    assert "No match for 30 of 90 rows" in printed
    assert "Series float64" in printed


def test_a_loaded_run_is_displayed_without_pandas(merge, tmp_path):
    reloaded(merge, tmp_path)
    code = "import sys, nbdebug; nbdebug.show(nbdebug.load_run(sys.argv[1]))\n"
    code += "assert 'pandas' not in sys.modules"
    subprocess.run([sys.executable, "-c", code, tmp_path / "run"], check=True, capture_output=True)
