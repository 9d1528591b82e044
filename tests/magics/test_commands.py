"""The inspection commands, judged by the text that they print."""

import random
import re

import numpy as np
import pytest

import nbdebug
from nbdebug.analysis import inspection
from nbdebug.analysis.inspection.slices import take_slice
from nbdebug.magics import commands
from nbdebug.run.errors import InputError
from tests.debugging import Case, assert_matches, plain_loop, record_loop, tfdbg
from tests.support import record_source

RATIO, PLAIN = Case("dump_ratio"), plain_loop()


def reloaded(run, folder):
    nbdebug.save_run(run, folder / "run")
    return nbdebug.load_run(folder / "run")


@pytest.fixture(scope="module", params=["TensorFlow's dump", "live", "our dump", "saved"])
def ratio(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("ratio")
    if request.param == "TensorFlow's dump":
        return nbdebug.load_run(RATIO.folder / "dump"), True
    if request.param == "saved":
        return reloaded(nbdebug.load_run(RATIO.folder / "dump"), folder), True
    run = RATIO.watched_run(debug_urls=f"file://{folder}")
    return run if request.param == "live" else nbdebug.load_run(folder), False


@pytest.fixture(scope="module", params=["live", "saved"])
def loop(request, tmp_path_factory):
    run = record_loop()[0]
    return run if request.param == "live" else reloaded(run, tmp_path_factory.mktemp("loop"))


@pytest.fixture
def value_of(tmp_path):
    def written(run, line, **variables):
        tfdbg(run, f'{line} -w "{tmp_path}/value"', **variables)
        return np.load(tmp_path / "value")

    return written


def rows_of(text):
    return [line.split()[:4] for line in text.splitlines() if re.match(r" *\d+\.\d{3} ", line)]


def summary_of(text):
    lines = text.partition("Numeric summary:\n")[2].partition("\n\n")[0].splitlines()
    keys, figures = " ".join(lines[::2]).split(), " ".join(lines[1::2]).split()
    return dict(zip(keys, map(float, figures), strict=True))


def tree_of(text):
    found = re.findall(r"\|- \((\d+)\) (.*)", text)
    return [[int(depth), *rest.split()] for depth, rest in found]


def neighbours_of(text):
    found = re.findall(r"\d+ ((?:control )?(?:input|recipient))s?\n((?:    .*\n)*)", text)
    return {f"{kind.replace(' ', '_')}s": re.findall(r"\] (.*)", lines) for kind, lines in found}


@pytest.mark.parametrize("entry", RATIO["commands"], ids=lambda entry: entry["command"])
def test_recorded_commands(ratio, entry, value_of):
    (run, is_exact), line, expected = ratio, entry["command"], entry["expected"]
    if "error" in expected:
        with pytest.raises(InputError):
            tfdbg(run, line)
        return
    text = tfdbg(run, line)
    if "rows" in expected:
        rows, wanted = rows_of(text), [list(row.values()) for row in expected["rows"]]
        if not is_exact:
            rows, wanted = (sorted(r[2:] for r in rs if r[3] != "x:0") for rs in (rows, wanted))
        assert rows == wanted
    elif "value" in expected:
        assert_matches(value_of(run, line), expected["value"])
        assert summary_of(text) == pytest.approx(expected.get("summary", {}))
        assert len(re.findall(r"\*\S+?\*", text)) == expected.get("highlighted", 0)
    elif "tree" in expected:
        assert tree_of(text) == expected["tree"]
    else:
        assert f"Op: {expected['op']}\n" in text
        assert {key: names for key, names in neighbours_of(text).items() if names} == {
            key: names for key, names in expected.items() if names and key != "op"
        }


@pytest.mark.parametrize("entry", RATIO["eval"], ids=lambda entry: entry["expression"])
def test_recorded_expressions(ratio, entry, value_of):
    line = f'eval "{entry["expression"]}"'
    if "error" in entry["expected"]:
        with pytest.raises(ValueError, match=r"unused:0|malformed: 'ratio'"):
            tfdbg(ratio[0], line)
    else:
        assert_matches(value_of(ratio[0], line), entry["expected"]["value"])


def test_run_info_and_feeds_of_a_graph(value_of):
    run = RATIO.watched_run(global_step=42)
    text = tfdbg(run, "ri")
    assert "Run #1" in text
    assert "Global step: 42\nFetches: out:0, pos:0\nFeeds: x:0\nFilters: has_inf_or_nan" in text
    np.testing.assert_array_equal(value_of(run, "pf x:0[-1]"), RATIO.feeds["x:0"][-1])
    with pytest.raises(InputError, match="Did you mean x:0"):
        tfdbg(run, "pf x")
    assert_matches(
        value_of(run, "pt /job:localhost/replica:0/task:0/cpu:0:pos"), RATIO["fetched"][1]
    )
    assert "transpose_a: false" in tfdbg(run, "ni -a layer_1/h_0")


def test_a_graphs_loop_is_marked_once():
    rows = tree_of(tfdbg(Case("while_power").watched_run(), "li -r loop/Merge"))
    assert ["loop/Merge", "(cycle)"] in [row[1:] for row in rows]
    assert ["..."] not in [row[1:] for row in rows]


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ('eval "`softmax/e:0[3]`.max()"', PLAIN[3]["e"].max()),
        ("ev '`softmax/e:0`[1]'", PLAIN[0]["e"][1]),
        ("eval “`p:0[2]` > limit”", PLAIN[2]["p"] > 0.1),
        ("eval `p:0[2]` > 0.1", PLAIN[2]["p"] > 0.1),
        ("eval -a -`p:0[2]` - 1", -PLAIN[2]["p"] - 1),
        ('eval "[`e:0[1]`[k, 0] for k in {0}]"', PLAIN[1]["e"][:1, 0]),
        ('eval "`x:0`.astype("int8")[1]"', [3, 4, 5]),
        ("pt softmax/e:0 -n 3", PLAIN[3]["e"]),
        ("pt softmax/e:0[3]", PLAIN[3]["e"]),
        ("pt softmax/e:0[1] -n 3", PLAIN[3]["e"][1]),
        ("pt e:0:DebugIdentity[3][..., ::-1]", PLAIN[3]["e"][..., ::-1]),
        ("print_tensor `p:0[4]`[-1, 1:]", PLAIN[4]["p"][-1, 1:]),
        ("print-tensor p --number=2", PLAIN[2]["p"]),
        ("pf x[1]", [3, 4, 5]),
    ],
)
def test_values_of_numpy_code(loop, line, expected, value_of):
    np.testing.assert_array_equal(value_of(loop, line, limit=0.1), expected)


