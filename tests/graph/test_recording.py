"""A graph's steps appear in the same table and tree as NumPy's."""

import numpy as np

import nbdebug
from tests.support import record_source

NETWORK = """
import numpy as np
import nbdebug.graph as ng

rng = np.random.default_rng(0)
X, W1, W2 = rng.normal(size=(120, 10)), rng.normal(size=(10, 16)), rng.normal(size=(16, 4))
with ng.Graph().as_default() as graph:
    x = ng.placeholder(ng.float64, [None, 10], name="x")
    with ng.name_scope("hidden"):
        hidden = ng.maximum(x @ ng.Variable(W1, name="W1"), 0, name="h")
    with ng.name_scope("softmax"):
        e = ng.exp(hidden @ ng.Variable(W2, name="W2"), name="e")
        probs = ng.divide(e, ng.reduce_sum(e, axis=1, keepdims=True), name="probs")
    session = ng.Session()
    session.run(ng.global_variables_initializer())
"""
LOOP = "for scale in (1, 2, 1000, 3):\n    batch = X * scale\n    session.run(probs, {x: batch})"


def record_loop(**options):
    return record_source(LOOP, record_source(NETWORK)[1], **options)


def test_each_call_is_a_step_in_the_table():
    run, names = record_loop()
    rows = [
        (row.op_type, row.shape, row.step) for row in run.tensors() if row.name == "softmax/e:0"
    ]
    assert rows == [("Exp", (120, 4), step) for step in range(4)]
    assert "batch:0" in [row.name for row in run.tensors()]
    expected = np.maximum(2 * names["X"] @ names["W1"], 0)
    np.testing.assert_allclose(run["hidden/h:0[1]"], expected)
    assert not run.unseen


def test_scopes_make_the_profile_tree():
    report = nbdebug.profile(record_loop(profile=True)[0], "scope -select float_ops")
    rows = {line.split()[0]: line for line in report.text.splitlines() if line.strip()}
    assert {"hidden", "hidden/matmul", "softmax", "softmax/e"} <= rows.keys()
    assert rows["softmax/e"].startswith("    softmax/e") and rows["softmax"].startswith("  softmax")


def test_a_filter_stops_after_the_call_that_overflows():
    run, names = record_loop(till_filter_pass="has_inf_or_nan")
    assert (names["scale"], run.stop.step) == (1000, 2)
    assert np.isinf(run["softmax/e:0"]).any()
