"""The profile tree, under its icicle chart."""

from __future__ import annotations

import re
import shlex
from dataclasses import replace
from typing import Any

import traitlets

from nbdebug.display import profile_defaults
from nbdebug.display.live.base import view
from nbdebug.display.live.selection import RunWidget
from nbdebug.display.views import profile
from nbdebug.display.views.memory import memory_chart
from nbdebug.display.views.overview import Overview
from nbdebug.display.views.profile_detail import row_detail
from nbdebug.profiler.build import build_report
from nbdebug.profiler.model import Row
from nbdebug.profiler.options import (
    EVERYTHING,
    FIGURES,
    VIEWS,
    Options,
    Output,
    expected_value,
    format_command,
    list_options,
    parse_command,
)
from nbdebug.profiler.report import Report
from nbdebug.run.errors import InputError, unknown
from nbdebug.run.run import Run
from nbdebug.run.task_queries import task_loop

_MORE_CHILDREN = 25
_ORDER_OF_COLUMN = {"added_bytes": "bytes", "hits": "occurrence", "inclusive_micros": "micros"}


class ProfileTree(RunWidget):
    """The profile of a Run, or a report that `nbdebug.profile` made."""

    _kind = "profile"

    command = traitlets.Unicode("scope", help="What would follow %tfprof.").tag(sync=True)
    selected_row = traitlets.Unicode(help="The name of the selected row.").tag(sync=True)
    _zoom = traitlets.Unicode().tag(sync=True)
    _children_shown: Any = traitlets.Dict()  # the user's changes to the opening state

    def __init__(self, subject: Any, **traits: Any) -> None:
        self._fixed_report: Report | None = None  # one made from node dicts, which has no Run
        # `command` is read against the defaults of this moment, so a later `set` leaves it alone.
        self._defaults = replace(profile_defaults.current, output=Output())
        if isinstance(subject, Report):
            traits = {"command": self._command_for(subject.options), **traits}
            self._fixed_report = None if subject.run else subject
            subject = Overview(subject.run or Run(), judged=False)
        super().__init__(subject, **traits)

    def _start(self) -> None:
        """A profile opens on its heaviest row, not on a tensor."""

    def _is_visible(self, view_name: str) -> bool:
        return view_name != "_steps"

    @property
    def report(self) -> Report:
        return self._tree().report

    def _options(self) -> Options:
        return self._parse(self.command)

    def _tree(self) -> profile.ProfileTree:
        def make() -> profile.ProfileTree:
            return profile.ProfileTree(self._fixed_report or self._overview.report(self._options()))

        return self._remember("profile", self.command, make)

    def _row(self) -> Row:
        """The row that was chosen here; else that of the selected tensor; else the heaviest."""
        tree, key, tensor = self._tree(), self.selected_row, self.tensor
        if not key or key not in tree.rows:
            overview = self._overview
            is_arbitrary = tensor and not overview.focus and tensor is overview.opening_tensor
            key = (tree.key_of_node(tensor.node) if tensor and not is_arbitrary else None) or ""
        return tree.rows[key] if key else tree.heaviest()

    @traitlets.validate("command")
    def _in_shortest_form(self, proposal: Any) -> str:
        return self._command_for(self._parse(proposal.value))

    def _on_new_tensor(self) -> None:
        super()._on_new_tensor()
        self.selected_row = ""

    @view("command", "selected", "selected_row", "_zoom", "_children_shown")
    def _profile(self) -> dict[str, Any]:
        tree, row = self._tree(), self._row()
        top = tree.rows.get(self._zoom, tree.report.root)
        shown = tree.opening() | self._children_shown
        return {
            "measure": tree.measure,
            "columns": [(name, tree.heading(name)) for name in tree.columns()],
            "lines": tree.lines(shown, row),
            "selected": tree.keys[row],
            "icicle": tree.icicle(top),
            "above": tree.keys[tree.parents[top]] if top in tree.parents else None,
            "detail": row_detail(tree, row),
            "notes": tree.report.notes,
            "memory": memory_chart(tree.report.run),
        }

    @property
    def _line(self) -> str:
        """The line that would give this report now."""
        return format_command(self._options(), profile_defaults.current)

    @view("command", "_line")
    def _profile_options(self) -> dict[str, Any]:
        options = self._options()
        pairs = (line.partition(" ")[::2] for line in list_options(options).splitlines())
        return {
            "view": options.command,
            "hasLayers": "layer" in (options.command, self._overview.profile_view),
            "hasWorkers": options.command == "worker" or task_loop(self.run) is not None,
            "order": options.order_by,
            "line": self._line,
            "fixed": self._fixed_report is not None,
            "options": [
                (flag, value.strip(), expected_value(flag))
                for flag, value in pairs
                if flag != "-output"
            ],
        }

    def _do_set_view(self, name: str) -> None:
        self._children_shown, self._zoom = {}, ""
        self.command = self._command_for(replace(self._options(), command=name))

    def _do_set_option(self, pair: list[str]) -> None:
        self.command = f"{self.command} {shlex.join(pair)}"

    def _do_filter_rows(self, text: str) -> None:
        """Options match names alone, so a row whose code has the text is asked for by name."""
        options, word = replace(self._options(), show_name_regexes=EVERYTHING), text.casefold()
        if word:
            whole = self._remember(
                "unfiltered", options, lambda: profile.ProfileTree(build_report(self.run, options))
            )
            names = {
                row.name
                for row in whole.parents
                if word not in row.name.casefold() and word in whole.words(row).casefold()
            }
            patterns = (f"(?i).*{re.escape(text)}.*", *map(re.escape, sorted(names)))
            options = replace(options, show_name_regexes=patterns)
        self.command = self._command_for(options)

    def _do_order_by(self, name: str) -> None:
        options, name = self._options(), _ORDER_OF_COLUMN.get(name, name)
        is_new = options.command != "lines" and name in FIGURES and name not in options.columns
        select = sorted({*options.columns, name} if is_new else options.select)
        self.command = self._command_for(replace(options, order_by=name, select=tuple(select)))

    def _do_select_row(self, key: str) -> None:
        row = self._tree().rows[key]
        node = profile.node_of(row)
        self._keep_open_above(self._row())
        self._select(self._catalog.in_step(node, 0, self._step_in_view) if node else None)
        self.selected_row = key

    def _keep_open_above(self, row: Row) -> None:
        """Rows that opened to show the selection must not shut when it moves on."""
        tree = self._tree()
        shown = tree.opening() | self._children_shown
        closed = [tree.keys[above] for above in tree.ancestors(row)]
        self._children_shown = self._children_shown | {
            key: profile.FIRST_CHILDREN for key in closed if not shown.get(key)
        }

    def _do_zoom_row(self, key: str) -> None:
        self._do_select_row(key)
        if self._tree().rows[key].children:
            self._zoom = key

    def _do_open_row(self, key: str) -> None:
        self._children_shown = self._children_shown | {key: profile.FIRST_CHILDREN}

    def _do_close_row(self, key: str) -> None:
        tree = self._tree()
        if tree.rows[key] in tree.ancestors(self._row()):
            self._do_select_row(key)
        self._children_shown = self._children_shown | {key: 0}

    def _do_show_more(self, key: str) -> None:
        count = (self._tree().opening() | self._children_shown).get(key, 0)
        self._children_shown = self._children_shown | {key: count + _MORE_CHILDREN}

    def _parse(self, command: str) -> Options:
        words = command.strip().removeprefix("%tfprof").strip() or "scope"
        options = parse_command(words, self._defaults)
        if options.command not in VIEWS:
            raise unknown("view", options.command, VIEWS)
        if options.output.outfile:
            raise InputError("A widget writes no files. Use %tfprof for -output.")
        return options

    def _command_for(self, options: Options) -> str:
        line = format_command(replace(options, output=Output()), self._defaults)
        return line.removeprefix("%tfprof ")
