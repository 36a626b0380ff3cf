"""What the engine's callers and the studies need from a problem whose model is known."""

from abc import ABC, abstractmethod
from collections.abc import Callable

from scipy.sparse import csr_array

from halpnorm.arrays import Floats


class Problem(ABC):
    """T(x) = E H(x, Y), where Y follows the stationary law of a finite irreducible chain."""

    dim: int
    block: int  # consecutive coordinates that belong together
    geometry: str  # the default: one in which T should be non-expansive
    anchor: Floats  # x_0

    @abstractmethod
    def apply(self, x: Floats) -> Floats:
        """T x, for one point or for each row."""

    @abstractmethod
    def samples(self, x: Floats) -> Floats:
        """H(x, y), with a row for each state y of `chain`."""

    @abstractmethod
    def lipschitz(self, norm: Callable[[Floats], float]) -> Floats | None:
        """For each y, a proven Lipschitz constant of x ↦ H(x, y) in the norm, if one is known."""

    @property
    @abstractmethod
    def chain(self) -> csr_array:
        """The kernel of Y. For an MDP its states are the transitions (s, a, s')."""

    @property
    @abstractmethod
    def fixed_point(self) -> Floats:
        """A fixed point of T, near the anchor where there are many."""
