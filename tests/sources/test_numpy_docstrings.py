"""NumPy's own examples, read from the installed package, give the same results when recorded."""

import ast
import builtins
import doctest
import importlib
import re
import warnings

import numpy as np
import pytest

from nbdebug.recorder.options import RecordOptions
from nbdebug.recording import Recording
from nbdebug.run.source import Source
from tests.support import register
from tests.transparency import observing, variables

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


def examples_in(owner_name):
    module, _, member = owner_name.partition(":")
    owner = importlib.import_module(module)
    owner = getattr(owner, member) if member else owner
    found = {}
    with warnings.catch_warnings(action="ignore"):
        for name in getattr(owner, "__all__", None) or dir(owner):
            text = getattr(getattr(owner, name, None), "__doc__", None)
            try:
                parts = doctest.DocTestParser().get_examples(text if type(text) is str else "")
                source = "".join(part.source for part in parts)
                source = source.replace("default_rng()", "default_rng(0)")
                ast.parse(source)
            except (ValueError, SyntaxError):
                continue
            if source and not LEFT_OUT.search(source):
                found.setdefault(source, name)
    return {name: (source, register(source)) for source, name in sorted(found.items())}


def run_example(text, file, recording):
    """Statement by statement, printing each value, as at a prompt."""
    namespace, outcomes = {"__name__": "__main__", "np": np}, []
    source = Source(file, text)
    with warnings.catch_warnings(action="ignore"):
        plain = [
            (node, compile(ast.Interactive([node]), file, "single"))
            for node in ast.parse(text).body
        ]
    for node, code in plain:
        if recording:
            code = recording.code_for([node], code, source, "single")
        with observing() as seen:
            exec(code, namespace)
        outcomes.append(seen)
    return outcomes, variables(namespace)


@pytest.mark.parametrize("owner", OWNERS)
def test_examples_give_the_same_results(owner, monkeypatch):
    monkeypatch.setattr(builtins, "_", None, raising=False)  # printing a value sets it
    examples = examples_in(owner)
    plain = {name: run_example(*example, None) for name, example in examples.items()}
    with Recording(RecordOptions()) as recording:
        recorded = {name: run_example(*example, recording) for name, example in examples.items()}
    assert [name for name in examples if recorded[name] != plain[name]] == []
    assert recording.run.execution_count >= len(examples) > 0


def test_there_are_hundreds_of_examples():
    assert sum(len(examples_in(owner)) for owner in OWNERS) > 700
