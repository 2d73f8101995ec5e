"""MLflow without a server: SQLite and a folder of artifacts, inside the plant.

Every use of MLflow's internals is in this module: its tables, its store, and its artifact repositories.
"""

import sqlite3
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from urllib.parse import quote, unquote, urlsplit

from filelock import FileLock

from forewarn.errors import ForewarnError
from forewarn_edge.files import write_atomically

_ADDRESSES = [
    ("experiments", "artifact_location"),
    ("runs", "artifact_uri"),
    ("model_versions", "source"),
    ("model_versions", "storage_location"),
]


class Database:
    """The embedded registry's database. Every night asks it a few things, and does not wait for MLflow's import."""

    def __init__(self, folder: Path) -> None:
        """Make it if it is not there. Two processes that both did so would corrupt it, hence the lock."""
        self._path, self.artifacts = folder / "mlflow.db", folder / "artifacts"
        self.url, home, here = _url(self._path), folder / "home", self.artifacts.as_uri()
        folder.mkdir(parents=True, exist_ok=True)
        if self._path.exists() and home.exists() and home.read_text() == here:
            return
        with FileLock(folder / "lock"):
            if not self._path.exists():
                self._create()
            if not home.exists() or home.read_text() != here:
                if home.exists():
                    self._follow_move(home.read_text(), here)
                write_atomically(home, here.encode())

    def aliases(self, model: str) -> dict[str, int]:
        """The version that each alias of a model points at."""
        return dict(self._select("SELECT alias, version FROM registered_model_aliases WHERE name = ?", model))

    def model_tags(self, model: str) -> dict[str, str] | None:
        """The tags of a registered model, or None if there is no such model."""
        if not self._select("SELECT name FROM registered_models WHERE name = ?", model):
            return None
        return dict(self._select("SELECT key, value FROM registered_model_tags WHERE name = ?", model))

    def numbers(self, model: str) -> set[int]:
        """The numbers of a model's versions."""
        query = "SELECT version FROM model_versions WHERE name = ? AND current_stage != 'Deleted_Internal'"
        return {number for (number,) in self._select(query, model)}

    def model_folder(self, model: str, number: int) -> Path | None:
        """The folder with a version's bundle, or None if there is no such version."""
        query = (
            "SELECT source FROM model_versions WHERE name = ? AND version = ? AND current_stage != 'Deleted_Internal'"
        )
        found = self._select(query, model, min(number, 2**62))
        return Path(unquote(urlsplit(found[0][0]).path)) if found else None

    def _select(self, query: str, *values: object) -> list[Any]:
        try:
            with closing(sqlite3.connect(self._path, timeout=60)) as connection:
                return connection.execute(query, values).fetchall()
        except sqlite3.DatabaseError as error:
            raise ForewarnError(
                f"{self._path} cannot be read: {error}. If it is damaged, restore it, or move its folder away; "
                "the champions are then registered again from the releases."
            ) from error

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


def artifact_repository(location: str, tracking_url: str) -> Any:
    """MLflow's reader for the artifacts at a location. Its client has no call that deletes them."""
    from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository

    return get_artifact_repository(location, tracking_uri=tracking_url)


def _url(database: Path) -> str:
    return f"sqlite:///{quote(database.as_posix())}"
