"""The front end as the browser gets it. `npm run build` makes both files from their sources.

anywidget drops a widget's messages if its module takes over 2 s to load, so `loader.bundle.js` is
small and unpacks `widgets.bundle.js` afterwards. A page that is too busy even for that reconnects
the widget itself (`Link.reconnect`).
"""

from __future__ import annotations

import base64
import zlib
from functools import cache
from pathlib import Path

_FRONTEND = Path(__file__).resolve().parent.parent / "frontend"


@cache
def loader() -> str:
    """The module that anywidget runs. It is small, since anywidget waits only 2 s for it."""
    return (_FRONTEND / "loader.bundle.js").read_text(encoding="utf-8")


@cache
def packed_widgets() -> str:
    """All the rest. It is compressed, because it goes with every widget and into saved state."""
    script = (_FRONTEND / "widgets.bundle.js").read_bytes()
    return base64.b64encode(zlib.compress(script)).decode()
