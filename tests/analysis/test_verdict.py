"""The verdict on whole programs, against their labels."""

import ast
import json
import re
import types

import numpy as np
import pytest

import nbdebug
from nbdebug.analysis.faults.exemptions import EXEMPTIONS
from nbdebug.analysis.findings import SEVERITIES
from nbdebug.display.views.verdict import run_verdict
from nbdebug.run.errors import InputError
from tests.support import DATA, example, record_source, run_source

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

SPEED = ("memory", "slow_growth", "slow_matmul", "slow_loop")
PRELUDE = "import numpy as np; rng = np.random.default_rng(0)\n"
LABELS = {
    name: (folder / f"{name}.py", label)
    for folder in (DATA / "programs", DATA / "fresh_programs")
    for name, label in json.loads((folder / "expected.json").read_text()).items()
}
# The other answers that the labels' notes allow.
ALSO_RIGHT = {
    "dataframe_weights": {"first_index": [57, 2]},
    "cooling_plate": {"first_index": [1, 1]},
}
ALSO_RIGHT_CAUSE = {"video_denoise": {"expression": "np.hanning(96)"}}
PLACE = ("line", "expression", "iteration", "count", "first_index")


def verdict_on(text, namespace=None, **options):
    try:
        record_source(text, namespace, **options)
    except Exception:
        if not nbdebug.last_run().failure:
            raise
    return nbdebug.diagnose(nbdebug.last_run())


def alarms(findings):
    return [f for f in findings if f.severity != "note" and f.kind not in SPEED]


def place(finding):
    index = None if finding.first_index is None else list(finding.first_index)
    return finding.line, finding.expression, finding.step, finding.count, index


def check_against_label(name, findings):
    label = LABELS[name][1] | ALSO_RIGHT.get(name, {})
    if label["kind"] == "healthy":
        assert alarms(findings) == []
        return
    first = findings[0]
    assert (first.kind, *place(first)) == (label["kind"], *(label[key] for key in PLACE))
    assert len(alarms(findings)) == (first.kind not in SPEED)
    if label["cause"]:
        cause = label["cause"] | ALSO_RIGHT_CAUSE.get(name, {})
        wanted = (cause["value"], *(cause[key] for key in PLACE))
        assert wanted in [(each.kind, *place(each)) for each in first.causes]


def cases(file):
    parts = re.split(r"^## (\w+)\n", (DATA / "verdict" / file).read_text(), flags=re.MULTILINE)
    return [pytest.param(PRELUDE + b, id=a) for a, b in zip(parts[1::2], parts[2::2], strict=True)]


@pytest.mark.parametrize("name", LABELS)
def test_a_program_gets_its_label(name):
    check_against_label(name, verdict_on(LABELS[name][0].read_text()))


@pytest.mark.parametrize("path", sorted(DATA.glob("workloads/*.py")), ids=lambda path: path.stem)
def test_a_workload_raises_no_alarm(path):
    assert alarms(verdict_on(path.read_text())) == []


@pytest.mark.parametrize("text", cases("healthy.txt"))
def test_a_healthy_idiom_raises_no_alarm(text):
    run, _ = record_source(text)
    assert alarms(nbdebug.diagnose(run)) == []


@pytest.mark.parametrize("text", cases("faulty.txt"))
def test_a_fault_is_one_finding_on_its_line(text):
    lines = enumerate(text.splitlines(), 1)
    marks = {(number, line.partition("# <- ")[2]) for number, line in lines if "# <- " in line}
    [finding] = alarms(verdict_on(text))
    causes = {(cause.line, f"cause {cause.kind}") for cause in finding.causes}
    assert (finding.line, finding.kind) in marks
    assert marks <= {(finding.line, finding.kind), *causes}


DEFINES = [
    name
    for name, (path, label) in LABELS.items()
    if re.search("^(def|class) ", path.read_text(), re.MULTILINE) and label["kind"] not in SPEED
]


