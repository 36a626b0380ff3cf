"""Oracles: what a block of transitions says about T x_k and T x_k − T x_{k−1}."""

from functools import lru_cache
from typing import Any

import numpy as np
from numba import njit, uint64

from halpnorm.arrays import Floats, Indices
from halpnorm.engine.contract import (
    CHANGE,
    DIFFERENCE,
    FRESH,
    REFRESH,
    VISITS,
    Oracle,
    Workspace,
)
from halpnorm.jit import kernel
from halpnorm.models.space import Space

# The tally's columns, after FRESH, CHANGE and VISITS: the coordinate's latest transition.
_LAST_REWARD, _LAST_SUCCESSOR = 3, 4
_COLUMNS = 5

CERTAIN = 1e30  # the weight of a coordinate that is known without data


def _tabular_workspace(space: Space, target: Floats | None) -> Workspace:
    return Workspace(
        tally=np.zeros((space.dim, _COLUMNS)),
        values=np.zeros((2, len(space.states) * space.objectives)),
        starts=np.array(space.starts, np.int64),
        target=np.empty(0) if target is None else np.array(target, float),
        discount=float(space.discount),
        objectives=space.objectives,
    )


def visit_means(space: Space, target: Floats | None) -> Oracle:
    """Coordinate i is the mean of r + γV(s') over its visits, or else at its latest transition."""
    work, weight = _tabular_workspace(space, target), np.zeros(space.dim)
    if space.terminal is not None:
        objective = np.arange(space.objectives)
        free = space.starts[space.terminal] * space.objectives + objective
        work.tally[free, _LAST_SUCCESSOR] = space.terminal * space.objectives + objective
        weight[free] = CERTAIN
    return Oracle(_compute_values, _read_transitions, _finish_visit_means, work, weight)


def weighted(space: Space, target: Floats | None, pair_law: Floats, gain: Floats) -> Oracle:
    """H(Q, y) = Q + 1_i (r − gain + γV(s') − Q_i)/π_i, whose stationary mean is exactly T."""
    work = _tabular_workspace(space, target)._replace(inverse_law=1 / pair_law, gain=gain)
    return Oracle(_compute_values, _read_transitions, _finish_weighted, work, np.zeros(space.dim))


def custom(oracle: Any, states: int, dim: int) -> Oracle:
    """A user's H(x, y). A block is counted first, so H is called once for each state in it."""
    work = Workspace(tally=np.zeros((states, 1)))
    return Oracle(_nothing, _count_states, _finisher(oracle), work, np.zeros(dim))


@kernel
def _compute_values(work: Workspace, x: Floats, weight: Floats) -> None:
    """V once a step, so that a transition costs O(1). An unseen pair is never the best."""
    width, values = work.objectives, work.values
    for state in range(len(work.starts) - 1):
        first, last = work.starts[state], work.starts[state + 1]
        for objective in range(width):
            if len(work.target):
                value = 0.0
                for pair in range(first, last):
                    value += work.target[pair] * x[pair * width + objective]
            else:
                best = first
                for pair in range(first + 1, last):
                    if weight[pair] > 0 and (weight[best] == 0 or x[pair] > x[best]):
                        best = pair
                value = x[best]
            j = state * width + objective
            values[CHANGE, j] = work.discount * value - values[FRESH, j]
            values[FRESH, j] = work.discount * value


@kernel
def _read_transitions(
    work: Workspace, mode: int, pairs: Indices, successors: Indices, rewards: Floats
) -> None:
    tally, value, change = work.tally.ravel(), work.values[FRESH], work.values[CHANGE]
    width, reward = uint64(work.objectives), rewards.ravel()
    for objective in range(width):
        for t in range(uint64(len(pairs))):
            row = (pairs[t] * width + objective) * uint64(_COLUMNS)
            ahead, paid = successors[t] * width + objective, reward[t * width + objective]
            tally[row + uint64(VISITS)] += 1
            if mode & REFRESH:
                tally[row + uint64(FRESH)] += paid + value[ahead]
            if mode & DIFFERENCE:
                tally[row + uint64(CHANGE)] += change[ahead]
            tally[row + uint64(_LAST_REWARD)] = paid
            tally[row + uint64(_LAST_SUCCESSOR)] = np.int64(ahead)


@kernel
def _finish_visit_means(
    work: Workspace, mode: int, length: int, x: Floats, previous: Floats, report: Floats
) -> None:
    tally = work.tally
    for i in range(len(x)):
        visits, last = tally[i, VISITS], int(tally[i, _LAST_SUCCESSOR])
        report[VISITS, i] = visits
        report[FRESH, i] = tally[i, _LAST_REWARD] + work.values[FRESH, last]
        report[CHANGE, i] = tally[i, CHANGE] / visits if visits else work.values[CHANGE, last]
        if visits and mode & REFRESH:
            report[FRESH, i] = tally[i, FRESH] / visits
        tally[i, FRESH] = tally[i, CHANGE] = tally[i, VISITS] = 0.0


@kernel
def _finish_weighted(
    work: Workspace, mode: int, length: int, x: Floats, previous: Floats, report: Floats
) -> None:
    tally, width = work.tally, work.objectives
    for i in range(len(x)):
        visits, moved = tally[i, VISITS], x[i] - previous[i]
        scale = work.inverse_law[i // width] / length
        report[VISITS, i] = length
        report[FRESH, i] = x[i] + scale * (tally[i, FRESH] - visits * (work.gain[i % width] + x[i]))
        report[CHANGE, i] = moved + scale * (tally[i, CHANGE] - visits * moved)
        tally[i, FRESH] = tally[i, CHANGE] = tally[i, VISITS] = 0.0


@kernel
def _nothing(work: Workspace, x: Floats, weight: Floats) -> None:
    pass


@kernel
def _count_states(
    work: Workspace, mode: int, pairs: Indices, successors: Indices, rewards: Floats
) -> None:
    for state in successors:
        work.tally[state, 0] += 1


@lru_cache(maxsize=32)
def _finisher(oracle: Any) -> Any:
    def finish(
        work: Workspace, mode: int, length: int, x: Floats, previous: Floats, report: Floats
    ) -> None:
        for i in range(len(x)):
            report[FRESH, i], report[CHANGE, i], report[VISITS, i] = 0.0, 0.0, length
        for y in range(len(work.tally)):
            share = work.tally[y, 0] / length
            work.tally[y, 0] = 0.0
            if share:
                now = oracle(x, y)
                before = oracle(previous, y) if mode & DIFFERENCE else now
                if len(now) != len(x) or len(before) != len(x):
                    raise ValueError("oracle(x, y) returned an array that is not as long as x.")
                for i in range(len(x)):
                    report[FRESH, i] += share * now[i]
                    report[CHANGE, i] += share * (now[i] - before[i])

    return njit(finish, nogil=True)
