"""The inspection commands: each parses its words, calls one function and returns the text."""

from __future__ import annotations

import argparse
import reprlib
from dataclasses import dataclass
from typing import Any

import numpy as np

from nbdebug.analysis import inspection
from nbdebug.analysis.evaluate import evaluate
from nbdebug.analysis.inspection.nodes import DEFAULT_DEPTH
from nbdebug.analysis.inspection.sources import find_source
from nbdebug.analysis.inspection.values import Choices, Printed
from nbdebug.analysis.variables import assignments
from nbdebug.display import commands as text
from nbdebug.display.text import report_text
from nbdebug.display.views.subjects import as_tensor, is_table
from nbdebug.formats.atomic import replacing
from nbdebug.formats.profile_outputs import report_and_write
from nbdebug.magics import command_flags as flags
from nbdebug.magics.words import HelpRequested, Word
from nbdebug.profiler.options import NOTEBOOK_DEFAULTS, VIEWS, parse_command
from nbdebug.run import active
from nbdebug.run.errors import InputError, nearest
from nbdebug.run.filters import STATISTICS
from nbdebug.run.model import Array
from nbdebug.run.run import Run
from nbdebug.run.tables import Table

SETTINGS = {"graph_recursion_depth": DEFAULT_DEPTH}
_MOST_PROFILE_ROWS = 40
_QUOTES = "'\"‘’“”"
_ABBREVIATING = reprlib.Repr()
vars(_ABBREVIATING).update(
    dict.fromkeys(("maxtuple", "maxlist", "maxdict", "maxset"), 100),
    maxstring=2_000,
    maxother=4_000,
)


@dataclass(frozen=True)
class Request:
    """One command line."""

    line: str
    words: list[Word]  # after the command's name, and without `> FILE`
    namespace: dict[str, Any]
    at_prompt: bool = False

    @property
    def run(self) -> Run:
        return active.require_last_run()


def list_tensors(request: Request) -> str:
    choice = vars(flags.LT.parse(request.words))
    everything, name = choice.pop("all"), choice["tensor_filter"]
    try:
        rows = inspection.list_tensors(request.run, **choice)
    except InputError:
        raise
    except Exception as error:
        if not name:
            raise
        raise InputError(f"The filter {name} raised {error!r}.") from None
    regexes = [choice[key] for key in ("node_name_filter", "op_type_filter") if choice[key]]
    if regexes and not rows and not name:
        known = [word for node in request.run.nodes.values() for word in (node.name, node.op_type)]
        near = [word for regex in regexes for word in nearest(regex.strip("^$.*"), known)]
        hint = f" Nearest: {', '.join(near)}." if near else ""
        rows.notes.append(f"Regexes match from the start of a name, without its slot.{hint}")
    return text.dumps_text(rows, name, everything)


def print_tensor(request: Request) -> str:
    given = flags.PT.parse(request.words)
    target = " ".join(given.target)
    if given.number is None:
        target = _at_the_stop(request.run, target)
    found = inspection.print_tensor(request.run, target, number=given.number, ranges=given.ranges)
    if not isinstance(found, Choices):
        return value_output(found, given)
    if given.write_path:
        raise InputError(f"{found.name} has {len(found.dumps):,} dumps. Choose one with -n.")
    return text.choices_text(found, given.all)


def _at_the_stop(run: Run, target: str) -> str:
    """At a stop, a variable that was assigned again means its latest value, not its first node."""
    name, bracket, rest = target.strip().partition("[")
    outputs = assignments(run).get(name, []) if run.stop else []
    tensors = [
        tensor
        for node, slot in outputs
        for tensor in run.tensors_by_node.get(node.name, ())
        if tensor.slot == slot
    ]
    if len(outputs) < 2 or not tensors:
        return target
    latest = max(tensors, key=lambda tensor: tensor.execution_id)
    # The last execution, even if the record has dropped it: an older one would mislead.
    return f"`{latest.name}[{latest.node.totals.count - 1}]`{bracket}{rest}"


def print_feed(request: Request) -> str:
    given = flags.PF.parse(request.words)
    found = inspection.print_feed(request.run, " ".join(given.target), ranges=given.ranges)
    return value_output(found, given)


def value_output(printed: Printed, given: argparse.Namespace) -> str:
    """The text for a value under `-a` and `-s`, after doing what `-w` asks."""
    output = text.value_text(printed, everything=given.all, summary=given.numeric_summary)
    if not given.write_path:
        return output
    value, table = printed.value, printed.table
    if value is None and table and (value := _as_array(table)) is None:
        raise InputError(
            f"-w writes one whole array, and this {table.container} is not one. Slice a column "
            "from it, or write it with eval and a method of its own, such as to_csv."
        )
    if value is None:
        raise InputError(f"{printed.label} is uninitialised, so there is nothing to write.")
    if value.dtype.hasobject:  # .npy would pickle these
        items = value.ravel().tolist()
        if not all(isinstance(item, bytes | str) for item in items):
            raise InputError("-w writes numbers and strings, and this holds other objects.")
        value = np.array(items).reshape(value.shape)
    with replacing(given.write_path) as file:
        np.save(file, value, allow_pickle=False)
    return f"{output}\n\nWrote {given.write_path}"


