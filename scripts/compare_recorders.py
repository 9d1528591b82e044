"""Record programs under this checkout and another, and print how their Runs differ.

    python scripts/compare_recorders.py OTHER_CHECKOUT [PROGRAM ...] [--cache FOLDER]

A PROGRAM is a .py file, a notebook without magics, or a .txt file of cases as in
tests/data/verdict. The default is every program under tests/data. Differences read
"the other checkout's -> this one's", and the exit status is 1 if there are any.
"""

import argparse
import contextlib
import hashlib
import json
import os
import random
import re
import subprocess
import sys
import tempfile
from collections import Counter, defaultdict
from pathlib import Path

SCRIPT = Path(__file__).resolve()
CHECKOUT = SCRIPT.parents[1]
DEFAULT_PROGRAMS = ("programs/*.py", "fresh_programs/*.py", "workloads/*.py", "verdict/*.txt")
CASE_PRELUDE = "import numpy as np; rng = np.random.default_rng(0)\n"
TOTALS = ("count", "allocated_bytes", "output_bytes", "steps", "bad")
NODE_ASPECTS = ("op_type", "inputs", *TOTALS)
ASPECTS = ("outcome", "nodes", *NODE_ASPECTS, "aliases", "variables", "events", "findings")
REPEATABLE = {"PYTHONHASHSEED": "0", "OPENBLAS_NUM_THREADS": "1", "MPLBACKEND": "Agg"}


def programs_in(path):
    """The name and text of each program in a file."""
    name, text = f"{path.parent.name}/{path.stem}", path.read_text(encoding="utf-8")
    if path.suffix == ".txt":
        parts = re.split(r"^## (\w+)\n", text, flags=re.MULTILINE)
        cases = zip(parts[1::2], parts[2::2], strict=True)
        return [(f"{name}/{case}", CASE_PRELUDE + body) for case, body in cases]
    if path.suffix == ".ipynb":
        cells = [cell for cell in json.loads(text)["cells"] if cell["cell_type"] == "code"]
        text = "\n".join("".join(cell["source"]) for cell in cells)
    return [(name, text)]


def describe_finding(finding):
    return (
        f"{finding.severity} step={finding.step} count={finding.count} "
        f"first_index={finding.first_index}"
    )


def describe_run(run, findings):
    """For each aspect, a table of JSON values."""
    nodes = run.nodes.values()
    by_place = defaultdict(list)
    for finding in findings:
        place = f"{finding.kind} at line {finding.line} `{finding.expression}`"
        by_place[place].append(describe_finding(finding))
        for cause in finding.causes:
            cause_place = f"{place}, cause {cause.kind} at line {cause.line} `{cause.expression}`"
            by_place[cause_place].append(describe_finding(cause))
    return {
        "nodes": {node.name: node.expression for node in nodes},
        "op_type": {node.name: node.op_type for node in nodes},
        "inputs": {node.name: sorted(node.inputs) for node in nodes},
        **{name: {node.name: getattr(node.totals, name) for node in nodes} for name in TOTALS},
        "aliases": {alias: f"{node}:{slot}" for alias, (node, slot) in run.aliases.items()},
        "variables": {name: f"{t.name}[{t.index}]" for name, t in run.variables.items()},
        "events": Counter(f"{event.kind} at {event.execution.node.name}" for event in run.events),
        "findings": {place: "; ".join(found) for place, found in by_place.items()},
    }


def record(path, text):
    """Runs in the subprocess, where these imports find the checkout that is being recorded."""
    import numpy as np

    import nbdebug
    from tests.support import record_source

    random.seed(0)
    np.random.seed(0)
    before, ending = set(sys.modules), "finished"
    sys.argv, search_path = [str(path)], sys.path.copy()
    sys.path.insert(0, str(path.parent))
    with contextlib.chdir(path.parent), np.errstate(), np.printoptions():
        try:
            run, _ = record_source(text, {"__name__": "__main__", "__file__": str(path)})
        except (Exception, SystemExit) as error:
            run, ending = nbdebug.last_run(), f"{type(error).__name__}: {error}"
    sys.path[:] = search_path
    # The next program may have modules of the same names beside it.
    for name in set(sys.modules) - before:
        if Path(getattr(sys.modules[name], "__file__", None) or "").is_relative_to(path.parent):
            del sys.modules[name]
    return {"outcome": {"the program": ending}, **describe_run(run, nbdebug.diagnose(run))}


def record_jobs(jobs):
    for path, text, result in jobs:
        Path(result).write_text(json.dumps(record(Path(path), text)))


