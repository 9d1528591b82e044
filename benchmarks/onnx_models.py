"""ONNX models with every tensor kept, against unoptimised onnxruntime and onnx.reference.

OPENBLAS_NUM_THREADS=1 python -m benchmarks.onnx_models [--minilm MODEL.onnx]

MODEL.onnx is onnx/model.onnx from Xenova/all-MiniLM-L6-v2 on Hugging Face.
"""

import argparse
import time
import tracemalloc

import onnx
from onnx.reference import ReferenceEvaluator

import nbdebug
import nbdebug.graph as ng
from nbdebug.formats.onnx.read import read_model
from tests.formats.onnx import models

ROUNDS = 7
REFERENCE_ROUNDS = 2


def cpu_millis(function):
    started = time.process_time()
    result = function()  # it is freed off the clock
    millis = (time.process_time() - started) * 1000
    del result
    return millis


def speeds(label, model, feeds):
    """The best of interleaved rounds, so that all sides meet the same machine."""
    runtime, reference = models.runtime_session(model), ReferenceEvaluator(model)
    session, names = ng.Session(read_model(model)), models.value_names(model)

    def recorded():
        return nbdebug.record(lambda: session.run(None, feeds), budget="4GB")

    sides = {
        "onnxruntime": lambda: runtime.run(None, feeds),
        "fetched": lambda: session.run(names, feeds),
        "recorded": recorded,
    }
    rounds = [{name: cpu_millis(side) for name, side in sides.items()} for _ in range(ROUNDS)]
    best = {name: min(times[name] for times in rounds) for name in sides}
    slowest = min(
        cpu_millis(lambda: reference.run(None, feeds, intermediate=True))
        for _ in range(REFERENCE_ROUNDS)
    )
    print(f"{label}: onnxruntime {best['onnxruntime']:.0f} ms, onnx.reference {slowest:.0f} ms")
    for name in ("fetched", "recorded"):
        print(
            f"  every tensor {name}: {best[name]:.0f} ms, "
            f"{best[name] / best['onnxruntime']:.2f}x onnxruntime, "
            f"{best[name] / slowest:.2f}x the reference"
        )


def memory(label, model, feeds):
    session = ng.Session(read_model(model))
    tracemalloc.start()
    run = nbdebug.record(lambda: session.run(None, feeds))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    made = sum(node.totals.allocated_bytes for node in run.nodes.values())
    print(f"{label}, default budget: makes {made / 1e6:,.0f} MB, peaks at {peak / 1e6:,.0f} MB")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--minilm", metavar="MODEL.onnx")
    path = parser.parse_args().minilm
    speeds("ResNet-50 1x224x224", *models.light_network("resnet50"))
    if path:
        minilm = onnx.load(path)
        speeds("MiniLM 1x128", minilm, models.sentence_feeds(1, 128))
        speeds("MiniLM 8x128", minilm, models.sentence_feeds(8, 128))
        memory("MiniLM 32x128", minilm, models.sentence_feeds(32, 128))


if __name__ == "__main__":
    main()
