"""A recorded cell behaves as a plain one in a real kernel, and in terminal IPython."""

import os
import re
import subprocess
import sys
from dataclasses import dataclass, field

import pytest

manager = pytest.importorskip("jupyter_client.manager")

_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
SETUP = """\
%load_ext nbdebug
import asyncio, warnings, nbdebug, numpy as np
warnings.simplefilter('always')
x = np.arange(3.0)
def solve(v):
    w = v + 1
    return w @ np.ones(4)
def spin(v):
    print("spinning", flush=True)
    while True:
        v = np.tanh(v) + 1
own = solve.__code__, spin.__code__
"""


@dataclass
class Reply:
    status: str = ""
    text: str = ""
    values: list = field(default_factory=list)
    shown: list = field(default_factory=list)
    errors: list = field(default_factory=list)


class Kernel:
    def __init__(self, folder):
        self.manager = manager.KernelManager(kernel_name="python3", ip="127.0.0.1")
        self.manager.kernel_spec.argv[0] = sys.executable
        self.manager.start_kernel(cwd=folder, env=os.environ | {"IPYTHONDIR": str(folder)})
        self.client = self.manager.client()
        self.client.start_channels()
        self.client.wait_for_ready(120)

    def run(self, cell, typed=()):
        reply, lines = Reply(), iter(typed)
        answer = self.client.execute_interactive(
            cell,
            timeout=120,
            stop_on_error=False,
            allow_stdin=bool(typed),
            output_hook=lambda m: self._note(reply, m),
            stdin_hook=lambda _: self.client.input(next(lines, "exit")),
        )
        reply.status = answer["content"]["status"]
        return reply

    def _note(self, reply, message):
        content = message["content"]
        match message["msg_type"]:
            case "stream":
                reply.text += _without_numbers(content["text"])
                if "spinning" in content["text"]:
                    self.manager.interrupt_kernel()
            case "execute_result":
                reply.values.append(content["data"]["text/plain"])
            case "display_data":
                reply.shown.append(content["data"])
            case "error":
                reply.errors.append(_without_numbers("\n".join(content["traceback"])))

    def value(self, expression):
        return self.run(expression).values[0]


def _without_numbers(text):
    return re.sub(r"In\[\d+\]|/\d+\.py", "", text)


@pytest.fixture(scope="module")
def kernel(tmp_path_factory):
    kernel = Kernel(tmp_path_factory.mktemp("kernel"))
    try:
        assert kernel.run(SETUP).status == "ok"
        yield kernel
    finally:
        kernel.client.stop_channels()
        kernel.manager.shutdown_kernel(now=True)


@pytest.mark.parametrize(
    ("body", "status", "values"),
    [
        ("y = x + 1\ny.sum()", "ok", 1),
        ("y = x + 1\ny.sum();", "ok", 0),
        ("y = x + 1\n'text'", "ok", 1),
        ("print(x * 2)\ndisplay(x + 1)\ny = 1 / x", "ok", 0),
        ("y = x + await asyncio.sleep(0, x * 2)\ny", "ok", 1),
        ("y = x + 1\nawait asyncio.sleep(0, y * 2)", "ok", 1),
        ("y = x + 1\nz = 2 * solve(y) + 1\nprint('not reached')", "error", 0),
        ("def f():\n    y = x[9]\n    return y\nf()", "error", 0),
        ("for k in range(5):\n    x[k] += 0", "error", 0),
        ("await asyncio.sleep(0)\nnp.linalg.inv(np.zeros((2, 2)))", "error", 0),
        ("y = x + 1\nraise SystemExit(3)", "error", 0),
    ],
)
def test_a_recorded_cell_gives_what_a_plain_one_does(kernel, body, status, values):
    plain = kernel.run("# %%graphrun -q\n" + body)
    recorded = kernel.run("%%graphrun -q\n" + body)
    assert recorded == plain
    assert (recorded.status, len(recorded.values)) == (status, values)
    assert kernel.value("nbdebug.last_run().execution_count") != "0"
    assert kernel.value("nbdebug.last_run().failure is None") == str(status == "ok")
    assert kernel.value("solve.__code__ is own[0]") == "True"


def test_an_exception_still_shows_the_run(kernel):
    reply = kernel.run("%%graphrun\nsolve(x)")
    assert (reply.status, len(reply.errors)) == ("error", 1)
    assert any("w @ np.ones(4)" in data.get("text/plain", "") for data in reply.shown)


def test_a_stop_is_no_error(kernel):
    reply = kernel.run("%%graphrun -q -f max>3\ny = x * 2\nprint('not reached')\ny")
    assert reply == Reply("ok")


