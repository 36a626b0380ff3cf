"""The high-probability bounds of a known problem, against many independent runs."""

from collections.abc import Iterable
from concurrent.futures import Executor
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.random import SeedSequence
from numpy.typing import ArrayLike

from halpnorm.analysis.constants import Noise
from halpnorm.arrays import Floats
from halpnorm.errors import InputError, between, one_of, whole
from halpnorm.geometry.contract import Norm
from halpnorm.geometry.registry import resolve
from halpnorm.limits import MAX_BUDGET, MAX_RUNS
from halpnorm.models.posing import pose
from halpnorm.models.problem import Problem
from halpnorm.studies.runner import Progress, worker_count
from halpnorm.studies.tails_block import BlockStudy, study_block
from halpnorm.studies.tails_dimension import DimensionStudy, study_dimensions
from halpnorm.studies.tails_page import EstimatorStudy, PageStudy, ResidualStudy, Stability
from halpnorm.studies.tails_plan import Plan
from halpnorm.studies.tails_verdicts import CONTROL, VIOLATED, Tail

LEVELS = ("block", "estimator", "residual", "dimension")
DELTAS = (0.1, 0.05, 0.01, 0.001)
RUNS, BUDGET, LENGTH = 4_000, 128_000, 1_000


@dataclass(frozen=True)
class TailsReport:
    """A level that was not asked for is None or empty."""

    geometry: str
    dim: int
    runs: int
    budget: int
    length: int
    seed: int
    deltas: tuple[float, ...]
    block: BlockStudy | None = None
    estimator: list[EstimatorStudy] = field(default_factory=list)
    residual: list[ResidualStudy] = field(default_factory=list)
    stability: list[Stability] = field(default_factory=list)
    dimension: list[DimensionStudy] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def ok(self) -> bool:
        """No bound was found violated, the control aside."""
        studies: list[Any] = [*self.estimator, *self.residual, *self.dimension]
        claims = [tail for study in studies for tail in study.tails]
        if self.block:
            tails = self.block.tails + self.block.stopped_tails
            claims += [*self.block.moments, *(tail for tail in tails if tail.status != CONTROL)]
        return all(claim.verdict != VIOLATED for claim in claims)

    @property
    def headline_delta(self) -> float:
        """The δ of summaries: the one nearest to 1%."""
        return min(self.deltas, key=lambda delta: abs(np.log(delta / 0.01)))

    def __str__(self) -> str:
        parts = [("block", self.block.tails)] if self.block else []
        parts += [(s.refresh, s.tails) for s in self.estimator]
        parts += [(s.refresh, s.tails) for s in self.residual if s.budget == self.budget]
        parts += [(f"dim {s.dim:,}", s.tails) for s in self.dimension[-1:]]
        delta = self.headline_delta
        lines = [_line(where, t) for where, tails in parts for t in tails if t.delta == delta]
        title = f"{self.runs:,} runs in {self.geometry}, at delta = {delta:g}"
        return "\n".join([title, *lines, *self.notes])


def tails(
    source: Any,
    *,
    geometry: str | Norm | None = None,
    runs: int = RUNS,
    budget: int = BUDGET,
    levels: str | Iterable[str] = LEVELS,
    deltas: float | Iterable[float] = DELTAS,
    length: int = LENGTH,
    point: ArrayLike | None = None,
    ball: float | None = None,
    policy: Any = None,
    behavior: Any = None,
    seed: int = 0,
    workers: int | None = None,
    executor: Executor | None = None,
    progress: Progress | None = None,
) -> TailsReport:
    """Set each bound, computed from the model alone, against `runs` independent runs.

    levels   "block": the mean of `length` samples at `point`, by default the anchor
             "estimator", "residual": runs of PAGE on `budget` transitions
             "dimension": the growth of a block's error with the dimension
    deltas   the failure probabilities to test
    ball     the radius about the fixed point in which PAGE is assumed to stay; by default
             twice the anchor's distance

    The numbers depend on the seed, and not on the levels, the workers or the executor.
    """
    runs, budget = whole("runs", runs, 2, MAX_RUNS), whole("budget", budget, 1, MAX_BUDGET)
    length, seed = whole("length", length, 1, MAX_BUDGET), whole("seed", seed, 0)
    wanted = {one_of("level", level, LEVELS) for level in _several("levels", levels)}
    risks = {between("delta", delta, 1e-15, 1) for delta in _several("deltas", deltas)}
    radius = None if ball is None else between("ball", ball, 0, np.inf)
    problem = pose(source, policy, behavior)
    norm = resolve(problem.geometry if geometry is None else geometry, problem.dim, problem.block)
    noise, x = Noise(problem, norm), _point(problem, point)
    report = TailsReport(
        norm.name, problem.dim, runs, budget, length, seed, tuple(sorted(risks, reverse=True))
    )

    def plan(stream: int) -> Plan:
        root = SeedSequence(seed, spawn_key=(stream,))
        return Plan(runs, report.deltas, root, worker_count(workers), executor, progress)

    unbounded = False
    if wanted & {"estimator", "residual"}:  # first, as it alone can still refuse the input
        study = PageStudy(noise, norm, budget, radius, "estimator" in wanted, plan(1))
        unbounded = study.smooth is None
        report = replace(
            report,
            estimator=study.estimator() if "estimator" in wanted else [],
            residual=study.residual() if "residual" in wanted else [],
            stability=study.stability(),
        )
    if "block" in wanted:
        report = replace(report, block=study_block(noise, norm, x, length, plan(0)))
    if "dimension" in wanted:
        report = replace(report, dimension=study_dimensions(noise.chain, length, plan(2)))
    return replace(report, notes=_notes(report, norm, unbounded))


def _several(what: str, given: Any) -> list[Any]:
    items = list(given) if np.iterable(given) and not isinstance(given, str) else [given]
    if not items:
        raise InputError(f"{what} is empty.")
    return items


def _point(problem: Problem, point: ArrayLike | None) -> Floats:
    x = np.asarray(problem.anchor if point is None else point)
    if x.dtype.kind not in "iuf" or x.size != problem.dim or not np.isfinite(x).all():
        raise InputError(f"point must be {problem.dim:,} finite numbers.")
    return x.astype(float).ravel()


def _notes(report: TailsReport, norm: Norm, unbounded: bool) -> list[str]:
    notes = []
    if np.isinf(norm.variance_factor):
        notes.append(
            f"No smooth norm is proven equivalent to {norm.name}, so there is no envelope and no "
            "bound on the residual. Declare the norm's bounds against another."
        )
    elif unbounded:
        notes.append(
            f"The same-sample constant is infinite in {norm.name}, so there is no envelope and no "
            "bound on the residual. See `halpnorm check`."
        )
    if report.block and all(tail.name != "Chernoff" for tail in report.block.tails):
        notes.append("The problem is too large for the Chernoff radius, which is left out.")
    return notes


def _line(where: str, tail: Tail) -> str:
    remarks = tail.status + ", vacuous" * tail.vacuous
    return (
        f"  {where + ' ' + tail.name:<24} bound {tail.bound:<9.3g} quantile {tail.quantile:<9.3g} "
        f"{tail.verdict} ({remarks})"
    )
