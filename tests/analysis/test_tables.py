"""The verdict on pandas' and xarray's tables, and on sparse matrices."""

import json
import re

import pytest

import nbdebug
from nbdebug.analysis.coverage import coverage
from nbdebug.analysis.faults import words
from tests.support import DATA, record_source

pytest.importorskip("pandas")
pytest.importorskip("xarray")
pytestmark = pytest.mark.filterwarnings("ignore")

PROGRAMS = DATA / "tables"
EXPECTED = json.loads((PROGRAMS / "expected.json").read_text("utf-8"))
START = """\
import io, numpy as np, pandas as pd, xarray as xr
from scipy import sparse
sales = pd.DataFrame({"shop": ["a", "b", "c", "a", "b", "c"], "day": [1, 1, 1, 2, 2, 2],
                      "units": [4, 0, 2, 5, 0, 1], "takings": [8., 0., 5., 9., 3., 2.],
                      "rating": [4., np.nan, 3., 5., 2., np.nan]})
shops = pd.DataFrame({"shop": ["a", "b", "c"], "area": [10., 20., 40.], "town": ["x", "x", "y"]})
grid = xr.DataArray(np.arange(12.).reshape(3, 4), coords={"y": [1, 2, 3], "x": [.1, .2, .3, .4]})
"""


def cases_in(name):
    _, *cases = ("\n" + (PROGRAMS / name).read_text("utf-8")).split("\n## ")
    return dict(case.split("\n", 1) for case in cases)


FAULTS, HEALTHY = cases_in("faulty.txt"), cases_in("healthy.txt")


def alarms(run):
    return [finding for finding in nbdebug.diagnose(run) if finding.severity != "note"]


def text_of(finding):
    return f"{finding.title} {finding.message} {finding.remedy}"


@pytest.mark.parametrize("name", EXPECTED)
def test_a_program_gets_its_label(name):
    run, label = record_source((PROGRAMS / f"{name}.py").read_text("utf-8"))[0], EXPECTED[name]
    found = [(finding.kind, finding.line) for finding in alarms(run)]
    assert found == ([] if label["kind"] == "healthy" else [(label["kind"], label["line"])])
    assert run.unchecked == []


@pytest.mark.parametrize("name", FAULTS)
def test_a_fault_is_found_on_its_line(name, tmp_path):
    text = FAULTS[name]
    (label,), parts = re.findall("# <- (.*)", text), re.findall("# says (.*)", text)
    run = record_source(START + text)[0]
    line = next(n for n, code in enumerate((START + text).split("\n"), 1) if "# <- " in code)
    found = alarms(run)
    assert [(f"{f.severity} {f.kind}", f.line) for f in found] == [(label, line)], found
    assert [part for part in parts if part not in text_of(found[0])] == [], text_of(found[0])
    nbdebug.save_run(run, tmp_path / "run")
    saved = alarms(nbdebug.load_run(tmp_path / "run"))
    assert [(f.severity, f.kind, f.line, f.labels) for f in saved] == [
        (f.severity, f.kind, f.line, f.labels) for f in found
    ]


@pytest.mark.parametrize("name", HEALTHY)
def test_healthy_code_gets_no_alarm(name):
    run = record_source(START + HEALTHY[name])[0]
    assert list(map(text_of, alarms(run))) == []
    assert run.unchecked == []


@pytest.mark.parametrize("name", [*FAULTS, *HEALTHY])
def test_looking_at_the_tables_changes_no_finding(name):
    text = START + (FAULTS | HEALTHY)[name]
    run, namespace = record_source(text)
    frames = [
        key for key, value in namespace.items() if type(value).__name__ in ("DataFrame", "Series")
    ]
    looks = "".join(
        f"\nprint({key}.head(), {key}.isna().sum(), {key}.describe())" for key in frames
    )
    with_looks = record_source(text + looks)[0]
    assert [(f.severity, f.kind, f.line) for f in alarms(with_looks)] == [
        (f.severity, f.kind, f.line) for f in alarms(run)
    ]


