"""Working a jaxpr out again, equation by equation, with none of the program's Python."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from nbdebug.arrays.jax import as_numpy
from nbdebug.run.health import KINDS, check, count_of
from nbdebug.run.model import Array
from nbdebug.sources.jax.places import Place, Places, all_equations, body_of, is_literal, opened

_MOST_PASSES = 100_000


class CannotReplay(Exception):
    """Its message says why."""


@dataclass(eq=False)
class Value:
    array: Any
    step: Step | None = None
    is_literal: bool = False
    label: str = "a constant"  # if no step made it, and the program did not pass it

    @cached_property
    def numbers(self) -> Array | None:
        """A copy. None for a token or a random key."""
        is_numbers = isinstance(getattr(self.array, "dtype", np.dtype(float)), np.dtype)
        return as_numpy(self.array).copy() if is_numbers and np.ndim(self.array) >= 0 else None

    @cached_property
    def kinds(self) -> frozenset[str]:
        health = None if self.numbers is None else check(self.numbers)[0]
        return frozenset(kind for kind in KINDS if count_of(health, kind))


@dataclass(eq=False)
class Step:
    name: str  # of the primitive
    parameters: dict[str, Any]
    place: Place
    inputs: Sequence[Value]
    number: int
    outputs: list[Value] = field(default_factory=list)


class Interpreter:
    def __init__(self, places: Places) -> None:
        self._places, self._count, self._passes = places, 0, 0
        self._jax = sys.modules["jax"]

    def run(self, closed: Any, inputs: Sequence[Value], outer: Place) -> list[Value]:
        jaxpr, constants = opened(closed)
        given = [*map(Value, constants), *inputs]
        values = dict(zip([*jaxpr.constvars, *jaxpr.invars], given, strict=True))

        def read(atom: Any) -> Value:
            return Value(atom.val, is_literal=True) if is_literal(atom) else values[atom]

        for equation in jaxpr.eqns:
            place = self._places.of(equation, outer)
            outputs = self._apply(equation, list(map(read, equation.invars)), place)
            values.update(zip(equation.outvars, outputs, strict=True))
        return list(map(read, jaxpr.outvars))

    def _apply(self, equation: Any, inputs: list[Value], place: Place) -> list[Value]:
        name, parameters = equation.primitive.name, equation.params
        if name.startswith("debug_"):
            return []
        if "callback" in name:
            raise CannotReplay("it calls back into Python")
        if name == "scan":
            return self._scan(parameters, inputs, place)
        if name == "while":
            return self._while(parameters, inputs, place)
        body = body_of(equation)
        if name == "cond":
            body, inputs = parameters["branches"][int(inputs[0].array)], inputs[1:]
        if body is not None:
            return self.run(body, inputs, self._places.inside(place, opened(body)[0]))
        if equation.effects or any(map(_calls_back, _inner_equations(equation))):
            raise CannotReplay(f"its `{name}` has side effects")
        arrays = (value.array for value in inputs)
        with equation.ctx.manager:
            given = equation.primitive.get_bind_params(parameters)
            functions, given = given if isinstance(given, tuple) else ((), given)
            results = equation.primitive.bind(*functions, *arrays, **given)
        is_several = equation.primitive.multiple_results
        return self._step(name, parameters, place, inputs, results if is_several else [results])

    def _step(
        self, name: str, parameters: Any, place: Place, inputs: Sequence[Value], results: Any
    ) -> list[Value]:
        self._count += 1
        step = Step(name, parameters, place, inputs, self._count)
        step.outputs = [Value(result, step) for result in results]
        return step.outputs

    def _scan(self, parameters: Any, inputs: list[Value], place: Place) -> list[Value]:
        first, last = parameters["num_consts"], parameters["num_consts"] + parameters["num_carry"]
        constants, state, stacks = inputs[:first], inputs[first:last], inputs[last:]
        order = range(parameters["length"])[:: -1 if parameters["reverse"] else 1]
        loop, pieces = _Loop(self, "scan", parameters["jaxpr"], inputs, place), {}
        for number in order:
            items = [Value(stack.array[number], label="a scanned row") for stack in stacks]
            outputs = loop.run([*constants, *state, *items], number)
            state, pieces[number] = outputs[: last - first], outputs[last - first :]
        columns = zip(*(pieces[number] for number in sorted(pieces)), strict=True)
        stacked = [np.stack([value.array for value in column]) for column in columns]
        if not order:
            raise CannotReplay("it has a `scan` of no passes")
        results = (Value(self._jax.numpy.asarray(s), label="the scan's result") for s in stacked)
        return [*map(loop.linked, [*state, *results])]

    def _while(self, parameters: Any, inputs: list[Value], place: Place) -> list[Value]:
        first = parameters["cond_nconsts"]
        last = first + parameters["body_nconsts"]
        test = self.quick(parameters["cond_jaxpr"], place)
        loop = _Loop(self, "while_loop", parameters["body_jaxpr"], inputs, place)
        state, number = inputs[last:], 0
        while True:
            goes_on = test([*inputs[:first], *state])[0].numbers
            if goes_on is None or goes_on.shape:
                raise CannotReplay("it has a `while_loop` under `vmap`")
            if not goes_on:
                return list(map(loop.linked, state))
            state, number = loop.run([*inputs[first:last], *state], number), number + 1

    def quick(self, body: Any, place: Place) -> Callable[[list[Value]], list[Value]]:
        """A loop's body as one compiled call, unless that would print or call back."""
        if any(map(_calls_back, all_equations(body))):
            return lambda inputs: [_state(value.array) for value in self.run(body, inputs, place)]
        compiled = self._jax.jit(sys.modules["jax._src.core"].jaxpr_as_fun(body))
        return lambda inputs: list(map(_state, compiled(*(value.array for value in inputs))))

    def count_pass(self) -> None:
        self._passes += 1
        if self._passes > _MOST_PASSES:
            raise CannotReplay(f"its loops make over {_MOST_PASSES:,} passes")


