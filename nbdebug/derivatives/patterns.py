"""One mistake that would account for all of a gradient's wrong elements."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from nbdebug.derivatives.differences import is_sharp
from nbdebug.run.model import Array


class Evidence(NamedTuple):
    """A row for each output, and a column for each element of x that was checked."""

    given: Array
    estimate: Array
    allowed: Array  # how far a right value may be from the estimate
    is_wrong: Array
    point: Array  # those elements of x
    names: list[str]  # and how to write them
    transposed: Array | None  # what `given` would be, if the Jacobian is square

    def fits(self, other: Array, where: Array | bool = True) -> bool:
        return not (~(np.abs(other - self.estimate) <= self.allowed) & where).any()


def explain(seen: Evidence) -> str:
    return next(_explanations(seen), "") if seen.is_wrong.any() else ""


def _explanations(seen: Evidence) -> Iterator[str]:
    given, wrong = seen.given, seen.is_wrong
    known = np.isfinite(seen.estimate) & np.isfinite(seen.allowed)
    count, places = int(wrong.sum()), np.flatnonzero(wrong.any(0))
    each = "The wrong element is" if count == 1 else "Each wrong element is"
    if not np.isfinite(given[wrong]).any():
        yield f"{each} NaN or inf, though f is finite there."
    if seen.transposed is not None and seen.fits(seen.transposed, known):
        yield "The Jacobian is transposed. It should have a row for each output of f."
    if not given[wrong].any():
        yield f"{each} zero, as if a term were left out."
    if (factor := _factor(seen, known)) is not None and given.size > 1:
        yield f"The whole gradient {_off_by(factor)}."
    if (factor := _factor(seen, wrong)) is not None:
        if len(places) == 1 < count:
            yield f"Every wrong derivative is by {seen.names[places[0]]}, and {_off_by(factor)}."
        yield f"{each.removesuffix(' is')} {_off_by(factor)}."
    if len(places) == 2:
        swapped = given.copy()
        swapped[:, places] = given[:, places[::-1]]
        if seen.fits(swapped, known):
            yield "The derivatives by {} and {} are swapped.".format(
                *(seen.names[p] for p in places)
            )
    if count > 2:
        if (excess := _excess(seen, np.ones_like(given))) is not None:
            yield f"{each} too {'large' if excess > 0 else 'small'} by {abs(excess):.4g}."
        if (excess := _excess(seen, np.broadcast_to(seen.point, given.shape))) is not None:
            yield f"Adding {-excess:.4g} * x would mend it, as if a penalty were left out."
    if len(places) == 1 < count:
        yield f"Only the derivatives by {seen.names[places[0]]} are wrong."


def _off_by(factor: float) -> str:
    if factor == -1:
        return "has the wrong sign"
    size = abs(factor)
    if abs(size - 1) < 0.05:
        how = f"is {100 * abs(size - 1):.2g}% too {'large' if size > 1 else 'small'}"
    else:
        how = f"is {size:.4g} times too large" if size > 1 else f"is {1 / size:.4g} times too small"
    return how + ", and has the wrong sign" * (factor < 0)


def _factor(seen: Evidence, where: Array) -> float | None:
    """The factor that the surest element shows, if it fits the others."""
    sure = seen.is_wrong & is_sharp(seen.estimate, seen.allowed)
    sure &= np.isfinite(seen.given / seen.estimate) & np.isfinite(seen.estimate / seen.given)
    if not sure.any():
        return None
    doubts = np.where(sure, seen.allowed / np.abs(seen.estimate), np.inf)
    at = int(doubts.argmin())
    factor = float(seen.given.flat[at] / seen.estimate.flat[at])
    wider = seen._replace(allowed=seen.allowed + doubts.flat[at] * np.abs(seen.estimate))
    tries = (-1.0, float(f"{factor:.2g}"), 1 / float(f"{1 / factor:.2g}"))
    simple = next((one for one in tries if seen.fits(seen.given / one, where)), None)
    return simple or (factor if wider.fits(seen.given / factor, where) else None)


def _excess(seen: Evidence, term: Array) -> float | None:
    """The multiple of a term by which the wrong elements are too large, if there is one."""
    doubts = np.where(seen.is_wrong, seen.allowed / np.abs(term), np.inf)
    at = int(doubts.argmin())
    excess = float((seen.given - seen.estimate).flat[at] / term.flat[at])
    wider = seen._replace(allowed=seen.allowed + doubts.flat[at] * np.abs(term))
    is_sure = doubts.flat[at] < 0.05 * abs(excess)
    return excess if is_sure and wider.fits(seen.given - excess * term, seen.is_wrong) else None
