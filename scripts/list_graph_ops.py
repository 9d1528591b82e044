"""Print the TensorFlow op types that have a kernel: `python -m scripts.list_graph_ops`."""

from __future__ import annotations

import inspect
import textwrap
import typing
from collections import defaultdict
from collections.abc import Iterable, Iterator

from nbdebug.graph.autodiff import backprop, rules
from nbdebug.graph.kernels import OPS
from nbdebug.graph.registry import OpDef

FAMILIES = {
    "elementwise special": "Arithmetic, comparisons and casts",
    "reductions": "Reductions, segments, sorting and counting",
    "linalg spectral": "Matrices and Fourier transforms",
    "arrays indexing": "Shapes, slices, gathers and scatters",
    "activations normalization recurrent": "Activations, losses, normalisation and fused cells",
    "convolution pooling": "Convolution and pooling",
    "images colors": "Images",
    "random": "Random numbers",
    "variables optimizers": "Variables and optimizers",
    "control": "Control flow",
    "tensor_arrays tensor_lists": "TensorArray, TensorList, stacks and optionals",
}
INTRODUCTION = "Besides placeholders, {count} op types have a kernel. A * marks a gradient rule."
LIMITS = "These attributes must have one value. A node with another is refused before it runs."


def family_of(definition: OpDef) -> str:
    module = getattr(definition.function, "__module__", "numpy").rpartition(".")[2]
    module = "elementwise" if module == "numpy" else module
    return next(title for modules, title in FAMILIES.items() if module in modules.split())


def listed(names: Iterable[str]) -> str:
    refusals = (None, backprop.loop_result)
    marked = [name if rules.RULES.get(name) in refusals else f"{name}*" for name in names]
    return textwrap.fill(", ".join(marked), 100)


def fixed_attributes() -> Iterator[str]:
    for name in sorted(OPS):
        for key, parameter in OPS[name].keywords.items():
            if (only := only_value(parameter)) is not None:
                yield f"{name}: {key}={only!r}"


def only_value(parameter: inspect.Parameter) -> object:
    choices = typing.get_args(parameter.annotation)
    is_literal = typing.get_origin(parameter.annotation) is typing.Literal
    return choices[0] if is_literal and len(choices) == 1 else None


def listing() -> str:
    families = defaultdict(list)
    for name in sorted(OPS):
        families[family_of(OPS[name])].append(name)
    sections = [f"{title}:\n{listed(families[title])}" for title in FAMILIES.values()]
    limits = "\n".join([LIMITS, *fixed_attributes()])
    return "\n\n".join([INTRODUCTION.format(count=len(OPS)), *sections, limits])


if __name__ == "__main__":
    print(listing())
