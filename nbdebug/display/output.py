"""Putting a result on screen: static output and then a widget in a kernel, else plain text."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

from nbdebug.display.text import printable
from nbdebug.run.errors import InputError, is_strict

_Result = TypeVar("_Result")


# The widget hides the static output once the kernel answers it. In JupyterLab these rules close
# the gap, and hide the "model not found" of a notebook that is opened with no kernel.
_ONE_OF_TWO = (
    "<style>"
    ".jp-OutputArea-child:has(.nbd-static)+.jp-OutputArea-child:not(:has(.nbd-live)),"
    ".jp-OutputArea-child:has(.nbd-static[hidden])"
    "{display:none}</style>"
)


class Rendering(NamedTuple):
    """The forms of one result. Only those that the front end can use are made."""

    text: Callable[[], str]
    html: Callable[[], str] | None = None
    widget: Callable[[], Any] | None = None


def kernel_shell() -> Any:
    """IPython's shell if it runs in a kernel; None in a terminal or a script."""
    ipython = sys.modules.get("IPython")
    shell = ipython.get_ipython() if ipython else None
    return shell if getattr(shell, "kernel", None) is not None else None


def current_request() -> dict[str, Any]:
    """The message that the kernel is answering; empty outside a kernel."""
    get_parent = getattr(getattr(kernel_shell(), "kernel", None), "get_parent", dict)
    return dict(get_parent() or {})


def is_attended() -> bool:
    """Whether someone is there to use a widget. nbconvert and its like refuse input."""
    allows_input = current_request().get("content", {}).get("allow_stdin", True)
    return bool(allows_input) or "VOILA_REQUEST_URL" in os.environ


def present(rendering: Rendering) -> None:
    """Show the richest form that works. One that fails leaves a line of text in its place."""
    problems: list[str] = []
    text = _attempt(rendering.text, "text", problems) or ""
    if kernel_shell() is None:
        print(printable("\n".join([text, *problems]).strip("\n")))
        return
    from IPython.display import display

    html = _attempt(rendering.html, "HTML", problems)
    widget = _attempt(rendering.widget, "panel", problems) if html and is_attended() else None
    bundle = {"text/plain": _valid("\n".join([text, *problems]).strip("\n"))}
    if html and not problems:
        if widget:
            html = f'{_ONE_OF_TWO}<div class="nbd-static nbd-for-{widget.model_id}">{html}</div>'
        bundle["text/html"] = _valid(html)
    display(bundle, raw=True)
    if widget and not problems:
        display(widget.view_bundle(), raw=True)


def _attempt(make: Callable[[], _Result] | None, what: str, problems: list[str]) -> _Result | None:
    try:
        return make() if make else None
    except InputError:
        raise
    except Exception as error:
        if is_strict():
            raise
        problems.append(f"nbdebug could not make the {what} ({error!r}). The result is unharmed.")
        return None


def _valid(text: str) -> str:
    """Lone surrogates, as in an undecodable file name, cannot be sent as JSON."""
    return text.encode(errors="replace").decode()
