"""Run a corpus of TensorFlow graphs and compare every recorded tensor.

    python scripts/check_graph_corpus.py CORPUS [--verbose]

CORPUS holds dl4j/cases.zip with dl4j/index.json, from KonduitAI/dl4j-test-resources, and
tf2onnx/NAME.pb with tf2onnx/NAME.npz. Each case passes, is refused before it runs, fails as it
runs, or is wrong. The exit status is 1 if any is wrong or fails.
"""

from __future__ import annotations

import argparse
import io
import json
import sys
import tempfile
import zipfile
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import nbdebug.graph as ng
from nbdebug.formats.load_graph import load_graph


class Case(NamedTuple):
    name: str
    path: Path
    tensors: Mapping[str, Any]
    feeds: Sequence[str]


def dl4j_cases(folder: Path, scratch: Path) -> Iterator[Case]:
    index = json.loads((folder / "index.json").read_text(encoding="utf-8"))
    with zipfile.ZipFile(folder / "cases.zip") as archive:
        for name, entry in index.items():
            path = scratch / "graph.pb"
            path.write_bytes(archive.read(f"{name}/graph.pb"))
            tensors = dict(np.load(io.BytesIO(archive.read(f"{name}/tensors.npz"))))
            yield Case(name, path, tensors, entry["feeds"])


def recurrent_cases(folder: Path) -> Iterator[Case]:
    for path in sorted(folder.glob("*.pb")):
        yield Case(path.stem, path, dict(np.load(path.with_suffix(".npz"))), ["X:0", "keep_prob:0"])


def difference(actual: Any, expected: Any) -> str:
    actual = np.asarray(actual)
    if actual.shape != expected.shape:
        return f"shape {actual.shape}, not {expected.shape}"
    if expected.dtype.kind != "S" and actual.dtype != expected.dtype:
        return f"dtype {actual.dtype}, not {expected.dtype}"
    if expected.dtype.kind not in "fc":
        return "" if np.array_equal(actual, expected) else "values differ"
    rtol, atol = (1e-2, 1e-3) if expected.dtype == np.float16 else (1e-4, 1e-5)
    if np.allclose(actual, expected, rtol, atol, equal_nan=True):
        return ""
    return f"off by up to {np.abs(actual - expected).max():.3g}"


def check(case: Case) -> tuple[str, str]:
    """The verdict, and its reason."""
    fetches = [name for name in case.tensors if name not in case.feeds]
    try:
        session = ng.Session(load_graph(case.path))
        values = session.run(fetches, {name: case.tensors[name] for name in case.feeds})
    except ng.UnsupportedError as error:
        return "refused", str(error).splitlines()[1].split(", at ")[0].strip()
    except ng.GraphError as error:
        return "failed", str(error)
    for name, value in zip(fetches, values, strict=True):
        if reason := difference(value, case.tensors[name]):
            return "wrong", f"{name}: {reason}"
    return "passed", ""


def report(title: str, cases: Iterator[Case], verbose: bool) -> bool:
    verdicts: Counter[str] = Counter()
    refusals: Counter[str] = Counter()
    for case in cases:
        verdict, reason = check(case)
        verdicts[verdict] += 1
        if verdict == "refused":
            refusals[reason] += 1
        elif verdict != "passed":
            print(f"{verdict}: {case.name}: {reason}")
    counts = ", ".join(f"{verdicts[v]:,} {v}" for v in ("passed", "refused", "failed", "wrong"))
    print(f"{title}: {verdicts.total():,} cases: {counts}")
    for reason, count in refusals.most_common() if verbose else ():
        print(f"  {count:4} {reason}")
    return not (verdicts["failed"] or verdicts["wrong"])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--verbose", action="store_true", help="count the reasons for refusals")
    arguments = parser.parse_args()
    if not (arguments.corpus / "dl4j" / "cases.zip").is_file():
        parser.error(f"{arguments.corpus} has no dl4j/cases.zip")
    with tempfile.TemporaryDirectory() as scratch:
        groups = {
            "dl4j": dl4j_cases(arguments.corpus / "dl4j", Path(scratch)),
            "tf2onnx": recurrent_cases(arguments.corpus / "tf2onnx"),
        }
        results = [report(title, cases, arguments.verbose) for title, cases in groups.items()]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
