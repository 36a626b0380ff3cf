"""Every method that samples, by name. A new estimator is a function here and a line in METHODS.

The default constants are heuristics, in units that the chain sets. bench/tune.py checks them.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple, TypeVar

import numpy as np

from halpnorm.arrays import Floats
from halpnorm.engine import oracles
from halpnorm.engine.contract import Oracle, Schedule
from halpnorm.engine.halpern import Halpern
from halpnorm.engine.learner import Prepared
from halpnorm.engine.q_learning import QLearning
from halpnorm.engine.schedules import Polynomial, Restarts
from halpnorm.errors import InputError, between, one_of, whole
from halpnorm.geometry.contract import Norm
from halpnorm.models.operator import Operator
from halpnorm.models.problem import Problem
from halpnorm.models.space import Space
from halpnorm.models.tabular import Tabular
from halpnorm.solving.counting import Counting

_LAZY = 1 / 3


class Unmodelled(NamedTuple):
    """A log or a stream: pairs and a target policy, with no stationary law and no gain."""

    space: Space
    target: Floats | None

    @property
    def dim(self) -> int:
        return self.space.dim

    @property
    def return_time(self) -> float:
        return self.space.pairs

    @property
    def cover_time(self) -> float:
        return self.space.pairs


Task = Problem | Unmodelled


@dataclass(frozen=True)
class Settings:
    """A method's name and options, as `solve` takes them."""

    method: str = "page"
    refresh: str = "geometric"
    oracle: str | None = None
    schedule: str = "anytime"
    accuracy: float | None = None
    constants: Mapping[str, float] = field(default_factory=dict)
    max_iter: int | None = None

    def __post_init__(self) -> None:
        one_of("method", self.method, METHODS)
        one_of("refresh", self.refresh, ("geometric", "coin"))
        one_of("oracle", self.oracle or "visits", ("weighted", "visits"))
        one_of("schedule", self.schedule, ("anytime", "fixed-target", "theory"))
        if self.schedule != "anytime" and self.method not in ("block", "page"):
            raise InputError(
                f"schedule={self.schedule!r} is for block and page, not {self.method}."
            )
        if (self.schedule == "fixed-target") != (self.accuracy is not None):
            raise InputError("schedule='fixed-target' and accuracy, its target, go together.")


def prepare(task: Task, norm: Norm, settings: Settings) -> Prepared:
    return METHODS[settings.method](task, norm, settings)


def block(task: Task, norm: Norm, settings: Settings) -> Halpern:
    lengths = Polynomial(_shortest(task) / 2, c1=7e-7 * _unit(task), power=2.0)
    if settings.schedule == "fixed-target":
        raise InputError("schedule='fixed-target' is for page, not block.")
    if settings.schedule == "theory":
        lengths = _theory(task, norm, power=2.0)
    return _halpern(task, norm, settings, _adjusted(lengths, settings).schedule("always"))


def page(task: Task, norm: Norm, settings: Settings) -> Halpern:
    c1 = 2.5e-5 * _unit(task)
    lengths = Polynomial(_shortest(task), c1, c2=c1 / 10, c3=c1 / 10, balance=0.5)
    if settings.schedule == "theory":
        lengths = _theory(task, norm, power=1.5)
    if settings.schedule == "fixed-target":
        lengths, steps = _fixed_target(
            _known(task, "fixed-target"), norm.working, settings.accuracy
        )
        settings = replace(settings, max_iter=min(steps, settings.max_iter or steps))
    schedule = _adjusted(lengths, settings).schedule(settings.refresh)
    eta = 0.5 if norm.working.inner_product else 1.0  # Hilbert or Banach
    return _halpern(task, norm, settings, schedule, eta)


def page_restart(task: Task, norm: Norm, settings: Settings) -> Halpern:
    if settings.oracle == "weighted":
        raise InputError(
            "page-restart knows no stationary law, so it cannot use oracle='weighted'."
        )
    coordinates = task.dim if isinstance(task, Operator) else _tabular(task, settings).space.pairs
    schedule = _adjusted(Restarts(shortest=coordinates), settings).schedule()
    return _halpern(task, norm, replace(settings, oracle="visits"), schedule)


def krasnoselskii_mann(task: Task, norm: Norm, settings: Settings) -> Halpern:
    """x ← (x + v)/2, with no anchor, on fresh blocks that grow."""
    lengths = _adjusted(
        Polynomial(_shortest(task) / 4, c1=0.007 * _unit(task), power=1.0), settings
    )
    method = _halpern(task, norm, settings, lengths.schedule("always"), eta=0.5)
    return replace(method, anchored=False)


class _StepSizes(NamedTuple):
    horizon: float = 8.0
    gain_rate: float = 3.0


def q_learning(task: Task, norm: Norm, settings: Settings) -> QLearning:
    tabular = _tabular(task, settings)
    if tabular.space.objectives > 1:
        raise InputError("q-learning takes one reward, not a vector.")
    anchor = tabular.anchor if isinstance(tabular, Tabular) else np.zeros(tabular.dim)
    return QLearning(tabular.space, tabular.target, anchor, *_adjusted(_StepSizes(), settings))


