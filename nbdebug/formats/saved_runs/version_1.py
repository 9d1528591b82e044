"""The reader of format 1, which migrates a file to the tables of format 2. Its names are frozen.

The document is a list of entries, each `[type, part, ...]`. A part is a JSON scalar, or `[n]` for
an earlier entry. There is no digest, so everything that can be checked is.

An edit that swaps one valid number or text for another still goes unnoticed.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from nbdebug.formats.saved_runs.arrays import ArrayPools, ArrayReader
from nbdebug.formats.saved_runs.columns import (
    COUNT,
    FLAG,
    INTEGER,
    NUMBER,
    TEXT,
    Group,
    Kind,
    Many,
    Maybe,
    SchemaError,
    misfit,
    one_of,
    require_names,
    require_types,
)
from nbdebug.formats.saved_runs.schema import SCHEMA
from nbdebug.formats.saved_runs.tables import Writer
from nbdebug.formats.saved_runs.values import BUILDERS, VALUE
from nbdebug.run.run import Run

# Each record type's table in format 2, and its fields in the order of its parts.
_RECORDS = {
    "Checkpoint": ("checkpoint", "execution_id placements memories"),
    "Event": ("event", "kind execution operands details"),
    "Execution": (
        "execution",
        """id node index arguments outputs passes start nanos allocated_bytes thread traced_bytes
        traced_residual_bytes""",
    ),
    "Failure": ("failure", "type_name message stack"),
    "Frame": ("frame", "file line function"),
    "Health": ("health", "nan pos_inf neg_inf first_nan first_inf"),
    "Layout": ("layout", "shape dtype nbytes has_nan has_inf"),
    "Loop": ("loop", "header span passes executions recorded_steps kept_steps"),
    "LoopPass": ("loop_pass", "loop number"),
    "Node": (
        "node",
        """name op_type kind device callee keywords span expression stack inputs control_inputs
        attributes trainable totals signatures trend""",
    ),
    "Opaque": ("opaque", "type_name"),
    "Peak": ("peak", "nbytes execution_id tensors"),
    "Placement": ("placement", "tensor memory extent offset strides"),
    "Rewritten": ("rewritten", "tensor write"),
    "Run": (
        "run",
        """nodes executions all_tensors aliases variables loops sources events unseen notes stop
        failure session_call peak placements checkpoint mode selective wall_nanos outside_nanos
        kept_bytes budget_bytes dump_files""",
    ),
    "SessionCall": ("session_call", "step fetches feeds global_step"),
    "Signature": ("signature", "inputs outputs arguments count nanos"),
    "Source": ("source", "label text"),
    "Span": ("span", "file line column end_line end_column"),
    "Stop": ("stop", "filter_name tensor passes by_stepper"),
    "Summary": (
        "summary",
        "size nan neg_inf negative zero positive pos_inf min max mean std histogram",
    ),
    "Tensor": (
        "tensor",
        """node slot index execution_id layout passes time health norm debug_ops value debug_values
        missing stored_summary""",
    ),
    "Totals": (
        "totals",
        "count nanos allocated_bytes output_bytes steps bad traced_bytes traced_residual_bytes",
    ),
    "TrendPoint": ("trend_point", "execution_index step norm"),
    "Unseen": ("unseen", "kind name reason"),
}
_RENAMED = {"nbytes": "bytes", "stored_summary": "summary", "all_tensors": "tensors"}
_UNCHANGED_TAGS = """... bytes class complex dict dtype int items list ml_array ml_dtype range
    scalar slice string_dtype subarray_dtype tuple"""

_BAD_KINDS = Many(Many(one_of("nan", "inf")))
_LOST: dict[str, Kind] = {
    "count": COUNT,
    "first": Many(COUNT),
    "exact": TEXT,
    "stored": Maybe(INTEGER),
    "silenced": FLAG,
}
# The details of each kind of event. An overflow may have more.
_DETAILS: dict[str, dict[str, Kind]] = {
    "nonfinite": {
        "reads": _BAD_KINDS,
        "passes": _BAD_KINDS,
        "infs": Many(Group(COUNT, COUNT)),
        "made": VALUE,
        "silenced": Many(one_of("divide", "over", "invalid")),
    },
    "changed_view": {"operand": COUNT, "replaced": FLAG},
    "int_overflow": _LOST,
    "truncation": _LOST | {"largest": NUMBER},
    "all_zero": {},
    "exception": {},
}
_MADE: dict[str, Kind] = {"slot": COUNT, "count": COUNT, "first": Many(COUNT), "written": FLAG}
# The attributes that nbdebug gave to the nodes of NumPy code.
_ATTRIBUTES: dict[str, Kind] = {
    "arguments": Many(TEXT),
    "writes": Many(Maybe(COUNT)),
    "variable": TEXT,
    "value_type": TEXT,
}


def read_version_1(document: Any, arrays: ArrayReader) -> Run:
    require_names(document, ("fields", "entries", "run"), "run.json")
    require_types([document["fields"]], [dict], "an object of record types")
    writer = Writer(SCHEMA, ArrayPools())
    builders: dict[str, Callable[..., Any]] = {
        **{tag: BUILDERS[tag] for tag in _UNCHANGED_TAGS.split()},
        "scalar_item": np.ndarray.item,
        "str": str.__str__,
        "opaque": SCHEMA["opaque"].builder(["type_name"]),
        **{name: _record_builder(name, fields) for name, fields in document["fields"].items()},
    }
    entries = document["entries"]
    built: dict[int, Any] = {}
    used = {len(entries) - 1}

    def earlier(reference: list[int]) -> Any:
        if len(reference) != 1 or type(number := reference[0]) is not int or number not in built:
            raise misfit(reference, "an earlier entry")
        used.add(number)
        return built[number]

    def field(reference: list[int], name: str) -> Any:
        """A part of a record's entry, as the file has it."""
        tag, *parts = entries[reference[0]]
        return parts[_RECORDS[tag][1].split().index(name)]

    for number, (tag, *parts) in enumerate(entries):
        if tag == "array":
            built[number] = arrays.get(*parts)
            continue
        if tag not in builders:
            raise misfit(tag, "a type of entry")
        parts = [earlier(part) if type(part) is list else part for part in parts]
        if tag == "Event":
            outputs = entries[field(field([number], "execution"), "outputs")[0]][1:]
            shapes = {
                field(t, "slot"): earlier(field(field(t, "layout"), "shape")) for t in outputs
            }
            _check_details(parts[0], parts[3], shapes, writer)
        elif tag == "Node":
            attributes = earlier(field([number], "attributes"))
            if "output_dtypes" not in attributes:
                _check(
                    attributes,
                    {n: k for n, k in _ATTRIBUTES.items() if n in attributes},
                    "a node",
                    writer,
                )
        built[number] = builders[tag](*parts)
    if document["run"] != [len(entries) - 1] or len(used) != len(entries):
        raise SchemaError("it has an entry that is no part of the run")
    run: Run = earlier(document["run"])
    writer.document(run)  # which checks the type and range of every field
    return run


