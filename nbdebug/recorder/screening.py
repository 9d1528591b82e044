"""The screens of checks/screens.py, worked out from rows alone."""

from __future__ import annotations

from math import inf
from typing import Any

from nbdebug.arrays import kernels, natures
from nbdebug.arrays.kernels import Measures
from nbdebug.checks import screens
from nbdebug.recorder import codes, rows
from nbdebug.recorder.rows import Group, Operand, Row, Specialisation, Stale

_INFINITY: float = inf
_LARGEST_INTEGER: Any = 1 << 64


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
    if gives & codes.BAD:
        found |= wanted & screens.BAD_RESULT
    if row.copy is None:
        found |= wanted & screens.UNCOPIED
    return found


def _story(row: Row, gives: int) -> int:
    """A bit for what the counts say beyond the guard; 0 if only the elements can tell."""
    number: int = 4 if row.reads & codes.BAD_LITERAL else 0
    if gives & codes.BAD and gives & codes.TABLE and not row.log.is_move and not row.log.is_feed:
        return 0
    if gives & codes.BAD and row.reads & codes.BAD:
        if row.log.is_select or (row.reads & codes.STALE_BAD and not row.log.is_move):
            return 0
        if row.log.is_elementwise and row.health is not None:
            nan: int = row.health[0]
            infinite: int = row.health[1] + row.health[2]
            for argument in rows.arguments_of(row):
                if type(argument) is Row and argument.health is not None:
                    operand: Row = argument
                    repeats = row.form.size // max(operand.form.size, 1)
                    nan -= argument.health[0] * repeats
                    infinite -= (argument.health[1] + argument.health[2]) * repeats
            number += (1 if nan > 0 else 0) + (2 if infinite > 0 else 0)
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
