"""How the builder makes a node: its graph, name, scopes, dtypes and static shapes."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Any, TypeAlias

import numpy as np

from nbdebug.graph import nests
from nbdebug.graph.dtypes import DType, ShapeAttribute, as_dtype, as_shape, frozen, to_array
from nbdebug.graph.errors import GraphError
from nbdebug.graph.failures import declared
from nbdebug.graph.graph import LARGEST_CONSTANT_BYTES, Graph, Operation, Tensor, get_default_graph
from nbdebug.graph.kernels import OPS
from nbdebug.graph.operators import Operand
from nbdebug.graph.ops.shapes import infer_shapes
from nbdebug.graph.origin import capture_stack
from nbdebug.run.errors import unknown
from nbdebug.run.model import Array

TensorLike: TypeAlias = Any  # a Tensor, a Variable, an array, a number, or a list of these
Name: TypeAlias = str | None
INT32 = DType("int32")


def graph_of(*values: Any) -> Graph:
    """The graph that a node with these inputs belongs in."""
    default = get_default_graph()
    if default.scopes.captures is None:
        for value in values:
            if isinstance(value, Operand | Operation):
                graph: Graph = value.graph  # type: ignore[union-attr]
                return graph
            if isinstance(value, list | tuple) and (found := graph_of(*value)) is not default:
                return found
    return default


@contextmanager
def op_scope(name: Name, default_name: str, *values: Any) -> Iterator[str]:
    """The scope for an op's helper nodes. The op itself takes the yielded name."""
    with graph_of(*values).as_default() as graph, graph.name_scope(name or default_name) as scope:
        yield scope


def create_op(
    op_type: str, inputs: Sequence[Tensor], name: Name = None, /, **attrs: Any
) -> Operation:
    graph = graph_of(*inputs)
    scopes, definition = graph.scopes, OPS.get(op_type)
    admitted, controls = [in_graph(graph, tensor) for tensor in inputs], list(scopes.controls)
    if scopes.context is not None:
        admitted, controls = scopes.context.admit(admitted, controls)
    full_name = scopes.unique_name(name or op_type)
    try:
        if definition and (problems := list(definition.problems(attrs, len(inputs)))):
            raise ValueError("; ".join(problems))
        fallback = inputs[0].dtype if inputs else None
        dtypes = definition.output_dtypes(attrs, fallback) if definition else [attrs["dtype"]]
        shapes = infer_shapes(op_type, inputs, attrs, len(dtypes))
    except (ValueError, IndexError) as error:
        raise cannot_build(f"{full_name!r} ({op_type})", str(error), inputs) from None
    op = graph.add_operation(
        full_name,
        op_type,
        admitted,
        output_dtypes=dtypes,
        output_shapes=shapes,
        attrs=attrs,
        control_inputs=controls,
        device=scopes.device,
        created_at=capture_stack(),
    )
    op.context = scopes.context
    return op


def emit(op_type: str, inputs: Sequence[Tensor], name: Name = None, /, **attrs: Any) -> Tensor:
    """The first output of a new node whose attribute T is the dtype of its first input."""
    return create_op(op_type, inputs, name, **{"T": dtype_of(inputs[0]), **attrs}).outputs[0]


def cannot_build(what: str, reason: str, inputs: Sequence[Tensor]) -> GraphError:
    listed = "".join(f"\n  input {tensor.name}: {declared(tensor)}" for tensor in inputs)
    return GraphError(f"Cannot build {what}: {reason}.{listed}")


def in_graph(graph: Graph, tensor: Tensor) -> Tensor:
    """The tensor itself or, in a function's body, the argument that brings it in."""
    if tensor.graph is graph:
        return tensor
    captures = graph.scopes.captures
    if captures is None:
        raise GraphError(f"{tensor.name} belongs to another graph than the other inputs.")
    if tensor.is_ref:
        raise GraphError(f"A graph function can read {tensor.op.name!r} but not assign to it.")
    if tensor not in captures:
        captures[tensor] = add_argument(graph, tensor, "captured")
    return captures[tensor]


