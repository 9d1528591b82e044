"""`cond` and `while_loop`, built from Switch and Merge as in TensorFlow 1."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Any

from nbdebug.graph import nests
from nbdebug.graph.dtypes import as_shape, shape_fits
from nbdebug.graph.errors import GraphError
from nbdebug.graph.failures import declared
from nbdebug.graph.graph import Graph, Operation, Tensor, get_default_graph
from nbdebug.graph.ops.arrays import identity
from nbdebug.graph.ops.core import (
    Name,
    TensorLike,
    constant,
    convert_to_tensor,
    create_op,
    dtype_of,
    emit,
    op_scope,
)
from nbdebug.graph.ops.elementwise import logical_and
from nbdebug.graph.ops.shapes import common_shape
from nbdebug.graph.scopes import Context


class _Region:
    """A branch or a loop. A tensor from outside must come in through a node of its own."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.outer: Context | None = graph.scopes.context
        self.pivot: Operation | None = None  # runs exactly when the region's nodes should
        self._outer_controls = graph.scopes.controls
        self._admitted: dict[Tensor, Tensor] = {}

    def contains(self, op: Operation) -> bool:
        context = op.context
        while context is not None and context is not self:
            context = context.outer
        return context is self

    def inside(self) -> AbstractContextManager[None]:
        return self.graph.scopes.changed(context=self, controls=())

    def outside(self) -> AbstractContextManager[None]:
        return self.graph.scopes.changed(context=self.outer, controls=self._outer_controls)

    def bring_in(self, tensor: Tensor) -> Tensor:
        if self.contains(tensor.op):
            return tensor
        if tensor not in self._admitted:
            with self.outside():
                self._admitted[tensor] = self._entrance(tensor)
            self._admitted[tensor].op.context = self
        return self._admitted[tensor]

    def _entrance(self, tensor: Tensor) -> Tensor:
        raise NotImplementedError


class _Branch(_Region):
    def __init__(self, graph: Graph, predicate: Tensor, side: int) -> None:
        super().__init__(graph)
        self.predicate, self.side = predicate, side

    def _entrance(self, tensor: Tensor) -> Tensor:
        op_type = "RefSwitch" if tensor.is_ref else "Switch"
        return emit(op_type, [tensor, self.predicate]).op.outputs[self.side]

    def admit(
        self, inputs: list[Tensor], controls: list[Operation]
    ) -> tuple[list[Tensor], list[Operation]]:
        if self.outer is not None and controls:
            controls = self.outer.admit([], controls)[1]
        waits = [self.pivot] if self.pivot and not inputs else []
        return [self.bring_in(tensor) for tensor in inputs], controls + waits


class _Loop(_Region):
    def __init__(self, graph: Graph, frame_name: str) -> None:
        super().__init__(graph)
        self.frame_name = frame_name

    def enter(self, tensor: Tensor, is_constant: bool) -> Tensor:
        op_type = "RefEnter" if tensor.is_ref else "Enter"
        entered = emit(op_type, [tensor], frame_name=self.frame_name, is_constant=is_constant)
        entered.op.context = self
        return entered

    def _entrance(self, tensor: Tensor) -> Tensor:
        return self.enter(tensor, is_constant=True)

    def admit(
        self, inputs: list[Tensor], controls: list[Operation]
    ) -> tuple[list[Tensor], list[Operation]]:
        inputs = [self.bring_in(tensor) for tensor in inputs]
        controls = [op if self.contains(op) else self._token_after(op) for op in controls]
        # Without the pivot, a node that reads only invariants would run once more than the body.
        if self.pivot and all(tensor.op.attrs.get("is_constant") for tensor in inputs):
            controls.append(self.pivot)
        return inputs, controls

    def _token_after(self, op: Operation) -> Operation:
        with self.outside(), self.graph.scopes.changed(controls=(op,)):
            token = constant(True, name="token")
        return self.bring_in(token).op


def _predicate(value: TensorLike, what: str) -> Tensor:
    tensor = convert_to_tensor(value, name="pred")
    if dtype_of(tensor) != "bool" or tensor.shape not in (None, ()):
        raise GraphError(f"{what} must be one bool, but {tensor.name} is {declared(tensor)}.")
    return tensor


def _branch_result(branch: _Branch, leaf: Any) -> Tensor:
    if isinstance(leaf, Operation):
        with branch.graph.scopes.changed(controls=(leaf,)):
            return constant(True, name="control_dependency")
    tensor = branch.bring_in(convert_to_tensor(leaf))
    return identity(tensor) if tensor.is_ref else tensor


def _build_branch(pivot: Tensor, predicate: Tensor, side: int, function: Callable[[], Any]) -> Any:
    branch = _Branch(get_default_graph(), predicate, side)
    branch.pivot, pivot.op.context = pivot.op, branch
    with branch.inside():
        returned = function()
        if returned is None:
            raise GraphError("Each branch of cond must return tensors or operations.")
        results = (_branch_result(branch, leaf) for leaf in nests.flatten(returned))
        return nests.rebuild(returned, results)


def cond(
    pred: TensorLike, true_fn: Callable[[], Any], false_fn: Callable[[], Any], name: Name = None
) -> Any:
    """What one function or the other returns. Only the nodes that the chosen one made will run."""
    if not (callable(true_fn) and callable(false_fn)):
        raise GraphError("cond takes two functions of no arguments, such as `lambda: x + 1`.")
    with op_scope(name, "cond", pred):
        predicate = _predicate(pred, "The predicate of cond")
        sides = emit("Switch", [predicate, predicate]).op.outputs
        pivots = identity(sides[0], "switch_f"), identity(sides[1], "switch_t")
        predicate = identity(predicate, "pred_id")
        if_true = _build_branch(pivots[1], predicate, 1, true_fn)
        if_false = _build_branch(pivots[0], predicate, 0, false_fn)
        pairs = zip(_matching(if_true, if_false, "cond"), nests.flatten(if_true), strict=True)
        return nests.rebuild(if_true, (_merge_sides(*pair) for pair in pairs))


