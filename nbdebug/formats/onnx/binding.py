"""From an ONNX node to a callable: a kernel of our own, or else onnx's reference."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cache, partial
from typing import Any

import numpy as np
from onnx import helper

from nbdebug.formats.onnx.kernels import find_kernel
from nbdebug.graph.graph import Kernel


def choose_kernel(
    node: Any, attributes: Mapping[str, Any], opsets: Mapping[str, int]
) -> Kernel | None:
    reference = cache(partial(_reference_kernel, node, opsets))
    own = None if node.domain else find_kernel(node.op_type, opsets.get("", 0))
    kernel = own.bind(attributes, len(node.output), reference) if own else None
    kernel = kernel or reference()
    return kernel and with_gaps(kernel, node.input)


def with_gaps(kernel: Kernel, input_names: Sequence[str]) -> Kernel:
    """Pass None for each optional input that the node leaves out, which has no name."""
    gaps = [at for at, name in enumerate(input_names) if not name]

    def run(*given: Any) -> Any:
        inputs = list(given)
        for at in gaps:
            inputs.insert(at, None)
        return kernel(*inputs)

    return run if gaps else kernel


def _reference_kernel(node: Any, opsets: Mapping[str, int]) -> Kernel | None:
    from onnx.reference import ReferenceEvaluator  # slow to import, and many models need none of it

    inputs = [name and f"input_{at}" for at, name in enumerate(node.input)]
    outputs = [f"output_{at}" for at in range(len(node.output))]
    alone = helper.make_node(node.op_type, inputs, outputs, domain=node.domain)
    alone.attribute.extend(node.attribute)
    # A bare node would get the newest opset; a function carries the model's own.
    imports = [helper.make_opsetid(domain, version) for domain, version in opsets.items()]
    function = helper.make_function("", "node", [*filter(None, inputs)], outputs, [alone], imports)
    try:
        evaluator = ReferenceEvaluator(function)
    except Exception:  # it has many ways to say that it lacks an op, a version or a domain
        return None

    def run(*values: Any) -> Any:
        feeds = {name: _isolated(one) for name, one in zip(inputs, values, strict=True) if name}
        results = evaluator.run(None, feeds, attributes={})
        assert isinstance(results, list)
        return results[0] if len(outputs) == 1 else results

    return run


def _isolated(value: Any) -> Any:
    """The reference takes no NumPy scalars, and may change a sequence that it is given."""
    if isinstance(value, np.generic):
        return np.asarray(value)
    return list(value) if isinstance(value, list) else value
