"""Counts, times and sizes: `format_` as tfprof prints them, and `spoken_` as people do."""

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


def spoken_bytes(nbytes: float, smallest: str = "bytes") -> str:
    return _scaled(nbytes, {1e12: "TB", 1e9: "GB", 1e6: "MB", 1e3: "KB", 1: smallest})


def spoken_nanos(nanos: float) -> str:
    return _scaled(nanos, {1e9: "s", 1e6: "ms", 1e3: "µs", 1: "ns"})


def spoken_micros(micros: int) -> str:
    return spoken_nanos(micros * 1000) if micros else "0 µs"


def spoken_count(count: float) -> str:
    return _scaled(count, {1e12: "T", 1e9: "G", 1e6: "M", 1e3: "k", 1: ""})


def _scaled(amount: float, units: dict[float, str]) -> str:
    """To three digits, in the largest unit that fits."""
    size = next((size for size in units if abs(amount) >= size * 0.9995), 1)
    return (
        f"{amount / size:{'.3g' if abs(amount) / size < 999.5 else '.0f'}} {units[size]}".rstrip()
    )
