"""Variables. Each is a VariableV2 node `v`, with `v/Assign` to initialise and `v/read` to read."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from nbdebug.graph.dtypes import DType, Shape, ShapeAttribute
from nbdebug.graph.errors import GraphError
from nbdebug.graph.graph import Graph, Operation, Tensor, get_default_graph
from nbdebug.graph.operators import Operand
from nbdebug.graph.ops.control_flow import cond
from nbdebug.graph.ops.core import (
    Name,
    TensorLike,
    convert_to_tensor,
    create_op,
    dtype_of,
    emit,
    graph_of,
    group,
    op_scope,
)

if TYPE_CHECKING:
    from nbdebug.graph.session import Session


class Variable(Operand):
    """A value that a Session keeps between runs. It has none until its initializer has run."""

    def __init__(
        self,
        initial_value: TensorLike,
        trainable: bool = True,
        *,
        name: Name = None,
        dtype: Any = None,
    ) -> None:
        graph = graph_of(initial_value)
        if graph.scopes.captures is not None:
            raise GraphError("Make variables outside a graph function, and use them inside it.")
        outside = graph.scopes.changed(context=None, controls=())
        with outside, op_scope(name, "Variable", initial_value) as scope:
            value = initial_value() if callable(initial_value) else initial_value
            self.initial_value = initial = convert_to_tensor(value, dtype, "initial_value")
            if initial.op.context is not None:
                raise GraphError("A variable's initial value cannot come from a branch or a loop.")
            attrs = {"dtype": dtype_of(initial), "shape": ShapeAttribute(initial.shape)}
            self.ref = create_op("VariableV2", [], scope, **attrs).outputs[0]
            self.initializer = assign(self.ref, initial).op
            self._snapshot = emit("Identity", [self.ref], "read")
        self.op.trainable = bool(trainable)
        graph.variables.append(self)

    @property
    def op(self) -> Operation:
        return self.ref.op

    @property
    def graph(self) -> Graph:
        return self.ref.graph

    @property
    def name(self) -> str:
        return self.ref.name

    @property
    def dtype(self) -> DType:
        return dtype_of(self.ref).as_ref

    @property
    def shape(self) -> Shape | None:
        return self.ref.shape

    @property
    def trainable(self) -> bool:
        return self.op.trainable

    def get_shape(self) -> Shape | None:
        return self.shape

    def value(self) -> Tensor:
        """What ops take as input: `v/read`, or a fresh read where the order of updates matters."""
        scopes = self.graph.scopes
        return self.read_value() if scopes.controls or scopes.context else self._snapshot

    def read_value(self) -> Tensor:
        """A new read, which sees the updates that were built before it."""
        with self.graph.as_default():
            return emit("Identity", [self.ref], "read")

    def initialized_value(self) -> Tensor:
        """For another variable's initial value: it is right whichever is initialised first."""
        with op_scope(None, "initialized_value", self):
            test = create_op("IsVariableInitialized", [self.ref], dtype=dtype_of(self.ref))
            value: Tensor = cond(test.outputs[0], self.read_value, lambda: self.initial_value)
        return value

    def load(self, value: Any, session: Session | None = None) -> None:
        """Set the variable to an array, without adding a node."""
        self.initializer.run({self.initial_value: value}, session)

    def assign(self, value: TensorLike, name: Name = None) -> Tensor:
        return assign(self, value, name=name)

    def assign_add(self, delta: TensorLike, name: Name = None) -> Tensor:
        return assign_add(self, delta, name=name)

    def assign_sub(self, delta: TensorLike, name: Name = None) -> Tensor:
        return assign_sub(self, delta, name=name)

    def eval(self, session: Session | None = None) -> Any:
        return self.ref.eval(session=session)

    def __repr__(self) -> str:
        return f"<Variable {self.name!r} shape={self.shape} dtype={self.dtype}>"


def _update(op_type: str, ref: Variable | Tensor, value: TensorLike, name: Name) -> Tensor:
    storage = ref.ref if isinstance(ref, Variable) else ref
    if not (isinstance(storage, Tensor) and storage.is_ref):
        raise GraphError(f"Only a variable can be assigned to, not {ref!r}.")
    with op_scope(name, op_type, storage) as scope:
        return emit(op_type, [storage, convert_to_tensor(value, storage.dtype, "value")], scope)


def assign(ref: Variable | Tensor, value: TensorLike, *, name: Name = None) -> Tensor:
    return _update("Assign", ref, value, name)


def assign_add(ref: Variable | Tensor, value: TensorLike, *, name: Name = None) -> Tensor:
    return _update("AssignAdd", ref, value, name)


def assign_sub(ref: Variable | Tensor, value: TensorLike, *, name: Name = None) -> Tensor:
    return _update("AssignSub", ref, value, name)


def global_variables() -> list[Variable]:
    return list(get_default_graph().variables)


def trainable_variables(scope: str = "") -> list[Variable]:
    """All of them, or those whose names begin with a match of the regex `scope`."""
    return [one for one in global_variables() if one.trainable and re.match(scope, one.name)]


def variables_initializer(var_list: Iterable[Variable], name: str = "init") -> Operation:
    return group([variable.initializer for variable in var_list], name=name)


def global_variables_initializer() -> Operation:
    """An operation that initialises every variable made so far, an optimizer's too."""
    return variables_initializer(global_variables())
