"""Recording in process pools."""

import multiprocessing
import os
import re
import subprocess
import sys
import tempfile
import threading
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import pytest

import nbdebug
from nbdebug.sources.workers import pools
from tests.sources.workers import HEALTHY, IN_BLOCK, IN_F, START, alarms, check_api, main_namespace
from tests.support import record_source, wait_until

pytestmark = [
    pytest.mark.filterwarnings("ignore"),
    pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="no fork"),
]
FORK = """\
import multiprocessing
from concurrent.futures import ProcessPoolExecutor
context = multiprocessing.get_context("fork")
"""
POOL = FORK + "with context.Pool(2) as pool:\n    result = "
EXECUTOR = FORK + "with ProcessPoolExecutor(2, context) as pool:\n    result = "
JOBLIB = "from joblib import Parallel, delayed\nresult = "
CALLS = {
    "map": POOL + "pool.map(f, range(100))",
    "starmap": POOL + "pool.starmap(f, [(n,) for n in range(100)])",
    "imap": POOL + "list(pool.imap(f, range(100)))",
    "apply_async": POOL + "[r.get() for r in [pool.apply_async(f, (n,)) for n in range(100)]]",
    "executor map": EXECUTOR + "np.mean(list(pool.map(f, range(100), chunksize=7)))",
    "submit": EXECUTOR + "[r.result() for r in [pool.submit(f, n) for n in range(100)]]",
    "joblib": JOBLIB + "np.mean(Parallel(2)(delayed(f)(n) for n in range(100)))",
}


@pytest.fixture
def namespace(monkeypatch):
    return main_namespace(monkeypatch)


@pytest.mark.parametrize("name", CALLS)
def test_a_nan_in_one_task_of_100_is_named(name, namespace):
    if name == "joblib":
        pytest.importorskip("joblib")
    run, finding = check_api(CALLS[name], IN_F, namespace)
    assert (finding.task, finding.evidence["bad_tasks"]) == ("f[37]", 1)
    assert finding.device in [worker.device for worker in run.workers]
    assert sum(worker.tasks for worker in run.workers) == 100
    assert run.nodes["f/y"].totals.count == 100 or "leave out" in run.notes[-1]


def test_a_function_inside_a_scikit_learn_pipeline(namespace):
    pytest.importorskip("sklearn")
    text = """\
from sklearn.dummy import DummyRegressor
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
model = make_pipeline(FunctionTransformer(block), DummyRegressor())
result = cross_val_score(model, A, A[:, 0], cv=3, n_jobs=2)
"""
    _, finding = check_api(text, IN_BLOCK, namespace)
    assert finding.task.startswith("_fit_and_score[")
    assert finding.evidence["bad_tasks"] == 3
    assert len(set(re.findall(r"`\w+\[\d+\]`", finding.message.partition("3 tasks:")[2]))) == 3


def test_a_script_whose_workers_are_spawned(tmp_path):
    script = tmp_path / "job.py"
    script.write_text(f"""\
BAD = 37
{START}
if __name__ == "__main__":
    import multiprocessing, nbdebug
    def main():
        with multiprocessing.get_context("spawn").Pool(2) as pool:
            return pool.map(f, range(100))
    (finding,) = nbdebug.diagnose(nbdebug.record(main))
    print(finding.expression, finding.task)
""")
    done = subprocess.run([sys.executable, script], capture_output=True, text=True, timeout=120)
    assert done.stdout == "x / x f[37]\n", done.stderr


def test_every_bad_task_is_counted_and_the_values_come_home(namespace):
    text = "def g(n):\n    x = np.ones(2) * (n % 10)\n    return x / x\n"
    namespace["BAD"] = HEALTHY
    run = record_source(START + text + POOL + "pool.map(g, range(100))", namespace)[0]
    (finding,) = alarms(run)
    assert finding.evidence["bad_tasks"] == 10
    assert run[finding.causes[-1].tensor].tolist() == [0, 0]


def test_a_nan_that_the_cell_goes_on_to_handle_is_a_note(namespace):
    namespace["BAD"] = 37
    run = record_source(START + POOL + "np.nanmean(pool.map(f, range(100)))", namespace)[0]
    assert [(f.severity, f.exemption) for f in nbdebug.diagnose(run)] == [("note", "handled")]


