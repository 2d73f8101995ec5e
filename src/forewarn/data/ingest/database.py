"""A database as a source. What a query returns is archived as CSV files, and read like any other."""

import csv
import io
import os
import re
from collections.abc import Generator, Iterator
from datetime import datetime
from pathlib import Path
from typing import Any

from forewarn.data import limits
from forewarn.data.ingest.listing import Location
from forewarn.errors import ForewarnError

PASSWORD = "FOREWARN_DATABASE_PASSWORD"
BEGINNING = datetime(1970, 1, 2)
"""`:since` for the first fetch."""
_ROWS_AT_ONCE = 2000
_READ_ONLY = {
    "sqlite": "PRAGMA query_only = ON",
    "postgresql": "SET TRANSACTION READ ONLY",
    "oracle": "SET TRANSACTION READ ONLY",
    "mysql": "START TRANSACTION READ ONLY",
    "mariadb": "START TRANSACTION READ ONLY",
}


class DatabaseLocation(Location):
    """One source's rows in a database."""

    def __init__(self, url: str, root: Path, role: str) -> None:
        super().__init__(url, root)
        self._prefix = f"{url}#{role}-part-"

    def covers(self, name: str) -> bool:
        return name.startswith(self._prefix)

    def fetch(self, query: str, since: datetime) -> Generator[tuple[str, bytes], None, None]:
        """The name and content of each file that the query's rows fill. `since` is a local time."""
        from sqlalchemy import DateTime, NullPool, bindparam, create_engine, text
        from sqlalchemy.exc import SQLAlchemyError

        try:
            url = self._with_password()
            kind = url.get_backend_name()
            # SQLite compares text, and a time may have been stored without zeros.
            bound = bindparam("since", f"{since:%Y-%m-%d}") if kind == "sqlite" else bindparam("since", since, DateTime)
            timeout = {"connect_timeout": 30} if kind in ("postgresql", "mysql", "mariadb") else {}
            with create_engine(url, poolclass=NullPool, connect_args=timeout).connect() as connection:
                if kind in _READ_ONLY:  # whatever the database, the transaction is never committed
                    connection.exec_driver_sql(_READ_ONLY[kind])
                result = connection.execution_options(stream_results=True).execute(text(query).bindparams(bound))
                for part, content in enumerate(_as_csv(result), start=1):
                    yield f"{self._prefix}{part}.csv", content
        except ImportError as error:
            raise ForewarnError(
                f"{self.url} needs a driver: {error}. The extras `mssql` and `mysql` bring pymssql and pymysql."
            ) from error
        except SQLAlchemyError as error:
            cause = " ".join(str(getattr(error, "orig", None) or error).split())
            raise ForewarnError(f"{self.url} could not be queried: {cause}") from None

    def _with_password(self) -> Any:
        from sqlalchemy import make_url

        url = make_url(self.url)
        if url.get_backend_name() == "sqlite":
            path = self._root / (url.database or "")
            if not path.is_file():  # SQLite would make an empty one
                raise ForewarnError(f"There is no database {path}.")
            return url.set(database=str(path))
        of_host = f"{PASSWORD}_{re.sub('[^A-Z0-9]', '_', (url.host or '').upper())}"
        return url.set(password=os.environ.get(of_host) or os.environ.get(PASSWORD))


def _as_csv(result: Any) -> Iterator[bytes]:
    """The rows of a result, as files that each are read in one piece."""
    batches = result.partitions(_ROWS_AT_ONCE)
    for first in batches:
        writer = csv.writer(content := io.StringIO(), lineterminator="\n")
        writer.writerows([result.keys(), *first])
        while content.tell() < limits.PIECE_BYTES // 2 and (rows := next(batches, None)):
            writer.writerows(rows)
        yield content.getvalue().encode()
