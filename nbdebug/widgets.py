"""Widgets and plots for building your own panels. Each takes a Run or plain arrays."""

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
