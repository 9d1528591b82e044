"""The `%tfdbg` commands as functions of a Run that return data."""

from nbdebug.analysis.inspection.dumps import list_tensors
from nbdebug.analysis.inspection.nodes import list_inputs, list_outputs, node_info
from nbdebug.analysis.inspection.overview import list_filters, run_info
from nbdebug.analysis.inspection.sources import list_source, print_source
from nbdebug.analysis.inspection.values import print_feed, print_tensor

__all__ = [
    "list_filters",
    "list_inputs",
    "list_outputs",
    "list_source",
    "list_tensors",
    "node_info",
    "print_feed",
    "print_source",
    "print_tensor",
    "run_info",
]
