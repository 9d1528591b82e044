"""A lifted step replays the record bit for bit, and an injection gives the truth or a stop."""

import numpy as np
import pytest

import nbdebug.graph as ng
from nbdebug.recorder.injection import same_bits
from nbdebug.run.errors import InputError
from nbdebug.stepper.lifting import GuardError, lift
from tests.stepper.replaying import compare_with_real_run, replay
from tests.support import EXAMPLES, example, record_source, run_source

HEAD = "import numpy as np\nx = np.arange(1.0, 7.0)\nh = x * 2\n"


def frozen_callees(lifted):
    """The callees of the nodes with operands that are not computed again."""
    nodes = [(lifted.graph.operations[name], e) for name, e in lifted.executions.items()]
    return {e.node.callee for op, e in nodes if e.inputs and "_constants" in repr(op.kernel)}


@pytest.mark.parametrize(
    ("name", "options", "step", "impure"),
    [
        ("mlp", {"times": 4}, 3, set()),
        ("mlp", {}, 0, set()),
        ("kmeans", {}, 2, set()),
        ("kmeans", {"times": 3}, 2, set()),
        ("stencil", {"times": 30}, 29, set()),
        ("transformer", {}, 2, set()),
        ("transformer", {"times": 4}, 3, set()),
        ("elision", {}, None, set()),
    ],
)
def test_a_workloads_step_replays_bit_for_bit(name, options, step, impure):
    run, _ = record_source(example(name), **options)
    lifted = lift(run, step)
    values = replay(lifted)
    assert frozen_callees(lifted) == impure
    tensors = [t for t in run.all_tensors if t.step == step and t.loop is lifted.loop]
    assert len(tensors) > 10
    for tensor in tensors:
        assert same_bits(values[lifted.resolve(f"{tensor.name}[{tensor.index}]")], tensor.value)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("path", EXAMPLES, ids=lambda path: path.stem)
def test_the_second_step_of_every_example_replays(path):
    try:
        run, _ = record_source(example(path.stem), times=2)
    except (ValueError, np.linalg.LinAlgError):
        pytest.skip("this example fails on purpose")
    if not run.stop:
        pytest.skip("this example has no second step")
    lifted = lift(run)
    values = replay(lifted)
    for name, execution in lifted.executions.items():
        for slot, tensor in enumerate(execution.outputs):
            assert tensor.value is None or same_bits(values[f"{name}:{slot}"], tensor.value), name


