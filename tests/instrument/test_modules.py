"""Functions from earlier cells and the user's files: recorded, then given their own code back."""

import gc
import importlib
import os
import sys
from types import FunctionType

import numpy as np
import pytest

import nbdebug
from nbdebug.instrument.table import mark_of
from nbdebug.run.errors import InputError
from tests.support import record_source, run_source

MODULE = """\
import numpy as np


def scale(größe):
    if größe.size:
        maß = "é"; länge = np.sqrt(größe) + 1
    return länge
"""
CALL = "import numpy as np, helpers\ny = helpers.scale(np.array([4.0, 9.0]))\n"

SAVED = {
    "clean": MODULE.encode(),
    "crlf": MODULE.replace("\n", "\r\n").encode(),
    "cr": MODULE.replace("\n", "\r").encode(),
    "bom": MODULE.encode("utf-8-sig"),
    "tabs": MODULE.replace("    ", "\t").encode(),
    "latin-1": MODULE.replace(
        "import numpy as np\n\n", "# coding: latin-1\nimport numpy as np\n"
    ).encode("latin-1"),
    "form feed": MODULE.replace("np\n\n", "np\n\f\n").encode(),
    "line separator in a comment": MODULE.replace("np\n\n", "np\n# \u2028\x85\n").encode(),
    "no last newline": MODULE.rstrip().encode(),
}


@pytest.fixture
def folder(tmp_path, monkeypatch):
    folder = tmp_path / "my prójects"
    folder.mkdir()
    monkeypatch.syspath_prepend(folder)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    yield folder
    for name in [name for name in sys.modules if name.startswith("helpers")]:
        del sys.modules[name]


def save(path, text):
    """Write a file, with a later time than it had however coarse the clock."""
    before = path.stat().st_mtime if path.exists() else 0
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")
    os.utime(path, (before + 10, before + 10))
    importlib.invalidate_caches()


def still_tapped():
    """`exec` makes a function of a whole cell, which another test's traceback may still hold."""
    tapped = [f for f in gc.get_objects() if type(f) is FunctionType and mark_of(f.__code__)]
    return [function for function in tapped if function.__name__ != "<module>"]


@pytest.mark.parametrize("form", SAVED)
def test_a_module_is_recorded_however_it_was_saved(folder, form):
    (folder / "helpers.py").write_bytes(SAVED[form])
    run, _ = record_source(CALL)
    node = run.nodes["scale/länge/Sqrt"]
    assert (node.expression, node.span.line) == ("np.sqrt(größe)", 6)
    assert run.sources[node.span.file].line(6)[node.span.column :] == "np.sqrt(größe) + 1"
    assert (run["y"].tolist(), run.unseen) == ([3, 4], [])


def test_a_module_edited_after_import_runs_as_imported_and_says_so(folder):
    save(folder / "helpers.py", MODULE)
    record_source(CALL)
    save(folder / "helpers.py", MODULE.replace("+ 1", "+ 2"))
    run, namespace = record_source(CALL)
    assert namespace["y"].tolist() == [3, 4]
    assert [(u.kind, u.name) for u in run.unseen] == [("stale_source", "scale (helpers.py)")]

    importlib.reload(sys.modules["helpers"])
    run, _ = record_source(CALL)
    assert (run["scale/länge"].tolist(), run.unseen) == ([4, 5], [])


def test_a_function_that_an_edit_only_moved_is_recorded_where_it_now_is(folder):
    save(folder / "helpers.py", MODULE)
    scale = run_source(CALL)["helpers"].scale
    own_code = scale.__code__
    save(folder / "helpers.py", "# new\n" + MODULE.replace("; ", "\n        "))
    run, _ = record_source(CALL)
    node = run.nodes["scale/länge"]
    assert (node.span.line, node.expression, run.unseen) == (8, "np.sqrt(größe) + 1", [])
    assert scale.__code__ is own_code


@pytest.mark.parametrize(
    "edited",
    [
        "\n" + MODULE.replace("sqrt", "exp"),
        MODULE + "def broken(:\n",
        MODULE.replace("+ 1", "+ 1."),
        None,
    ],
)
def test_other_edits_never_change_what_runs(folder, edited):
    save(folder / "helpers.py", MODULE)
    run_source(CALL)
    save(folder / "helpers.py", edited) if edited else (folder / "helpers.py").unlink()
    run, _ = record_source(CALL)
    assert (run["y"].tolist(), run.nodes["y"].op_type) == ([3, 4], "scale")
    assert [u.kind for u in run.unseen] == ["stale_source" if edited else "no_source"]


@pytest.mark.parametrize(
    "load",
    [
        "import importlib; importlib.reload(helpers)",
        "import importlib, sys; del sys.modules['helpers']\n"
        "helpers = importlib.import_module('helpers')",
    ],
)
def test_a_module_loaded_again_during_the_recording_is_recorded(folder, load):
    save(folder / "helpers.py", MODULE)
    namespace = run_source(CALL)
    run, _ = record_source(f"{load}\ny = helpers.scale(y)", namespace)
    assert "scale/länge" in run.nodes
    assert still_tapped() == []


