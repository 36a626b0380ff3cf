"""What a norm plugin provides."""

from dataclasses import dataclass

from numba import types

# value(x, parameters) -> float
VALUE = types.float64(types.float64[::1], types.float64[::1])


@dataclass(frozen=True)
class Norm:
    name: str
