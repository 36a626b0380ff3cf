"""`halpnorm compare`."""

import math
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from halpnorm.cli import options
from halpnorm.cli.output import print_json, print_table, progress_bar, say
from halpnorm.models.loading import load_model
from halpnorm.studies.compare import ARTICLE_METHODS, ARTICLE_PROBLEMS, Comparison, compare
from halpnorm.studies.runner import dask_executor


def command(
    sources: Annotated[
        list[str] | None, Argument(help="Built-in problems, .npz models or gym:ID.")
    ] = None,
    methods: Annotated[
        list[str] | None,
        Option("--methods", "--method", help="Such as block,page:refresh=coin,model."),
    ] = None,
    geometry: options.Geometry = None,
    discount: options.Discount = None,
    budget: options.Budget = 2_048_000,
    runs: options.Runs = 20,
    target: Annotated[float, Option(help="The normalised residual to reach.")] = 0.05,
    resolution: Annotated[int, Option(help="Budgets to measure at, in each doubling.")] = 8,
    seed: options.Seed = 0,
    workers: options.Workers = None,
    scheduler: options.Scheduler = None,
    out: Annotated[Path | None, Option(metavar="FILE", help="Save every run (CSV).")] = None,
    plot: options.Plot = None,
    json: options.Json = False,
) -> None:
    """Run methods on shared trajectories. By default: block against PAGE on the four cycles."""
    for source in sources or [""]:
        options.check_outputs(source, out=out, plot=plot)
    assert budget is not None
    with dask_executor(scheduler) as executor, progress_bar("Comparing") as progress:
        comparison = compare(
            {source: load_model(source, discount) for source in sources or ARTICLE_PROBLEMS},
            ",".join(methods or ARTICLE_METHODS).split(","),
            geometry=geometry,
            budget=budget,
            runs=runs,
            target=target,
            resolution=resolution,
            seed=seed,
            workers=workers,
            executor=executor,
            progress=progress,
        )
    if json:
        print_json(comparison)
    else:
        _print(comparison, resolution)
    if out:
        comparison.write(out)
    if plot:
        comparison.plot(plot)


def _print(comparison: Comparison, resolution: int) -> None:
    budgets, runs = comparison.budgets.tolist(), comparison.runs
    early = max(0, len(budgets) - 1 - 4 * resolution)
    print_table(
        f"Medians over {runs:,} shared trajectories, of the last iterate's normalised residual",
        [
            *("problem", "geometry", "method", f"transitions to {comparison.target:g}", "reached"),
            *(f"at {budgets[early]:,}", f"at {budgets[-1]:,}"),
        ],
        (
            [
                *(curve.problem, curve.geometry, curve.method),
                round(curve.median_transitions)
                if math.isfinite(curve.median_transitions)
                else f"> {budgets[-1]:,}",
                f"{curve.reached}/{runs}",
                *curve.median[[early, -1]].tolist(),
            ]
            for curve in comparison.curves
        ),
        digits=3,
    )
    say("A run that never reaches the target counts as beyond the budget.")
    for curve in comparison.curves:
        if curve.diverged:
            say(f"{curve.method} diverged on {curve.problem} in {curve.diverged} of {runs} runs.")
