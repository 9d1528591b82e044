"""`--inject` must give what the program gives with the replacement written into it."""

import numpy as np
import pytest

import nbdebug
import nbdebug.graph as ng
from nbdebug.magics.flags import add_recording_flags
from nbdebug.magics.words import Parser, split_words
from nbdebug.run.errors import InputError
from tests.support import record_source, run_source

HEAD = "import numpy as np\nx = np.arange(6.0).reshape(2, 3)\n"
FUNCTION = "def f(a):\n    e = a + 1\n    return e * 2\n"
LOOP = "out = []\nfor i in range({n}):\n    h = {h}\n    out.append(h.sum())\n"

CASES = {
    "result": ("h = x + 1\nout = h * 2", "h=value * 10", "out = (x + 1) * 10 * 2"),
    "own name": ("h = x + 1\nout = h", "h:0=h - h.max()", "out = x - 5"),
    "back-ticks": ("h = x + 1\nout = h", "h=`h:0`[::-1]", "out = (x + 1)[::-1]"),
    "variable": ("h = x + 1\nout = h", "h=x * np.pi", "out = x * np.pi"),
    "scalar fills": ("h = x + 1\nout = h", "h=0", "out = x * 0"),
    "subexpression": ("out = np.exp(x - 1)", "out/Sub=0", "out = np.ones((2, 3))"),
    "in a function": (FUNCTION + "out = f(x)", "f/e=-e", "out = -(x + 1) * 2"),
    "call's result": (FUNCTION + "p = f(x)\nout = p + 1", "p=-p", "out = -(x + 1) * 2 + 1"),
    "unpacked op": ("a, out = np.divmod(x, 4)", "out=7", "out = x * 0 + 7"),
    "second output": ("a, out = np.divmod(x, 4)", "divmod:1=7", "out = x * 0 + 7"),
    "unpacked call": (
        "def g(a):\n    return a + 1, a + 2\nb, out = g(x)",
        "out=-out",
        "out = -x - 2",
    ),
    "in place": ("v = x[0]\nv += 1\nout = x", "v_1=9", "x[0] = 9\nout = x"),
    "out=": ("y = np.add(x, 1, out=x)\nout = x", "y=9", "out = x * 0 + 9"),
    "store": ("x[x > 3] = 0\nout = x", "x/SetItem=[7, 8]", "x[1, 1:] = 7, 8\nout = x"),
    "view": ("v = x[0]\nv += 1\nout = x", "v=9", "out = x"),
    "branch": ("s = x.sum()\nout = 1 if s > 0 else 2", "s=-1", "out = 2"),
    "number": ("n = int(x[0, 2])\nout = [0] * n", "n=n + 1", "out = [0] * 3"),
    "every execution": (LOOP.format(n=9000, h="x * i"), "h=1", "out = [6.0] * 9000"),
    "one execution": (
        LOOP.format(n=9000, h="x * i"),
        "h:0[8001]=1",
        LOOP.format(n=9000, h="x * i if i != 8001 else x ** 0"),
    ),
}


@pytest.mark.parametrize(("program", "inject", "edited"), CASES.values(), ids=CASES)
def test_an_injection_equals_the_edited_program(program, inject, edited):
    run, namespace = record_source(HEAD + program, inject=inject)
    assert run.notes[-1].startswith("--inject replaced"), run.notes
    np.testing.assert_array_equal(namespace["out"], run_source(HEAD + edited)["out"], strict=True)


def test_the_run_holds_the_injected_value_in_the_old_dtype_and_order():
    run, namespace = record_source(HEAD + "h = np.float32(x.T)", inject={"h": np.ones((3, 2))})
    assert run["h"].tolist() == [[1, 1]] * 3
    assert namespace["h"].dtype == np.float32
    assert namespace["h"].flags.f_contiguous


@pytest.mark.parametrize(
    ("inject", "message"),
    [
        ("h", "NAME=EXPR"),
        ("h=value +", "not an expression"),
        ("h:x[=1", "not a tensor's name"),
        ("h=`x:0`", "only the tensor that it replaces"),
    ],
)
def test_a_malformed_injection_is_refused_before_anything_runs(inject, message):
    with pytest.raises(InputError, match=message):
        nbdebug.record(pytest.fail, inject=inject)


@pytest.mark.parametrize(
    ("inject", "message"),
    [
        ("h=np.zeros(3)", r"float64 \(2, 3\): the value has shape \(3,\)"),
        ("h=nothing", "NameError"),
        ("h='text'", "not numbers"),
        ("h=1j", "imaginary"),
        ("n=0.5", "cannot hold the value exactly"),
        ("outside=0", "no op made it"),
    ],
)
def test_an_unfit_value_ends_the_program_at_once(inject, message):
    namespace = {"outside": np.ones(3)}
    with pytest.raises(InputError, match=message):
        record_source(HEAD + "h = x + outside\nn = h.argmax()\nend = 1", namespace, inject=inject)
    assert "end" not in namespace
    assert not nbdebug.last_run().notes


def test_an_injection_that_changed_nothing_says_so():
    run, _ = record_source(HEAD + "hidden = x + 1", inject=["hiden=0", "hidden:0[2]=0"])
    assert "no op is named 'hiden'. Did you mean hidden?" in run.notes[0]
    assert "there was no hidden:0[2]" in run.notes[1]


@pytest.mark.parametrize("update", ["w = w - 1", "w -= 1", "w = f(w)"])
@pytest.mark.parametrize("inject", ["w=0", "w:0[2]=0"])
def test_an_injection_into_a_start_value_names_the_later_ones(update, inject):
    program = f"{HEAD}{FUNCTION}w = x + 1\nfor i in range(3):\n    {update}"
    [note] = record_source(program, inject=inject)[0].notes_of("urgent")
    assert note.endswith("they are named w_1.")
    assert not record_source(program, inject="w_1=0")[0].notes_of("urgent")


def test_an_unquoted_expression_gets_a_hint():
    parser = add_recording_flags(Parser("%%graphrun", ""))
    with pytest.raises(InputError, match="Quote an expression"):
        parser.parse(split_words("--inject h=h + 1"))


def test_what_a_name_means_does_not_depend_on_the_last_run():
    helper = "import numpy as np\ndef f(x):\n    z = x * 2\n    return z + 1\nr = f(np.ones(2))\n"
    record_source(helper)
    _, found = record_source(helper + "z = r * 3", inject={"z": 0})
    assert (found["r"].tolist(), found["z"].tolist()) == ([3, 3], [0, 0])


def test_injection_into_a_graph():
    with ng.Graph().as_default() as graph:
        x = ng.placeholder("float32", [2], name="x")
        y = ng.multiply(ng.add(x, 1, name="h"), 2)
        weight = ng.Variable(1.0, name="w")
    session, results = ng.Session(graph), []

    def steps():
        results.extend(session.run(y, {x: [1, 2]}).tolist() for _ in range(3))

    nbdebug.record(steps, inject=["h:0[1]=-value", "x:0[2]=0"])
    assert results == [[4, 6], [-4, -6], [2, 2]]
    with pytest.raises(InputError, match="variable's storage"):
        nbdebug.record(lambda: session.run(weight.initializer), inject="w=0")
