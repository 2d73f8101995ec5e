"""The bytes of every version of a machine's source files. The archive only grows."""

import hashlib
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path, PurePosixPath
from tempfile import SpooledTemporaryFile, TemporaryDirectory
from typing import IO

import fsspec
import pyarrow as pa

from forewarn.data import limits
from forewarn.data.store.ledger import FileVersion, Ledger
from forewarn.errors import ForewarnError
from forewarn.hashing import SHORT_LENGTH
from forewarn.storage import put, put_file
from forewarn_edge.files import write_atomically

_BLOCK = 2**22
LEDGER_COPY = "ledger.json"
_SAVE_EVERY = 60
"""Seconds. A backlog that is too long for one run goes on where that run was stopped."""


class MissingFromArchive(ForewarnError):
    """The archive has lost the bytes of a version, or they are damaged."""


class Archive:
    """A machine's ledger, and the compressed files that it lists.

    A file that has only grown is stored as the bytes that were added, so a monthly file that grows daily
    takes no more room than its last version. The list of versions is stored beside the files as well, in
    case the ledger is restored from an older backup.
    """

    def __init__(self, ledger_path: Path, url: str, scratch: Path) -> None:
        """`url` is the machine's folder in the remote. `scratch` is a local folder that may be lost at any time."""
        self.ledger_path, self.url, self.scratch = ledger_path, url, scratch
        self._storage, self._root = fsspec.url_to_fs(url, use_listings_cache=False)
        self.ledger = Ledger.load(ledger_path)
        self._catch_up()
        self._saved_at = time.monotonic()
        self._newest = {version.name: version for version in self.ledger.versions}
        self._bases = {version.content: version.extends for version in self.ledger.versions if version.extends}

    def save(self) -> None:
        """Write the ledger, and its copy in the remote if the list of versions has changed."""
        self.ledger.save(self.ledger_path)
        self._saved_at = time.monotonic()
        listed = self._list_of_versions()
        if self.ledger.versions and listed != self._last_uploaded():
            put(self._storage, f"{self._root}/{LEDGER_COPY}", listed)
            write_atomically(self.scratch / LEDGER_COPY, listed)

    def is_current(self, name: str, stamp: str) -> bool:
        """Whether the file that a source lists with this stamp is safely archived."""
        newest = self._newest.get(name)
        return newest is not None and newest.stamp == stamp and self.is_stored(newest)

    def is_stored(self, version: FileVersion) -> bool:
        """Whether all the bytes of a version are in the remote, as far as is known without reading them."""
        return not version.damaged and self._stored_parts(version.content) is not None

    def add(self, name: str, stamp: str, source: IO[bytes]) -> bool:
        """Archive a file. Returns False if it holds what its last version held. Raises BadFile if it is too large."""
        previous = self._newest.get(name)
        with self._temporary_file() as copy:
            while block := source.read(_BLOCK):
                limits.check_size(copy.tell() + len(block))
                copy.write(block)
            size = copy.tell()
            version = FileVersion(name=name, stamp=stamp, content=_hash_of(copy, size), size=size)
            if previous and previous.content == version.content:
                if not self.is_stored(previous):
                    self._store(copy, 0, _part_name(previous.content))
                previous.stamp, previous.size, previous.damaged = stamp, size, False
                return False
            if (
                previous
                and previous.size
                and previous.size < size
                and _hash_of(copy, previous.size) == previous.content
            ):
                version.extends = self._bases.setdefault(version.content, previous.content)
            if previous and previous.size and version.extends == previous.content and self.is_stored(previous):
                self._store(copy, previous.size, _part_name(version.content, previous.content))
            else:
                self._store(copy, 0, _part_name(version.content))
        version.serial = self.ledger.next_serial()
        version.forgotten = previous is None and any(_is_moved(each, version) for each in self._forgotten)
        self.ledger.versions.append(version)
        self._newest[name] = version
        if time.monotonic() - self._saved_at > _SAVE_EVERY:
            self.save()
        return True

    @contextmanager
    def open(self, version: FileVersion) -> Iterator[IO[bytes]]:
        """The bytes of a version, checked against their hash. Raises MissingFromArchive."""
        parts = self._stored_parts(version.content)
        if parts is None:
            raise MissingFromArchive(version.name)
        with self._temporary_file() as copy:
            for part in parts:
                self._unpack(part, copy)
            version.damaged = _hash_of(copy, copy.tell()) != version.content
            if version.damaged:
                raise MissingFromArchive(version.name)
            copy.seek(0)
            yield copy

    def earlier_contents(self, version: FileVersion) -> Iterator[str]:
        """The `content` of each version whose bytes this one starts with, longest first."""
        content: str | None = version.content
        while content := self._bases.get(content or ""):
            yield content

    def _stored_parts(self, content: str) -> list[str] | None:
        """The stored files that make up a content, in order, or None if one is missing."""
        parts = []
        while _part_name(content) not in self._stored:
            base = self._bases.get(content)
            if base is None or _part_name(content, base) not in self._stored:
                return None
            parts.append(_part_name(content, base))
            content = base
        return [_part_name(content), *reversed(parts)]

    @cached_property
    def _forgotten(self) -> list[FileVersion]:
        return [version for version in self.ledger.versions if version.forgotten]

    @cached_property
    def _stored(self) -> set[str]:
        try:
            return {PurePosixPath(path).name for path in self._storage.ls(self._root, detail=False)}
        except FileNotFoundError:
            return set()

    def _store(self, file: IO[bytes], start: int, part: str) -> None:
        file.seek(start)
        with TemporaryDirectory(dir=self._drafts) as folder:
            with pa.output_stream(f"{folder}/{part}", compression="zstd") as packed:
                shutil.copyfileobj(file, packed, _BLOCK)
            put_file(self._storage, f"{self._root}/{part}", Path(folder, part))
        self._stored.add(part)

    def _unpack(self, part: str, target: IO[bytes]) -> None:
        """Append a stored file to the target. One that is damaged adds too little, which the hash then shows."""
        with self._temporary_file() as local:
            with self._storage.open(f"{self._root}/{part}") as stored:
                shutil.copyfileobj(stored, local, _BLOCK)
            local.seek(0)
            unpacked = pa.CompressedInputStream(pa.PythonFile(local, "r"), "zstd")
            while True:
                try:
                    block = unpacked.read(_BLOCK)
                except (OSError, pa.ArrowInvalid):
                    return
                if not block:
                    return
                target.write(block)

    def _temporary_file(self) -> IO[bytes]:
        return SpooledTemporaryFile(limits.PIECE_BYTES, dir=str(self._drafts))

    @cached_property
    def _drafts(self) -> Path:
        """A folder for large temporary files, since /tmp may be in memory. What a killed run left there is deleted."""
        folder = self.scratch / "drafts"
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True, exist_ok=True)
        return folder

    def _catch_up(self) -> None:
        """If the ledger was lost or restored from a backup, take over the versions that only the remote lists."""
        if self._last_uploaded() == self._list_of_versions():
            return
        try:
            copy = Ledger.parse(self._storage.cat_file(f"{self._root}/{LEDGER_COPY}"), f"{self.url}/{LEDGER_COPY}")
        except FileNotFoundError:
            return
        if self.ledger.versions or not copy.renamed:
            self.ledger.put_after(copy)

    def _list_of_versions(self) -> bytes:
        return self.ledger.model_dump_json(include={"format", "versions", "spellings", "units", "renamed"}).encode()

    def _last_uploaded(self) -> bytes | None:
        path = self.scratch / LEDGER_COPY
        return path.read_bytes() if path.exists() else None


def _is_moved(earlier: FileVersion, later: FileVersion) -> bool:
    """Whether two versions are the same file in different folders."""
    return earlier.content == later.content and PurePosixPath(earlier.name).name == PurePosixPath(later.name).name


def _part_name(content: str, base: str | None = None) -> str:
    """The name of a stored file: a whole content, or what it adds to a base."""
    return f"{content}-after-{base}.zst" if base else f"{content}.zst"


def _hash_of(file: IO[bytes], size: int) -> str:
    """The short hash of the first `size` bytes."""
    file.seek(0)
    digest = hashlib.sha256()
    while block := file.read(min(_BLOCK, size - file.tell())):
        digest.update(block)
    return digest.hexdigest()[:SHORT_LENGTH]
