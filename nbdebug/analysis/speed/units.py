"""Counts, times and sizes as tfprof prints them."""

from __future__ import annotations


def format_count(count: int) -> str:
    if count < 1_000:
        return str(count)
    if count < 1_000_000:
        return f"{count / 1e3:.2f}k"
    return f"{count / 1e6:.2f}m" if count < 1_000_000_000 else f"{count / 1e9:.2f}b"


def format_micros(micros: int) -> str:
    if micros < 1_000:
        return f"{micros}us"
    return f"{micros / 1e3:.2f}ms" if micros < 1_000_000 else f"{micros / 1e6:.2f}sec"


def format_bytes(nbytes: int) -> str:
    if nbytes < 1_000:
        return f"{nbytes}B"
    return f"{nbytes / 1e3:.2f}KB" if nbytes < 1_000_000 else f"{nbytes / 1e6:.2f}MB"


def spoken_bytes(nbytes: int) -> str:
    """A size for a sentence: "1.6 GB"."""
    for size, unit in ((1e12, "TB"), (1e9, "GB"), (1e6, "MB"), (1e3, "KB")):
        if nbytes >= size * 0.9995:
            return f"{nbytes / size:.3g} {unit}"
    return f"{nbytes} bytes"


def format_nanos(nanos: int) -> str:
    return format_micros(round(nanos / 1000))
