"""Whole runs of PAGE: the estimator against its envelope, the last residual against its bound."""

import math
from dataclasses import dataclass, replace
from itertools import zip_longest
from typing import NamedTuple

import numpy as np

from halpnorm.analysis.ball import ball_of
from halpnorm.analysis.constants import Noise
from halpnorm.analysis.envelope import Envelope
from halpnorm.analysis.expansion import MAX_EXACT_DIM, ROUNDING, expansion, proven_constant
from halpnorm.arrays import Floats, Ints, Mask
from halpnorm.engine.halpern import Halpern
from halpnorm.engine.schedules import Polynomial
from halpnorm.errors import InputError
from halpnorm.geometry.constants import surrogates_of_geometry
from halpnorm.geometry.contract import Norm
from halpnorm.models.problem import Problem
from halpnorm.solving.methods import Settings, page
from halpnorm.sources.sampler import Sampler
from halpnorm.studies.tails_plan import Plan
from halpnorm.studies.tails_verdicts import (
    HEURISTIC,
    PROVEN,
    UNFOUNDED,
    Interval,
    Tail,
    clopper_pearson,
    judge,
    upper_quantile,
)
from halpnorm.studies.tails_watch import Watch

REFRESHES = ("geometric", "coin")
BUDGETS = 6  # halving each time
SHOWN_STEPS = 48


@dataclass(frozen=True)
class Stability:
    """The bounds say nothing of a run that leaves the ball about the fixed point."""

    refresh: str
    radius: float
    left_rate: float
    left_interval: Interval


@dataclass(frozen=True)
class EstimatorStudy:
    """The tails are those of max_k ‖e_k‖/envelope_k, which the theory bounds by 1."""

    refresh: str
    norm: str
    tails: list[Tail]
    steps: Ints  # a selection of those that every run reached
    envelopes: Floats  # (deltas, steps)
    quantiles: Floats  # of ‖e_k‖, likewise


@dataclass(frozen=True)
class ResidualStudy:
    """The last iterate's residual at one budget, over the first iterate's."""

    refresh: str
    budget: int
    median: float
    tails: list[Tail]


class _Outcome(NamedTuple):
    """One refresh rule's bounds, and what its runs gave, with a row for each run."""

    refresh: str
    envelopes: list[Envelope]  # one for each δ, or none
    left: Mask
    peaks: Floats
    errors: Floats
    residuals: Floats


