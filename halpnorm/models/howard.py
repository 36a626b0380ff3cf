"""Policy iteration with linear solves, for periodic, multichain and slowly mixing models."""

from typing import NamedTuple

import numpy as np

from halpnorm.arrays import Floats, Indices, Ints, Mask
from halpnorm.jit import kernel
from halpnorm.models.linear import System
from halpnorm.models.long_run import LongRun
from halpnorm.models.mdp import MDP
from halpnorm.models.sweeps import unsigned_rows

_STORED = 4e-15  # relative error of a stored value
_SOLVED = 1e-12  # relative error allowed for a difference of solved values
_PASSAGE = 1e-6  # relative error past which the bias of transient states is not believed


class Estimate(NamedTuple):
    """A policy, with h and g such that h + g ≈ r + γPh, and bounds on the optimal g."""

    choice: Ints
    h: Floats
    g: Floats
    low: Floats
    high: Floats
    iterations: int
    finished: bool


def discounted(mdp: MDP, discount: float, choice: Ints, scale: float, cap: int) -> Estimate:
    """Howard's iteration. The values are h + g/(1 − γ), which keeps h small as γ nears 1."""
    space, rewards = mdp.space, mdp.rewards[:, 0].copy()
    states, rows = np.arange(len(choice)), unsigned_rows(mdp)
    seen: set[int] = set()
    while True:
        seen.add(hash(choice.tobytes()))
        h = System(mdp.transitions[choice], states, discount, bordered=True).solve(rewards[choice])
        g, h[-1] = h[-1], 0
        drift, doubt = _drift(mdp, h, scale)
        residual = rewards + discount * drift - (1 - discount) * h[space.pair_state]
        better, _ = _improve(mdp, choice, residual, doubt + _SOLVED * scale)
        if (better != choice).any():
            # One improvement moves news one state along. Sweeps in place carry it much further.
            ahead = h.copy()
            for order in (states[::-1].copy(), states):
                _look_ahead(*rows, space.starts, rewards - g, discount, order, ahead, better)
        finished = hash(better.tobytes()) in seen
        if finished or len(seen) == cap:
            bounds = g, residual[choice].min(), residual.max()
            g, low, high = (np.full(len(h), x) for x in bounds)
            return Estimate(choice, h, g, low, high, len(seen), finished)
        choice = better


def average(mdp: MDP, choice: Ints, scale: float, cap: int) -> Estimate:
    """Multichain policy iteration on three levels: the gain g, the bias h, and then w.

    With (I − P) w = −h, the third level picks the largest bias among gain-optimal policies, as
    when staying for free is set against leaving at a cost (Veinott's bias optimality).
    """
    rewards, state = mdp.rewards[:, 0], mdp.space.pair_state
    seen: set[int] = set()
    while True:
        seen.add(hash(choice.tobytes()))
        chain = LongRun(mdp.transitions[choice])
        g, h = chain.gain_and_bias(rewards[choice])
        better, keeps_gain = _improve(mdp, choice, *_drift(mdp, g, scale))
        drift, doubt = _drift(mdp, h, scale)
        excess = rewards + drift - g[state]
        gain_rises = (better != choice).any()
        if not gain_rises:
            better, tied = _improve(mdp, choice, excess, doubt + _SOLVED * scale, keeps_gain)
            if (better == choice).all() and tied.sum() > len(choice):
                _, w = chain.gain_and_bias(-h)
                size = scale + abs(h).max()
                drift, doubt = _drift(mdp, w, size)
                better, _ = _improve(mdp, choice, drift, doubt + _SOLVED * size, tied)
        finished = hash(better.tobytes()) in seen
        if finished or len(seen) == cap:
            break
        choice = better

    # The policy's gain is a mean of g + excess over its recurrent states. Once no action raises
    # g, any policy's recurrent states use only actions that keep it.
    low = g + min(0, excess[choice[chain.recurrent]].min())
    rivals = choice[chain.recurrent] if len(rewards) == len(choice) else keeps_gain
    high = g + max(0, excess[rivals].max())
    if gain_rises:
        high = np.full(len(g), (excess + g[state]).max())
    error = chain.passage_error()
    blur, trusted = error * np.ptp(g[chain.recurrent]), error <= _PASSAGE
    return Estimate(choice, h, g, low - blur, high + blur, len(seen), finished and trusted)


def _improve(
    mdp: MDP, choice: Ints, score: Floats, doubt: Floats, allowed: Mask | bool = True
) -> tuple[Ints, Mask]:
    """Switch where an allowed pair beats the chosen one beyond doubt. Also marks the ties."""
    current = choice[mdp.space.pair_state]
    lead, margin = score - score[current], doubt + doubt[current]
    wins = allowed & (lead > margin)
    tied = allowed & (lead >= -margin)
    if not wins.any():
        return choice, tied
    best = mdp.space.greedy(np.where(wins, lead, 0))
    return np.where(wins[best], best, choice), tied


def _drift(mdp: MDP, x: Floats, scale: float) -> tuple[Floats, Floats]:
    """E x(s') − x(s) for each pair, and how much of it may be rounding."""
    drift, doubt = np.empty((2, mdp.space.pairs))
    _sum_differences(*unsigned_rows(mdp), mdp.space.starts, x, scale, drift, doubt)
    return drift, doubt


@kernel
def _sum_differences(
    indptr: Indices,
    indices: Indices,
    data: Floats,
    starts: Ints,
    x: Floats,
    scale: float,
    drift: Floats,
    doubt: Floats,
) -> None:
    """Differences come first, so that a rare move is not lost beside a likely stay."""
    for state in range(len(x)):
        for pair in range(starts[state], starts[state + 1]):
            total = error = 0.0
            for entry in range(indptr[pair], indptr[pair + 1]):
                step = x[indices[entry]] - x[state]
                if step != 0:
                    total += data[entry] * step
                    error += data[entry] * (_STORED * abs(x[state]) + _SOLVED * (abs(step) + scale))
            drift[pair], doubt[pair] = total, error


@kernel
def _look_ahead(
    indptr: Indices,
    indices: Indices,
    data: Floats,
    starts: Ints,
    rewards: Floats,
    discount: float,
    order: Ints,
    h: Floats,
    choice: Ints,
) -> None:
    """A Gauss-Seidel sweep that raises h, with each self-loop summed in closed form."""
    for state in order:
        for pair in range(starts[state], starts[state + 1]):
            total, leaving = rewards[pair], 1 - discount
            for entry in range(indptr[pair], indptr[pair + 1]):
                if indices[entry] != state:
                    total += discount * data[entry] * h[indices[entry]]
                    leaving += discount * data[entry]
            if total / leaving > h[state] + _SOLVED * abs(h[state]):
                h[state], choice[state] = total / leaving, pair
