"""Linear systems in I − γP: dense LU when small, sparse LU or Krylov by the shape of the graph."""

from collections.abc import Callable
from functools import cached_property

import numpy as np
from scipy.linalg.lapack import dgetrf, dgetrs
from scipy.sparse import csc_array, csr_array

from halpnorm.arrays import Floats, Ints
from halpnorm.errors import InputError
from halpnorm.jit import kernel

DENSE_STATES = 200
_KRYLOV_STEPS = 600
_TOO_SLOW = (
    "The chain leaves some set of states too rarely for double precision to resolve. "
    "Use a discount below 1."
)


class System:
    """(I − γP) x = b on the states `inside`, with x = 0 elsewhere.

    If `bordered`, the last column is replaced by ones. Then x[-1] is the constant g in
    (I − γP) h + g = b with h[-1] = 0, which stays well posed as γ reaches 1.
    """

    def __init__(
        self, P: csr_array, inside: Ints, discount: float = 1.0, bordered: bool = False
    ) -> None:
        size = len(inside)
        position = np.full(P.shape[0], -1, np.int32)
        position[inside] = diagonal = np.arange(size, dtype=np.int32)
        rows = P if size == P.shape[0] else P[inside]
        row, column = np.repeat(diagonal, np.diff(rows.indptr)), position[rows.indices]
        moves = row != column
        # 1 − P(s, s) would lose the digits of a small probability of leaving.
        leaving = 1 - discount + discount * np.bincount(row, rows.data * moves, size)
        self.exits = 1 - discount + discount * np.bincount(row, rows.data * (column < 0), size)
        free = size - bordered
        kept = moves & (column >= 0) & (column < free)
        row, column = row[kept], column[kept]
        parts = [
            (-discount * rows.data[kept], row, column),
            (leaving[:free], diagonal[:free], diagonal[:free]),
        ]
        if bordered:
            parts.append((np.ones(size), diagonal, np.full_like(diagonal, free)))
        self._entries, self._rows, self._columns = map(np.concatenate, zip(*parts, strict=True))
        self._size, self._bordered = size, bordered
        # LU fills in where steps are long, and just there chains tend to mix fast.
        self._iterative = size > DENSE_STATES and not _is_local(row, column, size)

    def solve(self, b: Floats, transposed: bool = False) -> Floats:
        if b.ndim == 2:
            return np.column_stack([self.solve(column, transposed) for column in b.T])
        x = _krylov(self._matrix.T if transposed else self._matrix, b) if self._iterative else None
        if x is None:
            self._iterative = False
            x = (self._dense_lu if self._size <= DENSE_STATES else self._sparse_lu)(b, transposed)
        if not np.isfinite(x).all():
            raise InputError(_TOO_SLOW)
        return x

    @cached_property
    def _matrix(self) -> csc_array:
        return csc_array((self._entries, (self._rows, self._columns)), (self._size, self._size))

    @cached_property
    def _dense_lu(self) -> Callable[[Floats, bool], Floats]:
        factors, pivots = np.zeros((self._size, self._size)), np.arange(self._size)
        factors[self._rows, self._columns] = self._entries
        if self._bordered:
            factors, pivots, _ = dgetrf(factors)
        else:
            eliminate(factors, self.exits.copy())
        return lambda b, transposed: dgetrs(factors, pivots, b, trans=transposed)[0]

    @cached_property
    def _sparse_lu(self) -> Callable[[Floats, bool], Floats]:
        from scipy.sparse.linalg import splu

        matrix = self._matrix
        try:
            # An M-matrix needs no pivoting, and without it small entries of x stay accurate.
            factors = splu(matrix, diag_pivot_thresh=0.1 * self._bordered, relax=1, panel_size=2)
        except RuntimeError:
            raise InputError(_TOO_SLOW) from None

        def refined(b: Floats, transposed: bool) -> Floats:
            A, side = (matrix.T, "T") if transposed else (matrix, "N")
            x = factors.solve(b, side)
            return x + factors.solve(b - A @ x, side) if np.isfinite(x).all() else x

        return refined


@kernel
def eliminate(A: Floats, exits: Floats) -> None:
    """LU in place of a matrix with no positive entry off its diagonal, and row sums `exits`.

    Each pivot is rebuilt from its row, so nothing cancels (Grassmann, Taksar and Heyman).
    """
    size = len(A)
    for k in range(size):
        pivot = exits[k]
        for j in range(k + 1, size):
            pivot -= A[k, j]
        A[k, k] = pivot
        for i in range(k + 1, size):
            if A[i, k] != 0:
                A[i, k] = multiplier = A[i, k] / pivot
                exits[i] -= multiplier * exits[k]
                for j in range(k + 1, size):
                    A[i, j] -= multiplier * A[k, j]


def _is_local(row: Ints, column: Ints, size: int) -> bool:
    """Whether steps are short, as on a line or a grid, apart from those into a few hubs."""
    entered_from_afar = np.zeros(size, bool)
    entered_from_afar[column[abs(row - column) > 2 * size**0.5]] = True
    return entered_from_afar.sum() <= 4 * size**0.5


def _krylov(A: csc_array, b: Floats) -> Floats | None:
    """BiCGSTAB, restarted on the true residual until that is rounding. None if it stalls."""
    from scipy.sparse.linalg import bicgstab

    x, residual = np.zeros(len(b)), b
    for _ in range(6):
        size = abs(residual).max()
        if size <= 1e-13 * (abs(b).max() + abs(x).max()):
            return x
        with np.errstate(all="ignore"):
            step, status = bicgstab(A, residual / size, rtol=1e-8, maxiter=_KRYLOV_STEPS)
        if status > 0 or not np.isfinite(step).all():
            break
        x = x + size * step
        residual = b - A @ x
    return None
