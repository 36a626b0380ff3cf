"""The form in which every source hands over its transitions."""

from typing import NamedTuple

from halpnorm.arrays import Floats, Indices

CHUNK_SIZE = 1 << 15


class Chunk(NamedTuple):
    """Consecutive transitions, in contiguous writable arrays. Kernels trust the indices."""

    pairs: Indices
    successors: Indices
    rewards: Floats  # (transitions, objectives)

    @property
    def size(self) -> int:
        return len(self.pairs)

    def part(self, start: int, stop: int | None = None) -> "Chunk":
        return Chunk(self.pairs[start:stop], self.successors[start:stop], self.rewards[start:stop])
