import os
import subprocess
import sys

import numpy as np
import pytest
from jupyter_client.manager import KernelManager

import nbdebug
from nbdebug.run.errors import InputError
from tests.debugging import EARLIER_CELL, LOOP_CELL, Case, plain_loop
from tests.support import run_source

TRAIN, PLAIN = Case("train_log"), plain_loop()
VIEWS = {"debug": "tensors", "profile": "profile", "off": "none"}
SESSION = ["run -t 2", "eval i", "pt w_1 -w w.npy", "lt -z", "r -f has_nan", "continue"]


@pytest.fixture
def typed(monkeypatch):
    """Queues lines for the prompt. `typed.runs` has the last run as each one was asked for."""

    def queue(*lines):
        pending = list(lines)

        def read(prompt):
            assert prompt == "tfdbg> "
            queue.runs.append(nbdebug.last_run())
            if not pending:
                raise EOFError
            return pending.pop(0)

        monkeypatch.setattr("builtins.input", read)

    queue.runs = []
    return queue


def training(steps):
    text = "def train():\n for _ in range(most):\n  session.run(fetches, feeds)\n  done.append(1)"
    names = {"session": TRAIN.session(), "feeds": TRAIN.feeds, "most": steps, "done": []}
    return run_source(text, {"__name__": "__main__", **names})


def numpy_loop():
    body = "".join(f"    {line}\n" for line in LOOP_CELL.splitlines())
    return run_source(f"{EARLIER_CELL}def main():\n{body}    finished.append(w)\nfinished = []")


@pytest.mark.parametrize("script", TRAIN["scripts"], ids=lambda s: "; ".join(s["commands"]))
def test_recorded_scripts(script, typed):
    program = training(TRAIN["max_runs"])
    program["fetches"] = script["fetches"]
    typed(*script["commands"], "exit")
    final = nbdebug.record(program["train"], prompt=True)
    for at, expected in enumerate(script["expected"], 1):
        if expected.get("error"):
            assert typed.runs[at] is typed.runs[at - 1]
        elif not expected["stopped"]:
            assert (len(typed.runs), final.stop) == (at, None)
            assert len(program["done"]) == expected["runs_done"]
        else:
            run = typed.runs[at]
            assert run.nodes["update"].totals.count == expected["runs_done"]
            assert VIEWS[run.mode] == expected["view"]
            assert TRAIN.dumped(run.tensors()) == expected.get("dumped", [])
            if "passing" in expected:
                last = script["commands"][at - 1].partition("-fenn ")[2] or None
                passing = run.tensors(
                    tensor_filter="has_inf_or_nan", filter_exclude_node_names=last
                )
                assert TRAIN.dumped(passing) == expected["passing"]


@pytest.mark.filterwarnings("ignore:invalid value")
def test_numpy_code_goes_on_to_the_same_result(typed, capsys):
    program = numpy_loop()
    typed("ri", "run", "run -t 2", "%tfdbg ri", "pf x", "eval softmax(x)", "run -p", "continue")
    nbdebug.record(program["main"], prompt=True)
    assert [run.stop and run.stop.step for run in typed.runs] == [None, None, 0, 2, 2, 2, 2, 3]
    np.testing.assert_array_equal(typed.runs[3]["softmax/e:0"], PLAIN[2]["e"])
    np.testing.assert_array_equal(program["finished"][0], PLAIN[-1]["w"])
    assert nbdebug.last_run().nodes["softmax/e"].totals.count == 5
    output = capsys.readouterr().out
    assert "Nothing has run yet" in output
    assert "Run #3" in output
    assert "total execution time" in output


@pytest.mark.filterwarnings("ignore:invalid value")
def test_eval_sees_the_paused_frame_and_pt_the_paused_step(typed, tmp_path, monkeypatch):
    program = run_source(
        "import numpy as np\ndef slope(t, y):\n    depth = y - t\n    return np.sqrt(depth)\n"
        "def main():\n    for step in range(9):\n        slope(step / 2, np.full(2, 1.25))"
    )
    monkeypatch.chdir(tmp_path)
    typed("run -f has_nan", "eval t*y -w product.npy", "pt slope/depth -w depth.npy", "exit")
    nbdebug.record(program["main"], prompt=True)
    assert np.load("product.npy").tolist() == [1.5 * 1.25] * 2
    assert np.load("depth.npy").tolist() == [-0.25] * 2


def test_leaving_at_the_start_runs_nothing(typed):
    typed("exit")
    assert not nbdebug.record(pytest.fail, prompt=True).nodes


def test_a_run_flag_skips_the_first_pause_and_no_more_input_ends_the_program(typed):
    program = numpy_loop()
    typed()
    assert nbdebug.record(program["main"], prompt=True, times=1).stop.step == 0
    assert (len(typed.runs), program["finished"]) == (1, [])
    with pytest.raises(InputError, match="no input here"):
        nbdebug.record(pytest.fail, prompt=True)


