"""What every method that learns from transitions offers, baselines included."""

from abc import ABC, abstractmethod
from typing import NamedTuple, Protocol

from numpy.random import SeedSequence

from halpnorm.arrays import Floats, Mask
from halpnorm.sources.chunk import Chunk


class Estimate(NamedTuple):
    x: Floats
    gain: Floats  # for each objective
    seen: Mask  # the coordinates that rest on data
    residual: float  # as the method sees it, NaN if it does not
    steps: int
    transitions: int
    evaluations: int
    wanted: int = 1  # the length of the block being read
    diverged: bool = False


class Learner(ABC):
    @property
    def running(self) -> bool:
        return True

    @abstractmethod
    def feed(self, chunk: Chunk) -> None: ...

    @abstractmethod
    def estimate(self) -> Estimate: ...


class Prepared(Protocol):
    """A method with its settings fixed. It pickles, and starts any number of runs."""

    @property
    def constants(self) -> dict[str, float]: ...

    def start(self, seed: SeedSequence) -> Learner: ...
