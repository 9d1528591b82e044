"""Why one op made a NaN or an Inf, in words, and which operand to follow further back."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from nbdebug import ops
from nbdebug.analysis.faults import gap_words, words
from nbdebug.analysis.faults.elements import INF, NEGATIVE, ZERO, Element, Trait
from nbdebug.analysis.faults.gradients import ADD_A_LITTLE, MASK_FIRST, is_masked
from nbdebug.analysis.faults.lineage import is_operand, keyword, tensor_of
from nbdebug.analysis.faults.origins import COMPUTED, Origin, Way
from nbdebug.run.health import first_index
from nbdebug.run.model import Argument, Array, Opaque, operands_in
from nbdebug.run.summary import summarize

_SYMBOLS = {
    "Add": "+",
    "Sub": "-",
    "Mul": "*",
    "RealDiv": "/",
    "FloorDiv": "//",
    "FloorMod": "%",
    "Pow": "**",
}
_ROOTS = ("Sqrt", "Rsqrt", "Log", "Pow")
_DOMAINS = {
    **dict.fromkeys(("Acos", "Asin", "Atanh", "erfinv"), (-1.0, 1.0)),
    **dict.fromkeys(("ndtri", "logit", "ppf"), (0.0, 1.0)),
    "Acosh": (1.0, math.inf),
    "Log1p": (-1.0, math.inf),
}
_ROUNDING = 1e-5  # an excess this small is put down to rounding
_MOST_OPERANDS = 4
_LONGEST_FORMULA = 60
DIVIDE = "`np.divide(a, b, out=np.zeros_like(a), where=b != 0)`"
_GUARD_DIVISION = f"Handle the zero divisor: leave those elements out, or use {DIVIDE}."
_GUARD_IN_TABLE = "Leave those rows out, or say what they get: `(a / b).where(b != 0, 0)`."
# Recording inside these would show no NumPy op, or none that is to blame.
_COMPILED = ("cmath", "dask", "jax", "numba", "pandas", "torch", "ufunc", "xarray")
_MISSING_DATA = "Drop or fill the missing values first, or use `np.nanmean` and its like."
_CHECK_THE_LAYER = (
    "Check its buffers, and any parametrization or hook that computes its weights: those are not "
    "recorded. `weight_norm` divides by each row's norm, which must not be zero."
)
_IGNORE_INDEX = -100  # PyTorch's default

EMPTY = Trait("empty", np.isfinite, None)


class Reason(NamedTuple):
    sentence: str
    remedy: str = ""
    culprit: Element | None = None
    trait: Trait | None = None  # what is wrong with the culprit


def formula(origin: Origin) -> str:
    """The op on the operands' values: "inf / inf", "arccos(1.0000000000000002)"; or nothing."""
    values = [element.value for element in origin.elements]
    if not values or any(value is None for value in values) or origin.way not in COMPUTED:
        return ""
    if origin.slope and not ops.is_graph_node(origin.node):
        return ""
    texts = [words.readably(value) for value in values]
    if sum(map(len, texts)) > _LONGEST_FORMULA:
        return ""
    if origin.op == "Pow" and texts[0].startswith("-"):
        texts[0] = f"({texts[0]})"
    if origin.op in _SYMBOLS and len(texts) == 2:
        return f" {_SYMBOLS[origin.op]} ".join(texts)
    is_conversion = origin.op in ("Cast", "SetItem")
    name = origin.tensor.dtype if is_conversion else words.function_name(origin.node)
    return f"{name}({', '.join(texts)})"


def operands(origin: Origin) -> tuple[tuple[str, str], ...]:
    elements = origin.slope.operands if origin.slope else ()
    shown = [element for element in elements or origin.elements if is_operand(element.argument)]
    if origin.way is Way.WRITTEN:
        return ()
    if ops.is_graph_node(origin.node) and origin.op in ops.REDUCTIONS:
        shown = shown[:1]  # the other is the axes
    pairs = ((words.label(origin.execution, e.argument), _text(e)) for e in shown[:_MOST_OPERANDS])
    return tuple(dict.fromkeys(pairs))


def _text(element: Element) -> str:
    if element.value is not None:
        return words.exactly(element.value)
    tensor = tensor_of(element.argument)
    text = f"shape {tensor.shape}"
    summary = None if element.array is None else summarize(element.array)
    if summary is None:
        return f"{text}, value not kept"
    if summary.min is not None and summary.max is not None:
        text += f", from {words.roughly(summary.min)} to {words.roughly(summary.max)}"
    infs = summary.pos_inf + summary.neg_inf
    return f"{text}, with {infs:,} inf" if infs else text


