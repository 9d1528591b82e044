"""The comparison widget, driven as a user would."""

from playwright.sync_api import expect

CELL = "x = np.arange(4.0)\nfor i in range(15):\n    x = np.sqrt(x + {})\n"


def test_from_the_first_divergence_to_any_tensor(notebook):
    notebook.run(f"%%graphrun -q -o before\n{CELL.format(1)}")
    notebook.run(f"%%graphrun -q -o after\n{CELL.format(2)}")
    widget = notebook.widget("%tfdbg compare before")
    expect(widget.locator(".nbd-card")).to_contain_text("First divergence at x + 2")
    selected = widget.locator(".nbd-pair[aria-selected]")
    expect(selected).to_contain_text("An argument changed: 1 → 2")

    widget.locator(".nbd-bar").last.click()
    expect(selected).to_contain_text("x_1:0[14]")
    widget.get_by_role("grid").press("ArrowUp")
    expect(selected).to_contain_text("x_1/Add:0[14]")
    widget.get_by_label("Filter").press_sequentially("arange")
    expect(widget.locator(".nbd-pair")).to_have_count(2)

    as_value = notebook.widget("nbdebug.compare(after, after)")
    expect(as_value.locator(".nbd-card")).to_contain_text("No difference")
