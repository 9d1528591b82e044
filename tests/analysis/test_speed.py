import json

import pytest

from nbdebug.analysis.speed import speed_findings
from tests.support import DATA, example, record_source, run_source, ticking

EXPECTED = json.loads((DATA / "programs" / "expected.json").read_text(encoding="utf-8"))
SETUP = "import numpy as np\nrng = np.random.default_rng(0)\n"


@pytest.fixture(autouse=True)
def small_shares_count(monkeypatch):
    """On the ticking clock, a slow op takes no longer than any other."""
    monkeypatch.setattr("nbdebug.analysis.speed._LEAST_SHARE", 0.005)


def findings_of(text, **options):
    """A warning needs a share of the time, which a pause could take from it on the real clock."""
    return speed_findings(record_source(text, clock=ticking(), **options)[0])


def warnings_of(text):
    found = findings_of(text, profile=True)
    return [(one.kind, one.expression) for one in found if one.severity == "warning"]


@pytest.mark.parametrize(
    ("name", "phrases"),
    [
        ("nearest_neighbours", ["(300, 600, 48) float64", "69,120,000", "1,440,000"]),
        ("sensor_log", ["2,500 calls", "1.6 GB", "array of 1.28 MB", "grows with each call"]),
        ("shared_friends", ["integer", "250,000,000", "BLAS", "Cast to float"]),
        (
            "rank_documents",
            ["15,000", "at most 24 elements", "overhead", "`np.linalg.norm(b)` is recomp"],
        ),
    ],
)
def test_slow_program_gets_its_advice(name, phrases):
    (finding,) = findings_of(example(name))
    expected = EXPECTED[name]
    assert (finding.severity, finding.kind) == ("warning", expected["kind"])
    assert (finding.line, finding.expression) == (expected["line"], expected["expression"])
    assert [phrase for phrase in phrases if phrase not in finding.message + finding.remedy] == []
    assert json.loads(json.dumps(finding.evidence)) == finding.evidence


@pytest.mark.parametrize(
    "name", ["mlp", "kmeans", "stencil", "transformer", "small_arrays", "scipy_callback"]
)
def test_healthy_workload_gets_no_warning(name):
    assert warnings_of(example(name)) == []


