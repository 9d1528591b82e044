"""`%%graphrun` and `%watch` in an IPython shell in this process."""

import ast
import atexit
import os
import sys
import warnings

import pytest
from IPython.core.error import UsageError
from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config

import nbdebug
from nbdebug.instrument.compiler import Rewritten
from nbdebug.instrument.swapping import CodeSwapper
from nbdebug.instrument.table import mark_of
from nbdebug.recorder.recorder import Recorder
from nbdebug.run.active import set_last_run
from nbdebug.sources.naming import Naming
from nbdebug.sources.python import PythonSource
from nbdebug.sources.raising import Errors
from tests.support import example


@pytest.fixture
def shell(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "__main__", sys.modules["__main__"])
    config = Config(HistoryManager={"enabled": False})
    InteractiveShell.clear_instance()
    shell = InteractiveShell.instance(config=config, ipython_dir=str(tmp_path), colors="nocolor")
    atexit.unregister(shell.atexit_operations)  # each would run a full collection at exit
    shell.run_cell("%load_ext nbdebug\nimport numpy as np\nx = np.arange(3.0)").raise_error()
    set_last_run(None)
    yield shell
    shell.run_cell("%unload_ext nbdebug")
    InteractiveShell.clear_instance()


def ran(shell, cell):
    shell.run_cell(cell, store_history=True).raise_error()
    return nbdebug.last_run()


@pytest.mark.parametrize("earlier", [False, True])
def test_a_filter_stops_at_the_overflow(shell, capsys, earlier):
    text = example("softmax_classifier")
    split = text.index("\nfor ") if earlier else 0
    ran(shell, text[:split])
    with warnings.catch_warnings(action="ignore"):
        run = ran(shell, "%%graphrun -f has_inf_or_nan\n" + text[split:] + "\nfinished = 1")
    tensor = run.stop.tensor
    assert (tensor.node.expression, tensor.step, tensor.health.bad) == ("np.exp(z)", 10, 2)
    assert "np.exp(z)" in capsys.readouterr().out
    assert "finished" not in shell.user_ns


@pytest.mark.parametrize(
    ("cell", "line"),
    [
        ("%%graphrun -q\ny = x + 1", 2),
        ("\n  \n%%graphrun -q\ny = x + 1", 4),
        ("%%graphrun -q\n\n\ny = x + 1", 4),
        ("%%graphrun\t-q  \r\n\r\ny = x + 1\r\n", 3),
        ("  %%graphrun -q\n  y = x + 1", 2),
        ("%%graphrun -q\n    z = 0\n    y = x + 1", 3),
        ("%%graphrun -q\n>>> z = 0\n>>> y = x + 1", 3),
        ("%%graphrun -q\n%pwd\nz = %pwd\ny = x + 1", 4),
        ("%%graphrun -q\n'é'; größe = 1; y = x + 1", 2),
        ("%%graphrun -q\nfrom __future__ import annotations\ny: undefined = x + 1", 3),
        ("%%graphrun -q\n%%capture\ny = x + 1", 3),
        ("%%graphrun -q\n%%time\ndef f(): return 1\ny = x + 1", 4),
        ("%%capture\n%%graphrun -q\ny = x + 1", 3),
    ],
)
def test_cells_as_people_type_them(shell, cell, line):
    run = ran(shell, cell)
    assert shell.user_ns["y"].tolist() == [1, 2, 3]
    assert (run.nodes["y"].expression, run.nodes["y"].span.line) == ("x + 1", line)


@pytest.mark.filterwarnings("ignore:invalid value")
@pytest.mark.parametrize("magics", ["%%graphrun -q\n%%time", "%%time\n%%graphrun -q"])
def test_a_timed_cell_is_recorded_whichever_magic_comes_first(shell, capsys, magics):
    [finding] = nbdebug.diagnose(ran(shell, f"{magics}\ny = np.log(-1 - x)"))
    assert (finding.kind, finding.expression) == ("nan", "np.log(-1 - x)")
    assert "Wall time" in capsys.readouterr().out


