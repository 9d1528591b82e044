"""Recording every cell, beside other magics, debuggers, threads and nbdebug's own faults."""

# ruff: noqa: F811

import bdb
import os
import re
import signal
import sys
import time

import pytest
from IPython.core.error import UsageError

import nbdebug
from nbdebug.history.history import current
from nbdebug.instrument.table import mark_of
from nbdebug.recorder import active
from tests.history.conftest import notebook  # noqa: F401
from tests.magics.test_kernel import Kernel, Reply

ROOT = "def root(v):\n    return np.sqrt(v - 9)\nx = np.arange(3.0)"
SCRIPT = '''"""Its docstring."""
import sys
import numpy as np
def root(v: "later"):
    return np.sqrt(v - 9)
y = root(np.arange(3.0))
print(__doc__, __name__, sys.argv[1:], root.__annotations__)
if "fail" in sys.argv:
    y[7]
if "exit" in sys.argv:
    sys.exit(2)
'''


def place_of(value):
    [finding] = nbdebug.why(value)
    return finding.line, finding.expression


def without_figures(text):
    text = re.sub(r"(CPU times|Wall time|Compiler ): .*\n|.* per loop .*\n", "", text)
    return re.sub(r"In\[\d+\]|Out\[\d+\]|ipython-input-\d+|0x[0-9a-f]+", "", text)


@pytest.mark.parametrize(
    ("cell", "line"),
    [
        ("%time y = np.log(x - 5)", 1),
        ("a = 1\n\ny = %time np.log(x - 5)", 3),
        ("for k in range(3):\n    %time y = np.log(x - 5)", 2),
        ("def f(x):\n    z = %time np.log(x - 5)\n    return z\ny = f(x)", 2),
        ("%%time\n\n\na = 1\ny = np.log(x - 5)\ny.shape", 5),
        ("%%time\na = 1\n%time y = np.log(x - 5)\na", 3),
        ("%%capture\n\na = 1\ny = np.log(x - 5)", 4),
        ("%%capture out\n%%time\na = 1\ny = np.log(x - 5)", 4),
        ("%%time\n%%capture out\ny = np.log(x - 5)", 3),
    ],
)
def test_a_fault_under_a_magic_is_shown_where_it_was_typed(notebook, cell, line):
    shown = notebook(ROOT, cell)
    assert f"Cell {notebook.count}, line {line}" in shown
    assert place_of(notebook["y"]) == (line, "np.log(x - 5)")
    assert nbdebug.last_run().unchecked == []
    assert "NaN" not in notebook["out.stdout if 'out' in globals() else ''"]


@pytest.mark.parametrize("switch", ["on", "off"])
@pytest.mark.parametrize("above", ["%%time\n", "%%capture\n", "\n%%capture out\n\n%%time\n", ""])
def test_graphrun_under_another_magic_counts_the_lines_above_it(notebook, above, switch):
    notebook(ROOT, f"%graphrun {switch}", above + "%%graphrun\n%%time\ny = np.log(x - 5)")
    assert place_of(notebook["y"]) == (above.count("\n") + 3, "np.log(x - 5)")


def test_a_timed_line_sees_arrays_that_only_its_function_has(notebook):
    notebook("v = 1.0")
    notebook("def f():\n    v = np.zeros(2)\n    z = %time v / v\n    return z", "y = f()")
    assert place_of(notebook["y"]) == (3, "v / v")


@pytest.mark.parametrize("magic", ["%%time", "%%capture"])
def test_a_function_defined_under_a_magic_is_recorded_later(notebook, magic):
    notebook(f"{magic}\ndef f(v):\n    return [1 / v for _ in 'a'][0]\ndef g(v):\n    return f(v)")
    defined = notebook.count
    notebook(f"{magic}\n\ndef same(v):\n    return v")  # code with the same file name
    assert f"Cell {defined}, line 3\n" in notebook("y = g(same(np.zeros(2)))")
    run = nbdebug.last_run()
    stack = run.nodes[nbdebug.diagnose(run)[0].tensor.partition(":")[0]].stack
    assert [(frame.function, frame.line) for frame in stack[1:]] == [("g", 5), ("f", 3)]
    assert mark_of(notebook["f"].__code__) is None


