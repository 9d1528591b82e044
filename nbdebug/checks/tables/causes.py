"""Why an op on tables gave a gap or an inf that its operands did not have.

A gap is made if its cell had no source, or if all of its sources were present.
"""

from __future__ import annotations

import re
from typing import Any, NotRequired, TypedDict

import numpy as np

from nbdebug import ops
from nbdebug.arrays.census import first_true
from nbdebug.checks.registry import LiveOp, LiveTensor, tensors_in
from nbdebug.checks.tables.arguments import (
    UNMATCHABLE,
    Setting,
    function_name,
    given,
    is_labelled,
    table_of,
    terms_of,
)
from nbdebug.checks.tables.joins import join_of
from nbdebug.checks.tables.keys import Mismatch, commonest, key_text, mismatch
from nbdebug.checks.tables.overlay import overlay
from nbdebug.run.health import first_index
from nbdebug.run.model import Array, Opaque
from nbdebug.run.tables import Axis, Table

_MOST_COLUMNS = 64  # that are looked at cell by cell
_MOST_ROWS = 3  # that are named
_SAMPLE_STATISTICS = ops.members("needs_sample")
# Such as "1,200", "$5" or "12%".
_NUMBER = re.compile(r"\s*[-+(]?\s*[$€£¥]?\s*[-+]?\d[\d,.' ]*\s*[%$€£¥)]?\s*")


class Cause(TypedDict):
    # "arithmetic", "alignment", "lookup", "coercion", "too_little", "design", "data", "callback"
    # or "unknown".
    why: str
    columns: list[str]  # of the result; a Series has one, called ""
    count: int
    first: list[int]
    rows: list[str]  # the labels of the first few
    failed: NotRequired[list[int]]  # how many rows or labels failed, and of how many
    mismatch: NotRequired[Mismatch]
    lacking: NotRequired[int]  # the place among the op's tensors of one that lacks labels
    on: NotRequired[list[str]]  # the keys' columns
    range: NotRequired[list[str]]  # of the coordinate that was interpolated
    is_subset: NotRequired[bool]  # all of that tensor's labels were found
    is_whole: NotRequired[bool]  # a whole column is missing
    is_crosswise: NotRequired[bool]  # a frame's row labels were matched with its columns
    # For arithmetic: each operand's place among the arguments, its value as text, and where it lay.
    values: NotRequired[list[list[Any]]]


