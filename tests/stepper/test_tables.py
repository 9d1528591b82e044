"""Ops on tables are never replayed, and NumPy's beside them are."""

import numpy as np
import pytest

import nbdebug
from nbdebug.run.errors import InputError
from nbdebug.stepper.lifting import GuardError
from tests.support import record_source

pd = pytest.importorskip("pandas")

MIXED = """import numpy as np, pandas as pd
x = np.arange(4.0)
y = x + 1
frame = pd.DataFrame({"a": y, "b": list("abcd")})
column = frame["a"] * 2
z = column.to_numpy() + 1
total = frame.a.sum()
w = z * 3
"""


@pytest.fixture
def stepper():
    return nbdebug.Stepper.from_run(record_source(MIXED)[0])


def test_arrays_that_come_from_a_table_can_be_injected(stepper):
    stepper.inject("z", np.ones(4))
    assert stepper.cont("w").tolist() == [3] * 4


def test_a_changed_array_is_stopped_on_its_way_into_a_table(stepper):
    stepper.inject("x", np.zeros(4))
    assert stepper.cont("y").tolist() == [1] * 4
    with pytest.raises(GuardError, match="works on a DataFrame, which the stepper does not replay"):
        stepper.cont("w")


def test_a_write_to_memory_that_a_table_shares_is_not_missed():
    text = "x = np.ones(3)\ns = pd.Series(x, copy=False)\nk = np.ones(3)\nx += k\nt = s.sum() * 2"
    stepper = nbdebug.Stepper.from_run(record_source(text, {"np": np, "pd": pd})[0])
    stepper.inject("k", np.zeros(3))
    with pytest.raises(GuardError):
        stepper.cont("t")


@pytest.mark.parametrize(("name", "kind"), [("frame", "DataFrame"), ("column", "Series")])
def test_a_table_is_refused_with_the_nearest_array(stepper, name, kind):
    with pytest.raises(InputError, match=rf"{name} is a {kind}, .* The nearest array is "):
        stepper.inject(name, np.zeros(4))


@pytest.mark.parametrize("start", [nbdebug.Stepper.from_run, nbdebug.check_precision])
def test_a_run_of_tables_alone_is_refused(start):
    run = record_source("total = (s * 2).sum()", {"s": pd.Series([1.0])})[0]
    with pytest.raises(InputError, match=r"`s \* 2` on line 1 works on a Series"):
        start(run)


def test_check_precision_gives_no_all_clear_over_tables(capsys):
    nbdebug.show(nbdebug.check_precision(record_source(MIXED)[0]))
    printed = capsys.readouterr().out
    assert "in what was checked" in printed
    assert "Not checked: `pd.DataFrame(" in printed