def test_an_error_in_a_task_is_traced_to_its_op(namespace):
    text = "def g(n):\n    return np.ones(3) + np.ones(3 + (n == 5))\n"
    namespace["BAD"] = HEALTHY
    with pytest.raises(ValueError, match="broadcast") as caught:
        record_source(START + text + EXECUTOR + "list(pool.map(g, range(9)))", namespace)
    assert "nbdebug" not in str(caught.value.__cause__)
    (finding,) = alarms(nbdebug.last_run())
    assert (finding.kind, finding.line, finding.task) == ("exception", 10, "g[5]")


def test_a_process_that_dies_is_counted_as_lacking(namespace):
    text = """\
import os, signal
def g(n):
    return os.kill(os.getpid(), signal.SIGKILL) if n == 3 else np.ones(2) * n
with ProcessPoolExecutor(1, context) as pool:
    errors = [each.exception() for each in [pool.submit(g, n) for n in range(3)]]
    errors.append(pool.submit(g, 3).exception())
"""
    run = record_source("import numpy as np\n" + FORK + text, namespace)[0]
    assert [error is None for error in namespace["errors"]] == [True, True, True, False]
    assert [(gap.what, gap.count) for gap in run.unchecked] == [("tasks", 1)]
    assert [worker.tasks for worker in run.workers] == [3]


def state_of_worker():
    from nbdebug.recorder import active

    return active.recorder is None, [thread.name for thread in threading.enumerate()]


def test_nothing_is_left_in_a_worker_that_lives_on(namespace, monkeypatch, tmp_path):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setattr(pools, "_PATIENCE", 60)  # for the worker's last report
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
        before = pool.submit(state_of_worker).result()
        run = record_source("pool.submit(abs, 1).result()", namespace | {"pool": pool})[0]
        assert [worker.tasks for worker in run.workers] == [1]
        wait_until(lambda: pool.submit(state_of_worker).result() == before)
    assert os.listdir(tmp_path) == []


def test_a_thread_pool_is_left_alone(namespace):
    text = "from multiprocessing.pool import ThreadPool\nresult = ThreadPool(2).map(f, range(50))"
    run = record_source(START + text, namespace | {"BAD": 37})[0]
    assert (run.workers, run.unchecked, alarms(run)[0].line) == ([], [], 4)


def test_only_the_functions_own_statement_leaves_the_kernel():
    from nbdebug.instrument.shipping import shipment_for

    text = "import os\nkey = 'secret'\ndef g():\n    return os.sep\nother = 'secret'\n"
    shipment = shipment_for(record_source(text)[1]["g"].__code__)
    assert shipment.text.split("\n")[:5] == ["import os", "", "def g():", "    return os.sep", ""]


def test_a_run_with_workers_is_saved_whole(namespace, tmp_path: Path):
    namespace["BAD"] = 37
    run = record_source(START + CALLS["map"], namespace)[0]
    nbdebug.save_run(run, tmp_path / "run", source="all")
    assert nbdebug.load_run(tmp_path / "run") == run
    nbdebug.save_run(run, tmp_path / "short")
    (saved,), (finding,) = alarms(nbdebug.load_run(tmp_path / "short")), alarms(run)
    assert (saved.task, saved.device, saved.message) == ("f[37]", finding.device, finding.message)


def test_a_workers_error_is_saved_without_its_text(namespace, tmp_path: Path):
    text = "import numpy as np\ndef f(key):\n    np.testing.assert_equal(np.ones(2), 0, key)\n"
    namespace["KEY"] = "hunter2"
    with pytest.raises(AssertionError, match="hunter2"):
        record_source(text + POOL + "pool.map(f, [KEY])", namespace)
    nbdebug.save_run(nbdebug.last_run(), tmp_path / "run")
    saved = nbdebug.load_run(tmp_path / "run")
    assert [event.execution.task.key for event in saved.events if "error" in event.details]
    assert "hunter2" not in repr([saved.failure, [event.details for event in saved.events]])