def test_eval_prints_every_digit_of_a_scalar(loop):
    assert float(tfdbg(loop, 'eval "`softmax/e:0[3]`.max()"').split()[-1]) == PLAIN[3]["e"].max()


@pytest.mark.parametrize(
    ("line", "names"),
    [
        ("lt -n softmax/e$ --step 3", ["softmax/e:0[3]"]),
        ("lt --node-name-filter=‘p$’ --step -1", ["softmax/RealDiv:0[4]"]),
        ("lt -t 'Ex{0,1}p$' -f max > 100", ["softmax/e:0"]),
        ("lt -t Log -r", [f"logs:0[{at}]" for at in (4, 3, 2, 1, 0)]),
        (
            "lt -f has_nan",
            [f"logs:0[{at}]" for at in range(5) if np.isnan(PLAIN[at]["logs"]).any()],
        ),
        ("lt -f has_nan -fenn logs", []),
    ],
)
def test_listing_numpy_code(loop, line, names):
    assert [row[3] for row in rows_of(tfdbg(loop, line))] == names


def test_structure_of_numpy_code(loop):
    text = tfdbg(loop, "ni p -d -t")
    assert neighbours_of(text)["inputs"] == ["softmax/e", "softmax/Sum"]
    assert text.count("@ DebugIdentity @") == 5
    assert re.search(r"p = softmax\(x \* w\)\n.*line 4, in softmax\n +return e / e.sum", text)
    assert tree_of(tfdbg(loop, "lo -t x")) == [[1, "[Mul]", "p/Mul"], [2, "..."]]
    assert max(row[0] for row in tree_of(tfdbg(loop, "li -r -d 3 logs"))) == 4
    assert "Run #5" in tfdbg(loop, "run_info")
    assert "softmax/e" in tfdbg(loop, "lp")
    assert "Exp" in tfdbg(loop, "lp op")
    assert "NaN" in tfdbg(loop, "verdict")


