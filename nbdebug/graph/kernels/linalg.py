"""Matrix products, factorisations and diagonals."""

from __future__ import annotations

from typing import Literal

import numpy as np

from nbdebug.graph.dtypes import DType
from nbdebug.graph.kernels.common import Value, check_indices, like, scalar, widened
from nbdebug.graph.registry import kernel
from nbdebug.run.model import Array

INT32 = DType("int32")


def _product(a: Array, b: Array) -> Value:
    if a.shape[-1] != b.shape[-2]:
        raise ValueError(f"inner dimensions differ: {a.shape[-1]} and {b.shape[-2]}")
    return like(widened(a) @ widened(b), a) if a.dtype == np.float16 else a @ b


def _adjoint(x: Array, wanted: bool = True) -> Array:
    if x.ndim < 2:
        raise ValueError("inputs must have at least 2 dimensions")
    if not wanted:
        return x
    return (x.conj() if x.dtype.kind == "c" else x).swapaxes(-1, -2)


@kernel("MatMul", "product:T", hints="grad_a grad_b")
def matmul(a: Array, b: Array, *, transpose_a: bool = False, transpose_b: bool = False) -> Value:
    if a.ndim != 2 or b.ndim != 2:
        raise ValueError("both inputs must be matrices")
    return _product(a.T if transpose_a else a, b.T if transpose_b else b)


@kernel("BatchMatMul BatchMatMulV2", hints="grad_x grad_y")
def batch_matmul(x: Array, y: Array, *, adj_x: bool = False, adj_y: bool = False) -> Value:
    return _product(_adjoint(x, adj_x), _adjoint(y, adj_y))


@kernel("SparseTensorDenseMatMul", "product:T")
def sparse_dense_matmul(
    indices: Array,
    values: Array,
    shape: Array,
    b: Array,
    *,
    adjoint_a: bool = False,
    adjoint_b: bool = False,
) -> Value:
    order, b = -1 if adjoint_a else 1, _adjoint(b, adjoint_b)
    (rows, columns), (height, width) = indices.T[::order], shape[::order]
    if width != len(b):
        raise ValueError(f"inner dimensions differ: {width} and {len(b)}")
    check_indices(rows, height)
    check_indices(columns, width)
    result = np.zeros((height, b.shape[1]), b.dtype)
    np.add.at(result, rows, (values.conj() if adjoint_a else values)[:, None] * b[columns])
    return result


@kernel("Einsum")
def einsum(*operands: Array, equation: str) -> Value:
    wide = [widened(operand) for operand in operands]
    return like(np.einsum(equation, *wide, optimize=len(operands) > 1), operands[0])


@kernel("Cross", "product:T")
def cross(a: Array, b: Array) -> Value:
    return np.cross(a, b)


@kernel("MatrixBandPart", "band:T")
def matrix_band_part(x: Array, num_lower: Array, num_upper: Array) -> Value:
    below = np.subtract.outer(np.arange(x.shape[-2]), np.arange(x.shape[-1]))
    lower, upper = scalar(num_lower), scalar(num_upper)
    inside = ((lower < 0) | (below <= lower)) & ((upper < 0) | (-below <= upper))
    return np.where(inside, x, np.zeros((), x.dtype))


@kernel("MatrixDiag")
def matrix_diag(diagonal: Array) -> Value:
    return matrix_set_diag(np.zeros(diagonal.shape + diagonal.shape[-1:], diagonal.dtype), diagonal)


@kernel("MatrixSetDiag")
def matrix_set_diag(x: Array, diagonal: Array) -> Value:
    result, along = x.copy(), np.arange(min(x.shape[-2:]))
    result[..., along, along] = diagonal
    return result


@kernel("MatrixDiagPart", "diagonal:T")
def matrix_diag_part(x: Array) -> Value:
    return np.diagonal(x, 0, -2, -1)


def _require_main_diagonal(k: Array) -> None:
    if k.any():
        raise NotImplementedError("only the main diagonal (k = 0) is supported")


