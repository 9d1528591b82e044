"""The table of sites: all that the rewriter knows of some source. It never changes afterwards."""

from __future__ import annotations

from dataclasses import dataclass, field
from types import CodeType
from typing import Any, Literal, TypeAlias

from nbdebug.run.source import Source, Span

Position: TypeAlias = tuple[int, int, int, int]  # line, offset, end line, end offset
Kind: TypeAlias = Literal["module", "def", "class", "lambda", "genexpr"]
# What an op does with an operand, which decides whether it is held until the op returns.
Use: TypeAlias = Literal[
    "named",  # a variable, as an operator's operand: alive anyway
    "temporary",  # any other operand of an operator
    "argument",
    "indexed",  # `a` in `a[i]`
    "attributed",  # `a` in `a.x`, which is an op only if `a` is a table
    "target",  # `a` in `a[i] = v`
    "key",  # `i` in `a[i] = v`
    "owner",  # `a` in `a.x += v`
]

# Before Python 3.12 these have frames of their own; they share their function's activation.
COMPREHENSIONS = ("<listcomp>", "<setcomp>", "<dictcomp>")
NO_KEY: Any = object()


@dataclass(slots=True, eq=False)
class Function:
    kind: Kind
    name: str
    file: str
    source: Source
    line: int  # as in co_firstlineno
    shift: int  # from the lines of its code and positions to those of its spans
    body: Position | None = None  # a lambda's, to tell it from others on its line
    parameters: tuple[str, ...] = ()
    is_timed: bool = False
    suspends: bool = False  # it is a generator or a coroutine
    depth: int = 0  # of its deepest loop
    slot_count: int = 0
    literals: dict[int, Any] = field(default_factory=dict)  # by slot
    sites: list[Site] = field(default_factory=list)
    loops: list[Loop] = field(default_factory=list)


@dataclass(slots=True, eq=False)
class Line:
    """In timed code: a statement, or the header of a compound one."""

    function: Function
    span: Span


@dataclass(slots=True, eq=False)
class Loop:
    function: Function
    parent: Loop | None
    header: str
    span: Span
    depth: int
    reach: tuple[tuple[int, int], tuple[int, int]]  # the first and last positions inside a pass
    line: Line | None = None


@dataclass(slots=True, eq=False)
class Gate:
    """`plain if gate.cold else tapped`, which keeps pure Python fast."""

    function: Function
    span: Span
    sites: list[Site] = field(default_factory=list)
    permanent: bool = False  # there is no plain side
    line: Line | None = None  # in timed code: whose mark is also this gate


@dataclass(frozen=True, slots=True, eq=False)
class Target:
    """What a statement assigns to. Its ops are named after it."""

    label: str
    is_part: bool = False  # `a[1:] = ...`, which gives `a` no new value of its own


@dataclass(slots=True, eq=False)
class Site:
    """One op in the source. Its slots are the callee, a method's array, then the operands."""

    kind: Literal["op", "call", "store", "update"]
    gate: Gate
    loop: Loop | None
    span: Span
    position: Position
    callee: str  # as in "operator.add"; empty for a call
    index: int
    first: int  # the slot of a method's array
    last: int  # one past its last slot
    frames_up: int  # from a comprehension's frame to its function's
    target: Target | None
    texts: list[str]  # the source of a method's array, then of each operand
    consumer: Operand | None = None  # the operand of another op that this one is
    is_direct: bool = False  # its result is what the statement assigns
    unpacked: tuple[Target | None, ...] = ()
    is_simple: bool = False  # an operator between variables and literals
    is_marker: bool = False  # it spells out a NaN or an infinity, as `-np.inf` does
    # A call's.
    keywords: tuple[str, ...] = ()
    callee_label: str = ""
    link: Span | None = None  # in a long chain of methods: from this one's name on
    may_write: bool = False
    starred: tuple[int, ...] = ()  # slots
    receiver: Operand | None = None
    # A store's or an update's.
    key: Any = NO_KEY  # a literal index, or an attribute's name
    old: Operand | None = None
    part: Site | None = None  # reads `a[i]` in `a[i] += v`


@dataclass(slots=True, eq=False)
class Operand:
    site: Site
    slot: int
    use: Use
    label: str  # names the operand if it turns out to be a feed
    is_local: bool
    span: Span
    is_last: bool = False  # the op begins after it


@dataclass(slots=True, eq=False)
class Elements:
    """A value that is iterated over or unpacked. If it is a vector, each element is an op."""

    source: Operand
    sites: list[Site]  # one for each name that is unpacked into, or else one for all
    is_loop: bool  # of a `for` statement or a comprehension
    has_rows: bool = False  # each item is unpacked in turn, so it is a matrix that has elements
    statement: Loop | None = None
    through: Site | None = None  # the call of `zip` or `enumerate` that it is an argument of


@dataclass(slots=True, eq=False)
class Sentry:
    """Looks at a value in code that may have gone cold, in case it is a tensor after all."""

    function: Function
    label: str
    gate: Gate | None = None  # whose plain side gave the value; None if it is yet to be used


@dataclass(slots=True, eq=False)
class Resize:
    """A call that is spelt `resize`."""


Entry: TypeAlias = Function | Line | Loop | Gate | Site | Operand | Elements | Sentry | Resize


class Mark:
    """A constant of every tapped function, by which its code is known."""

    __slots__ = ("function", "plain")
    function: Function
    plain: CodeType | None  # what to give back to the functions that are made from this code


def mark_of(code: CodeType) -> Mark | None:
    if code.co_name not in COMPREHENSIONS:
        for constant in code.co_consts:
            if issubclass(type(constant), Mark):
                mark: Mark = constant
                return mark
    return None
