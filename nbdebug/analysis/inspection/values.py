"""`pt` and `pf`: one dump's value, sliced and summarised."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from nbdebug.analysis.inspection.dumps import DumpRow, dumps_of, first_dump_time, row_of
from nbdebug.analysis.inspection.overview import feed_names
from nbdebug.analysis.inspection.slices import Range, SliceError, parse_ranges, take_slice, within
from nbdebug.analysis.inspection.table_slices import slice_table
from nbdebug.run import listing, lookup
from nbdebug.run.errors import ExecutionIndexError, InputError, TensorLookupError, unknown
from nbdebug.run.listing import Dump
from nbdebug.run.model import Array, Tensor
from nbdebug.run.names import IDENTITY
from nbdebug.run.run import Run
from nbdebug.run.summary import summarize
from nbdebug.run.tables import Table

_TARGET = re.compile(r"(?:`([^`]*)`|([^\[\]`]+))\s*((?:\[[^\[\]]*\]\s*){0,2})")
_MOST_NUMBERS = 5
_INDEX = re.compile(r"[0-9]{1,18}")


@dataclass
class Printed:
    """A value, with what `-s` and `-r` say of it."""

    label: str
    value: Array | None  # None if it is uninitialised, or a table
    ranges: list[Range] = field(default_factory=list)
    tensor: Tensor | None = None
    note: str = ""
    table: Table | None = None  # with a `value`, it only gives the labels

    def __post_init__(self) -> None:
        table = self.table
        if table is None or self.value is not None:
            return
        if table.container == "DataArray":
            self.value = table.array
        if self.ranges and not any(block.kind in "biuf" for block in table.blocks):
            raise InputError(f"Ranges apply to real numbers, and this {table.container} has none.")

    @property
    def highlighted(self) -> int | None:
        """How many elements lie in the ranges."""
        if not self.ranges or self.value is None:
            return None
        return int(np.count_nonzero(within(self.value, self.ranges)))

    @property
    def summary(self) -> dict[str, float]:
        """Non-zero counts by class, the total, and statistics of the finite elements."""
        value = self.value
        if value is None or not value.size or (found := summarize(value)) is None:
            return {}
        classes = ("nan", "-inf", "-", "0", "+", "+inf")
        counts = dict(zip(classes, found[1:7], strict=True))
        if is_bool := value.dtype.kind == "b":
            counts = {"False": found.zero, "True": found.positive}
        figures: dict[str, float] = {key: count for key, count in counts.items() if count}
        figures["total"] = found.size
        if not is_bool and found.min is not None:
            figures |= {key: getattr(found, key) for key in ("min", "max", "mean", "std")}
        if value.dtype.kind in "iu":  # a float would round a large one
            figures |= {"min": int(value.min()), "max": int(value.max())}
        return figures


class Choices(NamedTuple):
    """The dumps of a tensor that has several, by the number that `-n` takes."""

    name: str
    dumps: dict[int, DumpRow]


def print_tensor(
    run: Run, target: str, *, number: int | None = None, ranges: str | None = None
) -> Printed | Choices:
    """The dump that `NAME[slice]` and a number pick, or the choices if they pick several."""
    limits = parse_ranges(ranges) if ranges else []
    name, index, brackets = _split(target)
    if index is not None and number is not None:
        raise InputError(f"{target} names an execution already. Drop -n.")
    tensor_name, debug_op = _resolve(run, name)
    dumps = _numbered(run, tensor_name, debug_op)
    several = len({dump.tensor for dump in dumps.values()}) > 1
    if index is None and number is None and several and brackets and _INDEX.fullmatch(brackets[0]):
        index = int(brackets.pop())
    if run.workers and (device := _device_in(name)):
        dumps = _on_device(run, dumps, f"{device}:{tensor_name}", index)
    if index is not None or not dumps:
        dump = _look_up(run, tensor_name, debug_op, index)
    elif number is not None:
        dump = _pick(run, dumps, number)
    elif len(dumps) > 1:
        origin = first_dump_time(run)
        return Choices(tensor_name, {key: row_of(dump, origin) for key, dump in dumps.items()})
    else:
        (dump,) = dumps.values()
    is_unclear = index is None and number is None
    return _printed(run, dump, brackets, limits, is_unclear)


def print_feed(run: Run, target: str, *, ranges: str | None = None) -> Printed:
    """A value that was fed to the last `Session.run` call, or that NumPy code found in place."""
    limits = parse_ranges(ranges) if ranges else []
    name, index, brackets = _split(target)
    feeds, call = feed_names(run), run.session_call
    if not feeds:
        raise InputError("This run had no feeds. `lt` lists its tensors.")
    if f"{name}:0" in feeds and not (call and f"{name}:0" in call.feeds):
        name += ":0"  # in NumPy code, the key is the variable's name
    if name not in feeds:
        raise unknown("feed", name, feeds)
    if index is None and call and name in call.feeds:
        fed = [t for t in run.all_tensors if t.name == name and t.step == call.step]
        index = fed[0].index if fed else None
    return _printed(run, _look_up(run, name, None, index), brackets, limits, is_unclear=False)


def _split(target: str) -> tuple[str, int | None, list[str]]:
    """The name, the execution index where one is plainly meant, and the slice if there is one."""
    match = _TARGET.fullmatch(target.strip())
    ticked = match and match[1] is not None
    brackets = re.findall(r"\[(.*?)\]", match[3], re.DOTALL) if match else []
    name = (match[1] if ticked else match[2]).strip() if match else ""
    if ticked and name.endswith("]"):
        name, _, inside = name[:-1].rpartition("[")
        brackets = [inside, *(brackets or ["..."])]
    if len(brackets) == 2 and _INDEX.fullmatch(brackets[0]):
        return name, int(brackets[0]), brackets[1:]
    if not name or len(brackets) > 1:
        raise InputError(
            f"{target!r} is not a tensor and a slice. Write h:0, h:0[1, 2:5], or `h:0[3]`[1, 2:5] "
            "for a slice of execution 3."
        )
    return name, None, brackets


def _resolve(run: Run, text: str) -> tuple[str, str | None]:
    """A tensor's own name, and the debug op if the text gives one."""
    if text in run.aliases and text not in run.nodes:
        return "{}:{}".format(*run.aliases[text]), None
    name, has_slot = lookup.parse_with_or_without_slot(text)
    node, slot = lookup.find_output(run, name)
    if not has_slot and node.name.rpartition(":")[2].endswith(name.node):
        slots = sorted(
            {t.slot for t in listing.in_view(run, run.tensors_by_node.get(node.name, ()))}
        )
        if len(slots) > 1:
            choices = " or ".join(f"{node.name}:{slot}" for slot in slots[:4])
            raise InputError(f"{node.name} has dumps from {len(slots)} slots. Name {choices}.")
        slot = slots[0] if slots else slot
    return f"{node.name}:{slot}", name.debug_op if text.endswith(f":{name.debug_op}") else None


