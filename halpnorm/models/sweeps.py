"""Modified policy iteration, stopped on the span: the quick way when the model mixes fast."""

import numpy as np

from halpnorm.arrays import Floats, Indices, Ints
from halpnorm.jit import kernel
from halpnorm.models.mdp import MDP

Rows = tuple[Indices, Indices, Floats]  # a sparse matrix: indptr, indices, data

_ENTRIES_A_CALL = 20_000_000  # keeps each kernel call short


def unsigned_rows(mdp: MDP) -> Rows:
    """With unsigned indices, compiled loops need no test for negative ones."""
    P = mdp.transitions
    indptr, indices = (
        a.astype(np.int32, copy=False).view(np.uint32) for a in (P.indptr, P.indices)
    )
    return indptr, indices, P.data


class Sweeps:
    """Values `h` modulo a constant, and after `improve` their greedy policy and residual.

    With Δ = max_a (r + γPh) − h, `low` and `high` are min Δ and max Δ.
    """

    def __init__(self, mdp: MDP) -> None:
        states, starts = len(mdp.space.states), mdp.space.starts
        self._rows, self._starts, self._discount = unsigned_rows(mdp), starts, mdp.discount
        self._rewards = np.ascontiguousarray(mdp.rewards[:, 0])
        self.h = np.zeros(states)
        self.q = self._rewards.copy()
        self.choice = starts[:-1].copy()
        self._best = np.empty(states)
        self._choose()
        # The policy's rows are copied together, so that its sweeps read memory in order.
        room = min(len(self._rows[2]), states * int(np.diff(self._rows[0]).max()))
        self._chain = np.zeros(states + 1, np.uint32), np.empty(room, np.uint32), np.empty(room)
        self._held = np.full(states, -1)
        self._switched = states

    def improve(self, goal: float, patience: int) -> bool:
        """Evaluate the policy roughly, then make it greedy. False if `patience` sweeps ran out."""
        self._gather()
        # Evaluating finely is wasted while many states are still changing their action.
        share = min(0.1, max(self._switched / len(self.h), 1e-4))
        aim = max(0.9 * goal, share * (self.high - self.low))
        self.h[:] = self._best - self._best[0]
        settled = self._relax(self.h, self._rewards[self.choice], self._discount, aim, patience)
        _backup(*self._rows, self._rewards, self._discount, self.h, self.q)
        self._choose()
        self._switched = int(np.count_nonzero(self.choice != self._held))
        return settled

    def long_run_mean(self, goal: float, patience: int) -> float | None:
        """The constant that Pᵏh tends to under the policy, or None if it does not soon."""
        self._gather()
        flat, spare, zeros = self.h.copy(), np.empty_like(self.h), np.zeros_like(self.h)
        for _ in range(patience):
            low, high = flat.min(), flat.max()
            if high - low <= 2 * goal:
                return (low + high) / 2
            for _ in range(2):
                _backup(*self._chain, zeros, 1.0, flat, spare)
                flat, spare = spare, flat
        return None

    def _choose(self) -> None:
        _greedy(self._starts, self.q, self.choice, self._best)
        residual = self._best - self.h
        self.low, self.high = float(residual.min()), float(residual.max())

    def _gather(self) -> None:
        _gather(*self._rows, self.choice, self._held, *self._chain)

    def _relax(self, h: Floats, rewards: Floats, discount: float, aim: float, left: int) -> bool:
        batch = max(1, _ENTRIES_A_CALL // len(self._chain[2]))
        return any(
            _relax(*self._chain, rewards, discount, h, self._best, aim, min(batch, left - done))
            for done in range(0, left, batch)
        )


@kernel
def _backup(
    indptr: Indices,
    indices: Indices,
    data: Floats,
    rewards: Floats,
    discount: float,
    h: Floats,
    out: Floats,
) -> None:
    for row in range(len(out)):
        total = 0.0
        for entry in range(indptr[row], indptr[row + 1]):
            total += data[entry] * h[indices[entry]]
        out[row] = rewards[row] + discount * total


@kernel
def _relax(
    indptr: Indices,
    indices: Indices,
    data: Floats,
    rewards: Floats,
    discount: float,
    h: Floats,
    spare: Floats,
    aim: float,
    sweeps: int,
) -> bool:
    """Repeat h ← r + γPh, modulo a constant, until the span of the change is at most `aim`."""
    for _ in range(sweeps):
        _backup(indptr, indices, data, rewards, discount, h, spare)
        low, high = np.inf, -np.inf
        for state in range(len(h)):
            change = spare[state] - h[state]
            low, high = min(low, change), max(high, change)
            h[state] = spare[state] - spare[0]
        if high - low <= aim:
            return True
    return False


@kernel
def _greedy(starts: Ints, q: Floats, choice: Ints, best: Floats) -> None:
    for state in range(len(choice)):
        chosen = starts[state]
        for pair in range(starts[state] + 1, starts[state + 1]):
            chosen = pair if q[pair] > q[chosen] else chosen
        choice[state], best[state] = chosen, q[chosen]


@kernel
def _gather(
    indptr: Indices,
    indices: Indices,
    data: Floats,
    choice: Ints,
    held: Ints,
    chain_indptr: Indices,
    chain_indices: Indices,
    chain_data: Floats,
) -> None:
    """Copy the rows `choice` over the rows `held`, skipping those that are already in place."""
    filled = np.uint64(0)
    for state in range(len(choice)):
        first, last = indptr[choice[state]], indptr[choice[state] + 1]
        in_place = held[state] == choice[state] and chain_indptr[state] == filled
        chain_indptr[state], held[state] = filled, choice[state]
        if in_place:
            filled += last - first
            continue
        for entry in range(first, last):
            chain_indices[filled], chain_data[filled] = indices[entry], data[entry]
            filled += np.uint64(1)
    chain_indptr[len(choice)] = filled
