"""The optimizers' updates, for whole variables and for some of their rows."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import Literal

import numpy as np

from nbdebug.graph.dtypes import frozen
from nbdebug.graph.kernels.common import Value, check_indices
from nbdebug.graph.kernels.variables import storage_of, update_rule
from nbdebug.graph.state import Storage
from nbdebug.run.model import Array

Rule = Callable[..., Value]


def _dense_and_sparse(name: str, variables: int) -> Callable[[Rule], Rule]:
    """Register a rule, and its Sparse form, whose `indices` input comes after `grad`."""

    def register(rule: Rule) -> Rule:
        signature = inspect.signature(rule, eval_str=True)
        parameters, at = (
            list(signature.parameters.values()),
            list(signature.parameters).index("grad"),
        )

        @functools.wraps(rule)
        def on_rows(*inputs: Array, **attributes: Value) -> Value:
            grad, indices = inputs[at : at + 2]
            check_indices(indices, len(inputs[0]))
            new = [old.copy() for old in inputs[:variables]]
            for chosen in _rounds(indices):
                rows = indices[chosen]
                others = (*inputs[variables:at], grad[chosen], *inputs[at + 2 :])
                updated = rule(*(whole[rows] for whole in new), *others, **attributes)
                for whole, part in zip(new, updated, strict=True):
                    whole[rows] = part
            return new

        parameters.insert(at + 1, parameters[at].replace(name="indices"))
        vars(on_rows)["__signature__"] = signature.replace(parameters=parameters)
        update_rule(f"Sparse{name}", variables)(on_rows)
        return update_rule(name, variables)(rule)

    return register


def _rounds(indices: Array) -> list[Array]:
    """Positions in `indices`, grouped so that a row that is named twice is updated in turn."""
    rounds, left = [], np.arange(len(indices))
    while len(left):
        first = np.unique(indices[left], return_index=True)[1]
        rounds.append(left[first])
        left = np.delete(left, first)
    return rounds


def _descend(weights: Array, rate: Value, direction: Array, out: Array | None = None) -> Value:
    """`weights - rate * direction` with one new array, not two."""
    if direction.shape != weights.shape:
        raise ValueError("the variable and its gradient must have the same shape")
    step = np.asarray(np.multiply(direction, rate, out=out))
    return np.subtract(weights, step, out=step)


@update_rule("ApplyGradientDescent")
def gradient_descent(weights: Array, rate: Array, grad: Array) -> Value:
    return _descend(weights, rate, grad)


def descend_over_gradient(variable: Storage, rate: Array, grad: Array) -> Value:
    """ApplyGradientDescent with no new array, for a gradient that nothing else holds."""
    variable.value = frozen(_descend(storage_of(variable).read(), rate, grad, out=grad))
    return variable


@_dense_and_sparse("ApplyMomentum", 2)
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


@_dense_and_sparse("ApplyKerasMomentum", 2)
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


@update_rule("ApplyAdam", 3)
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


@_dense_and_sparse("ApplyAdagradV2", 2)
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


@_dense_and_sparse("ApplyAdagrad", 2)
def adagrad_step(
    weights: Array, total: Array, rate: Array, grad: Array, *, update_slots: bool = True
) -> Value:
    return adagrad_v2_step(weights, total, rate, 0, grad, update_slots=update_slots)


@_dense_and_sparse("ApplyAdadelta", 3)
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


@_dense_and_sparse("ApplyRMSProp", 3)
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


@_dense_and_sparse("ApplyCenteredRMSProp", 4)
def centered_rms_prop_step(
    weights: Array,
    mean: Array,
    square: Array,
    velocity: Array,
    rate: Array,
    rho: Array,
    momentum: Array,
    epsilon: Array,
    grad: Array,
) -> Value:
    mean = mean + (grad - mean) * (1 - rho)
    settings = (rate, rho, momentum, epsilon - mean * mean)
    weights, square, velocity = rms_prop_step(weights, square, velocity, *settings, grad)
    return weights, mean, square, velocity


@_dense_and_sparse("ApplyFtrl", 3)
def ftrl_step(
    weights: Array,
    total: Array,
    linear: Array,
    grad: Array,
    rate: Array,
    l1: Array,
    l2: Array,
    power: Array,
    *,
    multiply_linear_by_lr: Literal[False] = False,
) -> Value:
    new_total = total + grad * grad
    linear = linear + grad - (new_total**-power - total**-power) / rate * weights
    quadratic = new_total**-power / rate + 2 * l2
    return (np.clip(linear, -l1, l1) - linear) / quadratic, new_total, linear