def add_argument(body: Graph, like: Tensor, name: str) -> Tensor:
    with body.name_scope(None):
        op = body.add_operation(
            body.scopes.unique_name(name),
            "_Arg",
            output_dtypes=[dtype_of(like)],
            output_shapes=[like.shape],
            kind="feed",
            created_at=capture_stack(),
        )
    body.inputs.append(op.outputs[0])
    return op.outputs[0]


def dtype_of(tensor: Tensor) -> DType:
    if tensor.dtype is None:
        raise GraphError(f"The dtype of {tensor.name} is not known, so no op can be built on it.")
    return tensor.dtype.base_dtype


def _as_array(value: Any, dtype: DType | None) -> Array:
    if dtype is not None:
        return to_array(value, dtype)
    array = np.asarray(value)
    found = as_dtype(array.dtype)
    if not any(isinstance(leaf, np.ndarray | np.generic) for leaf in nests.flatten(value)):
        if found.is_floating:
            found = DType("float32")
        elif found.is_integer and np.array_equal(array.astype(np.int32), array):
            found = INT32
    return to_array(array, found)


def _check_size(nbytes: float) -> None:
    if nbytes > LARGEST_CONSTANT_BYTES:
        limit = LARGEST_CONSTANT_BYTES // 2**30
        raise ValueError(f"it would take {nbytes / 2**30:,.1f} GiB, and the limit is {limit} GiB")


def constant(value: Any, dtype: Any = None, shape: Any = None, name: Name = "Const") -> Tensor:
    """A fixed value. Python's floats become float32 and its ints int32; arrays keep their dtype."""
    try:
        array = _as_array(value, None if dtype is None else as_dtype(dtype).base_dtype)
        if shape is not None:
            _check_size(np.prod(shape, dtype=float) * array.itemsize)
            array = np.full(shape, array.reshape(())) if array.size == 1 else array.reshape(shape)
    except (TypeError, ValueError, OverflowError) as error:
        reason = str(error).rstrip(".")
        raise GraphError(f"Cannot make a constant of a {type(value).__name__}: {reason}.") from None
    held = frozen(np.array(array))
    return create_op("Const", [], name, dtype=as_dtype(held.dtype), value=held).outputs[0]


def convert_to_tensor(value: TensorLike, dtype: Any = None, name: Name = None) -> Tensor:
    """A tensor for a tensor, a variable, an array, a number, or a list that mixes them."""
    if isinstance(value, Operand):
        tensor: Tensor = value if isinstance(value, Tensor) else value.value()  # type: ignore[attr-defined]
        if dtype is not None and dtype_of(tensor) != as_dtype(dtype).base_dtype:
            raise GraphError(
                f"{tensor.name} is {dtype_of(tensor)} where {as_dtype(dtype).base_dtype} is "
                "needed. Use ng.cast, or give both the same dtype."
            )
        return tensor
    if _holds_tensors(value):
        with op_scope(name, "packed", value) as scope:
            items = convert_alike(value, [str(at) for at in range(len(value))], dtype)
            return emit("Pack", items, scope, N=len(items), axis=0)
    return constant(value, dtype, name=name or "Const")


def _holds_tensors(value: Any) -> bool:
    return any(isinstance(leaf, Operand) for leaf in nests.flatten(value))


def convert_alike(
    values: Sequence[TensorLike], names: Iterable[str], dtype: Any = None
) -> list[Tensor]:
    """Convert to one dtype: that of the first tensor among them, or else of the first array."""
    if not len(values):
        raise GraphError("Expected a list with at least one tensor.")
    if dtype is None:
        leaves: list[Any] = nests.flatten(list(values))
        typed: list[Any] = [leaf for leaf in leaves if isinstance(leaf, Operand)] or [
            leaf for leaf in leaves if isinstance(leaf, np.ndarray | np.generic)
        ]
        dtype = typed[0].dtype if typed else _as_array(leaves, None).dtype
    return [convert_to_tensor(one, dtype, name) for one, name in zip(values, names, strict=False)]


