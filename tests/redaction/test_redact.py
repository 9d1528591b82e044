"""What a saved Run passes on: no secret, and all that the analyses need."""

import ast
import contextlib
import copy
import importlib
import linecache
import os
import random
import re
import types

import numpy as np
import pytest

import nbdebug
import nbdebug.graph as ng
from nbdebug.redaction import redact
from nbdebug.run.equality import data_fields
from nbdebug.run.model import Unchecked, Unseen
from nbdebug.run.run import Run
from nbdebug.stepper.lifting.guards import GuardError
from tests.formats.saved_files import members_of, verdict
from tests.support import record_source, run_source

pytestmark = pytest.mark.filterwarnings("ignore")

CLIENT = """
import numpy
def fetch(*names, **options): return numpy.ones(3)
def send(data, token): raise PermissionError(f"bad token {token} for {data.shape}")
def refuse(data): raise PermissionError("the key " + KEY + " has expired")
"""
# S is a secret in the text, and `hidden` holds one that is in no source.
STATEMENTS = [
    "x = x + 1  # S",
    'token = "S"',
    "x = client.fetch('prices', token='S') * x",
    "x = client.fetch(hidden, [hidden.encode(), ('a', hidden)], b'S', x)",
    'x = client.fetch(\n    "a"  # S\n    "S",\n    rb"\\S",\n) / 0',
    'def f(a, key="S"):\n    """S\n\n    S"""\n    return a * 2\nx = f(x)',
    'class C:\n    "S"\n    note: "S" = "S"\n    def go(self, a): return -a\nx = C().go(x)',
    "label = f\"S {x.sum():.2f} S {client.fetch('S').max()!r:>{9}} {{S}}\"",
    'label = f"""S\n{x.mean()} S\nS {x.min() + 1}"""',
    'd = {"S": 1, hidden: x}\nd["S"] += 1\nd[hidden] += 1\nd[hidden] = d[hidden] * 2',
    'for name in ["S", hidden,  # S\n        "é S"]:\n    x = x * len(name)',
    'for name in ["a"] * 2 + ["' + "a" * 50 + 'S"]:\n    pass',
    'while x.sum() < 0 and hidden != "S":\n    x = x + 1',
    'match hidden:\n    case "S":\n        x = -x',
    'assert x.size, "S"',
    'np.save(os.path.join(folder, hidden), x)\nx = np.load(f"{folder}/{hidden}.npy")',
    'same = np.array(["a", "b"]) == hidden',
    'np.testing.assert_equal(x, x, err_msg="S")',
    'x = np.apply_along_axis(lambda row, key: row, 0, x, "S")',
    "def unused():\n    return NUMBER",
    'with ng.Graph().as_default() as g:\n    ng.constant("S")\n'
    '    y = ng.constant(len("S"))\n'
    "ng.Session(g).run(y)",
]
ENDINGS = [
    "",
    'raise ValueError("S")',
    "raise KeyError(hidden)",
    'raise RuntimeError(f"no access with {hidden}, {NUMBER}")',
    "client.send(x, hidden)",
    "client.refuse(x)",
    "x.astype(hidden)",
    "np.pad(x, 1, mode=hidden)",
    "np.loadtxt(os.path.join(folder, hidden * 20))",
    "x + np.array([1.0, hidden], object)",
    "np.apply_along_axis(lambda row: {}[hidden], 0, x)",
    "try:\n    x + np.ones(7)\nexcept ValueError as error:\n    raise OSError(hidden) from error",
    'def fail():\n    raise ValueError("S")\nfail()',
]


def client_with(key):
    client = types.ModuleType("client")  # stands for an installed package
    exec(CLIENT, vars(client))
    client.KEY = key
    return client


def record(text, **variables):
    with contextlib.suppress(Exception):
        return record_source(text, {"__name__": "__main__", "np": np, **variables})[0]
    return nbdebug.last_run()


def saved(run, folder, **options):
    nbdebug.save_run(run, folder / "run", **options)
    return nbdebug.load_run(folder / "run"), b"".join(members_of(folder / "run").values()).decode(
        "latin-1"
    )


