"""Which node is which when two libraries ran one computation, and share no names or ops."""

from __future__ import annotations

from collections import defaultdict

import numpy as np

from nbdebug import ops
from nbdebug.run.model import Array, Node
from nbdebug.run.run import Run

_SAMPLE = 256
_MOST_CANDIDATES = 512
# Distances, as shares of the two samples' sizes. Unrelated values are about 0.7 apart.
_EQUAL, _RELATED = 1e-4, 0.25


def are_of_different_libraries(a: Run, b: Run) -> bool:
    first, second = ({ops.framework_of(n) for n in run.nodes.values()} - {""} for run in (a, b))
    return first != second


def pair_by_value(a: Run, b: Run, pairs: dict[Node, Node]) -> dict[Node, Node]:
    """More pairs, by each node's first value: those that are equal, then those that are alike."""
    left, right = _samples(a, set(pairs)), _samples(b, set(pairs.values()))
    found: dict[Node, Node] = {}
    for limit in (_EQUAL, _RELATED):
        for kind, ours in left.items():
            found |= _closest(ours, right.get(kind, {}), limit)
    return found


def _closest(ours: dict[Node, Array], theirs: dict[Node, Array], limit: float) -> dict[Node, Node]:
    """The best pairs first, and ties in order. It takes them out of both dicts."""
    lefts, rights = list(ours)[:_MOST_CANDIDATES], list(theirs)[:_MOST_CANDIDATES]
    if not (lefts and rights):
        return {}
    others = np.array([theirs[node] for node in rights])
    with np.errstate(all="ignore"):
        sizes = np.linalg.norm(others, axis=1)
        distances = np.array(
            [
                np.linalg.norm(others - one, axis=1) / (sizes + np.linalg.norm(one) + 1e-300)
                for one in map(ours.__getitem__, lefts)
            ]
        )
    found = {}
    near = np.argwhere(distances <= limit)
    for i, j in near[np.argsort(distances[distances <= limit], kind="stable")].tolist():
        if lefts[i] in ours and rights[j] in theirs:
            found[lefts[i]] = rights[j]
            del ours[lefts[i]], theirs[rights[j]]
    return found


def _samples(run: Run, taken: set[Node]) -> dict[tuple[int, ...], dict[Node, Array]]:
    """By shape. A lone number is left out, since any two may be alike by chance."""
    groups: dict[tuple[int, ...], dict[Node, Array]] = defaultdict(dict)
    for node in run.nodes.values():
        tensors = run.tensors_by_node.get(node.name, ()) if node.totals.count else ()
        value = tensors[0].value if tensors and node not in taken else None
        if value is not None and value.size > 1 and value.dtype.kind in "fiu":
            sample = value.flat[:: value.size // _SAMPLE | 1].astype(np.float64)
            groups[value.shape][node] = np.nan_to_num(sample, posinf=0, neginf=0)
    return groups
