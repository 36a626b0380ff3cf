"""Chunks kept in memory while they are few, and in a temporary file beyond that."""

import threading
import weakref
from collections.abc import Iterator
from tempfile import SpooledTemporaryFile

import numpy as np

from halpnorm.sources.chunk import Chunk, chunk_size

IN_MEMORY = 32 << 20  # bytes


class Spool:
    """Filled from the end of the log to its start. Any number of readers may run at once."""

    def __init__(self, objectives: int) -> None:
        self._objectives = objectives
        self._file = SpooledTemporaryFile(IN_MEMORY)  # noqa: SIM115, it lives as long as the log
        self._lock = threading.Lock()
        self._places: list[tuple[int, int]] = []  # offset and transitions, last chunk first
        weakref.finalize(self, self._file.close)

    def prepend(self, chunk: Chunk) -> None:
        size = chunk_size(self._objectives)
        for start in reversed(range(0, chunk.size, size)):
            part = chunk.part(start, start + size)
            self._places.append((self._file.tell(), part.size))
            for column in part:
                self._file.write(column.data)

    def chunks(self) -> Iterator[Chunk]:
        for offset, size in reversed(self._places):
            pairs, successors = np.empty((2, size), np.uint32)
            chunk = Chunk(pairs, successors, np.empty((size, self._objectives)))
            with self._lock:
                self._file.seek(offset)
                for column in chunk:
                    self._file.readinto(column.data)
            yield chunk
