"""Print what recording costs on a Dask cluster, and how long it takes to merge many reports.

The cluster has two worker processes on the loopback address. Plain and recorded take turns, and the
least time on the wall clock is used, with the verdict. The merge is a simulation: one real worker's
report is copied, and no cluster of that size is run.
"""

import argparse
import pickle
import time
import warnings

import psutil

import nbdebug
from nbdebug.run.gathering import ID_GAP, choose, merge
from nbdebug.run.reports import Outcome, Report, Tally, evidence_of, topics_of, totals_of
from nbdebug.run.workers import Task
from tests.support import record_source, run_source

LOOPBACK = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": "127.0.0.1:0"}
START = """\
import numpy as np, dask.array as da
def small(n):
    x = np.arange(100.0) + n
    return (np.sqrt(x) * x).sum()
"""
JOBS = {
    "small_tasks": "total = sum(client.gather(client.map(small, range(10_000), pure=False)))",
    "large_array": """\
x = da.random.default_rng().standard_normal((16_000, 16_000), chunks=2_000)  # 2 GB
result = (np.exp(-x * x) + (x - x.mean(0)) ** 2).mean().compute()
""",
}
WORKERS, TASKS_EACH, NODES = 1_000, 1_000, 200


def timed(call, *arguments):
    started = time.perf_counter()
    call(*arguments)
    return time.perf_counter() - started


def cost(name, rounds):
    from distributed import Client

    def recorded():
        run = record_source(JOBS[name], namespace)[0]
        assert not run.unchecked and not nbdebug.diagnose(run), run.unchecked

    with Client(n_workers=2, threads_per_worker=1, **LOOPBACK) as client:
        namespace = run_source(START) | {"client": client}
        pairs, grown = [], 0
        for _ in range(rounds):
            plain = timed(run_source, JOBS[name], namespace)
            before = psutil.Process().memory_info().rss
            pairs.append((plain, timed(recorded)))
            grown = max(grown, psutil.Process().memory_info().rss - before)
    plain, slower = map(min, zip(*pairs, strict=True))
    kept = nbdebug.last_run().kept_bytes / 1e6
    memory = f"{kept:.1f} MB of values kept, and at most {grown / 1e6:.0f} MB more in the client"
    return f"{plain:6.2f} s {slower:6.2f} s {slower / plain:5.2f}x  {memory}"


def simulated_merge():
    """From the bytes that the workers send, to the verdict. One task in each worker is bad."""
    text = "import numpy as np\nx = np.zeros(9)\n" + "x = x + 1\n" * (NODES - 3) + "y = (x - x) / 0"
    with warnings.catch_warnings(action="ignore"):
        run, tally = record_source(text)[0], Tally()
    for number in range(TASKS_EACH):
        tally.add(Outcome(Task(f"f-{number}", nanos=number), False, ("y",) * (number == 7), ()))
    topics = topics_of(run)
    short = pickle.dumps(Report("w", tally, totals_of(run), topics, TASKS_EACH))
    long = pickle.dumps(Report("w", tally, evidence_of(run, 1 << 20), topics, TASKS_EACH))
    home = nbdebug.record(lambda: None)

    def gather():
        reports = [pickle.loads(short) for _ in range(WORKERS)]
        for number in choose(reports, 8):
            reports[number] = pickle.loads(long)
        merge(home, reports, ID_GAP, 0)
        assert len(nbdebug.diagnose(home)) == 1

    seconds, tasks = timed(gather), sum(worker.tasks for worker in home.workers)
    return (
        f"{seconds:6.2f} s for {tasks:,} tasks, from {len(short) * WORKERS / 1e6:.0f} MB of reports"
    )


def main():
    parser = argparse.ArgumentParser("python -m benchmarks.workers", description=__doc__)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"{', '.join(JOBS)} or merge")
    parser.add_argument("--rounds", type=int, default=3)
    given = parser.parse_args()
    for name in given.rows or [*JOBS, "merge"]:
        if name not in (*JOBS, "merge"):
            parser.error(f"no row is called {name!r}. Choose from {', '.join(JOBS)} or merge.")
        result = simulated_merge() if name == "merge" else cost(name, given.rounds)
        print(f"{name:<14}{result}", flush=True)


if __name__ == "__main__":
    main()
