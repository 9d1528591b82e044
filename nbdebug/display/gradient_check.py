"""A gradient check as text and as static HTML."""

from __future__ import annotations

import math
from functools import partial

import numpy as np

from nbdebug.derivatives.result import Element, GradientCheck
from nbdebug.display import formatting, static, text
from nbdebug.display.output import Rendering
from nbdebug.display.views.cards import Card
from nbdebug.display.views.verdict import Verdict

_HEADINGS = ("Element", "Given", "Differences", "Error bound", "Factor", "Result")
_FIGURES = (1, 2, 3, 4)
_MOST_ROWS = 10


def render_gradient_check(check: GradientCheck, tab: str | None) -> Rendering:
    is_wrong = bool(check.wrong or check.explanation)
    tone = "clean" if check else "fault" if is_wrong else "warning"
    sentences = tuple(filter(None, [check.explanation, _closeness(check) if check else ""]))
    verdict = Verdict([Card(tone, check.headline, sentences)], check.notes)
    elements = [*check.wrong, *check.undecided]
    rows = [_HEADINGS, *map(_cells, elements[:_MOST_ROWS])]
    more = len(elements) - _MOST_ROWS
    footer = f"{more:,} more: see `.wrong` and `.undecided`." * (more > 0)
    lines = [*formatting.text_table(rows, _FIGURES), footer][: len(rows) + bool(footer)]

    def html() -> str:
        table = static.table(rows, _FIGURES) if elements else ""
        return static.verdict_html(verdict) + table + static.paragraph(footer)

    return Rendering(partial(text.verdict_text, verdict, lines if elements else []), html)


def _closeness(check: GradientCheck) -> str:
    is_checked = check.status != ""
    given, estimate, error = (a[is_checked] for a in (check.given, check.estimate, check.error))
    gap, bound, largest = (float(np.abs(a).max()) for a in (given - estimate, error, given))
    return (
        f"The largest gap is {formatting.number(gap, 2)}, the widest error bound "
        f"{formatting.number(bound, 2)}, and the largest element {formatting.number(largest)}."
    )


def _cells(element: Element) -> tuple[str, ...]:
    gap, factor = abs(element.given - element.estimate), element.factor
    # Enough digits to show where the two part.
    shared = math.log10(abs(element.estimate) / gap) if 0 < gap < abs(element.estimate) else 0
    number = partial(formatting.number, digits=max(4, int(shared) + 3))
    return (
        formatting.index(element.at) if element.at else "",
        number(element.given),
        number(element.estimate),
        formatting.number(element.error, 1),
        "" if math.isnan(factor) else number(factor),
        element.status,
    )
