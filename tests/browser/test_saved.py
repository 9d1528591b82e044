"""What readers with no kernel see, and the panel in Notebook 7."""

import nbformat
import pytest
from nbclient import NotebookClient
from nbconvert import HTMLExporter
from playwright.sync_api import expect

from tests.browser.test_panel import SOFTMAX, open_tab, rows

CELL = f"%%graphrun\n{SOFTMAX}"


def assert_readable(page):
    output = page.locator(".jp-RenderedHTMLCommon:has(table)")
    expect(output).to_contain_text("e / e.sum(axis=1, keepdims=True)")
    expect(output.locator("tbody tr").nth(5)).to_be_visible()
    picture = output.locator("img")
    expect(picture).to_be_visible()
    assert picture.evaluate("image => image.decode().then(() => image.naturalWidth)") > 100
    assert "model not found" not in page.locator("body").inner_text()


@pytest.mark.parametrize("is_trusted", [True, False])
def test_a_reopened_notebook_shows_the_verdict_rows_and_histogram(lab, notebook, is_trusted):
    notebook.widget(CELL)
    saved = notebook.save()
    assert len(notebook.path.read_bytes()) < 100_000
    if not is_trusted:
        saved.cells[-1].source += "\n# edited elsewhere"
    with lab.open(saved) as reopened:
        assert_readable(reopened.page)
        assert bool(reopened.page.locator(".jp-OutputArea style").count()) == is_trusted
        assert not [problem for problem in reopened.problems if "outside request" in problem]


def test_exported_html_holds_no_widget_and_reads_offline(lab):
    cells = [nbformat.v4.new_code_cell(source) for source in ("%load_ext nbdebug", CELL)]
    executed = NotebookClient(nbformat.v4.new_notebook(cells=cells), timeout=120).execute()
    html = HTMLExporter().from_notebook_node(executed)[0]
    assert "widget-view+json" not in html
    assert "unpkg.com" not in html
    page = lab.browser.new_page()
    page.route("**/*", lambda route: route.abort())
    page.set_content(html)
    assert_readable(page)
    page.close()


def test_a_restart_brings_the_static_output_back(lab):
    with lab.open() as notebook:
        notebook.run("%load_ext nbdebug")
        notebook.widget(CELL)
        notebook.page.evaluate("jupyterapp.shell.currentWidget.sessionContext.restartKernel()")
        assert_readable(notebook.page)


def test_the_panel_works_in_notebook_7(lab):
    with lab.open(app="notebook") as notebook:
        notebook.run("%load_ext nbdebug")
        panel = notebook.widget(CELL)
        panel.get_by_label("Filter").fill("op:Exp")
        expect(rows(panel)).to_have_count(1)
        open_tab(panel, "Profile")
        expect(panel.locator(".nbd-icicle button").first).to_be_visible()
        assert notebook.problems == []
