"""What rounding does to one node, given the inputs that it had at full precision.

Each node is judged alone, so the first overflow does not hide the others behind its NaNs.

An `overflow` or an `invalid` result is always serious. A `flush` to zero is serious if its error is
over 20 times that of one rounding. A `loss` is reported from 3 times that, and is serious from 20
times, or if 1% of integer or boolean results change.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from nbdebug.analysis.compare.measure import measure
from nbdebug.run.model import Array, Node
from nbdebug.stepper.rounding import Format, is_wide_float

_SERIOUS_ROUNDINGS = 20  # an error this many times that of one rounding
_NOTABLE_ROUNDINGS = 3
NOTABLE_SHARE = 0.01


@dataclass(frozen=True, slots=True)
class Problem:
    """`error` is relative to the node's largest value. In 16 bits, it is what the node adds."""

    node: str
    kind: Literal["overflow", "invalid", "flush", "loss"]
    message: str
    count: int  # elements
    error: float
    is_serious: bool  # whether it is a reason to keep the node at full precision
    origin: Node | None = field(default=None, repr=False, compare=False)


def range_problems(name: str, value: Array, rounded: Array, form: Format) -> Iterator[Problem]:
    """Elements of a result that the format cannot hold."""
    if count := int(np.count_nonzero(lost := np.isinf(rounded) & np.isfinite(value))):
        extreme = float(value[lost][np.abs(value[lost]).argmax()])
        some = f"{count:,} of {value.size:,} values overflow. The largest is"
        what = some if value.size > 1 else "Its value is"
        message = f"{what} {extreme:.5g}, and {form.name} ends at {form.largest:.5g}."
        yield Problem(name, "overflow", message, count, np.inf, True)
    if count := int(np.count_nonzero(lost := (rounded == 0) & (value != 0))):
        error, largest = measure(value, rounded).error, float(np.abs(value[lost]).max())
        what = f"{count:,} of {value.size:,} values are at most" if value.size > 1 else "It is"
        message = f"{what} {largest:.3g} in size, and {form.name} begins at {form.smallest:.0e}."
        is_serious = _SERIOUS_ROUNDINGS * form.roundoff < error < np.inf
        if is_serious or count >= NOTABLE_SHARE * np.count_nonzero(value):
            yield Problem(name, "flush", message, count, error, is_serious)


def result_problems(name: str, value: Array, local: Array, form: Format) -> Iterator[Problem]:
    """`local` is the result from rounded inputs, and is rounded itself."""
    if value.shape != local.shape:
        message = f"From rounded inputs, its shape changes from {value.shape} to {local.shape}."
        yield Problem(name, "loss", message, value.size, np.inf, True)
        return
    gap = measure(value, local)
    if not gap.differing:
        return
    if value.dtype.kind not in "fc":
        message = f"From rounded inputs, {gap.differing:,} of its {value.size:,} results change."
        is_serious = gap.differing >= NOTABLE_SHARE * value.size
        yield Problem(name, "loss", message, gap.differing, gap.error, is_serious)
    elif gap.error == np.inf:
        fits = np.isfinite(form.round(value) if is_wide_float(value) else value)
        if count := int(np.count_nonzero(fits & ~np.isfinite(local))):
            message = f"From rounded inputs, it gives NaN or inf in {count:,} of {value.size:,}."
            yield Problem(name, "invalid", message, count, np.inf, True)
    elif gap.error > _NOTABLE_ROUNDINGS * form.roundoff:
        message = (
            f"It is off by {gap.error:.2g} of its largest value, "
            f"as much as {gap.error / form.roundoff:,.0f} roundings."
        )
        is_serious = gap.error > _SERIOUS_ROUNDINGS * form.roundoff
        yield Problem(name, "loss", message, gap.differing, gap.error, is_serious)
