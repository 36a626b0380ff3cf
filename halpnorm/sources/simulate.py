"""A log drawn from a known model."""

from collections.abc import Iterator
from copy import deepcopy
from functools import partial
from typing import Any

from numpy.random import SeedSequence

from halpnorm.errors import InputError, whole
from halpnorm.limits import MAX_BUDGET
from halpnorm.models.mdp import MDP
from halpnorm.models.policy import pair_probabilities
from halpnorm.models.posing import as_model
from halpnorm.models.problem import require_irreducible
from halpnorm.sources.chunk import Chunk
from halpnorm.sources.log import Log, log_of
from halpnorm.sources.sampler import Sampler

_KEPT_IN_MEMORY = 20_000_000


def simulate(mdp: MDP | str, steps: int, *, behavior: Any = "uniform", seed: int = 0) -> Log:
    """One trajectory: the one that `solve` follows with the same seed and behaviour.

    A very long one is drawn again whenever it is read, so that it needs no memory.
    """
    model = as_model(mdp)
    if not isinstance(model, MDP):
        raise InputError("Only an MDP has rewards to log. An Operator has none.")
    steps, seed = whole("steps", steps, high=MAX_BUDGET), whole("seed", seed, 0)
    taken = pair_probabilities(model.space, behavior, "behavior")
    require_irreducible(model.chain(taken), model.space.states, "The behaviour chain")
    rows = partial(_rows, Sampler(model, taken), steps, seed)
    if steps > _KEPT_IN_MEMORY:
        return log_of(model.space, rows)
    copies = [deepcopy(chunk) for chunk in rows()]  # the walk reuses its arrays
    return log_of(model.space, copies.__iter__)


def _rows(sampler: Sampler, steps: int, seed: int) -> Iterator[Chunk]:
    return sampler.walk(SeedSequence(seed)).chunks(steps)
