"""The commands on tables, from a recording and from a saved Run."""

import numpy as np
import pytest
from IPython.core.error import UsageError

import nbdebug
from nbdebug.run import active
from tests.display.cells import recording_shell, run_cells
from tests.display.tables import MERGE
from tests.display.test_tables import VALUES, reloaded
from tests.support import record_source

pytestmark = pytest.mark.filterwarnings("ignore")

MORE = """import xarray as xr
from scipy import sparse
grid = xr.DataArray(np.eye(2), {"town": ["Hull", "York"], "year": [2020, 2021]})
both = xr.Dataset({"a": grid, "b": grid * 2})
links = sparse.csr_array(np.diag([1.0, 2.0, 3.0]))
large = pd.DataFrame({"a": np.arange(200_000)})
"""


@pytest.fixture
def shell(tmp_path):
    with recording_shell(tmp_path) as shell:
        run_cells(shell, "%graphrun off")
        yield shell


@pytest.fixture
def tfdbg(shell, capsys):
    def printed(line):
        capsys.readouterr()
        shell.run_line_magic("tfdbg", line)
        return " ".join(capsys.readouterr().out.split())

    return printed


@pytest.fixture(scope="module", params=["recorded", "loaded"])
def run(request, tmp_path_factory):
    run = record_source(MERGE + MORE)[0]
    return run if request.param == "recorded" else reloaded(run, tmp_path_factory.mktemp("saved"))


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("lt", "joined:0 DataFrame 90×4 75 NaN"),
        ("ni joined", "[DataFrame] rates"),
        ("pt joined:0", "NaN: 75, in note (45), rate (30)"),
        ("pt joined:0 -a", "89 east 89 gift 0.3"),
        ("pt joined:0 -s", "rate float64 30 0.2 0.3 0.25 0.05"),
        ("pt joined:0[3:1:-1, -1]", "rate 3 NaN 2 0.3"),
        ("pt joined:0[rate]", "shape: (90, 1)"),
        ("pt rates:0 -r [0.15,1]", "2 of 3 numbers region rate 0 north 0.1 1 south *0.2*"),
        ("pt tax:0[-1]", "value 89 26.7"),
        ("pt grid:0[0]", "dim town: 2, from Hull to York"),
        ("pt both:0[b]", "York 2021 2"),
        ("pt links:0[1:, :2]", "stored: 1 row column value 1 1 2"),
        ("pt large:0", "of its 200,000 rows were kept"),
        ("pt large:0[48:50]", "a 48 48 49 49"),
        ("eval `joined:0`.groupby('region')['rate'].count()", "east 30 'north ' 0 south 30"),
        ("lp", "joined"),
    ],
)
def test_a_command_prints_a_table(tfdbg, run, line, expected):
    active.set_last_run(run)
    assert expected in tfdbg(line)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("pt joined:0[rat]", "Did you mean rate"),
        ("pt joined:0[90]", "does not fit shape"),
        ("pt joined:0[0, 0, 0]", "does not fit shape"),
        ("pt joined:0[::0]", "does not fit shape"),
        ("pt notes:0 -r [0,1]", "this Series has none"),
        ("pt both:0[0]", "sliced by a variable's name"),
        ("pt large:0[50:60]", "Use %watch"),
        ("pt joined:0 -w never.npy", "this DataFrame is not one"),
    ],
)
def test_what_cannot_be_printed_is_refused(tfdbg, run, line, message):
    active.set_last_run(run)
    with pytest.raises(UsageError, match=message):
        tfdbg(line)


@pytest.mark.parametrize("name", VALUES)
def test_any_table_prints(tfdbg, name):
    active.set_last_run(record_source("same = value.copy()", {"value": VALUES[name]()})[0])
    for line in ("pt same:0 -s", "pt same:0[...]", "eval `same:0`"):
        assert "type: " in tfdbg(line)


def test_numbers_are_written_and_a_graph_is_exported(tfdbg, run, tmp_path):
    active.set_last_run(run)
    tfdbg(f"pt links:0 -w {(tmp_path / 'links.npy').as_posix()}")
    assert np.load(tmp_path / "links.npy").trace() == 6
    nbdebug.dump_graph("tables", run, tmp_path)
    assert 'op: "merge"' in next(tmp_path.glob("tables*")).read_text("utf-8")


def test_a_stop_names_the_row_and_the_column(shell, capsys):
    run_cells(shell, MERGE, "%%graphrun -f has_inf\nratio = 1 / joined[['amount', 'rate']]")
    assert "first at row `0`, column `amount`" in capsys.readouterr().out


def test_a_stop_points_past_missing_data(shell, capsys):
    merge = "orders[2:].merge(rates, on='region', how='left')"
    run_cells(shell, MERGE, f"%%graphrun -f has_nan\nlater = {merge}")
    assert "the first new one at row `1`, column `rate`" in capsys.readouterr().out