@kernel("MatrixDiagV2 MatrixDiagV3", hints="align")
def matrix_diag_v3(diagonal: Array, k: Array, rows: Array, columns: Array, padding: Array) -> Value:
    _require_main_diagonal(k)
    sizes = [max(scalar(size), diagonal.shape[-1]) for size in (rows, columns)]
    return matrix_set_diag(np.full((*diagonal.shape[:-1], *sizes), padding), diagonal)


@kernel("MatrixSetDiagV2 MatrixSetDiagV3", hints="align")
def matrix_set_diag_v3(x: Array, diagonal: Array, k: Array) -> Value:
    _require_main_diagonal(k)
    return matrix_set_diag(x, diagonal)


@kernel("MatrixDiagPartV2 MatrixDiagPartV3", "diagonal:T", hints="align")
def matrix_diag_part_v3(x: Array, k: Array, padding: Array) -> Value:
    _require_main_diagonal(k)
    return matrix_diag_part(x)


@kernel("Diag")
def diag(x: Array) -> Value:
    return np.diag(x.ravel()).reshape(x.shape * 2)


@kernel("DiagPart", "diagonal:T")
def diag_part(x: Array) -> Value:
    dims = x.shape[: x.ndim // 2]
    return np.diagonal(x.reshape(int(np.prod(dims)), -1)).reshape(dims)


@kernel("Cholesky")
def cholesky(x: Array) -> Value:
    return np.linalg.cholesky(x)


@kernel("MatrixInverse")
def matrix_inverse(x: Array, *, adjoint: bool = False) -> Value:
    return np.linalg.inv(_adjoint(x, adjoint))


@kernel("MatrixDeterminant")
def matrix_determinant(x: Array) -> Value:
    return np.linalg.det(x)


@kernel("LogMatrixDeterminant", "sign:T log_abs_determinant:T")
def log_matrix_determinant(x: Array) -> Value:
    return [like(part, x) for part in np.linalg.slogdet(x)]


@kernel("MatrixSolve")
def matrix_solve(matrix: Array, right: Array, *, adjoint: bool = False) -> Value:
    return np.linalg.solve(_adjoint(matrix, adjoint), right)


@kernel("MatrixTriangularSolve")
def matrix_triangular_solve(
    matrix: Array, right: Array, *, lower: bool = True, adjoint: bool = False
) -> Value:
    return matrix_solve(np.tril(matrix) if lower else np.triu(matrix), right, adjoint=adjoint)


@kernel("Svd", "s:T u:T v:T", hints="full_matrices")
def singular_values(x: Array, *, compute_uv: Literal[False]) -> Value:
    """The vectors are refused: their signs are arbitrary, so they would not be TensorFlow's."""
    unused = np.zeros((), x.dtype)
    return like(np.linalg.svd(widened(x), compute_uv=False), x), unused, unused


@kernel("SelfAdjointEigV2", "e:T v:T")
def eigenvalues(x: Array, *, compute_v: Literal[False]) -> Value:
    return like(np.linalg.eigvalsh(widened(x)), x), np.zeros((), x.dtype)


@kernel("Lu", "lu:T p:output_idx_type=int32")
def lu(x: Array, *, output_idx_type: DType = INT32) -> Value:
    packed = x.copy()
    order = np.broadcast_to(np.arange(x.shape[-1]), x.shape[:-1]).astype(output_idx_type.dtype)
    for at in np.ndindex(x.shape[:-2]):
        _factor_in_place(packed[at], order[at])
    return packed, order


def _factor_in_place(matrix: Array, order: Array) -> None:
    for k in range(len(matrix)):
        pivot = k + int(np.argmax(np.abs(matrix[k:, k])))
        if matrix[pivot, k] == 0:
            raise ValueError("the matrix is not invertible")
        for rows in (matrix, order):
            rows[[k, pivot]] = rows[[pivot, k]]
        matrix[k + 1 :, k] /= matrix[k, k]
        matrix[k + 1 :, k + 1 :] -= np.outer(matrix[k + 1 :, k], matrix[k, k + 1 :])
