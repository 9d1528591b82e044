"""Every tab, driven as a user would."""

import re

import pytest
from playwright.sync_api import expect

from tests.browser.hosts import cut_text, lowest_contrast
from tests.support import example

SOFTMAX = example("softmax_classifier")


@pytest.fixture
def panel(notebook):
    return notebook.widget(f"%%graphrun -f has_inf_or_nan -o run\n{SOFTMAX}")


def rows(panel):
    return panel.locator(".nbd-viewport .nbd-line")


def selected_name(panel):
    return panel.locator(".nbd-facts .nbd-title")


def open_tab(panel, name):
    panel.get_by_role("tab", name=name).click()


def copied(notebook, button):
    notebook.page.evaluate("""window.copied = null;
        void (navigator.clipboard.writeText = async (text) => (window.copied = text))""")
    button.click()
    return notebook.page.wait_for_function("window.copied").json_value()


def test_the_stop_comes_first_and_the_table_filters_to_a_histogram(notebook, panel):
    card = panel.locator(".nbd-card").first
    expect(card).to_contain_text("Stopped by has_inf_or_nan at np.exp(z), step 10")
    expect(card).to_contain_text("2 inf of 480")
    expect(card.locator(".nbd-main-line u")).to_have_text("np.exp(z)")
    expect(notebook.page.locator(".nbd-static")).to_be_hidden()

    cells = notebook.page.locator(".jp-Notebook .jp-Cell")
    count = cells.count()
    panel.get_by_label("Filter").press_sequentially("op:maximum")
    expect(rows(panel)).to_have_count(1)
    assert cells.count() == count  # the letters that were typed are also notebook shortcuts
    rows(panel).click()
    expect(selected_name(panel)).to_have_text("hidden")
    titles = panel.locator(".nbd-histogram .nbd-bar").evaluate_all("bars => bars.map(b => b.title)")
    counts = [int(title.rpartition(": ")[2].replace(",", "")) for title in titles]
    assert str(counts) == notebook.printed("np.histogram(run['hidden'], 24)[0].tolist()")

    panel.get_by_label("Filter").fill("mx>1")
    expect(panel.get_by_role("alert")).to_contain_text("Unknown statistic 'mx'")


def test_keyboard_steps_sorting_and_elements(notebook, panel):
    first, second = notebook.printed("*np.argwhere(np.isinf(run['e'])).tolist(), sep=';'").split(
        ";"
    )
    readout = panel.locator(".nbd-readout")
    expect(readout).to_have_text(f"{first} = inf")
    panel.get_by_role("button", name="Next inf").click()
    expect(readout).to_have_text(f"{second} = inf")

    panel.locator(".nbd-viewport").focus()
    for _ in range(3):
        notebook.page.keyboard.press("ArrowLeft")
    expect(panel.get_by_label("Step number")).to_have_value("7")
    expect(panel.locator(".nbd-origin")).to_contain_text("step 7")
    panel.get_by_role("button", name="Zoom out").click()
    notebook.settle()
    panel.locator(".nbd-cells i").nth(40).hover()
    index, _, value = readout.inner_text().partition(" = ")
    code = copied(notebook, panel.get_by_role("button", name="Copy as code"))
    assert notebook.printed(f"{code}{index}") == value

    panel.get_by_role("button", name="Max", exact=True).click()
    expect(rows(panel).first).to_contain_text("softmax")
    panel.get_by_role("button", name="Non-finite").click()
    panel.get_by_role("button", name="Search all steps").click()
    expect(rows(panel)).to_have_count(1)


def test_one_selection_links_source_graph_and_timeline(notebook, panel):
    open_tab(panel, "Source")
    expect(panel.locator(".nbd-expression.nbd-current")).to_have_text("np.exp(z)")
    expect(panel.locator(".nbd-source-line[aria-selected]")).to_contain_text("120×4")
    panel.locator("[data-key^='gradients/hidden:0']").click(position={"x": 20, "y": 6})
    expect(selected_name(panel)).to_have_text("hidden")

    open_tab(panel, "Graph")
    expect(panel.locator(".nbd-box.nbd-current")).to_have_attribute(
        "aria-label", "gradients/hidden"
    )
    panel.get_by_role("button", name="Fit").click()
    panel.locator(".nbd-open-box[aria-label$='softmax/'] .nbd-label").click()
    expect(panel.locator(".nbd-closed-box.nbd-inf")).to_contain_text("softmax")
    panel.locator(".nbd-closed-box.nbd-inf").click()
    panel.locator(".nbd-op-box.nbd-inf").click()
    expect(selected_name(panel)).to_have_text("e")
    drawing = panel.locator(".nbd-graph svg > g")
    before = drawing.get_attribute("transform")
    frame = panel.locator(".nbd-graph")
    frame.drag_to(frame, source_position={"x": 9, "y": 9}, target_position={"x": 90, "y": 60})
    assert drawing.get_attribute("transform") != before

    open_tab(panel, "Timeline")
    expect(panel.locator(".nbd-marker.nbd-nan")).to_have_text("first NaN or inf: step 10")
    panel.get_by_label("Statistic").select_option("max")
    notebook.settle()
    panel.get_by_label("Add a tensor").fill("hidden")
    notebook.page.keyboard.press("Enter")
    expect(panel.locator(".nbd-readings")).to_contain_text("gradients/hidden")
    panel.locator(".nbd-curves").click(position={"x": 5, "y": 50})
    open_tab(panel, "Tensors")
    expect(panel.locator(".nbd-origin")).to_contain_text("step 0")
    panel.locator(".nbd-main-line").first.click()
    expect(panel.locator(".nbd-origin")).to_contain_text("step 10")


