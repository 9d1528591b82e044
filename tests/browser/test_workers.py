"""A process pool's tasks in the panel, driven as a user would."""

import pytest
from playwright.sync_api import expect

from tests.display.test_workers import DEFINITIONS, IN_TWO_WORKERS

pytest.importorskip("joblib")


def test_tasks_are_chosen_by_name_and_workers_are_profiled(notebook):
    notebook.run(DEFINITIONS)
    panel = notebook.widget(f"%%graphrun{IN_TWO_WORKERS}")
    task = panel.get_by_label("Task", exact=True)
    expect(task.locator("option:checked")).to_contain_text("f[37] · worker")
    task.select_option(index=0)
    expect(panel.locator(".nbd-side .nbd-origin")).not_to_contain_text("f[37]")
    panel.get_by_label("Worker").select_option(index=1)
    expect(panel.get_by_label("Filter")).not_to_have_value("")

    panel.get_by_role("tab", name="Timeline").click()
    expect(panel.locator(".nbd-readings")).to_contain_text("task f[")
    panel.get_by_role("tab", name="Profile").click()
    panel.get_by_text("By worker").click()
    expect(panel.locator(".nbd-tree")).to_contain_text("(25 other tasks)")
