"""Errors that users can mend, and the wording that helps them to."""

from __future__ import annotations

import difflib
import os
import re
from collections.abc import Iterable

_MOST_CANDIDATES = 5_000


class InputError(ValueError):
    """Bad input. Magics and the command line show the message alone, with no traceback."""


class TensorLookupError(InputError, KeyError):
    """No such tensor, or no value was kept for it."""

    __str__ = ValueError.__str__  # KeyError would put the message in quotes


class ExecutionIndexError(InputError, IndexError):
    """The node did not run that many times."""


def is_strict() -> bool:
    """Whether nbdebug's own faults raise. Otherwise they warn and the user's work goes on."""
    return os.environ.get("NBDEBUG_STRICT", "") not in ("", "0")


def nearest(word: str, choices: Iterable[str], count: int = 3) -> list[str]:
    """The choices most like a word: those that contain it, then near spellings."""
    names = list(dict.fromkeys(choices))
    folded = word.casefold()
    containing = sorted((name for name in names if folded and folded in name.casefold()), key=len)
    spelt = difflib.get_close_matches(word, names[:_MOST_CANDIDATES], count, cutoff=0.6)
    return list(dict.fromkeys([*containing[:count], *spelt]))[:count]


def suggest(word: str, choices: Iterable[str]) -> str:
    """A sentence that offers the nearest choices, or the first few when none is near."""
    names = list(dict.fromkeys(choices))
    if near := nearest(word, names):
        return f"Did you mean {' or '.join(near)}?"
    if not names:
        return "There are none."
    more = f" and {len(names) - 12:,} more" if len(names) > 12 else ""
    return f"Choose from {', '.join(names[:12])}{more}."


def unknown(what: str, word: str, choices: Iterable[str]) -> InputError:
    return InputError(f"Unknown {what} {word!r}. {suggest(word, choices)}")


def compile_regex(pattern: str | None, option: str) -> re.Pattern[str] | None:
    """Compile the user's regex. An empty one counts as not given."""
    if not pattern:
        return None
    try:
        return re.compile(pattern)
    except re.error as error:
        as_glob = re.escape(pattern).replace(r"\*", ".*")
        raise InputError(
            f"{option}: {pattern!r} is not a valid regex ({error}). Did you mean '{as_glob}'?"
        ) from None