def index_tensor(value: TensorLike, name: str) -> Tensor:
    """Axes, sizes and indices: int32 unless given as an integer tensor."""
    tensor = convert_to_tensor(value, None if _holds_tensors(value) else INT32, name)
    if not dtype_of(tensor).is_integer:
        raise GraphError(f"{name} must be integers, but {tensor.name} is {tensor.dtype}.")
    return tensor


def unary(op_type: str, x: TensorLike, name: Name, **attrs: Any) -> Tensor:
    with op_scope(name, op_type, x) as scope:
        return emit(op_type, [convert_to_tensor(x, name="x")], scope, **attrs)


def float_unary(op_type: str, x: TensorLike, name: Name, **attrs: Any) -> Tensor:
    with op_scope(name, op_type, x) as scope:
        tensor = convert_to_tensor(x, name="x")
        if dtype_of(tensor).dtype.kind not in "fc":
            raise cannot_build(op_type, "it takes floats, so use ng.cast first", [tensor])
        return emit(op_type, [tensor], scope, **attrs)


def binary(op_type: str, x: TensorLike, y: TensorLike, name: Name, **attrs: Any) -> Tensor:
    with op_scope(name, op_type, x, y) as scope:
        return emit(op_type, convert_alike([x, y], "xy"), scope, **attrs)


def placeholder(dtype: Any, shape: Any = None, name: Name = None) -> Tensor:
    """A tensor that each run must feed. None in a shape stands for any size."""
    attrs = {"dtype": as_dtype(dtype), "shape": ShapeAttribute(as_shape(shape))}
    return create_op("Placeholder", [], name, **attrs).outputs[0]


def placeholder_with_default(input: TensorLike, shape: Any, name: Name = None) -> Tensor:
    with op_scope(name, "PlaceholderWithDefault", input) as scope:
        default = convert_to_tensor(input, name="input")
        attrs = {"dtype": dtype_of(default), "shape": ShapeAttribute(as_shape(shape))}
        return create_op("PlaceholderWithDefault", [default], scope, **attrs).outputs[0]


def apply_op(
    op_type: str, inputs: Sequence[TensorLike], name: Name = None, **attrs: Any
) -> Tensor | list[Tensor] | Operation:
    """A node of any type that has a kernel: its output, its outputs, or the node if it has none."""
    if op_type not in OPS:
        raise unknown("op type", op_type, OPS)
    with op_scope(name, op_type, inputs) as scope:
        tensors = [convert_to_tensor(one) for one in inputs]
        if tensors and "T" in OPS[op_type].attributes and not OPS[op_type].takes_any_attribute:
            attrs.setdefault("T", dtype_of(tensors[0]))  # TensorFlow needs it in a dump
        op = create_op(op_type, tensors, scope, **attrs)
    return op.outputs[0] if len(op.outputs) == 1 else list(op.outputs) or op


def name_scope(name: Name) -> AbstractContextManager[str]:
    """Put "name/" before the names of the nodes made in the block."""
    return get_default_graph().name_scope(name)


def device(name: str | None) -> AbstractContextManager[None]:
    """Label the nodes made in the block with a device. They all run on the CPU."""
    return get_default_graph().device(name)


def control_dependencies(control_inputs: Iterable[Any] | None) -> AbstractContextManager[None]:
    """Make the nodes made in the block wait for these. None clears the outer blocks' too."""
    items = None if control_inputs is None else list(control_inputs)
    return graph_of(items).control_dependencies(items)


def no_op(name: Name = None) -> Operation:
    return create_op("NoOp", [], name)


def group(*inputs: Any, name: Name = None) -> Operation:
    """One operation that runs all of these."""
    items = nests.flatten(inputs)
    with graph_of(*items).as_default(), control_dependencies(items):
        return no_op(name or "group_deps")
