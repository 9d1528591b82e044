"""`%load_ext nbdebug`, and its undoing."""

from __future__ import annotations

from typing import Any

from IPython.core.interactiveshell import InteractiveShell

from nbdebug.analysis.compare.result import Comparison
from nbdebug.display.show import prepare, show
from nbdebug.magics import audit
from nbdebug.magics.completion import matcher
from nbdebug.magics.graphrun import GraphRun
from nbdebug.magics.tfdbg import DebuggerMagics
from nbdebug.magics.tfprof import ProfilerMagics
from nbdebug.stepper.stepper import Stepper

_CLASSES = (GraphRun, DebuggerMagics, ProfilerMagics)


def load(shell: InteractiveShell) -> None:
    assert shell.magics_manager is not None
    if audit.current and GraphRun.__name__ in shell.magics_manager.registry:
        return  # it was loaded for the audit, and the history of earlier cells must stay
    unload(shell)
    shell.Completer.custom_matchers.append(matcher)
    _displays(shell).for_type(Comparison, show)
    _displays(shell).for_type(Stepper, show)
    prepare()
    for magics_class in _CLASSES:
        shell.register_magics(magics := magics_class(shell))
        if isinstance(magics, GraphRun):
            magics.hook.install()
        elif isinstance(magics, DebuggerMagics):
            shell.events.register("post_run_cell", magics.count_cell)


def unload(shell: InteractiveShell) -> None:
    manager = shell.magics_manager
    assert manager is not None
    _displays(shell).pop(Comparison, None)
    _displays(shell).pop(Stepper, None)
    if matcher in shell.Completer.custom_matchers:
        shell.Completer.custom_matchers.remove(matcher)
    for magics_class in _CLASSES:
        if (magics := manager.registry.pop(magics_class.__name__, None)) is None:
            continue
        if remove := getattr(magics, "remove", None):
            remove()
        if count_cell := getattr(magics, "count_cell", None):
            shell.events.unregister("post_run_cell", count_cell)
        for kind, table in magics.magics.items():
            for name in table:
                manager.magics[kind].pop(name, None)
        shell.configurables.remove(magics)


def _displays(shell: Any) -> Any:
    """The table of types that show themselves when they are a cell's value."""
    return shell.display_formatter.ipython_display_formatter
