"""The stepper on loops, conditions and functions, built here or loaded from files."""

import json
from functools import partial

import numpy as np
import pytest
from onnx import helper, save

import nbdebug
import nbdebug.graph as ng
from nbdebug.stepper import overrides
from nbdebug.stepper.status import Status
from tests.formats.onnx.models import declare, make_model, onnxruntime
from tests.graph.support import GRAPHS, assert_matches
from tests.stepper.graphs import stepper_on

MODELS = sorted(path.parent for path in GRAPHS.glob("tf*/tensors.npz"))


def load(folder):
    manifest = json.loads((folder / "manifest.json").read_text(encoding="utf-8"))
    session = ng.Session(nbdebug.load_graph(folder / "graph.pb"))
    session.run(manifest["init_ops"])
    with np.load(folder / "feeds.npz") as feeds:
        return session, manifest, dict(feeds)


def doubling(x):
    def body(count, total):
        return ng.add(count, 1, name="next"), ng.multiply(total, 2.0, name="doubled")

    _, total = ng.while_loop(lambda count, _: count < 4, body, [ng.constant(0), x])
    return ng.identity(total, name="end")


def branching(x):
    positive = ng.greater(x, 0.0, name="positive")
    sides = (lambda: ng.square(x, name="yes")), (lambda: ng.negative(x, name="no"))
    return ng.identity(ng.cond(positive, *sides), name="end")


