"""A statement runs untapped only if it cannot meet an array, which is found by running nothing."""

# ruff: noqa: F811

import ast
import random
import sys

import pytest

import nbdebug
from nbdebug.instrument.purity import meets_no_array
from nbdebug.run.active import set_last_run
from nbdebug.run.source import is_library_file
from tests.history.conftest import notebook  # noqa: F401

SETUP = """
import collections, contextlib, dataclasses, enum, functools, itertools, json, math, operator, os
import random, re, types
import numpy as np
from fractions import Fraction
a, numbers, many = np.ones(2), [1.5, 2], list(range(60_000))
def double(v): return v * 2
def reads(): return a * 2
def run(f): return f()
"""


def is_pure(statement, setup=""):
    namespace = {"__name__": "__main__"}
    exec(compile(SETUP + setup, "<setup>", "exec"), namespace)
    tree = ast.parse(statement)
    code = compile(tree, "<cell>", "exec")

    def is_users(file):
        return type(file) is str and not is_library_file(file)

    return meets_no_array(tree.body, code, namespace, is_users, lambda number: False)


@pytest.mark.parametrize(
    ("statement", "setup"),
    [
        ("import numpy as np", ""),
        ("y = sum(double(k) * math.pi for k in numbers)", ""),
        ("many = [k * k for k in range(9)]", ""),
        ("a = numbers.count(2)", ""),
        ("y = os.path.join('a', str(random.random()))", ""),
        ("y = collections.Counter(re.findall('a', json.dumps(numbers)))", ""),
        ("y = Fraction(1, 3) + functools.reduce(operator.add, itertools.repeat(1, 3))", ""),
        ("y = p.a + 1", "p = types.SimpleNamespace(a=1)"),
        ("y = P(1).x", "@dataclasses.dataclass\nclass P:\n    x: int"),
        ("y = fib(9)", "@functools.cache\ndef fib(n): return n < 2 or fib(n - 1) + fib(n - 2)"),
        ("def f(v, k=2):\n    return np.log(v)", ""),
        ("async def f(v):\n    return np.log(v)", ""),
        ("@functools.lru_cache(None)\ndef f(v):\n    return np.log(v)", ""),
        ("class C:\n @property\n def p(s): return np.e\n @p.setter\n def p(s, v): pass", ""),
    ],
)
def test_pure_python_is_left_alone(statement, setup):
    assert is_pure(statement, setup)


ROUTES = [
    ("", "reads()"),
    ("box = {'k': [(a,)]}", "box['k'][0][0] * 2"),
    ("box = types.SimpleNamespace(v=a)", "box.v * 2"),
    ("box = collections.deque([a])", "box[0] * 2"),
    ("box = iter([a] * 9)", "next(box) * 2"),
    ("box = (v for v in [a] * 9)", "next(box) * 2"),
    ("box = memoryview(a)", "box.obj * 2"),
    ("box = functools.partial(double, a)", "box()"),
    ("box = a.copy", "box() * 2"),
    ("def box(v=a): return v * 2", "box()"),
    ("box = (lambda v: lambda: v * 2)(a)", "box()"),
    ("def box(): pass\nbox.v = a", "box.v * 2"),
    ("def box(v: a): pass", "box.__annotations__['v'] * 2"),
    ("def box():\n    import numpy\n    return numpy.ones(2) * 2", "box()"),
    ("class Box:\n    v = a", "Box().v * 2"),
    ("class B:\n    v = a\nclass Box(B): pass", "Box.v * 2"),
    ("class M(type):\n    v = a\nclass Box(metaclass=M): pass", "Box.v * 2"),
    ("class Box:\n    def __len__(self): return len(a * 2)", "len(Box())"),
    ("Box = dataclasses.make_dataclass('Box', [], namespace={'v': a})", "Box.v * 2"),
    ("Box = types.new_class('Box')\nBox.v = a", "Box.v * 2"),
    ("box = types.ModuleType('math')\nbox.v = a", "box.v * 2"),
    ("box = types.ModuleType('math')\nbox.v = a\ndef get(m): return m.v", "get(box) * 2"),
    ("box = types.ModuleType('math')\nbox.v = a", "getattr(box, 'v') * 2"),
    ("box = types.ModuleType('math')\nbox.v = a", "operator.attrgetter('v')(box) * 2"),
    ("box = functools.wraps(math.sqrt)(lambda: a * 2)", "box()"),
    ("", "os.sys.modules['numpy'].ones(2) * 2"),
    ("", "double.__globals__['a'] * 2"),
    ("", "globals()['a'] * 2"),
    ("box = eval", "box('a') * 2"),
    ("", "__import__('numpy').ones(2) * 2"),
    ("box = np.float64(2)", "box * 2"),
    ("box = [0] * 60_000 + [a]", "box[-1] * 2"),
]
FORMS = [
    "y = {}",
    "for k in range(2):\n    y = {}",
    "y = [{} for k in range(2)]",
    "def f(v={}): pass",
    "class C:\n    y = {}",
    "class C:\n    def f(): return {}\n    y = f()",
    "class C(enum.Enum):\n    A = 1\n    def __init__(self, v): {}",
    "@run\ndef f(): return {}",
    "@operator.call\ndef f(): return {}",
    "@(lambda f: f())\ndef f(): return {}",
]


