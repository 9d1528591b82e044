"""PyTorch programs do the same plain and recorded, and the record claims only what it saw."""

import gc
import sys
import tracemalloc
from textwrap import dedent, indent

import numpy as np
import pytest

import nbdebug
from nbdebug.instrument.table import mark_of
from tests.support import record_source, run_source
from tests.transparency import assert_transparent, complaints

torch = pytest.importorskip("torch")

HEAD = """\
import copy, io, pickle, threading, weakref
import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.checkpoint import checkpoint
torch.manual_seed(0)
x, y = torch.randn(8, 6), torch.randint(3, (8,))
def mlp(*more):
    return nn.Sequential(nn.Linear(6, 16), nn.Tanh(), *more, nn.Linear(16, 3))
def train(model, optimizer, inputs=x, steps=3):
    for step in range(steps):
        optimizer.zero_grad()
        loss = F.cross_entropy(model(inputs), y)
        loss.backward()
        optimizer.step()
    return loss
def sgd(model):
    return torch.optim.SGD(model.parameters(), lr=0.1)
class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.last = nn.Linear(6, 16), nn.Linear(16, 3)
    def forward(self, x):
        h = self.first(x).relu() * 2
        return self.last(h)
"""
TAIL = "\nrandom_state = torch.get_rng_state()\n"
COUNTING = """
torch._dynamo.reset()
graphs = []
def backend(graph, inputs):
    graphs.append([node.op for node in graph.graph.nodes])
    return graph.forward
"""


@pytest.fixture(autouse=True, scope="module")
def _repeatable():
    # These warn once, as they are imported.
    import torch._decomp.decompositions_for_jvp
    import torch._dynamo
    import torch.utils.mkldnn

    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    torch.set_warn_always(True)
    yield
    torch.set_warn_always(False)
    torch.set_num_threads(threads)


def same(body, earlier="", **options):
    """Require the same plain and recorded, with no exception. Returns the Run."""
    seen = assert_transparent(HEAD + dedent(body) + TAIL, earlier or None, **options)
    assert "exception" not in seen, seen["exception"]
    return nbdebug.last_run()


def recorded(body, **options):
    return record_source(dedent(body), run_source(HEAD), **options)


def cases(table):
    return pytest.mark.parametrize("body", table.values(), ids=table)


def optimized(kind, options=""):
    return f"""
        model = mlp()
        optimizer = torch.optim.{kind}(model.parameters(), lr=0.01, {options})
        loss = train(model, optimizer)"""


