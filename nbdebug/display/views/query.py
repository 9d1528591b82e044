"""The table's filter: `dense op:Exp dtype:float32 max>1e3 has_nan -bias`. Every term must hold."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable

import numpy as np
from numpy.typing import NDArray

from nbdebug.analysis.networks import PHASES, layer_of, phase_of
from nbdebug.display import formatting
from nbdebug.display.views.catalog import Catalog, Positions
from nbdebug.display.views.rows import formula
from nbdebug.display.views.statistics import column
from nbdebug.run import filters
from nbdebug.run.errors import InputError, compile_regex, nearest, suggest, unknown
from nbdebug.run.task_queries import device_named, key_test
from nbdebug.run.workers import CPU

Mask = NDArray[np.bool_]
_AROUND_COMPARISON = re.compile(r"\s*([<>]=?|[=!]=|=)\s*")
_IN_BRACKETS = re.compile(r"(?:(?<=shape:)|(?<=task:))\s*[(\[][^)\]]*")
_KEYED = re.compile(r"([A-Za-z_]+):(.*)")


class _Unmatched(InputError):
    """A word that matches nothing in any step, though something near it would."""


def matching(catalog: Catalog, positions: Positions, text: str) -> Positions:
    text = _IN_BRACKETS.sub(lambda match: "".join(match[0].split()), text)
    terms = _AROUND_COMPARISON.sub(r"\1", text).split() if catalog.tensors else []
    for term in sorted(terms, key=_is_condition):  # conditions are the costly ones
        is_negated = term.startswith("-") and len(term) > 1
        try:
            mask = _mask(catalog, positions, term[1:] if is_negated else term)
        except _Unmatched:
            if is_negated:  # there is nothing to leave out
                continue
            raise
        positions = positions[~mask if is_negated else mask]
    return positions


def names_tasks(text: str) -> bool:
    """Whether a filter chooses among the tasks, so that it has to be given them all."""
    return bool(re.search(r"(?:^|\s)-?(?:worker|task):\S", text))


def _is_condition(term: str) -> bool:
    return bool(_AROUND_COMPARISON.search(term)) or term in filters.registered_filters()


def _mask(catalog: Catalog, positions: Positions, term: str) -> Mask:
    keyed = _KEYED.fullmatch(term)
    if keyed and keyed[1] in _KEYS:
        return _KEYS[keyed[1]](catalog, positions, keyed[2])
    if keyed and keyed[2] and not keyed[2][0].isdigit():
        raise unknown("filter key", keyed[1], _KEYS)
    if _is_condition(term):
        return _passes(catalog, positions, filters.resolve_filter(term))
    word = re.sub(r":\d*(\[\d*\]?)?$", "", term).casefold()
    aliased = {node for alias, (node, _) in catalog.run.aliases.items() if word in alias.casefold()}
    hits = [
        word in node.name.casefold() or word in formula(node).casefold() or node.name in aliased
        for node in catalog.nodes
    ]
    if not any(hits):
        known = [*filters.registered_filters(), *catalog.assignments]
        if near := nearest(term, known):
            raise _Unmatched(f"No name, expression or filter has {term!r}. {suggest(term, near)}")
    return _of_nodes(catalog, positions, hits)


def _of_nodes(catalog: Catalog, positions: Positions, hits: Iterable[bool]) -> Mask:
    return np.fromiter(hits, np.bool_)[catalog.node_ids[positions]]


def _by_name(catalog: Catalog, positions: Positions, regex: str) -> Mask:
    pattern = compile_regex(regex, "name")
    hits = (not pattern or bool(pattern.search(node.name)) for node in catalog.nodes)
    return _of_nodes(catalog, positions, hits)


def _by_op(catalog: Catalog, positions: Positions, word: str) -> Mask:
    chosen = _starting_with(word, {node.op_type for node in catalog.nodes}, "op type")
    return _of_nodes(catalog, positions, (node.op_type in chosen for node in catalog.nodes))


def _by_phase(catalog: Catalog, positions: Positions, word: str) -> Mask:
    chosen = _starting_with(word, set(PHASES), "phase")
    return _of_nodes(catalog, positions, (phase_of(node) in chosen for node in catalog.nodes))


def _by_layer(catalog: Catalog, positions: Positions, word: str) -> Mask:
    """Whole parts of the dotted name, so that `layers.1` is not `layers.10`."""
    hits = [f".{word.strip('.')}." in f".{layer_of(node)}." for node in catalog.nodes]
    if word and not any(hits):
        known = sorted({layer_of(node) for node in catalog.nodes} - {""})
        raise _Unmatched(f"No layer is called {word!r}. {suggest(word, known)}".strip())
    return _of_nodes(catalog, positions, (hit or not word for hit in hits))


def _by_worker(catalog: Catalog, positions: Positions, word: str) -> Mask:
    if not word:
        return np.ones(len(positions), np.bool_)
    if (device := device_named(catalog.run, word)) == CPU:
        return ~catalog.of_tasks(lambda task: task.device != CPU)[positions]
    return catalog.of_tasks(lambda task: task.device == device)[positions]


def _by_task(catalog: Catalog, positions: Positions, word: str) -> Mask:
    matches = key_test(word)
    mask = catalog.of_tasks(lambda task: matches(task.key))
    if word and not mask.any():
        raise _Unmatched(f"No task with {word!r} in its key has a record. %watch keeps more.")
    return mask[positions]


def _by_dtype(catalog: Catalog, positions: Positions, word: str) -> Mask:
    known = {name for one in catalog.layouts[0] for name in (one.dtype, one.container) if name}
    chosen = _starting_with(word, known, "dtype")
    return catalog.by_layout(lambda one: one.dtype in chosen or one.container in chosen)[positions]


def _by_shape(catalog: Catalog, positions: Positions, word: str) -> Mask:
    wanted = re.sub("[x,]", "×", word.strip("()[],")) or ("scalar" if word == "()" else "")
    known = sorted({formatting.shape(layout.shape) for layout in catalog.layouts[0]})
    if wanted and wanted not in known:
        raise _Unmatched(f"No tensor has shape {wanted}. {suggest(wanted, known)}")
    mask = catalog.by_layout(lambda layout: wanted in ("", formatting.shape(layout.shape)))
    return mask[positions]


def _starting_with(word: str, choices: set[str], what: str) -> set[str]:
    """The choice that is the word, in any case; failing that, all that begin with it."""
    folded = word.casefold()
    exact = {choice for choice in choices if choice.casefold() == folded}
    chosen = exact or {choice for choice in choices if choice.casefold().startswith(folded)}
    if not chosen:
        raise unknown(what, word, sorted(choices))
    return chosen


def _passes(catalog: Catalog, positions: Positions, tensor_filter: filters.TensorFilter) -> Mask:
    if isinstance(tensor_filter, filters.Condition):
        figures = column(catalog, tensor_filter.statistic, positions)
        signs = "<>" if tensor_filter.comparison == "!=" else tensor_filter.comparison
        threshold = tensor_filter.threshold
        outcomes = {"<": figures < threshold, "=": figures == threshold, ">": figures > threshold}
        return np.asarray(np.any([outcomes[sign] for sign in signs], axis=0))
    if field := filters.health_field(tensor_filter):
        return column(catalog, field, positions) > 0
    try:
        found = [filters.passes(tensor_filter, catalog.tensors[at]) for at in positions.tolist()]
    except Exception as error:
        raise InputError(f"The filter raised {error!r}.") from error
    return np.array(found, bool)


_KEYS: dict[str, Callable[[Catalog, Positions, str], Mask]] = {
    "name": _by_name,
    "op": _by_op,
    "phase": _by_phase,
    "layer": _by_layer,
    "worker": _by_worker,
    "task": _by_task,
    "dtype": _by_dtype,
    "shape": _by_shape,
}
