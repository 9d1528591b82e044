"""PyTorch's and JAX's Runs in the displays: the Layers view, phases, late checks and `compare`."""

import subprocess
import sys

import numpy as np
import pytest

import nbdebug
from nbdebug import widgets
from nbdebug.analysis.coverage import coverage
from nbdebug.analysis.inspection import list_tensors
from nbdebug.arrays import devices
from nbdebug.display import static, text
from nbdebug.display.views.overview import ALL_TABS, Overview
from nbdebug.display.views.subjects import as_tensor
from nbdebug.graph import Session
from nbdebug.run.errors import InputError
from tests.display.browser_end import act, change, labels
from tests.support import record_source

torch = pytest.importorskip("torch")

START = """
import torch
from torch import nn
torch.manual_seed(0)
x = torch.randn(8, 4)
def mlp(): return nn.Sequential(nn.Linear(4, 6), nn.ReLU(), nn.Linear(6, 2))
"""
TRAINING = """
model, teacher, scale = mlp(), mlp().requires_grad_(False), torch.ones(2, requires_grad=True)
optimizer = torch.optim.SGD([*model.parameters(), scale], 0.1)
for step in range(5):
    before = model[0].weight.detach().clone()
    loss = (model(x) * scale - teacher(x)).square().mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    with torch.no_grad():
        model(x * 100)
"""
BROKEN = """
model = mlp()
optimizer = torch.optim.SGD(model.parameters(), 0.1)
for step in range(4):
    loss = (model(x) * (step != 2)).square().sum().sqrt()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
"""
DEEP = """
model = nn.Sequential(*[part for _ in range(75) for part in (nn.Linear(4, 4), nn.Tanh())])
model(x).sum().backward()
"""


def record(source):
    return record_source(START + source)


def lines_of(panel):
    return {(line["model"], line["name"]): line for line in panel.view_data("layers")["lines"]}


@pytest.fixture(scope="module")
def training():
    return record(TRAINING)


def test_the_figures_are_those_of_the_last_training_step(training):
    run, names = training
    lines = lines_of(widgets.Panel(run, tab="layers"))
    assert list(lines) == [(m, n) for m in ("model", "teacher") for n in "012"] + [("", "scale")]
    layer, before = names["model"][0], names["before"]
    activations = run["model/0/linear:0[4]"]
    expected = [
        np.sqrt(np.mean(activations**2)),
        layer.weight.grad.square().mean().sqrt().item(),
        ((layer.weight - before).norm() / before.norm()).item(),
    ]
    charts = lines["model", "0"]["charts"]
    assert [float(chart["figure"]) for chart in charts] == pytest.approx(expected, rel=0.05)
    assert [len(chart["points"]) for chart in charts] == [5, 5, 5]
    assert lines["model", "1"]["zeros"] == f"{np.mean(activations <= 0):.0%}"
    assert lines["teacher", "0"]["mark"] == "frozen"
    assert [bool(chart) for chart in lines["", "scale"]["charts"]] == [False, True, True]


def test_a_chart_leads_to_its_tensor_and_lines_can_be_chosen(training):
    panel = widgets.Panel(training[0], tab="layers")
    act(panel, "select_in_layer", ["0.weight.grad", 0.3])
    assert (panel.selected, panel.step) == ("0.weight.grad:0[1]", 1)
    change(panel, _layer_filter="model.2", _each_parameter=True)
    assert [name for _, name in lines_of(panel)] == ["2", "2.weight", "2.bias"]
    for tab in ALL_TABS:
        change(panel, tab=tab)
    assert panel.command == "layer" and panel.view_data("profile_options")["hasLayers"]


def test_gradients_are_seen_to_go_bad_before_activations():
    panel = widgets.Panel(record(BROKEN)[0], tab="layers")
    charts = lines_of(panel)["model", "0"]["charts"]
    assert [(chart["figure"], chart["since"]) for chart in charts] == [
        ("NaN", f"step {step}") for step in (3, 2, 2)
    ]
    act(panel, "select_in_layer", ["0.weight.grad", None])
    assert panel.step == 2


def test_a_deep_network_opens_on_its_layers_and_static_output_is_cut():
    overview = Overview(record(DEEP)[0])
    panel = widgets.Panel(overview)
    assert panel.tab == "layers" and len(lines_of(panel)) == 150
    assert lines_of(panel)["model", "0"]["mark"] == "vanishing"
    for output in (text.overview_text(overview), static.overview_html(overview)):
        assert " of 150 lines" in output and "model.149" in output and "Update /" not in output


def test_other_runs_have_no_such_tab():
    overview = Overview(record("y = x + 1")[0])
    assert "layers" not in overview.tabs
    assert "no PyTorch module" in text.overview_text(overview, "layers")


def test_a_saved_run_shows_its_layers_without_torch(training, tmp_path):
    path = tmp_path / "training.run"
    nbdebug.save_run(training[0], path)
    program = (
        "import sys; sys.modules['torch'] = None; import nbdebug; "
        "run = nbdebug.load_run(sys.argv[1]); "
        "nbdebug.show(run, tab='layers'); nbdebug.profile(run, 'layer -step all')"
    )
    command = [sys.executable, "-X", "utf8", "-c", program, str(path)]
    output = subprocess.run(command, capture_output=True, encoding="utf-8", check=True).stdout
    assert text.overview_text(Overview(training[0]), "layers") in output
    assert nbdebug.profile(training[0], "layer -step all -output none").text in output