def test_the_chain_of_causes_selects_each_stage(notebook):
    panel = notebook.widget(f"%%graphrun\n{SOFTMAX}")
    panel.locator(".nbd-chain").first.get_by_role("button", name="e", exact=True).click()
    expect(selected_name(panel)).to_have_text("e")
    open_tab(panel, "Graph")
    expect(panel.locator(".nbd-edge.nbd-on-path").first).to_be_attached()


def test_the_profile_tree_expands_and_gives_its_command(notebook):
    panel = notebook.widget(f"%%graphrun -p\n{SOFTMAX}")
    expect(panel.get_by_role("tab", selected=True)).to_have_text("Profile")
    expect(panel).to_contain_text("is the slowest")
    expect(rows(panel).filter(has_text="Cell").first).to_be_visible()
    panel.get_by_role("button", name="By scope").click()
    # By time, the rows that are listed and open differ from run to run.
    panel.get_by_role("button", name="FLOPs").click()
    expect(rows(panel).first).to_contain_text("gradients")
    notebook.settle()
    scope, inside = rows(panel).first, rows(panel).filter(has_text="np.maximum")
    expect(inside).to_have_count(1)
    scope.locator(".nbd-twisty").click()
    expect(scope).to_have_attribute("aria-expanded", "false")
    expect(inside).to_have_count(0)
    scope.locator(".nbd-twisty").click()
    expect(inside).to_have_count(1)
    panel.locator(".nbd-icicle").get_by_role("button", name=re.compile("^gradients ")).click()
    expect(panel.locator(".nbd-icicle button").first).to_contain_text("‹ gradients")

    for view, text in (("By call", "Cell"), ("By input", "gradients/"), ("By operation", "MatMul")):
        panel.get_by_role("button", name=view).click()
        expect(rows(panel).filter(has_text=text).first).to_be_visible()
    expect(rows(panel).first).to_contain_text("MatMul")
    panel.get_by_role("button", name="options").click()
    panel.get_by_label("-max_depth").fill("2")
    notebook.page.keyboard.press("Enter")
    expect(rows(panel)).to_have_count(2)
    line = copied(notebook, panel.get_by_role("button", name="Copy", exact=True))
    assert line.startswith("%tfprof op -max_depth 2 -order_by float_ops")
    expect(rows(notebook.widget(line))).to_have_text(rows(panel).all_text_contents())


def test_a_long_table_scrolls_to_rows_that_were_never_sent(notebook):
    panel = notebook.widget(
        "from tests.display.runs import long_run\nnbdebug.show(long_run(3000, 1))"
    )
    panel.locator(".nbd-viewport").evaluate("box => box.scrollTop = box.scrollHeight / 2")
    expect(rows(panel).filter(has_text="1505")).to_be_in_viewport()
    assert rows(panel).count() <= 40


def test_markup_in_names_and_source_stays_text(notebook):
    markup = "<img src=x onerror=window.ran=1><script>window.ran=1</script>"
    panel = notebook.widget(f"%%graphrun\nx = np.log(np.zeros(len('{markup}')))\ny = x - x")
    for tab in ("Graph", "Timeline", "Profile", "Source"):
        open_tab(panel, tab)
        notebook.settle()
    expect(panel.locator(".nbd-listing")).to_contain_text(markup)
    table = notebook.widget(f"nbdebug.show({{'{markup}': np.array(['{markup}'] * 2)}})")
    expect(table.locator(".nbd-group")).to_contain_text("<img src=x onerror=window.ran=1><script>")
    expect(table.locator(".nbd-cells i").first).to_contain_text("<img src=x")
    assert notebook.page.evaluate("window.ran") is None


