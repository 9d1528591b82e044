import gzip
import json
import os
from collections import Counter
from itertools import pairwise

import pytest
from google.protobuf import empty_pb2
from google.protobuf.unknown_fields import UnknownFieldSet

from nbdebug.formats.profile_outputs import profile
from nbdebug.run.errors import InputError
from tests.profiler.reference import load, node, nodes_of, rows_of


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def read(path):
    with open(path, encoding="utf-8") as file:
        return file.read()


def spans_in(path):
    return [event for event in json.loads(read(path))["traceEvents"] if event["ph"] == "X"]


def end_of(span):
    return span["ts"] + span["dur"]


def fields_of(message):
    """Any protobuf message by field number, as the protobuf library decodes it."""
    found = {}
    for field in UnknownFieldSet(empty_pb2.Empty.FromString(message)):
        found.setdefault(field.field_number, []).append(field.data)
    return found


def unpack(packed):
    tagged, starts_number = bytearray(), True
    for byte in packed:
        tagged += bytes([8, byte] if starts_number else [byte])
        starts_number = byte < 0x80
    return fields_of(bytes(tagged))[1]


def read_pprof(path):
    """The unit, and each sample's node name, stack (innermost first) and values."""
    with gzip.open(path) as file:
        top = fields_of(file.read())
    strings = [text.decode() for text in top[6]]
    functions = {one[1][0]: strings[one[2][0]] for one in map(fields_of, top[5])}
    frames = {one[1][0]: functions[fields_of(one[4][0])[1][0]] for one in map(fields_of, top[4])}
    samples = [
        (
            strings[fields_of(one[3][0])[2][0]],
            [frames[number] for number in unpack(one[1][0])],
            unpack(one[2][0]),
        )
        for one in map(fields_of, top[2])
    ]
    return strings[fields_of(top[1][1])[2][0]], samples


@pytest.mark.parametrize("case", load("outputs")["cases"], ids=lambda case: case["command"])
def test_files_match_tensorflow(case, capsys):
    report = profile(nodes_of(case["graph"]), case["command"])
    assert capsys.readouterr().out == ""
    # TensorFlow adds the step to a timeline's name; the name given is used here.
    assert os.listdir() == report.files == ["t"] * len(case["files"])
    for expected in case["files"].values():
        if isinstance(expected, str):
            assert read("t").startswith("Doc:\n")
            assert read("t").endswith("\nProfile:\n" + expected)
        else:
            assert json.loads(read("t")) == expected


def test_stdout_is_the_default(capsys):
    report = profile(nodes_of("mlp"), "code -account_displayed_op_only")
    printed = capsys.readouterr().out
    assert printed.endswith("Profile:\n" + report.text)
    assert "ignores -account_displayed_op_only" in printed


@pytest.mark.parametrize("view", ["scope", "code"])
@pytest.mark.parametrize("graph", ["mlp", "conv", "grad"])
def test_flame_chart_nests_and_adds_up(view, graph):
    records = nodes_of(graph)
    profile(records, f"{view} -step all -output timeline:outfile=t.json")
    spans = spans_in("t.json")
    steps = [step for record in records for step in record["steps"].values()]
    assert spans[0]["dur"] == sum(step["cpu_micros"] + step["accelerator_micros"] for step in steps)
    for span in spans[1:]:
        above = (other for other in spans if other["pid"] == span["pid"] - 1)
        (parent,) = (one for one in above if one["ts"] <= span["ts"] < end_of(span) <= end_of(one))
        if view == "scope" and parent["pid"]:
            assert span["name"].startswith(parent["name"] + "/")
    for level in {span["pid"] for span in spans}:
        row = sorted((span for span in spans if span["pid"] == level), key=end_of)
        assert all(end_of(left) <= right["ts"] for left, right in pairwise(row))


def test_graph_timeline_of_the_mean_step_is_a_file_per_step():
    report = profile(nodes_of("conv"), "graph -max_depth 99 -output timeline:outfile=t.json")
    assert report.files == sorted(os.listdir()) == ["t_0.json", "t_1.json"]
    assert {span["pid"] for span in spans_in("t_1.json")} == {0, 1}
    profile(nodes_of("conv"), "graph -max_depth 99 -step all -output timeline:outfile=t.json")
    assert len(spans_in("t.json")) == len(spans_in("t_0.json")) + len(spans_in("t_1.json"))


def test_overlapping_ops_get_separate_threads():
    times = {"a": (0, 10), "b": (5, 20), "c": (10, 12), "d": (11, 13)}
    records = [
        node(name, steps={0: {"start_micros": start, "end_micros": end}})
        for name, (start, end) in times.items()
    ]
    profile(records, "graph -output timeline:outfile=t.json")
    assert [span["tid"] for span in spans_in("t.json")] == [0, 1, 0, 2]


@pytest.mark.parametrize(
    "flags", ["", "-max_depth 2", "-hide_name_regexes model.*", "-start_name_regexes .*:11:dense"]
)
@pytest.mark.parametrize(("figure", "unit"), [("micros", "microseconds"), ("bytes", "bytes")])
def test_pprof_has_a_sample_per_node_and_the_reports_totals(flags, figure, unit):
    report = profile(nodes_of("mlp"), f"code -select {figure} {flags} -output pprof:outfile=p.gz")
    found_unit, samples = read_pprof("p.gz")
    assert found_unit == unit
    assert sorted(name for name, _, _ in samples) == sorted(one["name"] for one in nodes_of("mlp"))
    cumulative = Counter()
    for _, stack, (count, value) in samples:
        assert count == 1
        cumulative.update(dict.fromkeys([*stack, "_TFProfRoot"], value))
    for name in rows_of(report):
        rows = (row for row, _ in report.root.walk() if row.name == name)
        assert cumulative[name] == sum(row.total[figure] for row in rows)


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("op -output timeline:outfile=t", "scope, graph or code"),
        ("scope -output pprof:outfile=t", "Use code"),
        ("code -select micros,bytes -output pprof:outfile=t", "exactly one"),
        ("code -select device -output pprof:outfile=t", "exactly one"),
        ("scope -output file:outfile=missing/t", "Cannot write missing/t"),
        ("scope -output timeline:outfile=.", r"Cannot write \."),
        ("code -output pprof:outfile=a\0b", "Cannot write a"),
        ("set -max_depth 2", "belongs to %tfprof"),
    ],
)
def test_impossible_output_is_an_error_and_writes_nothing(command, message):
    with pytest.raises(InputError, match=message):
        profile(nodes_of("mlp"), command)
    assert os.listdir() == []


def test_text_file_is_utf8_and_overwritten():
    for name in ("a much longer first name", "größe/θ"):
        profile([node(name)], "scope -output file:outfile=t.txt")
    assert "größe/θ (" in read("t.txt")
    assert "longer" not in read("t.txt")
