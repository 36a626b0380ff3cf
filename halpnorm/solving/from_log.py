"""Solving from recorded transitions, with no model to check against."""

from dataclasses import replace
from typing import Any

import numpy as np

from halpnorm.models.tabular import default_geometry, target_of
from halpnorm.solving.answer import Answer
from halpnorm.solving.appraisal import TOO_LITTLE_DATA, Appraisal
from halpnorm.solving.course import Course
from halpnorm.solving.methods import Unmodelled, prepare
from halpnorm.solving.request import Request
from halpnorm.solving.residuals import ModelResidual, normalized
from halpnorm.solving.result import Result
from halpnorm.sources.log import Log


def from_log(log: Log, request: Request) -> Result:
    """Residuals are those on the log's empirical model."""
    recorded = log.recorded.transitions
    if request.budget is not None and request.budget < recorded:
        log = log.split(request.budget / recorded)[0]
    target = target_of(log.space, request.policy) if len(log) else None
    appraisal = Appraisal(log.empirical(request.min_count, target), request, log)
    empirical = appraisal.empirical
    mdp, best, target = empirical.mdp, appraisal.best, empirical.target
    if mdp is None or best is None:
        return _nothing(log, request, appraisal)

    space, norm = mdp.space, request.norm(mdp.space)
    measure = ModelResidual(mdp, target, best.gain, norm)
    method = prepare(Unmodelled(space, target), norm, request.settings)
    fields: dict[str, Any]
    if request.settings.method == "model":
        answer, residual = Answer.of_solution(space, best, target), measure.at(best.q)
        met = best.converged and residual <= (request.tol or np.inf)
        fields = {
            "method": "model",
            "converged": met,
            "diverged": False,
            "message": f"{'Converged' if met else 'Not converged'}: the residual on the empirical "
            f"model is {residual:.2g}.",
            "residual": residual,
            "normalized_residual": normalized(residual, measure.initial),
            "certificate": None,
            "iterations": best.iterations,
            "transitions": empirical.counts.transitions,
        }
    else:
        course = Course(method, measure, request)
        course.follow(log.chunks(empirical), empirical.counts.transitions)
        if request.budget is not None:
            course.require_one_block()
        estimate, fields = course.outcome(measure.initial)
        if estimate.steps == 0:
            cause = f"one block needs {estimate.wanted:,} transitions. Use method='model'"
            return replace(_nothing(log, request, appraisal), message=f"Too little data: {cause}.")
        answer = Answer.of_estimate(space, estimate, target)
    fields = appraisal.complete(answer, fields)
    return Result(
        **fields, geometry=norm.name, residual_is_estimate=True, _norm=norm, _data=log.recorded
    )


def _nothing(log: Log, request: Request, appraisal: Appraisal) -> Result:
    space = log.recorded.space
    geometry = request.geometry or default_geometry(space)
    fields: dict[str, Any] = dict(TOO_LITTLE_DATA)
    unknown = "gain_interval" if space.discount == 1 else "value_intervals"
    fields[unknown] = (-np.inf, np.inf) if space.discount == 1 else (np.empty(0), np.empty(0))
    return Result(
        **fields,
        method=request.settings.method,
        geometry=geometry if isinstance(geometry, str) else geometry.name,
        discount=space.discount,
        cost=space.cost,
        actions=space.actions,
        values=np.empty(0),
        q=np.empty((0, len(space.actions))),
        policy=np.empty(0, np.int64),
        gain=np.nan if space.discount == 1 else None,
        confidence=request.confidence,
        residual=np.nan,
        normalized_residual=np.nan,
        residual_is_estimate=True,
        iterations=0,
        transitions=log.recorded.transitions,
        evidence=appraisal.evidence(None, None),
    )
