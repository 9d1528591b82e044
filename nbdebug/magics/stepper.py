"""`%tfdbg invoke_stepper`, and the text commands of the stepper that it opens."""

from __future__ import annotations

import argparse
import re
import weakref
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from nbdebug.analysis.inspection.slices import parse_ranges, take_slice
from nbdebug.analysis.inspection.values import Printed
from nbdebug.display.commands import value_text
from nbdebug.display.formatting import text_table
from nbdebug.display.output import kernel_shell, present
from nbdebug.display.show import show
from nbdebug.display.stepper import render, views
from nbdebug.display.text import printable
from nbdebug.magics.command_flags import PT
from nbdebug.magics.inspecting import Request, value_output
from nbdebug.magics.words import Parser, split_words, variable_name
from nbdebug.run import active
from nbdebug.run.errors import InputError, suggest
from nbdebug.run.run import Run
from nbdebug.stepper.status import Status
from nbdebug.stepper.stepper import Stepper

_SLICED = re.compile(r"`?(.+?)`?(?:\s*\[([^\[\]]*)\])?", re.DOTALL)
_ROWS_ROUND_POINTER = 5


def _parser(name: str, description: str, *positional: tuple[str, str]) -> Parser:
    parser = Parser(name, description)
    for key, purpose in positional:
        optional: dict[str, Any] = {"nargs": "?"} if key.endswith("?") else {}
        parser.add_argument(
            key.strip("?"), metavar=key.strip("?").upper(), help=purpose, **optional
        )
    return parser


_INVOKE = _parser(
    "invoke_stepper",
    "Go through one step of the last run, op by op, on copies of its values.",
    ("var?", "a variable that holds a Stepper, or another Run"),
)
_INVOKE.add_argument("--step", type=int, metavar="N", help="by default, that of the first fault")
_INVOKE.add_argument("--loop", type=int, metavar="LINE", help="the loop that --step counts")
_INVOKE.add_argument("-o", "--output", metavar="VAR", help="keep the Stepper in this variable")
_LIST = _parser("lsn", "List the sorted nodes, with the pointer and their marks.")
_LIST.add_argument("-l", "--lower_bound", type=int, metavar="I", help="the first node")
_LIST.add_argument("-u", "--upper_bound", type=int, metavar="J", help="the one after the last")
_CONT = _parser(
    "cont", "Compute a tensor or, bare, go on to a breakpoint.", ("target?", "a tensor or a node")
)
for _flags, _purpose in (
    (("-i", "--invalidate_from_updated_variables"), "then drop what its updates make stale"),
    (("-r", "--restore_variable_values"), "first restore the variables that it depends on"),
):
    _CONT.add_argument(*_flags, action="store_true", help=_purpose)
_STEP = _parser("step", "Run the node at the pointer.")
_BACK = _parser("back", "Take back the last step.")
for _moving in (_STEP, _BACK):
    _moving.add_argument("-t", "--num_times", type=int, default=1, metavar="N", help="N steps")
_INJECT = _parser(
    "inject",
    "Override a tensor, and show what that changes.",
    ("name", "a tensor"),
    ("expr", "Python, with np, your variables, and `value` for the tensor's own"),
)
_REMOVE = _parser("remove_override", "Give a tensor its own value back.", ("name", "a tensor"))
_WHERE = ("where?", "a node, a filter such as has_inf_or_nan, or a condition such as max>1e3")
_BREAK = _parser("break", "Add a breakpoint or, bare, list them.", _WHERE)
_CLEAR = _parser("clear", "Remove a breakpoint or, bare, all of them.", _WHERE)
_CHANGES = _parser("changes", "List every tensor that the overrides change.")
_RESTORE = _parser("restore_variable_values", "Put the dirty variables back.")
_TO_RUN = _parser(
    "to_run", "Make the step, with its overrides, the last run.", ("var?", "keep it here too")
)
_EXIT = _parser("exit", "Leave the stepper. One on a live session makes its run, exactly once.")
_HELP = _parser("help", "List the stepper's commands.", ("command?", "explain this one"))


