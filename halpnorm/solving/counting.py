"""The `model` method as a learner: count the transitions, and solve the empirical MDP exactly."""

from dataclasses import dataclass

import numpy as np
from numpy.random import SeedSequence

from halpnorm.arrays import Floats
from halpnorm.engine.learner import Estimate, Learner
from halpnorm.models.exact import solve_exactly
from halpnorm.models.space import Space
from halpnorm.sources.chunk import Chunk
from halpnorm.sources.counts import Counts


@dataclass(frozen=True)
class Counting:
    space: Space
    target: Floats | None

    @property
    def constants(self) -> dict[str, float]:
        return {}

    def start(self, seed: SeedSequence) -> Learner:
        return Counter(self.space, self.target)


class Counter(Learner):
    def __init__(self, space: Space, target: Floats | None) -> None:
        self.counts, self._target = Counts.empty(space), target

    def feed(self, chunk: Chunk) -> None:
        self.counts.add(chunk)

    def estimate(self) -> Estimate:
        space, empirical = self.counts.space, self.counts.empirical(target=self._target)
        q = np.zeros((space.pairs, space.objectives))
        seen, gain, steps = np.zeros(q.shape, bool), np.full(space.objectives, np.nan), 0
        if empirical.mdp is not None:
            solution = solve_exactly(empirical.mdp, empirical.target)
            q[empirical.pairs], seen[empirical.pairs] = solution.q, True
            gain, steps = solution.gain[empirical.mdp.start], solution.iterations
        return Estimate(q.ravel(), gain, seen.ravel(), np.nan, steps, self.counts.transitions, 0)
