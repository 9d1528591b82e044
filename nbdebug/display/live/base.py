"""The base of every widget: state in traits, and views that the kernel works out from it.

The browser sets state traits or asks for an action. The kernel then rebuilds each view whose
inputs changed and sends it as JSON in a trait of its own, so the last views outlive the kernel.
"""

from __future__ import annotations

import dataclasses
import json
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, ClassVar

import anywidget
import numpy as np
import traitlets

from nbdebug.display.live.bundle import loader, packed_widgets
from nbdebug.run.errors import InputError, is_strict, unknown

_VIEW_MIME_TYPE = "application/vnd.jupyter.widget-view+json"


class View(traitlets.Unicode):  # type: ignore[type-arg]  # generic only from traitlets 5.10
    """A trait that holds a method's result as JSON. Make one with `@view`."""

    def __init__(self, build: Callable[[Any], Any], inputs: tuple[str, ...]) -> None:
        super().__init__("null")
        self.tag(sync=True)
        self.build = build
        self.inputs = inputs


def view(*inputs: str) -> Callable[[Callable[[Any], Any]], View]:
    """Turn a method into a view that is rebuilt when any of these traits changes."""

    def decorate(build: Callable[[Any], Any]) -> View:
        return View(build, inputs)

    return decorate


class LiveWidget(anywidget.AnyWidget):
    """Subclasses name a `_kind` of widgets.js, declare views, and answer actions in `_do_NAME`."""

    _kind: ClassVar[str]

    _esm = traitlets.Unicode().tag(sync=True)
    _anywidget_id = traitlets.Unicode().tag(sync=True)  # or each widget would need a new class
    _script = traitlets.Unicode().tag(sync=True)
    _entry = traitlets.Unicode().tag(sync=True)
    _id = traitlets.Unicode().tag(sync=True)  # anywidget does not tell a module its model's id
    _requests: Any = traitlets.List().tag(sync=True)  # unanswered: [number, action, argument]
    _answered = traitlets.Int(0).tag(sync=True)
    _is_drawn = traitlets.Bool(False).tag(sync=True)
    _notice = traitlets.Unicode().tag(sync=True)

    def __init__(self, *, _deferred: bool = False, **traits: Any) -> None:
        """A deferred widget builds no view until one is asked for, so its cell ends sooner."""
        self._built: dict[str, list[Any]] = {}
        self._pauses = 1
        self._is_ready, self._is_deferred = False, _deferred
        names = [name for name in self.trait_names() if not name.startswith("_")]
        for name in traits.keys() - set(names):
            raise unknown("trait", name, names)
        own_id = uuid.uuid4().hex
        super().__init__(
            model_id=own_id, _id=own_id, _esm=loader(), _script=packed_widgets(), _entry=self._kind
        )
        self._views = {name: t for name, t in self.traits().items() if isinstance(t, View)}
        try:
            self._start()
            for name, value in traits.items():
                setattr(self, name, value)
        except Exception:
            self.close()
            raise
        self._is_drawn, self._pauses = not _deferred, 0
        self._refresh()
        self._is_ready = True
        self.open()

    def add_traits(self, **traits: Any) -> None:
        """For the same effect, ipywidgets 7 makes a call that warns."""
        for name in [name for name in traits if self.has_trait(name)]:
            setattr(self, name, traits.pop(name).default())
        if traits:
            traitlets.HasTraits.add_traits(self, **traits)
        self.keys.extend(name for name, trait in traits.items() if trait.metadata.get("sync"))

    def open(self) -> None:
        """Send the views with the opening message, so the first paint needs no later update."""
        if self._is_ready:
            super().open()

    def _start(self) -> None:
        """Set the opening state, before the user's keywords."""

    def _is_visible(self, view_name: str) -> bool:
        return True

    def _do_resend(self, _: None) -> None:
        """For a browser that has missed some messages."""
        self.send_state(set(self.keys) - {"_esm", "_script", "_requests"})

    def view_data(self, name: str) -> Any:
        """What the browser was last sent for a view, such as "table"."""
        self._is_drawn = True
        return json.loads(getattr(self, f"_{name}"))

    def view_bundle(self) -> dict[str, Any]:
        """A display bundle with no text, for an output that follows a static one."""
        model = {"version_major": 2, "version_minor": 1, "model_id": self.model_id}
        return {_VIEW_MIME_TYPE: model, "text/plain": ""}

    def __repr__(self) -> str:
        return f"<{type(self).__name__}>"

    def close(self) -> None:
        if getattr(self, "comm", None) is not None:
            self.layout.close()
        super().close()

    def notify_change(self, change: Any) -> None:
        with self._one_refresh():
            super().notify_change(change)

    def set_state(self, sync_data: dict[str, Any]) -> None:
        """Take a message from the browser: new state, then its actions in order."""
        self._notice = ""
        requests = sync_data.get("_requests", [])
        try:
            with self._one_refresh():
                self._is_drawn = True
                super().set_state(sync_data)
                for number, action, argument in requests:
                    if action and number > self._answered:
                        getattr(self, f"_do_{action}")(argument)
        except Exception as error:
            self._notice = _message_for(error)
        finally:
            self._answered = max([self._answered, *(number for number, _, _ in requests)])

    @contextmanager
    def _one_refresh(self) -> Iterator[None]:
        """One change sets off others; views are rebuilt once, after the last of them."""
        self._pauses += 1
        try:
            yield
            if self._pauses == 1:
                self._refresh()
        finally:
            self._pauses -= 1

    def _refresh(self) -> None:
        self._pauses += 1
        try:
            for name, trait in self._views.items() if self._is_drawn else ():
                inputs = [getattr(self, source) for source in trait.inputs]
                if self._built.get(name) != inputs and self._is_visible(name):
                    setattr(self, name, self._json_of(trait))
                    self._built[name] = inputs
        finally:
            self._pauses -= 1

    def _json_of(self, trait: View) -> str:
        try:
            with np.errstate(all="ignore"):
                return _encode(trait.build(self))
        except Exception as error:
            return _encode({"error": _message_for(error)})


def _message_for(error: Exception) -> str:
    if isinstance(error, InputError):
        return str(error)
    if is_strict():
        raise error
    return f"nbdebug could not draw this ({error!r}). The result is unharmed."


def _encode(data: Any) -> str:
    text = json.dumps(
        data, default=_fields, allow_nan=False, ensure_ascii=False, separators=(",", ":")
    )
    # Saved widget state ends up inside a <script> element of an exported page.
    return text.replace("<", "\\u003c").encode(errors="replace").decode()


def _fields(instance: Any) -> dict[str, Any]:
    return {field.name: getattr(instance, field.name) for field in dataclasses.fields(instance)}
