"""Both kinds of variable, and the optimizers' updates. An update replaces the variable's array."""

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


def _storage(value: Value) -> Storage:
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
    held = _storage(variable).value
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
    return _storage(variable).read()


@kernel("VarIsInitializedOp", "is_initialized:bool", stateful=True)
@kernel("IsVariableInitialized", "is_initialized:bool", hints="dtype", ref_inputs=1, stateful=True)
def is_initialized(variable: Storage) -> Value:
    return np.bool_(_storage(variable).value is not None)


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


def _update(
    name: str, variables: int = 1, resource_name: str = ""
) -> Callable[[Callable[..., Value]], Callable[..., Value]]:
    """Register a pure rule, from old arrays to new ones, for both kinds of variable."""

    def register(rule: Callable[..., Value]) -> Callable[..., Value]:
        @functools.wraps(rule)
        def update(*inputs: Value, **attributes: Value) -> Value:
            held = inputs[:variables]
            old = [_storage(variable).read() for variable in held]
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


@_update("AssignAdd", resource_name="AssignAddVariableOp")
def assign_add(old: Array, value: Array) -> Value:
    check_same_shape(old, value)
    return old + value


@_update("AssignSub", resource_name="AssignSubVariableOp")
def assign_sub(old: Array, value: Array) -> Value:
    check_same_shape(old, value)
    return old - value


@_update("ScatterUpdate")
def scatter_update(old: Array, indices: Array, updates: Array) -> Value:
    check_indices(indices, len(old))
    new = old.copy()
    new[indices] = updates
    return new


@_update("ScatterAdd")
def scatter_add(old: Array, indices: Array, updates: Array) -> Value:
    check_indices(indices, len(old))
    new = old.copy()
    np.add.at(new, indices, updates)
    return new


@_update("ScatterSub")
def scatter_sub(old: Array, indices: Array, updates: Array) -> Value:
    return scatter_add(old, indices, -updates)


def _descend(weights: Array, rate: Value, direction: Array) -> Value:
    """`weights - rate * direction` with one new array, not two."""
    if direction.shape != weights.shape:
        raise ValueError("the variable and its gradient must have the same shape")
    step = np.asarray(direction * rate)
    return np.subtract(weights, step, out=step)


@_update("ApplyGradientDescent")
def gradient_descent(weights: Array, rate: Array, grad: Array) -> Value:
    return _descend(weights, rate, grad)


@_update("ApplyMomentum", 2)
def momentum_step(
    weights: Array,
    velocity: Array,
    rate: Array,
    grad: Array,
    momentum: Array,
    *,
    use_nesterov: bool = False,
) -> Value:
    velocity = velocity * momentum + grad
    direction = grad + velocity * momentum if use_nesterov else velocity
    return _descend(weights, rate, direction), velocity


@_update("ApplyKerasMomentum", 2)
def keras_momentum_step(
    weights: Array,
    velocity: Array,
    rate: Array,
    grad: Array,
    momentum: Array,
    *,
    use_nesterov: bool = False,
) -> Value:
    velocity = velocity * momentum - grad * rate
    return weights + (velocity * momentum - grad * rate if use_nesterov else velocity), velocity


@_update("ApplyAdam", 3)
def adam_step(
    weights: Array,
    mean: Array,
    square: Array,
    beta1_power: Array,
    beta2_power: Array,
    rate: Array,
    beta1: Array,
    beta2: Array,
    epsilon: Array,
    grad: Array,
    *,
    use_nesterov: bool = False,
) -> Value:
    corrected_rate = rate * np.sqrt(1 - beta2_power) / (1 - beta1_power)
    mean = mean + (grad - mean) * (1 - beta1)
    square = square + (grad * grad - square) * (1 - beta2)
    direction = grad * (1 - beta1) + beta1 * mean if use_nesterov else mean
    return _descend(weights, corrected_rate, direction / (np.sqrt(square) + epsilon)), mean, square


@_update("ApplyAdagradV2", 2)
def adagrad_v2_step(
    weights: Array,
    total: Array,
    rate: Array,
    epsilon: Value,
    grad: Array,
    *,
    update_slots: bool = True,
) -> Value:
    total = total + grad * grad if update_slots else total
    return _descend(weights, rate, grad / (np.sqrt(total) + epsilon)), total


@_update("ApplyAdagrad", 2)
def adagrad_step(
    weights: Array, total: Array, rate: Array, grad: Array, *, update_slots: bool = True
) -> Value:
    return adagrad_v2_step(weights, total, rate, 0, grad, update_slots=update_slots)


@_update("ApplyAdadelta", 3)
def adadelta_step(
    weights: Array,
    square: Array,
    step_square: Array,
    rate: Array,
    rho: Array,
    epsilon: Array,
    grad: Array,
) -> Value:
    square = square * rho + grad * grad * (1 - rho)
    step = np.sqrt(step_square + epsilon) / np.sqrt(square + epsilon) * grad
    return _descend(weights, rate, step), square, step_square * rho + step * step * (1 - rho)


@_update("ApplyRMSProp", 3)
def rms_prop_step(
    weights: Array,
    square: Array,
    velocity: Array,
    rate: Array,
    rho: Array,
    momentum: Array,
    epsilon: Array,
    grad: Array,
) -> Value:
    square = square + (grad * grad - square) * (1 - rho)
    velocity = velocity * momentum + grad * rate / np.sqrt(square + epsilon)
    return weights - velocity, square, velocity
