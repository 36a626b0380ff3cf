"""Gymnasium's tabular environments, whose `P[s][a]` lists (probability, s', reward, terminated)."""

from typing import Any

import numpy as np
from scipy.sparse import csr_array

from halpnorm.arrays import Floats
from halpnorm.errors import InputError
from halpnorm.models import validation
from halpnorm.models.space import Space


def tabulate(env: Any, discount: float) -> tuple[Space, csr_array, Floats, Floats, int]:
    """The arguments of `MDP.from_pairs`."""
    env = getattr(env, "unwrapped", env)
    n_states, n_actions, outcomes = _outcomes(env)
    pair, successor = outcomes[:, :2].astype(np.int64).T
    weight, reward, ends = outcomes[:, 2], outcomes[:, 3], outcomes[:, 4] != 0
    state = pair // n_actions

    starts = np.arange(n_states + 1) * n_actions
    pair_action = np.tile(np.arange(n_actions), n_states)
    terminal = None
    goes_on = np.isin(successor, state[(successor != state) | (reward != 0)])
    if (ends & goes_on).any():
        terminal = n_states
        pair = np.append(pair, starts[-1])
        successor = np.append(np.where(ends & goes_on, terminal, successor), terminal)
        weight, reward = np.append(weight, 1.0), np.append(reward, 0.0)
        starts, pair_action = np.append(starts, starts[-1] + 1), np.append(pair_action, 0)
        n_states += 1
    space = Space(
        range(n_states), range(n_actions), starts, pair_action, discount, terminal=terminal
    )

    # Outcomes with the same successor merge: probabilities add, and rewards are averaged.
    edges, edge = np.unique(pair * n_states + successor, return_inverse=True)
    merged = np.bincount(edge, weight)
    edge_rewards = np.bincount(edge, reward * (weight / merged[edge])).astype(float)[:, None]
    rows = csr_array((merged, np.divmod(edges, n_states)), shape=(space.pairs, n_states))
    transitions = validation.distributions(rows, np.arange(space.pairs), space)
    rewards = np.add.reduceat(edge_rewards * transitions.data[:, None], transitions.indptr[:-1])
    start = int(np.argmax(getattr(env, "initial_state_distrib", 0)))
    return space, transitions, rewards, edge_rewards, start


def _outcomes(env: Any) -> tuple[int, int, Floats]:
    """Rows (pair, successor, probability, reward, terminated) of positive probability."""
    try:
        n_states, n_actions = len(env.P), len(env.P[0])
        listed = [
            (state * n_actions + action, successor, weight, reward, terminated)
            for state in range(n_states)
            for action in range(n_actions)
            for weight, successor, reward, terminated in env.P[state][action]
            if weight != 0
        ]
        outcomes = np.array(listed, dtype=np.float64).reshape(-1, 5)
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise InputError(
            f"{type(env).__name__} is not a tabular environment: P[state][action] must list "
            f"(probability, next state, reward, terminated) for every state and action ({error})."
        ) from None
    validation.check_size(n_states, n_actions, len(outcomes))
    sound = (abs(outcomes) <= validation.MAX_REWARD).all(axis=1) & (outcomes[:, 2] > 0)
    sound &= np.isin(outcomes[:, 1], np.arange(n_states))
    for pair, successor, weight, reward, _ in outcomes[~sound][:1]:
        state, action = divmod(int(pair), n_actions)
        raise InputError(
            f"P at state {state}, action {action} lists an impossible outcome: probability "
            f"{weight:g}, next state {successor:g} (of {n_states}), reward {reward:g}."
        )
    return n_states, n_actions, outcomes
