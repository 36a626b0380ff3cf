"""`halpnorm certify`."""

from dataclasses import replace
from typing import Annotated

from typer import Argument, Option

from halpnorm.cli import options, sources
from halpnorm.cli.output import print_json
from halpnorm.cli.summary import print_result
from halpnorm.solving.certify import certify
from halpnorm.solving.solve import solve
from halpnorm.sources.reading import read_log


def command(
    source: Annotated[str, Argument(help="A log (.csv, .parquet).")],
    reward_range: Annotated[
        tuple[float, float], Option(metavar="LOW HIGH", help="Every possible reward lies here.")
    ],
    fraction: Annotated[float, Option(help="The share of the rows to solve on.")] = 0.5,
    method: sources.Method = None,
    geometry: options.Geometry = None,
    discount: options.Discount = None,
    policy: sources.Policy = None,
    confidence: sources.Confidence = 0.95,
    min_count: sources.MinCount = 1,
    json: options.Json = False,
    state: sources.Column = None,
    action: sources.Column = None,
    reward: sources.Column = None,
    cost: sources.Column = None,
    next_state: sources.Column = None,
    episode: sources.Column = None,
    terminated: sources.Column = None,
) -> None:
    """Solve on the first part of a log, and prove bounds on that answer with the rest."""
    log = read_log(
        source, 1.0 if discount is None else discount, state=state, action=action, reward=reward,
        cost=cost, next_state=next_state, episode=episode, terminated=terminated,
    )  # fmt: skip
    first, rest = log.split(fraction)
    result = solve(
        first, method=method, geometry=geometry, policy=sources.policy_from(policy),
        confidence=confidence, min_count=min_count,
    )  # fmt: skip
    certificate = certify(result, rest, reward_range=reward_range, confidence=confidence)
    result = replace(result, certificate=certificate)
    if json:
        print_json(result)
    else:
        print_result(source, result)
