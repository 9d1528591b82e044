"""The panel's tabs and the stand-alone widgets, on recorded programs and graphs."""

import json

import ipywidgets
import numpy as np
import pytest
from matplotlib.figure import Figure

import nbdebug
import nbdebug.graph as ng
from nbdebug import widgets
from nbdebug.display import profile_defaults
from nbdebug.display.views.overview import TABS
from nbdebug.display.views.timeline import Scale
from nbdebug.profiler.options import NOTEBOOK_DEFAULTS, parse_command
from nbdebug.run.errors import InputError
from tests.display.browser_end import act, change, labels
from tests.support import call_clock, example, record_source

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
DESCENT = """import numpy as np
def scale(v):
    return v * 0.5
w = np.array([3.0, -4.0])
losses = []
for step in range(6):
    w = scale(w) if step < 4 else w * np.nan
    loss = -(w @ w)
    losses.append(loss)
"""


@pytest.fixture(scope="module")
def softmax():
    with np.errstate(all="ignore"):
        return record_source(example("softmax_classifier"))[0]


def graph_run():
    graph = ng.Graph()
    with graph.as_default(), ng.name_scope("dense"):
        x = ng.placeholder("float32", (2, 3), name="x")
        y = ng.exp(x @ ng.constant(np.ones((3, 2), np.float32)), name="y")
    session = ng.Session(graph)
    return nbdebug.record(
        lambda: [session.run(y, {x: np.full((2, 3), 20.0 * n)}) for n in range(3)]
    )


def program_run(source, **options):
    try:
        return record_source(source, **options)[0]
    except ValueError:
        return nbdebug.last_run()


RUNS = {
    "graph": graph_run,
    "stopped": lambda: program_run(DESCENT, till_filter_pass="has_inf_or_nan"),
    "profiled": lambda: program_run(DESCENT, profile=True),
    "one step": lambda: program_run(DESCENT, times=3),
    "filtered": lambda: program_run(DESCENT, node_name_filter="loss"),
    "nothing matches": lambda: program_run(DESCENT, op_type_filter="Conv2D"),
    "no budget": lambda: program_run(DESCENT, budget=2000),
    "no ops": lambda: program_run("x = 1"),
    "failed": lambda: program_run("import numpy as np\nnp.ones(2) + np.ones(3)"),
    "words": lambda: program_run("import numpy as np\ns = np.sort(np.array(['b', 'a']))"),
    "sensor_log": lambda: program_run(example("sensor_log")),
}


@pytest.mark.parametrize("name", RUNS)
def test_every_tab_draws_every_kind_of_run_in_small_messages(name):
    panel = widgets.Panel(RUNS[name]())
    for node in [None, *list(panel.run.nodes)[:12]]:
        if node:
            act(panel, "select_node", node)
        for tab in TABS:
            change(panel, tab=tab)
            assert panel._notice == ""
            view = panel.view_data("table" if tab == "tensors" else tab)
            assert "error" not in view or (tab == "timeline" and panel.tensor is None)
    assert max(len(str(value).encode()) for value in panel.get_state().values()) < 50_000


def test_source_lines_have_their_own_shape_health_and_expressions(softmax):
    panel = widgets.Panel(softmax, tab="source", selected="e:0[10]")
    lines = {line["text"].strip(): line for line in panel.view_data("source")["lines"]}
    line = lines["return e / e.sum(axis=1, keepdims=True)"]
    assert (line["result"]["shape"], line["result"]["bad"]) == ("120×4", "2 NaN")
    assert [line["text"][start:end] for start, end, *_ in line["spans"]] == [
        "e / e.sum(axis=1, keepdims=True)",
        "e.sum(axis=1, keepdims=True)",
    ]
    assert "result" not in lines["def softmax(z):"]
    assert [label for _, label, _ in panel.view_data("detail")["inputs"]] == ["z"]


def test_the_timeline_draws_a_scalar_as_it_is_and_no_figure_for_nan():
    run, variables = record_source(DESCENT)
    timeline = widgets.Timeline(run, selected="loss", plotted=["scale/Mul"])
    view = timeline.view_data("timeline")
    losses, norms = ([point[2] for point in line["points"]] for line in view["series"])
    assert [float(text) for text in losses[:4]] == pytest.approx(variables["losses"][:4], 1e-3)
    assert losses[4:] == ["", ""]
    assert norms == ["2.5", "1.25", "0.625", "0.3125"]
    assert view["firstBad"] == 4
    timeline.statistic = "norm"
    assert timeline.view_data("timeline")["series"][0]["points"][5][1:] == [None, "", "nan"]
    act(timeline, "go_to", ["step", 2])
    assert timeline.tensor.value == variables["losses"][2]


def test_one_expression_over_several_arrays_is_followed_array_by_array():
    run, _ = record_source(
        "import numpy as np\n"
        "for step in range(3):\n"
        "    for size, level in ((4, 1), (9, 10), (9, 100)):\n"
        "        a = np.full(size, level * (step + 1.0))\n"
    )
    panel = widgets.Panel(run, tab="timeline", selected="a:0[5]")
    points = panel.view_data("timeline")["series"][0]["points"]
    assert [text for _, _, text, _ in points] == ["300", "600", "900"]
    panel.step = 0
    assert panel.tensor.value.tolist() == [100] * 9


def test_the_verdicts_chain_uses_the_programs_names_and_marks_the_graph(softmax):
    panel = widgets.Panel(softmax, tab="graph")
    chain = panel.view_data("heading")["verdict"]["cards"][0]["chain"]
    assert [link[0] for link in chain[-2:]] == ["e", "probs"]
    assert softmax.tensor(chain[-1][1]) is panel.tensor is softmax.tensor("gradients/probs:0[10]")
    marked = {box["label"] for box in panel.view_data("graph")["boxes"] if box["path"]}
    assert {"e", "probs"} <= marked
    assert "delta" not in marked


