"""The worker view: each process that ran tasks, above its slowest ones."""

from __future__ import annotations

from collections.abc import Iterator
from operator import attrgetter

from nbdebug.analysis.faults.words import counted
from nbdebug.analysis.speed.units import spoken_nanos
from nbdebug.profiler.model import ROOT, Figures, Interval, Profile, ProfileNode, Row
from nbdebug.run.model import Node
from nbdebug.run.reports import SLOWEST
from nbdebug.run.run import Run
from nbdebug.run.task_queries import KERNEL, task_loop, tasks_in_kernel
from nbdebug.run.workers import CPU, Task, Worker, short_key, worker_label

ANY_WORKER = "/job:worker"  # the device of a node whose totals are over all the workers
WORKER, TASK, OTHER_TASKS = "worker", "task", "other tasks"  # the op types of this view's nodes
_MOST_FAILING = 5


def read_workers(run: Run) -> Profile:
    return Profile([node for worker in workers_of(run) for node in _nodes_of(worker)])


def worker_tree(profile: Profile) -> Row:
    root = Row(ROOT)
    for node in profile.nodes:
        parent = root if node.op == WORKER else root.children[-1]
        parent.children.append(Row(node.name, (node,)))
    return root


def workers_of(run: Run) -> list[Worker]:
    """With the kernel, if it ran tasks. Its figures cover those that the Run kept."""
    own = [task for task in _kept_tasks(run) if task.device == CPU]
    if not own:
        return list(run.workers)
    nanos = sum(task.nanos for task in own)
    in_ops = sum(one.nanos for one in run.executions if one.task and one.device == CPU)
    slowest = tuple(sorted(own, key=attrgetter("nanos"), reverse=True)[:SLOWEST])
    return [*run.workers, Worker(CPU, "", len(own), 0, nanos, in_ops, run.peak.nbytes, slowest)]


def _kept_tasks(run: Run) -> list[Task]:
    loop = task_loop(run)
    return list(loop.tasks.values()) if loop else []


def _nodes_of(worker: Worker) -> Iterator[ProfileNode]:
    label, device = worker_label(worker.device) or KERNEL, worker.device.lower()

    def node(name: str, op: str, figures: Figures) -> ProfileNode:
        return ProfileNode(name, op, (device,), figures, device)

    def timed(nanos: int, runs: int) -> Figures:
        micros = round(nanos / 1000)
        return Figures(micros=micros, cpu_micros=micros, nanos=nanos, runs=runs)

    op_micros = round(worker.op_nanos / 1000)
    yield node(label, WORKER, Figures(peak_bytes=worker.peak_bytes, op_micros=op_micros))
    for task in worker.slowest:
        yield node(f"{label}/{short_key(task.key)}", TASK, timed(task.nanos, 1))
    if (others := worker.tasks + worker.failed - len(worker.slowest)) > 0:
        nanos = worker.nanos - sum(task.nanos for task in worker.slowest)
        yield node(f"{label}/({counted(others, 'other task')})", OTHER_TASKS, timed(nanos, others))


def nodes_in_workers(run: Run) -> set[Node]:
    """The kernel keeps a record of each node that it runs, and a worker may send only totals."""
    if not run.workers:
        return set()
    there = {one.node for one in run.executions if worker_label(one.device)}
    here = {one.node for one in run.executions} | {one.node for one in run.all_tensors}
    return there | {node for node in run.nodes.values() if node.totals.count and node not in here}


def task_intervals(run: Run) -> Iterator[Interval]:
    """Each worker's slowest tasks, and those that have an op in the Run."""
    slowest = (task for worker in run.workers for task in worker.slowest)
    for task in dict.fromkeys([*slowest, *_kept_tasks(run)]):
        yield Interval(short_key(task.key), task.device.lower(), None, task.start, task.nanos)


def overlap_note(run: Run) -> str:
    """Why times add up to more than the cell took; nothing if it had no tasks."""
    took = f"The cell took {spoken_nanos(run.wall_nanos)}."
    if run.workers:
        in_ops = spoken_nanos(sum(worker.op_nanos for worker in run.workers))
        return (
            f"{took} Totals can exceed that: they add {in_ops} of array ops on "
            f"{counted(len(run.workers), 'worker')} to the kernel's own time, which includes its "
            "waiting. `%tfprof worker` has each worker's time."
        )
    return f"{took} Totals can exceed that, as tasks' threads overlap." if task_loop(run) else ""


def worker_notes(run: Run) -> Iterator[str]:
    workers = workers_of(run)
    if not workers:
        yield "No task of Dask or of a process pool was recorded in this run."
        return
    yield (
        f"The cell took {spoken_nanos(run.wall_nanos)}. Tasks run side by side, so their times "
        "can add up to more. They include the cost of recording, which the ops' times do not."
    )
    yield "A peak is the most that the arrays made by one process's tasks held at once."
    if failing := [worker for worker in workers if worker.failed]:
        told = [f"{w.failed:,} on {worker_label(w.device)}" for w in failing[:_MOST_FAILING]]
        more = ", and more elsewhere" * (len(failing) > _MOST_FAILING)
        yield f"Attempts that raised are counted too: {', '.join(told)}{more}."
    if workers[-1].tasks < (count := tasks_in_kernel(run)):
        yield f"The kernel ran {count:,} tasks, and its row has only those that the Run kept."
    if any(gap.what.endswith("tasks") for gap in run.unchecked):
        yield "Some tasks left no record, and are in no row. `run.unchecked` says why."
