"""Advice that rests on a `-p` profile's times."""

import pytest

import nbdebug
from tests.support import call_clock, record_source, run_source, ticking

pytest.importorskip("pandas")
SETUP = """\
import time, numpy as np, pandas as pd
rng = np.random.default_rng(0)
df = pd.DataFrame({"a": rng.random(4_000), "b": rng.integers(0, 9, 4_000)})
big, m, v = rng.random(400_000), rng.random((600, 600)), rng.random(600)
"""
SLOW = {
    "t = df.apply(lambda r: r['a'] * r['b'], axis=1)": "slow_rows",
    "t = 0\nfor _, r in df.iterrows():\n    t += r['a']": "slow_rows",
    "t = [r['a'] for _, r in df.iterrows()]": "slow_rows",
    "t = pd.Series(['2024-01-02'] * 300).map(lambda s: pd.to_datetime(s).day)": "slow_rows",
    "df['k'] = df.index % 150\nfor k in range(150):\n    t = df[df.k == k]": "slow_rows",
    "df['k'] = df.index % 150\nt = [df.loc[df['k'] == k, 'a'] for k in range(150)]": "slow_rows",
    "t = df.head()\nfor n in range(200):\n    t = pd.concat([t, df.head(n)])": "slow_growth",
    "for n in range(9):\n    t = np.sort(big)[n]": "repeated_call",
    "for n in range(4):\n    t = np.linalg.cholesky(m.T @ m) * n": "repeated_call",
    "a = np.linalg.qr(m)\nb = np.linalg.qr(m)": "repeated_call",
    "t = np.linalg.inv(m) @ v": "needless_inverse",
    "t = np.linalg.inv(m)\nd = t @ v, v @ t": "needless_inverse",
    "for n in range(4):\n    t = np.linalg.inv(m) @ m[n]": "repeated_call",
    "for n in range(6):\n    v = np.linalg.solve(m, v)": "repeated_call",
    "t = df.agg(tuple, axis=1)": "slow_rows",
    "for i in range(900):\n    t = df.iloc[i]": "slow_rows",
    "d = df.head(300).copy()\nfor i in d.index:\n    d.loc[i, 'a'] = i": "slow_rows",
    "df['k'] = df.index % 20\nfor k in range(150):\n    t = df[df.k == k % 20]": "slow_rows",
    "for n in range(60):\n    df.loc[len(df)] = n, n": "slow_growth",
}
ALIKE = [
    "t = pd.concat([df] * 99).apply(np.sort)",
    "for n in range(200):\n    t = pd.concat([df, df.head(n)])",
    "t = df.a.map(lambda a: a * 2), pd.to_datetime('2024-01-02')",
    "a = df.a\nfor n in range(99):\n    t = df[a > n / 99]",
    "b = df.b\nfor n in range(99):\n    t = df[(b + n) % 2 == 0]",
    "for n in range(9):\n    t = np.sort(big * n)",
    "for n in range(9):\n    big[n] = 0\n    t = np.sort(big)",
    "for n in range(9):\n    t = np.sort(big)\n    t[:n] = 0",
    "for n in range(9):\n    t = rng.permutation(big)",
    "d = pd.concat([df] * 50)\nfor k in 'ab':\n    t = d.groupby(k).sum(), d.sort_values(k)",
    "t = np.linalg.inv(m)\nd = np.diag(t), t @ v",
    "t = np.linalg.inv(m)\nfor n in range(5):\n    v = t @ v",
    "t = np.linalg.inv(m) @ m",
    "for n in range(4):\n    m[n] += 1\n    t = np.linalg.solve(m, v)",
    "for n in range(4):\n    t = np.linalg.solve(m * (n + 1), v)",
    "t = df.apply(len, axis=1, raw=True), pd.concat([df] * 50).agg('sum', axis=1)",
    "for n in range(120):\n    df['c'] = n",
    "for n in range(60):\n    d = df.assign(k=rng.integers(0, 50, 4_000))\n    t = d[d.k == 0]",
    "x = rng.random(800)\nt = np.linalg.solve(np.exp(-abs(x[:, None] - x)), x)",
]


def profiled(text):
    """pandas takes time by the call, NumPy's heavy functions take 10 ms, and `sleep` a minute."""
    heavy = dict.fromkeys(["sort", "cholesky", "qr", "inv", "solve"], 10**7)
    namespace = run_source(SETUP)
    with call_clock(**heavy, sleep=60 * 10**9) as clock:
        return record_source(text + "\n", namespace, profile=True, clock=clock)[0]


def advice(text):
    return nbdebug.diagnose(profiled(text))


@pytest.mark.parametrize("text", SLOW)
def test_slow_code_gets_a_warning_with_its_share(text):
    (finding,) = (each for each in advice(text) if each.severity == "warning")
    assert finding.kind == SLOW[text]
    assert f"about {finding.evidence['share']:.0%} of the time" in finding.title


@pytest.mark.parametrize("text", ALIKE)
def test_code_that_only_looks_like_it_gets_none(text):
    run = record_source(text + "\n", run_source(SETUP), profile=True, clock=ticking(10**7))[0]
    assert nbdebug.diagnose(run) == []  # though every op is slow enough to be looked at


def test_a_small_share_is_only_a_note():
    text = "i = np.ones((250, 250), int)\np = i @ i\nt = np.linalg.inv(m) @ v\ntime.sleep(0)"
    found = {(each.kind, each.severity) for each in advice(text)}
    assert found == {("slow_matmul", "note"), ("needless_inverse", "note")}


def test_real_work_in_a_rows_function_is_no_saving():
    text = "def f(r):\n    time.sleep(0)\ndf.head(1_500).apply(f, axis=1)\n"
    assert [each.severity for each in advice(text)] == ["note"]


@pytest.mark.parametrize(
    ("body", "is_saved"), [("pd.to_datetime('2024-01-02')", True), ("np.sort(big[:40_000])", False)]
)
def test_a_call_in_a_rows_function_counts_only_if_it_takes_a_column(body, is_saved):
    text = f"def f(r):\n    {body}\ndf.head(300).apply(f, axis=1)\n"
    run = profiled(text)
    inner = sum(line.nanos for line in run.line_costs.lines if line.stack[-1].function == "f")
    saved = sum(f.evidence["nanos"] for f in nbdebug.diagnose(run) if f.kind == "slow_rows")
    assert (saved >= inner) == is_saved


def test_the_most_to_gain_comes_first():
    found = advice("\n".join(text for text in SLOW if "\n" not in text))
    shares = [each.evidence["share"] for each in found]
    assert len(shares) > 2 and shares == sorted(shares, reverse=True) and sum(shares) < 1
