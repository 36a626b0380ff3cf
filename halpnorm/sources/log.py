"""Recorded transitions, which can be read any number of times."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from halpnorm.arrays import Floats
from halpnorm.errors import InputError, between
from halpnorm.files import PathLike
from halpnorm.models.space import Space
from halpnorm.sources.chunk import Chunk
from halpnorm.sources.counts import Counts, Empirical

Rows = Callable[[], Iterator[Chunk]]


@dataclass(frozen=True)
class BrokenLink:
    """A row whose `next_state` is not the `state` of its episode's next row."""

    row: int
    next_state: str
    next_row: int
    state: str


class Log:
    """Transitions from `read_log` or `simulate`.

    Its public side is `len`, `split` and `write`. `space`, `counts`, `len` and `chunks` describe
    the rows that are kept once unseen pairs are masked and dead ends are pruned. `recorded` counts
    every row, in the space before that.
    """

    def __init__(
        self,
        rows: Rows,
        recorded: Counts,
        *,
        broken_links: int = 0,
        broken_examples: Iterable[BrokenLink] = (),
    ) -> None:
        self._rows = rows
        self._kept = recorded.empirical()
        self.recorded = recorded
        self.counts = self._kept.counts
        self.space = self.counts.space
        self.broken_links = broken_links
        self.broken_examples = tuple(broken_examples)

    def __len__(self) -> int:
        return self.counts.transitions

    def __repr__(self) -> str:
        states, pairs = len(self.space.states), self.space.pairs
        return f"<Log of {len(self):,} transitions, {states:,} states and {pairs:,} pairs>"

    def empirical(self, min_count: int, target: Floats | None) -> Empirical:
        """Pruned from every row, for a `target` policy over the log's own `space`."""
        if target is None:
            return self._kept if min_count == 1 else self.recorded.empirical(min_count)
        lifted = np.zeros(self.recorded.space.pairs)
        lifted[self._kept.pairs] = target
        return self.recorded.empirical(min_count, lifted)

    def chunks(self, kept: Empirical | None = None) -> Iterator[Chunk]:
        """The kept rows, in order. The arrays may be the log's own: do not write to them."""
        return _kept_rows(self._rows, kept or self._kept)

    def split(self, fraction: float = 0.5) -> tuple["Log", "Log"]:
        """The first `fraction` of the recorded rows and the rest, each pruned on its own.

        Solve on one and certify on the other.
        """
        total = self.recorded.transitions
        cut = round(between("fraction", fraction, 0, 1) * total)
        if cut in (0, total):
            raise InputError(f"Splitting {total:,} rows at {fraction:g} leaves a part empty.")
        space = self.recorded.space
        return (
            log_of(space, partial(_stretch, self._rows, 0, cut)),
            log_of(space, partial(_stretch, self._rows, cut, total)),
        )

    def write(self, path: PathLike) -> None:
        """Save every recorded row as .csv, .tsv, either with .gz, or .parquet."""
        from halpnorm.sources.writing import write_rows  # DuckDB is slow to import

        write_rows(path, self.recorded.space, self._rows())


def log_of(space: Space, rows: Rows) -> Log:
    recorded = Counts.empty(space)
    for chunk in rows():
        recorded.add(chunk)
    return Log(rows, recorded)


def _kept_rows(rows: Rows, kept: Empirical) -> Iterator[Chunk]:
    """The rows that an empirical model of them kept, in that model's space."""
    space = kept.source.space
    if kept.counts.space is space:
        yield from rows()
        return
    gone = np.iinfo(np.uint32).max
    pair_index = np.full(space.pairs, gone, np.uint32)
    pair_index[kept.pairs] = np.arange(len(kept.pairs))
    state_index = np.full(len(space.states), gone, np.uint32)
    state_index[kept.states] = np.arange(len(kept.states))
    for chunk in rows():
        moved = Chunk(pair_index[chunk.pairs], state_index[chunk.successors], chunk.rewards)
        keep = (moved.pairs != gone) & (moved.successors != gone)
        if keep.any():
            yield moved if keep.all() else Chunk._make(column[keep] for column in moved)


def _stretch(rows: Rows, start: int, stop: int) -> Iterator[Chunk]:
    for chunk in rows():
        if stop <= 0:
            return
        if start < chunk.size:
            yield chunk.part(max(start, 0), stop)
        start, stop = start - chunk.size, stop - chunk.size
