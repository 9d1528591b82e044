import re

from playwright.sync_api import expect

LOOP = """%%graphrun
import pathlib, time, warnings
for step in range(5000):
    loss = -np.exp(-np.ones(3) * step / 50).mean()
    time.sleep(0.02)
    if step % 20 == 0:
        print(step, end=";")
        warnings.warn("shown once")
    if pathlib.Path("enough").exists():
        break
"""


def step_of(card):
    return int(re.search(r"Step ([\d,]+)", card.inner_text())[1].replace(",", ""))


def test_progress_shows_while_a_cell_runs_and_leaves_nothing(notebook):
    notebook.run("%watch loss")
    cell = notebook.start(LOOP)
    card, signal = cell.locator(".nbd-progress"), notebook.path.with_name("enough")
    try:
        expect(card).to_contain_text("of 5,000")
        expect(card).to_contain_text("steps/s")
        expect(card.locator(".nbd-traces")).to_contain_text("loss")
        expect(card.locator(".nbd-traces b")).to_have_text(re.compile(r"^-\d"))
        # A warning that is shown once must stay so, however many reports come in between.
        expect(cell.locator(".jp-OutputArea")).to_contain_text(f"{step_of(card) // 20 * 20 + 40};")
    finally:
        signal.touch()
        notebook.finish()
        signal.unlink()
        notebook.run("%watch --clear")
    expect(notebook.page.locator(".nbd-progress")).to_have_count(0)
    *streams, static, _panel = notebook.save().cells[-2].outputs
    assert {output.output_type for output in streams} == {"stream"}
    assert "".join(output.text for output in streams).count("UserWarning") == 1
    assert "text/html" in static.data


def test_stop_interrupts_the_cell_and_shows_the_record_so_far(notebook):
    cell = notebook.start(LOOP.replace("    time.sleep", "    print('\\n' * 9)\n    time.sleep"))
    stop = cell.get_by_role("button", name="Stop")
    expect(cell.locator(".jp-OutputArea")).to_contain_text("100;")
    expect(stop).to_be_in_viewport()
    stop.dblclick()
    notebook.finish()
    expect(cell.locator(".nbd-verdict")).to_contain_text("Interrupted")
    expect(cell).to_contain_text("KeyboardInterrupt")
    expect(notebook.page.locator(".nbd-progress")).to_have_count(0)
