"""Seeded random files: good ones agree with TensorBoard's reader, and bad ones fail clearly."""

import random
from contextlib import suppress

import numpy as np
import pytest
from tensorboard.compat.proto import graph_pb2
from tensorboard.util import tensor_util

import nbdebug
import nbdebug.graph as ng
from nbdebug.formats.graphdef import schema, tensors
from nbdebug.run.errors import InputError
from tests.graph.support import GRAPHS

DTYPES = "float16 float32 float64 complex64 complex128 bool int8 int16 int32 int64 uint8 uint16"
MODELS = ["tf1_while_cond", "tf2_function_control", "tf1_mlp_train", "tf1_lstm_dynamic"]


@pytest.mark.parametrize("dtype", DTYPES.split())
def test_tensors_cross_to_tensorboard_and_back(dtype):
    rng = np.random.default_rng(0)
    for _ in range(30):
        shape = rng.integers(0, 4, rng.integers(0, 4))
        choices = [0.0, -0.0, 1, 3.5, 100][: rng.integers(1, 6)]
        array = np.asarray(rng.choice(choices, shape)).astype(dtype)
        theirs, ours = tensor_util.make_tensor_proto(array), schema.TensorProto()
        tensors.write_tensor(array, ours)
        for found in (
            tensors.read_tensor(schema.TensorProto.FromString(theirs.SerializeToString())),
            tensors.read_tensor(ours),
            tensor_util.make_ndarray(type(theirs).FromString(ours.SerializeToString())),
        ):
            assert (found.dtype, found.shape) == (array.dtype, array.shape)
            assert found.tobytes() == array.tobytes()


def exercise(path, content):
    """Whether it loads. Any exception but an InputError, at any stage, fails the test."""
    path.write_bytes(content)
    try:
        graph = nbdebug.load_graph(path)
    except InputError as error:
        assert str(error).startswith(f"Cannot load {path}: ")
        return False
    session = ng.Session(graph)
    graph.describe_nodes()
    for op in graph.get_operations()[::-9]:
        with suppress(ng.GraphError):
            session._plan((op,), tuple(graph.inputs))  # a damaged loop may rightly never end
    return True


@pytest.mark.parametrize("file", ["graph.pb", "graph.pbtxt"])
def test_damaged_bytes(tmp_path, file):
    rng, outcomes = random.Random(0), set()
    for _ in range(300 if file == "graph.pb" else 40):
        content = bytearray((GRAPHS / rng.choice(MODELS[:2]) / file).read_bytes())
        at = rng.randrange(len(content))
        end = rng.choice([at + 1, at + 1, at + 1, at + rng.randrange(40), len(content)])
        content[at:end] = rng.choice([rng.randbytes(1), b"1", b" ", b""])
        outcomes.add(exercise(tmp_path / file, content))
    assert outcomes == {True, False}


def damage(rng, nodes):
    node, other = rng.choice(nodes), rng.choice(nodes)
    key = rng.choice(sorted(node.attr) or ["T"])
    match rng.randrange(6):
        case 0:
            node.op = other.op
        case 1:
            node.input[rng.randrange(2) :] = other.input
        case 2:
            node.input.insert(0, rng.choice(["^{}", "{}", "{}:1", "{}:z:0"]).format(other.name))
        case 3:
            node.attr.pop(key, None)
        case 4 if other.attr:
            value = other.attr[rng.choice(sorted(other.attr))]
            node.attr[key].ParseFromString(value.SerializeToString())
        case _:
            node.attr[key].i = rng.choice([-1, 0, 3, 2**40])


@pytest.mark.parametrize("model", MODELS)
def test_damaged_structure(tmp_path, model):
    rng, outcomes = random.Random(model), set()
    for _ in range(60):
        message = graph_pb2.GraphDef.FromString((GRAPHS / model / "graph.pb").read_bytes())
        groups = [message.node, *(function.node_def for function in message.library.function)]
        for _ in range(rng.randint(1, 3)):
            damage(rng, rng.choice(groups))
        outcomes.add(exercise(tmp_path / "graph.pb", message.SerializeToString()))
    assert outcomes == {True, False}
