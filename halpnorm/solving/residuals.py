"""How far an estimate is from a fixed point, measured outside the method that made it."""

import warnings

import numpy as np

from halpnorm.arrays import Floats
from halpnorm.engine.learner import Estimate
from halpnorm.errors import HalpnormWarning
from halpnorm.geometry.contract import Norm
from halpnorm.models.problem import Problem
from halpnorm.models.space import Space
from halpnorm.models.tabular import Tabular

DIVERGED_AT = 10.0  # a residual this many times the first is no longer noise


def filled(space: Space, estimate: Estimate) -> Floats:
    """Q by pair. An unseen pair gets its state's lowest value, or the lowest of all."""
    q = estimate.x.reshape(space.pairs, -1)
    seen = estimate.seen.reshape(q.shape)
    if seen.all() or not seen.any():
        return q
    known = np.where(seen, q, np.inf)
    lowest = np.minimum.reduceat(known, space.starts[:-1])[space.pair_state]
    return np.where(seen, q, np.where(np.isfinite(lowest), lowest, known.min(axis=0)))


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
        if isinstance(self._problem, Tabular):
            return self.at(filled(self._problem.space, estimate).ravel())
        return self.at(estimate.x)


def normalized(residual: float, initial: float) -> float:
    """Where the start was a fixed point already there is nothing to divide by."""
    return residual / initial if initial else residual


def warn_of_misfit(problem: Problem, norm: Norm) -> None:
    from halpnorm.analysis.expansion import misfit

    if reason := misfit(problem, norm.working):
        warnings.warn(reason, HalpnormWarning, stacklevel=4)
