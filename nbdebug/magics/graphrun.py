"""`%%graphrun`, `%graphrun` and `%watch`."""

from __future__ import annotations

import ast
import re
from argparse import Namespace
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

from IPython.core.error import UsageError
from IPython.core.interactiveshell import InteractiveShell
from IPython.core.magic import Magics, line_cell_magic, line_magic, magics_class, no_var_expand
from traitlets import Bool, Int, List, TraitError, Unicode, Union, observe, validate

from nbdebug.display.progress import progress_reporter
from nbdebug.display.show import show
from nbdebug.display.text import printable
from nbdebug.history.history import set_current
from nbdebug.instrument.swapping import package_paths
from nbdebug.magics.always import Keeper
from nbdebug.magics.cells import CellHook, run_body
from nbdebug.magics.flags import add_recording_flags, options_from
from nbdebug.magics.usage import one_line_errors
from nbdebug.magics.words import HelpRequested, Parser, split_words, variable_name
from nbdebug.recorder.options import DEFAULT_BUDGET, RecordOptions, parse_size
from nbdebug.recording import Recording, prepare_recording
from nbdebug.run.errors import InputError
from nbdebug.run.names import IDENTITY
from nbdebug.run.selection import Watch

GRAPHRUN = Parser(
    "%%graphrun",
    "Run the cell and record its array ops. `%graphrun [flags] STATEMENT` records one line. "
    "`%graphrun on [flags]` records every later cell, until `%graphrun off`.",
    epilog="A step is one pass of the outermost loop, or one Session.run call. Regexes match from "
    "the start of a name. -t N -f FILTER starts testing at the Nth step, -t N -n runs N steps "
    "unwatched, and -p overrides the others. -f sees only watched tensors, and in a graph it stops "
    "when that call completes. Only the thread that began the recording is stopped.",
)
add_recording_flags(GRAPHRUN)
GRAPHRUN.add_argument("-o", "--output", metavar="VAR", help="put the Run in this variable")

WATCH = Parser("%watch", "Keep chosen tensors at every step of later runs. Bare, list the watches.")
WATCH.add_argument("names", nargs="*", metavar="NAME_RE", help="matched from a name's start")
WATCH.add_argument("--op_type", metavar="RE", help="only these op types")
WATCH.add_argument("--dtype", metavar="RE", help="only these dtypes")
WATCH.add_argument(
    "--debug_op",
    action="append",
    metavar="OP",
    help="what to record: DebugIdentity (the value), DebugNanCount or DebugNumericSummary",
)
WATCH.add_argument("--exclude", action="store_true", help="never watch what any regex matches")
WATCH.add_argument("--clear", action="store_true", help="remove every watch")
WATCH.epilog = (
    "A tensor is watched when all the regexes of some watch match, and no regex of an --exclude "
    "does. No others are kept. A debug op's attributes are separated by semicolons, as in "
    "DebugNumericSummary(lower_bound=-1;upper_bound=2;mute_if_healthy=true)."
)

_WORD = re.compile(r"""\s*((?:[^\s'"]|'[^']*'|"[^"]*")+)""")
_FOR_ONE_CELL = ("output", "times", "no_debug", "profile", "prompt", "inject", "quiet")


