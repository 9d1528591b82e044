"""A Run's tensors as columns of numbers, for questions about 100,000 of them at once."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from nbdebug.run.model import Layout, Loop, Node, Tensor

OUTSIDE = -1  # the loop and the step of a tensor that no loop made
LACKS_ROOM = ("budget", "too_large")


class Kind(NamedTuple):
    """What many tensors have in common."""

    node: Node
    layout: Layout
    is_listed: bool  # it is watched
    lacks_room: bool  # its value was not kept, for want of memory


class Columns(NamedTuple):
    """Each array has an item for each of `all_tensors`."""

    kinds: list[Kind]
    kind_ids: NDArray[np.intp]
    loop_ids: NDArray[np.intp]  # places in the Run's `loops`
    steps: NDArray[np.intp]


def columns_of(tensors: Sequence[Tensor], loops: list[Loop]) -> Columns:
    kinds: dict[Kind, int] = {}
    places, figures = {loop: at for at, loop in enumerate(loops)}, list[int]()
    for tensor in tensors:
        kind = Kind(
            tensor.node, tensor.layout, bool(tensor.debug_ops), tensor.missing in LACKS_ROOM
        )
        loop, step = tensor.passes[0] if tensor.passes else (None, OUTSIDE)
        place = OUTSIDE if loop is None else places.get(loop, OUTSIDE)
        figures += kinds.setdefault(kind, len(kinds)), place, step
    return Columns(list(kinds), *np.array(figures, np.intp).reshape(-1, 3).T)
