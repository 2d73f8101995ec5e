"""A plant: a folder with `forewarn.yaml`, and everything Forewarn stores under it."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from filelock import BaseFileLock, FileLock, ReadWriteLock

from forewarn import CONFIG
from forewarn.config import Config, load_config
from forewarn.storage import file_name
from forewarn.telemetry import disable_telemetry


@dataclass(frozen=True)
class Plant:
    root: Path
    config: Config

    def __post_init__(self) -> None:
        disable_telemetry()

    @classmethod
    def open(cls, folder: Path | str) -> Self:
        return cls(Path(folder).resolve(), load_config(Path(folder) / CONFIG))

    @property
    def store(self) -> Path:
        return self.root / "store"

    @property
    def repository(self) -> Path:
        """A git repository of Forewarn's own: the DVC project, the ledgers and the history."""
        return self.store / "repository"

    @property
    def remote(self) -> str:
        """The DVC remote. It holds the snapshots, and the source files that they were made from."""
        return self.config.remote.rstrip("/") if self.config.remote else str(self.store / "remote")

    @property
    def reports(self) -> Path:
        return self.root / "reports"

    @property
    def releases(self) -> Path:
        return self.root / "releases"

    @property
    def own_folders(self) -> tuple[Path, ...]:
        return self.store, self.reports, self.releases

    def prepare(self) -> None:
        """Make Forewarn's folders, hidden from any git repository that the plant lives in."""
        for folder in self.own_folders:
            if not folder.exists():
                folder.mkdir(exist_ok=True)
                (folder / ".gitignore").write_text("*\n")

    def lock(self, name: str) -> BaseFileLock:
        """Makes its holder the single writer of something. A process that dies lets go of it."""
        self.prepare()
        return FileLock(self.store / "locks" / file_name(name), is_singleton=True)

    @contextmanager
    def using_clean_data(self, alone: bool = False) -> Iterator[None]:
        """Machines rebuild their own clean data side by side, but none does while it is being snapshotted."""
        self.prepare()
        (folder := self.store / "locks").mkdir(exist_ok=True)
        lock = ReadWriteLock(folder / "clean.db", is_singleton=False)
        with closing(lock), lock.write_lock() if alone else lock.read_lock():
            yield
