"""What the counted transitions say about an answer: error bar, evidence and solver error."""

import warnings
from typing import Any

import numpy as np

from halpnorm.arrays import Floats
from halpnorm.errors import HalpnormWarning
from halpnorm.inference.evidence import Evidence, gather
from halpnorm.inference.intervals import SamplingError, sampling_error
from halpnorm.models.exact import Solution, solve_exactly
from halpnorm.solving.answer import Answer, gain_ends, shared, value_ends
from halpnorm.solving.request import Request
from halpnorm.sources.counts import Empirical
from halpnorm.sources.log import Log

TOO_LITTLE_DATA = {
    "converged": False,
    "message": "Too little data: no state was seen to recur, so there is no long run to speak of.",
}

_SETTLED = 0.05  # of the first residual
_NEGLIGIBLE = 1e-6  # of the largest reward, for data that have no noise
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
        same_space = space.pairs == len(empirical.pairs)
        states, pairs = (slice(None),) * 2 if same_space else (empirical.states, empirical.pairs)
        if space.discount == 1 and space.terminal is None:
            answer = answer.shifted(np.mean(best.values - answer.values[states], axis=0))
        earned, policy = self._follow(answer.probabilities[pairs])

        of_gain, of_values, notes = sampling_error(
            empirical, best, empirical.target, self._request.confidence
        )
        fields = answer.fields() | outcome
        if of_gain:
            low, high, error = _stretched(of_gain, best.gain, answer.gain, states, common=True)
            fields |= {
                "gain_interval": gain_ends(space, low, high),
                "standard_error": shared(error),
            }
            misses = abs(answer.gain[states] - best.gain), best.gain - earned.gain
        if of_values:  # where episodes end the gain is 0, and their totals are what matters
            low, high, error = _stretched(of_values, best.values, answer.values, states)
            fields |= {"value_intervals": value_ends(space, low, high), "standard_error": error}
            misses = abs(answer.values[states] - best.values), best.values - earned.values
        solver_error = float(np.max([*misses, best.upper - best.lower]))
        if self._request.tol is None:
            fields |= self._verdict(outcome, solver_error, np.nanmax(error))
        return fields | {
            "confidence": self._request.confidence,
            "solver_error": solver_error,
            "notes": notes + [_STRETCHED] * (outcome["method"] != "model"),
            "evidence": self.evidence(earned, policy),
        }

    def _follow(self, probabilities: Floats) -> tuple[Solution, Floats | None]:
        """What an answer's policy earns on the data, and that policy unless it is their best."""
        mdp, best = self.empirical.mdp, self.best
        assert mdp is not None and best is not None
        if self.empirical.target is not None or probabilities[best.choice].all():
            return best, self.empirical.target
        policy = mdp.space.greedy_policy(probabilities)
        return solve_exactly(mdp, policy), policy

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
        negligible = _NEGLIGIBLE * np.abs(self.empirical.counts.extremes).max()
        if solver <= max(sampling, negligible) and share <= _SETTLED:
            return {"converged": True, "message": f"Converged: {progress}, and {errors}."}
        remedy = "Use more transitions, or method='model'."
        return {"converged": False, "message": f"Not converged: {progress}, and {errors}. {remedy}"}


def _stretched(
    bar: SamplingError, best: Floats, own: Floats, states: Any, common: bool = False
) -> tuple[Floats, Floats, Floats]:
    """The interval about `best`, stretched to hold `own`, and the standard error, by state.

    A state that the data lack has no value, but may share a `common` gain.
    """

    def spread(part: Floats) -> Floats:
        full = np.full(own.shape, part[0] if common and shared(part) is not part else np.nan)
        full[states] = part
        return full

    off, error = own[states] - best, spread(bar.standard_error)
    low, high = spread(bar.low + off.clip(max=0)), spread(bar.high + off.clip(min=0))
    return low, high, error[:, 0] if error.shape[1] == 1 else error
