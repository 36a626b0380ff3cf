"""A file or a data frame, loaded once into DuckDB and handed back as arrays of numbers."""

import csv
import glob
import gzip
import os
import re
import shutil
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import duckdb
import numpy as np

from halpnorm.arrays import Floats, Ints
from halpnorm.errors import InputError
from halpnorm.sources.columns import Columns, Names, fold

SEPARATORS = ",;\t|"
TITLE_LINES = 100

_CSV = """read_csv($path, auto_detect = false, delim = $separator, columns = $columns,
    header = true, quote = '"', escape = '"', null_padding = true, parallel = false,
    hive_partitioning = false)"""
_PARQUET = "read_parquet($path, hive_partitioning = false)"


@contextmanager
def database() -> Iterator[tuple[duckdb.DuckDBPyConnection, Path]]:
    """A connection that downloads nothing and spills to a temporary folder, and that folder."""
    with TemporaryDirectory(prefix="halpnorm-") as folder:
        settings: dict[str, Any] = {
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "memory_limit": "256MB",
            "temp_directory": folder,
            "threads": 1,
        }
        with duckdb.connect(config=settings) as connection:
            connection.execute("SET enable_progress_bar = false")
            try:
                yield connection, Path(folder)
            except RuntimeError as error:  # how DuckDB reports Ctrl-C
                if str(error) == "Query interrupted":
                    raise KeyboardInterrupt from None
                raise


@contextmanager
def open_table(source: Any, names: Names) -> Iterator["Table"]:
    """Every fault that is met while the table is open comes out with the source's name."""
    is_path = isinstance(source, str | os.PathLike)
    if not is_path and not hasattr(source, "columns"):
        raise InputError(f"A log is a path or a data frame, not {type(source).__name__}.")
    name = os.fspath(source) if is_path else "the data frame"
    try:
        with database() as (connection, folder):
            if not is_path:
                connection.register("frame", source)
                yield Table(connection, "frame", {}, names)
            elif name.lower().endswith((".parquet", ".pq")):
                path = glob.escape(str(Path(name).resolve(strict=True)))
                yield Table(connection, _PARQUET, {"path": path}, names)
            else:
                copy = folder / "log.csv"
                header, separator = _copy_text(Path(name), copy, str(names["state"] or "state"))
                header.append("")  # catches a row's first surplus cell
                columns = {f"column{place}": "VARCHAR" for place in range(len(header))}
                dialect = {"path": str(copy), "separator": separator, "columns": columns}
                yield Table(connection, _CSV, dialect, names, header)
    except UnicodeDecodeError as error:
        raise InputError(
            f"Cannot read {name}: it is not UTF-8 text. Save it as CSV UTF-8 or as .parquet."
        ) from error
    except duckdb.Error as error:
        raise InputError(f"Cannot read {name}: {_cause(error)}") from error
    except (OSError, EOFError, zlib.error, csv.Error) as error:
        raise InputError(
            f"Cannot read {name}: {getattr(error, 'strerror', 0) or error}."
        ) from error
    except InputError as error:
        raise InputError(f"In {name}: {error}") from None


def _copy_text(path: Path, copy: Path, state: str) -> tuple[list[str], str]:
    """Copy from the line that names the state column on, and return its cells and its separator.

    Python reads the text because DuckDB's strict parser refuses mixed line ends, and its lax one
    drops surplus cells in silence. One ragged row also makes it guess the wrong dialect.
    """
    opener: Any = gzip.open if path.suffix.lower() == ".gz" else open
    with opener(path, "rt", encoding="utf-8-sig") as text, copy.open("w", encoding="utf-8") as out:
        top = list(islice(text, TITLE_LINES))
        if not "".join(top).strip():
            raise InputError("The file is empty.")
        headers = (
            (number, separator)
            for number, line in enumerate(top)
            for separator in SEPARATORS
            if separator in line and fold(state) in map(fold, line.split(separator))
        )
        number, separator = next(headers, (0, max(SEPARATORS, key=top[0].count)))
        header = next(csv.reader(top[number:], delimiter=separator, skipinitialspace=True))
        out.writelines(top[number:])
        shutil.copyfileobj(text, out, 1 << 20)
        # An overlong last row proves that the end was reached: an open quote can hide the rest.
        out.write(f"\n{separator * len(header)}end\n")
    return header, separator


def _cause(error: duckdb.Error) -> str:
    """DuckDB's message, without its advice on options that our caller cannot set."""
    cause = re.split(r"\n\s*(?:Possible|LINE )", str(error))[0].split("Error: ", 1)[-1]
    return "; ".join(filter(None, cause.splitlines()))[:400]


