"""The screens of checks/screens.py, worked out from rows alone."""

from __future__ import annotations

from math import inf, nan
from struct import Struct
from typing import Any

from nbdebug.arrays import kernels, natures
from nbdebug.arrays.kernels import Measures
from nbdebug.checks import screens
from nbdebug.recorder import codes, rows
from nbdebug.recorder.rows import Group, NodeLog, Operand, Row, RunningTotal, Specialisation, Stale

_INFINITY: float = inf
_NAN: float = nan
_LARGEST_INTEGER: Any = 1 << 64
_ROUNDINGS: float = 16.0
_TOLERANCE: float = 1e-3
_FEWEST_TERMS: int = 256
_SUBTRACTIONS: Any = frozenset({"Sub", "AssignSub", "sub", "subtract"})
_unpack_single: Any = Struct("f").unpack_from


def tripped(row: Row, wanted: int, gives: int, specialisation: Specialisation) -> int:
    """Those of the wanted screens that an execution trips. `gives` has its outputs' traits."""
    found = wanted & (screens.ALWAYS | screens.WATCHED)
    if wanted & screens.NONFINITE and (gives | row.reads) & codes.BAD:
        story = _story(row, gives)
        if not specialisation.stories & story:
            found |= screens.NONFINITE
        specialisation.stories |= story
    if row.reads & codes.STALE_VIEW and not row.index & (row.index - 1):
        found |= wanted & screens.STALE_VIEW
    if wanted & screens.ALL_ZERO:
        is_zero: bool = row.norm == 0 and row.form.size > 1
        if is_zero and not row.log.was_zero:
            found |= screens.ALL_ZERO
        row.log.was_zero = is_zero
    if wanted & screens.INTEGER and not _surely_fits(row, wanted):
        found |= wanted & screens.INTEGER
    if wanted & screens.SAMPLED and row.index >= row.log.next_look:
        found |= _sampled(row, wanted)
    if wanted & screens.DRIFT and _has_drifted(row):
        found |= screens.DRIFT
    if gives & codes.BAD:
        found |= wanted & screens.BAD_RESULT
    if row.copy is None:
        found |= wanted & screens.UNCOPIED
    return found


def _sampled(row: Row, wanted: int) -> int:
    found: int = wanted & (screens.REGULARLY | screens.UNWRITTEN)
    epsilon: float = row.form.treatment.epsilon
    if wanted & screens.CANCELLED and row.norm >= 0 and row.arity and row.form.size:
        larger: float = max(_norm(row.first), _norm(row.second) if row.arity > 1 else 0.0)
        if row.norm < screens.FEW_ROUNDINGS * epsilon * larger or (
            row.index == 0 and row.form.size > 1
        ):
            found |= screens.CANCELLED
    if wanted & screens.LONG_SUM and row.arity and _is_operand(row.first):
        summed: Operand = row.first
        size: int = summed.form.size
        terms: int = size if size == row.form.size else size // max(row.form.size, 1)
        if terms >= _FEWEST_TERMS and terms * epsilon > _TOLERANCE:
            found |= screens.LONG_SUM
    if wanted & screens.HUGE_INVERSE and row.arity:
        norm: float = _norm(row.first)
        if norm <= 0 or norm * row.norm * epsilon > _TOLERANCE:
            found |= screens.HUGE_INVERSE
    if row.reads & codes.COMPLEX:
        found |= wanted & screens.COMPLEX
    if wanted & (screens.INDEX_ARRAY | screens.NEGATIVE_INDEX) and row.arity > 1:
        key = row.rest[0] if row.arity == 4 else row.second  # as in `a[i] += v`, or `a[i]`
        found |= wanted & _index_screens(key)
    return found


def _is_operand(argument: Any) -> bool:
    return type(argument) is Row or type(argument) is Stale


