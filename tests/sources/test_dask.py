"""Recording Dask's tasks: in threads, in processes, and on a cluster on the loopback address."""

import os
import signal
import subprocess
import sys
import threading

import numpy as np
import pytest

import nbdebug
from tests.sources.workers import HEALTHY, IN_BLOCK, IN_F, START, alarms, check_api, main_namespace
from tests.support import record_source, run_source, wait_until

dask = pytest.importorskip("dask")
pytestmark = pytest.mark.filterwarnings("ignore")

LOOPBACK = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": "127.0.0.1:0"}
IMPORTS = "import dask, dask.array as da; "
CHUNKS = IMPORTS + "x = da.from_array(A, chunks=2)\n"
FRAME = """\
import pandas as pd, dask.dataframe as dd
result = dd.from_pandas(pd.Series(A.ravel()), 100).map_partitions(block).compute().tolist()"""
XARRAY = """\
import xarray as xr
result = xr.apply_ufunc(block, xr.DataArray(A).chunk(2), dask="parallelized").compute().values"""
COLLECTIONS = {
    "delayed": (IMPORTS + "result = dask.compute(*map(dask.delayed(f), range(100)))", IN_F),
    "map_blocks": (CHUNKS + "result = x.map_blocks(block).sum().compute()", IN_BLOCK),
    "its own ops": (CHUNKS + "result = (np.exp(-x) + x / x).mean(0).compute()", ("x / x", 10)),
    "dataframe": (FRAME, IN_BLOCK),
    "xarray": (XARRAY, IN_BLOCK),
}
FUTURES = {
    "submit": ("result = client.gather([client.submit(f, n) for n in range(100)])", IN_F),
    "map": ("result = np.mean(client.gather(client.map(f, range(100))))", IN_F),
}


@pytest.fixture
def namespace(monkeypatch):
    for patience in ("_TO_START", "_TO_ANSWER"):  # a busy machine must leave no worker behind
        monkeypatch.setattr(f"nbdebug.sources.workers.cluster.{patience}", 25.0)
    return main_namespace(monkeypatch, BAD=HEALTHY)


@pytest.mark.parametrize("name", COLLECTIONS)
def test_a_nan_in_one_task_of_100_is_named_under_the_threads(name, namespace):
    with dask.config.set(scheduler="threads"):
        run, finding = check_api(*COLLECTIONS[name], namespace)
    assert (finding.evidence["bad_tasks"], run.workers) == (1, [])


@pytest.mark.parametrize("scheduler", ["synchronous", "processes"])
def test_the_other_local_schedulers(scheduler, namespace):
    with dask.config.set(scheduler=scheduler, num_workers=2):
        _, finding = check_api(*COLLECTIONS["map_blocks"], namespace)
    assert finding.evidence["global_index"] == [12, 19]  # of 7 * 37 in rows of 20


def test_tasks_are_counted_once_and_compared_by_key(namespace):
    text = START + "dask.compute(*[dask.delayed(f, pure=True)(n) for n in ORDER], scheduler='sync')"
    runs = [
        record_source(IMPORTS + "\n" + text, namespace | {"ORDER": order})[0]
        for order in (range(8), range(7, -1, -1))
    ]
    assert runs[0].nodes["f/y"].totals.count == 8
    assert len({tensor.task for tensor in runs[0].all_tensors if tensor.task}) == 8
    comparison = nbdebug.compare(*runs)
    assert comparison.first_divergence is None
    assert sum(row.status == "same" and row.tensor.node.name == "f/x" for row in comparison) == 8


def test_a_probing_call_records_nothing(namespace):
    text = CHUNKS + "def norm(b):\n    return b / b.sum(1, keepdims=True)\ny = x.map_blocks(norm)"
    run = record_source(START + text, namespace)[0]
    assert not any(name.startswith("norm/") for name in run.nodes)
    run = record_source("y.mean(0).compute(scheduler='threads')", namespace)[0]
    assert (nbdebug.diagnose(run), run.nodes["norm/RealDiv"].totals.count) == ([], 100)


def test_an_index_is_not_guessed_across_a_transpose(namespace):
    namespace["BAD"] = 37
    run = record_source(START + CHUNKS + "(x / x).T.compute(scheduler='threads')", namespace)[0]
    assert alarms(run)[0].evidence.get("global_index") in (None, [12, 19])


def test_a_task_is_tied_to_the_line_of_an_earlier_cell(namespace):
    namespace["BAD"] = 37
    record_source(START + CHUNKS + "y = np.log(x) * x", namespace)
    run = record_source("y.sum().compute(scheduler='threads')", namespace)[0]
    (finding,) = alarms(run)
    assert (finding.expression, finding.line) == ("np.log(x) * x", 10)
    assert run.sources[finding.file].line(10) == "y = np.log(x) * x"