def model(task: Task, norm: Norm, settings: Settings) -> Counting:
    tabular = _tabular(task, settings)
    if settings.constants:
        raise InputError("model has no constants to set.")
    return Counting(tabular.space, tabular.target)


METHODS: dict[str, Callable[[Task, Norm, Settings], Prepared]] = {
    "block": block,
    "page": page,
    "page-restart": page_restart,
    "model": model,
    "q-learning": q_learning,
    "km": krasnoselskii_mann,
}


def _unit(task: Task) -> float:
    """Rare visits make noise. An Operator gets more, since a rotation never forgets an error."""
    return task.return_time**1.5 * (50 if isinstance(task, Operator) else 1)


def _shortest(task: Task) -> float:
    """A shorter weighted block is an expansive map in some coordinate, and runs diverge."""
    return (2 + math.log(task.dim)) * task.cover_time


def _tabular(task: Task, settings: Settings) -> Tabular | Unmodelled:
    if not isinstance(task, Tabular | Unmodelled):
        raise InputError(f"{settings.method} needs states and actions, which an Operator lacks.")
    return task


_Constants = TypeVar("_Constants", Polynomial, Restarts, _StepSizes)
_MAY_BE_ZERO = ("c2", "c3", "scale", "balance", "caution")


def _adjusted(defaults: _Constants, settings: Settings) -> _Constants:
    for name, value in settings.constants.items():
        one_of(f"{settings.method} constant", name, defaults._fields)
        if value != 0 or name not in _MAY_BE_ZERO:
            between(name, value, 0, 1e18)
    return defaults._replace(**settings.constants)


def _wants_weighted(problem: Tabular, settings: Settings, hilbert: bool) -> bool:
    """By default, only where it is safe.

    At η = 1 a weighted block amplifies values that alternate, unless self-loops damp them. And it
    takes 1/(1 − γ) steps to find the level of discounted values, which visit means read off.
    """
    if settings.oracle:
        return settings.oracle == "weighted"
    if settings.schedule == "theory" or hilbert:
        return True
    return problem.space.discount == 1 and problem.laziness >= _LAZY


def _halpern(
    task: Task, norm: Norm, settings: Settings, schedule: Schedule, eta: float = 1.0
) -> Halpern:
    oracle: Callable[[], Oracle]
    anchor, centred = np.zeros(task.dim), False
    hilbert = eta < 1 and norm.working.inner_product
    if isinstance(task, Operator):
        oracle, anchor = partial(oracles.custom, task.oracle, len(task.law), task.dim), task.anchor
    elif isinstance(task, Tabular) and _wants_weighted(task, settings, hilbert):
        oracle = partial(oracles.weighted, task.space, task.target, task.pair_law, task.gain)
        anchor, centred = task.anchor, norm.working.ignores_constants
    elif settings.oracle == "weighted":
        raise InputError("oracle='weighted' needs a model's stationary law and gain. Use 'visits'.")
    else:
        tabular = _tabular(task, settings)
        oracle, centred = partial(oracles.visit_means, tabular.space, tabular.target), True
    return Halpern(
        oracle=oracle,
        schedule=schedule,
        norm=norm.working,
        eta=eta,
        anchor=anchor,
        centred=centred,
        max_steps=0 if settings.max_iter is None else whole("max_iter", settings.max_iter),
    )


def _known(task: Task, schedule: str) -> Problem:
    if isinstance(task, Unmodelled):
        raise InputError(
            f"schedule={schedule!r} takes its constants from a model, and there is none."
        )
    return task


def _fixed_target(problem: Problem, norm: Norm, accuracy: Any) -> tuple[Polynomial, int]:
    """Lengths for ε_k ∝ ε/√(k+1), and the N at which the Hilbert bound's 4D/(N + 2) reaches ε."""
    if not norm.inner_product:
        raise InputError(f"schedule='fixed-target' needs an inner-product norm, not {norm.name}.")
    target, start = between("accuracy", accuracy, 1e-100, np.inf), problem.anchor
    fall, steps = (
        norm(start - problem.apply(start)) / target,
        4 * norm(start - problem.fixed_point) / target,
    )
    c1 = problem.cover_time * fall**2 / 10
    lengths = Polynomial(_shortest(problem), c1, c2=c1 / 10, c3=math.sqrt(c1) / 10, power=0.5)
    return lengths, max(1, math.ceil(min(steps, 1e15)) - 2)


def _theory(task: Task, norm: Norm, power: float) -> Polynomial:
    """The worst-case lengths for ε_k = D/(k+1)^power."""
    from halpnorm.analysis.constants import theory_constants

    factor, c_b, c_v, variance, lipschitz, distance = theory_constants(_known(task, "theory"), norm)
    distance = distance or 1.0  # the anchor is a fixed point already, and any scale will do
    lengths = Polynomial(
        shortest=1.0,
        c1=factor * c_v * variance / distance**2,
        c2=factor * c_v * lipschitz**2,
        c3=c_b * lipschitz,
        power=power,
        lag=4.0,
        scale=distance,
    )
    if not np.isfinite(lengths).all():
        raise InputError(
            f"The theory's constants are infinite in {norm.name}: see `halpnorm check`."
        )
    return lengths
