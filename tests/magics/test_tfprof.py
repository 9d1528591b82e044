import json

import pytest
from IPython.core.error import UsageError
from IPython.core.interactiveshell import InteractiveShell

from nbdebug.magics import tfprof as module
from nbdebug.magics.tfprof import ProfilerMagics, completions
from nbdebug.profiler.options import COMMANDS, FLAGS
from nbdebug.run.active import set_last_run
from tests.support import call_clock, record_source

PROGRAM = "import numpy as np\na = np.ones((250, 250), int)\nfor _ in range(2):\n    b = a.dot(a)\n"


@pytest.fixture(scope="module")
def run():
    with call_clock(dot=15_000_000) as clock:
        return record_source(PROGRAM, profile=True, clock=clock)[0]


@pytest.fixture
def shown(monkeypatch):
    results = []
    monkeypatch.setattr(module, "show", lambda result, tab=None: results.append((result, tab)))
    return results


@pytest.fixture
def tfprof(run):
    set_last_run(run)
    yield ProfilerMagics(shell=None).tfprof
    set_last_run(None)


def test_starts_with_notebook_defaults(tfprof, shown, run):
    tfprof("scope")
    ((report, _),) = shown
    options = report.options
    assert (options.step, options.order_by) == ("all", "micros")
    assert set(options.select) == {"micros", "bytes"}
    assert report.run is run


def test_bare_opens_the_profile_tab(tfprof, shown, run):
    tfprof("  ")
    assert shown == [(run, "profile")]


def test_only_a_good_set_changes_the_defaults(tfprof, shown, capsys):
    tfprof("set -max_depth 2")
    assert capsys.readouterr().out == ""
    tfprof("op -max_depth 5")
    with pytest.raises(UsageError, match="'speed'"):
        tfprof("set -max_depth 7 -order_by speed")
    tfprof("code")
    assert [report.options.max_depth for report, _ in shown] == [5, 2]
    tfprof("set")
    assert capsys.readouterr().out.startswith(f"{'-max_depth':<28}2\n")


def test_help_needs_no_run_but_views_do(tfprof, capsys):
    set_last_run(None)
    tfprof("help")
    assert {*COMMANDS, *FLAGS} <= set(capsys.readouterr().out.split())
    with pytest.raises(UsageError, match="%%graphrun"):
        tfprof("scope")


def test_advise_leads_with_the_finding(tfprof, capsys):
    tfprof("advise")
    printed = capsys.readouterr().out
    assert printed.index("line 4: a.dot(a)") < printed.index("top 1 operation type: MatMul")


def test_file_outputs_say_where_they_went(tfprof, shown, tmp_path, capsys):
    path = tmp_path / "my trace.json"
    tfprof(f"graph -output 'timeline:outfile={path}'")
    tfprof("scope -output none")
    assert (capsys.readouterr().out, shown) == (f"Wrote {path}\n", [])
    events = json.loads(path.read_text(encoding="utf-8"))["traceEvents"]
    assert [event["name"] for event in events if event["ph"] == "X"] == ["a", "b", "b"]
    with pytest.raises(UsageError, match="Cannot write"):
        tfprof(f"scope -output 'file:outfile={tmp_path}'")


def test_shell_does_not_expand_braces_in_a_regex(tfprof, shown):
    shell = InteractiveShell.instance()
    shell.register_magics(ProfilerMagics)
    shell.run_line_magic("tfprof", "scope -show_name_regexes b{1,2}$")
    assert [row.name for row in shown[0][0].root.children] == ["b"]


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ([], list(COMMANDS)),
        (["s"], ["scope", "set"]),
        (["op", "-ord"], ["-order_by"]),
        (["op", "-order_by", "p"], ["peak_bytes", "params"]),
        (["op", "-select", "params,p"], ["params,peak_bytes"]),
        (["op", "-output", "t"], ["timeline:outfile="]),
        (["op", "-max_depth", ""], []),
    ],
)
def test_completions(words, expected):
    assert completions(words) == expected
