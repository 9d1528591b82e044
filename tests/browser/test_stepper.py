"""The stepper's widget, driven as a user would."""

import pytest
from playwright.sync_api import expect

from tests.support import example

SHIFTED = "value - value.max(axis=1, keepdims=True)"


@pytest.fixture
def stepper(notebook):
    quiet = "np.seterr(all='ignore')\n"
    notebook.run(
        f"%%graphrun\n{example('softmax_classifier')}".replace("rng =", f"{quiet}rng =", 1)
    )
    return notebook.widget("%tfdbg invoke_stepper -o stepper")


def press(stepper, name):
    stepper.get_by_role("button", name=name, exact=True).click()


def node(stepper, name):
    return stepper.locator(f"[data-node='gradients/{name}']")


def test_shifted_logits_make_the_nan_of_step_10_go_away(notebook, stepper):
    expect(stepper.locator(".nbd-heading")).to_contain_text("Step 10: 0 of")
    press(stepper, "Stop at NaN or inf")
    press(stepper, "Continue")
    expect(stepper.locator(".nbd-main-line u")).to_have_text("np.exp(z)")
    expect(node(stepper, "softmax/e")).to_contain_text("2 inf")

    press(stepper, "gradients/probs/MatMul")
    expect(stepper.locator(".nbd-main-line u")).to_have_text('hidden @ p["W2"]')
    box = stepper.get_by_label("Expression to inject")
    box.fill("value[:3]")
    press(stepper, "Inject")
    expect(stepper.locator(".nbd-inject + * [role=alert]")).to_contain_text("has shape (3, 4)")
    box.fill("")
    cells = notebook.page.locator(".jp-Notebook .jp-Cell")
    cell_count = cells.count()
    box.press_sequentially(SHIFTED)
    box.press("Enter")
    expect(stepper.locator(".nbd-outcome")).to_contain_text("No NaN or inf is left")
    before, after = stepper.locator("[data-tensor='gradients/softmax/RealDiv:0'] .nbd-state").all()
    expect(before).to_have_text("2 NaN")
    expect(after).to_have_text("0 to 1")

    press(stepper, "Continue")
    expect(stepper.locator(".nbd-said")).to_have_text("Reached the end.")
    expect(stepper.get_by_role("listbox").locator(".nbd-badge")).to_have_count(0)
    # The letters that were typed are also notebook shortcuts.
    expect(cells).to_have_count(cell_count)
    bad = "len(stepper.to_run().tensors(tensor_filter='has_inf_or_nan'))"
    assert notebook.printed(f"{bad}, np.isnan(params['W1']).all()") == "0 True"


def test_keys_breakpoints_and_text_commands_move_the_same_pointer(notebook, stepper):
    pointer = stepper.locator("[aria-current]")
    node(stepper, "hidden").get_by_role("button").click()
    notebook.settle()
    notebook.page.keyboard.press("c")
    expect(pointer).to_contain_text("probs/MatMul")
    notebook.page.keyboard.press("s")
    expect(pointer).to_contain_text("softmax/e")
    notebook.run("%tfdbg step -t 2")
    expect(pointer).to_contain_text("softmax/RealDiv")
    press(stepper, "Back")
    expect(pointer).to_contain_text("softmax/Sum")