def test_an_exception_gets_one_card_with_its_operands_side_by_side():
    run = program_run("import numpy as np\na = np.ones(2)\nb = np.ones(3)\na + b")
    (card,) = widgets.Panel(run).view_data("heading")["verdict"]["cards"]
    assert "ValueError" in card["title"]
    assert [link[4] for link in card["chain"][1:]] == [True, False]


def test_axis_ticks_lie_where_their_labels_say():
    rng = np.random.default_rng(0)
    for _ in range(500):
        low, high = sorted((rng.uniform(-1.7, 1.7, 2) * 10.0 ** rng.integers(-320, 309)).tolist())
        scale = Scale(low, high, is_log=False)
        ticks = scale.ticks()
        assert 2 <= len(ticks) <= 6 or low == high
        if high - low > 1e-290:
            for place, label in ticks:
                assert scale.place(float(label)) == pytest.approx(place, abs=0.05)


def test_the_profile_tree_follows_its_command(softmax):
    tree = widgets.ProfileTree(softmax, command="%tfprof op -max_depth 3")
    act(tree, "order_by", "float_ops")
    line = tree.view_data("profile")["lines"][0]
    assert line["name"] == "MatMul"
    assert line["cells"][0] == f"{40 * 2 * 120 * 16 * (2 * 10 + 3 * 4) / 1e6:.3} M"
    assert tree.view_data("profile_options")["line"] == f"%tfprof {tree.command}"
    before = tree.command
    act(tree, "set_option", ["-max_depth", "deep"])
    assert "-max_depth" in tree._notice
    assert tree.command == before
    with pytest.raises(InputError, match="writes no files"):
        tree.command = "code -output pprof:outfile=x"


def test_a_profiled_cell_with_no_ops_has_its_lines_in_the_panel():
    with call_clock(sleep=50_000_000) as clock:
        run = program_run("import time\ntime.sleep(0.05)\n", profile=True, clock=clock)
    panel = widgets.Panel(run)
    first = panel.view_data("profile")["lines"][0]
    assert (panel.command, first["code"]) == ("lines", "time.sleep(0.05)")
    act(panel, "show_source", None)
    assert ["time" in line for line in panel.view_data("source")["lines"]] == [True, True]
    for tab in ("tensors", "graph", "timeline"):
        panel.tab = tab
        assert not panel._notice


def test_widgets_link_by_their_traits_inside_a_box(softmax):
    table, histogram = widgets.TensorTable(softmax), widgets.Histogram(softmax)
    box = ipywidgets.VBox([table, histogram])
    ipywidgets.link((table, "selected"), (histogram, "selected"))
    table.step, table.filter = 3, "op:Maximum"
    assert labels(box.children[0]) == ["hidden"]
    act(table, "move", 0)
    counts = [count for _, count, _ in histogram.view_data("distribution")["bars"]]
    assert counts == np.histogram(softmax["hidden:0[3]"], 24)[0].tolist()


def test_a_widget_reaches_the_browser_with_its_views_built(monkeypatch):
    opened = []

    def note(widget, open_comm=ipywidgets.Widget.open):
        opened.append(widget.get_state())
        open_comm(widget)

    monkeypatch.setattr(ipywidgets.Widget, "open", note)
    table = widgets.TensorTable(np.eye(2))
    (state,) = [state for state in opened if "_table" in state]
    assert json.loads(state["_table"])["lines"] == table.view_data("table")["lines"] != []


def test_plots_of_a_run_mark_the_bad_elements_and_step(softmax):
    left, middle, right = Figure().subplots(1, 3)
    e = softmax["e:0[10]"]
    widgets.plot_histogram(softmax, "e:0[10]", ax=left)
    assert left.patches[-1].get_height() == np.isinf(e).sum()
    widgets.plot_heat_map(softmax, "e:0[10]", ax=middle)
    marked = middle.collections[0].get_offsets()[:, ::-1]
    assert marked.tolist() == np.argwhere(np.isinf(e)).tolist()
    widgets.plot_timeline(softmax, ["hidden", "delta"], ax=right)
    norms = [np.linalg.norm(softmax[f"hidden:0[{step}]"]) for step in range(11)]
    assert right.lines[0].get_ydata()[:11] == pytest.approx(norms)
    assert np.isnan(right.lines[0].get_ydata()[11:]).all()
    assert right.lines[-1].get_xdata() == [10, 10]
    with pytest.raises(InputError, match="name of a tensor"):
        widgets.plot_histogram(softmax)


def test_the_profile_starts_from_the_defaults_and_its_line_gives_the_same_report(monkeypatch):
    run, _ = record_source("import numpy as np\nbig = np.ones(9)\norder = np.argsort(big)")
    chosen = parse_command("scope -max_depth 3 -select micros,input_shapes", NOTEBOOK_DEFAULTS)
    monkeypatch.setattr(profile_defaults, "current", chosen)
    panel = widgets.Panel(run, tab="profile")
    assert panel.report.options == chosen
    act(panel, "filter_rows", "ARGSORT")
    (line,) = panel.view_data("profile")["lines"]
    assert (line["name"], line["facts"]) == ("order", [["input_shapes", "0:9"]])
    for defaults in (chosen, NOTEBOOK_DEFAULTS):
        monkeypatch.setattr(profile_defaults, "current", defaults)
        change(panel)
        typed = panel.view_data("profile_options")["line"].removeprefix("%tfprof")
        assert parse_command(typed, defaults) == panel.report.options