class Commands:
    """The text commands of one stepper."""

    def __init__(self, stepper: Stepper) -> None:
        self.stepper, self.status = stepper, Status(stepper)
        self._is_open = True
        last = active.last_run()
        self._last_run = weakref.ref(last) if last is not None else None

    @property
    def is_open(self) -> bool:
        last = active.last_run()
        is_same = last is None if self._last_run is None else self._last_run() is last is not None
        return self._is_open and is_same

    def handles(self, line: str) -> bool:
        """`lt` with the Run's flags, and `pt` of what the stepper lacks, are left to the Run."""
        name, *words = split_words(line)
        try:
            if name == "lt":
                _LIST.parse(words)
            elif name in ("pt", "print_tensor"):
                given = PT.parse(words)
                self.status.program.find(_sliced(given)[0])
                return given.number is None
        except InputError:
            return active.last_run() is None
        if name in ("help", "h"):
            return not words or words[0] in _BY_NAME
        return name in _BY_NAME

    def run(self, line: str, namespace: dict[str, Any]) -> str | None:
        name, *words = split_words(line)
        return _BY_NAME[name].handler(self, Request(line, words, namespace))

    def list_nodes(self, request: Request) -> str:
        given, count = _LIST.parse(request.words), len(self.status.ops)
        lower, upper = given.lower_bound, given.upper_bound
        if (lower is None) != (upper is None):
            raise InputError("Give both -l and -u, or neither.")
        if lower is not None and not 0 <= lower < min(upper, count):
            raise InputError(f"-l {lower} -u {upper} selects none of the nodes 0 to {count - 1}.")
        return render.nodes_text(self.status, range(count)[lower:upper])

    def cont(self, request: Request) -> str:
        given = _CONT.parse(request.words)
        invalidate, restore = given.invalidate_from_updated_variables, given.restore_variable_values
        if given.target is None:
            if invalidate or restore:
                raise InputError("-i and -r need a target, as in `cont train -i`.")
            return f"{views.stop_text(self.stepper.resume())}\n{self._whereabouts()}"
        value = self.stepper.cont(given.target, invalidate=invalidate, restore=restore)
        reused = ", ".join(f"{name} ({how})" for name, how in self.stepper.reused.items())
        return self._report(given.target, value, f"Used: {reused}" if reused else "")

    def step(self, request: Request) -> str:
        value = self.stepper.step(_STEP.parse(request.words).num_times)
        current = self.status.current
        return self._report(current.name if current else "", value, self._whereabouts())

    def back(self, request: Request) -> str:
        self.stepper.back(_BACK.parse(request.words).num_times)
        return self._whereabouts()

    def inject(self, request: Request) -> str:
        words = request.words
        if len(words) < 2:
            _INJECT.parse(words)
        typed = words[1] if len(words) == 2 else request.line[words[1].start : words[-1].end]
        self.status.inject(words[0].strip("`"), typed, request.namespace)
        return self._changes(views.MOST_CHANGES)

    def remove_override(self, request: Request) -> str:
        self.stepper.remove_override(_REMOVE.parse(request.words).name)
        return f"Overrides: {', '.join(self.stepper.overrides) or 'none'}"

    def print_tensor(self, request: Request) -> str:
        given = PT.parse(request.words)
        name, index = _sliced(given)
        label, value = self.status.program.find_tensor(name), np.asarray(self.stepper.value(name))
        if index is not None:
            label, value = f"{label}[{index}]", take_slice(value, index)
        ranges = parse_ranges(given.ranges) if given.ranges else []
        return value_output(Printed(label, value, ranges), given)

    def add_breakpoint(self, request: Request) -> str:
        if where := _where(_BREAK, request):
            self.stepper.add_breakpoint(where)
        return self._breakpoints()

    def remove_breakpoint(self, request: Request) -> str:
        where = _where(_CLEAR, request)
        for label in [where] if where else self.stepper.breakpoints:
            self.stepper.remove_breakpoint(label)
        return self._breakpoints()

    def changes(self, request: Request) -> str:
        _CHANGES.parse(request.words)
        return self._changes(None)

    def restore(self, request: Request) -> str:
        _RESTORE.parse(request.words)
        dirty = self.stepper.dirty_variables
        self.stepper.restore_variable_values()
        return f"Restored {', '.join(dirty)}." if dirty else "No variable is dirty."

    def to_run(self, request: Request) -> None:
        name = variable_name(_TO_RUN.parse(request.words).var)
        active.set_last_run(run := self.stepper.to_run())
        if name:
            request.namespace[name] = run
        show(run)

    def leave(self, request: Request) -> str:
        _EXIT.parse(request.words)
        self._is_open = False
        if self.status.program.run is not None:
            return "Left the stepper."
        self.stepper.finalize()
        return "Left the stepper, after making its run once, without overrides."

    def help(self, request: Request) -> str | None:
        if request.words:
            return _BY_NAME[request.words[0]].parser.format_help().rstrip()
        rows = [(", ".join(one.names), one.parser.description or "") for one in _COMMANDS]
        ending = "The Run's other commands, such as eval and ni, still read the recorded values."
        return "\n".join([*text_table([("Command", "Does"), *rows]), "", ending])

    def _whereabouts(self) -> str:
        numbers = views.around_pointer(self.status, _ROWS_ROUND_POINTER)
        return render.nodes_text(self.status, numbers, is_brief=True)

    def _report(self, name: str, value: Any, remarks: str) -> str:
        updated = ", ".join(self.stepper.updated)
        parts = [remarks, updated and f"Updated: {updated}"]
        if views.is_array(value):
            parts.append(
                value_text(Printed(name, np.asarray(value)), everything=False, summary=False)
            )
        return "\n\n".join(filter(None, parts)) or f"Ran {name}."

    def _breakpoints(self) -> str:
        return f"Breakpoints: {', '.join(self.stepper.breakpoints) or 'none'}"

    def _changes(self, most: int | None) -> str:
        changes = views.changes_view(self.status, most)
        return render.changes_text(changes) if changes else "Nothing is injected."