class Inquiry:
    """`unexplained` are the result's bad columns that no operand's bad columns lead to."""

    def __init__(
        self, op: LiveOp, result: Table, kind: str, unexplained: list[str], setting: Setting | None
    ) -> None:
        self._op, self._result, self._kind = op, result, kind
        self._unexplained, self._setting = unexplained, setting
        self._bad = op.outputs[0].bad_columns(kind)

    def cause(self) -> Cause | None:
        try:
            return self._by_op()
        except UNMATCHABLE:
            return self._plain("unknown" if self._kind == "nan" else "arithmetic")

    def _by_op(self) -> Cause | None:
        op, node = self._op, self._op.node
        is_gap = self._kind == "nan"
        if is_gap and ops.is_a(node, "side_by_side") and (found := self._side_by_side()):
            return found
        if node.kind == "feed" or ops.is_a(node, "gives_data") or not op.operands:
            return self._plain("data")
        if ops.is_a(node, "elementwise") or self._setting:
            return self._by_cell()
        if not is_gap:
            return self._plain(fallback(op, "inf"))
        if ops.is_a(node, "matches_rows"):
            return self._of_join()
        if function_name(op) == "interp":
            return self._out_of_range() or self._plain("design")
        if function_name(op).startswith("reindex"):
            return self._reindexed()
        if ops.is_a(node, "looks_up", "coerces") and not has_callback(op):
            return self._of_values()
        return self._plain(fallback(op, "nan"))

    def _plain(self, why: str) -> Cause | None:
        """Of all the bad values in the columns that inherited none."""
        names = self._unexplained
        if not names:
            return None
        found = self._at(why, {names[0]: self._mask(names[0])})
        count = sum(self._bad[name] for name in names)
        return found | {"columns": names, "count": count}

    def _mask(self, name: str) -> Array:
        result = self._result
        counts = result.nan if self._kind == "nan" else result.inf
        place = result.places[name]
        if not counts[place]:  # another column of that name has them
            place = next(p for p in np.flatnonzero(counts).tolist() if result.name(p) == name)
        mask = result.column(place).mask(self._kind)
        assert mask is not None
        return mask[0, ...]

    def _at(self, why: str, masks: dict[str, Array]) -> Cause:
        result, (name, mask) = self._result, next(iter(masks.items()))
        place = result.places[name]
        axes = [result.axes[axis] for axis in result.column(place).axes]
        cells = first_true(mask, _MOST_ROWS).tolist()
        places = [np.unravel_index(cell, mask.shape) for cell in cells]
        counts = [int(np.count_nonzero(each)) for each in masks.values()]
        return Cause(
            why=why,
            columns=list(masks),
            count=sum(counts),
            first=list(result.index_of(place, first_index(mask))),
            rows=[labels_text(axes, at) for at in places if axes],
            is_whole=any(count == m.size for count, m in zip(counts, masks.values(), strict=True)),
        )

    def _sources(self, name: str) -> list[Any]:
        op, setting = self._op, self._setting
        if setting is None:
            return terms_of(op)
        target = op.arguments[ops.roles(op.node, op.arguments).target or 0]
        is_old = ops.is_update(op.node) or (setting.rows is not None and self._had(target, name))
        return [target] * is_old + [setting.columns[name]]

    def _had(self, target: LiveTensor, name: str) -> bool:
        before = target.table()
        return name in before.places if before else name in target.bad_columns(self._kind)

    def _by_cell(self) -> Cause | None:
        op, kind, setting = self._op, self._kind, self._setting
        is_arithmetic = ops.is_a(op.node, "elementwise") and ops.operation(op.node) != "Cast"
        names = [name for name in self._bad if setting is None or name in setting.columns]
        fresh, absent, laid = dict[str, Array](), dict[str, Array](), dict[str, Any]()
        for name in names[:_MOST_COLUMNS]:
            sources = self._sources(name)
            if self._is_same_count(name, sources):
                continue
            place, by_row = self._result.places[name], setting is not None
            laid[name] = [
                (each, overlay(op, each, self._result, place, by_row)) for each in sources
            ]
            unknown = [each for each, over in laid[name] if over is None]
            if any(tensor.bad_columns(kind) for tensor in tensors_in(unknown)):
                continue
            known = [over for _, over in laid[name] if over is not None]
            made = self._mask(name)
            for over in known:
                made = made & ~over.mask(kind)
            for over in known if kind == "nan" else ():
                if over.lacking and (lost := made & over.absent & self._chosen(name)).any():
                    absent[name] = absent.get(name, lost) | lost
                made = made & ~over.absent if over.lacking else made
            if made.any() and not (kind == "nan" and self._may_be_misaligned(unknown)):
                fresh[name] = made
        if fresh and is_arithmetic and not (absent and has_literal(op, kind)):
            return self._computed(fresh, laid)
        if absent:
            return self._misaligned(absent, laid, "alignment")
        if fresh:
            return self._at(fallback(op, kind), fresh)
        return self._plain(fallback(op, kind))

    def _is_same_count(self, name: str, sources: list[Any]) -> bool:
        """Whether one operand with the result's own labels accounts for all of a column's."""
        for source in filter(is_labelled, sources):
            counts, table = source.bad_columns(self._kind), source.table()
            if table is None or table.lengths != self._result.lengths:
                continue
            is_by_column = table.has_columns == self._result.has_columns or self._setting
            if is_by_column and counts.get(name if table.has_columns else "") == self._bad[name]:
                return all(a.is_like(b) for a, b in zip(table.axes, self._result.axes, strict=True))
        return False

    def _may_be_misaligned(self, unknown: list[Any]) -> bool:
        """A table that could not be laid over the result may have lacked labels."""
        tables = [each.table() for each in unknown if is_labelled(each)]
        own = {axis.name: axis for axis in self._result.axes}
        axes = (axis for table in tables if table for axis in table.axes)
        return any(not axis.is_like(own.get(axis.name, axis)) for axis in axes)

    def _chosen(self, name: str) -> Array | bool:
        """The rows that a store wrote. If they are not known, the column's old values may tell."""
        setting, op = self._setting, self._op
        if setting is None or setting.rows is None:
            return True
        key = overlay(op, setting.rows, self._result, self._result.places[name], True)
        if key is None or key.block is None or key.block.kind != "b":
            return len(self._sources(name)) > 1
        return key.spread(key.block.filled(False)[0, ...])

    def _computed(self, fresh: dict[str, Array], laid: dict[str, Any]) -> Cause:
        if has_literal(self._op, self._kind):
            return self._at("design", fresh)
        found, name = self._at("arithmetic", fresh), next(iter(fresh))
        at, found["values"] = tuple(first_index(fresh[name])), []
        for argument, over in laid[name]:
            place = next(n for n, each in enumerate(self._op.arguments) if each is argument)
            if over is not None and over.block is not None and over.block.kind in "biuf":
                own = over.own_index(at)
                index = over.table and over.table.index_of(int(over.block.places[0]), own)
                found["values"].append([place, str(over.block.item(own)), index and [*index]])
            elif isinstance(argument, LiveTensor):
                found["values"].append([place, None, None])
        return found

    def _misaligned(self, absent: dict[str, Array], laid: dict[str, Any], why: str) -> Cause:
        result = self._result
        pairs = [pair for name in absent for pair in laid[name] if pair[1] and pair[1].lacking]
        # A Series that was matched with a frame's columns explains more than the frame does.
        argument, over = min(reversed(pairs), key=lambda pair: pair[1].table.has_columns)
        wanted, offered = (axis.as_pandas() for axis in over.lacking)
        if np.ndim(chosen := self._chosen(next(iter(absent)))) == 1:
            wanted = wanted[chosen]
        if wanted.nlevels > offered.nlevels:
            wanted = wanted.droplevel([n for n in wanted.names if n not in offered.names])
        failed = wanted[~wanted.isin(offered)]
        found = mismatch(failed, offered)
        others = [each for each in self._op.operands if is_labelled(each) and each is not argument]
        if others and result.container == "Series" and (other := others[0].table()):
            # The union of two sides' labels may have a dtype that neither had.
            found["dtypes"] = [other.axes[0].dtype, over.table.axes[0].dtype]
        is_alone = all(each is argument for each, _ in pairs)
        is_crosswise = over.lacking[0] is result.names and not over.table.has_columns
        return self._at(why, absent) | {
            "failed": [len(failed), len(wanted)],
            "mismatch": found,
            "lacking": self._op.operands.index(argument),
            "is_subset": bool(is_alone and len(offered) and offered.isin(wanted).all()),
            "is_crosswise": bool(is_crosswise and over.table.axes[0].is_like(result.axes[0])),
        }

    def _reindexed(self) -> Cause | None:
        source, absent, laid = self._op.operands[0], dict[str, Array](), dict[str, Any]()
        for name in list(self._bad)[:_MOST_COLUMNS]:
            over = overlay(self._op, source, self._result, self._result.places[name], False)
            if over and over.lacking and (lost := self._mask(name) & over.absent).any():
                absent[name], laid[name] = lost, [(source, over)]
        if not absent:
            return self._plain("design")
        found = self._misaligned(absent, laid, "lookup")
        return found | {"why": "design"} if found["is_subset"] else found

    def _out_of_range(self) -> Cause | None:
        """xarray's `interp` has no value beyond the ends of a coordinate."""
        op, source = self._op, table_of(self._op.arguments[0])
        for axis in source.axes if source else ():
            wanted = op.value(given(op, axis.name))
            if wanted is None or not axis.has_labels or not axis.length:
                continue
            labels, points = axis.as_pandas(), _index_of(np.ravel(wanted))
            if len(failed := points[(points < labels.min()) | (points > labels.max())]):
                found = self._at("lookup", {name: self._mask(name) for name in self._bad})
                ends = [key_text(labels.min()), key_text(labels.max())]
                found |= {"failed": [len(failed), len(points)], "mismatch": commonest(failed)}
                return found | {"on": [axis.name], "range": ends}
        return None

    def _side_by_side(self) -> Cause | None:
        """Tables of one length were meant to lie row by row, if one has no labels of its own."""
        op, result = self._op, self._result
        is_concat = function_name(op) == "concat"
        sources = list(filter(is_labelled, tensors_in([given(op, "objs", 0, op.arguments)])))
        if len(sources) == 1 and not is_concat and sources[0] is given(op, "data", 0):
            return self._reindexed()
        is_beside = given(op, "axis", 1) in (1, "columns") if is_concat else result.has_columns
        if not is_beside or result.container != "DataFrame" or "join" in op.node.keywords:
            return None
        axes = [(each, table.axes[0]) for each in sources if (table := each.table())]
        odd = next((pair for pair in axes if not pair[1].is_like(axes[0][1])), None)
        if odd is None or result.lengths[0] <= min(axis.length for _, axis in axes):
            return None
        wanted, offered = axes[0][1].as_pandas(), odd[1].as_pandas()
        failed = wanted[~wanted.isin(offered)]
        found = self._at(
            "design", {name: self._mask(name) for name in [*self._bad][:_MOST_COLUMNS]}
        )
        is_counted = any(axis.span == range(axis.length) for axis in (axes[0][1], odd[1]))
        is_mistaken = is_counted or len(failed) == len(wanted)
        if not (len(failed) and is_mistaken and len(wanted) == len(offered)):
            return found
        return found | {
            "why": "alignment",
            "failed": [len(failed), len(wanted)],
            "mismatch": mismatch(failed, offered),
            "lacking": op.operands.index(odd[0]),
        }

    def _of_join(self) -> Cause | None:
        join = join_of(self._op)
        if join is None or join.how not in ("left", "right"):
            return self._plain("design")
        kept, other = (join.left, join.right)[:: 1 if join.how == "left" else -1]
        wanted, offered = kept.keys(), other.keys()
        own = kept.table.places if kept.table.has_columns else ()
        suffix = "_x" if join.how == "left" else "_y"
        names = [n for n in self._bad if n not in own and n.removesuffix(suffix) not in own]
        if not names:
            return self._plain("unknown")
        mask = self._mask(min(names, key=self._bad.__getitem__))
        # With its rows as they were, only those that have a gap can lack a match.
        is_in_order = len(mask) == len(wanted) and not given(self._op, "sort")
        rows = np.flatnonzero(mask) if is_in_order else np.arange(len(wanted))
        rows = rows[~wanted[rows].isin(offered)]
        if not (failed := wanted[rows]).size:
            return self._plain("unknown")
        if is_in_order:
            mask = np.zeros(len(mask), bool)
            mask[rows] = True
        found = self._at("design", {names[0]: mask})
        found |= {"columns": names, "count": len(failed) * len(names)}
        # A key that is itself missing has not failed to match.
        failed = failed if failed.nlevels > 1 else failed.dropna()
        if given(self._op, "indicator") or not len(failed):
            return found
        return found | {
            "why": "lookup",
            "failed": [len(failed), len(wanted)],
            "mismatch": mismatch(failed, offered),
            "lacking": self._op.operands.index(other.operand),
            "on": join.key_names,
        }

    def _of_values(self) -> Cause | None:
        """`map`, `cut` and `to_numeric`, whose every cell comes from the same cell of the first."""
        op, result = self._op, self._result
        source, name = table_of(op.arguments[0]), function_name(op)
        if source is None or source.has_columns or source.shape != result.shape:
            return self._plain("design" if op.operands else "data")
        gaps = source.column(0).mask("nan")
        made = self._mask("") if gaps is None else self._mask("") & ~gaps[0]
        values = _index_of(source.column(0).as_pandas())
        offered = _keys_of(given(op, "arg", 1, given(op, "func"))) if name == "map" else None
        if offered is not None:
            made = made & ~values.isin(offered)
        if not made.any():
            return self._plain("design")
        failed, present = values[made], len(values) - (0 if gaps is None else int(gaps.sum()))
        found = commonest(failed) if offered is None else mismatch(failed, offered)
        if slip := _slip_in(op, failed.unique()[:200]):
            found |= {"near": slip, "is_slip": True}
        why = "coercion" if ops.is_a(op.node, "coerces") else "lookup"
        return self._at(why, {"": made}) | {"failed": [len(failed), present], "mismatch": found}


