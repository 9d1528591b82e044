"""The parameters that no optimizer's step reached, or that none moved."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from nbdebug.arrays.adapter import members
from nbdebug.recorder.rows import Row
from nbdebug.sources.pytorch.layers import Layers
from nbdebug.sources.pytorch.optimizers import Optimizers
from nbdebug.sources.pytorch.parameters import Parameter

_FEWEST_STEPS = 2


def note_untrained(optimizers: Optimizers, layers: Layers) -> None:
    """Leave an event for each model's parameters that went untrained in the same way."""
    everyone = list(optimizers.parameters.by_name.values())
    trained = {p.layer.model for p in everyone if p.layer and p.changes}
    groups: dict[tuple[str, Any], list[tuple[Parameter, Row]]] = {}
    # The optimizer was made before a layer was replaced, and still has the old one's.
    orphans = {p for p in everyone if p.idle_steps and not (p.layer or p.update)}
    untrained = list(_untrained(optimizers, everyone))
    is_replaced = orphans and any(why == "no_optimizer" for _, why, _ in untrained)
    for parameter, why, row in untrained:
        if is_replaced and why in ("unused", "no_gradients") and parameter in orphans:
            continue
        why = "replaced" if why == "no_optimizer" and is_replaced else why
        root = layers.root_of(parameter.layer) if parameter.layer else None
        is_stray = root is not None and root.holder is not None and why == "no_optimizer"
        key = root.holder if root and is_stray else root if why == "no_optimizer" else None
        groups.setdefault(("unregistered" if is_stray else why, key), []).append((parameter, row))
    for (why, layer), found in groups.items():
        module = layer and layer.module()
        details = {
            "why": why,
            "parameters": [parameter.name for parameter, _ in found],
            "model": _model_of([each for each, _ in found], everyone),
            "layer": layer.name if layer else "",
            "is_partly_trained": bool(layer and layer.model in trained),
            "is_in_eval_mode": bool(module and not members(module).get("training")),
        }
        optimizers.recorder.add_event(found[0][1], "untrained", details)


def _model_of(some: list[Parameter], everyone: list[Parameter]) -> str:
    """The one model that has them, if there are others and their names do not say which."""
    model, *more = {each.layer.model if each.layer else "" for each in some}
    has_others = any(each.layer and each.layer.model != model for each in everyone)
    is_named = any(each.name.startswith(f"{model}.") for each in some)
    return model if has_others and not (more or is_named) else ""


def _untrained(
    optimizers: Optimizers, everyone: list[Parameter]
) -> Iterator[tuple[Parameter, str, Row]]:
    updated = [p for p in everyone if p.update_log and p.update_log.count >= _FEWEST_STEPS]
    is_any_changed = any(parameter.changes >= _FEWEST_STEPS for parameter in everyone)
    has_gradients = any(parameter.gradient for parameter in everyone)
    is_still = all(_has_never_moved(parameter) for parameter in updated)
    # A step that found nothing to change, since its parameters are in no model any more.
    idle_step = next((row for p, row in optimizers.idle_for.items() if not p.layer), None)
    for each in everyone:
        if each.update is not None:
            if is_still and each in updated:
                yield each, "no_change", each.update
        elif each.idle_steps >= _FEWEST_STEPS and not each.changes:
            # A loss on derivatives alone does not depend on the last bias.
            is_cut = each.is_in_graph and not each.is_differentiated
            if row := optimizers.idle_for.get(each):
                is_cut = is_cut and has_gradients and each.gradient is None
                yield each, "all_detached" if is_cut else "no_gradients", row
            elif optimizers.latest is not None:
                yield each, "detached" if is_cut else "unused", optimizers.latest
        elif each.is_weight and each.gradient and not (each.changes or each.is_in_optimizer):
            if updated and each.gradient.index >= _FEWEST_STEPS - 1:
                yield each, "no_optimizer", updated[0].update or each.gradient
            elif idle_step and each.gradient.index >= _FEWEST_STEPS - 1:
                yield each, "no_optimizer", idle_step
            elif optimizers.has_zeroed and each.fresh_gradients > _FEWEST_STEPS:
                is_skipped = each.gradient.log.bad  # by a GradScaler
                if not (is_any_changed or is_skipped or optimizers.latest or optimizers.idle):
                    yield each, "no_step", each.gradient


def _has_never_moved(parameter: Parameter) -> bool:
    ratios = parameter.update_log.node.attributes["update_ratios"] if parameter.update_log else []
    has_gradient = parameter.gradient is not None and parameter.gradient.norm > 0
    return len(ratios) > _FEWEST_STEPS and has_gradient and not any(ratio for *_, ratio in ratios)
