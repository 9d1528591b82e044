"""How true a `-p` profile is, and what it costs beside line_profiler.

OPENBLAS_NUM_THREADS=1 python -m benchmarks.profiler [--cpu] [WORD ...]

Words choose cells by name. The true slowest line comes from the plain program, sampled by a timer.
`--cpu` is for a busy machine: it compares running times, but for the cells that wait.
"""

import ast
import gc
import signal
import subprocess
import sys
import time
from collections import Counter
from statistics import median
from types import CodeType, FunctionType

from line_profiler import LineProfiler

from benchmarks.profiled_cells import CELLS, LARGE, REAL_ARRAYS, SETUP, WAITING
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


def timed(clock, function, *arguments, **keywords):
    gc.collect()
    started = clock()
    result = function(*arguments, **keywords)
    return clock() - started, result


def statement_starts(text):
    """The first line of the innermost statement that each line is part of."""
    statements = [node for node in ast.walk(ast.parse(text)) if isinstance(node, ast.stmt)]
    return {n: node.lineno for node in statements for n in range(node.lineno, node.end_lineno + 1)}


def sampled_lines(text, file, namespace, clock):
    """Seconds by line in the main thread. Python runs a handler only at a call or a jump back, so
    a trivial call is put after each statement. That is the same small cost for every line.
    """
    tree, seconds, latest = ast.parse(text), Counter(), [clock()]
    for node in list(ast.walk(tree)):
        if isinstance(getattr(node, "body", None), list):
            node.body = [part for each in node.body for part in (each, check_after(each))]
    starts = statement_starts(text)
    definitions = {node.lineno for node in ast.walk(tree) if isinstance(node, ast.FunctionDef)}

    def sample(number, frame):
        # A handler that runs as a function begins has been waiting since its caller's line.
        while frame and (frame.f_code.co_filename != file or frame.f_lineno in definitions):
            frame = frame.f_back
        before, latest[0] = latest[0], clock()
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
    """With the cell and all the functions in it added."""
    codes, profiler = [compile(text, file, "exec")], LineProfiler()
    for code in codes:
        codes += [constant for constant in code.co_consts if isinstance(constant, CodeType)]
    functions = [FunctionType(code, namespace) for code in codes if not code.co_freevars]
    for function in functions:
        profiler.add_function(function)
    with profiler:
        exec(functions[0].__code__, namespace)
    assert any(profiler.get_stats().timings.values())
    return namespace


def measure(text, setup, is_cpu):
    """The slowest line and the true one. Then the plain time and four ratios, from best times."""
    file, rounds, clock = register(text), [], time.process_time if is_cpu else time.perf_counter
    record_source(text, dict(setup), file, profile=True)  # it loads modules and rewrites the cell
    truth, most_unplaced = sampled_lines(text, file, dict(setup), clock), 0
    for _ in range(ROUNDS):
        plain = timed(clock, run_source, text, dict(setup), file)[0]
        cost, (run, kept) = timed(clock, record_source, text, dict(setup), file, profile=True)
        del kept
        other = timed(clock, line_profiled, text, file, dict(setup))[0]
        costs, by_line = run.line_costs, Counter()
        for line in (line for line in costs.lines if not line.in_thread):
            by_line[line.stack[-1].line] += line.nanos - line.waiting_nanos * is_cpu
        total = (by_line.total() + costs.unplaced_nanos) / 1e9
        rounds.append((plain, total, cost, other))
        most_unplaced = max(most_unplaced, costs.unplaced_nanos / costs.nanos)
    slowest = by_line.most_common(1)[0][0], truth.most_common(1)[0][0]
    plain, total, cost, other = map(min, zip(*rounds, strict=True))
    return slowest, plain, total / plain, most_unplaced, cost / plain, other / plain


def times(names, is_cpu):
    setup, results = run_source(SETUP), {}
    print(f"{'cell':<22}plain ms  slowest  true  total  unplaced  -p cost  line_profiler")
    for name in names:
        (found, true), plain, total, unplaced, cost, other = results[name] = measure(
            CELLS[name], setup, is_cpu and name not in WAITING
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
    words = [word for word in sys.argv[1:] if word != "--cpu"] or [""]

    def chosen(cells):
        return [name for name in cells if any(word in name for word in words)]

    if names := chosen(CELLS):
        times(names, "--cpu" in sys.argv)
    if sys.platform == "linux":
        peaks(chosen(LARGE))


if __name__ == "__main__":
    main()
