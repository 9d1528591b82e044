"""Stepping, going back, breakpoints and injection on straight-line graphs."""

import random

import numpy as np
import pytest

import nbdebug
import nbdebug.graph as ng
from nbdebug import Stepper
from nbdebug.run import filters
from tests.stepper.graphs import X, stepper_on, training

W = np.float32([[0.5], [-1.0]])


def after_one_step(h):
    return W - 0.125 * 2 * X.T @ h


def test_stepping_to_the_end_updates_once_and_going_back_undoes_it():
    session, fetches, feeds = training()
    stepper = Stepper(session, fetches, feeds)
    count = len(stepper.sorted_nodes)
    stepper.step(count)
    assert (stepper.pointer, stepper.dirty_variables, stepper.updated) == (None, ["w"], ["w"])
    np.testing.assert_array_equal(session.run("w:0"), after_one_step(X @ W))
    stepper.back(count)
    assert (stepper.pointer, stepper.cached, stepper.dirty_variables) == ("x", [], [])
    np.testing.assert_array_equal(session.run("w:0"), W)


def test_resuming_after_an_injection_redoes_the_update_from_the_old_value():
    session, fetches, feeds = training()
    stepper = Stepper(session, fetches, feeds)
    stepper.resume()
    stepper.inject("h", lambda h: np.clip(h, -2, 2))
    assert stepper.resume() is None
    np.testing.assert_array_equal(session.run("w:0"), after_one_step(np.clip(X @ W, -2, 2)))


def test_only_what_is_downstream_runs_again():
    calls = []

    def build(x):
        def counted(name, source):
            def kernel(value):
                calls.append(name)
                return value + 1

            return x.graph.add_operation(name, "Counted", [source], kernel=kernel).outputs[0]

        return [counted("c", counted("b", counted("a", x))), counted("side", x)]

    stepper = stepper_on(build, x=1.0)
    stepper.resume()
    calls.clear()
    stepper.inject("b", 10)
    stepper.resume()
    assert (calls, stepper.value("c")) == (["c"], 11)


def test_changes_and_to_run_leave_the_session_and_the_stepper_alone():
    session, fetches, feeds = training()
    stepper, last = Stepper(session, fetches, feeds), nbdebug.last_run()
    stepper.inject("h:0", np.ones((3, 1)))
    changes = {change.name: change for change in stepper.changes()}
    assert (changes["loss:0"].before, changes["loss:0"].after) == (((X @ W) ** 2).sum(), 3)
    np.testing.assert_array_equal(changes["w"].after, after_one_step(np.ones((3, 1))))
    assert "x:0" not in changes
    assert stepper.to_run()["loss:0"] == 3
    assert (stepper.pointer, stepper.cached, nbdebug.last_run()) == ("x", [], last)
    np.testing.assert_array_equal(session.run("w:0"), W)


def test_the_verdict_works_on_the_new_run():
    stepper = stepper_on(lambda x: ng.log(ng.subtract(x, 2.0, name="shifted")), x=[1.0, 3.0])
    assert [finding.kind for finding in nbdebug.diagnose(stepper.to_run())] == ["nan"]
    stepper.inject("shifted", np.abs)
    assert nbdebug.diagnose(stepper.to_run()) == []


def test_unseeded_draws_are_the_same_every_time():
    session, fetches, feeds = training(dropout=True)
    stepper = Stepper(session, fetches, feeds)
    loss = stepper.cont("loss")
    stepper.back(stepper.sorted_nodes.index("loss") + 1)
    assert stepper.cont("loss") == stepper.to_run()["loss:0"] == loss
    stepper.inject("x", X)
    assert stepper.changes() == []
    assert stepper.finalize()[0] == loss


def test_breakpoints_on_a_name_a_filter_and_a_condition():
    def build(x):
        big = ng.multiply(x, 100.0, name="big")
        return ng.negative(ng.exp(big, name="huge"), name="end")

    stepper = stepper_on(build, x=[1.0, 0.0])
    for where in ("x", "max > 100.5", "has_inf_or_nan"):
        stepper.add_breakpoint(where)
    stepper.remove_breakpoint("max > 100.5")
    stepper.add_breakpoint("range>50")
    assert [stepper.resume() for _ in range(3)] == [
        ("x", "x"),
        ("range>50", "big:0"),
        ("has_inf_or_nan", "huge:0"),
    ]
    assert stepper.pointer == "end"
    stepper.inject("big", [1, 2])
    assert stepper.resume() is None


def test_a_filter_that_raises_is_named(monkeypatch):
    monkeypatch.setitem(filters._registered, "picky", lambda info, value: value[5, 5])
    stepper = Stepper(*training())
    stepper.add_breakpoint("picky")
    with pytest.raises(ValueError, match=r"picky raised IndexError.* on x:0"):
        stepper.resume()


