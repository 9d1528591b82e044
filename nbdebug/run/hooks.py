"""Work that a layer needs from those above it. The package hands it in on import."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

# Displays a result.
show: Callable[[Any], None]
# Given a recording's options and the user's variables, makes its CommandPrompt.
make_prompt: Callable[..., Any]
# Given a graph, a call, its watches with URLs and a list for notes, makes the call's DumpWriter.
make_dump_writer: Callable[..., Any]
