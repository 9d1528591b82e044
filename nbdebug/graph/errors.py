"""What can go wrong in building or running a graph."""

from __future__ import annotations

from nbdebug.run.errors import InputError


class GraphError(InputError):
    """A graph, fetch or feed that cannot be used as given."""


class UnsupportedError(GraphError):
    """The fetches need ops or attributes that have no kernel. Nothing has run."""


class OpError(GraphError):
    """A node failed. The kernel's own exception is the `__cause__`."""

    def __init__(self, message: str, node_name: str = "") -> None:
        super().__init__(message)
        self.node_name = node_name
