"""FLOPs of NumPy's and SciPy's functions, methods and operators."""

from __future__ import annotations

import numpy as np

from nbdebug.analysis.speed.calls import Call, function_of, size_of
from nbdebug.analysis.speed.products import Formula
from nbdebug.profiler.flops.formulas import nothing, per_input, per_output, reduction, table
from nbdebug.profiler.flops.linalg import FFT, LINALG
from nbdebug.run.model import Node, Opaque

_elementwise = per_output(1)


def numpy_formula(node: Node) -> Formula | None:
    function = function_of(node)
    module, _, name = node.callee.rpartition(".")
    if module == "operator":
        return nothing if name in ("getitem", "setitem") else operator
    if module in _MODULES:
        return _MODULES[module].get(name) or _FUNCTIONS.get(function)
    owner = function.rpartition(".")[0]
    if owner == "ufunc" or _is_elementwise_ufunc(owner):
        return _UFUNC_METHODS.get(name)
    if _is_elementwise_ufunc(function):
        return _elementwise
    return _FUNCTIONS.get(function.removeprefix("lib.stride_tricks."))


def _is_elementwise_ufunc(name: str) -> bool:
    function = vars(np).get(name)
    return isinstance(function, np.ufunc) and function.signature is None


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


_FUNCTIONS = table(
    (_elementwise, "outer kron round around real_if_close nan_to_num diff ediff1d angle"),
    (per_output(2), "clip linspace"),
    (per_output(3), "cross"),
    (per_input(1), "mean nanmean cumsum cumprod nancumsum cumulative_sum count_nonzero bincount"),
    (per_input(2), "ptp"),
    (per_input(4), "var std nanvar nanstd"),
    (
        reduction,
        """sum prod max min amax amin argmax argmin all any nansum nanprod nanmax nanmin nanargmax
        nanargmin""",
    ),
    (where, "where"),
    (trace, "trace"),
    (average, "average"),
    (convolve, "convolve correlate"),
    (covariance, "cov corrcoef"),
    (
        nothing,
        """array asarray asanyarray ascontiguousarray asfortranarray astype copy copyto view item
        tolist zeros ones empty full zeros_like ones_like empty_like full_like eye identity arange
        fill fill_diagonal reshape ravel flatten squeeze expand_dims transpose T mT swapaxes real
        imag moveaxis rollaxis permute_dims matrix_transpose atleast_1d atleast_2d atleast_3d flip
        fliplr flipud rot90 roll broadcast_to broadcast_arrays concatenate concat stack vstack
        hstack dstack column_stack block append insert delete split array_split hsplit vsplit
        unstack tile repeat resize pad take take_along_axis put put_along_axis compress choose diag
        diagonal diagflat tril triu tri meshgrid indices ix_ sliding_window_view as_strided load
        frombuffer float16 float32 float64 int32 int64 fft.fftshift fft.ifftshift""",
    ),
)
_UFUNC_METHODS = table((reduction, "reduce"), (_elementwise, "accumulate outer"))
_MODULES = {
    "builtins": table(
        (nothing, "bool complex float format int print repr str"),
        (_elementwise, "abs round"),
    ),
    "math": table((_elementwise, "sqrt exp log sin cos tanh")),
    "numpy.linalg": LINALG,
    "scipy.linalg": LINALG,
    "numpy.fft": FFT,
    "scipy.fft": FFT,
    "scipy.signal": table((convolve, "convolve2d correlate2d")),
    "scipy.ndimage": table((convolve, "convolve correlate convolve1d correlate1d")),
    "scipy.special": table(
        (_elementwise, "expit logit erf erfc gamma gammaln ndtr ndtri"),
        (per_input(5), "softmax log_softmax"),
        (per_input(4), "logsumexp"),
    ),
}