ATTENDING = {
    "attention": (
        "nn.MultiheadAttention(8, 2, dropout=0.1, batch_first=True)",
        "model(tokens, tokens, tokens, key_padding_mask=padding)[0]",
    ),
    "encoder": (
        "nn.TransformerEncoder(nn.TransformerEncoderLayer(8, 2, 16, batch_first=True), 2)",
        "model(tokens, src_key_padding_mask=padding)",
    ),
    "causal": (
        "nn.TransformerEncoderLayer(8, 2, 16, batch_first=True)",
        "model(tokens, nn.Transformer.generate_square_subsequent_mask(5))",
    ),
}
PROGRAMS = {
    **{
        f"{name}, {mode}": f"""
            model, tokens = {make}, torch.randn(3, 5, 8)
            padding = torch.arange(5) >= torch.tensor([[5], [3], [2]])
            model.train({mode == "enable_grad"})
            with torch.{mode}():
                out = {call}
            if out.requires_grad:
                out[..., 0].sum().backward()"""
        for name, (make, call) in ATTENDING.items()
        for mode in ("enable_grad", "no_grad", "inference_mode")
    },
    **{
        f"{kind}, {how}": optimized(kind, f"{how}=True")
        for kind in ("SGD", "Adam")
        for how in ("foreach", "fused")
    },
    "momentum": optimized("SGD", "momentum=0.9"),
    "AdamW": optimized("AdamW"),
    "dropout": "model = mlp(nn.Dropout(0.3)); loss = train(model, sgd(model))",
    "in place": "model = mlp(nn.Linear(16, 16), nn.ReLU(True)); loss = train(model, sgd(model))",
    "convnet": """
        model = nn.Sequential(
            nn.Conv2d(1, 4, 3, bias=False), nn.BatchNorm2d(4), nn.ReLU(), nn.MaxPool2d(2),
            nn.Flatten(), nn.Linear(36, 3)).to(memory_format=torch.channels_last)
        loss = train(model, sgd(model), torch.randn(8, 1, 8, 8))""",
    "LSTM": """
        class Reader(nn.Module):
            def __init__(self):
                super().__init__()
                self.lstm, self.head = nn.LSTM(6, 5, 2, batch_first=True), nn.Linear(5, 3)
            def forward(self, x):
                packed = nn.utils.rnn.pack_padded_sequence(x, [4, 4, 3, 3, 2, 2, 1, 1], True)
                out, (h, c) = self.lstm(packed)
                return self.head(h[-1] + self.lstm(x)[0][:, -1])
        model = Reader()
        loss = train(model, sgd(model), torch.randn(8, 4, 6))""",
    "LBFGS": """
        model = mlp()
        optimizer = torch.optim.LBFGS(model.parameters(), max_iter=4, line_search_fn="strong_wolfe")
        def closure():
            optimizer.zero_grad()
            loss = F.cross_entropy(model(x), y)
            loss.backward()
            return loss
        for step in range(3):
            loss = optimizer.step(closure)""",
    "scheduler and clipping": """
        model = mlp()
        optimizer = sgd(model)
        schedule = torch.optim.lr_scheduler.StepLR(optimizer, 2)
        schedule.step()
        for step in range(4):
            F.cross_entropy(model(x), y).backward()
            norm = nn.utils.clip_grad_norm_(model.parameters(), 0.1)
            optimizer.step()
            optimizer.zero_grad(set_to_none=False)
            schedule.step()""",
    "autocast": """
        model = Net()
        with torch.autocast("cpu", torch.bfloat16, cache_enabled=False):
            loss = train(model, sgd(model))
            out = model(x)[::2].T""",
    "GradScaler": """
        model, scaler = Net(), torch.amp.GradScaler("cpu", 2.0**20)
        optimizer = sgd(model)
        for step in range(10):
            optimizer.zero_grad()
            with torch.autocast("cpu", torch.float16):
                loss = F.cross_entropy(model(x), y)
            scaler.scale(loss).backward()
            scaler.step(optimizer)
            scaler.update()
        assert scaler.get_scale() < 2.0**20""",
    **{
        f"checkpoint, reentrant {is_reentrant}": f"""
            model = mlp(nn.Dropout(0.2))
            inputs = x.clone().requires_grad_()
            run = lambda x: checkpoint(model, x * 2, use_reentrant={is_reentrant})
            loss = train(run, sgd(model), inputs)"""
        for is_reentrant in (True, False)
    },
    "custom Function": """
        class Cube(torch.autograd.Function):
            @staticmethod
            def forward(ctx, x):
                ctx.save_for_backward(x)
                return x**3
            @staticmethod
            def backward(ctx, gradient):
                return gradient * 3 * ctx.saved_tensors[0] ** 2
        model = mlp()
        loss = train(lambda x: Cube.apply(model(x)), sgd(model))""",
    "vmap of grad": """
        model = Net()
        def loss_of(weights, x, y):
            return F.cross_entropy(torch.func.functional_call(model, weights, (x,)), y)
        weights = {name: each.detach() for name, each in model.named_parameters()}
        each = torch.vmap(torch.func.grad(loss_of), (None, 0, 0))(weights, x, y)
        hessian = torch.func.hessian(lambda v: (v.sin() * x[0]).sum())(x[1])
        pure = torch.func.functionalize(lambda v: v.clone().add_(1) * 2)(x)""",
    "forward mode": """
        with torch.autograd.forward_ad.dual_level():
            out = torch.autograd.forward_ad.make_dual(x, x * 2).sin() + x
            value, tangent = torch.autograd.forward_ad.unpack_dual(out * 2)""",
    "double backward": """
        model, inputs = mlp(), x.clone().requires_grad_()
        (slope,) = torch.autograd.grad(model(inputs).sum(), inputs, create_graph=True)
        (slope**2).sum().backward()
        rows = torch.autograd.functional.jacobian(lambda v: v.exp() * 2, x[0], vectorize=True)""",
    "gradients that are added up": """
        w = torch.randn(6, 8, requires_grad=True)
        h = w * 2
        ((h.T * x).sum() + (h * h).sum() + h.T.contiguous().exp().sum()).backward()
        leaf = torch.randn(6, 8).T.requires_grad_()
        (g,) = torch.autograd.grad((leaf * x).sum() + (leaf.T * x.T.contiguous()).sum(), leaf)""",
    "writes to views": """
        w = torch.rand(4, 4, requires_grad=True)
        h = w + 1
        row = h[1]
        h[2] **= 0.5
        h.mul_(2)
        h[0, 1:] = row[1:] * 3
        (row * h).sum().backward()
        with torch.no_grad():
            w -= 0.1 * w.grad
        w.data += 1""",
    "the program's hooks": """
        model, calls = Net(), []
        model.first.register_forward_hook(lambda module, given, out: out * 2)
        model.last.register_full_backward_hook(lambda module, a, b: calls.append(b[0].sum()))
        model.last.weight.register_hook(lambda gradient: gradient.clamp(-0.1, 0.1))
        with torch.autograd.graph.save_on_cpu():
            loss = train(model, sgd(model))""",
    "parametrizations": """
        model = mlp(nn.utils.parametrizations.spectral_norm(nn.Linear(16, 16)))
        nn.utils.parametrizations.weight_norm(model[0])
        loss = train(model, sgd(model))""",
    "a resize that keeps the values": "h = x + 1; out = h.resize_(4, 12) * torch.Tensor([2])",
    "warnings": """
        w = torch.ones(3, requires_grad=True)
        unset = (w * 2).grad
        copied = torch.tensor(x)
        implicit = nn.Softmax()(x)
        number = float((w * 2).sum())""",
    "pickles and copies": """
        model = Net()
        optimizer = torch.optim.Adam(model.parameters())
        loss = train(model, optimizer)
        twin, file = copy.deepcopy((model, optimizer)), io.BytesIO()
        torch.save([model.state_dict(), optimizer.state_dict(), loss, model.first], file)
        saved, file = file.getvalue(), None
        again = pickle.loads(pickle.dumps((model.last, x * 2)))
        members = [sorted(vars(each)) for each in (model, optimizer, loss, model.last.bias)]""",
    "threads": """
        models = [Net() for _ in range(3)]
        _threads = [threading.Thread(target=train, args=(each, sgd(each))) for each in models]
        for _thread in _threads:
            _thread.start()
        for _thread in _threads:
            _thread.join()""",
    "jit.trace": "model = torch.jit.trace(Net(), x); loss = train(model, sgd(model))",
    "jit.script": """
        @torch.jit.script
        def swish(v):
            return v * torch.sigmoid(v)
        model = torch.jit.script(mlp())
        loss = train(lambda x: swish(model(x)), sgd(model))""",
    "fx": """
        model = torch.fx.symbolic_trace(Net())
        code, loss = model.code, train(model, sgd(model))""",
    "make_fx": """
        from torch.fx.experimental.proxy_tensor import make_fx
        code = [make_fx(lambda v: v.sin() * 2, tracing_mode=mode)(x).code
                for mode in ("real", "symbolic")]""",
    **{
        f"export, strict {is_strict}": f"""
            _exported = torch.export.export(Net(), (x,), strict={is_strict})
            code, out = _exported.graph_module.code, _exported.module()(x)"""
        for is_strict in (True, False)
    },
}
COMPILED = {
    "function": """
        step = torch.compile(lambda v: (v.sin() * 2).sum(), backend=backend, fullgraph=True)
        outs = [step(x * n) for n in range(3)]""",
    "graph break": """
        @torch.compile(backend=backend)
        def step(v):
            h = v.sin() * 2
            print("between")
            return h + 1
        outs = [step(x[:n]) for n in (2, 3, 4)]""",
    "model": """
        model = Net()
        before = model(x)
        loss = train(torch.compile(model, backend=backend, fullgraph=True), sgd(model))""",
    "model.compile": "model = Net(); model.compile(backend=backend); train(model, sgd(model))",
    "inner module": """
        model = nn.Sequential(torch.compile(Net(), backend=backend), nn.Linear(3, 3))
        loss = train(model, sgd(model))""",
    "optimizer step": """
        model = Net()
        optimizer = torch.optim.Adam(model.parameters())
        update = torch.compile(lambda: optimizer.step(), backend=backend)
        for step in range(3):
            optimizer.zero_grad()
            F.cross_entropy(model(x), y).backward()
            update()""",
}