def test_a_failing_node_keeps_the_pointer_and_can_be_replaced():
    def build(x):
        count = ng.Variable(np.float32(0), name="count")
        with ng.control_dependencies([ng.assign_add(count, 1.0)]):
            return ng.negative(ng.gather(x, [5], name="pick"), name="end")

    stepper = stepper_on(build, x=[1.0, 2.0])
    with pytest.raises(ValueError, match="'pick'"):
        stepper.resume()
    assert (stepper.pointer, stepper.dirty_variables) == ("pick", ["count"])
    assert stepper.to_run().failure.type_name == "OpError"
    stepper.inject("pick", [7])
    stepper.resume()
    assert stepper.value("end") == stepper.to_run()["end:0"] == -7
    stepper.restore_variable_values()
    assert stepper.cont("count:0") == 0


def test_a_with_block_finalizes_once_or_restores():
    session, fetches, feeds = training()
    with pytest.raises(KeyError), Stepper(session, fetches, feeds) as stepper:
        stepper.cont("train")
        raise KeyError
    np.testing.assert_array_equal(session.run("w:0"), W)
    with Stepper(session, fetches, feeds) as stepper:
        stepper.inject("h", 0)
        stepper.cont("train")
        stepper.finalize()
    np.testing.assert_array_equal(session.run("w:0"), after_one_step(X @ W))
    with pytest.raises(ValueError, match="finalized"):
        stepper.cont("h")


def test_arrays_are_not_shared_with_the_user():
    fed, injected = np.float32([1, 2]), np.float32([5, 6])
    stepper = stepper_on(lambda x: ng.square(ng.negative(x, name="n"), name="end"), x=fed)
    fed[:] = 0
    stepper.cont("n")[:] = 0
    assert stepper.cont("end").tolist() == [1, 4]
    stepper.inject("n", injected)
    injected[:] = 0
    assert stepper.cont("end").tolist() == [25, 36]


def test_nodes_behind_a_feed_are_listed_and_can_be_stepped_over():
    session, (loss, _), _ = training()
    stepper = Stepper(session, loss, {"h:0": [[2.0]]})
    assert stepper.sorted_nodes[0] == "x"
    assert stepper.step(len(stepper.sorted_nodes)) == 4


def test_a_placeholder_takes_another_batch_size():
    stepper = Stepper(*training())
    stepper.inject("x", X[:1])
    assert stepper.cont("loss") == 2.25


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda s: s.inject("h", np.ones((2, 1))), r"\(3, 1\).*shape \(2, 1\)"),
        (lambda s: s.inject("x", np.ones((3, 3))), r"\(None, 2\).*shape \(3, 3\)"),
        (lambda s: s.inject("h", "text"), "not numbers"),
        (lambda s: s.inject("w:0", W), "storage.*w/read:0"),
        (lambda s: s.inject("train", 0), "no output"),
        (lambda s: s.cont("squaers"), "Did you mean squares"),
        (lambda s: s.cont("h:1"), "Its node has h:0"),
        (lambda s: s.cont("w/Assign"), "not in the stepper's closure"),
        (lambda s: s.step(0), "from 1"),
        (lambda s: s.step(1.5), "whole number"),
        (lambda s: s.step(999), "Only"),
        (lambda s: s.back(), "at the start"),
        (lambda s: s.value("h"), "cont h:0"),
        (lambda s: s.remove_override("h"), "no override"),
        (lambda s: s.add_breakpoint("has_nna"), "filter has_nan"),
        (lambda s: s.add_breakpoint("mx>1"), "Unknown statistic"),
        (lambda s: s.remove_breakpoint("h"), "no breakpoint h"),
        (lambda s: Stepper(ng.Graph(), "h"), "takes a Session"),
        (lambda s: Stepper.from_run(None), "Nothing has been recorded"),
    ],
)
def test_bad_input_is_refused_and_changes_nothing(call, message):
    stepper = Stepper(*training())
    with pytest.raises(ValueError, match=message):
        call(stepper)
    assert (stepper.pointer, stepper.cached, stepper.overrides) == ("x", [], [])


@pytest.mark.parametrize("seed", range(25))
def test_after_any_commands_resuming_gives_what_a_fed_run_gives(seed):
    chance = random.Random(seed)
    session, fetches, feeds = training()
    stepper, injected = Stepper(session, fetches, feeds), {}
    shapes = {"h:0": (3, 1), "squares:0": (3, 1), "w/read:0": (2, 1), "x:0": (3, 2)}
    for _ in range(12):
        name, action = chance.choice(list(shapes)), chance.randrange(6)
        if action == 0:
            injected[name] = np.full(shapes[name], chance.randrange(5), np.float32)
            stepper.inject(name, injected[name])
        elif action == 1 and injected.pop(name, None) is not None:
            stepper.remove_override(name)
        elif action == 2 and stepper.pointer:
            stepper.step()
        elif action == 3 and stepper.pointer != "x":
            stepper.back()
        elif action == 4:
            stepper.cont(chance.choice([name, "loss", "train"]), restore=True)
        elif action == 5:
            stepper.resume()
    stepper.resume()
    reference, _, _ = training()
    loss, _ = reference.run(["loss:0", "train"], {"x:0": X} | injected)
    assert stepper.value("loss") == loss
    np.testing.assert_array_equal(session.run("w:0"), reference.run("w:0"))