def test_sources_of_numpy_code(loop):
    earlier, cell = sorted(inspection.list_source(loop), key=lambda row: row.nodes)
    assert (earlier.nodes, earlier.dumps, cell.nodes) == (5, 25, len(loop.nodes))
    assert len(tfdbg(loop, "ls -n logs").splitlines()) == 2
    text = tfdbg(loop, f'ps "{earlier.label}" -t -b 3 -m 1')
    assert text.splitlines()[1:4] == [
        "3      e = np.exp(z - z.min())",
        "     -> softmax/e/Min:0",
        "     -> (and 2 more)",
    ]
    assert "5      logs = np.log(w + 0.3)\n     -> logs\n" in tfdbg(loop, "ps")


def test_after_a_stop_one_integer_is_a_slice(value_of):
    run = record_loop(times=4)[0]
    np.testing.assert_array_equal(value_of(run, "pt softmax/e:0[1]"), PLAIN[3]["e"][1])
    np.testing.assert_array_equal(value_of(run, "pt softmax/e -n 0"), PLAIN[3]["e"])
    with pytest.raises(IndexError, match=r"write `softmax/e:0\[3\]`"):
        tfdbg(run, "pt softmax/e:0[3]")
    np.testing.assert_array_equal(value_of(run, "pt `softmax/e:0[3]`"), PLAIN[3]["e"])


def test_feeds_print_though_they_were_not_watched(value_of):
    run = RATIO.watched_run(node_name_regex_allowlist="out")
    np.testing.assert_array_equal(value_of(run, "pf x:0"), RATIO.feeds["x:0"])
    run = record_loop(times=4)[0]
    np.testing.assert_array_equal(value_of(run, "pf x"), np.arange(6.0).reshape(2, 3))
    np.testing.assert_array_equal(value_of(run, "pt `w_1:0[2]`"), PLAIN[2]["w"])
    assert "when the watched step began" in tfdbg(run, "pf x")
    assert "Step 1 was unwatched" in tfdbg(run, "lt --step 1")


def test_a_thinned_value_names_the_flag_that_keeps_it():
    text = "import numpy as np\nfor i in range(300):\n    h = np.full(2000, i)"
    run = record_source(text, budget="1MB")[0]
    with pytest.raises(InputError, match=r"thinned.*%watch"):
        tfdbg(run, "pt h -n 7")
    assert "could not test" in tfdbg(run, "lt -f max>5")
    assert "more rows; -a shows" in tfdbg(run, "lt")
    assert len(rows_of(tfdbg(run, "lt -a"))) == len(run.tensors())


def test_awkward_values():
    text = "import numpy as np\nbig = np.arange(3000)\nnone = big[:0]\none = big.sum()"
    run = record_source(text + "\ntenth = np.float32([0.1, np.inf])\ndeep = np.zeros((2,) * 14)")[0]
    assert "1500" not in tfdbg(run, "pt big")
    assert "1500" in tfdbg(run, "pt big -a")
    assert len(tfdbg(run, "pt deep")) < 300
    assert "0 of 0" in tfdbg(run, "pt none -s -r 0,5")
    assert summary_of(tfdbg(run, "pt one -s"))["max"] == sum(range(3000))
    assert "2 of 2" in tfdbg(run, "pt tenth -r [[0, 0.1], [9, inf]]")