@pytest.mark.parametrize("before", ["", "%matplotlib agg"])
@pytest.mark.parametrize("flags", ["", "-i", "-t"])
def test_a_script_is_recorded(notebook, tmp_path, flags, before):
    if before:
        pytest.importorskip("matplotlib")
        notebook.shell.enable_gui = lambda gui: None
    (script := tmp_path / "script.py").write_text(SCRIPT)
    assert "script.py, line 5\n" in notebook(before, f"%run {flags} {script}")
    script.write_text("\n" + SCRIPT)
    assert "script.py, line 6\n" in notebook(f"%run {flags} {script}")
    assert place_of(notebook["y"]) == (6, "np.sqrt(v - 9)")


def test_a_script_with_magics_is_recorded(notebook, tmp_path):
    (script := tmp_path / "script.ipy").write_text("a = %pwd\ny = np.log(-np.ones(2))")
    assert "script.ipy, line 2\n" in notebook(f"%run {script}")


@pytest.mark.parametrize(
    "cell",
    [
        "%time x + 1",
        "%time x + 1;",
        "%time 'text'",
        "%time y = root(x + 9)",
        "%time x[9]",
        "%time x +",
        "y = %time (z := x * 2).sum()",
        "try:\n    %time x[9]\nexcept IndexError:\n    y = x + 1",
        "%%time\n'''text'''\nimport math\ny = x * math.pi\ny",
        "%%time\ndef f():\n    return x[9]\nfor k in range(2):\n    f()",
        "%%capture out\nprint(x + 1)\ndisplay(x)\nx * 2",
        "%%capture out\ny = x + 1\nx[9]\nz = 1",
        "%timeit -n1 -r1 x[9]",
        "%run {script} a",
        "%run {script} fail",
        "%run {script} exit",
        "%run {script}.missing",
        "from __future__ import annotations\n%run {script}",
    ],
)
def test_a_magic_gives_what_it_does_without_nbdebug(notebook, tmp_path, capsys, cell):
    (script := tmp_path / "script.py").write_text(SCRIPT.replace("- 9", "+ 9"))
    shell, outcomes = notebook.shell, []
    notebook(ROOT)
    current().news_in = lambda *_: []  # no card
    for _ in ("recorded", "plain"):
        before = dict(shell.user_ns)
        result = shell.run_cell(cell.format(script=script), store_history=True)
        made = {
            name: getattr(value, "stdout", None) or repr(value)
            for name, value in shell.user_ns.items()
            if name[0] != "_" and name not in before
        }
        for name in made:
            del shell.user_ns[name]
        outcome = *capsys.readouterr(), made, result.result, result.error_in_exec
        outcomes.append(without_figures(repr(outcome).replace("\\n", "\n")))
        shell.run_cell("%unload_ext nbdebug")
        capsys.readouterr()
    assert outcomes[0] == outcomes[1]


def test_an_error_is_the_runs_only_if_the_cell_does_not_catch_it(notebook):
    notebook(ROOT, "y = x + 1\ntry:\n    %time x[9]\nexcept IndexError:\n    caught = 1")
    # In IPython 7, %time shows the error and goes on.
    assert (nbdebug.last_run().failure is None) == ("caught" in notebook.shell.user_ns)
    notebook.shell.run_cell("%%time\ny = x + 1\nx[9]", store_history=True)
    run = nbdebug.last_run()
    frame = run.failure.stack[-1]
    assert run.sources[frame.file].line(frame.line) == "x[9]"


@pytest.mark.parametrize(
    "cell",
    [
        "root(x)\nafter = 1",
        "after = %time root(x)",
        "%%time\nroot(x)\n(after := 1)",
        "for k in range(2):\n    %time root(x)\n    after = 1",
        "%%capture\nroot(x)\nafter = 1",
    ],
)
def test_a_standing_filter_stops_the_cell(notebook, cell):
    assert "np.sqrt(v - 9)" in notebook(ROOT, "%graphrun on -f has_nan", cell)
    assert nbdebug.last_run().stop.tensor.node.expression == "np.sqrt(v - 9)"
    assert "after" not in notebook.shell.user_ns


