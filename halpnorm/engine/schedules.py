"""Schedules: the length and purpose of each block, fixed before it is read."""

import math
from typing import NamedTuple

from numba import uint64

from halpnorm.arrays import Floats
from halpnorm.engine.contract import DIFFERENCE, POOLED, REFRESH, Clock, Schedule
from halpnorm.jit import helper, kernel

_LONGEST = 2.0**60
_MEMORY = 8  # blocks over which the noise is averaged
_MOST_HASTE = 8.0

REFRESH_RULES = {"always": 0.0, "coin": 1.0, "geometric": 2.0}


class Polynomial(NamedTuple):
    """Blocks for an error that falls as 1/w, with w = (k+1)^power and h = (k + lag)/lag:

        refresh      max(shortest, ⌈c1 w²⌉, ⌈balance · k · shortest⌉)
        difference   max(shortest, ⌈c2 h w² δ² + c3 h w δ⌉),   δ = ‖x_k − x_{k−1}‖/scale

    A scale of zero stands for the largest ‖v_k − x_k‖ at a refresh, which is usually the first.
    `balance` keeps a refresh from being far shorter than the differences that build on it.
    """

    shortest: float
    c1: float
    c2: float = 0.0
    c3: float = 0.0
    power: float = 1.5
    lag: float = 1.0
    scale: float = 0.0
    balance: float = 0.0

    def schedule(self, refresh: str) -> Schedule:
        return Schedule(_plan_polynomial, {**self._asdict(), "rule": REFRESH_RULES[refresh]})


class Restarts(NamedTuple):
    """Pooled blocks in which a pair seen n times expects `pace`·√n visits.

    A residual above `slack` times the noise shows that steps are scarcer than data, as on a long
    chain, and the blocks shrink in proportion.

    The anchor moves to the iterate once the residual has fallen by the factor `fall`, or once the
    data have grown by the factor `growth`, since new data move the fixed point.
    """

    shortest: float
    pace: float = 1.0
    fall: float = 0.4
    growth: float = 2.0
    caution: float = 3.0
    slack: float = 1 / 3

    def schedule(self) -> Schedule:
        return Schedule(_plan_restarts, self._asdict())


@helper
def _flip(clocks: Clock) -> float:
    """A uniform number from SplitMix64, on a stream apart from the chain's."""
    clocks[0].coin += uint64(0x9E3779B97F4A7C15)
    z = clocks[0].coin
    z = (z ^ z >> uint64(30)) * uint64(0xBF58476D1CE4E5B9)
    z = (z ^ z >> uint64(27)) * uint64(0x94D049BB133111EB)
    return (z >> uint64(11)) * 2.0**-53


@kernel
def _plan_polynomial(clocks: Clock, constants: Floats, weight: Floats) -> None:
    shortest, c1, c2, c3, power, lag, scale, balance, rule = constants
    clock = clocks[0]
    if clock.mode == REFRESH:
        clock.scale = scale or max(clock.scale, clock.residual)
        if clock.scale == 0:  # no reward seen yet, and nothing has moved: look twice as long
            clock.k, clock.length = 0, 2 * clock.length
            return
    k = clock.k
    w, h = (k + 1.0) ** power, (k + lag) / lag
    if rule == 0 or (_flip(clocks) < 4 / (k + 4) if rule == 1 else k >= clock.deadline):
        clock.mode, clock.deadline = REFRESH, math.ceil(1.5 * (k + 1))
        length = max(c1 * w**2, balance * k * shortest)
    else:
        clock.mode = DIFFERENCE
        moved = w * clock.displacement / clock.scale
        length = h * (c2 * moved**2 + c3 * moved)
    clock.length = math.ceil(min(max(shortest, length), _LONGEST))


@kernel
def _plan_restarts(clocks: Clock, constants: Floats, weight: Floats) -> None:
    shortest, pace, fall, growth, caution, slack = constants
    clock = clocks[0]
    if clock.steps == 0:
        clock.mode, clock.length = REFRESH, math.ceil(shortest)
        return
    if clock.k == 1:
        clock.scale, clock.deadline = clock.residual, int(growth * clock.transitions)
    elif clock.residual <= fall * clock.scale or clock.transitions >= clock.deadline:
        clock.k = 0
    rarity, seen = 0.0, 0
    for samples in weight:
        if samples > 0:
            rarity += 1 / math.sqrt(samples)
            seen += 1
    clock.mode = POOLED
    clock.jitter = caution * (clock.displacement / clock.size) ** 2 if clock.size else 0.0
    clock.usual_noise += (clock.noise - clock.usual_noise) / _MEMORY
    haste = clock.residual / (slack * clock.usual_noise)  # infinite without noise, or NaN
    length = (
        pace * clock.transitions * rarity / seen / (min(haste, _MOST_HASTE) if haste > 1 else 1)
    )
    clock.length = math.ceil(max(shortest, length))
