"""halpnorm tails"""

from typing import Annotated, Any

from typer import Option

from halpnorm.cli import options
from halpnorm.cli.output import print_json, print_table, progress_bar, say
from halpnorm.models.loading import load_model
from halpnorm.studies.runner import dask_executor
from halpnorm.studies.tails import BUDGET, DELTAS, LENGTH, LEVELS, RUNS, TailsReport, tails
from halpnorm.studies.tails_block import BlockStudy
from halpnorm.studies.tails_verdicts import Interval, Tail

_DELTAS = ",".join(map(str, DELTAS))
_COLUMNS = ["δ", "bound", "quantile", "95%", "ratio", "violated", "95%", "verdict", "status"]


def numbers(text: str) -> list[float]:
    return [float(part) for part in text.split(",")]


def command(
    source: options.Model,
    geometry: options.Geometry = None,
    discount: options.Discount = None,
    runs: options.Runs = RUNS,
    budget: options.Budget = BUDGET,
    levels: Annotated[str, Option(help="The parts to run.")] = ",".join(LEVELS),
    deltas: Annotated[
        Any, Option(parser=numbers, metavar="LIST", help="Failure probabilities.")
    ] = _DELTAS,
    length: Annotated[
        int, Option(parser=options.count, metavar="N", help="Transitions in the one block.")
    ] = LENGTH,
    ball: Annotated[
        float | None, Option(help="Radius that PAGE is assumed to keep to. Default: 2D.")
    ] = None,
    seed: options.Seed = 0,
    workers: options.Workers = None,
    scheduler: options.Scheduler = None,
    json: options.Json = False,
    plot: options.Plot = None,
) -> None:
    """Set the high-probability bounds against many independent runs."""
    options.check_outputs(source, plot=plot)
    model = load_model(source, discount)
    with dask_executor(scheduler) as executor, progress_bar("Running") as progress:
        report = tails(
            model,
            geometry=geometry,
            runs=runs,
            budget=BUDGET if budget is None else budget,
            levels=[level.strip() for level in levels.split(",")],
            deltas=deltas,
            length=length,
            ball=ball,
            seed=seed,
            workers=workers,
            executor=executor,
            progress=progress,
        )
    if json:
        print_json(report)
    else:
        _print(report, source)
    if plot is not None:
        from halpnorm.plots.tails import plot_tails

        plot_tails(report, source, plot)


def _print(report: TailsReport, source: str) -> None:
    say(f"{source} in {report.geometry}, dim {report.dim:,}: {report.runs:,} runs\n")
    if report.block:
        _print_block(report.block)
    if report.estimator:
        print_table(
            f"PAGE's error in {report.estimator[0].norm}: a run's largest share of its envelope",
            ["refresh", *_COLUMNS],
            [(study.refresh, *_cells(tail)) for study in report.estimator for tail in study.tails],
        )
    if report.residual:
        _print_residual(report)
    if report.stability:
        print_table(
            "Runs that left the ball, about which the bounds say nothing",
            ["refresh", "radius", "left", "95%"],
            [(s.refresh, s.radius, s.left_rate, _span(s.left_interval)) for s in report.stability],
        )
    if report.dimension:
        _print_dimension(report)
    for note in report.notes:
        say(f"note: {note}", stderr=True)


def _print_block(block: BlockStudy) -> None:
    print_table(
        f"One block of {block.length:,}: moments (the intervals are asymptotic)",
        ["", "from", "bound", "measured", "95%", "exact", "verdict"],
        [
            (m.name, m.start, m.bound, m.measured, _span(m.interval), m.exact, m.verdict)
            for m in block.moments
        ],
    )
    print_table(
        f"One block of {block.length:,}: radii, from the worst state",
        ["radius", *_COLUMNS, "from a stopping time"],
        [
            (tail.name, *_cells(tail), stopped.verdict)
            for tail, stopped in zip(block.tails, block.stopped_tails, strict=True)
        ],
    )


def _print_residual(report: TailsReport) -> None:
    final = [study for study in report.residual if study.budget == report.budget]
    print_table(
        f"The last residual over the first, after {report.budget:,} transitions",
        ["refresh", *_COLUMNS],
        [(study.refresh, *_cells(tail)) for study in final for tail in study.tails],
    )
    print_table(
        "Its quantiles against the budget",
        ["refresh", "budget", "median", *(f"δ = {delta:g}" for delta in report.deltas)],
        [(s.refresh, s.budget, s.median, *(t.quantile for t in s.tails)) for s in report.residual],
    )


def _print_dimension(report: TailsReport) -> None:
    delta = report.headline_delta
    found = [{t.name: t for t in study.tails if t.delta == delta} for study in report.dimension]
    names = sorted({name for row in found for name in row})
    rows = [
        (
            study.dim,
            next(iter(row.values())).quantile,
            *(row[name].bound if name in row else None for name in names),
            ", ".join(sorted({tail.verdict for tail in row.values()})),
        )
        for study, row in zip(report.dimension, found, strict=True)
    ]
    title = f"Random signs on this chain: a block's error in sup, at δ = {delta:g}"
    print_table(title, ["dim", "quantile", *names, "verdict"], rows)


def _cells(tail: Tail) -> tuple[object, ...]:
    return (
        tail.delta,
        tail.bound,
        tail.quantile,
        _span(tail.quantile_interval),
        float(f"{tail.ratio:.3g}"),
        tail.violation_rate,
        _span(tail.violation_interval, digits=2),
        tail.verdict,
        tail.status + ", vacuous" * tail.vacuous,
    )


def _span(interval: Interval, digits: int = 3) -> str:
    return f"{interval[0]:.{digits}g} to {interval[1]:.{digits}g}"