@pytest.mark.parametrize("heading", ["", "%%graphrun -q\n"])
@pytest.mark.parametrize(
    ("magic", "name"),
    [
        ("%timeit -n1 -r1 look()", "%timeit"),
        ("for k in range(2):\n    %timeit -n1 -r1 look()", "%timeit"),
        ("timed()", "%timeit"),
        ("get_ipython().run_cell_magic('timeit', '-n1 -r1', 'look()')", "%%timeit"),
        ("%time %timeit -n1 -r1 look()", "%timeit"),
        ("%prun -q look()", "%prun"),
    ],
)
def test_measured_code_is_plain(notebook, heading, magic, name):
    notebook(
        ROOT + "\nseen = []",
        "def look():\n    seen.append(root.__code__ is own)\n    root(x)",
        "def timed():\n    %timeit -n1 -r1 look()",
    )
    notebook.shell.ex("own = root.__code__")
    shown = notebook(f"{heading}a = root(x + 9)\n{magic}\nb = root(x + 9)")
    run = nbdebug.last_run()
    assert (set(notebook["seen"]), "NaN" in shown) == ({True}, False)
    assert [entry.what.split()[0] for entry in run.unchecked] == [name]
    assert sum(node.op_type == "Sqrt" for node in run.nodes.values()) == 2


@pytest.mark.parametrize("flag", ["-m script", "-p script.py"])
def test_a_script_that_is_not_recorded_is_listed(notebook, tmp_path, monkeypatch, flag):
    (tmp_path / "script.py").write_text(SCRIPT)
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    notebook(f"a = np.ones(2)\n%run {flag}")
    [entry] = nbdebug.last_run().unchecked
    assert entry.what == f"%run {flag[:2]} (Cell {notebook.count}, line 2)"


def test_autoreload(notebook, tmp_path, monkeypatch):
    (module := tmp_path / "reloaded.py").write_text("def f(v):\n    return v + 1\n")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "reloaded", raising=False)
    notebook("%load_ext autoreload\n%autoreload 1\n%aimport reloaded\nfrom reloaded import f")
    assert notebook("y = f(np.zeros(2))") == ""
    module.write_text("def f(v):\n    return v / v\n")
    os.utime(module, (time.time() + 9,) * 2)
    assert "reloaded.py, line 2\n" in notebook("y = f(np.zeros(2))")


class Stepping(bdb.Bdb):
    def __init__(self):
        super().__init__()
        self.lines = []

    def user_line(self, frame):
        self.lines.append((frame.f_code.co_name, frame.f_lineno))


def test_a_debugger_that_the_cell_starts_steps_through_plain_code(notebook):
    notebook(ROOT)
    for switch in ("on", "off"):
        notebook.shell.user_ns[switch] = Stepping()
        notebook(f"%graphrun {switch}", f"a = root(x + 9)\ny = {switch}.runcall(root, x)")
    assert notebook["on"].lines == notebook["off"].lines == [("root", 2)]
    assert nbdebug.last_run().unchecked[0].what == "the rest of the cell"


@pytest.mark.parametrize(("module", "is_recorded"), [("pdb", False), ("coverage.pytracer", True)])
def test_only_a_tracer_that_may_pause_turns_recording_off(notebook, module, is_recorded):
    def tracer(*_):
        return None

    tracer.__module__, before = module, sys.gettrace()
    notebook(ROOT)
    sys.settrace(tracer)
    try:
        assert ("NaN" in notebook("y = root(x)")) == is_recorded
    finally:
        sys.settrace(before)
    assert "NaN" in notebook("z = root(x)")


WORKER = """
import queue, threading
jobs, done = queue.Queue(), queue.Queue()
def serve():
    while (job := jobs.get()) is not None:
        done.put(len(root(job)))
thread = threading.Thread(target=serve)
thread.start()
"""


def test_an_earlier_cells_thread_is_listed_and_not_charged(notebook):
    notebook(ROOT, WORKER)
    try:
        assert notebook("a = root(x + 9)\njobs.put(x)\ny = done.get()") == ""
    finally:
        notebook["jobs"].put(None)
    run = nbdebug.last_run()
    assert [entry.what for entry in run.unchecked] == ["a thread begun by an earlier cell"]
    assert sum(node.totals.count for node in run.nodes.values() if node.op_type == "Sqrt") == 1


def test_a_new_thread_is_recorded_though_it_may_have_an_old_ones_number(notebook):
    notebook(ROOT, WORKER)
    again = "new = threading.Thread(target=root, args=[x])\nnew.start()\nnew.join()"
    assert "NaN" in notebook(f"jobs.put(None)\nthread.join()\n{again}")