class PageStudy:
    """Fixes the bounds, makes the runs, and then answers for each level."""

    def __init__(
        self, noise: Noise, norm: Norm, budget: int, radius: float | None, errors: bool, plan: Plan
    ) -> None:
        problem, self.noise, self.deltas = noise.problem, noise, plan.deltas
        method, lengths = _method(problem, norm, budget)
        self.eta, self.first_residual = method.eta, lengths.scale
        distance = noise.norm(method.anchor - problem.fixed_point)
        self.radius = 2 * distance if radius is None else radius
        if self.radius < distance:
            raise InputError(f"ball must reach the anchor, which is {distance:.4g} away.")
        ball = ball_of(noise, distance, self.radius)
        self.smooth = next(iter(surrogates_of_geometry(norm)), None) if ball else None
        self.status = PROVEN if ball and ball.proven else HEURISTIC

        def envelopes_of(refresh: str) -> list[Envelope]:
            if ball is None or self.smooth is None:
                return []
            return [Envelope(ball, self.smooth, lengths, refresh, budget, d) for d in plan.deltas]

        envelopes = [envelopes_of(refresh) for refresh in REFRESHES]
        tables = [_table(each) for each in envelopes]
        self.budgets = np.unique(np.maximum(budget >> np.arange(BUDGETS), _first_block(lengths)))
        self.steps = np.unique(np.geomspace(1, len(tables[0]), SHOWN_STEPS).astype(int)) - 1
        watch = Watch(
            problem=problem,
            sampler=Sampler.of_problem(problem),
            methods=[replace(method, schedule=lengths.schedule(rule)) for rule in REFRESHES],
            smooth=self.smooth if errors else None,
            envelopes=tables,
            shown_steps=self.steps,
            budgets=self.budgets,
        )
        farthest, *measured = plan.gather(watch, budget)
        self.outcomes = [
            _Outcome(rule, envelopes[i], farthest[:, i] > self.radius, *(m[:, i] for m in measured))
            for i, rule in enumerate(REFRESHES)
        ]

    def stability(self) -> list[Stability]:
        left = {o.refresh: int(o.left.sum()) for o in self.outcomes}
        runs = len(self.outcomes[0].left)
        return [
            Stability(rule, self.radius, n / runs, clopper_pearson(n, runs))
            for rule, n in left.items()
        ]

    def estimator(self) -> list[EstimatorStudy]:
        return [self._estimator(o, self.smooth.norm.name) for o in self.outcomes if self.smooth]

    def residual(self) -> list[ResidualStudy]:
        status = self._residual_status()
        return [
            self._residual(outcome, status, budget, values / self.first_residual)
            for outcome in self.outcomes
            for budget, values in zip(self.budgets.tolist(), outcome.residuals.T, strict=True)
        ]

    def _estimator(self, outcome: _Outcome, norm: str) -> EstimatorStudy:
        tails = []
        for delta, peaks, envelope in zip(
            self.deltas, outcome.peaks.T, outcome.envelopes, strict=True
        ):
            vacuous = bool(envelope.errors.min() >= self.first_residual)
            tails.append(judge("envelope", self.status, peaks, 1.0, delta, outcome.left, vacuous))
        reached = ~np.isnan(outcome.errors).any(axis=0)
        steps, errors = self.steps[reached], outcome.errors.T[reached]
        quantiles = np.array(
            [[upper_quantile(e, delta)[0] for e in errors] for delta in self.deltas]
        )
        envelopes = _table(outcome.envelopes).take(steps, axis=0, mode="clip").T
        return EstimatorStudy(outcome.refresh, norm, tails, steps, envelopes, quantiles)

    def _residual(
        self, outcome: _Outcome, status: str, budget: int, values: Floats
    ) -> ResidualStudy:
        bounds = [e.residual(budget, self.eta) / self.first_residual for e in outcome.envelopes]
        tails = [
            judge("residual", status, values, bound, delta, outcome.left, vacuous=bound >= 1)
            for delta, bound in zip_longest(self.deltas, bounds, fillvalue=math.inf)
        ]
        return ResidualStudy(outcome.refresh, budget, float(np.median(values)), tails)

    def _residual_status(self) -> str:
        problem, norm = self.noise.problem, self.noise.norm
        holds = proven_constant(problem, norm) <= 1 + ROUNDING
        if problem.dim <= MAX_EXACT_DIM:
            found = expansion(problem, norm, rounds=20)
            if found.fails:
                return UNFOUNDED
            holds = found.holds
        return self.status if holds else HEURISTIC


def _method(problem: Problem, norm: Norm, budget: int) -> tuple[Halpern, Polynomial]:
    """PAGE on the theory's oracle, scaled by the true r_0 so that no bound depends on the run."""
    method = page(problem, norm, Settings(oracle="weighted"))
    start = method.norm(method.anchor - problem.apply(method.anchor))
    if start <= 1e-14 * np.abs(method.anchor).max():
        raise InputError("The anchor is a fixed point already, so only a block can be studied.")
    lengths = Polynomial(*(method.constants[name] for name in Polynomial._fields))
    lengths = lengths._replace(scale=start)
    if budget < _first_block(lengths):
        raise InputError(
            f"budget is {budget:,}, but PAGE's first block takes {_first_block(lengths):,}."
        )
    return method, lengths


def _first_block(lengths: Polynomial) -> int:
    return math.ceil(max(lengths.shortest, lengths.c1))


def _table(envelopes: list[Envelope]) -> Floats:
    """(steps, deltas). Past its own horizon, an envelope stays at its last value."""
    steps = np.arange(max((len(envelope.errors) for envelope in envelopes), default=1))
    rows = [envelope.errors.take(steps, mode="clip") for envelope in envelopes]
    return np.reshape(rows, (-1, len(steps))).T
