"""Programs that a recorder could change by holding, wrapping or touching their values."""

import inspect
import subprocess
import sys
import textwrap

import pytest

import nbdebug
from tests.support import record_source
from tests.transparency import assert_transparent

PRELUDE = "import numpy as np\nrng = np.random.default_rng(0)\nx = np.arange(6.0)\n"

FINISHING = {
    "reused temporaries": """
        A, B = rng.normal(size=(2, 256, 256))
        z, w = rng.normal(size=(2, 40_000)) + 1j * rng.normal(size=(2, 40_000))
        def both():
            return (A.T * 2 + B).sum(axis=0), z * np.conj(w), -(A.T + 1) + B, abs(A.T * 2) + B
        results = [both() for _ in range(3)]
        layout = B + A.T * 2
        chosen = (A.T * 2 if x.size else B) + B
        popped = [A.T * 2].pop() + B
        named = (kept := A.T * 2) + B
        B += A.T * 2 + B
    """,
    "frames": """
        import collections, inspect, sys
        class Base:
            def scale(self, v): return v * 2
        class Child(Base):
            def scale(self, v): return super().scale(v) + 1
        def look(v):
            w = v + 1
            return sorted(locals()), eval("w * v"), sys._getframe(1).f_code.co_name, dir()
        Point = collections.namedtuple("Point", "a b")
        seen = Child().scale(x), look(x), Point.__module__, str(inspect.signature(look))
        names = [name for name in globals()]
        cells = look.__closure__, look.__code__.co_varnames, Child.scale.__code__.co_freevars
    """,
    "places of warnings": """
        import warnings
        def old(v):
            warnings.warn("old", DeprecationWarning, stacklevel=2)
            return v
        y = (old(x)
             / 0)
        y = (x
             .astype(complex)
             .astype(float))
        y[
            :2] /= 0
        y[:2], k = x[:2] * 1j, 1
    """,
    "a warning shown once": """
        import warnings
        warnings.simplefilter("default")
        for _ in range(100):
            y = np.log(x)
    """,
    "resize": """
        a = np.ones(4) * 2
        a.resize(8, refcheck=False)
        b = a + 1
        b.resize((3, 3), refcheck=False)
        def grow():
            c = np.zeros(2)
            for n in range(3, 80):
                c.resize(n)
                c[-1] = c[:-1].sum() + 1
            return c
        c = grow()
        d = x + 1
        np.ndarray.resize(d, 9, refcheck=False)
        e = x + 1
        e.resize(len(e) * 2, refcheck=False)
        f = x + 1
        f.resize(f.size + int(f.max()), refcheck=False)
    """,
    "reference counts": """
        import sys, weakref
        a = x + 1
        count = sys.getrefcount(a)
        gone = weakref.ref(a)
        a[0] += a.sum()
        del a
        freed = gone() is None
        del gone
    """,
    "exported buffers": """
        raw = bytearray(16)
        np.frombuffer(raw, np.uint8)[:4] += 1
        total = np.frombuffer(raw, np.uint8).sum()
        raw.extend(b"more")
        try:
            np.frombuffer(raw, np.uint8) + np.ones(3)
        except ValueError:
            pass
        raw.extend(b"more")
        import contextlib
        with contextlib.suppress(ValueError):
            np.frombuffer(raw, np.uint8) + np.ones(3)
        raw.extend(b"more")
    """,
    "deep recursion": """
        import sys
        def down(n, v):
            return v if n == 0 else down(n - 1, v + 1)
        def room(n=0):
            try:
                return room(n + 1)
            except RecursionError:
                return n
        deepest = down(min(room(), 700), x)
    """,
    "generators": """
        def running(v):
            total = v * 0
            while True:
                total = total + (yield total * 2) * v
        one, two = running(x), running(-x)
        first = next(one) + next(two)
        mixed = [one.send(k) - two.send(x) for k in range(70)]
        lazy = sum(v * w for v in (x, x + 1) for w in (u / 2 for u in v))
        del one, two
    """,
    "coroutines": """
        import asyncio
        async def late(v):
            await asyncio.sleep(0)
            return v + 1
        async def work(v):
            return v * 2 + await late(v) * await late(-v)
        async def main():
            return await asyncio.gather(work(x), work(x + 5))
        results = asyncio.run(main())
    """,
    "scopes and decorators": """
        import dataclasses, enum, functools, typing
        @dataclasses.dataclass(slots=True)
        class Layer:
            w: np.ndarray = dataclasses.field(default_factory=lambda: x * 2)
            __bias: typing.ClassVar = x + 1
            def __call__(self, v, gain=x.sum()):
                self.w *= 2
                return v * self.w + self.__bias * gain
        class Axis(enum.Enum):
            UP = tuple(x[:2] + 1)
            DOWN = enum.auto() if False else (0, 1)
        @functools.cache
        def table(n): return np.arange(n) ** 2
        late = [lambda v, k=k: v * k for k in x]
        out = Layer()(x), table(3) is table(3), late[2](x), list(Axis), Layer.__doc__
    """,
    "text, patterns and annotations": """
        def f(v: np.ones(2) + 1) -> "x + 1":
            '''Text.'''
            match v.shape, v.sum():
                case (6,), np.float64() as total if total > v.max():
                    return f"{v + 1 = } {total / 2:>{len(v) + 1}.1f}"
        out = f(x), f.__annotations__, f.__doc__
    """,
    "postponed annotations": """
        exec("from __future__ import annotations\\ndef f(v: v + 1): return v * 2")
        out = f(x), f.__annotations__
    """,
    "threads": """
        from concurrent.futures import ThreadPoolExecutor
        def work(seed):
            v = np.random.default_rng(seed).normal(size=50)
            for _ in range(100):
                v[1:] += np.tanh(v[:-1]) * 0.1
            return v
        with ThreadPoolExecutor(4) as pool:
            results = list(pool.map(work, range(8)))
    """,
    "errstate raise": """
        np.seterr(all="raise")
        for _ in range(5):
            huge, tiny = np.full(5000, 1e300), np.full(9, 1e-300, np.longdouble)
            half = np.full(9, 6e4, np.float16)
            mixed = np.array([np.inf, -np.inf, np.nan, 1e-320])
            both = np.array([1e200 + 1e200j]), np.float32(3e38), np.float32(1e-38) * 1
    """,
    "errstate call": """
        calls = []
        with np.errstate(all="call", call=lambda kind, flag: calls.append(kind)):
            for _ in range(5):
                y = np.full(9, 1e300) / x[:1]
                v = np.full(9, 1e200, complex)
    """,
    "objects that object to being looked at": """
        touched = []
        class Meta(type):
            def __getattribute__(cls, name):
                touched.append(name)
                return super().__getattribute__(name)
            def __eq__(cls, other): touched.append("=="); return False
            def __hash__(cls): touched.append("hash"); return 1
        class Shy(metaclass=Meta):
            def __getattribute__(self, name):
                touched.append(name)
                raise AttributeError(name)
            def __call__(self, v): return v + 1
            def __len__(self): touched.append("len"); return 1
            def __iter__(self): return iter([x])
            def __getitem__(self, key): return x
            def __setitem__(self, key, value): pass
        def main():
            shy = Shy()
            for row in shy:
                shy[0] += shy(row)
            return np.poly1d([1, 2])(x), list(touched)
        out = main()
        del Shy, touched
    """,
    "subclasses": """
        calls = []
        class Loud(np.ndarray):
            def __array_finalize__(self, parent): calls.append("finalize")
            def __getitem__(self, key):
                calls.append("get")
                return super().__getitem__(key)
            def __array_function__(self, *rest):
                calls.append("function")
                return super().__array_function__(*rest)
            @property
            def shape(self): calls.append("shape"); return super().shape
        v = x.view(Loud)
        for _ in range(4):
            v[1:] += np.concatenate([v, v])[:5] * 2
            v[0] = v.sum()
        m = np.ma.masked_invalid(np.log(x)) * 2
        m[1] = np.ma.masked
        m += 1
        counted = list(calls)
        del calls, v
    """,
    "indices with side effects": """
        class Next:
            n = 0
            def __index__(self):
                self.n += 1
                return self.n
        at = Next()
        x[at] += 10
        x[at] = 3
        x[at:] = 2
        order = np.array([2, 0, 1])
        order[order] = np.array([0, 1, 2])
    """,
    "unusual dtypes": """
        from fractions import Fraction
        for _ in range(4):
            arrays = [
                np.array([Fraction(1, 3), None]), np.array(["é", "bc"]), np.array([b"a"]),
                np.array(["a"], "T"), np.array(["2020-01-01", "NaT"], "M8[D]"),
                np.array([1, "NaT"], "m8[s]"), np.zeros(2, "i4,f8"), np.zeros(2, "i4,O"),
                np.zeros((0, 3)), np.array(np.nan), np.ones(3, ">f4"), np.ones(2, np.clongdouble),
                np.zeros(2, "V3"), np.broadcast_to(np.nan, (3, 3)), np.zeros(2, []),
                np.frombuffer(bytes(17), "f8", offset=1), np.rec.array([(1, 2.0)]),
            ]
            copies = [a.copy() for a in arrays]
            for a in copies:
                a[...] = a[...]
            items = [a.ravel()[0] for a in copies if a.size]
    """,
    "random streams": """
        import random
        random.seed(1)
        for _ in range(300):
            v = np.random.rand(3) + rng.normal(size=3) + random.random()
            rng.shuffle(v)
        state = random.getstate()
    """,
    "iterators are not consumed": """
        rows = iter(x.reshape(3, 2))
        for k, (row, n) in enumerate(zip(rows, range(2))):
            total = np.fromiter((v for v in row), float)
        flat = x.flat
        flat[2] = 9
        first = next(flat)
        for cell in np.nditer(x, op_flags=["readwrite"]):
            cell[...] = cell * 2
    """,
    "copied and pickled functions": """
        import copy, pickle, types
        def f(v): return v * 2
        twin = types.FunctionType(f.__code__, globals())
        out = twin(x), copy.deepcopy(f)(x), pickle.loads(pickle.dumps(x + 1)), len({f.__code__})
    """,
    "nested to Python's limit": "".join(
        " " * depth + f"for i{depth} in range(1):\n" for depth in range(20)
    )
    + " " * 20
    + "y = x + 1",
    "a very long expression": "y = x" + " + x" * 400,
}

