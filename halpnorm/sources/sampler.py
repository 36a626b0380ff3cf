"""Trajectories of a known chain."""

from collections.abc import Iterator

import numpy as np
from numpy.random import SeedSequence
from numpy.typing import NDArray
from scipy.sparse import csr_array

from halpnorm.arrays import Floats, Ints
from halpnorm.models.mdp import MDP
from halpnorm.models.operator import Operator
from halpnorm.models.problem import Problem
from halpnorm.models.tabular import Tabular
from halpnorm.sources import drawing
from halpnorm.sources.chunk import Chunk, chunk_size
from halpnorm.sources.drawing import CELLS, ESCAPE, Tables

_SMALL = 128  # states, and edges from one, up to which the cells pay and stay in the cache


class Sampler:
    """The tables of one model under one behaviour policy, shared by any number of walks."""

    def __init__(self, mdp: MDP, behavior: Floats) -> None:
        edges = mdp.transitions
        pair = np.repeat(np.arange(mdp.space.pairs, dtype=np.uint32), np.diff(edges.indptr))
        rewards = mdp.rewards[pair] if mdp.edge_rewards is None else mdp.edge_rewards
        rows, mass = edges.indptr[mdp.space.starts].astype(np.int64), edges.data * behavior[pair]
        cells = np.empty((0, 0), np.uint16)
        if max(len(rows) - 1, np.diff(rows).max()) <= _SMALL and mdp.space.objectives == 1:
            cells, mass = _deal(rows, mass)
        slots = np.empty((edges.nnz, 3), np.uint64)
        slots[:, 1] = np.arange(edges.nnz, dtype=np.uint64) << 32 | edges.indices.astype(np.uint64)
        drawing.fill_slots(rows, mass, slots)
        ahead = edges.indices.take(cells, mode="clip").astype(np.uint8)
        rewards = np.array(rewards, order="C")
        self.tables = Tables(rows.view(np.uint64), slots, cells, ahead, pair, rewards)
        self.start = mdp.start

    @classmethod
    def of_chain(cls, chain: csr_array) -> "Sampler":
        return cls(MDP(chain, np.zeros(chain.shape[0])), np.ones(chain.shape[0]))

    @classmethod
    def of_problem(cls, problem: Problem) -> "Sampler":
        if isinstance(problem, Tabular):
            return cls(problem.mdp, problem.behavior)
        assert isinstance(problem, Operator)
        return cls(problem.mdp, np.ones(problem.mdp.space.pairs))

    def walk(self, seed: SeedSequence, start: int | None = None) -> "Walk":
        return Walk(self.tables, seed, self.start if start is None else start)


def _deal(rows: Ints, mass: Floats) -> tuple[NDArray[np.uint16], Floats]:
    """Each state's cells, and the law of an edge given that its cell was an escape."""
    left, whole = np.modf(CELLS * mass)
    cells = np.full((CELLS, len(rows) - 1), ESCAPE, np.uint16)
    for state, own in enumerate(map(np.arange, rows[:-1], rows[1:])):
        dealt = np.repeat(own, whole[own].astype(int))
        cells[: len(dealt), state] = dealt
        left[own] /= left[own].sum() or 1
    return cells, left


class Walk:
    """One continuing trajectory. It does not depend on the sizes in which it is drawn."""

    def __init__(self, tables: Tables, seed: SeedSequence, start: int) -> None:
        self._tables, self._small = tables, len(tables.cells) > 0
        self._cursor = np.array([seed.generate_state(1, np.uint64)[0], start, 0, 0], np.uint64)
        self._buffer = self._allocate(0)
        self.longest = chunk_size(tables.edge_rewards.shape[1])
        self.hits = np.zeros(len(tables.slots), np.int64)  # how often each edge was taken
        if not self._small:
            self._drawn = np.empty(len(tables.rows) - 1, np.uint64)
            drawing.draw_ahead(tables, self._cursor, self._drawn)

    def _allocate(self, size: int) -> Chunk:
        rewards = np.empty((size, self._tables.edge_rewards.shape[1]))
        return Chunk(np.empty(size, np.uint32), np.empty(size, np.uint32), rewards)

    def draw(self, size: int) -> Chunk:
        """The next transitions, in arrays that the following draw overwrites."""
        if size > self._buffer.size:
            self._buffer = self._allocate(size)
        chunk = self._buffer.part(0, size)
        if self._small:
            drawing.walk_small(self._tables, self._cursor, self.hits, *chunk)
        else:
            drawing.walk_large(self._tables, self._cursor, self._drawn, self.hits, *chunk)
        return chunk

    def chunks(self, total: int) -> Iterator[Chunk]:
        for done in range(0, total, self.longest):
            yield self.draw(min(self.longest, total - done))