@pytest.mark.parametrize("name", DEFINES)
def test_functions_from_an_earlier_cell_give_the_same_verdict(name):
    text = LABELS[name][0].read_text()
    earlier = {
        line
        for node in ast.parse(text).body
        if isinstance(node, ast.FunctionDef | ast.ClassDef | ast.Import | ast.ImportFrom)
        for start in [node, *getattr(node, "decorator_list", ())]
        for line in range(start.lineno, node.end_lineno + 1)
    }
    # Each cell has blank lines in place of the other's, so that line numbers stay as labelled.
    first, second = (
        "\n".join(s if (n in earlier) is side else "" for n, s in enumerate(text.split("\n"), 1))
        for side in (True, False)
    )
    check_against_label(name, verdict_on(second, run_source(first)))


def test_a_fault_at_step_50_000_keeps_its_operands_and_causes():
    finding = verdict_on(
        PRELUDE + "z = np.array([700.0, 1.0]) / 2**20\n"
        "for step in range(50_050):\n"
        "    if step >= 49_980: z = z * 2\n"
        "    e = np.exp(z)\n"
        "    p = e / e.sum()\n"
    )[0]
    assert place(finding) == (6, "e / e.sum()", 50_000, 1, [0])
    assert finding.operands == (("e", "inf"), ("e.sum()", "inf"))
    overflow, growth = finding.causes
    assert (overflow.expression, overflow.step) == ("np.exp(z)", 50_000)
    assert overflow.operands == (("z", "1400.0"),)
    assert growth.evidence["factor"] == pytest.approx(2)


@pytest.mark.parametrize(
    ("name", "phrase"),
    [
        ("turning_angles", "arccos(1.0000000000000002)"),
        ("turning_angles", "np.clip(x, -1, 1)"),
        ("kmeans_random_start", "shape (0, 2)"),
        ("kmeans_random_start", "pass 2 of `for j in range(k)`"),
        ("heat_rod", "grows about 4.6x a step"),
        ("softmax_classifier", "Subtract the maximum"),
        ("hmm_forward", "underflows float64"),
        ("dataframe_weights", "lacks 20 of the 77 labels"),
        ("csv_regression", "arrived with the data"),
        ("column_target_fit", "(100, 1) and (100,) broadcast to (100, 100)"),
        ("discounted_returns", "1.9 is stored as 1"),
        ("early_stopping", 'changes `best["w"]`'),
    ],
)
def test_a_finding_says_what_matters(name, phrase):
    finding = verdict_on(example(name))[0]
    assert phrase in " ".join([finding.title, finding.message, finding.remedy])


def test_a_nan_from_an_earlier_cell_arrives_under_its_name():
    namespace = run_source(PRELUDE + "data = np.log(np.array([1.0, -1.0]))")
    [finding] = verdict_on("total = data.sum()", namespace)
    assert (finding.severity, finding.expression, finding.first_index) == ("fault", "data", (1,))
    assert "earlier cell" in finding.message


def test_a_mask_from_an_earlier_cell_is_a_note():
    namespace = run_source(PRELUDE + "mask = np.array([0, -np.inf])")
    assert [f.severity for f in verdict_on("p = np.exp(mask + 1)", namespace)] == ["note"]


@pytest.mark.parametrize("step", [3, 3000])
def test_a_guard_that_fails_late_is_reported_at_that_step(step):
    [finding] = verdict_on(
        PRELUDE + f"level, wet = np.array([-1, {step} - 0.5]), np.array([False, True])\n"
        f"for _ in range({step} + 900):\n"
        "    print(np.sqrt(level)[wet].sum())\n"
        "    level = level - 1\n"
    )[:1]
    assert (finding.expression, finding.step, finding.count) == ("np.sqrt(level)", step, 2)
    assert "in step 0" in finding.message


def test_two_faults_are_two_findings():
    text = PRELUDE + "a = np.sqrt(-np.ones(2)) * 2\nb = np.zeros(2, np.uint8) - np.uint8(1)"
    assert [(f.kind, f.line) for f in verdict_on(text)] == [("nan", 2), ("int_overflow", 3)]