MODEL = "import copy\nclass Model: pass\nmodel = Model()\nmodel.w = h\n"
GOES_ON = {
    "views": "v = h[::2]\nv += 1\ny = h.sum()",
    "stores": "x[x > 3] = h[3:]\nx[0] += h[1]\ny = x * 1",
    "out and sort": "np.negative(h, out=x)\nx.sort()\ny = x + 0",
    "iteration": "m = h.reshape(2, 3) + 0\na, b = m\nb *= 2\ny = m.sum() + a",
    "same branch": "if h.sum() > 0:\n    y = h + 1",
    "same integer": "y = x[: int(h.min() > 0)] + h[0]",
    "random draw": "y = h + np.random.default_rng(0).normal(size=6)",
    "printing": "print(float(h.sum()), f'{h.max():.1f}', h.tolist())\ny = h + 1",
    "a log": "log = []\nlog.append(float(h.sum()))\ny = h + 1",
    "several outputs": "q, r = np.divmod(h, 5)\ny = q + r",
    "a sum of terms": "y = np.sqrt(sum((v**2).sum() for v in (h, x)))",
    "nested sums": "y = sum((sum(v * k for k in (1, 2)) for v in (h, x)), h)",
    "a sum of floats": "print(sum(float(v.sum()) for v in (h, x)))\ny = h + 1",
    "chained stores": "h[0] = h[-1] = 0\nx[0] = x[1] = h[2]\ny = h + x",
    "r_ and c_": "y = np.r_[h, 1.0].sum() + np.c_[x, h]",
    "empty_like": "y = np.empty_like(h)\ny[:] = h\nz = y + 1",
    "copies": "import copy\ny = copy.deepcopy([x, h])[1] + copy.copy(h)",
    "a checkpoint": "import copy\nbest = copy.deepcopy({'h': h})\ny = h + 1",
    "an operand as out": "np.maximum(h, 5, out=h)\nnp.subtract(x, h, out=h)\ny = h + 1",
    "out by position": "np.clip(h, 0, 12, h)\ny = h + 1",
    "a log's length": "log = {'a': []}\nlog['a'].append(float(h[0]))\ny = h * len(log['a'])",
    "a library call not made": (
        "import statistics\ndef f(a):\n    return a + 1\np = f(h)\nif len(x) > 9:\n"
        "    if statistics.correlation(p, h.cumsum()) > 0.5:\n        x = 0\ny = h + 1"
    ),
    "a Python float": "rate = float(h.sum()) / 2\ny = x * rate",
    "a log that is read": "a = b = []\na.append(float(h[0]))\ny = x * (b[0] + 1)",
    "updates of floats": "t = [0.0]\nfor v in h[:2].tolist():\n    t[0] += v\ny = x * t[0]",
    "a float from getattr": MODEL + "model.s = float(h[0])\ny = x * (getattr(model, 's') + 1)",
    "math": "import math\ny = x * round(math.hypot(h[0], math.sqrt(h.item(1))), 2)",
    "the same choice": "r = float(h[0])\ny = x * max(r, 0.5) * min(r, 9.0) * float(r)",
    "a float's truth": "y = x / (float(h[0]) or 1.0)",
    "a test of a float": "import math\nif not math.isnan(float(h[0])):\n    y = h + 1",
    "tolist": "y = x * h.tolist()[0]",
    "zipped floats": "y = np.array([a * b for a, b in zip(h.tolist(), x)])",
    "elements": "y = np.array([v * 2 for v in h])",
    "unpacking": "a, b = h[:2]\ny = np.array([a * b, a - b])",
    "unpacking with a star": "a, *rest = h\ny = a * np.array(rest)",
    "a branch on another element": "a, b = h[:2] * [0, 1]\ny = x * b if a == 0 else x",
    "starred arguments": "def f(a, b):\n    return a / b\ny = x * f(*h[:2])",
    "pairs of a matrix": "y = np.array([a * b for a, b in h.reshape(3, 2)])",
    "a list of scalars": "y = np.sum([h[0]] * 40)",
    "np.empty": "y = np.empty(6)\ny[:3] = h[:3]\ny[3:] = 0\nz = y + 1",
}
STOPS = {
    "branch": ("if h.sum() > 50:\n    x = x + 1\ny = x * 2", "if h.sum"),
    "truth": ("s = h[0] - 2\nif s:\n    x = x + 1\ny = x * 2", "if s:"),
    "integer": ("n = int(h[0])\ny = x[:n] * 2", "y = x"),
    "shape": ("n = len(h[h > 7])\ny = x * n", "n = len"),
    "random": ("y = np.random.default_rng(0).normal(h)", "y = np.random"),
    "shuffle": ("np.random.default_rng(0).shuffle(h)\ny = h + 1", "shuffle"),
    "max": ("y = x * max(h[0], x[2])", "max"),
    "chain": ("y = x * (1 if 0 < h[0] < 3 else 2)", "0 < h"),
    "in": ("y = x * (1 if 2.0 in h else 2)", "in h"),
    "an iterator's elements": ("y = np.array([v * 2 for v in reversed(h)])", "for v in"),
    "a branch on an element": ("a, b = h[:2]\ny = x * (1 if a > 3 else 2)", "if a > 3"),
    "a starred element": ("def f(a, b):\n    return max(a, 3.0)\ny = x * f(*h[:2])", "max"),
    "into a starred call": (
        "def f(s):\n    return x[:2] * max(s, 3.0)\ny = np.add(*f(h[0]))",
        "max",
    ),
    "a branch on a float": ("r = float(h[0])\ny = x * (1 if r > 3 else 2)", "if r > 3"),
    "a bound from a float": ("for _ in range(round(h.item(0))):\n    x = x + 1", "range"),
    "another choice": ("y = x * min(float(h[0]), 3.0)", "min"),
    "no longer a constant": ("y = x * max(float(h[0]), 3.0)", "max"),
    "one comparison for both": (
        "def f(a):\n    return a > 3\nk = f(x)\ny = x * f(float(h[0]))",
        "a > 3",
    ),
    "one sum for both": (
        "def f(a):\n    return sum(v * v for v in a)\ny = f(x) * f(h.tolist())",
        "sum",
    ),
    "a complex result": (
        "def f(a, b):\n    return a * b\nr = float(h[0])\ny = x * f(r, 2.0) * f(r, 1j)",
        "a * b",
    ),
    "a line gone idle": (
        "def f(r):\n    for _ in range(99):\n        r = r * 1.01\n    return r\n"
        "y = x * f(float(h[0]))" + "\nx + 0" * 99,
        "r * 1.01",
    ),
    "a float as a key": ("y = x * len({float(h[0]): 1, 2.0: 2})", "y = x"),
    "a template": ("t = '%.1f'\ny = x * float(t % h[0])", "y = x"),
    "flags": ("y = x * len([1 for flag in h > 7 if flag])", "if flag"),
    "tolist": ("y = x * np.tile(h, 9).tolist()[0]", "y = x"),
    "long list": ("y = np.sum([h[0]] * 300)", "np.sum"),
    "generator": ("y = sum(v for v in (h, x))", "sum"),
    "a copied dict": ("import copy\nd = copy.deepcopy({'h': h})\ny = d['h'] + 1", "y = d"),
    "a copied object": (MODEL + "y = copy.deepcopy(model).w + 1", "y = copy"),
    "copied after a store": (
        MODEL + "model.w = x + 0\nmodel.w[:2] = h[:2]\ny = copy.deepcopy(model).w + 1",
        "y = copy",
    ),
    "a dict for a library": ("import json\ny = x * len(json.dumps({'a': h[1]}))", "y = x"),
    "a generator for a library": ("import math\ny = x * math.fsum(v for v in h)", "y = x"),
    "a named dict": (
        "import json\ndef f(a):\n    return {'a': a}\nd = f(h[1])\ny = x * len(json.dumps(d))",
        "y = x",
    ),
    "an entry's length": ("log = []\nlog.append(str(h[1]))\ny = x * len(log[0])", "y = x"),
    "map": ("a, b = map(np.tanh, (h, x))\ny = a + 1", "y = a"),
    "getattr": (MODEL + "model.s = int(h[0])\ny = x * (getattr(model, 's') + 1)", "y = x"),
    "a text file": (
        "import io\nf = io.StringIO()\nnp.savetxt(f, h)\nf.seek(0)\ny = np.loadtxt(f)",
        "loadtxt",
    ),
    "sorted pairs": ("p = [(h[0], 1), (x[2], 2)]\np.sort()\ny = x * p[0][1]", "p.sort"),
    "masked": ("y = np.ma.masked_greater(h, 20).sum()", "masked"),
    "caught": (
        "m = np.diag(h - 3)\ntry:\n    y = np.linalg.cholesky(m)\nexcept Exception:\n    y = m * 0",
        "cholesky",
    ),
    "deque": ("import collections\nq = collections.deque([h[0]])\ny = x * max(q[0], 3.0)", "max"),
    "caught in a helper": (
        "def f(m):\n    return np.linalg.cholesky(m)\n"
        "try:\n    y = f(np.diag(h - 3))\nexcept Exception:\n    y = x * 0",
        "cholesky",
    ),
    "dict key": ("y = x * {2.0: 1.0}.get(h[0], 5.0)", "get"),
    "percent": ("y = x * float('%.1f' % h[0])", "y = x"),
    "write of nothing": ("np.nan_to_num(h, copy=False)\ny = h + 1", "nan_to_num"),
    "closure": ("s = h.max()\ny = np.vectorize(lambda r: r * s)(x) + 1", "vectorize"),
    "named tuple": (
        "import collections\nP = collections.namedtuple('P', 'a b')\np = P(h[0], 1)\n"
        "y = x * max(p[0], 3.0)",
        "max",
    ),
    "in a helper": ("def pick(a, b):\n    return max(a, b)\ny = x * pick(h[0], x[2])", "max"),
}