def test_the_magics_name_in_a_string_or_a_later_line_is_left_alone(shell):
    assert ran(shell, "s = '''\n%%graphrun\n'''") is None
    assert shell.user_ns["s"] == "\n%%graphrun\n"


def test_the_cell_keeps_its_place_in_history_and_adds_no_names(shell):
    names = set(shell.user_ns)
    result = shell.run_cell("%%graphrun -q -o run\ny = x + 1\ny.sum()", store_history=True)
    assert result.result == shell.user_ns["_"] == 6
    assert {name for name in shell.user_ns.keys() - names if name[0] != "_"} == {"y", "run"}
    run = shell.user_ns["run"]
    assert run.sources[run.nodes["y"].span.file].label == f"Cell {result.execution_count}"


def test_a_cell_from_the_history_is_recorded_again(shell):
    first = ran(shell, "%%graphrun -q\ny = x + 1")
    second = ran(shell, "get_ipython().run_cell('%%graphrun -q\\ny = x + 2')")
    assert (first["y"][0], second["y"][0]) == (1, 2)


def test_every_value_is_shown_when_ipython_is_set_to(shell, capsys):
    shell.ast_node_interactivity = "all"
    cell = "x + 1\nfor k in range(2):\n    x[k] += 1\n    k\nimport math\nx[:] = 0, 1, 2"
    shell.run_cell(cell)
    plain = capsys.readouterr().out
    shell.run_cell("%%graphrun -q\n" + cell)
    assert capsys.readouterr().out == plain != ""


@pytest.mark.parametrize(
    ("body", "value"),
    [
        ("y = x + 1\ny.sum()", 6),
        ("y = x + 1\ny.sum();", None),
        ("y = x + 1\ny.sum();  # quiet", None),
        ("y = x + 1\ny.sum()  # loud;", 6),
        ("\n    y = x + 1\n", None),
    ],
)
def test_run_cell_magic(shell, body, value):
    assert shell.run_cell_magic("graphrun", "-q", body) == value
    assert nbdebug.last_run()["y"].tolist() == [1, 2, 3]


def test_run_cell_magic_stops_raises_and_restores(shell):
    shell.run_cell_magic("graphrun", "-q -f max>5", "def f(v): return v * 9\ny = f(x)\nz = 1")
    assert "z" not in shell.user_ns
    assert mark_of(shell.user_ns["f"].__code__) is None
    with pytest.raises(IndexError):
        shell.run_cell_magic("graphrun", "-q", "y = x + 1\ny[7]")
    assert nbdebug.last_run().failure.stack[-1].line == 3


@pytest.mark.parametrize(
    ("flags", "hint"),
    [
        ("--profil3", "--profile"),
        ("-f has_nann", "has_nan"),
        ("--node_name_filter (", "--node_name_filter"),
        ("-o 1x", "variable"),
        ("--include scipi", "scipi"),
        ("--budget lots", "64MB"),
    ],
)
def test_a_bad_flag_is_one_line_and_nothing_runs(shell, capsys, flags, hint):
    result = shell.run_cell(f"%%graphrun {flags}\ny = 1")
    assert isinstance(result.error_in_exec, UsageError)
    (message,) = capsys.readouterr().err.splitlines()
    assert hint in message
    assert "y" not in shell.user_ns


def test_a_syntax_error_is_on_its_own_line_and_the_next_cell_is_plain(shell):
    assert shell.run_cell("%%graphrun\ny = 1\nz = (").error_before_exec.lineno == 3
    assert ran(shell, "y = x + 1") is None


def test_an_error_that_only_the_compiler_finds_is_reported_as_in_a_plain_cell(shell):
    plain, recorded = (shell.run_cell(f"{top}\ny = 1\nbreak") for top in ("#", "%%graphrun -q"))
    assert repr(recorded.error_before_exec)[:30] == repr(plain.error_before_exec)[:30]
    assert nbdebug.last_run().failure.type_name == "SyntaxError"


