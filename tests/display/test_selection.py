"""One selection links every view: the tensor, the step, the slice and the element."""

import random

import numpy as np
import pytest

from nbdebug import widgets
from nbdebug.analysis.findings import Finding
from nbdebug.display.views.cards import finding_card
from nbdebug.display.views.excerpt import as_typed
from nbdebug.display.views.overview import TABS
from nbdebug.magics.inspecting import Request, print_tensor
from nbdebug.magics.words import split_words
from nbdebug.run.errors import InputError
from nbdebug.run.source import Source, Span
from tests.display.browser_end import act, change, labels
from tests.display.test_injected_names import HOLDERS
from tests.support import example, record_source

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
FIT = """import numpy as np
def halved(v):
    return v * 0.5
x, w = np.eye(3), np.ones(3)
norms = []
for step in range({}):
    w = w + 1
    h = halved(w)
    loss = (h**2).sum()
    norms.append(float(3**0.5 * (step + 2)))
pred = x @ w
"""
LOG_OF_ZERO = """import numpy as np
for step in range(6):
    p = np.ones((90, 70))
    p[59, 1] = 3 - step
    total = p * 1
    entropy = total * np.log(total)
    loss = entropy.sum()
"""


def chain_of(panel):
    return panel.view_data("heading")["verdict"]["cards"][0]["chain"]


def follow(panel, link):
    act(panel, "follow_link", [link[1], link[5]])


def test_a_link_shows_its_own_element_whatever_was_looked_at_before():
    panel = widgets.Panel(record_source(LOG_OF_ZERO)[0])
    chain = chain_of(panel)
    assert any("zero at [59, 1]" in link[3] for link in chain)
    for link in (link for link in chain if "at [59, 1]" in link[3] or link is chain[-1]):
        follow(panel, link)
        change(panel, slicing="0:3, 5:9", step=0)
        act(panel, "point_at", 6)
        follow(panel, link)
        heat_map = panel.view_data("heat_map")
        assert (panel.step, heat_map["cursor"]) == (3, [59, 1])
        assert 59 * 70 + 1 in heat_map["elements"]["offsets"]


def test_a_link_to_an_unwatched_tensor_moves_the_step():
    panel = widgets.Panel(record_source(LOG_OF_ZERO, node_name_filter="loss")[0], step=0)
    follow(panel, chain_of(panel)[-1])
    assert not panel.tensor.debug_ops
    assert panel.step == panel.tensor.step == 3


def test_the_place_in_an_array_lasts_through_steps_and_no_further():
    viewer = widgets.TensorViewer(record_source(LOG_OF_ZERO)[0], selected="total", slicing="4")
    viewer.cursor = (4, -1)
    viewer.step = 1
    assert (viewer.selected, viewer.slicing, viewer.cursor) == ("total:0[1]", "4", (4, 69))
    viewer.selected = "entropy"
    assert (viewer.selected, viewer.slicing, viewer.cursor) == ("entropy:0[1]", "", None)


def test_observers_see_a_selection_that_agrees_with_itself():
    table, seen = widgets.TensorTable(record_source(FIT.format(5))[0]), []
    table.observe(lambda _: seen.append((table.selected, table.step)), ["selected", "step"])
    table.selected = "loss:0[2]"
    table.step = 3
    assert set(seen) == {("loss:0[2]", 2), ("loss:0[3]", 3)}


def test_a_variable_means_what_the_loop_assigns_to_it():
    run, variables = record_source(FIT.format(5))
    panel = widgets.Panel(run, tab="timeline")
    assert panel.selected == "pred:0[0]"
    act(panel, "plot", "w")
    (line,) = (one for one in panel.view_data("timeline")["series"] if one["label"] == "w")
    assert [float(point[2]) for point in line["points"]] == pytest.approx(variables["norms"], 1e-3)
    panel.step, panel.selected = 2, "w"
    assert panel.tensor.value.tolist() == [4, 4, 4]
    panel.selected = "w:0"
    assert (panel.tensor.value.tolist(), panel.step) == ([1, 1, 1], 2)


def test_an_item_or_an_attribute_can_be_named_as_the_program_does():
    panel = widgets.Panel(record_source(HOLDERS)[0], step=2)
    for name, value in (("params['W']", 8), ('params["W"]', 8), ("self.w", 27)):
        panel.selected = name
        assert panel.tensor.value.tolist() == [value, value]


def test_an_array_that_the_loop_writes_in_parts_is_plotted_by_what_was_written():
    text = "import numpy as np\nu = np.ones(3)\nfor i in range(4):\n    u[1:] = u[1:] * 2"
    timeline = widgets.Timeline(record_source(text)[0], selected="u", statistic="max")
    (line,) = timeline.view_data("timeline")["series"]
    assert [point[2] for point in line["points"]] == ["2", "4", "8", "16"]
    assert line["label"] != "u"


def test_the_timeline_and_the_table_share_the_step_with_a_tensor_from_outside_the_loop():
    panel = widgets.Panel(record_source(FIT.format(5))[0], tab="timeline")
    assert panel.view_data("timeline")["current"] == panel.step == 4
    act(panel, "go_to", ["step", 1])
    assert panel.view_data("timeline")["current"] == panel.step == 1


