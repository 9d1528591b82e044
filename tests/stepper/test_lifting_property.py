"""On generated programs, a replay with an injection equals the real run or stops at a guard."""

import random
from collections import Counter

import numpy as np
import pytest

from nbdebug.run.errors import InputError
from nbdebug.stepper.lifting import GuardError
from tests.stepper.replaying import compare_with_real_run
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
DECISIONS = [
    "if A.sum() > 0:\n    B = B - 1\nelse:\n    B += C",
    "A = B * (2 if C[K, K] > 0 else 3)",
    "A[int(B[0].argmax())] = C[K]",
    "A = B * max(C[K, 0], C[0, K])",
    "A = B / (1 + len(C[C > 0]))",
    "A = B + round(float(C[K, K]))",
    "rng.shuffle(A)",
]
HEAD = """import numpy as np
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
for step in range(3):
"""


def generate(chance, seed):
    lines = []
    for _ in range(chance.randint(3, 8)):
        text = chance.choice(DECISIONS if chance.random() < 0.15 else STATEMENTS)
        for capital in "ABC":
            text = text.replace(capital, chance.choice("abcd"))
        lines += text.replace("K", str(chance.randrange(4))).splitlines()
    return HEAD.format(seed=seed) + "".join(
        f"    {line}\n" for line in [*lines, "e = a + b + c + d"]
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
    except GuardError:
        return "stopped"
    except InputError as error:
        assert "Cannot inject" in str(error), program
        return "refused"
    return "equal"


@pytest.mark.parametrize("batch", range(2))
def test_a_replay_is_right_or_stops(batch):
    outcomes = [trial(seed) for seed in range(batch * 30, batch * 30 + 30)]
    assert outcomes.count("equal") > len(outcomes) / 2
    assert "stopped" in outcomes


if __name__ == "__main__":
    print(Counter(trial(seed) for seed in range(1000)))
