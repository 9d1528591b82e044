"""`python -m nbdebug script.py` runs a script as `python script.py` does."""

import os
import subprocess
import sys

import pytest

SCRIPT = """\
import numpy as np
if True:
    maß = "é"; größe = np.log(np.arange(3.0))
print(größe[1])
"""
ASCII_LOCALE = {"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0"}


@pytest.fixture
def python(tmp_path):
    def run(*words, script=None, **environment):
        if script is not None:
            content = script if isinstance(script, bytes) else script.encode()
            (tmp_path / "my script.py").write_bytes(content)
        done = subprocess.run(
            [sys.executable, *words],
            cwd=tmp_path,
            env=os.environ | {"PYTHONUTF8": "1"} | environment,
            capture_output=True,
            encoding="utf-8",
            timeout=120,
        )
        return done.returncode, done.stdout, done.stderr

    return run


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
    [([], "Give a script"), (["my scrip.py"], "my script.py"), (["--quite", "x.py"], "--quiet")],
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