def _as_array(table: Table) -> Array | None:
    """None if that would put numbers in the place of gaps."""
    is_masked = any(block.gaps is not None and block.gaps.any() for block in table.blocks)
    return None if is_masked else table.dense()


def _parse_eval(request: Request) -> tuple[str, argparse.Namespace]:
    """The expression as it was typed, and the flags."""
    words, parser = list(request.words), flags.EVAL
    options: list[str] = []
    # Flags come before or after the expression, which may itself hold dashes and spaces.
    while words and not words[0].quoted and parser.spelling(words[0]) in parser.flags:
        count = 2 if parser.takes_value(words[0]) else 1
        options, words = [*options, *words[:count]], words[count:]
    end = next(
        (at for at, w in enumerate(words) if at and parser.spelling(w) in parser.flags), None
    )
    if end is not None:
        options, words = [*options, *words[end:]], words[:end]
    given = parser.parse(["_"] * bool(words) + options)
    if len(words) > 1 and words[0].quoted and words[1].startswith("--"):
        parser.parse(words)  # names the unknown flag
    typed = request.line[words[0].start : words[-1].end]
    if len(words) == 1 and typed[0] in _QUOTES and typed[-1] in _QUOTES:
        typed = typed[1:-1]  # as typed, so that quotes of the same kind may be inside it
    return typed, given


def evaluate_expression(request: Request) -> str:
    typed, given = _parse_eval(request)
    run = request.run
    try:
        result = evaluate(run, typed, request.namespace)
    except InputError:
        raise
    except Exception as error:
        name = getattr(error, "name", None) if isinstance(error, NameError) else None
        near = nearest(name, [*run.nodes, *run.aliases], 1) if name else []
        hint = f". Did you mean `{near[0]}:0`, in back-ticks?" if near else ""
        raise InputError(f"eval raised {type(error).__name__}: {error}{hint}") from None
    if is_table(result):
        table = as_tensor(result).table
        given.numeric_summary = bool(table and table.container == "DataArray" and table.lengths)
        return value_output(Printed(typed, None, table=table), given)
    is_array = isinstance(result, np.ndarray | np.generic | int | float | complex)
    if not is_array and not given.write_path:
        return repr(result) if given.all else _ABBREVIATING.repr(result)
    try:
        value = np.asarray(result)
    except ValueError as error:
        raise InputError(f"-w needs an array: {error}") from None
    given.numeric_summary = value.ndim > 0
    return value_output(Printed(typed, value), given)


def node_info(request: Request) -> str:
    given = vars(flags.NI.parse(request.words))
    return text.node_text(
        inspection.node_info(request.run, given.pop("node")), request.run, **given
    )


def list_inputs(request: Request) -> str:
    return _tree(request, flags.LI.parse(request.words), "Inputs", inspection.list_inputs)


def list_outputs(request: Request) -> str:
    return _tree(request, flags.LO.parse(request.words), "Recipients", inspection.list_outputs)


def _tree(request: Request, given: argparse.Namespace, noun: str, function: Any) -> str:
    depth = SETTINGS["graph_recursion_depth"] if given.depth is None else given.depth
    depth = depth if given.recursive else 1
    rows = function(request.run, given.node, control=given.control, depth=depth)
    if given.depth not in (None, 1) and not given.recursive:
        rows.notes.append("-d applies only with -r.")
    return text.tree_text(f"{noun} of {given.node}, to depth {depth}", rows, given.op_type)


def print_source(request: Request) -> str:
    given, run = flags.PS.parse(request.words), request.run
    path = find_source(run, " ".join(given.file))
    lines = inspection.print_source(run, path, tensors=given.tensors)
    label = run.sources[path].label
    if not 1 <= given.line_begin <= len(lines):
        raise InputError(f"{label} has lines 1 to {len(lines)}, and no line {given.line_begin}.")
    most = max(given.max_elements_per_line, 0)
    return text.source_text(label, lines[given.line_begin - 1 :], most)


def list_source(request: Request) -> str:
    given = vars(flags.LS.parse(request.words))
    return text.sources_text(inspection.list_source(request.run, **given))


def run_info(request: Request) -> str:
    flags.RI.parse(request.words)
    return text.run_info_text(inspection.run_info(request.run), request.run)


def list_filters(request: Request) -> str:
    flags.LF.parse(request.words)
    return text.filters_text(inspection.list_filters(), STATISTICS)


def list_profile(request: Request) -> str:
    words = request.words
    if {"-h", "--help"} & set(words):
        raise HelpRequested(flags.LP.format_help().rstrip())
    run = request.run
    if run.dump_files:
        raise InputError("A dump directory holds no timings. Record the run with %%graphrun -p.")
    line = request.line[words[0].start : words[-1].end] if words else ""
    view = "" if words and words[0] in (*VIEWS, "advise") else "scope"
    # As in tfdbg, the profile at a stop is that of the stopping step.
    step = (
        f"-step {run.stop.step}" if run.stop and run.stop.loop is run.main_loop is not None else ""
    )
    options = parse_command(f"{view} {line}", parse_command(f"scope {step}", NOTEBOOK_DEFAULTS))
    report = report_and_write(run, options)
    if report.files:
        return "\n".join(f"Wrote {path}" for path in report.files)
    return report_text(report, None if words else _MOST_PROFILE_ROWS)
