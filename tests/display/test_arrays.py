"""Histograms and heat maps, checked against NumPy."""

import warnings
from xml.etree import ElementTree

import numpy as np
import pytest
from matplotlib.figure import Figure

from nbdebug.display import formatting, static, text
from nbdebug.display.views.distribution import distribution_of
from nbdebug.display.views.elements import elements_of, next_bad
from nbdebug.display.views.slicing import parse_slicing, slicing_text
from nbdebug.display.views.subjects import as_tensor
from nbdebug.run.errors import InputError
from nbdebug.widgets import Panel, TensorViewer, plot_heat_map, plot_histogram, plot_timeline
from tests.display.browser_end import act
from tests.display.runs import AWKWARD_ARRAYS, long_run


@pytest.mark.parametrize("name", AWKWARD_ARRAYS)
def test_every_kind_of_array_displays_quietly(name):
    array = AWKWARD_ARRAYS[name]
    with warnings.catch_warnings(action="error"), np.errstate(all="raise"):
        tensor = as_tensor(array)
        assert formatting.shape(array.shape) in text.tensor_text(tensor)
        html = static.tensor_html(tensor)
        panel = Panel({"x": array})
        linear = panel.view_data("distribution")
        panel.log_bins = True
        logarithmic = panel.view_data("distribution")
        heat_map = panel.view_data("heat_map")
        panel.tab = "timeline"
    assert "<script" not in html
    for view in (linear, logarithmic):
        counted = sum(count for _, count, _ in view["bars"] + view["bad"])
        assert counted == (array.size if array.dtype.kind in "biufc" else 0)
        assert counted or view["note"]
    assert len(panel._heat_map.encode()) < 40_000
    if array.size == 1:
        assert panel.view_data("detail")["statistics"][0][0] == "Value"
    elif array.size:
        cells = heat_map["elements"]
        assert len(cells["texts"]) == len(cells["offsets"]) == len(cells["levels"]) > 0


@pytest.mark.parametrize("name", AWKWARD_ARRAYS)
def test_every_kind_of_array_plots(name):
    figure = Figure()
    left, right = figure.subplots(1, 2)
    with warnings.catch_warnings(action="error"):
        assert plot_histogram(AWKWARD_ARRAYS[name], ax=left) is left
        assert plot_heat_map(AWKWARD_ARRAYS[name], ax=right) is right
        figure.draw_without_rendering()


def test_histogram_matches_numpy_and_sets_bad_values_apart():
    finite = np.random.default_rng(0).normal(size=1000)
    array = np.r_[finite, np.nan, np.nan, -np.inf]
    distribution = distribution_of(as_tensor(array))
    expected = np.histogram(finite, 24)[0].tolist()
    assert [bar.height for bar in distribution.bars] == expected
    assert [bar[:2] for bar in distribution.bad] == [("-inf", 1), ("NaN", 2)]
    ax = plot_histogram(array, ax=Figure().subplots())
    assert [patch.get_height() for patch in ax.patches] == [*expected, 1, 2]
    assert ElementTree.fromstring(static._histogram_svg(distribution)).tag.endswith("svg")


def test_log_bins_spread_values_of_many_decades():
    array = np.r_[-(10 ** (np.arange(12) + 0.5)), 0, 0, 10 ** (np.arange(12) + 0.5)]
    bars = distribution_of(as_tensor(array), log_bins=True).bars
    assert [bar.height for bar in bars] == [1] * 12 + [2] + [1] * 12
    assert (bars[0].label, bars[13].label) == ("-1e12 to -1e11", "1 to 10")


def test_small_integers_get_a_bar_each():
    bars = distribution_of(as_tensor(np.array([-1, 1, 1]))).bars
    assert [bar[:2] for bar in bars] == [("-1", 1), ("0", 0), ("1", 2)]


def test_random_slicings_show_the_elements_that_numpy_selects():
    rng = np.random.default_rng(0)
    array = np.arange(4 * 5 * 30 * 3).reshape(4, 5, 30, 3)
    for _ in range(200):
        parts = [int(rng.integers(-n, n)) for n in array.shape]
        for axis in rng.choice(4, rng.integers(0, 3), replace=False):
            parts[axis] = slice(rng.choice([None, 1, -2]), None, rng.choice([None, 2, -1]))
        words = [
            f"{part.start or ''}::{part.step or ''}" if isinstance(part, slice) else str(part)
            for part in parts
        ]
        plane = parse_slicing(", ".join(words), array.shape)
        elements, expected = elements_of(array, plane), array[tuple(parts)]
        assert (
            elements.offsets == np.ravel(expected.T if elements.transposed else expected).tolist()
        )
        assert elements.texts == list(map(str, elements.offsets))
        assert parse_slicing(slicing_text(plane, array.shape), array.shape) == plane


@pytest.mark.parametrize(
    ("slicing", "message"),
    [
        ("0, 0, 0", "too many"),
        ("9", "outside axis 0"),
        ("2:1", "selects nothing"),
        ("::0", "selects nothing"),
        ("__import__('os')", "not an index"),
        ("0,,", "not an index"),
    ],
)
def test_bad_slicings_say_why(slicing, message):
    with pytest.raises(InputError, match=message):
        parse_slicing(slicing, (3, 4))
    assert (
        message in TensorViewer(np.ones((3, 4)), slicing=slicing).view_data("heat_map")["problem"]
    )


def test_one_nan_shows_in_a_large_array_and_next_walks_to_each():
    array = np.zeros((3, 500, 700))
    array[1, 333, 444] = array[2, 5, 6] = np.nan
    viewer = TensorViewer(array)
    overview = viewer.view_data("heat_map")["elements"]
    assert overview["slicing"] == "1, :, :"
    assert overview["levels"].count("nan") == 1
    visited = []
    for _ in range(3):
        act(viewer, "next_bad", "nan")
        elements = viewer.view_data("heat_map")["elements"]
        assert elements["block"] == 1
        assert np.ravel_multi_index(viewer.cursor, array.shape) in elements["offsets"]
        visited.append(viewer.cursor)
    assert visited == [(2, 5, 6), (1, 333, 444), (2, 5, 6)]
    assert next_bad(array, None, nan=False) is None


def test_a_viewer_keeps_the_array_as_it_was():
    array = np.ones(3)
    viewer = TensorViewer(array)
    array[0] = 5
    assert viewer.tensor.value.tolist() == [1, 1, 1]
    with pytest.raises(InputError, match="not an index"):
        viewer.cursor = (3,)


def test_masked_elements_are_not_shown_as_data():
    tensor = as_tensor(np.ma.masked_greater([1.0, 2.0, 1e20], 5))
    assert "unmasked" in tensor.name
    assert tensor.summary.max == 2


def test_timeline_plot_has_the_statistic_of_each_step():
    run = long_run(2, 5)
    ax = plot_timeline(run, "h1", statistic="max", ax=Figure().subplots())
    expected = [run[f"h1:0[{step}]"].max() for step in range(5)]
    assert ax.lines[0].get_ydata().tolist() == expected
    with pytest.raises(InputError, match="Did you mean"):
        plot_timeline(run, "h1", statistic="meen")
