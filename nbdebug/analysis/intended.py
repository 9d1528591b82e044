"""Lines that are marked as intended, by `# nbdebug: ignore` or `# nbdebug: ignore[kind, ...]`."""

from __future__ import annotations

import io
import re
import tokenize
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache

from nbdebug.analysis.findings import KINDS, Finding
from nbdebug.run.errors import suggest
from nbdebug.run.run import Run

MARK = re.compile(r"#\s*nbdebug:\s*ignore\b(?:\[([\w\s,-]*)\])?")
EXEMPTION = "marked_as_intended"


def marked(run: Run, findings: list[Finding]) -> list[Finding]:
    """The findings, with those on a marked statement lowered to notes."""
    return [
        finding if finding.severity == "note" else _judged(run, finding) for finding in findings
    ]


def _judged(run: Run, finding: Finding) -> Finding:
    # A value from an earlier cell may be marked where it was made, or where it arrives.
    for stage in (finding, *finding.route[-1:]):
        source = run.sources.get(stage.file or "")
        if source is None or "nbdebug" not in source.text:
            continue
        kinds = _marks(source.text).get(stage.line or 0)
        if kinds is not None and (not kinds or finding.kind in kinds):
            message = f"{finding.message} Its line is marked as intended."
            return replace(
                finding, severity="note", message=message, exemption=EXEMPTION, remedy=""
            )
        for kind in set(kinds or ()).difference(KINDS):
            hint = f"`ignore[{kind}]` names no kind of finding. {suggest(kind, KINDS)}"
            if hint not in finding.message:
                finding = replace(finding, message=f"{finding.message} {hint}")
    return finding


@lru_cache(maxsize=64)
def _marks(text: str) -> dict[int, tuple[str, ...]]:
    """The kinds that each line's statement is marked for; empty for all kinds."""
    marks: dict[int, tuple[str, ...]] = {}
    start, kinds = 0, None
    with suppress(tokenize.TokenError, SyntaxError):
        for token in tokenize.generate_tokens(io.StringIO(text).readline):
            if token.type == tokenize.COMMENT:
                if start and (match := MARK.search(token.string)):
                    kinds = tuple(re.findall(r"[\w-]+", match[1] or ""))
            elif token.type == tokenize.NEWLINE:
                if kinds is not None:
                    marks.update(dict.fromkeys(range(start, token.end[0] + 1), kinds))
                start, kinds = 0, None
            elif token.string.strip():
                start = start or token.start[0]
    return marks
