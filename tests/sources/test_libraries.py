"""Other people's code, called from the recorded program or recorded with `include`."""

import marshal
import os
import pickle
import textwrap
from unittest import mock

import numpy as np
import pytest

import nbdebug
from tests.support import record_source
from tests.transparency import assert_transparent

DATA = "import numpy as np\nrng = np.random.default_rng(0)\nX = rng.random((60, 4))\n"


def recorded(text, earlier="", **options):
    """The Run of a program that ends as it does when plain."""
    seen = assert_transparent(textwrap.dedent(text), DATA + textwrap.dedent(earlier), **options)
    assert "exception" not in seen
    return nbdebug.last_run()


def unseen(run):
    return {(entry.kind, entry.name) for entry in run.unseen}


ESTIMATORS = {
    "neural_network": ("MLPClassifier((5,), max_iter=4, random_state=0)", "_backprop"),
    "mixture": ("GaussianMixture(2, max_iter=4, random_state=0)", "_estimate_log_gaussian_prob"),
    "decomposition": ("NMF(2, solver='mu', max_iter=12, random_state=0)", "_multiplicative_update"),
}


@pytest.mark.parametrize("module", ESTIMATORS)
def test_scikit_learn_under_include(module):
    pytest.importorskip(f"sklearn.{module}")
    estimator, inner = ESTIMATORS[module]
    text = f"from sklearn import {module}\nmodel = {module}.{estimator}.fit(X, X[:, 0] > 0.5)"
    run = recorded(text, include="sklearn")
    assert any(inner in name and node.op_type == "MatMul" for name, node in run.nodes.items())
    assert max(loop.passes for loop in run.loops) >= 4
    assert {kind for kind, _ in unseen(run)} <= {"library", "idle"}


def test_without_include_a_library_call_is_one_node_and_is_listed():
    pytest.importorskip("sklearn")
    run = recorded("from sklearn.preprocessing import scale\nZ = scale(X)")
    assert list(run.nodes) == ["X", "Z"]
    assert unseen(run) == {("library", "sklearn")}


SOLVERS = {
    "minimize": "optimize.minimize(lambda v: f(v) @ f(v), X[0], callback=path.append).x",
    "least_squares": "optimize.least_squares(f, X[0]).x",
    "fsolve": "optimize.fsolve(f, X[0])",
    "curve_fit": "optimize.curve_fit(lambda t, a: f(a * t), X[:, 0], X[:, 1])[0]",
    "solve_ivp": "integrate.solve_ivp(lambda t, v: -f(v), (0, 1), X[0]).y",
    "odeint": "integrate.odeint(lambda v, t: -f(v), X[0], [0, 1])",
    "quad": "integrate.quad(f, 0, 1)[0]",
    "gmres": "linalg.gmres(linalg.LinearOperator((4, 4), lambda v: v + 0 * f(v)), X[0])[0]",
}
CALLBACK = """
    from scipy import integrate, optimize
    from scipy.sparse import linalg
    path, calls = [], [0]
    def f(v):
        calls[0] += 1
        return np.tanh(v) - 0.5
"""


@pytest.mark.parametrize("solver", SOLVERS)
def test_every_callback_from_scipy_is_recorded(solver):
    pytest.importorskip("scipy")
    run = recorded(f"best = {SOLVERS[solver]}\ncalled = np.array(calls)", CALLBACK)
    counts = [node.totals.count for node in run.nodes.values() if node.op_type == "Tanh"]
    assert sum(counts) == run["called"][0] > 1


def test_scipy_under_include():
    pytest.importorskip("scipy")
    text = f"a = {SOLVERS['minimize']}\nb = {SOLVERS['solve_ivp']}"
    run = recorded(text, CALLBACK, include=["scipy.optimize", "scipy.integrate"])
    assert any("rk_step" in name for name in run.nodes)
    assert any("_minimize_bfgs" in name for name in run.nodes)


def test_a_library_that_overwrites_its_argument_is_seen_to():
    pytest.importorskip("scipy")
    run = recorded("""
        from scipy import linalg
        A = np.asfortranarray(X[:4])
        linalg.lu_factor(A, overwrite_a=True)
        B = A * 1
    """)
    (read,) = run.executions[-1].inputs
    assert read.op_type == "lu_factor"
    np.testing.assert_array_equal(read.value, run["B"])


def test_pandas():
    pytest.importorskip("pandas")
    run = recorded("""
        import pandas as pd
        frame = pd.DataFrame(X, columns=list("abcd"))
        def above(limit):
            return frame.query("a > @limit").eval("b * @limit")
        chosen = above(X.mean()).to_numpy()
        frame["a"][0] = 5.0  # chained: pandas warns, going by reference counts
        frame["b"][frame.b > 0.5] += 1
        frame["c"].fillna(0, inplace=True)
        frame.loc[3, "d"] *= 2
        frame.d += X[:, 0]
        means = frame.groupby(frame.a > 0.5).agg(lambda s: np.sqrt(s.to_numpy()).mean())
        rolled = frame.a.rolling(5).apply(lambda v: v @ v, raw=True).to_numpy()
        table = frame.to_numpy()
    """)
    assert run.tensor("rolled").health.nan == 4
    assert ("library", "pandas") in unseen(run)


