"""Static shapes: what can be known of a new node's outputs, and mismatches found before a run."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from itertools import zip_longest
from typing import Any, TypeAlias

from nbdebug.graph.dtypes import shape_fits
from nbdebug.graph.graph import Tensor
from nbdebug.graph.kernels.indexing import strided_index

Dims: TypeAlias = Sequence[int | None]
Attrs: TypeAlias = Mapping[str, Any]
# Gives the shape of every output, if they are alike; or a list with one shape for each.
Rule: TypeAlias = Callable[[Sequence[Tensor], Attrs], Any]
_RULES: dict[str, Rule] = {}
_MASKS = ("begin_mask", "end_mask", "ellipsis_mask", "new_axis_mask", "shrink_axis_mask")


class _NotKnown(Exception):
    """The rule needs a rank or a value that only a run will tell."""


def infer_shapes(
    op_type: str, inputs: Sequence[Tensor], attrs: Attrs, count: int
) -> list[Dims | None]:
    try:
        found = _RULES[op_type](inputs, attrs) if op_type in _RULES else None
    except _NotKnown:
        found = None
    return found if isinstance(found, list) else [found] * count


def static_ints(tensor: Tensor) -> list[int | None] | None:
    """What is known of a small integer tensor's elements."""
    op = tensor.op
    if op.type == "Const" and op.kernel is None:
        values: list[int | None] = op.attrs["value"].ravel().tolist()
        return values
    if op.type == "Shape" and op.inputs[0].shape is not None:
        return list(op.inputs[0].shape)
    if op.type == "Pack" and op.inputs[0].shape == ():
        return [(static_ints(item) or [None])[0] for item in op.inputs]
    if tensor.shape is not None and len(tensor.shape) == 1 and tensor.shape[0] is not None:
        return [None] * tensor.shape[0]
    return None


def _dims(tensor: Tensor) -> tuple[int | None, ...]:
    if tensor.shape is None:
        raise _NotKnown
    return tuple(tensor.shape)


def _some_ints(tensor: Tensor) -> tuple[int | None, ...]:
    values = static_ints(tensor)
    if values is None:
        raise _NotKnown
    return tuple(values)


def _ints(tensor: Tensor) -> list[int]:
    values = _some_ints(tensor)
    if None in values:
        raise _NotKnown
    return [value for value in values if value is not None]


def _axis(axis: int, rank: int) -> int:
    if not -rank <= axis < rank:
        raise ValueError(f"axis {axis} is out of range for {rank} dimensions")
    return axis % rank


def _total(combine: Callable[[list[int]], int], sizes: Dims) -> int | None:
    known = [size for size in sizes if size is not None]
    return combine(known) if len(known) == len(sizes) else None


def _replaced(dims: Dims, axis: int, *sizes: int | None) -> tuple[int | None, ...]:
    at = _axis(axis, len(dims))
    return (*dims[:at], *sizes, *dims[at + 1 :])


def _agreed(shapes: Sequence[Dims]) -> tuple[int | None, ...]:
    """The shape of tensors that must all have the same one."""
    if len({len(dims) for dims in shapes}) == 1:
        sizes = [set(column) - {None} for column in zip(*shapes, strict=True)]
        if all(len(known) < 2 for known in sizes):
            return tuple(known.pop() if known else None for known in sizes)
    raise ValueError("the shapes do not match")


def common_shape(shapes: Sequence[Dims | None]) -> Dims | None:
    """The most that can be said of a tensor that has one shape or another."""
    known = [dims for dims in shapes if dims is not None]
    if len(known) < len(shapes) or len({len(dims) for dims in known}) > 1:
        return None
    return tuple(one[0] if len(set(one)) == 1 else None for one in zip(*known, strict=True))


def _broadcast(*shapes: Dims) -> tuple[int | None, ...]:
    result = []
    for column in zip_longest(*(reversed(dims) for dims in shapes), fillvalue=1):
        sizes = set(column) - {1, None}
        if len(sizes) > 1:
            raise ValueError("the shapes do not broadcast")
        result.append(sizes.pop() if sizes else None if None in column else 1)
    return tuple(reversed(result))


def _rule(op_types: str) -> Callable[[Rule], Rule]:
    def register(rule: Rule) -> Rule:
        _RULES.update(dict.fromkeys(op_types.split(), rule))
        return rule

    return register