def test_watches_stand_until_cleared(shell):
    cell = "%%graphrun -q\ny = x + 1\nz = y * 2"
    ran(shell, "%watch z")
    assert [tensor.name for tensor in ran(shell, cell).tensors()] == ["z:0"]
    ran(shell, "%watch --clear")
    assert [tensor.name for tensor in ran(shell, cell).tensors()] == ["x:0", "y:0", "z:0"]


def test_reloading_the_extension_leaves_one_hook_and_unloading_none(shell):
    count = len(shell.input_transformers_cleanup)
    ran(shell, "%reload_ext nbdebug\n%reload_ext nbdebug\n%load_ext nbdebug")
    assert len(shell.input_transformers_cleanup) == count
    assert ran(shell, "%%graphrun -q\ny = x + 1").nodes["y"].totals.count == 1
    assert ran(shell, "%%graphrun -q\n%reload_ext nbdebug\ny = x + 2")["y"][0] == 2
    assert ran(shell, "%%graphrun -q\ny = x + 3")["y"][0] == 3
    ran(shell, "%unload_ext nbdebug")
    assert isinstance(shell.run_cell("%%graphrun\nz = 1").error_in_exec, UsageError)
    assert shell.run_ast_nodes.__func__ is InteractiveShell.run_ast_nodes


@pytest.mark.parametrize("mode", ["2", "2 --full"])
def test_autoreload(shell, tmp_path, monkeypatch, mode):
    if "--full" in mode:
        pytest.importorskip("IPython", "9")
    path = tmp_path / "reloaded.py"
    text = "import numpy as np\ndef f(v):\n    return (np\n.abs(v)) + 2\n"
    text += "class C:\n    def m(self, v):\n\n        return np.abs(v) * 1\n"
    path.write_text(text)
    monkeypatch.syspath_prepend(tmp_path)
    ran(shell, f"%load_ext autoreload\n%autoreload {mode}\nfrom reloaded import f, C\nc = C()")
    try:
        for number in (1, 2, 3):
            path.write_text("\n" * (number - 1) + text.replace("1", str(number)))
            os.utime(path, (path.stat().st_mtime + 10 * number,) * 2)
            run = ran(shell, "%%graphrun -q\ny = c.m(f(x))")
            assert run["y"][0] == 2 * number
            assert (run.unseen, run.nodes["f/Add"].expression) == ([], "(np\n.abs(v)) + 2")
            assert run.nodes["m/Mul"].span.line == 7 + number
    finally:
        del sys.modules["reloaded"]


def test_functions_changed_by_an_ast_transformer_run_as_changed(shell):
    class Doubling(ast.NodeTransformer):
        def visit_Constant(self, node):
            return ast.Constant(node.value * 2) if type(node.value) is int else node

    shell.ast_transformers.append(Doubling())
    ran(shell, "def f(v): return v + 1")
    assert ran(shell, "%%graphrun -q\ny = f(x) + 10")["y"][0] == 22


@pytest.mark.parametrize(
    ("owner", "method"),
    [
        (CodeSwapper, "reach"),
        (PythonSource, "notice_imports"),
        (Rewritten, "pair"),
        (Naming, "scope"),
        (Naming, "feed"),
        (Recorder, "add_node"),
        (PythonSource, "describe_callee"),
        (Errors, "note_raising"),
        (Naming, "note_variables"),
    ],
)
def test_a_fault_in_the_recorder_warns_once_and_the_cell_finishes(
    shell, monkeypatch, owner, method
):
    ran(shell, "def f(v):\n    v[0] += 1\n    return v[2]")
    own_code = shell.user_ns["f"].__code__
    monkeypatch.delenv("NBDEBUG_STRICT")
    monkeypatch.setattr(owner, method, chr)  # which fails on these arguments
    cell = """%%graphrun -q
import math
for k in range(5):
    try:
        y = f(x) + f(x[:2])
    except IndexError:
        total = x.sum()
"""
    with pytest.warns(RuntimeWarning, match="Your code ran as usual") as caught:
        run = ran(shell, cell)
    assert (len(caught), shell.user_ns["total"]) == (1, 13)
    assert "fault" in [entry.kind for entry in run.unseen]
    assert shell.user_ns["f"].__code__ is own_code
