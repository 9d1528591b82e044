"""Nested lists, tuples and dicts, as fetches and loop variables may be."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any


def flatten(nest: Any) -> list[Any]:
    if isinstance(nest, list | tuple):
        return [leaf for item in nest for leaf in flatten(item)]
    if isinstance(nest, dict):
        return flatten(list(nest.values()))
    return [nest]


def flatten_like(template: Any, nest: Any) -> list[Any]:
    """The leaves of `nest` in the order of `template`'s. A ValueError if their forms differ."""
    if isinstance(template, dict):
        if not isinstance(nest, Mapping) or set(nest) != set(template):
            raise ValueError(f"expected a dict with the keys {list(template)}")
        return flatten_like(list(template.values()), [nest[key] for key in template])
    if isinstance(template, list | tuple):
        if not isinstance(nest, list | tuple) or len(nest) != len(template):
            raise ValueError(f"expected a sequence of {len(template)}")
        return [leaf for pair in zip(template, nest, strict=True) for leaf in flatten_like(*pair)]
    return [nest]


def rebuild(template: Any, leaves: Iterator[Any]) -> Any:
    if isinstance(template, dict):
        return {key: rebuild(item, leaves) for key, item in template.items()}
    if not isinstance(template, list | tuple):
        return next(leaves)
    items = [rebuild(item, leaves) for item in template]
    if hasattr(template, "_fields"):
        return type(template)(*items)
    return items if isinstance(template, list) else tuple(items)
