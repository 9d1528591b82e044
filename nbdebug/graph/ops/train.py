"""Optimizers: nodes that move variables against their gradients."""

from __future__ import annotations

import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import partial

import numpy as np

from nbdebug.graph.autodiff.backprop import gradients
from nbdebug.graph.errors import GraphError
from nbdebug.graph.graph import Operation, Tensor
from nbdebug.graph.ops import arrays
from nbdebug.graph.ops.core import (
    Name,
    TensorLike,
    constant,
    control_dependencies,
    convert_to_tensor,
    emit,
    graph_of,
    group,
    name_scope,
    op_scope,
)
from nbdebug.graph.ops.elementwise import cast, floor, multiply
from nbdebug.graph.ops.sharing import AUTO_REUSE, get_variable, variable_scope
from nbdebug.graph.ops.variables import Variable
from nbdebug.graph.scopes import VariableScope
from nbdebug.graph.spellings import look_up

__all__ = [
    "AdagradOptimizer",
    "AdamOptimizer",
    "GradientDescentOptimizer",
    "MomentumOptimizer",
    "RMSPropOptimizer",
    "exponential_decay",
    "get_or_create_global_step",
]


class Optimizer(ABC):
    def __init__(self, learning_rate: TensorLike, name: str) -> None:
        self.learning_rate = learning_rate
        self.name = name
        self._slots: dict[Hashable, Variable] = {}

    def minimize(
        self,
        loss: Tensor,
        global_step: Variable | None = None,
        var_list: Sequence[Variable] | None = None,
        name: Name = None,
    ) -> Operation:
        """An operation that takes one step, for `var_list` or else every trainable variable."""
        return self.apply_gradients(self.compute_gradients(loss, var_list), global_step, name)

    def compute_gradients(
        self, loss: Tensor, var_list: Sequence[Variable] | None = None
    ) -> list[tuple[Tensor | None, Variable]]:
        if var_list is None:
            var_list = [variable for variable in graph_of(loss).variables if variable.trainable]
        return list(zip(gradients(loss, list(var_list)), var_list, strict=True))

    def apply_gradients(
        self,
        grads_and_vars: Iterable[tuple[TensorLike, Variable]],
        global_step: Variable | None = None,
        name: Name = None,
    ) -> Operation:
        pairs = [(grad, variable) for grad, variable in grads_and_vars if grad is not None]
        if not pairs:
            raise GraphError(
                "There is nothing to train: the loss depends on no trainable variable."
            )
        variables = [variable for _, variable in pairs]
        with op_scope(name, self.name, variables) as scope:
            grads = [convert_to_tensor(grad, variable.dtype) for grad, variable in pairs]
            # TensorFlow updates in place, so there an early update could spoil a later gradient.
            gate = group(grads, name="gradients_ready")
            updates = []
            for grad, variable in zip(grads, variables, strict=True):
                with variable.graph.name_scope(f"update_{variable.op.name}"):
                    updates.append(self._update(variable, grad, gate))
            with control_dependencies(updates):
                endings = self._finish(variables)
                if global_step is not None:
                    endings.append(global_step.assign_add(1))
            return group(updates, endings, name=scope)

    def variables(self) -> list[Variable]:
        """The optimizer's own state."""
        return list(self._slots.values())

    @abstractmethod
    def _update(self, variable: Variable, grad: Tensor, gate: Operation) -> Tensor: ...

    def _finish(self, variables: list[Variable]) -> list[Tensor]:
        return []

    def _slot(self, variable: Variable, role: str, start: float = 0) -> Variable:
        """State that goes with a variable, and has its shape."""

        def initial_value() -> Tensor:
            if variable.shape is None or None in variable.shape:
                return arrays.zeros_like(variable.initial_value) + start
            return constant(start, variable.dtype, variable.shape, "initial_value")

        return self._kept((variable, role), f"{variable.op.name}/{self.name}", initial_value)

    def _kept(self, key: Hashable, name: str, initial_value: Callable[[], Tensor]) -> Variable:
        if key not in self._slots:
            with name_scope(None):
                self._slots[key] = Variable(initial_value, trainable=False, name=name)
        return self._slots[key]


def _setting(value: TensorLike, variable: Variable, name: str) -> Tensor:
    dtype = variable.dtype.base_dtype
    if isinstance(value, int | float | np.number):
        return convert_to_tensor(value, dtype, name)
    return cast(convert_to_tensor(value), dtype)


def _apply(op_type: str, inputs: list[Tensor], gate: Operation, **attrs: bool) -> Tensor:
    with control_dependencies([gate]):
        return emit(op_type, inputs, **attrs)


class GradientDescentOptimizer(Optimizer):
    def __init__(self, learning_rate: TensorLike, *, name: str = "GradientDescent") -> None:
        super().__init__(learning_rate, name)

    def _update(self, variable: Variable, grad: Tensor, gate: Operation) -> Tensor:
        rate = _setting(self.learning_rate, variable, "learning_rate")
        return _apply("ApplyGradientDescent", [variable.ref, rate, grad], gate)


