"""How close the profiler's time and peak are to a plain run's, and how its reports scale.

OPENBLAS_NUM_THREADS=1 python -m benchmarks.profiler
"""

import gc
import time
import tracemalloc

import numpy as np

from nbdebug.profiler.build import build_report
from nbdebug.profiler.options import NOTEBOOK_DEFAULTS, VIEWS, parse_command
from nbdebug.run.model import Layout, Node, Signature, Totals
from nbdebug.run.run import Run
from nbdebug.run.source import Frame
from tests.support import example, record_source

ROUNDS = 15
SIZES = (10_000, 100_000)


def plain_micros(code):
    started = time.perf_counter_ns()
    exec(code, {"__name__": "workload"})
    return (time.perf_counter_ns() - started) / 1000


def traced_peak(code):
    tracemalloc.start()
    try:
        exec(code, {"__name__": "workload"})
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def accuracy(name):
    """Best of interleaved rounds, so that both sides meet the same machine."""
    text = example(name).partition("if __name__")[0]
    code = compile(text, name, "exec")
    plain, profiled = [], []
    for _ in range(ROUNDS):
        plain.append(plain_micros(code))
        run = record_source(text, profile=True)[0]
        profiled.append(build_report(run, NOTEBOOK_DEFAULTS).root.total.micros)
    peak = traced_peak(code)
    print(
        f"{name:<12}{min(plain) / 1e3:>9.1f}{min(profiled) / 1e3:>12.1f}"
        f"{min(profiled) / min(plain):>7.2f}"
        f"{peak / 1e6:>16.2f}{run.peak.nbytes / 1e6:>9.2f}{run.peak.nbytes / peak:>7.2f}"
    )


def make_records(count):
    """A chain with skip connections, ten nodes to a layer and a hundred layers to a block."""
    names = [f"block_{at // 1000}/layer_{at // 10}/op_{at}" for at in range(count)]
    micros = np.random.default_rng(0).integers(1, 5000, count).tolist()
    sizes = dict.fromkeys(("bytes", "peak_bytes", "residual_bytes", "output_bytes"), 4096)
    return [
        {
            "name": name,
            "op": ("MatMul", "Add", "Relu", "Mul")[at % 4],
            "device": "/device:cpu:0",
            "inputs": [names[at - back] for back in (1, 7) if at >= back],
            "float_ops": 1024,
            "stack": [["model.py", at // 1000, "<module>"], ["layers.py", at % 10, "dense"]],
            "steps": {"0": {"run_count": 1, "cpu_micros": micros[at], **sizes}},
        }
        for at, name in enumerate(names)
    ]


def make_run(records):
    run, layout = Run(), Layout((32, 32), "float32", 4096)
    for record in records:
        nanos = record["steps"]["0"]["cpu_micros"] * 1001
        run.nodes[record["name"]] = Node(
            record["name"],
            record["op"],
            stack=tuple(Frame(*frame) for frame in record["stack"]),
            inputs=tuple(f"{name}:0" for name in record["inputs"]),
            totals=Totals(1, nanos, 4096, 4096, 1),
            signatures=[Signature((layout, layout), (layout,), (layout, layout), 1, nanos)],
        )
    return run


def report_seconds(source, view):
    """Process CPU time for the tree and its text, best of three."""
    options, best = parse_command(view, NOTEBOOK_DEFAULTS), float("inf")
    for _ in range(3):
        gc.collect()
        started = time.process_time()
        assert build_report(source, options).text
        best = min(best, time.process_time() - started)
    return best


def scaling():
    seconds = {}
    for count in SIZES:
        records = make_records(count)
        for kind, source in (("dicts", records), ("Run", make_run(records))):
            for view in (*VIEWS, "advise"):
                seconds.setdefault((kind, view), []).append(report_seconds(source, view))
    print(f"{'source':<8}{'view':<8}{SIZES[0]:>10,}{SIZES[1]:>10,}  ratio   (nodes; seconds)")
    for (kind, view), (small, large) in seconds.items():
        print(f"{kind:<8}{view:<8}{small:>10.3f}{large:>10.3f}{large / small:>7.1f}")


def main():
    print("workload     plain ms  profile ms  ratio  tracemalloc MB  peak MB  ratio")
    for name in ("mlp", "kmeans", "stencil", "transformer"):
        accuracy(name)
    print()
    scaling()


if __name__ == "__main__":
    main()
