"""A Graph is a program: operations joined by tensors. It holds no values and no measurements."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

from nbdebug.graph import defaults
from nbdebug.graph.dtypes import DType, Shape, as_shape
from nbdebug.graph.errors import GraphError
from nbdebug.graph.operators import Operand
from nbdebug.graph.origin import Origin, OriginResolver, RawStack
from nbdebug.graph.scopes import Scopes
from nbdebug.run.errors import TensorLookupError, suggest
from nbdebug.run.model import Node

if TYPE_CHECKING:
    from nbdebug.graph.session import Session

# Takes input values. Returns the value of a node's only output, or else a sequence of them.
Kernel: TypeAlias = Callable[..., Any]
# Runs the body with this label on these arguments, and returns its outputs.
Invoke: TypeAlias = Callable[[str, Sequence[Any]], list[Any]]
Kind: TypeAlias = Literal["op", "feed", "constant", "variable"]

MOST_OUTPUTS = 100_000
LARGEST_CONSTANT_BYTES = 2**31
_KINDS: dict[str, Kind] = {
    "Placeholder": "feed",
    "PlaceholderV2": "feed",
    "Const": "constant",
    "Variable": "variable",
    "VariableV2": "variable",
    "VarHandleOp": "variable",
}


def kind_of(op_type: str) -> Kind:
    return _KINDS.get(op_type, "op")


@dataclass(frozen=True)
class SubgraphKernel:
    """A kernel that runs other graphs, whose nodes are recorded too.

    `run(invoke, *inputs)` returns a sequence with every output. A body's arguments go to its
    `Graph.inputs`. Its nodes are named "<node>/<inner>", or "<node>/<label>/<inner>" when there
    are several bodies.
    """

    run: Callable[..., Sequence[Any]]
    bodies: Mapping[str, Graph]


@dataclass(frozen=True)
class Unreadable:
    """An attribute that was in a file but cannot be used. Its node can be viewed, not run."""

    reason: str
    serialized: bytes = field(default=b"", repr=False)


class Tensor(Operand):
    """One output of an operation. `dtype` and `shape` are None where they are not known."""

    __slots__ = ("dtype", "op", "shape", "value_index")

    def __init__(
        self, op: Operation, value_index: int, dtype: DType | None, shape: Shape | None
    ) -> None:
        self.op = op
        self.value_index = value_index
        self.dtype = dtype
        self.shape = shape

    @property
    def name(self) -> str:
        return f"{self.op.name}:{self.value_index}"

    @property
    def graph(self) -> Graph:
        return self.op.graph

    @property
    def is_ref(self) -> bool:
        return self.dtype is not None and self.dtype.is_ref

    def get_shape(self) -> Shape | None:
        return self.shape

    def set_shape(self, shape: Iterable[int | None]) -> None:
        self.shape = as_shape(shape)

    def eval(
        self, feed_dict: Mapping[Any, Any] | None = None, session: Session | None = None
    ) -> Any:
        return (session or defaults.require_session()).run(self, feed_dict)

    def __repr__(self) -> str:
        return f"<Tensor {self.name!r} shape={self.shape} dtype={self.dtype}>"


@dataclass(eq=False, repr=False, slots=True)
class Operation:
    """A node of a graph."""

    graph: Graph
    index: int  # in creation order
    name: str
    type: str
    inputs: tuple[Tensor, ...]
    control_inputs: tuple[Operation, ...]
    attrs: dict[str, Any]
    kind: Kind
    device: str
    kernel: Kernel | SubgraphKernel | None  # None: the kernel registered for `type`
    created_at: RawStack | Origin
    outputs: tuple[Tensor, ...] = ()
    trainable: bool = False
    callee: str = ""  # whose op it is, if not TensorFlow's, as in "onnx.Sum"
    refusal: str = ""  # why it cannot run, if whoever made it knows that it cannot
    context: Any = None  # the branch or loop that the builder made it in
    open_ended: bool = False  # its type had no kernel when loaded, so it may have more outputs

    def extend_outputs(self, count: int) -> None:
        if count > MOST_OUTPUTS:
            raise GraphError(f"{self.name} cannot have over {MOST_OUTPUTS:,} outputs.")
        self.outputs += tuple(
            Tensor(self, at, None, None) for at in range(len(self.outputs), count)
        )

    @property
    def origin(self) -> Origin:
        return OriginResolver().resolve(self.created_at)

    def get_attr(self, name: str) -> Any:
        return self.attrs[name]

    def run(
        self, feed_dict: Mapping[Any, Any] | None = None, session: Session | None = None
    ) -> None:
        (session or defaults.require_session()).run(self, feed_dict)

    def __repr__(self) -> str:
        return f"<Operation {self.name!r} type={self.type}>"


class Graph:
    """Operations in creation order. The body of a function is a Graph too."""

    def __init__(self, name: str = "") -> None:
        self.name = name
        self.operations: dict[str, Operation] = {}
        self.inputs: list[Tensor] = []  # a function's arguments, or a model's inputs
        self.outputs: list[Tensor] = []  # what a function returns, and fetches of None mean
        self.control_outputs: list[Operation] = []  # what a call runs besides
        self.aliases: dict[str, Tensor] = {}  # other names for tensors, in feeds and fetches
        self.functions: dict[str, Graph] = {}
        self.path = ""  # the file that it was loaded from
        self.file_details: dict[str, Any] = {}  # what a format needs to write it back as it was
        self.seed: int | None = None
        self.scopes = Scopes(self.operations)
        self.variables: list[Any] = []  # the builder's Variable objects
        self.shared_variables: dict[str, Any] = {}  # those of get_variable, by name

    def add_operation(
        self,
        name: str,
        op_type: str,
        inputs: Iterable[Tensor] = (),
        *,
        output_dtypes: Sequence[DType | None] = (None,),
        output_shapes: Sequence[Iterable[int | None] | None] | None = None,
        attrs: Mapping[str, Any] | None = None,
        control_inputs: Iterable[Operation] = (),
        kernel: Kernel | SubgraphKernel | None = None,
        kind: Kind | None = None,
        device: str = "",
        created_at: RawStack | Origin = (),
    ) -> Operation:
        """Add a node under exactly this name, whatever scopes are open.

        With a `kernel` of its own, its type and attributes are only labels. A "Const" holds its
        array in `attrs["value"]`, and a node of kind "feed" with no kernel must be fed.
        """
        if name in self.operations:
            raise GraphError(f"Two nodes are named {name!r}.")
        op = Operation(
            self,
            len(self.operations),
            name,
            op_type,
            tuple(inputs),
            tuple(control_inputs),
            dict(attrs or {}),
            kind or kind_of(op_type),
            device,
            kernel,
            created_at,
        )
        shapes = output_shapes or [None] * len(output_dtypes)
        op.outputs = tuple(
            Tensor(op, slot, dtype, as_shape(shape))
            for slot, (dtype, shape) in enumerate(zip(output_dtypes, shapes, strict=True))
        )
        self.operations[name] = op
        return op

    def get_operations(self) -> list[Operation]:
        return list(self.operations.values())

    def get_operation_by_name(self, name: str) -> Operation:
        if name not in self.operations:
            choices = [*self.operations, *self.aliases]
            raise TensorLookupError(f"The graph has no node {name!r}. {suggest(name, choices)}")
        return self.operations[name]

    def get_tensor_by_name(self, name: str) -> Tensor:
        """The tensor for "node:slot" or an alias. A node's name alone means slot 0."""
        if name in self.aliases:
            return self.aliases[name]
        node, colon, slot = name.rpartition(":")
        if name in self.operations or not (colon and slot.isdecimal()):
            node, slot = name, "0"
        if node not in self.operations and node in self.aliases and int(slot) == 0:
            return self.aliases[node]
        op = self.get_operation_by_name(node)
        if op.open_ended:
            op.extend_outputs(int(slot) + 1)
        outputs = op.outputs
        if int(slot) >= len(outputs):
            choices = ", ".join(output.name for output in outputs) or "none"
            raise TensorLookupError(f"The graph has no tensor {name!r}. Its node has {choices}.")
        return outputs[int(slot)]

    def as_graph_element(self, item: Any) -> Tensor | Operation:
        """What a fetch stands for. As in TensorFlow, a name with no slot means the operation."""
        if isinstance(item, str):
            if item in self.operations and item not in self.aliases:
                return self.operations[item]
            return self.get_tensor_by_name(item)
        element = getattr(item, "ref", item)  # a Variable stands for its storage
        if not isinstance(element, Tensor | Operation):
            raise GraphError(
                f"Expected a tensor, an operation or a name, not {type(item).__name__}. "
                "Was the variable that held the tensor given a fetched value?"
            )
        if element.graph is not self:
            raise GraphError(f"{element.name} belongs to another graph.")
        return element

    @contextmanager
    def as_default(self) -> Iterator[Graph]:
        with defaults.pushed(defaults.stacks.graphs, self):
            yield self

    def name_scope(self, name: str | None) -> AbstractContextManager[str]:
        return self.scopes.name_scope(name)

    def device(self, name: str | None) -> AbstractContextManager[None]:
        return self.scopes.changed(device=name or "")

    def control_dependencies(self, items: Iterable[Any] | None) -> AbstractContextManager[None]:
        outer = () if items is None else self.scopes.controls
        elements = map(self.as_graph_element, items or ())
        added = (one.op if isinstance(one, Tensor) else one for one in elements)
        return self.scopes.changed(controls=tuple(dict.fromkeys((*outer, *added))))

    def describe_nodes(self) -> list[Node]:
        """Fresh records for a Run: every node, with those of the bodies that it calls."""
        from nbdebug.graph.describe import describe_nodes  # it needs kernels, which need Graph

        return describe_nodes(self)

    def __repr__(self) -> str:
        return f"<Graph{self.name and ' '}{self.name}: {len(self.operations):,} nodes>"


_global_graph = [Graph()]


def get_default_graph() -> Graph:
    """The graph of the innermost `as_default()` block, or else the process's own."""
    return (defaults.stacks.graphs or _global_graph)[-1]


def reset_default_graph() -> None:
    if defaults.stacks.graphs:
        raise GraphError("reset_default_graph cannot be called inside a `with` graph or session.")
    _global_graph[0] = Graph()
