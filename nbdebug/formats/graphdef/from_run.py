"""One step of a Run as a GraphDef, for a viewer such as Netron. It cannot be run."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from nbdebug.formats.graphdef import schema
from nbdebug.formats.graphdef.write import PRODUCER, write_attribute
from nbdebug.graph.dtypes import DType, ShapeAttribute, as_shape
from nbdebug.run.errors import InputError, suggest
from nbdebug.run.model import Execution, Node, Tensor
from nbdebug.run.run import Run


def step_graph_def(run: Run, step: int | None = None) -> Any:
    """A node for each execution in the step, and a Placeholder for each tensor from before it."""
    writer = _StepWriter(run)
    for execution in _executions(run, step):
        writer.add(execution)
    return writer.graph_def


def _executions(run: Run, step: int | None) -> Sequence[Execution]:
    loop = run.stop.loop if run.stop and run.stop.loop else run.main_loop
    if not run.executions:
        raise InputError("This run recorded no ops, so it has no graph to dump.")
    if loop is None:
        if step is not None:
            raise InputError("This run has no loop, and so no steps. Leave out the step.")
        return run.executions
    in_loop = [execution for execution in run.executions if execution.loop is loop]
    whole = loop.recorded_steps
    if step is None:
        stopped = run.stop.step if run.stop else None
        step = stopped if stopped is not None else whole[-1] if whole else None
    elif step not in whole:
        raise InputError(f"Step {step} was not recorded whole. {suggest('', map(str, whole))}")
    return [one for one in in_loop if step in (None, one.step)] or run.executions


class _StepWriter:
    def __init__(self, run: Run) -> None:
        self.graph_def = schema.GraphDef()
        self.graph_def.versions.producer = PRODUCER
        self._run = run
        self._inputs: dict[tuple[int, int], str] = {}  # by execution id and slot
        self._repeats: dict[str, int] = {}

    def add(self, execution: Execution) -> None:
        inputs = [self._input(tensor) for tensor in (*execution.inputs, *execution.writes_read)]
        node = self._node(execution.node, execution.node.op_type, execution.outputs)
        node.input.extend(inputs)

    def _input(self, tensor: Tensor) -> str:
        key = (tensor.execution_id, tensor.slot)
        if key not in self._inputs:
            self._inputs[key] = self._node(tensor.node, "Placeholder", [tensor]).name
        return self._inputs[key]

    def _unused_name(self, name: str) -> str:
        base = candidate = name.replace(":", "_").lstrip("^")
        while candidate in self._repeats or (candidate != name and candidate in self._run.nodes):
            self._repeats[base] = self._repeats.get(base, 0) + 1
            candidate = f"{base}_{self._repeats[base]}"
        self._repeats[candidate] = 0
        return candidate

    def _node(self, source: Node, op_type: str, outputs: Sequence[Tensor]) -> Any:
        is_input = source.kind == "feed" or op_type == "Placeholder"
        name = self._unused_name(source.name)
        node = self.graph_def.node.add(name=name, op="Placeholder" if is_input else op_type)
        shapes = [ShapeAttribute(as_shape(tensor.shape)) for tensor in outputs]
        attrs: dict[str, Any] = {schema.VIEW_ONLY: True, "_output_shapes": shapes}
        if outputs and outputs[0].dtype in schema.DTYPE_NUMBERS:
            attrs["dtype" if is_input else "T"] = DType(outputs[0].dtype).base_dtype
        if outputs and is_input:
            attrs["shape"] = shapes[0]
        if source.span is not None:
            text = self._run.sources.get(source.span.file)
            attrs["source"] = f"{text.label if text else source.span.file}, line {source.span.line}"
            attrs["expression"] = source.expression
        for key, value in attrs.items():
            write_attribute(value, node.attr[key])
        for tensor in outputs:
            self._inputs[tensor.execution_id, tensor.slot] = f"{name}:{tensor.slot}".removesuffix(
                ":0"
            )
        return node
