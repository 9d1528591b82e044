"""The passes of a precision check: one at full precision, and others with results rounded."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from functools import partial
from typing import IO, Any, TypeAlias

import numpy as np

from nbdebug import ops
from nbdebug.analysis.compare.measure import Gap, measure
from nbdebug.graph.binding import is_stateful
from nbdebug.graph.errors import GraphError, OpError
from nbdebug.graph.executor import unwatched_kernel
from nbdebug.graph.graph import Operation, Tensor
from nbdebug.graph.interpreter import Interpreter, body_results, check_arguments, run_kernel
from nbdebug.graph.plan import Plan, Step, make_plan
from nbdebug.graph.state import Storage
from nbdebug.recorder.injection import fitted
from nbdebug.run.model import Array
from nbdebug.stepper.lifting import GuardError
from nbdebug.stepper.lifting.memory import root_of
from nbdebug.stepper.precision_problems import Problem, range_problems, result_problems
from nbdebug.stepper.program import Program
from nbdebug.stepper.rounding import Format, is_wide_float

Key: TypeAlias = tuple[str, int, int]  # node, slot and execution index
Compute: TypeAlias = Callable[[Sequence[Any]], Sequence[Any]]

MOST_EXECUTIONS = 200  # of one node, that are compared


class Originals:
    """The values at full precision, in a file, as they need not fit in memory."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self.layouts: dict[Key, tuple[tuple[int, ...], np.dtype[Any]]] = {}
        self._places: dict[Key, int | Array] = {}

    def add(self, key: Key, array: Array, is_lasting: bool) -> None:
        self.layouts[key] = array.shape, array.dtype
        self._places[key] = array if is_lasting else self._file.seek(0, 2)
        if not is_lasting:
            self._file.write(array.tobytes())

    def get(self, key: Key) -> Array | None:
        place = self._places.get(key)
        if not isinstance(place, int):
            return place
        shape, dtype = self.layouts[key]
        self._file.seek(place)
        content = self._file.read(math.prod(shape) * dtype.itemsize)
        return np.frombuffer(content, dtype).reshape(shape)


class Pass:
    """One run of the program, on copies of its variables. A subclass runs each node."""

    def __init__(self, program: Program) -> None:
        self.program = program
        self.counts: Counter[str] = Counter()
        self.steps_left = math.inf

    def limit_to(self, usual_steps: int) -> None:
        """A counter that stalls at 2,048 in float16 would keep its loop going for ever."""
        self.steps_left = 10 * usual_steps + 1_000

    def run(self) -> None:
        start = self.program.start
        state = start.state(start.variables())
        plan = make_plan(start.targets, list(start.feeds), state)
        with np.errstate(all="ignore"):
            feeds = [self.feed(tensor, value) for tensor, value in start.feeds.items()]
            _Visiting(plan, feeds, self).run()
        start.keep_seeds(state)

    def feed(self, tensor: Tensor, value: Any) -> Any:
        raise NotImplementedError

    def node(self, step: Step, prefix: str, inputs: list[Any], compute: Compute) -> Sequence[Any]:
        raise NotImplementedError

    def array_of(self, value: Any) -> Array | None:
        """The numbers in a value that the graph passes on, if it has any."""
        plain = self.program.unwrap(value)
        if not isinstance(plain, np.ndarray | np.generic | float):
            return None
        array = np.asarray(plain)
        return array if array.dtype.kind in "biufc" else None


class _Rounding(Pass):
    def __init__(self, program: Program, form: Format, originals: Originals) -> None:
        super().__init__(program)
        self.form, self.originals = form, originals

    def rounded(self, tensor: Tensor, value: Any) -> Any:
        """The value itself if rounding changes nothing. A variable gets a copy of its storage."""
        array = self.array_of(value)
        if array is None or not is_wide_float(array):
            return value
        result = self.form.round(array)
        if np.array_equal(result, array):
            return value
        if type(value) is Storage:
            return replace(value, value=result)
        return fitted(value, result, tensor.name)


