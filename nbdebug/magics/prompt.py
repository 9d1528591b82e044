"""The `tfdbg>` prompt, at which a program waits for the next `run`."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any

from nbdebug.display.output import kernel_shell
from nbdebug.display.text import printable
from nbdebug.display.views.tasks import task_phrase
from nbdebug.magics import commands
from nbdebug.magics.command_flags import RUN
from nbdebug.magics.completion import prompt_completions
from nbdebug.magics.flags import options_from
from nbdebug.magics.words import HelpRequested, split_words
from nbdebug.recorder.options import RecordOptions
from nbdebug.run import active
from nbdebug.run.errors import InputError, is_strict
from nbdebug.run.run import Run

_NO_INPUT = (EOFError, OSError, NotImplementedError)  # the last is a kernel's, with no front end
_WAYS_ON = "`run` makes one step, `continue` goes on to the end, and `help` lists the commands."


class CommandPrompt:
    def __init__(self, options: RecordOptions, namespace: dict[str, Any] | None) -> None:
        # The flags of `run` last for one command. The others hold throughout.
        self._base = replace(options, **vars(RUN.parse([])))
        self._namespace = {} if namespace is None else namespace
        self._command: RecordOptions | None = options
        self._has_paused = False

    def before_start(self) -> RecordOptions | None:
        """The options to begin with: those given, if they have a flag of `run`."""
        if self._command != self._base:
            return self._command
        active.set_last_run(Run())
        print(f"Paused before the start. {_WAYS_ON}")
        try:
            return self._read_commands()
        except _NO_INPUT:
            raise InputError(
                "--prompt needs someone to type at it, and there is no input here. "
                "Drop it, and stop with -t or -f."
            ) from None

    def __call__(self, run: Run, variables: dict[str, Any]) -> RecordOptions | None:
        """`variables` are those of the frame that is paused."""
        self._has_paused = True
        print(printable(_describe_stop(run)))
        top_level, self._namespace = self._namespace, self._namespace | variables
        before = dict(self._namespace)
        try:
            return self._show_and_read(run)
        finally:  # a command such as `load -o VAR` may have made a variable
            made = {
                k: v for k, v in self._namespace.items() if k not in before or before[k] is not v
            }
            self._namespace = top_level
            top_level.update(made)

    def after_end(self, run: Run) -> None:
        """Pause once more at a failure, or if the whole program was one step."""
        command = self._command
        if command is None or not command.prompt or not run.execution_count:
            return
        if run.failure is None:
            if not (self._has_paused or command.till_filter_pass):
                print("The program has ended. `exit` leaves the prompt.")
                self._show_and_read(run)
        elif run.failure.type_name not in ("KeyboardInterrupt", "SystemExit"):
            print(printable(_describe_failure(run)))
            with suppress(*_NO_INPUT):
                self._read_commands()

    def _show_and_read(self, run: Run) -> RecordOptions | None:
        name = run.stop.filter_name if run.stop else None
        if run.mode != "off":
            self._execute("lp" if run.mode == "profile" else f'lt -f "{name}"' if name else "lt")
        if run.stop:
            print(_WAYS_ON)
        try:
            return self._read_commands()
        except _NO_INPUT:
            print("\nThere is no more input, so the program ends here.")
            return None

    def _read_commands(self) -> RecordOptions | None:
        self._command = None
        while True:
            with _tab_completion():
                line = input("tfdbg> ").strip().removeprefix("%tfdbg").strip()
            name, _, rest = line.replace("\t", " ").partition(" ")
            stepper = commands.open_stepper()
            if name not in commands.PROMPT_ONLY or (stepper and stepper.handles(line)):
                self._execute(line)
            elif name in ("exit", "quit"):
                return None
            elif (options := self._parse_run(name, rest)) is not None:
                self._command = options
                return options

    def _parse_run(self, name: str, rest: str) -> RecordOptions | None:
        try:
            if name == "continue" and rest:
                raise InputError(f"continue takes no flags. Did you mean `run {rest}`?")
            options = options_from(RUN.parse(split_words(rest)), self._base)
        except (InputError, HelpRequested) as message:
            print(printable(str(message)))
            return None
        return replace(options, prompt=name != "continue")

    def _execute(self, line: str) -> None:
        try:
            commands.execute(line, self._namespace, at_prompt=True)
        except InputError as error:
            print(printable(f"Error: {error}"))
        except Exception as error:
            if is_strict():
                raise
            print(printable(f"nbdebug failed with {error!r}. The program is unharmed."))


def _describe_stop(run: Run) -> str:
    stop = run.stop
    assert stop is not None
    step = f"step {stop.step} of `{stop.loop.header}`" if stop.loop else ""
    step = task_phrase(stop.task) if stop.task else step
    if stop.tensor is None:
        return f"Paused after {step}." + (" Nothing was watched." if run.mode == "off" else "")
    passed = f"{stop.tensor.name}[{stop.tensor.index}] passed {stop.filter_name}"
    return f"Paused{step and ' in '}{step}: {passed}. `verdict` says why."


def _describe_failure(run: Run) -> str:
    assert run.failure is not None
    error = f"{run.failure.type_name}: {run.failure.message}"
    nodes = [event.execution.node.name for event in run.events if event.kind == "exception"]
    if not nodes:
        return f"The program failed with {error}\nTry `lt`. `exit` leaves the prompt."
    hints = f"`ni {nodes[-1]}`, `li -r {nodes[-1]}` or `lt`"
    return f"{nodes[-1]} failed with {error}\nTry {hints}. `exit` leaves the prompt."


@contextmanager
def _tab_completion() -> Iterator[None]:
    """In a terminal with readline. A notebook's input box has no completion to hook into."""
    readline: Any = None
    if kernel_shell() is None and sys.stdin is not None and sys.stdin.isatty():
        with suppress(ImportError):
            import readline
    if readline is None:
        yield
        return

    def complete(word: str, number: int) -> str | None:
        found = prompt_completions(readline.get_line_buffer()[: readline.get_endidx()])
        return found[number] if number < len(found) else None

    completer, delimiters = readline.get_completer(), readline.get_completer_delims()
    readline.set_completer(complete)
    readline.set_completer_delims(" \t`")
    is_editline = "libedit" in (readline.__doc__ or "")
    readline.parse_and_bind("bind ^I rl_complete" if is_editline else "tab: complete")
    try:
        yield
    finally:
        readline.set_completer(completer)
        readline.set_completer_delims(delimiters)