def _index_of(values: Any) -> Any:
    import pandas as pd

    return pd.Index(values, tupleize_cols=False)


def _keys_of(mapping: Any) -> Any:
    if type(mapping) is list:  # a dict's entries
        keys = [pair[0] for pair in mapping]
        is_known = not any(isinstance(key, Opaque | LiveTensor) for key in keys)
        return _index_of(keys) if is_known else None
    table = table_of(mapping)
    return table and table.axes[0].as_pandas()


def _slip_in(op: LiveOp, failed: Any) -> list[str]:
    """A value that only just failed: a number with a comma in it, or one on the bins' edge."""
    if function_name(op) == "to_numeric":
        numbers = (each for each in failed if isinstance(each, str) and _NUMBER.fullmatch(each))
        return [key_text(each) for each in numbers][:1]
    bins = op.value(given(op, "bins", 1)) if function_name(op) == "cut" else None
    if not isinstance(bins, list | tuple | np.ndarray) or not len(bins):
        return []
    return [key_text(each) for each in failed if each in (bins[0], bins[-1])][:1]


def labels_text(axes: list[Axis], at: Any) -> str:
    texts = [key_text(axis.label(int(place))) for axis, place in zip(axes, at, strict=True)]
    if [axis.name for axis in axes] in (["index"], [""]):
        return texts[0].strip("'") if axes[0].dtype.startswith("datetime") else texts[0]
    return ", ".join(f"{axis.name}={text}" for axis, text in zip(axes, texts, strict=True))