@magics_class
class GraphRun(Magics):
    budget = Union(
        [Unicode(), Int()],
        default_value=DEFAULT_BUDGET,
        help="Memory for the kept values of all cells: bytes, or a size such as '1GB'.",
    ).tag(config=True)
    include = List(Unicode(), help="Packages to record inside, as with --include.").tag(config=True)
    always = Bool(False, help="Record every cell, as after `%graphrun on`.").tag(config=True)

    def __init__(self, shell: InteractiveShell) -> None:
        self._shell, self._standing_flags = shell, GRAPHRUN.parse([])
        self.watches: list[Watch] = []
        self.keeper = Keeper(
            shell, parse_size(DEFAULT_BUDGET), partial(setattr, self, "always", False)
        )
        self.hook = CellHook(shell, self._recorded, self.keeper)
        set_current(self.keeper.history)
        super().__init__(shell)

    @observe("always", "budget")
    def _follow_settings(self, change: Any) -> None:
        if not self.always:
            self._standing_flags = GRAPHRUN.parse([])
        self.hook.always = (lambda: self._options(self._standing_flags)) if self.always else None
        self.keeper.history.budget = parse_size(self._options(self._standing_flags).budget)

    @validate("budget")
    def _check_budget(self, proposal: Any) -> Any:
        try:
            parse_size(proposal["value"])
        except InputError as error:
            raise TraitError(str(error)) from None
        return proposal["value"]

    @no_var_expand
    @line_cell_magic
    def graphrun(self, line: str, cell: str | None = None) -> Any:
        __tracebackhide__ = True
        heading = "\n" * self.hook.lines_above_magic() + f"# %%graphrun {line}".rstrip() + "\n"
        if cell is None:
            word, rest = [*line.split(maxsplit=1), "", ""][:2]
            if word in ("on", "off") and (rest[:1] in ("", "-", "#") or not _is_python(line)):
                return self._switch(word == "on", rest)
            heading, (line, cell) = "", _flags_and_statement(line)
            is_unknown = cell.isidentifier() and cell not in self._shell.user_ns  # as `onn` is
            if (is_unknown or not cell) and not {"-h", "--help"} & set(line.split()):
                state = "on" if self.always else "off"
                raise UsageError(
                    f"Recording of every cell is {state}. Write `%graphrun on`, `%graphrun off` or "
                    "`%graphrun STATEMENT`, or begin a cell with `%%graphrun`."
                )
        with self._recorded(line) as recording:
            if recording is not None:
                return run_body(self._shell, heading, cell, recording)
        return None

    def _switch(self, is_on: bool, line: str) -> None:
        with one_line_errors():
            if (flags := _parsed(GRAPHRUN, line)) is None:
                return
            if not is_on and split_words(line):
                raise InputError("`%graphrun off` takes no flags.")
            for name in (name for name in _FOR_ONE_CELL if getattr(flags, name)):
                raise InputError(f"--{name} is for one cell. Begin that cell with `%%graphrun`.")
            for package in self._options(flags).include:
                package_paths(package)
        self._standing_flags, self.always = flags, is_on
        self._follow_settings(None)
        print(
            "Recording every cell. It stays silent unless one goes wrong."
            if is_on
            else "Recording only the cells that begin with %%graphrun."
        )

    def remove(self) -> None:
        """The extension is being unloaded, or loaded afresh."""
        self.hook.remove()
        set_current(None)
        if self.always and not self.config.GraphRun.get("always"):
            print("nbdebug no longer records every cell. Once it is loaded, write `%graphrun on`.")

    def _options(self, flags: Namespace) -> RecordOptions:
        include, watches = tuple(self.include), tuple(self.watches)
        return options_from(
            flags, RecordOptions(include=include, watches=watches, budget=self.budget)
        )

    @no_var_expand
    @line_magic
    def watch(self, line: str) -> None:
        with one_line_errors():
            if (arguments := _parsed(WATCH, line)) is None:
                return
            rest = arguments.op_type, arguments.dtype, tuple(arguments.debug_op or [IDENTITY])
            added = [
                Watch(name and name.strip().removesuffix(":0"), *rest, arguments.exclude)
                for name in arguments.names or [None]
            ]
            if added[0].is_blank and arguments.exclude:
                raise InputError("--exclude needs a name regex, --op_type or --dtype.")
        if added[0].is_blank and not arguments.debug_op:
            added = []
        self.watches = list(dict.fromkeys([*([] if arguments.clear else self.watches), *added]))
        listed = "\n".join(f"Watching: {watch}" for watch in self.watches)
        print(listed or "No watches, so every tensor is watched.")

    @contextmanager
    def _recorded(self, line: str) -> Iterator[Recording | None]:
        __tracebackhide__ = True
        with one_line_errors():
            if (arguments := _parsed(GRAPHRUN, line)) is None:
                yield None
                return
            name = variable_name(arguments.output)
            recording = prepare_recording(self._options(arguments), self._shell.user_ns)
        if recording is None:
            yield None
            return
        shows = not (arguments.quiet or recording.is_plain)
        self.keeper.begin(recording)
        try:
            with ExitStack() as stack:
                if shows and not arguments.prompt and (reporter := progress_reporter()):
                    recording.report_progress(stack.enter_context(reporter))
                yield stack.enter_context(recording)
        except InputError as error:
            if not recording.is_injection_error(error):
                raise
            raise UsageError(str(error)) from None
        finally:
            recording.close()
            cell = self.keeper.end(recording)
            if (run := getattr(recording, "run", None)) is not None:
                if name is not None:
                    self._shell.user_ns[name] = run
                if shows:
                    show(cell if cell and cell.value_findings is not None else run)
                elif notes := run.notes_of("urgent"):
                    print(printable("\n".join(notes)))


def _parsed(parser: Parser, line: str) -> Namespace | None:
    """None if the line asked for help, which has then been printed."""
    try:
        return parser.parse(split_words(line))
    except HelpRequested as help_text:
        print(help_text)
        return None


def _is_python(text: str) -> bool:
    try:
        ast.parse(text)
    except (SyntaxError, ValueError):
        return False
    return True


def _flags_and_statement(line: str) -> tuple[str, str]:
    at, wants_value = 0, False
    while (word := _WORD.match(line, at)) and (wants_value or word[1].startswith("-")):
        at, wants_value = word.end(), not wants_value and GRAPHRUN.takes_value(word[1])
    return line[:at], line[at:].strip()


GraphRun.graphrun.__doc__ = GRAPHRUN.format_help()
GraphRun.watch.__doc__ = WATCH.format_help()