FAILING = {
    "operator": "y = (x + 1) @ np.ones(\n    4)",
    "update of a part": "x[1:] += np.ones(2)",
    "store among targets": "x[:], b = np.ones(2), 1",
    "index": "def f(v):\n    return [v[k] for k in range(9)]\nf(x)",
    "inside a library": "np.linalg.inv(\n    np.zeros((2, 2)))",
    "in a lambda": "list(map(lambda v: v.reshape(4), [x]))",
    "under errstate": "np.seterr(all='raise')\nx /= 0",
    "unbound update": "def f():\n    total += x\nf()",
    "chained": "try:\n    x[9]\nexcept IndexError as e:\n    raise KeyError(x.sum()) from e",
    "resize of a viewed array": "v = x[1:]\nx.resize(9)",
    "in a loop": "def f():\n    for k in range(9):\n        w = (x\n.take(k))\n    return w\nf()",
    "in a generator": "def g():\n    yield x\n    yield x[9]\n    yield x\nlist(g())",
    "in a class body": "class C:\n    a = x\n    b = x[9]\n    c = x",
    "ambiguous truth": "if x:\n    pass",
}


def source(table, name):
    return PRELUDE + textwrap.dedent(table[name]) + "\n"


@pytest.mark.parametrize("profile", [False, True])
@pytest.mark.parametrize("name", FINISHING)
def test_a_program_finishes_the_same(name, profile):
    assert "exception" not in assert_transparent(source(FINISHING, name), profile=profile)


