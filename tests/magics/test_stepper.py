"""The stepper's text commands, through the debugger's command table."""

import pickle

import numpy as np
import pytest

import nbdebug
from nbdebug.magics.commands import execute
from nbdebug.magics.stepper import current_commands
from nbdebug.run import active
from nbdebug.run.errors import InputError
from tests.stepper.graphs import training
from tests.support import record_source, run_source

GRAPH_CELL = """\
import numpy as np
import nbdebug.graph as ng

with ng.Graph().as_default() as graph:
    x = ng.placeholder(ng.float32, [2], name="x")
    v = ng.Variable(np.float32([3.5, 9]), name="v")
    gap = ng.subtract(v, x, name="gap")
    loss = ng.reduce_sum(ng.log(gap, name="log"), name="loss")
    train = ng.assign(v, gap, name="update")
    session = ng.Session(graph)
    session.run(ng.global_variables_initializer())
batch = np.ones(2, np.float32)
for _ in range(6):
    session.run([loss, train], {x: batch})
batch[:] = 0
"""


@pytest.fixture
def namespace():
    return {}


@pytest.fixture
def tfdbg(namespace, capsys):
    def issue(line):
        execute(line, namespace)
        return capsys.readouterr().out

    yield issue
    active.set_last_run(nbdebug.Run())


@pytest.fixture
def session(tfdbg, namespace):
    session, fetches, feeds = training()
    namespace["stepper"] = nbdebug.Stepper(session, fetches, feeds)
    tfdbg("invoke_stepper stepper")
    return session


def row(text, node):
    return next(line.split() for line in text.splitlines() if node in line.split())


def test_the_list_shows_the_pointer_and_the_marks(tfdbg, session):
    assert row(tfdbg("lsn"), "x")[:3] == ["-->", "0", "P"]
    assert "Used: x:0 (feed)" in tfdbg("cont squares")
    tfdbg("inject h np.ones((3, 1))")
    assert "Updated: w" in tfdbg("c train")
    tfdbg("ct loss")
    listing = tfdbg("lt")
    marks = {node: row(listing, node)[1] for node in ("w", "w/read", "h", "loss")}
    assert marks == {"w": "UD", "w/read": "I", "h": "O", "loss": "H"}
    assert "4 of" not in listing
    assert [line.split()[0] for line in tfdbg("lsn -l 1 -u 3").splitlines()[2:4]] == ["1", "2"]


def test_step_print_back_and_breakpoints(tfdbg, session, namespace):
    assert "0.5" in tfdbg("step -t 3")
    assert tfdbg("pt w/read:0[1]").split()[-1] == "[-1.]"
    tfdbg("back -t 2")
    assert namespace["stepper"].pointer == "w"
    assert tfdbg("break max>=12") == "Breakpoints: max>=12\n"
    assert tfdbg("cont").startswith("Stopped: `squares:0` passes `max>=12`.")
    assert tfdbg("clear") == "Breakpoints: none\n"
    assert tfdbg("cont").startswith("Reached the end.")
    assert tfdbg("restore") == "Restored w.\n"


@pytest.mark.parametrize(
    "expression", ["value * scale", "h * scale", '"`h:0` * scale"', "np.where(h > 9, h, h + h)"]
)
def test_an_expression_can_use_the_old_value_and_variables(tfdbg, session, namespace, expression):
    namespace["scale"] = 2
    tfdbg(f"inject h {expression}")
    assert row(tfdbg(f"override h:0 {expression}"), "loss")[1:3] == ["20.8", "83"]
    assert tfdbg("remove_override h") == "Overrides: none\n"


