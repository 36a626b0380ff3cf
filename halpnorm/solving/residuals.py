"""How far an estimate is from a fixed point, measured outside the method that made it."""

import warnings

import numpy as np

from halpnorm.arrays import Floats
from halpnorm.engine.learner import Estimate
from halpnorm.errors import HalpnormWarning
from halpnorm.geometry.contract import Norm
from halpnorm.models.mdp import MDP
from halpnorm.models.problem import Problem
from halpnorm.models.tabular import Tabular
from halpnorm.solving.answer import filled

DIVERGED_AT = 10.0  # a residual this many times the first is no longer noise


class TrueResidual:
    """‖x − Tx‖ on a known model."""

    def __init__(self, problem: Problem, norm: Norm) -> None:
        self._problem, self._norm = problem, norm.working
        self.initial = self.at(problem.anchor)

    def at(self, x: Floats) -> float:
        return self._norm(x - self._problem.apply(x))

    def __call__(self, estimate: Estimate) -> float:
        if estimate.diverged:
            return np.inf
        if not estimate.seen.any():  # with no answer yet, every method stands at the same start
            return self.initial
        if isinstance(self._problem, Tabular):
            return self.at(filled(self._problem.space, estimate).ravel())
        return self.at(estimate.x)


class ModelResidual:
    """‖Q − TQ‖ on any MDP, empirical or multichain, given the gain in each of its states."""

    def __init__(self, mdp: MDP, target: Floats | None, gain: Floats, norm: Norm) -> None:
        self._mdp, self._target, self._norm = mdp, target, norm.working
        self._gain = gain[mdp.space.pair_state]
        self._handicap = np.zeros(1)
        if target is None and np.ptp(gain):  # no value makes up for leaving to a lower gain
            loses = mdp.transitions @ gain < self._gain - 1e-9 * np.ptp(gain)
            self._handicap = np.where(loses, -np.inf, 0.0)
        self.initial = self._norm((self._gain - mdp.rewards).ravel())

    def at(self, q: Floats) -> float:
        image = self._mdp.backup(q + self._handicap, self._target) - self._gain
        return self._norm((q - image).ravel())

    def __call__(self, estimate: Estimate) -> float:
        return np.inf if estimate.diverged else self.at(filled(self._mdp.space, estimate))


def normalized(residual: float, initial: float) -> float:
    """Where the start was a fixed point already there is nothing to divide by."""
    return residual / initial if initial else residual


def warn_of_misfit(problem: Problem, norm: Norm) -> None:
    from halpnorm.analysis.expansion import misfit

    if reason := misfit(problem, norm.working):
        warnings.warn(reason, HalpnormWarning, stacklevel=4)
