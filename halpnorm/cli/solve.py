"""`halpnorm solve`."""

from pathlib import Path
from typing import Annotated

from typer import Exit, Option

from halpnorm.cli import options, sources
from halpnorm.cli.output import print_json, progress_bar
from halpnorm.cli.summary import print_result
from halpnorm.solving.solve import open_source, solve

_ENGINE = "Engine"


def command(
    source: sources.Source,
    method: sources.Method = None,
    geometry: options.Geometry = None,
    budget: options.Budget = None,
    discount: options.Discount = None,
    policy: sources.Policy = None,
    behavior: sources.Behavior = None,
    tol: Annotated[float | None, Option(help="Stop at this residual; exit 1 if missed.")] = None,
    confidence: sources.Confidence = 0.95,
    min_count: sources.MinCount = 1,
    seed: options.Seed = 0,
    out: Annotated[
        Path | None, Option(metavar="FILE", help="Save values and policy (CSV).")
    ] = None,
    plot: options.Plot = None,
    json: options.Json = False,
    max_iter: Annotated[int | None, Option(help="The most steps.", rich_help_panel=_ENGINE)] = None,
    refresh: Annotated[str, Option(help="Or coin.", rich_help_panel=_ENGINE)] = "geometric",
    oracle: Annotated[
        str | None, Option(help="weighted or visits.", rich_help_panel=_ENGINE)
    ] = None,
    schedule: Annotated[
        str, Option(help="Or theory, or fixed-target.", rich_help_panel=_ENGINE)
    ] = "anytime",
    accuracy: Annotated[
        float | None, Option(help="The fixed target.", rich_help_panel=_ENGINE)
    ] = None,
    constants: Annotated[
        list[str] | None,
        Option(metavar="NAME=NUMBER", help="May be repeated.", rich_help_panel=_ENGINE),
    ] = None,
    state: sources.Column = None,
    action: sources.Column = None,
    reward: sources.Column = None,
    cost: sources.Column = None,
    next_state: sources.Column = None,
    episode: sources.Column = None,
    terminated: sources.Column = None,
) -> None:
    """Find the best policy, or evaluate one, from a model or a log."""
    options.check_outputs(source, out=out, plot=plot)
    opened = open_source(
        source, discount, state=state, action=action, reward=reward, cost=cost,
        next_state=next_state, episode=episode, terminated=terminated,
    )  # fmt: skip
    with progress_bar("Solving") as progress:
        result = solve(
            opened,
            method=method,
            geometry=geometry,
            budget=budget,
            policy=sources.policy_from(policy),
            behavior=sources.policy_from(behavior),
            tol=tol,
            confidence=confidence,
            min_count=min_count,
            max_iter=max_iter,
            refresh=refresh,
            oracle=oracle,
            schedule=schedule,
            accuracy=accuracy,
            constants=sources.constants_from(constants),
            seed=seed,
            progress=progress,
        )
    if json:
        print_json(result)
    else:
        print_result(source, result)
    if out:
        result.write(out)
    if plot:
        result.plot(plot)
    if result.diverged or (not result.converged and (tol or result.method == "exact")):
        raise Exit(1)
