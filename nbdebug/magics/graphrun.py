"""`%%graphrun` and `%watch`."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from IPython.core.error import UsageError
from IPython.core.interactiveshell import InteractiveShell
from IPython.core.magic import Magics, cell_magic, line_magic, magics_class, no_var_expand
from traitlets import Int, List, TraitError, Unicode, Union, validate

from nbdebug.display.progress import progress_reporter
from nbdebug.display.show import show
from nbdebug.display.text import printable
from nbdebug.magics.cells import CellHook, run_body
from nbdebug.magics.flags import add_recording_flags, options_from, unquiet_notes
from nbdebug.magics.usage import one_line_errors
from nbdebug.magics.words import HelpRequested, Parser, split_words, variable_name
from nbdebug.recorder.options import DEFAULT_BUDGET, RecordOptions, parse_size
from nbdebug.recording import Recording, prepare_recording
from nbdebug.run.errors import InputError
from nbdebug.run.names import IDENTITY
from nbdebug.run.selection import Watch

GRAPHRUN = add_recording_flags(Parser("%%graphrun", "Run the cell and record its array ops."))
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


@magics_class
class GraphRun(Magics):
    budget = Union(
        [Unicode(), Int()],
        default_value=DEFAULT_BUDGET,
        help="Memory for a Run's kept values: bytes, or a size such as '1GB'.",
    ).tag(config=True)
    include = List(Unicode(), help="Packages to record inside, as with --include.").tag(config=True)

    def __init__(self, shell: InteractiveShell) -> None:
        super().__init__(shell)
        self._shell = shell
        self.watches: list[Watch] = []
        self.hook = CellHook(shell, self._recorded)

    @validate("budget")
    def _check_budget(self, proposal: Any) -> Any:
        try:
            parse_size(proposal["value"])
        except InputError as error:
            raise TraitError(str(error)) from None
        return proposal["value"]

    @no_var_expand
    @cell_magic
    def graphrun(self, line: str, cell: str) -> Any:
        __tracebackhide__ = True
        with self._recorded(line) as recording:
            if recording is not None:
                return run_body(self._shell, line, cell, recording)
        return None

    @no_var_expand
    @line_magic
    def watch(self, line: str) -> None:
        with one_line_errors():
            try:
                arguments = WATCH.parse(split_words(line))
            except HelpRequested as help_text:
                print(help_text)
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
            try:
                arguments = GRAPHRUN.parse(split_words(line))
            except HelpRequested as help_text:
                print(help_text)
                yield None
                return
            name = variable_name(arguments.output)
            base = RecordOptions(
                include=tuple(self.include), watches=tuple(self.watches), budget=self.budget
            )
            recording = prepare_recording(options_from(arguments, base), self._shell.user_ns)
        if recording is None:
            yield None
            return
        shows = not (arguments.quiet or recording.is_plain)
        try:
            with ExitStack() as stack:
                if shows and not arguments.prompt and (reporter := progress_reporter()):
                    recording.report_progress(stack.enter_context(reporter))
                self.hook.recording = recording
                yield stack.enter_context(recording)
        except InputError as error:
            if not recording.is_injection_error(error):
                raise
            raise UsageError(str(error)) from None
        finally:
            self.hook.recording = None
            recording.close()
            if (run := getattr(recording, "run", None)) is not None:
                if name is not None:
                    self._shell.user_ns[name] = run
                if shows:
                    show(run)
                elif notes := unquiet_notes(run):
                    print(printable(notes))


GraphRun.graphrun.__doc__ = GRAPHRUN.format_help()
GraphRun.watch.__doc__ = WATCH.format_help()
