"""What all widgets on a Run share: the Run itself, and one selection."""

from __future__ import annotations

import weakref
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

import traitlets

from nbdebug.display.live.base import LiveWidget, view
from nbdebug.display.views.catalog import Catalog
from nbdebug.display.views.overview import Overview
from nbdebug.display.views.rows import opening_step
from nbdebug.display.views.selection import Selection, is_inside
from nbdebug.display.views.subjects import as_run
from nbdebug.display.views.table import steps_view
from nbdebug.run.errors import InputError
from nbdebug.run.model import Tensor
from nbdebug.run.run import Run

_Kept = TypeVar("_Kept")
_MIRRORS = ("selected", "step", "slicing", "cursor")
RELEASED = (
    "This run was released to free memory. Run the cell again; "
    "a run that you keep in a variable (%%graphrun -o run) stays open."
)


class RunWidget(LiveWidget):
    selected = traitlets.Unicode(help="The debug tensor name of the selection.").tag(sync=True)
    step = traitlets.CInt(None, allow_none=True, help="None shows every step.").tag(sync=True)
    slicing = traitlets.Unicode(help="The plane to draw, such as `0, :, 10:20`.").tag(sync=True)
    cursor: Any = traitlets.Tuple(default_value=None, allow_none=True, help="An element's index.")
    # The four traits above mirror this, and a change to one of them is a request to move it.
    _selection = Selection()

    def __init__(self, subject: Any, **traits: Any) -> None:
        if not isinstance(subject, Overview):
            subject = Overview(as_run(subject), judged=isinstance(subject, Run))
        self._take(subject)
        super().__init__(**traits)

    def _take(self, subject: Overview) -> None:
        self._run_reference = weakref.ref(subject.run)
        self._overview_of = partial(type(subject), judged=subject.judged)
        # Everything that refers to the Run is in here, so that `release` can let it all go.
        self._memory: dict[str, tuple[Any, Any]] = {"overview": (None, subject)}

    def _start(self) -> None:
        overview = self._overview
        loop, step = opening_step(overview.catalog, overview.focus)
        start = Selection(loop=loop, step=step if overview.judged else None)
        tensor = overview.opening_tensor
        if tensor is not None and tensor is not overview.focus:  # it must not move the step
            start = start._replace(selected=overview.catalog.name_of(tensor))
        self._go(start.on_tensor(overview.catalog, tensor) if overview.focus else start)

    @property
    def run(self) -> Run:
        run: Run | None = self._run_reference()
        if run is None:
            raise InputError(RELEASED)
        return run

    @property
    def tensor(self) -> Tensor | None:
        """The selected tensor's record; its `.value` is the array."""
        return self._selection.tensor(self._catalog)

    @property
    def _loop(self) -> int:
        return self._selection.loop

    @property
    def _step_in_view(self) -> int | None:
        """The step; when all are listed, that of the selected tensor."""
        step, tensor = self._selection.step, self.tensor
        return tensor.step if step is None and tensor else step

    @property
    def _overview(self) -> Overview:
        return self._remember("overview", None, lambda: self._overview_of(self.run))

    @property
    def _catalog(self) -> Catalog:
        return self._overview.catalog

    def _remember(self, name: str, key: Any, make: Callable[[], _Kept]) -> _Kept:
        """What `make` gave for this key last time, or gives now."""
        if name not in self._memory or self._memory[name][0] != key:
            self._memory[name] = key, make()
        kept: _Kept = self._memory[name][1]
        return kept

    def release(self) -> None:
        """Stop keeping the Run alive. The widget goes on working while anything else does."""
        self._memory.clear()

    def close(self) -> None:
        self._memory = {}
        super().close()

    def set_state(self, sync_data: dict[str, Any]) -> None:
        if self._run_reference() is None:
            self._notice = RELEASED
            self._answered = max([self._answered, *(r[0] for r in sync_data.get("_requests", []))])
        else:
            super().set_state(sync_data)

    def _go(self, selection: Selection) -> None:
        """The one way in which the selection changes."""
        before, self._selection = self._selection, selection
        with self._one_refresh(), self.hold_trait_notifications():
            if selection.selected != before.selected:
                self._on_new_tensor()
            for name in _MIRRORS:
                setattr(self, name, getattr(self._selection, name))

    def _on_new_tensor(self) -> None:
        """For views that turn to the selected tensor."""

    def _select(self, tensor: Tensor | None) -> None:
        if tensor is not None:
            self._go(self._selection.on_tensor(self._catalog, tensor))

    def _go_to_step(self, loop: int, step: int | None) -> None:
        self._go(self._selection.at_step(self._catalog, loop, step))

    def _meant_by(self, name: str) -> Tensor:
        return self._catalog.meant_by(name, self._loop, self._step_in_view)

    @traitlets.validate("selected")
    def _with_full_name(self, proposal: Any) -> str:
        return proposal.value and self._catalog.name_of(self._meant_by(proposal.value))

    @traitlets.validate("step")
    def _on_a_recorded_step(self, proposal: Any) -> int | None:
        step: int | None = proposal.value
        if step is None or step == self._selection.step:
            return step
        return self._catalog.nearest_step(self._loop, step)

    @traitlets.validate("cursor")
    def _inside_the_tensor(self, proposal: Any) -> tuple[int, ...] | None:
        if proposal.value is None:
            return None
        shape = self.tensor.shape if self.tensor else ()
        if not is_inside(proposal.value, shape):
            raise InputError(f"The cursor {proposal.value} is not an index into shape {shape}.")
        return tuple(int(at) % length for at, length in zip(proposal.value, shape, strict=True))

    def notify_change(self, change: Any) -> None:
        """Move first, so that the user's observers see a selection that agrees with itself."""
        name, value = change["name"], change.get("new")
        with self._one_refresh():
            if name in _MIRRORS and value != getattr(self._selection, name):
                if name == "selected":
                    tensor = self._catalog.find(value) if value else None
                    self._go(self._selection.on_tensor(self._catalog, tensor))
                elif name == "step":
                    self._go_to_step(self._loop, value)
                else:
                    self._selection = self._selection._replace(**{name: value})
            super().notify_change(change)

    @view("_loop", "step")
    def _steps(self) -> dict[str, Any]:
        return steps_view(self._catalog, self._loop, self.step)

    def _do_select(self, name: str) -> None:
        self.selected = name

    def _do_move_step(self, distance: int) -> None:
        steps = self._catalog.recorded_steps.get(self._loop)
        if steps is not None:
            here = steps[-1] + 1 if self.step is None else self.step
            ahead = steps[steps > here] if distance > 0 else steps[steps < here][::-1]
            if ahead.size or self.step is None:
                self.step = int(ahead[: abs(distance)][-1] if ahead.size else steps[-1])

    def _do_set_step(self, step: int) -> None:
        self.step = step

    def _do_enter_step(self, text: str) -> None:
        if not text.strip().replace(",", "").isdecimal():
            raise InputError(f"A step is a whole number from 0, not {text!r}.")
        self.step = int(text.replace(",", "")[:18])

    def _do_choose_loop(self, loop_id: int) -> None:
        self._go_to_step(loop_id, self._catalog.last_step(loop_id))

    def _do_toggle_all_steps(self, _: None) -> None:
        loop, step = opening_step(self._catalog, self.tensor)
        self._go_to_step(loop, step if self.step is None else None)
