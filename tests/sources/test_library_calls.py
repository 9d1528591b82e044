"""What a library does to the program's arrays, out of the recorder's sight."""

import types

import numpy as np
import pytest

import nbdebug
from tests.support import record_source

LIBRARY = """import numpy as np
class Buffer:
    def __init__(self):
        self.data = np.ones(2)
    def grow(self):
        self.data.resize(2 * len(self.data))
    def transposed(self):
        return self.data.T
def spoil(a, at):
    a[at] = np.nan
"""


library = types.ModuleType("library")  # with no source, so that each call is one node
exec(LIBRARY, vars(library))


def recorded(text):
    return record_source(text, {"np": np, "library": library})[0]


def test_it_can_resize_an_array_that_the_program_has_read():
    try:
        library.Buffer().grow()
    except ValueError:
        pytest.skip("this NumPy and Python refuse it with no recording too")
    run = recorded("b = library.Buffer()\nfor _ in range(3):\n    y = b.data + 1\n    b.grow()")
    assert [tensor.shape for tensor in run.tensors_by_node["y"]] == [(2,), (4,), (8,)]
    assert run["y:0[2]"].tolist() == [2, 2, 1, 1, 1, 1, 1, 1]


def test_its_view_of_an_array_that_it_holds_allocates_nothing():
    """This is told by counting references, which each version of Python does in its own way."""
    run = recorded(
        "b = library.Buffer()\nview = b.transposed()\nfresh = np.reshape([1.0] * 4, (2, 2))"
    )
    assert [run.nodes[name].totals.allocated_bytes for name in ("view", "fresh")] == [0, 32]


@pytest.mark.parametrize("size", [1_000, 1_000_000])
def test_a_nan_that_it_writes_is_not_blamed_on_the_next_reader(size):
    run = recorded(f"a = np.ones({size})\nlibrary.spoil(a, 123)\ntotal = a.sum()")
    finding = nbdebug.diagnose(run)[0]
    assert (finding.kind, finding.line) == ("nan", 2)


@pytest.mark.parametrize(
    ("call", "is_write"),
    [
        ("np.cumsum(a, **{'out': a})", True),
        ("np.add(a, 1, **{'out': a})", True),
        ("np.asarray(a, **{})", False),
        ("a.astype(float, **{'copy': False})", False),
    ],
)
def test_an_array_that_comes_back_from_a_call_with_options_may_be_unwritten(call, is_write):
    run = recorded(f"a = np.ones(3)\n{call}\nb = a * 2")
    assert (run.nodes["b"].inputs != ("a:0",)) == is_write


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("arguments", ["a, b, c", "a, b, out=c", "a, b, **options"])
@pytest.mark.parametrize("maker", ["ones", "empty"])
def test_an_out_is_written_and_is_no_operand_however_it_is_given(arguments, maker):
    start = f"a, b, c = np.zeros(3), np.zeros(3), np.{maker}(3); options = dict(out=c)"
    run = recorded(f"{start}\nnp.divide({arguments})\nd = c + 1")
    [finding] = nbdebug.diagnose(run)
    assert (finding.kind, finding.line) == ("nan", 2)
    assert "the divisor `b` is zero" in finding.message
