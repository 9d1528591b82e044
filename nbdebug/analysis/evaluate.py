"""`eval`: a Python expression in which back-ticked debug tensor names stand for arrays."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from nbdebug.run.errors import InputError
from nbdebug.run.names import parse_tensor_name
from nbdebug.run.run import Run

# Strings are matched so that a back-tick inside one is left alone.
_PIECE = re.compile(r"""`(?P<name>[^`]*)`|'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|(?P<stray>`)""")
_BARE_NAME = re.compile(r"[A-Za-z_][\w/.]*:\d+(?:\[\d+\])?")
_STRAIGHT = str.maketrans("‘’“”−", "''\"\"-")


def evaluate(run: Run, expression: str, namespace: Mapping[str, Any] | None = None) -> Any:
    """The value of an expression such as "`h:0[3]`.max()", with `np` and `namespace` in scope.

    The expression is run as Python code. The arrays are read-only.
    """
    if not isinstance(run, Run):
        raise InputError(
            f"evaluate takes a Run, not {type(run).__name__}. Record one with %%graphrun -o run."
        )
    scope = {"np": np, **(namespace or {})}
    arrays: dict[str, Any] = {}

    def substitute(match: re.Match[str]) -> str:
        if match["stray"]:
            raise InputError(f"A back-tick in {expression!r} is not closed.")
        if match["name"] is None:
            return match[0]
        name = match["name"].strip()
        if name not in run.aliases or ":" not in name:
            parse_tensor_name(name)
        variable = f"_tensor_{len(arrays)}_"
        value = run[name]  # a view of an array, so that setting its shape leaves the Run as it is
        arrays[variable] = value.view() if type(value) is np.ndarray else value
        return f" {variable} "

    code = _compile(_PIECE.sub(substitute, expression).strip(), expression)
    return eval(code, scope | arrays)


def _compile(text: str, typed: str) -> Any:
    for attempt in (text, text.translate(_STRAIGHT)):
        try:
            return compile(attempt, "<eval>", "eval", dont_inherit=True)
        except (SyntaxError, ValueError) as error:
            reason = getattr(error, "msg", error)
    bare = _BARE_NAME.search(text)
    hint = f" Put tensor names in back-ticks: `{bare[0]}`." if bare else ""
    raise InputError(f"{typed!r} is not a Python expression ({reason}).{hint}")
