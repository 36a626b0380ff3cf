"""The studies, on two threads and on one, by the wall clock."""

import time
from collections.abc import Iterator
from functools import partial

import halpnorm as hn
from bench.speed.measure import Row, fastest, timed
from halpnorm.cli.output import plain


def rows() -> Iterator[Row]:
    for runs, budget in (2000, 128_000), (400, 2_048_000):
        study = partial(hn.tails, "cycle-eval-slow", runs=runs, budget=budget)
        two, one = (fastest(partial(study, workers=n), time.perf_counter) for n in (2, 1))
        agree = plain(two.answer) == plain(one.answer)
        work = f"`tails`, {runs:,} runs of {budget:,}, two threads"
        yield Row(work, "one thread", two.seconds, one.seconds, 1.8, agree)
    many = timed(partial(hn.tails, "cycle-control-slow", runs=10_000), time.perf_counter)
    yield Row("`tails`, 10,000 runs of 128,000, two threads", "the limit", many.seconds, 60, 1)
    article = fastest(hn.compare, time.perf_counter)
    yield Row("`compare`, two threads", "the limit", article.seconds, 10, 1)