SLOW = {
    "named temporary": (
        "a = rng.random((400, 20))\ngap = a[:, None] - a\nd = np.abs(gap).max(-1)",
        ("memory", "a[:, None] - a"),
    ),
    "temporary changed in place": (
        "a = rng.random(1600)\ndef f():\n    d = a[:, None] - a\n    d **= 2\n"
        "    return d.sum(1)\nr = f()",
        ("memory", "a[:, None] - a"),
    ),
    "two temporaries that meet": (
        "a, b = rng.random((2, 1600))\nd = np.hypot(a[:, None] - a, b[:, None] - b).min(1)",
        ("memory", "a[:, None] - a"),
    ),
    "one temporary in two calls": (
        "def f(a):\n    return (a[:, None] - a).max(1)\nr = f(rng.random(1600))\ns = f(r)",
        ("memory", "a[:, None] - a"),
    ),
    "dense diagonal": ("w = rng.random(1600)\ny = np.diag(w) @ w", ("memory", "np.diag(w)")),
    "one-hot by identity": ("y = np.eye(1600)[[1, 2, 3]]", ("memory", "np.eye(1600)")),
    "sliding windows": (
        "w = np.lib.stride_tricks.sliding_window_view(rng.random(9000), 300)\nm = (w**2).mean(1)",
        ("memory", "w**2"),
    ),
    "vstack in a method": (
        "class Log:\n    rows = np.empty((0, 64))\n    def add(self, row):\n"
        "        self.rows = np.vstack([self.rows, row])\nlog = Log()\n"
        "for _ in range(600):\n    log.add(rng.random(64))\n    level = (log.rows * 2).sum()",
        ("slow_growth", "np.vstack([self.rows, row])"),
    ),
    "index trick": (
        "x = np.zeros(0)\nwhile len(x) < 40_000:\n    x = np.r_[x, rng.random(80)]",
        ("slow_growth", "np.r_[x, rng.random(80)]"),
    ),
    "list joined at each pass": (
        "parts = []\nfor _ in range(200):\n    parts.append(rng.random(500))\n"
        "    x = np.concatenate(parts)",
        ("slow_growth", "np.concatenate(parts)"),
    ),
    "float16": ("a = np.ones((220, 220), 'f2')\nb = a.dot(a)", ("slow_matmul", "a.dot(a)")),
    "bool power": (
        "a = np.eye(150, dtype=bool)\nb = np.linalg.matrix_power(a, 16)",
        ("slow_matmul", "np.linalg.matrix_power(a, 16)"),
    ),
    "nested loops": (
        "a, d = rng.random((60, 3)), np.zeros((60, 60))\nfor i in range(60):\n"
        "    for j in range(60):\n        d[i, j] = np.sum((a[i] - a[j]) ** 2)",
        ("slow_loop", "d[i, j] = np.sum((a[i] - a[j]) ** 2)"),
    ),
    "running sum": (
        "x, total = rng.random(4000), 0\nfor i in range(4000):\n    total += np.sqrt(x[i]) * 2",
        ("slow_loop", "total += np.sqrt(x[i]) * 2"),
    ),
    "comprehension over rows": (
        "a = rng.random((4000, 3))\nn = [np.sqrt((row * row).sum()) for row in a]",
        ("slow_loop", "np.sqrt((row * row).sum())"),
    ),
}
FINE = {
    "large result": "a = rng.random(1600)\ntable = np.exp(a[:, None] - a)\nprint(table.mean())",
    "long signal": "m = np.cos(np.arange(np.int64(3_000_000)) / 9).var()",
    "large data": "m = rng.random((1600, 1600)).mean(0)",
    "table read in a loop": (
        "def f(a):\n    k = a[:, None] * a\n    for _ in range(9):\n        a = k @ a / 1e3\n"
        "f(rng.random(1600))"
    ),
    "added to a matrix": (
        "def f(m, u):\n    m += np.outer(u, u)\n    return m @ u\n"
        "y = f(rng.random((1600, 1600)), rng.random(1600))"
    ),
    "stored in a buffer": (
        "def f(d, u):\n    d[:] = np.repeat(u[:, None], 1600, 1)\n    return (d * d).sum()\n"
        "y = f(np.empty((1600, 1600)), rng.random(1600))"
    ),
    "wide layer": "y = np.maximum(rng.random((5000, 8)) @ rng.random((8, 512)), 0).sum(1)",
    "sliding buffer": "x = np.zeros(30_000)\nfor i in range(300):\n    x = np.append(x[1:], i)",
    "widening slice": "x = np.ones(60_000)\nfor i in range(1, 400):\n    (x[: i * 150] * 2).sum()",
    "short growth": "x = np.zeros(0)\nfor i in range(100):\n    x = np.append(x, i)",
    "integer times float": "a = np.ones((300, 300), int)\nb = a @ (a * 1.0)",
    "matrix times vector": "a = np.ones((900, 900), int)\nfor n in range(20):\n    a @ a[n]",
    "recurrence through memory": (
        "x = np.ones(4000)\nfor i in range(1, 4000):\n    x[i] = np.tanh(0.9 * x[i - 1])"
    ),
    "reductions of a large array": (
        "big = np.ones(9000)\nfor i in range(3400):\n    big.max() + big.min()"
    ),
    "small ops beside a large one": (
        "big, v = np.ones(20_000), np.ones(3)\nfor i in range(3000):\n"
        "    big *= 1.0\n    (v * i + 1 - v).sum()"
    ),
}


@pytest.mark.parametrize("name", SLOW)
def test_other_forms_are_found(name):
    text, expected = SLOW[name]
    assert warnings_of(SETUP + text) == [expected]


@pytest.mark.parametrize("name", FINE)
def test_lookalikes_get_no_warning(name):
    assert warnings_of(SETUP + FINE[name]) == []


def test_sequential_loop_is_a_note_that_does_not_say_vectorise():
    (finding,) = findings_of(example("small_arrays"), profile=True)
    assert (finding.severity, finding.loop) == ("note", "for step in range(2000)")
    assert "needs the one before" in finding.remedy


