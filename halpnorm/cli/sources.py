"""The flags that say how to read a source, and what to do in it."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from halpnorm.errors import InputError
from halpnorm.sources.policies import read_policy

Source = Annotated[
    str, Argument(help="A built-in problem, a log (.csv, .parquet), a model (.npz) or gym:ID.")
]
Column = Annotated[
    str | None, Option(metavar="COLUMN", help="Its name, if not this.", rich_help_panel="Columns")
]
_POLICY = "uniform, an action for each state as in a,b,a, or a CSV with state,action[,probability]"
Policy = Annotated[str | None, Option(help=f"Evaluate this policy: {_POLICY}.")]
Behavior = Annotated[str | None, Option(help=f"What the simulation does: {_POLICY}.")]
Method = Annotated[
    str | None, Option(help="exact, model, page-restart, page, block, q-learning or km.")
]
Confidence = Annotated[float, Option(help="Of intervals and certificates.")]
MinCount = Annotated[int, Option(help="Leave out a log's pairs that were seen fewer times.")]


def policy_from(text: str | None) -> Any:
    if text is None or text == "uniform":
        return text
    if Path(text).suffix.lower() in (".csv", ".tsv"):
        return read_policy(text)
    return [action.strip() for action in text.split(",")]


def constants_from(assignments: list[str] | None) -> dict[str, float]:
    try:
        return {name: float(value) for name, value in (a.split("=") for a in assignments or [])}
    except ValueError:
        raise InputError(f"--constants takes NAME=NUMBER, not {assignments}.") from None
