"""Trajectories of a known chain, by Walker's alias method with one 64-bit draw a step.

Every state keeps its next transition drawn in advance. By the strong Markov property that leaves
the law unchanged, and the walk never waits for a cache miss in the large table: only the redraw does.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import uint64
from numba.extending import intrinsic
from numpy.random import SeedSequence
from numpy.typing import NDArray
from scipy.sparse import csr_array

from halpnorm.arrays import Floats, Indices, Ints
from halpnorm.jit import kernel
from halpnorm.models.mdp import MDP
from halpnorm.models.operator import Operator
from halpnorm.models.problem import Problem
from halpnorm.models.tabular import Tabular
from halpnorm.sources.chunk import CHUNK_SIZE, Chunk

Words = NDArray[np.uint64]


class _Tables(NamedTuple):
    """An outcome is an edge's number in the high 32 bits, and its successor in the low ones."""

    rows: Words  # state s owns the slots and edges rows[s] to rows[s + 1] - 1
    slots: Words  # (edges, 3): a threshold, the outcome below it, and the outcome above
    edge_pair: Indices
    edge_rewards: Floats


class Sampler:
    """The tables of one model under one behaviour policy, shared by any number of walks."""

    def __init__(self, mdp: MDP, behavior: Floats) -> None:
        edges = mdp.transitions
        pair = np.repeat(np.arange(mdp.space.pairs, dtype=np.uint32), np.diff(edges.indptr))
        rewards = mdp.rewards[pair] if mdp.edge_rewards is None else mdp.edge_rewards
        rows = edges.indptr[mdp.space.starts].astype(np.uint64)
        slots = np.empty((edges.nnz, 3), np.uint64)
        slots[:, 1] = np.arange(edges.nnz, dtype=np.uint64) << 32 | edges.indices.astype(np.uint64)
        _fill_slots(rows.view(np.int64), edges.data * behavior[pair], slots)
        self.tables = _Tables(rows, slots, pair, np.array(rewards, order="C"))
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


class Walk:
    """One continuing trajectory. It does not depend on the sizes in which it is drawn."""

    def __init__(self, tables: _Tables, seed: SeedSequence, start: int) -> None:
        self._tables = tables
        self._cursor = np.array([seed.generate_state(1, np.uint64)[0], start], np.uint64)
        self._drawn = np.empty(len(tables.rows) - 1, np.uint64)
        self._buffer = self._allocate(0)
        self.hits = np.zeros(len(tables.slots), np.int64)  # how often each edge was taken
        _draw_ahead(tables, self._cursor, self._drawn)

    def _allocate(self, size: int) -> Chunk:
        rewards = np.empty((size, self._tables.edge_rewards.shape[1]))
        return Chunk(np.empty(size, np.uint32), np.empty(size, np.uint32), rewards)

    def draw(self, size: int) -> Chunk:
        """The next transitions, in arrays that the following draw overwrites."""
        if size > self._buffer.size:
            self._buffer = self._allocate(size)
        chunk = self._buffer.part(0, size)
        _walk(*self._tables, self._cursor, self._drawn, self.hits, *chunk)
        return chunk

    def chunks(self, total: int) -> Iterator[Chunk]:
        for done in range(0, total, CHUNK_SIZE):
            yield self.draw(min(CHUNK_SIZE, total - done))


@kernel
def _fill_slots(rows: Ints, mass: Floats, slots: Words) -> None:
    """Vose's pairing: each slot with too little mass is topped up from one with too much."""
    stack = np.empty(len(mass), np.int32)
    for state in range(len(rows) - 1):
        first, last = rows[state], rows[state + 1]
        poor, rich = first, last  # two stacks, which grow towards each other
        for edge in range(first, last):
            mass[edge] *= last - first
            slots[edge, 0], slots[edge, 2] = 0, slots[edge, 1]
            if mass[edge] < 1:
                stack[poor] = edge
                poor += 1
            else:
                rich -= 1
                stack[rich] = edge
        while poor > first and rich < last:
            taker, giver = stack[poor - 1], stack[rich]
            slots[taker, 0], slots[taker, 2] = uint64(mass[taker] * 2.0**64), slots[giver, 1]
            mass[giver] = (mass[giver] - 1) + mass[taker]
            if mass[giver] < 1:
                stack[poor - 1] = giver
                rich += 1
            else:
                poor -= 1


@intrinsic  # type: ignore[untyped-decorator]
def _high_word(context: Any, a: Any, b: Any) -> Any:
    """The upper 64 bits of a 128-bit product."""

    def generate(context: Any, builder: Any, signature: Any, words: Any) -> Any:
        wide = ir.IntType(128)
        product = builder.mul(*(builder.zext(word, wide) for word in words))
        return builder.trunc(builder.lshr(product, wide(64)), ir.IntType(64))

    return uint64(uint64, uint64), generate


_GOLDEN = np.uint64(0x9E3779B97F4A7C15)


@kernel
def _outcome(rows: Words, slots: Words, state: Any, counter: Any) -> Any:
    """SplitMix64 of the counter, times the row's width: the slot, and a fraction to compare."""
    z = (counter ^ counter >> uint64(30)) * uint64(0xBF58476D1CE4E5B9)
    z = (z ^ z >> uint64(27)) * uint64(0x94D049BB133111EB)
    z ^= z >> uint64(31)
    width = rows[state + uint64(1)] - rows[state]
    slot = rows[state] + _high_word(z, width)
    return slots[slot, uint64(1) + uint64(z * width >= slots[slot, 0])]


@kernel
def _draw_ahead(tables: _Tables, cursor: Words, drawn: Words) -> None:
    for state in range(len(drawn)):
        cursor[0] += _GOLDEN
        drawn[state] = _outcome(tables.rows, tables.slots, uint64(state), cursor[0])


@kernel
def _walk(
    rows: Words,
    slots: Words,
    edge_pair: Indices,
    edge_rewards: Floats,
    cursor: Words,
    drawn: Words,
    hits: Ints,
    pairs: Indices,
    successors: Indices,
    rewards: Floats,
) -> None:
    counter, state = cursor[0], cursor[1]
    for t in range(len(pairs)):
        counter += _GOLDEN
        outcome = drawn[state]
        drawn[state] = _outcome(rows, slots, state, counter)
        edge, state = outcome >> uint64(32), outcome & uint64(0xFFFFFFFF)
        hits[edge] += 1
        pairs[t], successors[t], rewards[t, 0] = edge_pair[edge], state, edge_rewards[edge, 0]
        for objective in range(1, rewards.shape[1]):
            rewards[t, objective] = edge_rewards[edge, objective]
    cursor[0], cursor[1] = counter, state
