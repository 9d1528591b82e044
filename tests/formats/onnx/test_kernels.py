"""Our own kernels against onnxruntime, above all on the older opsets that onnx's tests skip."""

import subprocess
import sys

import numpy as np
import pytest
from onnx import helper

import nbdebug.graph as ng
from nbdebug.formats.onnx.read import read_model
from tests.formats.onnx import models
from tests.support import DATA

RNG = np.random.default_rng(0)


def floats(*shape, dtype=np.float32):
    return RNG.normal(size=shape).astype(dtype)


def positive(*shape):
    return RNG.uniform(0.1, 2, shape).astype(np.float32)


def levels(*shape, dtype=np.uint8):
    return RNG.integers(0, 127, shape).astype(dtype)


def ints(*values):
    return np.array(values, np.int64)


def scales(*values):
    return np.array(values, np.float32)


def error_of(op_type, opset, inputs, outputs=1, **attributes):
    names = ["" if value is None else f"in{at}" for at, value in enumerate(inputs)]
    feeds = {name: value for name, value in zip(names, inputs, strict=True) if name}
    made = [f"out{at}" for at in range(outputs)]
    node = helper.make_node(op_type, names, made, **attributes)
    model = models.make_model([node], feeds, made, opset=opset)
    return max(models.errors_against_runtime(model, feeds).values())


IMAGE = floats(2, 4, 7, 6)
STATISTICS = [floats(4), floats(4), floats(4), positive(4)]
CASES = [
    *(
        (op, opset, [IMAGE], {})
        for op in ("Softmax", "LogSoftmax", "Hardmax")
        for opset in (11, 13)
    ),
    ("Softmax", 11, [IMAGE], {"axis": -2}),
    ("Softmax", 13, [IMAGE], {"axis": 0}),
    *(("BatchNormalization", opset, [IMAGE, *STATISTICS], {}) for opset in (7, 9, 15)),
    ("BatchNormalization", 9, [floats(3, 4), *STATISTICS], {"epsilon": 0.1, "momentum": 0.5}),
    ("LayerNormalization", 17, [IMAGE, floats(7, 6)], {"axis": 2}),
    ("InstanceNormalization", 9, [IMAGE, floats(4), floats(4)], {}),
    ("GroupNormalization", 21, [IMAGE, floats(4), floats(4)], {"num_groups": 2}),
    ("LRN", 9, [IMAGE * 9], {"size": 3, "alpha": 0.1}),
    ("Upsample", 7, [IMAGE], {"mode": "linear", "scales": [1.0, 1.0, 2.0, 1.5]}),
    ("Upsample", 9, [IMAGE, scales(1, 1, 2, 3)], {}),
    ("Resize", 10, [IMAGE, scales(1, 1, 0.6, 0.6)], {}),
    ("Resize", 10, [IMAGE, scales(1, 1, 0.6, 2.5)], {"mode": "linear"}),
    *(
        ("Resize", 13, [IMAGE, None, None, ints(2, 4, 11, 5)], settings)
        for mode in ("nearest", "linear", "cubic")
        for way in ("half_pixel", "asymmetric", "align_corners", "pytorch_half_pixel")
        for settings in [{"mode": mode, "coordinate_transformation_mode": way}]
    ),
    ("DequantizeLinear", 10, [levels(3, 4), positive(), levels()], {}),
    ("DequantizeLinear", 13, [levels(3, 4), positive(3), levels(3)], {"axis": 0}),
    ("QuantizeLinear", 10, [IMAGE * 99, positive()], {}),
    ("QuantizeLinear", 13, [IMAGE * 99, positive(4), levels(4, dtype=np.int8)], {}),
    ("MatMulInteger", 10, [levels(2, 3, 40), levels(40, 5), levels(), levels(5)], {}),
    ("ConvInteger", 10, [levels(1, 2, 5, 5), levels(3, 2, 2, 2), levels()], {"pads": [1] * 4}),
    ("Erf", 13, [np.geomspace(1e-9, 1e9, 70_000, dtype=np.float32)[::-1] * -1], {}),
    ("Gelu", 20, [IMAGE], {"approximate": "tanh"}),
    ("Div", 14, [ints(7, -7, 7, -7, 0), ints(2, 2, -2, -2, 3)], {}),
    ("Pow", 15, [IMAGE, scales(3)], {}),
    ("Pow", 15, [floats(3), scales(2).reshape(1, 1)], {}),
    ("MatMul", 13, [floats(5), floats(2, 5, 3)], {}),
    ("MatMul", 13, [floats(2, 0, 5), floats(5, 3)], {}),
    ("Gemm", 9, [floats(4, 3), floats(5, 4), floats(5)], {"transA": 1, "transB": 1, "beta": 2.0}),
    ("ReduceMean", 11, [IMAGE], {"axes": [0, -1], "keepdims": 0}),
    ("Slice", 9, [IMAGE], {"starts": [1, -3], "ends": [99, -1], "axes": [1, 3]}),
    ("Slice", 13, [IMAGE, ints(-1), ints(-(2**63)), ints(2), ints(-2)], {}),
    ("Scatter", 9, [floats(3, 3), ints(2, 0).reshape(1, 2), floats(1, 2)], {"axis": 1}),
    ("Gather", 11, [IMAGE, np.array(-1)], {"axis": 2}),
    ("STFT", 17, [floats(2, 40), np.array(3), floats(8), np.array(8)], {}),
    ("STFT", 17, [floats(1, 40, 2), np.array(5), None, np.array(8)], {"onesided": 0}),
    ("Squeeze", 11, [floats(1, 3, 1)], {}),
    ("Conv", 11, [floats(1, 2, 9), floats(3, 2, 3), floats(3)], {"auto_pad": "SAME_LOWER"}),
    ("Conv", 11, [floats(1, 2, 4, 5, 4), floats(2, 2, 2, 3, 1)], {"strides": [2, 1, 2]}),
]