@pytest.mark.parametrize("program", GOES_ON.values(), ids=GOES_ON)
def test_an_injection_gives_what_the_program_would(program):
    assert compare_with_real_run(HEAD + program, "h:0[0]", lambda h: h * 2) > 1


@pytest.mark.parametrize(("program", "line"), STOPS.values(), ids=STOPS)
def test_an_injection_stops_where_python_depends_on_it(program, line):
    lifted = lift(record_source(HEAD + program)[0])
    replay(lifted)
    with pytest.raises(GuardError, match="--inject") as stop:
        replay(lifted, {"h:0": np.arange(1.0, 7.0) * 4})
    assert line in str(stop.value).splitlines()[0]


ORBIT = """import math, numpy as np
def slope(state):
    x, v = state
    return np.array([v, -math.sin(x) * rate])
state, rate = np.array([1.0, 0.0]), 1.0
for step in range(200):
    k = slope(state)
    state = state + 0.01 * slope(state + 0.005 * k)
    rate = max(rate * (1 - float(k @ k) / 100), 0.1)
    energy = state * rate
"""


@pytest.mark.parametrize("step", [0, 2, 150])
def test_a_solver_that_unpacks_its_state_replays(step):
    run, _ = record_source(ORBIT, times=step + 1)
    name = run.tensor(f"k:0[{step}]").name + f"[{step}]"
    assert compare_with_real_run(ORBIT, name, lambda k: k + 0.25, step, run) > 20


