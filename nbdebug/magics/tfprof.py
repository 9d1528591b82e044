"""The `%tfprof` magic."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from IPython.core.magic import Magics, line_magic, magics_class, no_var_expand

from nbdebug.display import profile_defaults
from nbdebug.display.show import show
from nbdebug.display.text import printable
from nbdebug.formats.profile_outputs import report_and_write
from nbdebug.magics.compare import side_named
from nbdebug.magics.usage import one_line_errors
from nbdebug.magics.words import split_words
from nbdebug.profiler.changes import compare_profiles
from nbdebug.profiler.help import help_text
from nbdebug.profiler.options import (
    COLUMNS,
    COMMANDS,
    FILE_OUTPUTS,
    FLAGS,
    NOTEBOOK_DEFAULTS,
    ORDERS,
    OUTPUTS,
    Options,
    list_options,
    parse_command,
)
from nbdebug.run.active import require_last_run
from nbdebug.run.errors import InputError

_VALUES = {
    "-order_by": ORDERS,
    "-step": ("all", "-1"),
    "-output": tuple(f"{kind}:outfile=" if kind in FILE_OUTPUTS else kind for kind in OUTPUTS),
    "-account_displayed_op_only": ("true", "false", *FLAGS),
}


@magics_class
class ProfilerMagics(Magics):
    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        super().__init__(*arguments, **keywords)
        profile_defaults.current = NOTEBOOK_DEFAULTS

    @no_var_expand
    @line_magic
    def tfprof(self, line: str) -> None:
        """Show where the last %%graphrun spent its time and memory.

        %tfprof                        open the profile
        %tfprof scope -max_depth 3     a view: lines, code, scope, graph, op, layer or worker
        %tfprof compare before         an earlier -p run against the last, line by line
        %tfprof advise                 what is slow, why, and what to do
        %tfprof set -select float_ops  change the defaults; `set` alone lists them
        %tfprof help                   every command and option
        """
        with one_line_errors():
            if line.split()[:1] == ["compare"]:
                return self._compare(split_words(line)[1:])
            options = parse_command(line, profile_defaults.current)
            if not options.command:
                show(require_last_run(), tab="profile")
            elif options.command == "help":
                print(help_text(), end="")
            elif options.command != "set":
                _report(options)
            elif line.split() == ["set"]:
                print(printable(list_options(options)), end="")
            else:
                profile_defaults.current = replace(options, command=NOTEBOOK_DEFAULTS.command)
        return None

    def _compare(self, words: Sequence[str]) -> None:
        if not 1 <= len(words) <= 2:
            raise InputError(
                "Name one profile to compare the last with, or two. Keep one with "
                "`%%graphrun -p -o before`, then use `%tfprof compare before`."
            )
        runs = [side_named(word, self.shell.user_ns if self.shell else {}) for word in words]
        if len(runs) == 1 and runs[0] is require_last_run():
            raise InputError(f"{words[0]} is the last run itself. Name an earlier one.")
        show(compare_profiles(runs[0], runs[1] if runs[1:] else require_last_run()))


def _report(options: Options) -> None:
    report = report_and_write(require_last_run(), options)
    if not report.is_view:
        print(printable(report.text.strip("\n")))
    elif options.output.kind == "stdout":
        show(report)
    elif report.files:
        first, last, count = report.files[0], report.files[-1], len(report.files)
        written = first if count == 1 else f"{count:,} files, {first} to {last}"
        print(printable(f"Wrote {written}"))
        if report.too_deep:
            print(f"Rows beyond -max_depth {options.max_depth} are not shown in it.")


def completions(words: list[str]) -> list[str]:
    """What the last word may become. `words` follow `%tfprof`; the last may be empty."""
    *before, typed = words or [""]
    if not before:
        choices: tuple[str, ...] = COMMANDS
    elif before[-1] == "-select":
        chosen = typed[: typed.rfind(",") + 1]
        choices = tuple(chosen + name for name in COLUMNS if name not in chosen.split(","))
    elif before[-1] in FLAGS:
        choices = _VALUES.get(before[-1], ())
    else:
        choices = FLAGS
    return [choice for choice in choices if choice.startswith(typed)]
