"""The stepper's widget. It follows commands that are given in Python or as text too."""

from __future__ import annotations

import sys
import weakref
from collections.abc import Callable
from typing import Any

import traitlets

from nbdebug.display.live.base import LiveWidget, view
from nbdebug.display.live.holding import MOST_BYTES
from nbdebug.display.stepper import views
from nbdebug.graph.errors import OpError
from nbdebug.run.errors import InputError
from nbdebug.stepper.status import MARKS, Status
from nbdebug.stepper.stepper import Stepper

_MOST_HELD = 4
_RELEASED = (
    "This stepper was released to free memory. Open it again; "
    "one that you keep in a variable (invoke_stepper -o NAME) stays open."
)
_held: list[Stepper] = []


def _kept_bytes(stepper: Stepper) -> int:
    run = Status(stepper).program.run
    return run.kept_bytes if run else 0


class StepperPanel(LiveWidget):
    """Buttons for a Stepper, its nodes and source, and what an injection changes."""

    _kind = "stepper"

    selected = traitlets.Unicode(help="The name of a node or of a tensor.").tag(sync=True)
    filter = traitlets.Unicode(help="Words of a node's name, op or expression.").tag(sync=True)
    _page = traitlets.Int(None, allow_none=True).tag(sync=True)  # None: by the selection
    _version = traitlets.Int(0)
    _overrides: Any = traitlets.List()
    _refusal = traitlets.Unicode().tag(sync=True)  # of an injection, shown under its field
    _message: Any = traitlets.Tuple(default_value=("", False))  # and whether it is an error

    def __init__(
        self, stepper: Stepper, namespace: dict[str, Any] | None = None, **traits: Any
    ) -> None:
        # Widgets are never collected, so only the latest few keep their steppers alive.
        _held[:] = [*_held, stepper][-_MOST_HELD:]
        while len(_held) > 1 and sum(map(_kept_bytes, _held)) > MOST_BYTES:
            del _held[0]
        self._reference = weakref.ref(stepper)
        self._namespace = vars(sys.modules["__main__"]) if namespace is None else namespace
        self._steps_made = -1
        super().__init__(**traits)

    def _start(self) -> None:
        self._status.on_change(self._follow)
        self._follow()

    @property
    def stepper(self) -> Stepper:
        stepper = self._reference()
        if stepper is None:
            raise InputError(_RELEASED)
        return stepper

    @property
    def _status(self) -> Status:
        return Status(self.stepper)

    def _follow(self) -> None:
        status = self._status
        with self._one_refresh():
            self._version += 1
            self._message, self._refusal = ("", False), ""
            self._overrides = status.overrides
            if status.steps_made != self._steps_made:
                self._steps_made = status.steps_made
                self.selected = (status.current or status.ops[0]).name

    @traitlets.validate("selected")
    def _with_full_name(self, proposal: Any) -> str:
        found = self._status.program.find(proposal.value)
        return found if isinstance(found, str) else found.name

    @traitlets.observe("selected", "filter")
    def _to_the_selection(self, change: Any) -> None:
        self._page, self._refusal = None, ""

    @view("_version", "_message")
    def _controls(self) -> dict[str, Any]:
        status, stepper = self._status, self.stepper
        return {
            "heading": views.heading(status),
            "can_go_back": status.steps_made > 0 and not status.is_finalized,
            "can_step": stepper.pointer is not None,
            "can_resume": status.has_more,
            "breakpoints": stepper.breakpoints,
            "overrides": [(name, views.short(name)) for name in stepper.overrides],
            "dirty": stepper.dirty_variables,
            "message": self._message,
            "marks": MARKS,
        }

    @view("_version", "selected", "filter", "_page")
    def _nodes(self) -> dict[str, Any]:
        status, words = self._status, self.filter.casefold().split()
        numbers = [
            number
            for number, op in enumerate(status.ops)
            if all(
                word in f"{op.name} {op.type} {op.origin.expression}".casefold() for word in words
            )
        ]
        node, page = status.node_of(self.selected), self._page
        if page is None:
            at = status.ops.index(node)
            page = numbers.index(at) // views.PAGE if at in numbers else 0
        return {
            "rows": views.node_rows(status, numbers[page * views.PAGE : (page + 1) * views.PAGE]),
            "selected": node.name,
            "page": page,
            "pages": -(-len(numbers) // views.PAGE),
        }

    @view("_version", "selected")
    def _selection(self) -> dict[str, Any]:
        status = self._status
        op = status.node_of(self.selected)
        name = status.tensor_of(op) if self.selected == op.name else self.selected
        return views.selection_view(status, op, name)

    @view("_overrides")
    def _changes(self) -> views.Changes | None:
        return views.changes_view(self._status)

    def _attempt(self, command: Callable[[], Any]) -> None:
        """Errors can be long and need reading, so they go in the panel and not over it."""
        try:
            command()
        except InputError as error:
            self._message = str(error), True
            if isinstance(error, OpError) and error.node_name in self.stepper.sorted_nodes:
                self.selected = error.node_name

    def _do_step(self, _: None) -> None:
        self._attempt(self.stepper.step)

    def _do_back(self, _: None) -> None:
        self._attempt(self.stepper.back)

    def _do_restart(self, _: None) -> None:
        self._attempt(lambda: self.stepper.back(self._status.steps_made))

    def _do_resume(self, _: None) -> None:
        def resume() -> None:
            hit = self.stepper.resume()
            self._message = views.stop_text(hit), False
            self.selected = hit.name if hit else self.selected

        self._attempt(resume)

    def _do_run_to(self, name: str) -> None:
        status, stepper = self._status, self.stepper
        past = status.steps_past(status.node_of(name))
        if past >= 0:
            self._attempt(lambda: stepper.back(past + 1))
        self._attempt(lambda: stepper.step(max(-past, 1)))

    def _do_restore(self, _: None) -> None:
        self.stepper.restore_variable_values()

    def _do_add_breakpoint(self, where: str) -> None:
        self._attempt(lambda: self.stepper.add_breakpoint(where.strip()))

    def _do_remove_breakpoint(self, where: str) -> None:
        self._attempt(lambda: self.stepper.remove_breakpoint(where))

    def _do_inject(self, request: list[str]) -> None:
        status = self._status
        try:
            name = status.inject(request[0], request[1], self._namespace)
        except InputError as error:
            self._message, self._refusal = ("", False), str(error)
            return
        if (past := status.steps_past(status.node_of(name))) > 0:
            self.stepper.back(past)  # so that stepping on goes through what has changed
        self.selected = name

    def _do_remove_override(self, name: str) -> None:
        self._attempt(lambda: self.stepper.remove_override(name))
