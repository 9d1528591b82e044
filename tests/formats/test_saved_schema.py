"""The schema against the model, and files of every format that was ever written."""

import dataclasses
import typing

import numpy as np
import pytest

import nbdebug
from nbdebug.formats.saved_runs import archive, values
from nbdebug.formats.saved_runs.columns import TEXT
from nbdebug.formats.saved_runs.schema import SCHEMA
from nbdebug.formats.saved_runs.tables import Field, Table
from nbdebug.run import model
from nbdebug.run.errors import InputError
from tests.debugging import plain_loop, record_loop, tfdbg
from tests.support import DATA

SAVED = DATA / "saved"
RECORDS = {name: table for name, table in SCHEMA.items() if table.record}
# The first finding's severity and line.
FINDINGS = {
    "aliasing": ("warning", 5),
    "broadcast": ("fault", 5),
    "dead_units": ("fault", 3),
    "exception": ("fault", 4),
    "exploding": ("warning", 4),
    "inf": ("fault", 3),
    "int_overflow": ("fault", 3),
    "nan_graph": ("fault", 5),
    "promotion": ("warning", 3),
    "truncation": ("fault", 6),
}


def fields_of(kind):
    return getattr(kind, "_fields", None) or [field.name for field in dataclasses.fields(kind)]


@pytest.mark.parametrize("name", RECORDS)
def test_every_field_of_the_model_is_saved_or_listed_as_unsaved(name):
    table = RECORDS[name]
    listed = [*(field.python_name for field in table.fields), *table.unsaved]
    assert sorted(listed) == sorted(fields_of(table.record))
    hints = typing.get_type_hints(table.record)
    for field in table.fields:
        if typing.get_origin(hint := hints[field.python_name]) is typing.Literal:
            assert set(typing.get_args(hint)) <= set(field.kind.choices)


def test_every_record_of_the_model_has_a_table():
    classes = [kind for kind in vars(model).values() if isinstance(kind, type)]
    records = {k for k in classes if dataclasses.is_dataclass(k) or hasattr(k, "_fields")}
    assert records <= {table.record for table in SCHEMA.values()}


def test_every_tag_of_a_value_is_documented():
    assert [tag for tag in values.BUILDERS if f"`{tag}`" not in values.__doc__] == []


def test_what_the_checks_add_is_saved(tmp_path):
    run = record_loop()[0]
    run.unchecked = [model.Unchecked("pandas.DataFrame", 3, None, None, "it has no adapter")]
    run.events[0].variables = {"t": 0.5, "n": 3, "limit": -np.inf, "gap": -np.nan}
    nbdebug.save_run(run, tmp_path / "run")
    assert nbdebug.load_run(tmp_path / "run") == run


def test_a_later_revision_may_rename_in_python_and_add_a_field(tmp_path, monkeypatch):
    @dataclasses.dataclass
    class Ending:
        text: str
        error: str
        stack: tuple
        cause: str = "unknown"

    run = record_loop()[0]
    run.failure = model.Failure("ValueError", "too large")
    nbdebug.save_run(run, tmp_path / "old")
    later = Table(
        Ending,
        Field("type_name", TEXT, attribute="error"),
        Field("message", TEXT, attribute="text"),
        SCHEMA["failure"].fields[2],
        Field("cause", TEXT, since=archive.REVISION + 1),
    )
    with monkeypatch.context() as patch:
        patch.setitem(SCHEMA, "failure", later)
        patch.setattr(archive, "REVISION", archive.REVISION + 1)
        loaded = nbdebug.load_run(tmp_path / "old")
        assert loaded.failure == Ending("too large", "ValueError", ())
        assert nbdebug.load_run(SAVED / "version_1_exception.nbdebug").failure.error == "ValueError"
        loaded.failure.cause = "overflow"
        nbdebug.save_run(loaded, tmp_path / "new", source="all")
        assert nbdebug.load_run(tmp_path / "new").failure.cause == "overflow"
    with pytest.raises(InputError, match=r"new: .*newer nbdebug.*Upgrade"):
        nbdebug.load_run(tmp_path / "new")


