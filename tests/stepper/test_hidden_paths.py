"""Values that reach the program by a path with no edge: the replay stops, or gives the truth.

The truth is the program run plain, with the injected value written into its source.
"""

import warnings

import numpy as np
import pytest

import nbdebug
from nbdebug.stepper.lifting import GuardError
from tests.support import record_source, run_source

HEAD = """import contextlib, io, logging, operator, sys, warnings
import numpy as np, scipy.linalg, scipy.ndimage, scipy.special
class Model: pass
model = Model()
x = np.arange(1.0, 7.0)
h = x * 2
"""
NEW = [-3.0, 0.0, 5.0, 1e300, 1e-300, 2.0]


def tried(statement, before="", handler="Exception"):
    """`y` says whether the statement raised, and does not depend on its result."""
    return f"{before}\ntry:\n    {statement}\n    y = x + 1\nexcept {handler}:\n    y = x - 1"


def chosen(condition):
    return f"\ny = x + 1 if {condition} else x - 1"


RAISE = "np.seterr(all='raise')"
ERRORS = {
    "errstate": tried("with np.errstate(invalid='raise'):\n        np.sqrt(h)"),
    "errstate around a call": tried(
        "with np.errstate(divide='raise'):\n        f(h)", "def f(a):\n    return 1 / a"
    ),
    "errstate as a decorator": tried("f(h)", "@np.errstate(over='raise')\ndef f(a):\n    a * a"),
    "errstate by another name": tried(
        "with strict(under='raise'):\n        h * h", "from numpy import errstate as strict"
    ),
    "errstate in a manager": tried(
        "with strict():\n        np.log(h)",
        "@contextlib.contextmanager\ndef strict():\n    with np.errstate(all='raise'):\n"
        "        yield",
    ),
    "errstate from a dict": tried("np.log(h)", "modes = {'all': 'raise'}\nnp.seterr(**modes)"),
    "seterr": tried("np.log(h)", RAISE),
    "seterr and an update": tried("k /= h", RAISE + "\nk = x + 0"),
    "seterr and a cast": tried("k[:] = h", RAISE + "\nk = np.zeros(6, 'f4')"),
    "a callback": "seen = []\nwith np.errstate(all='call', call=lambda *a: seen.append(a)):\n"
    "    np.log(h)" + chosen("seen"),
    "warnings as errors": tried("np.log(h)", "warnings.simplefilter('error')"),
    "one kind of warning": tried(
        "scipy.linalg.solve(np.diag(abs(h) + 1) + 1, x)",
        "warnings.filterwarnings('error', category=scipy.linalg.LinAlgWarning)",
    ),
    "recorded warnings": "with warnings.catch_warnings(record=True) as seen:\n"
    "    warnings.simplefilter('always')\n    np.log(h)" + chosen("seen"),
    "SciPy's errstate": tried(
        "with scipy.special.errstate(all='raise'):\n        scipy.special.gamma(h)"
    ),
    "an index out of range": tried("x[(h < 0) * 9]"),
    "an operator that had raised": tried("1 / (h - 4)", RAISE),
    "a power that had raised": tried("2 ** (3 - (h > 3) * (h < 5) * 9)"),
    "one try of several": "n = 0\nfor m in (np.eye(6), np.diag(h - 4)):\n    try:\n"
    "        np.linalg.inv(m)\n        n += 1\n    except Exception:\n        pass\ny = x * n",
    "one operand of several": RAISE + "\nn = 0\nfor k in (1.0, 1.6e307):\n    try:\n"
    "        np.multiply(h[5], k)\n        n += 1\n    except Exception:\n        pass\ny = x * n",
    "a method under errstate": tried(
        "with np.errstate(all='raise'):\n        Layer()(h)",
        "class Layer:\n    def __call__(self, a):\n        return np.log(a)",
    ),
    "a constructor under errstate": tried(
        "with np.errstate(all='raise'):\n        Layer(h)",
        "class Layer:\n    def __init__(self, a):\n        self.a = np.log(a)",
    ),
    "an operator's method": tried(
        "with np.errstate(all='raise'):\n        Layer() * h",
        "class Layer:\n    def __mul__(self, a):\n        return np.log(a)",
    ),
    "a decorator's try": "def safely(f):\n    def g(a):\n        try:\n            return f(a)\n"
    "        except IndexError:\n            return -1\n    return g\n"
    "@safely\ndef pick(a):\n    x[(a < 0) * 9]\n    return 1\ny = x * pick(h)",
    "a generator under errstate": tried(
        "with np.errstate(all='raise'):\n        list(terms)", "terms = (np.log(a) for a in [h])"
    ),
    "a generator function": tried(
        "with np.errstate(all='raise'):\n        list(terms)",
        "def logs():\n    yield np.log(h)\nterms = logs()",
    ),
    "an exit stack": tried(
        "with contextlib.ExitStack() as stack:\n"
        "        stack.enter_context(np.errstate(all='raise'))\n        np.log(h)"
    ),
    "a manager that swallows": "class Quiet:\n    def __enter__(self): pass\n"
    "    def __exit__(self, *error): return True\nn = 1\nwith Quiet():\n    x[(h < 0) * 9]\n"
    "    n = 2\ny = x * n",
    "a generator that swallows": "@contextlib.contextmanager\ndef quiet():\n    try:\n"
    "        yield\n    except IndexError:\n        pass\nn = 1\nwith quiet():\n"
    "    x[(h < 0) * 9]\n    n = 2\ny = x * n",
    "scalars under errstate": tried("x[0] / h[1]", RAISE),
    "a check of finiteness": tried("scipy.linalg.norm(np.log(h))"),
    "a Python division that had raised": "n = 0\nfor v in (h - 4)[:2].tolist():\n    try:\n"
    "        1 / (v + n - n)\n        n += 1\n    except Exception:\n        pass\ny = x * n",
    "a math domain": tried("math.log(h.item(0))", "import math"),
    "a conversion that had raised": tried("int(h.item(1) * 1e308)"),
    "a Python division": tried("1 / h.tolist()[1]"),
}
FLOAT = "r = float(h[0])\n"
FIELD = "model.r = float(h[0])\n"
REFLECTION = {
    "exec": "exec('k = h * 2')\ny = k + 1",
    "exec that writes": "exec('x[0] = min(h[0], 1)')\ny = x + 1",
    "eval": "text = 'h[0] > 0'" + chosen("eval(text)"),
    "eval of a call": "def f():\n    return float(h[0])" + chosen("eval('f() > 0')"),
    "a function from exec": FLOAT + "exec('def f(): return r > 0')" + chosen("f()"),
    "globals": FLOAT + chosen("globals()['r'] > 0"),
    "globals by a variable": FLOAT + "name = 'r'" + chosen("globals().get(name) > 0"),
    "into globals": "globals()['r'] = float(h[0])" + chosen("r > 0"),
    "an update of globals": "space = globals()\nspace.update(r=float(h[0]))" + chosen("r > 0"),
    "locals": "def f():\n    r = float(h[0])\n    return '{r}'.format(**locals())"
    + chosen("f() == '2.0'"),
    "a frame": FLOAT + chosen("sys._getframe().f_globals['r'] > 0"),
    "__dict__": FIELD + chosen("model.__dict__['r'] > 0"),
    "into __dict__": "model.__dict__['r'] = float(h[0])" + chosen("model.r > 0"),
    "vars": FIELD + chosen("sum(vars(model).values()) > 0"),
    "into vars": "vars(model).update(r=float(h[0]))" + chosen("model.r > 0"),
    "getattr by a variable": FIELD + "name = 'r'" + chosen("getattr(model, name) > 0"),
    "a dataclass": "import dataclasses\n@dataclasses.dataclass\nclass D:\n    r: float\n"
    "d = D(1.0)\nd.r = float(h[0])" + chosen("dataclasses.astuple(d)[0] > 0"),
    "a dataclass's repr": "import dataclasses\n@dataclasses.dataclass\nclass D:\n    r: float\n"
    "d = D(1.0)\nd.r = float(h[0])" + chosen("'-' in repr(d)"),
    "a field in a template": FIELD + chosen("'-' in '{0.r}'.format(model)"),
    "compiled text": "code = compile('k = h * 2', '', 'exec')\nexec(code)\ny = k + 1",
    "exec by another name": "run = exec\nrun('k = h * 2')\ny = k + 1",
    "exec in a dict": "space = {'a': h}\nexec('b = a * 2', space)\ny = space['b'] + 1",
    "exec of a variable's value": "def f(a):\n    return eval('a * 2')\ny = f(h) + 1",
    "setattr": "setattr(model, 'r', float(h[0]))" + chosen("model.r > 0"),
    "a query": "import pandas\nt = h[0]\n"
    "y = x * len(pandas.DataFrame({'a': [0, 1]}).query('a > @t'))",
    "a class's variable": "class C:\n    r = float(h[0])" + chosen("C.r > 0"),
    "attrgetter": FIELD + chosen("operator.attrgetter('r')(model) > 0"),
}
MEMORY = {
    "a memoryview": "k = x + 0\nm = memoryview(k)\nk += h" + chosen("m[0] > 0"),
    "a write through a memoryview": "memoryview(h)[0] = 2.0\ny = h + 1",
    "data": "h.data[0] = 2.0\ny = h + 1",
    "struct": "import struct\nstruct.pack_into('d', h, 0, 2.0)\ny = h + 1",
    "readinto": "io.BytesIO(np.float64(2).tobytes()).readinto(h)\ny = h + 1",
    "frombuffer": "k = x + 0\nm = np.frombuffer(k)\nk += h\ny = m + 1",
    "flat": "k = x + 0\nm = k.flat\nk += h" + chosen("m[0] > 0"),
    "an array on a bytearray": "raw = bytearray(48)\nk = np.frombuffer(raw)\nk += h"
    + chosen("raw[7] > 127"),
    "ctypes": "import ctypes\np = h.ctypes.data\nctypes.c_double.from_address(p).value = 2.0\n"
    "y = h + 1",
    "a float in an array.array": "import array\nd = array.array('f', [0])\nd[0] = h.item(0) / 3\n"
    "y = x * d[0]",
    "a float in a C struct": "import ctypes\nd = ctypes.c_double()\nd.value = h.item(0)\n"
    "y = x * d.value",
    "as_ctypes": "k = x + 0\nm = np.ctypeslib.as_ctypes(k)\nk += h" + chosen("m[0] > 0"),
    "an iterator made earlier": "k = x + 0\nm = np.nditer(k)\nk += h" + chosen("next(m) > 0"),
    "overwrite_input": "np.median(a=h, overwrite_input=True)\ny = h + 1",
    "overwriting by position": "np.percentile(h, 50, None, None, True)\ny = h + 1",
    "an output": "k = h + 0\nscipy.ndimage.minimum_filter(x * 2, 1, output=k)\ny = k + 1",
    "a library's write": "from sklearn.preprocessing import binarize\n"
    "k = (h > 0)[None] * h[None] / x / 2\nk = binarize(k, copy=False)\ny = k + 1",
    "a write that is handed back": "library.rectify(h)\ny = h + 1",
    "a write into a dict": "library.rectify_all({'h': h})\ny = h + 1",
}
BUFFER = "f = io.StringIO()\n"
MINUS = chosen("'-' in f.getvalue()")
TEXT = {
    "print to a file": BUFFER + "print(h, file=f)" + MINUS,
    "write": BUFFER + "f.write(str(h[0]))" + MINUS,
    "what write returns": BUFFER + "n = f.write(str(h[0]))\ny = x * n",
    "redirect_stdout": BUFFER + "with contextlib.redirect_stdout(f):\n    print(h[0])" + MINUS,
    "sys.stdout": BUFFER + "old, sys.stdout = sys.stdout, f\nprint(h)\nsys.stdout = old" + MINUS,
    "a stream of one's own": "class Tee:\n    text = ''\n    def write(self, text):\n"
    "        Tee.text += text\nwith contextlib.redirect_stdout(Tee()):\n    print(h[0])"
    + chosen("'-' in Tee.text"),
    "a log": BUFFER + "log = logging.Logger('')\nlog.addHandler(logging.StreamHandler(f))\n"
    "log.error('%s', h[0])" + MINUS,
    "savetxt": BUFFER + "np.savetxt(f, h, '%.0f')" + MINUS,
    "a pickle": "import pickle\nf = io.BytesIO()\npickle.dump(float(h[0]), f)"
    + chosen("pickle.loads(f.getvalue()) > 0"),
    "csv": BUFFER + "import csv\ncsv.writer(f).writerow(h)" + MINUS,
    "a path": "import pathlib\np = pathlib.Path('out.txt')\np.write_text(str(h))"
    + chosen("'-' in p.read_text()"),
    "a recorded warning's text": "with warnings.catch_warnings(record=True) as seen:\n"
    "    warnings.simplefilter('always')\n    warnings.warn(str(h))"
    + chosen("'-' in str(seen[0].message)"),
    "json": BUFFER + "import json\njson.dump(h.tolist(), f)" + MINUS,
    "lines of a file": "with open('out.txt', 'w') as f:\n    print(h[0], file=f)\n"
    "with open('out.txt') as g:\n    for line in g:\n        y = x * len(line)",
    "in a later pass": BUFFER + "def report():\n    print(h[0], file=f)\nfor _ in range(2):\n"
    "    n = f.tell()\n    report()\ny = x * n",
}
RESULTS = {
    "more empty arrays": "y = x * len(np.array_split(x[:0], 2 + np.sum(h < 0)))",
    "fewer empty arrays": "y = x * len(np.array_split(x[:0], 2 + np.sum(h > 0)))",
    "arrays in a list in the result": "y = np.histogramdd(np.sign(h))[1][0] + 1",
    "a count beside an array": "labels, n = scipy.ndimage.label(h)\ny = x * n",
}
HIDDEN = ERRORS | REFLECTION | MEMORY | TEXT | RESULTS