def test_a_failing_op_shows_its_operands_and_where_they_got_their_shapes():
    text = PRELUDE + "a = np.ones((4, 3))\nb = a.sum(axis=1)\nc = np.exp(a) / (b + 1)"
    [finding] = verdict_on(text)
    assert dict(finding.operands) == {
        "np.exp(a)": "float64, shape (4, 3)",
        "b + 1": "float64, shape (4,)",
    }
    assert [cause.expression for cause in finding.causes] == ["np.ones((4, 3))", "a.sum(axis=1)"]
    assert "keepdims" in finding.remedy


@pytest.mark.parametrize(
    ("text", "source", "advice"),
    [
        (
            "def band(k):\n    return np.where(np.arange(9) < k, True, False)\nband(4) - band(1)",
            "np.arange(9) < k",
            "`^`",
        ),
        ("at = np.arange(4) / 2\ny = np.ones(4)[at[::2] + 1]", "np.arange(4) / 2", "`//`"),
        ("n = np.zeros(4, int)\nn = n[1:]\nn += rng.random(3)", "np.zeros(4, int)", "dtype"),
    ],
)
def test_a_dtype_error_traces_the_dtype(text, source, advice):
    [finding] = verdict_on(PRELUDE + text)
    assert {cause.expression for cause in finding.causes} == {source}
    assert all("shape" not in cause.message for cause in finding.causes)
    assert advice in finding.remedy


@pytest.mark.parametrize(
    ("name", "exemption"),
    [
        ("hadamard_transform_in_stages", "transform"),
        ("recursive_transform_at_growing_sizes", "gathering"),
        ("product_begun_again_at_each_point", "starts_afresh"),
        ("swings_through_a_wide_range", "swinging"),
        ("hermite_polynomials", "factorial"),
        ("shooting_for_a_bound_state", "shooting"),
    ],
)
def test_growth_that_is_meant_is_excused_for_its_own_reason(name, exemption):
    [text] = next(case.values for case in cases("healthy.txt") if case.id == name)
    assert [f.exemption for f in verdict_on(text) if f.kind == "exploding"] == [exemption]


@pytest.mark.parametrize("name", ["softmax_classifier", "early_stopping", "image_quality"])
def test_a_saved_run_gets_the_same_verdict(name, tmp_path):
    run, _ = record_source(example(name))
    nbdebug.save_run(run, tmp_path / "run.zip")
    assert nbdebug.diagnose(nbdebug.load_run(tmp_path / "run.zip")) == nbdebug.diagnose(run)


@pytest.mark.parametrize("name", ["softmax_classifier", "scale_features", "logistic_loss"])
@pytest.mark.parametrize("options", [{"budget": "100KB"}, {"node_name_filter": "X"}], ids=str)
def test_the_place_is_found_with_few_values_kept(name, options):
    label = LABELS[name][1]
    assert place(verdict_on(example(name), **options)[0]) == tuple(label[key] for key in PLACE)


def test_a_run_without_events_is_judged_by_its_tensors():
    run, _ = record_source(example("turning_angles"))
    expected = place(nbdebug.diagnose(run)[0])
    run.events.clear()
    assert place(nbdebug.diagnose(run)[0]) == expected


def test_a_profiled_run_gets_no_findings_about_values():
    assert alarms(verdict_on(example("column_target_fit"), profile=True)) == []


def test_diagnose_refuses_what_is_not_a_run():
    with pytest.raises(InputError, match="takes a Run, not a NoneType"):
        nbdebug.diagnose(None)


def test_every_exemption_has_its_own_name_and_lowers_a_severity():
    names = [row.name for rows in EXEMPTIONS.values() for row in rows]
    assert len(set(names)) == len(names)
    for kind, rows in EXEMPTIONS.items():
        assert all(SEVERITIES.index(row.severity) > SEVERITIES.index(kind.worst) for row in rows)


def test_an_exemption_keeps_the_finding_and_says_why():
    [finding] = verdict_on(PRELUDE + "x = rng.random(5)\ntable = x[:, None] - x")
    assert (finding.kind, finding.severity) == ("broadcast", "note")
    assert (finding.exemption, finding.remedy) == ("meets_itself", "")
    assert finding.message.endswith("The vector meets itself, so all pairs are the point.")


