"""Output files are written whole or not at all."""

import csv
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from halpnorm.errors import InputError

PathLike = str | os.PathLike[str]


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Yield a draft with the same name, which becomes `path` if the block succeeds."""
    target = Path(path).resolve()
    try:
        with TemporaryDirectory(dir=target.parent, prefix=".halpnorm-") as folder:
            draft = Path(folder, target.name)
            yield draft
            draft.replace(target)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror or error}.") from error


def inert(label: str) -> str:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    return f"'{label}" if label.startswith(("=", "+", "-", "@", "\t", "\r", "'")) else label


def write_csv(path: PathLike, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    with replacing(path) as draft, draft.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(map(inert, header))
        writer.writerows([inert(c) if isinstance(c, str) else c for c in row] for row in rows)
