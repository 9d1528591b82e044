"""PyTorch's programs in the profiler: FLOPs against PyTorch's own counter, and the layer view."""

import pytest

import nbdebug
from tests.support import record_source, run_source

torch = pytest.importorskip("torch")

START = """
import torch
from torch import nn
import torch.nn.functional as F
torch.manual_seed(0)
def r(*shape): return torch.randn(*shape, requires_grad=True)
"""
TRAINING = """
class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.blocks = nn.ModuleList([nn.Sequential(nn.Linear(6, 6), nn.Tanh()) for _ in range(2)])
        self.out, self.tied = nn.Linear(6, 2), nn.Linear(6, 2, bias=False)
        self.tied.weight = self.out.weight
    def forward(self, x):
        for block in self.blocks:
            x = block(x)
        return self.out(x) + self.tied(x)
model, scale, x = Net(), r(2), torch.randn(5, 6)
optimizer = torch.optim.SGD([*model.parameters(), scale], 0.1)
for step in range(3):
    optimizer.zero_grad()
    (model(x) * scale).sum().backward()
    optimizer.step()
"""


def namespace():
    names = {}
    run_source(START, names)
    return names


def rows_of(run, command):
    report = nbdebug.profile(run, f"{command} -step all -output none")
    return {row.name: row for row, _ in report.root.walk()}


def flops_of(source):
    """Ours and PyTorch's, which counts only products, and only those of its plain kernels."""
    from torch.nn.attention import SDPBackend, sdpa_kernel
    from torch.utils.flop_counter import FlopCounterMode

    run = record_source(source, namespace())[0]
    with (
        sdpa_kernel(SDPBackend.MATH),
        pytest.MonkeyPatch.context() as patch,
        FlopCounterMode(display=False) as counter,
    ):
        patch.setattr(torch.backends.mkldnn, "enabled", False)
        exec(source, namespace())
    return rows_of(run, "scope")["_TFProfRoot"].total.float_ops, counter.get_total_flops()


# PyTorch leaves out the adding of a bias, and the sum that gives its gradient.
@pytest.mark.parametrize(
    ("expression", "forward_bias", "backward_bias"),
    [
        ("F.linear(r(5, 3), r(4, 3))", 0, 0),
        ("F.linear(r(2, 5, 3), r(4, 3), bias=r(4))", 40, 36),
        ("nn.Linear(3, 3)(torch.ones(3, 3))", 9, 6),
        ("torch.addmm(r(4), r(5, 3), r(3, 4))", 20, 16),
        ("torch.addmm(r(3, 3), r(3, 3), r(3, 3))", 9, 0),
        ("torch.baddbmm(r(2, 5, 4), r(2, 5, 3), r(2, 3, 4))", 40, 0),
        ("r(5, 3) @ r(3, 4)", 0, 0),
        ("torch.ones(2, 5, 3) @ r(3, 4)", 0, 0),
        ("torch.bmm(r(2, 5, 3), r(2, 3, 4))", 0, 0),
        ("torch.einsum('bij,bjk->bik', r(2, 5, 3), r(2, 3, 4))", 0, 0),
        ("F.conv1d(r(2, 3, 9), r(4, 3, 3), stride=2)", 0, 0),
        ("nn.Conv2d(3, 4, 3)(torch.ones(2, 3, 5, 5))", 72, 68),
        ("F.conv3d(r(1, 2, 4, 4, 4), r(3, 2, 2, 2, 2), padding=1)", 0, 0),
        ("F.conv_transpose2d(r(2, 3, 4, 4), r(3, 5, 2, 2), stride=2)", 0, 0),
        ("F.scaled_dot_product_attention(r(2, 3, 5, 8), r(2, 3, 7, 8), r(2, 3, 7, 8))", 0, 0),
        ("F.scaled_dot_product_attention(r(2, 5, 8), r(2, 7, 8), r(2, 7, 4))", 0, 0),
        ("nn.MultiheadAttention(8, 2)(*[r(5, 3, 8)] * 3)[0]", 0, 0),
        ("nn.MultiheadAttention(8, 2)(*[torch.ones(5, 3, 8)] * 3)[0]", 0, 0),
        (
            "nn.MultiheadAttention(8, 2, kdim=4, vdim=6)(r(5, 8), r(7, 4), r(7, 6))[0]",
            0,
            0,
        ),
    ],
)
def test_products_and_their_gradients(expression, forward_bias, backward_bias):
    ours, theirs = flops_of(f"y = {expression}")
    assert ours == theirs + forward_bias > 0
    ours, theirs = flops_of(f"y = {expression}\ny.backward(torch.ones_like(y))")
    assert ours == theirs + forward_bias + backward_bias


@pytest.mark.parametrize(
    "expression",
    [
        "F.conv2d(r(2, 4, 5, 5), r(6, 2, 3, 3), groups=2)",
        "nn.LSTM(3, 4, num_layers=2, bidirectional=True)(r(5, 2, 3))",
        "nn.GRU(3, 4, batch_first=True)(r(2, 5, 3))",
        "nn.RNN(3, 4)(nn.utils.rnn.pack_padded_sequence(r(5, 2, 3), [5, 2]))",
        "nn.LSTMCell(3, 4)(r(2, 3))",
    ],
)
def test_forward_ops(expression):
    ours, theirs = flops_of(f"y = {expression}")
    assert ours == theirs > 0


@pytest.fixture(scope="module")
def training():
    return record_source(TRAINING, namespace())[0]


def test_the_layer_view_follows_the_model_and_loses_no_time(training):
    rows = rows_of(training, "layer")
    assert list(rows)[1:7] == [
        *("model", "model.blocks", "model.blocks.0"),
        *("model.blocks.0.0", "model.blocks.0.1", "model.blocks.1"),
    ]
    whole, first = rows["_TFProfRoot"].total, rows["model.blocks.0.0"].total
    assert whole == rows_of(training, "scope")["_TFProfRoot"].total
    assert (first.params, rows["model"].total.params, whole.params) == (42, 98, 100)
    assert first.forward_micros + first.backward_micros == first.micros > first.forward_micros > 0
    assert (first.float_ops, first.uncounted) == (3 * (2 * 360 + 30 + 24), 0)
    assert rows["(optimizer)"].total.known_float_ops is None


def test_the_layer_view_says_what_it_does_not_know(training):
    text = nbdebug.profile(training, "layer -output none").text
    lines = {line.split()[0]: line for line in text.splitlines() if line}
    assert "forward time  backward time" in lines["layer"]
    assert "unknown" in lines["(optimizer)"]
    assert ">" in lines["model.blocks.0.1"] and ">" not in lines["model.blocks.0.0"]
    assert "TanhBackward0" in lines["Uncounted"]


def test_the_scope_view_has_parameters_under_their_layers(training):
    rows = rows_of(training, "scope")
    assert rows["model/blocks.1/0"].total.params == 42
    assert "blocks.1.0.weight.grad" in [row.name for row in rows["model/blocks.1/0"].children]
    trained = rows_of(training, "scope -account_type_regexes _trainable_variables")
    assert trained["_TFProfRoot"].total.params == 100


def test_a_run_with_no_modules_says_so():
    run = record_source("y = r(2) * 2", namespace())[0]
    assert "has no layers" in nbdebug.profile(run, "layer -output none").text
