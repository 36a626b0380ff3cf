"""What the text in a cell means: a label, a flag, or nothing."""

import re
import unicodedata
import warnings

import numpy as np

from halpnorm.arrays import Ints
from halpnorm.errors import HalpnormWarning, InputError
from halpnorm.sources.labels import label_in, natural_key
from halpnorm.sources.table import Table

EMPTY = -1

_WHOLE = re.compile(r"(-?\d+)(\.0)?", re.ASCII)
_FLAGS = {
    "": EMPTY,
    **dict.fromkeys(["0", "0.0", "false", "f", "no", "n"], 0),
    **dict.fromkeys(["1", "1.0", "true", "t", "yes", "y"], 1),
}


def read_labels(table: Table, roles: list[str], limit: int) -> tuple[list[str], dict[str, Ints]]:
    """The labels that these columns share, in natural order, and each code's index among them."""
    spellings = {role: table.spellings(role) for role in roles if role in table.columns.labels}
    label = {cell: label_in(cell, table.is_text) for cells in spellings.values() for cell in cells}
    # One empty cell makes pandas save a whole column of integers as 1.0, 2.0 and so on.
    if all(_WHOLE.fullmatch(text) for text in label.values() if text):
        label = {cell: text.removesuffix(".0") for cell, text in label.items()}
    distinct = set(label.values()) - {""}
    if len(distinct) > limit:
        raise InputError(f"There are {len(distinct):,} {roles[0]}s, past the limit of {limit:,}.")
    labels = sorted(distinct, key=natural_key)
    _warn_of_lookalikes(roles[0], labels)
    index = {"": EMPTY} | {text: position for position, text in enumerate(labels)}
    return labels, {
        role: np.array([index[label[cell]] for cell in cells]) for role, cells in spellings.items()
    }


def read_episodes(table: Table) -> Ints:
    """A number for each code. Episodes can be many, and need neither labels nor an order."""
    numbers = {"": EMPTY}
    cells = table.spellings("episode")
    return np.array([numbers.setdefault(cell.strip(), len(numbers) - 1) for cell in cells])


def read_flags(table: Table, role: str) -> Ints:
    """1, 0 or EMPTY for each code."""
    cells = table.spellings(role)
    words = [cell.strip().casefold() for cell in cells]
    for cell, word in zip(cells, words, strict=True):
        if word not in _FLAGS:
            name = table.columns.header[table.columns.labels[role]]
            raise InputError(
                f"Data row {table.first_row(role, cell) + 1:,} has {cell!r} in column {name!r}, "
                "which takes true or false, 1 or 0, yes or no."
            )
    return np.array([_FLAGS[word] for word in words])


def _warn_of_lookalikes(role: str, labels: list[str]) -> None:
    seen: dict[str, str] = {}
    for label in labels:
        key = unicodedata.normalize("NFKC", label).casefold().removesuffix(".0").rstrip(".")
        if seen.setdefault(key, label) != label:
            warnings.warn(
                f"{seen[key]!r} and {label!r} look alike, but are read as two {role}s. "
                "Spell them the same if they are one.",
                HalpnormWarning,
                stacklevel=5,
            )
            return
