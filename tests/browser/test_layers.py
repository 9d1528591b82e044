"""A network in the panel, driven as a user would."""

import pytest
from playwright.sync_api import expect

pytest.importorskip("torch")

from tests.display.test_networks import BROKEN, START


def test_layers_lead_to_tensors_and_phases_filter_the_table(notebook):
    notebook.run(START)
    panel = notebook.widget(f"%%graphrun{BROKEN}")
    panel.get_by_label("Phase").select_option("update")
    expect(panel.get_by_label("Filter")).to_have_value("phase:update")
    expect(panel.locator(".nbd-count")).to_contain_text("4 of")

    panel.get_by_role("tab", name="Layers").click()
    expect(panel.get_by_role("rowheader")).to_have_text(["0linear", "1Relu", "2linear"])
    panel.locator("[data-node='0.weight.grad'] .nbd-latest").click()
    expect(panel.locator(".nbd-side .nbd-title")).to_have_text("0.weight.grad")
    notebook.page.keyboard.press("ArrowDown")
    expect(panel.locator(".nbd-side .nbd-title")).to_have_text("2.weight.grad")
    expect(panel.locator("[data-node='2.weight.grad']")).to_have_attribute("aria-pressed", "true")
    panel.get_by_role("button", name="each parameter").click()
    expect(panel.get_by_role("rowheader")).to_have_count(7)

    panel.get_by_role("tab", name="Profile").click()
    expect(panel.locator(".nbd-tree .nbd-header")).to_contain_text("ForwardBackward")
