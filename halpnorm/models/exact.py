"""The ground truth for a known model, with two-sided bounds.

Sweeps settle a model that mixes fast. Where they stall, or cannot tell which bias is the best,
policy iteration takes over from their policy.
"""

from dataclasses import dataclass

import numpy as np

from halpnorm.arrays import Floats, Ints
from halpnorm.errors import InputError, between, whole
from halpnorm.models import howard
from halpnorm.models.howard import Estimate
from halpnorm.models.mdp import MDP
from halpnorm.models.space import Space
from halpnorm.models.sweeps import Sweeps

# With no `tol`, as fractions of the rewards' scale:
_AIM = 1e-12  # the span of the residual at which sweeps stop
_ACCEPT = 1e-10  # the span that counts as converged
_ACCEPT_ROUNDING = 1e-6  # the most that the rounding of large values can excuse
_TIE = 1e-9

_MAX_ITER = 100_000
_MAX_SWEEPS = 500
_NEARLY_ONE = 1 - 1e-9


@dataclass(frozen=True)
class Solution:
    """Arrays have a column for each objective. At discount 1 the values are the bias."""

    values: Floats
    q: Floats  # r − gain + γ P values, for each pair
    gain: Floats  # for each state; zeros if discounted
    choice: Ints | None  # an optimal pair for each state; None when a policy was evaluated
    lower: Floats  # on the gain at discount 1, otherwise on the values
    upper: Floats
    iterations: int
    converged: bool


def solve_exactly(
    mdp: MDP, target: Floats | None = None, tol: float | None = None, max_iter: int | None = None
) -> Solution:
    """Optimise, or evaluate the policy that takes each pair with probability `target`.

    `tol` is the widest gap allowed between `lower` and `upper`. `max_iter` caps the
    iterations, each of which is a sweep or the solve for one policy.
    """
    space = mdp.space
    tol = None if tol is None else between("tol", tol, 0, np.inf)
    cap = _MAX_ITER if max_iter is None else whole("max_iter", max_iter)
    if target is None and space.objectives == 1:
        parts = [mdp]
    elif target is None and space.pairs > len(space.states):
        raise InputError("Vector rewards have no best action. Give a policy to evaluate.")
    else:
        parts = _chains(mdp, np.ones(space.pairs) if target is None else target)

    found = [_optimise(part, tol, cap) for part in parts]
    h, g, low, high = (
        np.column_stack([getattr(one, field) for one in found])
        for field in ("h", "g", "low", "high")
    )
    if mdp.discount < 1:
        h, low, high = (h + x / (1 - mdp.discount) for x in (g, low, high))
        g = np.zeros_like(h)
        # Known exactly, and a terminal state should read 0 rather than 1e-13.
        ends = _absorbing(parts[0], found[0].choice)
        paid = np.column_stack([part.rewards[found[0].choice[ends], 0] for part in parts])
        h[ends] = paid / (1 - mdp.discount)
    q = mdp.transitions @ (mdp.discount * h)
    q += mdp.rewards
    q -= np.repeat(g, np.diff(space.starts), axis=0)
    return Solution(
        values=h,
        q=q,
        gain=g,
        choice=found[0].choice if target is None else None,
        lower=low,
        upper=high,
        iterations=max(one.iterations for one in found),
        converged=all(one.finished for one in found),
    )


def _chains(mdp: MDP, target: Floats) -> list[MDP]:
    """Following a policy is a model with one action, for each objective."""
    states = len(mdp.space.states)
    starts, actions = np.arange(states + 1), np.zeros(states, np.int64)
    space, chain = Space(range(states), range(1), starts, actions, mdp.discount), mdp.chain(target)
    rewards = mdp.space.values(mdp.rewards, target)
    return [MDP.from_pairs(space, chain, column[:, None]) for column in rewards.T]


def _optimise(mdp: MDP, tol: float | None, cap: int) -> Estimate:
    discount, sweeps = mdp.discount, Sweeps(mdp)
    # From each state's best reward, so that a huge penalty on a bad action loosens nothing.
    scale = sweeps.high - sweeps.low + 0.01 * max(sweeps.high, -sweeps.low)
    goal = _AIM * scale if tol is None else tol * (1 - discount if discount < 1 else 1)

    settled, rounds = sweeps.run(goal, min(cap, _MAX_SWEEPS)), sweeps.count
    offset: float | None = 0.0
    if settled and discount == 1:
        offset = None if _ambiguous(mdp, sweeps, scale) else sweeps.long_run_mean(goal)
    finished = settled and offset is not None
    if finished or rounds == cap:
        middle = (sweeps.low + sweeps.high) / 2
        g, low, high = (np.full(len(sweeps.h), x) for x in (middle, sweeps.low, sweeps.high))
        return Estimate(sweeps.choice, sweeps.h - (offset or 0), g, low, high, rounds, finished)

    choice = sweeps.choice
    if discount < 1:
        found = howard.discounted(mdp, discount, choice, scale, cap - rounds)
    else:
        if not settled and mdp.space.pairs > len(choice) and cap - rounds > 1:
            # A poor policy can take e^states steps to leave its transient states, and then its
            # bias cannot be computed. A slight discount leads safely past such policies.
            near = howard.discounted(mdp, _NEARLY_ONE, choice, scale, cap - rounds - 1)
            choice, rounds = near.choice, rounds + near.iterations
        found = howard.average(mdp, choice, scale, cap - rounds)
    if tol is None:
        rounding = min(1e-13 * abs(found.h).max(), _ACCEPT_ROUNDING * scale)
        goal = _ACCEPT * scale + rounding
    finished = found.finished and bool((found.high - found.low).max() <= goal)
    return found._replace(iterations=rounds + found.iterations, finished=finished)


def _ambiguous(mdp: MDP, sweeps: Sweeps, scale: float) -> bool:
    """Whether actions tie or a state absorbs, so that h may not be the best policy's bias."""
    ties = sweeps.rivals(_TIE * scale)
    return ties is None or ties.size > 0 or _absorbing(mdp, sweeps.choice).size > 0


def _absorbing(mdp: MDP, choice: Ints) -> Ints:
    P = mdp.transitions
    certain = np.flatnonzero(np.diff(P.indptr)[choice] == 1)
    return certain[P.indices[P.indptr[choice[certain]]] == certain]