@cases(PROGRAMS)
def test_a_healthy_program_is_unchanged_and_quiet(body):
    run = same(body)
    assert run.execution_count and not complaints(run)


@cases(COMPILED)
def test_a_compiled_program_compiles_as_it_would_plain(body):
    assert not complaints(same(COUNTING + dedent(body) + "\nassert graphs"))


def test_nothing_is_compiled_again_for_a_recording_or_after_it():
    names = run_source(HEAD + COUNTING + "model = torch.compile(Net(), backend=backend)")
    for runner in (run_source, record_source, run_source):
        runner("train(model, sgd(model))", names)
        assert len(names["graphs"]) == 1


@pytest.mark.skipif(sys.platform != "linux", reason="workers are forked only on Linux")
def test_a_data_loader_with_workers():
    run = same("""
        class Noisy(torch.utils.data.Dataset):
            def __len__(self):
                return 8
            def __getitem__(self, at):
                return x[at] + torch.randn(6)
        _loader = torch.utils.data.DataLoader(
            Noisy(), 4, True, num_workers=1, multiprocessing_context="fork")
        batches = [batch * 2 for batch in _loader]""")
    assert not complaints(run)


@cases(
    {
        "shapes": "Net()(x.T)",
        "a saved tensor was written": "h = x.requires_grad_().exp(); h += 1; h.sum().backward()",
        "a second backward": "loss = Net()(x).sum(); loss.backward(); loss.backward()",
        "a leaf is written": "w = x.requires_grad_(); w += 1",
        "a view made without gradients": """
            h = x.requires_grad_() * 2
            with torch.no_grad():
                row = h[0]
            h += 1
            row * 2""",
        "anomaly mode": """
            with torch.autograd.set_detect_anomaly(True), __import__("warnings").catch_warnings(
                action="ignore"
            ):
                (torch.zeros(2, requires_grad=True).sqrt() * 0).sum().backward()""",
    }
)
def test_an_error_is_the_same(body):
    assert "exception" in assert_transparent(HEAD + dedent(body))