@pytest.mark.parametrize("version", [1, 2])
def test_a_stopped_loop_still_opens(version):
    run, plain = nbdebug.load_run(SAVED / f"version_{version}.nbdebug"), plain_loop()
    assert (run.stop.filter_name, run.stop.step) == ("has_nan", 3)
    np.testing.assert_allclose(run["softmax/e:0[2]"], plain[2]["e"])
    assert nbdebug.diagnose(run)[0].expression == "np.log(w + 0.3)"
    assert "-> logs" in tfdbg(run, "ps")
    assert "softmax/e" in tfdbg(run, "lp")


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize("name", FINDINGS)
def test_a_file_still_gives_its_finding(version, name):
    """Events and their details are part of the format, as the verdict reads them by name."""
    run = nbdebug.load_run(SAVED / f"version_{version}_{name}.nbdebug")
    first = nbdebug.diagnose(run)[0]
    assert (first.kind, first.severity, first.line) == (
        name.removesuffix("_graph"),
        *FINDINGS[name],
    )
    assert run.tensors()[0].name in tfdbg(run, "lt --step all")
    assert nbdebug.profile(run, "op -step all -output none").root.children


def test_a_file_with_tables_still_opens_whole(tmp_path):
    pd = pytest.importorskip("pandas")
    pytest.importorskip("xarray")
    run = nbdebug.load_run(SAVED / "version_2_tables.nbdebug")
    first = nbdebug.diagnose(run)[0]
    assert (first.kind, first.severity, first.line) == ("nan", "warning", 7)
    assert first.labels == {"columns": ["price"], "rows": ["0"]}
    assert first.evidence["mismatch"]["near"] == ["'north '", "'north'"]
    joined = run["joined"].astype(object)
    assert joined.where(joined.notna(), None).to_dict("list") == {
        "region": ["north ", "south", "south"],
        "note": [None, "gift", None],
        "units": [3, None, 2],
        "day": [pd.Timestamp("2024-01-01"), pd.Timestamp("2024-01-02"), None],
        "price": [None, 4.0, 4.0],
    }
    assert run["totals"].to_dict() == {("north ", 3): 0.0, ("south", 2): 4.0}
    assert run["grid"].sel(town="York").values.tolist() == [0, 1]
    assert run["both"]["b"].to_series().to_dict() == {"Hull": 1, "York": 1}
    assert run["links"].toarray().tolist() == np.diag([1, 2, 3]).tolist()
    assert "of its 200,000 rows were kept" in " ".join(tfdbg(run, "pt large:0").split())
    nbdebug.save_run(run, tmp_path / "new", source="all")
    assert nbdebug.load_run(tmp_path / "new") == run


def test_a_file_with_workers_and_a_backward_pass_still_opens_whole(tmp_path):
    run = nbdebug.load_run(SAVED / "version_2_workers.nbdebug")
    found = [(each.line, each.task, each.phase) for each in nbdebug.diagnose(run)]
    assert found == [(5, "ratio[2]", ""), (8, None, "backward")]
    assert sum(worker.tasks for worker in run.workers) == 4
    assert np.isnan(run["layer.weight.grad"]).all()
    nbdebug.save_run(run, tmp_path / "new", source="all")
    assert nbdebug.load_run(tmp_path / "new") == run


@pytest.mark.parametrize("path", sorted(SAVED.glob("version_1*")), ids=lambda path: path.stem)
def test_a_version_1_file_loses_nothing_when_saved_again(path, tmp_path):
    nbdebug.save_run(old := nbdebug.load_run(path), tmp_path / "new", source="all")
    assert nbdebug.load_run(tmp_path / "new") == old


@pytest.mark.parametrize("version", [1, 2])
def test_a_checkpoint_still_replays(version):
    run = nbdebug.load_run(SAVED / f"version_{version}_truncation.nbdebug")
    stepper = nbdebug.Stepper.from_run(run)
    stepper.inject("half", [7.0, 8.0])
    assert stepper.cont("total") == 7 + 8 + 3
