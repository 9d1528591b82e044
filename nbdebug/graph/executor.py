"""Runs a plan. Straight-line plans that nobody watches take the short path here."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

from nbdebug.graph.errors import OpError
from nbdebug.graph.failures import kernel_failed
from nbdebug.graph.graph import Kernel, Operation
from nbdebug.graph.interpreter import Interpreter, body_results, check_arguments
from nbdebug.graph.kernels import OPS
from nbdebug.graph.kernels.optimizers import descend_over_gradient
from nbdebug.graph.plan import Plan, Step

_BUILT_IN = dict(OPS)  # before any user replaces a kernel
_UNARY, _BINARY, _ONE_OUTPUT, _GENERAL = range(4)
# Form, kernel, first two input slots, output slot, slots to free, and the step itself.
_Instruction = tuple[int, Kernel, int, int, int, tuple[int, ...], Step]


class _Program(NamedTuple):
    start: list[Any]  # the slots, with the constants filled in
    instructions: list[_Instruction]


def execute(plan: Plan, feeds: Sequence[Any]) -> list[Any]:
    """The value of each fetch, or None for an operation."""
    if plan.has_branches:
        return Interpreter(plan, feeds, unwatched_kernel).run()
    if plan.compiled is None:
        plan.compiled = _compile(plan)
    values = plan.compiled.start.copy()
    values[1 : len(feeds) + 1] = feeds
    try:
        for form, kernel, first, second, output, frees, step in plan.compiled.instructions:
            if form == _BINARY:
                values[output] = kernel(values[first], values[second])
            elif form == _UNARY:
                values[output] = kernel(values[first])
            elif form == _ONE_OUTPUT:
                values[output] = kernel(*[values[slot] for slot in step.inputs])
            else:
                _run_general(kernel, step, values)
            for slot in frees:
                values[slot] = None
    except OpError:
        raise
    except Exception as error:
        inputs = [values[slot] for slot in step.inputs]
        raise kernel_failed(step.op, step.name, inputs, error) from error
    return [None if slot is None else values[slot] for slot in plan.results]


def _run_general(kernel: Kernel, step: Step, values: list[Any]) -> None:
    outputs = kernel(*[values[slot] for slot in step.inputs])
    if step.outputs:
        for slot, value in zip(step.outputs, outputs, strict=True):
            values[slot] = value


def unwatched_kernel(step: Step) -> Kernel:
    return partial(step.kernel, partial(_invoke, step)) if step.bodies else step.kernel


def _invoke(step: Step, label: str, arguments: Sequence[Any]) -> list[Any]:
    body = step.bodies[label]
    check_arguments(body, arguments)
    return body_results(body, execute(body, arguments))


def _compile(plan: Plan) -> _Program:
    program = _Program([None] * plan.slot_count, [])
    readers = Counter(slot for step in plan.steps for slot in step.inputs)
    for step in plan.steps:
        assert isinstance(step, Step)  # a plan with loops has branches
        if step.op.type == "Const" and step.op.kernel is None:
            program.start[step.outputs[0]] = step.kernel()
            continue
        form = {1: _UNARY, 2: _BINARY}.get(len(step.inputs), _ONE_OUTPUT)
        if step.bodies or len(step.outputs) != 1:
            form = _GENERAL
        first, second, *_ = (*step.inputs, 0, 0)
        output = step.outputs[0] if step.outputs else 0
        kernel = descend_over_gradient if _owns_gradient(step, readers) else unwatched_kernel(step)
        program.instructions.append((form, kernel, first, second, output, step.frees, step))
    return program


def _owns_gradient(step: Step, readers: Counter[int]) -> bool:
    """Whether an update alone sees a new matrix product, and so may write the weights over it."""
    if not _is_built_in(step.op, "ApplyGradientDescent"):
        return False
    slot = step.inputs[2]
    return (
        slot in step.frees and readers[slot] == 1 and _is_built_in(step.op.inputs[2].op, "MatMul")
    )


def _is_built_in(op: Operation, op_type: str) -> bool:
    return op.type == op_type and op.kernel is None and OPS[op_type] is _BUILT_IN[op_type]
