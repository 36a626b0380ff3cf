import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from halpnorm.errors import InputError
from halpnorm.studies.runner import dask_executor, run_all


def draw(seed):
    return np.random.default_rng(seed).random()


@pytest.mark.parametrize("workers", [1, 2, 7])
def test_each_run_gets_its_own_child_of_the_seed(workers):
    expected = [draw(child) for child in np.random.SeedSequence(5).spawn(301)]
    assert run_all(draw, 301, seed=5, workers=workers) == expected


def test_an_executor_gives_the_same_numbers_and_stays_open():
    with ThreadPoolExecutor(3) as pool:
        assert run_all(draw, 100, seed=1, executor=pool) == run_all(draw, 100, seed=1)
        assert pool.submit(abs, -1).result() == 1


def test_progress_counts_up_to_the_runs():
    seen = []
    run_all(draw, 100, seed=0, progress=lambda done, total: seen.append((done, total)))
    assert seen == sorted(set(seen))
    assert seen[-1] == (100, 100)


def test_ctrl_c_stops_a_run_that_would_never_end():
    def endless(seed):
        if seed.spawn_key == (0,):
            np.ones(10**6).cumsum()
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        while True:
            np.ones(1000).sum()

    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            run_all(endless, 10, seed=0, workers=2)
    finally:
        signal.signal(signal.SIGINT, handler)


def test_a_failing_run_ends_the_others():
    def job(seed):
        while seed.spawn_key != (1,):
            np.ones(1000).sum()
        raise ArithmeticError("run 1")

    with pytest.raises(ArithmeticError, match="run 1"):
        run_all(job, 10, seed=0, workers=2)
    assert not [thread for thread in threading.enumerate() if thread.name.startswith("halpnorm")]


@pytest.mark.parametrize(
    "options", [{"runs": 0}, {"runs": 10**9}, {"seed": -1}, {"workers": 0}, {"executor": "dask"}]
)
def test_bad_options_are_named(options):
    with pytest.raises(InputError, match=next(iter(options))):
        run_all(draw, **{"runs": 3, "seed": 0, **options})


def test_a_scheduler_without_dask_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    with dask_executor(None) as executor:
        assert executor is None
    with pytest.raises(InputError, match=r"halpnorm\[dask\]"), dask_executor("unused"):
        pass
