"""Another library's tensor as a NumPy array, for what is shown or compared with no recording."""

from __future__ import annotations

from typing import Any

from nbdebug.arrays.adapter import describe, stand_in_for


def on_host(value: Any) -> Any:
    """A tensor may need a gradient, be of bfloat16 or be on a device. All else is left as it is."""
    stand_in = stand_in_for(value)
    if stand_in is value:
        return value
    seen = describe(stand_in)
    array = seen.array if seen.remote is None else seen.remote.fetch()
    return value if array is None else array.copy()
