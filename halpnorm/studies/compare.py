"""Methods side by side, on shared trajectories and common transition budgets."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from importlib.metadata import version
from typing import Any

import numpy as np
from numpy.random import SeedSequence

from halpnorm.arrays import Floats, Ints
from halpnorm.engine.learner import Prepared
from halpnorm.errors import InputError, between, whole
from halpnorm.files import PathLike, write_csv
from halpnorm.geometry.registry import resolve
from halpnorm.limits import MAX_BUDGET, MAX_RUNS
from halpnorm.models.posing import pose
from halpnorm.solving.methods import Settings, prepare
from halpnorm.solving.residuals import DIVERGED_AT, TrueResidual
from halpnorm.sources.sampler import Sampler
from halpnorm.studies.runner import run_all

ARTICLE_PROBLEMS = (
    "cycle-eval-fast",
    "cycle-eval-slow",
    "cycle-control-fast",
    "cycle-control-slow",
)
ARTICLE_METHODS = ("block", "page")
_SMALLEST_BUDGET = 500


@dataclass(frozen=True, eq=False)
class Curve:
    """One method on one problem. Residuals are true, normalised, and of the last iterate."""

    problem: str
    method: str
    geometry: str
    constants: Mapping[str, float]
    residuals: Floats  # (runs, budgets)
    lower_quartile: Floats
    median: Floats
    upper_quartile: Floats
    transitions_to_target: Floats  # for each run; inf where it never got there
    median_transitions: float  # inf when half of the runs or more never got there
    reached: int
    diverged: int  # at any of the budgets


@dataclass(frozen=True, eq=False)
class Comparison:
    budgets: Ints
    target: float
    runs: int
    seed: int
    versions: Mapping[str, str]
    curves: Sequence[Curve]

    def curve(self, problem: str, method: str) -> Curve:
        return {(curve.problem, curve.method): curve for curve in self.curves}[problem, method]

    def write(self, path: PathLike) -> None:
        """A tidy CSV, with a row for each problem, method, run and budget."""
        header = ["problem", "method", "geometry", "constants", "seed", "run", "transitions"]
        write_csv(path, [*header, "normalized_residual", *self.versions], self._rows())

    def _rows(self) -> Iterator[list[object]]:
        for curve in self.curves:
            constants = " ".join(f"{name}={value:g}" for name, value in curve.constants.items())
            setting = [curve.problem, curve.method, curve.geometry, constants, self.seed]
            for run, residuals in enumerate(curve.residuals.tolist()):
                for budget, residual in zip(self.budgets.tolist(), residuals, strict=True):
                    yield [*setting, run, budget, residual, *self.versions.values()]

    def plot(self, path: PathLike) -> None:
        from halpnorm.plots.compare import draw

        draw(self, path)


def compare(
    sources: Any = ARTICLE_PROBLEMS,
    methods: Sequence[str] = ARTICLE_METHODS,
    *,
    geometry: Any = None,
    budget: int = 2_048_000,
    runs: int = 20,
    target: float = 0.05,
    resolution: int = 8,
    seed: int = 0,
    workers: int | None = None,
    executor: Executor | None = None,
    progress: Callable[[int, int], None] | None = None,
) -> Comparison:
    """Run every method on the same trajectories of every problem. The defaults are the article's.

    `sources` is a model, a list of them, or a mapping from titles to them. A method is a name, then
    any of `solve`'s options or constants, as in "page:refresh=coin:c1=0.02". The residual is read
    at `resolution` budgets in each doubling.
    """
    budgets = _budgets(whole("budget", budget, high=MAX_BUDGET), whole("resolution", resolution))
    runs, target = whole("runs", runs, high=MAX_RUNS), between("target", target, 0, np.inf)
    names = [methods] if isinstance(methods, str) else list(dict.fromkeys(methods))
    settings = [_parse(name) for name in names]
    races = {}
    for title, source in _titled(sources).items():
        problem = pose(source)
        norm = resolve(geometry or problem.geometry, problem.dim, problem.block)
        entrants = [prepare(problem, norm, setting) for setting in settings]
        race = _Race(Sampler.of_problem(problem), entrants, TrueResidual(problem, norm), budgets)
        races[title] = norm.name, race
    if not races or not names:
        raise InputError("compare needs at least one source and one method.")

    curves: list[Curve] = []

    def report(done: int, _: int) -> None:
        if progress:
            progress(len(curves) // len(names) * runs + done, len(races) * runs)

    for title, (norm_name, race) in races.items():
        results = run_all(
            race, runs, seed=seed, workers=workers, executor=executor, progress=report
        )
        for name, entrant, residuals in zip(
            names, race.entrants, np.stack(results, 1), strict=True
        ):
            summary = _summary(residuals, budgets, target)
            curves.append(Curve(title, name, norm_name, entrant.constants, residuals, *summary))
    versions = {package: version(package) for package in ("halpnorm", "numba", "numpy")}
    return Comparison(budgets, target, runs, seed, versions, curves)


@dataclass(frozen=True)
class _Race:
    sampler: Sampler
    entrants: Sequence[Prepared]
    residual: TrueResidual
    budgets: Ints

    def __call__(self, seed: SeedSequence) -> Floats:
        walk = self.sampler.walk(seed)
        learners = [entrant.start(seed) for entrant in self.entrants]
        residuals = np.empty((len(learners), len(self.budgets)))
        for column, stretch in enumerate(np.diff(self.budgets, prepend=0).tolist()):
            for chunk in walk.chunks(stretch):
                for learner in learners:
                    learner.feed(chunk)
            residuals[:, column] = [self.residual(learner.estimate()) for learner in learners]
        return residuals / (self.residual.initial or 1.0)


def _budgets(budget: int, resolution: int) -> Ints:
    doublings = max(0.0, np.log2(budget / _SMALLEST_BUDGET))
    halvings = np.arange(int(doublings * resolution) + 1) / resolution
    return np.unique(np.rint(budget / 2**halvings).astype(np.int64))


def _summary(
    residuals: Floats, budgets: Ints, target: float
) -> tuple[Floats, Floats, Floats, Floats, float, int, int]:
    # A diverged run's inf would turn an interpolated quartile into NaN.
    lower, upper = np.quantile(residuals, [0.25, 0.75], axis=0, method="nearest")
    arrivals = np.where(residuals <= target, budgets, np.inf).min(axis=1)
    reached = int(np.isfinite(arrivals).sum())
    diverged = int((residuals > DIVERGED_AT).any(axis=1).sum())
    median = np.median(residuals, axis=0)
    return lower, median, upper, arrivals, float(np.median(arrivals)), reached, diverged


def _titled(sources: Any) -> Mapping[str, Any]:
    if isinstance(sources, Mapping):
        return sources
    listed = sources if isinstance(sources, list | tuple) else [sources]
    return {s if isinstance(s, str) else f"problem {i}": s for i, s in enumerate(listed, 1)}


def _parse(method: str) -> Settings:
    name, *pairs = method.split(":")
    options: dict[str, Any] = {}
    constants: dict[str, float] = {}
    for pair in pairs:
        key, _, value = pair.partition("=")
        if key in ("refresh", "oracle", "schedule"):
            options[key] = value
            continue
        try:
            (options if key in ("accuracy", "max_iter") else constants)[key] = float(value)
        except ValueError:
            raise InputError(f"In {method!r}, {pair!r} should be NAME=NUMBER.") from None
    return Settings(name, constants=constants, **options)