# Blocks of this size go back to the system when they are freed, so to read one would crash.
LARGE = "a = torch.ones(9_000_000)\nview = a[5:]\n"
MOVES = {
    "resize_": "a.resize_(10_000_000).fill_(2)",
    "out=": "torch.full((10_000_000,), 2.0, out=a)",
    "set_": "a.set_(torch.full((9,), 2.0)); view.set_(a)",
    "data": "a.data = view.data = torch.full((9,), 2.0)",
    "share_memory_": "a.share_memory_().mul_(2)",
    "swap_tensors": "del view; torch.utils.swap_tensors(a, torch.full((9,), 2.0)); view = a",
    "storage": """
        a.untyped_storage().resize_(0)
        alias = a.detach(), view.detach()
        a.untyped_storage().resize_(36_000_000)
        a.fill_(2)""",
    "a smaller storage": """
        a.untyped_storage().resize_(64)
        alias = a.detach(), view.detach()
        a.untyped_storage().resize_(36_000_000)
        a.fill_(2)""",
    "while it is an operand": """
        def grown():
            a.resize_(10_000_000).fill_(2)
            return 0
        bad = torch.div(view, grown())""",
}


@cases(MOVES)
def test_memory_that_has_moved_is_not_read(body):
    text = LARGE + dedent(body) + "\nlast = view[:3] * a[:3]\nbad = (-view[:3]).log()"
    run = same(text + "\na = view = alias = bad = None", budget="1MB")
    assert run["last"].tolist() == [4, 4, 4]


