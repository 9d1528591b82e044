"""`%tfdbg compare`: the last run against another, or against itself at another precision."""

from __future__ import annotations

import os
import shlex
from collections.abc import Mapping, Sequence
from typing import Any
from zipfile import BadZipFile

import numpy as np

import nbdebug
from nbdebug.display.show import show
from nbdebug.magics.words import Parser, variable_name
from nbdebug.run.errors import InputError, suggest
from nbdebug.run.run import Run

_PARSER = Parser("%tfdbg compare", "Find where this run and another first differ.")
_PARSER.add_argument(
    "sides",
    nargs="*",
    metavar="RUN",
    help="a variable with a Run or a dict of arrays, a saved run, or a .npz file. "
    "One is compared with the last run; two with each other",
)
_PARSER.add_argument(
    "--tolerance", type=float, help="the error allowed, relative to a tensor's largest value"
)
_PARSER.add_argument(
    "--precision",
    metavar="DTYPE",
    help="compare a step with itself in float16, bfloat16, float32 or float64",
)
_PARSER.add_argument("--step", type=int, help="the step for --precision")
_PARSER.add_argument("--loop", type=int, metavar="LINE", help="the loop that --step counts")
_PARSER.add_argument("-o", "--output", metavar="VAR", help="put the result in this variable")


def compare_command(run: Run | None, words: Sequence[str], namespace: dict[str, Any]) -> None:
    given = _PARSER.parse(words)
    variable_name(given.output)
    result = (_precision if given.precision else _comparison)(run, given, namespace)
    if given.output:
        namespace[given.output] = result
    show(result)


def _comparison(run: Run | None, given: Any, namespace: dict[str, Any]) -> Any:
    if given.step is not None or given.loop is not None:
        raise InputError("--step and --loop go with --precision. A comparison covers every step.")
    if not 1 <= len(given.sides) <= 2:
        raise InputError(
            "Name one run to compare the last run with, or two runs. Keep a run with "
            f"`%%graphrun -o before`, then use `%tfdbg compare before`. {_choices('', namespace)}"
        )
    sides = [side_named(word, namespace) for word in given.sides]
    if len(sides) == 1:
        if sides[0] is _last(run):
            raise InputError(f"{given.sides[0]} is the last run itself. Name an earlier one.")
        sides.append(run)
    comparison = nbdebug.compare(*sides, tolerance=given.tolerance)
    labels = [*map(os.path.basename, given.sides), "the last run"]
    comparison.labels = labels[0], labels[1]
    if all(isinstance(side, Run) and side.mode == "profile" for side in sides):
        command = f"%tfprof compare {shlex.join(given.sides)}"
        comparison.notes.append(f"`-p` keeps no values. To compare the times, run `{command}`.")
    return comparison


def _precision(run: Run | None, given: Any, namespace: dict[str, Any]) -> Any:
    if len(given.sides) > 1 or given.tolerance is not None:
        raise InputError("--precision takes at most one run, and no --tolerance.")
    subject = side_named(given.sides[0], namespace) if given.sides else _last(run)
    return nbdebug.check_precision(subject, dtype=given.precision, step=given.step, loop=given.loop)


def _last(run: Run | None) -> Run:
    if run is None:
        raise InputError("There is no last run. Record a cell with %%graphrun first.")
    return run


def side_named(word: str, namespace: dict[str, Any]) -> Any:
    if isinstance(namespace.get(word), Run | Mapping):
        return namespace[word]
    path = os.path.expanduser(word)
    if os.path.exists(path):
        return _arrays_or_run(path)
    is_variable = word in namespace
    what = f"of type {type(namespace[word]).__name__}" if is_variable else "no variable or file"
    raise InputError(
        f"{word} is {what}, and compare needs a Run or a dict of arrays. "
        + _choices(word, namespace)
    )


def _arrays_or_run(path: str) -> Any:
    try:
        return nbdebug.load_run(path)
    except InputError:
        if not path.lower().endswith(".npz"):
            raise
    try:
        with np.load(path, allow_pickle=False) as arrays:
            return dict(arrays)
    except (BadZipFile, EOFError, OSError, TypeError, ValueError):
        raise InputError(f"Cannot read {path}. Write it with np.savez(path, **arrays).") from None


def _choices(word: str, namespace: dict[str, Any]) -> str:
    runs = [name for name, value in namespace.items() if isinstance(value, Run) and name[0] != "_"]
    return suggest(word, runs) if runs else "No variable holds a Run."