DIVERGING = PRELUDE + (
    "X, y, w = rng.normal(size=(20, 3)), rng.normal(size=20), np.zeros(3)\n"
    "for step in range(400):\n"
    "    err = X @ w - y\n"
    "    loss = np.mean(err ** 2)\n"
    "    w = w - X.T @ err\n"
)


def test_a_chain_holds_only_what_fed_the_symptom():
    [finding] = verdict_on(DIVERGING)
    assert finding.kind == "nan"
    assert "err ** 2" not in [cause.expression for cause in finding.causes]
    assert "An inf that does not feed it came earlier, on line 5" in finding.message
    assert ("smaller step" in finding.remedy, "nanmean" in finding.remedy) == (True, False)


def test_a_divergence_that_overflows_in_its_loss_is_called_one():
    [finding] = verdict_on(DIVERGING.replace("range(400)", "range(150)"))
    assert (finding.kind, finding.line, "smaller step" in finding.remedy) == ("inf", 5, True)


def test_values_from_another_step_say_which():
    run, _ = record_source(example("heat_rod"))
    card = run_verdict(run).cards[0]
    notes = {line.is_main: line.when for part in card.excerpts for line in part.lines if line.note}
    assert "step 463" in card.where
    assert (notes[True], notes[False]) == ("", "step 462")


@pytest.mark.parametrize(
    "name", ["softmax_classifier", "turning_angles", "hmm_forward", "heat_rod"]
)
def test_no_cause_repeats_what_the_finding_has_said(name):
    card = run_verdict(record_source(example(name))[0]).cards[0]
    assert card.chain
    said = [cause.rpartition(": ")[2].removeprefix("It") for cause in card.causes]
    assert [each for each in said if each in card.sentences[0] and "inf on" not in each] == []


def test_a_finding_in_a_solvers_callback_has_its_time():
    run, namespace = record_source(
        PRELUDE + "from scipy.integrate import solve_ivp\ncalls = []\n"
        "def tank(t, h):\n    (depth,) = h\n    calls.append((t, depth))\n"
        "    return [-0.8 * np.sqrt(depth)]\n"
        "solve_ivp(tank, (0, 20), [2.0])\n"
    )
    time = next(t for t, depth in namespace["calls"] if depth < 0)
    assert nbdebug.diagnose(run)[0].variables == {"t": time}
    card = run_verdict(run).cards[0]
    assert f"The call was given `t` = {time:.3g}." in card.sentences
    assert card.causes == ()


def test_a_finding_has_every_number_that_its_function_was_given():
    [finding] = verdict_on(
        PRELUDE + "def shrink(x, rate, n):\n    return np.log(x - rate * n)\n"
        "ys = [shrink(np.ones(2), 0.4, n) for n in range(4)]"
    )
    assert finding.variables == {"rate": 0.4, "n": 3}


@pytest.mark.parametrize(
    "name", ["lorenz_unpacked", "descent_through_python_floats", "descent_through_item"]
)
def test_a_divergence_through_elements_and_floats_is_called_one(name):
    [text] = next(case.values for case in cases("faulty.txt") if case.id == name)
    [finding] = alarms(verdict_on(text))
    assert finding.remedy.startswith("The iteration diverges")
    assert {"inf", "exploding"} <= {cause.kind for cause in finding.causes}


@pytest.mark.parametrize(
    ("call", "helps"),
    [("stats.variation(np.zeros(3))", True), ("special.gammaln(np.zeros(2))", False)],
)
def test_include_is_advised_only_where_there_is_python_to_see(call, helps):
    [finding] = verdict_on(f"{PRELUDE}from scipy import special, stats\ny = {call}")
    assert ("--include scipy" in finding.remedy) == helps


@pytest.mark.parametrize("size", [1_000, 100_000])
def test_a_call_that_writes_a_nan_into_its_argument_is_said_to(size):
    library = types.ModuleType("library")
    exec("def mark(at, values): values[at] = float('nan')", vars(library))
    text = f"{PRELUDE}a = np.ones({size})\nlibrary.mark(123, a)\ntotal = a.sum()"
    [finding] = verdict_on(text, {"library": library})
    assert (finding.line, finding.first_index) == (3, (123,))
    assert finding.message.startswith("`library.mark(123, a)` wrote NaN into its argument `a`.")


