"""What a row of the op table holds, and the short way to write many."""

from __future__ import annotations

import difflib
import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, Literal, TypeAlias

# These go with an op's name, so it is enough that one library's row gives them.
FAMILIES_OF_NAMES = {
    "activation": "a network's nonlinearity",
    "arithmetic": "+, -, *, / and their like",
    "bilinear": "sums of products of two operands' elements",
    "bitwise": "works on the bits of integers",
    "blank": "an array of one value, or of none yet",
    "choice": "keeps some elements, and puts others or zeros in place of the rest",
    "comparison": "compares two operands",
    "compressing": "a root or a logarithm, which brings a huge value down to an ordinary one",
    "conversion": "its first operand's values, perhaps in another dtype",
    "division": "its last operand is a divisor",
    "elementwise": "each element comes from the operands' elements at the same place",
    "exponential": "grows exponentially",
    "extreme": "the greatest or least of its operands, or of their elements",
    "factorisation": "inverts or factorises a matrix",
    "finite_test": "asks which elements are NaN or inf",
    "grid": "evenly spaced points",
    "guard": "defined for NaN and inf, so as to keep them out of its result",
    "join": "puts arrays together",
    "layout": "reads only its operand's shape, dtype or address",
    "local": "each element comes from a few of the operand's, so that a gap stays a gap",
    "logical": "combines masks, or turns one into positions",
    "move": "every element of the result is an element of an operand",
    "power": "products of many of one operand's elements",
    "product": "a matrix product or a convolution",
    "ranking": "the positions of elements, by their size",
    "rectifier": "may turn a whole range of values to zero",
    "reduction": "folds axes away",
    "reshape": "the first operand's elements, all of them and in the same order",
    "selection": "some of the first operand's elements",
    "skips_nan": "leaves NaN out",
    "statistic": "describes the values, though it is no plain reduction",
    "storing": "casts its `value` argument to an array's dtype",
    "sum": "sums or differences of one operand's elements",
    "total": "a sum, a mean or a variance of many elements",
    "view": "may share its first operand's memory",
}
# These hold only for the rows that give them: `Series.map` is no plumbing, though `map` is.
FAMILIES_OF_CALLS = {
    "attention": "weighs values by a softmax, in which a mask of -inf leaves some out",
    "known": "a library's op whose insides need no explaining, and that has no other family",
    "loss": "holds its first operand, a prediction, against its second",
    "masks": "makes a mask of -inf",
    "normalises": "a softmax or its log",
    "pairs_up": "a loss that broadcasts its operands against each other",
    "reads_gradients": "its result comes from the latest backward pass",
    "scales_loss": "multiplies a loss so that small gradients survive in float16",
    "scatters": "gives a copy of an array with a part changed, as `x.at[i].set(v)` does",
    "takes_logit": "applies a sigmoid to its first operand",
    "takes_logits": "applies a softmax to its first operand",
    "coerces": "converts text, with a gap for what it cannot read",
    "gives_data": "reads or builds a table, so that its gaps came with the data",
    "groups": "prepares groups or windows of a table for the next call",
    "leaves_gaps": "leaves gaps by design",
    "looks_up": "finds each value by a key, with a gap where there is none",
    "matches_rows": "a join of two tables on keys",
    "mends_gaps": "finds, fills or drops gaps",
    "needs_sample": "has no value for fewer than two values, or for a constant",
    "reflected": "its own table is the right-hand operand",
    "relative_change": "divides by the value before",
    "sets_columns": "puts its arguments in a table as columns",
    "side_by_side": "may put tables beside each other, matching their labels",
    "inverse": "inverts a matrix",
    "linear_solve": "solves the square system of its first two operands",
    "reads_file": "gives what a file holds, so that its NaNs are missing data",
    "bounds": "gives inf for an open end, or for what is out of reach",
    "marks_no_data": "gives NaN at the places that its data does not cover",
    "not_found": "gives positions, with -1 for what it does not find",
    "bins": "gives positions among edges, with 0 for what is below the first",
    "solver": "iterates towards an answer, and returns a flag that says if it got there",
    "distribution": "a cumulative probability, which comes very close to 1",
    "collector": "an op only when it makes arrays, as in list(map(np.exp, xs))",
    "filter": "a linear filter that works in the dtype of its image",
    "fixed_shape": "with no integer among its tensors, its shapes follow from its operands' shapes",
    "plot": "draws what it is given, with a gap for each NaN",
    "operator": "written with one of Python's operators, or as a subscript",
    "plumbing": "moves values about or describes them, and computes nothing",
    "random": "draws afresh on every call",
    "checks_gaps": "refuses a NaN, or else takes it for missing data",
    "self_contained": "not pure, but reads no array that it is not given",
    "sink": "shows or stores what it is given, and the program learns nothing of the values",
    "store": "`a[i] = v`",
    "to_python": "with no array as its result, it only turns its operands into Python values",
    "update": "`a += v` and the like",
}


@dataclass(frozen=True, slots=True)
class Op:
    name: str  # the same however it is spelt: `a += b`, `np.add` and AddV2 are all "Add"
    families: frozenset[str] = frozenset()
    pure: bool = False  # what it returns and writes depends on its arguments alone
    # "first": it overwrites its first argument, or the array whose method it is.
    # "optional": it may write to any argument, and only a comparison can tell.
    writes: Literal["", "first", "optional"] = ""
    takes_out: bool = False  # by position
    uninitialized: bool = False
    roles: tuple[str, ...] = ()  # of its leading arguments: "target", "index", "value", "out" or ""
    # A formula of the profiler's and its parameters: "output 2" is two for each element of the
    # result. "none" is no arithmetic, and "" is not known.
    flops: str = ""


# For each function or graph op of a library: the op type that its nodes show, and its row.
Rows: TypeAlias = dict[str, tuple[str, Op]]


def rows(spellings: str, families: str = "", flops: str = "", **facts: Any) -> Rows:
    """Rows for ops that are alike. Each word of `spellings` is one op, in one of three forms.

    `hypot` has that name and op type. `Max=max,amax` gives both functions the name and op type
    Max. `Log~log2,log10` gives them the name Log, and each keeps its own op type.
    """
    facts.setdefault("pure", True)
    like = Op("", checked(families.split()), flops=flops, **facts)
    table: Rows = {}
    for word in spellings.split():
        name, sign, spelt = [*re.split("([=~])", word), "", word][:3]
        for spelling in spelt.split(","):
            table[spelling] = name if sign == "=" else spelling, replace(like, name=name)
    return table


def joined(*groups: Rows) -> Rows:
    table: Rows = {}
    for group in groups:
        if twice := table.keys() & group.keys():
            raise ValueError(f"The op table has two rows for {', '.join(sorted(twice))}.")
        table |= group
    return table


def checked(families: Iterable[str]) -> frozenset[str]:
    given, known = frozenset(families), FAMILIES_OF_NAMES | FAMILIES_OF_CALLS
    for family in given - known.keys():
        nearest = difflib.get_close_matches(family, known, n=1, cutoff=0)[0]
        raise ValueError(f"There is no family of ops called {family!r}. Did you mean {nearest!r}?")
    return given