@pytest.mark.parametrize(
    ("pool", "end"),
    [
        ("concurrent.futures.ThreadPoolExecutor", "shutdown"),
        ("multiprocessing.pool.ThreadPool", "terminate"),
    ],
)
def test_work_given_to_an_earlier_cells_pool_is_recorded(notebook, pool, end):
    notebook(ROOT, f"import {pool.rpartition('.')[0]}\npool = {pool}(1)")
    try:
        notebook("list(pool.map(abs, [1]))")
        assert "np.sqrt(v - 9)" in notebook("y = list(pool.map(root, [x]))")
    finally:
        notebook(f"pool.{end}()")


@pytest.mark.parametrize(
    "part",
    [
        "magics.always.Recording",
        "magics.always.others_muted",
        "magics.always.progress_reporter",
        "magics.always.current_request",
        "magics.cells.read_source",
        "magics.other_magics.frame_at",
        "magics.other_magics.Inset",
        "sources.python.PythonSource.start",
        "sources.python.meets_no_array",
        "instrument.files.Rewritten",
        "sources.naming.Naming.log",
        "sources.raising.describe_failure",
        "sources.python.PythonSource.finish",
        "recording.finished_run",
        "recorder.recorder.Recorder.release",
        "history.history.History.begin",
        "history.history.History.linked",
        "history.history.History.add",
        "magics.always.value_findings",
        "magics.always.show",
    ],
)
def test_a_fault_of_nbdebugs_own_is_said_once(notebook, monkeypatch, capsys, part):
    monkeypatch.delenv("NBDEBUG_STRICT")
    notebook(ROOT + "\nruns = []")
    cell = f"runs.append({part!r})\n%time y = root(x)\nprint(len(y))\ny[9]"
    for _ in range(2):
        notebook("%graphrun on\nruns.clear()")
        with monkeypatch.context() as patch:
            patch.setattr(f"nbdebug.{part}", None)
            results = [notebook.shell.run_cell(cell, store_history=True) for _ in range(2)]
        printed, errors = capsys.readouterr()
        assert [type(result.error_in_exec) for result in results] == [IndexError] * 2
        assert (len(notebook["runs"]), printed.count("\n3\n")) == (2, 2)
        assert (errors.count("nbdebug failed"), "TypeError" in printed) == (1, False)
        assert notebook("z = root(x)") == ""
        assert (mark_of(notebook["root"].__code__), active.recorder) == (None, None)


@pytest.mark.parametrize(
    "part", ["History.begin", "History.add", "History.news_in", "PythonSource.finish"]
)
def test_an_interrupt_in_nbdebugs_own_work_leaves_it_whole(notebook, monkeypatch, part):
    from nbdebug.history.history import History
    from nbdebug.sources.python import PythonSource

    kind, name = part.split(".")
    owner = {"History": History, "PythonSource": PythonSource}[kind]
    method = getattr(owner, name)

    def interrupted(*arguments):
        signal.raise_signal(signal.SIGINT)
        return method(*arguments)

    notebook(ROOT)
    with monkeypatch.context() as patch:
        patch.setattr(owner, name, interrupted)
        result = notebook.shell.run_cell("y = root(x)", store_history=True)
    assert type(result.error_in_exec) is KeyboardInterrupt
    assert (mark_of(notebook["root"].__code__), active.recorder) == (None, None)
    if name == "begin":
        assert "y" not in notebook.shell.user_ns
    else:
        assert place_of(notebook["y"]) == (2, "np.sqrt(v - 9)")
    assert "NaN" in notebook("z = root(x)")


@pytest.mark.parametrize(
    ("cell", "stays"),
    [
        ("print((y * 2).round(2))", True),
        ("y * 2", True),
        ("same = np.array_equal(y, y + 0)\ntotal = y.sum()", True),
        ("z = y * 2", False),
        ("y[0] = (y * 2)[1]", False),
        ("box.append(y * 2)", False),
        ("root(x)", False),
    ],
)
def test_a_run_that_was_asked_for_stays_while_cells_only_look(notebook, cell, stays):
    notebook(ROOT + "\nbox = []", "%%graphrun -q -o run\ny = x + 1", cell)
    assert (nbdebug.last_run() is notebook["run"]) == stays
    assert notebook["run"]["y"].tolist() == [1, 2, 3]


