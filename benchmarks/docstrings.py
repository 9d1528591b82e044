"""The verdict on each example in a library's docstrings, recorded in this process."""

import contextlib
import os
import re
import signal
import tempfile
import time
import traceback

import matplotlib.pyplot as plt

import nbdebug
from nbdebug.recorder.options import RecordOptions
from nbdebug.recording import Recording
from tests.docstrings import examples_in, run_example

# Those that use the network, files, other processes or the keyboard, or change NumPy's settings.
LEFT_OUT = re.compile(
    r"datasets|https?:|urlopen|DataSource|open\(|[tT]emp(file|orary)|\.save|\.load\(|tofile|memmap"
    r"|\bos\.|workers|[pP]ool|Executor|timeit|ctypes|input\(|[aA]nimation|\.test\(|np\.info"
    r"|setbufsize|set_default_printstyle|special\.seterr"
)
EXAMPLE_SECONDS = 3
VERDICT_SECONDS = 0.5


class TooSlow(BaseException):
    pass


def _give_up(*_):
    raise TooSlow


def recorded(text, file):
    signal.signal(signal.SIGPROF, _give_up)
    signal.setitimer(signal.ITIMER_PROF, EXAMPLE_SECONDS)
    try:
        with Recording(RecordOptions()) as recording:
            run_example(text, file, recording)
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        plt.close("all")
    return recording.run


def remarks_on(run):
    """Its faults and warnings; and what went unchecked, and whether the verdict was slow."""
    start = time.process_time()
    findings = nbdebug.diagnose(run)
    seconds = time.process_time() - start
    alarms = [
        f"{f.severity} {f.kind}, line {f.line}: {f.title}. {f.message} {f.remedy}"
        for f in findings
        if f.severity != "note"
    ]
    others = [f"unchecked, line {gap.line}: {gap.what}, {gap.reason}" for gap in run.unchecked]
    return alarms, others + [f"the verdict took {seconds:.1f} s"] * (seconds > VERDICT_SECONDS)


def alarm_counts(modules):
    """Print the remarks on each example. Yields its count of alarms, or None if it failed."""
    os.environ["NBDEBUG_STRICT"] = "1"
    plt.switch_backend("Agg")
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        for module in modules:
            for name, example in examples_in(module, LEFT_OUT).items():
                try:
                    alarms, others = remarks_on(recorded(*example))
                except TooSlow:
                    alarms, others = None, [f"did not finish in {EXAMPLE_SECONDS} s"]
                except Exception:
                    alarms, others = None, traceback.format_exc().splitlines()
                if remarks := [*(alarms or []), *others]:
                    print(f"{module}.{name}", *remarks, sep="\n    ", flush=True)
                yield None if alarms is None else len(alarms)