@pytest.mark.parametrize("attempt", range(2))
def test_an_interrupt_stops_the_cell_and_leaves_a_run(kernel, attempt):
    reply = kernel.run("%%graphrun -q\ny = x + 1\nspin(y)")
    (traceback,) = (_COLOUR.sub("", text) for text in reply.errors)
    assert (reply.status, "KeyboardInterrupt" in traceback) == ("error", True)
    assert f"nbdebug{os.sep}" not in traceback
    found = kernel.value("r = nbdebug.last_run(); r.failure.type_name, int(r['y'][0])")
    assert found == "('KeyboardInterrupt', 1)"
    assert kernel.value("spin.__code__ is own[1]") == "True"


def test_time_works_and_is_recorded(kernel):
    reply = kernel.run("%%graphrun -q\ndef f(v): return v * 2\n%time y = f(x)\ny")
    assert ("Wall time" in reply.text, reply.values) == (True, ["array([0., 2., 4.])"])
    found = kernel.value("r = nbdebug.last_run(); r.nodes['f/Mul'].stack[-2].line, r.unseen")
    assert found == "(3, [])"


def test_terminal_ipython(tmp_path):
    typed = "%load_ext nbdebug\nimport numpy as np\n%%graphrun\nx = np.ones(3)\nroot = x * 2\n\n\n"
    done = subprocess.run(
        [sys.executable, "-m", "IPython", "--simple-prompt", "--no-banner"],
        input=typed + "print('sum', root.sum())\n",
        env=os.environ | {"IPYTHONDIR": str(tmp_path)},
        capture_output=True,
        encoding="utf-8",
        timeout=120,
    )
    assert re.search(r"root\S* +Mul", done.stdout)
    assert "sum 6.0" in done.stdout


def test_a_function_is_placed_in_the_cell_that_defined_it(kernel):
    kernel.run("def halve(v):\n    return v / 2\nthen = len(In) - 1")
    kernel.run("%%graphrun -q\ny = halve(x)\nnow = len(In) - 1")
    labels = "{source.label for source in nbdebug.last_run().sources.values()}"
    assert kernel.value(f"{labels} >= {{f'Cell {{then}}', f'Cell {{now}}'}}") == "True"


def test_a_pause_shows_values_and_the_program_then_runs_to_its_end(kernel):
    cell = "w = x + 1\nfor i in range(4):\n    h = w * 10\n    w = w + 1\nlast = -w"
    reply = kernel.run(
        "%%graphrun -q --prompt\n" + cell,
        ["run -t 2", "pt h", "eval `h:0`.sum() + i", *["run"] * 3],
    )
    paused = _COLOUR.sub("", reply.text).partition("Paused after step 1")[2]
    assert re.search(r"\[20\., 30\., 40\.\].*\b91\..*Paused after step 2", paused, re.DOTALL), (
        paused
    )
    assert (reply.status, kernel.value("last.tolist()")) == ("ok", "[-5.0, -6.0, -7.0]")
    counts = "r = nbdebug.last_run(); r.stop, {n: v.totals.count for n, v in r.nodes.items()}"
    whole = kernel.value(counts)
    assert (
        kernel.value("r['last'].tolist(), r['h:0[3]'].tolist()")
        == "([-5.0, -6.0, -7.0], [40.0, 50.0, 60.0])"
    )
    kernel.run("%%graphrun -q\n" + cell)
    assert kernel.value(counts) == whole


@pytest.mark.parametrize("begins", ["before", "during"])
def test_a_cell_in_a_subshell_is_no_part_of_the_main_shells_run(kernel, begins):
    pytest.importorskip("ipykernel", "7")
    client = kernel.client
    client.control_channel.send(client.session.msg("create_subshell_request", {}))
    subshell = client.get_control_msg(timeout=120)["content"]["subshell_id"]
    kernel.run("from threading import Event\nwaiting, began, done = Event(), Event(), Event()")
    kernel.run("def root(v):\n    return np.sqrt(v)")
    wait, work = "waiting.set(); began.wait(120)", "other = root(-x - 1); done.set()"
    for code in [wait, work] if begins == "during" else [f"{wait}; {work}"]:
        request = client.session.msg("execute_request", {"code": code, "silent": False})
        request["header"]["subshell_id"] = subshell
        client.shell_channel.send(request)
    kernel.run("waiting.wait(120)")
    kernel.run("%%graphrun -q\nmine = root(x)\nbegan.set()\ndone.wait(120)")
    assert kernel.value("bool(np.isnan(other).all())") == "True"
    found = kernel.value("r = nbdebug.last_run(); list(r.nodes), nbdebug.diagnose(r)")
    assert found == "(['x', 'root/Sqrt'], [])"
