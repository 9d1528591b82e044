import re

import pytest

from tests.profiler.reference import load, node, nodes_of, report_of, rows_of


@pytest.mark.parametrize("case", load("advise")["cases"], ids=lambda case: case["graph"])
def test_checkers_match_tensorflow(case):
    advice, expected = report_of(nodes_of(case["graph"]), "advise").advice, case["reports"]
    assert advice.keys() == expected.keys()
    assert advice["AcceleratorUtilizationChecker"] == expected["AcceleratorUtilizationChecker"]
    assert len(advice["OperationChecker"]) == len(expected["OperationChecker"])
    found, wanted = advice["ExpensiveOperationChecker"], expected["ExpensiveOperationChecker"]
    assert found[::2] == wanted[::2]
    scopes = re.compile(r"graph node: (\S+),").findall
    assert scopes("".join(found)) == scopes("".join(wanted))


def test_scopes_are_printed_with_their_totals():
    total = rows_of(report_of(nodes_of("mlp"), "scope"))["net"].total.micros
    line = rf"top 1 graph node: net, .* total: {total / 1000:.2f}ms"
    assert re.search(line, report_of(nodes_of("mlp"), "advise").text)


def test_advise_ignores_the_options():
    narrowed = report_of(nodes_of("mlp"), "advise -step 9 -account_type_regexes Relu")
    assert narrowed.text == report_of(nodes_of("mlp"), "advise").text


def test_idle_accelerator_is_called_low():
    step = {"accelerator_micros": 10, "start_micros": 0, "end_micros": 100}
    report = report_of([node("a", device="/device:gpu:0", steps={0: step})], "advise")
    assert "/device:gpu:0 low utilization: 0.10" in report.text
