"""FLOPs of ONNX ops, against counts worked out from their definitions."""

import numpy as np
import pytest
from onnx import helper

import nbdebug
import nbdebug.graph as ng
from nbdebug.formats.onnx.read import read_model
from tests.formats.onnx.models import make_model


@pytest.mark.parametrize(
    ("op_type", "shapes", "dtype", "attributes", "expected"),
    [
        ("Conv", [(1, 4, 5, 5), (6, 2, 3, 3)], "f", {"group": 2}, 2 * (6 * 3 * 3) * (2 * 3 * 3)),
        ("ConvInteger", [(1, 2, 5, 5), (6, 2, 3, 3)], "B", {}, 2 * (6 * 3 * 3) * (2 * 3 * 3)),
        ("LSTM", [(5, 3, 2), (1, 16, 2), (1, 16, 4)], "f", {}, 2 * 5 * 3 * 16 * (2 + 4)),
        ("LRN", [(1, 4, 2, 2)], "f", {"size": 3}, 16 * 7),
    ],
)
def test_a_count(op_type, shapes, dtype, attributes, expected):
    feeds = {f"in{at}": np.ones(shape, dtype) for at, shape in enumerate(shapes)}
    model = make_model([helper.make_node(op_type, feeds, ["y"], **attributes)], feeds, ["y"])
    run = nbdebug.record(lambda: ng.Session(read_model(model)).run(None, feeds))
    assert nbdebug.profile(run, "scope -select float_ops").root.total.float_ops == expected
