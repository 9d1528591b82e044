"""Optimizers: nodes that move variables against their gradients."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence

import numpy as np

from nbdebug.graph.autodiff.backprop import gradients
from nbdebug.graph.errors import GraphError
from nbdebug.graph.graph import Operation, Tensor
from nbdebug.graph.ops import arrays
from nbdebug.graph.ops.core import (
    Name,
    TensorLike,
    control_dependencies,
    convert_to_tensor,
    emit,
    graph_of,
    group,
    op_scope,
)
from nbdebug.graph.ops.elementwise import cast
from nbdebug.graph.ops.variables import Variable

__all__ = ["AdamOptimizer", "GradientDescentOptimizer", "MomentumOptimizer"]


class Optimizer(ABC):
    def __init__(self, learning_rate: TensorLike, name: str) -> None:
        self.learning_rate = learning_rate
        self.name = name
        self._slots: dict[tuple[Variable, str], Variable] = {}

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

    def _slot(self, variable: Variable, role: str, start: TensorLike = None) -> Variable:
        """State that goes with a variable: zeros of its shape, or a scalar that starts as given."""
        if (variable, role) not in self._slots:

            def initial_value() -> TensorLike:
                if start is not None:
                    return _setting(start, variable, "initial_value")
                if variable.shape is None or None in variable.shape:
                    return arrays.zeros_like(variable.initial_value)
                return arrays.zeros(list(variable.shape), variable.dtype)

            name = f"{variable.op.name}/{self.name if start is None else role}"
            with variable.graph.name_scope(None):
                self._slots[variable, role] = Variable(initial_value, trainable=False, name=name)
        return self._slots[variable, role]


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
        return [self._slot(variable, f"{key}_power", beta) for key, beta in self.betas.items()]

    def _update(self, variable: Variable, grad: Tensor, gate: Operation) -> Tensor:
        moments = [self._slot(variable, role).ref for role in ("mean", "square")]
        powers = [power.value() for power in self._powers(variable)]
        settings = {"learning_rate": self.learning_rate, **self.betas, "epsilon": self.epsilon}
        scalars = [_setting(value, variable, name) for name, value in settings.items()]
        return _apply("ApplyAdam", [variable.ref, *moments, *powers, *scalars, grad], gate)

    def _finish(self, variables: list[Variable]) -> list[Tensor]:
        return [
            power.assign(power * _setting(beta, variable, "beta"))
            for variable in variables
            for power, beta in zip(self._powers(variable), self.betas.values(), strict=True)
        ]