def test_recordings_of_the_cells_own_work_as_ever(notebook):
    notebook(ROOT, "a = x + 1\nrun = nbdebug.record(lambda: root(x))\nb = a + 1")
    assert nbdebug.last_run() is notebook["run"]
    assert [finding.expression for finding in nbdebug.diagnose(notebook["run"])] == [
        "np.sqrt(v - 9)"
    ]
    assert notebook("a = x + 1\n%graphrun -q -o run y = a * 2\nb = y + 1") == ""
    assert (list(notebook["run"].nodes), notebook["b"].tolist()) == (["a", "y"], [3, 5, 7])


def test_loading_again_and_unloading(notebook):
    shell = notebook.shell
    assert notebook(ROOT, "%load_ext nbdebug", "y = root(x)").count("Fault:") == 1
    assert "no longer" in notebook("%reload_ext nbdebug")
    assert notebook("y = root(x)") == ""
    assert notebook("%graphrun on", "%time y = root(x)").count("Fault:") == 1
    assert "no longer" in notebook("y = x + 1\n%unload_ext nbdebug")
    assert (notebook("y = root(x)"), active.recorder) == ("", None)
    assert (magic := shell.find_magic("time")) == magic.__self__.time
    shell.config.GraphRun.always = True  # as a config file sets it
    assert notebook("%load_ext nbdebug", "%reload_ext nbdebug") == ""
    assert "NaN" in notebook("y = root(x)")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("", "Recording of every cell is on"),
        ("on -f has_nans", "has_nan"),
        ("on -f", "expected one argument"),
        ("on --budget lots", "lots"),
        ("on --include nmupy", "nmupy"),
        ("on --tap", "--tap_all"),
        ("on -t 3", "--times is for one cell"),
        ("on --node_name_filter (", "--node_name_filter"),
        ("on has_nan", "does not expect 'has_nan'"),
        ("on --tap_all y = 1", "does not expect 'y'"),
        ("off -f has_nan", "takes no flags"),
        ("ON", "%graphrun on"),
        ("onn", "%graphrun on"),
    ],
)
def test_bad_input_gets_one_message_and_changes_nothing(notebook, capsys, line, message):
    notebook(ROOT)
    error = notebook.shell.run_cell(f"%graphrun {line}").error_in_exec
    printed, errors = capsys.readouterr()
    assert (type(error), printed, errors.count("\n")) == (UsageError, "", 1)
    assert message in errors
    assert "NaN" in notebook("y = root(x)\nafter = 1")
    assert notebook["after"] == 1


@pytest.fixture(scope="module")
def kernel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("kernel")
    (profile := folder / "profile_default").mkdir()
    (profile / "ipython_config.py").write_text(
        "c.InteractiveShellApp.extensions = ['nbdebug']\nc.GraphRun.always = True"
    )
    kernel = Kernel(folder)
    try:
        setup = "import asyncio, nbdebug, numpy as np\nnp.seterr(all='ignore')\n"
        assert kernel.run(setup + ROOT).status == "ok"
        yield kernel
    finally:
        kernel.client.stop_channels()
        kernel.manager.shutdown_kernel(now=True)


def cards(reply):
    return [data["text/plain"] for data in reply.shown if "NaN" in data.get("text/plain", "")]


def unchecked(kernel):
    return kernel.value("[entry.what for entry in nbdebug.last_run().unchecked]")


def control(kernel, kind, content):
    client = kernel.client
    client.control_channel.send(client.session.msg(kind, content))
    return client.get_control_msg(timeout=60)["content"]


def test_a_card_is_shown_outside_what_is_captured(kernel):
    reply = kernel.run("%%capture out\nprint('said')\ny = root(x)")
    assert (len(cards(reply)), reply.text) == (1, "")
    assert kernel.value("out.stdout, out.outputs") == "('said\\n', [])"


def test_an_interrupt_under_time(kernel):
    reply = kernel.run("%%time\nv = x\nprint('spinning', flush=True)\nwhile True:\n    v = v + 1")
    (traceback,) = reply.errors
    assert ("KeyboardInterrupt" in traceback, f"nbdebug{os.sep}" in traceback) == (True, False)
    assert cards(kernel.run("y = root(x)"))