def _leaves(arguments: Any) -> list[Any]:
    if type(arguments) not in (list, tuple):
        return [arguments]
    return [leaf for argument in arguments for leaf in _leaves(argument)]


def has_callback(op: LiveOp) -> bool:
    kinds = (leaf.type_name for leaf in _leaves(op.arguments) if isinstance(leaf, Opaque))
    return any(kind in ("function", "method", "functools.partial") for kind in kinds)


def has_literal(op: LiveOp, kind: str) -> bool:
    test = np.isnan if kind == "nan" else np.isinf
    return any(type(leaf) is float and test(leaf) for leaf in _leaves(op.arguments))


def fallback(op: LiveOp, kind: str) -> str:
    """What the op table says of a bad value that no closer look explains."""
    node = op.node
    if has_callback(op):
        return "callback"
    if node.op_type == "Changed" or node.kind == "final":
        old, new = (tensors[0].table() for tensors in (op.operands, op.outputs))
        is_set = old and new and old.has_columns and old.is_like(new)  # as by `df.x = other`
        return "unknown" if is_set else "data"
    if has_literal(op, kind) or ops.is_a(node, "store", "sets_columns", "move"):
        return "design"
    if ops.operation(node) == "Cast":
        return "data"
    if node.op_type == "eval" and kind == "nan":
        return "callback" if op.operands[0].bad_columns(kind) else "arithmetic"
    if kind == "inf":
        is_text = any(each.layout.dtype in ("object", "str", "string") for each in op.operands)
        return "data" if is_text else "arithmetic"
    if ops.is_a(node, "leaves_gaps", "mends_gaps", "groups"):
        return "design"
    named = {node.op_type, *(leaf for leaf in _leaves(op.arguments) if type(leaf) is str)}
    is_empty = any(0 in each.layout.shape for each in op.operands)
    if is_empty or not _SAMPLE_STATISTICS.isdisjoint(named):
        return "too_little"
    if any(each.bad_columns("inf") for each in op.operands):
        return "arithmetic"
    return "design" if "GroupBy" in node.callee else "unknown"