def _norm(argument: Any) -> float:
    """Below zero if it is not known."""
    if type(argument) is Row:
        row: Row = argument
        return row.norm
    if type(argument) is float or (type(argument) is int and abs(argument) < _LARGEST_INTEGER):
        number: float = argument
        return abs(number)
    return -1.0


def _index_screens(key: Any) -> int:
    found: int = 0
    if type(key) is int:
        found = screens.NEGATIVE_INDEX if key == -1 else 0
    elif _is_operand(key):
        index: Operand = key
        if index.form.traits & codes.INTEGRAL and index.form.treatment.most:  # it is no mask
            found = screens.NEGATIVE_INDEX if index.low < 0 else 0
            found |= screens.INDEX_ARRAY if index.form.size > 1 else 0
    elif type(key) is Group:
        group: Group = key
        found = screens.INDEX_ARRAY if group.kind is list else 0
        for item in group.items:
            if type(item) is not int or group.kind is list:  # the -1 of `a[i, -1]` is spelt out
                found |= _index_screens(item)
    return found


def _has_drifted(row: Row) -> bool:
    """Follow the first element of `total += x`, `totals[i] += x` or `total = total + x`."""
    log = row.log
    if (row.arity != 2 and row.arity != 4) or row.copy is None:
        return False
    is_first: bool = row.arity == 4 or _is_from(row.first, log)
    if not (is_first or _is_from(row.second, log)):
        log.total = None
        return False
    total, value = log.total, _first_element(row)
    term: float = _first_element(row.second if is_first else row.first)
    if value - value != 0 or term - term != 0:
        log.total = None
        return False
    before: float = _first_element(row.first if is_first else row.second)
    is_subtraction: bool = log.node.op_type in _SUBTRACTIONS
    if before - before != 0 or (is_subtraction and not is_first):
        return False
    if total is None or total.value != before:
        total = log.total = RunningTotal(before)
    total.exact += -term if is_subtraction else term
    total.value, total.peak = value, max(total.peak, abs(total.exact))
    total.terms += 1
    error: float = abs(value - total.exact) / total.peak if total.peak else 0.0
    if error <= max(_TOLERANCE, _ROUNDINGS * row.form.treatment.epsilon):
        return False
    if error < 1.25 * total.told_error and total.terms < 2 * total.told_terms:
        return False
    total.told_error, total.told_terms = error, total.terms
    return True


def _is_from(argument: Any, log: NodeLog) -> bool:
    if type(argument) is not Row:
        return False
    row: Row = argument
    return row.log is log


def _first_element(argument: Any) -> float:
    """NaN if it is not known."""
    number: float = _NAN
    if type(argument) is Row:
        row: Row = argument
        if type(row.copy) is bytes and row.form.treatment.dtype == "float32":
            number = _unpack_single(row.copy)[0]
        elif row.form.traits & (codes.COMPLEX | codes.TABLE) or row.copy is None:
            pass
        elif row.form.treatment.nature != natures.ARRAY:
            number = float(row.copy)
        elif row.form.size and (array := rows.value_of(row)) is not None:
            number = array.item(0)
    elif _norm(argument) >= 0:
        number = argument
    return number


def _story(row: Row, gives: int) -> int:
    """A bit for what the counts say beyond the guard; 0 if only the elements can tell."""
    number: int = 4 if row.reads & codes.BAD_LITERAL else 0
    if gives & codes.BAD and gives & codes.TABLE and not row.log.is_move and not row.log.is_feed:
        return 0
    if gives & codes.BAD and row.reads & codes.BAD:
        if row.log.is_select or (row.reads & codes.STALE_BAD and not row.log.is_move):
            return 0
        if row.log.is_elementwise and row.health is not None:
            nans: int = row.health[0]
            infinite: int = row.health[1] + row.health[2]
            for argument in rows.arguments_of(row):
                if type(argument) is Row and argument.health is not None:
                    operand: Row = argument
                    repeats = row.form.size // max(operand.form.size, 1)
                    nans -= argument.health[0] * repeats
                    infinite -= (argument.health[1] + argument.health[2]) * repeats
            number += (1 if nans > 0 else 0) + (2 if infinite > 0 else 0)
    return 1 << number