class Table:
    """The columns that matter, as text. Rows are numbered from 0, below the header."""

    def __init__(
        self,
        connection: duckdb.DuckDBPyConnection,
        relation: str,
        parameters: dict[str, Any],
        names: Names,
        header: list[str] | None = None,
    ) -> None:
        self._run = connection.execute
        self.is_text = header is not None
        if header is None:
            header = [c[0] for c in self._run(f"FROM {relation} LIMIT 0", parameters).description]
        self.columns = Columns(header, names)
        self.rewards = [f"reward_{j}" for j in range(len(self.columns.rewards))]
        places = self.columns.labels | dict(zip(self.rewards, self.columns.rewards, strict=True))
        # Only our own words go into SQL: the user's columns are picked by position.
        cells = [f"#{place + 1}::VARCHAR AS {role}" for role, place in places.items()]
        beyond = [f"#{p + 1}" for p in range(len(header)) if not "".join(header[p:]).strip()]
        cells.append(f"trim(concat({', '.join([*beyond, 'NULL'])})) <> '' AS overlong")
        self._run(f"CREATE TABLE cells AS SELECT {', '.join(cells)} FROM {relation}", parameters)
        self.rows: int = self._run("SELECT count(*) FROM cells").fetchall()[0][0]
        if self.is_text:
            self._check_end()
        if self.rows == 0:
            raise InputError("There is a header, but no row of data.")

    def spellings(self, role: str) -> list[str]:
        """The column's distinct cells, in the order of their codes. Call it once, first."""
        distinct = f"SELECT DISTINCT coalesce({role}, '') FROM cells"
        self._run(f"CREATE TYPE {role}_cell AS ENUM ({distinct})")
        return self._run(f"SELECT enum_range(NULL::{role}_cell)").fetchall()[0][0]

    def encode(self) -> None:
        """Turn every row into numbers, in one query, once each column's spellings are known."""
        codes = [f"enum_code(coalesce({r}, '')::{r}_cell) AS {r}" for r in self.columns.labels]
        codes += [f"{self._number(column)} AS {column}" for column in self.rewards]
        self._run(f"CREATE TABLE codes AS SELECT {', '.join(codes)} FROM cells")

    def distinct(self, roles: list[str]) -> dict[str, Ints]:
        """The combinations of codes that occur."""
        return self._arrays(f"SELECT DISTINCT {', '.join(roles)} FROM codes")

    def codes(self, start: int, stop: int) -> tuple[dict[str, Ints], Floats]:
        """A stretch of rows: each label's code, and the rewards, with NaN for what is no number."""
        arrays = self._arrays(f"FROM codes WHERE rowid >= {start} AND rowid < {stop}")
        return arrays, np.column_stack([arrays.pop(name) for name in self.rewards])

    def cell(self, column: str, row: int) -> str:
        return self._run(f"SELECT {column} FROM cells WHERE rowid = {row}").fetchall()[0][0] or ""

    def first_row(self, role: str, spelling: str) -> int:
        return self._first(f"{role} = ?", spelling) or 0

    def _check_end(self) -> None:
        """The one overlong row must be the one that `_copy_text` added."""
        row = self._first("overlong")
        if row is None:
            raise InputError(f"Data row {self.rows + 1:,} opens a quotation and never closes it.")
        if row < self.rows - 1:
            raise InputError(
                f"Data row {row + 1:,} has more cells than the header. "
                "Put quotation marks around a cell that holds the separator."
            )
        self._run("DELETE FROM cells WHERE overlong")
        self.rows -= 1

    def _arrays(self, query: str) -> dict[str, Any]:
        return self._run(query).fetchnumpy()

    def _first(self, condition: str, *parameters: str) -> int | None:
        query = f"SELECT min(rowid) FROM cells WHERE {condition}"
        return self._run(query, parameters).fetchall()[0][0]

    def _number(self, column: str) -> str:
        """SQL for the numbers. A comma marks decimals only where it can mean nothing else."""
        text = f"replace({column}, '−', '-')"
        has_comma = f"contains({column}, ',')"
        if (row := self._first(has_comma)) is not None:
            grouped = rf"regexp_full_match({text}, '\s*[+-]?[1-9]\d{{0,2}}(,\d{{3}})+\s*')"
            decimal = self._first(f"{has_comma} AND NOT {grouped}") is not None
            if not decimal or self._first(f"contains({column}, '.')") is not None:
                raise InputError(
                    f"Data row {row + 1:,} has {self.cell(column, row)!r}, and the column leaves "
                    "it unclear whether a comma marks decimals or thousands. Write its numbers "
                    "with a decimal point and no thousands separator."
                )
            text = f"replace({text}, ',', '.')"
        flag = f"CASE lower({column}) WHEN 'true' THEN 1 WHEN 'false' THEN 0 END"
        return f"coalesce(TRY_CAST({text} AS DOUBLE), {flag}, 'NaN'::DOUBLE)"
