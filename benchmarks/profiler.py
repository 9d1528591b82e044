"""How true a `-p` profile is, and what it costs beside line_profiler.

OPENBLAS_NUM_THREADS=1 python -m benchmarks.profiler [WORD ...]

Words choose cells by name. The true slowest line comes from the plain program, sampled by a timer.
"""

import ast
import gc
import signal
import subprocess
import sys
import time
from collections import Counter
from statistics import median

from line_profiler import LineProfiler

from benchmarks.profiled_cells import CELLS, LARGE, REAL_ARRAYS, SETUP
from tests.support import record_source, register, run_source

ROUNDS = 5
SAMPLE_SECONDS = 0.001
PEAK_PROGRAM = """\
import resource, sys
import numpy as np, pandas as pd
from tests.support import record_source, run_source
def resident():
    return int(open("/proc/self/statm").read().split()[1]) * resource.getpagesize()
mode, (first, cell) = sys.argv[1], sys.argv[2].split("\\n", 1)
namespace = run_source(first, {"np": np, "pd": pd, "rng": np.random.default_rng(0)})
if mode == "plain":
    before = resident()
    run_source(cell, namespace)
    status = dict(line.split(":", 1) for line in open("/proc/self/status"))
    print(int(status["VmHWM"].split()[0]) * 1024 - before)
else:
    np.ones(150_000_000)  # an earlier and higher peak, so that the system's record is no help
    print(record_source(cell, namespace, profile=True)[0].line_costs.peak_bytes)
"""


def timed(function, *arguments, **keywords):
    gc.collect()
    started = time.perf_counter()
    result = function(*arguments, **keywords)
    return time.perf_counter() - started, result


def statement_starts(text):
    """The first line of the innermost statement that each line is part of."""
    statements = [node for node in ast.walk(ast.parse(text)) if isinstance(node, ast.stmt)]
    return {n: node.lineno for node in statements for n in range(node.lineno, node.end_lineno + 1)}


def sampled_lines(text, file, namespace):
    """Seconds by line in the main thread. Python runs a handler only at a call or a jump back, so
    a `None` is called after each statement. That is the same small cost for every line.
    """
    tree, seconds, latest = ast.parse(text), Counter(), [time.perf_counter()]
    for node in list(ast.walk(tree)):
        if isinstance(getattr(node, "body", None), list):
            node.body = [part for each in node.body for part in (each, check_after(each))]
    starts = statement_starts(text)

    def sample(number, frame):
        while frame and frame.f_code.co_filename != file:
            frame = frame.f_back
        before, latest[0] = latest[0], time.perf_counter()
        if frame and frame.f_lineno in starts:
            seconds[starts[frame.f_lineno]] += latest[0] - before

    code = compile(ast.fix_missing_locations(tree), file, "exec")
    signal.signal(signal.SIGALRM, sample)
    signal.setitimer(signal.ITIMER_REAL, SAMPLE_SECONDS, SAMPLE_SECONDS)
    try:
        exec(code, namespace)
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
    return seconds


def check_after(statement):
    check = ast.parse("globals()").body[0]
    for node in ast.walk(check):
        node.lineno = node.end_lineno = statement.lineno
    return check


def line_profiled(text, file, namespace):
    """As `%%lprun_all` does it: the cell is a function, and all the functions in it are added."""
    code, profiler = compile(text, file, "exec"), LineProfiler()
    pending = [code]
    for each in pending:
        pending += [constant for constant in each.co_consts if type(constant) is type(code)]
    holders = [
        type(timed)(each, namespace, closure=None) for each in pending if not each.co_freevars
    ]
    for holder in holders:
        profiler.add_function(holder)
    with profiler:
        exec(holders[0].__code__, namespace)
    assert any(profiler.get_stats().timings.values())


def measure(text, setup):
    file, rounds = register(text), []
    for _ in range(ROUNDS + 1):  # the first warms caches and loads modules
        plain = timed(run_source, text, dict(setup), file)[0]
        cost, (run, _) = timed(record_source, text, dict(setup), file, profile=True)
        other = timed(line_profiled, text, file, dict(setup))[0]
        costs = run.line_costs
        rounds.append(
            (
                plain,
                costs.nanos / 1e9 / plain,
                costs.unplaced_nanos / costs.nanos,
                cost / plain,
                other / plain,
            )
        )
    by_line = Counter()
    for line in costs.lines:
        by_line[line.stack[-1].line] += 0 if line.in_thread else line.nanos
    truth = sampled_lines(text, file, dict(setup))
    slowest = by_line.most_common(1)[0][0], truth.most_common(1)[0][0]
    return slowest, *map(median, zip(*rounds[1:], strict=True))


def times(names):
    setup, results = run_source(SETUP), {}
    print(f"{'cell':<22}plain ms  slowest  true  total  unplaced  -p cost  line_profiler")
    for name in names:
        (found, true), plain, total, unplaced, cost, other = results[name] = measure(
            CELLS[name], setup
        )
        print(
            f"{name:<22}{plain * 1e3:>8.0f}{found:>9}{true:>6}{total:>7.2f}{unplaced:>10.1%}"
            f"{cost:>9.2f}{other:>15.2f}"
        )
    slowest, _, totals, unplaced, costs, others = zip(*results.values(), strict=True)
    real = [result[4] for name, result in results.items() if name in REAL_ARRAYS]
    print(f"\nslowest line right: {sum(a == b for a, b in slowest)} of {len(names)}")
    print(f"total within 15%: {sum(abs(total - 1) <= 0.15 for total in totals)} of {len(names)}")
    print(f"most left unplaced: {max(unplaced):.1%}")
    print(f"median cost: -p {median(costs):.2f}, line_profiler {median(others):.2f}")
    print(f"most cost on real arrays: {max(real, default=0):.2f}")


def peak(mode, text):
    command = [sys.executable, "-c", PEAK_PROGRAM, mode, text]
    return int(subprocess.run(command, capture_output=True, check=True, text=True).stdout)


def peaks(names):
    print(f"\n{'cell':<12}growth MB  peak MB  ratio")
    for name in names:
        true, found = peak("plain", LARGE[name]), peak("profile", LARGE[name])
        print(f"{name:<12}{true / 1e6:>9.0f}{found / 1e6:>9.0f}{found / true:>7.2f}")


def main():
    def chosen(cells):
        return [name for name in cells if any(word in name for word in sys.argv[1:] or [""])]

    if names := chosen(CELLS):
        times(names)
    if sys.platform == "linux":
        peaks(chosen(LARGE))


if __name__ == "__main__":
    main()
