"""`why`, and causes that cross cells."""

import random
from pathlib import Path

import numpy as np
import pytest

import nbdebug
from nbdebug import why
from nbdebug.history.why import explanation
from nbdebug.run.errors import InputError
from tests.support import run_source

DIVISION = (
    "a = np.array([[1.0, 0.0], [2.0, 3.0]])\nb = np.array([[1.0, 0.0], [1.0, 1.0]])\nz = a / b"
)


def place_of(finding):
    return finding.expression, finding.first_index, finding.operands


@pytest.mark.parametrize("budget", ["256MB", "300KB"])
def test_a_nan_is_explained_after_a_function_a_dict_and_fifty_cells(notebook, budget):
    notebook(f"%config GraphRun.budget = '{budget}'", "def scale(v):\n    return v * 2", DIVISION)
    notebook("held = {'w': scale(z)}\ndel z, a, b")
    notebook(*(f"held['w'] = held['w'].T + {n}" for n in range(50)))
    (finding,) = why(notebook["held['w']"])
    assert place_of(finding) == ("a / b", (0, 1), (("a", "0.0"), ("b", "0.0")))
    assert finding.tensor == "cell_4/z:0[0]"
    assert "101 ops in 51 cells" in finding.message
    assert (4 in [cell.number for cell in notebook.history.cells.values()]) == (budget == "256MB")


def test_a_large_arrays_operands_outlast_its_cell(notebook):
    notebook("%config GraphRun.budget = '8MB'")
    notebook("d = np.linspace(1, 2, 100_000)\nd[70_000] = -4\nroot = np.sqrt(d)")
    notebook(*(f"other = np.ones(100_000) * {n}" for n in range(12)))
    assert not any(cell.is_whole and cell.number == 3 for cell in notebook.history.cells.values())
    assert place_of(*why(notebook["root"])) == ("np.sqrt(d)", (70_000,), (("d", "-4.0"),))


def test_each_element_has_its_own_origin(notebook):
    notebook("p = np.sqrt(np.array([1.0, -1, 1]))", "q = np.arcsin(np.array([0.0, 0, 5]))")
    notebook("both = (p + q)[::-1]")
    both = notebook["both"]
    assert [why(both, at)[0].expression[:9] for at in (0, 1)] == ["np.arcsin", "np.sqrt(n"]
    assert {finding.expression[:7] for finding in why(both)} == {"np.arcs", "np.sqrt"}
    assert [finding.severity for finding in why(both, 2)] == ["note"]
    assert why(both[1:])[0].expression.startswith("np.sqrt")  # a view that no cell made


STEPS = [
    "{new} = {a} + {b}",
    "{new} = {a}.T",
    "{new} = {a}[::-1] * 2",
    "{new} = {a}.copy(); {new}[{i}] = {b}[{j}]",
    "{new} = twice({a})",
    "box = dict(v={a} - 1); {new} = box['v']",
    "{new} = {a}.copy()\nfor _ in range(3): {new} = {new} * 0.5",
    "{new} = {a} * 1; {new}[{i}, {j}] = 0.0",
]


@pytest.mark.parametrize("seed", range(25))
def test_an_elements_origin_is_one_that_alone_would_spoil_it(notebook, seed):
    rng = random.Random(seed)
    cells = ["def twice(v):\n    return v + v"]
    for n in range(3):
        place = rng.randrange(3), rng.randrange(3)
        cells.append(f"s{n} = np.ones((3, 3)); s{n}[{place}] = SIGNS[{n}]\nv{n} = np.sqrt(s{n})")
    for n in range(3, 12):
        a, b = (f"v{rng.randrange(max(n - 4, 0), n)}" for _ in "ab")
        step = rng.choice(STEPS).format(
            new=f"v{n}", a=a, b=b, i=rng.randrange(3), j=rng.randrange(3)
        )
        cells += [step] if rng.random() < 0.7 else [cells.pop() + "\n" + step]
    notebook("SIGNS = [-1, -1, -1]", *cells)
    alone = [
        run_source("\n".join(cells), {"np": np, "SIGNS": [-1 if k == n else 1 for k in range(3)]})
        for n in range(3)
    ]
    for name in ("v9", "v10", "v11"):
        value = notebook[name]
        for at in map(tuple, np.argwhere(np.isnan(value))):
            guilty = {f"np.sqrt(s{n})" for n in range(3) if np.isnan(alone[n][name][at])}
            assert {finding.expression for finding in why(value, at)} <= guilty, (name, at)
        guilty = {f"np.sqrt(s{n})" for n in range(3) if np.isnan(alone[n][name]).any()}
        found = {finding.expression for finding in why(value) if finding.kind == "nan"}
        assert found <= guilty and bool(found) == bool(guilty), name


