"""An interrupt at any moment of a recording leaves plain code and a Run.

The moments are counted in calls and not in seconds, so that each can be had again.
"""

import contextlib
import random
import signal
import sys

import numpy as np
import pytest

import nbdebug
from nbdebug.instrument.table import mark_of
from nbdebug.recorder import active
from nbdebug.recording import Recording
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
PHASES = {"__enter__": "opening", "main": "running", "__exit__": "closing"}
INTERRUPTS = {"opening": 30, "running": 100, "closing": 70}


class Interrupter:
    """Counts the calls and returns in each phase, and sends SIGINT at one of them."""

    def __init__(self, program, moment=None):
        starts = Recording.__enter__, program["main"], Recording.__exit__
        self.starts = {(f.__code__.co_filename, f.__qualname__): PHASES[f.__name__] for f in starts}
        self.moment, self.phase, self.counts = moment, None, dict.fromkeys(INTERRUPTS, 0)
        self.place = None

    def __call__(self, frame, event, _):
        code = frame.f_code
        if event == "call":
            self.phase = self.starts.get((code.co_filename, code.co_qualname), self.phase)
        # Python looks for signals as a function starts, and after a call into C.
        if self.phase and event in ("call", "c_return") and code.co_filename != __file__:
            self.counts[self.phase] += 1
            if (self.phase, self.counts[self.phase]) == self.moment:
                self.place = f"{self.moment}: {event} in {code.co_qualname}, line {frame.f_lineno}"
                signal.raise_signal(signal.SIGINT)

    def record(self, main):
        sys.setprofile(self)
        try:
            nbdebug.record(main)
        finally:
            sys.setprofile(None)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("phase", INTERRUPTS)
def test_an_interrupt_leaves_plain_code_and_a_run(phase, request):
    before = signal.signal(signal.SIGINT, signal.default_int_handler)  # it may have been ignored
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, before))
    program = run_source(PROGRAM, {"__name__": "__main__", "made": []})
    main, made, limit = program["main"], program["made"], sys.getrecursionlimit()
    functions = [main, program["layer"], program["Model"].step]
    own = [function.__code__ for function in functions]
    for _ in range(2):  # the first fills caches
        (counter := Interrupter(program)).record(main)
    whole = nbdebug.last_run().execution_count
    rng, landed = random.Random(phase), 0
    while landed < INTERRUPTS[phase]:
        interrupter = Interrupter(program, (phase, rng.randint(1, counter.counts[phase])))
        made.clear()
        set_last_run(None)
        with contextlib.suppress(KeyboardInterrupt):
            interrupter.record(main)
            assert interrupter.place is None, f"this was swallowed: {interrupter.place}"
        landed += (place := interrupter.place) is not None
        assert [function.__code__ for function in functions] == own, place
        assert not any(mark_of(function.__code__) for function in made), place
        assert (active.recorder, sys.getrecursionlimit()) == (None, limit), place
        assert signal.getsignal(signal.SIGINT) is signal.default_int_handler, place
        run = nbdebug.last_run()
        assert run is not None, place
        assert (run.unseen, run.execution_count <= whole) == ([], True), place
        assert phase != "closing" or run.execution_count == whole, place
        assert {finding.kind for finding in nbdebug.diagnose(run)} <= {"inf", "nan"}, place
        for tensor in run.tensors():
            assert tensor.value is None or tensor.health.inf == np.isinf(tensor.value).sum(), place
    assert nbdebug.record(main).execution_count == whole