def _record_builder(name: str, fields: Any) -> Callable[..., Any]:
    if name not in _RECORDS:
        raise misfit(name, "a record type")
    table, names = _RECORDS[name][0], _RECORDS[name][1].split()
    require_names(dict.fromkeys(fields), names, name)
    if fields != names:
        raise SchemaError(f"the fields of {name} are out of order")
    build = SCHEMA[table].builder([_RENAMED.get(field, field) for field in names])

    def build_whole(*parts: Any) -> Any:
        if len(parts) != len(names):
            raise SchemaError(f"a {name} has {len(parts)} parts, not {len(names)}")
        return build(*parts)

    return build_whole


def _check_details(kind: str, details: Any, shapes: dict[int, Any], writer: Writer) -> None:
    if kind not in _DETAILS:
        raise misfit(kind, "a kind of event")
    expected = _DETAILS[kind]
    if kind == "int_overflow" and "operands" in details:
        expected = expected | {"operands": Many(INTEGER), "largest": INTEGER}
    if kind == "nonfinite" and not any("inf" in kinds for kinds in details.get("reads", ())):
        details.setdefault("infs", [[0, 0] for _ in details.get("reads", ())])  # absent at first
    _check(details, expected, f"an event of kind {kind}", writer)
    for name, made in details.get("made", {}).items():
        _check(made, _MADE, f"the origin of {name}", writer)
        first, shape = made["first"], shapes[made["slot"]]
        if name not in ("nan", "inf") or any(map(operator.ge, first, shape)):
            raise misfit(made, "the place of a NaN or inf")


def _check(values: Any, kinds: dict[str, Kind], what: str, writer: Writer) -> None:
    require_names(values, kinds, what)
    for name, kind in kinds.items():
        kind.write([values[name]], writer)
