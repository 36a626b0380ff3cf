"""The Python side of the loop: a method prepared once, and the runs that start from it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.random import SeedSequence

from halpnorm.arrays import Floats
from halpnorm.engine.contract import CLOCK, DIVERGED, RUNNING, Clock, Oracle, Schedule
from halpnorm.engine.learner import Estimate, Learner
from halpnorm.engine.loop import Run, advance, bundle
from halpnorm.geometry.contract import Norm
from halpnorm.sources.chunk import Chunk

# Gets consecutive steps: their clocks, and rows of x_k and of v_k. The arrays are reused.
Observer = Callable[[Clock, Floats, Floats], None]

_HISTORY_FLOATS, _HISTORY_ROWS = 1 << 18, 1024
_bundled = lru_cache(maxsize=64)(bundle)


@dataclass(frozen=True)
class Halpern:
    """A method is an oracle, a schedule and η. The norm measures residual and displacement."""

    oracle: Callable[[], Oracle]
    schedule: Schedule
    norm: Norm
    eta: float
    anchor: Floats
    centred: bool = False  # work modulo constants, as T commutes with them
    anchored: bool = True
    max_steps: int = 0  # no limit

    @property
    def constants(self) -> dict[str, float]:
        return self.schedule.constants | {"eta": self.eta}

    def start(self, seed: SeedSequence, observer: Observer | None = None) -> "Engine":
        """The seed may be the walk's: the coin takes a word of it that the walk does not."""
        return Engine(self, seed, observer)


class Engine(Learner):
    """One run. It can stop anywhere in a block, so the chunks' sizes do not matter."""

    def __init__(self, method: Halpern, seed: SeedSequence, observer: Observer | None) -> None:
        oracle, dim = method.oracle(), len(method.anchor)
        rows = min(_HISTORY_ROWS, _HISTORY_FLOATS // dim + 1) if observer else 0
        self._observer, self._work = observer, oracle.work
        self._plugins = _bundled(method.norm.compiled(), method.schedule.plan, *oracle[:3])
        self._run = Run(
            clock=np.zeros(1, CLOCK),
            anchor=method.anchor.copy(),
            x=method.anchor.copy(),
            previous=method.anchor.copy(),
            v=np.zeros(dim),
            gap=np.zeros(dim),
            weight=oracle.weight,
            report=np.zeros((3, dim)),
            drift=np.zeros(oracle.work.objectives),
            constants=np.fromiter(method.schedule.constants.values(), float),
            norm_parameters=method.norm.parameters,
            centred=method.centred,
            eta=method.eta,
            pull=float(method.anchored),
            max_steps=method.max_steps,
            past_clocks=np.empty(rows, CLOCK),
            past_x=np.empty((rows, dim)),
            past_v=np.empty((rows, dim)),
        )
        self.clock = self._run.clock[0]
        self.clock["coin"] = seed.generate_state(2, np.uint64)[1]

    @property
    def running(self) -> bool:
        return bool(self.clock["status"] == RUNNING)

    def feed(self, chunk: Chunk) -> None:
        run = self._run
        while True:
            read = advance(self._plugins, run, self._work, *chunk)
            if self._observer and (rows := self.clock["recorded"]):
                self._observer(run.past_clocks[:rows], run.past_x[:rows], run.past_v[:rows])
                self.clock["recorded"] = 0
            if read == chunk.size or not self.running:
                return
            chunk = chunk.part(read)

    def estimate(self) -> Estimate:
        """The last iterate that was paid for in full."""
        run, clock = self._run, self.clock
        x, discount = run.x.copy(), self._work.discount
        if run.centred and discount < 1:  # T(x + c) = Tx + γc restores the constant
            x += np.resize(run.drift / (1 - discount), len(x))
        return Estimate(
            x=x,
            gain=run.drift + self._work.gain,
            seen=run.weight > 0,
            residual=float(clock["residual"]),
            steps=int(clock["steps"]),
            transitions=int(clock["transitions"]),
            evaluations=int(clock["evaluations"]),
            wanted=int(clock["length"]),
            diverged=clock["status"] == DIVERGED,
        )
