"""What `solve` returns."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from halpnorm.arrays import Floats, Ints
from halpnorm.errors import InputError
from halpnorm.files import PathLike, write_csv
from halpnorm.geometry.contract import Norm
from halpnorm.inference.certificate import Certificate
from halpnorm.inference.evidence import Evidence
from halpnorm.models.space import Labels
from halpnorm.solving.answer import Answer

Figure = Any  # a float, or an array where states or objectives differ
Interval = tuple[Figure, Figure]


@dataclass(frozen=True)
class Trace:
    """The last iterate's residual along the run, measured as the result's is."""

    transitions: list[int] = field(default_factory=list)
    iterations: list[int] = field(default_factory=list)
    residuals: list[float] = field(default_factory=list)


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Result:
    """Arrays follow `states` and `actions`, and vector rewards add a last axis.

    What is unavailable or was never seen is NaN, or −1 in `policy`. Where `cost` is set, every
    figure is a cost. For an Operator, `values` is the last iterate.
    """

    method: str
    geometry: str
    discount: float | None = None
    cost: bool = False
    states: Labels = ()
    actions: Labels = ()

    values: Floats
    q: Floats | None = None
    policy: Ints | None = None  # an index into `actions`; a given policy's likeliest action
    gain: Figure = None  # at discount 1

    converged: bool
    diverged: bool = False
    message: str
    residual: float
    normalized_residual: float  # over the residual at the start
    residual_is_estimate: bool  # True when there is no model to measure it on

    # Proven, from a known model.
    gain_bounds: Interval | None = None
    value_bounds: Interval | None = None

    # Asymptotic, from data. An interval is stretched by the solver's error, so it holds the answer.
    confidence: float | None = None
    gain_interval: Interval | None = None
    value_intervals: Interval | None = None
    standard_error: Figure = None  # sampling error alone
    solver_error: float | None = None  # from the exact solution of the same data
    notes: list[str] = field(default_factory=list)
    evidence: Evidence | None = None

    certificate: Certificate | None = None  # finite-sample, when a tolerance was asked for

    iterations: int
    transitions: int = 0
    evaluations: int = 0
    constants: Mapping[str, float] = field(default_factory=dict)
    trace: Trace = field(default_factory=Trace)

    _norm: Norm | None = None
    _answer: Answer | None = None
    _data: object = None  # identifies the transitions that made the answer

    def __repr__(self) -> str:
        gain = f", gain {self.gain:.6g}" if isinstance(self.gain, float) else ""
        return f"<Result of {self.method}{gain}. {self.message}>"

    def action(self, state: object) -> object:
        """The label of the action chosen in the state with that label, or None without data."""
        label = state if isinstance(self.states, range) else str(state)
        if self.policy is None or label not in self.states:
            raise InputError(f"This result has no state {state!r}.")
        return self._action_label(self.policy[self.states.index(label)])  # type: ignore[arg-type]

    def write(self, path: PathLike) -> None:
        """Save the values and the policy by label, as CSV."""
        columns = dict(self.columns())
        write_csv(path, list(columns), zip(*columns.values(), strict=True))

    def plot(self, path: PathLike) -> None:
        from halpnorm.plots.solve import draw

        draw(self, path)

    def columns(self) -> Iterator[tuple[str, list[Any]]]:
        """The answer as a table's named columns, with None for what is unknown."""
        if self.policy is None:
            yield "coordinate", list(range(len(self.values)))
        else:
            yield "state", list(self.states)
            yield "action", [self._action_label(action) for action in self.policy]
        figures = {"value": self.values}
        if self.value_intervals:
            figures["low"], figures["high"] = self.value_intervals
        if np.shape(self.gain) == self.values.shape:
            figures["gain"] = self.gain
        for name, array in figures.items():
            for j, column in enumerate(np.atleast_2d(array.T).tolist()):
                title = f"cost_{name}" if self.cost else name
                title += f"_{j}" if array.ndim > 1 else ""
                yield title, [None if np.isnan(number) else number for number in column]
        if self.evidence:
            visits = self.evidence.visits
            yield "visits", [sum(visits.get(str(state), {}).values()) for state in self.states]

    def _action_label(self, action: int) -> object:
        return None if action < 0 else self.actions[action]
