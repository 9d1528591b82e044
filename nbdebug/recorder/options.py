"""The options of a recording. Magics, the command line and keywords all fill the same object."""

from __future__ import annotations

import re
import time
from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import Any

from nbdebug.recorder.injection import Injection, injections_from
from nbdebug.run.errors import InputError, compile_regex, unknown
from nbdebug.run.filters import resolve_filter
from nbdebug.run.selection import Watch

DEFAULT_BUDGET = "256MB"

_SIZE = re.compile(r"\s*(\d+\.?\d*(?:e\d+)?)\s*([kmg]?)(i?)b?\s*", re.IGNORECASE)
_REGEXES = (
    "filter_exclude_node_names",
    "node_name_filter",
    "op_type_filter",
    "tensor_dtype_filter",
)


def parse_size(size: int | float | str) -> int:
    """Bytes, from a number of them or from text such as "64MB" or "1.5 GiB"."""
    match = _SIZE.fullmatch(str(size).replace("e+", "e"))
    if match is None:
        raise InputError(f"{size!r} is not a size. Write it as in 64MB or 2GB.")
    number, prefix, binary = match.groups()
    power = " kmg".index(prefix.lower() or " ")
    return int(float(number) * (1024 if binary else 1000) ** power)


@dataclass(frozen=True, slots=True)
class RecordOptions:
    times: int | None = None
    no_debug: bool = False
    till_filter_pass: str | None = None
    filter_exclude_node_names: str | None = None
    node_name_filter: str | None = None
    op_type_filter: str | None = None
    tensor_dtype_filter: str | None = None
    profile: bool = False
    prompt: bool = False
    include: tuple[str, ...] = ()
    inject: tuple[Injection, ...] = ()
    watches: tuple[Watch, ...] = ()
    budget: int | str = DEFAULT_BUDGET
    trace_memory: bool = False
    tap_all: bool = False
    clock: Callable[[], int] = time.perf_counter_ns

    def __post_init__(self) -> None:
        for name in _REGEXES:
            compile_regex(getattr(self, name), f"--{name}")
        parse_size(self.budget)
        if self.times is not None and not hasattr(self.times, "__index__"):
            raise InputError(f"-t (times) must be a whole number, not {self.times!r}.")
        if self.till_filter_pass:
            if not isinstance(self.till_filter_pass, str):
                raise InputError("-f takes a filter's name. Register it with add_tensor_filter.")
            resolve_filter(self.till_filter_pass)
            if self.no_debug and not self.profile:
                raise InputError("-f tests watched tensors, and -n watches none. Drop one of them.")
        elif self.filter_exclude_node_names:
            raise InputError("-fenn only narrows a filter. Add one, as in -f has_inf_or_nan.")

    @classmethod
    def from_keywords(cls, **keywords: Any) -> RecordOptions:
        names = [option.name for option in fields(cls)]
        for name in keywords:
            if name not in names:
                raise unknown("option", name, names)
        include = keywords.pop("include", None) or ()
        packages = (include,) if isinstance(include, str) else tuple(include)
        inject = injections_from(keywords.pop("inject", None) or ())
        return cls(include=packages, inject=inject, **keywords)

    @property
    def flags(self) -> Watch:
        return Watch(self.node_name_filter, self.op_type_filter, self.tensor_dtype_filter)
