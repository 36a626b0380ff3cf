"""Solving a known model: exactly, or from one simulated trajectory."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from halpnorm.geometry.registry import resolve
from halpnorm.models.exact import solve_exactly
from halpnorm.models.mdp import MDP
from halpnorm.models.problem import Problem
from halpnorm.models.tabular import Tabular, target_of
from halpnorm.solving.answer import Answer, gain_ends, value_ends
from halpnorm.solving.appraisal import Appraisal
from halpnorm.solving.course import Course
from halpnorm.solving.methods import prepare
from halpnorm.solving.request import Request
from halpnorm.solving.residuals import ModelResidual, TrueResidual, normalized, warn_of_misfit
from halpnorm.solving.result import Result
from halpnorm.solving.watch import Watch
from halpnorm.sources.chunk import Chunk
from halpnorm.sources.counts import Counts
from halpnorm.sources.sampler import Sampler, Walk


def exactly(mdp: MDP, request: Request) -> Result:
    space, target, norm = mdp.space, target_of(mdp.space, request.policy), request.norm(mdp.space)
    solution = solve_exactly(mdp, target, request.tol, request.settings.max_iter)
    measure = ModelResidual(mdp, target, solution.gain, norm)
    residual, width = measure.at(solution.q), (solution.upper - solution.lower).max()
    status = "Converged" if solution.converged else "Not converged"
    subject, ends = ("gain", gain_ends) if space.discount == 1 else ("values", value_ends)
    fields = Answer.of_solution(space, solution, target).fields()
    fields[f"{subject.rstrip('s')}_bounds"] = ends(space, solution.lower, solution.upper)
    return Result(
        **fields,
        method="exact",
        geometry=norm.name,
        converged=solution.converged,
        message=f"{status} in {solution.iterations:,} iterations: the bounds on the {subject} are "
        f"{width:.2g} apart.",
        residual=residual,
        normalized_residual=normalized(residual, measure.initial),
        residual_is_estimate=False,
        iterations=solution.iterations,
        _norm=norm,
    )


def fixed_point(problem: Problem, request: Request) -> Result:
    """`exact` for an Operator: the fixed point that it was given, or one found by least squares."""
    norm = resolve(request.geometry or problem.geometry, problem.dim, problem.block)
    measure = TrueResidual(problem, norm)
    residual = measure.at(problem.fixed_point)
    converged = residual <= (request.tol or 1e-8 * measure.initial)
    return Result(
        method="exact",
        geometry=norm.name,
        values=problem.fixed_point.copy(),
        converged=converged,
        message=f"{'Converged' if converged else 'Not converged'}: the residual is {residual:.2g}.",
        residual=residual,
        normalized_residual=normalized(residual, measure.initial),
        residual_is_estimate=False,
        iterations=0,
    )


def by_sampling(problem: Problem, request: Request) -> Result:
    norm = resolve(request.geometry or problem.geometry, problem.dim, problem.block)
    method, measure = prepare(problem, norm, request.settings), TrueResidual(problem, norm)
    if request.settings.method != "model":
        warn_of_misfit(problem, norm)
    watch = None
    if isinstance(problem, Tabular) and request.tol:
        paid = problem.mdp.rewards if problem.mdp.edge_rewards is None else problem.mdp.edge_rewards
        request = replace(request, reward_range=request.reward_range or (paid.min(), paid.max()))
        watch = Watch(problem.space, problem.target, norm, request)
    course, walk = (
        Course(method, measure, request, watch),
        Sampler.of_problem(problem).walk(request.seeds),
    )
    course.follow(_drawn(walk, course), request.budget)
    course.require_one_block()
    estimate, fields = course.outcome(measure.initial)
    fields |= {"geometry": norm.name, "residual_is_estimate": False, "_norm": norm}
    if not isinstance(problem, Tabular):
        return Result(values=estimate.x, **fields)

    counts = Counts.of_edges(problem.mdp, walk.hits)
    appraisal = Appraisal(counts.empirical(request.min_count, problem.target), request)
    answer = Answer.of_estimate(problem.space, estimate, problem.target)
    fields = appraisal.complete(answer, fields) | _bounds(problem, answer)
    return Result(**fields, _data=counts)


def _drawn(walk: Walk, course: Course) -> Iterator[Chunk]:
    """No further than the course may go, since the walk counts whatever it draws."""
    while True:
        yield walk.draw(min(walk.longest, course.room()))


def _bounds(problem: Tabular, answer: Answer) -> dict[str, Any]:
    """From Δ = TV − V. They hold both the optimum and what the answer's policy earns."""
    space, ahead = problem.space, problem.mdp.backup(answer.q, problem.target)
    least = (space.values(ahead, answer.probabilities) - answer.values).min(axis=0)
    most = (space.values(ahead, problem.target) - answer.values).max(axis=0)
    if space.discount == 1:
        return {"gain_bounds": gain_ends(space, least[np.newaxis], most[np.newaxis])}
    low, high = (answer.values + slack / (1 - space.discount) for slack in (least, most))
    return {"value_bounds": value_ends(space, low, high)}
