"""Whole runs of PAGE: the estimator against its envelope, the last residual against its bound."""

import math
from dataclasses import dataclass, replace

import numpy as np

from halpnorm.analysis.constants import Noise
from halpnorm.analysis.envelope import Ball, Envelope, ball_of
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


class PageStudy:
    """Fixes the bounds, makes the runs, and then answers for each level."""

    def __init__(
        self, noise: Noise, norm: Norm, budget: int, radius: float | None, errors: bool, plan: Plan
    ) -> None:
        problem, self.noise, self.deltas = noise.problem, noise, plan.deltas
        method, lengths = _method(problem, norm, budget)
        self.eta, self.start = method.eta, lengths.scale
        distance = noise.norm(method.anchor - problem.fixed_point)
        if radius is not None and radius < distance:
            raise InputError(f"ball must reach the anchor, which is {distance:.4g} away.")
        self.ball: Ball = ball_of(noise, distance, 2 * distance if radius is None else radius)
        self.smooth = next(iter(surrogates_of_geometry(norm)), None)
        self.envelopes = [
            [
                Envelope(self.ball, self.smooth, lengths, rule, budget, d)
                for d in plan.deltas
                if self.smooth
            ]
            for rule in REFRESHES
        ]
        self.tables = [_table(envelopes) for envelopes in self.envelopes]
        self.budgets = np.unique(np.maximum(budget >> np.arange(BUDGETS), _first_block(lengths)))
        self.steps = np.unique(np.geomspace(1, len(self.tables[0]), SHOWN_STEPS).astype(int)) - 1
        methods = [replace(method, schedule=lengths.schedule(rule)) for rule in REFRESHES]
        watch = Watch(
            problem,
            Sampler.of_problem(problem),
            methods,
            self.smooth if errors else None,
            self.tables,
            self.steps,
            self.budgets,
        )
        farthest, self.peaks, self.errors, self.residuals = (
            np.swapaxes(array, 0, 1) for array in plan.gather(watch)
        )
        self.left: Mask = ~(farthest <= self.ball.radius)

    def stability(self) -> list[Stability]:
        return [
            Stability(
                rule,
                self.ball.radius,
                float(left.mean()),
                clopper_pearson(int(left.sum()), len(left)),
            )
            for rule, left in zip(REFRESHES, self.left, strict=True)
        ]

    def estimator(self) -> list[EstimatorStudy]:
        if self.smooth is None:
            return []
        status, studies = PROVEN if self.ball.proven else HEURISTIC, []
        for i, rule in enumerate(REFRESHES):
            reached = ~np.isnan(self.errors[i]).any(axis=0)
            steps, errors = self.steps[reached], self.errors[i].T[reached]
            envelopes = self.tables[i][steps].T
            tails = [
                judge(
                    "envelope",
                    status,
                    peaks,
                    1.0,
                    d,
                    excused=self.left[i],
                    vacuous=bool(row.min() >= self.start),
                )
                for d, peaks, row in zip(self.deltas, self.peaks[i].T, envelopes, strict=True)
            ]
            quantiles = np.array([[upper_quantile(e, d)[0] for e in errors] for d in self.deltas])
            studies.append(
                EstimatorStudy(rule, self.smooth.norm.name, tails, steps, envelopes, quantiles)
            )
        return studies

    def residual(self) -> list[ResidualStudy]:
        status, studies = self._residual_status(), []
        for i, rule in enumerate(REFRESHES):
            for budget, values in zip(
                self.budgets.tolist(), self.residuals[i].T / self.start, strict=True
            ):
                bounds = [e.residual(budget, self.eta) / self.start for e in self.envelopes[i]]
                tails = [
                    judge(
                        "residual",
                        status,
                        values,
                        bound,
                        d,
                        excused=self.left[i],
                        vacuous=bound >= 1,
                    )
                    for d, bound in zip(
                        self.deltas, bounds or [math.inf] * len(self.deltas), strict=True
                    )
                ]
                studies.append(ResidualStudy(rule, budget, float(np.median(values)), tails))
        return studies

    def _residual_status(self) -> str:
        problem, norm = self.noise.problem, self.noise.norm
        holds = proven_constant(problem, norm) <= 1 + ROUNDING
        if problem.dim <= MAX_EXACT_DIM:
            found = expansion(problem, norm, rounds=20)
            if found.fails:
                return UNFOUNDED
            holds = found.holds
        return PROVEN if holds and self.ball.proven else HEURISTIC


def _method(problem: Problem, norm: Norm, budget: int) -> tuple[Halpern, Polynomial]:
    """PAGE as `solve` runs it, but scaled by the true r_0, so that no bound depends on the run."""
    method = page(problem, norm, Settings())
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
    return (
        np.array([e.errors.take(steps, mode="clip") for e in envelopes]).reshape(-1, len(steps)).T
    )