def _device_in(text: str) -> str | None:
    return lookup.parse_with_or_without_slot(text)[0].device if text.startswith("/job:") else None


def _on_device(run: Run, dumps: dict[int, Dump], name: str, index: int | None) -> dict[int, Dump]:
    """They keep their numbers. The lookup says what there is, if that device has no such one."""
    device = run.tensor(name if index is None else f"{name}[{index}]").device
    return {number: dump for number, dump in dumps.items() if dump.tensor.device == device}


def _numbered(run: Run, name: str, debug_op: str | None) -> dict[int, Dump]:
    tensors = run.tensors_by_node.get(name.rpartition(":")[0], ())
    shown = listing.in_view(run, (tensor for tensor in tensors if tensor.name == name))
    dumps = [dump for dump in dumps_of(run, shown) if debug_op in (None, dump.debug_op)]
    if any(dump.debug_op != IDENTITY for dump in dumps):
        return dict(enumerate(dumps))
    # A thinned run keeps the numbers that a whole one would have.
    return {dump.tensor.index - dumps[0].tensor.index: dump for dump in dumps}


def _pick(run: Run, dumps: dict[int, Dump], number: int) -> Dump:
    if number in dumps:
        return dumps[number]
    if (first := next(iter(dumps.values())).tensor).task:
        known = ", ".join(f"#{each}" for each in list(dumps)[:_MOST_NUMBERS])
        raise ExecutionIndexError(f"No task's dump #{number} of {first.name} is here. Try {known}.")
    if 0 <= number < max(dumps):
        return _look_up(run, first.name, IDENTITY, first.index + number)
    numbers = f"dumps #0 to #{max(dumps)}" if len(dumps) > 1 else "one dump, #0"
    hint = f" For execution {number}, write `{first.name}[{number}]`." if first.index else ""
    raise ExecutionIndexError(f"{first.name} has {numbers}, and no #{number}.{hint}")


