"""Running a program's text, plain or recorded, for tests and benchmarks."""

import ast
import itertools
import linecache
import sys
import time
from contextlib import contextmanager
from pathlib import Path

from nbdebug.recorder.options import RecordOptions
from nbdebug.recording import Recording
from nbdebug.run.source import Source

DATA = Path(__file__).parent / "data"
EXAMPLES = sorted([*DATA.glob("programs/*.py"), *DATA.glob("workloads/*.py")])

_numbers = itertools.count()


def example(name):
    return next(path for path in EXAMPLES if path.stem == name).read_text(encoding="utf-8")


def ticking(nanos=1_000):
    """A clock that moves on at each reading, so that every op takes the same time."""
    return itertools.count(0, nanos).__next__


@contextmanager
def call_clock(**costs):
    """A clock that moves on by 500 ns for each Python call, or by the cost given for its name."""
    now = 0

    def charge(frame, event, callee):
        nonlocal now
        if event == "call":
            now += costs.get(frame.f_code.co_name, 500)
        elif event == "c_call":
            now += costs.get(callee.__name__, 0)

    before = sys.getprofile()
    sys.setprofile(charge)
    try:
        yield lambda: now
    finally:
        sys.setprofile(before)


def wait_until(holds):
    deadline = time.monotonic() + 60
    while not holds():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def register(text):
    """File a program's text as IPython files a cell's, and return its name."""
    file = f"<program {next(_numbers)}>"
    linecache.cache[file] = (len(text), None, text.splitlines(keepends=True), file)
    return file


def run_source(text, namespace=None, file=None):
    """Run a program plain, as an earlier cell is run. Returns its namespace."""
    namespace = {"__name__": "__main__"} if namespace is None else namespace
    exec(compile(text, file or register(text), "exec", dont_inherit=True), namespace)
    return namespace


def record_source(text, namespace=None, file=None, **options):
    """Record a program. Returns (run, namespace); after an exception use nbdebug.last_run()."""
    namespace = {"__name__": "__main__"} if namespace is None else namespace
    file = file or register(text)
    plain = compile(text, file, "exec", dont_inherit=True)
    with Recording(RecordOptions.from_keywords(**options), namespace) as recording:
        code = recording.code_for(ast.parse(text).body, plain, Source(file, text), "exec")
        exec(code, namespace)
    return recording.run, namespace
