"""An interrupt at any moment of a recording leaves plain code and a Run.

The moments are counted in calls and not in seconds, so that each can be had again.
"""

import contextlib
import gc
import inspect
import random
import signal
import sys

import numpy as np
import pytest

import nbdebug
from nbdebug.instrument.table import mark_of
from nbdebug.recorder import active
from nbdebug.run.active import set_last_run
from tests.support import run_source

PROGRAM = """import numpy as np
def layer(v):
    return np.tanh(v @ v)
class Model:
    def step(self, w):
        made.append(lambda u: u * 0.5)
        return made[-1](layer(w))
def main():
    w, model = np.eye(3), Model()
    for step in range(4):
        w = model.step(w) + sum(k * w[0, 0] for k in range(2))
        for e in w[0]:
            w[1, 1] = np.log(e - e)
        w[1, 1] = 1
"""
PHASES = {"Recording.__enter__": "opening", "main": "running", "Recording.__exit__": "closing"}
INTERRUPTS = {"opening": 60, "running": 80, "closing": 60}


class Interrupter:
    """Counts the calls and returns in each phase, and sends SIGINT at one of them."""

    def __init__(self, moment=None):
        self.moment, self.phase, self.counts = moment, None, dict.fromkeys(INTERRUPTS, 0)
        self.place, self.compilations, self.error_states = None, [], []

    def __call__(self, frame, event, callee):
        code = frame.f_code
        if event == "call":
            self.phase = PHASES.get(code.co_qualname, self.phase)
        # Python looks for signals as a function starts, and after a call into C.
        # A generator's "call" may be its finalizer's, where it does not.
        starts = event == "call" and not code.co_flags & inspect.CO_GENERATOR
        if self.phase and (starts or event == "c_return") and code.co_filename != __file__:
            self.counts[self.phase] += 1
            if callee is compile:
                self.compilations.append((self.phase, self.counts[self.phase]))
            if code.co_qualname.startswith("errstate."):
                self.error_states.append((self.phase, self.counts[self.phase]))
            if (self.phase, self.counts[self.phase]) == self.moment:
                self.place = f"{self.moment}: {event} in {code.co_qualname}, line {frame.f_lineno}"
                signal.raise_signal(signal.SIGINT)

    def record(self, main):
        sys.setprofile(self)
        try:
            nbdebug.record(main)
        finally:
            sys.setprofile(None)


@pytest.fixture(autouse=True)
def interruptible():
    before = signal.signal(signal.SIGINT, signal.default_int_handler)  # it may have been ignored
    # A collection runs JAX's callback and earlier tests' finalizers, which swallow an interrupt.
    gc.disable()
    yield
    gc.enable()
    signal.signal(signal.SIGINT, before)


def new_program():
    """One that has not been rewritten yet, so that an interrupt can land in that work too."""
    return run_source(PROGRAM, {"__name__": "__main__", "made": []})


def uninterrupted():
    for _ in range(2):  # the first loads modules
        (counter := Interrupter()).record(new_program()["main"])
    return counter, nbdebug.last_run().execution_count


def assert_recovers(moment, whole):
    """False if the recording ended before that moment."""
    program, limit = new_program(), sys.getrecursionlimit()
    functions = [program["main"], program["layer"], program["Model"].step]
    own = [function.__code__ for function in functions]
    interrupter, error_state = Interrupter(moment), np.geterr()
    set_last_run(None)
    with contextlib.suppress(KeyboardInterrupt):
        interrupter.record(program["main"])
        assert interrupter.place is None, f"this was swallowed: {interrupter.place}"
        return False
    place, run = interrupter.place, nbdebug.last_run()
    assert [function.__code__ for function in functions] == own, place
    assert not any(mark_of(function.__code__) for function in program["made"]), place
    assert (active.recorder, sys.getrecursionlimit()) == (None, limit), place
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler, place
    assert np.geterr() == error_state, place
    assert run is not None, place
    assert (run.unseen, run.execution_count <= whole) == ([], True), place
    assert moment[0] != "closing" or run.execution_count == whole, place
    assert {finding.kind for finding in nbdebug.diagnose(run)} <= {"inf", "nan"}, place
    for tensor in run.tensors():
        assert tensor.value is None or tensor.health.inf == np.isinf(tensor.value).sum(), place
    again = nbdebug.record(program["main"])
    assert (again.unseen, again.execution_count) == ([], whole), place
    return True


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("phase", INTERRUPTS)
def test_an_interrupt_leaves_plain_code_and_a_run_and_spoils_no_later_one(phase):
    counter, whole = uninterrupted()
    rng, landed = random.Random(phase), 0
    earliest = 2 if phase == "opening" else 1  # at the first, no recording has begun
    while landed < INTERRUPTS[phase]:
        # Evenly in the logarithm for half of them, since a phase is at its frailest as it begins.
        count = counter.counts[phase]
        at = rng.randint(1, count) if landed % 2 else round(count ** rng.random())
        landed += assert_recovers((phase, max(at, earliest)), whole)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_an_interrupt_as_source_is_compiled_spoils_no_later_recording():
    """These are few of the moments, but much of the time."""
    counter, whole = uninterrupted()
    assert len(counter.compilations) > 1
    for moment in counter.compilations:
        assert assert_recovers(moment, whole)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_an_interrupt_in_a_check_does_not_leave_numpys_warnings_silenced():
    counter, whole = uninterrupted()
    assert len(counter.error_states) > 10
    for moment in counter.error_states[:30]:
        assert_recovers(moment, whole)
