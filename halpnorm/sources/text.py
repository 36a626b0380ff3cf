"""Delimited text, from its header on. Title rows lie above the line that names the state column."""

import csv
import gzip
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain, islice
from typing import Any, NamedTuple

from halpnorm.errors import InputError
from halpnorm.sources.columns import fold

SEPARATORS = "\t;|,"  # a comma is the likeliest to be part of a name
TITLE_LINES = 100


class Text(NamedTuple):
    header: list[str]
    separator: str
    lines: Iterator[str]  # below the header


@contextmanager
def open_text(name: str, state: str = "state") -> Iterator[Text]:
    opener: Any = gzip.open if name.lower().endswith(".gz") else open
    with opener(name, "rt", encoding="utf-8-sig") as file:
        top = [line for line in islice(file, TITLE_LINES) if line.strip()]
        if not top:
            raise InputError("The file is empty.")
        titles = next((number for number, line in enumerate(top) if _names(line, state)), 0)
        sniffer = csv.Sniffer()
        sniffer.preferred = list(SEPARATORS)
        separator = sniffer.sniff(top[titles], SEPARATORS).delimiter
        lines = chain(top[titles:], file)
        header = next(csv.reader(lines, delimiter=separator, skipinitialspace=True))
        yield Text(header, separator, lines)


def _names(line: str, column: str) -> bool:
    cells = re.split(f"[{SEPARATORS}]", line)
    return len(cells) > 1 and fold(column) in map(fold, cells)


@contextmanager
def faults_in(name: str) -> Iterator[None]:
    """Whatever goes wrong while a source is read comes out with its name."""
    try:
        yield
    except UnicodeDecodeError as error:
        cause = "it is not UTF-8 text. Save it as CSV UTF-8"
        raise InputError(f"Cannot read {name}: {cause}.") from error
    except csv.Error as error:
        cause = "It needs a header that names its columns, between commas, semicolons or tabs"
        raise InputError(f"Cannot read {name}: {error}. {cause}.") from error
    except (OSError, EOFError, zlib.error) as error:
        cause = getattr(error, "strerror", None) or str(error)
        raise InputError(f"Cannot read {name}: {cause}.") from error
    except InputError as error:
        raise InputError(f"In {name}: {error}") from None
