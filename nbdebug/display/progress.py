"""Live progress for a long cell."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import TYPE_CHECKING

from nbdebug.display.output import current_request, is_attended
from nbdebug.run.errors import is_strict
from nbdebug.run.progress import Progress

if TYPE_CHECKING:
    from nbdebug.display.live.progress import ProgressCard


def progress_reporter() -> AbstractContextManager[Callable[[Progress], None]] | None:
    """A context whose value takes progress reports; None where nobody is watching."""
    request = current_request()
    if not (request and is_attended()):
        return None
    # Imported before the cell starts, since an import may change the warning filters.
    from nbdebug.display.live.progress import ProgressCard

    return _reporting(ProgressCard, request.get("metadata", {}).get("cellId", ""))


@contextmanager
def _reporting(card_type: type[ProgressCard], cell: str) -> Iterator[Callable[[Progress], None]]:
    card: ProgressCard | None = None
    has_failed = False

    def report(progress: Progress) -> None:
        nonlocal card, has_failed
        try:
            if card is not None:
                card.latest = progress
            elif not has_failed:
                card = card_type(cell=cell, latest=progress)
        except Exception:
            if is_strict():
                raise
            has_failed = True

    try:
        yield report
    finally:
        if card is not None:
            card.close()