@pytest.mark.parametrize(("setup", "route"), ROUTES)
def test_no_way_to_an_array_is_missed(setup, route):
    assert [form for form in FORMS if is_pure(form.format(route), setup)] == []


@pytest.mark.parametrize(
    ("statement", "setup"),
    [
        ("class C:\n    import numpy\n    y = numpy.ones(2)", ""),
        ("class C(B): pass", "class B:\n    def __init_subclass__(cls): reads()"),
        ("class C(metaclass=M): pass", "class M(type):\n    def __init__(*_): reads()"),
        ("@cache\ndef f(): return a * 2", "cache = run"),
        ("a += 1", ""),
        ("y = last", "".join(f"v{k} = " for k in range(9)) + "last = a"),
        ("y = " + ", ".join(f"math.v{k}" for k in range(300)) + ", a", ""),
    ],
)
def test_nor_are_these(statement, setup):
    assert not is_pure(statement, setup)


def test_a_users_module_with_a_standard_name_is_theirs():
    setup = "m = types.ModuleType('statistics')\nm.__file__ = 'statistics.py'"
    assert not is_pure("y = m.missing", setup)


def test_none_of_the_users_code_runs():
    setup = """
hooks = '__getattribute__ __len__ __iter__ __eq__ __hash__ __bool__ __contains__ __getitem__'
spies = {name: lambda *_: 1 / 0 for name in [*hooks.split(), 'get', 'values']}
spies |= {name: property(lambda _: 1 / 0) for name in ('__class__', '__name__', '__flags__')}
Meta = type('Meta', (type,), spies | {'__mro__': property(lambda _: 1 / 0)})
things = [Meta('Spy', (base,), spies)() for base in (object, list, dict, set, float, str)]
things += [Meta('Spy', (types.ModuleType,), spies)('math'), Meta, types.ModuleType('math')]
things[-1].__getattr__ = lambda name: 1 / 0
double.__dict__ = Meta('Spy', (dict,), spies)()
"""
    assert is_pure("y = things, double", setup)


def ops_of(notebook, cell):
    set_last_run(None)
    notebook(cell)
    run = nbdebug.last_run()
    nodes = run.nodes.values() if run else ()
    findings = [(f.kind, f.severity, f.line) for f in nbdebug.diagnose(run)] if run else []
    return sorted((n.span[1:], n.op_type, n.totals.count) for n in nodes if n.span), findings


PURE = ["double(3)", "sum(numbers)", "math.sqrt(2)", "len(str(numbers))"]
FLOATS = [
    "s = float(a.sum())\nt = s * 2\nu = [math.sqrt(t)]\nw = a * u[0]",
    "s = float((a * np.inf).sum())\nt = s - s\nw = a * t",
    "t = float('nan')\nw = a * t",
    "t = -math.inf\nw = a * t",
]


@pytest.mark.parametrize("seed", range(4))
def test_skipping_statements_loses_nothing_that_tap_all_sees(notebook, seed):
    chance, skipped = random.Random(seed), []
    source = sys.modules["nbdebug.sources.python"]

    def spy(*arguments):
        skipped.append(meets_no_array(*arguments))
        return skipped[-1]

    notebook(SETUP)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(source, "meets_no_array", spy)
        for _ in range(12):
            setup, route = chance.choice(ROUTES)
            parts = [chance.choice(FORMS).format(one) for one in (route, *chance.sample(PURE, 2))]
            parts = chance.sample([*parts, chance.choice(FLOATS)], 4)
            cell, seen = "\n".join(parts), []
            for flag in ("", "--tap_all"):
                notebook("%graphrun off", SETUP + setup, f"%graphrun on {flag}")
                seen.append(ops_of(notebook, cell))
            assert seen[0] == seen[1], cell
    assert set(skipped) == {True, False}