@cases(
    {
        "a result": "thing = x * 2; watched = weakref.ref(thing); (thing + 1).sum()",
        "a NaN": "thing = x.log(); watched = weakref.ref(thing.untyped_storage()); thing + 1",
        "a module": "thing = Net(); watched = weakref.ref(thing); train(thing, sgd(thing))",
        "a weight": "thing = mlp(); watched = weakref.ref(thing[0].bias); train(thing, sgd(thing))",
        "a gradient": """
            thing = Net()
            thing(x).sum().backward()
            watched = weakref.ref(thing.last.bias.grad.untyped_storage())""",
        "a saved tensor": """
            thing = x.clone().requires_grad_().exp()
            watched = weakref.ref(thing.untyped_storage())
            thing = (thing * 2).sum()""",
        "a leaf whose backward pass failed": """
            thing = x.clone().requires_grad_()
            watched = weakref.ref(thing)
            thing.register_hook(lambda gradient: 1 / 0)
            try:
                (thing * 2).sum().backward()
            except ZeroDivisionError:
                pass""",
        "an operand of an op that raised": """
            thing = x * 2
            watched = weakref.ref(thing)
            try:
                torch.mm(thing, x)
            except RuntimeError:
                pass""",
        "an operand of a store": """
            thing = x * 2
            watched = weakref.ref(thing)
            thing[0] = thing[1]
            thing[y] += 1
            thing += thing.T.T""",
    }
)
def test_things_die_when_they_would(body):
    gc.disable()
    try:
        same(dedent(body) + "\ndel thing\nis_dead = watched() is None\ndel watched")
    finally:
        gc.enable()


def test_nothing_is_left_after_a_recording():
    from torch.optim import optimizer

    set_callback = torch._dynamo.eval_frame._maybe_set_eval_frame
    _, names = recorded("model = Net(); loss = train(model, sgd(model))")
    assert not optimizer._global_optimizer_pre_hooks and not optimizer._global_optimizer_post_hooks
    assert torch._dynamo.eval_frame._maybe_set_eval_frame is set_callback
    for function in (torch.nn.Linear.forward, names["Net"].forward, names["train"]):
        assert mark_of(function.__code__) is None
    assert not any(each._backward_hooks for each in names["model"].parameters())
    handle = names["loss"].grad_fn.register_hook(print)
    assert list(handle.hooks_dict_ref().values()) == [print]


@pytest.mark.parametrize("runner", [run_source, record_source])
def test_a_graph_outlives_its_recording(runner):
    first, then = "model = Net(); loss = model(x).square().sum()", "loss.backward()"
    plain = run_source(f"{HEAD}{first}\n{then}")
    run, names = recorded(first)
    count = run.execution_count
    runner(then, names)
    assert torch.equal(names["model"].first.weight.grad, plain["model"].first.weight.grad)
    assert run.execution_count == count