def test_a_nan_from_the_middle_of_a_long_loop(notebook):
    step = "w = w + 0 * np.log(w * (700.5 - step))"
    notebook(f"w = np.ones(3)\nfor step in range(40_000):\n    {step}")
    (finding,) = why(notebook["w"])
    assert (finding.expression, finding.step) == ("np.log(w * (700.5 - step))", 701)


def test_scalars_and_python_floats_are_followed(notebook):
    notebook(DIVISION, "total = z.sum()", "number = float(total)", "spread = np.ones(2) * number")
    for name in ("total", "number", "spread"):
        assert why(notebook[name])[0].expression == "a / b", name


def test_why_sees_the_cell_that_it_is_called_in(notebook):
    notebook(DIVISION, "y = z * 2\nfound = nbdebug.why(y[0, 1])\nfine = nbdebug.why(y[1, 1])")
    assert place_of(*notebook["found"])[:2] == ("a / b", (0, 1))
    assert [(each.severity, each.expression) for each in notebook["fine"]] == [("note", "y[1, 1]")]


def test_a_healthy_value_says_where_it_came_from(notebook):
    notebook("m = np.eye(2)", "g = m @ m", "h = g + 1")
    (finding,) = why(notebook["g"])
    assert (finding.severity, finding.expression, finding.tensor) == (
        "note",
        "m @ m",
        "cell_3/g:0[0]",
    )


@pytest.mark.parametrize(
    ("unrecorded", "said"),
    [
        ("z = np.array([np.nan, 1])", "No recorded cell left"),
        ("z[1, 1] = np.nan", "Cell 2 left it, but a write that was not recorded"),
        ("z[0, 1], z[0, 0] = 1, np.nan", "Cell 2 left it, but a write that was not recorded"),
    ],
)
def test_a_trail_that_ends_at_an_unrecorded_cell_says_so_and_no_more(notebook, unrecorded, said):
    notebook(DIVISION, f"%%graphrun -n\n{unrecorded}")
    (finding,) = why(notebook["z"])
    assert (finding.kind, finding.line, finding.causes) == ("unrecorded", None, ())
    assert said in finding.message
    notebook("y = z + 1")
    (finding,) = why(notebook["y"])
    assert (finding.expression, finding.causes) == ("z", ())
    assert "a / b" not in finding.message


def test_a_new_array_at_a_dead_ones_address_is_not_taken_for_it(notebook):
    notebook("zeros = np.zeros(4)\nz = zeros / zeros", "%graphrun off")
    address = id(notebook["z"])
    made = "made = [np.full(4, np.nan) for _ in range(99)]"
    notebook(f"del z\n{made}\nz = min(made, key=lambda m: id(m) != {address})")
    assert why(notebook["z"])[0].kind == "unrecorded"


