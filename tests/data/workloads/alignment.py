"""Global alignment of two sequences: a dynamic-programming table, filled an element at a time."""
import numpy as np

rng = np.random.default_rng(0)
n = 20
a, b = rng.integers(0, 4, n), rng.integers(0, 4, n)
gap = -2.0
score = np.zeros((n + 1, n + 1))
score[:, 0] = score[0, :] = gap * np.arange(n + 1)
for i in range(1, n + 1):
    for j in range(1, n + 1):
        match = 1.0 if a[i - 1] == b[j - 1] else -1.0
        score[i, j] = max(score[i - 1, j - 1] + match, score[i - 1, j] + gap, score[i, j - 1] + gap)
result = [score]

if __name__ == "__main__":
    print("best score", score[n, n])
