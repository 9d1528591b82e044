"""Recording every cell of a notebook for someone outside it: the command line, or pytest.

The notebook shows nothing more for it. It may load the extension itself, so an audit is kept here
and not in the magics.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

from nbdebug.analysis.findings import Finding
from nbdebug.recorder.options import RecordOptions
from nbdebug.run.run import Run


@dataclass(frozen=True, slots=True)
class Audit:
    options: RecordOptions
    # Given each Run, its new faults and warnings, and whether the cell itself asked for it.
    note: Callable[[Run, list[Finding], bool], None]


current: Audit | None = None


def options_for(own: Callable[[], RecordOptions] | None) -> RecordOptions:
    """`own` gives those of `%graphrun on`, on which the notebook may depend."""
    outer = current.options if current else RecordOptions()
    if own is None:
        return outer
    options = own()
    return replace(
        options,
        include=(*options.include, *outer.include),
        till_filter_pass=options.till_filter_pass or outer.till_filter_pass,
        tap_all=options.tap_all or outer.tap_all,
    )
