"""Both kinds of variable. An update replaces the variable's array."""

from __future__ import annotations

import functools
from collections.abc import Callable

import numpy as np

from nbdebug.graph.dtypes import DType, ShapeAttribute, frozen, shape_fits
from nbdebug.graph.kernels.common import Value, check_indices, check_same_shape
from nbdebug.graph.kernels.indexing import Policy, gather_nd, gather_v2
from nbdebug.graph.registry import kernel
from nbdebug.graph.state import NodeState, Storage
from nbdebug.run.model import Array

INT32 = DType("int32")
_ANY_SHAPE = ShapeAttribute(None)
_HANDLE_HINTS = "allowed_devices debug_name"


@kernel("VariableV2", "ref:&dtype", stateful=True)
@kernel("VarHandleOp", "resource:resource", hints=_HANDLE_HINTS, stateful=True)
def variable(
    *,
    node: NodeState,
    dtype: DType,
    shape: ShapeAttribute = _ANY_SHAPE,
    shared_name: str = "",
    container: str = "",
) -> Value:
    name = shared_name or node.name
    return node.storage(f"{container}/{name}" if container else name, dtype, shape.dims)


@kernel("Variable", "ref:&dtype", stateful=True)
def legacy_variable(
    *,
    node: NodeState,
    dtype: DType,
    shape: ShapeAttribute = _ANY_SHAPE,
    shared_name: str = "",
    container: str = "",
) -> Value:
    """In the oldest files, an empty shape means any shape."""
    known = shape if shape.dims else _ANY_SHAPE
    return variable(
        node=node, dtype=dtype, shape=known, shared_name=shared_name, container=container
    )


def storage_of(value: Value) -> Storage:
    if type(value) is not Storage:
        raise ValueError("its variable was fed, so there is no storage to use")
    return value


def _store(variable: Storage, value: Value) -> Storage:
    if value.shape != variable.read().shape:
        raise ValueError(f"an update cannot change the shape of {variable.name!r}")
    variable.value = frozen(value)
    return variable


@kernel("Assign", "output_ref:&T", hints="use_locking", ref_inputs=1, stateful=True)
def assign(variable: Storage, value: Array, *, validate_shape: bool = True) -> Value:
    held = storage_of(variable).value
    expected = variable.shape if held is None else held.shape
    if validate_shape and not shape_fits(value.shape, expected):
        raise ValueError(f"{variable.name!r} has shape {expected}, and the value {value.shape}")
    variable.value = frozen(np.array(value))  # a copy, since it may be the user's feed
    return variable


@kernel("AssignVariableOp", "", hints="dtype", stateful=True)
def assign_variable(variable: Storage, value: Array, *, validate_shape: bool = False) -> Value:
    return assign(variable, value, validate_shape=validate_shape)


@kernel("ReadVariableOp", "value:dtype", stateful=True)
def read_variable(variable: Storage) -> Value:
    return storage_of(variable).read()


@kernel("VarIsInitializedOp", "is_initialized:bool", stateful=True)
@kernel("IsVariableInitialized", "is_initialized:bool", hints="dtype", ref_inputs=1, stateful=True)
def is_initialized(variable: Storage) -> Value:
    return np.bool_(storage_of(variable).value is not None)


@kernel("VariableShape", "output:out_type=int32", stateful=True)
def variable_shape(variable: Storage, *, out_type: DType = INT32) -> Value:
    return np.array(read_variable(variable).shape, out_type.dtype)


@kernel("ResourceGather", "output:dtype", hints="validate_indices", stateful=True)
def resource_gather(variable: Storage, indices: Array, *, batch_dims: int = 0) -> Value:
    return gather_v2(read_variable(variable), indices, np.array(batch_dims), batch_dims=batch_dims)


@kernel("ResourceGatherNd", "output:dtype", stateful=True)
def resource_gather_nd(
    variable: Storage, indices: Array, *, bad_indices_policy: Policy = ""
) -> Value:
    return gather_nd(read_variable(variable), indices)


def update_rule(
    name: str, variables: int = 1, resource_name: str = ""
) -> Callable[[Callable[..., Value]], Callable[..., Value]]:
    """Register a pure rule, from old arrays to new ones, for both kinds of variable."""

    def register(rule: Callable[..., Value]) -> Callable[..., Value]:
        @functools.wraps(rule)
        def update(*inputs: Value, **attributes: Value) -> Value:
            held = inputs[:variables]
            old = [storage_of(variable).read() for variable in held]
            new = rule(*old, *inputs[variables:], **attributes)
            for variable, value in zip(held, new if variables > 1 else [new], strict=True):
                _store(variable, value)
            return held[0]

        output = "out:&T" if "Apply" in name else "output_ref:&T"
        kernel(name, output, hints="use_locking", ref_inputs=variables, stateful=True)(update)
        resource = resource_name or f"Resource{name}"
        kernel(resource, "", hints="use_locking dtype", stateful=True)(update)
        return rule

    return register


@update_rule("AssignAdd", resource_name="AssignAddVariableOp")
def assign_add(old: Array, value: Array) -> Value:
    check_same_shape(old, value)
    return old + value


@update_rule("AssignSub", resource_name="AssignSubVariableOp")
def assign_sub(old: Array, value: Array) -> Value:
    check_same_shape(old, value)
    return old - value


@update_rule("ScatterUpdate")
def scatter_update(old: Array, indices: Array, updates: Array) -> Value:
    check_indices(indices, len(old))
    new = old.copy()
    new[indices] = updates
    return new


def _scatter(ufunc: np.ufunc, old: Array, indices: Array, updates: Array) -> Value:
    check_indices(indices, len(old))
    new = old.copy()
    ufunc.at(new, indices, updates)
    return new


@update_rule("ScatterAdd")
def scatter_add(old: Array, indices: Array, updates: Array) -> Value:
    return _scatter(np.add, old, indices, updates)


@update_rule("ScatterSub")
def scatter_sub(old: Array, indices: Array, updates: Array) -> Value:
    return _scatter(np.subtract, old, indices, updates)


@update_rule("ScatterMul")
def scatter_multiply(old: Array, indices: Array, updates: Array) -> Value:
    return _scatter(np.multiply, old, indices, updates)
