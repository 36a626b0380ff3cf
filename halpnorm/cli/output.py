"""Reports go to stdout, as tables or as one JSON document. Everything else goes to stderr."""

import json
import math
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import fields, is_dataclass
from typing import Any

from rich import box
from rich.console import Console
from rich.progress import Progress
from rich.table import Table
from rich.text import Text


def _console(stderr: bool = False) -> Console:
    # Labels are the user's text, never markup. A pipe has no width to wrap at.
    width = None if Console(stderr=stderr).is_terminal else 200
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False, width=width)


def _visible(text: str) -> str:
    """A label's control characters are shown, and not obeyed."""
    return re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", lambda found: repr(found[0])[1:-1], text)


def say(text: str = "", stderr: bool = False) -> None:
    _console(stderr).print(_visible(text), soft_wrap=True)


def cell(value: object, digits: int = 4) -> str:
    if value is None:
        return "–"
    if isinstance(value, float):
        return f"{value:.{digits}g}"
    return f"{value:,}" if type(value) is int else str(value)


def print_table(
    title: str, header: Sequence[str], rows: Iterable[Sequence[object]], digits: int = 4
) -> None:
    """Columns that hold a number are aligned right, the others left."""
    body = list(rows)
    table = Table(box=box.SIMPLE_HEAD, show_header=any(header), show_edge=False, pad_edge=False)
    for column, name in enumerate(header):
        numeric = any(isinstance(row[column], int | float) for row in body)
        table.add_column(Text(name), justify="right" if numeric else "left", overflow="fold")
    for row in body:
        table.add_row(*(Text(_visible(cell(value, digits))) for value in row))
    console = _console()
    console.print(_visible(title), style="bold", soft_wrap=True)
    console.print(table)
    console.print()


def plain(value: Any) -> Any:
    """Strict JSON's types. What is not finite becomes null, and private fields are left out."""
    if is_dataclass(value):
        value = {f.name: getattr(value, f.name) for f in fields(value) if f.name[0] != "_"}
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, list | tuple | range):
        return [plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def print_json(report: object) -> None:
    print(json.dumps(plain(report), allow_nan=False))


@contextmanager
def progress_bar(description: str) -> Iterator[Callable[[int, int], None]]:
    """Yield a function of the work done and the work in all. Only a terminal sees the bar."""
    console = _console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task(description, total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)
