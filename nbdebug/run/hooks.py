"""Work that the recorder needs from the layers above it. The package hands it in on import."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

# Given a recording's options and the user's variables, makes its CommandPrompt.
make_prompt: Callable[..., Any]
# Given a graph, a call, its watches with URLs and a list for notes, makes the call's DumpWriter.
make_dump_writer: Callable[..., Any]
