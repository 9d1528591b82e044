"""A Profile from a Run: the whole of it, its mean step or one step."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from operator import attrgetter

from nbdebug.analysis.networks import parameter_scopes, phase_of
from nbdebug.analysis.speed.calls import signature_of
from nbdebug.analysis.speed.costs import Costs
from nbdebug.ops.frameworks import BACKWARD
from nbdebug.profiler.flops import count_flops
from nbdebug.profiler.flops.backward import count_backward_flops
from nbdebug.profiler.layers import parameter_nodes
from nbdebug.profiler.lines import line_nodes, merged_by_name
from nbdebug.profiler.model import (
    Figures,
    Interval,
    Profile,
    ProfileNode,
    Shape,
    ShapeUse,
    describe_steps,
)
from nbdebug.profiler.options import SIZES, TIMES, Options
from nbdebug.profiler.workers import ANY_WORKER, nodes_in_workers
from nbdebug.run.errors import InputError
from nbdebug.run.listing import counted_loop
from nbdebug.run.model import Execution, Loop, LoopPass, Node, Signature, Tensor, Totals
from nbdebug.run.run import Run

_TRAINABLE = "_trainable_variables"
_count_of = attrgetter("count")


@dataclass(slots=True)
class _Measured:
    """A node's sums over the chosen steps."""

    totals: Totals
    signatures: Sequence[Signature]
    divisor: int = 1


