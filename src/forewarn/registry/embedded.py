"""MLflow without a server: SQLite and a folder of artifacts, inside the plant."""

import sqlite3
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from urllib.parse import quote

from filelock import FileLock

from forewarn_edge.files import write_atomically

_ADDRESSES = [
    ("experiments", "artifact_location"),
    ("runs", "artifact_uri"),
    ("model_versions", "source"),
    ("model_versions", "storage_location"),
]


class Database:
    def __init__(self, folder: Path) -> None:
        """Makes it if need be. Two processes that both did so would corrupt it, hence the lock."""
        self._path, self.artifacts = folder / "mlflow.db", folder / "artifacts"
        self.url, home, here = _url(self._path), folder / "home", self.artifacts.as_uri()
        folder.mkdir(parents=True, exist_ok=True)
        with FileLock(folder / "lock"):
            if not self._path.exists():
                self._create()
            if not home.exists() or home.read_text() != here:
                if home.exists():
                    self._follow_move(home.read_text(), here)
                write_atomically(home, here.encode())

    def aliases(self, model: str) -> dict[str, int]:
        return dict(self._select("SELECT alias, version FROM registered_model_aliases WHERE name = ?", model))

    def numbers(self, model: str) -> set[int]:
        query = "SELECT version FROM model_versions WHERE name = ? AND current_stage != 'Deleted_Internal'"
        return {number for (number,) in self._select(query, model)}

    def _select(self, query: str, model: str) -> list[Any]:
        """Every night asks these two things. Importing MLflow to answer would be most of a night with no news."""
        with closing(sqlite3.connect(self._path, timeout=60)) as connection:
            return connection.execute(query, [model]).fetchall()

    def _create(self) -> None:
        from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore

        with TemporaryDirectory(dir=self._path.parent) as draft:
            SqlAlchemyStore(_url(Path(draft, "mlflow.db")), self.artifacts.as_uri()).engine.dispose()
            Path(draft, "mlflow.db").rename(self._path)

    def _follow_move(self, old: str, new: str) -> None:
        """MLflow stores absolute addresses of artifacts, and has no call to change them."""
        with closing(sqlite3.connect(self._path)) as connection, connection:
            for table, column in _ADDRESSES:
                connection.execute(f"UPDATE {table} SET {column} = replace({column}, ?, ?)", (f"{old}/", f"{new}/"))


def _url(database: Path) -> str:
    return f"sqlite:///{quote(database.as_posix())}"
