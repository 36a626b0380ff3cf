"""Transitions as a table that `read_log` reads back."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from halpnorm.errors import InputError
from halpnorm.files import PathLike, inert, replacing
from halpnorm.models.space import Space
from halpnorm.sources.chunk import Chunk
from halpnorm.sources.database import database

_FORMATS = {
    ".csv": "FORMAT csv",
    ".tsv": "FORMAT csv, DELIMITER '\t'",
    ".csv.gz": "FORMAT csv, COMPRESSION gzip",
    ".tsv.gz": "FORMAT csv, DELIMITER '\t', COMPRESSION gzip",
    ".parquet": "FORMAT parquet",
}


def write_rows(path: PathLike, space: Space, chunks: Iterable[Chunk]) -> None:
    ending = next((end for end in _FORMATS if Path(path).name.lower().endswith(end)), None)
    if ending is None:
        raise InputError(f"Cannot write {path}: the name must end in one of {', '.join(_FORMATS)}.")
    kind = "cost" if space.cost else "reward"
    numbered = [f"{kind}_{j + 1}" for j in range(space.objectives)]
    rewards = numbered if space.objectives > 1 else [kind]
    columns = ["episode", "$states[state + 1] AS state", "$actions[action + 1] AS action", *rewards]
    columns.append("$states[next_state + 1] AS next_state")
    if space.terminal is not None:
        columns[-1] = f"CASE WHEN next_state <> {space.terminal} THEN $states[next_state + 1] END"
        columns[-1] += " AS next_state"
        columns.append(f"next_state = {space.terminal} AS terminated")
    labels = {
        name: [str(label) if ending == ".parquet" else inert(str(label)) for label in own]
        for name, own in (("states", space.states), ("actions", space.actions))
    }
    with replacing(path) as draft, database() as (connection, _):
        connection.execute(
            "CREATE TABLE steps (episode BIGINT, state INTEGER, action INTEGER, "
            f"next_state INTEGER, {', '.join(f'{name} DOUBLE' for name in rewards)})"
        )
        for batch in _batches(space, chunks):
            connection.register("batch", batch)
            connection.execute("INSERT INTO steps FROM batch")
        connection.execute(
            f"COPY (SELECT {', '.join(columns)} FROM steps) TO $path ({_FORMATS[ending]})",
            {"path": str(draft), **labels},
        )


def _batches(space: Space, chunks: Iterable[Chunk]) -> Iterator[dict[str, Any]]:
    """A new episode begins wherever a row does not start where the last one led."""
    episode, previous = -1, -1
    for chunk in chunks:
        if space.terminal is not None:  # waiting in the terminal state says nothing
            going = chunk.pairs != space.starts[space.terminal]
            chunk = Chunk._make(column[going] for column in chunk)
        if chunk.size == 0:
            continue
        state = space.pair_state[chunk.pairs]
        episodes = episode + np.cumsum(state != np.append(previous, chunk.successors[:-1]))
        episode, previous = episodes[-1], int(chunk.successors[-1])
        paid = 0.0 - chunk.rewards if space.cost else chunk.rewards
        columns = episodes, state, space.pair_action[chunk.pairs], chunk.successors, *paid.T.copy()
        yield {f"c{place}": column for place, column in enumerate(columns)}
