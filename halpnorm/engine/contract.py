"""What the loop shares with the oracles and schedules that plug into it."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numba import from_dtype, typeof, types

from halpnorm.arrays import Floats, Ints

# What a block is read for. A pooled block serves both ends at once.
REFRESH, DIFFERENCE, POOLED = 1, 2, 3

RUNNING, FINISHED, DIVERGED = 0, 1, 2

CLOCK = np.dtype(
    [
        # Set by the schedule, before the block is read.
        ("k", "i8"),  # steps since the anchor was set; zero sets it to the iterate
        ("length", "i8"),
        ("mode", "i8"),
        ("jitter", "f8"),  # a difference's variance over a refresh's, for one transition
        # Set by the loop.
        ("status", "i8"),
        ("steps", "i8"),
        ("unread", "i8"),  # of the current block
        ("transitions", "i8"),
        ("evaluations", "i8"),
        ("recorded", "i8"),
        ("residual", "f8"),  # ‖v_k − x_k‖
        ("noise", "f8"),  # the size of v_k's standard error, as one pooled block suggests it
        ("displacement", "f8"),  # ‖x_{k+1} − x_k‖
        ("size", "f8"),  # ‖x_{k+1}‖
        # The schedule's own memory.
        ("scale", "f8"),
        ("usual_noise", "f8"),
        ("deadline", "i8"),
        ("coin", "u8"),
    ],
    align=True,
)

# The rows of what an oracle reports about a block, with a column for each coordinate.
# They are the means of H(x_k) and of H(x_k) − H(x_{k−1}), and the samples behind them.
FRESH, CHANGE, VISITS = 0, 1, 2


class Workspace(NamedTuple):
    """An oracle's data and scratch. One type serves all, so that the loop is compiled once."""

    tally: Floats  # running sums: (things counted, lanes and notes, sums)
    lanes: int = 1
    values: Floats = np.empty((2, 0, 0))  # γV_k and its change: (2, objectives, states)
    starts: Ints = np.empty(0, np.int64)
    target: Floats = np.empty(0)  # empty for control
    inverse_law: Floats = np.empty(0)
    gain: Floats = np.zeros(1)
    discount: float = 1.0
    objectives: int = 1


class Oracle(NamedTuple):
    begin: Callable[..., None]  # (work, x, weight): once a step
    read: Callable[..., None]  # (work, mode, position, *chunk): a stretch of the block
    finish: Callable[..., None]  # (work, mode, length, x, previous, report)
    work: Workspace
    weight: Floats  # the samples behind each coordinate of the estimate, so far


class Schedule(NamedTuple):
    plan: Callable[..., None]  # (clock, constants, weight): fixes the next block
    constants: dict[str, float]  # in the order in which `plan` unpacks them


Clock = Any  # a one-element array of CLOCK

VECTOR, MATRIX, INDICES = types.float64[::1], types.float64[:, ::1], types.uint32[::1]
CLOCKS = from_dtype(CLOCK)[::1]
WORK = typeof(Workspace(np.empty((0, 0, 0))))
BEGIN = types.void(WORK, VECTOR, VECTOR)
READ = types.void(WORK, types.int64, types.int64, INDICES, INDICES, MATRIX)
FINISH = types.void(WORK, types.int64, types.int64, VECTOR, VECTOR, MATRIX)
PLAN = types.void(CLOCKS, VECTOR, VECTOR)