LOOK_ALIKES = {
    "a NaN by default": "y = np.log(h)",
    "errstate that ignores": "with np.errstate(all='ignore'):\n    y = np.log(h)",
    "errstate elsewhere": "with np.errstate(all='raise'):\n    k = x * 2\ny = np.log(h) + k",
    "errstate of another kind": "with np.errstate(over='raise'):\n    y = np.sqrt(h)",
    "errstate that is not tripped": "with np.errstate(all='raise'):\n    y = abs(h) + x",
    "ignored warnings": "warnings.simplefilter('ignore')\ny = np.log(h)",
    "errors elsewhere": "with warnings.catch_warnings():\n    warnings.simplefilter('error')\n"
    "    k = x * 2\ny = np.log(h) + k",
    "a try that passes": tried("k = h + 1") + "\ny = y + k",
    "tries that all pass": "y = x\nfor k in (1, 2):\n    try:\n        y = y + h * k\n"
    "    except ValueError:\n        pass",
    "eval of other names": "n = eval('2 + len(x)')\ny = h * n",
    "a method called eval": "Model.eval = lambda self: None\nmodel.eval()\ny = h + 1",
    "another global": FLOAT + "n = 2\ny = h * globals()['n']",
    "an array from globals": "y = globals()['h'] + 1",
    "an array from getattr": "model.w = h\nfor name in ['w']:\n    y = getattr(model, name) + 1",
    "printed variables": FIELD + "print(vars(model))\ny = h + 1",
    "a field called data": "model.data = h\ny = model.data + 1",
    "a file that is only written": BUFFER + "print(h, file=f)\ny = h + 1",
    "a file read first": "def load():\n    return io.StringIO('2').read()\nn = int(load())\n"
    + BUFFER
    + "y = h * n\nprint(y, file=f)",
    "a print, and a file": "print(h)\ny = h * int(io.StringIO('2').read())",
    "as many arrays": "y = np.array_split(h, 3)[0] + 1",
}
LIBRARY = """import numpy as np
def rectify(a):
    return np.maximum(a, 0, out=a)
def rectify_all(arrays):
    for a in arrays.values():
        rectify(a)
"""