def _matching(template: Any, nest: Any, what: str) -> list[Any]:
    try:
        leaves = nests.flatten_like(template, nest)
        if len(nests.flatten(leaves)) != len(leaves):
            raise ValueError("expected a tensor, not a sequence")
    except ValueError as error:
        raise GraphError(f"The results in {what} differ in form: {error}.") from None
    return leaves


def _merge_sides(if_false: Tensor, if_true: Tensor) -> Tensor:
    if if_false.dtype != if_true.dtype:
        raise GraphError(f"The branches of cond return {if_true.dtype} and {if_false.dtype}.")
    return emit("Merge", [if_false, if_true], N=2)


def while_loop(
    cond: Callable[..., TensorLike],
    body: Callable[..., Any],
    loop_vars: Sequence[Any],
    shape_invariants: Sequence[Any] | None = None,
    parallel_iterations: int = 1,
    *,
    maximum_iterations: TensorLike = None,
    name: Name = None,
) -> Any:
    """Repeat `loop_vars = body(*loop_vars)` while `cond(*loop_vars)` holds.

    A variable whose shape changes needs an entry in `shape_invariants`, with None for those sizes.
    The result has the form of `loop_vars`, but a single variable is returned as it is.
    Passes run one at a time, which every value of `parallel_iterations` allows.
    """
    if not isinstance(loop_vars, list | tuple) or not loop_vars:
        raise GraphError("loop_vars must be a list with the start value of each loop variable.")
    count = len(nests.flatten(loop_vars))

    def test(values: list[Tensor]) -> Tensor:
        result = _predicate(cond(*nests.rebuild(loop_vars, iter(values))), "The loop's condition")
        if maximum_iterations is None:
            return result
        return logical_and(values[-1] < maximum_iterations, result)

    def advance(values: list[Tensor]) -> list[Any]:
        returned = body(*nests.rebuild(loop_vars, iter(values)))
        if len(loop_vars) == 1 and not (isinstance(returned, list | tuple) and len(returned) == 1):
            returned = [returned]
        return _matching(loop_vars, returned, "while_loop") + [n + 1 for n in values[count:]]

    with op_scope(name, "while", nests.flatten(loop_vars)) as scope:
        starts = [convert_to_tensor(leaf) for leaf in nests.flatten(loop_vars)]
        starts = [identity(start) if start.is_ref else start for start in starts]
        shapes = [start.shape for start in starts]
        if shape_invariants is not None:
            shapes = [as_shape(dims) for dims in nests.flatten_like(loop_vars, shape_invariants)]
        if maximum_iterations is not None:
            starts, shapes = (
                [*starts, constant(0, name="iteration_counter")],
                [*shapes, as_shape(())],
            )
        loop = _Loop(get_default_graph(), scope + "while_context")
        results = nests.rebuild(loop_vars, iter(_build_loop(loop, starts, shapes, test, advance)))
    return results[0] if len(loop_vars) == 1 else results


def _build_loop(
    loop: _Loop,
    starts: list[Tensor],
    shapes: list[Any],
    test: Callable[[list[Tensor]], Tensor],
    advance: Callable[[list[Tensor]], list[Any]],
) -> list[Tensor]:
    entered = [loop.enter(start, is_constant=False) for start in starts]
    for tensor, shape in zip(entered, shapes, strict=True):
        tensor.shape = shape
    with loop.inside():
        merges = [emit("Merge", [tensor, tensor], N=2) for tensor in entered]
        loop.pivot = merges[0].op
        go_on = create_op("LoopCond", [test(merges)]).outputs[0]
        switches = [emit("Switch", [merge, go_on]).op for merge in merges]
        current = [identity(switch.outputs[1]) for switch in switches]
        loop.pivot = current[0].op
        results = advance(current)
        with loop.graph.scopes.changed(controls=(loop.pivot,)):
            for merge, result in zip(merges, results, strict=True):
                _close_loop(merge, convert_to_tensor(result, merge.dtype))
        exits = [emit("Exit", [switch.outputs[0]]) for switch in switches]
    for tensor, merge in zip(exits, merges, strict=True):
        tensor.op.context = loop.outer
        tensor.shape = as_shape(common_shape([one.shape for one in merge.op.inputs]))
    return exits


def _close_loop(merge: Tensor, result: Tensor) -> None:
    if not shape_fits(result.shape, merge.shape):
        raise GraphError(
            f"A loop variable enters as {declared(merge)}, but the body returns {result.name} as "
            f"{declared(result)}. Pass shape_invariants, with None for the sizes that change."
        )
    merge.op.inputs = (merge.op.inputs[0], emit("NextIteration", [result]))


def Assert(  # TensorFlow's name, since `assert` is taken
    condition: TensorLike, data: Sequence[TensorLike], summarize: int = 3, name: Name = None
) -> Operation:
    """An operation that fails the run, showing `data`, if the condition is false."""
    with op_scope(name, "Assert", condition, data) as scope:
        shown = [convert_to_tensor(item, name="data") for item in data or ["failed"]]
        inputs = [_predicate(condition, "The condition of Assert"), *shown]
        dtypes = [dtype_of(tensor) for tensor in shown]
        return create_op("Assert", inputs, scope, T=dtypes, summarize=summarize)
