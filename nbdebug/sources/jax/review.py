"""Faults in a jitted function that leave no NaN, found by reading its jaxpr.

Indices are worked out with NumPy, since JAX would compile each op, which the program can count.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from nbdebug import ops
from nbdebug.checks.indices import Beyond, beyond
from nbdebug.run.interrupts import in_own_context
from nbdebug.sources.jax.places import Place, Places, body_of, is_literal, opened

_INDEXERS = ("_getitem", "__getitem__", "take", "take_along_axis", "_take")
_UPDATERS = ("set", "add", "subtract", "multiply", "divide", "min", "max", "get")
_LARGEST = 1 << 22  # elements
Lazy = Callable[[], Any]  # an array of integers or booleans; None if it is not known


class Remark(NamedTuple):
    place: Place
    callee: str
    event: str = ""
    details: Beyond | None = None
    source: Place | None = None  # of the softmax that it was given
    is_masked: bool = False  # its result is only an arm of `where`


class _Var(NamedTuple):
    value: Lazy
    softmax: Place | None = None  # that it is the result of


def _spread(array: Any, shape: Any, broadcast_dimensions: Any, **_: Any) -> Any:
    lengths = dict(zip(broadcast_dimensions, np.shape(array), strict=True))
    return np.broadcast_to(np.reshape(array, [lengths.get(n, 1) for n in range(len(shape))]), shape)


def _iota(shape: Any, dimension: int, **_: Any) -> Any:
    return _spread(np.arange(shape[dimension]), shape, (dimension,))


def _slice(array: Any, start_indices: Any, limit_indices: Any, strides: Any) -> Any:
    return array[tuple(map(slice, start_indices, limit_indices, strides or [1] * array.ndim))]


_UFUNCS = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "neg": np.negative,
    "rem": np.fmod,
    "lt": np.less,
    "le": np.less_equal,
    "gt": np.greater,
    "ge": np.greater_equal,
    "eq": np.equal,
    "ne": np.not_equal,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "max": np.maximum,
    "min": np.minimum,
    "sign": np.sign,
}
_RULES: dict[str, Callable[..., Any]] = {
    **{name: lambda *arrays, _f=ufunc, **_: _f(*arrays) for name, ufunc in _UFUNCS.items()},
    "broadcast_in_dim": _spread,
    "iota": _iota,
    "slice": _slice,
    "select_n": lambda which, *arrays: np.choose(np.asarray(which, int), arrays),
    "concatenate": lambda *arrays, dimension: np.concatenate(arrays, dimension),
    "convert_element_type": lambda array, **_: array,
    "reshape": lambda array, new_sizes, **_: np.reshape(array, new_sizes),
    "squeeze": lambda array, dimensions: np.squeeze(array, dimensions),
    "transpose": lambda array, permutation: np.transpose(array, permutation),
}
_MOVES = ("convert_element_type", "reshape", "squeeze", "transpose", "copy")


class Review:
    def __init__(self, places: Places) -> None:
        self.remarks: list[Remark] = []
        self.has_indices = False
        self._places = places

    def read(self, closed: Any, arguments: Sequence[Any]) -> None:
        self._read(closed, [_given(each) for each in arguments], self._places.outermost)

    def _read(self, closed: Any, inputs: Sequence[_Var], outer: Place) -> list[_Var]:
        jaxpr, constants = opened(closed)
        given = [*map(_given, constants), *inputs]
        known = dict(zip([*jaxpr.constvars, *jaxpr.invars], given, strict=True))

        def read(atom: Any) -> _Var:
            return _given(atom.val) if is_literal(atom) else known[atom]

        for equation in jaxpr.eqns:
            count = len(self.remarks)
            outputs = self._apply(equation, list(map(read, equation.invars)), outer)
            known.update(zip(equation.outvars, outputs, strict=True))
            if len(self.remarks) > count and self._is_masked(equation, jaxpr, outer):
                span, new = self._places.of(equation, outer).span, self.remarks[count:]
                self.remarks[count:] = [r._replace(is_masked=r.place.span == span) for r in new]
        return list(map(read, jaxpr.outvars))

    def _is_masked(self, maker: Any, jaxpr: Any, outer: Place) -> bool:
        """Whether its results are only arms of `where`, but for moves on the way."""
        carriers, is_masked = set(maker.outvars), False
        for equation in jaxpr.eqns:
            is_read = [not is_literal(atom) and atom in carriers for atom in equation.invars]
            if not any(is_read):
                continue
            if equation.primitive.name in (*_MOVES, "broadcast_in_dim"):
                carriers.update(equation.outvars)
            elif is_read[0] or self._places.of(equation, outer).called not in ("where", "select"):
                return False
            else:
                is_masked = True
        return is_masked and carriers.isdisjoint(v for v in jaxpr.outvars if not is_literal(v))

    def _apply(self, equation: Any, inputs: list[_Var], outer: Place) -> list[_Var]:
        name, count = equation.primitive.name, len(equation.outvars)
        is_plain = name in _RULES and not any(each.softmax for each in inputs)
        if is_plain or name in _MOVES:  # most are, and finding a place takes long
            softmax = inputs[0].softmax if name in _MOVES else None
            return [_Var(cache(lambda: _evaluated(equation, inputs)), softmax)]
        place = self._places.of(equation, outer)
        if not place.is_backward:
            self.remarks += self._remarks_on(equation, inputs, place)
        outputs = [_UNKNOWN] * count
        if (body := body_of(equation)) is not None:
            outputs = self._read(body, inputs, self._places.inside(place, opened(body)[0]))
        elif name == "scan":
            self._read_scan(equation, inputs, place)
        elif name == "cond" and (which := inputs[0].value()) is not None:
            body = equation.params["branches"][int(which)]
            outputs = self._read(body, inputs[1:], self._places.inside(place, opened(body)[0]))
            self.has_indices = True  # another call may take another branch
        if (
            place.called == "softmax"
            and name in ("div", "custom_jvp_call")
            and not place.is_backward
        ):
            return [outputs[0]._replace(softmax=place), *outputs[1:]]
        return outputs

    def _read_scan(self, equation: Any, inputs: list[_Var], place: Place) -> None:
        """Its first and last passes. Of its state, only counters are followed."""
        parameters, body = equation.params, equation.params["jaxpr"]
        first, count = parameters["num_consts"], parameters["num_carry"]
        jaxpr = opened(body)[0]
        strides = [_stride(jaxpr, jaxpr.invars[first + n], jaxpr.outvars[n]) for n in range(count)]
        for number in {0, parameters["length"] - 1} if parameters["length"] else ():
            done = parameters["length"] - 1 - number if parameters["reverse"] else number
            state = [_counted(inputs[first + n], strides[n], done) for n in range(count)]
            items = [_item(stack, number) for stack in inputs[first + count :]]
            given = [*inputs[:first], *state, *items]
            self._read(body, given, self._places.inside(place, opened(body)[0]))

    def _remarks_on(self, equation: Any, inputs: list[_Var], place: Place) -> Iterator[Remark]:
        name, callee = equation.primitive.name, f"jax.nn.{place.called}"
        source = next((each.softmax for each in inputs if each.softmax), None)
        if source and source.span != place.span:
            if "takes_logits" in ops.describe_call(callee)[1].families:
                yield Remark(place, callee, source=source)
        is_update = name.startswith("scatter") and place.called in _UPDATERS
        callee = f"jax.at.{place.called}" if place.called in _UPDATERS else "operator.getitem"
        if is_update and type(equation.outvars[0]).__name__ == "DropVar":
            yield Remark(place, callee)
        if place.called in (*_INDEXERS, *_UPDATERS):
            for axis, index in _indices_of(equation, inputs):
                self.has_indices = True
                length = equation.invars[0].aval.shape[axis]
                # A negative index has had the length added, so it must not be negative now.
                if index is not None and (details := beyond(index, length, axis, 0)):
                    yield Remark(place, callee, "out_of_bounds", details)


def _indices_of(equation: Any, inputs: list[_Var]) -> Iterator[tuple[int, Any]]:
    """Each axis from which single elements are picked, and their positions."""
    name, parameters = equation.primitive.name, equation.params
    if name == "dynamic_slice":
        sizes = enumerate(parameters["slice_sizes"])
        yield from ((axis, inputs[1 + axis].value()) for axis, size in sizes if size == 1)
    elif name == "gather" or name.startswith("scatter"):
        numbers, indices = parameters["dimension_numbers"], inputs[1].value()
        is_read = name == "gather"
        axes = numbers.start_index_map if is_read else numbers.scatter_dims_to_operand_dims
        for at, axis in enumerate(axes):
            yield axis, None if indices is None else indices[..., at]


def _given(array: Any) -> _Var:
    def value() -> Any:
        dtype = getattr(array, "dtype", None) or np.dtype(type(array))
        is_wanted = isinstance(dtype, np.dtype) and dtype.kind in "biu"
        is_there = not (hasattr(array, "is_deleted") and array.is_deleted())
        return np.array(array) if is_wanted and is_there and np.size(array) <= _LARGEST else None

    return _Var(cache(value))


def _stride(jaxpr: Any, before: Any, after: Any) -> Any:
    """The constant that each pass adds to a part of a loop's state; None if there is none."""
    for equation in jaxpr.eqns:
        if equation.primitive.name == "add" and equation.outvars[0] is after:
            counter, stride = equation.invars
            return stride.val if counter is before and is_literal(stride) else None
    return None


def _counted(start: _Var, stride: Any, passes: int) -> _Var:
    @in_own_context
    def value() -> Any:
        if stride is None or (array := start.value()) is None:
            return None
        return np.asarray(array + np.int64(stride) * passes).astype(array.dtype)

    return _Var(value)


def _item(stack: _Var, number: int) -> _Var:
    return _Var(lambda: None if (array := stack.value()) is None else array[number])


@in_own_context
def _evaluated(equation: Any, inputs: list[_Var]) -> Any:
    rule, dtype = _RULES.get(equation.primitive.name), equation.outvars[0].aval.dtype
    if rule is None or not isinstance(dtype, np.dtype) or dtype.kind not in "biu":
        return None
    arrays = [each.value() for each in inputs]
    if any(array is None for array in arrays) or (
        equation.params.get("dimensions") and (equation.primitive.name == "reshape")
    ):
        return None
    with np.errstate(all="ignore"):
        return np.asarray(rule(*arrays, **equation.params)).astype(dtype)


_UNKNOWN = _Var(lambda: None)