@pytest.mark.parametrize(
    ("cells", "typed"),
    [
        (["a = root(x + 9)\nf(x)"], "n s s n n n where c"),
        (["a = root(x + 9)\nbreakpoint()\nb = 1"], "c"),
        (["root(x + 9)[7]", "%debug"], "root(x) q"),
        (["%pdb on", "root('text')", "%pdb off"], "v root(x) q"),
        (["%debug root(x + 9)"], "s s v c"),
    ],
)
def test_pdb_says_what_it_does_unrecorded(kernel, cells, typed):
    kernel.run("def f(v):\n    breakpoint()\n    w = v + 9\n    w = root(w)\n    return w")
    said = []
    for switch in ("off", "on"):
        kernel.run(f"%graphrun {switch}")
        replies = [kernel.run(cell, typed.split()) for cell in cells]
        said.append([(reply.text, reply.errors, cards(reply)) for reply in replies])
    assert said[0] == said[1]
    assert cards(kernel.run("y = root(x)"))


def test_an_earlier_cells_task_is_listed_and_not_charged(kernel):
    kernel.run(
        "async def tick(v):\n    while True:\n        root(v)\n        await asyncio.sleep(0.01)"
    )
    kernel.run("task = asyncio.ensure_future(tick(x))")
    assert kernel.run("a = root(x + 9)\nawait asyncio.sleep(0.1)") == Reply("ok")
    assert unchecked(kernel) == "['a task or callback that this cell did not begin']"
    own = "task.cancel()\ntask = asyncio.ensure_future(tick(x))\nawait asyncio.sleep(0.1)"
    assert cards(kernel.run(own + "\ntask.cancel();"))


@pytest.mark.parametrize("wait", ["await asyncio.sleep(0.3)", "import time; time.sleep(0.3)"])
def test_a_widgets_callback_is_not_charged(kernel, wait):
    kernel.run(
        "import ipywidgets\nseen, button = [], ipywidgets.Button()\n"
        "button.on_click(lambda _: seen.append(root(x)))"
    )
    data = {"method": "custom", "content": {"event": "click"}}
    click = {"comm_id": kernel.value("button.model_id").strip("'"), "data": data}
    client, reply = kernel.client, Reply()

    def note(message):
        if message["msg_type"] == "stream":
            client.shell_channel.send(client.session.msg("comm_msg", click))
        kernel._note(reply, message)

    cell = f"a = root(x + 9)\nprint('now', flush=True, end='')\n{wait}"
    client.execute_interactive(cell, output_hook=note, timeout=60)
    assert (kernel.value("len(seen)"), cards(reply)) == ("1", [])
    assert kernel.value("nbdebug.diagnose(nbdebug.last_run())") == "[]"


@pytest.mark.parametrize("heading", ["", "%%graphrun -q -o theirs\n"])
def test_a_subshells_work_is_not_charged(kernel, heading):
    if "kernel subshells" not in kernel.client.kernel_info(reply=True)["content"].get(
        "supported_features", ()
    ):
        pytest.skip("this ipykernel has no subshells")
    subshell = control(kernel, "create_subshell_request", {})["subshell_id"]
    kernel.run("import threading\ndone = threading.Event()")
    client, reply = kernel.client, Reply()

    def note(message):
        if message["msg_type"] == "stream":
            code = f"{heading}%time y = root(x)\ndone.set()"
            request = client.session.msg("execute_request", {"code": code, "silent": False})
            request["header"]["subshell_id"] = subshell
            client.shell_channel.send(request)
        kernel._note(reply, message)

    cell = "a = root(x + 9)\nprint('now', flush=True, end='')\nassert done.wait(60)\nb = a + 1"
    client.execute_interactive(cell, output_hook=note, timeout=90)
    control(kernel, "delete_subshell_request", {"subshell_id": subshell})
    assert (reply.errors, cards(reply), kernel.value("int(b[0]), int(np.isnan(y).sum())")) == (
        ([], [], "(1, 3)")
    )
    if heading:
        assert kernel.value("nbdebug.diagnose(theirs)[0].expression") == "'np.sqrt(v - 9)'"
    assert cards(kernel.run("z = root(x)"))


def test_nothing_is_recorded_while_jupyterlabs_debugger_is_on(kernel):
    pytest.importorskip("debugpy")

    def debug(command, **arguments):
        request = {"type": "request", "seq": 1, "command": command, "arguments": arguments}
        assert control(kernel, "debug_request", request)["success"]

    debug("initialize", clientID="test", adapterID="python", pathFormat="path")
    debug("attach")
    assert not cards(kernel.run("y = root(x)"))
    debug("disconnect", restart=False, terminateDebuggee=False)
    assert cards(kernel.run("y = root(x)"))
