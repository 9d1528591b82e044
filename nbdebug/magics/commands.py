"""The debugger's command table, shared by `%tfdbg` and the prompt. Nothing here needs IPython."""

from __future__ import annotations

import importlib
import os
import platform
import re
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

import nbdebug
from nbdebug.display.formatting import text_table
from nbdebug.display.text import printable, run_text, without_controls
from nbdebug.formats.atomic import replacing
from nbdebug.formats.dump_graph import dump_graph
from nbdebug.magics import across_cells, inspecting
from nbdebug.magics import command_flags as flags
from nbdebug.magics.inspecting import SETTINGS, Request
from nbdebug.magics.words import HelpRequested, Parser, Word, split_words
from nbdebug.run import active
from nbdebug.run.errors import InputError, unknown
from nbdebug.run.filters import STATISTICS
from nbdebug.run.run import Run

PROMPT_ONLY = ("run", "r", "continue", "exit", "quit")
_INJECTING = ("inject", "inject_value", "override", "override_value")
_TAKE_EXPRESSIONS = ("eval", "ev", "why", "break", "b", "clear", *_INJECTING)
_ENDS_IN_STATISTIC = re.compile(rf"(-f|filter)[ =]+({'|'.join(STATISTICS)})$")


class Command(NamedTuple):
    names: tuple[str, ...]
    handler: Callable[[Request], str | None]  # None: it has shown its result itself
    parser: Parser | None = None  # None: its own module has it
    purpose: str = ""

    @property
    def description(self) -> str:
        return self.purpose or (self.parser.description or "" if self.parser else "")


def plug_in(name: str) -> ModuleType:
    """A module of commands that is slow to import, so is left until it is used."""
    return importlib.import_module(f"nbdebug.magics.{name}")


def _invoke_stepper(request: Request) -> None:
    arguments = active.last_run(), request.words, request.namespace
    plug_in("stepper").invoke_stepper(*arguments, at_prompt=request.at_prompt)


def _compare(request: Request) -> None:
    run = active.last_run()
    try:
        plug_in("compare").compare_command(run, request.words, request.namespace)
    finally:
        active.set_last_run(run)  # loading or running the other side must not replace it


def _verdict(request: Request) -> str:
    flags.VERDICT.parse(request.words)
    return run_text(request.run)


def _dump(request: Request) -> str:
    given = flags.DUMP.parse(request.words)
    folder, name = given.dirname, given.name.removesuffix(".pbtxt")
    if folder is None:
        folder, name = os.path.split(name)
    folder = folder or os.environ.get("TF_DUMP_GRAPH_PREFIX") or "."
    return f"Wrote {dump_graph(name or 'graph', request.run, folder, step=given.step)}"


def _save(request: Request) -> str:
    given = flags.SAVE.parse(request.words)
    nbdebug.save_run(request.run, given.path, source=given.source)
    return f"Wrote {given.path}"


def _load(request: Request) -> str:
    name = flags.LOAD.parse(request.words).path
    run = request.namespace.get(name)
    active.set_last_run(run := run if isinstance(run, Run) else nbdebug.load_run(name))
    return f"The last run is now {name}: {repr(run)[6:-1]}."


def _config(request: Request) -> str:
    match flags.CONFIG.parse(request.words).words:
        case [] | ["show"]:
            pass
        case ["set", key, value]:
            if key not in SETTINGS:
                raise unknown("setting", key, SETTINGS)
            if not re.fullmatch("[1-9][0-9]{0,8}", value):
                raise InputError(f"{key} must be a whole number above 0, not {value!r}.")
            SETTINGS[key] = int(value)
        case _:
            raise InputError("Write `config show`, or `config set graph_recursion_depth 5`.")
    return "\n".join(f"{key}: {value}" for key, value in SETTINGS.items())


def _version(request: Request) -> str:
    flags.VERSION.parse(request.words)
    return (
        f"nbdebug {nbdebug.__version__}, NumPy {np.__version__}, Python {platform.python_version()}"
    )


def _help(request: Request) -> str | None:
    name = flags.HELP.parse(request.words).command
    if name is None:
        return help_text(request.at_prompt)
    if name in ("run", "r"):
        return flags.RUN.format_help().rstrip()
    command = find_command(name)
    return command.handler(Request("--help", split_words("--help"), request.namespace))


