"""A policy from a file, such as the one that `solve --out` writes."""

import glob
from pathlib import Path

import duckdb

from halpnorm.errors import InputError
from halpnorm.files import PathLike, inert
from halpnorm.sources.table import database


def read_policy(path: PathLike) -> dict[str, dict[str, float]]:
    """From the columns `state`, `action` and, for a random policy, `probability`."""
    try:
        with database() as (connection, _):
            table = connection.execute(
                "FROM read_csv(?, header = true, all_varchar = true)",
                [glob.escape(str(Path(path).resolve()))],
            )
            names = [column[0].strip().lower() for column in table.description]
            rows = [dict(zip(names, row, strict=True)) for row in table.fetchall()]
    except duckdb.Error as error:
        raise InputError(f"Cannot read {path}: {str(error).splitlines()[0]}") from error
    if not {"state", "action"} <= set(names):
        raise InputError(f"{path} needs the columns state and action. It has: {', '.join(names)}.")
    policy: dict[str, dict[str, float]] = {}
    for number, row in enumerate(rows, 2):
        if row["state"] is None or row["action"] is None:
            continue
        choices, action = policy.setdefault(_label(row["state"]), {}), _label(row["action"])
        try:
            share = float(str(row.get("probability", 1)).replace(",", "."))
        except ValueError:
            cause = f"the probability {row['probability']!r} is not a number"
            raise InputError(f"In {path}, row {number}: {cause}.") from None
        choices[action] = choices.get(action, 0) + share
    return policy


def _label(cell: str) -> str:
    """Undo the apostrophe that kept a label from becoming a formula."""
    text = cell.strip()
    return text[1:] if inert(text[1:]) == text else text