def described(checkout, programs, folder):
    """Each program's description under a checkout. Those already in the folder are reused."""
    jobs = []
    for path, _, text in programs:
        key = hashlib.sha256(repr((checkout, path, text, SCRIPT.read_bytes())).encode())
        jobs.append((str(path), text, str(folder / f"{key.hexdigest()}.json")))
    crashes = {}
    while left := [job for job in jobs if job[2] not in crashes and not Path(job[2]).exists()]:
        process = subprocess.run(
            [sys.executable, "-P", "-W", "ignore", SCRIPT, "--record-jobs"],
            input=json.dumps(left),
            env=os.environ | REPEATABLE | {"PYTHONPATH": str(checkout), "NBDEBUG_STRICT": "1"},
            capture_output=True,
            text=True,
        )
        if crashed := next((job[2] for job in left if not Path(job[2]).exists()), None):
            reason = "\n".join(process.stderr.splitlines()[-6:])
            crashes[crashed] = {"outcome": {"the program": f"exit {process.returncode}\n{reason}"}}
    return [crashes.get(result) or json.loads(Path(result).read_text()) for *_, result in jobs]


def differences(old, new, aspects):
    """(kind, text) for each difference. A node that one side lacks is reported only once."""
    for aspect in aspects:
        if aspect not in old or aspect not in new:
            continue
        before, after = old[aspect], new[aspect]
        for key in before | after:
            if key in before and key in after:
                if before[key] != after[key]:
                    yield f"{aspect} changed", f"{key}: {before[key]} -> {after[key]}"
            elif aspect not in NODE_ASPECTS:
                change, side = ("lost", before) if key in before else ("gained", after)
                yield f"{aspect} {change}", f"{key}: {side[key]}"


def report(names, olds, news, aspects, shown):
    """Print the differences, and return how many programs have any."""
    total, programs_with, differing = Counter(), Counter(), 0
    for name, old, new in zip(names, olds, news, strict=True):
        by_kind = defaultdict(list)
        for kind, text in differences(old, new, aspects):
            by_kind[kind].append(text)
        if by_kind:
            differing += 1
            print(name)
        for kind, texts in by_kind.items():
            total[kind] += len(texts)
            programs_with[kind] += 1
            for text in texts[:shown]:
                print(f"  {kind}: {text}")
            if len(texts) > shown:
                print(f"  {kind}: {len(texts) - shown} more")
    print(f"{differing} of {len(names)} programs differ.")
    for kind, count in total.most_common():
        print(f"  {kind:<26}{count:>6} in {programs_with[kind]} programs")
    if unrecorded := [n for n, *pair in zip(names, olds, news, strict=True) if _crashed(pair)]:
        print(f"Not compared, as a recorder failed: {', '.join(unrecorded)}")
    return differing + len(unrecorded)


def _crashed(descriptions):
    return any("nodes" not in description for description in descriptions)


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("other", metavar="OTHER_CHECKOUT", type=Path)
    parser.add_argument("programs", metavar="PROGRAM", type=Path, nargs="*")
    parser.add_argument(
        "--cache", metavar="FOLDER", type=Path, help="keep the other checkout's results here"
    )
    parser.add_argument("-k", default="", metavar="REGEX", help="only programs with such a name")
    parser.add_argument("--only", nargs="+", choices=ASPECTS, default=ASPECTS, help="compare these")
    parser.add_argument("--show", type=int, default=3, help="lines for each kind in a program")
    arguments = parser.parse_intermixed_args()
    if not (arguments.other / "tests" / "support.py").is_file():
        parser.error(f"{arguments.other} is not a checkout of nbdebug.")
    paths = [path.resolve() for path in arguments.programs] or [
        path for each in DEFAULT_PROGRAMS for path in sorted(CHECKOUT.glob(f"tests/data/{each}"))
    ]
    if missing := [path for path in paths if not path.is_file()]:
        parser.error(f"{missing[0]} is not a file.")
    programs = [
        (path, name, text)
        for path in paths
        for name, text in programs_in(path)
        if re.search(arguments.k, name)
    ]
    if not programs:
        parser.error(f"no program's name matches {arguments.k!r}.")
    with tempfile.TemporaryDirectory() as scratch:
        cache = (arguments.cache or Path(scratch, "other")).resolve()
        cache.mkdir(parents=True, exist_ok=True)
        olds = described(arguments.other.resolve(), programs, cache)
        news = described(CHECKOUT, programs, Path(scratch))
    names = [name for _, name, _ in programs]
    return 1 if report(names, olds, news, arguments.only, arguments.show) else 0


if __name__ == "__main__":
    sys.exit(record_jobs(json.load(sys.stdin)) if sys.argv[1:] == ["--record-jobs"] else main())
