"""Watching PAGE from outside: true errors and residuals, in memory that no budget changes."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.random import SeedSequence

from halpnorm.arrays import Floats, Ints
from halpnorm.engine.contract import Clock
from halpnorm.engine.halpern import Halpern
from halpnorm.geometry.constants import Surrogate
from halpnorm.models.problem import Problem
from halpnorm.sources.sampler import Sampler

PENDING_FLOATS = 1 << 17


@dataclass(frozen=True)
class Watch:
    """Runs each method on the same trajectories. Every array it returns is (runs, methods, …)."""

    problem: Problem
    sampler: Sampler
    methods: list[Halpern]
    smooth: Surrogate | None  # None if the errors are not wanted
    envelopes: list[Floats]  # for each method, (steps, deltas)
    shown_steps: Ints
    budgets: Ints

    def __call__(self, seeds: list[SeedSequence]) -> tuple[Floats, ...]:
        tallies = [_Tally(self, envelope, len(seeds)) for envelope in self.envelopes]
        budget = int(self.budgets[-1])
        for run, seed in enumerate(seeds):
            walk = self.sampler.walk(seed)
            engines = [
                method.start(seed, partial(tally.observe, run))
                for method, tally in zip(self.methods, tallies, strict=True)
            ]
            for chunk in walk.chunks(budget):
                for engine in engines:
                    engine.feed(chunk)
            for engine, tally in zip(engines, tallies, strict=True):
                tally.last[run] = engine.estimate().x
        return tuple(
            np.stack(parts, 1) for parts in zip(*(t.close() for t in tallies), strict=True)
        )


class _Tally:
    """One method's steps over a group of runs, reduced many at a time."""

    def __init__(self, watch: Watch, envelope: Floats, runs: int) -> None:
        self.watch, self.envelope, self.norm = watch, envelope, watch.methods[0].norm
        self.pending: list[tuple[Ints, Ints, Ints, Ints, Floats, Floats]] = []
        self.pending_floats = 0
        # An oracle without noise has an envelope of zero, and still rounds.
        self.rounding = 1e-9 * self.norm(watch.methods[0].anchor - watch.problem.fixed_point)
        self.last = np.empty((runs, watch.problem.dim))
        self.farthest = np.zeros(runs)  # from the fixed point
        self.peaks = np.zeros((runs, envelope.shape[1]))  # of the error over its envelope
        self.errors = np.full((runs, len(watch.shown_steps)), np.nan)
        self.residuals = np.full((runs, len(watch.budgets)), np.nan)

    def observe(self, run: int, clocks: Clock, x: Floats, v: Floats) -> None:
        spent = clocks["transitions"].copy()
        steps = np.full(len(x), run), clocks["k"].copy(), spent - clocks["length"], spent
        self.pending.append((*steps, x.copy(), v.copy()))
        self.pending_floats += x.size
        if self.pending_floats > PENDING_FLOATS:
            self._reduce()

    def close(self) -> tuple[Floats, Floats, Floats, Floats]:
        if self.pending:
            self._reduce()
        problem = self.watch.problem
        final = self.norm.rows(self.last - problem.apply(self.last))
        residuals = np.where(np.isnan(self.residuals), final[:, None], self.residuals)
        farthest = np.maximum(self.farthest, self.norm.rows(self.last - problem.fixed_point))
        return farthest, self.peaks, self.errors, residuals

    def _reduce(self) -> None:
        watch = self.watch
        run, k, before, after, x, v = map(np.concatenate, zip(*self.pending, strict=True))
        self.pending, self.pending_floats = [], 0
        images = watch.problem.apply(x)
        _raise_to(self.farthest, run, self.norm.rows(x - watch.problem.fixed_point))
        # At a budget that ends inside block k, the last iterate paid for is x_k.
        row, column = np.nonzero(
            (before[:, None] <= watch.budgets) & (watch.budgets < after[:, None])
        )
        self.residuals[run[row], column] = self.norm.rows(x[row] - images[row])
        if watch.smooth is not None:
            errors = watch.smooth.rows(v - images)
            limits = self.envelope.take(k, axis=0, mode="clip") + self.rounding
            _raise_to(self.peaks, run, errors[:, None] / limits)
            shown = np.isin(k, watch.shown_steps)
            self.errors[run[shown], watch.shown_steps.searchsorted(k[shown])] = errors[shown]


def _raise_to(peaks: Floats, run: Ints, values: Floats) -> None:
    """As np.maximum.at, and faster since each run's rows lie together."""
    firsts = np.flatnonzero(np.diff(run, prepend=-1))
    peaks[run[firsts]] = np.maximum(peaks[run[firsts]], np.maximum.reduceat(values, firsts))
