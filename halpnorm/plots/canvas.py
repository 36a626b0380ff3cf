"""One look for every figure."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from matplotlib import style
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter

from halpnorm.errors import one_of
from halpnorm.files import PathLike, replacing

_LOOK = {
    "axes.grid": True,
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlesize": 10.5,
    "font.size": 9.5,
    "grid.alpha": 0.25,
    "legend.frameon": False,
}


def literal(label: object) -> str:
    """A user's label, with dollar signs kept from starting a formula."""
    return str(label).replace("$", r"\$")


def log_y(axes: Axes) -> None:
    """Call it after drawing. Over few decades the ticks are plain numbers at 1, 2 and 5."""
    if not axes.dataLim.ymax > 0:  # an oracle without noise has no error to draw
        return
    axes.set_yscale("log")
    low, high = axes.get_ylim()
    if high < 1000 * low:
        axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        axes.yaxis.set_major_formatter("{x:g}")
        axes.yaxis.set_minor_formatter(NullFormatter())


def check_format(path: PathLike) -> None:
    one_of("plot format", Path(path).suffix[1:].lower(), ("png", "pdf", "svg"))


@contextmanager
def figure(path: PathLike, width: float, height: float) -> Iterator[Figure]:
    """Yield a figure of that size in inches, and save it when the block ends."""
    check_format(path)
    with style.context(["petroff10", _LOOK]):
        drawing = Figure(figsize=(width, height), layout="constrained")
        yield drawing
        with replacing(path) as draft:
            drawing.savefig(draft, dpi=150)
