"""Loops as students write them. Each rewrite is followed as it stands, and must give the same."""

import numpy as np
import pytest

from nbdebug.analysis.speed import speed_findings
from tests.support import record_source, run_source

SETUP = """
import cmath, math, math as m, numpy as np, scipy.special
from math import floor, sin, sqrt as root
from numpy.lib.stride_tricks import sliding_window_view
n = 2100
x, y = np.random.default_rng(0).random((2, n))
p, out, found, t = np.stack([x, y, x * y], 1), np.zeros(n), [], 0.0
def ramp(v):
    if v < 0.5:
        return 0.0
    return v * v
def polar(a, b):
    return np.hypot(a, b), np.arctan2(b, a)
"""
FOR, ALL = "for i in range(n):\n    ", "i = np.arange(n)"
# The loop, what its advice must say, and the code that following the advice gives.
FOLLOWED = {
    "math by any import": (
        FOR + "out[i] = sin(x[i]) + m.acos(y[i]) * root(x[i]) + math.pow(x[i], 2) + m.erf(x[i])",
        ["`np.sin` for `sin`", "`np.arccos` for `m.acos`", "`np.sqrt` for `root`", "special.erf"],
        "out[i] = np.sin(x[i]) + np.arccos(y[i]) * np.sqrt(x[i]) + np.float_power(x[i], 2)"
        " + scipy.special.erf(x[i])",
    ),
    "function with if": (
        FOR + "out[i] = ramp(x[i]) + y[i]",
        ["`np.where` on `v < 0.5`"],
        "v = x[i]; out[i] = np.where(v < 0.5, 0.0, v * v) + y[i]",
    ),
    "max, min and abs": (
        FOR + "out[i] = max(min(x[i], y[i]), abs(x[i] - 0.5)) / float(n)",
        ["Then use `np.maximum` for `max`; use `np.minimum` for `min`."],
        "out[i] = np.maximum(np.minimum(x[i], y[i]), abs(x[i] - 0.5)) / float(n)",
    ),
    "lists": (
        "out, ys = [0] * n, y.tolist()\n" + FOR + "out[i] = x[i] * ys[i] + 1",
        ["make `ys` an array", "make `out` an array of the results' dtype"],
        "out, ys = np.array([0] * n, float), np.array(y.tolist()); out[i] = x[i] * ys[i] + 1",
    ),
    "append to a list that has items": (
        "found = [1.0]\nfor v in x:\n    found.append(np.exp(v) * 2 + v)",
        ["`v = np.array(x)`", "`found.extend` for `found.append`"],
        "found = [1.0]; v = np.array(x); found.extend(np.exp(v) * 2 + v)",
    ),
    "append under a test": (
        FOR + "if 0.2 < x[i] < 0.9:\n        found.append(y[i] * 2)",
        ["split `0.2 < x[i] < 0.9`", "with a mask", "`found.extend`"],
        "i = i[(0.2 < x[i]) & (x[i] < 0.9)]; found.extend(y[i] * 2)",
    ),
    "continue": (
        FOR + "if not x[i] > 0.3:\n        continue\n    t += y[i]",
        ["`np.logical_not` for `not`", "with a mask", "sum the terms of `t`"],
        "i = i[~np.logical_not(x[i] > 0.3)]; t += y[i].sum(axis=0)",
    ),
    "count": (
        FOR + "if x[i] ** 2 + y[i] ** 2 < 1 and x[i] > 0.1:\n        t += 1",
        ["`&` and `|`", "`np.where`", "sum the terms of `t`"],
        "t += np.where((x[i] ** 2 + y[i] ** 2 < 1) & (x[i] > 0.1), 1, 0).sum(axis=0)",
    ),
    "running extreme": (
        FOR + "t = max(t, abs(x[i] - y[i]))",
        ["Then take the extreme of the terms of `t`"],
        "t = max(t, abs(x[i] - y[i]).max(axis=0))",
    ),
    "two dimensions": (
        "out = np.zeros((40, 40))\nfor i in range(40):\n    for j in range(40):\n"
        "        out[i][j] = x[i] * y[j]",
        ["`j = np.arange(40)`", "`out[i][j]` with one pair of brackets"],
        "out = np.zeros((40, 40))\nfor i in range(40):\n"
        "    j = np.arange(40); out[i, j] = x[i] * y[j]",
    ),
    "complex numbers": (
        FOR + "t += complex(x[i], y[i]) * np.exp(1j * x[i])",
        ["`(lambda re, im: re + 1j * im)` for `complex`"],
        "t += ((lambda re, im: re + 1j * im)(x[i], y[i]) * np.exp(1j * x[i])).sum(axis=0)",
    ),
    "computed indices": (
        FOR + "k = floor(x[i] * 9)\n    out[k] -= y[round(y[i] * 9)]",
        ["`np.floor(...).astype(int)`", "`np.rint(...).astype(int)`", "`np.subtract.at`"],
        "k = np.floor(x[i] * 9).astype(int)\n"
        "np.subtract.at(out, k, y[np.rint(y[i] * 9).astype(int)])",
    ),
    "one element": (
        FOR + "out[3] += x[i] * y[i]",
        ["sum the terms of `out[3]` first"],
        "out[3] += (x[i] * y[i]).sum()",
    ),
    "unpacked row": (
        FOR + "a, b, c = p[i]\n    out[i] = a * b - c",
        ["unpack `p[i]` with `.swapaxes(0, 1)`"],
        "a, b, c = p[i].swapaxes(0, 1); out[i] = a * b - c",
    ),
    "unpacked result": (
        FOR + "r, angle = polar(x[i], y[i])\n    out[i] = r * angle",
        ["keep its body as it is"],
        "r, angle = polar(x[i], y[i]); out[i] = r * angle",
    ),
    "unpacked target": (
        "for a, b, c in p:\n    t += a * b - c",
        ["`a, b, c = np.array(p).swapaxes(0, 1)`"],
        "a, b, c = np.array(p).swapaxes(0, 1); t += (a * b - c).sum(axis=0)",
    ),
    "enumerate and zip": (
        "for k, (a, b) in enumerate(zip(x, x[1:])):\n    out[k] = (b - a) * 2",
        ["`a = np.array(x); b = np.array(x[1:]); k = np.arange(len(a))`, cut to one length"],
        "a = np.array(x); b = np.array(x[1:]); k = np.arange(len(a))\n"
        "a, k = a[: len(b)], k[: len(b)]; out[k] = (b - a) * 2",
    ),
    "named row": (
        FOR + "d = p[i] - p[0]\n    out[i] = d[0] / (1 + np.linalg.norm(d))",
        ["`d[0]` as `d[:, 0]`", "reduce `np.linalg.norm(d)` along `axis=-1`"],
        "d = p[i] - p[0]; out[i] = d[:, 0] / (1 + np.linalg.norm(d, axis=-1))",
    ),
    "windows": (
        "for i in range(n - 4):\n    out[i] = np.mean(x[i : i + 5])",
        ["`sliding_window_view`", "along `axis=-1`"],
        "i = np.arange(n - 4); out[i] = np.mean(sliding_window_view(x, 5)[i], axis=-1)",
    ),
    "short inner loop": (
        FOR + "s = 0\n    for k in range(3):\n        s += (-1) ** k * p[i, k]\n    out[i] = s",
        ["keep its body as it is"],
        "s = 0\nfor k in range(3):\n    s += (-1) ** k * p[i, k]\nout[i] = s",
    ),
    "filtered comprehension": (
        "found = [np.sqrt(v) * 2 for v in x if v > 0.1]",
        ["`v = np.array(x)`", "with a mask, from `v > 0.1`"],
        "v = np.array(x); v = v[v > 0.1]; found = np.sqrt(v) * 2",
    ),
    "draws": (
        "np.random.seed(0)\n" + FOR + "out[i] = x[i] + np.random.rand() * y[i]",
        ["a first argument in `np.random.rand`"],
        "np.random.seed(0); out[i] = x[i] + np.random.rand(n) * y[i]",
    ),
}
# Whole arrays would raise or give another result. Each with the code that is to blame.
NOT_OFFERED = {
    "if i < n - 1:\n        out[i] = x[i + 1] - x[i]": "if i < n - 1:",
    "k = int(x[i] * 9000)\n    if k < n:\n        out[k] += y[i]": "if k < n:",
    "out[i] = max(x[i], y[i], 0.5)": "max(x[i], y[i], 0.5)",
    "t += cmath.sqrt(x[i] - 0.5) * y[i]": "cmath.sqrt(x[i] - 0.5)",
    "out[i] = sum(p[i]) * 2": "sum(p[i])",
    "out[i] = math.log(x[i], 2) * y[i]": "math.log(x[i], 2)",
    "out[i] = x[i] * y[i] / i ** 7 if i else 0": "i ** 7",
    "out[i] = np.linalg.norm(np.array([x[i], y[i]]))": "np.array([x[i], y[i]])",
    "out[i] = p.T[:, i].sum() * 2": "p.T[:, i]",
    "out[i] = p[i].sum() / len(p[i])": "len(p[i])",
    "for k in range(i % 4):\n        out[i] += x[k]": "for k in range(i % 4):",
    "found.append(x[i] * 2)\n    found.append(y[i])": "found.append(x[i] * 2)",
    "found.append((x[i] * 2, y[i]))": "found.append((x[i] * 2, y[i]))",
    "out[i] = x[i]\n    out[i - 1] = y[i]": "out[i - 1]",
}


def advice_for(loop):
    run, namespace = record_source(SETUP + loop)
    (finding,) = speed_findings(run)
    return finding, namespace


@pytest.mark.parametrize("name", FOLLOWED)
def test_following_the_rewrite_gives_the_same_result(name):
    loop, phrases, followed = FOLLOWED[name]
    finding, looped = advice_for(loop)
    phrases = [*phrases, ALL] if FOR in loop else phrases
    assert [phrase for phrase in phrases if phrase not in finding.remedy] == [], finding.remedy
    rewritten = run_source(f"{SETUP}{ALL}\n{followed}")
    for result in ("out", "found", "t"):
        np.testing.assert_allclose(rewritten[result], looped[result])


@pytest.mark.parametrize("body", NOT_OFFERED)
def test_a_rewrite_that_may_be_wrong_is_not_offered(body):
    finding, _ = advice_for(FOR + body)
    assert (finding.severity, "all at once" in finding.remedy) == ("note", False)
    assert f"because of `{NOT_OFFERED[body]}`" in finding.remedy