@pytest.mark.parametrize("folder", MODELS, ids=lambda path: path.name)
def test_stepping_gives_tensorflows_values_and_injecting_equals_feeding(folder):
    session, manifest, feeds = load(folder)
    stepper = nbdebug.Stepper(session, manifest["fetches"], feeds)
    while stepper.pointer:
        stepper.step()
    with np.load(folder / "tensors.npz") as expected:
        names = [name for name in stepper.cached if name in expected]
        for name in names:
            assert_matches(stepper.value(name), expected[name], name)
    closure = stepper._program.closure
    floats = [
        name
        for name in [*feeds, *names]
        if closure.tensor(name).dtype == "float32" and not closure.owners[name].depth
    ]
    for name in floats[:: max(len(floats) // 6, 1)]:
        value = stepper.value(name) * np.float32(0.5) + 1
        stepper.inject(name, value)
        fed = load(folder)[0].run(manifest["fetches"], feeds | {name: value})
        run = stepper.to_run()
        for fetch, wanted in zip(manifest["fetches"], fed, strict=True):
            np.testing.assert_array_equal(
                stepper.cont(fetch, restore=True), wanted, f"{fetch} from {name}"
            )
            np.testing.assert_array_equal(run[fetch], wanted, f"{fetch} from {name}")
        stepper.remove_override(name)
        stepper.resume()


def test_a_tensor_array_is_still_written_when_its_flow_is_overridden():
    session, manifest, feeds = load(GRAPHS / "tf1_lstm_dynamic")
    stepper = nbdebug.Stepper(session, manifest["fetches"], feeds)
    stepper.inject("TensorArrayScatterV3", 1)
    assert_matches(stepper.cont("h:0"), session.run("h:0", feeds))


def test_a_loaded_training_step_updates_once_and_is_restored():
    session, manifest, feeds = load(GRAPHS / "tf1_convnet_batchnorm")
    with np.load(GRAPHS / "tf1_convnet_batchnorm" / "after_train.npz") as trained:
        variables = [session.graph.get_tensor_by_name(name) for name in trained]
    before = session.run(variables)
    stepper = nbdebug.Stepper(session, manifest["train"]["op"], feeds)
    stepper.resume()
    stepped = session.run(variables)
    stepper.restore_variable_values()
    np.testing.assert_equal(session.run(variables), before)
    stepper.finalize()
    np.testing.assert_equal(session.run(variables), stepped)


def test_a_loop_is_listed_and_runs_as_one_step():
    stepper = stepper_on(doubling, x=1.0)
    assert {"while/doubled", "while/Merge", "end"} <= set(stepper.sorted_nodes)
    stepper.add_breakpoint("doubled")
    assert stepper.resume().name == "while/doubled"
    assert (stepper.pointer, stepper.value("doubled")) == ("end", 16)


def test_an_override_inside_a_loop_holds_at_every_pass():
    stepper = stepper_on(doubling, x=1.0)
    stepper.inject("doubled", lambda total: total + 1)
    assert stepper.cont("end") == 31
    run = stepper.to_run()
    assert [run[f"while/doubled:0[{at}]"] for at in range(4)] == [3, 7, 15, 31]


def test_an_override_that_makes_a_loop_endless_is_stopped(monkeypatch):
    monkeypatch.setattr(overrides, "MOST_PASSES", 50)
    stepper = stepper_on(doubling, x=1.0)
    stepper.inject("next", 1)
    with pytest.raises(ValueError, match="keep its loop from ending"):
        stepper.cont("end")
    stepper.remove_override("next")
    assert stepper.cont("end") == 16


def test_an_override_on_a_branch_counts_only_when_it_is_taken():
    stepper = stepper_on(branching, x=3.0)
    stepper.inject("no", 100)
    assert stepper.cont("end") == 9
    with pytest.raises(ValueError, match="not taken"):
        stepper.cont("no")
    stepper.inject("positive", False)
    assert stepper.cont("end") == stepper.to_run()["end:0"] == 100
    assert {c.name: c.after for c in stepper.changes()}["cond/yes:0"] is None


def test_injecting_inside_a_function_equals_a_recording_with_that_injection():
    folder = GRAPHS / "tf2_function_control"
    session, manifest, feeds = load(folder)
    stepper = nbdebug.Stepper(session, manifest["fetches"], feeds)
    stepper.resume()
    closure = stepper._program.closure
    inner = [
        n for n in stepper.cached if closure.is_inner(n) and closure.tensor(n).dtype == "float32"
    ]
    assert inner
    for name in inner[::3]:
        stepper.inject(name, lambda value: value / 2)
        stepper.resume()
        call = partial(load(folder)[0].run, manifest["fetches"], feeds)
        real = nbdebug.record(call, inject={name: "value / 2"})
        for fetch in manifest["fetches"]:
            np.testing.assert_array_equal(stepper.cont(fetch), real[fetch], f"{fetch} from {name}")
        stepper.remove_override(name)


def test_an_onnx_model_with_a_branch_agrees_with_onnxruntime(tmp_path):
    feeds = {"x": np.float32([1, -2]), "flag": np.array(True)}

    def branch(op_type):
        node = helper.make_node(op_type, ["onnx::h"], [op_type.lower()])
        return helper.make_graph([node], op_type, [], [declare(op_type.lower(), feeds["x"])])

    def model(first):
        arms = {"then_branch": branch("Exp"), "else_branch": branch("Abs")}
        nodes = [helper.make_node(first, ["x"], ["onnx::h"], "first")]
        return make_model([*nodes, helper.make_node("If", ["flag"], ["y"], **arms)], feeds, ["y"])

    save(model("Neg"), tmp_path / "model.onnx")
    stepper = nbdebug.Stepper(ng.Session(nbdebug.load_graph(tmp_path / "model.onnx")), None, feeds)
    stepper.resume()
    status = Status(stepper)
    status.inject("onnx::h", "np.maximum(-value, 0)", {})
    for flag in (True, False):
        stepper.inject("flag", flag)
        judge = onnxruntime.InferenceSession(model("Relu").SerializeToString())
        (expected,) = judge.run(None, feeds | {"flag": np.array(flag)})
        np.testing.assert_allclose(stepper.cont("y"), expected, 1e-6)
        np.testing.assert_allclose(stepper.to_run()["y"], expected, 1e-6)
