"""A result: its values, coloured by action, and the residual along the way."""

from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes

from halpnorm.files import PathLike
from halpnorm.plots.canvas import figure, literal, log_y

if TYPE_CHECKING:
    from halpnorm.solving.result import Result

_TICKS, _POINTS, _COLOURS = 12, 2000, 10


def draw(result: "Result", path: PathLike) -> None:
    panels = 2 if np.any(np.array(result.trace.residuals) > 0) else 1
    with figure(path, 3.6 * panels + 2.4, 3.6) as drawing:
        gain = (
            f", {'cost per step' if result.cost else 'gain'} {result.gain:.6g}"
            if isinstance(result.gain, float)
            else ""
        )
        drawing.suptitle(f"{result.method}{gain}{'' if result.converged else ' (not converged)'}")
        _values(drawing.add_subplot(1, panels, 1), result)
        if panels == 2:
            axes = drawing.add_subplot(1, 2, 2, xscale="log", xlabel="Transitions")
            axes.plot(result.trace.transitions, result.trace.residuals)
            log_y(axes)
            kind = "estimated" if result.residual_is_estimate else "true"
            axes.set_ylabel(literal(f"Residual in {result.geometry} ({kind})"))


def _values(axes: Axes, result: "Result") -> None:
    total = len(result.values)
    shown = np.arange(0, total, total // _POINTS + 1)
    if result.value_intervals and result.values.ndim == 1:
        low, high = (end[shown] for end in result.value_intervals)
        axes.vlines(shown, low, high, color="0.7", label=f"{result.confidence:.0%} interval")
    if result.policy is None or result.values.ndim > 1 or len(result.actions) > _COLOURS:
        axes.plot(shown, result.values[shown], "o", ms=4)
    else:
        for action in np.unique(result.policy[result.policy >= 0]):
            chosen = shown[result.policy[shown] == action]
            label = f"action {literal(result.actions[action])}"
            axes.plot(chosen, result.values[chosen], "o", ms=4, label=label)
        if (result.policy >= 0).any():
            axes.figure.legend(loc="outside lower center", ncols=6)
    ticks = range(0, total, (total - 1) // _TICKS + 1 or 1)
    labels = [literal(result.states[tick] if result.states else tick) for tick in ticks]
    axes.set_xticks(ticks, labels, rotation=45 if any(len(text) > 4 for text in labels) else 0)
    axes.set_xlabel("Coordinate" if result.policy is None else "State")
    relative = "Relative " if result.discount == 1 and not result.value_intervals else ""
    axes.set_ylabel(f"{relative}{'cost' if result.cost else 'value'}".capitalize())
