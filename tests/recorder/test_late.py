"""The path for accelerators, taken on the CPU, and the commands on PyTorch's and JAX's tensors."""

import importlib
import subprocess
import sys
from textwrap import dedent

import numpy as np
import pytest

import nbdebug
from nbdebug.arrays import devices
from nbdebug.recorder.late import LateChecks
from tests.support import record_source
from tests.transparency import assert_transparent, complaints

HEADS = {
    "torch": "import torch as xp\nxp.manual_seed(0)\n",
    "jax": "import jax, jax.numpy as xp\n",
}
FALLING = """\
x = xp.asarray([9.0, 5.5, 7.0])
for step in range(12):
    x = x - 1
    root = xp.sqrt(x)
    total = (root * 2).sum()
"""
TRAINING = """\
w = xp.tensor([9.0, 5.0, 7.0], requires_grad=True)
optimizer = xp.optim.SGD([w], lr=0.0)
for step in range(9):
    optimizer.zero_grad()
    loss = xp.sqrt((w - step) ** 2).sum()
    loss.backward()
    optimizer.step()
"""
HEALTHY = {
    "mask": """
        x = xp.ones((4, 4))
        for step in range(5):
            scores = xp.where(xp.tril(x) > 0, x @ x, float("-inf"))
            out = xp.exp(scores - 4) @ x""",
    "other kinds": "n = xp.arange(5) * 2 > 3\ne = xp.zeros((0, 3)) + 1\nc = xp.ones(2) * 1j",
    "large values": "x = xp.ones(9) * 1e30\nh = xp.ones(70_000, dtype=xp.float16) * 300",
}
HEALTHY_IN_TORCH = {
    "encoder": """
        model = xp.nn.TransformerEncoderLayer(8, 2, 16, batch_first=True)
        optimizer = xp.optim.Adam(model.parameters())
        for step in range(4):
            optimizer.zero_grad()
            mask = xp.nn.Transformer.generate_square_subsequent_mask(5)
            model(xp.randn(3, 5, 8), mask)[..., 0].sum().backward()
            optimizer.step()""",
    "masked_fill": """
        w = xp.randn(4, 4, requires_grad=True)
        for step in range(4):
            scores = (w @ w.T).masked_fill(xp.ones(4, 4).tril() == 0, float("-inf"))
            xp.softmax(scores, -1)[:, 0].sum().backward()""",
    "GradScaler": """
        model, scaler = xp.nn.Linear(6, 3), xp.amp.GradScaler("cpu", 2.0**20)
        optimizer = xp.optim.SGD(model.parameters(), lr=0.1)
        for step in range(10):
            optimizer.zero_grad()
            with xp.autocast("cpu", xp.float16):
                loss = xp.nn.functional.cross_entropy(model(xp.randn(8, 6)), xp.randint(3, (8,)))
            scaler.scale(loss).backward()
            scaler.step(optimizer)
            scaler.update()""",
    "writes": """
        h = xp.empty(4, 4)
        h[:2] = 1
        h[2:] = 2
        h[0] += h[1]
        out = h.bfloat16() * 2""",
}


class Device:
    """Counts what is fetched, and holds each delivery back for `lag` later ones."""

    def __init__(self, library, monkeypatch):
        self.fetches = self.sent = self.waits = self.lag = 0
        kind = importlib.import_module(f"nbdebug.arrays.{library}")._OnDevice
        fetch, send, finish = kind.fetch, kind.send, LateChecks.finish

        def counted_fetch(remote):
            self.fetches += 1
            return fetch(remote)

        def slow_send(remote, summaries):
            self.sent += 1
            delivery, due = send(remote, summaries), self.sent + self.lag

            def wait():
                self.waits += self.sent < due and not self.is_over
                return delivery.wait()

            self.is_over = False
            return devices.Delivery(lambda: self.sent >= due, wait)

        def noted_finish(checks):
            checks._send()
            self.is_over = True
            finish(checks)

        monkeypatch.setattr(devices, "HOSTS", set())
        monkeypatch.setattr(kind, "fetch", counted_fetch)
        monkeypatch.setattr(kind, "send", slow_send)
        monkeypatch.setattr(LateChecks, "finish", noted_finish)


@pytest.fixture(params=HEADS)
def library(request):
    pytest.importorskip(request.param)
    return request.param


@pytest.fixture
def device(library, monkeypatch):
    return Device(library, monkeypatch)


@pytest.fixture(params=["host", "device"])
def anywhere(request, library, monkeypatch):
    if request.param == "device":
        Device(library, monkeypatch)


def only(library):
    return pytest.mark.parametrize("library", [library], indirect=True)


def record(library, body, **options):
    return record_source(HEADS[library] + dedent(body), **options)


def same(library, body, **options):
    assert "exception" not in assert_transparent(HEADS[library] + dedent(body), **options)
    return nbdebug.last_run()


def places(run):
    return [(each.expression, each.step) for each in complaints(run)]


@pytest.mark.parametrize("lag", [0, 3, 100])
def test_a_nan_is_traced_without_waiting(library, device, lag):
    device.lag = lag
    run = same(library, FALLING)
    assert places(run) == [("xp.sqrt(x)", 5)]
    assert (device.fetches, device.waits) == (0, 0) and device.sent <= 14


