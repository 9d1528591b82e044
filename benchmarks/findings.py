"""Record outside programs cell by cell, and print every fault and warning for someone to judge.

    python -m benchmarks.findings FOLDER [PROGRAM ...]
    python -m benchmarks.findings --docstrings MODULE [MODULE ...]

The programs are those that FOLDER/programs.txt names, or else all that it holds. They are run as
they are, so read them first. With --docstrings, they are the examples in the modules' docstrings.
"""

import argparse
from pathlib import Path

from benchmarks import docstrings
from benchmarks.overhead.kernel import CellError, Kernel
from benchmarks.overhead.programs import ENTER, RESET, cells_of, listed_in

CELL_SECONDS = 120
ALARMS = """[
    f"{f.severity} {f.kind}, line {f.line}: {f.title}. {f.message} {f.remedy}"
    for nbdebug in [__import__("nbdebug")]
    for f in nbdebug.diagnose(nbdebug.last_run())
    if f.severity != "note"
]"""


def alarms_of(kernel, folder, path):
    kernel.run(ENTER.format(root=str(folder), folder=str(path.parent), path=str(path)))
    kernel.run(RESET.format(path=str(path)))
    return [
        f"cell {number}, {alarm}"
        for number, cell in enumerate(cells_of(path), 1)
        for alarm in kernel.run(kernel.recorded(cell), ALARMS, CELL_SECONDS)
    ]


def alarm_counts(folder, paths):
    """Print each program's alarms. Yields their count, or None if it did not finish."""
    with Kernel(Path(__file__).resolve().parents[1], rounds=1, flags="") as kernel:
        for path in paths:
            print(path.relative_to(folder), flush=True)
            try:
                alarms = alarms_of(kernel, folder, path)
            except (CellError, TimeoutError) as error:
                print(f"    did not finish: {error!r}")
                kernel.restart()
                yield None
            else:
                print("".join(f"    {alarm}\n" for alarm in alarms), end="")
                yield len(alarms)


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument("folder", nargs="?", type=lambda text: Path(text).resolve())
    source.add_argument("--docstrings", nargs="+", metavar="MODULE")
    parser.add_argument("programs", nargs="*", help="paths within the folder")
    options = parser.parse_args()
    if options.docstrings:
        tried = list(docstrings.alarm_counts(options.docstrings))
    else:
        paths = [options.folder / name for name in options.programs] or listed_in(options.folder)
        tried = list(alarm_counts(options.folder, paths))
    counts = [count for count in tried if count is not None]
    flagged = sum(map(bool, counts))
    print(f"{len(counts)} of {len(tried)} finished; {flagged} got {sum(counts)} findings")


if __name__ == "__main__":
    main()
