"""The layers of a network as plain text, and as HTML that needs no kernel."""

from __future__ import annotations

import base64
from collections.abc import Mapping
from html import escape

from nbdebug.display import formatting
from nbdebug.display.views.layers import HEADINGS, NO_LAYERS, Chart, Layers, Line

MOST_LINES = 60
_MOST_BLOCKS = 8
_WIDTH, _HEIGHT = 90, 22


def layer_lines(layers: Layers) -> list[str]:
    if not layers.lines:
        return [NO_LAYERS]
    activations, *others = HEADINGS
    rows = [["Layer", activations, "Zeros", *others, ""]]
    width = max((len(chart.figure) for chart in _charts(layers)), default=0)
    for line in layers.lines:
        first, *rest = (_chart_text(chart, width) for chart in line.charts)
        rows.append([_name(line), first, line.zeros, *rest, line.mark])
    return formatting.text_table(rows, right=(2,))


def layer_notes(layers: Layers) -> list[str]:
    pairs = zip(HEADINGS, layers.scales, strict=True)
    scales = "; ".join(f"{heading.lower()} {scale}" for heading, scale in pairs if scale)
    key = scales and f"The latest figures, and their course on log scales: {scales}."
    return [note for note in (key, layers.note and f"{layers.note} The panel has more.") if note]


def layers_html(layers: Layers, colours: Mapping[str, str]) -> str:
    if not layers.lines:
        return f"<p>{NO_LAYERS}</p>"
    activations, *others = HEADINGS
    rows = [["Layer", activations, "Zeros", *others, ""]]
    for line in layers.lines:
        first, *rest = (_chart_html(chart, colours) for chart in line.charts)
        mark = _toned(line.mark, line.tone, colours)
        rows.append([escape(_name(line)), first, escape(line.zeros), *rest, mark])
    used = [at for at, cells in enumerate(zip(*rows, strict=True)) if any(cells[1:])]

    def row_html(cells: list[str], tag: str) -> str:
        style = "text-align:left;padding:2px 8px"
        return (
            "<tr>" + "".join(f'<{tag} style="{style}">{cells[at]}</{tag}>' for at in used) + "</tr>"
        )

    head, body = row_html(rows[0], "th"), "".join(row_html(row, "td") for row in rows[1:])
    return f'<table style="margin:8px 0"><thead>{head}</thead><tbody>{body}</tbody></table>'


def _charts(layers: Layers) -> list[Chart]:
    return [chart for line in layers.lines for chart in line.charts if chart]


def _name(line: Line) -> str:
    is_inside = line.model and line.name != line.model
    name = formatting.one_line(f"{line.model}.{line.name}" if is_inside else line.name, 200)
    name = name if len(name) <= 48 else f"…{name[-47:]}"
    return f"{name} ({line.op})" if line.op else name


def _chart_text(chart: Chart | None, width: int) -> str:
    if chart is None:
        return ""
    points, count = chart.points, min(len(chart.points), _MOST_BLOCKS)
    chosen = [points[at * (len(points) - 1) // max(count - 1, 1)] for at in range(count)]

    def block(across: float, height: float | None) -> str:
        if height is not None:
            return formatting.BLOCKS[round(height * (len(formatting.BLOCKS) - 1))]
        return "×" if chart.first_bad is not None and across >= chart.first_bad else "·"

    return f"{chart.figure:>{width}} {''.join(block(*point) for point in chosen)} {chart.since}"


def _toned(text: str, tone: str, colours: Mapping[str, str]) -> str:
    return f'<b style="color:{colours[tone]}">{escape(text)}</b>' if tone else escape(text)


def _chart_html(chart: Chart | None, colours: Mapping[str, str]) -> str:
    if chart is None:
        return ""
    moves, is_joined = [], False
    for across, height in chart.points:
        if height is not None:
            y = 2 + (1 - height) * (_HEIGHT - 4)
            moves.append(f"{'L' if is_joined else 'M'}{_x(across)} {y:.1f}h0")
        is_joined = height is not None
    paths = [(f"M0 {_HEIGHT}H{_WIDTH}", colours["zero"]), ("".join(moves), colours["positive"])]
    if chart.first_bad is not None:
        paths.append((f"M{_x(chart.first_bad)} 0V{_HEIGHT}", colours[chart.tone]))
    shapes = "".join(f'<path d="{path}" stroke="{colour}"/>' for path, colour in paths)
    svg = (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{_WIDTH}" height="{_HEIGHT}" fill="none" '
        f'stroke-width="1.75" stroke-linecap="round" stroke-linejoin="round">{shapes}</svg>'
    )
    picture = base64.b64encode(svg.encode()).decode()
    image = (
        f'<img alt="" title="{escape(chart.hint)}" style="margin:0;vertical-align:middle" '
        f'src="data:image/svg+xml;base64,{picture}">'
    )
    return f"{image} {_toned(chart.figure, chart.tone, colours)} {chart.since}".rstrip()


def _x(across: float) -> int:
    return round(2 + across * (_WIDTH - 4))
