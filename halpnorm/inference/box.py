"""How large a norm can be when each coordinate is known only to lie in an interval."""

import math
from functools import lru_cache

import numpy as np

from halpnorm.arrays import Floats
from halpnorm.geometry.constants import SIGN_BLIND, equivalence
from halpnorm.geometry.contract import Norm
from halpnorm.geometry.registry import get_norm


def largest_norm(norm: Norm, low: Floats, high: Floats) -> float:
    """A proven bound on the working norm of any x with low ≤ x ≤ high.

    It is attained for span and for the monotone norms. Any other norm is bounded through the
    constants that its plugin declares, and by inf if it declares none.
    """
    working, per_span, monotone = _comparisons(norm)
    corner, radii = np.maximum(-low, high), (high - low) / 2
    at_centre = working(low + radii)
    bounds = [per_span * float(high.max() - low.min())] if math.isfinite(per_span) else []
    for other, factor in monotone:
        bounds += [factor * other(corner), at_centre + factor * other(radii)]
    return min(bounds, default=math.inf)


@lru_cache(maxsize=4)  # a run asks again each time that it tests its tolerance
def _comparisons(norm: Norm) -> tuple[Norm, float, list[tuple[Norm, float]]]:
    working = norm.working
    span, *others = (get_norm(name, norm.dim, norm.block) for name in ("span", *SIGN_BLIND))
    factors = [(other, equivalence(working, other)[1]) for other in others]
    return working, equivalence(working, span)[1], [f for f in factors if math.isfinite(f[1])]
