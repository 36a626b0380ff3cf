"""Asymptotic error bars for the empirical model's answer, by the delta method.

The successive (r, s') at one pair are independent, so the errors in different pairs' means are
uncorrelated however slowly the trajectory mixes. With π the policy, n the visits and

    w(s) = Σ_a π(a|s)² Var(r + γV(s') | s, a) / n(s, a),

    γ < 1    Var V(s) = Σ_j N(s, j)² w(j),   N = (I − γP)⁻¹
    γ = 1    Var gain = Σ_j μ(j)² w(j),      on a recurrent class with stationary law μ
"""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array, diags_array
from scipy.special import ndtri, stdtrit

from halpnorm.arrays import Floats, Ints
from halpnorm.errors import between
from halpnorm.inference.evidence import policy_of
from halpnorm.models.exact import Solution
from halpnorm.models.linear import System
from halpnorm.models.markov import recurrent_classes, stationary_law
from halpnorm.sources.counts import Empirical

DENSE_STATES = 1500  # up to here N is formed; beyond, its rows' lengths are sampled
PROBES = 32
FEW_VISITS = 30


@dataclass(frozen=True)
class SamplingError:
    """Of the gain if γ = 1, else of the values: arrays (states, objectives), as rewards."""

    standard_error: Floats
    low: Floats
    high: Floats
    notes: list[str]


def sampling_error(
    empirical: Empirical, solution: Solution, target: Floats | None, confidence: float
) -> SamplingError:
    """`solution` solves `empirical.mdp`, for the `target` policy over its pairs if there is one."""
    level = (1 + between("confidence", confidence, 0, 1)) / 2
    mdp, edges = empirical.mdp, empirical.counts.edges
    assert mdp is not None
    space, policy = mdp.space, policy_of(solution, target)
    chain = mdp.chain(policy)

    def noise(moments: tuple[Ints, Floats, Floats]) -> Floats:
        n, _, squares = moments
        return space.values(squares, (policy / np.maximum(n, 1)) ** 2)

    own = noise(edges.moments(space.pairs, mdp.discount * solution.values))
    if mdp.discount < 1:
        estimate = solution.values
        variance, sampled = _accumulate(chain, mdp.discount, own)
    else:
        estimate = solution.gain
        # Outside the recurrent classes rewards do not count: only where the chain ends up does.
        unpaid = edges._replace(means=0 * edges.means, squares=0 * edges.squares)
        variance, sampled = _gain_variance(chain, own, noise(unpaid.moments(space.pairs, estimate)))

    notes = ["The interval is asymptotic, and covers sampling error only."]
    visits = empirical.counts.visits
    few = int(((policy > 0) & (visits > 0) & (visits < FEW_VISITS)).sum())
    if few:
        notes.append(
            f"It may be too narrow: {few:,} of the policy's pairs had under {FEW_VISITS} visits."
        )
    if target is None and space.pairs > len(space.states):
        notes.append("It is optimistic if actions nearly tie: the same data chose the policy.")
    if sampled:
        notes.append(
            f"Standard errors come from {PROBES} random probes; the interval allows for that."
        )
    error = np.sqrt(variance)
    reach = error * (stdtrit(PROBES, level) if sampled else ndtri(level))
    return SamplingError(error, estimate - reach, estimate + reach, notes)


def _gain_variance(chain: csr_array, own: Floats, routing: Floats) -> tuple[Floats, bool]:
    """A transient state's gain is a mixture of the classes' gains, with uncertain weights."""
    states = chain.shape[0]
    classes = recurrent_classes(chain)
    variance = np.zeros_like(own)
    leader = np.full(states, -1)
    for members in classes:
        law = stationary_law(chain[members][:, members]) if len(members) > 1 else np.ones(1)
        variance[members] = law**2 @ own[members]
        leader[members] = members[0]
    transient = leader < 0
    if len(classes) == 1:
        return np.full_like(own, variance[classes[0][0]]), False
    if not transient.any():
        return variance, False
    # Send each class to its first state, which bears the class's variance once and then leaves.
    leads = leader == np.arange(states)
    recurrent = np.flatnonzero(~transient)
    exits = np.where(leads, states, leader)[recurrent]
    onward = csr_array(diags_array(transient * 1.0) @ chain)
    onward.resize(states + 1, states + 1)
    onward += csr_array((np.ones(len(exits)), (recurrent, exits)), shape=onward.shape)
    return _accumulate(
        onward, 1.0, np.where(transient[:, None], routing, variance * leads[:, None])
    )


def _accumulate(chain: csr_array, discount: float, noise: Floats) -> tuple[Floats, bool]:
    """Σ_j N(s, j)² noise(j), N = (I − γP)⁻¹ on the states with noise, and whether it was sampled.

    For Gaussian ξ, N(√noise · ξ) has just that variance. An error divided by the root mean square
    of several such probes follows Student's law, so the interval keeps its coverage.
    """
    states, objectives = noise.shape
    if states <= DENSE_STATES:
        inverse = np.linalg.inv(np.eye(states) - discount * chain[:states, :states].toarray())
        return inverse**2 @ noise, False
    probes = np.random.default_rng(0).standard_normal((states, 1, PROBES))
    rewards = (np.sqrt(noise)[:, :, None] * probes).reshape(states, -1)
    totals = _sweep(chain, discount, rewards) if discount < 1 else None
    if totals is None:
        totals = System(chain, np.arange(states), discount).solve(rewards)
    return np.mean(totals.reshape(states, objectives, PROBES) ** 2, axis=2), True


def _sweep(chain: csr_array, discount: float, rewards: Floats) -> Floats | None:
    """Σ (γP)ᵗ rewards to 1% of a typical entry, for all columns at once, if P mixes fast."""
    term, total = rewards, rewards.copy()
    for _ in range(40):
        term = chain @ term
        term *= discount
        total += term
        # The rest of the series lies between those of the least and the greatest entry.
        low, high = np.array([term.min(0), term.max(0)]) * discount / (1 - discount)
        if (high - low <= 0.02 * total.std(0)).all():
            return total + (low + high) / 2
    return None