DATA_LINES = "x, out, t = rng.random(4000), np.zeros(4000), 0.5\n"
LOOP = "for i in range(1, 4000):\n    "
# Each with what carries a value from one pass to the next.
RECURRENCES = {
    "accepted trial": (
        "def cost(v):\n    return np.sum(np.cos(3 * v) + v * v)\nlayout = np.full(4, 2.0)\n"
        "for trial in range(1500):\n    candidate = layout + rng.normal(size=4) * 0.1\n"
        "    if cost(candidate) < cost(layout):\n        layout = candidate",
        "layout",
    ),
    "a chain in a function": (
        "def chain():\n    th, cur = np.zeros(2), 0.0\n    for i in range(2000):\n"
        "        p = th + rng.normal(0, 0.5, 2)\n        new = -0.5 * np.sum(p**2)\n"
        "        if np.log(rng.random()) < new - cur:\n            th, cur = p, new\nchain()",
        "th",
    ),
    "python floats": (
        "import math\nroom = 12.0\nfor minute in range(2500):\n"
        "    power = np.clip(0.8 * np.subtract(21.0, room), 0.0, 3.0)\n"
        "    room += math.tanh(np.sqrt(power) * 0.2) - 0.01 * (room - 5.0)",
        "room",
    ),
    "a global that a function reads": (
        "def f(v):\n    return float(np.sin(v * t) + 1)\n" + LOOP + "t = f(x[i])",
        "t",
    ),
    "table": (LOOP + "out[i] = x[i] + min(out[i - 1], out[i - 2])", "out"),
    "table in two dimensions": (
        "d = np.zeros((60, 60))\nfor i in range(1, 60):\n    for j in range(1, 60):\n"
        "        d[i][j] = x[j] + max(d[i - 1][j], d[i][j - 1])",
        "d",
    ),
    "unpacked state": (
        "def f(s):\n    p, q = s\n    return np.array([q, -p])\ntraj = np.ones((3000, 2))\n"
        "for i in range(2999):\n    traj[i + 1] = traj[i] + 0.001 * f(traj[i])",
        "traj",
    ),
    "time steps": ("u = x[:9]\n" + LOOP + "u[1:-1] = (u[2:] + u[:-2]) / 2", "u"),
    "list": ("ys = [0.0]\n" + LOOP + "ys.append(float(np.sin(x[i]) * 2 + ys[-1]))", "ys"),
    "a function that updates its argument": (
        "def learn(w, v):\n    w += 0.1 * (v - w)\nweights = np.zeros(3)\n"
        + LOOP
        + "learn(weights, x[i])\n    out[i] = weights[0]",
        "w",
    ),
    "an update by a second name": (
        "state = np.zeros(3)\n" + LOOP + "s = state\n    s *= x[i]\n    out[i] = s.sum()",
        "s",
    ),
    "running sum that is read": (LOOP + "t += x[i] * 2\n    out[i] = t", "t"),
}
NOT_SHOWN = {
    "second name": "last = out\n" + LOOP + "out[i] = last[i - 1] * 0.5 + x[i]",
    "view": "last = out[:-1]\n" + LOOP + "out[i] = last[i - 1] * 0.5 + x[i]",
    "object": (
        "class Filter:\n    y = 0.0\n    def step(self, v):\n"
        "        self.y = float(0.9 * self.y + np.sin(v))\n        return self.y\n"
        "f = Filter()\n" + LOOP + "out[i] = f.step(x[i])"
    ),
    "comprehension that updates an argument": (
        "def learn(w, v):\n    w += 0.1 * (v - w)\n    return w.sum()\nweights = np.zeros(3)\n"
        "ys = [learn(weights, v) for v in x]"
    ),
    "iterator": "import itertools\nc = itertools.count()\n" + LOOP + "out[i] = x[i] * 2 + next(c)",
    "visits": "for s in rng.integers(0, 9, 4000).tolist():\n    out[s] += 0.1 * (1 - out[s])",
    "best so far": LOOP + "e = x[i] * 2 - 1\n    if e < t:\n        t = e",
    "early exit": LOOP + "out[i] = x[i] * 2\n    if x[i] > 2:\n        break",
    "correlation": LOOP + "out[i] = np.correlate(x[:9] * i, x[:9])[0]",
    "fit": "for i in range(2000):\n    out[i] = np.polyfit(x[:9], x[:9] * i, 1)[0]",
    "ragged": LOOP + "out[i] = x[: i % 50].sum() * 2",
    "whole array read": "out = np.zeros(9)\n" + LOOP + "out[i % 9] = out.mean() + x[i]",
}
REWRITES = {
    "out[i] = np.sqrt(x[i]) - x[i - 1]": "`i = np.arange(1, 4000)`, and keep its body as it is",
    "out[i] = out[i] * 2 + x[i]": "keep its body as it is",
    "out[i] = max(x[i], 0.5) + math.acos(x[i])": "`np.maximum` for `max`; use `np.arccos` for",
    "out[i] = cos(x[i]) + sqrt(x[i])": "use `np.cos` for `cos`; use `np.sqrt` for `sqrt`.",
    "out[i] = x[i] if x[i] > t else -x[i]": "`np.where` on `x[i] > t`",
    "t += np.sin(rng.random(2)).sum()": "drop the loop. Then",
    "out[i] = np.fft.fft(x[:4] * i)[1].real": "a leading axis",
    "t += x[i] ** 2": "sum the terms of `t`",
    "out[int(x[i] * 9)] += x[i]": "`np.add.at`",
    "out[i] = x[i] + rng.normal(size=2).sum()": "`size=` in `rng.normal`",
}