@pytest.mark.parametrize(
    "options",
    [{"tap_all": True}, {"trace_memory": True}, {"budget": 0}],
    ids=lambda options: next(iter(options)),
)
@pytest.mark.parametrize("name", ["reused temporaries", "unusual dtypes", "errstate raise"])
def test_options_change_nothing_either(name, options):
    assert "exception" not in assert_transparent(source(FINISHING, name), **options)


@pytest.mark.parametrize("profile", [False, True])
@pytest.mark.parametrize("name", FAILING)
def test_a_program_fails_the_same(name, profile):
    kind, _, places = assert_transparent(source(FAILING, name), profile=profile)["exception"]
    failure = nbdebug.last_run().failure
    assert (failure.type_name, failure.stack[0].line) == (kind.__name__, places[0][1])


@pytest.mark.skipif(sys.version_info < (3, 15), reason="needs lazy imports")
def test_a_lazy_import_stays_lazy():
    text = (
        PRELUDE + "lazy import not_installed\nif x.size:\n    lazy from math import pi\ny = x * pi"
    )
    run, namespace = record_source(text)
    assert (run["y"][1], "not_installed" in namespace) == (pytest.approx(3.14159265), True)


def test_recursion_reaches_at_least_as_deep_and_the_limit_comes_back():
    limit = sys.getrecursionlimit()
    text = PRELUDE + "def down(n, v):\n    return v if n == 0 else down(n - 1, v + 1)\n"
    depth = limit - len(inspect.stack(0)) - 12
    run, namespace = record_source(text + f"y = down({depth}, x)")
    assert namespace["y"][0] == depth == run.nodes["down/Add"].totals.count
    assert sys.getrecursionlimit() == limit


def test_the_first_recording_imports_nothing_under_a_loop_over_the_modules(tmp_path):
    program = """
import sys, numpy as np, nbdebug
def main():
    for name in sys.modules:
        if name.startswith("numpy.linalg"):
            a = np.empty(3)
            a[:] = np.sqrt(np.arange(3) - 1.0) @ np.linalg.inv(np.eye(3))
print(nbdebug.record(main).execution_count > 0)
"""
    (script := tmp_path / "program.py").write_text(program)
    done = subprocess.run([sys.executable, script], capture_output=True, text=True)
    assert done.stdout == "True\n", done.stderr
