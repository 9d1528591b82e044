"""Variables that are made once and then found by name, and their initializers."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, TypeAlias

from nbdebug.graph.dtypes import as_dtype, as_shape, shape_fits
from nbdebug.graph.errors import GraphError
from nbdebug.graph.failures import declared, made_at
from nbdebug.graph.graph import Tensor, get_default_graph
from nbdebug.graph.ops import random
from nbdebug.graph.ops.core import TensorLike, constant
from nbdebug.graph.ops.variables import Variable
from nbdebug.graph.scopes import VariableScope
from nbdebug.run.errors import suggest

Initializer: TypeAlias = Callable[[Sequence[int], Any], Tensor]  # of a shape and a dtype
AUTO_REUSE = "auto"


@contextmanager
def variable_scope(
    name_or_scope: str | VariableScope, *, reuse: bool | str | None = None, initializer: Any = None
) -> Iterator[VariableScope]:
    """A name scope that `get_variable` sees too. Inner scopes inherit its settings."""
    graph = get_default_graph()
    outer = graph.scopes.variables
    if isinstance(name_or_scope, VariableScope):
        base = name_or_scope
    else:
        base = replace(outer, name=f"{outer.name}/{name_or_scope}".strip("/"))
    scope = VariableScope(base.name, reuse or base.reuse, initializer or base.initializer)
    with graph.scopes.changed(variables=scope), graph.name_scope(scope.name.rpartition("/")[2]):
        yield scope


def get_variable(
    name: str,
    shape: Any = None,
    dtype: Any = None,
    initializer: Initializer | TensorLike = None,
    *,
    trainable: bool = True,
) -> Variable:
    """Make the variable of this name in the open variable scope or, with reuse, find it."""
    graph = get_default_graph()
    scope = graph.scopes.variables
    full_name = f"{scope.name}/{name}".lstrip("/")
    if full_name in graph.shared_variables:
        return _reused(graph.shared_variables[full_name], scope, shape, dtype)
    if scope.reuse and scope.reuse != AUTO_REUSE:
        advice = suggest(full_name, graph.shared_variables)
        raise GraphError(f"There is no variable {full_name!r} to reuse. {advice}")
    initializer = scope.initializer if initializer is None else initializer
    if initializer is None or callable(initializer):
        initializer = _drawn_later(full_name, initializer, shape, dtype or "float32")
    with graph.name_scope(None):
        variable = Variable(initializer, trainable, name=full_name, dtype=dtype)
    graph.shared_variables[full_name] = variable
    return _checked(variable, shape, dtype)


def _reused(variable: Variable, scope: VariableScope, shape: Any, dtype: Any) -> Variable:
    if not scope.reuse:
        raise GraphError(
            f"The variable {variable.op.name!r} exists. To share it, use variable_scope(..., "
            f"reuse=ng.AUTO_REUSE); to start again, ng.reset_default_graph().{made_at(variable.op)}"
        )
    return _checked(variable, shape, dtype)


def _checked(variable: Variable, shape: Any, dtype: Any) -> Variable:
    wanted = variable.dtype if dtype is None else as_dtype(dtype).as_ref
    if wanted != variable.dtype or not shape_fits(variable.shape, as_shape(shape)):
        raise GraphError(f"{variable.name} is {declared(variable.ref)}, not {wanted} {shape}.")
    return variable


def _drawn_later(name: str, initializer: Any, shape: Any, dtype: Any) -> Callable[[], Tensor]:
    dims = as_shape(shape)
    if dims is None or None in dims:
        raise GraphError(f"The variable {name!r} needs a fully known shape, not {shape}.")
    if initializer is None:
        is_float = as_dtype(dtype).is_floating
        initializer = glorot_uniform_initializer if is_float else zeros_initializer
    if initializer in (zeros_initializer, ones_initializer, glorot_uniform_initializer):
        initializer = initializer()  # TensorFlow takes these with or without the call
    return lambda: initializer(list(dims), dtype)


def constant_initializer(value: Any = 0) -> Initializer:
    return lambda shape, dtype: constant(value, dtype, shape)


def zeros_initializer() -> Initializer:
    return constant_initializer(0)


def ones_initializer() -> Initializer:
    return constant_initializer(1)


def random_normal_initializer(
    mean: float = 0.0, stddev: float = 1.0, seed: int | None = None
) -> Initializer:
    return lambda shape, dtype: random.random_normal(shape, mean, stddev, dtype, seed)


def truncated_normal_initializer(
    mean: float = 0.0, stddev: float = 1.0, seed: int | None = None
) -> Initializer:
    return lambda shape, dtype: random.truncated_normal(shape, mean, stddev, dtype, seed)


def random_uniform_initializer(
    minval: float = 0, maxval: float = 1, seed: int | None = None
) -> Initializer:
    return lambda shape, dtype: random.random_uniform(shape, minval, maxval, dtype, seed)


def glorot_uniform_initializer(seed: int | None = None) -> Initializer:
    """Uniform, with a variance of 2 / (fan in + fan out)."""

    def draw(shape: Sequence[int], dtype: Any) -> Tensor:
        *window, inputs, outputs = shape if len(shape) > 1 else [math.prod(shape)] * 2
        limit = math.sqrt(6 / max(math.prod(window) * (inputs + outputs), 1))
        return random.random_uniform(shape, -limit, limit, dtype, seed)

    return draw