def test_a_token_from_the_environment_is_not_saved(tmp_path, monkeypatch):
    monkeypatch.setenv("TOKEN", "3f9a1c77e0b2")
    client = client_with("")

    def job():
        data = client.fetch("prices", token=os.environ["TOKEN"])
        return data * 2

    run = nbdebug.record(job)
    assert "3f9a1c77e0b2" not in saved(run, tmp_path)[1]
    assert "3f9a1c77e0b2" in saved(run, tmp_path, source="all")[1]


@pytest.mark.parametrize("seed", range(3 * len(ENDINGS)))
def test_planted_secrets_are_not_saved(seed, tmp_path):
    rng = random.Random(seed)
    core = "".join(rng.choices("bcdghjkmpqvwxz", k=9))
    secret = rng.choice(["{}", "sk-{}.1", "my {} phrase", "_{}", "/home/{}/x"]).format(core)
    parts = ["x = np.arange(3.0)", *rng.sample(STATEMENTS, 8), ENDINGS[seed % len(ENDINGS)]]
    text = "\n".join(parts).replace("Session", "session").replace("OSError", "IOError")
    text = text.replace("S", secret).replace("session", "Session")
    number = rng.randrange(10**15)
    text = text.replace("return NUMBER", f"return {number}")
    given = {"ng": ng, "os": os, "folder": str(tmp_path), "NUMBER": number}
    run = record(text, client=client_with(core), hidden=f"{core}2", **given)
    assert (run.failure is not None) == bool(parts[-1])
    before = copy.deepcopy(Run(**{name: getattr(run, name) for name in data_fields(Run)}))
    assert core in saved(run, tmp_path, source="all")[1]
    loaded, content = saved(run, tmp_path)
    leak = re.search(f"{core}|{number}|{tmp_path.name}", content)
    assert not leak, content[max(leak.start() - 100, 0) : leak.end()]
    assert run == before
    assert verdict(loaded) == verdict(run)
    for source in loaded.sources.values():
        ast.parse(source.text)
    for node in loaded.nodes.values():
        assert len(node.expression) == len(run.nodes[node.name].expression)
        assert node.expression == loaded.sources[node.span.file].segment(node.span)


def test_numpys_options_and_tensors_names_stay_so_the_step_replays(tmp_path):
    run = record(
        "x = np.arange(4.0)\n"
        "table = np.zeros(4, [('price', 'f8'), ('size', '<i4')])\n"
        "params = {'gain': np.ones(4), 'title': 3}\n"
        "a = np.convolve(x, np.ones(2), mode='same').astype('float32')\n"
        "b = np.einsum('i,i->i', np.pad(a, 1, 'edge')[1:-1], params['gain'])\n"
        "table['price'] = np.r_['0', b[:2], b[2:]]\n"
        "total = np.einsum('i', table['price']).sum() + (np.array(['p', 'qq']) == 'qq').sum()\n"
    )
    loaded, content = saved(run, tmp_path)
    assert "title" not in content
    assert loaded.nodes["b"].expression == run.nodes["b"].expression
    stepper = nbdebug.Stepper.from_run(loaded)
    stepper.inject("x", [1.0, 1.0, 1.0, 5.0])
    assert stepper.cont("total") == 1 + 2 + 2 + 6 + 1


def test_an_op_whose_string_was_withheld_is_not_replayed_wrongly(tmp_path):
    run = record("names = np.array(['ab', 'cd'])\nfound = names == 'zq'")
    stepper = nbdebug.Stepper.from_run(saved(run, tmp_path)[0])
    stepper.inject("names", np.array(["zq", "cd"]))
    with pytest.raises(GuardError):
        stepper.cont("found")


def test_a_helper_that_decides_on_a_value_stays_for_the_stepper(tmp_path):
    earlier = "def is_small(v):\n    return v < 9\ndef half(a):\n    return a / 2\nPIN = 73519468"
    text = "x = np.ones(3)\ny = half(x)\nif is_small(float(y.sum())):\n    z = y + 1"
    loaded, content = saved(record(text, **run_source(earlier)), tmp_path)
    assert "73519468" not in content
    stepper = nbdebug.Stepper.from_run(loaded)
    stepper.inject("x", np.full(3, 50.0))
    with pytest.raises(GuardError):
        stepper.cont("z")


