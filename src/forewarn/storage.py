"""Writing to a folder or a bucket, and safe names for files."""

import hashlib
import shutil
from pathlib import Path
from typing import Any
from urllib.parse import quote

from forewarn_edge.files import atomic_writer, write_atomically


def put(storage: Any, path: str, content: bytes) -> None:
    """Write to any fsspec storage, so that the file appears whole or not at all. Buckets do that themselves."""
    if "file" in storage.protocol:
        write_atomically(Path(path), content)
    else:
        storage.pipe_file(path, content)


def put_file(storage: Any, path: str, local: Path) -> None:
    """Like `put`, for a local file that may be too large for memory."""
    if "file" in storage.protocol:
        with local.open("rb") as source, atomic_writer(Path(path)) as target:
            shutil.copyfileobj(source, target)
    else:
        storage.put_file(str(local), path)


def md5_of(path: Path) -> str | None:
    """The hash that DVC names a file by, or None if there is no such file."""
    if not path.exists():
        return None
    with path.open("rb") as file:
        return hashlib.file_digest(file, lambda: hashlib.md5(usedforsecurity=False)).hexdigest()


def file_name(name: str) -> str:
    """A user's name as one harmless path segment."""
    return quote(name, safe="")
