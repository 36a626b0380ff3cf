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
    POOLED,
    REFRESH,
    VISITS,
    Oracle,
    Workspace,
)
from halpnorm.jit import helper, kernel
from halpnorm.models.space import Space

# A sum waits for the one before it. Where few pairs make repeats common, transitions take turns
# among several sums, by their position in the trajectory.
_LANES, _FEW_PAIRS = 4, 256
_SUMS = 3  # FRESH, CHANGE and VISITS

# After its lanes, a coordinate of the visit means notes its latest transition.
_LATEST = -1
_REWARD, _SUCCESSOR = 0, 1

CERTAIN = 1e30  # the weight of a coordinate that is known without data


def _tabular_workspace(space: Space, target: Floats | None, notes: int = 0) -> Workspace:
    lanes = _LANES if space.pairs <= _FEW_PAIRS else 1
    return Workspace(
        tally=np.zeros((space.dim, lanes + notes, _SUMS)),
        lanes=lanes,
        values=np.zeros((2, space.objectives, len(space.states))),
        starts=np.array(space.starts, np.int64),
        target=np.empty(0) if target is None else np.array(target, float),
        discount=float(space.discount),
        objectives=space.objectives,
    )


def visit_means(space: Space, target: Floats | None) -> Oracle:
    """Coordinate i is the mean of r + γV(s') over its visits, or else at its latest transition."""
    work, weight = _tabular_workspace(space, target, notes=1), np.zeros(space.dim)
    if space.terminal is not None:
        free = space.starts[space.terminal] * space.objectives + np.arange(space.objectives)
        work.tally[free, _LATEST, _SUCCESSOR] = space.terminal
        weight[free] = CERTAIN
    return Oracle(_compute_values, _read_and_note, _finish_visit_means, work, weight)


def weighted(space: Space, target: Floats | None, pair_law: Floats, gain: Floats) -> Oracle:
    """H(Q, y) = Q + 1_i (r − gain + γV(s') − Q_i)/π_i, whose stationary mean is exactly T."""
    work = _tabular_workspace(space, target)._replace(inverse_law=1 / pair_law, gain=gain)
    return Oracle(_compute_values, _read_transitions, _finish_weighted, work, np.zeros(space.dim))


def custom(oracle: Any, states: int, dim: int) -> Oracle:
    """A user's H(x, y). A block is counted first, so H is called once for each state in it."""
    work = Workspace(tally=np.zeros((states, 1, 1)))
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
            value *= work.discount
            values[CHANGE, objective, state] = value - values[FRESH, objective, state]
            values[FRESH, objective, state] = value


@kernel
def _read_transitions(
    work: Workspace, mode: int, position: int, pairs: Indices, successors: Indices, rewards: Floats
) -> None:
    for objective in range(work.objectives):
        tally = work.tally.ravel()[objective * work.tally[0].size :]
        layout = (
            uint64(work.tally[: work.objectives].size),
            uint64(work.lanes - 1),
            uint64(position),
        )
        paid = rewards.ravel()[objective:], uint64(work.objectives)
        ahead = work.values[FRESH, objective], work.values[CHANGE, objective]
        # A literal mode gives each its own loop, with no test inside.
        if mode == REFRESH:
            _add(REFRESH, tally, *layout, *paid, *ahead, pairs, successors)
        elif mode == DIFFERENCE:
            _add(DIFFERENCE, tally, *layout, *paid, *ahead, pairs, successors)
        else:
            _add(POOLED, tally, *layout, *paid, *ahead, pairs, successors)


@helper
def _add(
    mode: int, tally: Floats, stride: int, last_lane: int, position: int,
    reward: Floats, width: int, value: Floats, change: Floats, pairs: Indices, successors: Indices,
) -> None:  # fmt: skip
    """The hot loop. Flat unsigned indices spare it the tests for negative ones."""
    for t in range(uint64(len(pairs))):
        sums, ahead = pairs[t] * stride + (position + t & last_lane) * uint64(_SUMS), successors[t]
        if mode & REFRESH:
            tally[sums + uint64(FRESH)] += reward[t * width] + value[ahead]
        if mode & DIFFERENCE:
            tally[sums + uint64(CHANGE)] += change[ahead]
        tally[sums + uint64(VISITS)] += 1