def test_leaving_makes_the_run_once(tfdbg, session):
    for line in ("cont train", "cont train -i", "exit"):
        tfdbg(line)
    reference, fetches, feeds = training()
    reference.run(fetches, feeds)
    np.testing.assert_array_equal(session.run("w:0"), reference.run("w:0"))
    with pytest.raises(InputError, match="Open it with invoke_stepper"):
        tfdbg("step")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("step -t 0", "from 1"),
        ("lsn -l 1", "both -l and -u"),
        ("lsn -l 90 -u 99", "selects none"),
        ("cont -i", "need a target"),
        ("pt h", "no value for h:0"),
        ("inject h", "required: EXPR"),
        ("inject h value +", "not an expression"),
        ("inject h vlaue", "NameError"),
        ("inject h value[:2]", r"shape \(2, 1\)"),
        ("invoke_stepper steper", "Did you mean stepper"),
        ("invoke_stepper 10", "--step 10"),
        ("invoke_stepper stepper --step 1", "is a Stepper"),
        ("invoke_stepper stepper -o 1x", "variable's name"),
    ],
)
def test_bad_commands(tfdbg, session, line, message):
    with pytest.raises(InputError, match=message):
        tfdbg(line)


def test_a_recorded_session_opens_on_its_first_fault_and_is_left_alone(tfdbg, namespace):
    run, cell = record_source(GRAPH_CELL)
    assert tfdbg("invoke_stepper -o stepper").startswith("Step 4: 0 of")
    assert "`log:0` passes" in tfdbg("break has_nan") + tfdbg("cont")
    np.testing.assert_array_equal(namespace["stepper"].value("gap"), run["gap:0[3]"])
    assert "No NaN or inf is left" in tfdbg("inject gap abs(value)")
    assert "dumped tensor" in tfdbg("lt -f has_nan")
    tfdbg("cont")
    tfdbg("to_run mended")
    assert nbdebug.last_run() is namespace["mended"]
    assert current_commands() is None
    assert "nan" not in [finding.kind for finding in nbdebug.diagnose(namespace["mended"])]
    first = nbdebug.compare(run, namespace["mended"]).first_divergence
    assert (first.b.name, first.b.step, first.b.index) == ("gap:0", 4, 3)
    assert cell["session"].run("v:0").tolist() == [-2.5, 3]


def test_any_recent_call_can_be_stepped_and_others_name_the_flag():
    run, _ = record_source(GRAPH_CELL.replace("range(6)", "range(300)"))
    assert nbdebug.Stepper.from_run(run, step=250).cont("gap").tolist() == [-246.5, -241]
    assert nbdebug.Stepper.from_run(run).cont("gap").tolist() == [-0.5, 5]
    with pytest.raises(InputError, match="-t 51"):
        nbdebug.Stepper.from_run(run, step=50)
    with pytest.raises(InputError, match="0 to 300"):
        nbdebug.Stepper.from_run(run, step=301)
    run, _ = record_source(GRAPH_CELL.replace("range(6)", "range(300)"), times=51)
    assert nbdebug.Stepper.from_run(run).cont("gap").tolist() == [-46.5, -41]


def test_a_pickled_run_says_that_it_has_no_graph():
    run, _ = record_source(GRAPH_CELL)
    with pytest.raises(InputError, match="no graph to step through"):
        nbdebug.Stepper.from_run(pickle.loads(pickle.dumps(run)))


def test_at_the_prompt_the_program_goes_on_unchanged(tfdbg, monkeypatch, capsys):
    typed = iter(["s", "inject w_1/Mul 0", "cont", "exit", "continue"])
    monkeypatch.setattr("builtins.input", lambda _: next(typed))
    cell = run_source(
        "import numpy as np\nresults = []\ndef main():\n w = np.ones(2)\n"
        " for i in range(3):\n  w = w * 2 + 1\n results.append(w)"
    )
    nbdebug.record(cell["main"], prompt=True, times=2)
    printed = capsys.readouterr().out
    assert "Step 1: 0 of 3 done" in printed
    assert row(printed.partition("Largest finite change")[2], "w_1")[1:5] == [
        "[2]",
        "7",
        "[2]",
        "1",
    ]
    assert cell["results"][0].tolist() == [15, 15]
