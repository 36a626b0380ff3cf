"""Solving as transitions arrive."""

from collections.abc import Iterable, Mapping
from operator import attrgetter
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from halpnorm.errors import InputError
from halpnorm.geometry.contract import Norm
from halpnorm.models.space import Space
from halpnorm.models.tabular import target_of
from halpnorm.solving.answer import Answer, gain_ends, value_ends
from halpnorm.solving.appraisal import Appraisal
from halpnorm.solving.counting import Counter
from halpnorm.solving.course import Course
from halpnorm.solving.methods import Settings, Unmodelled, prepare
from halpnorm.solving.request import Request
from halpnorm.solving.result import Result
from halpnorm.solving.watch import Watch
from halpnorm.sources.feed import Feed

_NOTE = (
    "The interval is asymptotic and conservative: it brackets TV − V on later data, and so covers "
    "solver and sampling error together. The residual is the method's own view, without either."
)


class Live:
    """A course with neither a model nor a log to look back on."""

    def __init__(self, space: Space, request: Request) -> None:
        if request.tol and request.reward_range is None:
            raise InputError("tol on a stream is met by a certificate, which needs reward_range.")
        self._space, self._request = space, request
        self._target, self._norm = target_of(space, request.policy), request.norm(space)
        self._watch = Watch(space, self._target, self._norm, request)
        method = prepare(Unmodelled(space, self._target), self._norm, request.settings)
        self.course = Course(method, attrgetter("residual"), request, self._watch)

    def result(self) -> Result:
        space, request, learner = self._space, self._request, self.course.learner
        estimate, fields = self.course.outcome(None)
        answer = Answer.of_estimate(space, estimate, self._target)
        fields |= {"geometry": self._norm.name, "residual_is_estimate": True, "_norm": self._norm}
        if isinstance(learner, Counter):
            appraisal = Appraisal(
                learner.counts.empirical(request.min_count, self._target), request
            )
            return Result(**appraisal.complete(answer, fields))
        if estimate.steps == 0:
            fields |= {"converged": False, "message": "Too little data: no block is complete yet."}
        low, high = self._watch.bracket()
        if space.discount == 1:
            low, high = np.fmin(low, answer.gain), np.fmax(high, answer.gain)
            fields["gain_interval"] = gain_ends(space, low, high)
        else:
            low, high = np.fmin(low, answer.values), np.fmax(high, answer.values)
            fields["value_intervals"] = value_ends(space, low, high)
        return Result(**answer.fields(), **fields, confidence=request.confidence, notes=[_NOTE])


class Stream:
    """Push transitions from your own simulator, and read the current answer at any time.

    The arguments are those of `Feed` and of `solve`. Memory is O(pairs), except under `model`.
    """

    def __init__(
        self,
        states: int | Iterable[object],
        actions: int | Iterable[object] = 1,
        *,
        discount: float = 1.0,
        available: ArrayLike | None = None,
        terminal: object = None,
        objectives: int = 1,
        method: str = "page-restart",
        geometry: str | Norm | None = None,
        policy: Any = None,
        refresh: str = "geometric",
        constants: Mapping[str, float] | None = None,
        tol: float | None = None,
        confidence: float = 0.95,
        reward_range: tuple[float, float] | None = None,
        seed: int = 0,
    ) -> None:
        self._feed = Feed(
            (), states, actions, discount=discount, available=available, terminal=terminal,
            objectives=objectives,
        )  # fmt: skip
        request = Request(
            Settings(method, refresh, constants=constants or {}), geometry, policy, tol=tol,
            confidence=confidence, reward_range=reward_range, seed=seed,
        )  # fmt: skip
        self._live = Live(self._feed.space, request)

    @property
    def done(self) -> bool:
        """Whether `tol` is certified or the run has diverged. Later pushes change nothing."""
        return self._live.course.done

    def push(
        self, state: ArrayLike, action: ArrayLike, reward: ArrayLike, next_state: ArrayLike
    ) -> None:
        """One transition, or arrays of them, which is much faster."""
        self._live.course.feed(self._feed.encode(state, action, reward, next_state))

    def result(self) -> Result:
        return self._live.result()
