"""On generated programs, a replay with an injection equals the real run or stops at a guard."""

import random
from collections import Counter

import numpy as np
import pytest

from nbdebug.graph.errors import OpError
from nbdebug.run.errors import InputError
from nbdebug.stepper.lifting import GuardError
from tests.stepper.replaying import NotInjectedError, compare_with_real_run
from tests.support import record_source

# Each capital stands for one of four 4 x 4 arrays, which come to share memory; K is 0 to 3.
STATEMENTS = [
    *["A = B + C * 0.5", "A = np.tanh(B @ C)", "A = B - C.mean(axis=0)", "A = np.maximum(B, 0)"],
    *["A = B.T", "A = B[::-1]", "A = B.reshape(2, 8).reshape(4, 4)", "A = B.copy()", "A = B"],
    *["A += B", "A *= 0.5", "A[K] = B[:, K]", "A[:, 1:] -= B[:, :-1]", "A[B > 0.5] = 0.25"],
    *["A[K, K] += B.sum()", "np.add(B, C, out=A)", "A.sort(axis=0)", "np.fill_diagonal(A, B[K])"],
    *["v = A[K]\nv *= B[K]", "A[[0, K]] += 1", "A = np.where(B > C, B, -C)", "A = half(B)"],
    *["for row in A:\n    row -= B[K, K]", "A = np.concatenate([B[:2], C[2:]])", "bump(A, B)"],
    *["A = B + rng.normal(size=(4, 4))", "log.append(float(A.sum()))"],
]
# P and Q stand for one of three numbers, which come to be NumPy's or Python's.
NUMBERS = [
    *["P = float(A[K, 0])", "P = A.item(K)", "P = A.sum()", "P = Q * 0.5 - 1", "P += Q", "P = Q"],
    *["A = B * P", "A[K, 0] = P", "A += P", "P = math.tanh(Q)", "P = math.hypot(Q, A[K, 1])"],
    *["P, Q = A[K, :2]", "P, Q = Q, P", "P, *rest = A[K]\nB[K, 1:] = rest", "P = mix(*A[K, 2:])"],
    *["for v in A[K]:\n    P += v", "for v in A[K].tolist():\n    P = P * 0.5 + v", "P = -Q"],
    *["for i, v in enumerate(A[K]):\n    B[i, K] = v * P", "P = round(Q, 2)", "P = abs(Q)"],
    *["for u, v in zip(A[K], B[0]):\n    P -= u * v", "for u, v in A[:, :2]:\n    P += u - v"],
    *["A[K] = [v * P for v in B[K]]", "A[K] = [P, Q, 1.0, math.cos(P)]", "P = mix(Q, P)"],
    *["A = B * np.mean([P, Q] * 20)", "P = sum(A[K].tolist())", "P = math.fsum([P, Q])"],
    *["log.append(P)\nQ = log[-1] * 0.5", "kept['n'] += P\nA -= kept['n']", "P = float(Q)"],
    *["print(P, A[K].tolist(), f'{Q:.1f}')", "P = math.sqrt(Q * Q + 1)", "P = Q / (1 + P**2)"],
]
DECISIONS = [
    "if P > Q:\n    A = A + 1",
    "P = Q if Q > 0 else 0.5",
    "for _ in range(int(abs(P) * 3) % 4):\n    A = A * 0.5",
    "while abs(P) > 0.5:\n    P /= 2",
    "for v in A[K]:\n    if v > 0:\n        P += 1",
    "for v in reversed(A[K]):\n    P += v",
    "for v in A[K].tolist():\n    P += max(v, 0.0)",
    "for v in (A[K, 0], P, Q):\n    P = min(P, v)",
    "for _ in range(80):\n    P = P * 0.99 + 0.01",
    *["P = max(Q, 0.0)", "P = min(P, Q)", "P = max(Q, 0)", "P = sorted([P, Q])[0]"],
    *["P = Q or 1.0", "P = math.floor(Q) * 0.5", "P = divmod(Q, 0.3)[1]", "P = (Q > 0) * 2.0"],
    *["P = sum(v * v for v in (P, Q))", "P = abs(Q * 1j + 1)", "P = float(f'{Q:.2f}')"],
    *["A = B * np.mean([P, Q] * 200)", "P = sign(Q) * sign(A[K, 0])", "P = sum(map(abs, [P, Q]))"],
    "if A.sum() > 0:\n    B = B - 1\nelse:\n    B += C",
    "A = B * (2 if C[K, K] > 0 else 3)",
    "A[int(B[0].argmax())] = C[K]",
    "A = B * max(C[K, 0], C[0, K])",
    "A = B / (1 + len(C[C > 0]))",
    "A = B + round(float(C[K, K]))",
    "rng.shuffle(A)",
]
HEAD = """import math
import numpy as np
rng, log = np.random.default_rng({seed}), []
a = rng.normal(size=(4, 4))
b = rng.normal(size=(4, 4))
c = a * b
d = c[::-1]
def half(x):
    y = x / 2
    return y - y.max()
def bump(x, y):
    x[0] += y[1]
def mix(u, v):
    return u * 0.5 + math.sin(v)
def sign(u):
    return 1.0 if u > 0 else -1.0
p, q, r, kept = float(a[0, 0]), b[0, 0], 0.5, dict(n=0.0)
for step in range(3):
"""


def generate(chance, seed):
    lines = []
    for _ in range(chance.randint(3, 8)):
        text = chance.choice(chance.choices([STATEMENTS, NUMBERS, DECISIONS], [8, 9, 3])[0])
        for capital in "PQ":
            text = text.replace(capital, chance.choice("pqr"))
        for capital in "ABC":
            text = text.replace(capital, chance.choice("abcd"))
        lines += text.replace("K", str(chance.randrange(4))).splitlines()
    return HEAD.format(seed=seed) + "".join(
        f"    {line}\n" for line in [*lines, "e = a + b + c + d + [p, q, r, 0]"]
    )


def trial(seed):
    chance = random.Random(seed)
    program, step = generate(chance, seed), chance.randrange(3)
    run, _ = record_source(program)
    tensors = [t for t in run.tensors(step=step) if t.node.callee and t.dtype == "float64"]
    tensor = chance.choice(tensors)
    noise = np.random.default_rng(seed).normal(size=tensor.shape) * chance.choice([1e-3, 1])
    name = f"{tensor.name}[{tensor.index}]"
    if chance.random() < 0.3:  # the same step, lifted from a checkpoint
        run, _ = record_source(program, times=step + 1)
    try:
        compare_with_real_run(program, name, lambda old: old + noise, step, run)
    except NotInjectedError:
        return "refused"
    except GuardError:
        return "stopped"
    except OpError as error:
        with pytest.raises(type(error.__cause__)):
            record_source(program, inject={name: lambda old: old + noise})
        return "raised"
    except InputError as error:
        assert "Cannot inject" in str(error), program
        return "refused"
    return "equal"


def test_a_replay_is_right_or_stops():
    outcomes = [trial(seed) for seed in range(60)]
    assert outcomes.count("equal") > len(outcomes) / 2
    assert "stopped" in outcomes


if __name__ == "__main__":
    print(Counter(trial(seed) for seed in range(1000)))
