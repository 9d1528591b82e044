"""ES modules and style sheets packed into the one script that anywidget takes.

anywidget runs its script from a blob, where relative imports fail. So each import is numbered
here and resolved by frontend/loader.js. The pack is compressed, because it goes with every
widget, and into the notebook file when widget state is saved.
"""

from __future__ import annotations

import base64
import json
import re
import zlib
from functools import cache
from pathlib import Path

FRONTEND = Path(__file__).resolve().parent.parent / "frontend"
_IMPORT = re.compile(r'(?<=from ")\.{1,2}/[^"]+(?=")')
_PADDING = re.compile(r"/\*[* ].*?\*/|^ *//[^\n]*\n|^ +", re.DOTALL | re.MULTILINE)


@cache
def script_for(entry: Path, styles: tuple[Path, ...]) -> str:
    """The script of a widget whose entry module exports `(link) => HTMLElement` by default."""
    modules: dict[Path, str] = {}
    pack = {
        "shell": _add(FRONTEND / "shell.js", modules),
        "entry": _add(entry.resolve(), modules),
        "modules": list(modules.values()),
        "css": "".join(map(_read, styles)),
    }
    packed = base64.b64encode(zlib.compress(json.dumps(pack).encode())).decode()
    return f'{_read(FRONTEND / "loader.js")}export default await load("{packed}");'


def _add(path: Path, modules: dict[Path, str]) -> int:
    """Add a module after those that it imports, and give its number. There must be no cycle."""

    def numbered(match: re.Match[str]) -> str:
        return f"module:{_add((path.parent / match[0]).resolve(), modules)}"

    if path not in modules:
        modules[path] = _IMPORT.sub(numbered, _read(path))
    return list(modules).index(path)


def _read(path: Path) -> str:
    return _PADDING.sub("", path.read_text(encoding="utf-8"))