def _look_up(run: Run, name: str, debug_op: str | None, index: int | None) -> Dump:
    suffix = "" if index is None else f"[{index}]"
    tensor = run.tensor(name + suffix)
    if debug_op is None:
        debug_op = IDENTITY if IDENTITY in tensor.debug_ops else [*tensor.debug_ops, IDENTITY][0]
    if debug_op != IDENTITY:
        run[f"{name}:{debug_op}{suffix}"]  # says why, if there is no such dump
    return listing.dump_of(run, tensor, debug_op)


def _printed(
    run: Run, dump: Dump, brackets: list[str], ranges: list[Range], is_unclear: bool
) -> Printed:
    tensor, value = dump.tensor, dump.value
    repeats = tensor.node.totals.count > 1
    label = dump.watch_key + (f"[{tensor.index}]" if repeats else "")
    if tensor.missing == "uninitialized" and value is None:
        return Printed(label, None, tensor=tensor)
    note, table = "", tensor.table if dump.debug_op == IDENTITY else None
    if table and (table.container != "DataArray" or value is None):
        if brackets and brackets != ["..."]:
            table, label = slice_table(table, brackets[0]), f"{label}, slice [{brackets[0]}]"
        return Printed(label, None, ranges, tensor, table=table)
    if value is None and (value := _as_fed(run, tensor)) is None:
        value, note = _at_checkpoint(run, tensor), "As it was when the watched step began."
    if value is None:
        raise TensorLookupError(lookup.why_missing(tensor))
    if brackets and brackets != ["..."]:
        text = brackets[0]
        if is_unclear and repeats and _INDEX.fullmatch(text):
            note += f" [{text}] is a slice. For execution {text}, write `{tensor.name}[{text}]`."
        try:
            value, label = take_slice(value, text), f"{label}, slice [{text}]"
        except SliceError as error:
            raise SliceError(f"{error} {note.strip()}".rstrip()) from None
    return Printed(label, value, ranges, tensor, note.strip(), table)


def _as_fed(run: Run, tensor: Tensor) -> Array | None:
    """A feed that was not watched, from the copy that is kept for the stepper."""
    start = None if tensor.step is None else run.call_starts.get(tensor.step)
    if start is None or tensor.loop is None or tensor.loop.span is not None:
        return None
    feeds = {key.name: value for key, value in start.feeds.items()}
    return np.array(feeds[tensor.name]) if tensor.name in feeds else None


def _at_checkpoint(run: Run, tensor: Tensor) -> Array | None:
    """An array from before the step that `-t` watched. It may have been written to since."""
    if run.checkpoint is None:
        return None
    blocks = dict(run.checkpoint.memories)
    for place in run.checkpoint.placements:
        if place.tensor is tensor:
            lie = tensor.shape, tensor.dtype, blocks[place.memory], place.offset, place.strides
            return np.ndarray(*lie).copy()
    return None
