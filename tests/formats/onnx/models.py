"""Models to test with, and onnxruntime as the judge. Scripts and benchmarks use these too."""

import math
import os
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

import nbdebug.graph as ng
from nbdebug.formats.onnx.read import read_model

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # it is read on import
import onnxruntime

onnxruntime.disable_telemetry_events()

LIGHT_FOLDER = Path(onnx.__file__).parent / "backend/test/data/light"
LIGHT_NETWORKS = sorted(path.stem.removeprefix("light_") for path in LIGHT_FOLDER.glob("*.onnx"))


def declare(name, array):
    code = helper.np_dtype_to_tensor_dtype(array.dtype)
    return helper.make_tensor_value_info(name, code, array.shape)


def make_model(nodes, feeds, outputs, weights=None, opset=17):
    graph = helper.make_graph(
        nodes,
        "model",
        [declare(name, array) for name, array in feeds.items()],
        [onnx.ValueInfoProto(name=name) for name in outputs],
        [numpy_helper.from_array(np.asarray(v), name) for name, v in (weights or {}).items()],
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=9)


def light_network(name):
    """One of the networks that come with onnx, with random weights for its constant fills."""
    model = onnx.load(LIGHT_FOLDER / f"light_{name}.onnx")
    graph, rng = model.graph, np.random.default_rng(0)
    given = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
    image = next(value for value in graph.input if value.name not in given)
    positive = {
        name
        for node in graph.node
        if node.op_type == "BatchNormalization"
        for name in (node.input[1], node.input[4])
    }
    nodes = [node for node in graph.node if node.op_type != "ConstantOfShape"]
    for node in graph.node:
        if node.op_type == "ConstantOfShape":
            shape = given.pop(node.input[0]).tolist()
            values = rng.random(shape, np.float32)
            spread = math.sqrt(12 / math.prod(shape[1:]))
            given[node.output[0]] = (
                values + 0.5 if node.output[0] in positive else (values - 0.5) * spread
            )
    shape = [dim.dim_value for dim in image.type.tensor_type.shape.dim]
    feeds = {image.name: rng.random(shape, np.float32)}
    outputs = [value.name for value in graph.output]
    return make_model(nodes, feeds, outputs, given, model.opset_import[0].version), feeds


def sentence_feeds(batch, length):
    """Inputs for a BERT-like model, with the last quarter of each row as padding."""
    ids = np.random.default_rng(0).integers(1000, 20000, (batch, length))
    mask = np.ones_like(ids)
    mask[:, length * 3 // 4 :] = 0
    return {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}


def value_names(model):
    """What the nodes make, but for optional outputs that nothing reads."""
    read = {name for node in model.graph.node for name in node.input}
    read |= {value.name for value in model.graph.output}
    outputs = (pair for node in model.graph.node for pair in enumerate(node.output))
    return [name for slot, name in outputs if name and (slot == 0 or name in read)]


def runtime_session(model):
    """onnxruntime on one thread, unoptimised, with every value as an output."""
    exposed = onnx.ModelProto()
    exposed.CopyFrom(model)
    del exposed.graph.output[:]
    exposed.graph.output.extend(onnx.ValueInfoProto(name=name) for name in value_names(model))
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.log_severity_level = 4
    providers = ["CPUExecutionProvider"]
    return onnxruntime.InferenceSession(exposed.SerializeToString(), options, providers)


def runtime_values(model, feeds):
    return dict(zip(value_names(model), runtime_session(model).run(None, feeds), strict=True))


def errors_against_runtime(model, feeds):
    """For each value, the largest difference relative to onnxruntime's largest element."""
    expected = runtime_values(model, feeds)
    found = ng.Session(read_model(model)).run({name: name for name in expected}, feeds)
    return {name: _error(np.asarray(found[name]), expected[name]) for name in expected}


def _error(found, expected):
    if (found.shape, found.dtype) != (expected.shape, expected.dtype):
        return math.inf
    if np.array_equal(found, expected):
        return 0.0
    expected = expected.astype(np.float64)
    error = np.abs(found - expected).max() / max(np.abs(expected).max(), 1e-300)
    return math.inf if np.isnan(error) else float(error)