def _surely_fits(row: Row, screen: int) -> bool:
    least, most = row.form.treatment.least, row.form.treatment.most
    if screen & screens.SUM_OF_PRODUCTS:
        return _sum_of_products_fits(row, least, most)
    if row.arity < (3 if screen & screens.STORE else 1):
        return False
    source = row.third if screen & screens.STORE else row.first
    first = _bounds(source)
    if first is None:
        return False
    low, high = first.low, first.high
    if screen & (screens.STORE | screens.CAST):
        fits: bool = least <= low and high <= most
        is_whole: bool = screen & screens.CAST != 0 or _is_integral(source)
        return fits and (is_whole or (low == high and low % 1 == 0))
    other = row.second if row.arity > 1 else source  # a square has one operand
    second = _bounds(other)
    if second is None or not (_is_integral(source) and _is_integral(other)):
        return False
    if screen & screens.SUM:
        return least <= low + second.low and high + second.high <= most
    if screen & screens.DIFFERENCE:
        return least <= low - second.high and high - second.low <= most
    peak: float = max(-low, high, 1.0)
    if screen & screens.POWER:
        if peak > most or second.high > 64:
            return False
        bound: float = 1.0
        for _ in range(int(second.high)):
            bound *= peak
    else:
        bound = peak * max(-second.low, second.high, 1.0)
    return bound <= most and (least < 0 or (low >= 0 and second.low >= 0))


def _sum_of_products_fits(row: Row, least: float, most: float) -> bool:
    """For a result whose every element sums at most one product for each element of an operand."""
    operand: Operand
    bound: float = 1.0
    terms: int = 0
    for operand in rows.operands_in(rows.arguments_of(row)):
        if least == 0 and operand.low < 0:
            return False
        bound *= max(-operand.low, operand.high, 1.0)
        terms = max(terms, operand.form.size, 2)
    return terms > 0 and bound * terms <= most


def float_bound(row: Row) -> float:
    """The largest magnitude that the sum, difference or product of two operands can have."""
    first, second = _bounds(row.first), _bounds(row.second)
    if first is None or second is None or row.reads & codes.BAD:
        return _INFINITY
    one: float = max(-first.low, first.high)
    other: float = max(-second.low, second.high)
    return max(one + other, one * other)


def _bounds(argument: Any) -> Measures | None:
    if type(argument) is Row or type(argument) is Stale:
        operand: Operand = argument
        return operand
    if type(argument) is Group or type(argument) is tuple:
        return _widest(_items(argument))
    nature = kernels.nature(argument)
    if nature == natures.PLAIN:
        if argument is None or not -_LARGEST_INTEGER < argument < _LARGEST_INTEGER:
            return None
    elif nature != natures.FLOAT and nature != natures.TRUTH:
        return None
    measures: Measures = Measures.__new__(Measures)
    measures.low = measures.high = float(argument)
    return measures if -_INFINITY < measures.low < _INFINITY else None


def _items(sequence: Any) -> Any:
    return sequence.items if type(sequence) is Group else sequence


def _widest(items: Any) -> Measures | None:
    widest: Measures = Measures.__new__(Measures)
    widest.low = widest.high = 0.0
    for item in items:
        each = _bounds(item)
        if each is None:
            return None
        widest.low, widest.high = min(widest.low, each.low), max(widest.high, each.high)
    return widest


def _is_integral(argument: Any) -> bool:
    if type(argument) is Group or type(argument) is tuple:
        is_integral: bool = True
        for item in _items(argument):
            is_integral = is_integral and _is_integral(item)
        return is_integral
    if type(argument) is Row or type(argument) is Stale:
        operand: Operand = argument
        return operand.form.traits & codes.INTEGRAL != 0
    return type(argument) is not float