def test_causes_cross_cells_that_are_recorded_one_at_a_time(notebook):
    notebook("%graphrun off", f"%%graphrun -q\n{DIVISION}", "print(z)")
    printed = notebook("%%graphrun -o run\nm = (z + 1).mean()")
    run = notebook["run"]
    (finding,) = nbdebug.diagnose(run)
    assert place_of(finding) == ("a / b", (0, 1), (("a", "0.0"), ("b", "0.0")))
    assert "Cell 3, line 4" in printed
    assert [stage.expression for stage in finding.route] == ["z"]
    assert np.isnan(run[finding.tensor][0, 1])
    assert run.nodes["z"].inputs == ("cell_3/z:0",)
    # The cell's own record is as it would be alone.
    assert [tensor.name for tensor in run.tensors()] == ["z:0", "m/Add:0", "m:0"]
    assert run.execution_count == 3
    assert "cell_3" not in nbdebug.profile(run).text


def test_a_zero_is_followed_into_the_cell_that_made_it(notebook):
    notebook("X = np.array([[1.0, 5], [2, 5]])", "s = X.std(0)", "wide = s * 2")
    notebook("scaled = (X - X.mean(0)) / wide")
    (finding,) = nbdebug.diagnose(nbdebug.last_run())
    assert (finding.causes[-1].expression, finding.causes[-1].first_index) == ("X.std(0)", (1,))
    assert "constant columns" in finding.remedy


def test_a_shape_is_followed_into_the_cell_that_made_it(notebook):
    notebook("left = np.ones((2, 3)).T", "right = np.ones((3, 3))")
    assert not notebook.shell.run_cell("left @ right", store_history=True).success
    (finding,) = nbdebug.diagnose(nbdebug.last_run())
    assert "`left` comes from `np.ones((2, 3)).T` on line 1 of Cell 2" in finding.message


def test_backticks_in_an_earlier_cells_string_do_not_uncover_it(notebook, tmp_path):
    notebook("z = np.log(np.zeros(2) - len('select `hunter2`'))", "y = z * 2")
    nbdebug.save_run(nbdebug.last_run(), tmp_path / "run")
    (finding,) = nbdebug.diagnose(nbdebug.load_run(tmp_path / "run"))
    assert "np.zeros(2) - len('***" in finding.message
    assert "hunter2" not in repr([finding.message, finding.operands])


@pytest.mark.parametrize("source", ["all", "redacted"])
def test_a_saved_run_keeps_its_earlier_causes_and_no_secret(notebook, tmp_path, source):
    call = "np.zeros(len('hunter2 is a password so long that the finding cuts it short' * 0) + 2)"
    notebook(f"z = {call} / 0  # hunter3", "y = z * 2", "m = y.sum()")
    run = nbdebug.last_run()
    nbdebug.save_run(run, tmp_path / "run.nbdebug", source=source)
    loaded = nbdebug.load_run(tmp_path / "run.nbdebug")
    (before,), (after,) = nbdebug.diagnose(run), nbdebug.diagnose(loaded)
    assert (after.tensor, after.line, after.first_index) == (before.tensor, 1, (0,))
    assert [stage.tensor for stage in after.route] == [stage.tensor for stage in before.route]
    held = repr([after, [e.details for e in loaded.events], list(loaded.sources.values())])
    assert ("hunter" in held) == (source == "all")
    assert (loaded == run) or source == "redacted"


def test_the_command_takes_an_element_and_names_what_is_wrong(notebook, capsys):
    notebook(DIVISION, "box = {'k': z.T}\nfine = [a]")
    assert "z = a / b" in notebook("%tfdbg why box['k'][1, 0]")
    assert "z = a / b" not in notebook("%tfdbg why box['k'][0, 0]")
    for line, said in {
        "bxo": "Did you mean box?",
        "z[5]": "shape (2, 2) cannot take that index",
        "fine": "No NaN or inf was found in it. Try `why fine[0]`",
        "z[0].sum()": "Try `why z`",
        "z +": "is not an expression",
    }.items():
        notebook.shell.run_cell(f"%tfdbg why {line}")
        assert said in capsys.readouterr().err
    with pytest.raises(InputError, match="not this str"):
        why("z")


