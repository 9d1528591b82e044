"""Tasks and workers in the table, the commands, the verdict and the profile."""

import json
from dataclasses import replace

import pytest

import nbdebug
from nbdebug import widgets
from nbdebug.analysis.coverage import coverage, gap_sentence
from nbdebug.analysis.inspection import list_tensors, node_info, print_tensor, run_info
from nbdebug.display import commands, static, text
from nbdebug.display.views.overview import Overview
from nbdebug.display.views.profile import ProfileTree
from nbdebug.profiler.model import Row
from nbdebug.profiler.options import Options
from nbdebug.profiler.report import Report
from nbdebug.run.errors import InputError
from nbdebug.run.model import Unchecked
from nbdebug.run.task_queries import key_test
from tests.display.browser_end import act, change
from tests.support import record_source

DEFINITIONS = """
import numpy as np
def f(n):
    x = np.arange(4.0) + abs(n - 37)
    with np.errstate(all="ignore"):
        y = x / x
    return y.sum()
"""
# A call for each pool, so that which worker gets a task is known.
IN_TWO_WORKERS = """
from joblib.externals.loky import ProcessPoolExecutor
for epoch in range(2):
    w = np.ones(3) * epoch
for numbers in (range(30), range(30, 50)):
    with ProcessPoolExecutor(1) as pool:
        results = [future.result() for future in [pool.submit(f, n) for n in numbers]]
"""


@pytest.fixture(scope="module")
def run():
    pytest.importorskip("joblib")
    return record_source(DEFINITIONS + IN_TWO_WORKERS)[0]


@pytest.fixture(scope="module")
def bad(run):
    return run.tensor(nbdebug.diagnose(run)[0].tensor)


def number_of(run, tensor):
    return [worker.device for worker in run.workers].index(tensor.device)


def report(run, command):
    return nbdebug.profile(run, f"{command} -output none")


@pytest.mark.parametrize(
    ("typed", "key", "matches"),
    [
        ("f[3]", "f[3]", True),
        ("f[3]", "f[37]", False),
        ("3", "f[37]", False),
        ("37", "f[37]", True),
        ("6,9", "('sum-0a', 6, 9)", True),
        ("(6, 9)", "('sum-0a', 16, 9)", False),
        ("('sum-012345', 6, 9)", f"('sum-012345{'a' * 26}', 6, 9)", True),
    ],
)
def test_a_task_is_found_by_part_of_its_key(typed, key, matches):
    assert key_test(typed)(key) is matches


def test_tensors_are_chosen_by_device_and_task(run, bad):
    number = number_of(run, bad)
    there = run.tensors(device=number)
    assert bad in there
    assert there == run.tensors(device=bad.device) == run.tensors(device=f"worker {number}")
    assert not any(tensor.task for tensor in run.tensors(device="kernel"))
    records = run.tensors(task="f[37]").to_records()
    assert {(r["task"], r["device"], r["step"]) for r in records} == {("f[37]", bad.device, None)}
    with pytest.raises(InputError, match="no worker 2: its last is worker 1"):
        run.tensors(device=2)
    with pytest.raises(InputError, match="kernel"):
        run.tensors(device="kernal")


def test_a_step_counts_the_cells_own_loop(run):
    chosen = run.tensors(step=1)
    assert chosen
    assert not any(tensor.task for tensor in chosen)
    assert run_info(run).loop.startswith("for ")
    assert "Step 1 of `for " in report(run, "scope -step 1").text


def test_static_output_and_commands_name_the_task_and_no_step(run, bad):
    shown, where = text.run_text(run), f"task f[37] on worker {number_of(run, bad)}"
    assert "Task   Worker" in shown
    assert "step" not in shown.lower()
    assert ">f[37]<" in static.overview_html(Overview(run))
    listed = commands.dumps_text(list_tensors(run, task="f[37]"), None, False)
    assert "Task   Worker" in listed
    assert "Step" not in listed
    printed = print_tensor(run, f"{bad.device}:f/y:0[{bad.index}]")
    assert f"({where})" in commands.value_text(printed)
    flags = {"attributes": False, "dumps": True, "traceback": False}
    described = commands.node_text(node_info(run, "f/y"), run, **flags)
    assert "Device: /job:worker\n  NaN or inf: in 1 task" in described
    assert where in described


def test_pt_keeps_to_the_device_that_it_is_given(run, bad):
    choices = print_tensor(run, f"{bad.device}:f/y:0")
    assert {row.task.device for row in choices.dumps.values()} == {bad.device}
    other = run.workers[1 - number_of(run, bad)].device
    with pytest.raises(InputError, match="No such tensor was kept"):
        print_tensor(run, f"{other}:f/y:0[{bad.index}]")


