"""Tables in the panel, driven as a user would."""

from playwright.sync_api import expect

from tests.display.tables import MERGE

WIDE = """import pandas as pd
wide = pd.DataFrame(np.ones((3, 10_000)), index=["<img src=x>", "b", "c"]).add_prefix("<b>c")
wide.iloc[0, 7777] = np.inf
nbdebug.show(wide)"""


def test_the_bad_rows_of_a_merge_come_first(notebook):
    panel = notebook.widget(f"%%graphrun\n{MERGE}")
    expect(panel.locator(".nbd-card")).to_contain_text("No match for 30 of 90 rows")
    expect(panel.locator(".nbd-statistics")).to_contain_text("Rows in90, 3Rows out90")
    sheet = panel.locator(".nbd-sheet")
    labels, first = sheet.locator("tbody th"), sheet.locator("tbody tr").first
    expect(sheet.get_by_role("button", name="Bad rows 30")).to_have_attribute(
        "aria-pressed", "true"
    )
    expect(labels).to_have_text([str(3 * at) for at in range(8)])
    expect(first.locator("td")).to_have_text(["'north '", "0", "NA", "NaN"])
    expect(first.locator(".nbd-nan")).to_have_count(1)  # the note is only missing

    sheet.get_by_label("Next rows").click()
    expect(labels.first).to_have_text("24")
    sheet.get_by_role("button", name="First rows").click()
    expect(labels).to_have_text([str(at) for at in range(8)])
    sheet.get_by_title("region", exact=True).click()
    expect(panel.locator(".nbd-top-values")).to_contain_text("'north '30")

    panel.locator(".nbd-origin").get_by_role("button", name="rates").click()
    expect(first.locator("td")).to_have_text(["north", "0.1"])


def test_a_wide_table_shows_its_bad_column_first_and_markup_as_text(notebook):
    sheet = notebook.widget(WIDE).locator(".nbd-sheet")
    names = sheet.locator("thead b")
    expect(names.first).to_have_text("<b>c7777")
    expect(sheet.locator("tbody th")).to_have_text(["<img src=x>"])
    sheet.get_by_label("Find a column").press_sequentially("c9998")
    expect(names).to_have_text(["<b>c9998"])
    assert max(notebook.message_sizes[-5:]) < 50_000


def test_a_labelled_array_reads_out_its_labels(notebook):
    cell = """import xarray as xr
nbdebug.show(xr.DataArray(np.eye(2), {"town": ["Hull", "York"], "year": [2020, 2021]}))"""
    viewer = notebook.widget(cell)
    viewer.locator(".nbd-cells i").last.hover()
    expect(viewer.locator(".nbd-readout")).to_have_text("[town=York, year=2021] = 1.0")
