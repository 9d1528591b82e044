import random

import pytest

from nbdebug.profiler.options import FIGURES, ORDERS
from nbdebug.run.errors import InputError
from tests.profiler.reference import load, node, nodes_of, report_of, rows_of

CASES = {case["id"]: case for case in load("cases")["cases"]}
FAITHFUL = [name for name, case in CASES.items() if not case["warts"]]
COUNTS = {
    "runs": ("self", "runs"),
    "defined": ("self", "defined"),
    "total_runs": ("total", "runs"),
    "total_defined": ("total", "defined"),
}


def run_case(name, extra=""):
    return report_of(nodes_of(CASES[name]["graph"]), f"{CASES[name]['command']} {extra}")


def as_reference(row, expected):
    """A row laid out as the reference is, with the counts that the reference has."""
    tree = {"name": row.name}
    for side in ("self", "total"):
        tree[side] = [getattr(row, side)[field] for field in load("cases")["fields"]]
    for key in COUNTS.keys() & expected.keys():
        side, figure = COUNTS[key]
        tree[key] = getattr(row, side)[figure]
    pairs = zip(row.children, expected["children"], strict=True)
    return tree | {"children": [as_reference(*pair) for pair in pairs]}


def names_under(row):
    return [child.name for child in row.children]


@pytest.mark.parametrize("name", FAITHFUL)
def test_matches_tensorflow(name):
    report, case = run_case(name), CASES[name]
    assert report.text == case["text"]
    assert as_reference(report.root, case["tree"]) == case["tree"]


def test_root_is_not_a_defined_node():
    assert run_case("p21").text == CASES["p21"]["text"].replace("--/6|--/4", "--/6|--/3")


def test_op_view_gives_max_depth_rows_and_says_how_many_more():
    *lines, last = run_case("p30").text.splitlines()
    assert lines == CASES["p30"]["text"].splitlines()[:-1]
    assert len(lines) == 1 + 10
    assert last.startswith("... and 2 more op types")


def test_graph_start_nodes_get_their_inputs_afresh():
    rows = rows_of(run_case("p50"))
    assert names_under(rows["update/mul_2"]) == ["gradients/l2/MatMul_grad/MatMul_1", "update/rate"]
    assert rows["update/mul_2"].total.float_ops == 200 + 12_800 + 128
    assert rows["_TFProfRoot"].total.float_ops == CASES["p50"]["tree"]["total"][-1]


def test_nodes_that_never_ran_add_no_flops_and_placeholders_no_params():
    report = run_case("p56")
    assert rows_of(report)["random_normal"].total.float_ops == 0
    assert (report.root.total.float_ops, report.root.total.params) == (144, 6)
    assert "  x (0/0 params" in report.text


@pytest.mark.parametrize("name", ["p56", "p59"])
def test_input_shapes_use_the_right_slot_and_no_control_edges(name):
    lines = {line.split()[0]: line for line in run_case(name).text.splitlines()}
    assert lines["block/join"].endswith(", 0:8x2|1:8x4|2:1)")
    assert lines["block/join/axis"].endswith(", )")


def test_unaccounted_row_adds_nothing():
    assert run_case("p57").text == CASES["p57"]["text"].replace("--/6", "--/0")


def test_occurrence_orders_by_total_runs_and_counts_real_nodes():
    report = run_case("p58")
    assert names_under(report.root) == ["block", "parts", "w", "Const", "x", "random_normal"]
    assert report.root.total.defined == len(nodes_of("quirks"))
    assert "  block (0/4|0/4)\n" in report.text


@pytest.mark.parametrize("view", ["op", "code"])
def test_node_that_matches_two_account_regexes_counts_once(view):
    command = CASES["p61"]["command"].replace("op", view, 1)
    assert report_of(nodes_of("quirks"), command).root.total.float_ops == 96 + 48


def test_op_thresholds_test_a_rows_own_figure():
    assert names_under(run_case("p62").root) == []
    assert names_under(run_case("p62", "-min_micros 78").root) == ["VariableV2", "Const"]


def test_op_memory_shares_are_true_and_devices_are_not_empty():
    lines = {line.split()[0]: line for line in run_case("p63").text.splitlines()}
    assert "0B (86.28%, 0.00%)" in lines["Identity"]
    assert lines["Const"].endswith("%), /device:cpu:0")
    assert "MatMul" not in lines


@pytest.mark.parametrize("view", ["scope", "graph", "code"])
@pytest.mark.parametrize("flags", ["-trim_name_regexes .*", "-max_depth 0", "-max_depth -3"])
def test_root_can_stand_alone(view, flags):
    root = report_of(nodes_of("mlp"), f"{view} {flags}").root
    assert (root.children, root.total.micros) == ([], 199_370)


def test_step_all_is_the_sum_of_the_steps():
    def total(step):
        return report_of(nodes_of("mlp"), f"scope -step {step}").root.total

    for figure in set(FIGURES) - {"params"}:
        assert total("all")[figure] == sum(total(step)[figure] for step in range(3))
    assert total("all").params == total(0).params


def test_unknown_step_lists_the_known_ones():
    with pytest.raises(InputError, match=r"Step 7 .* 0-2"):
        report_of(nodes_of("mlp"), "scope -step 7")


@pytest.mark.parametrize("seed", range(40))
def test_random_graphs_count_each_node_once_in_every_view(seed):
    rng = random.Random(seed)
    names = list({"/".join(rng.choices("abc", k=rng.randint(1, 4))): 0 for _ in range(30)})
    records = [
        node(
            name,
            rng.randrange(1000),
            op=rng.choice("PQR"),
            inputs=rng.sample(names, rng.randrange(3)),  # cycles too
            stack=[["m.py", rng.randrange(3), "f"] for _ in range(rng.randrange(4))],
        )
        for name in names
    ]
    expected = sum(one["steps"][0]["cpu_micros"] for one in records if one["op"] != "R")
    for view in ("scope", "graph", "code", "op"):
        flags = f"-max_depth 99 -account_type_regexes P,Q -order_by {rng.choice(ORDERS)}"
        root = report_of(records, f"{view} {flags}").root
        assert root.total.micros == expected == sum(row.self.micros for row, _ in root.walk())


def test_deep_chain_needs_no_recursion():
    records = [node(f"n{at}", inputs=[f"n{at - 1}"] if at else []) for at in range(3000)]
    report = report_of(records, "graph -max_depth 9999")
    assert len(report.text.splitlines()) == len(report.to_records()) + 1 == 3002


def test_records_and_dataframe_follow_the_table():
    report = report_of(nodes_of("mlp"), "scope -max_depth 3 -order_by micros")
    records = report.to_records()
    assert [one["name"] for one in records] == [x.split()[0] for x in report.text.splitlines()[1:]]
    assert (records[2]["name"], records[2]["parent"]) == ("net/hidden", "net")
    assert report.to_dataframe()["total_micros"][0] == report.root.total["micros"] == 199_370


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (None, "a Run or a list of node dicts, not NoneType"),
        (load("mlp.nodes"), 'Pass its "nodes"'),
        (["x"], "must be a dict"),
        ([{"name": "x"}], "'x': it has no 'op'"),
        ([node("x"), node("x")], "2 nodes are named 'x'"),
        ([node("x", micros="slow")], "'x'.*'slow'"),
        ([node("x", steps={"first": {}})], "'x'.*'first'"),
        ([node("x", inputs="y")], "'x'.*inputs"),
        ([node("x", stack=[["m.py", 3]])], "'x'.*stack"),
    ],
)
def test_bad_source_is_explained(source, message):
    with pytest.raises(InputError, match=message):
        report_of(source, "code")
