"""Memory that another library owns, and that the recorder reads through arrays of its own.

Such an array is a tensor's *stand-in*. It does not keep the memory alive, so it may be read only
while the tensor is held, or what `Loan.secure` gave.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np


class Loan:
    """The last `base` of a stand-in."""

    __slots__ = ("__array_interface__", "address", "nbytes", "storage")
    __array_interface__: dict[str, Any]
    storage: Callable[[], Any]  # a weak reference
    address: int
    nbytes: int

    def array(self, shape: Any, dtype: Any) -> Any:
        data, kind = (self.address, False), dtype.str
        self.__array_interface__ = {"data": data, "shape": shape, "typestr": kind, "version": 3}
        return np.asarray(self)

    def secure(self) -> Any:
        """What keeps the memory alive while it is held. None if it has been freed or moved."""
        storage = self.storage()
        if storage is None or storage.nbytes() != self.nbytes:
            return None
        return storage if storage.data_ptr() == self.address else None


class StandIn:
    """For a tensor that no NumPy array can view, because of its dtype or its device."""

    __slots__ = ("__weakref__", "base")
    base: StandIn | Loan


def loan_of(value: Any) -> Loan | None:
    while type(value) is np.ndarray or issubclass(type(value), StandIn):
        value = value.base
    return value if type(value) is Loan else None
