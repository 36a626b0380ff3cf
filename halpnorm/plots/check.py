"""The figure of `halpnorm check`: the chain's constants against the block length."""

from halpnorm.analysis.check import CheckReport
from halpnorm.errors import InputError
from halpnorm.files import PathLike
from halpnorm.plots.canvas import figure, literal, log_y


def plot_check(report: CheckReport, source: str, path: PathLike) -> None:
    if not report.sharp:
        raise InputError(f"There is nothing to plot: {report.assumptions['variance'].detail}")
    lengths = [sharp.length for sharp in report.sharp]
    panels = {
        "c_b": ("Bias constant", "$C_B$", "sharp at $S$"),
        "c_v": ("Second-moment constant", "$C_V$", "sharp at $S$ (inner product)"),
    }
    with figure(path, 8, 3.5) as drawing:
        verdicts = ", ".join(f"{name}: {a.verdict}" for name, a in report.assumptions.items())
        drawing.suptitle(f"{literal(source)} in {literal(report.geometry)}")
        drawing.supxlabel(verdicts, fontsize="small")
        for axes, (name, (title, symbol, label)) in zip(
            drawing.subplots(1, 2), panels.items(), strict=True
        ):
            values = [getattr(sharp, name) for sharp in report.sharp]
            if values[0] is not None:
                axes.plot(lengths, values, "o-", label=label)
            axes.axhline(report.constants[name], color="C2", label="proven for every $S$")
            if report.mixing_time is not None:
                axes.axvline(report.mixing_time, color="0.5", ls=":", label="mixing time")
            axes.set(xscale="log", xlabel="block length $S$", ylabel=symbol, title=title)
            axes.set_xlim(lengths[0] / 1.5, max(lengths[-1], report.mixing_time or 0) * 1.5)
            log_y(axes)
            axes.legend(fontsize="small")