def test_paths_and_code_that_recorded_nothing_stay_behind(tmp_path, monkeypatch):
    for package in ("north", "south"):
        (folder := tmp_path / "alice" / package).mkdir(parents=True)
        (folder / "model.py").write_text(
            f"def go(a):\n    return a * {len(package)}  # {package}\n"
        )
    (tmp_path / "alice" / "vault.py").write_text("def unlock():\n    raise OSError(73519468)\n")
    monkeypatch.syspath_prepend(tmp_path / "alice")
    names = {"one": "north.model", "two": "south.model", "keys": "vault"}
    modules = {key: importlib.import_module(name) for key, name in names.items()}
    run = record("y = two.go(one.go(np.ones(2)))\nkeys.unlock()", **modules)
    loaded, content = saved(run, tmp_path)
    assert not [w for w in ("alice", "north", "vault", "73519468", "raise") if w in content]
    assert [frame.line for frame in loaded.failure.stack] == [2]
    monkeypatch.setattr(linecache, "cache", {})  # as on another machine
    elsewhere = nbdebug.load_run(tmp_path / "run")
    assert [source.label for source in elsewhere.sources.values()].count("model.py") == 2
    assert {node.span.file for node in elsewhere.nodes.values()} == set(elsewhere.sources)


def test_a_folder_in_dasks_keys_stays_behind(tmp_path):
    da = pytest.importorskip("dask.array")
    (tmp_path / "alice").mkdir()
    da.to_npy_stack(folder := str(tmp_path / "alice" / "stack"), da.full(4, np.nan, chunks=2))
    text = "x = da.from_npy_stack(folder).compute(scheduler='threads')"
    run = record(text, da=da, folder=folder)
    assert "alice" in saved(run, tmp_path, source="all")[1]
    loaded, content = saved(run, tmp_path)
    assert "alice" not in content
    assert verdict(loaded) == verdict(run)


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("np.ones(3) @ np.ones(2)", None),
        ("np.add(np.ones(2), 0.5, out=np.ones(2, int))", None),
        ("client.send(np.ones((30, 2)), 'a b')", "*** *** *** for (30, 2)"),
        ("np.ones(2)\nraise ValueError('Input contains NaN, Bob.')", "Input contains NaN, ***."),
    ],
)
def test_an_exceptions_message_keeps_what_is_about_arrays(code, message):
    run = record(code, client=client_with(""))
    assert redact(run).failure.message == (message or run.failure.message)


def test_a_slices_bounds_are_withheld_too(tmp_path):
    run = record("np.ones(2)['hunter2':]")
    assert slice("hunter2", None) in run.executions[-1].arguments
    assert "hunter2" not in saved(run, tmp_path)[1]


def test_notes_lose_what_they_quote():
    run = record("x = np.ones(2)")
    run.notes = [
        "The directory holds no tensor's dump.",
        "The filter odd raised KeyError('hunter2') on x:0, so the program went on without it.",
        "Dumping to /home/hunter2/my data/dumps stopped: the disk is full.",
        "--inject replaced x:0 with value / 2.",
    ]
    run.unseen = [Unseen("fault", "The program", 'nbdebug failed with OSError(2, "hunter2")')]
    run.unchecked = [Unchecked("load('hunter2')", 1, "C:\\Users\\hunter2\\a.py", 3, "no adapter")]
    new = redact(run)
    assert new.notes == [
        run.notes[0],
        "The filter odd raised KeyError(***) on x:0, so the program went on without it.",
        "Dumping to dumps stopped: the disk is full.",
        run.notes[3],
    ]
    assert "hunter2" not in repr([new.unseen, new.unchecked])


def test_every_field_of_the_run_has_been_thought_about():
    """`redact` passes on a field that it does not know. Handle a new one, and then list it."""
    handled = """nodes executions all_tensors variables loops sources events unseen unchecked notes
        stop failure peak placements checkpoint workers line_costs"""
    no_text = """aliases session_call mode selective wall_nanos outside_nanos kept_bytes
        budget_bytes dump_files"""
    assert sorted(data_fields(Run)) == sorted(f"{handled} {no_text}".split())