COMMANDS = (
    Command(("lt", "list_tensors"), inspecting.list_tensors, flags.LT),
    Command(("pt", "print_tensor"), inspecting.print_tensor, flags.PT),
    Command(("pf", "print_feed"), inspecting.print_feed, flags.PF),
    Command(("eval", "ev"), inspecting.evaluate_expression, flags.EVAL),
    Command(("ri", "run_info"), inspecting.run_info, flags.RI),
    Command(("ni", "node_info"), inspecting.node_info, flags.NI),
    Command(("li", "list_inputs"), inspecting.list_inputs, flags.LI),
    Command(("lo", "list_outputs"), inspecting.list_outputs, flags.LO),
    Command(("ps", "print_source"), inspecting.print_source, flags.PS),
    Command(("ls", "list_source"), inspecting.list_source, flags.LS),
    Command(("lf", "list_filters"), inspecting.list_filters, flags.LF),
    Command(("lp", "list_profile"), inspecting.list_profile, flags.LP),
    Command(("verdict",), _verdict, flags.VERDICT),
    Command(("why",), across_cells.explain, flags.WHY),
    Command(("cell",), across_cells.choose_cell, flags.CELL),
    Command(("cells",), across_cells.list_cells, flags.CELLS),
    Command(("invoke_stepper", "s"), _invoke_stepper, None, "Go through one step, op by op."),
    Command(("compare",), _compare, None, "Find where this run and another first differ."),
    Command(("dump",), _dump, flags.DUMP),
    Command(("save",), _save, flags.SAVE),
    Command(("load",), _load, flags.LOAD),
    Command(("config", "cfg"), _config, flags.CONFIG),
    Command(("version", "ver"), _version, flags.VERSION),
    Command(("help", "h"), _help, flags.HELP),
)
BY_NAME = {name: command for command in COMMANDS for name in command.names}


def help_text(at_prompt: bool = False) -> str:
    rows = [(", ".join(command.names), command.description) for command in COMMANDS]
    if at_prompt:
        rows[:0] = [
            ("run, r", "Go on for one step, or as its flags say."),
            ("continue", "Go on to the end with no more pauses."),
            ("exit, quit", "End the program here."),
        ]
    ending = "`help COMMAND` explains one. A trailing `> FILE` also writes the output to a file."
    return "\n".join([*text_table([("Command", "Does"), *rows]), "", ending])


def find_command(name: str) -> Command:
    if command := BY_NAME.get(name.replace("-", "_")):
        return command
    if name in PROMPT_ONLY:
        raise InputError(
            f"`{name}` works at the tfdbg> prompt, which `%%graphrun --prompt` opens. "
            "%%graphrun itself takes the flags of `run`."
        )
    if name in plug_in("stepper").COMMAND_NAMES:
        raise InputError(f"`{name}` is a command of the stepper. Open it with invoke_stepper.")
    raise unknown("command", name, BY_NAME)


def open_stepper() -> Any:
    """The open stepper's text commands, or None."""
    return (
        plug_in("stepper").current_commands() if "nbdebug.magics.stepper" in sys.modules else None
    )


def execute(line: str, namespace: dict[str, Any], at_prompt: bool = False) -> None:
    """Carry out one command on the last run and print its result."""
    words, file = _without_redirect(split_words(line), line)
    if not words:
        return
    line = line[: words[-1].end]
    try:
        if (stepper := open_stepper()) and stepper.handles(line):
            output = stepper.run(line, namespace)
        else:
            name = "help" if words[0] in ("-h", "--help", "?") else words[0]
            output = find_command(name).handler(Request(line, words[1:], namespace, at_prompt))
    except HelpRequested as help_requested:
        output = str(help_requested)
    if output:
        output = without_controls(output)
        print(printable(output))
    if file is not None:
        if output is None:
            raise InputError(f"`{words[0]}` has no text to write to {file}.")
        with replacing(file) as target:
            target.write(f"{output}\n".encode())
        print(printable(f"Wrote {file}"))


def _without_redirect(words: list[Word], line: str) -> tuple[list[Word], str | None]:
    marks = [at for at, word in enumerate(words) if line[word.start] == ">"]
    if not marks or not (at := marks[-1]) or at < len(words) - 2:
        return words, None
    expression = words[2 if words[0] in _INJECTING else 1 : at]
    is_bare_expression = words[0] in _TAKE_EXPRESSIONS and not any(w.quoted for w in expression)
    is_condition = _ENDS_IN_STATISTIC.search(line, 0, words[at - 1].end)
    if is_bare_expression or is_condition:
        return words, None
    if words[at].startswith(">>"):
        raise InputError(">> is not supported. Write > FILE, which replaces the file.")
    pieces = [piece for piece in (words[at][1:], *words[at + 1 :]) if piece]
    if len(pieces) != 1:
        raise InputError("Give one file after >. Put a name with spaces in quotes.")
    return words[:at], pieces[0]
