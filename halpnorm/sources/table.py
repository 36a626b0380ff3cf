"""A file or a data frame, loaded once into DuckDB and handed back as arrays of numbers."""

import glob
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import duckdb
import numpy as np

from halpnorm.arrays import Floats, Ints
from halpnorm.errors import InputError
from halpnorm.sources.columns import Columns, Names
from halpnorm.sources.database import database
from halpnorm.sources.text import faults_in, open_text

# The dialect comes from the header. DuckDB's own guess is swayed by labels such as (1, 2, 3), and
# its lax mode, which mixed line ends would need, drops surplus cells in silence.
_CSV = """read_csv($path, auto_detect = false, delim = $separator, columns = $columns,
    header = false, quote = '"', escape = '"', null_padding = true, parallel = false,
    hive_partitioning = false)"""
_PARQUET = "read_parquet($path, hive_partitioning = false)"


@contextmanager
def open_table(source: Any, names: Names) -> Iterator["Table"]:
    is_path = isinstance(source, str | os.PathLike)
    if not is_path and not hasattr(source, "columns"):
        raise InputError(f"A log is a path or a data frame, not {type(source).__name__}.")
    name = os.fspath(source) if is_path else "the data frame"
    with faults_in(name), database() as (connection, folder):
        if not is_path:
            connection.register("frame", source)
            yield Table(connection, "frame", {}, names)
        elif name.lower().endswith((".parquet", ".pq")):
            path = glob.escape(str(Path(name).resolve(strict=True)))
            yield Table(connection, _PARQUET, {"path": path}, names)
        else:
            yield _text_table(connection, name, folder / "rows.csv", names)


def _text_table(
    connection: duckdb.DuckDBPyConnection, name: str, copy: Path, names: Names
) -> "Table":
    state = str(names["state"] or "state")
    with open_text(name, state) as text, copy.open("w", encoding="utf-8") as rows:
        rows.writelines(text.lines)
        # An overlong last row proves that the end was reached: an open quote can hide the rest.
        rows.write(f"\n{text.separator * len(text.header)}end\n")
    header = [*text.header, ""]  # catches a row's first surplus cell
    columns = {f"column{place}": "VARCHAR" for place in range(len(header))}
    dialect = {"path": str(copy), "separator": text.separator, "columns": columns}
    return Table(connection, _CSV, dialect, names, header)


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
        """The one overlong row must be the one that `_text_table` added."""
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
