"""`%graphrun on` in a real kernel: the card, and `why` after fifty cells."""

import nbformat
import pytest
from playwright.sync_api import expect

from tests.display.cells import MAKING, passing

SAVE_STATE = "jupyterapp.commands.execute('@jupyter-widgets/jupyterlab-manager:saveWidgetState')"
# A cell that lasts until it is told to end. Every cell counts as slowed, to leave the clock out.
LONG = """import pathlib, time
from nbdebug.recorder import ticker
ticker._TOO_SLOW = ticker._STRETCH_NANOS = 0
while not pathlib.Path("seen").exists():
    time.sleep(0.01 + x[0, 0])
"""


@pytest.fixture(scope="module")
def recorded(lab):
    sources = ["%load_ext nbdebug\n%graphrun on", *MAKING, *passing(50)]
    kernel = {"name": "python3", "display_name": "Python 3", "language": "python"}
    cells = list(map(nbformat.v4.new_code_cell, sources))
    with lab.open(nbformat.v4.new_notebook(cells=cells, metadata={"kernelspec": kernel})) as opened:
        opened.run_all()
        yield opened
        assert opened.problems == []


def test_why_follows_a_nan_back_through_fifty_cells(recorded):
    answer = recorded.widget("%tfdbg why y[2, 1]")
    main, chain = answer.locator(".nbd-main-line"), answer.locator(".nbd-chain")
    expect(main.locator("u")).to_have_text("x / norms")
    expect(main).to_contain_text("x = 0.0; norms = 0.0")
    expect(answer.locator(".nbd-tally")).to_contain_text("[2, 1]")
    expect(answer.get_by_role("tab")).to_have_text(["Source", "Graph"])

    chain.get_by_role("button", name="47 more ops").click()
    line, files = answer.locator(".nbd-source-line[aria-selected]"), answer.get_by_label("File")
    for link, cell, code in (
        ("y + 26", "Cell 30", "y = y + 26"),
        ("a * 2", "Cell 4", 'return {"v": a * 2}'),
        ("unit", "Cell 3", "unit = x / norms"),
    ):
        chain.get_by_role("button", name=f"{link} {cell}", exact=True).click()
        expect(line).to_contain_text(code)
        expect(files.locator("option:checked")).to_have_text(cell)
    expect(answer.locator(".nbd-detail")).to_contain_text("[2, 1] = NaN")

    answer.get_by_role("tab", name="Graph").click()
    expect(answer.locator(".nbd-box.nbd-current.nbd-nan .nbd-label")).to_have_text("x / norms")
    expect(answer.locator("[data-key='cell_3/'] .nbd-label")).to_have_text("▾ Cell 3")
    expect(answer.locator(".nbd-closed-box .nbd-label")).to_have_text(["▸ Cells 5 to 53"])
    answer.locator("[data-key='cell_3/norms']").click()
    expect(answer.locator(".nbd-detail .nbd-title")).to_have_text("norms")


def test_a_card_opens_and_is_dismissed(recorded):
    card = recorded.page.locator(".jp-Cell").nth(2).locator(".nbd-live")
    card.get_by_role("button", name="Open").click()
    expect(card.locator(".nbd-viewport")).to_contain_text("unit")
    card.get_by_role("tab", name="Source").click()
    expect(card.locator(".nbd-source-line[aria-selected]")).to_contain_text("unit = x / norms")
    card.get_by_role("button", name="Close").click()
    card.get_by_role("button", name="Dismiss").click()
    expect(card).to_contain_text("Dismissed")
    expect(recorded.run(MAKING[1]).locator(".nbd-static, .nbd-live")).to_have_count(0)

    listing = recorded.widget("%tfdbg cells")
    listing.get_by_role("button", name="parts['v']").click()
    expect(listing.locator(".nbd-main-line")).to_contain_text("unit = x / norms")


def test_clean_cells_and_their_progress_leave_nothing_in_the_file(recorded):
    def saved():
        content = recorded.save()
        return content, *(kind["state"].keys() for kind in content.metadata.widgets.values())

    recorded.page.evaluate(SAVE_STATE)
    signal = recorded.path.with_name("seen")
    try:
        _, before = saved()
        cell = recorded.start(LONG)
        expect(cell.locator(".nbd-progress")).to_contain_text("%%graphrun -n, or run %graphrun off")
        signal.touch()
        recorded.finish()
        expect(cell.locator(".nbd-progress")).to_have_count(0)
        content, after = saved()
    finally:
        signal.touch()
        recorded.page.evaluate(SAVE_STATE)
    assert before
    assert after == before
    assert [cell.outputs for cell in (*content.cells[3:54], content.cells[-1])] == [[]] * 52
