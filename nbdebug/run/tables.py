"""Tables, labelled arrays and sparse matrices, as columns of plain arrays with labels.

An adapter describes a live value as a Table on that value's own memory. A Run holds copies.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from nbdebug.run.interrupts import in_own_context

Array: TypeAlias = NDArray[Any]

WITH_COLUMNS = ("DataFrame", "Dataset")  # the last axis of their shape counts columns
LABELLED = (*WITH_COLUMNS, "Series", "DataArray", "Index", "Array")  # any other is sparse
# Gaps with these causes are no finding while they stay in tables, and no filter stops for them.
EXPECTED_CAUSES = ("data", "design", "callback")
_MOST_DENSE = 1 << 22  # elements


class Block:
    """Columns of one dtype. The first axis of `values` counts them, and `axes` names the rest."""

    _fields = ("dtype", "places", "values", "gaps", "axes")
    dtype: str  # as its library names it
    places: Array  # among the table's columns
    values: Array
    gaps: Array | None  # true where a value is missing, if NaN or NaT cannot say so
    axes: tuple[int, ...]

    def __init__(
        self,
        dtype: str,
        places: Array,
        values: Array,
        gaps: Array | None = None,
        axes: tuple[int, ...] = (0,),
    ) -> None:
        self.dtype, self.places, self.axes = dtype, places, axes
        self.values, self.gaps = values, gaps

    @property
    def kind(self) -> str:
        """As in `np.dtype.kind`."""
        return self.values.dtype.kind

    @property
    def is_plain(self) -> bool:
        """Whether `values` says it all."""
        return self.kind != "O" and self.gaps is None

    @property
    def nbytes(self) -> int:
        return self.values.nbytes

    def mask(self, kind: str) -> Array | None:
        """Where it has "nan", meaning any gap, or "inf". None if it can have neither."""
        values, gaps = self.values, self.gaps
        if kind == "inf":
            found = np.isinf(values) if self.kind in "fc" else None
            return found if found is None or gaps is None else found & ~gaps
        if self.kind not in "fcmM":
            return gaps
        found = np.isnat(values) if self.kind in "mM" else np.isnan(values)
        return found if gaps is None else found | gaps

    def column(self, at: int) -> Block:
        """One of its columns, on the same memory."""
        if len(self.places) == 1:
            return self
        one = slice(at, at + 1)
        gaps = None if self.gaps is None else self.gaps[one]
        return Block(self.dtype, self.places[one], self.values[one], gaps, self.axes)

    def copy(self, rows: Array | None = None) -> Block:
        """Of all rows, or of those at some positions."""
        values, gaps = (
            None if array is None else array.copy("K") if rows is None else array[:, rows]
            for array in (self.values, self.gaps)
        )
        assert values is not None
        values.setflags(write=False)
        return Block(self.dtype, self.places.copy(), values, gaps, self.axes)

    def filled(self, filler: Any) -> Array:
        return self.values if self.gaps is None else np.where(self.gaps, filler, self.values)

    def item(self, at: Sequence[int]) -> Any:
        """One value of its first column, or None for a gap that is no NaN."""
        index = (0, *at)
        return None if self.gaps is not None and self.gaps[index] else self.values[index]

    def as_pandas(self) -> Any:
        """Its first column as an array that pandas takes."""
        import pandas as pd

        values = self.values[0]
        if self.is_plain:
            return values
        items = values.astype(object)
        if self.gaps is not None:
            items[self.gaps[0]] = None
        try:
            is_text = self.dtype == "str" and pd.__version__.startswith("2.")
            return items if self.dtype == "object" or is_text else pd.array(items, self.dtype)
        except (ImportError, NotImplementedError, TypeError, ValueError):
            return items  # a dtype that cannot be made from its name, or from text


class Axis:
    """A dimension and its labels: those of `levels`, or else of `span`, or else none."""

    _fields = ("name", "length", "span", "levels", "level_names")
    name: str
    length: int
    span: range | None
    levels: tuple[Block, ...]  # one column each
    level_names: tuple[Any, ...]

    def __init__(
        self,
        name: str,
        length: int,
        span: range | None = None,
        levels: tuple[Block, ...] = (),
        level_names: tuple[Any, ...] = (),
    ) -> None:
        self.name, self.length, self.span = name, length, span
        self.levels, self.level_names = levels, level_names

    @property
    def has_labels(self) -> bool:
        return self.span is not None or bool(self.levels)

    @property
    def dtype(self) -> str:
        return ", ".join(level.dtype for level in self.levels) or "int64"

    def label(self, at: int) -> Any:
        if not self.levels:
            return at if self.span is None else self.span[at]
        items = tuple(plain(level.item([at])) for level in self.levels)
        return items[0] if len(items) == 1 else items

    def texts(self) -> list[str]:
        return [label_text(self.label(at)) for at in range(self.length)]

    def copy(self, rows: Array | None = None) -> Axis:
        if rows is not None and not self.levels:
            span = self.span or range(self.length)
            numbers = Block("int64", FIRST, (span.start + span.step * rows)[None])
            return Axis(self.name, len(rows), None, (numbers,), self.level_names)
        levels = tuple(level.copy(rows) for level in self.levels)
        length = self.length if rows is None else len(rows)
        return Axis(self.name, length, self.span, levels, self.level_names)

    def is_like(self, other: Axis) -> bool:
        """Whether both have the same labels in the same order. No labels fit any."""
        if self.length != other.length or not (self.has_labels and other.has_labels):
            return self.length == other.length
        if not (self.levels or other.levels):
            return self.span == other.span
        mine, theirs = self._arrays(), other._arrays()
        return len(mine) == len(theirs) and all(map(_same_labels, mine, theirs))

    def _arrays(self) -> list[Array]:
        return [level.values[0] for level in self.levels] or [np.array(self.span)]

    def as_pandas(self) -> Any:
        """A new Index, so that looking labels up leaves no hash table in the program's own."""
        import pandas as pd

        names = self.level_names or [None]
        arrays = [level.as_pandas() for level in self.levels]
        if len(arrays) > 1:
            return pd.MultiIndex.from_arrays(arrays, names=names)
        labels = arrays[0] if arrays else self.span or range(self.length)
        return pd.Index(labels, name=names[0], tupleize_cols=False)