def test_a_float_that_max_hands_back_cannot_be_replaced():
    lifted = lift(record_source(HEAD + "r = float(h[0])\ns = max(r, 1.0)\ny = x * r + s")[0])
    with pytest.raises(GuardError, match="s:0 is no longer r:0"):
        replay(lifted, {"s:0": 5})


def test_a_view_that_is_written_through_cannot_be_replaced():
    lifted = lift(record_source(HEAD + "v = h[:2]\nv += 1\ny = h + 0")[0])
    with pytest.raises(GuardError, match="shares its memory"):
        replay(lifted, {"v:0": 0})


def test_feeds_keep_their_strides_and_aliasing():
    namespace = run_source("import numpy as np\na = np.random.rand(300, 40)\nb = a[::3, 1::2].T")
    before = namespace["a"].copy()
    program = "k = np.ones(1) * 2\ns = b.sum()\nb *= k\nt = a.sum()"
    lifted = lift(record_source(program, namespace)[0])
    assert not frozen_callees(lifted)
    after = namespace["a"].copy()
    before[::3, 1::2] *= 5
    assert replay(lifted, {"k:0": 5})["t:0"] == before.sum()
    np.testing.assert_array_equal(namespace["a"], after)


def test_a_step_that_was_not_kept_names_the_flag():
    run, _ = record_source(HEAD + "for i in range(200_000):\n    h = h + 1")
    with pytest.raises(InputError, match="%%graphrun -t 501"):
        lift(run, 500)
    with pytest.raises(InputError, match="ran 0 to 199999"):
        lift(run, 200_000)
    lifted = lift(record_source(HEAD + "for i in range(900):\n    h = h + 1", times=501)[0])
    assert ng.Session(lifted.graph).run(lifted.resolve("h_1"))[0] == 503


@pytest.mark.parametrize("name", ["h", "h_1:0[0]"])
def test_a_name_from_outside_the_step_leads_to_the_steps_own(name):
    lifted = lift(record_source(HEAD + "for i in range(4):\n    h = h + 1")[0], 2)
    with pytest.raises(InputError, match=r"Did you mean h_1@before or h_1\?"):
        lifted.resolve(name)


def test_the_first_step_of_a_long_run_needs_no_flag():
    run, _ = record_source(HEAD + "for i in range(200_000):\n    k = h + i")
    assert replay(lift(run, 0), {"h:0": 1})["k:0"].tolist() == [1] * 6


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("options", [{}, {"till_filter_pass": "has_nan"}])
def test_a_fault_after_the_loop_opens_the_whole_run(options):
    program = HEAD + "for i in range(9):\n    h = h - 1\ny = np.sqrt(h)"
    lifted = lift(record_source(program, **options)[0])
    assert lifted.step is None
    assert np.isnan(replay(lifted)["y:0"][0])


def test_a_saved_run_cannot_name_a_function_with_effects(tmp_path):
    run, _ = record_source(HEAD + "y = np.take(h, 0)")
    run.nodes["y"].callee = "numpy.save"
    run.executions[-1].arguments = (str(tmp_path / "file"), run.tensor("h"))
    replay(lift(run))
    assert not list(tmp_path.iterdir())
