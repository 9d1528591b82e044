"""The histogram, heat map and timeline as matplotlib plots."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from nbdebug.display import formatting
from nbdebug.display.static import COLOURS
from nbdebug.display.views import timeline
from nbdebug.display.views.catalog import Catalog
from nbdebug.display.views.detail import first_bad
from nbdebug.display.views.distribution import distribution_of
from nbdebug.display.views.elements import Elements, elements_of
from nbdebug.display.views.rows import short_name
from nbdebug.display.views.slicing import parse_slicing
from nbdebug.display.views.subjects import as_run, as_tensor
from nbdebug.display.views.tasks import when
from nbdebug.run.errors import InputError
from nbdebug.run.lookup import why_missing
from nbdebug.run.model import Tensor

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_PICTURE_GRID = (128, 128)
_LINE_STYLES = ("-", "--", "-.", ":")


def plot_histogram(
    subject: Any,
    name: str | None = None,
    *,
    log_counts: bool = True,
    log_bins: bool = False,
    ax: Axes | None = None,
) -> Axes:
    """The histogram of an array, or of a Run's tensor, with a bar each for NaN and inf."""
    tensor = as_tensor(subject, name)
    distribution = distribution_of(tensor, log_bins)
    ax = _axes_for(tensor, ax)
    gap = math.ceil(len(distribution.bars) / 10) + 1
    places = [*range(len(distribution.bars))]
    labels: list[tuple[float, str]] = list(distribution.ticks)
    for bar in distribution.bad:
        places.append(max(places, default=-gap) + gap + 1)
        labels.append((places[-1] + 0.5, bar.label))
    bars = (*distribution.bars, *distribution.bad)
    colours = [COLOURS[bar.tone] for bar in bars]
    heights = [bar.height for bar in bars]
    ax.bar(places, heights, 0.9, align="edge", color=colours, log=log_counts and bool(bars))
    if log_counts and bars:
        ax.set_ylim(bottom=0.5)
    ax.set_xticks([at for at, _ in labels], [text for _, text in labels])
    ax.set_ylabel("elements")
    ax.set_xlabel(distribution.note, parse_math=False, wrap=True)
    return ax


def plot_heat_map(
    subject: Any, name: str | None = None, *, slicing: str = "", ax: Axes | None = None
) -> Axes:
    """One plane of an array or of a Run's tensor. A cross marks NaN, and a triangle inf."""
    tensor = as_tensor(subject, name)
    value = tensor.value
    if value is None and tensor.table and (value := tensor.table.dense()) is None:
        reason = (
            why_missing(tensor) or f"This {tensor.layout.container} is no one array of numbers."
        )
        raise InputError(f"{reason} nbdebug.show draws it as a table.")
    if value is None:
        raise InputError(why_missing(tensor))
    plane = parse_slicing(slicing, value.shape, first_bad(tensor)) if value.size else None
    ax = _axes_for(tensor, ax)
    if plane is None or value.dtype.kind not in "biufcmM":
        ax.set_xlabel("The array is empty." if plane is None else "The elements are not numbers.")
        return ax
    elements = elements_of(value, plane, _PICTURE_GRID)
    _draw_elements(ax, elements)
    blocks = f"each cell is the largest of about {elements.block:,}" if elements.block > 1 else ""
    turned = "transposed" if elements.transposed else ""
    ax.set_xlabel(", ".join(filter(None, [f"[{elements.slicing}]", turned, blocks])))
    return ax


def _draw_elements(ax: Axes, elements: Elements) -> None:
    from matplotlib.colors import LinearSegmentedColormap

    levels = [level if isinstance(level, int) else math.nan for level in elements.levels]
    levels += [math.nan] * (-len(levels) % elements.columns)
    picture = np.reshape(levels, (-1, elements.columns))
    ramp = [COLOURS["negative"], "#eef2f9", COLOURS["positive"]]
    colours = LinearSegmentedColormap.from_list("nbdebug", ramp)
    image = ax.imshow(picture, colours, vmin=-100, vmax=100, aspect="auto", interpolation="none")
    if elements.low != elements.high:
        ends = [np.nanmin(picture), np.nanmax(picture)]
        scale = ax.figure.colorbar(image, ax=ax)
        scale.set_ticks(ends, labels=[elements.low, elements.high])
        scale.ax.set_ylim(*ends)
    for tone, marker in (("nan", "X"), ("inf", "^")):
        if cells := [at for at, level in enumerate(elements.levels) if level == tone]:
            rows, columns = np.divmod(cells, elements.columns)
            ax.scatter(columns, rows, color=COLOURS[tone], marker=marker)
    ax.set_yticks([0, len(picture) - 1], elements.row_labels)
    ax.set_xticks([0, elements.columns - 1], elements.column_labels)


def plot_timeline(
    run: Any,
    names: str | Sequence[str],
    *,
    statistic: str = "auto",
    log_scale: bool | None = None,
    ax: Axes | None = None,
) -> Axes:
    """A statistic of some of a Run's tensors over steps, with the first bad step marked."""
    catalog = Catalog(as_run(run))
    names = [names] if isinstance(names, str) else names
    tensors = [catalog.meant_by(name, catalog.main_loop_id(), None) for name in names]
    if not tensors:
        raise InputError("Name at least one tensor. run.tensors() lists them.")
    axis = timeline.axis_of(catalog, tensors)
    series = timeline.series_of(catalog, tensors, statistic, axis)
    ax = ax or _new_axes()
    values = [point.value for line in series for point in line.points if point.value is not None]
    # Near the float limits matplotlib's own axes overflow, so it is given places on a scale.
    is_extreme = max(map(abs, values), default=0) > 1e150
    scale = timeline.Scale.fitting(values, log_scale)
    for at, line in enumerate(series):
        heights = [scale.place(p.value) if is_extreme else p.value for p in line.points]
        steps, style = [point.step for point in line.points], _LINE_STYLES[at % len(_LINE_STYLES)]
        ax.plot(steps, np.array(heights, float), f".{style}", label=line.label.replace("$", r"\$"))
    if is_extreme:
        ax.set_yticks(*zip(*scale.ticks(), strict=True))
    elif scale.is_log:
        ax.set_yscale("log")
    if bad := [line.first_bad for line in series if line.first_bad is not None]:
        label = f"first NaN or inf: {axis} {min(bad)}"
        ax.axvline(min(bad), color=COLOURS["nan"], linestyle=":", label=label)
    if timeline.tasks_along(tensors, axis):
        ax.set_xticks([])
        axis = "task"
    ax.set(xlabel=axis, ylabel=" or ".join(dict.fromkeys(line.measure for line in series)))
    ax.legend()
    return ax


def _new_axes() -> Axes:
    from matplotlib import pyplot

    return pyplot.subplots(figsize=(6, 3), layout="constrained")[1]


def _axes_for(tensor: Tensor, ax: Axes | None) -> Axes:
    ax = ax or _new_axes()
    step = "" if tensor.step is None else f", {when(tensor)}"
    layout = f"{formatting.kind(tensor.layout)} {formatting.shape(tensor.shape)}"
    title = f"{short_name(tensor)}\n{layout}{step}"
    ax.set_title(title, parse_math=False, fontsize="medium")
    return ax
