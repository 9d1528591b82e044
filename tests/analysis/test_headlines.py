"""The all-clear is given only over values that were checked."""

import pytest

import nbdebug
from nbdebug.analysis.coverage import coverage
from nbdebug.analysis.inspection import list_tensors
from nbdebug.display.static import verdict_html
from nbdebug.display.text import verdict_text
from nbdebug.display.views.verdict import run_verdict
from nbdebug.run.model import Unchecked
from tests.support import example, record_source

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

HEALTHY = "import numpy as np\nx = np.ones(3) * 2\n"


def with_gaps(text, *whats):
    run, _ = record_source(text)
    [file] = run.sources
    run.unchecked = [Unchecked(what, 3, file, 2, "it has no adapter") for what in whats]
    return run


def words_of(run):
    return " ".join(verdict_text(run_verdict(run)).split())


def test_a_complete_check_gets_the_all_clear():
    [card] = run_verdict(record_source(HEALTHY)[0]).cards
    assert (card.tone, card.title) == ("clean", "No faults found")


def test_a_gap_is_named_counted_and_placed():
    run = with_gaps(HEALTHY, "pandas.Series")
    [card], [file] = run_verdict(run).cards, run.sources
    assert (card.tone, card.title) == ("info", "No faults found in what was checked")
    assert card.sentences[0] == (
        f"Not checked: `pandas.Series`, 3 times, first in {file}, line 2: it has no adapter."
    )


def test_a_gap_is_told_beside_a_finding():
    text = words_of(with_gaps(HEALTHY + "y = np.log(-x)", "torch.Tensor"))
    assert text.startswith("Fault: First NaN")
    assert "Not checked: `torch.Tensor`" in text


def test_many_gaps_are_all_named():
    run = with_gaps(HEALTHY, *(f"lib.Type{number}" for number in range(6)))
    assert "Nor: `lib.Type3`, `lib.Type4`, `lib.Type5`" in words_of(run)
    assert "lib.Type5</code>, 3 times" in verdict_html(run_verdict(run))


def test_code_that_was_not_rewritten_is_a_gap():
    run, _ = record_source(HEALTHY + "exec('y = x / 0')")
    assert words_of(run).startswith("No faults found in what was checked Not checked:")


def test_a_library_that_returns_arrays_is_no_gap():
    run, _ = record_source(HEALTHY + "import scipy.special\ny = scipy.special.softmax(x)")
    text = words_of(run)
    assert text.startswith(f"No faults found Checked {run.execution_count} operations")
    assert "`scipy` were checked only by their results" in text
    assert "--include" not in text


def test_a_comparison_says_what_it_did_not_see(capsys):
    a, b = (with_gaps(HEALTHY, "pandas.DataFrame") for _ in "ab")
    nbdebug.show(nbdebug.compare(a, b))
    text = capsys.readouterr().out
    assert text.startswith("No difference in what was recorded")
    assert text.count("Not compared: `pandas.DataFrame`") == 1


def test_a_filter_says_what_it_did_not_see():
    rows = list_tensors(with_gaps(HEALTHY, "pandas.DataFrame"), tensor_filter="has_nan")
    assert any("`pandas.DataFrame`" in note for note in rows.notes)


def test_coverage_says_what_a_small_budget_hides():
    text = "import numpy as np\nx = np.ones(50_000) * 2"
    assert "--budget" in coverage(record_source(text, budget="100KB")[0])[-1]
    assert len(coverage(record_source(text)[0])) == 1


def test_a_profiled_run_claims_no_check():
    assert coverage(record_source(example("heat_rod"), profile=True)[0])[0].startswith("No values")


# xarray's Variable has no adapter, since it takes no weak reference.
UNREAD = HEALTHY + "import xarray as xr\nzero = xr.Variable('i', x * 0)\nratio = zero / zero"


def test_a_nan_in_a_type_that_is_not_read_gets_no_all_clear():
    said = words_of(record_source(UNREAD)[0])
    assert said.startswith("No faults found in what was checked Not checked:")
    assert "xarray.Variable`, " in said
    assert ", line " in said


def test_a_filter_that_passed_nothing_says_what_it_tested():
    run, _ = record_source(UNREAD, till_filter_pass="has_nan")
    assert run.notes == ["No tensor that was checked passed has_nan."]


@pytest.mark.parametrize("line", ["y = image + image", "image *= 2"])
def test_a_wrap_is_found_in_a_large_image(line):
    run, _ = record_source(f"{HEALTHY}image = np.full((6000, 3000), 200, np.uint8)\n{line}")
    assert words_of(run).startswith("Fault: uint8 wraps round")


def test_an_op_on_an_unchecked_operand_is_not_called_the_origin():
    [finding] = nbdebug.diagnose(record_source(UNREAD + "\ntotal = np.dot(x, ratio)")[0])
    assert finding.title.startswith("NaN arrives in `np.dot(x, ratio)`")
    assert "operand was not checked, and may have held it" in finding.message
