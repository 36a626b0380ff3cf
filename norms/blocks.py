"""What the plugins share outside their kernels."""

from numbers import Real

import numpy as np
from numpy.typing import NDArray

from halpnorm import InputError

Floats = NDArray[np.float64]


def polar(x: Floats, block: int) -> tuple[Floats, Floats]:
    """Each block's Euclidean length, in a column, and its direction, in a row (0 if none)."""
    blocks = x.reshape(-1, block)
    lengths = np.hypot.reduce(np.abs(blocks), axis=1, keepdims=True)
    return lengths, blocks / np.where(lengths > 0, lengths, 1.0)


def number(name: str, value: object, low: float, high: float) -> float:
    if not isinstance(value, Real) or not low <= float(value) <= high:
        raise InputError(f"{name} must be a number from {low:g} to {high:g}, not {value!r}.")
    return float(value)
