"""Bounds on a mean that hold at every sample size at once."""

import numpy as np

from halpnorm.arrays import Floats, Ints

# The best bet is near √(2 ln(1/δ) / (n σ²)), so these serve up to about 10¹¹ visits.
BETS = 0.5 ** np.arange(1, 17)


def radius(n: Ints, squares: Floats, width: Floats | float, delta: float) -> Floats:
    """With probability 1 − δ, |mean − μ| stays within this radius for all n.

    The observations are independent, share the mean μ and lie in an interval of length `width`;
    `squares` is Σ (X − mean)². For X in [0, 1] and ψ = −ln(1 − λ) − λ,

        exp(λ Σ (X − μ) − ψ Σ (X − μ)²)

    is a supermartingale, and so is its mirror image. By Ville's inequality and a union over both
    signs and the bets λ, d = |mean − μ| obeys λd − ψd² < c = (ln(2·bets/δ) + ψ·squares)/n. For
    λ ≤ 1/2 the larger root is above 1, so d is below the smaller. The order of the data plays no
    part, so counts suffice.
    """
    level = np.log(2 * len(BETS) / delta)
    scaled = squares / np.where(width > 0, width, 1) ** 2
    best = np.ones_like(squares)
    with np.errstate(divide="ignore", invalid="ignore"):  # no data, or no root: NaN, no bound
        for bet in BETS:
            psi = -np.log1p(-bet) - bet
            c = (level + psi * scaled) / n
            best = np.fmin(best, 2 * c / (bet + np.sqrt(bet**2 - 4 * psi * c)))
    return best * width
