"""Flags that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, BadParameter, Option

from halpnorm.errors import InputError


def count(text: str) -> int:
    """Reads 2048000, 2_048_000 and 2.048e6."""
    if not float(text).is_integer():
        raise BadParameter(f"{text} is not a whole number.")
    return int(float(text))


Model = Annotated[str, Argument(help="A built-in problem, a model (.npz) or gym:ID.")]
Discount = Annotated[float | None, Option(help="1, the default, means average reward.")]
Geometry = Annotated[str | None, Option(help="A name from `halpnorm norms`.")]
Budget = Annotated[int | None, Option(parser=count, metavar="N", help="Transitions for a run.")]
Runs = Annotated[int, Option(parser=count, metavar="N", help="Independent trajectories.")]
Seed = Annotated[int, Option(help="The same seed gives the same numbers.")]
Workers = Annotated[int | None, Option(help="Threads. Default: one for each core.")]
Scheduler = Annotated[str | None, Option(metavar="ADDRESS", help="Run on this Dask scheduler.")]
Json = Annotated[bool, Option("--json", help="Print one JSON document in place of tables.")]
Plot = Annotated[Path | None, Option(metavar="FILE", help="Draw to this .png, .pdf or .svg.")]


def check_outputs(source: str = "", *, out: Path | None = None, plot: Path | None = None) -> None:
    """Before a long run, and not after it."""
    for path in filter(None, (out, plot)):
        if not path.resolve().parent.is_dir():
            raise InputError(f"Cannot write {path}: there is no folder {path.parent}.")
        if path.resolve() == Path(source).resolve():
            raise InputError(f"Writing {path} would replace the input. Choose another name.")
    if plot:
        from halpnorm.plots.canvas import check_format

        check_format(plot)
