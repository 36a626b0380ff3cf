"""Independent runs, spread over threads or over any executor.

Run i draws from the i-th child of the seed, so the numbers do not depend on who computes them.
"""

import ctypes
import os
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, Executor, ThreadPoolExecutor, as_completed
from contextlib import contextmanager
from functools import partial
from typing import TypeVar

from numpy.random import SeedSequence

from halpnorm.errors import InputError, whole
from halpnorm.limits import MAX_RUNS

Outcome = TypeVar("Outcome")
Progress = Callable[[int, int], None]

MAX_WORKERS = 1024
BATCHES_PER_WORKER = 32  # enough to even out the load, and too few for scheduling to cost


def run_all(
    job: Callable[[SeedSequence], Outcome],
    runs: int,
    *,
    seed: int | SeedSequence,
    workers: int | None = None,
    executor: Executor | None = None,
    progress: Progress | None = None,
) -> list[Outcome]:
    """The outcome of `job` for each run, in order.

    `workers` threads share the runs, unless an executor is given: then `job` must be picklable.
    `progress` is told the runs done and the runs in all.
    """
    runs = whole("runs", runs, 1, MAX_RUNS)
    root = seed if isinstance(seed, SeedSequence) else SeedSequence(whole("seed", seed, 0))
    workers = worker_count(workers)
    size = -(-runs // (workers * BATCHES_PER_WORKER))
    batches = [
        partial(_run_batch, job, root, range(first, min(first + size, runs)))
        for first in range(0, runs, size)
    ]
    if executor is None:
        with _Threads(workers) as threads:
            return _gather(threads, [partial(threads.watch, b) for b in batches], runs, progress)
    if not isinstance(executor, Executor):
        raise InputError(
            f"executor must be a concurrent.futures.Executor, not {type(executor).__name__}. "
            "For a Dask client, pass client.get_executor()."
        )
    return _gather(executor, list(batches), runs, progress)


def worker_count(workers: int | None) -> int:
    return whole("workers", (os.cpu_count() or 1) if workers is None else workers, 1, MAX_WORKERS)


@contextmanager
def dask_executor(address: str | None) -> Iterator[Executor | None]:
    """An executor on the Dask scheduler at that address. Without an address, None."""
    if address is None:
        yield None
        return
    try:
        from distributed import Client
    except ImportError as error:
        raise InputError("A scheduler needs Dask: pip install 'halpnorm[dask]'.") from error
    try:
        client = Client(address, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot reach a Dask scheduler at {address}: {error}") from error
    with client:
        yield client.get_executor(pure=False)


def _run_batch(
    job: Callable[[SeedSequence], Outcome], root: SeedSequence, runs: range
) -> list[Outcome]:
    return [job(SeedSequence(root.entropy, spawn_key=(*root.spawn_key, run))) for run in runs]


def _gather(
    executor: Executor,
    batches: list[Callable[[], list[Outcome]]],
    runs: int,
    progress: Progress | None,
) -> list[Outcome]:
    futures = [executor.submit(batch) for batch in batches]
    try:
        done = 0
        for future in as_completed(futures):
            done += len(future.result())
            if progress is not None:
                progress(done, runs)
    finally:
        for future in futures:
            future.cancel()
    return [outcome for future in futures for outcome in future.result()]


class _Threads(ThreadPoolExecutor):
    """A pool that abandons its work on the way out, where the standard one would wait for it.

    Python delivers Ctrl-C to the main thread alone, and one run can take minutes.
    """

    def __init__(self, workers: int) -> None:
        super().__init__(workers, thread_name_prefix="halpnorm")
        self._busy: set[int] = set()
        self._leaving = False
        self._roll_call = threading.Lock()

    def watch(self, work: Callable[[], Outcome]) -> Outcome:
        with self._roll_call:
            if self._leaving:
                raise CancelledError
            self._busy.add(threading.get_ident())
        try:
            return work()
        finally:
            with self._roll_call:
                self._busy.discard(threading.get_ident())

    def __exit__(self, *_: object) -> None:
        with self._roll_call:
            self._leaving = True
            for thread in self._busy:  # raises there as soon as its kernel returns
                ctypes.pythonapi.PyThreadState_SetAsyncExc(
                    ctypes.c_ulong(thread), ctypes.py_object(CancelledError)
                )
        self.shutdown(cancel_futures=True)
