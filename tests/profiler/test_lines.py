"""Line times under `-p`. Most use a clock that moves only when the program says so."""

import ctypes
import gc
import platform
import re
import sys
import threading
import time
from dataclasses import replace

import numpy as np
import pytest

import nbdebug
from nbdebug.profiler.model import BETWEEN_LINES
from nbdebug.run.errors import InputError
from nbdebug.run.lines import SEEN
from nbdebug.sources.memory import Gauge
from tests.profiler.reference import report_of, rows_of
from tests.support import DATA, call_clock, record_source, register, run_source, ticking, wait_until

NUMPY = "import numpy as np\n"
with_glibc = pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="it trims the heap")


def give_back_free_memory():
    """Or the program would reuse what earlier tests freed, and the process would not grow."""
    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)


def profiled(text, **options):
    """In the program, `spend(n)` takes n microseconds. It is a library's call to the recorder."""
    spent, namespace = [], {"__name__": "__main__"}
    namespace["spend"] = spent.append
    return record_source(text, namespace, profile=True, clock=lambda: sum(spent) * 1000, **options)[
        0
    ]


def micros_by_path(run):
    costs = run.line_costs.lines
    return {tuple(f.line for f in line.stack): line.nanos // 1000 for line in costs if line.nanos}


def runs_by_line(run):
    return {
        row.site.line: row.total.hits for row in report_of(run, "lines").root.children if row.site
    }


PROGRAMS = {
    "calls": (
        "def f(n):\n    spend(n)\n    return n\nspend(f(1) + 10)\nf(100)\n",
        {(4,): 11, (4, 2): 1, (5, 2): 100},
    ),
    "recursion": (
        "def f(n):\n    return n and (f(n - 1), spend(1))\nf(50); spend(7)\n",
        {(3,): 7, (3, 2): 50},
    ),
    "header": (
        "for n in map(spend, [1, 2, 4]):\n    if spend(10) is None:\n        continue\n"
        "while spend(100):\n    pass\n",
        {(1,): 7, (2,): 30, (4,): 100},
    ),
    "generator": (
        "def g():\n    for n in (1, 2):\n        spend((yield n) or 5)\n"
        "list(map(spend, g()))\nfor n in g():\n    spend(100)\n",
        {(4,): 3, (4, 3): 10, (5, 3): 10, (6,): 200},
    ),
    "with": (
        "import contextlib\n@contextlib.contextmanager\ndef c():\n    try:\n        yield\n"
        "    finally:\n        spend(1)\n"
        "with contextlib.ExitStack() as stack, c():\n"
        "    stack.callback(spend, 20)\n    spend(300)\n"
        "with contextlib.suppress(KeyError), c():\n    {}[0]\n",
        {(8,): 20, (8, 7): 1, (10,): 300, (12, 7): 1},
    ),
    "exception": (
        "def f():\n    spend(1)\n    raise KeyError\n"
        "try:\n    f()\nexcept KeyError:\n    spend(20)\n",
        {(5, 2): 1, (7,): 20},
    ),
    "long statement": (
        "x = [\n    spend(1),\n    [spend(n) for n in (10, 20)],\n    (lambda: spend(100))(),\n]\n",
        {(1,): 131},
    ),
    "coroutines": (
        "import asyncio\nasync def f(n):\n    await asyncio.sleep(0)\n    spend(n)\n"
        "async def main():\n    await asyncio.gather(f(1), f(2))\n    spend(30)\n"
        "asyncio.run(main())\nspend(400)\n",
        {(8, 6, 4): 3, (8, 7): 30, (9,): 400},
    ),
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_time_goes_to_the_line_that_spends_it(name):
    text, expected = PROGRAMS[name]
    run = profiled(text)
    assert micros_by_path(run) == expected
    for view in ("lines", "code", "scope", "graph", "op", "layer"):
        assert report_of(run, f"{view} -step all").root.total.micros == sum(expected.values())


HOT = f"""{NUMPY}def scale(x, n):
    if n % 3:
        return x * 2
    return x
x, total = np.ones(4), 0
for n in range(3_000):
    y = scale(x, n) + 1
    total += n
squares = [x[n % 4] ** 2 for n in range(2_000)]
big = scale(np.ones(100_000), 1)
"""


def test_runs_are_those_that_a_tracer_counts():
    file, counted = register(HOT), {}

    def trace(frame, event, _):
        if event == "line" and frame.f_code.co_filename == file and "comp>" not in repr(frame):
            counted[frame.f_lineno] = counted.get(frame.f_lineno, 0) + 1
        return trace

    before = sys.gettrace()
    sys.settrace(trace)
    try:
        run_source(HOT, None, file)
    finally:
        sys.settrace(before)
    counted[7] -= 1  # it counts the test that ends the loop
    counted[10] = 1  # and from Python 3.12, each pass of a comprehension
    assert runs_by_line(profiled(HOT)) == counted


def test_ops_of_lines_that_rest_add_up_as_if_all_were_seen():
    sampled, whole = profiled(HOT), profiled(HOT, tap_all=True)
    assert not any(SEEN in node.attributes for node in whole.nodes.values())
    assert sampled.nodes["y"].attributes[SEEN] < 1_000
    ours, true = (
        [
            (n.span[1:], n.totals.count, n.totals.allocated_bytes)
            for n in run.nodes.values()
            if n.kind == "op"
        ]
        for run in (sampled, whole)
    )
    assert ours == true
    reports = [report_of(run, "op -step all -select float_ops") for run in (sampled, whole)]
    assert {report.root.total.float_ops for report in reports} == {8_000 + 12_000 + 2_000 + 100_000}
    assert ["estimates" in report.text for report in reports] == [True, False]


def test_a_rare_slow_run_of_a_resting_line_keeps_its_time():
    run = profiled("for n in range(5_000):\n    n == 4_321 and spend(9)\n    m = n\n")
    assert micros_by_path(run) == {(2,): 9}


def test_a_network_never_rests():
    pytest.importorskip("torch")
    text = "import torch\nw = torch.ones(2, requires_grad=True)\nfor _ in range(700):\n"
    run = record_source(text + "    (w * 2).sum().backward()\n", profile=True, clock=ticking())[0]
    assert not any(SEEN in node.attributes for node in run.nodes.values())
    lines, by_op = (report_of(run, f"{view} -step all").root.total for view in ("lines", "op"))
    assert lines.nanos == run.line_costs.nanos
    assert by_op.nanos == pytest.approx(lines.nanos, rel=0.01)  # the backward ops count once


def test_a_library_call_has_a_row_and_its_waiting_is_told():
    run = record_source("import time\nfor _ in (1, 2):\n    time.sleep(0.03)\n", profile=True)[0]
    call = rows_of(report_of(run, "op -step all"))["time.sleep"].self
    assert call.runs == 2
    assert 55_000 < call.waiting_micros <= call.micros
    heading, *rows = report_of(run, "lines").text.splitlines()
    assert heading.split() == ["line", "time", "share", "runs", "waiting", "code"]
    assert any(row.endswith("time.sleep(0.03)") for row in rows)


def test_another_threads_lines_are_no_part_of_the_total():
    text = "import threading, time\ndef f():\n    time.sleep(0.05)\n"
    text += "ts = [threading.Thread(target=f) for _ in range(4)]\n"
    run = record_source(text + "[t.start() for t in ts]\n[t.join() for t in ts]\n", profile=True)[0]
    (inside,) = (line for line in run.line_costs.lines if line.in_thread)
    assert (inside.stack[-1].line, inside.runs) == (3, 4)
    assert inside.nanos >= 200e6 and run.line_costs.nanos <= run.wall_nanos
    assert ":3 (thread)" in report_of(run, "lines").text


def test_the_program_sees_no_thread_or_tracer():
    text = "import sys, threading\nseen = threading.enumerate(), sys.gettrace(), sys.getprofile()\n"
    before, frames = set(threading.enumerate()), sys._current_frames()
    threads, *tracers = record_source(text, profile=True)[1]["seen"]
    assert set(threads) <= before  # one that an earlier test left may have ended
    assert tracers == [sys.gettrace(), sys.getprofile()]
    wait_until(lambda: sys._current_frames().keys() <= frames.keys())


def test_a_generator_from_a_profiled_cell_is_checked_in_a_later_one():
    text = NUMPY + "def g():\n    while True:\n        yield np.log(x)\nit, x = g(), np.ones(1)\n"
    namespace = record_source(text + "for _ in range(900):\n    next(it)\n", profile=True)[1]
    with np.errstate(all="ignore"):
        run = record_source("x = -x\ny = next(it)\n", namespace)[0]
    assert [(each.kind, each.line) for each in nbdebug.diagnose(run)] == [("nan", 4)]


# The gauge's thread runs just while the temporary is alive, so a busy machine cannot hide that.
POLLED_CALL = """
def spread_of(a):
    temporary, gauge, deadline = a - 1, gauges[0], time.monotonic() + 60
    start(gauge)
    while not gauge._high[0] and time.monotonic() < deadline:
        time.sleep(0.001)
    gauge.stop()
"""


@with_glibc
def test_memory_inside_a_call_is_its_lines(monkeypatch):
    library = {"time": time, "gauges": [], "start": Gauge.start}
    exec(POLLED_CALL, library)  # with no source, it is not recorded
    monkeypatch.setattr(Gauge, "start", lambda gauge: library["gauges"].append(gauge))
    text = NUMPY + "a = np.ones(8_000_000)\nspread = spread_of(a)\ndel a\nb = 1\n"
    give_back_free_memory()
    run = record_source(text, {"spread_of": library["spread_of"]}, profile=True)[0]
    peaks = {line.stack[-1].line: line.peak_bytes for line in run.line_costs.lines}
    assert peaks == pytest.approx({1: 0, 2: 64e6, 3: 64e6, 4: 0, 5: 0}, rel=0.2)
    assert run.line_costs.peak_bytes == pytest.approx(128e6, rel=0.15)
    assert run.line_costs.peak_stack[-1].line == 3
    rows = report_of(run, "code -step all -select bytes").root.children
    assert rows[1].total.bytes == pytest.approx(64e6, rel=0.2)


def test_what_is_left_alive_goes_by_its_variable():
    namespace = run_source(NUMPY + "old = np.ones(500_000)\n")
    text = "corner = np.ones((1000, 1000))[:2, :2]\nwhole = np.ones(400_000)\npart = whole[:9]\n"
    text += "pieces = [np.ones(1_000) for _ in range(300)]\nfrom_old = old[1:]\nnp.ones(900_000)\n"
    run = record_source(text, namespace, profile=True)[0]
    pieces = 2_400_000 + sys.getsizeof(namespace["pieces"])
    assert run.line_costs.holdings == (
        ("corner", 8_000_000, 32),
        ("whole", 3_200_000, 3_200_000),
        ("pieces", pieces, pieces),
    )
    assert "corner (8 MB, through a view of 32 bytes)" in report_of(run, "lines").text


@with_glibc
def test_a_pipeline_of_sleep_apply_and_merge():
    pd = pytest.importorskip("pandas")
    rng = np.random.default_rng(0)

    def main():
        time.sleep(0)
        df = pd.DataFrame({"k": rng.integers(0, 4, 4000), "a": rng.random(4000)})
        df.apply(lambda r: str(r.name), axis=1)
        m = df.merge(df, on="k")  # noqa: F841

    give_back_free_memory()
    with call_clock(sleep=300_000_000) as clock:
        run = nbdebug.record(main, profile=True, trace_memory=True, clock=clock)
    root = report_of(run, "code -step all -select micros,bytes").root
    rows = {row.site.source.partition("(")[0]: row.total for row in root.children if row.site}
    assert rows["time.sleep"].micros >= 300_000
    assert rows["df.apply"].micros > 1_000
    assert 96e6 <= rows["m = df.merge"].bytes < 300e6
    assert 80e6 <= run.line_costs.peak_bytes < 300e6
    assert (
        sum(r.total.micros for r in root.children if r.name == BETWEEN_LINES)
        < 0.05 * root.total.micros
    )


def test_the_first_screen_has_the_lines_that_matter_and_no_empty_column():
    text = report_of(profiled("spend(300)\nspend(700)\nspend(1)\nx = 1\n"), "lines").text
    rows = [re.split("  +", line)[-3:] for line in text.splitlines()[:4]]
    assert rows == [
        ["time", "share", "code"],
        ["700 µs", "70%", "spend(700)"],
        ["300 µs", "30%", "spend(300)"],
        ["2 more", "1 µs", "<1%"],
    ]


def test_a_line_that_calls_your_functions_shows_their_time_too():
    text = "def f():\n    spend(3000)\ndef g():\n    f()\nspend(1000), g()\n"
    heading, called, caller = report_of(profiled(text), "lines").text.splitlines()[:3]
    assert "with calls" in heading
    assert re.split("  +", called)[1:] == ["3 ms", "75%", "spend(3000)"]
    assert re.split("  +", caller)[1:] == ["1 ms", "25%", "4 ms", "spend(1000), g()"]


def test_the_time_between_lines_never_leads():
    run = profiled("spend(300)\nspend(700)\n")
    run.line_costs = replace(run.line_costs, unplaced_nanos=2_000_000)
    rows = report_of(run, "lines").root.children
    assert [row.total.micros for row in rows] == [700, 300, 2000]


def test_advice_has_no_empty_part_and_one_style_of_time():
    text = report_of(profiled("spend(3_020_000)\n"), "advise").text
    assert re.findall(r"(\w+Checker):", text) == ["ExpensiveOperationChecker"]
    assert set(re.findall(r"[\d.]+ ?(?:sec|[muµ]?s)\b", text)) == {"3.02 s"}


def test_two_profiles_are_paired_by_text_and_then_by_target(capsys):
    before = profiled("a = spend(500)\nspend(100)\nb = spend(300)\nspend(40)\n")
    after = profiled("spend(100)\nc = spend(20)\na = spend(50)\nspend(40)\n")
    change = nbdebug.compare_profiles(before, after)
    pairs = [[side and side.code for side in line] + [line.nanos // 1000] for line in change.lines]
    assert pairs[:3] == [
        ["a = spend(500)", "a = spend(50)", -450],
        ["b = spend(300)", None, -300],
        [None, "c = spend(20)", 20],
    ]
    assert change.speedup == 940 / 210
    nbdebug.show(change)
    printed = capsys.readouterr().out
    assert printed.startswith("4.5 times faster")
    assert printed.index("- a = spend(500)") < printed.index("+ a = spend(50)")
    with pytest.raises(InputError, match=r"second Run has no times.*-p"):
        nbdebug.compare_profiles(before, record_source("x = 1\n")[0])


def test_a_saved_profile_keeps_its_lines_and_loses_its_strings(tmp_path):
    run = profiled("def f(key):\n    spend(len(key))  # private\nf('hunter2')\n")
    nbdebug.save_run(run, tmp_path / "run")
    loaded = nbdebug.load_run(tmp_path / "run")
    assert micros_by_path(loaded) == {(3, 2): 7}
    text = report_of(loaded, "code").text
    assert "spend(len(key))" in text and "hunter2" not in text and "private" not in text


def test_a_file_with_lines_still_opens_whole(tmp_path):
    run = nbdebug.load_run(DATA / "saved" / "version_2_lines.nbdebug")
    assert runs_by_line(run) == {1: 1, 2: 1, 3: 1, 4: 1, 5: 1_000, 6: 1_000}
    assert rows_of(report_of(run, "op -step all"))["time.sleep"].self.micros >= 20_000
    assert run.line_costs.holdings == (("corner", 8_000_000, 32),)
    assert run.nodes["total"].totals.count == 1_000
    nbdebug.save_run(run, tmp_path / "new", source="all")
    assert nbdebug.load_run(tmp_path / "new") == run
    assert nbdebug.load_run(DATA / "saved" / "version_2.nbdebug").line_costs is None