@pytest.mark.parametrize(("op_type", "opset", "inputs", "attributes"), CASES)
def test_a_kernel_agrees_with_the_runtime(op_type, opset, inputs, attributes):
    assert error_of(op_type, opset, inputs, **attributes) < 1e-5


def test_the_judge_notices_a_wrong_kernel(monkeypatch):
    monkeypatch.setattr("nbdebug.graph.kernels.special._ERF_FIT", (0.0, 0.1, 1.128))
    assert error_of("Erf", 13, [IMAGE]) > 1e-4


@pytest.mark.parametrize("seed", range(25))
def test_windows_of_any_geometry(seed):
    rng = np.random.default_rng(seed)

    def pair(low, high):
        return rng.integers(low, high + 1, 2).tolist()

    window, group = pair(2, 3), int(rng.choice([1, 2, 4]))
    shared = {"strides": pair(1, 3), "dilations": pair(1, 2), "pads": pair(0, 1) + pair(0, 1)}
    pooling = {"kernel_shape": window, "ceil_mode": seed % 2, **shared}
    weights = floats(8, 4 // group, *window)
    assert error_of("Conv", 11, [IMAGE, weights, floats(8)], group=group, **shared) < 1e-5
    assert error_of("MaxPool", 12, [IMAGE], **pooling) == 0
    assert error_of("AveragePool", 19, [IMAGE], count_include_pad=seed // 2 % 2, **pooling) < 1e-5
    extra = [int(rng.integers(stride)) for stride in shared["strides"]]
    inputs = [IMAGE, floats(4, 3, *window), floats(3 * group)]
    assert error_of("ConvTranspose", 11, inputs, group=group, output_padding=extra, **shared) < 1e-5


@pytest.mark.parametrize("direction", ["forward", "reverse", "bidirectional"])
@pytest.mark.parametrize(
    ("op_type", "gates", "more"),
    [("RNN", 1, {}), ("GRU", 3, {}), ("GRU", 3, {"linear_before_reset": 1}), ("LSTM", 4, {})],
)
def test_recurrent_layers_with_ragged_sequences(op_type, gates, more, direction):
    ways, width = 1 + (direction == "bidirectional"), gates * 4
    weights = [floats(ways, width, 2), floats(ways, width, 4), floats(ways, 2 * width)]
    inputs = [floats(5, 3, 2), *weights, np.array([5, 2, 3], np.int32), floats(ways, 3, 4)]
    if op_type == "LSTM":
        inputs += [floats(ways, 3, 4), floats(ways, 12)]
    settings = {"hidden_size": 4, "direction": direction, **more}
    assert error_of(op_type, 14, inputs, 2 + (op_type == "LSTM"), **settings) < 1e-4


@pytest.mark.parametrize(
    ("op_type", "gates", "more"),
    [
        ("RNN", 1, {"clip": 0.3}),
        ("RNN", 1, {"activations": ["LeakyRelu"], "activation_alpha": [0.1]}),
        ("GRU", 3, {"clip": 0.3}),
        ("LSTM", 4, {"clip": 0.3}),
        ("LSTM", 4, {"input_forget": 1}),
        ("LSTM", 4, {"activations": ["HardSigmoid", "Tanh", "Tanh"]}),
    ],
)
def test_recurrent_settings_that_the_reference_ignores(op_type, gates, more):
    inputs = [floats(5, 3, 2), floats(1, gates * 4, 2), floats(1, gates * 4, 4)]
    assert error_of(op_type, 14, inputs, 2, hidden_size=4, **more) < 1e-4


def test_half_precision_keeps_its_dtype():
    halves = [floats(3, 50, dtype=np.float16), floats(50, 2, dtype=np.float16)]
    assert error_of("MatMul", 13, halves) < 2e-3
    assert error_of("Softmax", 13, halves[:1]) < 2e-3


@pytest.mark.parametrize("more", [{}, {"storage_order": 1}, {"pads": [1] * 4, "strides": [2, 1]}])
def test_max_pool_indices(more):
    feeds = {"x": floats(2, 3, 4, 5)}
    node = helper.make_node("MaxPool", ["x"], ["y", "at"], kernel_shape=[2, 2], **more)
    model = models.make_model([node], feeds, ["y", "at"])
    assert models.errors_against_runtime(model, feeds) == {"y": 0, "at": 0}


def test_broadcasting_from_an_axis_before_opset_7():
    feeds = {"a": IMAGE, "b": floats(4)}
    node = helper.make_node("Add", ["a", "b"], ["c"], broadcast=1, axis=1)
    (found,) = ng.Session(read_model(models.make_model([node], feeds, ["c"], opset=6))).run(
        None, feeds
    )
    np.testing.assert_array_equal(found, IMAGE + feeds["b"][:, None, None])


@pytest.mark.parametrize("name", ["squeezenet", "shufflenet"])
def test_a_whole_network(name):
    assert max(models.errors_against_runtime(*models.light_network(name)).values()) < 1e-4


def test_onnx_own_node_cases():
    """In a process of its own, as onnx keeps all its cases in memory once they are made."""
    command = [sys.executable, "-m", "scripts.check_onnx", "--only", "nodes"]
    done = subprocess.run(command, cwd=DATA.parents[1], capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
