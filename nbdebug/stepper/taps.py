"""Seeing and replacing the outputs of a plan's nodes, inside loops and functions too."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeAlias

from nbdebug.graph.plan import Loop, Step
from nbdebug.graph.state import DEAD

# Given a tensor's full name and its value, returns the value that the graph goes on with.
Tap: TypeAlias = Callable[[str, Any], Any]


def install(steps: Iterable[Step | Loop], tap: Tap) -> None:
    """Change these steps for good: they must not belong to a plan that a session keeps."""
    for step in steps:
        if isinstance(step, Loop):
            install(step.body, tap)
            continue
        for body in step.bodies.values():
            install(body.steps, tap)
        if step.op.outputs:
            step.kernel = _tapped(step, tap)


def stand_in(step: Step, values: Mapping[str, Any]) -> None:
    """Spare a node from running, and so from failing, if all its outputs have values."""
    names = [tensor.name for tensor in step.op.outputs]
    if names and all(name in values for name in names):
        outputs = [values[name] for name in names]
        step.kernel = lambda *_: outputs[0] if len(names) == 1 and not step.bodies else outputs


def _tapped(step: Step, tap: Tap) -> Callable[..., Any]:
    kernel = step.kernel

    def run_one(*inputs: Any) -> Any:
        return tap(f"{step.name}:0", kernel(*inputs))

    def run_many(*inputs: Any) -> list[Any]:
        return [
            value if value is DEAD else tap(f"{step.name}:{slot}", value)
            for slot, value in enumerate(kernel(*inputs))
        ]

    return run_one if len(step.op.outputs) == 1 and not step.bodies else run_many
