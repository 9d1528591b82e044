"""The tutorials as on Binder: Run All, on a slow machine, in a small window."""

import nbformat
import pytest
from playwright.sync_api import expect

from tests.browser.hosts import cut_text, lowest_contrast, set_theme
from tests.browser.lab import ROOT

TOO_LATE = "[anywidget] Failed to initialize model."


@pytest.mark.parametrize(("name", "count"), [("01-quick-start", 5), ("06-graphs-stepper-dumps", 2)])
def test_every_widget_answers_after_run_all(lab, name, count):
    content = nbformat.read(ROOT / "notebooks" / f"{name}.ipynb", 4)
    with lab.open(content, width=700) as notebook:
        notebook.page.add_style_tag(content=".nbd-live { width: 330px }")
        notebook.slow_down(6)
        notebook.run_all()
        widgets = notebook.page.locator(".nbd-live:not(.nbd-dormant)")
        expect(widgets.and_(notebook.page.locator("[aria-busy=false]"))).to_have_count(count)
        tables = widgets.filter(has=notebook.page.get_by_label("Filter"))
        assert tables.count() >= 2
        for widget in tables.all():
            widget.get_by_label("Filter").fill("zzzz")
            expect(widget.locator(".nbd-viewport").first).to_contain_text("No ")
        expect(notebook.page.locator(".nbd-static:visible")).to_have_count(0)
        assert [text for text in notebook.problems if TOO_LATE not in text] == []

        notebook.slow_down(1)
        for widget in tables.all():
            widget.get_by_label("Filter").fill("")
            expect(widget.locator(".nbd-viewport .nbd-line").first).to_be_attached()
            notebook.settle()
            assert cut_text(widget) == []
        for theme in ("lab light", "vscode dark", "colab dark"):
            set_theme(notebook.page, theme)
            assert min(map(lowest_contrast, widgets.all()))[0] >= 4.5, theme


def test_a_widget_answers_though_anywidget_gave_up_on_it(notebook):
    notebook.page.evaluate("""window.timeout = AbortSignal.timeout;
        void (AbortSignal.timeout = () => {
            const controller = new AbortController();
            queueMicrotask(() => controller.abort());
            return controller.signal;
        })""")
    try:
        table = notebook.widget("nbdebug.show({'first': np.ones(2), 'second': np.ones(3)})")
    finally:
        notebook.page.evaluate("void (AbortSignal.timeout = window.timeout)")
    table.get_by_label("Filter").fill("second")
    expect(table.locator(".nbd-viewport .nbd-line")).to_have_count(1)
    assert {TOO_LATE in text for text in notebook.problems} == {True}
    notebook.problems.clear()
