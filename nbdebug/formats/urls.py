"""The path that a `file://` URL stands for."""

from __future__ import annotations

import os
import re
from urllib.parse import unquote


def local_path(text: str) -> str:
    """A path as it is, or that of a `file://` URL."""
    scheme, separator, path = text.partition("://")
    if not separator or scheme.lower() != "file":
        return os.path.expanduser(text)
    if os.name == "nt":
        path = re.sub(r"^/(?=[A-Za-z]:)", "", path)
    # TensorFlow takes the path as it is, and Path.as_uri() escapes it.
    return os.path.expanduser(path if os.path.exists(path) else unquote(path))
