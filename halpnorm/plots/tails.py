"""The figure of `halpnorm tails`: bounds as lines, and what the runs gave as points."""

from collections.abc import Callable, Sequence

import numpy as np
from matplotlib.axes import Axes

from halpnorm.files import PathLike
from halpnorm.plots.canvas import figure, literal, log_y
from halpnorm.studies.tails import TailsReport
from halpnorm.studies.tails_verdicts import CONTROL, PROVEN, Tail

_REFRESH_COLORS = {"geometric": "C0", "coin": "C2"}
_RADIUS_COLORS = {
    "via euclidean": "C0",
    "via lp": "C1",
    "via lse": "C2",
    "Bernstein": "C3",
    "Chernoff": "C4",
    "independent": "C5",
}
_SPARE_COLORS = ["#92dadd", "#b9ac70", "#e76300", "#717581"]  # for plugins
_OFF_SCALE = 20  # a larger bound would flatten the quantiles, so the legend gives it instead


def plot_tails(report: TailsReport, source: str, path: PathLike) -> None:
    panels: list[Callable[[Axes, TailsReport], None]] = []
    if report.block:
        panels += [_moments, _radii]
    if report.dimension:
        panels += [_dimension]
    if report.estimator:
        panels += [_estimator]
    if report.residual:
        panels += [_residual_by_delta, _residual_by_budget]
    columns = 2 if len(panels) == 4 else max(min(len(panels), 3), 1)
    rows = max(-(-len(panels) // columns), 1)
    with figure(path, 0.6 + 4.2 * columns, 0.3 + 3.8 * rows) as drawing:
        drawing.suptitle(f"{literal(source)} in {literal(report.geometry)}, {report.runs:,} runs")
        for index, draw in enumerate(panels, 1):
            axes = drawing.add_subplot(rows, columns, index)
            axes.set_prop_cycle(color=_SPARE_COLORS)
            draw(axes, report)
            axes.legend(fontsize="small", loc="upper center", bbox_to_anchor=(0.5, -0.2), ncols=2)


def _moments(axes: Axes, report: TailsReport) -> None:
    assert report.block
    moments = report.block.moments
    units = np.array([moment.bound or 1.0 for moment in moments])
    measured = np.array([moment.measured for moment in moments]) / units
    intervals = np.array([moment.interval for moment in moments]).T / units
    places = np.arange(len(moments))
    axes.errorbar(
        places, measured, np.abs(intervals - measured), fmt="ko", ms=4, label="measured, 95%"
    )
    exact = np.array([moment.exact for moment in moments], float) / units
    axes.plot(places, exact, "C2_", ms=18, mew=2, label="exact")
    axes.axhline(1, color="C0", label="bound")
    axes.set_xticks(places, [f"{m.name}\n{m.start}" for m in moments], fontsize="x-small")
    axes.set(xlim=(-0.5, len(moments) - 0.5), ylabel="share of the bound")
    log_y(axes)
    axes.set_title(f"One block of {report.length:,}: moments")


def _radii(axes: Axes, report: TailsReport) -> None:
    assert report.block
    tails = report.block.tails
    for name in dict.fromkeys(tail.name for tail in tails):
        line = [tail for tail in tails if tail.name == name]
        control = line[0].status == CONTROL
        label = literal(name) + " (control)" * control
        style, color = ".:" if control else ".-", _RADIUS_COLORS.get(name)
        axes.plot(report.deltas, [tail.bound for tail in line], style, color=color, label=label)
    _quantiles(axes, report.deltas, line, "k", "quantile, 95%")
    _log_log(axes, "δ", "error of the mean", f"One block of {report.length:,}: radii")
    axes.invert_xaxis()


def _dimension(axes: Axes, report: TailsReport) -> None:
    delta = report.headline_delta
    found = [(s.dim, tail) for s in report.dimension for tail in s.tails if tail.delta == delta]
    for name in sorted({tail.name for _, tail in found}):
        points = [(dim, tail.bound) for dim, tail in found if tail.name == name]
        axes.plot(
            *zip(*points, strict=True), ".-", color=_RADIUS_COLORS.get(name), label=literal(name)
        )
    one_each = dict(found)
    _quantiles(axes, list(one_each), list(one_each.values()), "k", "quantile, 95%")
    _log_log(axes, "dimension", "error of the mean, in sup", f"Random signs, δ = {delta:g}")


def _estimator(axes: Axes, report: TailsReport) -> None:
    delta = report.headline_delta
    row = report.deltas.index(delta)
    for study in report.estimator:
        color, label = _REFRESH_COLORS[study.refresh], _label(study.refresh, study.tails[row])
        axes.plot(study.steps + 1, study.envelopes[row], color=color, label=label)
        axes.plot(
            study.steps + 1,
            study.quantiles[row],
            ".",
            color=color,
            label=f"{study.refresh} quantile",
        )
    norm = literal(report.estimator[0].norm)
    _log_log(axes, "step $k + 1$", f"$\\|e_k\\|$ in {norm}", f"PAGE's estimator, δ = {delta:g}")


def _residual_by_delta(axes: Axes, report: TailsReport) -> None:
    for study in report.residual:
        if study.budget == report.budget:
            _residuals(axes, study.refresh, report.deltas, study.tails)
    _log_log(axes, "δ", "$r_N / r_0$", f"Last residual after {report.budget:,} transitions")
    axes.invert_xaxis()


def _residual_by_budget(axes: Axes, report: TailsReport) -> None:
    delta = report.headline_delta
    for refresh in _REFRESH_COLORS:
        studies = [study for study in report.residual if study.refresh == refresh]
        tails = [study.tails[report.deltas.index(delta)] for study in studies]
        _residuals(axes, refresh, [study.budget for study in studies], tails)
    _log_log(axes, "transitions", "$r_N / r_0$", f"Last residual, δ = {delta:g}")


def _residuals(axes: Axes, refresh: str, places: Sequence[float], tails: list[Tail]) -> None:
    color, least = _REFRESH_COLORS[refresh], min(tails, key=lambda tail: tail.bound)
    if least.bound < _OFF_SCALE:
        axes.plot(places, [t.bound for t in tails], color=color, label=_label(refresh, least))
    else:
        label = _label(refresh, least, f" ≥ {least.bound:,.0f}")
        axes.plot([], [], " ", label=label)
    axes.plot(places, [tail.quantile for tail in tails], ":", color=color)
    _quantiles(axes, places, tails, color, f"{refresh} quantile")


def _quantiles(
    axes: Axes, places: Sequence[float], tails: list[Tail], color: str, label: str
) -> None:
    quantiles = np.array([tail.quantile for tail in tails])
    intervals = np.array([tail.quantile_interval for tail in tails]).T
    open_ended = np.isinf(intervals[1])  # too few runs to bound the quantile from above
    errors = np.abs(np.where(np.isinf(intervals), quantiles, intervals) - quantiles)
    axes.errorbar(places, quantiles, errors, fmt="o", ms=3.5, color=color, label=label)
    axes.plot(np.array(places)[open_ended], quantiles[open_ended], "^", ms=7, color=color)


def _label(refresh: str, tail: Tail, size: str = "") -> str:
    remarks = [tail.status] * (tail.status != PROVEN) + ["vacuous"] * tail.vacuous
    return f"{refresh} bound{size}" + f" ({', '.join(remarks)})" * bool(remarks)


def _log_log(axes: Axes, xlabel: str, ylabel: str, title: str) -> None:
    axes.set(xscale="log", xlabel=xlabel, ylabel=ylabel, title=title)
    log_y(axes)
