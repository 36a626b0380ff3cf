"""Unit balls in the plane, and the price of each smooth surrogate as the dimension grows."""

import math
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from halpnorm.errors import InputError
from halpnorm.files import PathLike
from halpnorm.geometry.comparison import NormComparison
from halpnorm.geometry.constants import equivalence
from halpnorm.geometry.contract import Norm
from halpnorm.geometry.registry import get_norm
from halpnorm.plots.canvas import figure, literal

Styles = dict[str, dict[str, Any]]

_LARGEST = 10**6
_DASHES = ("-", (0, (5, 2)), (0, (1, 1.4)), (0, (5, 1.5, 1, 1.5)))


def plot_norms(report: NormComparison, path: PathLike) -> None:
    """Draw the norms of a `compare_norms` report."""
    if not 2 <= report.dim <= _LARGEST:
        raise InputError(f"The plot needs a dim from 2 to {_LARGEST:,}, not {report.dim:,}.")
    with figure(path, 10.5, 4.6) as drawing:
        balls, factors = drawing.subplots(1, 2, width_ratios=(1, 1.3))
        # Each line is thinner than the one before, so that norms that coincide all stay visible.
        widths = np.linspace(3.2, 1.3, len(report.norms))
        styles = {
            name: {"color": f"C{i}", "linestyle": _DASHES[i % 4], "linewidth": widths[i]}
            for i, name in enumerate(report.norms)
        }
        _unit_balls(balls, report, styles)
        _variance_factors(factors, report, styles)
        drawing.legend(*balls.get_legend_handles_labels(), loc="outside right center")


def _unit_balls(axes: Axes, report: NormComparison, styles: Styles) -> None:
    """A section through the very norms compared, along the first axes of two blocks."""
    second = report.block if report.dim > report.block else 1
    angles = np.linspace(0, 2 * math.pi, 361 if report.dim <= 10**5 else 73)
    directions = np.column_stack([np.cos(angles), np.sin(angles)])
    point = np.zeros(report.dim)
    reach = 1.0
    for name, norm in report._compared.items():
        lengths = np.empty(len(angles))
        for i, (across, up) in enumerate(directions):
            point[second], point[0] = up, across
            lengths[i] = norm(point)
        # Where a seminorm vanishes its ball is unbounded, and the outline breaks.
        radii = 1 / np.where(lengths > 1e-9 * lengths.max(), lengths, np.nan)
        axes.plot(*(radii * directions.T), label=literal(name), **styles[name])
        reach = max(reach, radii[0] if np.isfinite(radii[0]) else 0)
    limits = (-1.3 * reach, 1.3 * reach)
    axes.set(xlim=limits, ylim=limits, aspect="equal", xlabel="$x_0$", ylabel=f"$x_{{{second}}}$")
    axes.set_title(f"Unit balls at dim {report.dim:,}, cut by a plane")


def _variance_factors(axes: Axes, report: NormComparison, styles: Styles) -> None:
    block = report.block
    target = "block-sup" if block > 1 else "sup"
    dims = block * np.unique(np.geomspace(1, max(_LARGEST // block, 10), 60).round().astype(int))
    highest = 10.0
    for name, norm in report._compared.items():
        if math.isfinite(norm.smoothness):
            factors = np.array(
                [_factor(norm, norm.stands_in_for or target, int(dim), block) for dim in dims]
            )
            axes.plot(dims, factors, **styles[name])
            if block > 1 and norm.stands_in_for not in (None, target):
                note = literal(f"{name}, of {norm.stands_in_for}")
                axes.text(dims[-1], 1.15 * factors[-1], note, ha="right", va="bottom")
            if norm.stands_in_for is not None:
                highest = np.nanmax([highest, *factors[np.isfinite(factors)]])
    growth = 2 * math.e * np.log(dims[dims >= 8 * block] / block)
    asymptote = "$2e\\,\\ln m$ for $m$ blocks (asymptote)"
    guide = axes.plot(dims[dims >= 8 * block], growth, color="0.3", lw=0.7, label=asymptote)
    guide.append(axes.axvline(report.dim, color="0.5", lw=0.8, ls=":", label=f"dim {report.dim:,}"))
    axes.set(xscale="log", yscale="log", ylim=(0.9, 8 * max(highest, growth[-1])))
    axes.set(xlabel="dimension", ylabel="variance factor $K = \\kappa c^2$")
    axes.set_title(f"Smooth norms as surrogates of {target}")
    axes.legend(handles=guide, loc="lower right")


def _factor(norm: Norm, target: str, dim: int, block: int) -> float:
    """K with the default options. NaN, a gap in the curve, where the plugin has no such size."""
    try:
        resized = get_norm(norm.name, dim, block)
        low, high = equivalence(resized, get_norm(target, dim, block))
    except InputError:
        return math.nan
    return resized.smoothness * (high / low) ** 2 if low else math.nan