@dataclass(eq=False)
class Table:
    container: str  # its class, such as "DataFrame", "DataArray" or "csr_array"
    lengths: tuple[int, ...]  # of its axes, however little of it was kept
    axes: tuple[Axis, ...]
    names: Axis  # of its columns; a Series or a DataArray has one
    blocks: tuple[Block, ...]
    # For each column, and of all rows.
    nan: Array = field(default_factory=lambda: NO_COUNTS)
    inf: Array = field(default_factory=lambda: NO_COUNTS)
    # A sparse matrix has one column, with a row for each stored entry. These say where they lie.
    coordinates: Array | None = None
    stored: int = 0
    # An excerpt has the first rows, some bad ones, and every `stride`th.
    kept: Array | None = None
    stride: int = 1

    @property
    def has_columns(self) -> bool:
        return self.container in WITH_COLUMNS

    @property
    def is_sparse(self) -> bool:
        return self.container not in LABELLED

    @property
    def shape(self) -> tuple[int, ...]:
        return (*self.lengths, self.names.length) if self.has_columns else self.lengths

    def is_like(self, other: Table) -> bool:
        """Whether both have the same labels in the same places."""
        if (self.container, self.shape) != (other.container, other.shape):
            return False
        pairs = [
            *zip(self.axes, other.axes, strict=True),
            *[(self.names, other.names)] * self.has_columns,
        ]
        return all(mine.name == theirs.name and mine.is_like(theirs) for mine, theirs in pairs)

    @cached_property
    def long_columns(self) -> dict[Any, Any]:
        """What was counted of a live table's long columns, by their memory."""
        return {}

    @cached_property
    def _places(self) -> dict[int, tuple[Block, int]]:
        return {p: (b, at) for b in self.blocks for at, p in enumerate(b.places.tolist())}

    def column(self, place: int) -> Block:
        block, at = self._places[place]
        return block.column(at)

    def name(self, place: int) -> str:
        """A column's label as text. Only a DataFrame's and a Dataset's columns have one."""
        return label_text(self.names.label(place)) if self.has_columns else ""

    @cached_property
    def places(self) -> dict[str, int]:
        """The first column of each name."""
        texts = self.names.texts() if self.has_columns else [""] * self.names.length
        return {texts[place]: place for place in reversed(range(len(texts)))}

    def bad_columns(self, kind: str) -> dict[str, int]:
        """How many of "nan" or "inf" there are under each name that has any."""
        counts, found = self.nan if kind == "nan" else self.inf, dict[str, int]()
        for place in np.flatnonzero(counts).tolist():
            found[self.name(place)] = found.get(self.name(place), 0) + int(counts[place])
        return found

    def index_of(self, place: int, at: Sequence[int]) -> tuple[int, ...]:
        """Where an element of a column lies in `shape`."""
        if self.coordinates is not None:
            return tuple(self.coordinates[:, at[0]].tolist())
        known = dict(zip(self.column(place).axes, map(int, at), strict=True))
        index = tuple(known.get(axis, 0) for axis in range(len(self.lengths)))
        return (*index, place) if self.has_columns else index

    def first_of(self, place: int, mask: Array) -> tuple[int, ...]:
        """Where the first true cell of a column's mask lies in `shape`."""
        at = np.unravel_index(int(mask.argmax()), mask.shape[1:])
        if self.kept is not None and self.coordinates is None:
            at = (self.kept[at[0]],)
        return self.index_of(place, list(map(int, at)))

    @property
    def array(self) -> Array | None:
        """All of it as one array of its shape, where that takes no copy."""
        if len(self.blocks) != 1 or self.is_sparse or self.kept is not None:
            return None
        block = self.blocks[0]
        if not block.is_plain or self.container == "Dataset":
            return None
        if not self.has_columns:
            return block.values[0, ...]
        return block.values.T if (np.diff(block.places) > 0).all() else None

    @property
    def missing(self) -> str:
        """Why it has no `array`: a key of lookup.WHY_MISSING."""
        return "" if self.array is not None else "columns" if self.kept is None else "excerpt"

    @in_own_context
    def dense(self) -> Array | None:
        """All of it as one array of numbers, with 0 for a masked one; None if it is no such."""
        blocks = self.blocks
        if self.kept is not None or self.container == "Dataset" or not blocks:
            return None
        if (array := self.array) is not None or any(b.kind not in "biufc" for b in blocks):
            return array
        if self.is_sparse and math.prod(self.shape) > _MOST_DENSE:
            return None
        dense = np.zeros(self.shape, np.result_type(*(block.values for block in blocks)))
        for block in blocks:
            if self.coordinates is not None:
                with np.errstate(all="ignore"):
                    np.add.at(dense, tuple(self.coordinates), block.values[0])
            elif self.has_columns:
                dense[:, block.places] = block.filled(False).T
            else:
                dense[...] = block.filled(False)[0]
        return dense

    def numbers(self, kinds: str = "biufc") -> Array:
        """The values of its numeric columns, with NaN for gaps, in no particular shape."""
        if (array := self.array) is not None:
            return array
        parts = [block.filled(np.nan).ravel() for block in self.blocks if block.kind in kinds]
        return np.concatenate(parts) if parts else np.zeros(0)


