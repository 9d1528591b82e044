"""The message for a file that cannot be loaded."""

from __future__ import annotations

import os

from nbdebug.run.errors import nearest


def cannot_load(path: str, error: Exception) -> str:
    reason = (error.strerror if isinstance(error, OSError) else None) or str(error)
    end = "" if reason.endswith((".", "?")) else "."
    return f"Cannot load {path}: {reason}{end}{_near(path)}"


def _near(path: str) -> str:
    folder, name = os.path.split(path.rstrip(os.sep))
    if os.path.exists(path) or not os.access(folder or ".", os.R_OK):
        return ""
    near = nearest(name, os.listdir(folder or "."), 1) if os.path.isdir(folder or ".") else []
    return f" Did you mean {os.path.join(folder, near[0])}?" if near else ""