@pytest.mark.parametrize("name", RECURRENCES)
def test_a_recurrence_is_sent_to_a_compiler(name):
    text, carrier = RECURRENCES[name]
    (finding,) = findings_of(SETUP + DATA_LINES + text)
    assert finding.severity == "note"
    assert f"needs the one before, through `{carrier}`" in finding.remedy
    assert "numba" in finding.remedy


@pytest.mark.parametrize("name", NOT_SHOWN)
def test_passes_that_may_depend_on_each_other_get_no_warning(name):
    (finding,) = findings_of(SETUP + DATA_LINES + NOT_SHOWN[name])
    assert (finding.severity, "all at once" in finding.remedy) == ("note", False)


@pytest.mark.parametrize("body", REWRITES)
def test_the_rewrite_is_for_this_loop(body):
    imports = "import math\nfrom math import cos, sqrt\n"
    (finding,) = findings_of(SETUP + imports + DATA_LINES + LOOP + body)
    assert finding.severity == "warning"
    assert REWRITES[body] in finding.remedy


@pytest.mark.parametrize("body", [body for body, said in REWRITES.items() if "keep" in said])
def test_following_the_rewrite_gives_the_same_result(body):
    run, looped = record_source(SETUP + DATA_LINES + LOOP + body)
    new_line = speed_findings(run)[0].remedy.split("`")[1]
    assert (run_source(f"{SETUP}{DATA_LINES}{new_line}\n{body}")["out"] == looped["out"]).all()


def test_rows_that_were_unpacked_before_a_loop_are_not_carried_by_it():
    (finding,) = findings_of(
        SETUP + DATA_LINES + "def mix(v, a, b):\n    return v * a + (1 - v) * b\n"
        "for ends in rng.random((2, 2, 3)):\n    p, q = ends[:2]\n"
        "    for i in range(2000):\n        out[i] = mix(x[i], p, q).sum()"
    )
    assert (finding.severity, finding.evidence["sequential"]) == ("warning", False)


def test_the_rewrite_of_a_loop_over_rows_indexes_their_columns():
    start = SETUP + "grid, cells = np.zeros((9, 9)), rng.integers(0, 9, (4000, 2))\n"
    (finding,) = findings_of(start + "for cell in cells:\n    grid[cell[0]][cell[1]] = 1")
    assert "write `cell[0]` as `cell[:, 0]`" in finding.remedy
    assert "`grid[cell[0]][cell[1]]` with one pair of brackets" in finding.remedy


@pytest.mark.parametrize(
    ("term", "hoisted"),
    [
        ("np.zeros(np.shape(m))", None),
        ("m.T.copy() * np.size(m)", None),
        ("np.linalg.pinv(m)", "np.linalg.pinv(m)"),
        ("np.linalg.inv(m.T @ m)", "np.linalg.inv(m.T @ m)"),
        ("np.linalg.inv(m + i)", None),
    ],
)
def test_only_what_costs_time_is_hoisted(term, hoisted):
    start = SETUP + DATA_LINES + "m = rng.random((3, 3))\n"
    (finding,) = findings_of(start + LOOP + f"out[i] = ({term} * x[i]).sum()")
    assert finding.evidence["recomputed"] == hoisted
    assert (finding.message + finding.remedy).count("recomputed") == bool(hoisted)


def test_slow_loops_are_told_once():
    loop = LOOP + "out[i] = np.sqrt(x[i]) * 2\n"
    (finding,) = findings_of(SETUP + DATA_LINES + loop * 3)
    assert (finding.line, finding.message.endswith("goes for lines 7, 9.")) == (5, True)


def test_a_joined_condition_is_rewritten_for_arrays():
    loop = "for i in range(20_000):\n    if i % 3 == 0 or i % 5 == 0:\n        x[i] = x[i] * 2"
    (finding,) = findings_of(f"{SETUP}x = np.ones(20_000)\n{loop}")
    assert "`np.where` on `i % 3 == 0 or i % 5 == 0`" in finding.remedy
    assert "use `&` and `|`" in finding.remedy
