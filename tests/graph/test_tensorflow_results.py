"""The executor and its kernels against values that real TensorFlow computed."""

import json
from collections import defaultdict

import numpy as np
import pytest

import nbdebug
import nbdebug.graph as ng
from nbdebug.formats.load_graph import load_graph
from nbdebug.graph.binding import bodies_of, body_prefixes
from tests.graph.support import GRAPHS, assert_matches, recorded


def folders(pattern):
    return pytest.mark.parametrize(
        "folder", sorted(path.parent for path in GRAPHS.glob(pattern)), ids=lambda path: path.name
    )


def start(folder, file="graph.pb"):
    manifest = json.loads((folder / "manifest.json").read_text(encoding="utf-8"))
    session = ng.Session(load_graph(folder / file))
    session.run(manifest["init_ops"])
    return session, manifest


def arrays(path):
    with np.load(path) as archive:
        return dict(archive)


@folders("tf*/tensors.npz")
@pytest.mark.parametrize("file", ["graph.pb", "graph.pbtxt"])
def test_every_tensor_of_a_model(folder, file):
    session, _ = start(folder, file)
    expected = arrays(folder / "tensors.npz")
    actual = session.run({name: name for name in expected}, arrays(folder / "feeds.npz"))
    for name, value in expected.items():
        assert_matches(actual[name], value, name)


@folders("tf*/after_train.npz")
def test_variables_after_training(folder):
    session, manifest = start(folder)
    for _ in range(manifest["train"]["steps"]):
        session.run(manifest["train"]["op"], arrays(folder / "feeds.npz"))
    for name, value in arrays(folder / "after_train.npz").items():
        assert_matches(session.run(session.graph.get_tensor_by_name(name)), value, name)


def names_in_functions(graph, prefix=""):
    """Each recorded node name, and the name that the reference data has for it."""
    for op in graph.operations.values():
        yield prefix + op.name, f"{graph.name}|{op.name}" if prefix else op.name
        for label, inner in body_prefixes(op, prefix + op.name).items():
            yield from names_in_functions(bodies_of(op)[label], inner)


@folders("tf*/executions.npz")
def test_every_execution_inside_loops_branches_and_functions(folder):
    session, manifest = start(folder)
    run = recorded(session, manifest["fetches"], arrays(folder / "feeds.npz"))
    names = dict(names_in_functions(session.graph))
    actual, expected = defaultdict(list), defaultdict(dict)
    for tensor in run.all_tensors:
        actual[f"{names[tensor.node.name]}:{tensor.slot}"].append(tensor.value)
    for key, value in arrays(folder / "executions.npz").items():
        name, _, index = key.rpartition("@")
        expected[name][int(index)] = value
    for name, values in expected.items():
        assert len(actual[name]) == len(values), name
        for index, value in values.items():
            assert_matches(actual[name][index], value, f"{name}@{index}")
    assert not [name for name in manifest["never_computed"] if actual[name]]


@folders("recorded/*/tensors.npz")
@pytest.mark.parametrize("how", ["plain", "recorded"])
def test_families_of_ops(folder, how):
    session, manifest = start(folder)
    expected = arrays(folder / "tensors.npz")
    feeds = {name: expected[name] for name in manifest["feeds"]}
    actual = {}

    def fetch_all():
        actual.update(session.run({name: name for name in expected}, feeds))

    nbdebug.record(fetch_all) if how == "recorded" else fetch_all()
    for name, value in expected.items():
        assert_matches(actual[name], value, name)
