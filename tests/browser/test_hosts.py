"""Widths, themes and a silent kernel, on a page that stands in for any host."""

from itertools import chain

import pytest
from playwright.sync_api import expect

from nbdebug import widgets
from tests.browser.hosts import THEMES, cut_text, lowest_contrast, open_host, set_theme
from tests.browser.scenes import history_scenes, scenes
from tests.display.runs import long_run


@pytest.fixture
def host(lab):
    with open_host(lab.browser) as host:
        yield host
        assert host.problems == []


def test_no_name_or_figure_is_cut_at_any_width_and_all_text_reads_in_every_theme(host, tmp_path):
    faults = {}
    for name, widget in chain(scenes(), history_scenes(tmp_path)):
        root = host.show(widget)
        for width in (330, 480, 700, 800, 1400):
            host.set_width(width)
            faults[name, width] = cut_text(root)
        for theme in THEMES:
            set_theme(host.page, theme)
            ratio, text = lowest_contrast(root)
            faults[name, theme] = ratio < 4.5 and (round(ratio, 2), text)
    assert {place: fault for place, fault in faults.items() if fault} == {}


def test_the_table_keeps_its_place_when_the_window_changes_width(host):
    root = host.show(widgets.TensorTable(long_run(300, 1), sort_by="name"), width=1400)
    row = root.locator(".nbd-viewport .nbd-line[title^='block_1/layer_5/h5:']")
    root.locator(".nbd-viewport").evaluate("box => box.scrollTop = 153 * 30")
    expect(row).to_be_in_viewport()
    for width in (330, 1400):
        host.set_width(width)
        expect(root.locator("[data-shed~=stacked]")).to_have_count(int(width == 330))
        expect(row).to_be_in_viewport()


def test_the_audits_see_cut_and_faint_text(host):
    root = host.show(widgets.TensorTable(long_run(3, 1)))
    root.locator(".nbd-max-cell").last.evaluate("cell => cell.style = 'width:9px;color:#ccc'")
    assert len(cut_text(root)) == 1
    assert lowest_contrast(root)[0] < 2


@pytest.mark.parametrize(("theme", "paper"), [("vscode dark", 31), ("colab dark", 56)])
def test_the_paper_is_the_hosts_own(host, theme, paper):
    root = host.show(widgets.TensorTable(long_run(3, 1)))
    set_theme(host.page, theme)
    expect(root).to_have_css("background-color", f"rgb({paper}, {paper}, {paper})")


def test_the_static_output_stays_until_the_kernel_answers(host):
    panel = widgets.Panel(long_run(3, 1))
    static = f'<p class="nbd-static nbd-for-{panel.model_id}">The verdict</p>'
    host.is_answering = False
    root = host.show(panel, before=static)
    expect(root.get_by_role("status")).to_contain_text("run this cell again")
    expect(host.page.get_by_text("The verdict")).to_be_visible()
    expect(root.get_by_role("tablist")).to_be_hidden()

    host.is_answering = True
    root = host.show(panel, before=static)
    expect(root.get_by_role("tablist")).to_be_visible()
    expect(host.page.get_by_text("The verdict")).to_be_hidden()
