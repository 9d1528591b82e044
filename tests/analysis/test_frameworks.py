"""The verdict on PyTorch and JAX, and on the gradients of graphs."""

import json
import re
import sys

import numpy as np
import pytest

import nbdebug
import nbdebug.graph as ng
from tests.support import DATA, record_source, run_source

pytestmark = pytest.mark.filterwarnings("ignore")

PROGRAMS = DATA / "frameworks"
EXPECTED = json.loads((PROGRAMS / "expected.json").read_text("utf-8"))


def cases_of(library):
    start, *cases = (PROGRAMS / f"{library}.txt").read_text("utf-8").split("\n## ")
    named = (case.split("\n", 1) for case in cases)
    return {f"{library}: {name}": start + text for name, text in named}


CASES = cases_of("torch") | cases_of("jax")


def alarms(run):
    return [finding for finding in nbdebug.diagnose(run) if finding.severity != "note"]


def text_of(finding):
    return f"{finding.title} {finding.message} {finding.remedy}"


def run_of(name):
    pytest.importorskip(EXPECTED[name]["library"])
    return record_source((PROGRAMS / f"{name}.py").read_text("utf-8"))[0]


@pytest.mark.parametrize("name", EXPECTED)
def test_a_program_gets_its_label(name):
    run, label = run_of(name), EXPECTED[name]
    found = [(finding.kind, finding.line) for finding in alarms(run)]
    assert found == ([] if label["kind"] == "healthy" else [(label["kind"], label["line"])])
    assert run.unchecked == []


@pytest.mark.parametrize("name", CASES)
def test_a_case_gets_its_label_also_when_saved(name, tmp_path):
    pytest.importorskip(name.partition(":")[0])
    text = CASES[name]
    marked = [(re.search("# <- (.*)", code), n) for n, code in enumerate(text.split("\n"), 1)]
    run = record_source(text)[0]
    found = alarms(run)
    assert [(f"{f.severity} {f.kind}", f.line) for f in found] == [
        (label[1], line) for label, line in marked if label
    ], list(map(text_of, found))
    for part in re.findall("# says (.*)", text):
        assert part in text_of(found[0])
    nbdebug.save_run(run, tmp_path / "run")
    saved = alarms(nbdebug.load_run(tmp_path / "run"))
    assert [(f.kind, f.line, f.phase, f.first_index, f.remedy) for f in saved] == [
        (f.kind, f.line, f.phase, f.first_index, f.remedy) for f in found
    ]


@pytest.mark.parametrize(
    ("name", "expression", "count"),
    [("face_embeddings", "torch.sqrt(squared)", 12), ("hanging_chain", "jnp.linalg.norm(", 6)],
)
def test_a_backward_fault_stands_at_its_forward_expression(name, expression, count):
    (finding,) = alarms(run_of(name))
    assert finding.expression.startswith(expression)
    assert (finding.phase, finding.step, finding.count) == ("backward", 0, count)
    assert finding.first_index == (0, 0)
    assert finding.operands[0][1] == "0.0"
    assert finding.causes[-1].kind == "zero"


@pytest.mark.parametrize(
    ("library", "work"),
    [
        ("torch", "torch.ones(2, requires_grad=True).sum().backward()"),
        ("jax", "jax.jit(lambda v: v[1] + 1)(jax.numpy.ones(2))"),
    ],
)
def test_the_first_tensor_imports_nothing(library, work, monkeypatch):
    """Or else a loop over `sys.modules` would raise."""
    start = {library: pytest.importorskip(library), "sys": sys}
    run_source(work, dict(start))  # for the library's own late imports
    sources = {"nbdebug.sources.pytorch.source", "nbdebug.sources.jax.source"}
    for name in (*sources, "jax.extend.core"):
        monkeypatch.delitem(sys.modules, name, raising=False)
    with monkeypatch.context() as without:
        for name in ("torch", "jax"):
            without.delitem(sys.modules, name, raising=False)
        record_source("x = 1")
        assert sources.isdisjoint(sys.modules)
    run = record_source(f"for name in sys.modules:\n    if name == 'sys': {work}", start)[0]
    assert run.nodes


def test_a_forward_fault_says_so():
    assert alarms(run_of("token_decoder"))[0].phase == "forward"


def test_scopes_parameters_and_gradients_have_the_models_own_names():
    torch = pytest.importorskip("torch")
    run, found = record_source("""\
import torch
from torch import nn
class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.encoder = nn.TransformerEncoder(nn.TransformerEncoderLayer(4, 2, 8, 0.0), 1)
    def forward(self, x):
        return self.encoder(x)
model, x = Net(), torch.randn(3, 2, 4)
weight = model.encoder.layers[0].linear1.weight
first, optimizer = weight.detach().clone(), torch.optim.SGD(model.parameters(), 0.5)
optimizer.zero_grad()
(model(x) * x).sum().backward()
optimizer.step()
""")
    name, weight = "encoder.layers.0.linear1.weight", found["weight"]
    assert np.array_equal(run[name], weight.tolist())
    assert np.array_equal(run[f"{name}/initial"], found["first"].tolist())
    assert np.array_equal(run[f"{name}.grad"], weight.grad.tolist())
    ((_, _, ratio),) = run.nodes[name].attributes["update_ratios"]
    assert ratio == pytest.approx(
        float(0.5 * weight.grad.norm() / torch.norm(found["first"])), 1e-3
    )
    product = run.nodes["model/encoder/layers.0/linear1/linear"]
    assert (product.span.line, product.expression) == (8, "self.encoder(x)")
    assert product.attributes["layer"] == "model.encoder.layers.0.linear1"


def test_a_jitted_calls_pytrees_are_named_by_path():
    pytest.importorskip("jax")
    run, found = record_source("""\
import jax, jax.numpy as jnp
step = jax.jit(lambda p: ({"dense": [p["w"] * 2, p["w"] + 1]}, p["w"].sum()))
new, total = step({"w": jnp.arange(3.0)})
""")
    assert run["new.dense.1"].tolist() == [1, 2, 3]
    assert run["total"] == found["total"] == 3


def test_a_replay_that_disagrees_says_so():
    pytest.importorskip("jax")
    run, found = record_source("""\
import jax, jax.numpy as jnp
w = jax.random.uniform(jax.random.key(0), (1000,))
root = jax.jit(lambda w, y: jnp.sqrt(w * w - y))(w, w * w)
""")
    if not np.isnan(found["root"]).any():
        pytest.skip("this processor does not fuse the product and the difference")
    assert "the call gives no such value" in alarms(run)[0].message


@pytest.mark.parametrize(
    ("forward", "says"),
    [
        ("ng.sqrt(x * x)", "The slope of a root is infinite at zero"),
        ("ng.where(x > 0, ng.log(x), ng.zeros_like(x))", "`where` guards the value"),
    ],
)
def test_a_graphs_gradient_is_blamed_on_its_forward_op(forward, says):
    text = f"x = ng.constant([0.0, 4.0])\ny = {forward}\nng.Session().run(ng.gradients(y, x))"
    run = record_source(text, {"ng": ng})[0]
    (finding,) = alarms(run)
    assert (finding.kind, finding.line, finding.phase) == ("nan", 2, "backward")
    assert finding.first_index == (0,)
    assert says in text_of(finding)
    assert run.unchecked == []
