import numpy as np
import pytest

import nbdebug
from nbdebug.run.errors import InputError

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def faulty():
    return np.zeros(2) / np.zeros(2)


def doubtful():
    w = np.zeros(3)
    best = w
    w += 1
    print(best, w)


def guarded():
    x = np.arange(3.0)
    return np.where(x > 0, x / x, 0)


def test_a_fault_raises_with_its_verdict():
    with pytest.raises(
        AssertionError, match=r"(?s)Fault: First NaN.*np.zeros\(2\) / np.zeros\(2\)"
    ):
        nbdebug.assert_no_faults(nbdebug.record(faulty))


def test_a_warning_raises_unless_only_faults_are_asked_for():
    run = nbdebug.record(doubtful)
    nbdebug.assert_no_faults(run, fail_on="fault")
    with pytest.raises(AssertionError, match="Warning: "):
        nbdebug.assert_no_faults(run)


def test_a_note_passes():
    run = nbdebug.record(guarded)
    assert [finding.severity for finding in nbdebug.diagnose(run)] == ["note"]
    nbdebug.assert_no_faults(run)


@pytest.mark.parametrize(
    ("function", "options"),
    [(lambda: 1 + 1, {}), (faulty, {"profile": True}), (faulty, {"no_debug": True})],
)
def test_a_run_that_checked_nothing_does_not_pass(function, options):
    with pytest.raises(AssertionError, match="checked no value"):
        nbdebug.assert_no_faults(nbdebug.record(function, **options))


def test_a_run_that_an_exception_ended_does_not_pass():
    with pytest.raises(KeyError):
        nbdebug.record(lambda: {}[guarded().size])
    with pytest.raises(AssertionError, match="KeyError"):
        nbdebug.assert_no_faults(nbdebug.last_run())


def test_only_a_run_is_taken():
    with pytest.raises(InputError, match="takes a Run, not a function"):
        nbdebug.assert_no_faults(faulty)