def reason_for(origin: Origin) -> Reason:
    if origin.way is Way.GAP:
        return Reason(*gap_words.reason(origin))
    if origin.way not in COMPUTED:
        return _arrival(origin)
    if reason := _from_narrow_optimizer(origin):
        return reason
    if origin.way is not Way.OVERFLOW and (reason := _from_slope(origin)):
        return reason
    if reason := _from_higher_derivative(origin):
        return reason
    rules = _FOR_NAN if origin.kind == "nan" else _FOR_POLE if origin.way is Way.POLE else ()
    for rule in rules:
        if reason := rule(origin):
            return reason
    if origin.way is Way.OVERFLOW:
        return _overflow(origin)
    library, name = ops.library_of(origin.node), words.NAMES[origin.kind]
    if origin.node.callee.startswith("jax.jit."):
        is_replayed = "replay" in origin.node.attributes
        advice = "Wrap the function in `jax.jit`, and nbdebug will find the expression inside it."
        return Reason(f"{_call(origin)} gives {name}.", "" if is_replayed else advice)
    inside = f" It arrived from {library}, whose insides are not recorded." if library else ""
    sentence = f"{_call(origin)} gives {name} for these operands.{inside}"
    if (argument := _written_argument(origin)) is not None:
        label = words.label(origin.execution, argument)
        sentence = f"{words.code(origin.node)} wrote {name} into its argument `{label}`.{inside}"
    is_compiled = ops.of(origin.node).pure or library in _COMPILED
    look = f"To see which op inside it made it, record with `--include {library}`."
    return Reason(sentence, look if library and not is_compiled else "")


def _written_argument(origin: Origin) -> Argument:
    """The argument that the bad output is, if the call changed one in place."""
    writes, slot = origin.node.attributes.get("writes", ()), origin.tensor.slot
    at = writes[slot] if slot < len(writes) else None
    return None if at is None else list(operands_in(origin.execution.arguments))[at]


def _call(origin: Origin) -> str:
    return f"`{formula(origin)}`" if formula(origin) else words.code(origin.node)


def _arrival(origin: Origin) -> Reason:
    name, code, node = words.NAMES[origin.kind], words.code(origin.node), origin.node
    remedy = _MISSING_DATA if origin.kind == "nan" else ""
    if origin.marks_no_data:
        return Reason(
            f"{code} gives NaN, as it does at places that its data does not cover.", remedy
        )
    if origin.way is Way.WRITTEN and ops.is_a(node, "reduction"):
        return Reason(f"One of the items given to {code} is {name}.", remedy)
    if origin.way is Way.WRITTEN:
        return Reason(f"{code} writes {name} as a plain value.", remedy)
    if origin.way is Way.UNINITIALIZED:
        sentence = f"{code} reads memory from `np.empty` that was never written."
        return Reason(sentence, "Fill every element first, or start from `np.zeros`.")
    if origin.way is Way.PYTHON:
        sentence = f"{code} gets the {name} in a Python number or list; no recorded op made it."
        data = "If it marks missing data, drop or fill it first. " * (origin.kind == "nan")
        python = "If Python's own arithmetic made it, start that from `np.float64(...)` to see how."
        return Reason(sentence, data + python)
    if origin.way is Way.LOADED:
        kinds = [a.type_name for a in origin.execution.arguments if isinstance(a, Opaque)]
        from_pandas = any(kind.startswith("pandas.") for kind in kinds)
        source = "pandas" if from_pandas else ops.library_of(node)
        if source != "pandas" and (types := origin.unchecked_operands):
            unseen = f"Its {words.listed(types)} operand was not checked, and may have held it."
            return Reason(f"{code} is the first recorded op to give {name}. {unseen}")
        whence = f"from {source}" if source else "with the data"
        if source and remedy:
            remedy = "If it marks missing data, drop or fill it first."
        return Reason(f"The {name} arrived {whence}, in {code}; no recorded op made it.", remedy)
    if ops.is_graph_node(node):
        how = "in the value fed to" if origin.way is Way.FED else "in the stored value of"
        remedy = remedy if origin.way is Way.FED else ""
        return Reason(f"The {name} arrived {how} {code}; no recorded op made it.", remedy)
    if any(t.node.attributes.get("value_type") == "MaskedArray" for t in origin.execution.inputs):
        remedy = "Use `.filled(value)` or `.compressed()`, which leave the hidden elements out."
        return Reason(f"{code} shows the {name} that a mask was hiding.", remedy)
    if node.op_type == "Changed":
        return Reason(f"The {name} arrived in {code} by a write that was not recorded.")
    sentence = f"The {name} was already in {code} when the recording first met it."
    if earlier := origin.lineage.inherited.get(origin.execution.id):
        if earlier["is_changed"]:
            changed = "It has changed since, by a write that was not recorded, so the trail ends."
            return Reason(f"{sentence} {earlier['cell']} left that array otherwise. {changed}")
        return Reason(f"The {name} in {code} comes from {earlier['cell']}.", remedy)
    if "inner_expression" in node.attributes and (layer := node.attributes.get("layer")):
        sentence = f"The {name} was already in an attribute of `{layer}` when that layer read it."
        return Reason(sentence, _CHECK_THE_LAYER)
    if gaps := list(dict.fromkeys(gap.what.strip("`") for gap in origin.lineage.run.unchecked)):
        return Reason(f"{sentence} It may come from what was not checked: {words.listed(gaps)}.")
    whence = "It was made before the recording, as in an earlier cell, or inside a library."
    if_copied = "If it is a copy, check the original: in a notebook, with `%tfdbg why`."
    return Reason(f"{sentence} {whence}", f"Record the code that made it. {if_copied}")