class _Visiting(Interpreter):
    def __init__(self, plan: Plan, feeds: Sequence[Any], visitor: Pass) -> None:
        super().__init__(plan, feeds, unwatched_kernel)
        self._visitor = visitor

    def run_step(self, step: Step) -> None:
        self._visitor.steps_left -= 1
        if self._visitor.steps_left < 0:
            message = f"The loop around {step.name} ran ten times as long, and was stopped."
            raise OpError(message, step.name)
        kernel = partial(step.kernel, partial(self._invoke, step)) if step.bodies else step.kernel
        inputs = [self.values[slot] for slot in step.inputs]
        compute = partial(run_kernel, step, kernel)
        outputs = self._visitor.node(step, self.plan.prefix, inputs, compute)
        self._visitor.counts[step.name] += 1
        for slot, value in zip(step.outputs, outputs, strict=True):
            self.values[slot] = value

    def _invoke(self, step: Step, label: str, arguments: Sequence[Any]) -> list[Any]:
        body = step.bodies[label]
        check_arguments(body, arguments)
        return body_results(body, _Visiting(body, arguments, self._visitor).run())


class Survey(_Rounding):
    """Runs at full precision, saves the values, and tries each node on rounded inputs."""

    def __init__(self, program: Program, form: Format, originals: Originals) -> None:
        super().__init__(program, form, originals)
        self.problems: dict[tuple[str, str], Problem] = {}  # the worst, by node and kind
        self.partners: set[tuple[str, str]] = set()  # the second is no use wide without the first
        self._out_of_range: set[str] = set()

    def feed(self, tensor: Tensor, value: Any) -> Any:
        self._inspect((tensor.op.name, tensor.value_index, 0), value, is_lasting=True)
        return value

    def node(self, step: Step, prefix: str, inputs: list[Any], compute: Compute) -> Sequence[Any]:
        op, name, outputs = step.op, step.name, compute(inputs)
        if not self.program.is_shown(op):
            return outputs
        for slot, value in enumerate(outputs):
            self._inspect((name, slot, self.counts[name]), value, op.type == "Const")
        if step.bodies or is_stateful(op) or is_unseeded(op):
            return outputs
        narrow = list(map(self.rounded, op.inputs, inputs))
        pairs = zip(op.inputs, inputs, narrow, strict=True)
        changed = [prefix + tensor.op.name for tensor, old, new in pairs if new is not old]
        self.partners.update((source, name) for source in changed if source in self._out_of_range)
        if changed and self._try_rounded(step, outputs, partial(compute, narrow)):
            self.partners.update((name, source) for source in changed)
        return outputs

    def _inspect(self, key: Key, value: Any, is_lasting: bool) -> None:
        if (array := self.array_of(value)) is None:
            return
        if key[2] < MOST_EXECUTIONS:
            self.originals.add(key, array, is_lasting)
        if is_wide_float(array):
            for problem in range_problems(key[0], array, self.form.round(array), self.form):
                if self._note(problem):
                    self._out_of_range.add(key[0])

    def _try_rounded(
        self, step: Step, outputs: Sequence[Any], compute: Callable[[], Sequence[Any]]
    ) -> bool:
        """Whether rounding the node's inputs does serious harm."""
        try:
            results = map(self.array_of, map(self.rounded, step.op.outputs, compute()))
        except GuardError:  # the replay's limit, and no fault of the node's
            return False
        except OpError as error:
            message = f"From rounded inputs, it fails: {error.__cause__ or error}"
            return self._note(Problem(step.name, "invalid", message, 0, math.inf, True))
        found = [
            problem
            for value, local in zip(map(self.array_of, outputs), results, strict=True)
            if value is not None and local is not None
            for problem in result_problems(step.name, value, local, self.form)
            if problem.kind != "loss" or step.name not in self._out_of_range
        ]
        return sum(map(self._note, found)) > 0

    def _note(self, problem: Problem) -> bool:
        known = self.problems.setdefault((problem.node, problem.kind), problem)
        if problem.error > known.error:
            self.problems[problem.node, problem.kind] = problem
        return problem.is_serious


