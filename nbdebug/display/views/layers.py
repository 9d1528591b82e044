"""A network layer by layer: its activations, gradients and updates over the steps.

An activation is the result of the layer's last op. The gradient is that of its largest parameter,
or of one that had a NaN or an inf. The update is the norm of an optimizer's change to that
parameter over the parameter's norm, from a sample of a large one. A module that is called from
several places is shown by a call that is trained. The panel lists 400 lines and static output 60:
those with a finding, and an even spread of the rest.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple, TypeVar

import numpy as np

from nbdebug.analysis.findings import Finding
from nbdebug.analysis.networks import layer_of, outwards, parameter_of, phase_of
from nbdebug.display import formatting
from nbdebug.display.views.catalog import Catalog
from nbdebug.display.views.glance import glance_at
from nbdebug.display.views.rows import tone_of
from nbdebug.display.views.tasks import key_label, when
from nbdebug.run.model import Node, Tensor
from nbdebug.run.run import Run

HEADINGS = ("Activation rms", "Gradient rms", "Update / weight")
NO_LAYERS = "This run called no PyTorch module, and no tensor in it got a gradient."
_Item = TypeVar("_Item")
_MOST_POINTS = 32
_BAD = {"nan": "NaN", "inf": "inf"}
_MARKS = {"nan": "first NaN", "inf": "first inf", "untrained_parameters": "never trained"}


class Point(NamedTuple):
    execution: int  # its index
    step: int | None
    value: float | None  # None if it has a NaN or an inf


@dataclass(frozen=True, slots=True)
class Chart:
    node: str
    figure: str  # the latest
    tone: str  # of the worst execution
    hint: str
    # Shares of the width and the height. A log scale has no height for zero or for NaN.
    points: list[tuple[float, float | None]]
    first_bad: float | None = None  # a share of the width
    since: str = ""  # "step 30", which is when that was


@dataclass(frozen=True, slots=True)
class Line:
    model: str
    name: str
    op: str  # its last op, where its name is only a number
    zeros: str
    charts: tuple[Chart | None, ...]  # one for each of HEADINGS
    mark: str
    tone: str


@dataclass(frozen=True, slots=True)
class Layers:
    lines: list[Line]
    scales: tuple[str, ...]  # for each of HEADINGS: "1e-4 to 1"
    note: str  # what was left out


@dataclass(slots=True, eq=False)
class _Parameter:
    name: str
    layer: str
    size: int = 0
    is_frozen: bool = False
    gradient: Node | None = None
    update: Node | None = None


@dataclass(slots=True, eq=False)
class _Layer:
    name: str
    output: Node | None = None
    parameters: list[_Parameter] = field(default_factory=list)
    model: str = ""  # none for a tensor that belongs to no module


def has_layers(run: Run) -> bool:
    return any(layer_of(node) or parameter_of(node) for node in run.nodes.values())


def is_about_layers(finding: Finding) -> bool:
    """Whether the layers side by side show it better than any one tensor does."""
    return finding.kind == "untrained_parameters" or finding.evidence.get("per") == "layer"


class Network:
    def __init__(self, catalog: Catalog, findings: Sequence[Finding]) -> None:
        self._catalog = catalog
        self._findings = [finding for finding in findings if finding.severity != "note"]
        self._nodes = [node for node in catalog.run.nodes.values() if node.totals.count]
        self._series: dict[Node, list[Point]] = {}

    def view(self, most: int, each_parameter: bool = False, text: str = "") -> Layers:
        """A layer is shown by its largest parameter, unless each gets a line of its own."""
        layers = [part for layer in self._layers for part in _parts(layer, each_parameter)]
        layers = [layer for layer in layers if text.strip().casefold() in layer.name.casefold()]
        shown = _sample(layers, most, [at for at, one in enumerate(layers) if self._mark(one)[1]])
        nodes = [self._nodes_of(layer) for layer in shown]
        scales = [
            _decades(p.value for row in nodes if (node := row[at]) for p in self._points(node))
            for at in range(len(HEADINGS))
        ]
        lines = [
            Line(
                layer.model,
                layer.name.removeprefix(f"{layer.model}."),
                _op_of(layer),
                self._zeros(layer.output),
                tuple(map(self._chart, row, scales)),
                *self._mark(layer),
            )
            for layer, row in zip(shown, nodes, strict=True)
        ]
        note = f"{len(shown):,} of {len(layers):,} lines." if len(shown) < len(layers) else ""
        return Layers(lines, tuple(map(_scale_text, scales)), note)

    def tensor_at(self, name: str, across: float | None) -> Tensor | None:
        """The kept one nearest to a place along a chart; else the first bad one, or the last."""
        node = self._catalog.run.nodes[name]
        tensors = self._catalog.of_node(node, 0)
        if across is None:
            return next(filter(tone_of, tensors), tensors[-1] if tensors else None)
        index = across * (node.totals.count - 1)
        return min(tensors, key=lambda tensor: abs(tensor.index - index), default=None)

    @cached_property
    def _layers(self) -> list[_Layer]:
        """Model by model, in the order in which they gave their results."""
        order = {node: at for at, node in enumerate(self._nodes)}
        outputs = _outputs(self._nodes)
        layers = {
            name: _Layer(name, node) for name, node in outputs.items() if layer_of(node) == name
        }
        bare = []
        for parameter in _parameters(self._nodes):
            if name := parameter.layer:
                layers.setdefault(name, _Layer(name, outputs.get(name))).parameters.append(
                    parameter
                )
            else:
                bare.append(_Layer(parameter.name, None, [parameter]))
        for layer in layers.values():
            layer.model = layer.name.partition(".")[0]
        models = dict.fromkeys(layer_of(node).partition(".")[0] for node in self._nodes)
        ranks = {model: at for at, model in enumerate(models)}

        def place(layer: _Layer) -> tuple[int, int]:
            output = next(filter(None, map(outputs.get, outwards(layer.name))), None)
            return ranks[layer.model], order[output] if output else len(order)

        return [*sorted(layers.values(), key=place), *bare]

    def _nodes_of(self, layer: _Layer) -> tuple[Node | None, ...]:
        """A parameter that went bad stands for its layer, however small it is."""

        def weight(one: _Parameter) -> tuple[bool, bool, int]:
            is_bad = any(node and node.totals.bad for node in (one.gradient, one.update))
            return is_bad, one.gradient is not None, one.size

        chosen = max(layer.parameters, key=weight, default=None)
        return layer.output, chosen.gradient if chosen else None, chosen.update if chosen else None

    def _points(self, node: Node) -> list[Point]:
        if node not in self._series:
            kept = {tensor.index: tensor for tensor in self._catalog.of_node(node, 0)}
            is_update = phase_of(node) == "update"
            ratios = (Point(*ratio) for ratio in node.attributes.get("update_ratios", ()))
            points = {p.execution: p for p in (ratios if is_update else _levels(node, kept))}
            for index, tensor in kept.items():
                if tone_of(tensor):
                    points[index] = Point(index, tensor.step, None)
            self._series[node] = [points[index] for index in sorted(points)]
        return self._series[node]

    def _chart(self, node: Node | None, scale: tuple[int, int] | None) -> Chart | None:
        if node is None:
            return None
        points, last = self._points(node), node.totals.count - 1
        bad = [tensor for tensor in self._catalog.of_node(node, 0) if tone_of(tensor)]
        tone = max(map(tone_of, bad), default="")  # "nan" comes after "inf"
        if not points:
            return Chart(node.name, "unknown", tone, f"{node.name} was not measured", [])

        def across(index: int) -> float:
            return round(index / last, 3) if last else 0.5

        latest = points[-1]
        figure = _BAD[tone_of(bad[-1])] if latest.value is None else _figure(latest.value)
        in_tasks = any(tensor.task for tensor in self._catalog.of_node(node, 0)[:1])
        hint = f"{node.name}: {figure}{_when(None if in_tasks else latest.step)}"
        if bad:
            moment = f" in {when(bad[0])}" if bad[0].task else _when(bad[0].step)
            hint += f"; first {_BAD[tone_of(bad[0])]}{moment}"
        extremes = [max(range(len(points)), key=lambda at: points[at].value or 0)]
        drawn = [
            (across(point.execution), _height(point.value, scale))
            for point in _sample(points, _MOST_POINTS, extremes)
        ]
        if not bad:
            return Chart(node.name, figure, tone, hint, drawn)
        since = "" if bad[0].step is None else f"step {bad[0].step:,}"
        since = key_label(bad[0].task.key) if bad[0].task else since
        return Chart(node.name, figure, tone, hint, drawn, across(bad[0].index), since)

    def _zeros(self, node: Node | None) -> str:
        """In the latest finite value that was kept."""
        tensors = reversed(self._catalog.of_node(node, 0)) if node else ()
        finite = (tensor for tensor in tensors if not tone_of(tensor))
        kept = next((t for t in finite if t.value is not None or t.stored_summary), None)
        summary = glance_at(kept) if kept else None
        if summary is None or not summary.size:
            return ""
        share = summary.zero / summary.size
        return ">99%" if 0.995 <= share < 1 else formatting.percent(share)

    @cached_property
    def _marks(self) -> dict[str, tuple[str, str]]:
        """By the name of a layer or a parameter. The worst finding comes first."""
        marks: dict[str, tuple[str, str]] = {}
        for finding in self._findings:
            names = list(finding.evidence.get("parameters", ()))
            node = self._catalog.run.nodes.get((finding.tensor or "").rpartition(":")[0])
            if node and not names:
                names = [parameter_of(node) or layer_of(node)]
            for name in filter(None, names):
                label = _MARKS.get(finding.kind, finding.kind.replace("_", " "))
                marks.setdefault(name, (label, finding.severity))
        return marks

    def _mark(self, layer: _Layer) -> tuple[str, str]:
        for name in (layer.name, *(parameter.name for parameter in layer.parameters)):
            if name in self._marks:
                return self._marks[name]
        is_frozen = layer.parameters and all(one.is_frozen for one in layer.parameters)
        return "frozen" if is_frozen else "", ""


def _outputs(nodes: Sequence[Node]) -> dict[str, Node]:
    """The last op in each layer. Of several calls, one that is trained; then the most frequent."""
    trained = {_call_of(node) for node in nodes if phase_of(node) == "backward"}
    best: dict[str, tuple[tuple[bool, int], Node]] = {}
    for node in nodes:
        if parameter_of(node) or phase_of(node) != "forward" or not layer_of(node):
            continue
        layouts = node.signatures[0].outputs if node.signatures else ()
        if node.kind != "op" or not layouts or "float" not in layouts[0].dtype:
            continue
        rank = _call_of(node) in trained, node.totals.steps
        for layer in outwards(layer_of(node)):
            if layer not in best or rank >= best[layer][0]:
                best[layer] = rank, node
    return {layer: node for layer, (_, node) in best.items()}


def _call_of(node: Node) -> object:
    """The line of the cell that led to it, which tells a training pass from an evaluation."""
    return node.stack[:1]


def _parameters(nodes: Sequence[Node]) -> list[_Parameter]:
    found: dict[str, _Parameter] = {}
    for node in nodes:
        if not (name := parameter_of(node)):
            continue
        parameter = found.setdefault(name, _Parameter(name, layer_of(node)))
        parameter.size = parameter.size or max(_sizes(node), default=0)
        if node.op_type == "Parameter":
            parameter.is_frozen = not node.trainable
        elif phase_of(node) == "update":
            parameter.update = node
        else:
            parameter.gradient, parameter.is_frozen = node, False
    return list(found.values())


def _parts(layer: _Layer, each_parameter: bool) -> list[_Layer]:
    if not (each_parameter and layer.model and layer.parameters):
        return [layer]
    own = [
        _Layer(f"{layer.name}.{one.name.rpartition('.')[2]}", None, [one], layer.model)
        for one in layer.parameters
    ]
    return [_Layer(layer.name, layer.output, [], layer.model), *own] if layer.output else own


def _op_of(layer: _Layer) -> str:
    is_numbered = layer.name.rpartition(".")[2].isdecimal()
    return layer.output.op_type if layer.output and is_numbered else ""


def _sizes(node: Node) -> set[int]:
    return {math.prod(one.outputs[0].shape) for one in node.signatures if one.outputs}


def _levels(node: Node, kept: dict[int, Tensor]) -> Iterable[Point]:
    """Root mean squares. Where the size varies, a norm alone does not give one."""
    sizes = _sizes(node)
    usual = sizes.pop() if len(sizes) == 1 else 0
    for index, step, norm in node.trend if usual else ():
        if math.isfinite(norm) and norm >= 0:
            yield Point(index, step, norm / math.sqrt(usual))
    for index, tensor in kept.items():
        if tensor.norm is not None and math.isfinite(tensor.norm) and tensor.size:
            yield Point(index, tensor.step, tensor.norm / math.sqrt(tensor.size))


def _sample(items: list[_Item], most: int, wanted: Sequence[int]) -> list[_Item]:
    """An even spread from the first to the last, and as many as half of it from `wanted`."""
    if len(items) <= most:
        return items
    chosen = set(wanted[: most // 2])
    chosen.update(np.linspace(0, len(items) - 1, most - len(chosen)).round().astype(int).tolist())
    return [items[at] for at in sorted(chosen)]


def _decades(values: Iterable[float | None]) -> tuple[int, int] | None:
    levels = [math.log10(value) for value in values if value]
    if not levels:
        return None
    low = math.floor(min(levels))
    return low, max(math.ceil(max(levels)), low + 1)


def _scale_text(scale: tuple[int, int] | None) -> str:
    return " to ".join(f"1e{end}" if abs(end) > 2 else f"{10.0**end:g}" for end in scale or ())


def _height(value: float | None, scale: tuple[int, int] | None) -> float | None:
    if not value or scale is None:
        return None
    return round((math.log10(value) - scale[0]) / (scale[1] - scale[0]), 3)


def _figure(value: float) -> str:
    if 0 < value < 0.01 or value >= 1000:  # so that a column's decades can be read at a glance
        mantissa, _, exponent = f"{value:.1e}".partition("e")
        return f"{mantissa}e{int(exponent)}"
    return formatting.number(value, 2)


def _when(step: int | None) -> str:
    return "" if step is None else f" at step {step:,}"