def _has(element: Element, test: Callable[[Any], Any]) -> bool:
    known = element.array if element.value is None else element.value
    is_numeric = known is not None and np.asarray(known).dtype.kind in "biufc"
    return is_numeric and bool(np.any(test(known)))


def _from_slope(origin: Origin) -> Reason | None:
    if not origin.slope or not (found := origin.slope.singularity()):
        return None
    (known, element), forward = found, origin.slope.forward
    name = words.label(origin.execution, element.argument)
    where = f" at {words.position(tensor_of(element.argument), element.at)}" if element.at else ""
    sentence = f"{known.fact}, and `{name}` is {words.readably(element.value)}{where}."
    trait = None if known.trait.kind == "out_of_range" else known.trait  # it is just in range
    if is_masked(origin.lineage, forward) and (origin.kind == "nan" or ops.is_graph_node(forward)):
        zero = "Masking that element out does not help: zero times an infinite slope is NaN."
        return Reason(f"{sentence} {zero}", MASK_FIRST, element, trait)
    return Reason(sentence, known.remedy, element, trait)


def _from_higher_derivative(origin: Origin) -> Reason | None:
    """After the first passes, one op's backward ops stand for all that `create_graph` added."""
    slope, lineage = origin.slope, origin.lineage
    if not slope or ops.is_graph_node(origin.node) or slope.order > 1:
        return None
    if not any("forward" in node.attributes for node in lineage.producers(slope.forward)):
        return None
    sentence = (
        f"The {words.NAMES[origin.kind]} is in this gradient, or in a higher derivative of an op "
        "that was differentiated with `create_graph`. Only the first steps tell those apart."
    )
    return Reason(sentence, "Start a recording shortly before this step, to find the expression.")


def _from_narrow_optimizer(origin: Origin) -> Reason | None:
    node, is_clean = origin.node, not any(t.layout.is_bad for t in origin.execution.inputs)
    if node.op_type != "ApplyGradient" or origin.tensor.dtype != "float16" or not is_clean:
        return None
    sentence = f"{words.code(node)} gives {words.NAMES[origin.kind]} from finite gradients."
    why = "Its state is float16 too, where a small squared gradient and `eps` round to zero."
    remedy = "Keep the weights in float32, and use `torch.autocast` for the forward pass."
    return Reason(words.sentences(sentence, "" if ".SGD." in node.callee else why), remedy)


def _from_masked_row(origin: Origin) -> Reason | None:
    if not ops.is_a(origin.node, "attention"):
        return None
    for tensor, array in zip(origin.execution.inputs, origin.arrays, strict=False):
        if array is not None and array.ndim and (is_out := np.isneginf(array).all(-1)).any():
            row = first_index(np.asarray(is_out))
            which = ", ".join(map(str, row))
            return Reason(
                f"Row {which} of the mask hides every key, and a softmax of nothing is NaN.",
                "Leave at least one key unmasked in each row, or drop the empty sequences first.",
                Element(tensor, array, (*row, 0), None),
            )
    return None


