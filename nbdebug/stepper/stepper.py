"""The stepper: run a graph, or a recorded step, a node at a time, and replace values."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any
from weakref import WeakMethod

import numpy as np

from nbdebug.graph.errors import GraphError
from nbdebug.graph.graph import Operation
from nbdebug.graph.session import Session, fetched_value
from nbdebug.graph.state import DEAD
from nbdebug.run.errors import InputError, suggest
from nbdebug.run.run import Run
from nbdebug.stepper.breakpoints import Breakpoint, Hit, parse_breakpoint
from nbdebug.stepper.closure import Unit
from nbdebug.stepper.machine import Machine
from nbdebug.stepper.overrides import Override, checked, has_full_shape, refusal
from nbdebug.stepper.program import Program
from nbdebug.stepper.what_if import Change, WhatIf


class Stepper:
    """One call of `session.run(fetches, feed_dict)`, made piecewise.

    Updates change the session's variables until they are restored. A `with` block ends in
    `finalize()` or, after an exception, in `restore_variable_values()`.

    A tensor comes from the first of its override, the cache, the feeds and computation. A random
    node draws the same numbers each time that it runs. A variable that the stepper has updated is
    *dirty*. `step` and `resume` give what an uninterrupted run would: they never apply an update
    twice, and `back` undoes one. `cont` works as in tfdbg, where control inputs run again each
    time, so `cont("train")` twice makes two updates. `changes` and `to_run` work on copies.

    A loop, or a node that calls functions, runs as one step, and each node in it shows its last
    value. An override in a branch counts only if that branch is taken. One that is used 100,000
    times in a step is taken for an endless loop, and is an error.
    """

    def __init__(
        self, session: Session, fetches: Any = None, feed_dict: Mapping[Any, Any] | None = None
    ) -> None:
        if not isinstance(session, Session):
            raise InputError(
                f"Stepper takes a Session, not {type(session).__name__}. "
                "Use ng.Session(graph) for a graph, or Stepper.from_run(run) for a Run."
            )
        program = Program.of_call(session, fetches, feed_dict)
        if not program.start.targets:
            raise InputError("There is nothing to step through. Give at least one fetch.")
        self._open(program)

    @classmethod
    def from_run(cls, run: Run, step: int | None = None, loop: int | None = None) -> Stepper:
        """Step through one recorded step, on copies: none of the program's variables change.

        `loop` is the line of the loop that `step` counts, if it is not the busiest one.

        A node that runs several times in the step is named `h`, `h@1`, `h@2`, and its value from
        the step before is `h@before`. The Run's own names work too. Of a cell's `Session.run`
        calls, the last can always be stepped through. So can the first few with a NaN, and up to
        200 recent ones within a tenth of the budget. A Run that was loaded from a file has none.

        NumPy code is replayed, and checked bit for bit against the record. An op that does not
        repeat, such as a random draw, keeps its recorded result. Arithmetic on Python floats that
        came from arrays is replayed too, as are unpacking, iteration, a `tolist()` of up to 32
        floats and lists of up to 256 scalars. The replay stops with the line if an override
        changes:

        - the outcome of a condition, a Python float that is compared with another Python number, or
          which float `max` or `min` picks;
        - a number that Python itself goes on to use, as in `x[: int(n)]` or `range(round(r))`;
        - an array whose elements are taken with no op, as by `reversed(h)` or `[*h]`;
        - a Python float on a line that may repeat within the step, if the Run lists any code as
          idle or untapped (`--tap_all` prevents that);
        - a shape that depends on the data, or how many results a call gives;
        - the input of a call that is not known to be pure, or that may overwrite it;
        - what a library makes of a dict, an object or a generator, if the step uses it;
        - a view whose memory is also reached another way, or an array whose memory is handed out;
        - whether an op raises an exception that the program may catch, or a floating-point error or
          a warning that the program acts on;
        - a value that `exec`, `eval`, `globals()`, `vars`, `getattr` or the like may read;
        - a value that is written out, if the step may read a file or a buffer afterwards.

        Values that only reach `print`, a plot or a log stop nothing. These uses are found by
        reading the source that the Run holds, which errs towards stopping. That misses a
        `memoryview` that an earlier cell made, a method from elsewhere that reads a stored Python
        number, and an error setting that was made elsewhere and has since been undone.

        An op that raised is left out. Ops on tables keep their recorded results, and a changed
        array stops on its way into a table. A step is refused if it ran in several threads, or if
        its writes in place would need over 2 GB of copies.
        """
        from nbdebug.stepper.recorded import program_of  # lifting loads only when it is used

        stepper = cls.__new__(cls)
        stepper._open(program_of(run, step, loop))
        return stepper

    def _open(self, program: Program) -> None:
        self._program = program
        self._machine = Machine(program, program.session._state.variables)
        self._what_if = WhatIf(program)
        self._stops = [unit for unit in program.closure.units if program.is_shown(unit.ops[0])]
        self._ranks = {unit: rank for rank, unit in enumerate(self._stops)}
        self._position = 0  # among the stops
        self._breakpoints: dict[str, Breakpoint] = {}
        self._listeners: list[WeakMethod[Callable[[], None]]] = []
        self._results: list[Any] = []  # of finalize, once it has run
        self.reused: dict[str, str] = {}  # by the last `cont`: "override", "cache" or "feed"
        self.updated: list[str] = []  # the variables that the last command wrote

    @property
    def sorted_nodes(self) -> list[str]:
        """The fetches and all that they depend on, each after its inputs."""
        return [op.name for unit in self._stops for op in unit.ops]

    @property
    def pointer(self) -> str | None:
        """The node that `step` runs next; None at the end."""
        is_inside = self._position < len(self._stops)
        return self._stops[self._position].ops[0].name if is_inside else None

    @property
    def cached(self) -> list[str]:
        """The tensors whose computed values are known."""
        machine = self._machine
        return [
            name
            for unit in self._stops
            for name in unit.tensors
            if machine.origin(name, afresh=True) == "cache" and machine.is_known(name)
        ]

    @property
    def overrides(self) -> list[str]:
        return list(self._machine.overrides)

    @property
    def dirty_variables(self) -> list[str]:
        return [variable.name for variable in self._machine.dirty()]

    @property
    def breakpoints(self) -> list[str]:
        return list(self._breakpoints)

    def value(self, name: Any) -> Any:
        """A tensor's override, cached value or feed. Nothing is computed."""
        full = self._program.find_tensor(name)
        if self._machine.known(full) is None:
            raise InputError(f"The stepper has no value for {full} yet. `cont {full}` computes it.")
        return self._handed_out(full)

    def cont(self, target: Any, *, invalidate: bool = False, restore: bool = False) -> Any:
        """Compute a tensor, or run a node, from the overrides, cached values and feeds.

        `restore` first restores the dirty variables that the target depends on. `invalidate`
        afterwards drops the cached values that depend on the variables which this call updated.
        """
        machine = self._machine
        unit, name = self._target(self._program.find(target))
        with self._command():
            if restore:
                upstream = machine.closure.ancestors(unit)
                machine.restore([v for v in machine.dirty() if machine.holders([v]) & upstream])
            count = len(machine.writes)
            self.reused = dict(machine.compute(unit, name, afresh=True))
            self._position = max(self._position, self._ranks[unit] + 1)
            if name is not None:
                machine.targets.add(name)
            try:
                return None if name is None else self._handed_out(name)
            finally:
                if invalidate:
                    machine.forget(machine.holders(w.variable for w in machine.writes[count:]))

    def step(self, times: int = 1) -> Any:
        """Run the node at the pointer, this many times. Returns the last one's value."""
        left = len(self._stops) - self._position
        if _count(times) > left:
            where = f"Only {left:,} left" if left else "The stepper is at the end"
            raise InputError(f"Cannot step {times:,}. {where}: step back, or finalize.")
        with self._command():
            for _ in range(times):
                unit = self._run_next()
            name = self._target((unit.exits or unit.ops)[-1])[1]
            return self._handed_out(name) if name and self._machine.is_known(name) else None

    def back(self, times: int = 1) -> None:
        """Take back the last steps, with their values and their updates of variables."""
        if _count(times) > self._position:
            where = f"only {self._position:,} made" if self._position else "it is at the start"
            raise InputError(f"The stepper cannot go back {times:,}: {where}.")
        with self._command():
            self._position -= times
            self._machine.rewind(self._stops[self._position].index)

    def resume(self) -> Hit | None:
        """Step until a breakpoint, and return it; None at the end.

        What an injection has put out of date runs again first, and can hit a breakpoint too.
        """
        machine = self._machine
        with self._command():
            reached, first = self._position, machine.first_pending()
            self._position = min(reached, sum(unit.index < first for unit in self._stops))
            while self._position < len(self._stops):
                is_new = self._position >= reached or machine.is_pending(
                    self._stops[self._position]
                )
                unit = self._run_next()
                for breakpoint in self._breakpoints.values() if is_new else ():
                    if hit := breakpoint.hit_in(unit, machine):
                        return hit
            machine.advance(len(machine.closure.units))
        return None

    def add_breakpoint(self, where: Any) -> None:
        """Stop `resume` after a node, or at a tensor that passes a filter such as `max>1e3`."""
        breakpoint = parse_breakpoint(self._program, where)
        self._breakpoints[breakpoint.label] = breakpoint
        self._notify()

    def remove_breakpoint(self, where: Any) -> None:
        is_label = isinstance(where, str) and where in self._breakpoints
        label = where if is_label else parse_breakpoint(self._program, where).label
        if label not in self._breakpoints:
            raise InputError(f"There is no breakpoint {label}. {suggest(label, self._breakpoints)}")
        del self._breakpoints[label]
        self._notify()

    def inject(self, name: Any, value: Any) -> None:
        """Override a tensor, and drop the cached values that depend on it.

        `value` may be a function of the value that it replaces. Inside a loop or a graph's
        function, the override holds at every pass, and such a function is called at each.

        The value is cast to the tensor's dtype. It must have the tensor's shape or be a scalar,
        which fills it. A placeholder takes any shape that could have been fed to it.
        """
        program = self._program
        full = program.find_tensor(name)
        tensor = program.closure.tensor(full)
        if reason := refusal(full, tensor):
            raise InputError(reason)
        with self._command():
            current = None
            if callable(value):
                current = self._replaced(full)
            elif not has_full_shape(tensor):
                with suppress(InputError):  # the node that fails may be the one to replace
                    current = self._replaced(full)

            def replacing(old: Any) -> Any:
                return checked(full, tensor, value(_copy(old)) if callable(value) else value, old)

            array = replacing(current)
            each_pass = replacing if callable(value) and program.closure.is_inner(full) else None
            self._machine.set_override(full, Override(array, program.wrap(full, array), each_pass))

    def remove_override(self, name: Any) -> None:
        full = self._program.find_tensor(name)
        if full not in self._machine.overrides:
            raise InputError(f"{full} has no override. {suggest(full, self.overrides)}")
        with self._command():
            self._machine.set_override(full, None)

    def restore_variable_values(self) -> None:
        """Put each dirty variable back, and drop the cached values that depend on it."""
        self._machine.restore(self._machine.dirty())
        self._notify()

    def changes(self) -> list[Change]:
        """What the overrides change in the whole run, in order: `.name`, `.before`, `.after`."""
        effect = self._what_if.effect(self._machine.overrides)
        if effect.after.error is not None:
            raise effect.after.error
        return effect.changes

    def to_run(self) -> Run:
        """A new Run of the whole step with the overrides. The stepper stays where it is.

        In it, a name with no index means the replayed step. For NumPy code its times are those of
        the first recording, and it has no memory peak. Its verdict lacks findings that need later
        steps or the program's final variables, and it cannot be stepped through in turn.
        """
        return self._program.record(self._machine.overrides, self._what_if)

    def finalize(self) -> Any:
        """Restore the variables and make the original run, without overrides, exactly once."""
        if not self._results:
            with self._command():
                self._machine.restore(self._machine.dirty())
                self._results.append(self._program.finish())
                self._position = len(self._stops)
        return self._results[0]

    def __enter__(self) -> Stepper:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if error is None:
            self.finalize()
        else:
            self.restore_variable_values()

    def __repr__(self) -> str:
        place = f"before {self.pointer}" if self.pointer else "at the end"
        return f"<Stepper: {len(self.sorted_nodes):,} nodes, {place}>"

    def _target(self, found: str | Operation) -> tuple[Unit, str | None]:
        """A node stands for its used output, if it has one."""
        closure = self._program.closure
        if isinstance(found, str):
            return closure.owners[found], found
        used = self._program.used_outputs(found)
        live = [tensor for tensor in used if self._machine.known(tensor.name) is not DEAD]
        return closure.unit_of[found], (live or used)[0].name if used else None

    def _run_next(self) -> Unit:
        machine, unit = self._machine, self._stops[self._position]
        is_last = unit is self._stops[-1]
        machine.advance(len(machine.closure.units) if is_last else unit.index + 1)
        if not unit.is_needed:
            with suppress(GraphError):  # it lies behind a feed, so its own may be missing
                machine.compute(unit, None, afresh=False)
        machine.targets.update(tensor.name for tensor in self._program.used_outputs(unit.ops[-1]))
        self._position += 1
        return unit

    def _replaced(self, name: str) -> Any:
        """The value that a tensor has without an override of its own."""
        machine = self._machine
        others = {key: one for key, one in machine.overrides.items() if key != name}
        if name in machine.overrides or (value := machine.known(name)) is None:
            value = self._what_if.value(name, others)
        if value is DEAD:
            raise InputError(f"{name} has no value to replace: its branch is not taken.")
        return value

    def _handed_out(self, name: str) -> Any:
        machine = self._machine
        value = machine.known(name)
        if value is None:  # a variable that is not initialised, which the session explains
            value = machine.raw(name)
        return _copy(fetched_value(machine.closure.tensor(name), value))

    @contextmanager
    def _command(self) -> Iterator[None]:
        if self._results:
            raise InputError("This stepper has been finalized. Make a new one to step again.")
        earlier = list(self._machine.writes)
        self.reused = {}
        try:
            yield
        finally:
            writes = set(self._machine.writes).difference(earlier)
            self.updated = sorted({write.variable.name for write in writes})
            self._notify()

    def _notify(self) -> None:
        self._listeners = [listener for listener in self._listeners if listener()]
        for listener in self._listeners:
            if refresh := listener():
                refresh()


def _copy(value: Any) -> Any:
    return value.copy("K") if isinstance(value, np.ndarray) else value


def _count(times: Any) -> int:
    if not hasattr(times, "__index__") or times < 1:
        raise InputError(f"The number of steps must be a whole number from 1, not {times!r}.")
    return operator.index(times)
