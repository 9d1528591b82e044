"""Long runs, huge arrays, many cells and threads."""

import statistics
import tempfile

SETUP = """
import sys, nbdebug
sys.setrecursionlimit(3000)
def descend(x, depth):
    return x if depth == 0 else descend(np.cos(x) * 0.5, depth - 1)
x = np.ones(16)
"""
# Each makes {ops} ops on 16 elements.
LONG_RUNS = {
    "many_steps": "for step in range({ops} // 2):\n    x = np.cos(x) * 0.5",
    "one_step": "for step in [0]:\n    for _ in range({ops} // 2):\n        x = np.cos(x) * 0.5",
    "recursion": "xs = [descend(x, 2000).shape for _ in range({ops} // 4000)]",
}
HUGE = """
big = np.ones(250_000_000)
mapped = np.memmap({folder!r} + "/mapped", np.float64, "w+", shape=250_000_000)
"""
ON_HUGE = """%%graphrun
big *= 2
total = big.reshape(1000, -1).T.sum() + big[::2].max()
part = mapped[1000:][:10] + 1
wide = np.broadcast_to(np.arange(1000.0), (10**9, 1000))
row = wide[5] + wide.T[:, 7]
"""
THREADS = """
from concurrent.futures import ThreadPoolExecutor
def work(size):
    a = np.random.default_rng(size).standard_normal((size, size))
    for _ in range(200):
        a = np.tanh(a @ a)
    return a.tobytes()
with ThreadPoolExecutor(4) as pool:
    results = list(pool.map(work, (100, 120, 140, 160)))
"""


def long_run(name, kernel):
    kernel.run(SETUP)
    kernel.run("%%graphrun\nx + 1")
    before, seconds = kernel.peak_megabytes(), []
    for ops in (10**6, 10**7):
        seconds.append(kernel.seconds("%%graphrun\n" + LONG_RUNS[name].format(ops=ops)))
    count = kernel.value("nbdebug.last_run().execution_count")
    return (
        f"{count:,} ops in {seconds[1]:.1f} s, {seconds[1] / seconds[0]:.1f} times a tenth of "
        f"them; adds {kernel.peak_megabytes() - before:.0f} MB"
    )


def huge_arrays(kernel):
    with tempfile.TemporaryDirectory() as folder:
        kernel.run("%%graphrun\nnp.ones(3) + 1")
        kernel.run(HUGE.format(folder=folder))
        before = kernel.peak_megabytes()
        seconds = kernel.seconds(ON_HUGE)
        added = kernel.peak_megabytes() - before
        kernel.run("del mapped")
    return f"a 2 GB array, a 2 GB memory map and an 8 TB view add {added:.0f} MB in {seconds:.1f} s"


def many_cells(kernel):
    """Each keeps 3 MB, one in ten makes a NaN, and a hundred arrays stay alive."""
    cell = "def f{0}(a):\n    return np.sqrt(a * {0} + {1})\ny{2} = f{0}(np.ones((300, 300)))"
    kernel.warm_up()
    kernel.run("\n".join(f"y{number} = np.full((300, 300), 1.0)" for number in range(100)))
    before, seconds = kernel.peak_megabytes(), []
    for number in range(2_000):
        text = cell.format(number, "-1e9" if number % 10 == 9 else 1, number % 100)
        seconds.append(kernel.seconds(kernel.recorded(text)))
    first, last = (statistics.median(some) * 1e3 for some in (seconds[:200], seconds[-200:]))
    return (
        f"2,000 cells add {kernel.peak_megabytes() - before:.0f} MB at their peak; "
        f"the median of the first 200 takes {first:.1f} ms, and of the last {last:.1f} ms"
    )


def threads(kernel):
    kernel.run("import nbdebug")
    kernel.run(THREADS + "expected = results")
    plain, recorded = kernel.best(THREADS, f"%%graphrun\n{THREADS}")
    is_same = kernel.value("results == expected")
    count = kernel.value("len({e.thread for e in nbdebug.last_run().executions} - {0})")
    verdict = "the same bits" if is_same else "DIFFERENT RESULTS"
    return f"{verdict}, ops from {count} threads, {recorded / plain:.2f}x"
