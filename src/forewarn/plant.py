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
    """A plant's folder, and its config."""

    root: Path
    config: Config

    def __post_init__(self) -> None:
        disable_telemetry()

    @classmethod
    def open(cls, folder: Path | str) -> Self:
        """The plant in a folder. Raises UsageError if its config is missing or wrong."""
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
        """The folders that Forewarn writes, and never reads as a source."""
        return self.store, self.reports, self.releases

    def prepare(self) -> None:
        """Make Forewarn's folders, hidden from any git repository that the plant lives in."""
        for folder in self.own_folders:
            if not folder.exists():
                folder.mkdir(exist_ok=True)
                (folder / ".gitignore").write_text("*\n")

    def lock(self, name: str) -> BaseFileLock:
        """A lock that makes its holder the only writer of something. A process that dies releases it."""
        self.prepare()
        return FileLock(self.store / "locks" / file_name(name), is_singleton=True)

    @contextmanager
    def using_clean_data(self, alone: bool = False) -> Iterator[None]:
        """A shared lock for rebuilding clean tables or, with `alone`, the exclusive lock for a snapshot of them."""
        self.prepare()
        (folder := self.store / "locks").mkdir(exist_ok=True)
        lock = ReadWriteLock(folder / "clean.db", is_singleton=False)
        with closing(lock), lock.write_lock() if alone else lock.read_lock():
            yield
