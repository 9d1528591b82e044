"""Tab completion of commands, flags and tensor names, for the magics and the prompt."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import Any

from nbdebug.analysis.inspection.overview import feed_names
from nbdebug.history import history
from nbdebug.history.live import live_values
from nbdebug.magics import commands
from nbdebug.magics.command_flags import RUN
from nbdebug.magics.inspecting import SETTINGS
from nbdebug.magics.words import Parser
from nbdebug.run import active
from nbdebug.run.debug_ops import ATTRIBUTES
from nbdebug.run.filters import registered_filters
from nbdebug.run.listing import SORT_KEYS
from nbdebug.run.run import Run

_MAGIC = re.compile(r"\s*(%tfdbg|%tfprof|%watch|%%?graphrun)\s+(.*)")
_MOST_MATCHES = 500


def tfdbg_completions(text: str) -> list[str]:
    """What the last word of a command line may become. It may be empty."""
    *before, typed = re.split(r"\s+", text.lstrip())
    stepper_names = commands.plug_in("stepper").COMMAND_NAMES if commands.open_stepper() else ()
    if not before or before in (["help"], ["h"]):
        return _starting_with(typed, [*commands.BY_NAME, *stepper_names])
    if text.count("`") % 2:
        return _starting_with(text.rpartition("`")[2].lstrip(), _choices("tensor"))
    command = commands.BY_NAME.get(before[0])
    if command is None or command.parser is None:
        return _starting_with(typed, _choices("tensor") if before[0] in stepper_names else ())
    if command.names[0] == "config":
        return _starting_with(typed, SETTINGS if before[1:] == ["set"] else ("show", "set"))
    return argument_completions(command.parser, before[1:], typed)


def prompt_completions(text: str) -> list[str]:
    *before, typed = re.split(r"\s+", text.lstrip())
    if before[:1] in (["run"], ["r"]):
        return argument_completions(RUN, before[1:], typed)
    return tfdbg_completions(text) + _starting_with(typed, () if before else commands.PROMPT_ONLY)


def argument_completions(parser: Parser, before: list[str], typed: str) -> list[str]:
    if before and parser.takes_value(before[-1]):
        return _starting_with(typed, _choices(parser.value_flags[parser.spelling(before[-1])].dest))
    if typed.startswith("-") and "=" in typed:
        flag, _, value = typed.partition("=")
        found = argument_completions(parser, [flag], value) if parser.takes_value(flag) else []
        return [f"{flag}={choice}" for choice in found]
    names = [] if typed.startswith("-") else _choices(parser.prog)
    return _starting_with(typed, names or parser.flags)


def _choices(kind: str) -> list[str]:
    """The values for a flag, by its `dest`, or for a command's own argument, by its name."""
    run = active.last_run() or Run()
    ran = [node for node in run.nodes.values() if node.totals.count]
    match kind:
        case "tensor" | "pt" | "inject":
            aliases = [f"{alias}:0" for alias in run.aliases]
            return [*{tensor.name for tensor in run.all_tensors if tensor.debug_ops}, *aliases]
        case "ni" | "li" | "lo" | "%watch" | "node_name_filter" | "filter_exclude_node_names":
            return [*(node.name for node in ran), *run.aliases]
        case "op_type" | "op_type_filter":
            return [node.op_type for node in ran]
        case "dtype" | "tensor_dtype_filter":
            return [out.dtype for node in ran for one in node.signatures for out in one.outputs]
        case "tensor_filter" | "till_filter_pass":
            return list(registered_filters())
        case "pf":
            return list(feed_names(run))
        case "ps":
            return [source.label.removeprefix("Cell ") for source in run.sources.values()]
        case "why" if kept := history.current():
            paths = (path for path, _ in live_values(kept.namespace))
            return [path for path in paths if "[…]" not in path and not path.startswith("_")]
        case "cell" if kept := history.current():
            return [str(cell.number) for cell in kept.cells.values()]
        case "sort_by":
            return list(SORT_KEYS)
        case "debug_op":
            return list(ATTRIBUTES)
    return []


def _starting_with(typed: str, choices: Iterable[str]) -> list[str]:
    return sorted({choice for choice in choices if choice.startswith(typed)})[:_MOST_MATCHES]


def magic_completions(line: str) -> list[str] | None:
    """For the text before the cursor. None if the line is not one of nbdebug's magics."""
    from nbdebug.magics import graphrun, tfprof  # these need IPython, and the prompt does not

    if (match := _MAGIC.fullmatch(line)) is None:
        return None
    magic, text = match.groups()
    *before, typed = re.split(r"\s+", text)
    if magic == "%tfdbg":
        return tfdbg_completions(text)
    if magic == "%tfprof":
        return tfprof.completions([*before, typed])
    if magic == "%graphrun":
        if not before and not typed.startswith("-"):
            return _starting_with(typed, ("on", "off"))
        is_flag = typed.startswith("-") or graphrun.GRAPHRUN.takes_value(before[-1])
        if not (is_flag and all(word[0] == "-" for word in before[:1] if word != "on")):
            return None  # a statement, which is Python's to complete
    parser = graphrun.WATCH if magic == "%watch" else graphrun.GRAPHRUN
    return argument_completions(parser, before, typed)


def matcher(context: Any) -> dict[str, Any] | list[str]:
    from IPython.core import completer, getipython

    if isinstance(context, str):  # before IPython 8.6, a matcher is given the token alone
        shell: Any = getipython.get_ipython()
        return _replacements(shell.Completer.text_until_cursor, context)
    texts = _replacements(context.text_until_cursor, context.token)
    return {
        "completions": [completer.SimpleCompletion(text, type="param") for text in texts],
        "suppress": bool(texts),
    }


def _replacements(line: str, token: str) -> list[str]:
    """IPython replaces its own token, which may be only the end of a name such as `dense/h:0`."""
    texts = []
    for choice in magic_completions(line) or []:
        typed = next(size for size in range(len(choice), -1, -1) if line.endswith(choice[:size]))
        texts.append(token + choice[typed:])
    return texts


vars(matcher).update(matcher_api_version=2, matcher_priority=50, matcher_identifier="nbdebug")