FIRST: Array = np.zeros(1, np.intp)  # the places of a block that is the only column
NO_COUNTS: Array = np.zeros(0, np.int64)


def plain(item: Any) -> Any:
    """A label or a cell as a Python number or text, or None."""
    if not isinstance(item, np.generic):
        return item
    if isinstance(item, np.datetime64):
        return None if np.isnat(item) else np.datetime_as_string(item, "auto").replace("T", " ")
    if isinstance(item, np.timedelta64):
        return None if np.isnat(item) else str(item.astype("m8[us]").item())
    if isinstance(item, np.float16 | np.float32):
        return float(str(item))  # 60.1, and not the double 60.099998474121094
    return item.item()


def label_text(label: Any) -> str:
    return ", ".join(map(label_text, label)) if type(label) is tuple else str(plain(label))


def labels_of(columns: Sequence[str], rows: Sequence[str]) -> dict[str, list[str]]:
    """A finding's `labels`."""
    both = {"columns": [name for name in columns if name], "rows": [row for row in rows if row]}
    return {key: texts for key, texts in both.items() if texts}


def _same_labels(first: Array, second: Array) -> bool:
    is_dated = [array.dtype.kind in "mM" for array in (first, second)]
    if is_dated[0] != is_dated[1]:
        return False
    return bool(np.all((first == second) | ((first != first) & (second != second))))
