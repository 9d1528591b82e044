"""The command line's words, checked before the program runs."""

from __future__ import annotations

import os
from argparse import Namespace
from collections.abc import Sequence
from contextlib import suppress

from nbdebug.formats.atomic import writable_path
from nbdebug.magics.flags import add_recording_flags
from nbdebug.magics.words import Parser
from nbdebug.run.errors import InputError, nearest
from nbdebug.testing.outcome import checked_threshold

_PROGRAMS = (".py", ".ipynb")
_USAGE = "%(prog)s [flags] (script.py [args] | -m module [args] | notebook.ipynb | saved.nbdebug)"

PARSER = add_recording_flags(
    Parser(
        "python -m nbdebug",
        "Record a script, a module or a notebook, or open a saved run, and print the verdict.",
        usage=_USAGE,
    )
)
PARSER.add_argument("-m", dest="module", metavar="MODULE", help="run a module, as python -m does")
PARSER.add_argument(
    "--fail_on", metavar="fault|warning", help="exit with 3 for a finding this severe or worse"
)
PARSER.add_argument("--save", metavar="PATH", help="save the Run to this file")
PARSER.add_argument("--html", metavar="PATH", help="write a report that needs no kernel or network")

_NOT_FOR_RECORDING = ("fail_on", "html", "save", "quiet")
_NOT_FOR_NOTEBOOKS = ("times", "no_debug", "profile", "prompt", "inject")


def parse(words: Sequence[str]) -> Namespace:
    """The flags, with the program's `kind` and `target`, and its own arguments as `rest`."""
    at = 0
    while at < len(words) and words[at].startswith("-"):
        flag = PARSER.spelling(words[at])
        at += 2 if PARSER.takes_value(words[at]) else 1
        if flag == "-m":
            break
    arguments = PARSER.parse(words[:at])
    if arguments.module is not None:
        kind, target, rest = "module", arguments.module, words[at:]
    elif at >= len(words):
        raise InputError("Give a script, -m and a module, a notebook or a saved run. See --help.")
    else:
        kind, target, rest = _kind_of(words[at]), words[at], words[at + 1 :]
    if kind in ("notebook", "saved"):  # they take no arguments, so flags may follow them
        arguments = PARSER.parse([*words[:at], *rest])
    _check_flags(arguments, kind)
    _resolve_outputs(arguments, target)
    return Namespace(**vars(arguments), kind=kind, target=target, rest=list(rest))


def read(path: str) -> bytes:
    try:
        with open(path, "rb") as file:
            return file.read()
    except OSError as error:
        folder, name = os.path.split(path)
        others = os.listdir(folder or ".") if os.path.isdir(folder or ".") else []
        near = nearest(name, [o for o in others if o.endswith((*_PROGRAMS, ".nbdebug"))], 1)
        hint = f" Did you mean {os.path.join(folder, near[0])}?" if near else ""
        raise InputError(f"Cannot read {path}: {error.strerror}.{hint}") from None


def _kind_of(path: str) -> str:
    suffix = os.path.splitext(path)[1].lower()
    if suffix == ".ipynb":
        return "notebook"
    if os.path.isdir(path):
        return "saved"
    if os.path.isfile(path):  # a pipe can be read only once
        with suppress(OSError), open(path, "rb") as file:  # `read` says why it cannot
            if suffix == ".nbdebug" or file.read(4) == b"PK\3\4":
                return "saved"
    return "script"


def _check_flags(arguments: Namespace, kind: str) -> None:
    given = [name for name, value in vars(arguments).items() if value not in (None, False)]
    for name in given:
        if kind == "saved" and name not in _NOT_FOR_RECORDING:
            raise InputError(f"--{name} is for recording, and a saved run has been recorded.")
        if kind == "notebook" and name in _NOT_FOR_NOTEBOOKS:
            raise InputError(f"--{name} is for one cell. Begin it with `%%graphrun --{name}`.")
    if arguments.fail_on is not None:
        checked_threshold(arguments.fail_on)
        if arguments.profile or arguments.no_debug:
            raise InputError("--fail_on needs checked values, and -p and -n check none.")


def _resolve_outputs(arguments: Namespace, target: str) -> None:
    """The program may change folder, and a path that cannot be written should not cost its run."""
    taken = {os.path.realpath(target): "the input"}
    for name in ("save", "html"):
        if (given := getattr(arguments, name)) is None:
            continue
        path = writable_path(given)
        if path in taken or path.lower().endswith(_PROGRAMS):
            what = taken.get(path, "a program")
            raise InputError(f"--{name} {given} would overwrite {what}. Give it a path of its own.")
        taken[path] = f"the file of --{name}"
        setattr(arguments, name, path)
