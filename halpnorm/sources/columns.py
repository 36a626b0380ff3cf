"""Which column of a table plays which part in a log."""

import re
import warnings
from collections.abc import Mapping, Sequence
from difflib import get_close_matches
from itertools import count, takewhile

from halpnorm.errors import HalpnormWarning, InputError

Names = Mapping[str, str | Sequence[str] | None]  # what the caller said, by role

_USUAL = {
    "state": ["state"],
    "action": ["action"],
    "next_state": ["next_state"],
    "episode": ["episode"],
    "terminated": ["terminated", "done"],
    "truncated": ["truncated", "done"],  # beside `terminated`, `done` also marks time limits
}


def fold(name: str) -> str:
    """Next State, next_state and NEXT-STATE are one name."""
    return re.sub(r"[\s_\-\"']", "", name).casefold()


class Columns:
    """Positions in the header: `labels` by role, and `rewards` by objective."""

    def __init__(self, header: Sequence[str], names: Names) -> None:
        self.header = header
        self.labels: dict[str, int] = {}
        self._taken: set[int] = set()
        for role in _USUAL:
            if (name := names.get(role)) is not None:
                self.labels[role] = self._require(role, name)
        if "state" not in self.labels:
            self.labels["state"] = self._require("state", "state")
        self.cost = self._is_cost(names)
        role = "cost" if self.cost else "reward"
        given = names[role] or self._usual_rewards(role) or role
        self.rewards = [
            self._require(role, name)
            for name in (given if isinstance(given, list | tuple) else [given])
        ]
        for role, usual in _USUAL.items():
            found = [place for name in usual for place in self._find(name)]
            if role not in self.labels and found:
                self.labels[role] = self._require(role, header[found[0]])
        self._warn_of_near_misses()

    def _find(self, name: str) -> list[int]:
        places = [place for place, cell in enumerate(self.header) if fold(cell) == fold(name)]
        return [place for place in places if place not in self._taken]

    def _require(self, role: str, name: object) -> int:
        if not isinstance(name, str):
            raise InputError(f"{role} must be the name of a column, not {name!r}.")
        places = self._find(name)
        if len(places) > 1:
            raise InputError(
                f"Columns {places[0] + 1} and {places[1] + 1} are both called {name!r}. Rename one."
            )
        if not places:
            if any(fold(cell) == fold(name) for cell in self.header):
                raise InputError(f"Column {name!r} cannot be the {role} and play another part too.")
            present = ", ".join(repr(cell[:40]) for cell in self.header[:20] if cell)
            raise InputError(
                f"There is no column {name!r} among {present}. "
                f"Name the right one with {_option(role)}."
            )
        self._taken.add(places[0])
        return places[0]

    def _usual_rewards(self, role: str) -> list[str]:
        """`reward`, or else `reward_1`, `reward_2` and so on."""
        if self._find(role):
            return [role]
        return list(takewhile(self._find, (f"{role}_{number}" for number in count(1))))

    def _is_cost(self, names: Names) -> bool:
        named = [role for role in ("reward", "cost") if names[role] is not None]
        roles = named or [role for role in ("reward", "cost") if self._usual_rewards(role)]
        if len(roles) > 1:
            raise InputError(
                "There is both a reward and a cost column. "
                f"Name just one, with {_option('reward')} or {_option('cost')}."
            )
        return roles == ["cost"]

    def _warn_of_near_misses(self) -> None:
        """An overlooked `episode_id` would join the episodes, and change the answer silently."""
        spare = {fold(c): c for place, c in enumerate(self.header) if place not in self._taken}
        for role in ("action", "next_state", "episode", "terminated"):
            near = [name for name in spare if name.startswith(fold(role))]
            near += get_close_matches(fold(role), spare, 1, cutoff=0.75)
            if near and role not in self.labels:
                warnings.warn(
                    f"Column {spare[near[0]]!r} was ignored. If it is the log's {role} column, "
                    f"name it with {_option(role)}.",
                    HalpnormWarning,
                    stacklevel=6,
                )


def _option(role: str) -> str:
    return f"{role}= (--{role.replace('_', '-')})"
