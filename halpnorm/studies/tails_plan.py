"""What the parts of a tail study share: how many runs, which δ, and who computes them."""

from collections.abc import Callable
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.random import SeedSequence

from halpnorm.arrays import Floats
from halpnorm.studies.runner import Progress, run_all

# Runs go in groups, so that Python's share of the work, which holds the GIL, is paid once a group.
GROUP = 50
BRIEF = 20_000  # on shorter walks, threads spend longer passing the GIL than they save

Measure = Callable[[list[SeedSequence]], tuple[Floats, ...]]


@dataclass(frozen=True)
class Plan:
    runs: int
    deltas: tuple[float, ...]
    seed: SeedSequence
    workers: int
    executor: Executor | None
    progress: Progress | None

    def gather(self, measure: Measure, transitions: int) -> list[Floats]:
        """Measure every group, and join each of the arrays along its first axis."""
        alone = transitions < BRIEF and self.executor is None
        groups = run_all(
            partial(_measure_group, measure, self.runs),
            -(-self.runs // GROUP),
            seed=self.seed,
            workers=1 if alone else self.workers,
            executor=self.executor,
            progress=self.progress,
        )
        return [np.concatenate(parts) for parts in zip(*groups, strict=True)]


def _measure_group(measure: Measure, runs: int, seed: SeedSequence) -> tuple[Floats, ...]:
    return measure(seed.spawn(min(GROUP, runs - GROUP * seed.spawn_key[-1])))
