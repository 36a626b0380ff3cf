"""The DuckDB connection through which tables are read and written."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import duckdb


@contextmanager
def database() -> Iterator[tuple[duckdb.DuckDBPyConnection, Path]]:
    """A connection that downloads nothing and spills to a temporary folder, and that folder.

    DuckDB's faults come out as OSError, without its advice on options that a user cannot set.
    """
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
            except duckdb.Error as error:
                cause = re.split(r"\n\s*(?:Possible|LINE )", str(error))[0].split("Error: ", 1)[-1]
                raise OSError("; ".join(filter(None, cause.splitlines()))[:400]) from error
            except RuntimeError as error:  # how DuckDB reports Ctrl-C
                if str(error) == "Query interrupted":
                    raise KeyboardInterrupt from None
                raise
