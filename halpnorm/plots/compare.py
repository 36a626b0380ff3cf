"""Residual against transitions: a panel for each problem, a band for each method."""

import math
from typing import TYPE_CHECKING

from halpnorm.files import PathLike
from halpnorm.plots.canvas import figure, literal

if TYPE_CHECKING:
    from halpnorm.studies.compare import Comparison


def draw(comparison: "Comparison", path: PathLike) -> None:
    problems = list(dict.fromkeys(curve.problem for curve in comparison.curves))
    columns = math.ceil(math.sqrt(len(problems)))
    rows = math.ceil(len(problems) / columns)
    with figure(path, 3.4 * columns + 1.4, 2.6 * rows + 1) as drawing:
        for number, problem in enumerate(problems, 1):
            axes = drawing.add_subplot(rows, columns, number, xscale="log", yscale="log")
            for curve in (curve for curve in comparison.curves if curve.problem == problem):
                (line,) = axes.plot(comparison.budgets, curve.median, label=literal(curve.method))
                band = curve.lower_quartile, curve.upper_quartile
                axes.fill_between(
                    comparison.budgets, *band, color=line.get_color(), alpha=0.2, lw=0
                )
                axes.set_title(literal(f"{problem} ({curve.geometry})"))
            axes.axhline(
                comparison.target, color="0.4", ls=":", label=f"target {comparison.target:g}"
            )
        drawing.supxlabel(f"Transitions (median and quartiles of {comparison.runs} runs)", size=10)
        drawing.supylabel("Normalised residual of the last iterate", size=10)
        drawing.legend(*axes.get_legend_handles_labels(), loc="outside upper center", ncols=4)
