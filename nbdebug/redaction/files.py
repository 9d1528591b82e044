"""Files go by their labels, since a path holds the names of its user and folders."""

from __future__ import annotations

import linecache
import re
from collections.abc import Callable
from dataclasses import replace

from nbdebug.run.run import Run
from nbdebug.run.source import Frame, Source, Span, label_of
from nbdebug.run.withheld import BLANK
from nbdebug.run.workers import Task

_PATH = re.compile(
    r"(?<![\w.])(?:\w+://|~?/(?!job:|/?\s)|[A-Za-z]:\\)(?:[^\s/\\]+(?: \S+?)*?[/\\])*\S*"
)
_KEY_NUMBER = re.compile(r"""\d+(?=['"])""")


def base_name(path: str) -> str:
    return re.split(r"[/\\]", path)[-1]


def without_folders(text: str) -> str:
    return _PATH.sub(lambda path: BLANK * 3 if "://" in path[0] else base_name(path[0]), text)


def hide_paths(run: Run) -> None:
    """Put a label in the place of each path. The Run's nodes and loops are changed."""
    run.sources = {file: Source(base_name(s.label), s.text) for file, s in run.sources.items()}
    labels: dict[str, str] = {}
    taken: set[str] = set()

    def label(file: str) -> str:
        if file not in labels:
            # A cell's file name is a hash of its text, against which a guess could be tried.
            name = run.sources[file].label if file in run.sources else base_name(label_of(file))
            while name in taken:
                name = f"{len(taken)}/{name}"
            labels[file] = name
            taken.add(name)
        return labels[file]

    _rename(run, label)
    _shorten_keys(run)


def _shorten_keys(run: Run) -> None:
    """Dask names some arrays, and so their tasks, after the folder that they are read from."""

    def short(task: Task) -> Task:
        return task._replace(key=without_folders(task.key))

    for loop in run.loops:
        loop.tasks = {number: short(task) for number, task in loop.tasks.items()}
    run.workers = [replace(each, slowest=tuple(map(short, each.slowest))) for each in run.workers]
    for attributes in (node.attributes for node in run.nodes.values()):
        if "lazy" in attributes:
            attributes["lazy"] = without_folders(attributes["lazy"])
        if "bad_task_keys" in attributes:
            attributes["bad_task_keys"] = list(map(without_folders, attributes["bad_task_keys"]))


def restore_paths(run: Run) -> None:
    """Give its path back to each source that is the text of a cell or file of this process."""
    known = {file: entry[2] for file, entry in linecache.cache.copy().items() if len(entry) == 4}
    paths: dict[str, str] = {}
    for name, source in run.sources.items():
        if base_name(name) != source.label or name in known:
            continue
        alike = [file for file, lines in known.items() if _could_be(source, lines)]
        if len(alike) > 1 or not source.label.startswith("Cell "):
            alike = [file for file in alike if label_of(file) == source.label]
        if len(alike) == 1 and alike[0] not in (*paths.values(), *run.sources):
            paths[name] = alike[0]
    if paths:
        _rename(run, lambda file: paths.get(file, file))


def _could_be(source: Source, lines: list[str]) -> bool:
    if not 0 <= len(source.lines) - len(lines) <= 1:
        return False
    pairs = zip(source.lines, (line.rstrip("\r\n") for line in lines), strict=False)
    return all(not kept or kept == whole or _is_blanked(kept, whole) for kept, whole in pairs)


def _is_blanked(kept: str, whole: str) -> bool:
    if len(kept) != len(whole):
        return False
    # Digits stand in only for a key, so they come just before a quote.
    pairs = zip(_KEY_NUMBER.sub(lambda m: BLANK * len(m[0]), kept), whole, strict=True)
    return all(ours == theirs or ours in (BLANK, " ") for ours, theirs in pairs)


def _rename(run: Run, name: Callable[[str], str]) -> None:
    frames: dict[Frame, Frame] = {}

    def stack(old: tuple[Frame, ...]) -> tuple[Frame, ...]:
        for frame in old:
            if frame not in frames:
                frames[frame] = frame._replace(file=name(frame.file))
        return tuple(map(frames.__getitem__, old))

    def span(old: Span | None) -> Span | None:
        return old and Span(name(old.file), *old[1:])

    sources = {name(file): source for file, source in run.sources.items()}
    for node in run.nodes.values():
        node.span, node.stack = span(node.span), stack(node.stack)
    for loop in run.loops:
        loop.span = span(loop.span)
    run.line_costs = run.line_costs and run.line_costs.with_stacks(stack)
    run.failure = run.failure and replace(run.failure, stack=stack(run.failure.stack))
    run.unchecked = [replace(each, file=each.file and name(each.file)) for each in run.unchecked]
    run.sources = sources