class MomentumOptimizer(Optimizer):
    def __init__(
        self,
        learning_rate: TensorLike,
        momentum: TensorLike = 0.9,
        *,
        name: str = "Momentum",
        use_nesterov: bool = False,
    ) -> None:
        super().__init__(learning_rate, name)
        self.momentum, self.use_nesterov = momentum, use_nesterov

    def _update(self, variable: Variable, grad: Tensor, gate: Operation) -> Tensor:
        velocity = self._slot(variable, "velocity")
        rate = _setting(self.learning_rate, variable, "learning_rate")
        momentum = _setting(self.momentum, variable, "momentum")
        inputs = [variable.ref, velocity.ref, rate, grad, momentum]
        return _apply("ApplyMomentum", inputs, gate, use_nesterov=self.use_nesterov)


class AdamOptimizer(Optimizer):
    def __init__(
        self,
        learning_rate: TensorLike = 0.001,
        beta1: TensorLike = 0.9,
        beta2: TensorLike = 0.999,
        epsilon: TensorLike = 1e-8,
        *,
        name: str = "Adam",
    ) -> None:
        super().__init__(learning_rate, name)
        self.betas = {"beta1": beta1, "beta2": beta2}
        self.epsilon = epsilon

    def _powers(self, variable: Variable) -> list[Variable]:
        """One pair for all the variables of a dtype."""
        return [
            self._kept(
                (variable.graph, variable.dtype, key),
                f"{key}_power",
                partial(_setting, beta, variable, "initial_value"),
            )
            for key, beta in self.betas.items()
        ]

    def _update(self, variable: Variable, grad: Tensor, gate: Operation) -> Tensor:
        moments = [self._slot(variable, role).ref for role in ("mean", "square")]
        powers = [power.value() for power in self._powers(variable)]
        settings = {"learning_rate": self.learning_rate, **self.betas, "epsilon": self.epsilon}
        scalars = [_setting(value, variable, name) for name, value in settings.items()]
        return _apply("ApplyAdam", [variable.ref, *moments, *powers, *scalars, grad], gate)

    def _finish(self, variables: list[Variable]) -> list[Tensor]:
        return [
            power.assign(power * _setting(beta, variable, "beta"))
            for variable in {one.dtype: one for one in variables}.values()
            for power, beta in zip(self._powers(variable), self.betas.values(), strict=True)
        ]


class AdagradOptimizer(Optimizer):
    def __init__(
        self,
        learning_rate: TensorLike,
        initial_accumulator_value: float = 0.1,
        *,
        name: str = "Adagrad",
    ) -> None:
        super().__init__(learning_rate, name)
        self.initial_accumulator_value = initial_accumulator_value

    def _update(self, variable: Variable, grad: Tensor, gate: Operation) -> Tensor:
        total = self._slot(variable, "total", self.initial_accumulator_value)
        rate = _setting(self.learning_rate, variable, "learning_rate")
        return _apply("ApplyAdagrad", [variable.ref, total.ref, rate, grad], gate)


class RMSPropOptimizer(Optimizer):
    def __init__(
        self,
        learning_rate: TensorLike,
        decay: TensorLike = 0.9,
        momentum: TensorLike = 0.0,
        epsilon: TensorLike = 1e-10,
        *,
        name: str = "RMSProp",
    ) -> None:
        super().__init__(learning_rate, name)
        self.settings = {"decay": decay, "momentum": momentum, "epsilon": epsilon}

    def _update(self, variable: Variable, grad: Tensor, gate: Operation) -> Tensor:
        slots = [self._slot(variable, "square", 1).ref, self._slot(variable, "velocity").ref]
        settings = {"learning_rate": self.learning_rate, **self.settings}
        scalars = [_setting(value, variable, name) for name, value in settings.items()]
        return _apply("ApplyRMSProp", [variable.ref, *slots, *scalars, grad], gate)


def get_or_create_global_step() -> Variable:
    with variable_scope(VariableScope(), reuse=AUTO_REUSE):
        return get_variable("global_step", (), "int64", trainable=False)


def exponential_decay(
    learning_rate: TensorLike,
    global_step: TensorLike,
    decay_steps: TensorLike,
    decay_rate: TensorLike,
    staircase: bool = False,
    name: Name = None,
) -> Tensor:
    """`learning_rate * decay_rate ** (global_step / decay_steps)`."""
    with op_scope(name, "ExponentialDecay", global_step) as scope:
        rate = convert_to_tensor(learning_rate, name="learning_rate")
        periods = cast(global_step, rate.dtype) / cast(decay_steps, rate.dtype)
        return multiply(rate, decay_rate ** (floor(periods) if staircase else periods), scope)


def __getattr__(name: str) -> object:
    return look_up(sys.modules[__name__], name)
