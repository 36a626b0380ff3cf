"""The studies, on two threads and on one, by the wall clock."""

import time
from collections import deque
from collections.abc import Iterator
from functools import partial

import halpnorm as hn
from bench.speed.measure import Row, fastest, timed
from halpnorm.cli.output import plain
from halpnorm.models.posing import pose
from halpnorm.sources.sampler import Sampler
from halpnorm.studies.runner import run_all


def rows() -> Iterator[Row]:
    for runs, budget in (2000, 128_000), (400, 2_048_000):
        study = partial(hn.tails, "cycle-eval-slow", runs=runs, budget=budget)
        two, one = (fastest(partial(study, workers=n), time.perf_counter) for n in (2, 1))
        agree = plain(two.answer) == plain(one.answer)
        work = f"`tails`, {runs:,} runs of {budget:,}, two threads"
        yield Row(work, "one thread", two.seconds, one.seconds, 1.8, agree)
    two, one = (fastest(partial(only_walking, n), time.perf_counter) for n in (2, 1))
    yield Row("The sampler alone, two threads", "one thread", two.seconds, one.seconds, None)
    many = timed(partial(hn.tails, "cycle-control-slow", runs=10_000), time.perf_counter)
    yield Row("`tails`, 10,000 runs of 128,000, two threads", "the limit", many.seconds, 60, 1)
    article = fastest(hn.compare, time.perf_counter)
    yield Row("`compare`, two threads", "the limit", article.seconds, 10, 1)


def only_walking(workers: int) -> None:
    """Almost no Python, so this is the most that a second thread gives on the machine."""
    sampler = Sampler.of_problem(pose("cycle-eval-slow"))
    run_all(lambda seed: deque(sampler.walk(seed).chunks(10**7), 0), 64, seed=0, workers=workers)
