"""A large product in a dtype that BLAS does not take, so NumPy falls back to plain loops."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress

from nbdebug.analysis.findings import Finding
from nbdebug.analysis.speed.calls import UNFIT, Call, size_of
from nbdebug.analysis.speed.flow import Flow, describe, mention
from nbdebug.analysis.speed.products import Formula, product_formula
from nbdebug.analysis.speed.units import spoken_nanos
from nbdebug.ops import is_captured
from nbdebug.run.model import Node, Signature

_BLAS_DTYPES = ("float32", "float64", "complex64", "complex128")
_NOTABLE_OPERATIONS = 2_000_000
_MATERIAL_OPERATIONS = 20_000_000
_REUSE = 8  # operations per input element, below which a cast costs what BLAS would save
_PLAIN_LOOP_GFLOPS = 10  # a graph kernel that beats this has already cast its inputs

_CAST_INTEGERS = (
    "Cast to float for the product and back afterwards: `(a.astype(float) @ b.astype(float))"
    ".astype(a.dtype)`. It is exact while the sums stay below 2**53."
)
_CAST_BOOLS = "Cast to float for the product: `a.astype(np.float32) @ b.astype(np.float32) > 0`."
_CAST_HALVES = "Store float16 if you like, but cast to float32 for the product."
_CAST_OTHERS = "Cast to float64 for the product, if its precision is enough."


def products_without_blas(flow: Flow) -> Iterator[Finding]:
    for node in flow.ops:
        # An ONNX model's integer products are cast for BLAS by their kernels.
        formula = None if node.callee.startswith("onnx.") else product_formula(node)
        slow = list(_slow_signatures(node, formula)) if formula else []
        operations = sum(count for _, count in slow)
        if operations < _NOTABLE_OPERATIONS:
            continue
        nanos = sum(signature.nanos for signature, _ in slow)
        if is_captured(node) or operations < _PLAIN_LOOP_GFLOPS * nanos:
            costliest = max(slow, key=lambda pair: pair[1])[0]
            yield _finding(flow, node, costliest, operations, nanos)


def _slow_signatures(node: Node, formula: Formula) -> Iterator[tuple[Signature, int]]:
    for signature in node.signatures:
        if not signature.outputs or signature.outputs[0].dtype in _BLAS_DTYPES:
            continue
        with suppress(*UNFIT):
            operations = formula(Call.of_signature(node, signature))
            if operations >= _REUSE * sum(map(size_of, signature.inputs)):  # worth a cast
                yield signature, operations * signature.count


def _kind_and_remedy(dtype: str) -> tuple[str, str]:
    if dtype.startswith(("int", "uint")):
        return f"integer ({dtype})", _CAST_INTEGERS
    return dtype, {"bool": _CAST_BOOLS, "float16": _CAST_HALVES}.get(dtype, _CAST_OTHERS)


def _finding(flow: Flow, node: Node, signature: Signature, operations: int, nanos: int) -> Finding:
    dtype = signature.outputs[0].dtype
    kind, remedy = _kind_and_remedy(dtype)
    measured = f" took {spoken_nanos(nanos)}, {operations / nanos:.2g} GFLOP/s" if nanos else ""
    return flow.finding(
        node,
        "slow_matmul",
        operations >= _MATERIAL_OPERATIONS,
        title=f"A matrix product in {dtype} does not use BLAS",
        message=(
            f"{mention(node)} does not use BLAS, which has no {kind} matmul, only float32, float64 "
            f"and complex. Its {operations:,} operations{measured or ' ran in plain loops'}."
        ),
        remedy=remedy,
        operands=tuple(("factor", describe(layout)) for layout in signature.inputs[:4]),
        evidence={"dtype": dtype, "operations": operations, "nanos": nanos},
    )
