"""How a table got a gap, in words."""

from __future__ import annotations

from typing import Any

from nbdebug import ops
from nbdebug.analysis.faults import words
from nbdebug.analysis.faults.origins import Origin
from nbdebug.run.model import Execution, operands_in

_FILL = "Drop or fill the gaps first, with `dropna` or `fillna`."


def title(origin: Origin) -> str:
    cause, code = origin.cause, words.code(origin.node)
    failed, total = cause.get("failed", (0, 0))
    share = f"{failed:,} of {total:,}" if failed < total else "all"
    noun = "label" if origin.tensor.layout.container in ("DataArray", "Dataset") else "row"
    return {
        "alignment": f"Labels do not line up in {code}, which leaves NaN",
        "lookup": f"No match for {share} {noun}{'s' * (total != 1)} in {code}",
        "coercion": f"{code} turns {share} values into NaN",
        "too_little": f"Too few values for {code}, which gives NaN",
        "unknown": f"New gaps in {code}",
    }.get(cause["why"], f"Gaps from {code} spoil a result")


def reason(origin: Origin) -> tuple[str, str]:
    """A few sentences and a remedy."""
    cause, code = origin.cause, words.code(origin.node)
    gaps = f"{words.counted(cause['count'], 'gap')}{place_text(cause)}"
    match cause["why"]:
        case "alignment":
            return _misaligned(origin, f"That leaves {gaps}.")
        case "lookup":
            return _unmatched(origin, f"That leaves {gaps}.")
        case "coercion":
            told = f"It cannot read {keys_text(cause['mismatch'])}. That leaves {gaps}."
            if near := cause["mismatch"].get("near"):
                remedy = "Take out the separators and signs first, as with `.str.replace`."
                return f"{told} `{near[0]}` looks like a number.", remedy
            return told, "Look at the values that failed, and clean them or give their format."
        case "too_little":
            is_empty = any(0 in tensor.shape for tensor in origin.execution.inputs)
            why = "its table is empty" if is_empty else "there is only one value, or a constant"
            remedy = "Check the filter or the join that emptied it." if is_empty else ""
            return f"{code} leaves {gaps}: {why}.", remedy or "Leave out the groups of one."
        case "design":
            return f"{code} leaves {gaps}, as it is meant to.", _FILL
        case "data" if origin.node.kind == "feed":
            return f"{code} already had {gaps} when the recording first met it.", _FILL
        case "data":
            return f"{code} has {gaps}, which came with the data.", _FILL
    return f"{code} gives {gaps} that its operands did not have. The cause is not known.", _FILL


def place_text(cause: dict[str, Any]) -> str:
    """ " in column `price`, first at row 3"."""
    names = [name for name in cause["columns"] if name]
    noun = "column" if len(names) == 1 else "columns"
    columns = f" in {noun} {words.listed([words.one_line(name) for name in names])}" * bool(names)
    row = next(iter(cause["rows"]), "")
    first = ", first" * (cause["count"] > 1)
    return columns + (f"{first} at {'' if '=' in row else 'row '}`{row}`" if row else "")


def keys_text(mismatch: dict[str, Any]) -> str:
    """ "`'b'` (3 times), `'c'` and 4 more"."""
    keys = [f"`{key}`" + f" ({count:,} times)" * (count > 1) for key, count in mismatch["keys"]]
    more = mismatch["distinct"] - len(keys)
    return ", ".join(keys) + (f" and {more:,} more" if more else "")


def near_text(mismatch: dict[str, Any], noun: str = "keys") -> str:
    """Both dtypes, and a near match."""
    dtypes, near = mismatch["dtypes"], mismatch.get("near", ())
    both = f"{dtypes[0]} on both sides" if len({*dtypes}) == 1 else " against ".join(dtypes)
    return words.sentences(
        f"The {noun} are {both}." if len(dtypes) == 2 else "",
        f"`{near[0]}` nearly matches `{near[1]}`." if len(near) == 2 else "",
    )


def remedy_for_slip(mismatch: dict[str, Any]) -> str:
    """Nothing unless two keys differ only by a slip."""
    if not mismatch.get("is_slip") or len(dtypes := mismatch["dtypes"]) != 2:
        return ""
    if all(dtype.startswith("datetime") for dtype in dtypes):
        return 'Round both sides\' times to one grid, or match by `method="nearest"`.'
    if any(dtype.startswith("float") for dtype in dtypes) and "'" not in "".join(mismatch["near"]):
        return "Round both sides' labels alike, or give one side the other's."
    if all("'" in key or '"' in key for key in mismatch["near"]):
        return "Spell the keys alike on both sides, as with `.str.strip().str.lower()`."
    return "Give the keys one type on both sides, with `astype` or `pd.to_datetime`."


def operand_text(execution: Execution, place: int) -> str:
    return f"`{words.label(execution, list(operands_in(execution.arguments))[place])}`"


def _misaligned(origin: Origin, gaps: str) -> tuple[str, str]:
    cause = origin.cause
    mismatch, (failed, total) = cause["mismatch"], cause["failed"]
    other = operand_text(origin.execution, cause["lacking"])
    if cause.get("is_crosswise"):
        told = f"{other} has the frame's row labels, and a Series is matched with its columns."
        return f"{told} {gaps}", "Use the method with `axis=0`, as in `frame.sub(series, axis=0)`."
    share = f"{failed:,} of the {total:,}" if failed < total else f"all {total:,}"
    told = f"Values are matched by label, and {other} lacks {share} labels: {keys_text(mismatch)}."
    remedy = "To match by position, use `.to_numpy()` or `.reset_index(drop=True)` first."
    if cause.get("is_subset") and ops.is_a(origin.node, "arithmetic"):
        remedy = "Say what a missing label counts as, as in `a.add(b, fill_value=0)`."
    told = words.sentences(told, near_text(mismatch, "labels"), gaps)
    return told, remedy_for_slip(mismatch) or remedy


def _unmatched(origin: Origin, gaps: str) -> tuple[str, str]:
    cause, mismatch = origin.cause, origin.cause["mismatch"]
    keys, on = keys_text(mismatch), cause.get("on", [])
    if ends := cause.get("range"):
        told = f"`{on[0]}` runs from {ends[0]} to {ends[1]}, and has nothing at {keys}. {gaps}"
        if near := mismatch.get("near"):
            return told, f"If these are degrees, `{near[0]}` is `{near[1]}` here: convert them."
        return told, "Bring the points into that range, or ask `interp` to extrapolate."
    if words.function_name(origin.node) in ("cut", "qcut"):
        remedy = "Widen the bins, as far as `np.inf` if need be."
        if mismatch.get("near"):
            remedy = "A bin leaves out one of its edges: pass `include_lowest=True`, or widen it."
        return f"No bin holds {keys}. {gaps}", remedy
    other = (
        operand_text(origin.execution, cause["lacking"]) if "lacking" in cause else "The mapping"
    )
    told = f"{other} has no {f'{words.listed(on)} of' if on else 'entry for'} {keys}."
    remedy = "Add the missing keys, or say what they get with `fillna`."
    return words.sentences(told, near_text(mismatch), gaps), remedy_for_slip(mismatch) or remedy