def test_redirects(loop, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for line in ('eval "`x:0`>0"', "eval `x:0` > 0", "lt -f max > 5", "lt -f max >5"):
        tfdbg(loop, line)
    assert not list(tmp_path.iterdir())
    for line in ("lt > 'a b'", 'eval "`x:0` > 0" > "a b"'):
        assert tfdbg(loop, line) == (tmp_path / "a b").read_text("utf-8") + "Wrote a b\n"


def test_dump_save_and_load(loop, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    path = tfdbg(loop, "dump one_step out --step 2").split()[-1]
    assert "softmax/e" in nbdebug.load_graph(path).operations
    tfdbg(loop, "save kept.nbdebug")
    tfdbg(None, "load kept.nbdebug")
    assert nbdebug.last_run() == loop


def test_config_sets_the_depth(loop, monkeypatch):
    monkeypatch.setitem(commands.SETTINGS, "graph_recursion_depth", 20)
    tfdbg(loop, "cfg set graph_recursion_depth 2")
    assert tfdbg(loop, "li -r logs") == tfdbg(loop, "li -r -d 2 logs")


@pytest.mark.parametrize("name", commands.BY_NAME)
def test_every_command_has_help_without_a_run(name):
    assert name in tfdbg(None, "help")
    assert tfdbg(None, f"help {name}") == tfdbg(None, f"{name} --help") != ""


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("list_tensor", "Did you mean list_tensors"),
        ("run -t 3", "--prompt"),
        ("lt --sort_by size", "dump_size"),
        ("lt --revers", "--reverse"),
        ("lt -n *e", "not a valid regex"),
        ("lt --step 9", "ran 0 to 4"),
        ("pt", "required"),
        ("pt sofmax/e", "softmax/e:0"),
        ("pt p -n 5", "#0 to #4"),
        ("pt p -w somewhere", "Choose one with -n"),
        ("pt x[__import__]", "not an index"),
        ("pt x -r 5,1", r"\[1,5\]"),
        ("pt x -w no/such/folder/x", "there is no folder"),
        ("eval softmax/e:0.max()", "back-ticks"),
        ("eval `x:0", "not closed"),
        ("eval logs", "`logs:0`"),
        ('eval "`x:0`" --al', "--all"),
        ('eval "`x:0`.fill(0)"', "read-only"),
        ("ni log", "logs"),
        ("li -r -d 0 p", "at least 1"),
        ("ps nowhere.py", "Unknown source"),
        ("lt >", "one file"),
    ],
)
def test_bad_input(loop, line, message):
    with pytest.raises(InputError, match=message):
        tfdbg(loop, line)


def test_random_lines_work_or_get_a_message(loop, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng = random.Random(0)
    names = ["lt", "pt", "pf", "eval", "ni", "li", "lo", "ps", "ls", "ri", "lp", "help", "config"]
    pieces = [
        *"[]`'\":,>=# ",
        " ",
        " ",
        "x",
        "p",
        "x:0",
        "3",
        "-1",
        "...",
        " -n ",
        " -r ",
        " -a",
        " -f ",
    ]
    printed = 0
    for _ in range(600):
        line = f"{rng.choice(names)} {''.join(rng.choices(pieces, k=rng.randrange(5)))}"
        try:
            printed += bool(tfdbg(loop, line))
        except InputError as error:
            assert str(error), line
    assert printed > 30


def test_slices_agree_with_numpy():
    rng, value = random.Random(1), np.arange(60).reshape(3, 4, 5)
    for _ in range(300):
        bounds = [
            ":".join(rng.choices(["", "1", "-2", " 2"], k=rng.randint(2, 3))) for _ in range(3)
        ]
        text = ",".join(rng.sample([*bounds, "...", "-1", "2"], rng.randint(1, 3)))
        np.testing.assert_array_equal(take_slice(value, text), eval(f"value[{text}]"), strict=True)


def test_tables_convert(loop):
    rows = inspection.list_tensors(loop, op_type_filter="Exp")
    assert [record["step"] for record in rows.to_records()] == [0, 1, 2, 3, 4]
    pytest.importorskip("pandas")
    assert list(rows.to_dataframe()["size"]) == [48] * 5
    assert list(loop.tensors(op_type_filter="Exp").to_dataframe()["max"]) == [
        step["e"].max() for step in PLAIN
    ]