def _from_targets(origin: Origin) -> Reason | None:
    if origin.op not in ("cross_entropy", "nll_loss", "kl_div"):
        return None
    target = keyword(origin.execution, "target", 1)
    found = next((e for e in origin.elements if e.argument is target), None)
    array = found.array if found else None
    if found is None or array is None or not array.size:
        return None
    name = words.label(origin.execution, target)
    if origin.op == "kl_div":
        if keyword(origin.execution, "log_target", 5) or not (array < 0).any():
            return None
        sentence = f"`kl_div` takes the log of its target, and `{name}` has negative values."
        return Reason(sentence, "Give it probabilities, or pass `log_target=True` for their logs.")
    ignored = keyword(origin.execution, "ignore_index", 4)
    ignored = _IGNORE_INDEX if ignored is None else ignored
    if type(ignored) is not int or array.dtype.kind not in "iu" or (array != ignored).any():
        return None
    sentence = f"Every target in `{name}` is the ignored {ignored}, and a mean of no losses is NaN."
    return Reason(sentence, "Skip such a batch, or sum the losses and divide by at least 1.")


def _from_empty(origin: Origin) -> Reason | None:
    name, remedy = words.function_name(origin.node), "Skip the empty case, or give it a default."
    if not origin.execution.inputs and origin.execution.arguments[:1] in (([],), ((),)):
        return Reason(f"`{name}` of an empty list is NaN.", remedy)
    for element in origin.elements:
        if is_operand(element.argument) and not (tensor := tensor_of(element.argument)).size:
            sentence = f"`{name}` of an empty array, shape {tensor.shape}, is NaN."
            return Reason(sentence, remedy, element, EMPTY)
    return None


def _from_inf(origin: Origin) -> Reason | None:
    for element in origin.elements:
        is_unknown = element.value is None and element.array is None
        if _has(element, np.isinf) or (is_unknown and tensor_of(element.argument).layout.has_inf):
            if formula(origin):
                return Reason(f"{_call(origin)} is NaN.", "", element, INF)
            return Reason(f"{_call(origin)} makes NaN of the inf in its operand.", "", element, INF)
    return None


def _from_unseen_nan(origin: Origin) -> Reason | None:
    for element in origin.elements:
        if element.value is not None and _has(element, np.isnan):
            name = words.label(origin.execution, element.argument)
            return Reason(f"The NaN arrived in `{name}` by a write that was not recorded.")
    return None


def _from_division(origin: Origin) -> Reason | None:
    if not ops.is_a(origin.node, "division") or not origin.elements:
        return None
    divisor = origin.elements[-1]
    if origin.op == "Rsqrt" and origin.kind == "nan":
        return None
    if isinstance(divisor.value, np.timedelta64) and divisor.value:
        return Reason(f"{_call(origin)} is NaN: a time is missing there, as NaT.")
    name = words.label(origin.execution, divisor.argument)
    found = origin.tensor.health
    is_negative = origin.kind == "inf" and found is not None and not found.pos_inf
    value = "-inf" if is_negative else words.NAMES[origin.kind]
    sentence = f"{_call(origin)} is {value}: the divisor `{name}` is zero."
    return Reason(sentence, _GUARD_IN_TABLE if origin.cause else _GUARD_DIVISION, divisor, ZERO)


def _from_change(origin: Origin) -> Reason | None:
    if not ops.is_a(origin.node, "relative_change"):
        return None
    remedy = "Leave out the changes from zero, as with `.replace([np.inf, -np.inf], np.nan)`."
    return Reason(f"{_call(origin)} divides by the value before, which is zero.", remedy)


def _from_root_of_zero(origin: Origin) -> Reason | None:
    """In a graph's gradient whose forward op was not kept, or in a jaxpr's."""
    if origin.node.op_type == "RealDiv" and "jitted" in origin.node.attributes:
        divisor = origin.elements[-1].argument if origin.elements else None
        is_root = (
            divisor is not None and is_operand(divisor) and tensor_of(divisor).op_type == "Sqrt"
        )
        if is_root and ops.is_backward(origin.node):
            sentence = "The slope of a root is infinite at zero."
            return Reason(sentence, ADD_A_LITTLE, origin.elements[-1], ZERO)
    if origin.op != "SqrtGrad":
        return None
    return Reason(
        f"{_call(origin)} takes the slope of a root at zero, which is infinite.",
        ADD_A_LITTLE,
        origin.elements[0],
        ZERO,
    )


