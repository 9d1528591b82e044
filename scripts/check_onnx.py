"""Check ONNX support against onnx's node tests, and whole networks against onnxruntime.

    python -m scripts.check_onnx [--only nodes|networks] [--minilm MODEL.onnx]

MODEL.onnx is onnx/model.onnx from Xenova/all-MiniLM-L6-v2 on Hugging Face. With it, `compare` and
`check_precision` are tried on a real model too. The exit status is 1 if any check falls short.

With onnx 1.24 and onnxruntime 1.32, every tensor of MiniLM and of onnx's nine light networks (given
random weights) is within 6e-6 of onnxruntime's, relative to its largest value. Of onnx's 2,228 node
tests, 2,202 pass. The others are:

- 18 `logsoftmax_small_log_probability_*_expanded*`, whose expansion into simpler ops loses the
  digits that the case expects. LogSoftmax itself passes.
- 6 `bernoulli*`, which expect particular random draws.
- `attention_4d_causal_fp16_expanded`, in which 2 of 192 elements are just outside the tolerance.
- One `averagepool_3d_dilations_*`, which counts the room that `ceil_mode` adds as padding. nbdebug,
  like onnxruntime, does not.
"""

import argparse
import sys
import warnings

import numpy as np
import onnx
from onnx.backend.test.case.node import collect_testcases

import nbdebug
import nbdebug.graph as ng
from nbdebug.formats.onnx.read import read_model
from tests.formats.onnx import models

FEWEST_PASSING = 2190 / 2228
TOLERANCE = 1e-4
CHANGED_NODE = "/encoder/layer.3/intermediate/dense/MatMul"


def node_cases():
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        return collect_testcases(None)


def failure_of(case):
    """Why a case fails, or "" if it passes."""
    try:
        graph = read_model(case.model)
        for inputs, outputs in case.data_sets:
            names = [value.name for value in case.model.graph.input]
            feeds = dict(zip(names, map(_plain, inputs), strict=False))
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                found = ng.Session(graph).run(None, feeds)
            _assert_close(found, [_plain(output) for output in outputs], case)
    except (AssertionError, ValueError) as error:
        return " ".join(str(error).split())[:200] or "the outputs differ"
    return ""


def _plain(value):
    return onnx.numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else value


def _assert_close(found, expected, case):
    if expected is None or isinstance(expected, list):
        assert type(found) is type(expected), f"a {type(found).__name__} was returned"
        for pair in zip(found or (), expected or (), strict=True):
            _assert_close(*pair, case)
        return
    found, expected = np.asarray(found), np.asarray(expected)
    assert found.shape == expected.shape, f"the shape is {found.shape}, not {expected.shape}"
    if expected.dtype.kind in "OU":
        assert found.tolist() == expected.tolist(), "the text differs"
        return
    assert found.dtype == expected.dtype, f"the dtype is {found.dtype}, not {expected.dtype}"
    # onnx's own runner allows bfloat16 two units in the last place.
    rtol = max(case.rtol, 2**-6) if expected.dtype.name == "bfloat16" else case.rtol
    if expected.dtype.isbuiltin != 1:
        found, expected = found.astype(np.float32), expected.astype(np.float32)
    np.testing.assert_allclose(found, expected, rtol, case.atol)


def check_nodes():
    cases = node_cases()
    failures = {case.name: reason for case in cases if (reason := failure_of(case))}
    for name, reason in failures.items():
        print(f"  {name}: {reason}")
    passing = len(cases) - len(failures)
    print(f"Node tests: {passing:,} of {len(cases):,} pass (onnx {onnx.__version__})")
    return passing / len(cases) >= FEWEST_PASSING


def check_network(name, model, feeds):
    errors = models.errors_against_runtime(model, feeds)
    worst = max(errors, key=errors.get)
    print(f"{name}: {len(errors):,} tensors, largest error {errors[worst]:.1e} at {worst}")
    return errors[worst] <= TOLERANCE


def recorded(model, feeds):
    session = ng.Session(read_model(model))
    return nbdebug.record(lambda: session.run(None, feeds))


def check_changed_weight(model, feeds):
    before = recorded(model, feeds)
    changed = onnx.ModelProto()
    changed.CopyFrom(model)
    name = next(node for node in model.graph.node if node.name == CHANGED_NODE).input[1]
    weight = next(tensor for tensor in changed.graph.initializer if tensor.name == name)
    values = onnx.numpy_helper.to_array(weight).copy()
    values[5, 7] += np.float32(0.01)
    weight.raw_data = values.tobytes()
    comparison = nbdebug.compare(before, recorded(changed, feeds))
    first = comparison.first_divergence
    print(f"One element of {name} changed: {first.name}, read by {first.readers}")
    return first.a is before.tensor(name) and first.readers == (CHANGED_NODE[1:],)


def check_mask_constant(model, feeds):
    report = nbdebug.check_precision(read_model(model), None, feeds)
    first = report.problems[0]
    print(f"float16: {first.node}: {first.message} Keep in float32: {', '.join(report.keep)}")
    return first.kind == "overflow" and "-3.4028e+38" in first.message


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--only", choices=["nodes", "networks"])
    parser.add_argument("--minilm", metavar="MODEL.onnx")
    arguments = parser.parse_args()
    passed = [check_nodes()] if arguments.only != "networks" else []
    if arguments.only != "nodes":
        for name in models.LIGHT_NETWORKS:
            passed.append(check_network(name, *models.light_network(name)))
    if arguments.minilm:
        minilm = onnx.load(arguments.minilm), models.sentence_feeds(1, 128)
        passed.append(check_network("MiniLM", *minilm))
        passed += [check_changed_weight(*minilm), check_mask_constant(*minilm)]
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
