"""FLOPs of NumPy's and SciPy's functions, methods and operators."""

from __future__ import annotations

from nbdebug.analysis.speed.calls import Call, size_of
from nbdebug.run.model import Opaque


def operator(call: Call) -> int:
    # Another library's object gives the operator its own meaning: `*` on a sparse matrix, say.
    if any(isinstance(item, Opaque) and item.type_name != "list" for item in call.arguments):
        raise TypeError("an operand is not an array")
    return call.output_size


def where(call: Call) -> int:
    return call.output_size if len(call.arguments) == 3 else call.input_size


def trace(call: Call) -> int:
    shape = call.inputs[0].shape
    length: int = min(shape[call.argument(2, "axis1", 0)], shape[call.argument(3, "axis2", 1)])
    return (length - 1) * call.output_size


def average(call: Call) -> int:
    return call.input_size * (1 if call.argument(2, "weights") is None else 3)


def convolve(call: Call) -> int:
    """The direct method: a multiply-add per output and tap of the shorter input, edges included."""
    return 2 * call.output_size * min(size_of(call.inputs[0]), size_of(call.inputs[1]))


def covariance(call: Call) -> int:
    variables = call.outputs[0].shape[0] if call.outputs[0].shape else 1
    return 2 * sum(map(size_of, call.inputs)) * (variables + 1)
