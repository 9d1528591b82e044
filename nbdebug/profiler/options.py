"""The profiler's commands and options: from a line of text to `Options`, and back."""

from __future__ import annotations

import re
import shlex
from collections.abc import Callable, Collection
from dataclasses import dataclass, fields, replace
from typing import Any, Literal, NamedTuple

from nbdebug.run.errors import InputError, compile_regex, nearest

VIEWS = ("lines", "scope", "graph", "code", "op", "layer", "worker")
COMMANDS = (*VIEWS, "advise", "compare", "set", "help")
TIMES = ("micros", "accelerator_micros", "cpu_micros")
SIZES = ("bytes", "peak_bytes", "residual_bytes", "output_bytes")
FIGURES = (*TIMES, *SIZES, "params", "float_ops")
PASSES = ("forward_micros", "backward_micros")
ORDERS = ("name", *FIGURES, *PASSES, "waiting_micros", "occurrence")
COLUMNS = (
    *(*FIGURES, *PASSES, "waiting_micros"),
    *("device", "op_types", "occurrence", "input_shapes", "tensor_value"),
)
OUTPUTS = ("stdout", "none", "file", "timeline", "pprof")
FILE_OUTPUTS = ("file", "timeline", "pprof")
EVERYTHING = (".*",)

_LAYER_COLUMNS = ("micros", *PASSES, "params", "float_ops")
LINE_COLUMNS = ("micros", "inclusive_micros", "hits", "waiting_micros", "added_bytes", "float_ops")
_WORKER_COLUMNS = ("micros", "op_micros", "occurrence", "peak_bytes")  # all that workers report
_TRUE = ("true", "t", "yes", "y", "1")
_FALSE = ("false", "f", "no", "n", "0")
_SWITCH = "-account_displayed_op_only"
_INTEGER = re.compile(r"[+-]?[0-9]{1,30}")
# An escape, a character class, a bracket or a comma: all that matters to splitting regexes.
_REGEX_PUNCTUATION = re.compile(r"\\.|\[\^?\]?(?:\\.|[^\]\\])*\]|\{[0-9]*,[0-9]*\}|[(),]", re.S)


class Output(NamedTuple):
    kind: str = "stdout"
    outfile: str = ""

    def __str__(self) -> str:
        return f"{self.kind}:outfile={self.outfile}" if self.outfile else f"{self.kind}:"


@dataclass(frozen=True, slots=True)
class Options:
    """A command and its options, with tfprof's names and defaults."""

    command: str = "scope"  # "" for an empty line, which lists the options
    max_depth: int = 10
    min_bytes: int = 0
    min_peak_bytes: int = 0
    min_residual_bytes: int = 0
    min_output_bytes: int = 0
    min_micros: int = 0
    min_accelerator_micros: int = 0
    min_cpu_micros: int = 0
    min_params: int = 0
    min_float_ops: int = 0
    min_occurrence: int = 0
    step: int | Literal["all"] = -1
    order_by: str = "name"
    account_type_regexes: tuple[str, ...] = EVERYTHING
    start_name_regexes: tuple[str, ...] = EVERYTHING
    trim_name_regexes: tuple[str, ...] = ()
    show_name_regexes: tuple[str, ...] = EVERYTHING
    hide_name_regexes: tuple[str, ...] = ()
    account_displayed_op_only: bool = False
    select: tuple[str, ...] = ("micros",)
    output: Output = Output()  # noqa: RUF009 (a tuple)
    loop: int = 0  # the line of the loop that `step` counts; 0 is the busiest loop

    @property
    def columns(self) -> tuple[str, ...]:
        """What `select` asks for. Until that is changed, the layer view has columns of its own."""
        if self.command in ("worker", "lines"):
            return _WORKER_COLUMNS if self.command == "worker" else LINE_COLUMNS
        is_default = self.select in (DEFAULTS.select, NOTEBOOK_DEFAULTS.select)
        return _LAYER_COLUMNS if self.command == "layer" and is_default else self.select

    @property
    def single_step(self) -> int | None:
        return self.step if isinstance(self.step, int) and self.step >= 0 else None


DEFAULTS = Options()
NOTEBOOK_DEFAULTS = Options(step="all", order_by="micros", select=("bytes", "micros"))
FLAGS = tuple(f"-{field.name}" for field in fields(Options) if field.name != "command")


def parse_command(text: str, defaults: Options = DEFAULTS) -> Options:
    """Read `scope -max_depth 3`. Whatever the line does not give comes from `defaults`."""
    words = _split_words(text)
    if not words:
        return replace(defaults, command="")
    changes: dict[str, Any] = {"command": _choose("command", words[0], COMMANDS)}
    remaining = words[:0:-1]
    while remaining:
        flag = _choose("option", remaining.pop(), FLAGS)
        if flag == _SWITCH and (not remaining or remaining[-1].startswith("-")):
            remaining.append("true")
        if not remaining or remaining[-1] in FLAGS:
            raise InputError(f"{flag} needs a value: {expected_value(flag)}.")
        changes[flag[1:]] = _parser_for(flag)(flag, remaining.pop())
    if changes["command"] == "lines" and defaults.order_by == "name":
        changes.setdefault("order_by", "micros")
    return replace(defaults, **changes)


