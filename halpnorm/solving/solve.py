"""The one verb: `solve` sends a source to the route that suits it."""

import os
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from halpnorm.errors import InputError, one_of
from halpnorm.geometry.contract import Norm
from halpnorm.models.builtin import PROBLEMS
from halpnorm.models.loading import is_model, load_model
from halpnorm.models.mdp import MDP
from halpnorm.models.posing import pose
from halpnorm.models.problem import Problem
from halpnorm.solving import from_model
from halpnorm.solving.from_log import from_log
from halpnorm.solving.methods import METHODS, Settings
from halpnorm.solving.request import Request
from halpnorm.solving.result import Result
from halpnorm.solving.stream import Live
from halpnorm.sources.feed import Feed
from halpnorm.sources.log import Log

DEFAULT_BUDGET = 10**6
BUDGET_FOR_TOL = 10**9


def solve(
    source: Any,
    *,
    method: str | None = None,
    geometry: str | Norm | None = None,
    budget: int | None = None,
    policy: Any = None,
    behavior: Any = None,
    tol: float | None = None,
    confidence: float = 0.95,
    reward_range: tuple[float, float] | None = None,
    min_count: int = 1,
    max_iter: int | None = None,
    refresh: str = "geometric",
    oracle: str | None = None,
    schedule: str = "anytime",
    accuracy: float | None = None,
    constants: Mapping[str, float] | None = None,
    seed: int = 0,
    progress: Callable[[int, int], None] | None = None,
) -> Result:
    """Find the best policy of a model, a log or a Feed, or evaluate `policy`.

    method        exact (the default for a model), page-restart (a model with a budget, a Feed),
                  model (a log), page, block, q-learning or km
    geometry      a name from `list_norms`, or a Norm
    budget        the most transitions to read
    behavior      the policy that a simulated trajectory follows; uniform by default
    tol           for exact, the width of the bounds. Otherwise the residual at which to stop, which
                  a simulated MDP or a Feed certifies with probability `confidence`
    reward_range  (lowest, highest), which a Feed needs for that
    min_count     pairs seen fewer times are left out of the empirical model
    max_iter      the most steps to take
    refresh       geometric or coin
    oracle        weighted, which needs a model, or visits; by default the chain decides
    schedule      anytime, theory, or fixed-target with its `accuracy`
    constants     overrides for the method's constants, which the result lists
    progress      called with the transitions read so far, and their total
    """
    source = open_source(source)
    known = isinstance(source, MDP | Problem)
    if method is None:
        sampled = budget is not None or isinstance(source, Feed)
        method = "model" if isinstance(source, Log) else "page-restart" if sampled else "exact"
    exact = one_of("method", method, ["exact", *METHODS]) == "exact"
    if exact and not known:
        raise InputError("exact needs a known model. On data, use method='model'.")
    if behavior is not None and (exact or not known):
        raise InputError("behavior applies only when a trajectory is simulated. Give a budget.")
    if isinstance(source, MDP) and min_count != 1:
        raise InputError("min_count applies to a log. To try it on a model, simulate one.")
    settings = Settings(
        "model" if exact else method, refresh, oracle, schedule, accuracy, constants or {}, max_iter
    )
    request = Request(
        settings, geometry, policy, budget, tol, confidence, reward_range, min_count, seed, progress
    )

    if isinstance(source, Log):
        return from_log(source, request)
    if isinstance(source, Feed):
        live = Live(source.space, request)
        live.course.follow(source.chunks(), request.budget)
        return live.result()
    if exact and isinstance(source, MDP):
        return from_model.exactly(source, request)
    problem = pose(source, policy, behavior)
    if exact:
        return from_model.fixed_point(problem, request)
    if budget is None:
        request = replace(request, budget=BUDGET_FOR_TOL if tol or accuracy else DEFAULT_BUDGET)
    return from_model.by_sampling(problem, request)


def open_source(source: Any, discount: float | None = None, **columns: Any) -> Any:
    """Names, paths and data frames become the model or the log that they stand for."""
    if isinstance(source, MDP | Problem | Log | Feed):
        return source
    if isinstance(source, str | os.PathLike):
        if is_model(source):
            return load_model(source, discount)
        if not os.path.exists(source) and not os.path.splitext(source)[1]:
            one_of("file or problem", str(source), PROBLEMS)
    from halpnorm.sources.reading import read_log  # DuckDB is slow to import

    return read_log(source, 1.0 if discount is None else discount, **columns)
