"""Audits of a running method. Each answer is frozen, then judged on the data that follow it."""

from dataclasses import replace
from typing import NamedTuple

from halpnorm.arrays import Floats
from halpnorm.engine.learner import Estimate
from halpnorm.geometry.contract import Norm
from halpnorm.inference.certificate import Audit, Certificate
from halpnorm.models.space import Space
from halpnorm.solving.answer import Answer
from halpnorm.solving.request import Request
from halpnorm.sources.chunk import Chunk


class _Trial(NamedTuple):
    number: int
    estimate: Estimate
    q: Floats
    audit: Audit


class Watch:
    """The j-th audit may fail with probability δ/(j(j+1)), so all hold at once, at any stop."""

    def __init__(self, space: Space, target: Floats | None, norm: Norm, request: Request) -> None:
        self._space, self._target, self._norm, self._request = space, target, norm, request
        self._trials: list[_Trial] = []  # the last two, since the newest may have no data yet

    def freeze(self, estimate: Estimate) -> None:
        answer = Answer.of_estimate(self._space, estimate, self._target)
        number = self._trials[-1].number + 1 if self._trials else 1
        trial = _Trial(number, estimate, answer.q, audit_of(answer, self._request.reward_range))
        self._trials = [*self._trials[-1:], trial]

    def admit(self, chunk: Chunk) -> None:
        """Refuse a stray reward before any of its batch is used."""
        self._trials[-1].audit.admit(chunk)

    def add(self, chunk: Chunk) -> None:
        self._trials[-1].audit.add(chunk)

    def best(self) -> tuple[Estimate, Certificate]:
        """The audited answer with the smallest certified residual."""
        certified = [(trial.estimate, self._certificate(trial)) for trial in self._trials]
        return min(certified, key=lambda pair: pair[1].residual)

    def bracket(self) -> tuple[Floats, Floats]:
        fullest = max((trial.audit for trial in self._trials), key=lambda audit: audit.transitions)
        return fullest.bracket(self._request.confidence)

    def _certificate(self, trial: _Trial) -> Certificate:
        confidence = self._request.confidence
        delta = (1 - confidence) / (trial.number * (trial.number + 1))
        return replace(trial.audit.certificate(self._norm, trial.q, delta), confidence=confidence)


def audit_of(answer: Answer, reward_range: tuple[float, float] | None) -> Audit:
    return Audit(answer.space, answer.values, answer.probabilities, answer.evaluating, reward_range)
