"""`%tfdbg` and tab completion in a real shell."""

import sys

import IPython
import pytest
from IPython.core.completer import provisionalcompleter
from IPython.core.error import UsageError
from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config

from nbdebug.run.active import set_last_run
from tests.debugging import EARLIER_CELL, LOOP_CELL, plain_loop

pytestmark = pytest.mark.filterwarnings("ignore:invalid value")


@pytest.fixture(scope="module")
def loaded(tmp_path_factory):
    main, folder = sys.modules["__main__"], str(tmp_path_factory.mktemp("ipython"))
    InteractiveShell.clear_instance()
    config = Config(HistoryManager={"enabled": False})
    shell = InteractiveShell.instance(config=config, ipython_dir=folder)
    shell.run_line_magic("load_ext", "nbdebug")
    shell.run_cell(EARLIER_CELL, store_history=True)
    shell.run_cell(f"%%graphrun -q -o run\n{LOOP_CELL}", store_history=True).raise_error()
    yield shell
    shell.run_line_magic("unload_ext", "nbdebug")
    assert not shell.Completer.custom_matchers
    InteractiveShell.clear_instance()
    sys.modules["__main__"] = main


@pytest.fixture
def shell(loaded):
    set_last_run(loaded.user_ns["run"])
    return loaded


def test_eval_gives_what_plain_numpy_gives(shell, capsys):
    shell.run_cell('%tfdbg eval "`softmax/e:0[3]`.max()"').raise_error()
    assert float(capsys.readouterr().out.split()[-1]) == plain_loop()[3]["e"].max()


def test_braces_and_dollars_are_not_expanded(shell, capsys):
    shell.run_cell("%tfdbg lt -n w{1}$ # at the start, and in each step").raise_error()
    assert capsys.readouterr().out.startswith("6 dumped tensors\n")


def test_cells_are_sources(shell, capsys):
    shell.run_cell("%tfdbg ls").raise_error()
    first, second = (line.split()[1] for line in capsys.readouterr().out.splitlines()[1:])
    shell.run_cell(f"%tfdbg ps {first}\n%tfdbg ps Cell {second}").raise_error()
    assert "-> softmax/e" in capsys.readouterr().out.partition("%%graphrun")[0]


def test_bare_shows_the_run_and_the_docstring_lists_the_commands(shell, capsys):
    shell.run_cell("%tfdbg").raise_error()
    assert "logs" in capsys.readouterr().out
    assert "print_tensor" in shell.object_inspect_text("%tfdbg")


def test_with_no_run(shell):
    set_last_run(None)
    with pytest.raises(UsageError, match="%%graphrun"):
        shell.run_line_magic("tfdbg", "lt")


@pytest.mark.parametrize(
    ("typed", "added"),
    [
        ("%tfdbg list_t", ["ensors"]),
        ("%tfdbg pt softmax/e/S", ["ub:0"]),
        ("%tfdbg pt softmax/Sum:", ["0"]),
        ("%tfdbg pt p --num", ["ber", "eric_summary"]),
        ('%tfdbg eval "np.abs(`softmax/Re', ["alDiv:0"]),
        ("%tfdbg lt -f has_n", ["an"]),
        ("%tfdbg lt --sort_by=d", ["ump_size"]),
        ("%tfdbg ni -a log", ["s", "s/Add"]),
        ("%tfprof sc", ["ope"]),
        ("%%graphrun --till", ["_filter_pass"]),
        ("%watch logs --op_type Re", ["alDiv"]),
    ],
)
def test_completion(shell, typed, added):
    with provisionalcompleter():
        found = list(shell.Completer.completions(typed, len(typed)))
    if IPython.version_info < (8, 6):  # there, one matcher cannot silence the others
        found = [one for one in found if one._origin == "matcher"]
    assert sorted(typed[: one.start] + one.text for one in found) == [typed + end for end in added]


def test_a_bad_injection_is_one_line_and_an_idle_one_shows_under_quiet(shell, capsys):
    result = shell.run_cell('%%graphrun -q --inject "h=np.ones(9)"\nh = x + 1')
    assert not result.success
    assert len(capsys.readouterr().err.splitlines()) == 1
    shell.run_cell('%%graphrun -q --inject "absent=0"\nh = x + 1').raise_error()
    assert capsys.readouterr().out.startswith("--inject changed nothing")


@pytest.mark.parametrize(
    ("flags", "rest", "is_shown"),
    [
        ('--inject "h=0"', "", False),
        ('--inject "h=0"', "h = h * 2", True),
        ('--inject "h:0[0]=0"', "h = h * 2", False),
        ('--inject "h:0[3]=0"', "", True),
        ('--node_name_filter "they are named"', "", False),
    ],
)
def test_quiet_shows_only_the_notes_without_which_results_mislead(
    shell, capsys, flags, rest, is_shown
):
    shell.run_cell(f"%%graphrun -q -o noted {flags}\nh = x + 1\n{rest}").raise_error()
    [note] = shell.user_ns["noted"].notes
    assert capsys.readouterr().out == f"{note}\n" * is_shown


@pytest.mark.parametrize("line", ["%tfdbg", "%tfdbg verdict"])
def test_a_verdict_from_an_older_cell_says_so(shell, capsys, line):
    number = shell.run_cell("%%graphrun -q\nv = np.ones(2)", store_history=True).execution_count
    for look in ("%tfdbg lt", line):
        shell.run_cell(look, store_history=True)
    assert "This verdict" not in capsys.readouterr().out
    shell.run_cell("v = v * np.nan", store_history=True)
    shell.run_cell(line, store_history=True)
    told = f"This verdict is from Cell {number}: 1 cell ran after it, unrecorded."
    assert capsys.readouterr().out.startswith(told)