@_rule(
    "Abs Acos Asin Atan BiasAdd Cast Ceil CheckNumerics Cos Cosh Cumsum Elu EluGrad Enter Erf Exit "
    "Exp Expm1 Floor Identity IsFinite IsInf IsNan LeakyRelu LeakyReluGrad Log Log1p LogSoftmax "
    "LogicalNot LoopCond MatrixBandPart Neg NextIteration OnesLike Print RandomShuffle Reciprocal "
    "RefEnter RefSwitch Relu Relu6 Relu6Grad ReluGrad ReverseV2 Round Rsqrt RsqrtGrad Selu "
    "SeluGrad Sigmoid SigmoidGrad Sign Sin Sinh Softmax Softplus SoftplusGrad Softsign "
    "SoftsignGrad Sqrt SqrtGrad Square StopGradient Switch Tan Tanh TanhGrad ZerosLike "
    "ApplyAdagrad ApplyAdam ApplyGradientDescent ApplyMomentum ApplyRMSProp "
    "ComplexAbs Conj ScatterAdd ScatterUpdate"
)
def _like_first(inputs: Sequence[Tensor], attrs: Attrs) -> Any:
    return _dims(inputs[0])


@_rule(
    "Add AddV2 DivNoNan Equal FloorDiv FloorMod Greater GreaterEqual Less LessEqual LogicalAnd "
    "LogicalOr Maximum Minimum Mul NotEqual Pow RealDiv SelectV2 SquaredDifference Sub"
)
def _elementwise(inputs: Sequence[Tensor], attrs: Attrs) -> Any:
    return _broadcast(*map(_dims, inputs))


@_rule("AddN Assign AssignAdd AssignSub")
def _all_alike(inputs: Sequence[Tensor], attrs: Attrs) -> Any:
    known = [tensor.shape for tensor in inputs if tensor.shape is not None]
    return _agreed(known) if known and attrs.get("validate_shape", True) else None


@_rule("Const")
def _constant(inputs: Sequence[Tensor], attrs: Attrs) -> Any:
    return attrs["value"].shape


@_rule("Placeholder PlaceholderWithDefault VariableV2")
def _declared(inputs: Sequence[Tensor], attrs: Attrs) -> Any:
    return attrs["shape"].dims


@_rule("L2Loss Rank Size IsVariableInitialized")
def _scalar(inputs: Sequence[Tensor], attrs: Attrs) -> Any:
    return ()


@_rule("Merge")
def _merge(inputs: Sequence[Tensor], attrs: Attrs) -> Any:
    return [common_shape([tensor.shape for tensor in inputs]), ()]


@_rule("Shape")
def _shape(inputs: Sequence[Tensor], attrs: Attrs) -> Any:
    return (None if inputs[0].shape is None else len(inputs[0].shape),)


@_rule("Fill RandomStandardNormal RandomUniform RandomUniformInt TruncatedNormal")
@_rule("Conv2DBackpropInput DepthwiseConv2dNativeBackpropInput AvgPoolGrad StridedSliceGrad")
def _given_first(inputs: Sequence[Tensor], attrs: Attrs) -> Any:
    return _some_ints(inputs[0])


@_rule("BroadcastTo Conv2DBackpropFilter DepthwiseConv2dNativeBackpropFilter")
def _given_second(inputs: Sequence[Tensor], attrs: Attrs) -> Any:
    return _some_ints(inputs[1])


@_rule("Range")
def _range(inputs: Sequence[Tensor], attrs: Attrs) -> Any:
    bounds = [(static_ints(tensor) or [None])[0] for tensor in inputs]
    whole = [bound for bound in bounds if isinstance(bound, int)]
    return (len(range(*whole)) if len(whole) == 3 else None,)


@_rule("LinSpace")
def _lin_space(inputs: Sequence[Tensor], attrs: Attrs) -> Any:
    return _some_ints(inputs[2])


@_rule("MatMul BatchMatMulV2")
def _matmul(inputs: Sequence[Tensor], attrs: Attrs) -> Any:
    unknown = (None, None) if "transpose_a" in attrs else None
    a, b = (unknown if one.shape is None and unknown else _dims(one) for one in inputs)
    rows, inner = a[-2:][:: -1 if attrs.get("transpose_a") or attrs.get("adj_x") else 1]
    other, columns = b[-2:][:: -1 if attrs.get("transpose_b") or attrs.get("adj_y") else 1]
    if None not in (inner, other) and inner != other:
        raise ValueError(f"inner dimensions differ: {inner} and {other}")
    return (*_broadcast(a[:-2], b[:-2]), rows, columns)


@_rule("Einsum")
def _einsum(inputs: Sequence[Tensor], attrs: Attrs) -> Any:
    operands, _, result = attrs["equation"].partition("->")
    if "." in operands:
        raise _NotKnown
    sizes: dict[str, list[Dims]] = {}
    for labels, tensor in zip(operands.split(","), inputs, strict=True):
        if len(labels) != len(tensor.shape or labels):
            raise ValueError(f"{labels!r} does not have one label for each dimension")
        for label, size in zip(labels, tensor.shape or [None] * len(labels), strict=True):
            sizes.setdefault(label, []).append([size])
    agreed = {label: _agreed(found)[0] for label, found in sizes.items()}
    return tuple(agreed.get(label) for label in result)


