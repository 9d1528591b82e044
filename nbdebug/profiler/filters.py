"""The tests that options put to a row, and the order that they put rows in."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from functools import cache
from operator import attrgetter

from nbdebug.profiler.model import Row
from nbdebug.profiler.options import EVERYTHING, FIGURES, SIZES, Options
from nbdebug.profiler.workers import OTHER_TASKS


def name_test(patterns: tuple[str, ...]) -> Callable[[str], bool]:
    """Whether any of the regexes matches a whole name."""
    if not patterns:
        return _never
    if patterns == EVERYTHING:
        return _always
    matchers = [re.compile(pattern).fullmatch for pattern in patterns]

    def matches(name: str) -> bool:
        return any(fullmatch(name) for fullmatch in matchers)

    return matches


def account_test(options: Options) -> Callable[[tuple[str, ...]], bool]:
    """Whether a node with these types counts."""
    matches = name_test(options.account_type_regexes)

    @cache
    def is_accounted(types: tuple[str, ...]) -> bool:
        return any(map(matches, types))

    return is_accounted


def show_test(options: Options) -> Callable[[Row], bool]:
    """Whether a row passes the thresholds and the show and hide regexes."""
    shows, hides = name_test(options.show_name_regexes), name_test(options.hide_name_regexes)
    limits = [(attrgetter(path), least) for path, least in _thresholds(options) if least > 0]

    def is_shown(row: Row) -> bool:
        if limits and any(figure(row) < least for figure, least in limits):
            return False
        return shows(row.name) and not hides(row.name)

    return is_shown


def sort_rows(rows: list[Row], options: Options) -> None:
    """Sort in place. Ties keep their order."""
    view, order = options.command, options.order_by
    if order == "name" and view in ("code", "lines"):
        rows.sort(key=_source_order)
        return
    if order == "name" and view in ("layer", "worker"):  # the model's order, or the workers'
        return
    if order == "name":
        path = "name"
    elif view == "lines" and order in (*SIZES, "occurrence"):
        path = "total.added_bytes" if order in SIZES else "total.hits"
    elif order == "occurrence":
        path = "self.defined" if view in ("op", "code") else "total.runs"
    else:
        path = f"self.{order}" if view == "op" else f"total.{order}"
    rows.sort(key=attrgetter(path), reverse=order != "name")
    if view == "worker":
        rows.sort(key=lambda row: row.nodes[0].op == OTHER_TASKS)


def _source_order(row: Row) -> tuple[str, int, str]:
    """By line where the source is shown. Otherwise as tfprof does, which puts 10 before 2."""
    site = row.site
    return (f"{site.label}:", site.line, row.name) if site and site.source else (row.name, 0, "")


def _thresholds(options: Options) -> Iterable[tuple[str, int]]:
    view = options.command
    is_of_nodes = view not in ("code", "layer", "lines")
    for figure in FIGURES:
        on_self = view == "op" or (is_of_nodes and figure in ("params", "float_ops"))
        yield f"{'self' if on_self else 'total'}.{figure}", getattr(options, f"min_{figure}")
    if is_of_nodes:
        yield "self.defined" if view == "op" else "self.runs", options.min_occurrence


def _always(name: str) -> bool:
    return True


def _never(name: str) -> bool:
    return False