class _Loop:
    """Only a pass that gives a new kind of bad value is taken apart."""

    def __init__(
        self, interpreter: Interpreter, name: str, body: Any, inputs: list[Value], place: Place
    ) -> None:
        self._interpreter, self._name, self._body = interpreter, name, body
        self._place = interpreter._places.inside(place, opened(body)[0])
        self._quick = interpreter.quick(body, self._place)
        self._bad = [value for value in inputs if value.kinds]

    def run(self, inputs: list[Value], number: int) -> list[Value]:
        self._interpreter.count_pass()
        outputs, known = self._quick(inputs), _kinds_of(self._bad)
        if len(known) == len(KINDS) or _kinds_of(outputs) <= known:
            return outputs
        place = self._place._replace(
            passes=(*self._place.passes, f"pass {number} of `{self._name}`")
        )
        outputs = self._interpreter.run(self._body, list(map(self.linked, inputs)), place)
        self._bad = [*self._bad, *(value for value in outputs if value.kinds)]
        return outputs

    def linked(self, value: Value) -> Value:
        """With an edge from where its bad values began, across the passes that were run whole."""
        if value.step or value.is_literal or value in self._bad or not value.kinds:
            return value
        sources = [each for each in self._bad if each.kinds & value.kinds]
        return self._interpreter._step("loop_state", {}, self._place, sources, [value.array])[0]


def _state(array: Any) -> Value:
    return Value(array, label="the loop's state")


def _kinds_of(values: list[Value]) -> frozenset[str]:
    return frozenset().union(*(value.kinds for value in values))


def _inner_equations(equation: Any) -> list[Any]:
    bodies = sys.modules["jax._src.core"].jaxprs_in_params(equation.params)
    return [inner for body in bodies for inner in all_equations(body)]


def _calls_back(equation: Any) -> bool:
    return bool(equation.effects) or "callback" in equation.primitive.name
