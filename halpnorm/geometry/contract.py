"""What a norm plugin provides: one compiled function, and its constants."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass, field
from functools import lru_cache
from inspect import isfunction
from numbers import Real
from typing import Any, Protocol

import numpy as np
from numba import njit, types
from numba.core.errors import NumbaError
from numba.extending import is_jitted
from numpy.typing import ArrayLike

from halpnorm.arrays import Floats
from halpnorm.errors import InputError, whole
from halpnorm.jit import kernel, pinned

# value(x, parameters) -> float
VALUE = types.float64(types.float64[::1], types.float64[::1])
_ROWS = types.void(
    types.FunctionType(VALUE), types.float64[::1], types.float64[:, ::1], types.float64[::1]
)

Value = Callable[[Floats, Floats], float]


class Potential(Protocol):
    """A smooth function that is no norm, with ‖x‖ ≤ f(x) ≤ ‖x‖ + gap in the working norm."""

    @property
    def gap(self) -> float: ...
    @property
    def smoothness(self) -> float: ...
    def __call__(self, x: ArrayLike) -> float: ...
    def gradient(self, x: ArrayLike) -> Floats: ...
    def tail_radius(self, B: float, delta: float) -> float: ...


@dataclass(frozen=True, eq=False, repr=False)
class Norm:
    """A norm or seminorm on R^dim. Call it on a vector.

    value          (x, parameters) -> float, in the Python that Numba compiles
    block          how many consecutive coordinates belong together
    parameters     the numbers that `value` and `derivative` need
    derivative     (x, parameters) -> the gradient, or any subgradient; plain NumPy
    bounds         {name: (lo, hi)}, meaning lo·other ≤ this ≤ hi·other for the registered norm
                   of that name, at this dim and block and with its default options
    smoothness     κ, with ‖x+h‖² ≤ ‖x‖² + ⟨∇‖x‖², h⟩ + κ‖h‖²
    stands_in_for  the name, among `bounds`, of the norm whose smooth surrogate this is
    quotient_of    a name among `bounds`, if this(x) = hi · min over c of other(x − c)
    potential      a related function, with a tail radius of its own
    options        what the factory was given or chose, for reports
    """

    name: str
    dim: int
    value: Value
    _: KW_ONLY
    block: int = 1
    parameters: Floats = field(default_factory=lambda: np.empty(0))
    derivative: Callable[[Floats, Floats], Floats] | None = None
    bounds: Mapping[str, tuple[float, float]] = field(default_factory=dict)
    smoothness: float = math.inf
    stands_in_for: str | None = None
    quotient_of: str | None = None
    potential: Potential | None = None
    options: Mapping[str, float] = field(default_factory=dict)

    def __post_init__(self) -> None:
        dim, block = shape(self.dim, self.block)
        if not (is_jitted(self.value) or isfunction(self.value)):
            raise self._fault("value must be a function of (x, parameters)")
        if not (isinstance(self.smoothness, Real) and self.smoothness >= 1):
            raise self._fault(f"smoothness must be at least 1, not {self.smoothness!r}")
        for other in (self.stands_in_for, self.quotient_of):
            if other is not None and other not in self.bounds:
                raise self._fault(f"bounds must hold its constants against {other!r}")
        if self.stands_in_for is not None and math.isinf(self.smoothness):
            raise self._fault("a surrogate must declare its smoothness")
        cleaned = {
            "dim": dim,
            "block": block,
            "value": self.value if is_jitted(self.value) else _compiled(self.value),
            "parameters": _floats(f"The parameters of {self.name!r}", self.parameters).flatten(),
            "bounds": {other: self._interval(other) for other in self.bounds},
            "smoothness": float(self.smoothness),
        }
        for name, item in cleaned.items():
            object.__setattr__(self, name, item)

    def __repr__(self) -> str:
        options = "".join(f", {name}={value:.4g}" for name, value in self.options.items())
        return f"Norm({self.name!r}, dim={self.dim}, block={self.block}{options})"

    def __call__(self, x: ArrayLike) -> float:
        return self.compiled()(self._points(x, 1), self.parameters)

    def rows(self, points: ArrayLike) -> Floats:
        """The norm of each row of a matrix."""
        matrix = self._points(points, 2)
        lengths = np.empty(len(matrix))
        pinned(_each_row, _ROWS)(self.compiled(), self.parameters, matrix, lengths)
        return lengths

    def gradient(self, x: ArrayLike) -> Floats:
        """The gradient of the norm (not of its square). At a kink, one subgradient."""
        if self.derivative is None:
            raise self._fault("it declares no derivative")
        return np.asarray(self.derivative(self._points(x, 1), self.parameters), dtype=np.float64)

    def compiled(self) -> Value:
        """`value`, ready to be handed to a kernel."""
        dispatcher: Any = self.value
        if VALUE.args not in dispatcher.overloads:
            try:
                dispatcher.compile(VALUE)
            except (NumbaError, TypeError, RuntimeError) as error:
                cause = f"Numba cannot compile value(x, parameters) -> float.\n{error}"
                raise self._fault(cause.rstrip(".\n")) from error
        return self.value

    @property
    def inner_product(self) -> bool:
        """κ = 1 is the parallelogram law. A solver asks this of `working`."""
        return self.smoothness == 1

    @property
    def ignores_constants(self) -> bool:
        return self.quotient_of is not None

    # These three look up other norms, in modules that are built on this one.

    @property
    def working(self) -> Norm:
        """The norm that a surrogate stands in for. Any other norm is its own."""
        from halpnorm.geometry.registry import get_norm

        name = self.stands_in_for
        return self if name is None else get_norm(name, self.dim, self.block)

    @property
    def variance_factor(self) -> float:
        """K, with E‖Σξ‖² ≤ K ΣE‖ξ‖² in the working norm for martingale differences ξ."""
        from halpnorm.geometry.constants import variance_factor

        return variance_factor(self)

    def tail_radius(self, B: float, delta: float) -> float:
        """With probability 1 − δ, a martingale with Σ‖ξ‖² ≤ B² never leaves this radius.

        Increments and radius are both in the working norm.
        """
        from halpnorm.geometry.constants import tail_radius

        return tail_radius(self, B, delta)

    def _fault(self, cause: str) -> InputError:
        return InputError(f"Norm {self.name!r}: {cause}.")

    def _interval(self, other: str) -> tuple[float, float]:
        pair = _floats(f"The bounds of {self.name!r}", self.bounds[other])
        if pair.shape != (2,) or not 0 <= pair[0] <= pair[1] * (1 + 1e-12) or pair[0] == math.inf:
            raise self._fault(f"bounds[{other!r}] must be (lo, hi) with 0 ≤ lo ≤ hi, not {pair}")
        return float(pair.min()), float(pair[1])

    def _points(self, points: ArrayLike, axes: int) -> Floats:
        array = _floats(f"The argument of {self.name!r}", points)
        if array.ndim != axes or array.shape[-1] != self.dim:
            expected = "a vector" if axes == 1 else "rows"
            raise self._fault(f"expected {expected} of length {self.dim}, not shape {array.shape}")
        return array


def shape(dim: int, block: int) -> tuple[int, int]:
    dim, block = whole("dim", dim), whole("block", block)
    if dim % block:
        raise InputError(f"block must divide dim, but {block:,} does not divide {dim:,}.")
    return dim, block


def _floats(what: str, values: Any) -> Floats:
    try:
        if np.iscomplexobj(values):
            raise TypeError("found complex ones")
        return np.require(values, np.float64, ("C", "W", "E", "A"))
    except (TypeError, ValueError) as error:
        raise InputError(f"{what} must be real numbers: {error}.") from error


@lru_cache(maxsize=128)
def _compiled(value: Value) -> Value:
    # Not cached on disk: a script's or a notebook's globals may differ in the next run.
    return njit(value, nogil=True, error_model="numpy")


@kernel
def _each_row(value: Value, parameters: Floats, points: Floats, lengths: Floats) -> None:
    for row in range(len(lengths)):
        lengths[row] = value(points[row], parameters)
