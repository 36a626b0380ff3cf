"""Q, V and a policy over a space, before they are laid out by state and action."""

import math
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from halpnorm.arrays import Floats, Mask
from halpnorm.engine.learner import Estimate
from halpnorm.inference.evidence import policy_of
from halpnorm.models.exact import Solution
from halpnorm.models.space import Space


@dataclass(frozen=True, eq=False)
class Answer:
    """Arrays have a column for each objective, hold rewards, and are finite even where unseen."""

    space: Space
    q: Floats
    values: Floats
    gain: Floats  # for each state
    probabilities: Floats  # of each pair, under the policy found or evaluated
    evaluating: bool
    seen: Mask  # pairs

    @classmethod
    def of_solution(cls, space: Space, solution: Solution, target: Floats | None) -> Self:
        policy, seen = policy_of(solution, target), np.ones(space.pairs, bool)
        return cls(
            space, solution.q, solution.values, solution.gain, policy, target is not None, seen
        )

    @classmethod
    def of_estimate(cls, space: Space, estimate: Estimate, target: Floats | None) -> Self:
        q, seen = filled(space, estimate), estimate.seen[:: space.objectives]
        policy = target
        if policy is None:
            policy = space.greedy_policy(np.where(seen, q[:, 0], -np.inf))
        gain = np.zeros((len(space.states), space.objectives))
        if space.discount == 1 and space.terminal is None:
            gain += estimate.gain
        if not estimate.seen.any():
            gain[:] = np.nan
        return cls(space, q, space.values(q, target), gain, policy, target is not None, seen)

    def shifted(self, offset: Floats) -> Self:
        return replace(self, q=self.q + offset, values=self.values + offset)

    def fields(self) -> dict[str, Any]:
        """The part of a Result that this holds, with NaN and −1 for what has no data."""
        space = self.space
        known = np.logical_or.reduceat(self.seen, space.starts[:-1])
        shape = len(space.states), len(space.actions), space.objectives
        q = by_pair = np.where(self.seen[:, None], self.q, np.nan)
        if q.size < math.prod(shape):
            q = np.full(shape, np.nan)
            q[space.pair_state, space.pair_action] = by_pair
        return {
            "discount": space.discount,
            "cost": space.cost,
            "states": space.states,
            "actions": space.actions,
            "values": space.reported(np.where(known[:, None], self.values, np.nan)),
            "q": space.reported(q.reshape(shape)),
            "policy": np.where(known, space.pair_action[space.greedy(self.probabilities)], -1),
            "gain": shared(space.reported(self.gain)) if space.discount == 1 else None,
            "_answer": self,
        }


def filled(space: Space, estimate: Estimate) -> Floats:
    """Q by pair. An unseen pair gets its state's lowest value, or the lowest of all."""
    q = estimate.x.reshape(space.pairs, -1)
    seen = estimate.seen.reshape(q.shape)
    if seen.all() or not seen.any():
        return q
    known = np.where(seen, q, np.inf)
    lowest = np.minimum.reduceat(known, space.starts[:-1])[space.pair_state]
    return np.where(seen, q, np.where(np.isfinite(lowest), lowest, known.min(axis=0)))


def shared(by_state: Floats) -> Any:
    """One state's figure, if all have the same up to rounding."""
    finite = by_state[np.isfinite(by_state)]
    slack = 1e-12 * np.abs(finite).max(initial=0)
    if not np.allclose(by_state, by_state[0], rtol=0, atol=slack, equal_nan=True):
        return by_state
    return by_state[0] if by_state.ndim > 1 else float(by_state[0])


def value_ends(space: Space, low: Floats, high: Floats) -> tuple[Floats, Floats]:
    """An interval for each state, as reported."""
    low, high = space.reported(low), space.reported(high)
    return (high, low) if space.cost else (low, high)


def gain_ends(space: Space, low: Floats, high: Floats) -> tuple[Any, Any]:
    """The same, but as one interval if it is the same for every state."""
    low, high = value_ends(space, low, high)
    common = shared(low), shared(high)
    return common if np.ndim(common[0]) == np.ndim(common[1]) else (low, high)
