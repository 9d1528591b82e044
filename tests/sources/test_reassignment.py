"""A variable that is given a start value and then updated in a loop."""

import pytest

from nbdebug.run.selection import Watch
from tests.support import record_source

START = "import numpy as np\ndef f(a):\n    return a - 1\nw = np.ones(2) * 2\nfor _ in range(4):\n"
UPDATES = {"w = w - 1": "w_1", "w -= 1": "w_1", "w = f(w)": "f/Sub"}


@pytest.mark.parametrize(("update", "name"), UPDATES.items())
def test_the_variables_name_finds_the_loops_values(update, name):
    program = f"{START}    {update}"
    run, _ = record_source(program, watches=(Watch("w$"),))
    assert [t.value[0] for t in run.tensors()] == [2, 1, 0, -1, -2]
    assert len(run.tensors(node_name_filter="w$")) == 5
    with pytest.raises(IndexError, match=rf"Did you mean {name}:0\[3\]"):
        run["w:0[3]"]
    stopped, _ = record_source(program, till_filter_pass="min<0", node_name_filter="w$")
    assert stopped.stop.step == 2


def test_a_store_takes_no_name_from_the_variable():
    run, _ = record_source("import numpy as np\nt = np.zeros(3)\nt[1:] = t[:2] * 2\nt = t + 1")
    assert list(run.nodes) == ["t", "t/GetItem", "t/Mul", "t/SetItem", "t_1"]