class _Command(NamedTuple):
    names: tuple[str, ...]
    handler: Callable[[Commands, Request], str | None]
    parser: Parser


_COMMANDS = (
    _Command(("lsn", "list_sorted_nodes", "lt"), Commands.list_nodes, _LIST),
    _Command(("cont", "ct", "c"), Commands.cont, _CONT),
    _Command(("step", "st", "s"), Commands.step, _STEP),
    _Command(("back",), Commands.back, _BACK),
    _Command(("inject", "inject_value", "override", "override_value"), Commands.inject, _INJECT),
    _Command(("remove_override",), Commands.remove_override, _REMOVE),
    _Command(("pt", "print_tensor"), Commands.print_tensor, PT),
    _Command(("break", "b"), Commands.add_breakpoint, _BREAK),
    _Command(("clear",), Commands.remove_breakpoint, _CLEAR),
    _Command(("changes",), Commands.changes, _CHANGES),
    _Command(("restore", "restore_variable_values"), Commands.restore, _RESTORE),
    _Command(("to_run",), Commands.to_run, _TO_RUN),
    _Command(("exit", "finalize"), Commands.leave, _EXIT),
    _Command(("help", "h"), Commands.help, _HELP),
)
_BY_NAME = {name: command for command in _COMMANDS for name in command.names}
COMMAND_NAMES = tuple(_BY_NAME)
_opened: list[Commands] = []


def current_commands() -> Commands | None:
    """Those of the latest stepper, until it is left or another Run is the last."""
    _opened[:] = [commands for commands in _opened if commands.is_open]
    return _opened[0] if _opened else None


def invoke_stepper(
    run: Run | None, words: Sequence[str], namespace: dict[str, Any], at_prompt: bool = False
) -> None:
    given = _INVOKE.parse(words)
    name, subject = variable_name(given.output), _subject(run, given.var, namespace)
    if isinstance(subject, Run):
        subject = Stepper.from_run(subject, given.step, given.loop)
    elif given.step is not None or given.loop is not None:
        raise InputError(f"--step and --loop choose from a Run, and {given.var} is a Stepper.")
    if name:
        namespace[name] = subject
    _opened[:] = [Commands(subject)]
    if at_prompt or kernel_shell() is None:  # a widget cannot answer while the cell waits
        print(printable(render.stepper_text(Status(subject))))
        print("`help` lists the stepper's commands, and `exit` leaves it.")
    else:
        present(render.render_stepper(subject, namespace))


def _subject(run: Run | None, variable: str | None, namespace: dict[str, Any]) -> Run | Stepper:
    if variable is None:
        return active.require_last_run() if run is None else run
    found = namespace.get(variable)
    if isinstance(found, Run | Stepper):
        return found
    names = [key for key, value in namespace.items() if isinstance(value, Run | Stepper)]
    hint = (
        f"For a step, write --step {variable}." if variable.isdigit() else suggest(variable, names)
    )
    raise InputError(f"{variable!r} is not a variable that holds a Stepper or a Run. {hint}")


def _where(parser: Parser, request: Request) -> str | None:
    """A condition may have spaces in it."""
    where: str | None = parser.parse([" ".join(request.words)] if request.words else []).where
    return where


def _sliced(given: argparse.Namespace) -> tuple[str, str | None]:
    match = _SLICED.fullmatch(" ".join(given.target).strip())
    if match is None:
        raise InputError("Name a tensor, as in `pt h:0[0, 2:5]`.")
    return match[1], match[2]
