"""Keys and row labels as messages quote them. Text is in quotes, so that `'1'` is not `1`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from nbdebug.run.tables import Axis, plain

_LONGEST = 60


def key_text(key: Any) -> str:
    if type(key) is tuple:
        return f"({', '.join(map(key_text, key))})"
    key = plain(key)
    text = repr(key) if isinstance(key, str | bytes) else str(key).removesuffix(" 00:00:00")
    text = "NaN" if text == "nan" else text.replace("`", "'")
    return text if len(text) <= _LONGEST else text[: _LONGEST - 1] + "…"


def labels_text(axes: Sequence[Axis], at: Any) -> str:
    texts = [key_text(axis.label(int(place))) for axis, place in zip(axes, at, strict=True)]
    if [axis.name for axis in axes] in (["index"], [""]):
        return texts[0].strip("'") if axes[0].dtype.startswith("datetime") else texts[0]
    return ", ".join(f"{axis.name}={text}" for axis, text in zip(axes, texts, strict=True))
