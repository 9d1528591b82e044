"""Widgets and plots for building your own panels. Each takes a Run or plain arrays.

TensorTable, Histogram and TensorViewer also take a table, a dict of arrays or the result of
`run.tensors()`, which are copied. Traits can be given as keywords, set, observed and linked.
Setting one of `selected`, `step`, `slicing` and `cursor` moves the others to agree with it. A name
with no execution index, such as `h`, means that tensor at the current step, and a variable's name
means what the loop assigns to it. A widget keeps its Run until `release()` or `close()`.

A table's `filter` is as in the panel, and a ProfileTree's `command` is what would follow `%tfprof`.
Each plot draws on `ax`, or on a new figure, and returns the axes.
"""

from nbdebug.display.live.panel import Panel
from nbdebug.display.live.profile import ProfileTree
from nbdebug.display.live.tensors import Histogram, TensorTable, TensorViewer
from nbdebug.display.live.timeline import Timeline
from nbdebug.display.plots import plot_heat_map, plot_histogram, plot_timeline

__all__ = [
    "Histogram",
    "Panel",
    "ProfileTree",
    "TensorTable",
    "TensorViewer",
    "Timeline",
    "plot_heat_map",
    "plot_histogram",
    "plot_timeline",
]