def read_run(run: Run, options: Options) -> Profile:
    if run.mode == "off":
        raise InputError("That cell ran with -n, so nothing was measured. Run it with -p.")
    nodes = [node for node in run.nodes.values() if is_profiled(node)]
    chosen = chosen_pass(run, options)
    if chosen:
        measured = _in_step(run, nodes, chosen)
    else:
        measured = _over_run(run, nodes, mean=options.step != "all")
    remote = nodes_in_workers(run)
    costs = Costs(run, remote)
    for origin, one in zip(nodes, measured, strict=True) if costs.lines and not chosen else ():
        one.totals = replace(one.totals, nanos=costs.nanos(origin))
    others = [] if chosen else _other_nodes(run, costs, options)
    nanos = [one.totals.nanos // one.divisor for one in measured]
    is_mean = any(one.divisor > 1 for one in measured)
    micros = (_round_down if is_mean else _round_fairly)(nanos + [n.figures.nanos for n in others])
    for other, time in zip(others, micros[len(nodes) :], strict=True):
        other.figures = other.figures._replace(micros=time, cpu_micros=time)
    parameters, scopes = parameter_nodes(nodes), parameter_scopes(nodes)
    are_parameters = [node in parameters for node in nodes]
    flops = _flops(run, nodes, measured)
    found = list(map(_profile_node, nodes, measured, micros, flops, are_parameters))
    for origin, node in zip(nodes, found, strict=True) if scopes else ():
        node.scope = scopes.get(origin)
    for origin, node in zip(nodes, found, strict=True) if costs.lines else ():
        if line := costs.line_of(origin):
            # An op keeps its own line within a long statement.
            own = origin.stack[-1]
            is_inside = own._replace(line=line.stack[-1].line) == line.stack[-1]
            node.line, node.stack = line, (*line.stack[:-1], own) if is_inside else line.stack
    if remote:
        for node in (each for each in found if each.origin in remote):
            node.device, node.types = _labels(node.op, ANY_WORKER, _TRAINABLE in node.types)
    if "input_shapes" in options.select:
        for node, one in zip(found, measured, strict=True):
            node.shape_uses = _shape_uses(one)
    if "tensor_value" in options.select:
        for node in found:
            node.kept_tensors = _latest_values(run, node.name, chosen)
    if options.command in ("scope", "graph"):  # where a name must stand for one row
        others = merged_by_name(others)
    return Profile(found + others, run.sources)


def _other_nodes(run: Run, costs: Costs, options: Options) -> list[ProfileNode]:
    """Plain Python and library calls, if they have one of the figures that were asked for."""
    steps = 1 if options.step == "all" else steps_in(run)
    nodes = line_nodes(run, costs, steps, with_guests=options.command == "lines")
    selected = set(options.columns)
    if options.output.kind == "timeline" or selected & {*TIMES, "waiting_micros"}:
        return list(nodes)
    return [node for node in nodes if node.figures.bytes and selected & set(SIZES)]


def is_profiled(node: Node) -> bool:
    """The insides of a jitted call are only seen in a replay, which is not the program's work."""
    return node.kind not in ("final", "earlier") and "jitted" not in node.attributes


def steps_in(run: Run) -> int:
    """The most steps that any node ran in."""
    return max((node.totals.steps for node in run.nodes.values()), default=1) or 1


def chosen_pass(run: Run, options: Options) -> LoopPass | None:
    step = options.single_step
    if step is None:
        return None
    loop = counted_loop(run, options.loop or None)
    if loop is None:
        raise InputError(f"There is no step {step}: no array op ran in a loop. Use -step all.")
    if step not in loop.recorded_steps:
        why = "was thinned out of this long run" if step < loop.passes else "was not recorded"
        known = describe_steps(loop.recorded_steps)
        raise InputError(f"Step {step} of `{loop.header}` {why}. Recorded steps: {known}.")
    return LoopPass(loop, step)


def run_intervals(run: Run, options: Options) -> Iterator[Interval]:
    """The kept executions. Only those in the whole steps of the chosen loop have a step."""
    loop: Loop | None = counted_loop(run, options.loop or None)
    whole = set(loop.recorded_steps) if loop else set()
    for one in run.executions:
        step = one.step if one.loop is loop and one.step in whole else None
        yield Interval(one.node.name, one.device.lower(), step, one.start, one.nanos, one.thread)


def _over_run(run: Run, nodes: list[Node], mean: bool) -> list[_Measured]:
    measured = []
    for node in nodes:
        totals, signatures = node.totals, node.signatures
        # Shapes varied past the recorder's limit, but a short run has kept every execution.
        is_short = sum(map(_count_of, signatures)) < totals.count
        if is_short and len(kept := run.executions_of(node)) == totals.count:
            signatures = list(map(signature_of, kept))
        measured.append(_Measured(totals, signatures, (totals.steps or 1) if mean else 1))
    return measured


def _in_step(run: Run, nodes: list[Node], chosen: LoopPass) -> list[_Measured]:
    executions = ([e for e in run.executions_of(n) if e.passes[:1] == (chosen,)] for n in nodes)
    return [_Measured(_totals_of(group), list(map(signature_of, group))) for group in executions]


def _totals_of(executions: Sequence[Execution]) -> Totals:
    totals = Totals(count=len(executions))
    for one in executions:
        totals.nanos += one.nanos
        totals.allocated_bytes += one.allocated_bytes
        totals.output_bytes += sum(tensor.layout.nbytes for tensor in one.outputs)
        if one.traced_bytes is not None:
            totals.traced_bytes = (totals.traced_bytes or 0) + one.traced_bytes
            residual = one.traced_residual_bytes or 0
            totals.traced_residual_bytes = (totals.traced_residual_bytes or 0) + residual
    return totals


def _round_down(nanos: list[int]) -> list[int]:
    """tfprof's rule for means: rounded down, but what took any time takes a microsecond."""
    return [max(time // 1000, 1) if time else 0 for time in nanos]


def _round_fairly(nanos: list[int]) -> list[int]:
    """Whole microseconds that add up to the true total: the largest remainders round up."""
    micros = [time // 1000 for time in nanos]
    remainders = [time % 1000 for time in nanos]
    spare = (sum(remainders) + 500) // 1000
    for at in sorted(range(len(nanos)), key=remainders.__getitem__, reverse=True)[:spare]:
        micros[at] += 1
    return micros


def _flops(run: Run, nodes: list[Node], measured: list[_Measured]) -> list[tuple[int, bool]]:
    """The first backward node of an op has the count of them all, as it has most of their time."""
    counts: list[tuple[int, bool]] = []
    backward: dict[Node, list[int]] = {}
    for node, one in zip(nodes, measured, strict=True):
        is_backward = node.callee.startswith(BACKWARD) and one.totals.count > 0
        if is_backward and (forward := run.nodes.get(node.attributes.get("forward", ""))):
            backward.setdefault(forward, []).append(len(counts))
            counts.append((0, True))
        elif is_backward and node.op_type == "Gradient":  # it is only where the results land
            counts.append((0, True))
        else:
            counts.append(count_flops(node, one.signatures, one.totals.count))
    for forward, places in backward.items():
        parts = [(measured[at].signatures, measured[at].totals.count) for at in places]
        flops, is_counted = count_backward_flops(forward, parts)
        for at in places:
            counts[at] = flops if at == places[0] else 0, is_counted
    return counts


def _profile_node(
    node: Node, measured: _Measured, micros: int, counted: tuple[int, bool], is_parameter: bool
) -> ProfileNode:
    totals, divisor = measured.totals, measured.divisor
    shape = _variable_shape(node) if node.kind == "variable" or is_parameter else None
    params = 0 if shape is None else math.prod(max(length, 0) for length in shape)
    held, residual = _memory(node, measured, params)
    (flops, is_counted), phase = counted, phase_of(node)
    if node.op_type in ("backward", "grad") and node.callee.startswith("torch."):
        phase = "backward"  # what is left of the call that ran the pass
    figures = Figures(
        micros,
        0,
        micros,
        held,
        held,
        residual,
        totals.output_bytes // divisor,
        params,
        flops // divisor,
        totals.count // divisor,
        1,
        0 if is_counted else 1,
        totals.nanos // divisor,
        micros if phase == "forward" else 0,
        micros if phase == "backward" else 0,
    )
    is_trainable = node.trainable or (is_parameter and phase != "forward")
    device, types = _labels(node.op_type, node.device if node.totals.count else "", is_trainable)
    inputs = node.inputs
    if node.control_inputs:
        inputs += tuple(f"^{name}" for name in node.control_inputs)
    data_format = node.attributes.get("data_format", "")
    return ProfileNode(
        node.name,
        node.op_type,
        types,
        figures,
        device,
        inputs,
        node.stack,
        shape,
        data_format,
        node,
    )


@cache
def _labels(op_type: str, device: str, trainable: bool) -> tuple[str, tuple[str, ...]]:
    types = (op_type, device.lower(), _TRAINABLE if trainable else "")
    return device.lower(), tuple(filter(None, types))


def _variable_shape(node: Node) -> Shape:
    """The declared shape comes first, since a resource variable's output is only a handle."""
    declared = node.attributes.get("shape")
    if isinstance(declared, list) and all(isinstance(n, int) and n >= 0 for n in declared):
        return declared
    for signature in node.signatures:
        if signature.outputs and signature.outputs[0].dtype != "resource":
            return signature.outputs[0].shape
    shape = (node.attributes.get("output_shapes") or [None])[0]
    return None if shape is None else [-1 if length is None else length for length in shape]


def _memory(node: Node, measured: _Measured, params: int) -> tuple[int, int]:
    """The most that the node held, and what it still held on return."""
    totals, divisor = measured.totals, measured.divisor
    if node.kind in ("variable", "constant"):
        # Storage is allocated once, however often it is read.
        storage = totals.output_bytes // (totals.count or 1)
        if node.op_type == "VarHandleOp" and totals.count:
            storage = params * _item_size(node.attributes.get("dtype"))
        return storage, storage
    if totals.traced_bytes is None:
        return totals.allocated_bytes // divisor, totals.allocated_bytes // divisor
    return totals.traced_bytes // divisor, max(totals.traced_residual_bytes or 0, 0) // divisor


def _item_size(dtype: object) -> int:
    bits = re.search(r"[0-9]+$", str(dtype))
    return int(bits[0]) // 8 if bits else 1


def _shape_uses(measured: _Measured) -> list[ShapeUse]:
    sums: dict[tuple[Shape, ...], tuple[int, int]] = {}
    for signature in measured.signatures:
        shapes = tuple(layout.shape for layout in signature.inputs)
        runs, nanos = sums.get(shapes, (0, 0))
        sums[shapes] = runs + signature.count, nanos + signature.nanos
    divisor = measured.divisor
    return [
        ShapeUse(shapes, runs // divisor, round(nanos / divisor / 1000))
        for shapes, (runs, nanos) in sorted(sums.items(), key=lambda item: -item[1][0])
    ]


def _latest_values(run: Run, name: str, chosen: LoopPass | None) -> list[Tensor]:
    """The outputs of the node's last execution that has values."""
    kept = [
        tensor
        for tensor in run.tensors_by_node.get(name, ())
        if tensor.value is not None and (chosen is None or tensor.passes[:1] == (chosen,))
    ]
    return [tensor for tensor in kept if tensor.index == kept[-1].index]
