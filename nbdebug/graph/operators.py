"""Python's operators on tensors and variables."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, NoReturn

if TYPE_CHECKING:
    from nbdebug.graph.graph import Tensor


def _build(function: str, *operands: Any, name: str) -> Tensor:
    from nbdebug import graph  # the builder is made of tensors, so it cannot be imported first

    result: Tensor = getattr(graph, function)(*operands, name=name)
    return result


def _operator(function: str, name: str) -> Callable[..., Tensor]:
    def method(*operands: Any) -> Tensor:
        return _build(function, *operands, name=name)

    return method


def _both_ways(function: str, name: str) -> tuple[Callable[..., Tensor], Callable[..., Tensor]]:
    def reflected(right: Any, left: Any) -> Tensor:
        return _build(function, left, right, name=name)

    return _operator(function, name), reflected


class Operand:
    """As in TensorFlow 1, `==` compares identity, so that tensors can be keys of a feed dict."""

    __slots__ = ()
    __array_ufunc__ = None  # makes `ndarray @ tensor` call our reflected method

    __add__, __radd__ = _both_ways("add", "add")
    __sub__, __rsub__ = _both_ways("subtract", "sub")
    __mul__, __rmul__ = _both_ways("multiply", "mul")
    __truediv__, __rtruediv__ = _both_ways("divide", "truediv")
    __floordiv__, __rfloordiv__ = _both_ways("floordiv", "floordiv")
    __mod__, __rmod__ = _both_ways("mod", "mod")
    __pow__, __rpow__ = _both_ways("pow", "pow")
    __matmul__, __rmatmul__ = _both_ways("matmul", "matmul")
    __and__, __rand__ = _both_ways("logical_and", "and")
    __or__, __ror__ = _both_ways("logical_or", "or")
    __lt__ = _operator("less", "Less")
    __le__ = _operator("less_equal", "LessEqual")
    __gt__ = _operator("greater", "Greater")
    __ge__ = _operator("greater_equal", "GreaterEqual")
    __neg__ = _operator("negative", "Neg")
    __abs__ = _operator("abs", "Abs")
    __invert__ = _operator("logical_not", "LogicalNot")

    def __getitem__(self, index: Any) -> Tensor:
        from nbdebug.graph.ops.indexing import subscript

        return subscript(self, index)

    def __iter__(self) -> Iterator[Tensor]:
        shape = getattr(self, "shape", None)
        if not shape or shape[0] is None:
            raise TypeError(f"Cannot iterate over {self!r}: its length is not known.")
        return (self[row] for row in range(shape[0]))

    def __bool__(self) -> NoReturn:
        raise TypeError(
            f"{self!r} has no value until Session.run, so `if` cannot test it. "
            "Use ng.cond or ng.where."
        )

    def __array__(self, dtype: Any = None, copy: Any = None) -> NoReturn:
        raise TypeError(
            f"{self!r} has no value until Session.run, so NumPy cannot read it. "
            "Use the function of the same name in nbdebug.graph."
        )
