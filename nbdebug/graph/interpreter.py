"""Runs plans that have branches or loops. A subclass reports every node to the recorder."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from nbdebug.graph.errors import OpError
from nbdebug.graph.failures import kernel_failed
from nbdebug.graph.graph import Kernel
from nbdebug.graph.plan import Loop, Plan, Step
from nbdebug.graph.schedule import EXITS, MERGES
from nbdebug.graph.state import DEAD


class Interpreter:
    """Each pass of a loop runs the whole body in order, and a dead input skips a node."""

    def __init__(
        self, plan: Plan, feeds: Sequence[Any], kernel_of: Callable[[Step], Kernel]
    ) -> None:
        self.plan = plan
        self.values: list[Any] = [None] * plan.slot_count
        self.values[1 : len(feeds) + 1] = feeds
        self.kernel_of = kernel_of

    def run(self) -> list[Any]:
        self._run_steps(self.plan.steps)
        return self.results()

    def results(self) -> list[Any]:
        return [None if slot is None else self.values[slot] for slot in self.plan.results]

    def _run_steps(self, steps: list[Step | Loop]) -> None:
        values = self.values
        for step in steps:
            if isinstance(step, Loop):
                self._run_loop(step)
            elif not self.plan.has_branches or self._is_live(step):
                self.run_step(step)
                values[step.done] = None
            elif step.op.type not in EXITS:  # an Exit keeps the value of its one live pass
                for slot in (*step.outputs, step.done):
                    values[slot] = DEAD
            for slot in step.frees:
                values[slot] = None

    def _is_live(self, step: Step) -> bool:
        values = self.values
        if step.op.type in MERGES:
            return any(values[slot] is not DEAD for slot in step.inputs)
        for slot in step.inputs + step.controls:
            if values[slot] is DEAD:
                return step.op.type == "ControlTrigger"
        return True

    def _run_loop(self, loop: Loop) -> None:
        values = self.values
        for slot in (*loop.outputs, *(target for _, target in loop.carried)):
            values[slot] = DEAD
        while True:
            self._run_steps(loop.body)
            for slot in loop.first_pass_only:
                values[slot] = DEAD
            for source, target in loop.carried:
                self.carry(source, target)
            if all(values[target] is DEAD for _, target in loop.carried):
                return
            self.reenter(loop.invariants)

    def reenter(self, invariants: Sequence[Step]) -> None:
        """Their values stay in place, but TensorFlow shows each of them once a pass."""

    def carry(self, source: int, target: int) -> None:
        self.values[target] = self.values[source]

    def run_step(self, step: Step) -> None:
        values = self.values
        outputs = run_kernel(step, self.kernel_of(step), [values[slot] for slot in step.inputs])
        for slot, value in zip(step.outputs, outputs, strict=True):
            values[slot] = value


def run_kernel(step: Step, kernel: Kernel, inputs: Sequence[Any]) -> Sequence[Any]:
    """One value for each of the node's outputs."""
    count = len(step.op.outputs)
    try:
        result = kernel(*inputs)
        if count == 1 and not step.bodies:
            return (result,)
        if count and len(result) != count:
            raise ValueError(f"its kernel gave {len(result)} outputs, not {count}")
    except OpError:
        raise
    except Exception as error:
        raise kernel_failed(step.op, step.name, inputs, error) from error
    return result if count else ()


def check_arguments(body: Plan, arguments: Sequence[Any]) -> None:
    if len(arguments) != len(body.feeds):
        raise ValueError(f"its function takes {len(body.feeds)} arguments, not {len(arguments)}")


def body_results(body: Plan, results: list[Any]) -> list[Any]:
    """Without the entries for operations that ran only for their effects."""
    return [value for value, slot in zip(results, body.results, strict=True) if slot is not None]
