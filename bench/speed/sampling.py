"""`solve` with PAGE, sampling included, beside QuantEcon only drawing states. Per transition."""

from collections.abc import Iterator

import numpy as np
from quantecon import MarkovChain

import halpnorm as hn
from bench.speed.measure import Row, fastest, timed
from halpnorm.models.policy import pair_probabilities

BUDGET = 10**8
DRAWS = 10**7  # QuantEcon stores its path, and a shorter one only helps it
PEER = "QuantEcon `simulate_indices`"


def rows() -> Iterator[Row]:
    cycle, garnet = hn.problem("cycle-control-slow"), hn.problem("garnet", states=10**5)
    other, plausible = only_drawing(cycle, dense=True)
    ours, right = zip(*(page(cycle, seed) for seed in range(5)), strict=True)
    yield Row("PAGE, 8 states", PEER, min(ours), other, 4, plausible and all(right), "ns")

    other, plausible = only_drawing(garnet, dense=False)
    ours, right = zip(*(page(garnet, seed) for seed in range(8)), strict=True)
    agree = plausible and all(right)
    yield Row("PAGE, Garnet 10^5, one run", PEER, min(ours), other, 1, agree, "ns")
    yield Row("PAGE, Garnet 10^5, 8 seeds", PEER, np.mean(ours), other, 2, agree, "ns")


def page(mdp: hn.MDP, seed: int) -> tuple[float, bool]:
    """Nanoseconds a transition, and whether the run gained ground and found the gain."""
    seconds, result = timed(lambda: hn.solve(mdp, method="page", budget=BUDGET, seed=seed))
    right = result.normalized_residual < 1 and abs(result.gain - hn.solve(mdp).gain) < 0.05
    return 1e9 * seconds / result.transitions, right


def only_drawing(mdp: hn.MDP, dense: bool) -> tuple[float, bool]:
    """Nanoseconds a draw, and whether the path earns what `exact` says that its policy does."""
    uniform = pair_probabilities(mdp.space, "uniform")
    P = mdp.chain(uniform)
    chain = MarkovChain(P.toarray() if dense else P)
    run = fastest(lambda: chain.simulate_indices(DRAWS, init=0, random_state=0))
    earned = mdp.space.values(mdp.rewards[:, 0], uniform)[run.answer].mean()
    return 1e9 * run.seconds / DRAWS, abs(earned - hn.solve(mdp, policy="uniform").gain) < 0.005
