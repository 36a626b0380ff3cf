"""`tails` on two threads beside one, by the wall clock."""

import time
from collections.abc import Iterator
from functools import partial

import halpnorm as hn
from bench.speed.measure import Row, fastest
from halpnorm.cli.output import plain


def rows() -> Iterator[Row]:
    study = partial(hn.tails, "cycle-eval-slow", runs=2000, budget=128_000)
    two, one = (fastest(partial(study, workers=n), time.perf_counter) for n in (2, 1))
    agree = plain(two.answer) == plain(one.answer)
    yield Row(
        "`tails`, 2,000 runs, two threads", "one thread", two.seconds, one.seconds, 1.8, agree
    )
