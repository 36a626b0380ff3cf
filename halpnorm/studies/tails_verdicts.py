"""A bound, the runs that it is set against, and what can be concluded at 95% confidence."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import bdtrik, betaincinv

from halpnorm.arrays import Floats, Mask

HOLDS, VIOLATED, TOO_FEW = "holds", "violated", "too few runs"
PROVEN, HEURISTIC, CONTROL, UNFOUNDED = "proven", "heuristic", "control", "assumption fails"

EACH_SIDE = 0.025
_ROUNDING = 1 + 1e-9

Interval = tuple[float, float]


@dataclass(frozen=True)
class Tail:
    """The claim that a quantity exceeds `bound` with probability at most `delta`."""

    name: str
    status: str  # proven, heuristic, control, or assumption fails
    delta: float
    bound: float
    quantile: float  # at 1 − δ
    quantile_interval: Interval
    ratio: float  # the bound over the quantile
    violation_rate: float
    violation_interval: Interval  # Clopper-Pearson
    verdict: str
    vacuous: bool = False  # the bound promises no progress


def judge(
    name: str,
    status: str,
    values: Floats,
    bound: float,
    delta: float,
    excused: Mask | None = None,
    vacuous: bool = False,
) -> Tail:
    """`excused` marks runs about which the claim says nothing: they count as no violation."""
    over = ~(values <= bound * _ROUNDING)
    violations = int(np.sum(over if excused is None else over & ~excused))
    rates = clopper_pearson(violations, len(values))
    quantile, interval = upper_quantile(values, delta)
    return Tail(
        name=name,
        status=status,
        delta=delta,
        bound=float(bound),
        quantile=quantile,
        quantile_interval=interval,
        ratio=float(bound) / quantile if quantile else math.nan,
        violation_rate=violations / len(values),
        violation_interval=rates,
        verdict=verdict(rates, delta),
        vacuous=vacuous,
    )


def verdict(interval: Interval, limit: float) -> str:
    if interval[1] <= limit * _ROUNDING:
        return HOLDS
    return VIOLATED if interval[0] > limit * _ROUNDING else TOO_FEW


def clopper_pearson(hits: int, runs: int) -> Interval:
    low = betaincinv(hits, runs - hits + 1, EACH_SIDE) if hits else 0.0
    high = betaincinv(hits + 1, runs - hits, 1 - EACH_SIDE) if hits < runs else 1.0
    return float(low), float(high)


def upper_quantile(values: Floats, delta: float) -> tuple[float, Interval]:
    """The 1 − δ quantile of lengths, between two order statistics that hold for any law."""
    runs = len(values)
    ranked = np.concatenate([[math.inf], np.sort(values)[::-1], [0.0]])
    # How many runs lie above the true quantile is binomial.
    few, many = (math.ceil(bdtrik(level, runs, delta)) for level in (EACH_SIDE, 1 - EACH_SIDE))
    return float(ranked[int(delta * runs) + 1]), (float(ranked[many + 1]), float(ranked[few]))
