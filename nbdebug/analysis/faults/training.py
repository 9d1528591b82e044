"""Faults in how a network is trained, all of which leave every value finite.

Untrained parameters are at most a note if they are part of a model, or of one in eval mode, that
the optimizer was not given, or if the loss does not use them. Gradients that are added up between
two updates are not stale, and a single stale one is at most a note. `log_softmax` twice changes
nothing, so it is no double softmax.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from nbdebug import ops
from nbdebug.analysis.faults import words
from nbdebug.analysis.faults.cuts import cut_after
from nbdebug.analysis.faults.facts import Fact
from nbdebug.analysis.faults.lineage import Lineage, finding_at, is_operand, keyword, tensor_of
from nbdebug.analysis.faults.trends import level
from nbdebug.analysis.findings import Finding, Severity
from nbdebug.run.model import Argument, Execution, Node, Tensor

_FEWEST_LAYERS = 4
_DECADES = 4  # between the gradients of the first layer and the last
_UNCHANGING = ops.MOVES | {"Cast"}
_DETACHED = (
    "are in the optimizer and in the forward pass, but no gradient reaches them",
    "Look for a `detach()`, `.item()`, `.data` or a new tensor on the way to the loss.",
)
_REJOIN = "No gradient passes here. Use the tensor itself, in differentiable ops."
# For each way of going untrained: what happens, and the remedy.
_UNTRAINED = {
    "unregistered": (
        "get gradients, but are in no optimizer and never change. `{layer}` calls their modules "
        "without having registered them, so its `parameters()` leaves them out",
        "Keep those modules in an `nn.ModuleList` or an `nn.ModuleDict`, not a plain container.",
    ),
    "no_optimizer": (
        "get gradients, but are in no optimizer and never change",
        "Give them to the optimizer. If they are meant to stay, set `requires_grad_(False)`.",
    ),
    "replaced": (
        "get gradients, but are in no optimizer and never change. The optimizer has others, which "
        "no model uses",
        "The optimizer must be made from the model that gives the loss, after the last change to "
        "its layers.",
    ),
    "no_gradients": (
        "are in the optimizer, but have no gradient when it steps, so it changes nothing",
        "Call `backward()` after `zero_grad()` and before `step()`, and check that the optimizer "
        "was made from the model that gives the loss.",
    ),
    "detached": _DETACHED,
    "all_detached": _DETACHED,
    "unused": ("are in the optimizer, but the loss does not depend on them", ""),
    "no_step": (
        "get new gradients again and again, but no optimizer steps",
        "Call `optimizer.step()` after `backward()`.",
    ),
    "no_change": (
        "have gradients, but the optimizer's steps change none of them",
        "Check the learning rate: it is zero, or too small for this dtype.",
    ),
}


@dataclass(eq=False)
class Untrained(Fact):
    details: dict[str, Any]

    def subjects(self) -> set[object]:
        return set()

    def explains(self, severity: Severity) -> Iterable[object]:
        return ()

    @property
    def why(self) -> str:
        return str(self.details["why"])

    def finding(self, severity: Severity) -> Finding:
        names, (what, remedy) = self.details["parameters"], _UNTRAINED[self.why]
        subject = words.listed(names) if names[1:] else f"The values of `{names[0]}`"
        subject += f" of `{model}`" if (model := self.details.get("model")) else ""
        count = words.counted(len(names), "parameter")
        where, place = self._cut() if _UNTRAINED[self.why] is _DETACHED else ("", {})
        return finding_at(
            self.execution,
            severity,
            "untrained_parameters",
            words.sentences(f"{subject} {what.format(layer=self.details['layer'])}.", where),
            title=f"{count} {'are' if names[1:] else 'is'} never trained",
            remedy=_REJOIN if where else remedy,
            count=len(names),
            loop=None,
            step=None,
            evidence={"why": self.why, "parameters": names},
            **place,
        )

    def _cut(self) -> tuple[str, dict[str, Any]]:
        """A sentence on where the gradient's way is cut, and that as the finding's place."""
        cut = cut_after(self.lineage, self.details["parameters"])
        if cut is None:
            return "", {}
        place = {"file": cut.span.file, "line": cut.span.line, "span": cut.span, "tensor": None}
        told = f"`{words.one_line(cut.code)}` gives a result that autograd does not follow back."
        return told, place | {"expression": cut.code}


@dataclass(eq=False)
class StaleGradients(Fact):
    names: list[str]
    times: int
    is_unused: bool

    def finding(self, severity: Severity) -> Finding:
        harm = (
            "which an earlier update has already used. So old gradients are applied again, in "
            + words.counted(self.times, "update")
        )
        return finding_at(
            self.execution.outputs[0],
            severity,
            "stale_gradients",
            f"The backward pass adds to the gradients of {words.listed(self.names)}, "
            f"{'though their weights have changed' if self.is_unused else harm}.",
            title="Gradients are not cleared between updates" + words.when(self.execution),
            remedy="Clear them after each update, as with `optimizer.zero_grad()`.",
            expression=self.node.attributes.get("call", self.node.expression),
            count=len(self.names),
            evidence={"parameters": self.names},
        )


@dataclass(eq=False)
class DoubleSoftmax(Fact):
    """Probabilities, given to an op that takes logits."""

    first: Execution

    def subjects(self) -> set[object]:
        return {self.node, self.first.node}

    def explains(self, severity: Severity) -> Iterable[object]:
        return () if severity == "note" else (self.first.node,)

    def is_only_shown(self) -> bool:
        """Whether the second is a softmax that no gradient, loss or draw comes from."""
        later = self.lineage.downstream(self.node)
        is_trained = any(ops.is_backward(node) or ops.is_a(node, "loss") for node in later)
        is_used = ops.is_a(self.node, "loss", "random") or "jitted" in self.node.attributes
        return not (is_trained or is_used)

    def finding(self, severity: Severity) -> Finding:
        first = self.first.node
        name = "sigmoid" if ops.is_a(self.node, "takes_logit") else "softmax"
        place = f"{words.code(first)} on {self.lineage.line_of(first, self.node)}"
        is_draw = ops.is_a(self.node, "random")
        harm = "draws stay near uniform" if is_draw else "a loss stays high and its gradients small"
        cause = finding_at(self.first, "note", "double_softmax", f"It applies the first {name}.")
        return finding_at(
            self.execution,
            severity,
            "double_softmax",
            f"{words.code(self.node)} applies a {name} to its input, but {place} has already "
            f"applied one. The second squeezes the probabilities together, so that {harm}.",
            title=f"A {name} is applied twice",
            remedy=f"Give it the raw scores: take the first {name} out.",
            causes=(words.told(cause),),
        )


def training_faults(lineage: Lineage) -> Iterator[Fact | Finding]:
    for event in lineage.events("untrained"):
        yield Untrained(lineage, event.execution, event.details)
    by_place: dict[object, StaleGradients] = {}
    for event in lineage.events("stale_gradient"):
        node = event.execution.node
        is_unused = _is_unused(lineage, node)
        fact = StaleGradients(lineage, event.execution, [], event.details["times"], is_unused)
        by_place.setdefault((node.span, is_unused), fact).names.append(event.details["parameter"])
    yield from by_place.values()
    yield from _double_softmaxes(lineage)
    yield from _gradients_by_layer(lineage)


def _is_unused(lineage: Lineage, gradient: Node) -> bool:
    """Whether updates were recorded and none read it, as for a moving average of another model."""
    readers = (node for node in lineage.uses(gradient) if not ops.is_backward(node))
    return bool(lineage.of_type({"ApplyGradient"})) and not any(readers)


def _double_softmaxes(lineage: Lineage) -> Iterator[Fact]:
    for node in lineage.ops:
        if not ops.is_a(node, "takes_logits", "takes_logit") or not (second := lineage.first(node)):
            continue
        first: Execution | None = None
        if name := node.attributes.get("first_operand"):
            first = lineage.first(lineage.run.nodes[name])
        elif is_operand(logits := _logits_of(second)) and not ops.is_graph_node(node):
            first = lineage.maker(lineage.back(tensor_of(logits), _moved_operand)[-1])
        squasher = "Sigmoid" if ops.is_a(node, "takes_logit") else "Softmax"
        if first and ops.operation(first.node) == squasher:
            yield DoubleSoftmax(lineage, second, first)


def _logits_of(execution: Execution) -> Argument:
    name = next((each for each in ("input", "x") if each in execution.node.keywords), "logits")
    return keyword(execution, name, 1 if ops.is_a(execution.node, "random") else 0)


def _moved_operand(execution: Execution, _: Tensor) -> Tensor | None:
    is_moved = ops.operation(execution.node) in _UNCHANGING and len(execution.inputs) == 1
    return execution.inputs[0] if is_moved else None


def _gradients_by_layer(lineage: Lineage) -> Iterator[Finding]:
    """Judged at the last step, since training may have mended a poor start."""
    models: dict[str, list[tuple[Node, Tensor]]] = {}
    for node in reversed(lineage.run.nodes.values()):  # the backward pass met the last layer first
        last = lineage.last(node) if node.op_type == "Gradient" else None
        if last and last.outputs and len(last.outputs[0].shape) > 1 and last.outputs[0].norm:
            model = node.attributes.get("layer", "").partition(".")[0]
            models.setdefault(model, []).append((node, last.outputs[0]))
    for layers in models.values():
        if len(layers) >= _FEWEST_LAYERS and (finding := _steady_change(layers)):
            yield finding


def _steady_change(layers: list[tuple[Node, Tensor]]) -> Finding | None:
    levels = np.array([level(tensor) for _, tensor in layers])
    decades, changes = levels[0] - levels[-1], -np.diff(levels)
    # An adaptive optimizer allows for one layer's odd scale. Only a compounding change is a fault.
    is_steady = np.mean(changes * decades > 0) >= 0.75 and abs(changes).max() < abs(decades) / 2
    if abs(decades) < _DECADES or not is_steady or any(t.layout.is_bad for _, t in layers):
        return None
    (first, tensor), (last, _) = layers[0], layers[-1]
    kind, verb = ("exploding", "explode") if decades > 0 else ("vanishing", "vanish")
    rate = 10 ** (abs(decades) / (len(layers) - 1))
    sizes = " to ".join(words.roughly(10**each) for each in levels[[-1, 0]])
    return finding_at(
        tensor,
        "warning",
        kind,
        f"Back through {len(layers)} layers, from `{last.name}` to `{first.name}`, the typical "
        f"gradient goes from {sizes}: about {words.roughly(rate)}x a layer.",
        title=f"Gradients {verb} across layers",
        remedy="Use an activation that does not saturate, such as ReLU, with weights scaled for "
        "it, or add normalisation or residual connections.",
        expression=first.attributes.get("call", first.expression),
        evidence={"factor": rate, "per": "layer"},
    )
