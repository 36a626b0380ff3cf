"""One look for every figure."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from matplotlib import style
from matplotlib.figure import Figure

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
