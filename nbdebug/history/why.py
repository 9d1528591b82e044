"""`why`: where a live value's NaN or inf came from, or else where the value did."""

from __future__ import annotations

from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np

from nbdebug import ops
from nbdebug.analysis.faults import words
from nbdebug.analysis.faults.inherited import reaches, told_by, way_here
from nbdebug.analysis.findings import SEVERITIES, Finding
from nbdebug.arrays import natures
from nbdebug.arrays.adapter import adapter_for, describe, nature_of, stand_in_for
from nbdebug.arrays.columns import is_value
from nbdebug.history.cells import Holding
from nbdebug.history.history import History, current
from nbdebug.history.live import first_bad_part, live_values
from nbdebug.history.trails import MAKER, Trail, add_to, follow, trails_of, without_causes
from nbdebug.history.upstream import findings_behind
from nbdebug.recorder import active
from nbdebug.recorder.handover import Fingerprint, Handover, Spot, fingerprint, spots_in_columns
from nbdebug.recorder.segment import run_of
from nbdebug.run.collector import collector_paused
from nbdebug.run.errors import InputError, unknown
from nbdebug.run.health import first_index
from nbdebug.run.model import Array, Node, Tensor, Totals
from nbdebug.run.names import IDENTITY
from nbdebug.run.run import Run
from nbdebug.run.tables import Table, label_text
from nbdebug.run.values import snapshot, snapshot_bytes

BY_COLUMNS = "why follows a table by its columns. Give the table, or one column."
_LARGEST_SHOWN = 1 << 24  # bytes
_MOST_BEHIND = 3
_RECORD = "Run the code that made it again, after `%graphrun on`."


def why(value: Any, index: Any = None) -> list[Finding]:
    """The findings that explain a value's NaN or inf, across cells, or where a healthy one is from.

    `value` is an array, a table or a number. With `index`, only `value[index]` is explained: for a
    table, that is one column. For a list, a dict or a model, it explains the first bad value there.
    A finite value's answer begins with up to three faults and warnings that it may depend on.

    A value is known again by its address, its layout, a checksum of about 1,000 elements, its count
    of NaNs and infs, and its norm. If unrecorded code has changed any of those, the answer says so.
    A write that leaves them all the same goes unnoticed. An array that was changed through another
    view of its memory is explained by that view.

    A route of more than 64 ops keeps its first 16 and its last 48. For a table there are at most
    three origins, from the first six and the last six columns that have gaps. Gaps that came with
    the data or by design are notes, unless they have spoiled a result outside a table.
    """
    return list(explanation(value, index).findings or ())


@collector_paused()
def explanation(value: Any, index: Any = None, name: str = "") -> Run:
    """A Run of the value and the tensors that led to it, whose findings are the answer."""
    _held, value = value, stand_in_for(value)  # a tensor's memory must outlive its stand-in
    is_number = type(value) is float or nature_of(type(value)) in (natures.SCALAR, natures.TRUTH)
    is_array = nature_of(type(value)) == natures.ARRAY
    if not (is_number or is_array) or (found := fingerprint(value)) is None:
        if index is None and (part := first_bad_part(value)):
            return explanation(part[1], name=(name or "value") + part[0])
        raise _refusal(value, name)
    with np.errstate(all="ignore"):
        seen = describe(value).fetched()
        if seen.table is not None:
            spots = None if index is None else _spots_of_column(seen.table, index)
            run, node = _run_of(value, name)
        else:
            assert seen.array is not None
            spots = None if index is None else _spots_in(seen.array, index)
            run, node = _run_of(seen.array if index is None else seen.array[index], name)
        code = f"`{name}`" if name else "the value" if index is None else "that part"
        holding, trails, is_exact, stale = _look_up(value, found, spots)
        is_bad = bool(found.health.bad if spots is None else spots)
        column = label_text(index) if seen.table is not None and index is not None else None
        behind = _behind(holding, column) if holding and trails and not is_bad else []
        if behind:  # their routes show the operands that matter
            trails = list(map(without_causes, trails))
        add_to(run, [(trail, node) for trail in (*behind, *trails)])
        findings = [_worded(run, trail, code, is_exact, spots) for trail in trails]
        findings += [_worded_as_behind(run, trail, code) for trail in behind]
    findings.sort(key=lambda finding: SEVERITIES.index(finding.severity))
    run.findings = findings or [_dead_end(code, is_bad, holding, stale)]
    return run


