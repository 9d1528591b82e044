"""The stepper against sessions recorded from TensorFlow's."""

import json

import numpy as np
import pytest

import nbdebug
import nbdebug.graph as ng
from tests.support import DATA

CASES = {
    path.parent: json.loads(path.read_text(encoding="utf-8"))
    for path in sorted(DATA.glob("stepper/*/expected.json"))
}
SCENARIOS = [
    pytest.param(folder, scenario, id=f"{folder.name}: {scenario['title']}")
    for folder, case in CASES.items()
    for scenario in case["scenarios"]
]


def array(data):
    return np.array(data["data"], data["dtype"]).reshape(data["shape"])


def assert_same(actual, expected):
    if expected is None:
        assert actual is None
    else:
        np.testing.assert_allclose(actual, array(expected), 1e-5, 1e-6, strict=True)


def issue(stepper, command):
    target = command.get("target")
    match command["do"]:
        case "cont":
            flags = {flag: command.get(flag, False) for flag in ("invalidate", "restore")}
            return stepper.cont(target, **flags)
        case "step":
            return stepper.step(command["times"])
        case "inject":
            return stepper.inject(target, array(command["value"]))
        case "print":
            return stepper.value(target)
        case "remove_override":
            return stepper.remove_override(target)
    return getattr(stepper, command["do"])()


def state_of(stepper):
    tensor = stepper._program.closure.tensor
    return {
        "reused": {name: how.replace("feed", "client") for name, how in stepper.reused.items()},
        "cached": sorted(name for name in stepper.cached if not tensor(name).is_ref),
        "overrides": sorted(stepper.overrides),
        "dirty": sorted(stepper.dirty_variables),
        "pointer": stepper.pointer,
    }


@pytest.mark.parametrize(("folder", "scenario"), SCENARIOS)
def test_scenario(folder, scenario):
    case, session = CASES[folder], ng.Session(nbdebug.load_graph(folder / "graph.pbtxt"))
    with np.load(folder / "inputs.npz") as inputs:
        feeds = {name: inputs[key] for name, key in case["inputs"]["feed_keys"].items()}
        for name, key in case["inputs"]["variable_keys"].items():
            session.run(f"{name}/Assign", {f"{name}/initial_value:0": inputs[key]})
    stepper = nbdebug.Stepper(session, case["fetches"], feeds)
    assert sorted(stepper.sorted_nodes) == case["closure"]

    for command in scenario["commands"]:
        expected = command["expected"]
        if "error" in expected:
            with pytest.raises(ValueError):
                issue(stepper, command)
        elif "values" in expected:
            for actual, value in zip(issue(stepper, command), expected["values"], strict=True):
                assert_same(actual, value)
        else:
            assert_same(issue(stepper, command), expected.get("value"))
        for name, value in expected["variables"].items():
            assert_same(session.run(f"{name}:0"), value)
        for key, actual in state_of(stepper).items():
            assert actual == expected.get(key, actual), (key, command)
