"""Two profiles side by side, as text and as HTML."""

from __future__ import annotations

from functools import partial

from nbdebug.display import formatting, static, text
from nbdebug.display.output import Rendering
from nbdebug.display.views.cards import Card
from nbdebug.display.views.verdict import Verdict
from nbdebug.profiler.changes import LineChange, LineFigures, ProfileChange

_MOST_ROWS = 15
_LEAST_SHARE = 0.01  # of the slower cell
_LEAST_BYTES = 2_000_000
_SAME = 1.1  # two runs of one cell may differ by this factor
_WIDEST_CODE = 56
_FIGURES = (1, 2, 3, 4)


def render_profile_change(change: ProfileChange, tab: str | None) -> Rendering:
    verdict, rows = Verdict([_headline(change)]), _rows(change)
    table = formatting.text_table(rows, _FIGURES) if rows[1:] else []
    return Rendering(
        partial(text.verdict_text, verdict, table),
        lambda: static.verdict_html(verdict) + (static.table(rows, _FIGURES) if table else ""),
    )


def _headline(change: ProfileChange) -> Card:
    before, after, ratio = change.before, change.after, change.speedup
    title = "About as fast as before"
    if max(ratio, 1 / (ratio or 1)) >= _SAME:
        factor, word = (ratio, "faster") if ratio > 1 else (1 / ratio, "slower")
        title = f"{formatting.number(factor, 2)} times {word}"
    facts = f"Time: {formatting.duration(before.nanos)} → {formatting.duration(after.nanos)}."
    if max(before.peak_bytes, after.peak_bytes) >= _LEAST_BYTES:
        peaks = (formatting.byte_size(side.peak_bytes) for side in (before, after))
        facts += f" Peak memory: {' → '.join(peaks)}."
    return Card("clean" if ratio >= _SAME else "info", title, (facts,))


def _rows(change: ProfileChange) -> list[list[str]]:
    least = _LEAST_SHARE * max(change.before.nanos, change.after.nanos)
    most_bytes = max((abs(line.nbytes) for line in change.lines), default=0)
    least_bytes = max(most_bytes / 10, _LEAST_BYTES)
    shown = [
        line for line in change.lines if abs(line.nanos) >= least or abs(line.nbytes) >= least_bytes
    ][:_MOST_ROWS]
    rows = [["Line", "Before", "After", "Change", "Memory", "Code"]]
    for line in shown:
        rows += _rows_of(line, abs(line.nbytes) >= least_bytes)
    if rest := [line for line in change.lines if line not in shown]:
        sums = [sum(side.nanos for side in sides if side) for sides in zip(*rest, strict=True)]
        times = [*map(formatting.duration, sums), _signed(sums[1] - sums[0])]
        rows.append([f"{len(rest):,} more", *times, "", ""])
    return rows


def _rows_of(line: LineChange, with_memory: bool) -> list[list[str]]:
    """As in a diff, a line that was rewritten has its old text above its new."""
    before, after = line
    times = [formatting.duration(side.nanos) if side else "" for side in line]
    sizes = (formatting.byte_size(side.nbytes if side else 0) for side in line)
    figures = [*times, _signed(line.nanos), " → ".join(sizes) if with_memory else ""]
    if before and after and before.code == after.code:
        return [[after.place, *figures, _code(" ", after)]]
    first, *second = [(sign, side) for sign, side in zip("-+", line, strict=True) if side]
    return [
        [first[1].place, *figures, _code(*first)],
        *([side.place, "", "", "", "", _code(sign, side)] for sign, side in second),
    ]


def _code(sign: str, line: LineFigures) -> str:
    return f"{sign} {formatting.one_line(line.code, _WIDEST_CODE)}"


def _signed(nanos: int) -> str:
    return f"{'-' if nanos < 0 else '+'}{formatting.duration(abs(nanos))}"