@pytest.mark.parametrize(
    "use",
    [
        "da.nanmean(x, axis=0).compute()",
        "da.nanmax(x, axis=0).compute()",
        "da.nanstd(da.where(x > 300, np.nan, x)).compute()",
        "__import__('xarray').DataArray(x).mean('dim_0').compute()",
        "da.where(da.isnan(x), 0, x).sum().compute()",
    ],
)
def test_missing_data_that_is_handled_gets_no_alarm(use, namespace):
    pytest.importorskip("xarray")
    with dask.config.set(scheduler="threads"):
        run = record_source(START + "A[:, 3] = A[5, 7] = np.nan\n" + CHUNKS + use, namespace)[0]
    assert [(f.title, f.message) for f in alarms(run)] == []


def test_work_is_unchecked_where_a_private_hook_is_missing(namespace, monkeypatch):
    monkeypatch.setitem(sys.modules, "loky.process_executor", type(sys)("another version"))
    run = record_source("x = 1", namespace)[0]
    assert [(gap.what, "loky" in gap.reason) for gap in run.unchecked] == [("tasks", True)]


class TestOnACluster:
    @pytest.fixture(scope="class")
    def cluster(self):
        distributed = pytest.importorskip("distributed")
        with distributed.LocalCluster(n_workers=2, threads_per_worker=1, **LOOPBACK) as cluster:
            yield cluster

    @pytest.fixture
    def client(self, cluster, namespace):
        with cluster.get_client() as namespace["client"]:
            namespace["client"].wait_for_workers(2)
            yield namespace["client"]

    @pytest.mark.parametrize("name", [*FUTURES, *COLLECTIONS])
    def test_a_nan_in_one_task_of_100_is_named(self, name, client, namespace):
        text, place = (FUTURES | COLLECTIONS)[name]
        # A result that the cluster still holds would not be worked out again.
        text = f"client.cancel(list(client.futures)); settle(); {text}"
        namespace["settle"] = lambda: wait_until(lambda: not any(client.has_what().values()))
        run, finding = check_api(text, place, namespace)
        assert finding.evidence["bad_tasks"] == 1
        tensor = run.tensor(finding.tensor)
        assert run.tensor(f"{finding.device}:{finding.tensor}") is tensor
        assert tensor.device == finding.device != tensor.node.device

    def test_keys_are_those_of_the_plain_run(self, client, namespace):
        text = CHUNKS + "keys = client.submit(f, 1).key, x.map_blocks(block).name"
        plain = run_source(START + text, namespace)["keys"]
        assert record_source(START + text, namespace)[1]["keys"] == plain

    def test_healthy_tasks_send_totals_and_watched_ones_their_values(self, client, namespace):
        text = START + "client.gather(client.map(f, range(20), pure=False))"
        run = record_source(text, namespace)[0]
        assert run.nodes["f/x"].totals.count == sum(worker.tasks for worker in run.workers) == 20
        assert not any(tensor.has_value for tensor in run.all_tensors if tensor.task)
        run = record_source(text, namespace, node_name_filter="f/x$")[0]
        firsts = sorted(tensor.value[0] for tensor in run.tensors())
        assert firsts == [n - HEALTHY for n in range(20)]

    def test_a_retry_is_counted_once(self, client, namespace, tmp_path):
        text = """\
import os
def flaky(path):
    is_first = not os.path.exists(path)
    y = np.ones(2) / np.full(2, 0.0 if is_first else 1.0)
    open(path, "w").close()
    assert not is_first
    return y
result = client.submit(flaky, path, retries=2).result()
"""
        namespace["path"] = str(tmp_path / "tried")
        run = record_source(START + text, namespace)[0]
        counts = [sum(getattr(w, name) for w in run.workers) for name in ("tasks", "failed")]
        assert (counts, nbdebug.diagnose(run), run.unchecked) == ([1, 1], [], [])

    def test_another_clients_tasks_are_not_seen(self, cluster, client, namespace):
        code = "import numpy as np; from distributed import Client\n"
        code += f"c = Client({cluster.scheduler_address!r})\n"
        code += "c.gather(c.map(np.log, [-np.ones(2)] * 9, pure=False))"
        namespace["other"] = lambda: subprocess.run([sys.executable, "-c", code], check=True)
        work = "client.gather(client.map(f, range(10), pure=False))\n"
        run = record_source(START + work + "other()\n" + work, namespace)[0]
        assert (nbdebug.diagnose(run), run.unchecked) == ([], [])
        assert sum(worker.tasks for worker in run.workers) == 20

    def test_nothing_is_left_on_the_cluster(self, cluster, client, namespace):
        def state(dask_worker):
            call = vars(sys.modules["dask._task_spec"].Task)["__call__"]
            recorder = getattr(sys.modules.get("nbdebug.recorder.active"), "recorder", None)
            names = [*dask_worker.plugins, *dask_worker.handlers]
            return call.__module__, recorder is None, [n for n in names if "nbdebug" in n]

        record_source(START + "client.submit(f, 1, pure=False).result()", namespace)
        clean = ("dask._task_spec", True, [])
        wait_until(lambda: list(client.run(state).values()) == [clean] * 2)
        scheduler = cluster.scheduler
        assert [n for n in (*scheduler.plugins, *scheduler.worker_plugins) if "nbdebug" in n] == []

    def test_a_client_that_the_cell_closes_is_asked_first(self, cluster, namespace):
        text = "with cluster.get_client() as c:\n    c.gather(c.map(f, range(50), pure=False))"
        namespace |= {"cluster": cluster, "BAD": 37}
        run = record_source(START + text, namespace)[0]
        assert (alarms(run)[0].line, run.unchecked) == (4, [])

    def test_tasks_that_are_still_running_are_not_waited_for(self, client, namespace):
        text = "from distributed import Event\nfuture = client.submit(Event('go').wait, pure=False)"
        run = record_source(text, namespace)[0]
        namespace["Event"]("go").set()
        assert namespace["future"].result() is True
        assert [(gap.count, "still running" in gap.reason) for gap in run.unchecked] == [(1, True)]

    def test_a_killed_worker_fails_no_job_and_its_tasks_are_lacking(self, client, namespace):
        def kill():
            pids = client.run(os.getpid)
            os.kill(pids[victim], signal.SIGKILL)
            wait_until(lambda: victim not in client.nthreads() and len(client.nthreads()) == 2)

        victim = next(iter(client.nthreads()))
        text = """\
client.gather(client.map(f, range(7), workers=victim, pure=False))
later = client.map(f, range(40), pure=False)
kill()
result = client.gather(later), client.gather(client.map(f, range(10), workers=new(), pure=False))
"""
        others = set(client.nthreads()) - {victim}
        namespace |= {"kill": kill, "victim": victim}
        namespace["new"] = lambda: list(client.nthreads().keys() - others)
        run = record_source(START + text, namespace)[0]
        assert namespace["result"] == ([4.0] * 40, [4.0] * 10)
        (gap,) = (each for each in run.unchecked if each.what == "tasks")
        assert gap.count >= 7 and "died" in gap.reason
        assert len(run.workers) == 2  # its successor records too

    @pytest.mark.parametrize(
        ("stand_in", "reason"),
        [(None, "has no nbdebug"), ("type('Old', (), {'__version__': '0.0.1'})", "nbdebug 0.0.1")],
    )
    def test_a_worker_without_this_nbdebug_runs_its_tasks_plain(
        self, stand_in, reason, cluster, client, namespace
    ):
        code = f"""\
import asyncio, sys
sys.modules["nbdebug"] = {stand_in}  # with None, importing it raises as if it were not installed
from distributed import Worker
async def main():
    async with Worker({cluster.scheduler_address!r}, name="bare", **{LOOPBACK!r}) as worker:
        await worker.finished()
asyncio.run(main())
"""
        with subprocess.Popen([sys.executable, "-c", code]) as process:
            try:
                client.wait_for_workers(3, timeout=60)
                text = "result = client.gather(client.map(f, range(5), workers='bare', pure=False))"
                run = record_source(START + text, namespace)[0]
            finally:
                process.kill()
        wait_until(lambda: len(client.nthreads()) == 2)
        assert namespace["result"] == [4.0] * 5
        assert [(gap.count, reason in gap.reason) for gap in run.unchecked] == [(5, True)]


def test_workers_that_are_threads_of_the_kernel(namespace):
    distributed = pytest.importorskip("distributed")
    with distributed.Client(processes=False, n_workers=2, **LOOPBACK) as namespace["client"]:
        namespace["BAD"] = 37
        run = record_source(START + FUTURES["map"][0], namespace)[0]
    assert (alarms(run)[0].line, run.unchecked) == (4, [])
    assert np.isnan(namespace["result"])
    assert "nbdebug" not in [thread.name for thread in threading.enumerate()]