def _refusal(value: Any, name: str) -> InputError:
    kind = type(value).__name__
    message = f"why explains an array of numbers, a table or a number, not this {kind}."
    path = next((path for path, _ in live_values({"_": value})), "_")[1:]
    if path and name:
        message += f" No NaN or inf was found in it. Try `why {name}{path}`."
    return InputError(message)


def _behind(holding: Holding, column: str | None) -> list[Trail]:
    def is_relevant(trail: Trail) -> bool:
        columns = trail.account["finding"]["labels"].get("columns")
        is_of_other_columns = column is not None and columns and column not in columns
        return not is_of_other_columns and (trail.kind not in words.NAMES or _may_hide(trail))

    trails = findings_behind(current() or History({}, 0), holding)
    return list(islice(filter(is_relevant, trails), _MOST_BEHIND))


def _may_hide(trail: Trail) -> bool:
    """A NaN that reached a value would show in it, unless a table skipped it or it was ranked."""
    tensors = (trail.tensors[stage["tensor"]][0] for stage in trail.account["route"])
    return any(tensor.layout.is_labelled or ops.is_a(tensor.node, "ranking") for tensor in tensors)


def _look_up(
    value: Any, found: Fingerprint, spots: list[Spot] | None
) -> tuple[Holding | None, list[Trail], bool, bool]:
    """The holding, its trails, whether they are those of the very elements, and if it changed."""
    history = current() or History({}, 0)
    holding = _from_running_cell(history, value) or history.recognise(value, found, spots)
    if holding is None or not holding.fingerprint.matches(found):
        return holding, [], False, holding is not None
    if spots is None or not holding.spots:
        return holding, trails_of(holding), True, False
    ways = [follow(holding, *spot, by_element=True) for spot in spots or [MAKER]]
    return holding, [t for trails, _ in ways for t in trails], all(way[1] for way in ways), False


def _from_running_cell(history: History, value: Any) -> Holding | None:
    """The running cell may have made or changed the value."""
    recorder = active.recorder
    if recorder is None or recorder.core.is_closed or recorder.core.operand(value) is None:
        return None
    old = recorder.handover
    handover = recorder.handover = Handover(history.holdings, history.recognise, {"value": value})
    handover.fed = old.fed if old else []
    try:
        cell = history.linked(run_of(recorder), handover, history.running, "")
    finally:
        recorder.handover = old
    return history.holding_left_by(cell, id(value)) if id(value) in handover.left else None


def _spots_in(array: Array, index: Any) -> list[Spot]:
    """The first NaN and the first inf of `array[index]`, as elements of the whole."""
    try:
        part = np.asarray(array[index])
        axes = [
            np.broadcast_to(axis, array.shape)[index] for axis in np.indices(array.shape, int, True)
        ]
    except (IndexError, TypeError, ValueError) as error:
        raise InputError(
            f"An array of shape {array.shape} cannot take that index: {error}"
        ) from None
    masks = {"nan": np.isnan(part), "inf": np.isinf(part)} if part.dtype.kind in "fc" else {}
    return [
        (kind, tuple(int(np.asarray(axis)[tuple(first_index(np.asarray(mask)))]) for axis in axes))
        for kind, mask in masks.items()
        if mask.any()
    ]


def _spots_of_column(table: Table, name: Any) -> list[Spot]:
    text = label_text(name) if is_value(name) else None
    if not table.has_columns or text is None:
        raise InputError(BY_COLUMNS)
    if text not in table.places:
        raise unknown("column", text, list(table.places))
    return spots_in_columns(table, [table.places[text]])