@pytest.mark.parametrize("steps", [300, 20_000])
def test_a_long_timeline_goes_where_it_points_and_reads_every_kept_value(steps):
    run, variables = record_source(FIT.format(steps))
    panel = widgets.Panel(run, tab="timeline", selected="w", plotted=["h"])
    for at, *_ in panel.view_data("timeline")["series"][0]["points"][::17]:
        act(panel, "go_to", ["step", at])
        assert panel.view_data("timeline")["current"] == panel.step == at
    kept = [tensor.step for tensor in run.tensors_by_node["w_1"]]
    for step in kept[:: len(kept) // 9]:
        panel.step = step
        w, h = ({p[0]: p[2] for p in s["points"]} for s in panel.view_data("timeline")["series"])
        assert float(w[step]) == pytest.approx(variables["norms"][step], 1e-3)
        assert float(h[step]) == pytest.approx(variables["norms"][step] / 2, 1e-3)
    panel.step, visited = kept[len(kept) // 2], []
    for _ in range(20):
        act(panel, "move_along", 1)
        visited.append(panel.step)
    assert visited == sorted(set(visited))


def test_a_step_with_no_record_of_the_tensor_says_so():
    text = "import numpy as np\nfor i in range(3):\n    a = np.ones(2)\n    if i: b = a + 1"
    panel = widgets.Panel(record_source(text)[0], selected="b:0[0]", step=0)
    assert panel.view_data("detail")["remark"] == "Step 0 has no record of it, so this is step 1."


def test_random_moves_leave_every_view_on_one_selection():
    run, rng = record_source(example("softmax_classifier"))[0], random.Random(0)
    panel = widgets.Panel(run)
    moves = [
        lambda: act(panel, "select_node", rng.choice(list(run.tensors_by_node))),
        lambda: act(panel, "set_step", rng.randrange(40)),
        lambda: act(panel, "move_step", rng.choice([-3, 1])),
        lambda: act(panel, "move", rng.choice([-2, 1])),
        lambda: act(panel, "zoom_to", rng.randrange(panel.tensor.size)),
        lambda: act(panel, "move_along", rng.choice([-1, 1])),
        lambda: follow(panel, rng.choice(chain_of(panel))),
    ]
    for _ in range(150):
        rng.choice(moves)()
        change(panel, tab=rng.choice(TABS[:4]))
        tensor = panel.tensor
        assert tensor.step in (None, panel.step)
        assert panel.cursor is None or len(np.shape(tensor.value[panel.cursor])) == 0
        if panel.tab == "timeline":
            assert panel.view_data("timeline")["current"] == panel.step
        else:
            shown = panel.view_data("table" if panel.tab == "tensors" else panel.tab)["selected"]
            assert shown in (panel.selected, tensor.node.name)
            assert panel.view_data("detail")["name"] == panel.selected


def test_a_line_that_calls_the_users_function_shows_its_result():
    panel = widgets.Panel(record_source(FIT.format(5))[0], tab="source", step=2)
    lines = {line["text"].strip(): line for line in panel.view_data("source")["lines"]}
    result = lines["h = halved(w)"]["result"]
    assert (result["name"], result["shape"]) == ("halved/Mul:0[2]", "3")


@pytest.mark.parametrize(
    "typed", ["%time y = f(x)", "    %time print('a \"b\"')", "n = %timeit -o f()", "!ls", "y = 1"]
)
def test_magics_read_as_they_were_typed(typed):
    from IPython.core.inputtransformer2 import TransformerManager

    cell = TransformerManager().transform_cell(f"pass\n{typed}")
    assert as_typed(cell.splitlines()[1]) == typed


def test_choosing_a_node_closes_no_scope():
    functions = "".join(
        f"def f{n}(v):\n" + "    v = v + 1\n" * 20 + "    return v\n" for n in range(5)
    )
    text = f"import numpy as np\n{functions}y = f4(f3(f2(f1(f0(np.ones(2))))))"
    panel = widgets.Panel(record_source(text)[0], tab="graph")

    def opened():
        return {box["key"] for box in panel.view_data("graph")["boxes"] if box["kind"] == "open"}

    assert opened() == {"f4/"}
    act(panel, "select_node", "f1/v")
    assert opened() == {"f1/", "f4/"}


def test_a_cause_from_another_step_says_which_and_long_links_differ():
    long = "np.exp(some_rather_long_name * {})"
    sources = {"cell": Source("Cell 1", "\n".join([long.format(1), long.format(2), "a + b"]))}

    def finding(line, step, **more):
        text = sources["cell"].line(line)
        place = {"span": Span("cell", line, 0, line, len(text)), "line": line, "expression": text}
        name = f"Op_{line}:0[{step}]"
        return Finding(
            severity="fault", kind="inf", message="", step=step, tensor=name, **place, **more
        )

    card = finding_card(
        finding(3, 9, causes=(finding(1, 4), finding(1, 9), finding(2, 4))), sources
    )
    assert [(line.when, line.tensor) for line in card.excerpts[0].lines] == [
        ("", "Op_1:0[9]"),
        ("step 4", "Op_2:0[4]"),
        ("", "Op_3:0[9]"),
    ]
    assert len({link.label for link in card.chain}) == 4


def test_a_filter_that_can_match_nothing_offers_what_would():
    table = widgets.TensorTable(record_source(FIT.format(2))[0])
    for text, hint in (("has_nans", "Did you mean has_nan"), ("shape:(3, 4)", "mean 3×3")):
        change(table, filter=text)
        assert hint in table.view_data("table")["error"]
    change(table, filter="shape:(3, 3) -has_nans")
    assert labels(table) == ["x"]
    with pytest.raises(InputError, match="Did you mean"):
        table.selected = "los"


def test_pt_at_a_stop_prints_the_variable_as_it_then_was():
    text = "import numpy as np\nz = np.array([1., 2.])\nfor step in range(12):\n"
    record_source(f"{text}    e = np.exp(z)\n    z = z * 2", till_filter_pass="has_inf_or_nan")

    def printed(target):
        return print_tensor(Request(f"pt {target}", split_words(target), {}))

    assert "(step 8)" in printed("z") and printed("z").endswith("512., 1024.]")
    assert printed("z[1]").endswith("1024.0")
    assert printed("z:0").endswith("[1., 2.]")
