"""JAX programs do the same plain and recorded."""

from textwrap import dedent

import numpy as np
import pytest

import nbdebug
from tests.support import record_source, run_source
from tests.transparency import assert_transparent, complaints

jax = pytest.importorskip("jax")

HEAD = """\
import dataclasses, functools, weakref
import jax, jax.numpy as jnp, numpy as np
from jax import lax
calls = []
x = jnp.asarray(np.linspace(0.5, 2, 12, dtype="float32").reshape(4, 3))
params = {"w": jnp.asarray(np.eye(3, dtype="float32")), "b": jnp.asarray(np.ones(3, "float32"))}
def loss_of(params, x):
    calls.append("loss")
    return jnp.mean(jnp.tanh(x @ params["w"] + params["b"]) ** 2)
def update(params, x):
    loss, grads = jax.value_and_grad(loss_of)(params, x)
    return jax.tree.map(lambda p, g: p - 0.1 * g, params, grads), loss
"""
PAIR = """
@jax.tree_util.register_pytree_node_class
class Pair:
    def __init__(self, a, b):
        self.a, self.b = a, b
    def tree_flatten(self):
        calls.append("flatten")
        return (self.a, self.b), None
    @classmethod
    def tree_unflatten(cls, _, parts):
        calls.append("unflatten")
        return cls(*parts)
"""
PROGRAMS = {
    "eager": "for n in range(3):\n    params, loss = update(params, x)",
    "jit": """
        step = jax.jit(update)
        for n in range(5):
            params, loss = step(params, x)
        cached, text = step._cache_size(), step.lower(params, x).as_text()""",
    "donation": """
        step = jax.jit(update, donate_argnums=0)
        params = jax.tree.map(lambda p: p + 0, params)
        for n in range(5):
            old, place = params["w"], params["w"].unsafe_buffer_pointer()
            params, loss = step(params, x)
            assert old.is_deleted() and params["w"].unsafe_buffer_pointer() == place
        del old, place""",
    "donation by name": """
        old = x * 2
        place = old.unsafe_buffer_pointer()
        new = jax.jit(lambda v: v + 1, donate_argnames="v")(v=old)
        assert old.is_deleted() and new.unsafe_buffer_pointer() == place
        del old, place""",
    "leak checks": """
        with jax.checking_leaks():
            new = jax.jit(update)(params, x)
            each = jax.vmap(jax.grad(loss_of), (None, 0))(params, x)
            total = lax.scan(lambda c, row: (c + row[0], row.at[0].set(c)), 0.0, x)""",
    "control flow": """
        @jax.jit
        def flow(x):
            calls.append("flow")
            last, rows = lax.scan(lambda c, row: (c + row, c * row), x[0], x)
            chosen = lax.cond(last.sum() > 0, jnp.sin, jnp.cos, rows)
            return lax.while_loop(lambda v: v.sum() < 50, lambda v: v + 1, chosen)
        out = flow(x), flow(x), jax.vmap(flow)(x[None])""",
    "custom pytree": PAIR
    + dedent("""
        swap = jax.jit(lambda pair: Pair(pair.b * 2, pair.a))
        pair = Pair(x, x + 1)
        for n in range(5):
            pair = swap(pair)"""),
    "a custom pytree that is only returned": PAIR + "pair = jax.jit(lambda v: Pair(v, v * 2))(x)",
    "dataclass": """
        @jax.tree_util.register_dataclass
        @dataclasses.dataclass(frozen=True, slots=True)
        class State:
            v: jax.Array
            n: int = dataclasses.field(metadata={"static": True})
        out = jax.jit(lambda state: State(state.v * state.n, state.n))(State(x, 2)).v""",
    "methods": """
        class Model:
            @functools.partial(jax.jit, static_argnums=0)
            def apply(self, x):
                calls.append("apply")
                return x * 2
        model = Model()
        outs = [model.apply(x) for n in range(3)]""",
    "a static argument with its own hash": """
        class Settings:
            def __hash__(self):
                calls.append("hash")
                return 1
        out = jax.jit(lambda v, settings: v * 2, static_argnums=1)(x, Settings())""",
    "an infinite argument": "out = jax.jit(lambda v, top: jnp.minimum(v, top))(x, float('inf'))",
    "static and keyword arguments": """
        @functools.partial(jax.jit, static_argnames="power")
        def raised(x, *more, power, scale=1.0):
            calls.append(power)
            return scale * x**power + sum(more)
        outs = [raised(x, power=2), raised(x, *[x, 1], power=2), raised(x, **{"power": 3}, scale=2)]
        outs.append(raised(*iter([x]), power=2))""",
    "bfloat16 and float8": """
        half = jnp.exp(x.astype(jnp.bfloat16))
        tiny, whole = half.astype(jnp.float8_e4m3fn), x.astype(jnp.int4)""",
    "keys": """
        key, old = jax.random.key(0), jax.random.PRNGKey(0)
        key, other = jax.random.split(key)
        noise = jax.jit(lambda k: (jax.random.normal(k, (3,)), k))(other), jax.random.split(old)""",
    "x64": """
        with jax.enable_x64():
            wide = jax.jit(lambda v: v / 3)(jnp.asarray(np.ones(3))) * np.float64(2)""",
    "callbacks": """
        def seen(v):
            calls.append(float(v))
        @jax.jit
        def loud(x):
            jax.debug.callback(seen, x.sum())
            return x[jnp.array([0, 1])]
        outs = [loud(x).block_until_ready() for n in range(3)]
        jax.effects_barrier()""",
    "gradients of integers": """
        slopes = jax.grad(lambda v, n: (v * n).sum(), (0, 1), allow_int=True)(x, jnp.arange(3))""",
    "lifetimes": """
        double = jax.jit(lambda v: v * 2)
        thing = double(x)
        double(thing)
        watched = weakref.ref(thing)
        del thing
        watched = watched() is None""",
    "a jitted closure's lifetime": """
        def scaler(by):
            return jax.jit(lambda v: v * by.sum().item())
        held = np.ones(3)
        scale, is_dead = scaler(held), weakref.ref(held)
        out = scale(x)
        del held, scale
        __import__("gc").collect()
        is_dead = is_dead() is None""",
    "deletion": "gone = x * 2\ngone.delete()\nlater = x + 1\ndel gone",
    "transfer guard": """
        with jax.transfer_guard("disallow"):
            out = jax.jit(lambda v: v[1] * 2)(x + x)""",
}