def test_a_late_finding_claims_no_count_or_index(library, device):
    run, _ = record(library, "root = xp.sqrt(xp.asarray([1.0, -1, -1]))\nlow = xp.log(xp.zeros(3))")
    assert len(complaints(run)) == 2
    for finding in complaints(run):
        assert (finding.count, finding.first_index) == (None, None)
    assert (run.tensor("low").health.pos_inf, run.tensor("low").health.neg_inf) == (0, 1)


def test_a_device_that_lags_far_behind_is_waited_for(library, device):
    device.lag = 10_000
    run, _ = record(library, FALLING.replace("range(12)", "range(700)"))
    assert places(run) == [("xp.sqrt(x)", 5)] and device.waits


@only("torch")
@pytest.mark.parametrize("lag", [0, 3])
def test_a_nan_of_the_backward_pass(library, device, lag):
    device.lag = lag
    (finding,) = complaints(same(library, TRAINING))
    assert (finding.expression, finding.step) == ("xp.sqrt((w - step) ** 2)", 5)
    assert (finding.phase, device.fetches, device.waits) == ("backward", 0, 0)


@only("jax")
def test_a_jitted_call_that_donates(library, device):
    device.lag = 2
    run = same(
        library,
        """
        fall = jax.jit(lambda x: (x - 1, xp.sqrt(x)), donate_argnums=0)
        x = xp.asarray([9.0, 4.5]) + 0
        for step in range(9):
            x, root = fall(x)""",
    )
    assert places(run) == [("fall(x)", 5)] and not device.fetches


@pytest.mark.parametrize("body", HEALTHY.values(), ids=HEALTHY)
def test_a_healthy_program_is_quiet(library, device, body):
    device.lag = 2
    assert not places(same(library, body)) and not device.fetches


@only("torch")
@pytest.mark.parametrize("body", HEALTHY_IN_TORCH.values(), ids=HEALTHY_IN_TORCH)
def test_healthy_training_is_quiet(library, device, body):
    device.lag = 2
    assert not places(same(library, body)) and not device.fetches


@only("torch")
def test_a_queued_check_keeps_no_memory_alive(library, device):
    device.lag = 100
    same(
        library,
        """
        import weakref
        x = xp.ones(3) * 2
        is_dead = weakref.ref(x.untyped_storage())
        del x
        is_dead = is_dead() is None""",
    )


def test_a_filter_stops_with_the_operands(library, anywhere):
    run, names = record(library, FALLING, till_filter_pass="has_inf_or_nan")
    (finding,) = complaints(run)
    assert (run.stop.tensor.name, names["step"]) == ("root:0", 5)
    assert (finding.first_index, finding.operands) == ((1,), (("x", "-0.5"),))
    assert np.isnan(run["root"]).tolist() == [False, True, False]


@only("torch")
def test_a_filter_stops_in_the_backward_pass(library, anywhere):
    run, names = record(library, TRAINING, till_filter_pass="has_inf_or_nan")
    assert (run.stop.step, names["step"], complaints(run)[0].first_index) == (5, 5, (1,))
    assert names["w"].isfinite().all()


def test_only_a_watched_tensor_is_fetched(library, device):
    run = same(library, FALLING, node_name_filter="^root$")
    np.testing.assert_allclose(run["root:0[2]"], np.sqrt([6, 2.5, 4]), rtol=1e-6)
    assert places(run) == [("xp.sqrt(x)", 5)] and device.fetches == 12
    assert complaints(run)[0].first_index == (1,)


def test_a_profile_reads_nothing(library, device):
    run = same(library, FALLING, profile=True, no_debug=True)
    assert run.nodes["root"].totals.count == 12 and not (device.fetches or device.sent)


def test_a_stop_after_some_steps(library, anywhere):
    run, names = record(library, FALLING, times=7)
    assert (run.stop.step, names["step"], places(run)) == (6, 6, [("xp.sqrt(x)", 5)])


def test_an_injection(library, anywhere):
    body = "x = xp.ones(3)\nh = x * 2\npart = x[1:]\nout = h[1:] + part"
    _, names = record(library, body, inject={"h": "value * 5", "part": np.zeros(2)})
    assert (names["out"].tolist(), names["x"].tolist()) == ([10, 10], [1, 1, 1])


@only("torch")
def test_an_injection_keeps_the_gradient(library, anywhere):
    body = "w = xp.ones(2, requires_grad=True)\nh = w * 2\n(h * h).sum().backward()"
    assert record(library, body, inject={"h": "value + 1"})[1]["w"].grad.tolist() == [12, 12]


def test_a_saved_run_opens_without_the_library(library, anywhere, tmp_path):
    run, _ = record(library, TRAINING if library == "torch" else FALLING)
    path = tmp_path / "run.nbrun"
    nbdebug.save_run(run, path)
    program = f"""
        import sys, nbdebug
        run = nbdebug.load_run({str(path)!r})
        run.findings = None
        print([(each.title, each.message) for each in nbdebug.diagnose(run)])
        assert not {{"torch", "jax", "ml_dtypes"}} & set(sys.modules)"""
    printed = subprocess.check_output([sys.executable, "-c", dedent(program)], text=True)
    assert printed.strip() == str([(each.title, each.message) for each in nbdebug.diagnose(run)])
