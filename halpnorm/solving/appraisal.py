"""What the counted transitions say about an answer: error bar, evidence and solver error."""

import warnings
from typing import Any

import numpy as np

from halpnorm.arrays import Floats
from halpnorm.errors import HalpnormWarning
from halpnorm.inference.evidence import Evidence, gather
from halpnorm.inference.intervals import sampling_error
from halpnorm.models.exact import Solution, solve_exactly
from halpnorm.solving.answer import Answer, ends, shared
from halpnorm.solving.request import Request
from halpnorm.sources.counts import Empirical
from halpnorm.sources.log import Log

_SETTLED = 0.05  # of the first residual
_STRETCHED = "One end was then moved out by the solver's error, so that it holds this answer."


class Appraisal:
    """The exact solution of the data is the yardstick for any method's answer from those data."""

    def __init__(self, empirical: Empirical, request: Request, log: Log | None = None) -> None:
        self.empirical, self._request, self._log = empirical, request, log
        self.best: Solution | None = None
        if empirical.mdp is not None:
            cap = request.settings.max_iter if request.settings.method == "model" else None
            self.best = solve_exactly(empirical.mdp, empirical.target, max_iter=cap)

    def evidence(self, solution: Solution | None, target: Floats | None) -> Evidence:
        evidence = gather(self.empirical, solution, target, self._log)
        for doubt in evidence.warnings:
            warnings.warn(doubt, HalpnormWarning, stacklevel=5)
        return evidence

    def complete(self, answer: Answer, outcome: dict[str, Any]) -> dict[str, Any]:
        """The fields of a Result. `answer` lies in the model's space or in that of all the data."""
        empirical, best, space = self.empirical, self.best, answer.space
        if best is None or outcome["diverged"]:
            fields = answer.fields() | outcome | {"evidence": self.evidence(None, None)}
            return fields if outcome["diverged"] else fields | TOO_LITTLE_DATA
        assert empirical.mdp is not None
        whole_space = space.pairs == len(empirical.pairs)
        states = np.arange(len(space.states)) if whole_space else empirical.states
        pairs = np.arange(space.pairs) if whole_space else empirical.pairs
        if space.discount == 1 and space.terminal is None:
            answer = answer.shifted(np.mean(best.values - answer.values[states], axis=0))

        optimum = Answer.of_solution(empirical.mdp.space, best, empirical.target)
        returned, policy = best, empirical.target
        if policy is None and (answer.probabilities[pairs] != optimum.probabilities).any():
            policy = np.zeros(len(pairs))
            policy[optimum.space.greedy(answer.probabilities[pairs])] = 1
            returned = solve_exactly(empirical.mdp, policy)
        earned = Answer.of_solution(optimum.space, returned, policy).headline
        own = answer.headline[states]
        solver_error = max(
            np.abs(own - optimum.headline).max(),
            (optimum.headline - earned).max(),
            (best.upper - best.lower).max(),
        )

        sampling = sampling_error(empirical, best, empirical.target, self._request.confidence)
        stretch = own - optimum.headline
        parts = sampling.low + stretch.clip(max=0), sampling.high + stretch.clip(min=0)
        low, high, error = (
            _spread(part, states, answer) for part in (*parts, sampling.standard_error)
        )
        error = error[:, 0] if space.objectives == 1 else error
        fields = answer.fields() | outcome
        if self._request.tol is None:
            fields |= self._verdict(outcome, solver_error, sampling.standard_error.max())
        return fields | {
            "gain_interval" if space.discount == 1 else "value_intervals": ends(space, low, high),
            "confidence": self._request.confidence,
            "standard_error": shared(error) if space.discount == 1 else error,
            "solver_error": float(solver_error),
            "notes": sampling.notes + [_STRETCHED] * (outcome["method"] != "model"),
            "evidence": self.evidence(returned, policy),
        }

    def _verdict(self, outcome: dict[str, Any], solver: float, sampling: float) -> dict[str, Any]:
        """With no tolerance, a method has converged when the data, and not it, set the error."""
        assert self.best is not None
        steps, share = f"{outcome['iterations']:,} steps", outcome["normalized_residual"]
        progress = f"after {steps} the residual is {share:.2g} of the first"
        errors = f"the solver's error is {solver:.2g}, against a standard error of {sampling:.2g}"
        if self._request.settings.method == "model":
            if self.best.converged:
                return {"converged": True, "message": "Solved the empirical model exactly."}
            return {"converged": False, "message": f"Not converged: after {steps} {errors}."}
        if solver <= sampling and share <= _SETTLED:
            return {"converged": True, "message": f"Converged: {progress}, and {errors}."}
        remedy = "Use more transitions, or method='model'."
        return {"converged": False, "message": f"Not converged: {progress}, and {errors}. {remedy}"}


TOO_LITTLE_DATA = {
    "converged": False,
    "message": "Too little data: no state was seen to recur, so there is no long run to speak of.",
}


def _spread(part: Floats, states: Any, answer: Answer) -> Floats:
    """To the answer's states. One that the data lack has no value, but shares a common gain."""
    common = answer.space.discount == 1 and shared(part) is not part
    full = np.full(answer.values.shape, part[0] if common else np.nan)
    full[states] = part
    return full
