"""The example workloads, lengthened until they take a second, plain against recorded."""

import math
from typing import NamedTuple

from tests.support import example


class Workload(NamedTuple):
    edits: dict[str, str]  # what makes it {times} times as long
    bare_limit: float
    profile_limit: float


WORKLOADS = {
    "transformer": Workload({"in range(4)]": "in range(4)] * {times}"}, 1.25, 1.1),
    "mlp": Workload({"range(10)": "range(10 * {times})"}, 1.4, 1.2),
    "kmeans": Workload({"range(50)": "range(50 * {times})", "< 1e-6": "< 0"}, 1.4, 1.2),
    "stencil": Workload({"range(40)": "range(40 * {times})"}, 1.7, 1.15),
    "small_arrays": Workload({"range(2000)": "range(2000 * {times})"}, 8, 6),
    "scalar_loop": Workload({"j in range(60)": "j in [*range(60)] * {times}"}, 2.5, 2.5),
    "scalar_calls": Workload({'"kitten" * 25': '"kitten" * 25 * {times}'}, 1.6, 1.6),
}


def lengthened(name, times):
    text = example(name).partition("if __name__")[0]
    for old, new in WORKLOADS[name].edits.items():
        assert old in text
        text = text.replace(old, new.format(times=times))
    return text


def one_second_of(kernel, name):
    times = 1
    while (seconds := kernel.seconds(lengthened(name, times))) < 1:
        times = math.ceil(times * min(1.1 / seconds, 10))
    return lengthened(name, times)


def ratios(name, kernel):
    cell, workload = one_second_of(kernel, name), WORKLOADS[name]
    plain, bare, profiled = kernel.best(cell, f"%%graphrun\n{cell}", f"%%graphrun -p\n{cell}")
    return (
        f"plain {plain:.2f} s, bare {bare / plain:.2f}x (limit {workload.bare_limit}x), "
        f"-p {profiled / plain:.2f}x (limit {workload.profile_limit}x)"
    )