@_rule("All Any ArgMax ArgMin Max Mean Min Prod Sum")
def _reduction(inputs: Sequence[Tensor], attrs: Attrs) -> Any:
    dims = _dims(inputs[0])
    axes = {_axis(axis, len(dims)) for axis in _ints(inputs[1])}
    if attrs.get("keep_dims"):
        return tuple(1 if at in axes else size for at, size in enumerate(dims))
    return tuple(size for at, size in enumerate(dims) if at not in axes)


@_rule("Reshape")
def _reshape(inputs: Sequence[Tensor], attrs: Attrs) -> Any:
    wanted, have = _some_ints(inputs[1]), inputs[0].shape
    size = None if have is None else _total(math.prod, have)
    rest = _total(math.prod, [one for one in wanted if one != -1])
    if size is None or not rest:
        return wanted
    if size % rest if -1 in wanted else size != rest:
        raise ValueError(f"{size} elements do not make the shape {wanted}")
    return tuple(size // rest if one == -1 else one for one in wanted)


@_rule("Transpose")
def _transpose(inputs: Sequence[Tensor], attrs: Attrs) -> Any:
    order = _ints(inputs[1])
    dims = inputs[0].shape or [None] * len(order)
    if sorted(_axis(axis, len(dims)) for axis in order) != list(range(len(dims))):
        raise ValueError(f"{order} is not an order of the {len(dims)} dimensions")
    return tuple(dims[axis] for axis in order)


@_rule("ExpandDims")
def _expand_dims(inputs: Sequence[Tensor], attrs: Attrs) -> Any:
    return _inserted(_dims(inputs[0]), _ints(inputs[1])[0], 1)


def _inserted(dims: Dims, axis: int, size: int | None) -> Dims:
    at = _axis(axis, len(dims) + 1)
    return (*dims[:at], size, *dims[at:])


@_rule("Squeeze")
def _squeeze(inputs: Sequence[Tensor], attrs: Attrs) -> Any:
    dims = _dims(inputs[0])
    axes = {_axis(axis, len(dims)) for axis in attrs.get("squeeze_dims", ())}
    if any(dims[axis] not in (1, None) for axis in axes):
        raise ValueError("only a dimension of size 1 can be squeezed")
    if axes:
        return tuple(size for at, size in enumerate(dims) if at not in axes)
    return None if None in dims else tuple(size for size in dims if size != 1)


@_rule("Pack")
def _pack(inputs: Sequence[Tensor], attrs: Attrs) -> Any:
    return _inserted(_agreed([_dims(one) for one in inputs]), attrs.get("axis", 0), len(inputs))


@_rule("Unpack")
def _unpack(inputs: Sequence[Tensor], attrs: Attrs) -> Any:
    return _replaced(_dims(inputs[0]), attrs.get("axis", 0))


@_rule("ConcatV2")
def _concat(inputs: Sequence[Tensor], attrs: Attrs) -> Any:
    shapes, (axis,) = [_dims(tensor) for tensor in inputs[:-1]], _ints(inputs[-1])
    dims = _agreed([_replaced(one, axis, None) for one in shapes])
    return _replaced(dims, axis, _total(sum, [one[axis] for one in shapes]))


@_rule("Split")
def _split(inputs: Sequence[Tensor], attrs: Attrs) -> Any:
    (axis,), dims, count = _ints(inputs[0]), _dims(inputs[1]), attrs["num_split"]
    size = dims[_axis(axis, len(dims))]
    if size is not None and (not count or size % count):
        raise ValueError(f"{size} elements do not split evenly in {count}")
    return _replaced(dims, axis, size and size // count)


@_rule("SplitV")
def _split_v(inputs: Sequence[Tensor], attrs: Attrs) -> Any:
    dims, (axis,) = _dims(inputs[0]), _ints(inputs[2])
    return [_replaced(dims, axis, size) for size in _some_ints(inputs[1])]


@_rule("Tile")
def _tile(inputs: Sequence[Tensor], attrs: Attrs) -> Any:
    pairs = zip(_dims(inputs[0]), _some_ints(inputs[1]), strict=True)
    return tuple(_total(math.prod, pair) for pair in pairs)


@_rule("Pad PadV2 MirrorPad")
def _pad(inputs: Sequence[Tensor], attrs: Attrs) -> Any:
    widths = _ints(inputs[1])
    triples = zip(_dims(inputs[0]), widths[::2], widths[1::2], strict=True)
    return tuple(_total(sum, triple) for triple in triples)


@_rule("Slice")
def _slice(inputs: Sequence[Tensor], attrs: Attrs) -> Any:
    triples = zip(_dims(inputs[0]), _some_ints(inputs[1]), _some_ints(inputs[2]), strict=True)
    return tuple(
        size if size != -1 else None if total is None or start is None else total - start
        for total, start, size in triples
    )


@_rule("StridedSlice")
def _strided_slice(inputs: Sequence[Tensor], attrs: Attrs) -> Any:
    unknown: Any = object()
    bounds = [[unknown if one is None else one for one in _some_ints(t)] for t in inputs[1:]]
    index = strided_index(*bounds, [attrs.get(mask, 0) for mask in _MASKS])  # type: ignore[call-arg]
    dims = list(_dims(inputs[0]))
    spare = len(dims) - sum(item is not None and item is not ... for item in index)
    if spare < 0:
        raise ValueError(f"there are too many indices for {len(dims)} dimensions")
    result: list[int | None] = []
    for item in index:
        if item is ... or item is None:
            result += [1] if item is None else [dims.pop(0) for _ in range(spare)]
            continue
        size = dims.pop(0)
        if isinstance(item, slice):
            known = size is not None and unknown not in (item.start, item.stop, item.step)
            result.append(len(range(size or 0)[item]) if known else None)
        elif size is not None and item is not unknown and not -size <= item < size:
            raise ValueError(f"index {item} is out of range for a dimension of {size}")
    return (*result, *dims)


@_rule("GatherV2")
def _gather(inputs: Sequence[Tensor], attrs: Attrs) -> Any:
    return _replaced(_dims(inputs[0]), _ints(inputs[2])[0], *_dims(inputs[1]))


@_rule("Where")
def _where(inputs: Sequence[Tensor], attrs: Attrs) -> Any:
    return (None, len(_dims(inputs[0])))


@_rule("GatherNd")
def _gather_nd(inputs: Sequence[Tensor], attrs: Attrs) -> Any:
    *leading, depth = _dims(inputs[1])
    return None if depth is None else (*leading, *_dims(inputs[0])[depth:])


@_rule("OneHot")
def _one_hot(inputs: Sequence[Tensor], attrs: Attrs) -> Any:
    return _inserted(_dims(inputs[0]), attrs.get("axis", -1), _ints(inputs[1])[0])


@_rule("InTopK")
def _in_top_k(inputs: Sequence[Tensor], attrs: Attrs) -> Any:
    return _dims(inputs[1])


@_rule("TopKV2")
def _top_k(inputs: Sequence[Tensor], attrs: Attrs) -> Any:
    return _replaced(_dims(inputs[0]), -1, (static_ints(inputs[1]) or [None])[0])


@_rule("SoftmaxCrossEntropyWithLogits SparseSoftmaxCrossEntropyWithLogits")
def _cross_entropy(inputs: Sequence[Tensor], attrs: Attrs) -> Any:
    dims = inputs[0].shape or (None, None)
    if not shape_fits(dims[:1] if "Tlabels" in attrs else dims, inputs[1].shape):
        raise ValueError("the labels do not fit the logits")
    return [dims[:1], dims]


def _windows(dims: Dims, window: Dims, attrs: Attrs) -> list[int | None]:
    """The rows and columns that a sliding window gives, with channels last."""
    if len(dims) != 4:
        raise ValueError("the input must have 4 dimensions: batch, rows, columns and channels")
    result: list[int | None] = []
    for axis, width in zip((1, 2), window, strict=True):
        size, stride = dims[axis], attrs["strides"][axis]
        if size is None or width is None:
            result.append(None)
            continue
        reach = (width - 1) * attrs.get("dilations", [1] * 4)[axis]
        if attrs["padding"] == "VALID" and reach >= size:
            raise ValueError(f"a window of {reach + 1} does not fit in {size}")
        result.append(-(-(size - reach * (attrs["padding"] == "VALID")) // stride))
    return result


@_rule("Conv2D")
def _conv(inputs: Sequence[Tensor], attrs: Attrs) -> Any:
    dims, (rows, columns, depth, count) = _dims(inputs[0]), _dims(inputs[1])
    if depth and dims[-1] and dims[-1] % depth:
        raise ValueError(f"the input has {dims[-1]} channels and the filter takes {depth}")
    return (dims[0], *_windows(dims, (rows, columns), attrs), count)


@_rule("DepthwiseConv2dNative")
def _depthwise_conv(inputs: Sequence[Tensor], attrs: Attrs) -> Any:
    return (*_conv(inputs, attrs)[:3], _total(math.prod, _dims(inputs[1])[2:]))


@_rule("AvgPool MaxPool")
def _pool(inputs: Sequence[Tensor], attrs: Attrs) -> Any:
    dims = _dims(inputs[0])
    return (dims[0], *_windows(dims, attrs["ksize"][1:3], attrs), dims[3])


@_rule("ResizeBilinear ResizeNearestNeighbor")
def _resize(inputs: Sequence[Tensor], attrs: Attrs) -> Any:
    dims = _dims(inputs[0])
    return (dims[0], *_some_ints(inputs[1]), dims[3])
