"""Two exact ways to walk a chain, both on Walker's alias tables and SplitMix64.

A large chain waits for memory. So every state keeps its next transition drawn in advance, which by
the strong Markov property leaves the law unchanged, and the walk goes on while the redraw misses
the cache.

A small chain waits for arithmetic. So each state's row is dealt into 256 equal cells, and one byte
picks a cell. What does not fill a cell escapes to the alias table, so rare transitions stay exact.
"""

from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import uint64
from numba.extending import intrinsic
from numpy.typing import NDArray

from halpnorm.arrays import Floats, Indices, Ints
from halpnorm.jit import helper, kernel

Words = NDArray[np.uint64]

CELLS = 256
ESCAPE = 0xFFFF
COUNTER, STATE, SPARE_BITS, SPARE_BYTES = range(4)  # a walk's cursor
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)


class Tables(NamedTuple):
    rows: Words  # state s owns the slots and edges rows[s] to rows[s + 1] - 1
    slots: Words  # (edges, 3): a threshold, then edge << 32 | successor for below it and for above
    cells: NDArray[np.uint16]  # (CELLS, states): an edge, or ESCAPE. Empty for a large chain
    cell_successors: NDArray[np.uint8]  # kept apart, so that a step waits for just one load
    edge_pair: Indices
    edge_rewards: Floats


@kernel
def fill_slots(rows: Ints, mass: Floats, slots: Words) -> None:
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


@helper
def _mix(z: Any) -> Any:
    z = (z ^ z >> uint64(30)) * uint64(0xBF58476D1CE4E5B9)
    z = (z ^ z >> uint64(27)) * uint64(0x94D049BB133111EB)
    return z ^ z >> uint64(31)


@helper
def _outcome(rows: Words, slots: Words, state: Any, random: Any) -> Any:
    """A random word times the row's width is a slot, and a fraction for its threshold."""
    width = rows[state + uint64(1)] - rows[state]
    slot = rows[state] + _high_word(random, width)
    return slots[slot, uint64(1) + uint64(random * width >= slots[slot, 0])]


@helper
def _unpacked(outcome: Any) -> tuple[Any, Any]:
    return outcome >> uint64(32), outcome & uint64(0xFFFFFFFF)


@kernel
def walk_large(
    tables: Tables, cursor: Words, drawn: Words, hits: Ints,
    pairs: Indices, successors: Indices, rewards: Floats,
) -> None:  # fmt: skip
    rows, slots, _, _, edge_pair, edge_rewards = tables
    counter, state, edges = cursor[COUNTER], cursor[STATE], pairs
    for t in range(len(edges)):
        counter += _GOLDEN
        outcome = drawn[state]
        drawn[state] = _outcome(rows, slots, state, _mix(counter))
        edge, state = _unpacked(outcome)
        edges[t], successors[t] = edge, state
    cursor[COUNTER], cursor[STATE] = counter, state
    # A short loop for each table keeps more of its cache misses in flight.
    for edge in edges:
        hits[edge] += 1
    for objective in range(rewards.shape[1]):
        for t in range(len(edges)):
            rewards[t, objective] = edge_rewards[edges[t], objective]
    for t in range(len(edges)):
        pairs[t] = edge_pair[edges[t]]


@kernel
def draw_ahead(tables: Tables, cursor: Words, drawn: Words) -> None:
    for state in range(len(drawn)):
        cursor[COUNTER] += _GOLDEN
        drawn[state] = _outcome(tables.rows, tables.slots, uint64(state), _mix(cursor[COUNTER]))


@kernel
def walk_small(
    tables: Tables, cursor: Words, hits: Ints, pairs: Indices, successors: Indices, rewards: Floats
) -> None:
    rows, slots, cells, cell_successors, edge_pair, _ = tables
    edge_reward, reward = tables.edge_rewards.ravel(), rewards.ravel()
    counter, state = cursor[COUNTER], cursor[STATE]
    bits, spare = cursor[SPARE_BITS], int(np.int64(cursor[SPARE_BYTES]))
    for t in range(len(pairs)):
        if spare == 0:
            counter += _GOLDEN
            bits, spare = _mix(counter), 8
        byte, bits, spare = bits & uint64(0xFF), bits >> uint64(8), spare - 1
        edge, ahead = uint64(cells[byte, state]), uint64(cell_successors[byte, state])
        if edge == uint64(ESCAPE):
            counter += _GOLDEN
            edge, ahead = _unpacked(_outcome(rows, slots, state, _mix(counter)))
        state = ahead
        hits[edge] += 1
        pairs[t], successors[t], reward[t] = edge_pair[edge], state, edge_reward[edge]
    cursor[COUNTER], cursor[STATE] = counter, state
    cursor[SPARE_BITS], cursor[SPARE_BYTES] = bits, spare
