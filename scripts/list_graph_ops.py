"""Write docs/graph-ops.md from the table of kernels: `python scripts/list_graph_ops.py`."""

from __future__ import annotations

import inspect
import textwrap
import typing
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

from nbdebug.graph.autodiff import backprop, rules
from nbdebug.graph.kernels import OPS
from nbdebug.graph.registry import OpDef

PAGE = Path(__file__).parents[1] / "docs" / "graph-ops.md"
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
INTRODUCTION = """\
# Supported TensorFlow ops

Besides placeholders, these {count} op types have a kernel. Those in **bold** also have a rule for
`ng.gradients`. A graph with other ops still loads, and you can
[register a kernel](graphs.md#your-own-kernels) for them.
`python scripts/list_graph_ops.py` writes this page.

The dtypes are bool, string, the 8- to 64-bit integers, float16, float32, float64, complex64 and
complex128. bfloat16, 8-bit floats and the quantized types are refused.
"""
LIMITS = """
## Limits

These attributes must have one value. A node with another is refused before anything runs.

| Op type | Attribute |
|---|---|
{rows}

These fail when the node runs: a `MatrixDiag*` or `MatrixSetDiag*` op off the main diagonal, a
window that spans the batch or the channels, and a random algorithm other than Philox.
`RandomShuffle` and `Multinomial` repeat with a seed, but do not draw TensorFlow's numbers.
"""


def family_of(definition: OpDef) -> str:
    module = getattr(definition.function, "__module__", "numpy").rpartition(".")[2]
    module = "elementwise" if module == "numpy" else module
    return next(title for modules, title in FAMILIES.items() if module in modules.split())


def listed(names: Iterable[str]) -> str:
    refusals = (None, backprop.loop_result)
    marked = [name if rules.RULES.get(name) in refusals else f"**{name}**" for name in names]
    return textwrap.fill(", ".join(marked), 100)


def fixed_attributes() -> Iterator[str]:
    for name in sorted(OPS):
        for key, parameter in OPS[name].keywords.items():
            if (only := only_value(parameter)) is not None:
                yield f"| {name} | `{key}={only!r}` |"


def only_value(parameter: inspect.Parameter) -> object:
    choices = typing.get_args(parameter.annotation)
    is_literal = typing.get_origin(parameter.annotation) is typing.Literal
    return choices[0] if is_literal and len(choices) == 1 else None


def page() -> str:
    families = defaultdict(list)
    for name in sorted(OPS):
        families[family_of(OPS[name])].append(name)
    sections = [f"\n## {title}\n\n{listed(families[title])}\n" for title in FAMILIES.values()]
    limits = LIMITS.format(rows="\n".join(fixed_attributes()))
    return "".join([INTRODUCTION.format(count=len(OPS)), *sections, limits])


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
