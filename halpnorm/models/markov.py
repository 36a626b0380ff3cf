"""The long run of a Markov chain, given as a sparse states × states matrix without zeros."""

import numpy as np
from scipy.sparse import csr_array

from halpnorm.arrays import Floats, Ints
from halpnorm.errors import InputError
from halpnorm.jit import kernel
from halpnorm.models.linear import DENSE_STATES, System, eliminate

_ELIMINATION_STATES = 600


def recurrent_classes(P: csr_array) -> list[Ints]:
    """The closed communicating classes, each sorted, in order of their first states."""
    from scipy.sparse.csgraph import connected_components

    count, component = connected_components(P, connection="strong")
    if count == 1:
        return [np.arange(P.shape[0])]
    source = np.repeat(component, np.diff(P.indptr))
    closed = np.ones(count, bool)
    closed[source[source != component[P.indices]]] = False
    states = np.flatnonzero(closed[component])
    states = states[np.argsort(component[states], kind="stable")]
    classes = np.split(states, np.flatnonzero(np.diff(component[states])) + 1)
    return sorted(classes, key=lambda members: members[0])


def period(P: csr_array) -> int:
    """The least d for which the powers of P^d converge: the lcm of the classes' periods."""
    from scipy.sparse.csgraph import dijkstra

    roots = [members[0] for members in recurrent_classes(P)]
    depth, _, root = dijkstra(
        P, indices=roots, unweighted=True, min_only=True, return_predecessors=True
    )
    source, target = P.nonzero()
    source, target = source[root[source] >= 0], target[root[source] >= 0]
    periods = np.zeros(P.shape[0], np.int64)
    np.gcd.at(periods, root[source], (depth[source] + 1 - depth[target]).astype(np.int64))
    return int(np.lcm.reduce(periods[roots]))


def stationary_law(P: csr_array) -> Floats:
    """π = πP, for a chain with one recurrent class. Rare states keep their relative accuracy."""
    members = _only_class(P)
    law = np.zeros(P.shape[0])
    law[members] = class_law(P, members)
    return law


def class_law(P: csr_array, members: Ints) -> Floats:
    """The stationary law within one recurrent class."""
    if P.shape[0] <= DENSE_STATES:  # slicing a small sparse matrix costs more than the solve
        weights = _small_law(P.toarray()[np.ix_(members, members)])
    else:
        closed = P if len(members) == P.shape[0] else P[members][:, members]
        small = len(members) <= _ELIMINATION_STATES
        weights = _small_law(closed.toarray()) if small else _large_law(closed)
    return weights / weights.sum()


def poisson(P: csr_array, g: Floats) -> Floats:
    """The ĝ with ĝ − Pĝ = g − πg and πĝ = 0, for one vector g or for each column."""
    law = stationary_law(P)
    solution = System(P, np.arange(P.shape[0]), bordered=True).solve(g - law @ g)
    solution[-1] = 0
    return solution - law @ solution


def _only_class(P: csr_array) -> Ints:
    first, *others = recurrent_classes(P)
    if others:
        raise InputError(
            f"The chain has {1 + len(others):,} recurrent classes, so no single stationary law: "
            f"states {first[0]} and {others[0][0]} cannot reach each other."
        )
    return first


def _small_law(P: Floats) -> Floats:
    factors, weights = -P, np.empty(len(P))
    eliminate(factors, np.zeros(len(P)))
    _null_vector(factors, weights)
    return weights


def _large_law(P: csr_array) -> Floats:
    law = np.full(P.shape[0], 1 / P.shape[0])
    if _settle(P, law):
        return law
    unit = np.zeros(len(law))
    unit[-1] = 1
    law = System(P, np.arange(len(law)), bordered=True).solve(unit, transposed=True)
    # That is accurate only beside the largest entry. Expected visits between returns to the
    # likeliest state solve an M-matrix system, whose elimination barely cancels.
    home = int(law.argmax())
    others = np.delete(np.arange(len(law)), home)
    law[others] = System(P, others).solve(P[[home]].toarray()[0, others], transposed=True).clip(0)
    law[home] = 1
    _settle(P, law)
    return law


def _settle(P: csr_array, law: Floats) -> bool:
    """Step `law` forward until no entry moves by more than its own rounding, if that is soon."""
    backward = P.T
    for _ in range(200):
        previous = law.copy()
        law[:] = backward @ law
        if (abs(law - previous) <= 1e-13 * law).all():
            return True
    return False


@kernel
def _null_vector(factors: Floats, weights: Floats) -> None:
    """The last pivot of I − P is zero, so the law solves wL = (0, …, 0, 1)."""
    size = len(factors)
    weights[size - 1] = 1
    for state in range(size - 2, -1, -1):
        weight = 0.0
        for later in range(state + 1, size):
            weight -= weights[later] * factors[later, state]
        weights[state] = weight
        if weight > 1:  # keeps a steep law from overflowing
            for later in range(state, size):
                weights[later] /= weight