@pytest.mark.parametrize(
    "command",
    [
        "lt",
        "ri",
        "ls",
        "ps {cell}",
        "ps 2",
        "ni cell_2/z",
        "li -r m",
        "lo z",
        "pt cell_2/z",
        "pf z",
        "lp",
    ],
)
def test_the_commands_work_on_a_run_with_earlier_tensors(notebook, command):
    notebook(DIVISION, "%%graphrun -q\nm = (z + 1).mean()")
    assert "z" in notebook("%tfdbg " + command.format(cell=notebook.count)) or command == "ls"


def test_earlier_tensors_are_no_part_of_a_comparison_a_replay_or_a_dump(notebook, tmp_path):
    cell = "%%graphrun -q -o {}\nfor step in range(2):\n    m = (z + step).mean()"
    notebook(DIVISION, cell.format("linked"), "%%graphrun -n\nz = z.copy()", cell.format("alone"))
    linked, alone = notebook["linked"], notebook["alone"]
    assert "cell_2/z" in linked.nodes.keys() - alone.nodes.keys()
    assert "cell_" not in notebook("nbdebug.compare(linked, alone)", "%tfdbg compare linked")
    assert np.isnan(nbdebug.Stepper.from_run(linked, step=1).cont("m:0"))
    dumped = nbdebug.dump_graph("linked", linked, tmp_path)
    assert "cell_" not in Path(dumped).read_text()


def test_the_zero_that_is_followed_is_the_one_that_did_the_harm(notebook):
    notebook("x = np.arange(6.0).reshape(2, 3) * np.array([[1], [0]])")
    notebook("unit = x / np.linalg.norm(x, axis=1, keepdims=True)")
    (finding,) = nbdebug.diagnose(nbdebug.last_run())
    assert finding.causes[-1].expression == "np.array([[1], [0]])"


def test_a_cell_that_only_read_a_value_is_not_its_cause(notebook):
    notebook("%%graphrun -n\nx = np.arange(3.0)", "y = x + 1", "q = x / x")
    assert "comes from" not in nbdebug.diagnose(nbdebug.last_run())[0].message


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("view", ["A[2]", "A[::-1, 1]", "A.T[1:, ::2]"])
def test_a_write_is_followed_to_other_arrays_on_its_memory(notebook, order, view):
    notebook(f"A = np.ones((4, 3), order='{order}')\nview = {view}")
    assert "np.sqrt" in notebook("view[-1] = np.sqrt(view[-1] - 2)")
    assert notebook("total = A.sum()") == ""
    assert why(notebook["total"])[0].expression == "np.sqrt(view[-1] - 2)"

    notebook(f"B = np.ones((4, 3), order='{order}')\nother = {view.replace('A', 'B')}")
    assert "np.log" in notebook("B[...] = np.log(-B)")
    assert notebook("mean = other.mean()") == ""
    assert why(notebook["other"], -1)[0].expression == "np.log(-B)"


def test_a_healthy_array_whose_maker_is_forgotten_has_its_last_write(notebook):
    notebook("%config GraphRun.budget = '1MB'", "A = np.log(np.arange(9_000.0))")
    notebook(*(f"other = np.ones(20_000) * {n}" for n in range(4)), "A[0] = 0")
    assert why(notebook["A"])[0].expression == "A[0] = 0"


TWO = "A = np.log(-np.ones((2, 2)))\nB = np.sqrt(-np.ones((2, 2)))"


@pytest.mark.parametrize(
    "moved",
    [
        "np.concatenate([A, B], axis=1)",
        "np.stack((B, A), -1)",
        "np.append(A, B)",
        "np.array([A[0], [1.0, B[0, 0]]])",
        "np.roll(np.vstack([A, B]), 1, axis=0)",
        "np.vstack([A, B]) @ np.ones((2, 3))",
    ],
)
def test_an_element_is_followed_through_a_join(notebook, moved):
    notebook(TWO, f"C = {moved}")
    nan, zero = np.full((2, 2), np.nan), np.zeros((2, 2))
    from_a = np.isnan(eval(moved, {"np": np, "A": nan, "B": zero}))
    for at in map(tuple, np.argwhere(np.isnan(notebook["C"]))):
        (finding,) = why(notebook["C"], at)
        assert finding.expression.startswith("np.log" if from_a[at] else "np.sqrt")
        assert "could not be followed" not in finding.message
    assert len(why(notebook["C"])) == 2


