"""The gain and bias of a chain with any number of recurrent classes."""

import numpy as np
from scipy.sparse import csr_array

from halpnorm.arrays import Floats
from halpnorm.models.linear import System
from halpnorm.models.markov import class_law, recurrent_classes


class LongRun:
    """A chain split into its recurrent classes and its transient states, each factored once."""

    def __init__(self, P: csr_array) -> None:
        classes = recurrent_classes(P)
        self.recurrent = np.concatenate(classes)
        self._P = P
        self._classes = [
            (members, class_law(P, members), System(P, members, bordered=True))
            for members in classes
            if len(members) > 1
        ]
        self._transient = np.delete(np.arange(P.shape[0]), self.recurrent)
        self._passage = System(P, self._transient) if len(self._transient) else None

    def gain_and_bias(self, rewards: Floats) -> tuple[Floats, Floats]:
        """g = Pg and h + g = r + Ph, where h has mean zero on each recurrent class."""
        g, h = rewards.copy(), np.zeros(len(rewards))  # already right for absorbing states
        for members, law, system in self._classes:
            g[members] = gain = law @ rewards[members]
            x = system.solve(rewards[members] - gain)
            x[-1] = 0
            h[members] = x - law @ x
        if self._passage is not None:
            transient = self._transient
            # Solving for the excess over the least gain leaves equal gains exactly equal.
            g[transient] = least = g[self.recurrent].min()
            if g.max() > least:
                g[transient] += self._passage.solve((self._P @ (g - least))[transient])
            h[transient] = self._passage.solve((rewards - g + self._P @ h)[transient])
        return g, h

    def passage_error(self) -> float:
        """How far the computed probability of ever leaving the transient states is from 1."""
        if self._passage is None:
            return 0.0
        return float(abs(self._passage.solve(self._passage.exits) - 1).max())
