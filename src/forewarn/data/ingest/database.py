"""A database as a source. What a query returns is archived as CSV files, and read like any other."""

import csv
import io
import os
import re
from collections.abc import Generator, Iterator
from contextlib import contextmanager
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
        from sqlalchemy import DateTime, bindparam, text

        statement = text(query).bindparams(bindparam("since", since, DateTime))
        with self._connection() as connection:
            if connection.dialect.name == "sqlite":  # it compares text, and a time may have been stored without zeros
                statement = text(query).bindparams(since=f"{since:%Y-%m-%d}")
            result = connection.execution_options(stream_results=True).execute(statement)
            header, batches, part = list(result.keys()), result.partitions(_ROWS_AT_ONCE), 0
            while rows := next(batches, None):
                writer = csv.writer(content := io.StringIO(), lineterminator="\n")
                writer.writerows([header, *rows])
                while content.tell() < limits.PIECE_BYTES // 2 and (rows := next(batches, None)):
                    writer.writerows(rows)
                part += 1
                yield f"{self._prefix}{part}.csv", content.getvalue().encode()

    @contextmanager
    def _connection(self) -> Iterator[Any]:
        """A connection in a transaction that may not write, and that is never committed."""
        from sqlalchemy import NullPool, create_engine
        from sqlalchemy.exc import SQLAlchemyError

        try:
            url = self._with_password()
            is_server = url.get_backend_name() in ("postgresql", "mysql", "mariadb")
            engine = create_engine(url, poolclass=NullPool, connect_args={"connect_timeout": 30} if is_server else {})
            with engine.connect() as connection:
                if statement := _READ_ONLY.get(connection.dialect.name):
                    connection.exec_driver_sql(statement)
                yield connection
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
