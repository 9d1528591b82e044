import json

import pytest

from nbdebug.analysis.speed import speed_findings
from tests.support import DATA, example, record_source

EXPECTED = json.loads((DATA / "programs" / "expected.json").read_text(encoding="utf-8"))
SETUP = "import numpy as np\nrng = np.random.default_rng(0)\n"


def findings_of(text, **options):
    return speed_findings(record_source(text, **options)[0])


def warnings_of(text):
    found = findings_of(text, profile=True)
    return [(one.kind, one.expression) for one in found if one.severity == "warning"]


@pytest.mark.parametrize(
    ("name", "phrases"),
    [
        ("nearest_neighbours", ["(300, 600, 48) float64", "69,120,000", "1,440,000"]),
        ("sensor_log", ["2,500 calls", "1.6 GB", "array of 1.28 MB", "grows with each call"]),
        ("shared_friends", ["integer", "250,000,000", "BLAS", "Cast to float"]),
        ("rank_documents", ["15,000", "24-element", "overhead", "`np.linalg.norm(b)` is recomp"]),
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
    "large data": "m = rng.random((1600, 1600)).mean(0)",
    "table read in a loop": (
        "def f(a):\n    k = a[:, None] * a\n    for _ in range(9):\n        a = k @ a / 1e3\n"
        "f(rng.random(1600))"
    ),
    "wide layer": "y = np.maximum(rng.random((5000, 8)) @ rng.random((8, 512)), 0).sum(1)",
    "sliding buffer": "x = np.zeros(30_000)\nfor i in range(300):\n    x = np.append(x[1:], i)",
    "widening slice": "x = np.ones(60_000)\nfor i in range(1, 400):\n    (x[: i * 150] * 2).sum()",
    "short growth": "x = np.zeros(0)\nfor i in range(100):\n    x = np.append(x, i)",
    "integer times float": "a = np.ones((300, 300), int)\nb = a @ (a * 1.0)",
    "matrix times vector": "a = np.ones((900, 900), int)\nfor _ in range(20):\n    a @ a[0]",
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