@pytest.fixture(scope="module")
def events():
    """JAX's own reports of each trace and compilation."""
    found = []

    def listener(event, seconds, **_):
        found.append(event)

    jax.monitoring.register_event_duration_secs_listener(listener)
    yield found
    jax.monitoring.unregister_event_duration_listener(listener)


def same(body, **options):
    seen = assert_transparent(HEAD + dedent(body), **options)
    assert "exception" not in seen, seen["exception"]
    return nbdebug.last_run()


@pytest.mark.parametrize("body", PROGRAMS.values(), ids=PROGRAMS)
def test_a_healthy_program_is_unchanged_and_quiet(body):
    run = same(body)
    assert run.execution_count and not complaints(run)


@pytest.mark.parametrize("name", ["jit", "donation", "control flow", "keys"])
def test_a_healthy_program_compiles_as_often(name, events):
    counts = []
    for runner in (run_source, run_source, record_source):
        events.clear()
        runner(HEAD + dedent(PROGRAMS[name]))
        counts.append([event for event in events if "trace" not in event])
    assert counts[1] == counts[2] != []


def test_a_function_is_not_traced_again_for_a_recording_or_after_it():
    names = run_source(HEAD + "step = jax.jit(update)")
    for runner in (run_source, record_source, run_source):
        runner("step(params, x)", names)
    assert names["calls"] == ["loss"]


@pytest.mark.parametrize("donated", ["()", "0"])
def test_a_replay_runs_none_of_the_program_again(donated):
    run = same(f"""
        def root(v):
            calls.append("root")
            jax.debug.callback(lambda: calls.append("callback"))
            return jnp.sqrt(v - 1)
        out = jax.jit(root, donate_argnums={donated})(x + 0)
        jax.effects_barrier()""")
    assert [finding.expression for finding in complaints(run)] == ["jnp.sqrt(v - 1)"]


def test_a_replay_leaves_a_mutable_array_alone():
    same("""
        counter = jax.new_ref(jnp.zeros(3))
        @jax.jit
        def root(v, counter):
            counter[...] += 1
            return jnp.sqrt(v - 1)
        out = root(x, counter)
        counter = counter[...]""")


def test_a_value_from_inside_a_library_call_is_not_given_as_its_result():
    text = "jax.jit(lambda key: jnp.log(jax.random.normal(key, (4,))))(jax.random.key(0))"
    (finding,) = complaints(record_source(HEAD + text)[0])
    assert "erf_inv inside jax.random.normal" in finding.message


def test_a_fault_is_found_in_a_custom_pytree():
    run, _ = record_source(HEAD + PAIR + "jax.jit(lambda p: Pair(jnp.log(-p.a), p.b))(Pair(x, x))")
    assert [finding.expression for finding in complaints(run)] == ["jnp.log(-p.a)"]


@pytest.mark.parametrize(
    "body",
    [
        "x @ x",
        "jax.jit(lambda v: v if v[0, 0] else -v)(x)",
        "old = x + 0; jax.jit(lambda v: v * 2, donate_argnums=0)(old); old + 1",
    ],
)
def test_an_error_is_the_same(body):
    assert "exception" in assert_transparent(HEAD + body)


def test_values_are_those_of_the_program():
    run, names = record_source(HEAD + "h = jnp.exp(x)\nhalf = h.astype(jnp.bfloat16)")
    np.testing.assert_array_equal(run["h"], names["h"])
    np.testing.assert_array_equal(run["half"], np.asarray(names["half"], np.float32))
