"""Retake the panel's pictures in docs/images. Needs Chromium, PyTorch and the `test` extra."""

import io
import re
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image

from tests.browser.lab import ROOT, start_lab
from tests.support import example

IMAGES = ROOT / "docs" / "images"
GUIDE = (ROOT / "docs" / "always-on.md").read_text(encoding="utf-8")
EXACT_COLOURS = 32
MARGIN = 4  # pixels
NETWORK = """import torch
from torch import nn
torch.manual_seed(0)
x, labels = torch.randn(64, 8), torch.arange(64) % 3
model = nn.Sequential(
    nn.Linear(8, 32), nn.LayerNorm(32), nn.ReLU(), nn.Linear(32, 32), nn.ReLU(), nn.Linear(32, 3)
)
optimizer = torch.optim.Adam(model.parameters(), 0.01)"""
TRAINING = """%%graphrun
for step in range(40):
    scores = model(x)
    loss = nn.functional.cross_entropy(scores, labels)
    if step >= 30:
        loss = loss + (scores - scores.detach()).square().sum().sqrt()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()"""


def with_palette(picture):
    """256 colours. The commonest stay exact, since a quantiser merges the pale tints."""
    pixels = np.asarray(picture)
    counts = sorted(picture.getcolors(pixels.size), reverse=True)
    exact = [colour for _, colour in counts[:EXACT_COLOURS]]
    rough = picture.quantize(256 - len(exact), Image.Quantize.FASTOCTREE)
    indices = np.asarray(rough) + len(exact)
    for at, colour in enumerate(exact):
        indices[(pixels == colour).all(axis=-1)] = at
    result = Image.fromarray(indices)
    result.putpalette([*np.ravel(exact).tolist(), *rough.getpalette()][: 3 * 256])
    return result


def write(screenshot, name):
    picture = Image.open(io.BytesIO(screenshot)).convert("RGB")
    with_palette(picture).save(IMAGES / f"{name}.png", optimize=True)


def save(notebook, element, name):
    notebook.settle()
    notebook.page.mouse.move(0, 0)
    write(element.screenshot(), name)


def take_always_on(notebook):
    """The cells are the manual's. The first picture shows them too, as the README's opening."""
    switch, faulty, later, question = re.findall(r"```python\n(.*?)\n```", GUIDE, re.DOTALL)[:4]
    first, card = notebook.run(switch), notebook.widget(faulty)
    notebook.run(later)
    notebook.settle()
    top, bottom = first.bounding_box(), card.bounding_box()
    area = {**top, "height": bottom["y"] + bottom["height"] + MARGIN - top["y"]}
    write(notebook.page.screenshot(clip=area), "alert")
    save(notebook, notebook.widget(question), "why")


def take_layers(notebook):
    notebook.run(NETWORK)
    panel = notebook.widget(TRAINING)
    panel.get_by_role("tab", name="Layers").click()
    panel.locator("[data-node='3.weight.grad'] .nbd-course").click()
    save(notebook, panel.get_by_role("tabpanel"), "layers")


def take_all(notebook):
    notebook.run("%load_ext nbdebug")
    panel = notebook.widget(f"%%graphrun\n{example('softmax_classifier')}")
    save(notebook, panel, "verdict")
    for tab in ("source", "graph", "timeline"):
        if tab == "timeline":
            notebook.set_theme("Dark")
        panel.get_by_role("tab", name=tab).click()
        save(notebook, panel.get_by_role("tabpanel"), tab)
    notebook.set_theme("Light")
    save(notebook, notebook.widget(f"%%graphrun -p\n{example('mlp')}"), "profile")
    take_layers(notebook)


def main():
    IMAGES.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as folder, start_lab(Path(folder)) as lab:
        with lab.open(width=1100, height=1400, scale=1.5) as notebook:
            take_always_on(notebook)
        with lab.open(width=1280, height=1400, scale=1.5) as notebook:
            take_all(notebook)


if __name__ == "__main__":
    main()