def test_stand_alone_widgets_link_inside_a_box(notebook):
    cell = notebook.run(
        "import ipywidgets\n"
        "from nbdebug.widgets import Histogram, TensorTable, TensorViewer\n"
        "from tests.display.runs import AWKWARD_ARRAYS as arrays\n"
        "table, viewer = TensorTable(arrays), TensorViewer(arrays)\n"
        "ipywidgets.link((table, 'selected'), (viewer, 'selected'))\n"
        "ipywidgets.VBox([table, viewer, Histogram(np.arange(5))])"
    )
    table, viewer, histogram = (cell.locator(".nbd-live").nth(at) for at in range(3))
    expect(histogram.locator(".nbd-bar")).to_have_count(5)
    for name in notebook.printed("*arrays, sep=';'").split(";"):
        rows(table).filter(has=notebook.page.get_by_text(name, exact=True)).first.click()
        expect(selected_name(viewer)).to_have_text(name)
        assert "NaN%" not in viewer.inner_html()
    notebook.run("table.selected, viewer.slicing = 'rank 5', '1, 2'")
    viewer.get_by_label("Next on axis 2").click()
    expect(viewer.get_by_label("Slice")).to_have_value("1, 2, 1, :, :")
    assert notebook.printed("table.selected, viewer.slicing") == "rank 5:0[0] 1, 2, 1, :, :"


def test_it_follows_jupyters_dark_theme(notebook, panel):
    notebook.set_theme("Dark")
    try:
        expect(panel).to_have_css("background-color", "rgb(33, 33, 33)")
        assert lowest_contrast(panel)[0] >= 4.5
    finally:
        notebook.set_theme("Light")


def test_widgets_share_the_width_of_a_horizontal_box(notebook, panel):
    cell = notebook.run(
        "from ipywidgets import HBox, VBox\n"
        "from nbdebug.widgets import Histogram, TensorTable, TensorViewer, Timeline\n"
        "display(HBox([TensorTable(run), TensorViewer(run)]))\n"
        "display(HBox([VBox([Histogram(run)]), Timeline(run)]))"
    )
    widgets = cell.locator(".nbd-live[aria-busy=false]")
    expect(widgets).to_have_count(4)
    for widget in widgets.all():
        assert 300 <= widget.bounding_box()["width"] <= 750
        assert cut_text(widget) == []


def test_keys_stay_in_the_widget_after_any_click(notebook, panel):
    cells = notebook.page.locator(".jp-Notebook .jp-Cell")
    count = cells.count()
    for tab, target in (
        ("Tensors", ".nbd-origin .nbd-chip"),
        ("Tensors", ".nbd-viewport .nbd-line"),
        ("Tensors", ".nbd-group"),
        ("Tensors", ".nbd-footer"),
        ("Source", ".nbd-source-line[aria-selected]"),
        ("Graph", ".nbd-box.nbd-current"),
        ("Timeline", ".nbd-curves"),
        ("Profile", ".nbd-icicle button"),
    ):
        open_tab(panel, tab)
        notebook.settle()
        panel.locator(target).first.click()
        notebook.settle()
        notebook.page.keyboard.type("bb")
        assert cells.count() == count, target
    notebook.page.keyboard.press("Escape")
    notebook.page.keyboard.press("b")
    expect(cells).to_have_count(count + 1)


def test_the_highlight_the_zoom_and_the_step_box_follow_the_user(notebook):
    panel = notebook.widget(
        "%%graphrun\nfor step in range(3):\n    a = np.ones(3)\n    b = a + 1\n    c = b * 2"
    )
    panel.get_by_label("Step number").fill("abc")
    notebook.page.keyboard.press("Enter")
    expect(panel.get_by_role("status")).to_contain_text("A step is a whole number")
    expect(panel.get_by_label("Step number")).to_have_value("2")

    open_tab(panel, "Source")
    panel.get_by_role("button", name="a + 1").click()
    expect(panel.locator(".nbd-source-line[aria-selected]")).to_contain_text("b = a + 1")

    open_tab(panel, "Graph")
    expect(panel.locator(".nbd-box")).to_have_count(3)
    panel.get_by_role("button", name="Time", exact=True).click()
    notebook.settle()
    assert cut_text(panel) == []
    panel.get_by_title("Zoom in").click()
    drawing = panel.locator(".nbd-graph svg > g")
    zoomed = drawing.get_attribute("transform")
    panel.locator(".nbd-box[aria-label=a]").click()
    expect(selected_name(panel)).to_have_text("a")
    assert drawing.get_attribute("transform") == zoomed
