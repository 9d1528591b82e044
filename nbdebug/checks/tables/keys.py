"""Describing keys or labels that failed to match, with a near match if there is one."""

from __future__ import annotations

import datetime
import difflib
import re
import unicodedata
from contextlib import suppress
from typing import Any, NotRequired, TypedDict

import numpy as np

from nbdebug.run.labels import key_text

_MOST_NAMED = 3
_MOST_TRIED, _MOST_OFFERED = 200, 50_000  # distinct keys
_NEAR = 0.05  # of the usual step between labels


class Mismatch(TypedDict):
    keys: list[list[Any]]  # the commonest that failed, each as text and with its count
    distinct: int
    dtypes: list[str]  # of the keys that were wanted, and of those on offer
    near: NotRequired[list[str]]  # one of each
    is_slip: NotRequired[bool]  # those two differ only in case, spacing, type or rounding


def mismatch(failed: Any, offered: Any) -> Mismatch:
    """Both are new pandas Indexes."""
    found = commonest(failed)
    found["dtypes"].append(dtype_of(offered))
    if {failed.dtype.kind, offered.dtype.kind} <= set("iu"):  # no integer is nearly another
        return found
    tried, offered = failed.unique()[:_MOST_TRIED].dropna(), offered.unique().dropna()
    if not (len(tried) and len(offered)):
        return found
    slip = _rounded(tried, offered) or _respelt(tried, offered[:_MOST_OFFERED])
    if near := slip or _misspelt(tried[:_MOST_NAMED], offered[:_MOST_TRIED]):
        texts = list(map(key_text, near))
        if texts[0] == texts[1]:  # all of a float32's digits show how it differs from a double
            texts = [key_text(float(key) if isinstance(key, np.floating) else key) for key in near]
        found["near"], found["is_slip"] = texts, bool(slip)
    return found


def commonest(keys: Any) -> Mismatch:
    counts = keys.value_counts(dropna=False, sort=False)
    numbers = counts.to_numpy(np.int64)  # a category that does not occur has 0
    firsts = np.argsort(-numbers, kind="stable")[:_MOST_NAMED].tolist()
    listed = [[key_text(counts.index[at]), int(numbers[at])] for at in firsts if numbers[at]]
    return Mismatch(keys=listed, distinct=int(np.count_nonzero(numbers)), dtypes=[dtype_of(keys)])


def dtype_of(index: Any) -> str:
    return ", ".join(map(str, index.dtypes if index.nlevels > 1 else [index.dtype]))


def _rounded(tried: Any, offered: Any) -> tuple[Any, Any] | None:
    """For floats and times: most that failed lie much nearer to a label than labels do."""
    kinds = {index.dtype.kind for index in (tried, offered)}
    if not (kinds == {"M"} or ("f" in kinds and kinds <= {"f", "i", "u"})):
        return None
    offered = offered.sort_values()
    points, known = (
        index.as_unit("us").asi8 if "M" in kinds else index.to_numpy(float)
        for index in (tried, offered)
    )
    with np.errstate(all="ignore"):
        step = (
            np.median(np.diff(known)) if len(known) > 1 else abs(known[0]) * 1e-5 * ("f" in kinds)
        )
        after = np.searchsorted(known, points).clip(0, len(known) - 1)
        before = (after - 1).clip(0)
        nearest = np.where(abs(known[before] - points) < abs(known[after] - points), before, after)
        is_near = abs(known[nearest] - points) <= _NEAR * step
    at = int(is_near.argmax())
    return (tried[at], offered[nearest[at]]) if 2 * is_near.sum() > len(points) else None


def _respelt(tried: Any, offered: Any) -> tuple[Any, Any] | None:
    if {index.dtype.kind for index in (tried, offered)} <= set("iuf"):
        return None
    known = {_essence(key): key for key in offered}
    return next(((key, known[_essence(key)]) for key in tried if _essence(key) in known), None)


def _essence(key: Any) -> Any:
    """A key apart from its case, spacing, accents and type."""
    if type(key) is tuple:
        return tuple(map(_essence, key))
    if isinstance(key, datetime.datetime):
        key = str(key.replace(tzinfo=None)).removesuffix(" 00:00:00")
    text = unicodedata.normalize("NFKD", str(key)).casefold()
    with suppress(ValueError):
        return int(text.removesuffix(".0"))
    return re.sub(r"[\s_\u0300-\u036f]+", "", text)


def _misspelt(tried: Any, offered: Any) -> tuple[Any, Any] | None:
    texts = [key for key in offered if isinstance(key, str)]
    for key in tried:
        if isinstance(key, str) and not re.search(r"\d", key):  # "store_11" is not "store_12"
            for near in difflib.get_close_matches(key, texts, 1, 0.8):
                return key, near
    return None