class Rounded(_Rounding):
    """Runs with every result rounded, but for the kept nodes, and measures it against the first."""

    def __init__(self, survey: Survey, keep: Collection[str]) -> None:
        super().__init__(survey.program, survey.form, survey.originals)
        self.found: dict[Key, tuple[tuple[int, ...], Gap | None]] = {}  # a shape, and the gap
        self.failure: GraphError | None = None
        self.diversion: GuardError | None = None  # where Python code first acts on a changed value
        self._keep = keep
        self._detached: dict[int, tuple[Array, GuardError]] = {}
        self.limit_to(survey.counts.total())

    def run(self) -> None:
        try:
            super().run()
        except GraphError as error:
            self.failure = error.with_traceback(None)

    def feed(self, tensor: Tensor, value: Any) -> Any:
        return self._finished((tensor.op.name, tensor.value_index, 0), tensor, value)

    def node(self, step: Step, prefix: str, inputs: list[Any], compute: Compute) -> Sequence[Any]:
        op, name, index = step.op, step.name, self.counts[step.name]
        if not self.program.is_shown(op):
            return self._helper(step, inputs, compute)
        if name not in self._keep and not step.bodies:
            inputs = [
                self.rounded(tensor, value)
                if type(value) is not Storage and self._is_wide(prefix, tensor)
                else value
                for tensor, value in zip(op.inputs, inputs, strict=True)
            ]
        outputs = list(compute(inputs))
        if is_unseeded(op):
            drawn = (self.originals.get((name, slot, index)) for slot in range(len(outputs)))
            outputs = [new if old is None else old for old, new in zip(drawn, outputs, strict=True)]
        for value in inputs:
            self._round_variable(value)  # it may have been updated
        pairs = zip(op.outputs, outputs, strict=True)
        return [self._finished((name, one.value_index, index), one, value) for one, value in pairs]

    def _helper(self, step: Step, inputs: list[Any], compute: Compute) -> Sequence[Any]:
        """Rounding changes nearly every value of a lifted step, so its guards are let pass."""
        if step.op.type != "Guard":
            for value in inputs:
                if found := self._detached.get(id(root_of(value))):
                    raise found[1]
            return compute(inputs)
        try:
            return compute(inputs)
        except GuardError as error:
            # A rounded view is a copy, which does no harm until its memory is written to.
            views = inputs[: len(step.outputs)]
            roots = (root for view in views if (root := root_of(view)) is not None)
            self._detached.update((id(root), (root, error)) for root in roots)
            self.diversion = self.diversion or (None if views else error)
            return views

    def _is_wide(self, prefix: str, tensor: Tensor) -> bool:
        """Whether an input may not have been rounded where it was made."""
        is_argument = bool(prefix) and tensor.op.kind == "feed"
        is_hidden = not self.program.is_shown(tensor.op)
        return is_argument or is_hidden or prefix + tensor.op.name in self._keep

    def _round_variable(self, value: Any) -> None:
        if type(value) is Storage and value.name not in self._keep and is_wide_float(value.value):
            value.value = self.form.round(value.read())

    def _finished(self, key: Key, tensor: Tensor, value: Any) -> Any:
        self._round_variable(value)
        if key[0] not in self._keep and type(value) is not Storage:
            value = self.rounded(tensor, value)
        array = self.array_of(value)
        if array is not None and key[2] < MOST_EXECUTIONS:
            original = self.originals.get(key)
            is_alike = original is not None and original.shape == array.shape
            gap = measure(original, array) if original is not None and is_alike else None
            self.found[key] = array.shape, gap
        return value


def is_unseeded(op: Operation) -> bool:
    """Whether it draws afresh on every call. The rounded passes then reuse the first's numbers."""
    if op.type == "Dropout" and len(op.inputs) < 3 and op.inputs[-1].dtype != "bool":
        return False  # it is given no `training_mode`
    return "random" in ops.describe_op(op.type, op.callee).families