def test_an_element_that_cannot_be_followed_says_so(notebook):
    notebook(TWO, "C = np.sort(np.hstack([A, B]))")
    assert "could not be followed" in why(notebook["C"], (0, 3))[0].message


def test_a_list_of_losses_leads_back_past_its_infs(notebook):
    step = "w = w - 30 * w; losses.append((w**2).mean())"
    notebook(f"w, losses = np.ones(2), []\nfor i in range(400): {step}")
    assert notebook("mean = np.mean(losses)", "curve = np.array(losses)") == ""
    assert why(notebook["mean"])[0].expression == "w - 30 * w"


def test_writes_through_two_views_keep_their_own_origins(notebook):
    notebook(
        "T = np.ones((2, 3))\nr0, r1 = T[0], T[1]", "r0[:] = np.log(-r0)", "r1[:] = np.sqrt(-r1)"
    )
    assert why(notebook["T"], (0, 0))[0].expression == "np.log(-r0)"
    assert notebook("U = T * 2") == ""
    found = [why(notebook["U"], at)[0].expression for at in ((0, 0), (1, 2))]
    assert found == ["np.log(-r0)", "np.sqrt(-r1)"]


def test_an_origin_that_was_overwritten_is_left_out(notebook):
    notebook("T = np.zeros((3, 4))", "T[0] = T[2] / T[2]", "T[1] = np.log(T[2] - 1)", "T[1] = 1")
    assert [finding.expression for finding in why(notebook["T"])] == ["T[2] / T[2]"]


def test_many_bad_arrays_keep_their_origins(notebook):
    making = "L = [np.log(np.array([-1.0, i + 1])) for i in range(250)]"
    notebook(making, "M = [v * 2 for v in L]\nold = L")
    assert why(notebook["M"][240])[0].expression.startswith("np.log")
    notebook(making)
    assert all(why(v)[0].expression.startswith("np.log") for v in notebook["old"][::7])


def test_a_deep_copy_points_to_its_original_and_guesses_no_origin(notebook):
    notebook("import copy\nfirst = {'v': np.sqrt(-np.ones(2))}", "second = copy.deepcopy(first)")
    shown = notebook("y = second['v'] * 2")
    assert "NaN arrives in" in shown
    assert "check the original" in " ".join(shown.split())
    assert nbdebug.why(notebook["first"]["v"])[0].expression == "np.sqrt(-np.ones(2))"


@pytest.mark.parametrize("library", ["torch", "jax.numpy"])
def test_a_frameworks_tensor_is_explained_across_cells(notebook, library):
    pytest.importorskip(library)
    notebook(f"import {library} as xp", "a = xp.asarray([4.0, -1.0])\nroot = xp.sqrt(a)")
    notebook("twice = root * 2\ndel root, a", "out = twice + 1")
    assert place_of(*why(notebook["out"])) == ("xp.sqrt(a)", (1,), (("a", "-1.0"),))
    assert why(notebook["out"], 0)[0].severity == "note"


LOST_DIGITS = (
    "hertz = 1e9 + np.random.default_rng(0).normal(size=(500, 3))\n"
    "spread = (hertz**2).mean(0) - hertz.mean(0) ** 2\n"
    "centre = hertz.mean(0)"
)