@kernel
def _read_and_note(
    work: Workspace, mode: int, position: int, pairs: Indices, successors: Indices, rewards: Floats
) -> None:
    _read_transitions(work, mode, position, pairs, successors, rewards)
    width = work.objectives
    first = _covering_tail(pairs, len(work.tally) // width)
    for objective in range(width):
        latest = work.tally[objective::width, _LATEST]
        for t in range(uint64(first), uint64(len(pairs))):
            latest[pairs[t], _REWARD] = rewards[t, objective]
            latest[pairs[t], _SUCCESSOR] = successors[t]


@helper
def _covering_tail(pairs: Indices, count: int) -> int:
    """A place from which every pair's latest visit still follows."""
    if count <= _FEW_PAIRS:
        met, missing = np.zeros(count, np.bool_), count
        for t in range(len(pairs) - 1, 0, -1):
            if not met[pairs[t]]:
                met[pairs[t]], missing = True, missing - 1
                if missing == 0:
                    return t
    return 0


@helper
def _collect(tally: Floats, lanes: int, i: int) -> tuple[float, float, float]:
    """Empty a coordinate's lanes, and return their totals."""
    fresh = change = visits = 0.0
    for lane in range(lanes):
        fresh += tally[i, lane, FRESH]
        change += tally[i, lane, CHANGE]
        visits += tally[i, lane, VISITS]
        tally[i, lane, FRESH] = tally[i, lane, CHANGE] = tally[i, lane, VISITS] = 0.0
    return fresh, change, visits


@kernel
def _finish_visit_means(
    work: Workspace, mode: int, length: int, x: Floats, previous: Floats, report: Floats
) -> None:
    tally, values = work.tally, work.values
    for i in range(len(x)):
        fresh, change, visits = _collect(tally, work.lanes, i)
        objective, last = i % work.objectives, int(tally[i, _LATEST, _SUCCESSOR])
        report[VISITS, i] = visits
        report[FRESH, i] = tally[i, _LATEST, _REWARD] + values[FRESH, objective, last]
        report[CHANGE, i] = change / visits if visits else values[CHANGE, objective, last]
        if visits and mode & REFRESH:
            report[FRESH, i] = fresh / visits


@kernel
def _finish_weighted(
    work: Workspace, mode: int, length: int, x: Floats, previous: Floats, report: Floats
) -> None:
    width = work.objectives
    for i in range(len(x)):
        fresh, change, visits = _collect(work.tally, work.lanes, i)
        scale, moved = work.inverse_law[i // width] / length, x[i] - previous[i]
        report[VISITS, i] = length
        report[FRESH, i] = x[i] + scale * (fresh - visits * (work.gain[i % width] + x[i]))
        report[CHANGE, i] = moved + scale * (change - visits * moved)


@kernel
def _nothing(work: Workspace, x: Floats, weight: Floats) -> None:
    pass


@kernel
def _count_states(
    work: Workspace, mode: int, position: int, pairs: Indices, successors: Indices, rewards: Floats
) -> None:
    tally = work.tally.ravel()
    for state in successors:
        tally[state] += 1


@lru_cache(maxsize=32)
def _finisher(oracle: Any) -> Any:
    def finish(
        work: Workspace, mode: int, length: int, x: Floats, previous: Floats, report: Floats
    ) -> None:
        for i in range(len(x)):
            report[FRESH, i], report[CHANGE, i], report[VISITS, i] = 0.0, 0.0, length
        for y in range(len(work.tally)):
            share = work.tally[y, 0, 0] / length
            work.tally[y, 0, 0] = 0.0
            if share:
                now = oracle(x, y)
                before = oracle(previous, y) if mode & DIFFERENCE else now
                if len(now) != len(x) or len(before) != len(x):
                    raise ValueError("oracle(x, y) returned an array that is not as long as x.")
                for i in range(len(x)):
                    report[FRESH, i] += share * now[i]
                    report[CHANGE, i] += share * (now[i] - before[i])

    return njit(finish, nogil=True)
