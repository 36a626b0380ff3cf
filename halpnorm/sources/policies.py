"""A policy from a file, such as the one that `solve --out` writes."""

import csv

from halpnorm.errors import InputError
from halpnorm.sources.columns import fold
from halpnorm.sources.labels import label_in
from halpnorm.sources.text import faults_in, open_text


def read_policy(path: str) -> dict[str, dict[str, float]]:
    """From the columns `state`, `action` and, for a random policy, `probability`."""
    policy: dict[str, dict[str, float]] = {}
    with faults_in(path), open_text(path) as (header, separator, lines):
        names = [fold(name) for name in header]
        if not {"state", "action"} <= set(names):
            raise InputError(f"A policy needs the columns state and action, not {header}.")
        rows = csv.DictReader(lines, names, restval="", delimiter=separator, skipinitialspace=True)
        for number, row in enumerate(rows, 1):
            state, action = label_in(row["state"]), label_in(row["action"])
            if not state or not action:  # `--out` leaves the action empty where it had no data
                continue
            choices, share = policy.setdefault(state, {}), row.get("probability", "1")
            try:
                choices[action] = choices.get(action, 0) + float(share.replace(",", "."))
            except ValueError:
                raise InputError(f"Data row {number:,} has {share!r} as a probability.") from None
    return policy
