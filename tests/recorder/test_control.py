import numpy as np
import pytest

import nbdebug
import nbdebug.graph as ng
from nbdebug.run import filters
from tests.debugging import Case, assert_matches, plain_loop, record_loop
from tests.support import record_source

TRAIN = Case("train_log")
FIRST_NAN = next(at for at, step in enumerate(plain_loop()) if np.isnan(step["logs"]).any())


def train(text="for _ in range(12):\n    session.run(fetches, feeds)", **options):
    names = {"session": TRAIN.session(), "fetches": TRAIN["fetches"], "feeds": TRAIN.feeds}
    run, _ = record_source(text, {"__name__": "__main__", "np": np, **names}, **options)
    return run, names["session"]


@pytest.mark.parametrize("step", TRAIN["steps"], ids=lambda step: str(step["run"]))
def test_recorded_training_steps(step):
    run, session = train(times=step["run"])
    assert (run.stop.step, run.stop.loop.header) == (step["run"] - 1, "Session.run")
    assert_matches(run["loss:0"], step["loss"], 1e-3)
    assert_matches(session.run("w:0"), step["variables_after"]["w"], 1e-3)
    bad = run.tensors(tensor_filter="has_inf_or_nan")
    assert TRAIN.dumped(bad) == step["bad"]
    origins = [t for t in bad if not set(run.execution(t.execution_id).inputs) & set(bad)]
    assert TRAIN.dumped(origins) == step["origins"]


@pytest.mark.parametrize(
    ("name", "key"), [("has_inf_or_nan", "first_bad"), ("has_nan", "first_nan")]
)
def test_recorded_first_bad_run(name, key):
    run, _ = train(till_filter_pass=name)
    assert (run.stop.step + 1, [run.stop.tensor.name]) == (TRAIN[key]["run"], TRAIN[key]["origins"])
    for tensor, value in TRAIN["first_bad"]["values"].items():
        assert_matches(run[tensor], value, 1e-3)


def test_a_step_with_numpy_ops_and_a_session_call_lists_both():
    text = (
        "for _ in range(9):\n    batch = feeds['x:0'] * 1\n    session.run(fetches, {'x:0': batch})"
    )
    run, _ = train(text, times=3)
    assert {"batch:0", "loss:0"} <= {tensor.name for tensor in run.tensors()}
    assert {tensor.step for tensor in run.tensors()} == {2}
    assert_matches(run["loss:0"], TRAIN["steps"][2]["loss"], 1e-3)


def test_a_failing_node_keeps_the_dumps_and_raises():
    with ng.Graph().as_default() as graph:
        a = ng.placeholder(np.float32, None, name="a")
        product = ng.matmul(-a, a, name="product")
    session, feeds = ng.Session(graph), {a: np.ones((3, 2))}
    with pytest.raises(Exception, match="product"):
        nbdebug.record(lambda: session.run(product, feeds), till_filter_pass="has_nan")
    assert [tensor.op_type for tensor in nbdebug.last_run().tensors()][-1] == "Neg"


@pytest.mark.parametrize(
    ("options", "step", "names"),
    [
        ({"times": 3, "op_type_filter": "Exp|Log"}, 2, ["softmax/e:0", "logs:0"]),
        ({"times": -1, "node_name_filter": "logs$"}, 0, ["logs:0"]),
        ({"times": 3, "no_debug": True}, 2, []),
        ({"till_filter_pass": "has_nan", "op_type_filter": "Log"}, FIRST_NAN, ["logs:0"]),
        ({"till_filter_pass": "has_nan", "times": 5, "op_type_filter": "Log"}, 4, ["logs:0"]),
        ({"till_filter_pass": "max>100", "op_type_filter": "Exp"}, 0, ["softmax/e:0"]),
    ],
)
def test_flags_on_numpy_code(options, step, names):
    run, namespace = record_loop(**options)
    assert (run.stop.step, namespace["i"]) == (step, step)
    assert "done" not in namespace
    assert [tensor.name for tensor in run.tensors()] == names
    for name in set(names) & {"logs:0"}:
        np.testing.assert_array_equal(run[name], plain_loop()[step]["logs"])


@pytest.mark.parametrize(
    "options",
    [
        {"till_filter_pass": "has_nan", "filter_exclude_node_names": "logs"},
        {"till_filter_pass": "has_nan", "tensor_dtype_filter": "int"},
        {"till_filter_pass": "has_nan", "times": 2, "profile": True},
        {"till_filter_pass": "std<-1"},
        {"times": 6},
    ],
)
def test_flags_that_never_stop(options):
    run, namespace = record_loop(**options)
    assert run.stop is None
    assert namespace["done"]


def test_the_users_own_filter(monkeypatch):
    monkeypatch.setattr(filters, "_registered", filters.registered_filters())
    seen = []

    def negative_weight(info, value):
        seen.append(info.watch_key)
        return info.node_name == "w_1" and (value < 0).any()

    nbdebug.add_tensor_filter("negative_weight", negative_weight)
    run, _ = record_loop(till_filter_pass="negative_weight")
    assert run.stop.step == next(at for at, s in enumerate(plain_loop()) if (s["w"] < 0).any())
    assert seen[-1] == "w_1:0:DebugIdentity"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("has_nans", "Did you mean has_nan"),
        ("maxx>1", "Did you mean max"),
        ("max=>1", "comparison"),
        ("max>print(1)", "must end in a number"),
    ],
)
def test_a_bad_filter_runs_nothing(text, message):
    with pytest.raises(ValueError, match=message):
        nbdebug.record(pytest.fail, till_filter_pass=text)


def test_conditions_agree_with_numpy():
    rng = np.random.default_rng(0)
    figures = {"min": np.min, "max": np.max, "mean": np.mean, "std": np.std, "range": np.ptp}
    for _ in range(50):
        value, bound = rng.normal(size=5), rng.normal()
        for name, figure in figures.items():
            assert filters.resolve_filter(f"{name} > {bound}")(None, value) == (
                figure(value) > bound
            )


def test_a_filter_of_the_value_alone_is_refused_when_it_is_registered():
    with pytest.raises(TypeError, match=r"\(dump_info, value\)"):
        nbdebug.add_tensor_filter("large", lambda value: value.max() > 1)