@pytest.fixture(autouse=True)
def library(tmp_path, monkeypatch):
    folder = tmp_path / "site-packages"
    folder.mkdir()
    (folder / "rectifying.py").write_text(LIBRARY, encoding="utf-8")
    monkeypatch.syspath_prepend(folder)
    monkeypatch.chdir(tmp_path)


def contained(run, text):
    """Run a program, and undo what it sets."""
    with np.errstate(), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return run(text)


def stepper_and_truth(body, saved=False):
    program = HEAD + "import rectifying as library\n" + body
    truth = contained(run_source, program.replace("h = x * 2", f"h = np.array({NEW})"))["y"]
    # Enough ops outside any loop that the whole run is the step.
    run, namespace = contained(record_source, program + "\nx + 0" * 20)
    if saved:
        nbdebug.save_run(run, "run.nbdebug")
        run = nbdebug.load_run("run.nbdebug")
    stepper = nbdebug.Stepper.from_run(run)
    last = run.variables["y"]
    name = f"{last.name}[{last.index}]"
    np.testing.assert_array_equal(stepper.cont(name), namespace["y"])
    return stepper, name, truth


@pytest.mark.parametrize("body", HIDDEN.values(), ids=HIDDEN)
@pytest.mark.parametrize("saved", [False, True], ids=["live", "saved"])
def test_a_hidden_path_never_gives_a_wrong_value(body, saved):
    stepper, name, truth = stepper_and_truth(body, saved)
    try:
        stepper.inject("h", NEW)
        value = stepper.cont(name)
    except GuardError as stop:
        assert "The replay stops at" in str(stop)
    else:
        np.testing.assert_array_equal(value, truth)