def test_a_graph_does_not_keep_the_values_of_its_recording():
    tracemalloc.start()
    try:
        names = recorded("""
            h = torch.ones(100_000, requires_grad=True)
            for step in range(30):
                h = h + 1""")[1]
        recorded("x + 1")
        gc.collect()
        assert tracemalloc.get_traced_memory()[0] < 2_000_000 and names["h"].grad_fn
    finally:
        tracemalloc.stop()


WATCHED = """
model = Net()
loss = train(model, sgd(model), inputs, 2)
h = inputs * 2
h[0] = 1
h[1:] += h[0]
h -= 1
parts = h.bfloat16().log().split(4)
del h, parts, loss, inputs
"""


@cases(
    {
        "subclass": """
            class Loud(torch.Tensor):
                @classmethod
                def __torch_function__(cls, function, types, arguments=(), keywords=None):
                    calls.append(function.__name__)
                    return super().__torch_function__(function, types, arguments, keywords)
            inputs = x.as_subclass(Loud)
            if True:""",
        "subclass with methods": """
            class Own(torch.Tensor):
                def __getattribute__(self, name):
                    calls.append(name)
                    return super().__getattribute__(name)
            inputs = x.as_subclass(Own)
            if True:""",
        "function mode": """
            class Mode(torch.overrides.TorchFunctionMode):
                def __torch_function__(self, function, types, arguments=(), keywords=None):
                    calls.append(function.__name__)
                    return function(*arguments, **keywords or {})
            with Mode():""",
        "dispatch mode": """
            class Mode(torch.utils._python_dispatch.TorchDispatchMode):
                def __torch_dispatch__(self, function, types, arguments=(), keywords=None):
                    calls.append(function.__name__)
                    return function(*arguments, **keywords or {})
            with Mode():""",
    }
)
def test_subclasses_and_modes_see_the_same_calls(body):
    same("calls, inputs = [], x" + dedent(body) + indent(WATCHED, "    "))


UNREADABLE = {
    "meta": "torch.ones(3, device='meta') * 2",
    "fake": "torch._subclasses.FakeTensorMode().from_tensor(x) * 2",
    "sparse": "x.to_sparse() * 2",
    "compressed": "x.to_sparse_csr() * 2",
    "nested": "torch.nested.nested_tensor([x[0], x[1, :2]]) * 2",
    "nested view": "torch.nested.as_nested_tensor(x.view(2, 4, 6))",
    "jagged": "torch.nested.nested_tensor([x[:2], x[:3]], layout=torch.jagged) * 2",
    "lazy": "nn.UninitializedParameter()",
    "quantised": "torch.quantize_per_tensor(x, 0.1, 0, torch.qint8)",
    "float8": "x.to(torch.float8_e4m3fn)",
    "mkldnn": "x.to_mkldnn()",
    "conjugate": "(torch.complex(x, x) * 2).conj()",
    "negative": "[z := torch.complex(x, x), part := torch.imag(z)] and torch.imag(z.conj())",
    "zero": "torch._efficientzerotensor(3)",
    "many axes": "torch.ones([1] * 65)",
}


@cases(UNREADABLE)
def test_what_cannot_be_read_is_counted_as_unchecked(body):
    run = same(f"odd = {body}\ndel odd")
    assert run.unchecked and "odd" not in run and not complaints(run)


