"""Results recorded from TensorFlow's profiler, and shorthands for making reports."""

import json
from functools import cache
from pathlib import Path

from nbdebug.profiler.build import build_report
from nbdebug.profiler.options import parse_command

DATA = Path(__file__).parent.parent / "data" / "tfprof"


@cache
def load(name):
    return json.loads((DATA / f"{name}.json").read_text(encoding="utf-8"))


def nodes_of(graph):
    return load(f"{graph}.nodes")["nodes"]


def report_of(source, command):
    return build_report(source, parse_command(command))


def rows_of(report):
    return {row.name: row for row, _ in report.root.walk()}


def node(name, micros=1, **fields):
    return {"name": name, "op": "Add", "steps": {0: {"cpu_micros": micros}}, **fields}
