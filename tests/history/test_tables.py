"""`why` on tables whose gaps cross cells."""

import pytest
from IPython.core.error import UsageError

from nbdebug import why

pytest.importorskip("pandas")

DATA = """import pandas as pd
orders = pd.DataFrame({"note": [None, "a", None], "key": ["x ", "y", "y"], "n": [1.0, 2.0, 3.0]})
rates = pd.DataFrame({"key": ["x", "y"], "rate": [0.1, 0.2]})"""
MERGE = 'orders.merge(rates, on="key", how="left")'


@pytest.fixture
def joined(notebook):
    notebook(DATA, f"joined = {MERGE}", "kept = joined[joined.n > 0]")
    return notebook


def told(findings):
    return [(finding.severity, finding.labels.get("columns")) for finding in findings]


def test_missing_data_is_a_calm_note(joined):
    (finding,) = why(joined["kept"], "note")
    assert (finding.severity, finding.line, finding.remedy) == ("note", 2, "")
    printed = joined('%tfdbg why kept["note"]')
    assert printed.startswith("Missing data from `pd.DataFrame(")
    assert "spoil" not in printed


def test_gaps_by_design_are_a_calm_note(joined):
    joined("lag = orders.n.shift()", "twice = lag * 2")
    (finding,) = why(joined["twice"])
    assert finding.severity == "note"
    assert finding.title == "Gaps that `orders.n.shift()` leaves by design"


def test_a_finding_comes_before_missing_data(joined):
    assert told(why(joined["kept"])) == [("warning", ["rate"]), ("note", ["note"])]


def test_expected_gaps_do_not_crowd_out_a_fault(joined):
    joined("more = kept.assign(a=kept.n.shift(), b=kept.n.diff(), c=(kept.n - 1) / (kept.n - 1))")
    found = [(finding.severity, finding.expression) for finding in why(joined["more"])]
    assert found[:2] == [("fault", "(kept.n - 1) / (kept.n - 1)"), ("warning", MERGE)]


def test_a_merge_is_found_after_many_columns_of_missing_data(notebook):
    notebook(DATA, "orders = pd.DataFrame({f'c{i}': [None, 1, 2] for i in range(20)}).join(orders)")
    notebook(f"joined = {MERGE}", "kept = joined[joined.n > 0]")
    assert why(notebook["kept"])[0].expression == MERGE


@pytest.mark.parametrize(
    ("use", "severity"),
    [("to_numpy()", "note"), ("to_numpy().sum()", "warning"), ("mean(skipna=False)", "warning")],
)
def test_missing_data_is_a_warning_once_it_spoils_a_result(notebook, use, severity):
    notebook("import pandas as pd\ns = pd.Series([1.0, None])", "t = s * 2", f"result = t.{use}")
    assert [finding.severity for finding in why(notebook["result"])] == [severity]


@pytest.mark.parametrize("last", ["means * 2", "means.mean(skipna=False)", "means.values.mean()"])
def test_a_merge_is_followed_through_a_grouping(joined, last):
    joined('means = kept.groupby("key")["rate"].mean()', f"result = {last}")
    (finding,) = why(joined["result"])
    assert (finding.expression, finding.labels) == (MERGE, {"columns": ["rate"], "rows": ["0"]})
    assert 'kept.groupby("key")["rate"].mean()' in [stage.expression for stage in finding.route]


def test_a_mean_that_skips_gaps_has_none(joined):
    joined('means = kept.groupby("key")["rate"].mean()', "mean = means.mean()")
    skipped, finding = why(joined["mean"])
    assert (skipped.severity, skipped.expression) == ("warning", MERGE)
    assert (finding.severity, finding.expression) == ("note", "means.mean()")


def test_a_named_aggregate_leads_to_its_own_column(joined):
    joined('table = kept.groupby("key").agg(r=("rate", "mean"), first=("note", "first"))')
    assert told(why(joined["table"], "r")) == [("warning", ["rate"])]
    assert told(why(joined["table"], "first")) == [("note", ["note"])]


def test_a_column_may_be_given_as_an_attribute(joined):
    assert joined("%tfdbg why kept.rate").startswith("Warning: No match for 1 of 3 rows")
    with pytest.raises(UsageError, match="Try `why kept`"):
        joined.shell.run_line_magic("tfdbg", 'why kept.loc[0, "rate"]')


@pytest.mark.parametrize("budget", ["256MB", "100KB"])
def test_a_table_that_has_died_still_explains_what_was_made_of_it(notebook, budget):
    notebook(f"%config GraphRun.budget = '{budget}'", DATA, f"joined = {MERGE}")
    notebook("rate = joined['rate'] * 2\ndel joined\nfor _ in range(40): np.ones(9_000) + 1")
    notebook(f"joined = {MERGE}", "del joined", f"joined = {MERGE}")
    assert [finding.expression for finding in why(notebook["rate"])] == [MERGE]


def test_no_trail_is_kept_for_a_table_that_died_unread(notebook):
    notebook(DATA, f"joined = {MERGE}", "alias = [joined]")
    alive = notebook.history.holdings[id(notebook["joined"])]
    notebook(f"other = {MERGE}")
    dead = notebook.history.holdings[id(notebook["other"])]
    notebook("del joined, other", f"joined = {MERGE}", f"other = {MERGE}")
    assert alive.trails and not dead.trails
