"""The ways to write a policy, all read into one probability for each pair."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from halpnorm.arrays import Floats, Ints
from halpnorm.errors import InputError
from halpnorm.models.space import Space
from halpnorm.models.validation import ROUNDING, numbers

Entries = tuple[Ints, Ints, Floats]  # state, action, probability

_FORMS = (
    "'uniform', an action for each state, a (states, actions) matrix of probabilities, "
    "or a dict from state to action"
)


def pair_probabilities(space: Space, policy: Any, what: str = "policy") -> Floats:
    """The probability that each pair's action is taken in its state.

    `policy` is "uniform", an action (index or label) for each state, an (S, A) matrix, or
    {state label: action label or {action label: probability}}. A dict may leave out states that
    offer no choice, and may name states that a log has lost.
    """
    choices = np.diff(space.starts)
    if isinstance(policy, str) and policy == "uniform":
        return np.repeat(1 / choices, choices)
    read = _from_mapping if isinstance(policy, Mapping) else _from_array
    state, action, weight = read(space, policy, what)
    taken = (weight != 0) & (state != space.terminal)
    state, action, weight = state[taken], action[taken], weight[taken]

    keys = space.pair_state * len(space.actions) + space.pair_action
    wanted = state * len(space.actions) + action
    pair = np.searchsorted(keys, wanted).clip(max=space.pairs - 1)
    for bad in np.flatnonzero(keys[pair] != wanted)[:1]:
        raise InputError(
            f"{what} takes action {space.actions[action[bad]]!r} in state "
            f"{space.states[state[bad]]!r}, where it is unavailable or was never observed."
        )
    for bad in np.flatnonzero(~(weight > 0))[:1]:
        raise InputError(f"{what} has probability {weight[bad]:g} at {space.name(pair[bad])}.")

    probabilities = np.zeros(space.pairs)
    probabilities[pair] = weight
    if space.terminal is not None:
        probabilities[space.starts[space.terminal]] = 1
    totals = np.add.reduceat(probabilities, space.starts[:-1])
    for bad in np.flatnonzero(abs(totals - 1) > ROUNDING)[:1]:
        raise InputError(f"{what} sums to {totals[bad]:.6g} in state {space.states[bad]!r}, not 1.")
    return probabilities / totals[space.pair_state]


def _from_array(space: Space, policy: Any, what: str) -> Entries:
    n_states, n_actions = len(space.states), len(space.actions)
    try:
        given = np.asarray(policy)
    except ValueError:
        raise InputError(f"{what} has rows of different lengths. It must be {_FORMS}.") from None
    if given.ndim == 0:
        raise InputError(f"{what} must be {_FORMS}, not {policy!r}.")
    lengths = (n_states, n_states - (space.terminal == n_states - 1))
    if len(given) not in lengths or given.shape[1:] not in ((), (n_actions,)):
        raise InputError(
            f"{what} has shape {given.shape}, but must be ({n_states},), an action for each "
            f"state, or ({n_states}, {n_actions}), a probability for each state and action."
        )
    if given.ndim == 2:
        matrix = numbers(what, given)
        state, action = np.nonzero(matrix)
        return state, action, matrix[state, action]
    if given.dtype.kind not in "biuf":
        return _from_mapping(space, dict(zip(space.states, given.tolist(), strict=False)), what)
    for bad in np.flatnonzero(~np.isin(given, np.arange(n_actions)))[:1]:
        raise InputError(
            f"{what} is {given[bad]} in state {space.states[bad]!r}, but an action's index is a "
            f"whole number from 0 to {n_actions - 1}."
        )
    return np.arange(len(given)), given.astype(np.int64), np.ones(len(given))


def _from_mapping(space: Space, policy: Mapping[Any, Any], what: str) -> Entries:
    rules = {str(state): rule for state, rule in policy.items()}
    index = {str(label): action for action, label in enumerate(space.actions)}
    states, actions, weights = [], [], []
    for state, label in enumerate(space.states):
        first, last = space.starts[state : state + 2]
        if str(label) in rules and state != space.terminal:
            rule = rules[str(label)]
        elif last - first == 1:
            rule = space.actions[space.pair_action[first]]
        else:
            raise InputError(f"{what} gives no action for state {label!r}.")
        for action, weight in rule.items() if isinstance(rule, Mapping) else [(rule, 1.0)]:
            if str(action) in index:
                states.append(state)
                actions.append(index[str(action)])
                weights.append(weight)
            elif weight != 0:
                raise InputError(
                    f"{what} takes the unknown action {action!r} in state {label!r}. "
                    f"The actions are {', '.join(list(index)[:20])}."
                )
    return np.array(states, np.int64), np.array(actions, np.int64), numbers(what, weights)
