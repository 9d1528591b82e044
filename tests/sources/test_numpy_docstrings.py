"""NumPy's own examples, read from the installed package, give the same results when recorded."""

import builtins
import re

import pytest

from nbdebug.recorder.options import RecordOptions
from nbdebug.recording import Recording
from tests.docstrings import examples_in, run_example

OWNERS = [
    *("numpy", "numpy:ndarray", "numpy:ufunc", "numpy:matrix", "numpy.linalg", "numpy.fft"),
    *("numpy.ma", "numpy.ma:MaskedArray", "numpy.random", "numpy.random:Generator"),
    *("numpy.strings", "numpy.lib.stride_tricks", "numpy.lib.recfunctions", "numpy.lib.scimath"),
    *("numpy.polynomial.polynomial", "numpy.polynomial.chebyshev"),
]
# Files, plots, clocks, addresses, uninitialised memory, lasting settings, and examples that are
# slow on purpose.
LEFT_OUT = re.compile(
    r"plt\b|matplotlib|open\(|[tT]emp(file|orary)|\.save|tofile|memmap|DataSource|timeit|ctypes"
    r"|empty|np\.(nd|rec)array\(|masked_all|'(now|today)'|__array_interface__|\.data\b.*hex"
    r"|show_(config|runtime)|setbufsize|seterrcall|set_default_printstyle|\.test\(|get_include"
    r"|SeedSequence\(\)|(PCG64|MT19937|Philox|SFC64|DXSM)\(\)|1e[6-9]|10\*\*[6-9]|\bids?\("
    r"|np\.info|max_work|for iteration in range"
)


@pytest.mark.parametrize("owner", OWNERS)
def test_examples_give_the_same_results(owner, monkeypatch):
    monkeypatch.setattr(builtins, "_", None, raising=False)  # printing a value sets it
    examples = examples_in(owner, LEFT_OUT)
    plain = {name: run_example(*example, None) for name, example in examples.items()}
    with Recording(RecordOptions()) as recording:
        recorded = {name: run_example(*example, recording) for name, example in examples.items()}
    assert [name for name in examples if recorded[name] != plain[name]] == []
    assert recording.run.execution_count >= len(examples) > 0


def test_there_are_hundreds_of_examples():
    assert sum(len(examples_in(owner, LEFT_OUT)) for owner in OWNERS) > 700