@pytest.mark.parametrize("body", LOOK_ALIKES.values(), ids=LOOK_ALIKES)
def test_a_look_alike_goes_on(body):
    stepper, name, truth = stepper_and_truth(body)
    stepper.inject("h", NEW)
    np.testing.assert_array_equal(stepper.cont(name), truth)


def test_a_stop_names_the_line_and_the_error():
    stepper, name, _ = stepper_and_truth(ERRORS["errstate"])
    stepper.inject("h", NEW)
    with pytest.raises(GuardError, match=r"np.sqrt\(h\)\nIt now gives an invalid value"):
        stepper.cont(name)


def earlier_cell(text):
    return run_source(HEAD + text)


def assert_stops(program, namespace, step=None):
    stepper = nbdebug.Stepper.from_run(record_source(program, namespace)[0], step)
    stepper.inject("k", NEW)
    with pytest.raises(GuardError):
        stepper.cont("y")


@pytest.mark.parametrize("setting", [RAISE, "warnings.simplefilter('error')"])
def test_a_setting_from_an_earlier_cell_counts(setting):
    with np.errstate(), warnings.catch_warnings():
        assert_stops("k = h + 0" + tried("np.log(k)"), earlier_cell(setting))


def test_a_function_with_no_op_may_read_a_global():
    namespace = earlier_cell("def is_positive():\n    return r > 0")
    assert_stops("k = h + 0\nr = float(k[0])" + chosen("is_positive()"), namespace)


@pytest.mark.parametrize(
    ("before", "use"),
    [("m = memoryview(x)", "m[0] > 0"), ("exec('def f(): return x[0] > 0')", "f()")],
)
def test_a_path_that_was_made_before_the_loop_counts(before, use):
    loop = f"for _ in range(3):\n    k = h + 0\n    x += k\n    y = h + 1 if {use} else h - 1"
    assert_stops(f"x = x + 0\n{before}\n{loop}", earlier_cell(""), step=1)


def test_what_ran_after_a_failure_depends_on_it():
    program = (
        "k = h * 0\nn = 1\ntry:\n    np.linalg.inv(np.diag(k))\n    n = 2\nfinally:\n    y = x * n"
    )
    with pytest.raises(np.linalg.LinAlgError):
        record_source(program, earlier_cell(""))
    stepper = nbdebug.Stepper.from_run(nbdebug.last_run())
    stepper.inject("k", 1)
    with pytest.raises(GuardError, match="inv"):
        stepper.cont("y")
