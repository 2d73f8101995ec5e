"""The files behind a source's URL, on any storage that fsspec knows."""

import re
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from glob import escape, has_magic
from pathlib import Path
from typing import IO, Any

import fsspec
from fsspec.implementations.local import LocalFileSystem
from fsspec.utils import glob_translate

from forewarn.errors import BadFile, ForewarnError
from forewarn.hashing import short_hash

# Each storage has its own words for when a file changed, and for its version.
_MODIFIED = ("mtime", "LastModified", "last_modified", "updated")
_VERSION = ("size", "created", "ETag", "etag", "generation", *_MODIFIED)
_NO_DATA = re.compile(
    r"(?i)/(\.[^/]*|~\$[^/]*|_[a-z_]+|[^/]*\.(done|ok|ready|lock)|[^/]*\$folder\$|thumbs\.db|desktop\.ini|)$"
)
"""What uploads, editors and jobs leave beside the data, and the keys that stand for folders in a bucket."""


@dataclass(frozen=True)
class SourceFile:
    """A file as its source lists it."""

    name: str
    """Its URL, or its path from the plant's folder, so that the plant can move."""
    path: str
    size: int
    stamp: str
    """Changes when the file does."""


class Location:
    """Where a source's files are: a glob, one file, or a folder."""

    def __init__(self, url: str, root: Path) -> None:
        self.url, self._root = url, root

    def files(self, skip: Iterable[Path] = ()) -> list[SourceFile]:
        """The files there now, oldest first."""
        storage, pattern = self._storage
        own = tuple(f"{folder.as_posix()}/" for folder in skip)
        try:
            folder = not has_magic(self.url) and storage.isdir(pattern.replace("[[]", "["))
            found = storage.glob(f"{pattern}/**" if folder else pattern, detail=True)
        except Exception as error:  # each storage raises its own
            raise ForewarnError(f"{self.url} cannot be listed: {error}") from error
        files = [
            # A web server's listing has only names, so each file is asked for its size and version.
            (path, info if info["size"] is not None else self._info(path))
            for path, info in found.items()
            if info["type"] != "directory" and not path.startswith(own) and not _NO_DATA.search(path)
        ]
        return [
            SourceFile(self._name(path), path, info["size"] or 0, short_hash([info.get(key) for key in _VERSION]))
            for path, info in sorted(files, key=_age)
        ]

    @contextmanager
    def open(self, file: SourceFile) -> Iterator[IO[bytes]]:
        """A file, to be read once from its start. Raises BadFile if it is gone or may not be read."""
        storage = self._storage[0]
        streaming = {"block_size": 0} if "http" in storage.protocol else {}  # not every web server sends ranges
        try:
            opened = storage.open(file.path, **streaming)
        except (PermissionError, FileNotFoundError) as error:
            raise BadFile(f"it cannot be opened ({error}).") from error
        with opened:
            yield opened

    def read(self, file: SourceFile) -> bytes:
        """The whole of a file."""
        with self.open(file) as opened:
            return opened.read()

    def _info(self, path: str) -> dict[str, Any]:
        info = self._storage[0].info(path)
        return info if info["size"] is not None else info | {"etag": time.time()}  # unknown, so fetch it again

    def covers(self, name: str) -> bool:
        """Whether a file that was once listed belongs to this source, even if it has since expired."""
        return bool(self._matcher.match(name))

    @cached_property
    def _storage(self) -> tuple[Any, str]:
        if "://" not in self.url:
            return LocalFileSystem(), (Path(escape(str(self._root))) / Path(self.url).expanduser()).as_posix()
        try:
            return fsspec.url_to_fs(self.url, use_listings_cache=False)
        except (ValueError, ImportError) as error:
            raise ForewarnError(f"{self.url} cannot be opened: {error}") from error

    @cached_property
    def _matcher(self) -> re.Pattern[str]:
        pattern = self._name(self._storage[1].replace(escape(str(self._root)), str(self._root), 1)).rstrip("/")
        return re.compile(f"{glob_translate(pattern)}|{re.escape(pattern)}/")

    def _name(self, path: str) -> str:
        storage = self._storage[0]
        if isinstance(storage, LocalFileSystem):
            return path.removeprefix(f"{self._root.as_posix()}/")
        return storage.unstrip_protocol(path)


def _age(file: tuple[str, dict[str, Any]]) -> tuple[Any, str]:
    path, info = file
    return next((info[key] for key in _MODIFIED if key in info), 0), path
