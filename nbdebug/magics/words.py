"""Splitting and parsing a magic's line as people type it. Nothing here needs IPython."""

from __future__ import annotations

import argparse
import keyword
import re
from collections.abc import Sequence
from typing import Any, NoReturn

from nbdebug.run.errors import InputError, suggest

_QUOTES = {"'": "'", '"': '"', "‘": "’", "“": "”", "’": "’", "”": "”"}
_DASHES = {"—": "--", "–": "-", "−": "-"}  # what editors and web pages make of hyphens
_NUMBER = re.compile(r"-\.?\d")
_OPEN_CONDITION = re.compile(r"(?:-f|--till_filter_pass|--tensor_filter)=\w+([<>=!]*)")


class Word(str):
    """A word of a command line, which remembers whether any of it was in quotes."""

    quoted = False
    start = end = 0  # its place in the line


def split_words(line: str) -> list[Word]:
    """Split at white space, except inside quotes or brackets. Backslashes stay, for regexes.

    A quote counts only at the start of a word or after `=`, and a `#` there starts a comment.
    """
    words, at = [], 0
    while at < len(line):
        if line[at].isspace():
            at += 1
        elif line[at] == "#":
            break
        else:
            word, at = _read_word(line, at)
            words.append(word)
    return words


def _read_word(line: str, at: int) -> tuple[Word, int]:
    text, depth, quoted, start = "", 0, False, at
    while at < len(line) and (depth or not line[at].isspace()):
        character = line[at]
        if character in _QUOTES and not depth and (not text or text.endswith("=")):
            end = line.find(_QUOTES[character], at + 1)
            if end < 0:  # an editor may curl only one of a pair
                family = "'‘’" if character in "'‘’" else '"“”'
                end = next((i for i in range(at + 1, len(line)) if line[i] in family), -1)
            if end < 0:
                raise InputError(f"The quote in {line[at:].strip()} is not closed.")
            text, at, quoted = text + line[at + 1 : end], end + 1, True
            continue
        if not text.endswith("\\"):
            opens = character in "[(" and re.search(r"[\])]", line[at:])
            depth = depth + 1 if opens else max(depth - (character in "])"), 0)
        text, at = text + character, at + 1
    word = Word(text)
    word.quoted, word.start, word.end = quoted, start, at
    return word, at


def _continues_condition(argument: str, word: str) -> bool:
    """Whether a word is the rest of a filter typed with spaces, as in `-f max > 1e3`."""
    match = _OPEN_CONDITION.fullmatch(argument)
    return match is not None and bool(match[1] or word[:1] in ("<", ">", "=", "!"))


def variable_name(name: str | None) -> str | None:
    """The variable that is to hold a result, if one was named."""
    if name is not None and (not name.isidentifier() or keyword.iskeyword(name)):
        raise InputError(f"The result needs a variable's name, such as run, not {name!r}.")
    return name


class HelpRequested(Exception):
    """`--help` was given. The message is the help."""


class Parser(argparse.ArgumentParser):
    """argparse with one-line errors that offer the nearest flag, and forgiving spellings."""

    def __init__(self, prog: str, description: str, **more: Any) -> None:
        self.flags: list[str] = []
        self.value_flags: dict[str, argparse.Action] = {}
        super().__init__(prog=prog, description=description, allow_abbrev=False, **more)

    def add_argument(self, *names: str, **more: Any) -> argparse.Action:
        action = super().add_argument(*names, **more)
        self.flags += action.option_strings
        if action.nargs != 0:
            self.value_flags |= dict.fromkeys(action.option_strings, action)
        return action

    def takes_value(self, flag: str) -> bool:
        return self.spelling(flag) in self.value_flags and "=" not in flag

    def parse(self, words: Sequence[str]) -> argparse.Namespace:
        arguments: list[str] = []
        for word in words:
            if (
                arguments
                and self.takes_value(arguments[-1])
                and self.spelling(word) not in self.flags
            ):
                arguments[-1] += f"={word}"  # so that a value may start with a dash
            elif arguments and _continues_condition(arguments[-1], word):
                arguments[-1] += word
            elif self._is_flag(word):
                arguments.append(self._checked(word))
            else:
                # argparse takes any word with a space in it for a positional.
                arguments.append(f" {word}" if word.startswith("-") else word)
        namespace, extra = self.parse_known_args(arguments)
        if extra:
            hint = suggest(extra[0], [flag for flag in self.flags if flag.startswith("--")])
            if any(argument.startswith("--inject=") for argument in arguments):
                hint = 'Quote an expression that has spaces: --inject "h=value + 1".'
            raise InputError(f"{self.prog} does not expect {extra[0].strip()!r}. {hint}")
        return namespace

    def spelling(self, word: str) -> str:
        """The flag that a word stands for, whatever dashes it was typed with."""
        flag = word.partition("=")[0]
        flag = _DASHES.get(flag[:1], flag[:1]) + flag[1:]
        name = flag.lstrip("-").replace("-", "_")
        if flag in self.flags or not flag.startswith("-"):
            return flag
        return next((known for known in (f"--{name}", f"-{name}") if known in self.flags), flag)

    def _is_flag(self, word: str) -> bool:
        if getattr(word, "quoted", False) and "=" not in word:
            return False
        return len(word) > 1 and word[0] in ("-", *_DASHES) and not _NUMBER.match(word)

    def _checked(self, word: str) -> str:
        flag, (_, equals, value) = self.spelling(word), word.partition("=")
        if flag in self.flags:
            return flag + equals + value
        joined = all(f"-{letter}" in self.flags for letter in word[1:])
        if word[:2] in self.flags and (joined or word[2:].isdigit()):  # -qp, -t3
            return word
        raise InputError(f"Unknown flag {flag!r} for {self.prog}. {suggest(flag, self.flags)}")

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{self.prog}: {message}. See {self.prog} --help.")

    def print_help(self, file: Any = None) -> NoReturn:
        raise HelpRequested(self.format_help().rstrip())
