"""The HTML report: one file with no script, which loads nothing and is made to be passed on."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import replace
from html import escape

from nbdebug.analysis.findings import Finding
from nbdebug.display import static
from nbdebug.display.text import labelled_title
from nbdebug.display.views.overview import Overview
from nbdebug.display.views.verdict import findings_of, run_verdict
from nbdebug.redaction import redact
from nbdebug.run.run import Run

_MOST_CARDS = 100
_POLICY = "default-src 'none'; style-src 'unsafe-inline'; img-src data:"
_STYLE = """
:root { color-scheme: light dark }
body { font: 15px/1.5 system-ui, sans-serif; max-width: 64em; margin: 2em auto; padding: 0 1em }
h1 { font-size: 1.4em } h2 { font-size: 1.1em; margin: 1.5em 0 0 }
p, li { overflow-wrap: anywhere }
code, pre { font: 13px/1.45 ui-monospace, monospace }
pre { background: #8881; padding: 8px 12px; overflow-x: auto }
table { display: block; overflow-x: auto; border-collapse: collapse; font-size: 13px }
th, td { padding: 2px 10px; border-bottom: 1px solid #8884; white-space: nowrap }
footer { margin-top: 2em; font-size: 13px; opacity: 0.7 }
"""
_FOOTER = (
    "Made by nbdebug. It shows code and data, but not the program's strings, comments or paths."
)


def section(run: Run, heading: str = "", only: Sequence[Finding] | None = None) -> str:
    """A Run's verdict and tensors. With `only`, other faults and warnings are left out."""
    run = redact(run)  # before any sentence is worded, since they quote the program
    findings = findings_of(run)
    if only is not None:
        wanted = {(finding.kind, finding.line) for finding in only}
        findings = [f for f in findings if f.severity == "note" or (f.kind, f.line) in wanted]
    overview = Overview(run)
    verdict = run_verdict(run, lambda: findings, _MOST_CARDS)
    cards = [replace(card, title=labelled_title(card)) for card in verdict.cards]
    overview.verdict = replace(verdict, cards=cards)
    return (heading and f"<h2>{escape(heading)}</h2>") + static.overview_html(
        overview, has_run=False
    )


def page(program: str, *sections: str) -> str:
    title = escape(os.path.basename(os.path.normpath(program)))
    return (
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">'
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f"<title>{title}: nbdebug's verdict</title><style>{_STYLE}</style></head>\n"
        f"<body><h1>{title}</h1>{''.join(sections)}<footer>{_FOOTER}</footer></body></html>\n"
    )
