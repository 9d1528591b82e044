"""What all widgets on a Run share: the Run itself, the selected tensor and the step."""

from __future__ import annotations

import weakref
from collections.abc import Callable
from typing import Any, TypeVar

import traitlets

from nbdebug.display.live.base import LiveWidget, view
from nbdebug.display.live.bundle import FRONTEND
from nbdebug.display.views.catalog import OUTSIDE, Catalog
from nbdebug.display.views.overview import Overview
from nbdebug.display.views.rows import opening_step
from nbdebug.display.views.subjects import as_run
from nbdebug.display.views.table import steps_view
from nbdebug.run.errors import InputError
from nbdebug.run.model import Tensor
from nbdebug.run.run import Run

_Kept = TypeVar("_Kept")
RELEASED = (
    "This run was released to free memory. Run the cell again; "
    "a run that you keep in a variable (%%graphrun -o run) stays open."
)


class RunWidget(LiveWidget):
    _styles = tuple(FRONTEND / f"{name}.css" for name in ("base", "tensors"))

    selected = traitlets.Unicode(help="The debug tensor name of the selection.").tag(sync=True)
    step = traitlets.CInt(None, allow_none=True, help="None shows every step.").tag(sync=True)
    _loop = traitlets.Int(OUTSIDE).tag(sync=True)  # the loop that `step` counts

    def __init__(self, subject: Any, **traits: Any) -> None:
        if not isinstance(subject, Overview):
            subject = Overview(as_run(subject), judged=isinstance(subject, Run))
        self._run_reference = weakref.ref(subject.run)
        self._judged = subject.judged
        # Everything that refers to the Run is in here, so that `release` can let it all go.
        self._memory: dict[str, tuple[Any, Any]] = {"overview": (None, subject)}
        super().__init__(**traits)

    def _start(self) -> None:
        overview = self._overview
        self._loop, step = opening_step(overview.catalog, overview.focus)
        self.step = step if overview.judged else None
        self._select(overview.opening_tensor)

    @property
    def run(self) -> Run:
        run: Run | None = self._run_reference()
        if run is None:
            raise InputError(RELEASED)
        return run

    @property
    def tensor(self) -> Tensor | None:
        """The selected tensor's record; its `.value` is the array."""
        return self._catalog.find(self.selected) if self.selected else None

    @property
    def _overview(self) -> Overview:
        return self._remember("overview", None, lambda: Overview(self.run, self._judged))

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

    def _select(self, tensor: Tensor | None) -> None:
        if tensor is not None:
            self.selected = self._catalog.name_of(tensor)

    @traitlets.validate("selected")
    def _with_full_name(self, proposal: Any) -> str:
        return proposal.value and self._catalog.name_of(self._catalog.find(proposal.value))

    @traitlets.validate("step")
    def _on_a_recorded_step(self, proposal: Any) -> int | None:
        step = proposal.value
        return None if step is None else self._catalog.nearest_step(self._loop, step)

    @traitlets.observe("selected")
    def _follow_with_step(self, change: Any) -> None:
        tensor = self.tensor
        loop_id = self._catalog.loop_id(tensor.loop if tensor else None)
        if tensor and tensor.debug_ops and loop_id in self._catalog.recorded_steps:
            self._loop = loop_id
            if self.step is not None:
                self.step = tensor.step

    @traitlets.observe("step")
    def _follow_with_selection(self, change: Any) -> None:
        tensor, catalog = self.tensor, self._catalog
        if tensor is None or self.step in (None, tensor.step):
            return
        if tensor.loop and catalog.loop_id(tensor.loop) == self._loop:
            self._select(catalog.counterpart(tensor, self.step))

    @view("_loop", "step")
    def _steps(self) -> dict[str, Any]:
        return steps_view(self._catalog, self._loop, self.step)

    def _do_move_step(self, distance: int) -> None:
        steps = self._catalog.recorded_steps.get(self._loop)
        if steps is not None:
            at = len(steps) if self.step is None else int(steps.searchsorted(self.step))
            self.step = int(steps[min(max(at + distance, 0), len(steps) - 1)])

    def _do_choose_loop(self, loop_id: int) -> None:
        self._loop = loop_id
        self.step = self._catalog.last_step(loop_id)

    def _do_toggle_all_steps(self, _: None) -> None:
        self.step = opening_step(self._catalog, self.tensor)[1] if self.step is None else None
