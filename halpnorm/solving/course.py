"""A learner's course along a trajectory: its trace, its audits and when it stops."""

import math
from collections.abc import Callable, Iterable
from typing import Any

from halpnorm.engine.learner import Estimate, Prepared
from halpnorm.errors import InputError
from halpnorm.inference.certificate import Certificate
from halpnorm.solving.request import Request
from halpnorm.solving.residuals import DIVERGED_AT, normalized
from halpnorm.solving.result import Trace
from halpnorm.solving.watch import Watch
from halpnorm.sources.chunk import Chunk

_SPACING = 2**0.25


class Course:
    """Checkpoints fall at fixed counts of transitions, so the chunks' sizes change nothing.

    With a `watch`, a tolerance is met by a certificate. Without one, it is met by `measure`.
    """

    def __init__(
        self,
        method: Prepared,
        measure: Callable[[Estimate], float],
        request: Request,
        watch: Watch | None = None,
    ) -> None:
        self.learner, self.trace = method.start(request.seeds), Trace()
        self._constants, self._measure, self._request = method.constants, measure, request
        self.watch, self.transitions, self.met = watch, 0, False
        start = self.learner.estimate()
        self._checkpoint = self._next_audit = max(16, len(start.x))
        if watch:
            watch.freeze(start)

    @property
    def done(self) -> bool:
        return self.met or self.transitions == self._request.budget or not self.learner.running

    def follow(self, chunks: Iterable[Chunk], total: int | None) -> None:
        for chunk in chunks:
            self.feed(chunk)
            if self._request.progress and total:
                self._request.progress(self.transitions, total)
            if self.done:
                return

    def feed(self, chunk: Chunk) -> None:
        if self.watch:
            self.watch.admit(chunk)
        while chunk.size and not self.done:
            room = self.room()
            piece, chunk = chunk.part(0, room), chunk.part(room)
            if self.watch:
                self.watch.add(piece)
            self.learner.feed(piece)
            self.transitions += piece.size
            if self.transitions == self._checkpoint:
                self._take_stock()

    def room(self) -> int:
        """How many transitions can be taken before the run might stop."""
        return min(self._checkpoint, self._request.budget or self._checkpoint) - self.transitions

    def _take_stock(self) -> None:
        self._checkpoint = math.ceil(_SPACING * self._checkpoint)
        estimate, tol = self.learner.estimate(), self._request.tol
        if estimate.steps:
            self._note(self.trace, estimate)
        if tol and self.watch:
            self.met = self.watch.best()[1].residual <= tol
        elif tol and estimate.steps:
            self.met = self.trace.residuals[-1] <= tol
        if self.watch and self.transitions >= self._next_audit and not self.met:
            self.watch.freeze(estimate)
            self._next_audit = 2 * self.transitions

    def _note(self, trace: Trace, estimate: Estimate) -> None:
        if trace.transitions[-1:] != [estimate.transitions]:
            trace.transitions.append(estimate.transitions)
            trace.iterations.append(estimate.steps)
            trace.residuals.append(self._measure(estimate))

    def require_one_block(self) -> None:
        estimate = self.learner.estimate()
        if estimate.steps == 0 and estimate.transitions < estimate.wanted:
            raise InputError(
                f"{estimate.transitions:,} transitions are too few for one block: the first needs "
                f"{estimate.wanted:,}. Raise the budget, or use method='model'."
            )

    def outcome(self, initial: float | None) -> tuple[Estimate, dict[str, Any]]:
        """The answer to return, and the fields of a Result that tell how it was reached.

        With no `initial` residual, the largest in the trace stands for it.
        """
        last = estimate = self.learner.estimate()
        trace = Trace(*(list(column) for column in vars(self.trace).values()))
        self._note(trace, last)
        residual, certificate = trace.residuals[-1], None
        if self._request.tol and self.watch:
            estimate, certificate = self.watch.best()
            residual = self._measure(estimate)
        share = normalized(residual, max(trace.residuals) if initial is None else initial)
        diverged = bool(last.diverged or (share > DIVERGED_AT and initial))
        converged, message = self._verdict(last, residual, diverged, certificate)
        return estimate, {
            "method": self._request.settings.method,
            "converged": converged,
            "diverged": diverged,
            "message": message,
            "residual": residual,
            "normalized_residual": share,
            "certificate": certificate,
            "iterations": estimate.steps,
            "transitions": last.transitions,
            "evaluations": last.evaluations,
            "constants": self._constants,
            "trace": trace,
        }

    def _verdict(
        self, last: Estimate, residual: float, diverged: bool, certificate: Certificate | None
    ) -> tuple[bool, str]:
        tol, spent = self._request.tol, f"{last.transitions:,} transitions"
        if diverged:
            return False, (
                f"Diverged within {spent}. Use longer blocks (the constant 'shortest'), or a "
                "geometry in which the map is non-expansive."
            )
        if tol is None:
            return (
                False,
                f"Stopped after {last.steps:,} steps and {spent}, with no tolerance to meet.",
            )
        reached = residual if certificate is None else certificate.residual
        kind = "residual" if certificate is None else "certified residual"
        if reached <= tol:
            return True, f"Converged: the {kind} is {reached:.3g} ≤ {tol:g}, after {spent}."
        return False, (
            f"Not converged: the {kind} is {reached:.3g}, above {tol:g}, after {spent}. "
            "It needs more transitions."
        )
