import numpy as np
import pytest

import nbdebug
import nbdebug.graph as ng
from nbdebug.run.selection import Watch
from tests.debugging import Case, assert_matches, plain_loop, record_loop, tfdbg

CASE = Case("debug_ops")


def watch(tensor, debug_op, **more):
    options, node = nbdebug.RunOptions(), tensor.removesuffix(":0")
    nbdebug.add_debug_tensor_watch(options, node, 0, debug_op, **more)
    feeds = {name: value for name, value in CASE.feeds.items() if name == f"{node}_in:0"}
    ng.Session(CASE.graph).run(tensor if feeds else f"{node}/Assign", feeds, options)
    return nbdebug.last_run()


@pytest.mark.parametrize("on_disk", [False, True])
@pytest.mark.parametrize("check", CASE["checks"], ids=lambda c: f"{c['tensor']}:{c['debug_op']}")
def test_recorded_checks(check, on_disk, tmp_path):
    tensor, debug_op, expected = check["tensor"], check["debug_op"], check["expected"]
    if "error" in expected:
        with pytest.raises(ValueError, match=r"Debug|semicolons|must be"):
            watch(tensor, debug_op)
        assert not watch(tensor, debug_op, tolerate_debug_op_creation_failures=True).tensors()
        return
    run = watch(tensor, debug_op, debug_urls=f"file://{tmp_path}" if on_disk else None)
    run = nbdebug.load_run(tmp_path) if on_disk else run
    if "muted" in expected:
        assert not run.tensors()
    elif "uninitialized" in expected["value"]:
        assert tfdbg(run, f"pt {tensor}").endswith("Uninitialized\n")
        with pytest.raises(ValueError, match="uninitialised"):
            run[tensor]
    else:
        rtol = 1e-5 if debug_op == "DebugIdentity" else 1e-9
        assert_matches(run[f"{tensor}:{debug_op.partition('(')[0]}"], expected["value"], rtol)


@pytest.mark.parametrize(("tensor", "verdict"), CASE["has_inf_or_nan"].items())
def test_recorded_filter_verdicts(tensor, verdict):
    run = watch(tensor, "DebugIdentity")
    assert nbdebug.has_inf_or_nan(None, run.tensor(tensor).value) is verdict
    assert bool(run.tensors(tensor_filter="has_inf_or_nan")) is verdict


def test_debug_ops_on_numpy_code():
    ops = ("DebugNanCount", "DebugNumericSummary(upper_bound=0)")
    run, _ = record_loop(watches=(Watch("logs$", debug_ops=ops),))
    for step, plain in enumerate(plain_loop()):
        logs, summary = plain["logs"], run[f"logs:0:DebugNumericSummary[{step}]"]
        assert run[f"logs:0:DebugNanCount[{step}]"] == [np.isnan(logs).sum()]
        assert summary[7] == (logs >= 0).sum()
        finite = logs[np.isfinite(logs)]
        figures = [finite.mean(), finite.var()] if finite.size else [np.nan, np.nan]
        np.testing.assert_allclose(summary[10:12], figures)
    with pytest.raises(ValueError, match="--debug_op DebugIdentity"):
        run["logs:0"]
    assert "logs:0:DebugNumericSummary[1]" in tfdbg(run, "pt logs -n 3")
