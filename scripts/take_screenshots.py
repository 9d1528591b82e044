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
README = (ROOT / "README.md").read_text(encoding="utf-8")
EXACT_COLOURS = 32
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


def save(notebook, element, name):
    notebook.settle()
    notebook.page.mouse.move(0, 0)
    picture = Image.open(io.BytesIO(element.screenshot())).convert("RGB")
    with_palette(picture).save(IMAGES / f"{name}.png", optimize=True)


def take_always_on(notebook):
    """The cells are the README's."""
    first, *cells, question = re.findall(r"```python\n(.*?)\n```", README, re.DOTALL)[:4]
    notebook.run(first)
    save(notebook, notebook.widget(cells[0]), "alert")
    notebook.run(cells[1])
    save(notebook, notebook.widget(question), "why")
    notebook.run("%graphrun off")


def take_layers(notebook):
    notebook.run(NETWORK)
    panel = notebook.widget(TRAINING)
    panel.get_by_role("tab", name="Layers").click()
    panel.locator("[data-node='3.weight.grad'] .nbd-course").click()
    save(notebook, panel.get_by_role("tabpanel"), "layers")


def take_all(notebook):
    take_always_on(notebook)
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
    with (
        tempfile.TemporaryDirectory() as folder,
        start_lab(Path(folder)) as lab,
        lab.open(width=1280, height=1400, scale=1.5) as notebook,
    ):
        take_all(notebook)


if __name__ == "__main__":
    main()