def _run_of(value: Any, name: str) -> tuple[Run, Node]:
    value = value if describe(value).table else np.asarray(value)
    seen, found = describe(value), fingerprint(value)
    assert found is not None
    node = Node(name if name.isidentifier() else "value", "Feed", "feed", expression=name)
    node.totals, health = Totals(count=1, bad=int(found.health.bad > 0)), found.health
    layout = seen.layout._replace(has_nan=health.nan > 0, has_inf=health.inf > 0)
    tensor = Tensor(node, 0, 0, 0, layout, health=health, debug_ops=(IDENTITY,))
    if seen.table is not None:
        adapter: Any = adapter_for(type(value))
        tensor.table = table = adapter.copy(seen)
        tensor.value, tensor.missing = table.array, table.missing
    elif snapshot_bytes(value) <= _LARGEST_SHOWN:
        tensor.value = snapshot(value)
        tensor.value.flags.writeable = False
    else:
        tensor.missing = "too_large"
    return Run(nodes={node.name: node}, all_tensors=[tensor]), node


def _leading_here(run: Run, trail: Trail) -> Finding:
    finding, subject = told_by(run, trail.account), run.all_tensors[-1]
    end = Finding(severity="note", kind=finding.kind, message="", tensor=f"{subject.name}[0]")
    end = replace(end, expression=subject.node.expression or "value")
    return replace(finding, route=(*finding.route, end))


def _worded_as_behind(run: Run, trail: Trail, code: str) -> Finding:
    finding = _leading_here(run, trail)
    way = f"Though finite, {code} may depend on this{way_here(trail.account)}."
    return replace(finding, message=words.sentences(finding.message, way))


def _worded(run: Run, trail: Trail, code: str, is_exact: bool, spots: list[Spot] | None) -> Finding:
    finding = _leading_here(run, trail)
    if finding.kind not in words.NAMES:
        title = f"{code[0].upper()}{code[1:]} has no NaN or inf"
        return replace(finding, title=title)
    name, way = words.NAMES[finding.kind], way_here(trail.account)
    doubt = f"That is so of a {name} in this array; that very element could not be followed."
    message = words.sentences(
        finding.message,
        reaches(trail.account, code) if way or not trail.account["is_sure"] else "",
        "" if is_exact or spots is None else doubt,
    )
    finding = replace(finding, message=message)
    if trail.is_expected and _spoils_nothing(trail):
        source = f"`{words.one_line(finding.expression)}`"
        is_data = finding.evidence["why"] == "data"
        title = f"Missing data from {source}" if is_data else f"Gaps that {source} leaves by design"
        return replace(finding, severity="note", title=title, remedy="")
    # Whatever it meant to its own cell, it is what the user is asking about.
    return replace(finding, severity="warning") if finding.severity == "note" else finding


def _spoils_nothing(trail: Trail) -> bool:
    """Whether the gaps stayed in tables, or left them only to be moved about."""
    tensors = (trail.tensors[stage["tensor"]][0] for stage in trail.account["route"])
    return all(tensor.layout.is_labelled or ops.is_a(tensor.node, "move") for tensor in tensors)


def _dead_end(code: str, is_bad: bool, holding: Holding | None, is_changed: bool) -> Finding:
    start = code[0].upper() + code[1:]
    if holding is None:
        message = "No recorded cell left this value, so its origin is not known."
    elif is_changed:
        message = f"{holding.cell.label} left it, but a write that was not recorded has changed it."
    else:
        message = f"{holding.cell.label} left it, and the history has let go of how."
    return Finding(
        severity="warning" if is_bad else "note",
        kind="unrecorded",
        title=f"The trail of {code} ends here" if is_bad else f"{start} has no NaN or inf",
        message=message,
        remedy=_RECORD if holding is None or is_changed else "",
    )
