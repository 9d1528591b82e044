"""onnx's own node tests, run through our reader and executor."""

import warnings

import numpy as np
import onnx
from onnx.backend.test.loader import load_model_tests

import nbdebug.graph as ng
from nbdebug.formats.onnx.read import read_model


def node_cases():
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        return load_model_tests(kind="node")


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