@pytest.mark.parametrize("start", [0, 3_000, 9_985])
def test_growth_is_found_wherever_it_begins_in_a_long_loop(start):
    factor = -(1e6 ** (1 / (10_000 - start)))
    [finding] = alarms(
        verdict_on(
            PRELUDE + "x = np.array([1.0, -1.0])\nfor step in range(10_000):\n"
            f"    x = x * ({factor} if step >= {start} else -1.0)\n"
        )
    )
    assert (finding.kind, finding.evidence["factor"]) == ("exploding", pytest.approx(-factor))


def test_the_size_of_a_complex_pole_is_not_called_finite():
    [finding] = alarms(verdict_on(PRELUDE + "d = 4 * np.abs(np.complex128(1) / np.complex128(0))"))
    assert finding.expression == "np.complex128(1) / np.complex128(0)"
    assert "finite" not in finding.message


@pytest.mark.parametrize(
    ("use", "is_alarm"), [("r = 0 if np.isinf(d) else d", False), ("r = d - d", True)]
)
def test_the_size_of_an_expected_complex_pole_is_judged_as_an_inf(use, is_alarm):
    pole = "with np.errstate(all='ignore'): d = np.abs(np.complex128(1) / np.complex128(0))\n"
    findings = verdict_on(PRELUDE + pole + use)
    assert bool(alarms(findings)) == is_alarm
    assert not any("overflow" in finding.message for finding in findings)


def test_a_value_that_was_changed_unseen_is_not_blamed_on_its_maker():
    text = "import numpy as np\na = np.ones(3)\nmemoryview(a)[1] = -1.0\nb = np.sqrt(a)"
    with np.errstate(all="ignore"):
        (finding,) = nbdebug.diagnose(record_source(text)[0])
    assert "`a` was not so on line 2: a write that was not recorded" in finding.message
    assert not finding.causes


LOGS = "x = np.array([1.0, -1.0, 2.0])\ny = np.log(x)\n"


@pytest.mark.parametrize(
    "use",
    [
        "t = np.ma.array(y, mask=[1, 0, 0]).sum()",
        "t = np.ma.masked_where(x > 1, y).max()",
        "m = np.ma.masked_less(x, 0); m.data[:] = y; m.sum(); m.mask = False; t = m.sum()",
    ],
)
def test_a_masked_array_deals_only_with_the_nans_that_it_hides(use):
    [finding] = alarms(verdict_on(PRELUDE + LOGS + use))
    assert (finding.severity, finding.expression) == ("fault", "np.log(x)")


def test_a_mask_that_hides_every_nan_raises_no_alarm():
    assert not alarms(verdict_on(PRELUDE + LOGS + "t = np.ma.masked_where(x < 0, y).sum()"))


@pytest.mark.parametrize("bare", ["m.data", "np.asarray(m)"])
def test_a_nan_that_loses_its_mask_is_not_said_to_be_from_before_the_recording(bare):
    text = f"m = np.ma.masked_invalid(y)\nt = {bare}.sum()"
    [finding] = alarms(verdict_on(PRELUDE + LOGS + text))
    assert f"`{bare}` shows the NaN that a mask was hiding" in finding.message


def test_a_missing_time_is_not_blamed_on_the_divisor():
    text = "t = np.array(['2020-01-01', 'NaT'], 'M8[D]')\nd = (t - t[0]) / np.timedelta64(1, 'D')"
    [finding] = alarms(verdict_on(PRELUDE + text))
    assert "NaT" in finding.message
    assert "zero" not in finding.message


@pytest.mark.parametrize(("dtype", "count"), [("f8, i4", 1), ("i4, 2c8", 1), ("i4, U3", 0)])
def test_the_floats_of_a_structured_array_count_as_unchecked(dtype, count):
    run = record_source(f"import numpy as np\ns = np.zeros(3, {dtype!r})")[0]
    assert [gap.what for gap in run.unchecked] == ["structured arrays"] * count