def _from_negative(origin: Origin) -> Reason | None:
    if origin.op not in _ROOTS or not origin.elements:
        return None
    element = origin.elements[0]
    remedy = "Keep the operand from going below zero, or mask those elements."
    if origin.op != "Log" and element.value is not None and abs(element.value) < _ROUNDING:
        remedy = "If it is below zero only by rounding, clamp it with `np.maximum(x, 0)` first."
    what = "fractional power" if origin.op == "Pow" else "log" if origin.op == "Log" else "root"
    sentence = f"{_call(origin)} is NaN: a negative number has no real {what}."
    return Reason(sentence, remedy, element, NEGATIVE)


def _from_domain(origin: Origin) -> Reason | None:
    if origin.op not in _DOMAINS or not origin.elements:
        return None
    (low, high), element = _DOMAINS[origin.op], origin.elements[0]
    name = words.function_name(origin.node)
    span = f"from {low:g} " + (f"to {high:g}" if high < math.inf else "up")

    def is_outside(array: Array) -> Any:
        if origin.kind == "inf":
            return (array == low) | (array == high)
        return (array < low) | (array > high)

    if origin.kind == "inf":
        sentence = (
            f"{_call(origin)} is infinite: that is the very end of its range, which runs {span}."
        )
        remedy = f"Keep the operand of `{name}` strictly inside that range."
    else:
        sentence = f"{_call(origin)} is NaN: `{name}` is defined only {span}."
        remedy = f"Clip before `{name}`: `np.clip(x, {low:g}, {high:g})`."
        remedy = remedy.replace("inf)", "None)")
        if element.value is not None and max(low - element.value, element.value - high) > _ROUNDING:
            remedy = "That is too far out to be rounding: check the scale, or mask those elements."
    return Reason(sentence, remedy, element, Trait("out_of_range", is_outside, ops.MOVES))


def _from_no_spread(origin: Origin) -> Reason | None:
    if origin.op in ("std", "var", "cov") and "ddof" in origin.node.keywords:
        sentence = f"{_call(origin)} divides by the count less `ddof`, which leaves nothing."
        return Reason(sentence, "Give a default where there is only one value.")
    is_single = any(tensor.size == origin.tensor.size for tensor in origin.execution.inputs)
    if origin.op in ("std", "var") and ops.framework_of(origin.node) == "torch" and is_single:
        sentence = f"{_call(origin)} divides by one less than the count, and the count is 1."
        return Reason(sentence, "Pass `correction=0`, or skip a batch of one.")
    if origin.op in ("corrcoef", "zscore", "pearsonr"):
        sentence = f"{_call(origin)} divides by a standard deviation, and a constant has none."
        return Reason(sentence, "Leave out the rows or columns that do not vary.")
    return None


def _from_log_of_zero(origin: Origin) -> Reason | None:
    if origin.op not in ("Log", "Pow") or not origin.elements:
        return None
    remedy = "Clip the operand away from zero, or stay in logs throughout."
    value = "-inf" if origin.op == "Log" else "infinite"
    return Reason(f"{_call(origin)} is {value}.", remedy, origin.elements[0], ZERO)


def _overflow(origin: Origin) -> Reason:
    dtype = origin.tensor.dtype.removesuffix("_ref")
    if origin.slope and any(each.dtype == "float16" for each in origin.execution.inputs):
        dtype = "float16"  # under autocast, a gradient is widened only afterwards
    is_known = dtype.startswith(("float", "complex")) and dtype in np.sctypeDict
    largest = float(np.finfo(dtype).max) if is_known else math.inf
    if dtype == "bfloat16":
        is_known, largest = True, float(np.finfo(np.float32).max)
    if origin.op in ("Exp", "Expm1") and is_known:
        limit = f"{math.log(largest):.1f}"
        sentence = f"`{words.function_name(origin.node)}` overflows {dtype} above {limit}."
        return Reason(sentence, "Rearrange so that `exp` is only given values at or below zero.")
    most = f"{largest:.0f}" if dtype == "float16" else words.roughly(largest)
    limit = f", whose largest value is {most}" if is_known else ""
    remedy = "Scale the values down, or work in logs."
    if dtype in ("float16", "float32"):
        remedy = f"Do this step in {'float32' if dtype == 'float16' else 'float64'}, or scale down."
    return Reason(f"{_call(origin)} overflows {dtype}{limit}.", remedy)


_FOR_NAN = (
    _from_masked_row,
    _from_empty,
    _from_unseen_nan,
    _from_inf,
    _from_targets,
    _from_root_of_zero,
    _from_division,
    _from_negative,
    _from_domain,
    _from_no_spread,
)
_FOR_POLE = (_from_change, _from_root_of_zero, _from_division, _from_log_of_zero, _from_domain)
