"""Tools that read a function's code or frame find what they would have found unrecorded."""

import os
import pickle
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest

import nbdebug
from tests.support import record_source, register, run_source

ROOT = Path(__file__).parents[2]
RUNNERS = ("run_source", "record_source")
EARLIER = """import numpy as np
def scale(x):
    return x * 2
class Model:
    def predict(self, x):
        return scale(np.tanh(x))
"""


def output_of(runner, text, typed=""):
    """In a process of its own, for what pytest replaces and for libraries that leave threads."""
    program = f"import sys; from tests.support import {runner} as run; run(sys.argv[1])"
    command = [sys.executable, "-c", program, text]
    return subprocess.check_output(command, input=typed, text=True, cwd=ROOT)


@pytest.mark.parametrize("call", ["breakpoint()", "import pdb; pdb.set_trace()"])
def test_a_debugger_stops_in_the_programs_frame(call, monkeypatch):
    monkeypatch.delenv("PYTHONBREAKPOINT", raising=False)
    text = f"def f():\n    y = scale(np.ones(2))\n    {call}\n    return y + 1\nprint(f())"
    plain, recorded = (output_of(runner, EARLIER + text, "p y\nc\n") for runner in RUNNERS)
    assert recorded == plain
    assert "array([2., 2.])" in recorded


@pytest.mark.parametrize("library", ["cloudpickle", "dill"])
def test_a_pickle_made_in_a_recording_loads_where_nbdebug_is_absent(library):
    pytest.importorskip(library)
    keywords = ", recurse=True" * (library == "dill")
    text = (
        f"import {library}\nModel().predict(np.ones(2))\nsaved = {library}.dumps(Model(){keywords})"
    )
    run, namespace = record_source(text, run_source(EARLIER))
    assert any(node.op_type == "Tanh" for node in run.nodes.values())
    load = "import sys, pickle; sys.modules['nbdebug'] = None\n"
    load += "pickle.dump(pickle.load(sys.stdin.buffer).predict(0.5), sys.stdout.buffer)"
    answer = subprocess.check_output([sys.executable, "-c", load], input=namespace["saved"])
    assert pickle.loads(answer) == np.tanh(0.5) * 2


def test_dasks_keys_are_the_same():
    pytest.importorskip("dask")
    text = """from dask import delayed
from dask.base import tokenize
y = scale(np.ones(2))
keys = tokenize(scale), tokenize(Model().predict), tokenize(lambda v: v + 1)
keys += (delayed(scale, pure=True)(y).key,)
"""
    namespace, file = run_source(EARLIER), register(text)
    plain = run_source(text, namespace, file)["keys"]
    assert record_source(text, namespace, file)[1]["keys"] == plain


def test_torch_compiles_the_plain_code():
    torch = pytest.importorskip("torch")
    text = """def inner(x):
    return torch.sin(x)
@torch.compile(backend="eager", fullgraph=True)
def outer(x):
    return inner(x) * 2
y = outer(torch.ones(2))
after = scale(np.ones(2))
"""
    run, namespace = record_source(text, run_source(EARLIER) | {"torch": torch})
    assert torch.equal(namespace["y"], torch.sin(torch.ones(2)) * 2)
    assert run["after"].tolist() == [2, 2]


def test_jax_traces_to_the_same_program():
    if find_spec("jax") is None:
        pytest.skip("needs JAX")
    text = """import jax
def loss(w):
    return (jax.numpy.tanh(scale(w)) * np.arange(3.0)).sum()
print(jax.make_jaxpr(jax.grad(loss))(np.ones(3)), jax.jit(loss)(np.ones(3)))
"""
    plain, recorded = (output_of(runner, EARLIER + text) for runner in RUNNERS)
    assert recorded == plain != ""


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_a_function_whose_asserts_pytest_rewrote_is_recorded():
    def body():
        e = np.exp(np.array([1.0, 800.0]))
        p = e / e.sum()
        assert p.shape == (3,)

    with pytest.raises(AssertionError, match=r"assert \(2,\) == \(3,\)"):
        nbdebug.record(body)
    run = nbdebug.last_run()
    assert (run.unchecked, run.tensor("p").health.nan) == ([], 1)
    assert nbdebug.diagnose(run)[0].severity == "fault"


@pytest.mark.skipif(os.name == "nt", reason="needs a symbolic link")
def test_the_standard_library_is_not_recorded_when_pythons_prefix_is_a_link(tmp_path):
    """Homebrew sets the prefix to a link, while modules keep their real paths."""
    (tmp_path / "link").symlink_to(sys.base_prefix)
    text = f"""import sys
sys.base_prefix = {str(tmp_path / "link")!r}
import statistics, numpy as np
from tests.support import record_source
run, _ = record_source("m = statistics.median([x[0], x[1]])", {{"x": np.ones(2), **globals()}})
print(*(node.op_type for node in run.nodes.values()))
"""
    ops = subprocess.check_output([sys.executable, "-c", text], cwd=ROOT, text=True).split()
    assert ops == ["Feed", "GetItem", "GetItem", "median"]
