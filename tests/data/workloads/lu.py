"""Doolittle's LU factorisation: each element is a dot product of two short slices."""
import numpy as np

rng = np.random.default_rng(0)
n = 16
A = rng.standard_normal((n, n)) + n * np.eye(n)
L, U = np.eye(n), np.zeros((n, n))
for i in range(n):
    for j in range(i, n):
        U[i, j] = A[i, j] - L[i, :i] @ U[:i, j]
    for j in range(i + 1, n):
        L[j, i] = (A[j, i] - L[j, :i] @ U[:i, i]) / U[i, i]
result = [L, U]

if __name__ == "__main__":
    print("residual", np.abs(L @ U - A).max())