def test_the_top_level_of_a_module_imported_by_the_cell_gives_feeds(folder):
    save(folder / "helpers.py", "import numpy as np\nTABLE = np.arange(3) * 2\n")
    run, _ = record_source("import helpers\ny = helpers.TABLE + 1")
    assert [(name, node.kind) for name, node in run.nodes.items()] == [
        ("helpers.TABLE", "feed"),
        ("y", "op"),
    ]


BEHIND_A_LIBRARY = """\
import functools
import numpy as np

class Model:
    @property
    def size(self): return np.exp(0.0)
    @staticmethod
    def fixed(v): return np.sin(v)
    @functools.cached_property
    def table(self): return np.cos(0.0)
    def __neg__(self): return np.tan(0.0)

def passed(v): return np.sqrt(v)
partial = functools.partial(lambda k, v: np.tanh(v), 1)
"""


@pytest.mark.parametrize("size", ["small", "large", "installed"])
def test_functions_that_the_program_never_calls_by_name_are_recorded(folder, monkeypatch, size):
    padding = "# padding\n" * 12_000 if size == "large" else ""
    if size == "installed":
        folder = folder / "site-packages"
    save(folder / "helpers.py", BEHIND_A_LIBRARY + padding)
    monkeypatch.syspath_prepend(folder)
    namespace = run_source("import helpers, numpy as np\nm = helpers.Model()")
    text = "m.size, -m, m.table, list(map(helpers.passed, [1.0])), helpers.partial(1.0), m.fixed(1)"
    run, _ = record_source(text, namespace, include=["helpers"] * (size == "installed"))
    ops = {node.op_type for node in run.nodes.values()}
    assert ops >= {"Exp", "Sin", "Cos", "Tan", "Sqrt", "Tanh"}


def test_include_names_the_nearest_package():
    with pytest.raises(InputError, match="numpy"):
        nbdebug.record(print, include="numpi")


@pytest.mark.parametrize("package", ["numpy", "numpy.lib", "threading", "nbdebug.run"])
def test_what_the_recorder_runs_on_cannot_be_included(package):
    with pytest.raises(InputError, match="one node"):
        nbdebug.record(print, include=package)


def test_numpys_masked_arrays_can_be_included():
    x = np.ma.masked_less([1.0, 2.0, 4.0], 2)
    run = nbdebug.record(lambda: x.mean(), include="numpy.ma")
    assert run["mean/result"] == 3
    assert still_tapped() == []


EARLIER = """\
import numpy as np
def make(k):
    def inner(v): return v * k
    return inner, lambda v: v + k
class Layer:
    def __call__(self, v): return np.tanh(v)
def forever(v):
    while True:
        v = v + 1
        yield v
old, _ = make(2)
"""
CELL = """\
def new(v): return v - 1
made = make(3)
stream = forever(np.zeros(1))
y = Layer()(old(made[0](made[1](new(next(stream))))))
"""


@pytest.mark.filterwarnings("ignore:divide by zero")
@pytest.mark.parametrize("ending", ["", "1 / 0", "raise KeyboardInterrupt", "np.log(y * 0)"])
def test_every_function_has_its_own_code_afterwards(ending):
    namespace = run_source(EARLIER)
    before = namespace["old"].__code__, namespace["Layer"].__call__.__code__
    try:
        record_source(CELL + ending, namespace, till_filter_pass="has_inf")
    except (ZeroDivisionError, KeyboardInterrupt) as error:
        assert nbdebug.last_run().failure.type_name == type(error).__name__
    assert {"inner/Mul", "new/Sub", "Layer/Tanh", "forever/v"} & set(nbdebug.last_run().nodes)
    assert namespace["old"].__code__ is before[0] is namespace["made"][0].__code__
    assert namespace["Layer"].__call__.__code__ is before[1]
    assert still_tapped() == []


def test_a_generator_outlives_its_recording():
    first, namespace = record_source(CELL, run_source(EARLIER))
    count = first.execution_count
    assert next(namespace["stream"]) == 2
    second, _ = record_source("z = next(stream)", namespace)
    assert (second["z"], first.execution_count) == (3, count)


def test_a_function_made_by_a_generator_that_outlived_its_recording_is_restored():
    text = "def makers():\n    while True:\n        yield lambda v: v + 1\nm = makers()\nnext(m)"
    _, namespace = record_source(text)
    run, _ = record_source("import numpy as np\nf = next(m)\ny = f(np.ones(1))", namespace)
    assert run["y"] == 2
    assert still_tapped() == []


def test_a_function_with_no_source_is_one_node():
    namespace = {}
    exec("def f(v): return v * 2 + 1", namespace)
    run, _ = record_source("import numpy as np\ny = f(np.ones(2))", namespace)
    assert (run.nodes["y"].op_type, [u.kind for u in run.unseen]) == ("f", ["no_source"])


def test_a_generator_begun_before_the_recording_is_listed():
    namespace = run_source(EARLIER + "stream = forever(np.zeros(1))")
    run, _ = record_source("y = next(stream) * 2", namespace)
    assert [(u.kind, "forever" in u.name) for u in run.unseen] == [("untapped", True)]
    run, _ = record_source("stream = forever(np.zeros(1))\ny = next(stream)", namespace)
    assert run.unseen == []
