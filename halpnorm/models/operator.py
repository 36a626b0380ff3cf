"""A user's own oracle H(x, y), on their own finite chain."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
from numba import njit, types
from numba.core.errors import NumbaError
from numpy.typing import ArrayLike
from scipy.sparse import csr_array

from halpnorm.arrays import Floats
from halpnorm.errors import InputError, between, whole
from halpnorm.limits import MAX_PAIRS
from halpnorm.models.markov import stationary_law
from halpnorm.models.mdp import MDP
from halpnorm.models.problem import Problem, cover_time, require_irreducible

_POINT = types.Array(types.float64, 1, "C", readonly=True)


class Operator(Problem):
    """T(x) = E H(x, Y), for a chain Y with the (S, S) kernel `P` that starts in state 0.

    `oracle(x, y)` returns a new array of `dim` floats, and Numba must be able to compile it.
    `fixed_point` and `lipschitz`, a constant for every H(·, y) in `geometry`, serve the studies:
    without them the first is searched for, and bounds that need the second are only estimates.
    """

    def __init__(
        self,
        oracle: Callable[[Floats, int], Floats],
        P: Any,
        dim: int,
        *,
        block: int = 1,
        geometry: str = "euclidean",
        anchor: ArrayLike | None = None,
        fixed_point: ArrayLike | None = None,
        lipschitz: float | None = None,
    ) -> None:
        self.dim, self.block = whole("dim", dim, high=MAX_PAIRS), whole("block", block)
        self.geometry = geometry
        self.anchor = self._point("anchor", np.zeros(self.dim) if anchor is None else anchor)
        self._given = None if fixed_point is None else self._point("fixed_point", fixed_point)
        self._lipschitz = None if lipschitz is None else between("lipschitz", lipschitz, 0, np.inf)
        shape = np.shape(P)
        if len(shape) != 2 or shape[0] != shape[1]:
            raise InputError(f"An operator's P must have shape (S, S), not {shape}.")
        self.mdp = MDP(P, np.zeros(shape[0]))
        require_irreducible(self.chain, self.mdp.space.states, "The chain")
        self.law = stationary_law(self.chain).clip(1e-100)  # it is divided by
        self.oracle = _compiled(oracle)
        for y in range(shape[0]):
            self._point(f"oracle(anchor, {y})", self.oracle(self.anchor, y))

    def _point(self, what: str, value: ArrayLike) -> Floats:
        point = np.array(value, dtype=float)
        if point.shape != (self.dim,):
            raise InputError(f"{what} has shape {point.shape}, but dim is {self.dim}.")
        for index in np.flatnonzero(~np.isfinite(point))[:1]:
            raise InputError(f"{what} is {point[index]} at index {index}.")
        return point

    @property
    def chain(self) -> csr_array:
        return self.mdp.transitions

    @property
    def return_time(self) -> float:
        return float(1 / self.law.min())

    @cached_property
    def cover_time(self) -> float:
        return cover_time(self.chain, self.law)

    def samples(self, x: Floats) -> Floats:
        point = np.ascontiguousarray(x, dtype=float)
        return np.array([self.oracle(point, y) for y in range(len(self.law))])

    def apply(self, x: Floats) -> Floats:
        if x.ndim == 1:
            return self.law @ self.samples(x)
        return np.array([self.apply(row) for row in x]).reshape(x.shape)

    def lipschitz(self, norm: Callable[[Floats], float]) -> Floats | None:
        if self._lipschitz is None or getattr(norm, "name", None) != self.geometry:
            return None
        return np.full(len(self.law), self._lipschitz)

    @cached_property
    def fixed_point(self) -> Floats:
        if self._given is not None:
            return self._given
        from scipy.optimize import least_squares

        found = least_squares(lambda x: x - self.apply(x), self.anchor, xtol=1e-15, gtol=1e-15)
        if np.abs(found.fun).max() > 1e-8 * np.abs(self.anchor - self.apply(self.anchor)).max():
            raise InputError("No fixed point was found. If there is one, pass it as fixed_point.")
        return found.x


def _compiled(oracle: Any) -> Any:
    """Compiled for a read-only x, so that an oracle cannot write into the iterate."""
    try:
        function = getattr(oracle, "py_func", oracle)
        return njit((_POINT, types.int64), nogil=True, boundscheck=True)(function)
    except (NumbaError, TypeError) as error:
        raise InputError(
            f"Numba cannot compile oracle(x, y), for a read-only x and an integer y:\n{error}"
        ) from error
