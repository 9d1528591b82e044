"""`python -m nbdebug script.py` runs a script as `python script.py` does."""

import subprocess
import sys

import pytest

import nbdebug

SCRIPT = """\
import numpy as np
if True:
    maß = "é"; größe = np.log(np.arange(3.0))
print(größe[1])
"""
ASCII_LOCALE = {"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0"}


@pytest.mark.parametrize(
    "script",
    [
        "'Text.'\nimport sys, pickle, beside, numpy as np\nclass C: pass\n"
        "print(sys.argv, sys.path[0], __file__, __doc__, __spec__)\n"
        "print(sorted({*dir()} - {'__annotations__'}))\n"
        "print(type(pickle.loads(pickle.dumps(C()))), beside.f(np.arange(2.0)))\nsys.exit(3)",
        "import numpy as np\ndef f(v):\n    return 1 + v @ np.ones(3)\nf(np.ones(2))",
        "x = 1 is 1\ny = (",
    ],
    ids=["surroundings", "exception", "syntax error"],
)
def test_output_and_status_are_the_scripts_own(python, tmp_path, script):
    (tmp_path / "beside.py").write_text("def f(v): return 1 / v")
    arguments = "my script.py", "-q", "--help"
    assert python("-m", "nbdebug", "-q", *arguments, script=script) == python(*arguments)


@pytest.mark.parametrize(
    "saved",
    [
        SCRIPT.replace("\n", "\r\n").replace("    ", "\t").encode("utf-8-sig"),
        ("# coding: latin-1\n" + SCRIPT).encode("latin-1"),
    ],
    ids=["windows", "latin-1"],
)
def test_a_stop_underlines_the_expression_however_the_file_was_saved(python, saved):
    status, output, _ = python("-m", "nbdebug", "-f", "has_inf", "my script.py", script=saved)
    lines = output.splitlines()
    at = next(at for at, line in enumerate(lines) if "^^^" in line)
    marked = "".join(a for a, b in zip(lines[at - 1], lines[at], strict=False) if b == "^")
    assert (status, marked) == (0, "np.log(np.arange(3.0))")


def test_an_ascii_locale_gets_the_report(python):
    words = "-m", "nbdebug", "-f", "has_inf", "my script.py"
    status, output, errors = python(*words, script=SCRIPT, **ASCII_LOCALE)
    assert (status, output.isascii(), "Traceback" in errors) == (0, True, False)
    assert "np.log(np.arange(3.0))" in output


@pytest.mark.parametrize(
    ("words", "hint"),
    [
        ([], "Give a script"),
        (["my scrip.py"], "my script.py"),
        (["--quite", "x.py"], "--quiet"),
        (["--fail_on", "faults", "my script.py"], "Did you mean fault?"),
        (["--fail_on", "fault", "-p", "my script.py"], "check none"),
        (["--html", "my script.py", "my script.py"], "would overwrite"),
        (["--save", "nowhere/run", "my script.py"], "no folder"),
        (["-m", "json.toll"], "json.tool"),
        (["-m", "my script.py"], "leave -m out"),
    ],
)
def test_a_bad_command_is_one_line(python, words, hint):
    status, output, errors = python("-m", "nbdebug", *words, script="print('ran')")
    assert (status, output, len(errors.splitlines())) == (2, "", 1)
    assert hint in errors


@pytest.mark.parametrize(
    "ending",
    [
        "",
        "sys.exit(3)",
        "print(x)",
        "print(x, flush=True)",
        "sys.stdout.close()",
        "sys.stdout = None",
    ],
)
def test_a_reader_that_leaves_early_ends_the_script_as_it_would_have(tmp_path, ending):
    script = "import sys, numpy as np\nx = np.ones(2) + 1\nprint(x, flush=True)\nsys.stdin.read()\n"
    (tmp_path / "script.py").write_text(script + ending)

    def first_line_of(*words):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        with subprocess.Popen(
            [sys.executable, *words, "script.py"], cwd=tmp_path, **pipes
        ) as child:
            line = child.stdout.readline()
            child.stdout.close()
            child.stdin.close()
            return line, child.stderr.read(), child.wait(120)

    assert first_line_of("-m", "nbdebug") == first_line_of()


FAULT = "import os, sys, numpy as np\nx = np.zeros(3) / np.zeros(3)\nprint(x)\n"
WARNING = """\
import numpy as np
w = np.zeros(3)
best = w
w += 1
print(best, w)
"""


@pytest.mark.parametrize(
    ("script", "fail_on", "status"),
    [
        (FAULT, None, 0),
        (FAULT + "sys.exit(0)", "fault", 3),
        (FAULT + "sys.exit(7)", "fault", 7),
        (FAULT + "raise KeyError", "warning", 1),
        (FAULT.replace("(3)\n", "(3)  # nbdebug: ignore\n"), "warning", 0),
        (WARNING, "fault", 0),
        (WARNING, "warning", 3),
    ],
)
def test_a_finding_sets_the_status_unless_the_script_has_failed(python, script, fail_on, status):
    flags = ["--fail_on", fail_on] if fail_on else []
    assert python("-m", "nbdebug", *flags, "my script.py", script=script)[0] == status


@pytest.mark.parametrize("name", ["pack.tool", "pack"])
def test_a_module_runs_as_under_python(python, tmp_path, name):
    (tmp_path / "pack").mkdir()
    (tmp_path / "pack/__init__.py").write_text(
        "import sys\nprint(sys.argv)\ndef f(v): return v / v"
    )
    for file in ("tool.py", "__main__.py"):
        (tmp_path / "pack" / file).write_text(
            "import sys, numpy as np\nfrom . import f\n"
            "print(sys.argv, sys.path[0], __name__, __file__, __package__, __spec__.name)\n"
            "print(f(np.zeros(1)))"
        )
    _, *plain = python("-m", name, "--save", "x")
    status, *recorded = python("-m", "nbdebug", "-q", "--fail_on=fault", "-m", name, "--save", "x")
    assert (status, recorded) == (3, plain)


def test_the_saved_run_and_the_report_hold_the_finding_and_no_secret(python, tmp_path):
    script = (
        "import os, numpy as np\nos.mkdir('away'); os.chdir('away')\n"
        "key = 'hunter2'  # private remark\n"
        "x = np.zeros(3) / np.zeros(3) + len('hunter3') * (1 <abs(2)> 0)\nprint(x)\n"
        "for _ in range(3):\n    np.ones(2)\n"
    )
    words = "--save", "run", "--html", "<b>.html", "my script.py"
    assert python("-m", "nbdebug", *words, script=script)[0] == 0
    [finding] = nbdebug.diagnose(nbdebug.load_run(tmp_path / "run"))
    assert (finding.kind, finding.line) == ("nan", 4)
    status, output, _ = python("-m", "nbdebug", "run", "--fail_on", "fault", "--html", "again.html")
    assert (status, finding.title in output) == (3, True)
    assert " tensors: `run.tensors()` lists more." in output
    assert output.endswith("`run = nbdebug.load_run('run')`.\n")
    for name in ("<b>.html", "again.html"):
        html = (tmp_path / name).read_text(encoding="utf-8")
        assert "np.zeros(3) / np.zeros(3)" in html
        assert "<b>Fault: First NaN" in html
        assert "&lt;abs(2)&gt;" in html
        unwanted = (
            "hunter",
            "private",
            str(tmp_path),
            "<script",
            "<link",
            'src="http',
            "run.tensors",
        )
        assert [text for text in unwanted if text in html] == []