def test_the_panel_filters_all_tasks_and_names_them(run, bad):
    panel, number = widgets.Panel(run), number_of(run, bad)
    assert [bad.step, f"f[37] · worker {number} · NaN"] in panel.view_data("steps")["tasks"]
    change(panel, filter=f"worker:{number}")
    assert panel.tensors == run.tensors(device=number)
    change(panel, filter="task:f[30]")
    assert {tensor.task.key for tensor in panel.tensors} == {"f[30]"}
    change(panel, filter="worker:kernel")
    assert panel.tensors == run.tensors(device="kernel")
    change(panel, filter="task:f[31]")
    assert "has a record" in panel.view_data("table")["error"]
    change(panel, tab="timeline")
    assert [bad.step, f"f[37] · worker {number}"] in panel.view_data("timeline")["tasks"]


def test_coverage_counts_tasks_and_workers(run):
    assert "including those of 50 tasks on 2 workers," in coverage(run)[0]
    gap = Unchecked("tasks", 3, None, 4, "they were still running")
    assert gap_sentence(run, gap) == "3 tasks (line 4) that were still running."
    assert gap_sentence(run, replace(gap, count=1)) == "1 task (line 4) that was still running."


def test_the_worker_view_adds_up_to_each_workers_totals(run):
    found = report(run, "worker")
    rows = found.root.children
    assert [(row.name, row.total.nanos, row.total.runs, row.total.peak_bytes) for row in rows] == [
        (f"worker {at}", w.nanos, w.tasks, w.peak_bytes) for at, w in enumerate(run.workers)
    ]
    assert "(25 other tasks)" in found.text
    assert found.to_records()[1]["device"] == run.workers[0].device.lower()
    alone = report(run, "worker -account_type_regexes .*/task:1/.*")
    assert [row.name for row in alone.root.children] == ["worker 1"]


def test_the_worker_view_in_a_widget(run):
    tree = widgets.ProfileTree(run, command="scope -order_by bytes")
    assert tree.view_data("profile_options")["hasWorkers"]
    act(tree, "set_view", "worker")
    data = tree.view_data("profile")
    assert data["measure"] == "peak_bytes"
    assert [heading for _, heading in data["columns"]] == ["Peaks", "Time", "In ops", "Tasks"]


def test_devices_part_the_workers_ops_from_the_kernels(run):
    def nanos(regex):
        return report(run, f"op -step all -account_type_regexes {regex}").root.total.nanos

    in_workers = sum(worker.op_nanos for worker in run.workers)
    assert nanos("/job:worker.*") == in_workers
    assert nanos("/job:localhost.*") == sum(n.totals.nanos for n in run.nodes.values()) - in_workers
    assert "Totals can exceed that" in report(run, "scope").text


@pytest.mark.parametrize("view", ["worker", "graph -step all"])
def test_a_trace_has_a_lane_for_each_worker(run, view, tmp_path):
    path = tmp_path / "trace.json"
    nbdebug.profile(run, f"{view} -output timeline:outfile={path}")
    events = json.loads(path.read_text())["traceEvents"]
    lanes = {e["args"]["name"].split()[-1]: e["pid"] for e in events if e["ph"] == "M"}
    for worker in run.workers:
        names = {e["name"] for e in events if e["pid"] == lanes[worker.device.lower()]}
        assert {task.key for task in worker.slowest} <= names


def test_a_run_without_tasks_has_no_workers():
    plain = record_source("import numpy as np\nx = np.ones(3) + 1")[0]
    assert "No task" in report(plain, "worker").text
    with pytest.raises(InputError, match="needs a Run"):
        report([{"name": "a", "op": "Add"}], "worker")


def test_tasks_in_threads_are_the_kernels():
    pytest.importorskip("dask")
    work = "import dask\nr = dask.compute(*map(dask.delayed(f), range(8)), scheduler='threads')"
    threaded = record_source(DEFINITIONS + work)[0]
    assert " tasks in this process" in coverage(threaded)[0]
    (row,) = report(threaded, "worker").root.children
    assert row.name == "kernel"
    assert row.total.runs >= 8


def test_each_attempt_at_a_task_has_its_own_row():
    report = Report(Options("worker"))
    report.root.children = [Row("worker 0/f[1]") for _ in range(3)]
    assert list(ProfileTree(report).rows.values()) == [report.root, *report.root.children]
