"""From a debug tensor name to a tensor and its value, or to the reason there is none."""

from __future__ import annotations

import re
from bisect import bisect_left
from collections.abc import Mapping
from contextlib import suppress
from operator import attrgetter
from typing import Any

from nbdebug.run.errors import ExecutionIndexError, InputError, TensorLookupError, nearest, suggest
from nbdebug.run.evidence import Evidence
from nbdebug.run.listing import in_view
from nbdebug.run.model import Node, SessionCall, Tensor
from nbdebug.run.names import IDENTITY, TensorName, parse_tensor_name, same_device
from nbdebug.run.rebuilding import rebuilt

WHY_MISSING = {
    "unwatched": "it was unwatched. Widen the filter flags or %watch, or drop -t or -n",
    "profile": "-p records times, not values. Run the cell without -p",
    "thinned": "this long run was thinned out. Use %watch or --node_name_filter to keep a tensor "
    "at every step, or -t N to keep all of one step",
    "budget": "the memory budget was full. Raise --budget, or narrow --node_name_filter",
    "too_large": "it is over a quarter of the memory budget. Raise --budget",
    "history": "the history let go of it, to stay within its budget. Run its cell again",
    "mapped": "it is a large memory map, which is never read",
    "columns": "it is a table, and no one array",
    "excerpt": "only some rows of so large a table are kept. Use %watch or "
    "--node_name_filter to keep them all",
    "lazy": "its data was not in memory, and is never loaded in order to check it",
    "large_model": "so large a model's weights and gradients are checked, but not copied. Use "
    "%watch or --node_name_filter to keep it, or raise --budget",
    "device": "it was on an accelerator. Use %watch or -f, which wait for the device",
    "worker": "it was in a worker, which sends home only what a finding needs. Use %watch or "
    "--node_name_filter to have it sent",
    "objects": "it holds Python objects, which a copy would keep alive",
    "uninitialized": "it is uninitialised",
    "leftovers": "it may hold memory that was never written, which a saved Run leaves out. Save "
    'it with source="all"',
    "handle": "it is a handle, not an array",
    "unreadable": "NumPy has no such dtype",
    "other_op": f"its watch has no {IDENTITY}. Add --debug_op {IDENTITY}",
}

_WITHOUT_SLOT = re.compile(r"([^:\[\]]+)(\[\d+\])?")


def why_missing(tensor: Tensor) -> str:
    """A sentence on why a tensor has no value and what would keep it; empty if it has one."""
    if tensor.has_value:
        return ""
    return _not_kept(f"{tensor.name}[{tensor.index}]", tensor.missing)


def value_of(run: Evidence, text: str) -> Any:
    text = _with_slot(run, text)
    tensor, debug_op = find_tensor(run, text), parse_tensor_name(text).debug_op
    if debug_op == IDENTITY and tensor.table and tensor.has_value:
        return rebuilt(tensor.table)
    value = tensor.value if debug_op == IDENTITY else tensor.debug_values.get(debug_op)
    if value is not None:
        return value
    if debug_op == IDENTITY:
        raise TensorLookupError(why_missing(tensor))
    reason = (
        "the watch was muted, as the tensor was healthy"
        if debug_op in tensor.debug_ops
        else f"it was not watched with that op. Add it with %watch --debug_op {debug_op}"
    )
    raise TensorLookupError(f"There is no dump {tensor.name}:{debug_op}: {reason}.")


def find_tensor(run: Evidence, text: str) -> Tensor:
    text = _with_slot(run, text)
    name = parse_tensor_name(text)
    node, slot = find_output(run, name)
    label = f"{node.name}:{slot}"
    if not node.has_tensors:
        raise TensorLookupError(_why_absent(run, node, label))
    outputs = run.tensors_by_node.get(node.name, ())
    if text.endswith("]") and name.device is None:
        # Each tensor is made when it is looked at, and a node may have thousands.
        at = bisect_left(outputs, (name.exec_index, slot), key=attrgetter("index", "slot"))
        for found in outputs[at : at + 1]:
            if (found.index, found.slot, found.task) == (name.exec_index, slot, None):
                return found
    tensors = [tensor for tensor in outputs if tensor.slot == slot]
    if len({tensor.execution_id for tensor in outputs}) == node.totals.count:
        count = len(tensors)
    elif node.op_type.endswith("Switch"):  # it fills one slot at a time, so this is only a bound
        count = node.totals.count
    else:
        count = sum(one.count for one in node.signatures if len(one.outputs) > slot)
    count = max([count, *(tensor.index + 1 for tensor in tensors)])
    if not count:
        hint = suggest(label, sorted({tensor.name for tensor in outputs}))
        raise TensorLookupError(f"No output {slot} of {node.name} was recorded. {hint}")
    if name.device is not None and any(tensor.task for tensor in tensors):
        return _on_device(tensors, name, text.endswith("]"))
    index = name.exec_index if text.endswith("]") else _default_index(run, tensors)
    for tensor in tensors:
        if tensor.index == index:
            return tensor
    if index >= count:
        raise ExecutionIndexError(
            f"{label} has no execution {index}: it ran {count:,} time{'s' * (count != 1)}, "
            f"so the last is {label}[{count - 1}].{_reassigned(run, node, index)}"
        )
    unwatched = run.mode == "off" or not any(tensor.debug_ops for tensor in tensors)
    skipped = run.stop is not None and run.stop.tensor is None  # the steps before that of `-t`
    reason = "unwatched" if unwatched or skipped else "thinned"
    message = _not_kept(f"{label}[{index}]", "profile" if run.mode == "profile" else reason)
    if kept := [tensor.index for tensor in tensors if tensor.has_value]:
        message += f" The nearest kept is {label}[{min(kept, key=lambda at: abs(at - index))}]."
    raise TensorLookupError(message)