def test_gaps_that_came_with_the_data_or_by_design_are_not_even_notes():
    text = (
        "d = sales.rating.diff().rolling(2).mean(); wide = sales.pivot(index='day', columns='shop')"
    )
    assert nbdebug.diagnose(record_source(START + text)[0]) == []


def test_a_finding_has_its_labels():
    text = "out = sales.set_index('day').merge(shops[:1], on='shop', how='left')"
    (finding,) = alarms(record_source(START + text)[0])
    assert finding.labels == {"columns": ["area", "town"], "rows": ["1", "2", "4"]}
    assert finding.evidence["mismatch"]["keys"] == [["'b'", 2], ["'c'", 2]]


def test_a_grouping_says_how_many_rows_it_leaves_out():
    (note,) = nbdebug.diagnose(record_source(START + "t = sales.groupby('rating').units.sum()")[0])
    assert (note.severity, note.kind, note.count) == ("note", "dropped_rows", 2)


@pytest.mark.parametrize(
    "use", ["out['area'].astype(int)", "__import__('scipy.linalg').linalg.pinv(out[['area']])"]
)
def test_an_exception_is_traced_to_the_merge_that_made_its_gaps(use):
    with pytest.raises(ValueError):
        record_source(START + f"out = sales.merge(shops[:2], how='left')\n{use}")
    (finding,) = alarms(nbdebug.last_run())
    assert finding.kind == "exception"
    assert (finding.causes[0].kind, finding.causes[0].expression[:11]) == ("nan", "sales.merge")


def test_another_error_is_not_blamed_on_gaps():
    with pytest.raises(KeyError):
        record_source(START + "sales['ratings']")
    assert [cause.kind for f in alarms(nbdebug.last_run()) for cause in f.causes] == ["origin"]


def test_a_fault_in_a_late_pass_is_found_among_inherited_gaps():
    text = "for k in range(30):\n    r = sales.rating.shift() / (sales.takings + (k != 20))"
    (finding,) = alarms(record_source(START + text)[0])
    assert (finding.kind, finding.step) == ("inf", 20)


def test_gaps_from_a_store_to_an_attribute_get_a_note():
    (note,) = nbdebug.diagnose(record_source(START + "shops.area = pd.Series([1.], [9])")[0])
    assert (note.severity, note.labels["columns"]) == ("note", ["area"])


def test_calls_into_a_library_are_checked_by_their_results():
    run = record_source(START + "sales = sales.assign(units=sales.units * 2)")[0]
    assert any(
        re.fullmatch("Calls into .*`pandas`.* were checked only by their results.", sentence)
        for sentence in coverage(run)
    )


def test_a_label_is_quoted_one_way_and_as_short_as_its_dtype_allows():
    labels = '{"y": np.float32([60.1]), "x": ["a", "b"]}'
    run = record_source(f"{START}a = xr.DataArray([[1., 0.]], {labels})\nratio = a / a")[0]
    (finding,) = alarms(run)
    assert finding.labels["rows"] == ["y=60.1, x='b'"]
    assert words.position(run.tensor("ratio:0"), (0, 1)) == "`y=60.1, x='b'`"


def test_a_near_match_has_the_digits_that_tell_float32_from_float64():
    program = "narrow = grid.assign_coords(x=grid.x.astype('f4'))\ngrid.reindex_like(narrow)"
    (finding,) = alarms(record_source(START + program)[0])
    assert finding.title.startswith("No match for all labels")
    assert "no entry for `0.1`, `0.2`, `0.3` and 1 more" in finding.message
    assert "`0.10000000149011612` nearly matches `0.1`" in finding.message


def test_a_repeated_key_is_told_by_its_rows():
    program = "twice = shops.iloc[[0, 0, 1, 2]]\nsales.merge(twice, on='shop')"
    (finding,) = alarms(record_source(START + program)[0])
    assert finding.message.startswith(
        "In `twice`, 2 identical rows have `'a'` as their `shop`. So do 2 rows of `sales`."
    )