def test_the_table_filters_by_phase_and_layer_and_starts_with_the_forward_pass(training):
    table = widgets.TensorTable(training[0], filter="phase:update layer:model.2")
    assert table.view_data("table")["phases"] == ["forward", "backward", "update"]
    assert labels(table) == ["2.weight", "2.bias"]
    change(table, filter="phase:back layer:1")
    (row,) = (line["row"] for line in table.view_data("table")["lines"] if "row" in line)
    assert row["expression"].startswith("gradient of F.relu(")
    assert not any("phase" in tensor.node.attributes for tensor in Overview(training[0]).top)


def test_a_late_check_is_never_shown_as_a_count(monkeypatch):
    exact = record("y = torch.log(x)")[0]
    monkeypatch.setattr(devices, "HOSTS", set())
    late = record("y = torch.log(x)")[0]
    overview = Overview(late)
    for output in (text.overview_text(overview), static.overview_html(overview)):
        assert "has NaN" in output and "1 NaN" not in output
    assert widgets.Panel(late).view_data("detail")["statistics"][0] == ["NaN", "some", "nan"]
    assert [row.counted for row in list_tensors(late) if row.nan] == [False]
    assert nbdebug.compare(exact, late).first_divergence is None


def test_live_tensors_can_be_shown_and_compared():
    weights = torch.tensor([1.5, -2.0], requires_grad=True)
    for tensor in (weights, weights.bfloat16()):
        assert as_tensor(tensor).value.tolist() == [1.5, -2.0]
    assert nbdebug.compare({"w": weights}, {"w": weights * 2}).first_divergence is not None
    with pytest.raises(InputError, match="Cannot show this Tensor"):
        as_tensor(torch.empty(2, device="meta"))


@pytest.fixture
def port():
    """A torch Run, and its input and weights for another library."""
    run, names = record("model = mlp()\nscores = model(x)")
    values = [names["x"], *names["model"].parameters()]
    arrays = (value.detach().numpy().copy() for value in values)
    return run, dict(zip(("data", "w1", "b1", "w2", "b2"), arrays, strict=True))


@pytest.mark.parametrize(("floor", "first"), [(0, None), (0.05, "h")])
def test_a_numpy_port_is_paired_by_its_values(port, floor, first):
    run, arrays = port
    source = f"import numpy as np\nh = np.maximum(data @ w1.T + b1, {floor})\nout = h @ w2.T + b2"
    comparison = nbdebug.compare(run, record_source(source, arrays)[0])
    pairs = {row.a.node.name: row.b.node.name for row in comparison if row.a and row.b}
    assert (pairs["model/1/Relu"], pairs["model/2/linear"]) == ("h", "out")
    divergence = comparison.first_divergence
    assert (divergence and divergence.b.node.name) == first


def test_an_onnx_port_differs_at_its_changed_weight(port, tmp_path):
    onnx = pytest.importorskip("onnx")
    run, arrays = port
    data = arrays.pop("data")
    arrays["b2"][0] += 0.01
    graph = onnx.parser.parse_graph(
        """net (float[8, 4] data) => (float[8, 2] out) {
            z = Gemm <transB = 1> (data, w1, b1)
            h = Relu (z)
            out = Gemm <transB = 1> (h, w2, b2)
        }"""
    )
    graph.initializer.extend(onnx.numpy_helper.from_array(v, name) for name, v in arrays.items())
    opsets = [onnx.helper.make_opsetid("", 17)]
    onnx.save(onnx.helper.make_model(graph, opset_imports=opsets), tmp_path / "net.onnx")
    source = "Session(graph=graph).run('out', {'data': data})"
    names = {"Session": Session, "graph": nbdebug.load_graph(tmp_path / "net.onnx"), "data": data}
    comparison = nbdebug.compare(run, record_source(source, names)[0])
    assert comparison.first_divergence.a.node.name == "2.bias"
    agreeing = {row.a.node.name for row in comparison if row.status in ("same", "close")}
    assert {"model/0/linear", "model/1/Relu"} <= agreeing


def test_a_jitted_call_is_profiled_without_its_replay():
    pytest.importorskip("jax")
    source = "import jax, jax.numpy as jnp\ny = jax.jit(lambda v: jnp.log(v - 2))(jnp.ones(2))"
    run = record_source(source)[0]
    report = nbdebug.profile(run, "op -select micros,float_ops -output none")
    assert "Log" in {node.op_type for node in run.nodes.values()}
    assert "Log" not in report.text and "queueing" in report.text


def test_the_all_clear_mentions_training_only_after_a_backward_pass():
    forward = record_source(f"{START}\nloss = mlp()(x).sum()")[0]
    trained = record_source(f"{START}\nmlp()(x).sum().backward()")[0]
    assert "Training" not in " ".join(coverage(forward))
    assert "Training was also checked" in " ".join(coverage(trained))