def _on_device(tensors: list[Tensor], name: TensorName, has_index: bool) -> Tensor:
    """With no index, the first there that has a value."""
    there = [tensor for tensor in tensors if same_device(tensor.device, name.device or "")]
    there.sort(key=lambda tensor: not tensor.has_value)
    if found := [t for t in there if not has_index or t.index == name.exec_index]:
        return found[0]
    nearest_first = sorted([*there, *tensors], key=lambda tensor: not tensor.has_value)
    choices = [f"{tensor.device}:{tensor.name}[{tensor.index}]" for tensor in nearest_first]
    raise TensorLookupError(f"No such tensor was kept on {name.device}. Try {choices[0]}.")


def candidates(run: Evidence, name: TensorName) -> dict[str, tuple[str, int]]:
    """The outputs that a name may mean: as a full name, an alias, or the end of either."""
    if name.device is None and name.node in run.nodes:
        return {name.node: (name.node, name.slot)}
    outputs = {alias: output for alias, output in run.aliases.items() if name.slot == 0}
    outputs |= {node: (node, name.slot) for node in run.nodes}
    if name.device is not None:
        # A dump directory with several devices files repeated names under "device:node".
        return {
            key: (node, slot)
            for key, (node, slot) in outputs.items()
            if key.rpartition(":")[2] == name.node
            and (run.workers or same_device(run.nodes[node].device, name.device))
        }
    if name.node in outputs:
        return {name.node: outputs[name.node]}
    ends = f"/{name.node}", f":{name.node}"
    found = {key: output for key, output in outputs.items() if key.endswith(ends)}
    own = {key: output for key, output in found.items() if run.nodes[output[0]].kind != "earlier"}
    return own or found


def find_output(run: Evidence, name: TensorName) -> tuple[Node, int]:
    found = candidates(run, name)
    if len(set(found.values())) == 1:
        node, slot = next(iter(found.values()))
        return run.nodes[node], slot
    if found:
        choices = " or ".join(f"{key}:{name.slot}" for key in list(found)[:4])
        raise TensorLookupError(f"{name.node!r} is ambiguous. Did you mean {choices}?")
    place = f" on {name.device}" if name.device else ""
    known = [*run.nodes, *run.aliases]
    choices_near = [f"{key}:0" for key in nearest(name.node, known) or known]
    raise TensorLookupError(
        f"There is no tensor {name.node}:{name.slot}:{name.debug_op}{place} in this run. "
        + suggest(f"{name.node}:0", choices_near)
    )


def parse_with_or_without_slot(text: str) -> tuple[TensorName, bool]:
    """A name as the inspection commands take it, and whether it gave the slot."""
    with suppress(InputError):
        name = parse_tensor_name(f"{text}:0")
        if name.debug_op == IDENTITY:  # "x:1" would otherwise be read as having the op "0"
            return name, False
    return parse_tensor_name(text), True


def needed_by(call: SessionCall, nodes: Mapping[str, Node]) -> set[str]:
    """The fetched nodes and their ancestors, as far back as the feeds."""
    reached, pending = set(), list(call.fetches)
    while pending:
        wanted = pending.pop()
        node = nodes.get(wanted) or nodes.get(wanted.rpartition(":")[0])
        if node and node.name not in reached and wanted not in call.feeds:
            reached.add(node.name)
            pending += [*node.inputs, *node.control_inputs]
    return reached


def _why_absent(run: Evidence, node: Node, label: str) -> str:
    if run.dump_files and node.kind == "feed":
        return f"{label} has no dump: it was fed, and only a wildcard watch dumps a feed."
    if run.dump_files:
        return f"{label} has no dump: it was unwatched, or never ran. Watch it and run again."
    if run.failure:
        return f"{label} never ran: the run failed first, or the fetches did not need it."
    return (
        f"{label} never ran: the fetches did not need it, or its branch was not taken. "
        "Fetch it too."
    )


def _with_slot(run: Evidence, text: str) -> str:
    if not isinstance(text, str):
        raise TensorLookupError(
            f"A tensor's name is a string such as 'h:0', not {text!r}. run.tensors() lists them."
        )
    text = text.strip()
    if text in run.aliases and ":" in text:  # a model file's own name for a tensor
        return "{}:{}".format(*run.aliases[text])
    match = _WITHOUT_SLOT.fullmatch(text)
    return f"{match[1]}:0{match[2] or ''}" if match else text


def _default_index(run: Evidence, tensors: list[Tensor]) -> int:
    if tensors and tensors[0].task:
        return min(tensors, key=lambda tensor: (not tensor.has_value, tensor.index)).index
    if tensors and tensors[0].node.kind == "earlier":
        return tensors[0].index
    shown = in_view(run, tensors) if run.stop else []
    return shown[0].index if shown else 0


def _reassigned(run: Evidence, node: Node, index: int) -> str:
    """A hint for `w:0[5]`, where `w` is the start value and the loop assigns to `w_1`."""
    for other in run.nodes.values():
        if other.attributes.get("variable") == node.name and other.totals.count > index:
            return f" Did you mean {other.name}:0[{index}], a later value of that variable?"
    return ""


def _not_kept(label: str, reason: str) -> str:
    return f"The value of {label} was not kept: {WHY_MISSING[reason or 'thinned']}."
