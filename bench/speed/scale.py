"""A Garnet of 10^6 states: memory beside its matrix, and time beside a Garnet of 10^5."""

import tracemalloc
from collections.abc import Iterator
from functools import partial

import halpnorm as hn
from bench.speed.measure import Row, fastest


def rows() -> Iterator[Row]:
    small, large = (hn.problem("garnet", states=10**k) for k in (5, 6))
    costs = [fastest(partial(build_and_solve, mdp)) for mdp in (small, large)]
    work = "`exact`, Garnet 10^6, building included"
    yield Row(work, "10 times Garnet 10^5", costs[1].seconds, 10 * costs[0].seconds, None)
    # Where this too takes more than ten times as long, the caches are the cause.
    products = [
        fastest(partial(mdp.transitions.dot, cost.answer.values)).seconds
        for mdp, cost in zip((small, large), costs, strict=True)
    ]
    passes = [cost.seconds / product for cost, product in zip(costs, products, strict=True)]
    yield Row(f"{work}, in SciPy products", "Garnet 10^5", passes[1], passes[0], None, unit="P·v")

    P = large.transitions
    matrix = (P.data.nbytes + P.indices.nbytes + P.indptr.nbytes) / 1e6
    tracemalloc.start()
    converged = build_and_solve(large).converged
    peak = matrix + tracemalloc.get_traced_memory()[1] / 1e6
    tracemalloc.stop()
    work = "Peak memory of that, the caller's matrix included"
    yield Row(work, "3 times the matrix", peak, 3 * matrix, 1, converged, "MB")


def build_and_solve(mdp: hn.MDP) -> hn.Result:
    return hn.solve(hn.MDP(mdp.transitions, mdp.rewards.reshape(-1, 4)), tol=1e-6)