def test_a_program_with_no_loop_pauses_at_its_end(typed, capsys):
    program = run_source("import numpy as np\ndef main():\n    h = np.arange(3) * 7")
    typed("run", "pt h", "exit")
    nbdebug.record(program["main"], prompt=True)
    assert "[ 0,  7, 14]" in capsys.readouterr().out


DOUBLING = """import numpy as np
def main():
    z = np.array([1.0, 2.0])
    for step in range(11):
        z = z * 2
        e = np.exp(z)
"""


@pytest.mark.filterwarnings("ignore:overflow")
@pytest.mark.parametrize(
    "lines", [["run"] * 4, ["run", "run", "run", "continue"], ["run -f has_inf_or_nan"] * 3]
)
def test_running_to_the_end_leaves_the_last_step_to_look_at(typed, capsys, lines):
    typed(*lines)
    main = run_source(DOUBLING)["main"]
    run = nbdebug.record(main, prompt=True, till_filter_pass="has_inf_or_nan")
    assert (run.stop, run.notes) == (None, [])
    assert [tensor.step for tensor in run.tensors()] == [10, 10]
    assert run.tensors()[0].value.tolist() == [2.0**11, 2.0**12]
    assert nbdebug.Stepper.from_run(run, 10).cont("e").tolist() == [np.inf, np.inf]


def test_a_pause_says_how_to_go_on(typed, capsys):
    typed("exit")
    nbdebug.record(run_source(DOUBLING)["main"], prompt=True, times=1)
    last = capsys.readouterr().out.splitlines()[-1]
    assert all(f"`{command}`" in last for command in ("run", "continue", "help"))


def test_a_failure_pauses_and_then_raises(typed, capsys):
    program = run_source("import numpy as np\ndef main():\n    h = np.ones(3) @ np.ones(2)")
    typed("run -f has_nan", "li -t h", "exit")
    with pytest.raises(ValueError, match="matmul"):
        nbdebug.record(program["main"], prompt=True)
    output = capsys.readouterr().out
    assert "`li -r h`" in output
    assert output.count("[ones]") == 2


def check_session(output, folder):
    assert "Paused after step 1 of `for i in range(5)`" in output
    assert "Unknown flag '-z'" in output
    assert "passed has_nan" in output
    np.testing.assert_array_equal(np.load(folder / "w.npy"), PLAIN[1]["w"])


def test_in_a_kernel(tmp_path):
    manager = KernelManager(kernel_name="python3", ip="127.0.0.1")
    manager.kernel_spec.argv[0] = sys.executable
    manager.start_kernel(cwd=tmp_path, env=os.environ | {"IPYTHONDIR": str(tmp_path)})
    client = manager.client()
    pending, printed = list(SESSION), []

    def execute(code, **more):
        return client.execute_interactive(
            code,
            timeout=120,
            stdin_hook=lambda _: client.input(pending.pop(0)),
            output_hook=lambda message: printed.append(message["content"].get("text", "")),
            **more,
        )["content"]

    try:
        client.start_channels()
        client.wait_for_ready(120)
        assert execute(f"%load_ext nbdebug\n{EARLIER_CELL}")["status"] == "ok"
        assert execute(f"%%graphrun --prompt\n{LOOP_CELL}", allow_stdin=True)["status"] == "ok"
        assert execute("assert done")["status"] == "ok"
        refused = execute(f"%%graphrun --prompt\n{LOOP_CELL}", allow_stdin=False)
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)
    check_session("".join(printed), tmp_path)
    assert "no input here" in refused["evalue"]


def test_in_a_terminal(tmp_path):
    pty = pytest.importorskip("pty")
    pytest.importorskip("readline")
    (tmp_path / "script.py").write_text(f"{EARLIER_CELL}{LOOP_CELL}print('the end')")
    ours, theirs = pty.openpty()
    command = [sys.executable, "-m", "nbdebug", "--prompt", "script.py"]
    with subprocess.Popen(
        command, cwd=tmp_path, stdin=theirs, stdout=theirs, stderr=theirs
    ) as child:
        os.close(theirs)
        output = b""
        try:
            for count, line in enumerate([*SESSION[:-1], "node_i\t softmax/Re\t", "continue"]):
                while output.count(b"tfdbg> ") <= count:
                    output += os.read(ours, 4096)
                os.write(ours, f"{line}\n".encode())
            while b"the end" not in output:
                output += os.read(ours, 4096)
            assert child.wait(120) == 0
        finally:
            child.kill()
            os.close(ours)
    check_session(output.decode(errors="replace"), tmp_path)
    assert b"Op: RealDiv" in output