def test_a_finite_value_is_traced_to_a_finding_that_it_was_computed_from(notebook):
    notebook(LOST_DIGITS, "scaled = spread * 2\nother = centre + 1")
    notebook("held = np.zeros(5)\nheld[:3] = scaled", "score = held.sum()")
    fault, maker = why(notebook["score"])
    assert (fault.kind, fault.line, maker.expression) == ("cancellation", 2, "held.sum()")
    assert [stage.expression for stage in fault.route] == [
        "spread * 2",
        "held[:3] = scaled",
        "held.sum()",
        "value",
    ]
    nodes = explanation(notebook["score"]).nodes
    edges = [(name.rpartition(":")[0], node) for node in nodes for name in nodes[node].inputs]
    assert all(list(nodes).index(a) < list(nodes).index(b) for a, b in edges)
    assert "`score` may depend on this" in " ".join(notebook("%tfdbg why score").split())
    assert [finding.kind for finding in why(notebook["spread"])] == ["cancellation", "origin"]
    assert [finding.kind for finding in why(notebook["other"])] == ["origin"]


def test_a_finite_value_is_not_blamed_on_a_later_pass_or_an_intended_finding(notebook):
    notebook("sums = []\nfor n in (1, 200):\n    sums.append(np.full(3, 100, np.uint8) + n)")
    assert [why(each)[0].kind for each in notebook["sums"]] == ["origin", "int_overflow"]
    notebook("meant = np.full(3, 100, np.uint8) + 200  # nbdebug: ignore")
    assert [finding.kind for finding in why(notebook["meant"])] == ["origin"]


def test_a_finite_column_is_not_blamed_on_the_gaps_of_another(notebook):
    pytest.importorskip("pandas")
    notebook("import pandas as pd\ndf = pd.DataFrame({'x': np.arange(9.0)}).iloc[3:].copy()")
    notebook("df['z'] = pd.Series(np.ones(6))", "total = df['z'].sum()")
    assert why(notebook["total"])[0].title.startswith("Labels do not line up")
    assert [finding.severity for finding in why(notebook["df"], "x")] == ["note"]


def test_a_container_is_explained_by_its_first_bad_value(notebook):
    notebook(DIVISION, "state = {'name': 'fit', 'layers': [a, {'w': z * 2}]}")
    notebook("state['self'] = state\nlosses = [0.5] * 3000 + [float(z.sum()), float(z.max())]")
    for name, path in {"state": "state['layers'][1]['w']", "losses": "losses[3000]"}.items():
        assert why(notebook[name])[0].expression == "a / b"
        assert path in notebook(f"%tfdbg why {name}")


def test_the_remedy_is_in_the_words_of_the_values_library(notebook):
    pytest.importorskip("torch")
    notebook("import torch\nnet = torch.nn.Linear(2, 2)", "t = torch.zeros(2)\nq = t / t.sum()")
    assert "torch.where" in why(notebook["q"])[0].remedy
    notebook("with torch.no_grad():\n    net.bias += q")
    assert "net.bias" in notebook("%tfdbg why net")


def test_a_nan_is_named_for_a_finite_value_only_if_it_could_hide_there(notebook):
    notebook(DIVISION, "best = z.argmax(1)\nrow = z[1] * 2")
    assert [finding.kind for finding in why(notebook["best"])] == ["nan", "origin"]
    assert [finding.kind for finding in why(notebook["row"])] == ["origin"]


@pytest.mark.parametrize(
    ("store", "sentence"),
    [
        ("a[np.array([1, 1]), [2, 0]] = 0", "It stores zero. The element is `a[1, 0]`."),
        ("a[a > 5] = 0", "It stores zero. The element is `a[1, 2]`."),
        ("a[1, 1:] *= 0", "It is zero. The element is `a[1, 1]`."),
    ],
)
def test_a_stored_zero_is_placed_in_the_array_and_not_in_the_part(notebook, store, sentence):
    notebook(f"a = np.arange(1.0, 7).reshape(2, 3)\n{store}", "b = 1 / a")
    assert why(notebook["b"])[0].causes[-1].message.startswith(sentence)
