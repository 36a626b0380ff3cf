"""Linear systems in I − γP: dense LU when small, sparse LU or Krylov by the shape of the graph."""

from functools import cached_property
from typing import Any

import numpy as np
from scipy.sparse import csc_array, csr_array

from halpnorm.arrays import Floats, Ints

DENSE_STATES = 200
_KRYLOV_STEPS = 600


class System:
    """(I − γP) x = b on the states `inside`, with x = 0 elsewhere.

    If `bordered`, the last column is replaced by ones. Then x[-1] is the constant g in
    (I − γP) h + g = b with h[-1] = 0, which stays well posed as γ reaches 1.
    """

    def __init__(
        self, P: csr_array, inside: Ints, discount: float = 1.0, bordered: bool = False
    ) -> None:
        size = self.size = len(inside)
        position = np.full(P.shape[0], -1, np.int32)
        position[inside] = diagonal = np.arange(size, dtype=np.int32)
        rows = P if size == P.shape[0] else P[inside]
        row, column = np.repeat(diagonal, np.diff(rows.indptr)), position[rows.indices]
        moves = row != column
        # 1 − P(s, s) would lose the digits of a small probability of leaving.
        leaving = 1 - discount + discount * np.bincount(row, rows.data * moves, size)
        free = size - bordered
        kept = moves & (column >= 0) & (column < free)
        parts = [
            (-discount * rows.data[kept], row[kept], column[kept]),
            (leaving[:free], diagonal[:free], diagonal[:free]),
        ]
        if bordered:
            parts.append((np.ones(size), diagonal, np.full_like(diagonal, free)))
        self._entries, self._rows, self._columns = map(np.concatenate, zip(*parts, strict=True))
        # LU fills in where steps are long, and just there chains tend to mix fast.
        self._iterative = size > DENSE_STATES and not is_local(row[kept], column[kept], size)

    def solve(self, b: Floats, transposed: bool = False) -> Floats:
        if b.ndim == 2:
            return np.column_stack([self.solve(column, transposed) for column in b.T])
        if self.size <= DENSE_STATES:
            return np.linalg.solve(self._dense.T if transposed else self._dense, b)
        if self._iterative:
            x = _krylov(self._sparse.T if transposed else self._sparse, b)
            if x is not None:
                return x
            self._iterative = False
        return self._factors.solve(b, "T" if transposed else "N")

    @cached_property
    def _dense(self) -> Floats:
        matrix = np.zeros((self.size, self.size))
        matrix[self._rows, self._columns] = self._entries
        return matrix

    @cached_property
    def _sparse(self) -> csc_array:
        return csc_array((self._entries, (self._rows, self._columns)), (self.size, self.size))

    @cached_property
    def _factors(self) -> Any:
        from scipy.sparse.linalg import splu

        return splu(self._sparse)


def is_local(row: Ints, column: Ints, size: int) -> bool:
    """Whether steps are short, as on a line or a grid, apart from those into a few hubs."""
    reached_from_afar = np.unique(column[abs(row - column) > 2 * size**0.5])
    return len(reached_from_afar) <= 4 * size**0.5


def _krylov(A: csc_array, b: Floats) -> Floats | None:
    """BiCGSTAB, restarted on the true residual until that is rounding. None if it stalls."""
    from scipy.sparse.linalg import bicgstab

    x, residual = np.zeros(len(b)), b
    for _ in range(5):
        size = abs(residual).max()
        if size <= 1e-14 * (abs(b).max() + abs(x).max()):
            return x
        with np.errstate(all="ignore"):
            step, status = bicgstab(A, residual / size, rtol=1e-8, maxiter=_KRYLOV_STEPS)
        if status > 0:
            break
        x = x + size * step
        residual = b - A @ x
    return None
