"""The baseline that updates on every transition: Q-learning, differential at discount 1."""

from dataclasses import dataclass

import numpy as np
from numpy.random import SeedSequence

from halpnorm.arrays import Floats, Indices, Ints
from halpnorm.engine.learner import Estimate, Learner
from halpnorm.jit import kernel
from halpnorm.models.space import Space
from halpnorm.sources.chunk import Chunk


@dataclass(frozen=True)
class QLearning:
    """A pair's n-th visit takes the step α = horizon/(horizon + n − 1) along the error δ.

    At discount 1 the gain's estimate starts at the first reward, and moves by `gain_rate`·αδ/pairs.
    """

    space: Space
    target: Floats | None
    anchor: Floats
    horizon: float
    gain_rate: float

    @property
    def constants(self) -> dict[str, float]:
        return {"horizon": self.horizon, "gain_rate": self.gain_rate}

    def start(self, seed: SeedSequence) -> Learner:
        return _QLearner(self)


class _QLearner(Learner):
    def __init__(self, method: QLearning) -> None:
        space = method.space
        self._q, self._visits, self._gain = method.anchor.copy(), np.zeros(space.pairs), np.zeros(1)
        self._terminal = space.pair_state == space.terminal
        # An episodic problem's gain is known to be zero.
        learns_gain = space.discount == 1 and space.terminal is None
        self._needs_first_reward = learns_gain
        self._settings = (
            space.starts,
            np.empty(0) if method.target is None else method.target,
            float(space.discount),
            float(method.horizon),
            learns_gain * method.gain_rate / space.pairs,
        )

    def feed(self, chunk: Chunk) -> None:
        if self._needs_first_reward and chunk.size:
            self._gain[0], self._needs_first_reward = chunk.rewards[0, 0], False
        _update(self._q, self._visits, self._gain, *self._settings, *chunk)

    def estimate(self) -> Estimate:
        count = int(self._visits.sum())
        return Estimate(
            x=self._q.copy(),
            gain=self._gain.copy(),
            seen=(self._visits > 0) | self._terminal,
            residual=np.nan,
            steps=count,
            transitions=count,
            evaluations=count,
            diverged=not np.isfinite(self._q).all(),
        )


@kernel
def _update(
    q: Floats,
    visits: Floats,
    gains: Floats,
    starts: Ints,
    target: Floats,
    discount: float,
    horizon: float,
    gain_rate: float,
    pairs: Indices,
    successors: Indices,
    rewards: Floats,
) -> None:
    gain = gains[0]
    for t in range(len(pairs)):
        pair, value = pairs[t], 0.0 if len(target) else -np.inf
        for ahead in range(starts[successors[t]], starts[successors[t] + 1]):
            value = value + target[ahead] * q[ahead] if len(target) else max(value, q[ahead])
        step = horizon / (horizon + visits[pair])
        change = step * (rewards[t, 0] - gain + discount * value - q[pair])
        q[pair] += change
        gain += gain_rate * change
        visits[pair] += 1
    gains[0] = gain