@cases(
    {
        "lazy module": "model = nn.Sequential(nn.LazyLinear(3)); train(model, sgd(model))",
        "meta module": "model = Net().to('meta'); model(x.to('meta')).sum().backward(); del model",
        "sparse gradients": """
            model = nn.Embedding(3, 3, sparse=True)
            train(model, torch.optim.SparseAdam(model.parameters()), y)""",
        "complex weights": """
            w = torch.randn(6, dtype=torch.cfloat, requires_grad=True)
            optimizer = torch.optim.SGD([w], lr=0.1)
            for step in range(3):
                optimizer.zero_grad()
                (w.conj() * x[0]).abs().sum().backward()
                optimizer.step()""",
        "a model that changes its dtype": """
            model = Net()
            optimizer = sgd(model)
            for dtype in (torch.float32, torch.bfloat16, torch.float64):
                train(model.to(dtype), optimizer, x.to(dtype))""",
        "a weight that grows": """
            model = nn.Linear(6, 3, bias=False)
            optimizer = sgd(model)
            def closure():
                model.weight.data, model.weight.grad = torch.randn(4, 6), None
                model(x).sum().backward()
            train(model, optimizer)
            optimizer.step(closure)""",
        "other dtypes": """
            def first():
                return torch.zeros(10, dtype=torch.uint8).untyped_storage()
            wide = torch.empty(0).set_(first(), 0, (2,))
            narrow = torch.empty(0, dtype=torch.uint8).set_(wide.untyped_storage())""",
        "empty": "e = torch.zeros(0, 3) * 2; f = x[:0].bfloat16() + 1; e.resize_(2).zero_()",
        "vast": "n = (x[0, 0] * 2).expand(10**6, 10**6)[5, :3] + 1",
        "stores": """
            h = x.bfloat16()
            h[0], h[y] = 1, 2
            h[1:] += 1
            x[x > 0], x[[0, 1]], x[..., None][2], x[True] = 0, 1, 2, 3
            x[torch.tensor(1)] += 1
            x[[0, 1], 1:] *= 2""",
    }
)
def test_odd_tensors_are_taken_as_they_come(body):
    same(body)


@pytest.mark.parametrize(
    "allocation",
    ["torch.empty(99)", "torch.Tensor(99)", "torch.FloatTensor(9, 11)", "x[0].clone().resize_(99)"],
)
def test_memory_that_was_only_allocated_is_not_judged(allocation):
    run, _ = recorded(
        f"fresh = {allocation}\nout = fresh.zero_() + 1\ngiven = torch.Tensor([1, 2])"
    )
    assert run.tensor("fresh").health is None and not complaints(run)
    assert run["given"].tolist() == [1, 2] and run["out"].all()


@pytest.mark.parametrize(
    "write",
    [
        "h.data.mul_(2)",
        "h.numpy()[:] *= 2",
        "h[:].mul_(2)",
        "torch._foreach_mul_([h], 2)",
        "h[torch.arange(8)] *= 2",
        "h[[0, 1], 1:] = 5",
        "h[0, :, None][y] = 5",
        "h[torch.tensor(1), None] = 5",
    ],
)
def test_values_are_those_of_the_program(write):
    run, names = recorded(f"h = x + 1\nbefore = h.clone()\n{write}\nafter = h + 0")
    for name in ("before", "after"):
        np.testing.assert_array_equal(run[name], names[name].numpy())
    np.testing.assert_array_equal(run["h:0[0]"], names["before"].numpy())


@cases(
    {
        "one model": "loss = F.cross_entropy(model(x), y)",
        "a new loss module": "loss = nn.CrossEntropyLoss(torch.ones(3))(nn.Tanh()(model(x)), y)",
        "a new model": "model = Net(); optimizer = sgd(model); loss = model(x).sum()",
        "a new input": "loss = model(x.clone().requires_grad_()).square().mean()",
        "a slice of the model": "loss = model[:2](x).sum() + model(x).square().mean()",
    }
)
def test_a_long_loop_does_not_grow(body):
    run, names = recorded(
        f"""
        import gc, sys
        model, blocks = mlp(), []
        optimizer = sgd(model)
        for step in range(2_000):
            {body}
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            if step in (999, 1_999):
                gc.collect()
                blocks.append(sys.getallocatedblocks())""",
        budget="1MB",
    )
    assert len(run.nodes) < 150
    assert names["blocks"][1] - names["blocks"][0] < 3_000
