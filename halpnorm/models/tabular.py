"""An MDP as a fixed-point problem for Q, seen through a behaviour policy."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from halpnorm.arrays import Floats, Ints
from halpnorm.errors import InputError
from halpnorm.models.exact import Solution, solve_exactly
from halpnorm.models.markov import stationary_law
from halpnorm.models.mdp import MDP
from halpnorm.models.policy import pair_probabilities
from halpnorm.models.problem import Problem, cover_time, require_irreducible
from halpnorm.models.space import Space


def target_of(space: Space, policy: Any) -> Floats | None:
    """The probabilities of the policy to evaluate, or None for control."""
    if policy is not None:
        return pair_probabilities(space, policy)
    if space.pairs == len(space.states):
        return np.ones(space.pairs)
    if space.objectives > 1:
        raise InputError("Vector rewards have no best action: give the policy to evaluate.")
    return None


def default_geometry(space: Space) -> str:
    """Where the gain is not known beforehand."""
    if space.objectives > 1:
        return "block-sup"
    return "span" if space.discount == 1 else "sup"


class Tabular(Problem):
    """(TQ)(i) = E[r + γV(s')] − gain, with the oracle H = Q + 1_i (r − gain + γV(s') − Q_i)/π_i."""

    def __init__(self, mdp: MDP, policy: Any = None, behavior: Any = None) -> None:
        target = target_of(mdp.space, policy)
        taken = pair_probabilities(
            mdp.space, "uniform" if behavior is None else behavior, "behavior"
        )
        needed = np.ones(mdp.space.pairs) if target is None else target
        for pair in np.flatnonzero((needed > 0) & (taken == 0))[:1]:
            raise InputError(f"The behaviour policy never takes {mdp.space.name(pair)}.")
        kept = np.flatnonzero(taken)
        self.mdp = mdp if len(kept) == len(taken) else _restricted(mdp, kept)
        self.space = self.mdp.space
        self.target = None if target is None else target[kept]
        self.behavior = taken[kept]
        self.dim, self.block = self.space.dim, self.space.objectives
        self._state_chain = self.mdp.chain(self.behavior)
        require_irreducible(self._state_chain, self.space.states, "The behaviour chain")
        self.anchor = np.zeros(self.dim)
        if mdp.discount < 1:  # the oracle's noise grows with the distance from the rewards' level
            level = self.pair_law @ self.mdp.rewards / (1 - mdp.discount)
            self.anchor = np.resize(level, self.dim)
        self.geometry = "block-sup" if self.block > 1 else "sup"
        if self._doubly_stochastic():
            self.geometry = "euclidean"

    def _doubly_stochastic(self) -> bool:
        if self.space.pairs > len(self.space.states) or self.block > 1:
            return False
        return np.allclose(self.mdp.transitions.sum(axis=0), 1, rtol=0, atol=1e-12)

    @cached_property
    def solution(self) -> Solution:
        return solve_exactly(self.mdp, self.target)

    @cached_property
    def gain(self) -> Floats:
        """One for each objective, and zero when discounted."""
        if self.space.discount < 1:
            return np.zeros(self.block)
        gains = self.solution.gain
        if np.ptp(gains, axis=0).max() > 1e-9 * np.abs(self.mdp.rewards).max():
            raise InputError(
                "The target policy's gain differs between states, so there is no fixed point to "
                "sample towards. Use method='exact', or a discount below 1."
            )
        return gains[0].copy()

    @cached_property
    def _state_law(self) -> Floats:
        return stationary_law(self._state_chain).clip(1e-100)  # it is divided by

    @cached_property
    def pair_law(self) -> Floats:
        return self._state_law[self.space.pair_state] * self.behavior

    @property
    def return_time(self) -> float:
        return float(1 / self.pair_law.min())

    @cached_property
    def cover_time(self) -> float:
        rarest_choice = np.minimum.reduceat(self.behavior, self.space.starts[:-1])
        return cover_time(self._state_chain, self._state_law, rarest_choice)

    @cached_property
    def laziness(self) -> float:
        """The least chance, over the pairs, of staying in the same state."""
        pairs = np.arange(self.space.pairs)
        return float(self.mdp.transitions[pairs, self.space.pair_state].min())

    @cached_property
    def fixed_point(self) -> Floats:
        q = self.solution.q
        if self.space.discount == 1:
            q = q - (q.max(axis=0) + q.min(axis=0)) / 2
        return q.ravel()

    def apply(self, x: Floats) -> Floats:
        if x.ndim == 1:
            return (self.mdp.backup(x.reshape(-1, self.block), self.target) - self.gain).ravel()
        if self.block > 1:
            return np.array([self.apply(row) for row in x]).reshape(x.shape)
        return np.ascontiguousarray((self.mdp.backup(x.T, self.target) - self.gain).T)

    @cached_property
    def edge_pair(self) -> Ints:
        return np.repeat(np.arange(self.space.pairs), np.diff(self.mdp.transitions.indptr))

    @cached_property
    def chain(self) -> csr_array:
        kernel, pair = self.mdp.transitions, self.edge_pair
        ends = kernel.indptr[self.space.starts]
        leaving = csr_array((kernel.data * self.behavior[pair], np.arange(kernel.nnz), ends))
        return leaving[kernel.indices]

    def samples(self, x: Floats) -> Floats:
        q, pair, mdp = x.reshape(-1, self.block), self.edge_pair, self.mdp
        rewards = mdp.rewards[pair] if mdp.edge_rewards is None else mdp.edge_rewards
        ahead = self.space.values(q, self.target)[mdp.transitions.indices]
        error = rewards - self.gain + self.space.discount * ahead - q[pair]
        samples = np.tile(q, (len(pair), 1, 1))
        samples[np.arange(len(pair)), pair] += error / self.pair_law[pair, None]
        return samples.reshape(len(pair), self.dim)

    def lipschitz(self, norm: Callable[[Floats], float]) -> Floats | None:
        """Known in norms where no block can exceed the whole: 1 + (1 + γ)/π_i, suitably scaled."""
        name = getattr(norm, "name", None)
        if name == "span" and self.space.discount == 1 and self.block == 1:
            return 1 + 1 / self.pair_law[self.edge_pair]
        if name not in ("sup", "euclidean", "block-sup"):
            return None
        if name == "block-sup" and getattr(norm, "block", 1) % self.block:
            return None
        units = np.array([norm(unit) for unit in np.eye(self.dim)]).reshape(-1, self.block)
        reach = (1 + self.space.discount) * units.max(axis=1) / units.min()
        return (1 + reach / self.pair_law)[self.edge_pair]


def _restricted(mdp: MDP, kept: Ints) -> MDP:
    space, kernel = mdp.space, mdp.transitions
    smaller = replace(
        space, starts=np.searchsorted(kept, space.starts), pair_action=space.pair_action[kept]
    )
    edges = np.repeat(np.isin(np.arange(space.pairs), kept), np.diff(kernel.indptr))
    edge_rewards = None if mdp.edge_rewards is None else mdp.edge_rewards[edges]
    return MDP.from_pairs(smaller, kernel[kept], mdp.rewards[kept], edge_rewards, mdp.start)