def format_command(options: Options, defaults: Options = NOTEBOOK_DEFAULTS) -> str:
    """The shortest `%tfprof` line that gives these options."""
    words = ["%tfprof", options.command]
    for flag in FLAGS:
        value = _format_value(options, flag)
        if value == _format_value(defaults, flag):
            continue
        if flag == "-output" and not options.output.outfile:
            value = options.output.kind
        words += [flag] if (flag, value) == (_SWITCH, "true") else [flag, _quote(value)]
    return " ".join(words).rstrip()


def list_options(options: Options) -> str:
    flags = [flag for flag in FLAGS if flag != "-loop" or options.loop]
    return "".join(f"{flag:<28}{_format_value(options, flag)}\n" for flag in flags)


def expected_value(flag: str) -> str:
    if flag.endswith("_regexes"):
        return "regexes, separated by commas"
    return _EXPECTED.get(flag, "an integer")


def _split_words(text: str) -> list[str]:
    lexer = shlex.shlex(text, posix=True)
    lexer.whitespace_split = True
    lexer.commenters = ""
    lexer.escape = ""  # backslashes belong to regexes and Windows paths
    try:
        return list(lexer)
    except ValueError:
        raise InputError(f"A quote is not closed in {text.strip()!r}.") from None


def _quote(word: str) -> str:
    return shlex.quote(word) if not word or re.search(r"""[\s'"]""", word) else word


def _choose(what: str, word: str, choices: Collection[str]) -> str:
    if word in choices:
        return word
    near = nearest(word, choices, 1) or nearest(word.strip("-").partition("=")[0], choices, 1)
    hint = f" Did you mean {near[0]}?" if near else ""
    raise InputError(f"Unknown {what} {word!r}.{hint} Choose from {', '.join(choices)}.")


def _bad_value(flag: str, word: str) -> InputError:
    return InputError(f"{flag} takes {expected_value(flag)}, not {word!r}.")


def _parse_integer(flag: str, word: str) -> int:
    if not _INTEGER.fullmatch(word):
        raise _bad_value(flag, word)
    return int(word)


def _parse_step(flag: str, word: str) -> int | str:
    return word if word == "all" else _parse_integer(flag, word)


def _parse_switch(flag: str, word: str) -> bool:
    if word.lower() not in (*_TRUE, *_FALSE):
        raise _bad_value(flag, word)
    return word.lower() in _TRUE


def _parse_order(flag: str, word: str) -> str:
    return _choose(f"{flag} value", word, ORDERS)


def _parse_columns(flag: str, word: str) -> tuple[str, ...]:
    names = filter(None, (name.strip() for name in word.split(",")))
    return tuple(sorted({_choose(f"{flag} column", name, COLUMNS) for name in names}))


def _parse_regexes(flag: str, word: str) -> tuple[str, ...]:
    patterns = tuple(filter(None, _split_regexes(word)))
    for pattern in patterns:
        try:
            compile_regex(pattern, flag)
        except (OverflowError, RecursionError) as error:
            raise InputError(f"{flag}: {pattern!r} is not a valid regex ({error}).") from None
    return patterns


def _split_regexes(word: str) -> list[str]:
    """Split at commas, but not those of `a{1,2}`, `[,;]`, `(a,b)` or `\\,`."""
    pieces, start, depth = [], 0, 0
    for mark in _REGEX_PUNCTUATION.finditer(word):
        depth += (mark[0] == "(") - (mark[0] == ")")
        if mark[0] == "," and depth <= 0:
            pieces.append(word[start : mark.start()])
            start = mark.end()
    return [*pieces, word[start:]]


def _parse_output(flag: str, word: str) -> Output:
    kind, _, settings = word.partition(":")
    _choose(f"{flag} type", kind, OUTPUTS)
    form = f"Write {flag} {kind}" + (":outfile=PATH." if kind in FILE_OUTPUTS else " alone.")
    pairs = [item.split("=") for item in settings.split(",") if item]
    for pair in pairs:
        if len(pair) != 2 or not all(pair):
            raise InputError(f"{flag}: {'='.join(pair)!r} is not a key=value pair. {form}")
    for key, _ in pairs:
        if key != "outfile" or kind not in FILE_OUTPUTS:
            raise InputError(f"{flag}: {kind} has no key {key!r}. {form}")
    if kind in FILE_OUTPUTS and not pairs:
        raise InputError(f"{flag}: {kind} needs an outfile. {form}")
    return Output(kind, pairs[-1][1] if pairs else "")


def _parser_for(flag: str) -> Callable[[str, str], object]:
    return _parse_regexes if flag.endswith("_regexes") else _PARSERS.get(flag, _parse_integer)


def _format_value(options: Options, flag: str) -> str:
    value = getattr(options, flag[1:])
    if flag == "-select":
        return ",".join(sorted(value))
    if flag.endswith("_regexes"):
        return ",".join(r"\,".join(_split_regexes(pattern)) for pattern in value)
    return str(value).lower() if flag == _SWITCH else str(value)


_PARSERS: dict[str, Callable[[str, str], object]] = {
    "-step": _parse_step,
    "-order_by": _parse_order,
    _SWITCH: _parse_switch,
    "-select": _parse_columns,
    "-output": _parse_output,
}
_EXPECTED = {
    "-step": "a step number, -1 for the mean step, or all",
    "-order_by": f"one of {', '.join(ORDERS)}",
    _SWITCH: "true or false",
    "-select": f"any of {', '.join(COLUMNS)}",
    "-output": "stdout, none, or file, timeline or pprof with :outfile=PATH",
    "-loop": "the line number of a loop",
}
