"""Which tensors are watched: regex flags, and standing watches that allow or deny."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass

from nbdebug.run.debug_ops import DebugOp, parse_debug_op
from nbdebug.run.errors import compile_regex
from nbdebug.run.names import IDENTITY

_VALUE_ONLY = (DebugOp(IDENTITY),)


@dataclass(frozen=True, slots=True)
class Watch:
    """Regexes, matched from the start, on a tensor's node name, op type and dtype."""

    node_name: str | None = None
    op_type: str | None = None
    dtype: str | None = None
    debug_ops: tuple[str, ...] = (IDENTITY,)
    exclude: bool = False

    def __post_init__(self) -> None:
        for option in ("node_name", "op_type", "dtype"):
            compile_regex(getattr(self, option), option)
        for debug_op in self.debug_ops:
            parse_debug_op(debug_op)

    @property
    def is_blank(self) -> bool:
        return not (self.node_name or self.op_type or self.dtype)

    def matches(self, names: Iterable[str], op_type: str, dtype: str) -> bool:
        """A watch needs every regex to match; an exclusion needs any one."""
        results = [
            any(re.match(pattern, text) for text in texts)
            for pattern, texts in (
                (self.node_name, names),
                (self.op_type, (op_type,)),
                (self.dtype, (dtype,)),
            )
            if pattern
        ]
        return any(results) if self.exclude else all(results)

    def __str__(self) -> str:
        words = [self.node_name or ".*"] if self.node_name or self.is_blank else []
        words += [f"--op_type {self.op_type}"] if self.op_type else []
        words += [f"--dtype {self.dtype}"] if self.dtype else []
        if self.debug_ops != (IDENTITY,):
            words += [f"--debug_op {debug_op}" for debug_op in self.debug_ops]
        return " ".join(words + ["--exclude"] * self.exclude)


class Selection:
    """The flags narrow what the watches allow. With no watch to allow anything, all is allowed."""

    def __init__(self, flags: Watch, watches: Iterable[Watch]) -> None:
        self.flags = flags
        self.allowing = [watch for watch in watches if not watch.exclude]
        self.denying = [watch for watch in watches if watch.exclude]
        self.narrows = bool(self.allowing) or not flags.is_blank
        self.matched: set[Watch] = set()

    def allow_nothing(self) -> None:
        self.denying.append(Watch(".*", exclude=True))
        self.matched.add(self.flags)
        self.narrows = True

    def debug_ops(self, names: list[str], op_type: str, dtype: str) -> tuple[DebugOp, ...]:
        if not (self.narrows or self.denying):
            self.matched.add(self.flags)
            return _VALUE_ONLY
        if not self.flags.matches(names, op_type, dtype):
            return ()
        if any(watch.matches(names, op_type, dtype) for watch in self.denying):
            return ()
        hits = [w for w in self.allowing or [self.flags] if w.matches(names, op_type, dtype)]
        self.matched.update(hits)
        ops = (parse_debug_op(text) for watch in hits for text in watch.debug_ops)
        return tuple({op.name: op for op in ops if op.accepts(dtype)}.values())