def test_what_a_mask_hides_is_not_counted_as_bad():
    run = recorded("""
        m = np.ma.masked_invalid(np.array([1.0, np.nan, 3.0]))
        doubled = m * 2
        doubled[0] = np.ma.masked
        mean = doubled.mean()
    """)
    assert run.tensor("doubled").health.bad == 0
    assert run["mean"] == 6


def test_numba_compiles_the_plain_code():
    pytest.importorskip("numba")
    text = """
        @numba.njit
        def twice(v):
            return total(v) * 2
        y = twice(X[0]) + softer(X[1])
        z = np.exp(y)
        @numba.stencil
        def around(v):
            return v[-1] + v[1]
        del twice, around
    """
    earlier = """
        import numba
        @numba.njit
        def total(v):
            s = 0.0
            for k in range(len(v)):
                s += v[k]
            return s
        softer = numba.vectorize(lambda v: v / 2)
    """
    run = recorded(text, earlier)
    assert run.nodes["z"].op_type == "Exp"
    assert ("library", "numba") in unseen(run)


@pytest.mark.parametrize("backend", ["threading", "loky"])
def test_joblib(backend):
    joblib = pytest.importorskip("joblib")
    text = f"""
        import joblib
        def work(v):
            total = v * 0
            for k in range(3):
                total[:] += (lambda u: u * k)(v) + sum(u for u in v)
            return total
        parallel = joblib.Parallel(2, backend={backend!r})
        parts = parallel(joblib.delayed(work)(row) for row in X[:4])
        whole = np.stack(parts)
        del parallel
    """
    try:
        run = recorded(text)
    finally:
        joblib.externals.loky.get_reusable_executor().shutdown()
    assert run["whole"].shape == (4, 4)
    assert any("work/" in name for name in run.nodes)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_worker_is_never_stopped():
    text = """
        import multiprocessing
        def work(k):
            return float(np.full(2, k).sum())
        with multiprocessing.get_context("fork").Pool(1) as pool:
            results = pool.map_async(work, [1, 50]).get(60)
    """
    with mock.patch.dict(globals()) as namespace:  # so that `work` can be pickled by name
        run, _ = record_source(DATA + textwrap.dedent(text), namespace, till_filter_pass="max>9")
        assert namespace["results"] == [2, 100]
    assert (run.stop, run.nodes["work/Sum"].totals.count) == (None, 2)
    assert any("not to workers" in note for note in run.notes)


def test_a_function_pickled_during_a_recording_works_anywhere():
    pytest.importorskip("cloudpickle")
    text = """
        import cloudpickle
        def f(v):
            import math
            class Box:
                scale = v + 1
            try:
                v = v.copy()
                v.resize(len(v) + 1)
                v[0] += math.pi
                v[99] = 0
            except IndexError:
                while v.sum() < 50:
                    v *= 2
            def parts():
                yield (yield v * 2)
            return next(parts()), [u + 1 for u in Box.scale], (lambda: v - 1)()
        sent = cloudpickle.dumps(f)
    """
    _, namespace = record_source(DATA + textwrap.dedent(text))
    row = namespace["X"][0]
    np.testing.assert_equal(pickle.loads(namespace["sent"])(row), namespace["f"](row))


def test_code_can_be_marshalled_after_a_recording_but_not_during_one():
    text = "import marshal\ndef f(v): return v + 1\nmarshal.dumps(f.__code__)"
    namespace = {}
    with pytest.raises(ValueError, match="unmarshallable"):
        record_source(text, namespace)
    assert marshal.loads(marshal.dumps(namespace["f"].__code__)).co_name == "f"


def test_each_thread_has_its_own_edges():
    run = recorded("""
        import sys
        from concurrent.futures import ThreadPoolExecutor
        def work(k):
            v = np.full(3, float(k))
            for _ in range(60):
                w = v * 2 + v
        interval = sys.getswitchinterval()
        sys.setswitchinterval(1e-5)
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(work, range(4)))
        sys.setswitchinterval(interval)
        del pool, interval
    """)
    sums = [execution for execution in run.executions if execution.node.name == "work/w"]
    assert sorted(execution.index for execution in sums) == list(range(240))
    for execution in sums:
        doubled, v = execution.inputs
        assert execution.thread > 0
        np.testing.assert_array_equal(doubled.value + v.value, execution.outputs[0].value)
